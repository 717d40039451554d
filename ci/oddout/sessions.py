"""Nox sessions for a project's backends. Needs only nox, since a noxfile imports it."""

import os
import signal
import subprocess
import sys
import tomllib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import nox

from oddout.core.errors import ExitCode, OddoutError
from oddout.run.expansion import expand

Install = Callable[[nox.Session], None]
# The options of `oddout run` that go to oddout and not to pytest, and whether each takes a value.
_OWN_OPTIONS = {
    "--runner": True,
    "--out": True,
    "--workers": True,
    "--timeout": True,
    "--shard": True,
    "--env": True,
    "--jax": True,
    "--cause": True,
    "--resume": False,
    "--no-reference": False,
    "--verbose": False,  # pytest's own is -v
}


def register(noxfile: str, install: Install | None = None) -> None:
    """Declare a session for each backend, then `matrix`, `fuzz`, `triage` and `oddout`.

    Without `install`, they use the oddout that the noxfile imported.
    """

    def declare(name: str, description: str, arguments: Callable[[list[str]], list[str]]) -> None:
        def session(session: nox.Session) -> None:
            run_oddout(session, arguments(session.posargs), install)

        session.__doc__ = description
        own_venv = None if install else False
        nox.session(name=name, python=own_venv, reuse_venv=True, default=False)(session)

    by_name = _backends(Path(noxfile).with_name("pyproject.toml"))
    for name, backends in by_name.items():
        declare(name, f"Run the suite on {', '.join(backends)}.", partial(run_arguments, backends))
    declare(
        "matrix",
        "Run the suite on every backend that this machine has.",
        partial(run_arguments, []),
    )
    if "fuzz" not in by_name:  # a backend of that name keeps its session
        declare("fuzz", "Search for faults with generated programs.", lambda args: ["fuzz", *args])
    declare("triage", "Triage results folders or JUnit files.", lambda given: ["triage", *given])
    declare("oddout", "Run any oddout command: nox -s oddout -- doctor", list)


def run_arguments(backends: Sequence[str], given: Sequence[str]) -> list[str]:
    """Nox has one `--`, so oddout's own options are picked out and the rest go to pytest."""
    own: list[str] = []
    for_pytest: list[str] = []
    rest = iter(given)
    for argument in rest:
        if argument == "--":
            for_pytest += rest
        elif argument.partition("=")[0] in _OWN_OPTIONS:
            own += [argument, next(rest, "")] if _OWN_OPTIONS.get(argument) else [argument]
        else:
            for_pytest.append(argument)
    return ["run", *backends, *own, "--", *for_pytest]


def run_oddout(
    session: nox.Session,
    arguments: Sequence[str],
    install: Install | None,
    expected: ExitCode = ExitCode.OK,
) -> None:
    if install:
        install(session)
    python = str(Path(session.bin, "python")) if install else sys.executable
    env = {"ODDOUT_HOST_PYTHON": sys.executable, **os.environ, "ODDOUT_VIA_NOX": "1"}
    # Not session.run: on Ctrl-C that kills oddout before it has removed its containers.
    with subprocess.Popen([python, "-P", "-m", "oddout", *arguments], env=env) as oddout:
        signals = (signal.SIGINT, signal.SIGTERM)
        received: list[int] = []

        def forward(number: int, _: object) -> None:
            received.append(number)
            oddout.send_signal(number)

        before = {number: signal.signal(number, forward) for number in signals}
        code = oddout.wait()
    for number, handler in before.items():
        signal.signal(number, handler)
    if received or code > ExitCode.NEW_FAILURES:
        raise SystemExit(code)  # nox would turn every failure into 1
    if code != expected:
        session.error(f"oddout exited with {code}")


def _backends(pyproject: Path) -> dict[str, list[str]]:
    """Session name -> backends. An expanded backend also gets one session for all its versions."""
    sessions: dict[str, list[str]] = {}
    try:
        content = tomllib.loads(pyproject.read_text(encoding="utf-8-sig"))
        for stem, table in content["tool"]["oddout"]["backends"].items():
            sessions[stem] = [name for name, _ in expand(stem, table)]
            sessions |= {name: [name] for name in sessions[stem]}
    except (OSError, ValueError, LookupError, AttributeError, TypeError, OddoutError) as error:
        print(f"oddout: the backends in {pyproject} cannot be read: {error}", file=sys.stderr)
        raise SystemExit(ExitCode.USAGE) from None
    return sessions

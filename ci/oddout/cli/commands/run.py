from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from oddout.cli import options
from oddout.run.cancellation import interrupt_once
from oddout.run.config import load_config
from oddout.run.progress import say

if TYPE_CHECKING:
    from oddout.run.matrix.causes import CauseTests


@click.command()
@options.backends
@options.runner
@options.out
@options.workers
@options.timeout
@options.shard
@options.resume
@options.no_reference
@options.env
@options.jax
@click.option("--cause", multiple=True, metavar="ID", help="Run only its tests. May repeat.")
@click.pass_obj
def command(
    pytest_args: list[str],
    backends: tuple[str, ...],
    runner: str | None,
    out: Path | None,
    workers: int | None,
    timeout: float | None,
    shard: str | None,
    resume: bool,
    no_reference: bool,
    env: tuple[str, ...],
    jax: str | None,
    cause: tuple[str, ...],
) -> int:
    """Build, run, merge and triage. Arguments after -- go to pytest.

    With no BACKEND, runs every default one that this machine has, or those of the causes.
    """
    from oddout.cli.running import run_and_publish
    from oddout.run.matrix.request import Request
    from oddout.run.one_off import OneOff
    from oddout.run.runners.choice import runner_name

    interrupt_once()
    config = load_config()
    config.require_suite()
    one_off, results = OneOff.parse(env, jax), options.results_folder(out, config)
    causes = _causes(cause, [results, options.results_folder(None, config)]) if cause else []
    names = list(backends or dict.fromkeys(name for each in causes for name in each.backends))
    request = Request(
        one_off.applied_to(config, names),
        results,
        backends=names,
        causes=causes,
        one_off=one_off.recorded(config),
        runner=runner_name(runner, config),
        workers=workers,
        timeout=timeout,
        shard=options.parse_shard(shard),
        resume=resume,
        check_on_reference=not no_reference,
        pytest_args=_from_root(pytest_args, config.root),
    )
    return run_and_publish(request)


def _causes(ids: Sequence[str], folders: Sequence[Path]) -> "list[CauseTests]":
    from oddout.run.matrix.causes import find_cause

    causes = [find_cause(cause_id, folders) for cause_id in sorted(set(ids))]
    for cause in causes:
        if cause.flaky:
            say(f"{cause.id} has passed on a retry before, so one pass does not show it fixed.")
    return causes


def _from_root(pytest_args: list[str], root: Path) -> list[str]:
    """Tests run in the project's root, but paths were typed where the user stands."""
    here = Path.cwd()
    arguments = []
    for before, argument in zip(["", *pytest_args], pytest_args, strict=False):
        path = argument.partition("::")[0]
        is_path = before not in ("-k", "-m") and len(path) < 1000 and (here / path).exists()
        if path and is_path and here != root and not Path(path).is_absolute():
            argument = str(here.relative_to(root) / path) + argument[len(path) :]
        arguments.append(argument)
    return arguments

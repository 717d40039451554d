"""One session per backend in pyproject.toml, then the project's own checks."""

import os
import sys
from pathlib import Path

import nox
from python_discovery import get_interpreter  # a dependency of nox

ROOT = Path(__file__).parent
sys.path.insert(0, str(ROOT / "ci"))

from oddout.core.errors import ExitCode  # noqa: E402
from oddout.core.platforms import platform_named, platform_names  # noqa: E402
from oddout.sessions import register, run_arguments, run_oddout  # noqa: E402

PYPROJECT = nox.project.load_toml(ROOT / "pyproject.toml")
LOCK_FILE = ROOT / "requirements-dev.txt"
IMAGE_PYTHON = "3.13"  # as in docker/cpu.Dockerfile
nox.options.default_venv_backend = "uv|virtualenv"
nox.options.reuse_venv = "yes"
nox.options.error_on_missing_interpreters = True
# Two workers, since most tests start processes of their own. tests/conftest.py makes the groups.
PYTEST = ("pytest", "--numprocesses=2", "--dist=loadgroup")
JAX_INTERNALS_TESTS = (
    "tests/unit/compat",
    "tests/integration/evidence",
    "tests/integration/harness/test_compare.py",
)


def find_test_python():
    """Return an interpreter that supports the images' JAX, which needs Python 3.12 or later.

    Falls back to the running Python 3.11, for which the lock has an older JAX.
    """
    if sys.version_info >= (3, 12):
        return sys.executable
    # pyenv's shims only resolve to a version that is selected.
    interpreter = get_interpreter(IMAGE_PYTHON, env=os.environ | {"PYENV_VERSION": IMAGE_PYTHON})
    return interpreter.system_executable if interpreter else sys.executable


def check_session(*, default=False):
    """Return a decorator that declares a session on the interpreter of `find_test_python`."""
    return nox.session(python=TEST_PYTHON, default=default)


def install(session, *groups):
    """Install oddout and dependency `groups` at their locked versions, unless already done."""
    stamp = Path(session.bin).parent / "installed-from.txt"
    inputs = (ROOT / "pyproject.toml").read_bytes() + LOCK_FILE.read_bytes()
    if not stamp.exists() or stamp.read_bytes() != inputs:
        requirements = nox.project.dependency_groups(PYPROJECT, *groups)
        session.install("--constraint", str(LOCK_FILE), "-e", ".", *requirements)
        stamp.write_bytes(inputs)


TEST_PYTHON = find_test_python()
register(__file__, install)


@nox.session(default=False)
def demo(session):
    """Set cpu against cpu-fastmath, which really mishandles NaN. Passes if that is flagged."""
    arguments = run_arguments(["cpu", "cpu-fastmath"], ["demo", *session.posargs])
    run_oddout(session, arguments, install, expected=ExitCode.NEW_FAILURES)


@check_session(default=True)
def tests(session):
    """Test oddout itself."""
    install(session, "test")
    session.run(*PYTEST, *session.posargs)


@check_session()
def quick(session):
    """Run the unit tests, which need no container engine, browser or root."""
    install(session, "test")
    session.run(*PYTEST, "tests/unit", *session.posargs)


@check_session()
def newest(session):
    """Test with the newest JAX: by default, the locator and `compare`, which use its internals.

    With `-- --all`, also upgrade pytest and xdist past their caps, and run every test.
    """
    install(session, "test")
    arguments = [argument for argument in session.posargs if argument != "--all"]
    if "--all" in session.posargs:
        session.install("--upgrade", "jax", "jaxlib", "pytest", "pytest-xdist")
    else:
        session.install("--upgrade", "jax", "jaxlib")
        arguments = arguments or JAX_INTERNALS_TESTS
    session.run(*PYTEST, *arguments)


@check_session()
def coverage(session):
    """Run the tests, and report the lines and branches that they miss. Also writes htmlcov/."""
    install(session, "coverage")
    session.run("coverage", "erase")
    try:
        session.run("coverage", "run", "-m", *PYTEST, *session.posargs)
    finally:
        session.run("coverage", "combine", "--quiet")
        session.run("coverage", "report")
        session.run("coverage", "html")


@check_session(default=True)
def lint(session):
    """Run ruff, mypy, import-linter, hadolint, actionlint and zizmor."""
    install(session, "lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports")
    session.run("hadolint", *map(str, ROOT.glob("docker/*.Dockerfile")))
    session.run("actionlint", external=True)
    session.run("zizmor", "--offline", ".")


@check_session()
def faults(session):
    """Inject faults modelled on public bug reports, for the suite to catch and oddout to name."""
    install(session, "test")
    session.run("pytest", "tests/faults", *session.posargs)


@check_session()
def slow(session):
    """Build the CUDA and ROCm images, and bisect real JAX releases."""
    install(session, "test")
    session.run("pytest", "tests/slow", *session.posargs)


@check_session()
def kubernetes(session):
    """Test the Kubernetes runner against a real cluster, started here."""
    install(session, "test")
    session.run("pytest", "tests/kubernetes", *session.posargs)


@check_session()
def bench(session):
    """Time oddout against the alternatives. Arguments choose a suite: see docs/validation.md."""
    install(session, "test")
    if not session.posargs:
        session.run("python", "-m", "benchmarks.triage_speed")
        session.run("python", "-m", "benchmarks.overhead")
        session.run("python", "-m", "benchmarks.command_speed")
        session.run("python", "-m", "benchmarks.locate_speed")
        session.run("python", "-m", "benchmarks.fuzz_speed", "--seconds=60", "1")
    session.run("python", "-m", "benchmarks.run_speed", *session.posargs)


@nox.session(name="gpu-check", default=False)
def check_gpu(session):
    """Exercise oddout on a GPU and write gpu-check.tar.gz: nox -s gpu-check -- rocm"""
    install(session)
    env = {"ODDOUT_HOST_PYTHON": os.environ.get("ODDOUT_HOST_PYTHON", sys.executable)}
    session.run("python", "-m", "benchmarks.gpu_check", *session.posargs, env=env)


@nox.session(default=False)
def lock(session):
    """Lock the requirements of the toolkits, the generated workflow and the checks again."""
    session.install("uv")
    compile_ = (
        *("uv", "pip", "compile", "--quiet", "--universal", "--python-version=3.11"),
        *("--no-annotate", "--custom-compile-command=nox -s lock", *session.posargs),
    )
    session.run(
        *(*compile_, "pyproject.toml", "--extra=kubernetes", "--group=build"),
        "--output-file=ci/oddout/run/workflow/constraints.txt",
    )
    session.chdir("docker")
    toolkits = [each.name for name in platform_names() for each in platform_named(name).toolkits]
    for toolkit in toolkits:
        session.run(
            *compile_,
            *(f"requirements/{toolkit}.in", f"--output-file=requirements/{toolkit}.txt"),
        )
    session.chdir(ROOT)
    session.run(
        *(*compile_, "pyproject.toml", "--group=lint", "--group=coverage", "--group=build"),
        *("--constraint=docker/requirements/cpu.txt", f"--output-file={LOCK_FILE.name}"),
    )

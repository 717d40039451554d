"""Time a suite under `pytest -n` and under oddout, and check that the outcomes agree.

    python -m benchmarks.run_speed [SUITE_DIRECTORY] [--platform cuda] [--every 6] [-- PYTEST_ARGS]

The directory is copied, so it must hold the suite's conftest.py and ini file as well as its tests.

pytest runs without a cache, and with JAX's persistent compilation cache, empty and filled. oddout
runs with an empty cache, with a filled one, and as a pull request's first run: in a new scope over
the main branch's cache. On a new machine that cache is only what the generated workflow packs and
loads. The loading is timed; the download, and installing JAX, are not on either side.

Each cold run is compared with pytest's faster cold run, and each warm run with pytest's warm run.
"""

import argparse
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from oddout.core.platforms import platform_named, platform_names
from oddout.core.platforms.base import Machine
from oddout.harness import capacity

PROJECT = """\
[tool.oddout]
suite = "suite"
[tool.oddout.backends.{platform}]
platform = "{platform}"
"""
# Counted within each file, so that a test is still chosen when its file is collected alone.
EVERY_NTH = """\
import collections, itertools, pytest

def pytest_collection_modifyitems(items):
    places = collections.defaultdict(itertools.count)
    items[:] = [item for item in items if next(places[item.path]) // {block} % {every} == 0]

# pytest counts a test with a skipped subtest as passed, but its JUnit file would say skipped.
@pytest.hookimpl(tryfirst=True)
def pytest_runtest_logreport(report):
    if report.skipped and hasattr(report, "context"):
        report.outcome, report.longrepr = "passed", None
"""
# JAX creates its cache at the first compilation, and JaxTestCase fails the test that causes that.
INITIALIZE_JAX_CACHE = """\
import pytest

@pytest.fixture(scope="session", autouse=True)
def initialize_jax_cache():
    import jax
    jax.jit(lambda: 0)()
"""
PYTEST_UNCACHED = "pytest, no cache"
PYTEST_COLD = "pytest, empty cache"
PYTEST_WARM = "pytest, filled cache"
ODDOUT_COLD = "oddout, empty cache"
ODDOUT = [sys.executable, "-m", "oddout"]
OUTCOME_OF_TAG = {
    "failure": "failed",
    "error": "failed",
    "flakyFailure": "failed",
    "skipped": "skipped",
}


class Timing(NamedTuple):
    name: str
    seconds: float
    cpu_seconds: float
    outcomes: dict[str, str]


def main() -> int:
    options, pytest_args = parse_arguments(sys.argv[1:])
    with tempfile.TemporaryDirectory(prefix="oddout-bench-") as temporary:
        project = options.keep or Path(temporary)
        env = make_project(project, options)
        timings: dict[str, list[Timing]] = {}
        for timing in time_rounds(project, env, options, ["-p", "every_nth", *pytest_args]):
            print(f"  {timing.name}: {timing.seconds:.1f} s", flush=True)
            timings.setdefault(timing.name, []).append(timing)
    medians = {
        name: statistics.median(run.seconds for run in runs) for name, runs in timings.items()
    }
    cold_seconds = min(medians[PYTEST_UNCACHED], medians[PYTEST_COLD])
    for name, runs in timings.items():
        is_cold = name in (PYTEST_UNCACHED, PYTEST_COLD, ODDOUT_COLD)
        print_row(runs, cold_seconds if is_cold else medians[PYTEST_WARM])
    expected = timings[PYTEST_UNCACHED][0]
    differences = sum(count_differences(expected, run) for runs in timings.values() for run in runs)
    print(f"{differences} outcomes differ." if differences else "All outcomes agree.")
    return int(differences > 0)


def time_rounds(
    project: Path, env: dict[str, str], options: argparse.Namespace, pytest_args: list[str]
) -> Iterator[Timing]:
    """Yield the timings. Each round has one run of each kind, so that drift affects all alike."""
    cache, packed = Path(env["ODDOUT_CACHE_DIR"]), project / ".cache" / "packed"
    jax_cache = project / ".cache" / "jax"
    junit = project / "results" / options.platform / "junit.xml"
    run = [*ODDOUT, "run", options.platform, "--runner", "host"]
    run += [*(["--workers", str(options.workers)] if options.workers else []), "--", *pytest_args]

    def time_oddout(name: str, scope: str = "") -> Timing:
        shutil.rmtree(project / "results", ignore_errors=True)  # as in a new checkout
        return measure(name, run, project, env | {"ODDOUT_CACHE_SCOPE": scope}, junit)

    def workflow_step(*arguments: str | Path) -> None:
        job = {"name": "bench", "backend": options.platform, "runner": [], "kind": "suite"}
        variables = {"ODDOUT_JOB": json.dumps(job), "GITHUB_OUTPUT": os.devnull}
        variables |= {"GITHUB_RUN_ID": "1", "GITHUB_RUN_ATTEMPT": "1"}
        command = [*ODDOUT, "ci", *arguments]
        subprocess.run(
            command, cwd=project, env=env | variables, check=True, stdout=subprocess.PIPE
        )

    pytest_command, pytest_env = configure_pytest(project, env, options, pytest_args)

    def time_pytest(name: str) -> Timing:
        if name == PYTEST_UNCACHED:
            return measure(name, pytest_command, project, pytest_env, project / "pytest.xml")
        cache_env = pytest_env | {
            "JAX_COMPILATION_CACHE_DIR": str(jax_cache),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        }
        command = [*pytest_command, "-p", "initialize_jax_cache"]
        return measure(name, command, project, cache_env, project / "pytest.xml")

    # Untimed, so that neither side pays for the first reading of JAX from the disk.
    collect = [*pytest_command, "--collect-only"]
    subprocess.run(collect, cwd=project, env=pytest_env, capture_output=True)
    for index in range(max(options.repeat, options.repeat_cold)):
        if index < options.repeat_cold:
            shutil.rmtree(project / ".cache", ignore_errors=True)
            yield time_pytest(PYTEST_UNCACHED)
            yield time_pytest(PYTEST_COLD)
            yield time_oddout(ODDOUT_COLD)
        if index < options.repeat:
            yield time_pytest(PYTEST_WARM)
            yield time_oddout("oddout, pull request", f"kept-{index}")
            workflow_step("pack-caches", project / "results", packed)
            shutil.rmtree(cache)
            before, start = cpu_seconds(), time.monotonic()
            workflow_step("load-caches", packed)
            seconds, cpu = time.monotonic() - start, cpu_seconds() - before
            new = time_oddout("oddout, new machine", f"new-{index}")
            yield new._replace(seconds=new.seconds + seconds, cpu_seconds=new.cpu_seconds + cpu)
            yield time_oddout("oddout, filled cache")


def parse_arguments(arguments: list[str]) -> tuple[argparse.Namespace, list[str]]:
    dashes = arguments.index("--") if "--" in arguments else len(arguments)
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("suite", nargs="?", type=Path, default=Path(__file__).parents[1] / "suite")
    parser.add_argument("--platform", choices=platform_names(), default="cpu")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth test")
    parser.add_argument(
        "--block",
        type=int,
        default=1,
        metavar="N",
        help="in blocks of N, as neighbours share programs",
    )
    parser.add_argument("--workers", type=int, help="for both sides; by default each chooses")
    parser.add_argument(
        "--repeat", type=int, default=3, help="runs of each kind with a filled cache"
    )
    parser.add_argument(
        "--repeat-cold", type=int, default=1, help="runs of each kind without a filled cache"
    )
    parser.add_argument(
        "--keep", type=lambda path: Path(path).absolute(), help="a new folder to leave the logs in"
    )
    options = parser.parse_args(arguments[:dashes])
    counts = (options.every, options.block, options.repeat, options.repeat_cold)
    if not options.suite.is_dir() or min(counts) < 1:
        parser.error("give a directory of tests; --every, --block and the repeats must be positive")
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists, and may hold a filled cache")
    return options, arguments[dashes + 1 :]


def make_project(project: Path, options: argparse.Namespace) -> dict[str, str]:
    """Returns the environment that both sides start from."""
    ignored = shutil.ignore_patterns(".git", "__pycache__")
    shutil.copytree(options.suite, project / "suite", ignore=ignored)
    (project / "pyproject.toml").write_text(PROJECT.format(platform=options.platform))
    (project / "plugins").mkdir()
    (project / "plugins" / "every_nth.py").write_text(EVERY_NTH.format_map(vars(options)))
    (project / "plugins" / "initialize_jax_cache.py").write_text(INITIALIZE_JAX_CACHE)
    (project / ".gitignore").write_text(".cache\n")
    inherited = [str(Path(p).absolute()) for p in os.environ.get("PYTHONPATH", "").split(":") if p]
    unwanted = ("PYTHONDONTWRITEBYTECODE", "JAX_COMPILATION_CACHE_DIR", "ODDOUT_CACHE_SCOPE")
    return {name: value for name, value in os.environ.items() if name not in unwanted} | {
        "PYTHONPATH": os.pathsep.join([str(project / "plugins"), *inherited]),
        "ODDOUT_CACHE_DIR": str(project / ".cache" / "oddout"),
        "ODDOUT_BACKEND": options.platform,
    }


def configure_pytest(
    project: Path, env: dict[str, str], options: argparse.Namespace, pytest_args: list[str]
) -> tuple[list[str], dict[str, str]]:
    """Return the command and environment of the fastest known configuration of plain pytest."""
    platform = platform_named(options.platform)
    workers = round(capacity.cores())
    env = env | {"JAX_PLATFORMS": platform.jax_platforms, "OPENBLAS_NUM_THREADS": "1"}
    if gpus := platform.discover(Machine(Path("/"), env)):
        # The worker count of JAX's ci/run_pytest_cuda.sh.
        on_gpus = sum(gpu.memory // (3 * capacity.GIB) for gpu in gpus) or workers
        workers = min(workers, on_gpus, capacity.memory() // (6 * capacity.GIB))
        env["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        env[f"JAX_ENABLE_{platform.name.upper()}_XDIST"] = str(len(gpus))
    workers = options.workers or max(workers, 1)
    command = [sys.executable, "-m", "pytest", "suite", *pytest_args, f"--numprocesses={workers}"]
    command += ["--dist=worksteal", "--tb=short", f"--junitxml={project / 'pytest.xml'}"]
    return command, env


def measure(
    name: str, command: list[str], project: Path, env: dict[str, str], junit: Path
) -> Timing:
    junit.unlink(missing_ok=True)
    before, start = cpu_seconds(), time.monotonic()
    done = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True)
    seconds = time.monotonic() - start
    with (project / "output.txt").open("a") as log:
        log.write(f"== {name}\n{done.stdout}{done.stderr}")
    if done.returncode not in (0, 1) or not junit.exists():
        sys.exit(
            f"{name} ended with {done.returncode}:\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
        )
    return Timing(name, seconds, cpu_seconds() - before, read_outcomes(junit))


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def read_outcomes(junit: Path) -> dict[str, str]:
    outcomes: dict[str, str] = {}
    for case in ElementTree.parse(junit).iter("testcase"):
        found = {OUTCOME_OF_TAG[child.tag] for child in case if child.tag in OUTCOME_OF_TAG}
        test = f"{case.get('classname')}::{case.get('name')}"
        if outcomes.get(test) != "failed":  # pytest lists an error in teardown as a second case
            outcomes[test] = min(found, default="passed")
    return outcomes


def print_row(runs: list[Timing], baseline_seconds: float) -> None:
    seconds = statistics.median(run.seconds for run in runs)
    cpu = statistics.median(run.cpu_seconds for run in runs)
    counts = Counter(runs[0].outcomes.values()).most_common()
    print(
        f"{runs[0].name:24}{seconds:7.1f} s {baseline_seconds / seconds:6.2f}x"
        f"   CPU time {cpu:7.1f} s   median of {len(runs)}"
        f"   {', '.join(f'{count} {outcome}' for outcome, count in counts)}"
    )


def count_differences(expected: Timing, actual: Timing) -> int:
    """Return the number of tests whose outcomes differ, and print the first 20."""
    tests = sorted(expected.outcomes.keys() | actual.outcomes.keys())
    differing = [test for test in tests if expected.outcomes.get(test) != actual.outcomes.get(test)]
    for test in differing[:20]:
        print(
            f"  {test}: {expected.outcomes.get(test)}; {actual.name}: {actual.outcomes.get(test)}"
        )
    return len(differing)


if __name__ == "__main__":
    sys.exit(main())

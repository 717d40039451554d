"""Exercise the locator, `compare`, `fuzz` and the suite on a GPU, and write a small archive.

    python -m benchmarks.gpu_check rocm [--runner venv] [--out gpu-check.tar.gz]

After the environment is built, it takes under nine minutes. It runs none of the suite's cases that
can fault a GPU. The archive has each step's terminal output, reports and reproducers.

Exits 0 if every step finished with an expected exit code. Test failures are expected.
"""

import argparse
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
import tomllib
from dataclasses import dataclass
from pathlib import Path

from oddout.core.errors import ExitCode
from oddout.core.platforms import platform_names

ROOT = Path(__file__).parents[1]
ODDOUT = [sys.executable, "-m", "oddout"]
TOTAL_TIMEOUT_SECONDS = 500
SHUTDOWN_TIMEOUT_SECONDS = 30
ARCHIVED_FILES = ("triage.json", "report.md", "environment.json", "log.txt", "repro.py")
MAX_ARCHIVED_FILE_BYTES = 2**20
PYPROJECT = """\
[tool.oddout]
suite = "tests"
reference = "cpu"
install-project = false

[tool.oddout.backends.gpu]
platform = "{platform}"

[tool.oddout.backends.cpu]
platform = "cpu"
"""
SELECTION_HOOK = """

@pytest.hookimpl(specname="pytest_collection_modifyitems")
def pytest_select_known_gpu_failures(items):
    from oddout.core.patterns import Patterns

    patterns = Patterns({patterns!r})
    items[:] = [item for item in items if item.nodeid in patterns]
"""


@dataclass(frozen=True)
class Step:
    """One oddout command, run in the directory `project`."""

    name: str
    project: str
    arguments: list[str]
    timeout_seconds: float
    expected_codes: tuple[ExitCode, ...] = (ExitCode.OK, ExitCode.NEW_FAILURES)


def create_steps(sample: int) -> list[Step]:
    """Return the steps in order. The suite is last, and gets the time that remains."""
    compare = ["compare", "gpu"]
    full_precision = ["env", "JAX_DEFAULT_MATMUL_PRECISION=highest"]
    train = ["python", "tests/train.py"]
    success = (ExitCode.OK,)
    return [
        Step("compare-precise", "programs", [*compare, "--", *full_precision, *train], 45, success),
        Step("compare-default", "programs", [*compare, "--", *train], 60, success),
        Step(
            "compare-permitted",
            "programs",
            [*compare, "--", "python", "tests/permitted.py"],
            30,
            success,
        ),
        Step("locate-portability", "programs", ["run", "gpu"], 75),
        Step("locate-known", "known", ["run", "gpu"], 180),
        Step("fuzz", "programs", ["fuzz", "gpu", "--seconds=30", "--seed=1"], 120),
        Step("suite", "suite", ["run", "gpu", f"--shard=1/{sample}"], TOTAL_TIMEOUT_SECONDS),
    ]


def create_projects(directory: Path, platform: str) -> None:
    """Write the projects that the steps run in."""
    sources = {
        "programs": ROOT / "benchmarks" / "gpu_programs",
        "known": ROOT / "suite",
        "suite": ROOT / "suite",
    }
    for name, source in sources.items():
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(source, directory / name / "tests", ignore=ignore)
        (directory / name / "pyproject.toml").write_text(PYPROJECT.format(platform=platform))
    select_known_gpu_failures(directory / "known" / "tests")


def select_known_gpu_failures(suite: Path) -> None:
    """Keep only the tests known to fail on a GPU, and make their failures new, to locate them."""
    known_failures = suite / "known-failures.toml"
    entries = tomllib.loads(known_failures.read_text(encoding="utf-8"))["failure"]
    patterns = [
        pattern
        for entry in entries
        if entry.get("platform", "cpu") != "cpu"
        for pattern in entry["tests"]
    ]
    known_failures.unlink()
    with (suite / "conftest.py").open("a", encoding="utf-8") as conftest:
        conftest.write(SELECTION_HOOK.format(patterns=patterns))


def run_step(step: Step, directory: Path, runner: str, timeout_seconds: float) -> int | None:
    """Return the exit code, or None on a timeout. An interrupted step keeps its results."""
    output_directory = directory / "output" / step.name
    command = [*ODDOUT, step.arguments[0], f"--runner={runner}", f"--out={output_directory}"]
    command += step.arguments[1:]
    with (
        (directory / "output" / f"{step.name}.txt").open("wb") as log,
        subprocess.Popen(command, cwd=directory / step.project, stdout=log, stderr=log) as process,
    ):
        try:
            return process.wait(timeout_seconds)
        except subprocess.TimeoutExpired:
            process.send_signal(signal.SIGINT)
        try:
            process.wait(SHUTDOWN_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
    return None


def run_steps(steps: list[Step], directory: Path, runner: str) -> bool:
    """Write and print one line for each step. Return True if all ended as expected."""
    deadline = time.monotonic() + TOTAL_TIMEOUT_SECONDS
    succeeded = True
    for step in steps:
        start = time.monotonic()
        code = None
        if start < deadline:
            code = run_step(step, directory, runner, min(step.timeout_seconds, deadline - start))
        line = f"{step.name:20}{time.monotonic() - start:5.0f} s  "
        line += "timed out" if code is None else f"exit {code}"
        if code not in step.expected_codes:
            succeeded = False
            line += "  UNEXPECTED"
        print(line, flush=True)
        with (directory / "output" / "summary.txt").open("a") as summary:
            print(line, file=summary)
    return succeeded


def write_archive(output_directory: Path, archive_path: Path) -> None:
    """Archive the reports and reproducers, but no arrays, and only the end of a large file."""
    with tarfile.open(archive_path, "w:gz") as archive:
        for path in sorted(output_directory.rglob("*")):
            if path.is_file() and (path.parent == output_directory or path.name in ARCHIVED_FILES):
                name = Path("gpu-check") / path.relative_to(output_directory)
                member = archive.gettarinfo(path, str(name))
                with path.open("rb") as file:
                    member.size -= file.seek(max(member.size - MAX_ARCHIVED_FILE_BYTES, 0))
                    archive.addfile(member, file)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("platform", choices=platform_names())
    parser.add_argument("--runner", default="auto", choices=["auto", "container", "venv", "host"])
    parser.add_argument("--out", type=Path, default=Path("gpu-check.tar.gz"), help="the archive")
    parser.add_argument(
        "--sample", type=int, default=8, metavar="N", help="run 1/N of the suite (default: 8)"
    )
    parser.add_argument(
        "--step",
        action="append",
        choices=[step.name for step in create_steps(1)],
        help="run only this step; may repeat",
    )
    options = parser.parse_args()
    if options.sample < 1 or not options.out.parent.is_dir():
        parser.error("--sample must be at least 1, and the directory of --out must exist")
    return options


def main() -> int:
    options = parse_arguments()
    steps = create_steps(options.sample)
    if options.step:
        steps = [step for step in steps if step.name in options.step]
    with tempfile.TemporaryDirectory(prefix="oddout-gpu-check-") as temporary_directory:
        directory = Path(temporary_directory)
        create_projects(directory, options.platform)
        (directory / "output").mkdir()
        runner_option = f"--runner={options.runner}"
        try:
            with (directory / "output" / "doctor.txt").open("wb") as log:
                doctor = [*ODDOUT, "doctor", "--report", runner_option]
                subprocess.run(doctor, cwd=directory / "suite", stdout=log, stderr=log)
            for backend in ("gpu", "cpu"):  # builds the environment, outside the time limit
                build = [*ODDOUT, "exec", backend, runner_option, "--", "true"]
                if code := subprocess.run(build, cwd=directory / "suite").returncode:
                    return code
            return 0 if run_steps(steps, directory, options.runner) else 1
        finally:
            write_archive(directory / "output", options.out)
            print(f"Wrote {options.out}")


if __name__ == "__main__":
    sys.exit(main())

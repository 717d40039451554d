"""Times each command on a project of a few sizes: python -m benchmarks.command_speed [TESTS…]

The tests do next to nothing, so the times are oddout's and pytest's own. A tenth of the tests fail
on the second backend, all on the host runner. One of those has a real fault of JAX's to locate.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.locate_speed import FAST_MATH
from oddout.core.text import table

BACKEND = f"""
[tool.oddout.backends.odd]
platform = "cpu"
env = {{ XLA_FLAGS = "{FAST_MATH}" }}
"""
CASES, FUNCTIONS = 20, 10  # of a function, and of a file
FUNCTION = """
@pytest.mark.parametrize("size", range({cases}))
def test_{number}(size):
    assert size % 10 != {number} or os.environ["ODDOUT_BACKEND"] != "odd"
"""
FAULT = """
import jax.numpy as jnp
def test_fault():
    assert jnp.isnan(jnp.float32("nan"))
"""
HOST = ("--runner", "host")


def write_suite(suite: Path, tests: int) -> None:
    suite.mkdir(parents=True)
    (suite / "test_fault.py").write_text(FAULT)
    functions = "".join(FUNCTION.format(cases=CASES, number=n) for n in range(FUNCTIONS))
    for file in range(max(tests // (CASES * FUNCTIONS), 1)):
        (suite / f"test_file_{file}.py").write_text(f"import os, pytest\n{functions}")


def measure(root: Path, tests: int) -> dict[str, float]:
    write_suite(root / "suite", tests)
    subprocess.run(["git", "init", "--quiet"], cwd=root, check=True)
    env = os.environ | {"ODDOUT_CACHE_DIR": str(root.parent / "cache")}
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    seconds = {}

    def timed(label: str, code: int, *arguments: str) -> None:
        start = time.perf_counter()
        command = [sys.executable, "-m", "oddout", *arguments]
        done = subprocess.run(command, cwd=root, env=env, capture_output=True, text=True)
        if done.returncode != code:
            sys.exit(f"{label} ended with {done.returncode}:\n{done.stdout}{done.stderr}")
        seconds[label] = time.perf_counter() - start
        print(f"  {label}: {seconds[label]:.2f} s", flush=True)

    timed("init", 0, "init", "--gpus=none", "--suite=suite", "--install=oddout==1")
    with (root / "pyproject.toml").open("a") as config:
        config.write(BACKEND)
    timed("workflow", 0, "workflow", "--force")
    timed("doctor", 0, "doctor", "cpu")
    timed("exec", 0, "exec", "odd", *HOST, "--", "true")
    timed("run, all passing", 0, "run", "cpu", *HOST, "--out=earlier")
    timed("run, with failures and the reference", 1, "run", "odd", *HOST)
    causes = json.loads((root / "results/triage.json").read_bytes())["causes"]
    cause = next(each["id"] for each in causes if each["operation"])
    timed("triage", 1, "triage")
    timed("diff", 0, "diff", "earlier")
    timed("post --dry-run", 0, "post", "--dry-run")
    timed("replay", 0, "replay", cause)
    timed("run --cause", 1, "run", "odd", *HOST, "--cause", cause)
    timed("durations", 0, "durations")
    timed("accept", 0, "accept")
    timed("triage, all known", 0, "triage")
    timed("run, all known", 0, "run", "odd", *HOST)
    timed("clean", 0, "clean", "--results")
    return seconds


def main() -> None:
    sizes = [*map(int, sys.argv[1:])] or [200, 20_000]
    columns = []
    for tests in sizes:
        with tempfile.TemporaryDirectory() as folder:
            columns.append(measure(Path(folder, "project"), tests))
    rows = [[label, *(f"{each[label]:.2f} s" for each in columns)] for label in columns[0]]
    print(table([["tests", *(f"{size:,}" for size in sizes)], *rows]))


if __name__ == "__main__":
    main()

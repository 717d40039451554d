"""Times `oddout triage` against `junitparser merge`: python -m benchmarks.triage_speed"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import escape, quoteattr

BACKENDS = ("cpu", "cuda", "rocm")
GRID = [
    f"{layout}-{dtype}-{size}"
    for layout in ("CSR", "CSC", "COO", "BCOO", "BCSR")
    for dtype in ("float32", "float64", "complex64", "complex128")
    for size in (1, 33, 1024, 4096, 8193)
]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    mebibytes: float  # of the largest process: a large triage forks


def failure(rng: random.Random) -> str:
    """No two messages are alike, as in real runs, so that caching cannot flatter the result."""
    actual, desired = ([round(rng.gauss(0, 9), 6) for _ in range(6)] for _ in range(2))
    if rng.random() < 0.2:
        message = f"JaxRuntimeError: INTERNAL: kernel at {rng.getrandbits(48):#x} failed to start"
    else:
        message = (
            "AssertionError: \nNot equal to tolerance rtol=1e-05, atol=1e-06\n\n"
            f"Mismatched elements: {rng.randint(1, 64)} / 64\n"
            f"Max absolute difference among violations: {rng.uniform(1, 9):.6f}\n"
            f"Max relative difference among violations: {rng.uniform(1, 9):.6f}\n"
            f" ACTUAL: array({actual}, dtype=float32)\n DESIRED: array({desired})"
        )
    text = f"def test_op(layout, dtype, size):\n>   assert_allclose(got, want)\nE   {message}"
    return f"<failure message={quoteattr(message)}>{escape(text)}</failure>"


def write_junit(path: Path, cases: int, failing: float) -> None:
    """Failures fall at random, which is the worst case: many causes, and no condition to find."""
    rng = random.Random(path.name)
    with path.open("w", encoding="utf-8") as file:
        file.write('<testsuites name="pytest tests"><testsuite name="pytest">')
        for index in range(cases):
            function, case = divmod(index, len(GRID))
            file.write(
                f'<testcase classname="suite.test_module{function // 20}.TestOps" '
                f'name="test_op_{function}[{GRID[case]}]" time="{rng.random():.3f}">'
                f"{failure(rng) if rng.random() < failing else ''}</testcase>"
            )
        file.write("</testsuite></testsuites>")


def measure(arguments: list[str], folder: Path, expected: int) -> Cost:
    start = time.perf_counter()
    command = [sys.executable, "-m", *arguments]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) != expected:
        raise SystemExit(f"{command} did not exit with {expected}")
    seconds = time.perf_counter() - start
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def compare(label: str, cases: int, failing: float, repeats: int, rival: bool = True) -> None:
    files = [f"{name}.xml" for name in BACKENDS]
    commands = [(["oddout", "triage", *map("{}={}".format, BACKENDS, files)], 1)]
    if rival:
        commands.append((["junitparser", "merge", *files, "merged.xml"], 0))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name in files:
            write_junit(folder / name, cases, failing)
        rounds = [[measure(c, folder, code) for c, code in commands] for _ in range(repeats)]
        html = (folder / "results" / "report.html").stat().st_size / 1e6
    costs = [
        Cost(*map(statistics.median, zip(*runs, strict=True))) for runs in zip(*rounds, strict=True)
    ]
    print(f"{label}: 3 x {cases:,} cases, {failing:.0%} failing; report.html {html:.1f} MB")
    for (command, _), cost in zip(commands, costs, strict=True):
        figures = "{:7.2f} s {:7.2f} s of CPU {:6.0f} MiB".format(*cost)
        print(f"  {' '.join(command[:2]):18}{figures}")
    if rival:
        ratios = (ours / theirs for ours, theirs in zip(*costs, strict=True))
        print("  {:18}{:7.2f}   {:7.2f}          {:6.2f}".format("ratio", *ratios), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    sizes = ["small", "usual", "half-failing", "ten-times"]
    parser.add_argument("--only", choices=sizes, action="append")
    parser.add_argument("--cases", type=int, default=100_000, help="per backend, in the usual size")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each; the median is shown")
    options = parser.parse_args()
    plans = {
        "small": (200, 0.05, options.repeats, False),
        "usual": (options.cases, 0.01, options.repeats, True),
        "half-failing": (options.cases, 0.5, options.repeats, True),
        # junitparser would need over 4 GiB here.
        "ten-times": (10 * options.cases, 0.01, 1, False),
    }
    for size in options.only or sizes:
        compare(size, *plans[size])


if __name__ == "__main__":
    main()

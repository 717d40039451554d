"""How many programs `oddout fuzz cpu` checks for a second of CPU time, and what it finds.

    python -m benchmarks.fuzz_speed [--seconds 420] [--keep FOLDER] SEED...

The time is that of the whole command: starting workers, locating, trying scripts and the reports.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.run_speed import cpu_seconds

CONFIG = '[tool.oddout.backends.cpu]\nplatform = "cpu"\n'


def measure(project: Path, seed: int, seconds: int) -> None:
    out = project / f"seed-{seed}"
    command = [sys.executable, "-m", "oddout", "fuzz", "cpu", "--runner=host", f"--out={out}"]
    command += [f"--seed={seed}", f"--seconds={seconds}"]
    env = os.environ | {"ODDOUT_CACHE_DIR": str(project / ".cache")}
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    before, began = cpu_seconds(), time.monotonic()
    done = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True)
    if done.returncode not in (0, 1):
        sys.exit(done.stdout + done.stderr)
    used, triage = cpu_seconds() - before, json.loads((out / "triage.json").read_text())
    programs = sum(triage["backends"]["cpu"][count] for count in ("passed", "failed", "flaky"))
    print(
        f"seed {seed}: {programs:,} programs in {time.monotonic() - began:.0f} s, "
        f"{programs / used:.1f} for a CPU-second"
    )
    for cause in triage["causes"]:
        has_script = cause["evidence"] and (out / cause["evidence"] / "repro.py").is_file()
        note = "" if has_script else " (no script)"
        print(f"  {cause['tests']:4} {cause['id']} {cause['title']}{note}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("seeds", nargs="+", type=int, metavar="SEED")
    parser.add_argument("--seconds", type=int, default=420)
    parser.add_argument("--keep", type=Path, help="a folder to leave the results in")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="oddout-bench-") as temporary:
        project = (options.keep or Path(temporary)).absolute()
        project.mkdir(parents=True, exist_ok=True)
        (project / "pyproject.toml").write_text(CONFIG)
        for seed in options.seeds:
            measure(project, seed, options.seconds)


if __name__ == "__main__":
    main()

"""The test jobs' artifacts, which hold `<job>/attempt-<N>/<suite or fuzz>/`.

A re-run leaves the earlier attempt's artifact, and of two with one name GitHub may give the older:
https://github.com/dotnet/orleans/issues/11329. So names differ, and the choice is made here.
"""

import shutil
from pathlib import Path


def job_folder(root: Path, job: str, attempt: str, kind: str) -> Path:
    return root / job / f"attempt-{attempt}" / kind


def collect(downloads: Path, target: Path) -> list[str]:
    """Merges each job's latest attempt into `suite` and `fuzz` in `target`. Gives their names."""
    taken = []
    for job in sorted(downloads.glob("*/")):
        attempts = {p.name.removeprefix("attempt-"): p for p in job.glob("attempt-*/")}
        latest = max(filter(str.isdecimal, attempts), key=int, default=None)
        if latest is None:
            continue
        taken.append(f"{job.name}, attempt {latest}")
        # Only folders: the files beside them are the job's own reports.
        for backend in attempts[latest].glob("suite/*/"):
            _copy(backend, target / "suite" / backend.name)
        for backend in attempts[latest].glob("fuzz/*/"):  # a backend may have two such jobs
            _copy(backend, target / "fuzz" / job.name.replace(" ", "-") / backend.name)
    return taken


def _copy(source: Path, target: Path) -> None:
    if source.is_dir():
        shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)

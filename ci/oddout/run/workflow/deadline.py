"""Watches the test jobs, since GitHub alone would wait 24 hours for each to get a runner."""

import time
from collections.abc import Callable
from typing import NamedTuple

from oddout.publish.github.repository import Job
from oddout.run.workflow.generation import OWN_JOBS

# A repository's workflows may make 1,000 requests in an hour.
_FIRST_INTERVAL_SECONDS = 15.0
_MIN_INTERVAL_SECONDS = 60.0
_MAX_RUNNING_INTERVAL_SECONDS = 120.0  # the report waits for this job to notice the last test job


class WatchResult(NamedTuple):
    """The names of the test jobs that did not succeed. Both lists are empty if all did."""

    stranded: list[str]  # without a runner at the deadline
    failed: list[str]


def watch_jobs(
    list_jobs: Callable[[], list[Job]],
    deadline_seconds: float,
    clock: Callable[[], float] = time.monotonic,
    sleep: Callable[[float], None] = time.sleep,
) -> WatchResult:
    """Poll `list_jobs` until the outcome is known.

    That is when all test jobs have succeeded, when all have a runner and one has failed, or when
    some still have no runner after `deadline_seconds` and no other is running.
    """
    start, interval = clock(), _FIRST_INTERVAL_SECONDS
    previously_stranded: list[str] | None = None
    while True:
        sleep(interval)
        jobs = [j for j in list_jobs() if j.name not in OWN_JOBS and j.conclusion != "skipped"]
        queued = sorted(job.name for job in jobs if job.status not in ("in_progress", "completed"))
        failed = sorted(job.name for job in jobs if job.conclusion not in (None, "success"))
        is_running = any(job.status == "in_progress" for job in jobs)
        elapsed = clock() - start
        is_late = elapsed >= deadline_seconds
        if not queued and (failed or not is_running) and (jobs or is_late):
            return WatchResult([], failed)
        # Twice in a row, since a runner is briefly idle between one shard and the next.
        stranded = queued if is_late and not is_running else None
        if stranded and stranded == previously_stranded:
            return WatchResult(stranded, failed)
        previously_stranded = stranded
        # Back off, since each open pull request may be waiting for the same runner.
        max_interval = deadline_seconds - elapsed if queued else _MAX_RUNNING_INTERVAL_SECONDS
        interval = max(_MIN_INTERVAL_SECONDS, min(max_interval, elapsed / 5))

"""How many workers pay for themselves: each must save more time than it takes to start."""

import itertools
import math
import time
from collections.abc import Collection, Mapping

import pytest

from oddout.formats.durations import UNKNOWN
from oddout.formats.job import Job
from oddout.harness.controller.schedule import Schedule
from oddout.harness.pool.worker_handle import WorkerHandle

# If the first worker is ready within this time, the others wait to see whether they are needed.
_QUICK_START = 0.4
_SLOWEST_START = 5.0


def chosen_workers(job: Job, config: pytest.Config) -> int | None:
    """The number that the user gave with --workers or -n, if any."""
    asked = config.option.numprocesses
    return job.workers or (None if asked in (None, "auto", "logical") else max(asked, 1))


class Scaling:
    """Estimates the work that is left from recorded durations and the pace of this run."""

    def __init__(self, job: Job, config: pytest.Config, limit: int, recorded: Mapping[str, float]):
        named = job.only or [*itertools.chain(*job.chosen)] or config.args
        single_cases = all("::" in word and word.endswith("]") for word in named)
        self._most_tests = len(named) if single_cases else limit
        self._fixed = bool(chosen_workers(job, config))
        self._recorded = sum(recorded.values())
        is_narrowed = named != job.suite or config.option.keyword or config.option.markexpr
        self._knows_length = bool(self._recorded) and not is_narrowed
        self._start_up = _QUICK_START
        # Time spent over time expected. Until tests have run, a record is believed.
        self._spent, self._expected = (1.0, 1.0) if self._recorded else (0.0, UNKNOWN)

    def collected(self, tests: int) -> None:
        self._most_tests = tests

    def started(self, worker: WorkerHandle) -> None:
        self._start_up = min(
            max(time.monotonic() - worker.started_at, _QUICK_START), _SLOWEST_START
        )

    def finished(self, seconds: float, expected: float) -> None:
        self._spent += seconds
        self._expected += expected

    def is_slow(self, expected: float) -> bool:
        """Whether work that is expected to take this long may outlast the start of a worker."""
        return self._fixed or not self._recorded or expected > self._start_up

    def wanted(self, schedule: Schedule | None, workers: Collection[WorkerHandle]) -> int:
        now = time.monotonic()
        if schedule:
            running = sum(
                now - worker.since for worker in workers if worker.ready and worker.current
            )
            pace = (self._spent + running) / self._expected
            tests, seconds = schedule.waiting, schedule.seconds_waiting * pace
        else:
            tests, seconds = max(self._most_tests, 1), 0.0
            if self._knows_length or any(now - each.started_at > _QUICK_START for each in workers):
                seconds = self._recorded or math.inf
        worthwhile = math.inf if self._fixed else max(seconds / self._start_up, 1)
        return math.ceil(min(tests, worthwhile))

"""Runs lists of tests again, each list in a fresh worker, within a time budget."""

import dataclasses
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from oddout.formats.journal import Attempt
from oddout.harness.pool.start_failures import StartFailures
from oddout.harness.pool.worker_handle import WorkerHandle
from oddout.harness.pool.worker_pool import WorkerPool
from oddout.harness.worker_settings import WorkerSettings


class Rerun(NamedTuple):
    """Tests to run in this order, in one new worker."""

    settings: WorkerSettings
    tests: Sequence[str]
    exclusive: bool = False  # it needs the machine to itself


class RerunQueue:
    """Starts as many reruns side by side as there is room for, and none after the deadline."""

    def __init__(
        self, pool: WorkerPool, start_failures: StartFailures, multi_gpu: Collection[str]
    ) -> None:
        self._pool, self._start_failures, self._multi_gpu = pool, start_failures, multi_gpu
        self._deadline = 0.0

    def allow(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def run(
        self,
        reruns: Iterable[Rerun],
        *,
        cut_short: bool = False,
        on_poll: Callable[[], None] | None = None,
    ) -> Iterator[tuple[Rerun, dict[str, Attempt]]]:
        """Each rerun that ended, with its results. `cut_short` gives up on the running ones too.

        `on_poll` is called after every event of a worker, and about ten times a second otherwise.
        """
        waiting = deque(reruns)
        running: dict[WorkerHandle, Rerun] = {}
        while waiting or running:
            if self.seconds_left < 0:
                waiting.clear()
                if cut_short:
                    self._pool.stop_all()
                    return
            while waiting and self._has_room([waiting[0], *running.values()]):
                rerun = waiting.popleft()
                settings = rerun.settings
                if settings.generated is not None:
                    settings = dataclasses.replace(settings, generated=list(rerun.tests))
                (worker,) = self._pool.start(settings, all_gpus=self._needs_all_gpus(rerun))
                running[worker] = rerun
            change = self._pool.wait()
            if on_poll:
                on_poll()
            if not change or change[1] not in running:
                continue
            transition, worker = change
            if transition == "ready":
                self._start_failures.succeeded()
                worker.run([nodeid for nodeid in running[worker].tests if worker.has(nodeid)])
                worker.shutdown()
            elif transition == "gone":
                rerun = running.pop(worker)
                if worker.stale or not (worker.ready or worker.current):
                    self._start_failures.failed(worker)
                    waiting.appendleft(rerun)
                    continue
                worker.blame_late_fault()
                seen = [*(module for module, _ in worker.modules), *worker.finished, worker.current]
                yield rerun, {result.nodeid: result for result in seen if result}

    def _needs_all_gpus(self, rerun: Rerun) -> bool:
        return any(nodeid in self._multi_gpu for nodeid in rerun.tests)

    def _has_room(self, reruns: list[Rerun]) -> bool:
        exclusive = any(rerun.exclusive or self._needs_all_gpus(rerun) for rerun in reruns)
        return len(reruns) <= (1 if exclusive else self._pool.limit)

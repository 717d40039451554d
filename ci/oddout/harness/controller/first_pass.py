"""Runs every planned test once, replacing the workers that die or lose their device."""

import dataclasses
import signal
from collections.abc import Callable, Mapping, Sequence

import pytest

from oddout.core.errors import CannotRunError
from oddout.formats.durations import estimate
from oddout.formats.job import Job
from oddout.formats.journal import Amended, Attempt, Journal, Kind, Problem, Running
from oddout.harness.controller.relay import ReportForwarder
from oddout.harness.controller.scaling import Scaling
from oddout.harness.controller.schedule import Schedule
from oddout.harness.ending import unexplained_exit
from oddout.harness.environment import record_environment
from oddout.harness.plan import CollectedTest, group_sequences, record_plan
from oddout.harness.pool.start_failures import StartFailures
from oddout.harness.pool.worker_handle import WorkerHandle
from oddout.harness.pool.worker_pool import WorkerPool
from oddout.harness.retries.outcomes import record_outcome
from oddout.harness.worker_settings import WorkerSettings

_STARTS_AT_ONCE = 8
# Quick tests are sent ahead, so that a worker does not wait for the controller between them.
_SECONDS_AHEAD, _TESTS_AHEAD = 0.05, 8
_HUNG_IMPORTS = 3


def _is_enough(tests: int, seconds: float, share: float = 1.0) -> bool:
    """An xdist worker starts a test only once it has the next one too."""
    return tests >= _TESTS_AHEAD * share or (tests >= 2 and seconds > _SECONDS_AHEAD * share)


@dataclasses.dataclass
class FirstPass:
    """Plans the run from the first worker's collection, then hands out tests and journals them."""

    job: Job
    journal: Journal
    session: pytest.Session
    pool: WorkerPool
    start_failures: StartFailures
    settings: WorkerSettings
    committed: Mapping[str, float]  # durations that every machine agrees on
    recorded: Mapping[str, float]  # the best that this one knows
    likely_to_fail: Callable[[list[str]], list[set[str]]]  # see Schedule
    # For each test, the tests after which it failed in earlier runs.
    set_up_by: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        self._forwarder = ReportForwarder(self.session.config, self.journal)
        self._crashing_files: dict[str, Attempt] = {}  # files whose import kills a worker
        self._seconds: dict[str, float] = {}
        self._schedule: Schedule | None = None
        self._batch: list[CollectedTest] = []
        self._all_gpus = False
        self._scaling = Scaling(self.job, self.session.config, self.pool.limit, self.recorded)
        self.multi_gpu: set[str] = set()
        self.collected: list[str] = []  # in the suite's order, with the tests of other shards
        self._unreported: list[str] = []

    def run(self) -> None:
        self.pool.listener = self._forwarder
        self._work()
        if self.multi_gpu and not self.stopped:
            self._all_gpus = True
            self._begin([test for test in self._tests if test.nodeid in self.multi_gpu])
            self._work()
        self.pool.listener = None

    def require_reports(self) -> None:
        """Raise CannotRunError if pytest gave no report for a test that was started."""
        if self._unreported:
            raise CannotRunError(
                f"pytest gave no report for {len(self._unreported)} of the tests, such as "
                f"{self._unreported[0]}, so they have no result.",
                "Have the plugin or conftest that leaves them out skip or deselect them instead.",
            )

    @property
    def stopped(self) -> bool:
        return bool(self.session.shouldfail or self.session.shouldstop)

    def _work(self) -> None:
        while self._is_busy():
            self._add_workers()
            match self.pool.wait():
                case "collected", worker:
                    self._scaling.collected(
                        len(self.job.only or self.job.chosen or worker.tests or ())
                    )
                case "ready", worker:
                    self._on_ready(worker)
                case "began", worker if worker.current:
                    self.journal.write(Running(worker.current.nodeid, self._get_worker_id(worker)))
                    if not worker.last:
                        self.start_failures.succeeded()
                case "finished", worker if worker.last:
                    if worker.reported:
                        self._record(worker, worker.last)
                    else:
                        self._unreported.append(worker.last.nodeid)
                    self._send_tests(worker)
                case "gone", worker:
                    self._on_gone(worker)
        for worker in self.pool.stop_all():
            self._check_exit(worker)

    def _is_busy(self) -> bool:
        workers = [worker for worker in self.pool.workers.values() if worker.ready]
        if self.stopped:
            return any(worker.current for worker in workers)
        if not self._schedule or self._schedule.waiting:
            return True
        return any(worker.current or worker.unstarted for worker in workers)

    def _add_workers(self) -> None:
        workers = self.pool.workers.values()
        room = (1 if self._all_gpus else self.pool.limit) - len(workers)
        if room > 0 and not self.stopped:
            available = sum(not (worker.shutting_down or worker.retiring) for worker in workers)
            count = min(self._scaling.wanted(self._schedule, workers) - available, room)
            if count > 0:
                self.pool.start(self.settings, min(count, _STARTS_AT_ONCE), all_gpus=self._all_gpus)

    def _on_ready(self, worker: WorkerHandle) -> None:
        self.start_failures.device_checked()
        if not self._schedule:
            self._plan(worker)
        if lacking := [test.nodeid for test in self._batch if not worker.has(test.nodeid)]:
            errors = "".join(f" {module.message}" for module, _ in worker.modules if module.failed)
            raise CannotRunError(
                f"Workers collected different tests: one lacks {lacking[0]}.{errors}",
                "Make the suite's ids the same every time: no random numbers, times or addresses.",
            )
        ids = [test.address for test in worker.tests or ()]
        self.session.config.hook.pytest_xdist_node_collection_finished(node=worker.node, ids=ids)
        self._add_workers()
        self._send_tests(worker)

    def _plan(self, worker: WorkerHandle) -> None:
        self._scaling.started(worker)
        device_facts, environ = worker.device_facts or {}, worker.settings.environ
        record_environment(self.job, self.journal, device_facts, environ, self.pool.limit)
        modules = [*self._crashing_files.values(), *(module for module, _ in worker.modules)]
        collected = worker.tests or []
        self._tests = record_plan(self.job, self.journal, collected, modules, self.committed)
        self.collected = [test.nodeid for test in collected]
        self._done_before = set(self.journal.state.results)
        self.session.testscollected = len(self._tests)
        reported = self.journal.state.results  # of several shards, only one reports files
        for module in self._crashing_files.values():
            if module.nodeid in reported:
                self._forwarder.death(module)
        for module, report in worker.modules:
            if module.nodeid in reported:
                self._forwarder.collection(report)
        self._seconds = estimate((test.nodeid for test in self._tests), self.recorded)
        if len(self.job.gpu_ids) > 1:
            self.multi_gpu = {test.nodeid for test in self._tests if test.multi_gpu}
        self._begin([test for test in self._tests if test.nodeid not in self.multi_gpu])

    def _begin(self, batch: list[CollectedTest]) -> None:
        self._batch = batch = self._group_with_culprits(batch)
        first = self.likely_to_fail([test.nodeid for test in batch])
        workers = 1 if self._all_gpus else self.pool.limit
        self._schedule = Schedule(batch, self._seconds, workers, first)

    def _group_with_culprits(self, tests: list[CollectedTest]) -> list[CollectedTest]:
        """Keep a test in one worker with the preceding tests that made it fail in earlier runs."""
        indices = {test.nodeid: index for index, test in enumerate(tests)}
        sequences = []
        for nodeid, culprits in self.set_up_by.items():
            if all(indices.get(test, len(tests)) < indices.get(nodeid, 0) for test in culprits):
                sequences.append([*sorted(culprits, key=indices.__getitem__), nodeid])
        return group_sequences(tests, sequences) if sequences else tests

    def _send_tests(self, worker: WorkerHandle) -> None:
        assert self._schedule
        held = len(worker.unstarted)
        ahead = sum(self._seconds[test] for test in worker.unstarted)
        # Not until half are done, since each message interrupts the worker.
        if worker.shutting_down or worker.retiring or _is_enough(held, ahead, share=0.5):
            return
        starting = sum(not other.ready for other in self.pool.workers.values())
        tests: list[str] = []
        while not _is_enough(held, ahead):
            # The last few tests are better left to workers that will be ready sooner.
            is_late = held and self._schedule.waiting <= starting and self._scaling.is_slow(ahead)
            if self.stopped or (is_late and not self._schedule.holds_group(worker)):
                break
            if not (test := self._schedule.take(worker, ahead, alone=len(self.pool.workers) == 1)):
                break
            tests.append(test)
            held, ahead = held + 1, ahead + self._seconds[test]
        if tests:
            worker.run(tests)
        if not _is_enough(held, ahead):
            worker.shutdown()

    def _get_worker_id(self, worker: WorkerHandle) -> str:
        return f"{self.journal.state.runs}.{worker.number}"

    def _record(self, worker: WorkerHandle, result: Attempt) -> None:
        result.worker = self._get_worker_id(worker)
        self._scaling.finished(result.seconds, self._seconds[result.nodeid])
        if result.nodeid in self._done_before:
            record_outcome(self.journal, result, "when --resume ran its group again")
        else:
            self.journal.write(result)

    def _on_gone(self, worker: WorkerHandle) -> None:
        died_in = worker.current
        if not worker.ready:
            if died_in and not self._schedule and not worker.stale:
                self._leave_out_file(died_in)
            else:
                self.start_failures.failed(worker)
            return
        assert self._schedule
        unstarted = list(worker.unstarted)
        if died_in and worker.stale:
            unstarted.insert(0, died_in.nodeid)
        elif died_in:
            self._record(worker, died_in)
            self._forwarder.death(died_in)
        elif not worker.last:
            if unstarted:
                self.start_failures.failed(worker)
        else:
            self._check_exit(worker)
        self._schedule.give_back(worker, unstarted)

    def _leave_out_file(self, result: Attempt) -> None:
        self._crashing_files.setdefault(result.nodeid, result)
        self.settings = dataclasses.replace(self.settings, avoid=list(self._crashing_files))
        for other in self.pool.workers.values():
            if result.nodeid not in other.settings.avoid:
                other.stale = True
                other.kill()
        if (
            sum(module.kind == Kind.HANG for module in self._crashing_files.values())
            >= _HUNG_IMPORTS
        ):
            files = ", ".join(self._crashing_files)
            raise CannotRunError(
                f"Importing hangs in {files}, so the device is probably stuck.",
                "Reset the GPU or restart the machine; if the imports are slow, raise --timeout.",
            )

    def _check_exit(self, worker: WorkerHandle) -> None:
        """Judge a worker that has run tests, and is gone with none running."""
        if not worker.last or worker.retiring or worker.stale:
            return
        if worker.stop_request:
            self.session.shouldstop = self.session.shouldstop or worker.stop_request
            if not worker.last.failed:
                cause = f"A plugin or conftest stopped pytest: {worker.stop_request}."
                self.journal.write(Problem(f"{cause} Remove the cause."))
        if worker.ended_well:
            return
        print(worker.cause)
        if worker.blame_late_fault():
            self.journal.write(Amended.to(worker.last))
        # A check of a few tests answers only for those. Other workers would say the same again.
        elif self.job.only is None and not self.journal.state.objections:
            status = -signal.SIGKILL if worker.exit_code is None else worker.exit_code
            self.journal.write(Problem(unexplained_exit("a worker", status, worker.cause)))

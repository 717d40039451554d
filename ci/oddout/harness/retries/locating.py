"""Has workers locate the operation behind each failure, while the device is still at hand."""

import dataclasses
import functools
import time
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path

from oddout.core.patterns import Patterns
from oddout.core.platforms import platform_named
from oddout.core.test_ids import family
from oddout.formats.folder import EVIDENCE
from oddout.formats.job import Job
from oddout.formats.journal import Amended, Attempt, Journal, Kind, LocatingProgress, Retry, Status
from oddout.formats.operations import LAST_PROGRAM, NO_OPERATION, OPERATION, Operation
from oddout.harness.attempt import get_failure_signature
from oddout.harness.retries.alone import sample
from oddout.harness.retries.confirmation_store import (
    ConfirmationStore,
    compute_failure_key,
    open_store,
)
from oddout.harness.retries.reruns import Rerun, RerunQueue
from oddout.harness.worker.locating import LocatingResult, LocatingTask
from oddout.harness.worker_settings import JAX_IMPORTED, WorkerSettings

_MIN_BUDGET_SECONDS = 90.0
_MAX_BUDGET_SECONDS = 900.0  # unless the tests themselves took longer
_RUNS_PER_SEARCH = 8  # a search takes about as long as this many runs of its test
_COMPILE_SECONDS_PER_FAILURE = 2.0  # the locator cannot use the compilation cache
_PROGRESS_INTERVAL_SECONDS = 5.0
_NO_JAX_NOTE = "Locating an operation needs JAX, which the tests did not import."
_FLAKY_NOTE = "It passed when it was run again to locate the operation."


def _can_be_located(failure: Attempt) -> bool:
    """A crash or a hang is not provoked again, and a search needs a failure that comes back."""
    properties = dict(failure.properties)
    was_searched = OPERATION in properties or NO_OPERATION in properties
    if failure.kind or was_searched or properties.get(LAST_PROGRAM, "").startswith("compiling"):
        return False
    return failure.failed and failure.retry != Retry.PASSED


def _compute_default_budget(job: Job, failures: Sequence[Attempt], run_seconds: float) -> float:
    """Return the seconds for one search in each function.

    A known operation covers only confirmed failures, so with one, every failure gets time.
    """
    if job.has_known_operations:
        searches = sum(
            failure.seconds * _RUNS_PER_SEARCH + _COMPILE_SECONDS_PER_FAILURE
            for failure in failures
        )
    else:
        searches = sum(failure.seconds for failure in sample(failures, 0)) * _RUNS_PER_SEARCH
    return min(_MIN_BUDGET_SECONDS + searches, max(_MAX_BUDGET_SECONDS, run_seconds))


def _format_count(failure_count: int) -> str:
    return "1 failure" if failure_count == 1 else f"{failure_count} failures"


class Locating:
    """Reuses stored confirmations, has workers search the other failures, and journals the results.

    Create it after the first pass and before the retries: a retry can add failures to an attempt,
    and confirmations are stored under the failures of the first pass.
    """

    def __init__(
        self,
        job: Job,
        journal: Journal,
        reruns: RerunQueue,
        settings: WorkerSettings,
        worker_count: int,
        temporary_directory: Path,
    ) -> None:
        self._job, self._journal, self._reruns = job, journal, reruns
        self._settings, self._worker_count, self._temporary_directory = (
            settings,
            worker_count,
            temporary_directory,
        )
        # With `only`, this is the reference, which is just asked whether some failures pass there.
        is_enabled = job.only is None and job.fuzz_seed is None and job.locate_seconds != 0
        known = Patterns(job.known)
        self._failure_keys = {
            nodeid: compute_failure_key(result)
            for nodeid, result in journal.state.results.items()
            if is_enabled and _can_be_located(result) and nodeid not in known
        }
        self._pending: dict[str, Attempt] = {}
        self._read_offsets: dict[str, int] = {}  # by the results file of each active worker
        self._total = 0
        self._next_progress_time = 0.0

    @functools.cached_property
    def _store(self) -> ConfirmationStore:
        return open_store(self._job, self._temporary_directory)

    def reuse_confirmations(self) -> None:
        """Journal the stored operations of unchanged failures, which then need no retry either."""
        reused_count = 0
        for failure in self._list_failures():
            if operations := self._store.restore(self._failure_keys[failure.nodeid]):
                properties = failure.properties + _to_properties(operations)
                retry = failure.retry or Retry.NOT_TRIED
                self._journal.write(Amended(failure.nodeid, properties=properties, retry=retry))
                reused_count += 1
        if reused_count:
            count = _format_count(reused_count)
            self._journal.write(Status(f"Reusing the stored confirmations of {count}"))
            self._store.evict_old_entries()

    def run(self, run_seconds: float) -> None:
        """Search each failure in the journal that has no result yet, until the budget is spent."""
        failures = self._list_failures()
        if not failures:
            return
        if not self._may_use_jax():
            for failure in failures:
                properties = [*failure.properties, (NO_OPERATION, _NO_JAX_NOTE)]
                self._journal.write(Amended(failure.nodeid, properties=properties))
            return
        self._pending = {failure.nodeid: failure for failure in self._prioritize_failures(failures)}
        self._total = len(failures)
        self._report_progress()
        self._journal.write(Status(f"Locating the operations behind {_format_count(self._total)}"))
        default_budget = _compute_default_budget(self._job, failures, run_seconds)
        self._reruns.allow(self._job.locate_seconds or default_budget)
        while self._pending and self._reruns.seconds_left > 0:
            pending_count = len(self._pending)
            for rerun, attempts in self._reruns.run(
                self._plan_reruns(), on_poll=self._poll_workers
            ):
                self._finish_rerun(rerun, attempts)
            if len(self._pending) == pending_count:
                break
        self._store.evict_old_entries()
        if self._reruns.seconds_left <= 0 and (unsearched := self._list_failures()):
            self._journal.write(
                Status(
                    f"Locating stopped with {_format_count(len(unsearched))} not analyzed. "
                    "Run again to continue, or raise `locate-seconds`."
                )
            )

    def _may_use_jax(self) -> bool:
        # A resumed run may have no test left to run, and so not see that the tests import JAX.
        return self._job.resume or (self._temporary_directory / JAX_IMPORTED).exists()

    def _list_failures(self) -> list[Attempt]:
        results = self._journal.state.results
        return [results[test] for test in self._failure_keys if _can_be_located(results[test])]

    def _prioritize_failures(self, failures: list[Attempt]) -> list[Attempt]:
        """Put one case of each function first, and those that an earlier run searched last."""
        first_cases = {failure.nodeid: index for index, failure in enumerate(sample(failures, 0))}
        return sorted(
            failures,
            key=lambda failure: (
                self._store.was_searched(self._failure_keys[failure.nodeid]),
                first_cases.get(failure.nodeid, len(first_cases)),
                family(failure.nodeid),
            ),
        )

    def _plan_reruns(self) -> list[Rerun]:
        failures = list(self._pending.values())
        slowest = max(failure.seconds for failure in failures)
        seconds_for_one = 60 + _RUNS_PER_SEARCH * 2 * slowest
        reruns = []
        for tests in _partition_tests(failures, self._worker_count):
            task = LocatingTask(
                results_path=str(self._temporary_directory / f"located-{uuid.uuid4().hex}.jsonl"),
                evidence=str(Path(self._job.out, EVIDENCE)),
                deadline=time.time() + self._reruns.seconds_left,
                seconds_for_one=seconds_for_one,
                signatures={
                    test: list(map(get_failure_signature, self._pending[test].failures))
                    for test in tests
                },
            )
            Path(task.results_path).touch()
            self._read_offsets[task.results_path] = 0
            settings = dataclasses.replace(
                self._settings,
                locate=vars(task),
                timeout=2 * seconds_for_one,
                modules=tests,
                known=["*"],  # so that -x stops nothing
                programs=None,
                uncached=True,
            )
            reruns.append(Rerun(settings, tests))
        return reruns

    def _poll_workers(self) -> None:
        """Journal each result as soon as it is written: cancellation kills this process."""
        for result in self._read_new_results():
            self._record_result(result)
        if self._pending and time.monotonic() > self._next_progress_time:
            self._report_progress()

    def _read_new_results(self) -> Iterator[LocatingResult]:
        for path, offset in self._read_offsets.items():
            with Path(path).open("rb") as file:
                file.seek(offset)
                lines = [line for line in file if line.endswith(b"\n")]
            self._read_offsets[path] += sum(map(len, lines))
            yield from map(LocatingResult.from_json, lines)

    def _finish_rerun(self, rerun: Rerun, attempts: dict[str, Attempt]) -> None:
        """Record the test during which the worker died, if it did."""
        del self._read_offsets[LocatingTask(**rerun.settings.locate).results_path]
        for nodeid in rerun.tests:
            attempt = attempts.get(nodeid)
            if not (attempt and attempt.kind):
                continue
            note = f"The search for an operation ended early. {attempt.message}"
            self._record_result(LocatingResult(nodeid, note=note))
            if attempt.kind != Kind.HANG and platform_named(self._settings.platform).uses_gpus:
                self._reruns.allow(0)  # it may have been a GPU fault

    def _record_result(self, result: LocatingResult) -> None:
        failure = self._pending.pop(result.nodeid, None)
        if failure is None:
            return
        if result.flaky:
            self._journal.write(Amended(failure.nodeid, retry=Retry.PASSED, note=_FLAKY_NOTE))
        elif result.operations or result.note:
            confirmed = [operation for operation in result.operations if operation.confirmed]
            self._store.save(self._failure_keys[failure.nodeid], confirmed)
            properties = failure.properties + _to_properties(result.operations, result.note)
            self._journal.write(Amended(failure.nodeid, properties=properties))
        else:
            self._total -= 1  # the worker skipped it
        if self._total:
            self._report_progress()

    def _report_progress(self) -> None:
        self._next_progress_time = time.monotonic() + _PROGRESS_INTERVAL_SECONDS
        self._journal.write(LocatingProgress(self._total - len(self._pending), self._total))


def _partition_tests(failures: Sequence[Attempt], worker_count: int) -> list[list[str]]:
    """Split the tests among at most `worker_count` workers, keeping their order."""
    functions = list(dict.fromkeys(family(failure.nodeid) for failure in failures))
    function_index = {function: index for index, function in enumerate(functions)}
    # A worker must find a fault anew, so a function is split only if it has many cases.
    splits_functions = len(failures) > 50 * len(functions)
    partitions: list[list[str]] = [[] for _ in range(worker_count)]
    for failure_index, failure in enumerate(failures):
        index = failure_index if splits_functions else function_index[family(failure.nodeid)]
        partitions[index % worker_count].append(failure.nodeid)
    return [tests for tests in partitions if tests]


def _to_properties(operations: Sequence[Operation], note: str = "") -> list[tuple[str, str]]:
    properties = [(OPERATION, operation.to_json()) for operation in operations]
    return [*properties, (NO_OPERATION, note)] if note else properties

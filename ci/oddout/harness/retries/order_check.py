"""Runs failures in the suite's own order, where splitting or reordering may have caused them."""

import dataclasses
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from oddout.core.test_ids import family
from oddout.formats.folder import Property
from oddout.formats.journal import Amended, Attempt, Journal, Retry, Status
from oddout.harness.retries.outcomes import has_passed, has_recurred, record_pass
from oddout.harness.retries.replay_failures import ReplayFailures, truncate_after_last
from oddout.harness.retries.reruns import Rerun, RerunQueue
from oddout.harness.worker_settings import WorkerSettings

_CHEAP_SECONDS = 10.0
# Runs in the suite's order that must all pass, and replays of the worker that must all fail. A test
# that fails at random, with any probability, meets both conditions at most once in 4**5 = 1,024.
_ROUND_COUNT = 5
_IN_SUITE_ORDER = "when it was run again in the suite's order"
_IN_WORKER_ORDER = "when the tests of its worker were run again"
_UNPROVEN_NOTE = (
    "It passed after the earlier tests of its file, but the whole suite up to it could not be run. "
    "If it needs those tests, give it and them one xdist_group mark, or use --dist loadfile."
)


@dataclasses.dataclass
class OrderCheck:
    """Clears a failure that is proven to come from oddout's scheduling alone.

    The proof has two parts, each repeated `_ROUND_COUNT` times in new processes: the test passes
    after every test that precedes it under plain pytest, and it fails as before after exactly the
    tests that preceded it in its worker. Any lesser evidence makes the test flaky at most.
    """

    journal: Journal
    reruns: RerunQueue
    settings: WorkerSettings
    collected: Sequence[str]  # in the suite's order, with the tests of other shards
    seconds: Mapping[str, float]

    def __post_init__(self) -> None:
        self._suite_index = {nodeid: index for index, nodeid in enumerate(self.collected)}
        self._results = self.journal.state.results
        self._tests_by_worker = self.journal.state.tests_by_worker
        self._replay_failures = ReplayFailures(self.journal, self.reruns, self.settings)

    def run(self, failures: Sequence[Attempt]) -> list[Attempt]:
        """Return those of `failures` that were cleared, which the journal now has as passes."""
        suspects = self._select_suspects(failures)
        if not suspects or self.reruns.seconds_left <= 0:
            return []
        self.journal.write(
            Status(f"Checking {len(suspects)} of the failures in the suite's own order")
        )
        provable = self._select_provable(suspects)
        provable_ids = {failure.nodeid for failure in provable}
        candidates = self._run_in_suite_order(provable)
        self._run_in_file_order(f for f in suspects if f.nodeid not in provable_ids)

        self.reruns.allow(math.inf)  # each run fits the budget, and their number is fixed
        candidates = self._run_in_worker_order(candidates)
        for _ in range(_ROUND_COUNT - 1):
            candidates = self._run_in_worker_order(self._run_in_suite_order(candidates))
        for failure in candidates:
            self._clear_failure(failure)
        return candidates

    def _select_suspects(self, failures: Sequence[Attempt]) -> list[Attempt]:
        """Return the failures worth checking. Those that are left out remain failures."""
        in_suite_order = self._find_tests_run_in_suite_order()
        suspects = [
            failure
            for failure in failures
            if failure.nodeid in self._suite_index and failure.nodeid not in in_suite_order
            if not failure.kind  # a crash or a hang is not provoked again
            # One that passed alone, and has no known culprit, may fail in any order.
            if failure.retry != Retry.PASSED or failure.set_up_by
        ]
        if suspects and self._estimate_seconds(self._get_suite_prefix(suspects)) > _CHEAP_SECONDS:
            # A function that passed with other parameters is unlikely to need an earlier test.
            passing = {family(r.nodeid) for r in self._results.values() if r.outcome == "passed"}
            suspects = [f for f in suspects if f.set_up_by or family(f.nodeid) not in passing]
        return suspects

    def _find_tests_run_in_suite_order(self) -> set[str]:
        """Return the tests that had exactly the same predecessors as under plain pytest."""
        nodeids = set()
        for worker_tests in self._tests_by_worker.values():
            for nodeid, expected in zip(worker_tests, self.collected, strict=False):
                if nodeid != expected:
                    break
                nodeids.add(nodeid)
        return nodeids

    def _select_provable(self, suspects: list[Attempt]) -> list[Attempt]:
        """Return the suspects for which both parts of the proof can run in full."""
        if self.settings.avoid:  # plain pytest imports these files too
            return []
        suite_length = self._count_runnable(self.collected)
        runnable_by_worker = {
            worker: set(tests[: self._count_runnable(tests)])
            for worker, tests in self._tests_by_worker.items()
        }
        return [
            failure
            for failure in suspects
            if self._get_prefix_length(failure) <= suite_length
            if failure.nodeid in runnable_by_worker.get(failure.worker, ())
        ]

    def _count_runnable(self, tests: Sequence[str]) -> int:
        """Return how many leading `tests` fit the budget and precede any crash or hang."""
        seconds_left = self.reruns.seconds_left
        for index, nodeid in enumerate(tests):
            result = self._results.get(nodeid)
            seconds_left -= self._estimate_seconds([nodeid])
            if seconds_left < 0 or (result and result.kind):
                return index
        return len(tests)

    def _get_prefix_length(self, failure: Attempt) -> int:
        """Return how many of the suite's tests must run to show that `failure` does not occur."""
        if _failed_in_teardown(failure):  # a shared fixture may be finalized after any later test
            return len(self.collected)
        return self._suite_index[failure.nodeid] + 1

    def _get_suite_prefix(self, failures: list[Attempt]) -> Sequence[str]:
        return self.collected[: max(map(self._get_prefix_length, failures))]

    def _estimate_seconds(self, tests: Iterable[str]) -> float:
        results = self._results
        return sum(results[t].seconds if t in results else self.seconds.get(t, 0) for t in tests)

    def _run_in_suite_order(self, failures: list[Attempt]) -> list[Attempt]:
        """Run the suite up to the last of `failures`, and return those that passed."""
        if not failures:
            return []
        tests = self._get_suite_prefix(failures)
        attempts = self._replay([tests], _IN_SUITE_ORDER)[0]
        passed = {attempt.nodeid for attempt in attempts if attempt.outcome == "passed"}
        teardowns_passed = not any(map(_failed_in_teardown, attempts))
        return [
            failure
            for failure in failures
            if failure.nodeid in passed and self._get_prefix_length(failure) <= len(attempts)
            if teardowns_passed or not _failed_in_teardown(failure)
        ]

    def _run_in_worker_order(self, failures: list[Attempt]) -> list[Attempt]:
        """Replay each worker up to its last failure, and return the failures that recurred."""
        failed_by_worker = defaultdict(set)
        for failure in failures:
            failed_by_worker[failure.worker].add(failure.nodeid)
        sequences = [
            truncate_after_last(self._tests_by_worker[worker], nodeids)
            for worker, nodeids in failed_by_worker.items()
        ]
        replays = self._replay(sequences, _IN_WORKER_ORDER)
        attempts = {
            (worker, attempt.nodeid): attempt
            for worker, replay in zip(failed_by_worker, replays, strict=True)
            for attempt in replay
        }
        return [
            failure
            for failure in failures
            if has_recurred(failure, attempts.get((failure.worker, failure.nodeid)))
        ]

    def _replay(self, sequences: Sequence[Sequence[str]], circumstance: str) -> list[list[Attempt]]:
        """Run each sequence in a new worker, and record every outcome that differs.

        Returns:
            For each sequence, its attempts up to the first test that has no result.
        """
        attempts_by_sequence = {}
        all_attempts = []
        for rerun, attempts in self.reruns.run(Rerun(self.settings, tests) for tests in sequences):
            all_attempts += [attempts[nodeid] for nodeid in rerun.tests if nodeid in attempts]
            completed = itertools.takewhile(attempts.__contains__, rerun.tests)
            attempts_by_sequence[tuple(rerun.tests)] = [attempts[nodeid] for nodeid in completed]
        self._replay_failures.record(all_attempts, circumstance)
        for attempt in all_attempts:
            record_pass(self.journal, attempt, circumstance)
        return [attempts_by_sequence.get(tuple(tests), []) for tests in sequences]

    def _run_in_file_order(self, failures: Iterable[Attempt]) -> None:
        """Mark as flaky those of `failures` that pass after the earlier tests of their file."""
        failed = {failure.nodeid for failure in failures if failure.retry != Retry.PASSED}
        tests_by_file: dict[str, list[str]] = {_get_file(nodeid): [] for nodeid in sorted(failed)}
        for nodeid in self.collected:
            result = self._results.get(nodeid)
            if _get_file(nodeid) in tests_by_file and not (result and result.kind):
                tests_by_file[_get_file(nodeid)].append(nodeid)
        sequences = [truncate_after_last(tests, failed) for tests in tests_by_file.values()]
        reruns = [
            Rerun(self.settings, tests)
            for tests in sequences
            if len(tests) > 1 and self._estimate_seconds(tests) < self.reruns.seconds_left
        ]
        for _, attempts in self.reruns.run(reruns):
            for attempt in attempts.values():
                record_pass(self.journal, attempt, "after the earlier tests of its file")
                if attempt.nodeid in failed and has_passed(attempt):
                    self.journal.write(Amended(attempt.nodeid, note=_UNPROVEN_NOTE))

    def _clear_failure(self, failure: Attempt) -> None:
        first_line = failure.message.partition("\n")[0]
        parameters = [pair for pair in failure.properties if pair[0].startswith(Property.PARAMETER)]
        passed = Attempt(
            failure.nodeid,
            failure.address,
            seconds=failure.seconds,
            worker=failure.worker,
            properties=[*parameters, (Property.NEEDS_ORDER, first_line)],
        )
        self.journal.write(passed)


def _failed_in_teardown(attempt: Attempt) -> bool:
    return any(failure.phase == "teardown" for failure in attempt.failures)


def _get_file(nodeid: str) -> str:
    return nodeid.partition("::")[0]

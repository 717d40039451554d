"""Records the failures of replayed tests, except those that repeating a test causes."""

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Sequence

from oddout.formats.journal import Attempt, Journal, Status
from oddout.harness.retries.outcomes import has_recurred, record_failure
from oddout.harness.retries.reruns import Rerun, RerunQueue
from oddout.harness.worker_settings import WorkerSettings


@dataclasses.dataclass
class ReplayFailures:
    """Tells a test that depends on order from one that is not idempotent.

    A test that creates a file, for example, may pass only once. The control run repeats the exact
    sequence in which it passed. If it fails there as in the replay, the order is not the cause, and
    plain pytest, which runs it once, does not have that failure.
    """

    journal: Journal
    reruns: RerunQueue
    settings: WorkerSettings

    def __post_init__(self) -> None:
        self._control_runs: dict[str, Attempt] = {}  # by test id

    def record(self, attempts: Sequence[Attempt], circumstance: str) -> None:
        """Journal each failure among `attempts`, unless its control run has it too."""
        failures = [attempt for attempt in attempts if attempt.failed]
        self._run_controls(failures)
        for failure in failures:
            if not has_recurred(failure, self._control_runs.get(failure.nodeid)):
                record_failure(self.journal, failure, circumstance)

    def _run_controls(self, failures: Sequence[Attempt]) -> None:
        """Replay the workers in which tests among `failures` passed, within the budget."""
        state = self.journal.state
        failures_by_worker: dict[str, dict[str, Attempt]] = defaultdict(dict)
        for failure in failures:
            result = state.results.get(failure.nodeid)
            # A crash or a hang is not provoked again.
            needs_control = not failure.kind and failure.nodeid not in self._control_runs
            if needs_control and result and result.outcome == "passed":
                failures_by_worker[result.worker][failure.nodeid] = failure
        for worker, worker_failures in failures_by_worker.items():
            tests = truncate_after_last(state.tests_by_worker.get(worker, []), worker_failures)
            if not tests or any(state.results[t].kind for t in tests if t in state.results):
                continue
            for _, attempts in self.reruns.run([Rerun(self.settings, tests)]):
                for nodeid in worker_failures.keys() & attempts.keys():
                    self._control_runs[nodeid] = attempts[nodeid]
                    if has_recurred(worker_failures[nodeid], attempts[nodeid]):
                        self.journal.write(
                            Status(f"{nodeid} passed, but fails whenever it is run again")
                        )


def truncate_after_last(tests: Sequence[str], nodeids: Collection[str]) -> Sequence[str]:
    """Return `tests` up to and including the last one that is in `nodeids`."""
    indices = (index for index, nodeid in enumerate(tests) if nodeid in nodeids)
    return tests[: max(indices, default=-1) + 1]

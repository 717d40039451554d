"""Tries failures again alone, and finds out why those that then pass had failed."""

import contextlib
import dataclasses
import itertools
import re
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from oddout.core.patterns import Patterns
from oddout.core.test_ids import family
from oddout.formats.folder import Property
from oddout.formats.journal import Amended, Attempt, Journal, Kind, Retry, Status
from oddout.formats.operations import LAST_PROGRAM
from oddout.harness.attempt import failures_with_retry
from oddout.harness.plan import is_named
from oddout.harness.retries.narrowing import narrow
from oddout.harness.retries.outcomes import has_passed, record_pass
from oddout.harness.retries.replay_failures import ReplayFailures
from oddout.harness.retries.reruns import Rerun, RerunQueue
from oddout.harness.worker_settings import WorkerSettings

SAMPLE = 24  # failures, or more if it takes more to have one of each sort
REPLAYS = 8
LEAST_BUDGET = 60.0


class _OutOfTimeError(Exception):
    pass


def sample(failures: Iterable[Attempt], size: int) -> list[Attempt]:
    """One failure of each sort, then a second of each, and so on up to `size`. Hangs come last."""
    sorts = defaultdict(list)
    for failure in failures:
        sorts[_sort(failure)].append(failure)
    rounds = itertools.chain.from_iterable(itertools.zip_longest(*sorts.values()))
    chosen = [failure for failure in rounds if failure][: max(size, len(sorts))]
    return sorted(chosen, key=lambda failure: failure.kind == Kind.HANG)


def _sort(failure: Attempt) -> tuple[str, Kind | None, str]:
    diagnosis = dict(failure.properties).get(Property.DIAGNOSIS, "")
    return family(failure.nodeid), failure.kind, diagnosis


def _after_retry(failure: Attempt, again: Attempt | None) -> Amended:
    if again and again.failed:
        differs = again.kind != failure.kind
        note = f"Alone it failed in another way: {again.message}" if differs else ""
        failures = failures_with_retry(failure, again)
        retry = Retry.PASSED if has_passed(again) else Retry.REPRODUCED
        return Amended(failure.nodeid, retry=retry, note=note, failures=failures)
    if again and again.outcome == "passed":
        retry, note = Retry.PASSED, "It passed alone, in a fresh process."
    elif failure.phase == "collect":
        retry, note = Retry.NOT_TRIED, "Alone it was imported; its tests have not run."
    else:
        retry, note = Retry.NOT_TRIED, f"Alone it was {again.outcome if again else 'not reached'}."
    return Amended(failure.nodeid, retry=retry, note=note)


@dataclasses.dataclass
class Retries:
    """Retries a sample of the failures, then replays what ran before those that passed.

    Each of the two stages starts no worker after `budget` seconds.
    """

    journal: Journal
    reruns: RerunQueue
    settings: WorkerSettings
    budget: float
    scratch: Path
    has_repeated: Callable[[Attempt], bool]  # in an earlier run

    def __post_init__(self) -> None:
        self._replay_failures = ReplayFailures(self.journal, self.reruns, self.settings)

    def run(self) -> list[Attempt]:
        """Return the failures that match no known pattern, including those before a --resume."""
        results = self.journal.state.results.values()
        patterns = Patterns(self.settings.known)
        pending = [result for result in results if result.failed and not result.retry]
        new = [failure for failure in pending if failure.nodeid not in patterns]
        known = [failure for failure in pending if failure.nodeid in patterns]
        # Sorted, so that every run picks the same representatives: a failure that shows only in
        # the retry of one must not disappear because a later run retries another.
        representatives = sample(sorted(known, key=lambda failure: failure.nodeid), 0)
        settled = {_sort(failure) for failure in representatives if self.has_repeated(failure)}
        failures = new + [failure for failure in known if _sort(failure) not in settled]
        unsettled = [f for f in representatives if _sort(f) not in settled and f.kind != Kind.HANG]
        self.reruns.allow(self.budget)
        self._retry_alone([*sample(new, SAMPLE), *unsettled[:SAMPLE]], len(failures))
        # Where one failure has not come back, the sample says little about the others.
        flaky_sorts = {_sort(failure) for failure in new if failure.retry == Retry.PASSED}
        others = [failure for failure in new if not failure.retry and _sort(failure) in flaky_sorts]
        self._retry_alone(sample(others, len(others)), len(failures))
        if left := sum(failure.retry in (None, Retry.NOT_TRIED) for failure in failures):
            self._say(f"{left} of {len(failures)} failures were not confirmed by a retry")

        self.reruns.allow(self.budget)
        with contextlib.suppress(_OutOfTimeError):
            for flaky in sample((f for f in new if f.retry == Retry.PASSED), REPLAYS)[:REPLAYS]:
                self._explain(flaky)
        self._mark_untried_as_unfair(new)
        return [result for result in results if result.failed and result.nodeid not in patterns]

    def _mark_untried_as_unfair(self, failures: list[Attempt]) -> None:
        """Where failures have passed alone, the reference's pass of an untried one says little."""
        if not any(failure.retry == Retry.PASSED for failure in failures):
            return
        repeats = {_sort(failure) for failure in failures if failure.retry == Retry.REPRODUCED}
        repeats -= {_sort(failure) for failure in failures if failure.retry == Retry.PASSED}
        reason = "other failures of its run passed alone, and there was no time to try it alone"
        for failure in failures:
            if not failure.retry and _sort(failure) not in repeats:
                properties = [*failure.properties, (Property.UNFAIR, reason)]
                self.journal.write(Amended(failure.nodeid, properties=properties))

    def _retry_alone(self, chosen: list[Attempt], total: int) -> None:
        if not chosen or self.reruns.seconds_left < 0:
            return
        count = f"{len(chosen)} of {total}" if len(chosen) < total else total
        self._say(f"Retrying {count} failure{'s' * (total > 1)} alone")
        for rerun, seen in self.reruns.run(map(self._alone, chosen)):
            failure = self.journal.state.results[rerun.tests[0]]
            self.journal.write(_after_retry(failure, seen.get(failure.nodeid)))
            again = seen.get(failure.nodeid)
            if (
                rerun.settings.program_note
                and again
                and again.failed
                and again.kind == failure.kind
            ):
                self._name_program(failure, Path(rerun.settings.program_note))

    def _name_program(self, failure: Attempt, note: Path) -> None:
        if note.exists() and (program := note.read_text(encoding="utf-8")):
            properties = [*failure.properties, (LAST_PROGRAM, program)]
            self.journal.write(Amended(failure.nodeid, properties=properties))

    def _alone(self, failure: Attempt) -> Rerun:
        in_program = failure.kind or re.match(r"[\w.]*(Jax|Xla)RuntimeError", failure.message)
        settings = dataclasses.replace(
            self.settings,
            modules=[failure.nodeid],
            avoid=[file for file in self.settings.avoid if not is_named(failure.nodeid, [file])],
            check_device=self.settings.check_device or bool(failure.kind),
            programs=None,
            uncached=True,
            program_note=str(self.scratch / f"program-{uuid.uuid4()}") if in_program else "",
        )
        return Rerun(settings, [failure.nodeid], exclusive=failure.kind == Kind.OUT_OF_MEMORY)

    def _explain(self, flaky: Attempt) -> None:
        results = self.journal.state.results
        worker_tests = self.journal.state.tests_by_worker.get(flaky.worker, [])
        before = list(itertools.takewhile(lambda nodeid: nodeid != flaky.nodeid, worker_tests))
        self._say(f"Replaying the {len(before)} tests that ran before {flaky.nodeid}")

        def reproduces(tests: Sequence[str]) -> bool:
            rerun = Rerun(self.settings, [*tests, flaky.nodeid], flaky.kind == Kind.OUT_OF_MEMORY)
            for _, seen in list(self.reruns.run([rerun], cut_short=True)):
                self._record_replay(tests, seen, worker_tests)
                again = seen.get(flaky.nodeid)
                return bool(again and again.failed and again.kind == flaky.kind)
            raise _OutOfTimeError

        def conclude(finding: str, culprits: Sequence[str] = ()) -> None:
            note = f"It passed alone, {finding}."
            self.journal.write(Amended(flaky.nodeid, note=note, set_up_by=list(culprits)))

        if reproduces([]):
            conclude("but failed again with all files collected and the compilation cache on")
            return
        known = {nodeid for result in results.values() for nodeid in result.set_up_by}
        suspects = [nodeid for nodeid in before if nodeid in known]
        if not (suspects and reproduces(suspects)):
            suspects = before
            if not (before and reproduces(before)):
                conclude(f"and also after the {len(before)} tests that had run before it")
                return
        conclude(f"but failed again after the {len(before)} tests that had run before it")
        culprits = narrow(suspects, reproduces)
        # A test that fails at random would otherwise incriminate whichever ran before it.
        if all(reproduces(culprits) and not reproduces([]) for _ in range(2)):
            conclude(f"and fails after {', '.join(culprits)}", culprits)
        else:
            conclude("and fails only now and then, whatever runs before it")

    def _record_replay(
        self, tests: Sequence[str], attempts: Mapping[str, Attempt], worker_tests: Sequence[str]
    ) -> None:
        """Record the outcomes of `tests`, a subsequence of `worker_tests`.

        A failure counts only up to the first omitted test, which later ones may need.
        """
        circumstance = "when tests of its worker were run again"
        in_original_order = [
            attempts[nodeid]
            for nodeid, original_nodeid in zip(tests, worker_tests, strict=False)
            if nodeid == original_nodeid and nodeid in attempts
        ]
        for nodeid in filter(attempts.__contains__, tests):
            record_pass(self.journal, attempts[nodeid], circumstance)
        self._replay_failures.record(in_original_order, circumstance)

    def _say(self, text: str) -> None:
        self.journal.write(Status(text))

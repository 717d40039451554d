"""What already fails on the main branch, so that a change is blamed only for what it did."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from oddout.analysis.history.signatures import Signature, all_covered, signatures_of
from oddout.analysis.history.store import PASSED, History, PastRun
from oddout.analysis.history.trends import RECENT
from oddout.analysis.model import BackendResults, Result
from oddout.analysis.triage.symptoms import symptom_of, way_of
from oddout.publish.github.issue import Issue
from oddout.publish.github.marker import KEY_BYTES, Marker, Place, key_of, split


@dataclass(frozen=True)
class RecordedBaseline:
    """One backend's run of the main branch, from the history."""

    history: History
    runs: Sequence[PastRun]  # the last is the baseline; the others show what is flaky
    is_ancestor: bool  # its commit is known to be part of the change

    @property
    def run(self) -> PastRun:
        return self.runs[-1]

    @cached_property
    def tests(self) -> set[str]:
        return self.history.tests_of(self.run)

    @cached_property
    def failures(self) -> dict[str, list[Signature]]:
        return self.run.signatures()

    @cached_property
    def _flakes(self) -> dict[str, list[list[Signature]]]:
        """The failures of tests that also passed, in a retry or in a run of the same state."""
        position = {test: at for at, test in enumerate(self.history.tests)}
        alike = defaultdict(list)
        for run in self.runs:
            alike[run.state or run.run.id].append(run.outcomes(len(position)))
        flakes = defaultdict(list)
        for run in self.runs:
            outcomes = alike[run.state or run.run.id]
            for test, failures in run.signatures().items():
                if failures[0].flaky or any(codes[position[test]] == PASSED for codes in outcomes):
                    flakes[test].append(failures)
        return flakes

    def has(self, test: str) -> bool:
        return test in self.failures or test in self._flakes

    def covers(self, test: str, result: Result, which: Sequence[int]) -> bool:
        """Whether the result's failures at the positions `which` are the main branch's own."""
        signatures = signatures_of(test, result)
        earlier = [self.failures.get(test, []), *self._flakes.get(test, [])]
        return any(all_covered([signatures[at] for at in which], each) for each in earlier)


class IssueBaseline:
    """One backend's failures as the issues list them, for want of a recorded run."""

    def __init__(self, backend: BackendResults, issues: Iterable[Issue]) -> None:
        self._places = [
            (issue.marker, place, place.keys)
            for issue in issues
            if issue.standing and issue.marker.kind != "runner"
            for place in issue.marker.places
            if place.backend == backend.name
            if issue.marker.flaky or place.unsteady or not place.passes
        ]

    def has(self, test: str) -> bool:
        return any(key_of(test) in keys for *_, keys in self._places)

    def covers(self, test: str, result: Result, which: Sequence[int]) -> bool:
        return any(
            _fails_alike(marker, place, test, result, which)
            for marker, place in self._listing(key_of(test))
        )

    def _listing(self, key: bytes) -> Iterator[tuple[Marker, Place]]:
        for marker, place, keys in self._places:
            if key in keys or (place.sampled and key > place.tests[-KEY_BYTES:]):
                yield marker, place


def _fails_alike(
    marker: Marker, place: Place, test: str, result: Result, which: Sequence[int]
) -> bool:
    if marker.flaky and result.outcome != "flaky":
        return False
    if place.ways:
        keys = [signature.key for signature in signatures_of(test, result)]
        return {keys[at] for at in which} <= set(split(place.ways))
    # An earlier release stored only diagnoses.
    way = symptom_of(test, result.failures[which[0]]).way
    return len(which) == 1 and way in map(way_of, marker.diagnoses)


Baseline = RecordedBaseline | IssueBaseline


def candidates(backend: BackendResults, history: History) -> list[PastRun]:
    """The runs that could be the backend's baseline, oldest first."""
    entries = [entry for entry in history.of(backend.name) if entry.complete and entry.failures]
    return [entry for entry in entries if entry.is_on_hardware_of(backend)] or entries


def baseline_of(
    backend: BackendResults, history: History, issues: Iterable[Issue], ancestors: Collection[str]
) -> Baseline:
    """The latest run of a commit in `ancestors`: the merge base, or the nearest before it."""
    runs = candidates(backend, history)
    if not runs:
        return IssueBaseline(backend, issues)
    within = [at for at, entry in enumerate(runs) if entry.run.base_commit in ancestors]
    # Otherwise the latest: an older run would excuse the return of what has been fixed since.
    last = within[-1] if within else len(runs) - 1
    return RecordedBaseline(history, runs[: last + 1][-RECENT:], bool(within))

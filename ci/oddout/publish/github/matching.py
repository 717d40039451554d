"""Which issue is about which cause.

A cause's id is not enough: siblings swap ids, and the same tests may start to fail another way.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from operator import itemgetter

from oddout.analysis.model import Cause
from oddout.publish.github.issue import Issue
from oddout.publish.github.marker import key_of
from oddout.publish.github.observation import Observation, seen_at
from oddout.publish.github.renames import renamed

_NEVER_LOCATED = ("crash", "hang", "out-of-memory", "broken-environment", "unsupported")


class Matching:
    """Pairs this run's causes with issues, by their family and by the tests that they share."""

    def __init__(
        self,
        causes: Sequence[Cause],
        issues: Collection[Issue],
        observations: Collection[Observation],
    ) -> None:
        self._observations = observations
        self._issues = {issue.number: issue for issue in issues}
        self._issues_of: dict[tuple[str, bytes], set[int]] = defaultdict(set)
        self._families: dict[str, set[int]] = defaultdict(set)
        self._sizes: Counter[int] = Counter()
        for issue in issues:
            self._families[issue.marker.family].add(issue.number)
            watched = {(place.backend, key) for place in issue.marker.places for key in place.keys}
            self._sizes[issue.number] = len(watched)
            for failure in watched:
                self._issues_of[failure].add(issue.number)
        self.cause_of: dict[int, Cause] = {}  # by issue number
        self.without_issue: list[Cause] = []
        self.superseded: dict[int, list[int]] = {}  # the issues that take over each one's failures
        self.renamed: set[int] = set()
        self._assign(causes)

    def is_tracked(self, backend: str, key: bytes, besides: int = 0) -> bool:
        """Whether an open or declined issue already speaks for this failure."""
        numbers = self._issues_of.get((backend, key), ())
        issues = (self._issues[number] for number in numbers if number != besides)
        issues = (issue for issue in issues if issue.number not in self.superseded)
        return any(issue.standing for issue in issues)

    def find_renamed(self, ran_before: Callable[[str], bool]) -> None:
        idle = [issue for number, issue in self._issues.items() if number not in self.cause_of]
        for issue, cause in list(renamed(idle, self.without_issue, self._observations, ran_before)):
            self.cause_of[issue.number] = cause
            self.without_issue.remove(cause)
            self.renamed.add(issue.number)

    def find_superseded(self) -> None:
        """Notes each open issue whose failures are now all put down to operations with issues."""
        homes = {
            (backend, key_of(test)): number
            for number, cause in self.cause_of.items()
            if cause.operation and self._issues[number].standing
            for backend in cause.backends
            for test in cause.tests
        }
        for number, issue in self._issues.items() if homes else ():
            marker = issue.marker
            if not issue.open or marker.located or marker.closed or number in self.cause_of:
                continue
            failing: set[int | None] = set()
            for place in marker.places:
                seen = seen_at(place, self._observations)
                if seen and seen.backend.complete and seen.is_news_to(place):
                    failing.update(homes.get((place.backend, k)) for k in place.keys - seen.passed)
                elif not place.passes:
                    failing.add(None)
            if failing and None not in failing:
                self.superseded[number] = sorted(filter(None, failing))

    def _assign(self, causes: Sequence[Cause]) -> None:
        """The likeliest pairs first; each issue gets one cause, and each cause one issue."""
        unlocated = {cause.id for cause in causes if self._may_be_an_operations(cause)}
        pairs = [
            (rank, number, cause)
            for cause in causes
            for shared in [self._shared(cause)]
            for number in shared.keys() | self._families.get(cause.family, set())
            if self._issues[number].open or cause.id not in unlocated
            if (rank := self._rank(cause, self._issues[number], shared[number]))
        ]
        paired = set()
        for _, number, cause in sorted(pairs, key=itemgetter(0), reverse=True):
            if number not in self.cause_of and cause.id not in paired:
                self.cause_of[number] = cause
                paired.add(cause.id)
        paired |= unlocated
        rest = [cause for cause in causes if cause.id not in paired]
        self.without_issue = [
            c for c in rest if not (self._has_split_off(c) or self._is_declined(c))
        ]

    def _rank(self, cause: Cause, issue: Issue, shared: int) -> tuple[float, ...] | None:
        marker = issue.marker
        likeness = shared / (_size(cause) + self._sizes[issue.number] - shared)
        same_family = marker.family == cause.family
        priority = 0
        if same_family:
            possible = any(place.backend in cause.backends for place in marker.places)
            priority = marker.located
        elif marker.located:  # it stays about its operation, whatever else its tests do
            possible = False
        elif cause.operation and issue.open:  # carried over, unless another cause still needs it
            possible, priority = shared > 0, -1
        else:  # a closed issue was about one fault: another in the same tests deserves its own
            possible = likeness >= 0.5 and (issue.open or cause.diagnosis in marker.diagnoses)
            priority = -2 if cause.operation else 0
        rank = (not cause.known, priority, likeness, same_family, issue.standing, -issue.number)
        return rank if possible else None

    def _may_be_an_operations(self, cause: Cause) -> bool:
        """Whether an operation's issue has most of these failures, unlocated in this run."""
        if cause.operation or cause.diagnosis in _NEVER_LOCATED:
            return False
        located = (issue for issue in self._issues.values() if issue.marker.located)
        numbers = {issue.number for issue in located if self._may_speak_for(issue, cause)}
        return bool(numbers) and self._least_share(cause, numbers) >= 0.5

    def _is_declined(self, cause: Cause) -> bool:
        """Whether people declined all its failures, in issues from before it was located."""
        if not cause.operation:
            return False
        closed = (i for i in self._issues.values() if not (i.open or i.marker.located))
        numbers = {issue.number for issue in closed if self._may_speak_for(issue, cause)}
        return self._least_share(cause, numbers) == 1

    def _may_speak_for(self, issue: Issue, cause: Cause) -> bool:
        """People decline a failure on the GPU models on which they have seen it."""
        if issue.open or not issue.standing:
            return issue.open
        failing = (seen for seen in self._observations if seen.backend.name in cause.backends)
        backends = {place.backend for place in issue.marker.places}
        return all(
            any(map(seen.is_on, issue.marker.places))
            for seen in failing
            if seen.backend.name in backends
        )

    def _least_share(self, cause: Cause, numbers: set[int]) -> float:
        """How much of the cause these issues track, on the backend where that is least."""
        keys = [key_of(test) for test in cause.tests]
        tracked = (
            sum(not numbers.isdisjoint(self._issues_of.get((backend, key), ())) for key in keys)
            for backend in cause.backends
        )
        return min(tracked) / len(keys)

    def _has_split_off(self, cause: Cause) -> bool:
        """Whether a sibling's issue already tracks all its failures, so that it needs none."""
        return any(
            shared == _size(cause)
            and self._may_speak_for(self._issues[number], cause)
            and self.cause_of.get(number, self._issues[number].marker).family == cause.family
            for number, shared in self._shared(cause).items()
        )

    def _shared(self, cause: Cause) -> Counter[int]:
        return Counter(
            number
            for key in map(key_of, cause.tests)
            for backend in cause.backends
            for number in self._issues_of.get((backend, key), ())
        )


def _size(cause: Cause) -> int:
    return len(cause.tests) * len(cause.backends)

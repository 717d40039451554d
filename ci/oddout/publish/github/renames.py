"""Finds the causes that are an issue's tests under new names."""

from collections.abc import Callable, Collection, Iterator, Sequence
from difflib import SequenceMatcher

from oddout.analysis.model import Cause
from oddout.publish.github.issue import Issue
from oddout.publish.github.marker import split
from oddout.publish.github.observation import Observation, seen_at

_MOST_COMPARED = 20_000  # pairs of titles


def renamed(
    issues: Collection[Issue],
    causes: Sequence[Cause],
    observations: Collection[Observation],
    ran_before: Callable[[str], bool],
) -> Iterator[tuple[Issue, Cause]]:
    """Pairs each issue whose tests have just gone with new tests that fail as those did."""
    lost = [issue for issue in issues if _has_just_gone(issue, observations)]
    added = [cause for cause in causes if lost and not any(map(ran_before, cause.tests))]
    if len(lost) * len(added) > _MOST_COMPARED:
        return
    pairs = [(i, cause) for i in lost for cause in added if _fails_alike(i, cause, observations)]
    pairs.sort(key=lambda pair: -SequenceMatcher(None, pair[0].title, pair[1].title).ratio())
    taken: set[int | str] = set()
    for issue, cause in pairs:
        if taken.isdisjoint({issue.number, cause.id}):
            taken |= {issue.number, cause.id}
            yield issue, cause


def _has_just_gone(issue: Issue, observations: Collection[Observation]) -> bool:
    marker = issue.marker
    gone = [
        not (place.passes or place.stand_ins)
        and seen.gone(place.keys, marker.selectors) == place.keys
        for place in marker.places
        if (seen := seen_at(place, observations)) and seen.whole and seen.is_news_to(place)
    ]
    return issue.standing and not marker.located and bool(gone) and all(gone)


def _fails_alike(issue: Issue, cause: Cause, observations: Collection[Observation]) -> bool:
    alike = []
    for seen in observations:
        if failures := seen.failures_of([cause]):
            place = next(filter(seen.is_at, issue.marker.places), None)
            alike.append(
                place is not None
                and (place.sampled or len(failures) <= len(place.keys))
                # An earlier release stored no signatures.
                and (not place.ways or seen.ways_of(failures) <= set(split(place.ways)))
            )
    return cause.diagnosis in issue.marker.diagnoses and bool(alike) and all(alike)

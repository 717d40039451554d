"""From one run and the issues as they stand to the changes that keep them true. No I/O."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial

from msgspec import Struct
from msgspec.structs import replace

from oddout.analysis.history.origin import Origin, json_digest
from oddout.analysis.history.store import History
from oddout.analysis.model import Cause, Triage
from oddout.publish.github import notices, waiting
from oddout.publish.github.issue import Issue
from oddout.publish.github.lifecycle import IssueChange, Lifecycle, Sighting
from oddout.publish.github.marker import Marker, Place, join, key_of
from oddout.publish.github.matching import Matching
from oddout.publish.github.observation import Observation, observe, seen_at
from oddout.publish.github.pages import Pages
from oddout.publish.github.places import follow, follow_runner
from oddout.publish.github.selection import selectors_for


class Rules(Struct, frozen=True):
    """The options of `oddout post` that shape a plan."""

    max_new: int = 5
    close_after: int = 3
    machines: Mapping[str, str] = {}  # by backend, for results that name no host
    pytest_args: Sequence[str] = ()  # the configured ones
    fuzz: bool = False  # the results are of generated programs, even if none ran


class Planner:
    """Works out the changes for a run of the default branch."""

    def __init__(
        self,
        triage: Triage,
        issues: Sequence[Issue],
        history: History,
        origin: Origin,
        rules: Rules,
        pages: Pages,
    ) -> None:
        self._triage, self._history, self._origin = triage, history, origin
        self._rules, self._pages = rules, pages
        self._issues: dict[str, list[Issue]] = defaultdict(list)
        for issue in sorted(issues, key=lambda issue: (not issue.open, issue.number)):
            self._issues[issue.marker.kind].append(issue)
        observed = observe(triage, origin, rules.pytest_args, fuzz=rules.fuzz)
        self._run_id = json_digest(sorted({seen.run.id for seen in observed}))
        self._lifecycle = Lifecycle(origin, rules.close_after, self._run_id)
        self._seen = [seen for seen in observed if not self._is_overtaken(seen, issues)]
        self.overtaken = sorted({s.backend.name for s in observed if s not in self._seen})

    def changes(self) -> list[IssueChange]:
        if self._origin.selection:
            return list(filter(None, map(self._count_selection, self._issues["cause"])))
        return list(filter(None, (*self._runners(), *self._causes())))

    def _is_overtaken(self, seen: Observation, issues: Sequence[Issue]) -> bool:
        """Whether it repeats an old run, whose failures may have been fixed since."""
        name = seen.backend.name
        numbers = [entry.run.number for entry in self._history.of(name)]
        numbers += [p.number for i in issues for p in i.marker.places if p.backend == name]
        return self._origin.repeated and 0 < seen.run.number < max(numbers, default=0)

    def _count_selection(self, issue: Issue) -> IssueChange | None:
        """Part of the matrix cannot tell what a cause is, only whether an issue's tests pass."""
        if not issue.standing:
            return None
        before = issue.marker.places
        after, _ = follow(before, self._seen, [])
        # It must not overtake a whole run that began earlier and is still going.
        places = tuple(
            replace(new, number=old.number, started=old.started)
            for old, new in zip(before, after, strict=True)
        )
        return self._lifecycle.update(issue, replace(issue.marker, places=places), Sighting())

    def _runners(self) -> Iterator[IssueChange | None]:
        suite = {seen.backend.name: seen for seen in self._seen if not seen.generated}
        listed = {p.backend for issue in self._issues["runner"] for p in issue.marker.places}
        # If no backend finished, the fault is more likely in what they share.
        together = len(suite) > 1 and not any(b.complete for b in self._triage.backends)
        unlisted: dict[str, list[Place]] = defaultdict(list)
        for name, seen in suite.items():
            if not seen.backend.complete and name not in listed:
                machine = seen.backend.environment.host or self._rules.machines.get(name)
                unlisted["all" if together else machine or name].append(Place(name))
        for issue in self._issues["runner"]:
            joining = unlisted.pop(issue.marker.machine, [])
            places, failed_in = follow_runner([*issue.marker.places, *joining], suite)
            was_down = {place.backend for place in issue.marker.places if not place.passes}
            alarm = notices.outage([s for s in failed_in if s.backend.name not in was_down])
            page = self._pages.runner(failed_in) if failed_in else None
            marker = replace(issue.marker, places=places)
            yield self._lifecycle.update(issue, marker, Sighting(failed_in, page, alarm=alarm))
        for machine, down in unlisted.items():
            places, failed_in = follow_runner(down, suite)
            marker = Marker("runner", machine=machine, places=places)
            yield self._lifecycle.open(marker, Sighting(failed_in, self._pages.runner(failed_in)))

    def _causes(self) -> Iterator[IssueChange | None]:
        matching = Matching(self._triage.causes, self._issues["cause"], self._seen)
        matching.find_renamed(lambda test: test in self._earlier_tests)
        matching.find_superseded()
        for issue in self._issues["cause"]:
            yield self._update_cause(issue, matching)
        complete = [seen for seen in self._seen if seen.backend.complete]
        new = [
            cause
            for cause in matching.without_issue
            if any(seen.failures_of([cause]) & seen.new for seen in complete)
        ]
        # Generated programs wait in an issue of their own, since no run of the suite has them.
        queue = "generated" * all(seen.generated for seen in self._seen)
        overflow = next((i for i in self._issues["overflow"] if i.marker.machine == queue), None)
        places = overflow.marker.places if overflow and overflow.standing else ()
        opened = sum(issue.marker.opened_by == self._run_id for issue in self._issues["cause"])
        most = self._rules.max_new
        waited = {key for place in places for key in place.keys}
        chosen, gathered, floods = waiting.choose(new, waited, most, max(most - opened, 0))
        for cause in chosen:
            places, failed_in = follow((), self._seen, [cause])
            marker = _about(cause, Marker("cause", places=places), failed_in)
            yield self._lifecycle.open(marker, Sighting(failed_in, self._pages.cause(cause)))
        yield self._overflow(overflow, queue, gathered, floods)

    @cached_property
    def _earlier_tests(self) -> set[str]:
        runs = {seen.run.id for seen in self._seen}
        latest = {e.backend: e for e in self._history.entries if e.run.id not in runs}
        return {test for entry in latest.values() for test in self._history.tests_of(entry)}

    def _update_cause(self, issue: Issue, matching: Matching) -> IssueChange | None:
        cause, before = matching.cause_of.get(issue.number), issue.marker
        if not (issue.standing or (cause and not cause.known)):
            return None
        if successors := matching.superseded.get(issue.number):
            return self._lifecycle.close_with_pointer(issue, successors)
        elsewhere = partial(matching.is_tracked, besides=issue.number)
        causes = [cause] if cause else []
        places, failed_in = follow(before.places, self._seen, causes, elsewhere, before.selectors)
        if not (cause and failed_in):
            marker, may_close = replace(before, places=places), not cause or cause.known
            return self._lifecycle.update(issue, marker, Sighting(), may_close=may_close)
        if not issue.standing:  # what failed before it was closed may be long gone
            places, failed_in = follow((), failed_in, causes, elsewhere)
            before = replace(before, selectors=())
        marker = replace(before, places=places)
        if all(s.generated for s in failed_in) and not all(p.generated for p in places):
            spread = notices.spread(issue, failed_in)  # the issue goes on describing the suite
            return self._lifecycle.update(issue, marker, Sighting(failed_in, None, spread, spread))
        news = "" if cause.known else notices.news(issue, cause, failed_in, matching)
        alarm = "" if cause.known else notices.alarm(issue, cause, failed_in)
        sighting = Sighting(failed_in, self._pages.cause(cause), news, alarm)
        return self._lifecycle.update(issue, _about(cause, marker, failed_in), sighting)

    def _overflow(
        self, issue: Issue | None, queue: str, gathered: list[Cause], floods: list[list[Cause]]
    ) -> IssueChange | None:
        page = self._pages.overflow(gathered, floods, self._rules.max_new) if gathered else None
        if issue is None:
            places, failed_in = follow((), self._seen, gathered)
            marker = Marker("overflow", machine=queue, places=places)
            return self._lifecycle.open(marker, Sighting(failed_in, page)) if page else None
        ids = {cause.id for cause in gathered}
        elsewhere = [cause for cause in self._triage.causes if cause.id not in ids]
        left = [self._without(place, elsewhere) for place in issue.marker.places]
        places, failed_in = follow([p for p in left if p.tests], self._seen, gathered)
        if not issue.standing:
            places, failed_in = follow((), failed_in, gathered)
        alarm = notices.more_waiting(issue, gathered, failed_in)
        sighting = Sighting(failed_in, page if failed_in else None, alarm=alarm)
        marker = replace(issue.marker, places=places)
        return self._lifecycle.update(issue, marker, sighting, may_close=not gathered)

    def _without(self, place: Place, causes: list[Cause]) -> Place:
        seen = seen_at(place, self._seen)
        if not (seen and seen.backend.complete):
            return place
        keys = place.keys - seen.failures_of(causes) - (seen.failed - seen.new)
        programs = tuple(program for program in place.programs if key_of(program) in keys)
        return replace(place, tests=join(keys), programs=programs)


def _about(cause: Cause, marker: Marker, failed_in: Sequence[Observation]) -> Marker:
    return replace(
        marker,
        cause=cause.id,
        family=cause.family,
        located=bool(cause.operation),
        diagnoses=tuple(dict.fromkeys([*marker.diagnoses, *notices.diagnoses(cause, failed_in)])),
        flaky=cause.verdict == "flaky",
        selectors=selectors_for(cause, failed_in, marker.selectors),
    )

"""When an issue is edited, closed or reopened, once its tests have been followed through a run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from oddout.analysis.history.origin import Origin
from oddout.publish.github import notices
from oddout.publish.github.issue import Issue, Page
from oddout.publish.github.marker import Marker
from oddout.publish.github.observation import Observation

FLAKY_FACTOR = 3  # a flaky test passes most runs without being fixed
Action = Literal["open", "edit", "close", "reopen"]


class IssueChange(Struct, frozen=True):
    """What to do to one issue."""

    action: Action
    issue: Issue | None
    page: Page | None  # None leaves the description of the last failure as it is
    status: str
    marker: Marker
    comment: str = ""


class Sighting(Struct, frozen=True):
    """What a run in which an issue's fault occurred has to say about it."""

    failed_in: Sequence[Observation] = ()
    page: Page | None = None
    news: str = ""  # for an open issue
    alarm: str = ""  # the part of it that people cannot have meant to decline


@dataclass(frozen=True)
class Lifecycle:
    """The rules that all kinds of issue share."""

    origin: Origin
    close_after: int
    run_id: str

    def open(self, marker: Marker, sighting: Sighting) -> IssueChange:
        marker = replace(marker, opened_by=self.run_id, first_seen=sighting.failed_in[0].run.date)
        return IssueChange("open", None, sighting.page, self._status(marker), marker)

    def update(
        self, issue: Issue, marker: Marker, sighting: Sighting, *, may_close: bool = True
    ) -> IssueChange | None:
        """`marker` is the issue's after this run."""
        if marker == issue.marker:
            return None
        if issue.open:
            return self._update_open(issue, marker, sighting, may_close)
        if issue.standing and not sighting.alarm:
            return self._update_declined(issue, marker, may_close)
        if issue.standing:
            said = f"Reopening, since this is more than was declined. {sighting.alarm}"
        elif all(self._predates_closing(seen, issue) for seen in sighting.failed_in):
            return None
        else:
            said = notices.reopening(issue, sighting.failed_in)
            runs = {seen.run.id for seen in sighting.failed_in}
            marker = replace(marker, places=tuple(p for p in marker.places if runs & {*p.runs}))
        return self._change("reopen", issue, replace(marker, closed=False), sighting.page, said)

    def close_with_pointer(self, issue: Issue, successors: list[int]) -> IssueChange:
        """Without its places, the issue can never be taken for a cause's again."""
        marker = replace(issue.marker, places=(), closed=True, revision=issue.marker.revision + 1)
        pointer = notices.pointer(successors)
        return IssueChange("close", issue, None, f"### Status\n\n{pointer}", marker, pointer)

    def _update_open(
        self, issue: Issue, marker: Marker, sighting: Sighting, may_close: bool
    ) -> IssueChange | None:
        marker = replace(marker, closed=marker.closed and not sighting.failed_in)
        needed = self._needed(marker)
        # An issue that is open although oddout closed it was reopened by a person.
        if may_close and not marker.closed and all(p.passes >= needed for p in marker.places):
            said = notices.closing(marker, needed)
            return self._change("close", issue, replace(marker, closed=True), sighting.page, said)
        if not sighting.failed_in and self._essence(marker) == self._essence(issue.marker):
            return None
        return self._change("edit", issue, marker, sighting.page, sighting.news)

    def _update_declined(self, issue: Issue, marker: Marker, may_close: bool) -> IssueChange | None:
        """It stays closed and silent. Its marker goes on counting, so that a relapse is seen."""
        needed = 1 if marker.kind == "runner" else self._needed(marker)
        if may_close and all(place.passes >= needed for place in marker.places):
            marker = replace(marker, closed=True)
        if self._essence(marker) == self._essence(issue.marker):
            return None
        marker = replace(marker, revision=marker.revision + 1)
        return IssueChange("edit", issue, None, notices.declined_status(marker), marker)

    def _change(
        self, action: Action, issue: Issue, marker: Marker, page: Page | None, said: str
    ) -> IssueChange:
        marker = replace(marker, revision=marker.revision + 1)
        comment = said and f"{said} {notices.run_link(self.origin)}".strip()
        return IssueChange(action, issue, page, self._status(marker), marker, comment)

    def _essence(self, marker: Marker) -> object:
        """Without what changes in every run, and is no reason to edit an issue."""
        needed = self._needed(marker)
        return (
            marker.closed,
            marker.family,
            [
                (place.backend, place.tests, min(place.passes, needed), place.note, place.gone)
                for place in marker.places
            ],
        )

    def _needed(self, marker: Marker) -> int:
        flaky = marker.flaky or any(place.unsteady for place in marker.places)
        return self.close_after * (FLAKY_FACTOR if flaky else 1)

    def _status(self, marker: Marker) -> str:
        return notices.status(marker, self._needed(marker))

    def _predates_closing(self, seen: Observation, issue: Issue) -> bool:
        """Whether the run's commit may be from before the fix for which the issue was closed."""
        if issue.marker.closed:
            return False
        was_seen = any(0 < seen.run.number <= place.number for place in issue.marker.places)
        return self.origin.repeated or was_seen or 0 < seen.run.started < issue.closed_at

"""Issues that were transferred to another repository.

GitHub no longer lists them and the token cannot edit them, so their markers live in the history.
"""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from oddout.analysis.history.store import IssueCopy
from oddout.publish.github.issue import BODY_LIMIT, Issue
from oddout.publish.github.lifecycle import IssueChange
from oddout.publish.github.marker import Marker, read_marker, write_marker
from oddout.publish.github.tracker import Tracker


def unlisted(
    copies: Iterable[IssueCopy], listed: Sequence[Issue], tracker: Tracker
) -> Iterator[Issue]:
    """The issues that earlier runs knew, and that were transferred or have lost their label."""
    numbers = {issue.number for issue in listed}
    for copy in copies:
        marker = read_marker(copy.marker, f"The copy of issue {copy.number}")
        if copy.number in numbers or marker is None:
            continue
        if any(issue.marker.follows == copy.number for issue in listed):
            continue
        found = "transferred" if copy.transferred else tracker.look_for(copy.number)
        if isinstance(found, Issue):
            yield found
        elif found == "transferred":
            yield Issue(copy.number, copy.title, "", (), False, True, 0, False, marker, True)


def copy_of(number: int, title: str, marker: Marker, *, transferred: bool) -> IssueCopy:
    slim = replace(marker, title=b"", labels=(), lines=b"", status_lines=0)
    return IssueCopy(number, title, write_marker(slim, BODY_LIMIT), transferred)


def redirected(change: IssueChange) -> IssueChange:
    """Where a transferred issue would be reopened, a new one is opened here."""
    if not (change.issue and change.issue.transferred and change.action == "reopen"):
        return change
    if change.page is None:
        return replace(change, action="edit", comment="")
    number, (first, *rest) = change.issue.number, change.page.sections
    note = f"This follows #{number}, which was transferred. It has since spread or returned."
    page = replace(change.page, sections=(first, note, *rest))
    return IssueChange("open", None, page, change.status, replace(change.marker, follows=number))

"""An issue of ours, and how to rewrite it without losing what people added."""

import re
from difflib import SequenceMatcher
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from oddout.publish.github.marker import (
    Marker,
    escape_markers,
    key_of,
    split,
    without_marker,
    write_marker,
)

BODY_LIMIT = 65_536
_TEXT_LIMIT = 30_000  # the marker's tests take up to 27,000; the rest is left for people
_LINE_COST = 7  # each line's key in the marker
_LEFT_OUT = "*More is in the run's report; it does not fit here.*"


class Issue(Struct, frozen=True):
    """An issue with a marker, as GitHub has it now."""

    number: int
    title: str
    body: str
    labels: tuple[str, ...]
    open: bool
    declined: bool  # closed as not planned, or as a duplicate
    closed_at: float
    locked: bool
    marker: Marker
    transferred: bool = False  # to another repository: it counts as declined, and cannot be edited

    @property
    def standing(self) -> bool:
        """Whether it speaks for failures that still happen."""
        return self.open or (self.declined and not self.marker.closed)


class Page(Struct, frozen=True):
    """What oddout has to say in an issue."""

    title: str
    labels: tuple[str, ...]
    sections: tuple[str, ...]  # the most important first; each is shown whole or not at all
    owners: tuple[str, ...] = ()


def length(text: str) -> int:
    """Counted in bytes, which is within GitHub's limits however it counts characters."""
    return len(text.encode())


def fit(sections: tuple[str, ...], room: int) -> str:
    """The sections that fit in `room`, saying so if one does not."""
    shown = []
    room -= length(_LEFT_OUT)
    for section in map(escape_markers, sections):
        cost = length(section) + _LINE_COST * (section.count("\n") + 2)
        if cost <= room:
            shown.append(section)
            room -= cost
    return "\n\n".join(shown + [_LEFT_OUT] * (len(shown) < len(sections)))


def fields_for(
    issue: Issue | None, page: Page | None, status: str, marker: Marker
) -> dict[str, Any]:
    """The title, body and labels to send. Without a page, only the status is rewritten."""
    above, ours, below = _separate(issue) if issue else ("", "", "")
    status = escape_markers(status)
    room = BODY_LIMIT - length(above + below + status) - 12
    if page:
        ours = fit(page.sections, min(_TEXT_LIMIT, room // 2))
        marker = replace(marker, title=key_of(page.title), labels=page.labels)
    text = f"{ours}\n\n{status}"
    lines = b"".join(key_of(line) for line in _lines(text))
    marker = replace(marker, lines=lines, status_lines=len(_lines(status)))
    hidden = write_marker(marker, room - length(ours))
    fields: dict[str, Any] = {"body": "\n\n".join(filter(None, [above, text, hidden, below]))}
    if page and not issue:
        fields |= {"title": page.title, "labels": list(page.labels)}
    if page and issue:
        if key_of(issue.title) == issue.marker.title and issue.title != page.title:
            fields["title"] = page.title
        if (labels := _labels(issue, page)) != list(issue.labels):
            fields["labels"] = labels
    return fields


def _labels(issue: Issue, page: Page) -> list[str]:
    """Only the labels that oddout changed its mind about are added or removed."""
    before, now, present = (
        {label.casefold() for label in labels}
        for labels in (issue.marker.labels, page.labels, issue.labels)
    )
    kept = [label for label in issue.labels if label.casefold() not in before - now]
    return kept + [label for label in page.labels if label.casefold() not in before | present]


def _lines(text: str) -> list[str]:
    # The web editor turns line ends into CRLF.
    return [line.rstrip() for line in re.split(r"\r\n|\r|\n", text)]


def _separate(issue: Issue) -> tuple[str, str, str]:
    """People's text above ours, ours without its status, and people's text from anywhere else."""
    raw = re.split(r"\r\n|\r|\n", without_marker(issue.body))
    written = split(issue.marker.lines)
    status_at = len(written) - issue.marker.status_lines
    matcher = SequenceMatcher(None, written, [key_of(line.rstrip()) for line in raw], False)
    above, ours, below = "", [], []
    for tag, was_from, _, start, end in matcher.get_opcodes():
        theirs = "\n".join(raw[start:end]).strip("\n")
        if tag == "equal":
            ours += raw[start:end][: max(status_at - was_from, 0)]
        elif start == 0:
            above = theirs
        elif theirs.strip():
            below.append(theirs)
    return above, "\n".join(ours).strip("\n"), "\n\n".join(below)

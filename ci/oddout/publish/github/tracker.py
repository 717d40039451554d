"""One repository's issues and comments. Every write can be repeated without doing it twice."""

import itertools
import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cached_property
from typing import Literal
from urllib.parse import urlencode

from msgspec import Struct

from oddout.analysis.history.origin import Origin
from oddout.core.errors import CannotRunError
from oddout.publish.github.api import Api, RefusedError
from oddout.publish.github.issue import Issue, fields_for
from oddout.publish.github.lifecycle import IssueChange
from oddout.publish.github.marker import FORMAT, escape_markers, read_marker
from oddout.publish.github.pages import LABEL

ACTIONS_AUTHOR = "github-actions[bot]"
_PAGE = 100
_ISSUES = "issues: write"
_PULL_REQUESTS = "pull-requests: write"


class _User(Struct):
    login: str


class _Label(Struct):
    name: str = ""


class _Comment(Struct):
    id: int
    user: _User | None
    body: str | None = None


class _Issue(Struct):
    number: int
    title: str
    state: str
    user: _User | None
    labels: list[_Label | str]
    repository_url: str
    body: str | None = None
    state_reason: str | None = None
    closed_at: datetime | None = None
    locked: bool = False
    pull_request: object = None


class _Repository(Struct):
    url: str


class Tracker:
    """Reads and changes the issues that oddout's own account wrote."""

    def __init__(self, api: Api, repository: str, authors: Sequence[str] = ()) -> None:
        self._api = api
        self._path = f"/repos/{repository}/issues"
        self._named_authors = authors
        self.unnotified_teams: set[str] = set()  # mentioned with a token that cannot notify them

    @cached_property
    def _author(self) -> str:
        try:
            return self._api.get("/user", _User, _ISSUES).login
        except RefusedError as refusal:
            if refusal.status == 401:
                raise
        # An app's token, which is what a workflow has, may not ask whose it is.
        return next(iter(self._named_authors), ACTIONS_AUTHOR)

    def _is_ours(self, user: _User | None) -> bool:
        ours = {name.casefold() for name in (self._author, ACTIONS_AUTHOR, *self._named_authors)}
        return user is not None and user.login.casefold() in ours

    def issues(self) -> list[Issue]:
        # Oldest first, so that an issue opened meanwhile cannot shift the pages.
        query = urlencode({"labels": LABEL, "state": "all", "direction": "asc", "per_page": _PAGE})
        labelled = self._api.pages(f"{self._path}?{query}", list[_Issue], _ISSUES)
        found = self._parse(itertools.chain(labelled, self._latest()))
        return list({issue.number: issue for issue in found}.values())

    def look_for(self, number: int) -> Issue | Literal["transferred"] | None:
        """An issue that is not listed any more. None if it, or its marker, was deleted."""
        try:
            issue = self._api.get(f"{self._path}/{number}", _Issue, _ISSUES)
        except RefusedError as refusal:
            if refusal.status not in (404, 410):
                raise
            # 404 is for a repository that the token may not read; a deleted issue gives 410.
            return "transferred" if refusal.status == 404 else None
        # A redirect alone proves nothing, since this repository may have been renamed.
        here = self._api.get(self._path.removesuffix("/issues"), _Repository, "metadata: read")
        if issue.repository_url != here.url:
            return "transferred"
        return next(iter(self._parse([issue])), None)

    def _latest(self) -> list[_Issue]:
        """Our newest issues, in case one has lost the label or not yet got it."""
        query = urlencode({"creator": self._author, "state": "all", "per_page": _PAGE})
        return self._api.get(f"{self._path}?{query}", list[_Issue], _ISSUES)

    def _parse(self, listed: Iterable[_Issue]) -> list[Issue]:
        return [
            Issue(
                number=issue.number,
                title=issue.title,
                body=issue.body or "",
                labels=_labels(issue),
                open=issue.state == "open",
                declined=issue.state != "open"
                and issue.state_reason in ("not_planned", "duplicate"),
                closed_at=issue.closed_at.timestamp() if issue.closed_at else 0.0,
                locked=issue.locked,
                marker=marker,
            )
            for issue in listed
            if issue.pull_request is None and self._is_ours(issue.user)
            if (marker := read_marker(issue.body or "", f"Issue {issue.number}"))
        ]

    def apply(self, change: IssueChange) -> int | None:
        """Make the change and give the issue's number, unless someone has overtaken it."""
        if change.issue is None:
            return self._open(change)
        path = f"{self._path}/{change.issue.number}"
        # Read it again: a rate limit may have kept us waiting while a person edited it.
        issue = next(iter(self._parse([self._api.get(path, _Issue, _ISSUES)])), None)
        if not issue or (issue.open, issue.declined, issue.marker) != (
            change.issue.open,
            change.issue.declined,
            change.issue.marker,
        ):
            return None
        # The comment goes first: once the marker is saved, nothing would ask for it again.
        if change.comment and not issue.locked:
            mark = f"<!-- oddout:comment {FORMAT} {change.action} {change.marker.revision} -->"
            if not self._find_comment(issue.number, mark, _ISSUES):
                self._comment(issue.number, mark, change.comment, _ISSUES)
        fields = fields_for(issue, change.page, change.status, change.marker)
        if LABEL not in (labels := fields.get("labels", list(issue.labels))):
            fields["labels"] = [*labels, LABEL]
        if change.action == "close":
            reason = "not_planned" if change.marker.is_untested else "completed"
            fields |= {"state": "closed", "state_reason": reason}
        if change.action == "reopen":
            fields |= {"state": "open", "state_reason": "reopened"}
        return self._checked(self._api.patch(path, fields, _Issue, _ISSUES))

    def _open(self, change: IssueChange) -> int:
        fields = fields_for(None, change.page, change.status, change.marker)

        def find() -> _Issue | None:
            same = (issue for issue in self._latest() if issue.body == fields["body"])
            return next((issue for issue in same if self._is_ours(issue.user)), None)

        issue = self._api.create(self._path, fields, _Issue, _ISSUES, find)
        number = self._checked(issue)
        owners = change.page.owners if change.page else ()
        # A team cannot be assigned, and its mention notifies it only if the author may read the
        # organization's members: https://github.com/probot/probot/issues/337
        if issue.user and issue.user.login == ACTIONS_AUTHOR:
            self.unnotified_teams.update(owner for owner in owners if "/" in owner)
        # In a separate request, so that an owner who has left cannot prevent the issue.
        if users := [owner[1:] for owner in owners if "/" not in owner]:
            self._api.post(f"{self._path}/{number}/assignees", {"assignees": users}, _ISSUES)
        return number

    def _checked(self, issue: _Issue) -> int:
        """Stop at the first issue that later runs might not find."""
        self._check_author(issue.user)
        if LABEL not in map(str.casefold, _labels(issue)):
            raise CannotRunError(
                f"GitHub dropped issue {issue.number}'s labels, as it does without push access.",
                f"Use a token with the permission `{_ISSUES}`, of someone who may push.",
            )
        return issue.number

    def _check_author(self, user: _User | None) -> None:
        if user and not self._is_ours(user):
            raise CannotRunError(
                f"This token writes as {user.login}, whose markers oddout would not trust.",
                f"Post again with --author '{user.login}'.",
            )

    def summarise(self, pull_request: int, text: str, origin: Origin) -> bool:
        """Keep one comment on the pull request, and one for selections. False if none changed."""
        start = f"<!-- oddout:{'selection' if origin.selection else 'pull-request'} "
        mark = f"{start}{FORMAT} run {origin.number} -->"
        existing = self._find_comment(pull_request, start, _PULL_REQUESTS)
        if existing is None:
            self._comment(pull_request, mark, text, _PULL_REQUESTS)
        elif existing.body == _marked(mark, text) or 0 < origin.number < _run_of(existing):
            return False
        else:
            path = f"{self._path}/comments/{existing.id}"
            self._api.patch(path, {"body": _marked(mark, text)}, _Comment, _PULL_REQUESTS)
        return True

    def _comment(self, number: int, mark: str, text: str, needs: str) -> None:
        created = self._api.create(
            f"{self._path}/{number}/comments",
            {"body": _marked(mark, text)},
            _Comment,
            needs,
            lambda: self._find_comment(number, mark, needs),
        )
        self._check_author(created.user)

    def _find_comment(self, number: int, mark: str, needs: str) -> _Comment | None:
        path = f"{self._path}/{number}/comments?per_page={_PAGE}"
        comments = self._api.pages(path, list[_Comment], needs)
        marked = (comment for comment in comments if (comment.body or "").startswith(mark))
        return next((comment for comment in marked if self._is_ours(comment.user)), None)


def _run_of(comment: _Comment) -> int:
    """The workflow run that wrote it, which a re-run of an older one must not replace."""
    found = re.match(r"<!-- [^>]* run (\d+) -->", comment.body or "")
    return int(found[1]) if found else 0


def _marked(mark: str, text: str) -> str:
    return f"{mark}\n\n{escape_markers(text)}"


def _labels(issue: _Issue) -> tuple[str, ...]:
    return tuple(label if isinstance(label, str) else label.name for label in issue.labels)

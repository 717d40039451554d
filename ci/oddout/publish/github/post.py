"""Carries out a plan or a check, or shows what it would write."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from oddout.analysis.history.origin import Origin
from oddout.analysis.history.store import IssueCopy
from oddout.publish.github import transfers
from oddout.publish.github.api import RefusedError
from oddout.publish.github.baseline import baseline_of, candidates
from oddout.publish.github.check import Check
from oddout.publish.github.issue import Issue, fields_for
from oddout.publish.github.lifecycle import IssueChange
from oddout.publish.github.marker import without_marker
from oddout.publish.github.observation import observe
from oddout.publish.github.pages import Pages
from oddout.publish.github.plan import Planner, Rules
from oddout.publish.github.repository import STATUS, Repository
from oddout.publish.github.tracker import Tracker

_DONE = {"open": "Opened", "edit": "Edited", "close": "Closed", "reopen": "Reopened"}


@dataclass
class Posting:
    """One run's results, ready to go to the issues or to a pull request.

    Without a tracker and a repository, it acts as if there were no issues, and only shows.
    """

    pages: Pages  # its history is the one without these results
    origin: Origin
    rules: Rules
    tracker: Tracker | None
    repository: Repository | None
    dry_run: bool
    copies: dict[int, IssueCopy] = field(init=False)  # for the history, kept up to date

    def __post_init__(self) -> None:
        self.copies = {copy.number: copy for copy in self.pages.history.issues}

    def update_issues(self) -> Iterator[str]:
        """Yields a line for each thing done."""
        issues = self._issues()
        self.copies = {
            i.number: transfers.copy_of(i.number, i.title, i.marker, transferred=i.transferred)
            for i in issues
            if i.standing
        }
        pages = self.pages
        planner = Planner(pages.triage, issues, pages.history, self.origin, self.rules, pages)
        if planner.overtaken:
            yield f"Left out, since later runs are already posted: {', '.join(planner.overtaken)}."
        refusals = []
        for change in map(transfers.redirected, planner.changes()):
            if change.issue and change.issue.transferred:
                self._remember(change.issue.number, change)
            elif self.dry_run or not self.tracker:
                yield _shown(change)
            else:
                try:
                    yield self._apply(change, self.tracker)
                except RefusedError as refusal:
                    if refusal.status in (401, 403):
                        raise
                    refusals.append(refusal)  # one bad issue must not hold up the others
        if refusals:
            raise refusals[0]

    def check(self) -> Check:
        triage, history, issues = self.pages.triage, self.pages.history, self._issues()
        recorded = [{e.run.base_commit for e in candidates(b, history)} for b in triage.backends]
        wanted = [commits - {""} for commits in recorded if commits - {""}]
        commit, ancestors = self.pages.links.commit, set()
        if self.repository and commit and wanted:
            ancestors = self.repository.ancestors(commit, wanted)
        baselines = {b.name: baseline_of(b, history, issues, ancestors) for b in triage.backends}
        observations = observe(triage, self.origin, self.rules.pytest_args, fuzz=self.rules.fuzz)
        return Check(triage, baselines, issues, observations, self.origin, history.backends)

    def comment(self, text: str, number: int) -> Iterator[str]:
        if self.dry_run or not self.tracker:
            yield f"Would write the comment on pull request {number}:\n{_indented(text)}"
        elif self.tracker.summarise(number, text, self.origin):
            yield f"Wrote the comment on pull request {number}."

    def set_status(self, check: Check) -> Iterator[str]:
        """A selection says too little for a status."""
        if self.origin.selection or not self.origin.head:
            return
        if self.repository and not self.dry_run:
            description = check.verdict[0].upper() + check.verdict[1:]
            self.repository.set_status(self.origin.head, check.state, description, self.origin.url)
        verb = "Would set" if self.dry_run else "Set"
        yield f"{verb} the status {STATUS} of {self.origin.head[:12]} to {check.state}."

    def _issues(self) -> list[Issue]:
        if not self.tracker:
            return []
        listed = self.tracker.issues()
        return [*listed, *transfers.unlisted(self.pages.history.issues, listed, self.tracker)]

    def _apply(self, change: IssueChange, tracker: Tracker) -> str:
        if not (number := tracker.apply(change)):
            return f"Left alone, since someone has just changed it: {_title(change)}"
        self._remember(number, change)
        commented = " with a comment" if change.comment else ""
        return f"{_DONE[change.action]} issue {number}{commented}: {_title(change)}"

    def _remember(self, number: int, change: IssueChange) -> None:
        transferred = bool(change.issue and change.issue.transferred)
        copy = transfers.copy_of(number, _title(change), change.marker, transferred=transferred)
        self.copies[number] = copy


def _shown(change: IssueChange) -> str:
    fields = fields_for(change.issue, change.page, change.status, change.marker)
    which = f"issue {change.issue.number}" if change.issue else "an issue"
    lines = [f"Would {change.action} {which}: {_title(change)}"]
    if "labels" in fields:
        lines.append(f"  Labels: {', '.join(fields['labels'])}")
    if change.comment:
        lines.append(f"  Comment: {change.comment}")
    return "\n".join([*lines, _indented(without_marker(fields["body"]))])


def _title(change: IssueChange) -> str:
    return next(part.title for part in (change.page, change.issue) if part)


def _indented(text: str) -> str:
    return "".join(f"  | {line}".rstrip() + "\n" for line in text.strip().split("\n"))

"""The step summary and the annotations of a job in GitHub Actions."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from oddout.analysis.model import Triage
from oddout.core.text import for_log, shorten
from oddout.publish.github.issue import length
from oddout.publish.reports.markdown import bullets, render_markdown
from oddout.publish.reports.markup import plain
from oddout.publish.reports.wording import (
    counted,
    describe_omitted_lines,
    describe_source_line,
    headline,
    where,
)

SUMMARY_LIMIT = 1_000_000  # bytes; GitHub drops a summary of over 1 MiB whole
ANNOTATIONS = 10  # of one level in one step; GitHub hides the rest
_MAX_SOURCE_LINES = 5  # in one annotation


def report(
    triage: Triage, project: Path, environ: Mapping[str, str], old: Collection[str] = ()
) -> None:
    """Causes whose tests are all in `old` are the main branch's, and get no annotation."""
    if environ.get("GITHUB_ACTIONS") == "true":
        workspace = Path(environ.get("GITHUB_WORKSPACE", project)).resolve()
        for annotation in _annotations(triage, project, workspace, old):
            print(annotation)
    summary = render_markdown(triage)
    if length(summary) > SUMMARY_LIMIT:
        summary = f"**{plain(headline(triage))}** The report is too long to show here.\n"
    append(summary, environ)


def add_to_summary(done: Sequence[str], environ: Mapping[str, str]) -> None:
    append(f"\n## Posted\n\n{bullets([plain(line, 300) for line in done])}\n", environ)


def append(text: str, environ: Mapping[str, str]) -> None:
    if path := environ.get("GITHUB_STEP_SUMMARY"):
        with Path(path).open("a", encoding="utf-8") as summary:
            summary.write(text)


def _annotations(triage: Triage, project: Path, workspace: Path, old: Collection[str]) -> list[str]:
    """Workflow commands: one for each incomplete backend and new cause, as far as GitHub shows."""
    notes = [
        _annotation("\n".join(backend.problems), title=f"{backend.name} is incomplete")
        for backend in triage.backends
        if not backend.complete
    ]
    new = [c for c in triage.causes if not (c.known or all(test in old for test in c.tests))]
    total = len(notes) + len(new)
    for cause in new[:ANNOTATIONS]:
        lines = [
            f"{counted(len(cause.tests), 'test')}: {where(cause, triage)}",
            *(describe_source_line(line, cause) for line in cause.source_lines[:_MAX_SOURCE_LINES]),
            describe_omitted_lines(cause, _MAX_SOURCE_LINES),
            cause.condition.sentence if cause.condition else "",
            cause.command,
        ]
        file = _source_file(cause.example, project, workspace)
        notes.append(_annotation("\n".join(filter(None, lines)), title=cause.title, file=file))
    if total > ANNOTATIONS:
        rest = f"And {total - ANNOTATIONS + 1:,} more: see the summary. {headline(triage)}"
        notes[ANNOTATIONS - 1 :] = [_annotation(rest, title="More failures")]
    return notes


def _source_file(test: str, project: Path, workspace: Path) -> str:
    """The test's file as the repository names it; empty if the id does not say."""
    named = re.match(r"[\w./-]{1,200}\.py(?=::|$)", test)
    path = project / named[0] if named else None
    return str(path.relative_to(workspace)) if path and path.is_relative_to(workspace) else ""


def _annotation(message: str, **properties: str) -> str:
    listed = ",".join(
        f"{name}={_escaped(value, 250).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in properties.items()
        if value
    )
    return f"::error {listed}::{_escaped(message, 4_000)}"


def _escaped(text: str, limit: int) -> str:
    return shorten(for_log(text), limit).replace("%", "%25").replace("\n", "%0A")

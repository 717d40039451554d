"""The summary on the terminal. Backend-only failures come first, each with its command."""

import os
from collections.abc import Iterator
from pathlib import Path
from textwrap import indent

import click

from oddout.analysis.model import Cause, Triage
from oddout.core.test_ids import listed
from oddout.core.text import for_log, shorten
from oddout.formats.bundle import SCRIPT
from oddout.publish.reports import wording
from oddout.publish.reports.wording import counted

_MOST_CAUSES, _MOST_LINES = 10, 5
_MAX_SOURCE_LINES = 20
Line = tuple[str, str]  # text and colour


def print_summary(triage: Triage, report: Path | None) -> None:
    for text, colour in _lines(triage):
        echo(text, colour)
    if report:
        echo(f"Report: {report}")


def echo(text: str, colour: str = "") -> None:
    text = for_log(text)
    styled = colour and not os.environ.get("NO_COLOR")
    click.echo(click.style(text, fg=colour, bold=True) if styled else text)


def _lines(triage: Triage) -> Iterator[Line]:
    yield from _few([f"Warning: {warning}" for warning in triage.warnings], "yellow", 10)
    new = [cause for cause in triage.causes if not cause.known]
    advised: dict[str, list[str]] = {}
    for cause in new[:_MOST_CAUSES]:
        advised.setdefault(cause.advice, []).append(cause.id)
    for cause in new[:_MOST_CAUSES]:
        yield "", ""
        yield from _cause(cause, triage, with_advice=len(advised[cause.advice]) == 1)
    for advice, ids in advised.items():
        if advice and len(ids) > 1:
            yield f"\nNext, for {listed(ids, most=_MOST_CAUSES)}: {advice}", ""
    if rest := new[_MOST_CAUSES:]:
        yield f"\nAnd {counted(len(rest), 'more cause')}: see the report.", ""
    yield "", ""
    width = max(len(backend.name) for backend in triage.backends)
    for backend in triage.backends:
        counts = [f"{n:,} {what}" for what, n in backend.counts.items() if n or what == "passed"]
        state = "" if (status := wording.status(backend)) == "complete" else f" ({status})"
        yield f"{backend.name:{width}}  {', '.join(counts)}{state}", ""
        yield from _few([indent(problem, "  ") for problem in backend.problems], "yellow")
    known = [cause for cause in triage.causes if cause.known]
    yield from _few([f"Known on {listed(c.backends)}: {c.title} ({len(c.tests)})" for c in known])
    yield from _few([f"Fixed: {f.pattern} {wording.now_passes(f)}" for f in triage.fixed], "green")
    if gaps := sum(finding.verdict == "skip-gap" for finding in triage.findings):
        yield f"{counted(gaps, 'skip gap')}: passed on one backend, not run on another.", ""
    if seeds := wording.seeds(triage):
        yield seeds, ""
    whole = all(backend.complete for backend in triage.backends)
    yield wording.headline(triage), "red" if new or not whole else "green"


def _cause(cause: Cause, triage: Triage, *, with_advice: bool) -> Iterator[Line]:
    colour = "red" if cause.verdict in ("backend-only", "some-backends") else "yellow"
    yield f"{cause.verdict}  {cause.title}  [{cause.id}]", colour
    where, found = wording.where(cause, triage), cause.operation
    condition = cause.condition.sentence if cause.condition else ""
    if found:
        details = [
            f"{where}; {wording.reach(cause)}",
            *(
                ":  ".join(filter(None, [wording.describe_source_line(line, cause), line.code]))
                for line in cause.source_lines[:_MAX_SOURCE_LINES]
            ),
            wording.describe_omitted_lines(cause, _MAX_SOURCE_LINES),
            condition,
            wording.precision(cause),
            found.workaround and f"Workaround: {found.workaround}",
        ]
    else:
        details = [
            f"{counted(len(cause.tests), 'test')}; {where}",
            condition,
            "" if cause.explanation in cause.title else cause.explanation,
            cause.failing_line and f"at {cause.failing_line}",
        ]
    details += [*cause.notes, *cause.history]
    if with_advice and cause.advice:
        details.append(f"Next: {cause.advice}")
    yield from ((f"  {shorten(detail, 500)}", "") for detail in details if detail)
    if cause.evidence and cause.script:
        script = wording.as_typed(cause.evidence / SCRIPT)
        yield f"  Script: {script} ({wording.script_size(cause)})", ""
    elif cause.evidence:
        yield f"  Evidence: {wording.as_typed(cause.evidence)}", ""
    yield f"  {cause.command or f'Example: {shorten(cause.example, 400)}'}", "cyan"
    if cause.trial_command:
        yield f"  {cause.trial_command}", "cyan"


def _few(texts: list[str], colour: str = "", most: int = _MOST_LINES) -> Iterator[Line]:
    yield from ((shorten(text, 2_000), colour) for text in texts[:most])
    if len(texts) > most:
        yield f"  and {len(texts) - most:,} more", colour

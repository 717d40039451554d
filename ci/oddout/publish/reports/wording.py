"""The sentences that every report shares. They hold untrusted text, which each report escapes."""

import os
from pathlib import Path

from oddout.analysis.model import BackendResults, Cause, Triage
from oddout.core.test_ids import listed
from oddout.formats.operations import SourceLine
from oddout.formats.triage import Fixed


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def as_typed(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)


def headline(triage: Triage) -> str:
    new = [finding for finding in triage.findings if finding.new_on]
    known = sum(finding.known for finding in triage.findings if finding.cause)
    sentence = "No new failure"
    if new:
        causes = counted(sum(not cause.known for cause in triage.causes), "cause")
        only = sum(finding.verdict == "backend-only" for finding in new)
        sentence = f"{counted(len(new), 'new failure')} in {causes}, {only:,} backend-only"
    sentence += f"; {known:,} known." if known else "."
    if incomplete := [backend.name for backend in triage.backends if not backend.complete]:
        rest = sentence if new else "No new failure among the tests that ran."
        return f"Incomplete: {listed(incomplete)}. {rest}"
    return sentence


def seeds(triage: Triage) -> str:
    """Empty if no test drew from a seed, or if nothing fails that it might reproduce."""
    used = sorted({backend.environment.seeds for backend in triage.backends} - {""})
    return f"Random inputs were drawn with {'; '.join(used)}." if used and triage.causes else ""


def status(backend: BackendResults) -> str:
    if not backend.complete:
        return "incomplete"
    return "checked only" if backend.partial else "complete"


def where(cause: Cause, triage: Triage) -> str:
    """Such as "rocm only (gfx90a); passes on cpu and cuda"."""
    facts = [triage.backend(name).environment for name in cause.backends]
    hardware = listed([fact.architecture for fact in facts if fact.architecture])
    names, hardware = listed(cause.backends), f" ({hardware})" if hardware else ""
    doubt = cause.doubt or "no other backend ran it"
    sentence = {
        "backend-only": f"{names} only{hardware}",
        "everywhere": f"everywhere it ran: {names}{hardware}",
        "inconclusive": f"{names}{hardware}; inconclusive, since {doubt}",
        "flaky": f"flaky on {names}{hardware}",
    }.get(cause.verdict, f"{names}{hardware}")
    return f"{sentence}; passes on {listed(cause.passes_on)}" if cause.passes_on else sentence


def reach(cause: Cause) -> str:
    """Such as "breaks 31 tests in 9 functions; right up to 4,095 elements"."""
    functions = f" in {counted(cause.functions, 'function')}" if cause.tests[1:] else ""
    breaks = f"breaks {counted(len(cause.tests), 'test')}{functions}"
    limit = cause.operation.limit if cause.operation else ""
    return f"{breaks}; {limit}" if limit else breaks


def describe_source_line(line: SourceLine, cause: Cause) -> str:
    """Return text such as "at lib/optim.py:12 in clip, step 2 of a scan"."""
    function = f" in {line.function}" if line.function else ""
    operation = cause.operation
    context = operation.context if operation and operation.source == line.source else ""
    return f"at {line.source}{function}, {context}" if context else f"at {line.source}{function}"


def describe_omitted_lines(cause: Cause, max_lines: int) -> str:
    """Return a sentence that counts the source lines past `max_lines`, or an empty string."""
    count = len(cause.source_lines) - max_lines
    return f"and {counted(count, 'more line')}, in triage.json" if count > 0 else ""


def precision(cause: Cause) -> str:
    """Empty unless the cause is an operation that loses digits, or a tolerance would pass it."""
    how = {
        "imprecise": "Less precise, not wrong: as if computed with fewer bits.",
        "rounding": "Less precise, not wrong: within what another order of summation gives.",
    }.get(cause.operation.severity if cause.operation else "", "")
    cases = f"all {len(cause.tests):,} cases" if cause.tests[1:] else "it"
    return f"{how} {cause.tolerance} would pass {cases}.".strip() if cause.tolerance else how


def script_size(cause: Cause) -> str:
    return f"{counted(len(cause.script.splitlines()), 'line')}, JAX only"


def skip_gaps(triage: Triage) -> list[tuple[tuple[str, ...], str, list[str]]]:
    """The backends, the reason and the tests of each group of skip gaps, largest first."""
    groups: dict[tuple[tuple[str, ...], str], list[str]] = {}
    for finding in triage.findings:
        if finding.verdict == "skip-gap":
            groups.setdefault((finding.backends, finding.reason), []).append(finding.test)
    return sorted(((*key, tests) for key, tests in groups.items()), key=lambda g: (-len(g[2]), g))


def now_passes(fixed: Fixed) -> str:
    if not fixed.tests:  # it names an operation
        return f"no longer breaks a test on {fixed.backend}"
    return f"now passes on {fixed.backend} ({counted(fixed.tests, 'test')})"

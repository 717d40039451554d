"""report.md: the story in brief, small enough for a CI job's summary."""

from collections.abc import Iterable, Iterator, Sequence

from oddout.analysis.model import Cause, Triage
from oddout.core.test_ids import listed
from oddout.publish.reports import wording
from oddout.publish.reports.links import NO_LINKS, Links
from oddout.publish.reports.markup import block, code, plain, prose
from oddout.publish.reports.wording import counted

CELL_WIDTH = 100
_MOST_CAUSES, _MOST_LINES, _MOST_TESTS = 25, 20, 25
_MAX_SOURCE_LINES = 25


def render_markdown(triage: Triage) -> str:
    return "\n\n".join(_parts(triage)) + "\n"


def _parts(triage: Triage) -> Iterator[str]:
    yield "# oddout report"
    if triage.warnings:
        yield bullets([f"**Warning:** {plain(text, 1_000)}" for text in triage.warnings])
    yield f"**{plain(wording.headline(triage))}**"
    yield backend_table(triage)
    if seeds := wording.seeds(triage):
        yield plain(seeds)
    if noted := [backend for backend in triage.backends if backend.environment.runner_note]:
        yield bullets([plain(f"{b.name}: {b.environment.runner_note}") for b in noted])
    for backend in triage.backends:
        if backend.problems:
            yield f"## {plain(backend.name)} is incomplete"
            yield bullets([plain(problem, 1_000) for problem in backend.problems])
    if new := [cause for cause in triage.causes if not cause.known]:
        yield "## New failures"
        yield from (cause_section(cause, triage) for cause in new[:_MOST_CAUSES])
        if rest := new[_MOST_CAUSES:]:
            tests = counted(sum(len(cause.tests) for cause in rest), "test")
            yield f"And {counted(len(rest), 'more cause')} with {tests}: see triage.json."
    if known := [cause for cause in triage.causes if cause.known]:
        yield "## Known failures"
        yield bullets([_known(cause) for cause in known])
    if triage.fixed:
        yield "## Fixed\n\nThese known failures no longer need an entry for that backend."
        yield bullets([f"{code(f.pattern)} {plain(wording.now_passes(f))}" for f in triage.fixed])
    if gaps := wording.skip_gaps(triage):
        total = counted(sum(len(tests) for _, _, tests in gaps), "test")
        yield f"## Skip gaps\n\n{total} passed on one backend and did not run on another."
        yield bullets(
            [
                f"{len(tests):,} on {plain(listed(backends))}: {plain(reason, 200)}"
                f" (such as {code(tests[0], 200)})"
                for backends, reason, tests in gaps
            ]
        )


def backend_table(triage: Triage) -> str:
    return table(
        ["Backend", "Status", "Passed", "Failed", "Flaky", "Skipped", "Device", "JAX", "Runner"],
        (
            [
                backend.name,
                wording.status(backend),
                *(f"{count:,}" for count in backend.counts.values()),
                *(getattr(backend.environment, key) for key in ("device", "jax", "runner")),
            ]
            for backend in triage.backends
        ),
    )


def cause_facts(cause: Cause, triage: Triage, links: Links = NO_LINKS) -> str:
    where, found = wording.where(cause, triage), cause.operation
    when = plain(cause.condition.sentence) if cause.condition else ""
    if found:
        facts = {
            "Operation": plain(found.title),
            "Source": _format_source_lines(cause, links),
            "Where": plain(f"{where}; {wording.reach(cause)}"),
            "When": when,
            "Precision": plain(wording.precision(cause)),
            "Workaround": found.workaround and code(found.workaround),
        }
    else:
        facts = {
            "Where": plain(where),
            "When": when,
            "What": f"{plain(cause.explanation)} ({code(cause.diagnosis)})",
            "Fails at": cause.failing_line and code(cause.failing_line),
        }
    facts["Test"] = links.to_test(cause)
    facts["History"] = " ".join(map(links.with_commits, cause.history))
    lines = [f"**{label}:** {fact}" for label, fact in facts.items() if fact]
    lines += map(prose, cause.notes)
    return bullets([*lines, f"**Next:** {prose(cause.advice)}"] if cause.advice else lines)


def _format_source_lines(cause: Cause, links: Links) -> str:
    """Return one line as text, and several as a nested list."""
    items = []
    for line in cause.source_lines[:_MAX_SOURCE_LINES]:
        location = links.around(wording.describe_source_line(line, cause), line.source)
        items.append(f"{location}: {code(line.code)}" if line.code else location)
    if omitted := wording.describe_omitted_lines(cause, _MAX_SOURCE_LINES):
        items.append(omitted)
    return "".join(f"\n  - {item}" for item in items) if len(items) > 1 else "".join(items)


def failure_of_example(cause: Cause) -> str:
    """Where no operation explains it, the traceback is the best that a reader has."""
    parts = [
        f"The smallest case, {code(cause.example, 300)}, fails with:",
        block(cause.message or "(no message)", limit=1_500),
    ]
    if not cause.operation and cause.traceback not in cause.message:
        parts += ["Its traceback:", block(cause.traceback, limit=2_500)]
    return "\n\n".join(parts)


def cause_section(cause: Cause, triage: Triage, links: Links = NO_LINKS) -> str:
    parts = [f"### {plain(cause.title)}", cause_facts(cause, triage, links)]
    if 0 < len(cause.script) <= 8_000:
        parts += [f"Script ({wording.script_size(cause)}):", block(cause.script, "python", 8_000)]
    if cause.command:
        parts.append(block(cause.command, "sh"))
    parts += [
        f"<details><summary>{counted(len(cause.tests), 'test')}, cause <code>{cause.id}</code>"
        "</summary>",
        bullets([code(test, 300) for test in cause.tests[:_MOST_TESTS]], len(cause.tests)),
        failure_of_example(cause),
        "</details>",
    ]
    return "\n\n".join(parts)


def _known(cause: Cause) -> str:
    tests = f"{counted(len(cause.tests), 'test')} on {listed(cause.backends)}"
    return f"{code(cause.id)} {plain(cause.title)} ({plain(tests)}): {plain(cause.reason)}"


def bullets(items: Sequence[str], total: int = 0) -> str:
    """With `total`, the items are already the first few of that many."""
    shown = items if total else items[:_MOST_LINES]
    hidden = (total or len(items)) - len(shown)
    return "\n".join(f"- {item}" for item in [*shown, *([f"and {hidden:,} more"] * (hidden > 0))])


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *([plain(c, CELL_WIDTH) for c in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)

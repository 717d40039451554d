"""The one comment on a pull request: what the change did, apart from what was broken."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date

from oddout.analysis.model import Cause
from oddout.core.test_ids import listed
from oddout.publish.github.baseline import RecordedBaseline
from oddout.publish.github.check import BackendsByTest, Check
from oddout.publish.github.issue import BODY_LIMIT, fit
from oddout.publish.github.matching import Matching
from oddout.publish.github.notices import run_link
from oddout.publish.github.pages import cause_line
from oddout.publish.reports.links import Links
from oddout.publish.reports.markdown import backend_table, bullets, cause_section
from oddout.publish.reports.markup import code, plain
from oddout.publish.reports.wording import counted, now_passes

_MOST_EXPLAINED, _MOST_TESTS = 5, 10
_WITHOUT_GPUS = {
    "draft": "This is a draft, so the GPU backends run once it is ready for review.",
    "paths": "The GPU backends did not run, since only files in `cpu-only-paths` changed.",
}
_REPEATED = "This is a re-run. What failed only in an earlier attempt is in that attempt's report."


def summary(check: Check, links: Links) -> str:
    return fit(tuple(filter(None, _sections(check, links))), BODY_LIMIT - 5_000)


def _sections(check: Check, links: Links) -> Iterator[str]:
    triage = check.triage
    known = sum(finding.known for finding in triage.findings if finding.cause)
    commit = f"Tested {links.to_commit(links.commit)}. " if links.commit else ""
    yield f"## oddout: {plain(check.verdict)}"
    yield (
        f"Newly failing: {len(check.broken):,}. Already failing on the main branch: "
        f"{len(check.old):,}. Known failures: {known:,}. {commit}{run_link(check.origin)}"
    )
    yield _WITHOUT_GPUS.get(check.origin.without_gpus, "")
    yield _REPEATED * check.origin.repeated
    yield bullets(
        [f"**{plain(b.name)} is incomplete:** {plain(b.problems[0])}" for b in check.incomplete]
    )
    yield bullets(
        [f"**{plain(name)} did not run**, unlike on the main branch." for name in check.dropped]
    )
    yield bullets([f"**Warning:** {plain(text)}" for text in triage.warnings])
    yield backend_table(triage)
    yield bullets(_baselines(check, links))
    new = [cause for cause in triage.causes if any(t in check.broken for t in cause.tests)]
    if new:
        yield "## Broken by this change"
        yield bullets([_broken(cause, check) for cause in new])
    yield from _improvements(check)
    for heading, tests in {
        "Newly failing, but accepted as known": check.accepted,
        "Removed": check.removed,
        "Newly skipped": check.skipped,
    }.items():
        if tests:
            yield f"## {heading}: {counted(len(tests), 'test')}\n\n{_tests(tests, check)}"
    if old := [c for c in triage.causes if not (c.known or c in new)]:
        matching = Matching(old, check.issues, check.observations)
        numbers = {cause.id: f". See #{number}" for number, cause in matching.cause_of.items()}
        lines = [cause_line(cause, triage) + numbers.get(cause.id, "") for cause in old]
        yield f"## Already failing on the main branch\n\n{bullets(lines)}"
    if new:
        yield "## The new failures"
        yield from (cause_section(cause, triage, links) for cause in new[:_MOST_EXPLAINED])


def _broken(cause: Cause, check: Check) -> str:
    tests = [test for test in cause.tests if test in check.broken]
    worse = len(check.worsened.intersection(tests))
    also = f" {worse:,} of them failed on the main branch too, but less badly or in another way."
    example = f"{code(tests[0], 200)} on {plain(listed(check.broken[tests[0]]))}"
    line = f"{cause_line(cause, check.triage)}. New: {len(tests):,}, such as {example}."
    return line + also * bool(worse)


def _baselines(check: Check, links: Links) -> list[str]:
    backends = defaultdict(list)
    for seen in (seen for seen in check.observations if not seen.generated):
        baseline = check.baselines[seen.backend.name]
        if isinstance(baseline, RecordedBaseline):
            said = _run(baseline, seen.run.date, links)
            if not baseline.run.is_on_hardware_of(seen.backend):
                model = baseline.run.environment.get("architecture") or "no known GPU"
                said += f" It ran on other hardware: {plain(model, 100)}."
        else:
            said = (
                "no run of the main branch is on record, so a failure counts as new unless an "
                "issue lists it."
            )
        backends[said].append(seen.backend.name)
    return [f"**Baseline** of {plain(listed(names))}: {said}" for said, names in backends.items()]


def _run(baseline: RecordedBaseline, today: str, links: Links) -> str:
    run = baseline.run.run
    days = (date.fromisoformat(today) - date.fromisoformat(run.date)).days
    commit = f" at {links.to_commit(run.base_commit)}" if run.commit else ""
    said = f"the main branch's run of {run.date}{commit}, {counted(max(days, 0), 'day')} old."
    if not baseline.is_ancestor:
        return f"{said} No recorded run is known to be of a commit that this change builds on."
    return f"{said} {links.to_comparison(run.base_commit, links.commit)}".strip()


def _improvements(check: Check) -> Iterator[str]:
    lines = [
        f"#{found.number}: all its tests pass. To close it, write `Fixes #{found.number}` in the "
        "description."
        if found.passing == found.total
        else f"#{found.number}: {found.passing:,} of its {found.total:,} failures pass. The rest "
        "fail or did not run."
        for found in check.recoveries()
    ]
    lines += [
        f"The known failure {code(fixed.pattern)} {plain(now_passes(fixed))}: remove its entry."
        for fixed in check.triage.fixed
    ]
    if check.passing:
        example = code(next(iter(check.passing)), 200)
        total = counted(len(check.passing), "test")
        lines.append(f"Failing on the main branch and passing here: {total}, such as {example}.")
    if lines:
        yield f"## Now passing\n\n{bullets(lines)}"


def _tests(tests: BackendsByTest, check: Check) -> str:
    """Those that fail on the main branch go first: they may look fixed, and are not."""
    shown = sorted(tests, key=lambda test: not check.fails_on_main(test))[:_MOST_TESTS]
    lines = [
        f"{code(test, 200)} on {plain(listed(tests[test]))}"
        + "; **it fails on the main branch**" * check.fails_on_main(test)
        for test in shown
    ]
    return bullets(lines, len(tests))

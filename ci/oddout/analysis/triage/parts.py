"""Compares a test part by part: each subtest, its teardown, and the rest of it."""

from collections.abc import Iterable

from msgspec.structs import replace

from oddout.analysis.model import BackendResults, Finding, Result, Verdict
from oddout.analysis.triage.matrix import ResultMatrix
from oddout.analysis.triage.symptoms import symptom_of
from oddout.analysis.triage.verdicts import passes_on
from oddout.formats.junit import TOO_MANY

_BODY, _TEARDOWN = "", "teardown"
_DIFFERENT_PARTS = "each fails in another part of the test"


def by_parts(findings: Iterable[Finding], matrix: ResultMatrix) -> list[Finding]:
    """Each finding about one failure: a new one if there is any, and the least widespread."""
    with_parts = {
        test
        for backend in matrix.backends.values()
        for test, result in backend.failures.items()
        if result.others or _part(test, result)
    }
    return [_of_one_part(each, matrix) if each.test in with_parts else each for each in findings]


def _of_one_part(finding: Finding, matrix: ResultMatrix) -> Finding:
    test = finding.test
    failing = [matrix.backends[name] for name in finding.backends]
    places = finding.new_failures(matrix.backends) or [
        (b.name, at) for b in failing for at in range(len(b.results[test].failures))
    ]
    finding = replace(finding, shown=places[0])
    if finding.verdict == "flaky" or not failing[1:] or not _has_parts(test, failing):
        return finding
    parts = {b.name: {_part(test, each) for each in b.results[test].failures} for b in failing}
    concerned = {name for name, _ in places}
    choices = []
    for name, at in places:
        part = _part(test, matrix.backends[name].results[test].failures[at])
        where = [b for b in failing if part in parts[b.name]]
        if concerned <= {b.name for b in where}:
            choices.append((len(where), (name, at), part, where))
    if not choices:
        if finding.verdict != "everywhere":
            return finding
        return replace(finding, verdict="inconclusive", doubt=_DIFFERENT_PARTS)
    _, shown, part, where = min(choices, key=lambda choice: choice[:2])
    passing = [
        other.name
        for other in failing
        if other not in where and _got_through(test, other.results[test], part)
        if any(
            matrix.same_case(test, one, other) and not matrix.why_unfair(test, one, other)
            for one in where
        )
    ]
    if not passing:
        return replace(finding, shown=shown)
    verdict: Verdict = "some-backends" if where[1:] else "backend-only"
    return replace(
        finding,
        verdict=verdict,
        backends=tuple(backend.name for backend in where),
        shown=shown,
        doubt="",
        part_passes_on=(*passing, *passes_on(test, where, matrix)),
    )


def _part(test: str, failure: Result) -> str:
    if failure.after:  # one fixture's teardown has no parts but its errors
        return f"error {symptom_of(test, failure).gist}"
    if failure.subtest:
        return f"subtest {failure.subtest}"
    return _TEARDOWN if failure.phase == "teardown" else _BODY


def _has_parts(test: str, failing: list[BackendResults]) -> bool:
    """Whether all name them alike. Plain JUnit names no subtest, and older results no part."""
    if all(backend.producer != "oddout" for backend in failing):
        return True
    return all(b.producer == "oddout" and b.results[test].phase for b in failing)


def _got_through(test: str, result: Result, part: str) -> bool:
    """Whether a test that failed elsewhere ran this part, rather than stopping short of it."""
    if result.after or result.besides != "passed":
        return False
    return not any(
        failure.kind
        or failure.message == TOO_MANY
        or failure.phase == "setup"
        or (part != _TEARDOWN and _part(test, failure) == _BODY)
        for failure in result.failures
    )

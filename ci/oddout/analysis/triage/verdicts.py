"""Sets each test's results on the backends against each other."""

from collections.abc import Collection, Iterator
from itertools import chain

from oddout.analysis.model import BackendResults, Finding, Triage, Verdict
from oddout.analysis.triage.matrix import ResultMatrix
from oddout.core.errors import ExitCode
from oddout.core.test_ids import COMPARED_PROGRAM, is_generated
from oddout.formats.folder import CAUSE_OPTION
from oddout.formats.journal import STOPPED_EARLY

ABSENT = "not collected"


def failures(matrix: ResultMatrix) -> Iterator[Finding]:
    backends = list(matrix.backends.values())
    # Not through a set: ids that are nearly in order sort much quicker.
    for test in sorted(dict.fromkeys(chain.from_iterable(b.failures for b in backends))):
        # A backend where the test passed on a retry still saw it fail.
        failing = [backend for backend in backends if test in backend.failures]
        names = tuple([backend.name for backend in failing])
        verdict = _verdict(test, failing, matrix)
        doubt = _doubt(test, failing[0], matrix) if verdict == "inconclusive" else ""
        yield Finding(test, verdict, names, new_on=names, doubt=doubt)


def _verdict(test: str, failing: list[BackendResults], matrix: ResultMatrix) -> Verdict:
    if "failed" not in [backend.failures[test].outcome for backend in failing]:
        return "flaky"
    # A failure of `oddout compare` is an operation that differs from the CPU's.
    if failing[0].command or next(passes_on(test, failing, matrix), None) is not None:
        return "backend-only" if len(failing) == 1 else "some-backends"
    same = any(matrix.same_case(test, failing[0], other) for other in failing[1:])
    return "everywhere" if same else "inconclusive"


def _doubt(test: str, failing: BackendResults, matrix: ResultMatrix) -> str:
    passing = (
        other
        for other in matrix.backends.values()
        if test not in other.failures and matrix.passes(test, failing, other)
    )
    return next((matrix.why_unfair(test, failing, other) for other in passing), "")


def passes_on(test: str, failing: list[BackendResults], matrix: ResultMatrix) -> Iterator[str]:
    for name, other in matrix.backends.items():
        if test not in other.failures:
            for one in failing:
                if matrix.passes(test, one, other) and not matrix.why_unfair(test, one, other):
                    yield name
                    break


def skip_gaps(matrix: ResultMatrix) -> Iterator[Finding]:
    backends = list(matrix.backends.values())
    suspects: set[str] = set()
    for backend in backends:
        if backend.counts["skipped"]:
            suspects.update(t for t, r in backend.results.items() if r.outcome == "skipped")
        if len(backend.results) < len(matrix.tests) and backend.complete and not backend.partial:
            suspects |= matrix.tests - backend.results.keys()
    # Each backend runs as many generated programs as it has time for.
    suspects = {test for test in suspects if not is_generated(test)}
    suspects.discard(COMPARED_PROGRAM)  # where a comparison fails, its failures replace this id
    for test in sorted(suspects.difference(*(backend.failures for backend in backends))):
        passing = [b for b in backends if (r := b.results.get(test)) and r.outcome == "passed"]
        reasons = {b.name: _gap(test, b, passing, matrix) for b in backends} if passing else {}
        if gaps := {name: reason for name, reason in reasons.items() if reason}:
            reason = "; ".join(dict.fromkeys(gaps.values()))
            yield Finding(test, "skip-gap", tuple(gaps), reason=reason)


def _gap(
    test: str, backend: BackendResults, passing: list[BackendResults], matrix: ResultMatrix
) -> str:
    """Why a test that passes elsewhere did not run on this backend; empty if that is no gap."""
    if result := backend.results.get(test) or matrix.uncollected(test, backend):
        if result.outcome != "skipped":
            return ""
        if result.message == "collection skipped":  # pytest: the text is a tuple's repr
            return result.text.rpartition("Skipped: ")[2][:-2] or result.message
        return result.message or "no reason given"
    asked = not backend.pytest_args or any(b.pytest_args == backend.pytest_args for b in passing)
    follows_failures = ("--lf", "--last-failed", "--sw", "--stepwise", CAUSE_OPTION)
    asked = asked and not any(word.startswith(follows_failures) for word in backend.pytest_args)
    return ABSENT if asked and backend.complete and not backend.partial else ""


def exit_code(
    triage: Triage, asked: Collection[str] | None = None, one_shard: bool = False
) -> ExitCode:
    """Only the backends `asked` for decide it. `one_shard` excuses the other shards' absence."""
    problems = {
        backend.name: set(backend.problems) - {backend.missing_shards if one_shard else ""}
        for backend in triage.backends
    }
    names = set(problems if asked is None else asked)
    for name in {name for finding in triage.findings for name in finding.new_on}:
        # -x has done what it was asked to. Once that failure is accepted, the rest are missed.
        problems[name] = {text for text in problems[name] if not text.startswith(STOPPED_EARLY)}
    if any(problems.get(name, True) for name in names):
        return ExitCode.INCOMPLETE
    if all(backend.partial for backend in triage.backends):
        return ExitCode.INCOMPLETE
    if any(not names.isdisjoint(finding.new_on) for finding in triage.findings):
        return ExitCode.NEW_FAILURES
    return ExitCode.OK

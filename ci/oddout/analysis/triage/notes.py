"""The sentences that qualify a cause: what was not tried, and what else its tests showed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from oddout.analysis.model import BackendResults, Condition, Located
from oddout.analysis.triage.matrix import ResultMatrix
from oddout.analysis.triage.members import Member
from oddout.analysis.triage.symptoms import Symptom, symptom_of
from oddout.analysis.triage.tolerances import without_tolerance
from oddout.core.test_ids import listed
from oddout.formats.journal import Retry

_MOST_OTHER_FAILURES, _MOST_OTHER_OPERATIONS = 8, 3


def on_the_operation(
    members: list[Member], example: Member, failing: Sequence[BackendResults]
) -> Iterator[str]:
    results = [[backend.results[member.finding.test] for backend in failing] for member in members]
    if failing[1:]:
        yield f"It was located on each of them. The details are from {example.backend.name}."
    if joined := sum(any(result.joined for result in each) for each in results):
        yield (
            f"{joined:,} of {len(members):,} were not located: they are listed here because their "
            "test function, statement and diagnosis match this cause."
        )
    confirmed = [member.on_backend.confirmed for member in members]
    others = {other.id: other for each in confirmed for other in each[1:]}
    counts = Counter(other.id for each in confirmed for other in each[1:])
    for other, count in counts.most_common(_MOST_OTHER_OPERATIONS):
        yield f"{count:,} of {len(members):,} also need this corrected: {_named(others[other])}."


def on_the_search(example: Member, matrix: ResultMatrix) -> Iterator[str]:
    """What the locator found in an example that is put down to no one operation."""
    test = example.finding.test
    failing = {name: b.failures[test] for name, b in matrix.backends.items() if test in b.failures}
    unexplained = [name for name, result in failing.items() if not result.confirmed]
    for name, result in failing.items():
        prefix = f"On {name}: " if len(failing) > 1 else ""
        if result.last_program:
            yield f"{prefix}The last program: {result.last_program}."
        if result.no_operation and not result.confirmed:
            yield prefix + result.no_operation
        for found in result.confirmed[:_MOST_OTHER_OPERATIONS]:
            but = f" It does not explain why the test fails on {listed(unexplained)} too."
            yield f"{prefix}{_named(found)}.{but if unexplained else ''}"


def also_differs(example: Member) -> Iterator[str]:
    unconfirmed = {each.id: each for each in example.on_backend.operations if not each.confirmed}
    for found in islice(unconfirmed.values(), _MOST_OTHER_OPERATIONS):
        yield f"Also differs on {example.backend.name}, not shown to be the cause: {_named(found)}."


def _named(operation: Located) -> str:
    return operation.title + (f", at {operation.source}" if operation.source else "")


def on_versions(
    operation: Located | None, example: Member, passing: Sequence[BackendResults]
) -> Iterator[str]:
    """What can be concluded where the test passes only under another JAX."""
    own = example.backend.environment.jax
    others = {backend.environment.jax for backend in passing}
    if not (own and others) or own in others or "" in others:
        return
    differ = (
        f"{example.backend.name} has JAX {own}, and the tests pass under {listed(sorted(others))}."
    )
    if operation:
        yield (
            f"{differ} The operation was judged against the CPU under {own}, so that finding "
            "stands by itself. That the tests pass elsewhere may be due to the version."
        )
    elif example.result.no_operation:
        yield f"{differ} The search used only {own}, so it does not rule out a change in JAX."


def left_aside(
    members: list[Member], condition: Condition | None, matrix: ResultMatrix
) -> Iterator[str]:
    """Cases that fail for another cause cannot show whether they would have failed for this."""
    if condition:
        failing = matrix.failing_cases[members[0].finding.backends[0]]
        functions = {member.function for member in members}
        if others := sum(failing[function] for function in functions) - len(members):
            yield f"The condition leaves aside {others} of the cases, which other causes explain."


def on_the_cases(members: list[Member], example: Member, matrix: ResultMatrix) -> Iterator[str]:
    total = len(members)
    if culprits := sorted({test for member in members for test in member.result.set_up_by}):
        yield f"Depends on order: fails only after {listed(culprits, most=3)}, in one process."
    retry_outcomes = Counter(m.result.besides for m in members if m.result.outcome == "flaky")
    for outcome, count in sorted(retry_outcomes.items()):
        yield f"{count} of {total} {outcome} on a retry."
    # A search runs its test again too.
    results = (member.result for member in members if not member.result.confirmed)
    if untried := sum(result.retry == Retry.NOT_TRIED for result in results):
        tried = f"Only {total - untried} of {total}" if untried < total else "None of these"
        yield f"{tried} had a retry, which shows whether a failure repeats alone."
    if 0 < (alone := sum(member.finding.verdict == "inconclusive" for member in members)) < total:
        yield f"{alone} of {total} could be compared with no other backend."
    if 0 < (known := sum(member.finding.known for member in members)) < total:
        yield f"{known} of {total} are already known."
    if not example.finding.known and example.finding.reason:
        yield example.finding.reason
    if example.result.after:
        yield f"Tests share this fixture. Its teardown failed after {example.result.after[0]}."
    if example.result.subtest:
        yield f"The example fails in the subtest {example.result.subtest}."
    yield from islice(_other_failures(example, matrix), _MOST_OTHER_FAILURES)


def _other_failures(example: Member, matrix: ResultMatrix) -> Iterator[str]:
    """One sentence for each other way in which the example fails, on each backend."""
    test = example.finding.test
    for name, backend in matrix.backends.items():
        ways: dict[tuple[str, str], tuple[str, Symptom]] = {}
        for each in backend.failures[test].failures if test in backend.failures else ():
            failure = example.failure if each is example.result else symptom_of(test, each)
            part = each.subtest or {"teardown": "its teardown"}.get(each.phase, "another way")
            ways.setdefault((failure.way, failure.gist), (part, failure))
        own = (example.failure.way, example.failure.gist)
        also = ""
        if name in example.finding.backends and own in ways:
            also = "also "
            del ways[own]
        for part, failure in ways.values():
            what = without_tolerance(failure.detail) or failure.diagnosis
            yield f"On {name} the example {also}fails in {part}: {what}"

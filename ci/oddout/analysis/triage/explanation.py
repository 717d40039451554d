"""Explains one cause: its verdict, operation or diagnosis, condition, example and caveats."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import get_args

from msgspec.structs import replace

from oddout.analysis.error_lines import get_message_location
from oddout.analysis.model import BackendResults, Cause, Located, Result, Verdict
from oddout.analysis.triage import notes
from oddout.analysis.triage.advice import (
    LABELS,
    get_known_failure_advice,
    get_operation_advice,
    get_symptom_advice,
    get_trial_assignment,
)
from oddout.analysis.triage.cause_conditions import PassingCases, condition_of
from oddout.analysis.triage.matrix import ResultMatrix
from oddout.analysis.triage.members import Member
from oddout.analysis.triage.operations import best_account, operations_behind
from oddout.analysis.triage.rerun import rerun_command, trial_command
from oddout.analysis.triage.source_lines import collect_source_lines
from oddout.analysis.triage.symptoms import statement_of, symptom_of
from oddout.analysis.triage.tolerances import tolerance_for, without_tolerance
from oddout.analysis.triage.verdicts import passes_on
from oddout.core.diagnosis_rules import Diagnosis
from oddout.core.test_ids import short_name
from oddout.core.text import shorten
from oddout.core.tracebacks import places_in
from oddout.formats.operations import SourceLine

URGENCY: tuple[Verdict, ...] = get_args(Verdict)
_MAX_FRAMES = 6
_AMOUNT = re.compile(r"[0-9]{1,18}")
_LESS_PRECISE: dict[str, Diagnosis] = {"imprecise": "reduced-precision", "rounding": "rounding"}


def explain(
    id_: str,
    family: str,
    members: list[Member],
    matrix: ResultMatrix,
    passing: PassingCases,
    run: str,
) -> Cause:
    new = [member for member in members if not member.finding.known]
    backends = members[0].finding.backends
    failing = [matrix.backends[name] for name in backends]
    verdict = min({member.finding.verdict for member in new or members}, key=URGENCY.index)
    diagnosis = _commonest([member.failure.diagnosis for member in new or members])
    example = _smallest([m for m in new or members if m.failure.diagnosis == diagnosis])
    doubt = example.finding.doubt if verdict == "inconclusive" else ""
    functions = len({member.function for member in members})
    passes = _passes(members, failing, matrix)
    condition = condition_of(members, matrix, passing)
    tolerance = tolerance_for(_details(members, failing))
    ids = set(operations_behind(example.finding.test, matrix.backends.values()).values())
    tests = tuple(member.finding.test for member in members)
    operation: Located | None = None
    source_lines: tuple[SourceLine, ...] = ()
    if len(ids) == 1:
        results = [example.backend.results[member.finding.test] for member in members]
        operation = best_account(results, example.backend)
        if operation.permitted and not all(result.confirmed[0].permitted for result in results):
            operation = replace(operation, permitted="")  # it is a bug in some of the tests
        diagnosis = _LESS_PRECISE.get(operation.severity, diagnosis)
        title = explanation = operation.title
        source_lines = collect_source_lines(operation.id, tests, failing)
        next_step = get_operation_advice(operation, verdict, example)
        of_search = notes.on_the_operation(members, example, failing)
    else:
        explanation = without_tolerance(example.failure.detail) or LABELS[diagnosis]
        subject = short_name(example.function) if functions == 1 else f"{functions} tests"
        summary = explanation if example.failure.gist else LABELS[diagnosis]
        title = f"{shorten(subject, 60)}: {shorten(summary, 100)}"
        next_step = get_symptom_advice(diagnosis, verdict, explanation, doubt, example)
        of_search = notes.on_the_search(example, matrix)
    shows_it = example.result.after[:1] or (*example.result.set_up_by, example.finding.test)
    to_try = operation.workaround if operation else get_trial_assignment(diagnosis, example)
    return Cause(
        id_,
        verdict,
        backends,
        passes,
        tests,
        title=shorten(title, 200),
        diagnosis=diagnosis,
        explanation=f"{explanation}; {tolerance} would pass" if tolerance else explanation,
        advice=f"{get_known_failure_advice(members, id_)} {next_step}".strip(),
        example=example.finding.test,
        message=example.result.message or example.result.text,
        command=rerun_command(shows_it, example.backend, run),
        trial_command=trial_command(to_try, shows_it, example.backend, run),
        after={
            member.finding.test: earlier
            for member in members
            if (earlier := member.result.after or member.result.set_up_by)
        },
        condition=condition,
        evidence=(operation and operation.bundle) or example.result.evidence,
        known=not new,
        reason="; ".join(dict.fromkeys(m.finding.reason for m in members if m.finding.known)),
        notes=(
            *of_search,
            *notes.also_differs(example),
            *notes.on_versions(operation, example, [matrix.backends[name] for name in passes]),
            *notes.on_the_cases(members, example, matrix),
            *notes.left_aside(members, condition, matrix),
        ),
        family=family,
        doubt=doubt,
        operation=operation,
        source_lines=source_lines,
        functions=functions,
        tolerance=tolerance,
        failing_line=_failing_line(example.result),
        traceback=example.result.text,
        families_by_symptom=frozenset(member.family_by_symptom for member in members),
    )


def _passes(
    members: list[Member], failing: list[BackendResults], matrix: ResultMatrix
) -> tuple[str, ...]:
    passes: set[str] = set()
    for member in members:
        passes.update(member.finding.part_passes_on)
        if len(passes) + len(failing) < len(matrix.backends):
            passes.update(passes_on(member.finding.test, failing, matrix))
    return tuple(sorted(passes))


def _details(members: list[Member], failing: list[BackendResults]) -> Iterator[str]:
    """Of every failure of the members' tests, on every backend."""
    for member in members:
        test = member.finding.test
        for failure in (each for backend in failing for each in backend.results[test].failures):
            yield (member.failure if failure is member.result else symptom_of(test, failure)).detail


def _failing_line(result: Result) -> str:
    """Such as "test_a.py:12 → checks.py:4: check(x) / assert x > 0"."""
    statement = "" if result.kind else statement_of(result)
    location = get_message_location(result.message)
    frames = list(dict.fromkeys(places_in(result.text)))
    if len(frames) > _MAX_FRAMES:  # the test's line and the innermost ones matter most
        frames = [frames[0], "…", *frames[1 - _MAX_FRAMES :]]
    places = " → ".join(frames)
    return f"{places}: {statement}" if places and statement else statement or location


def _commonest(diagnoses: list[Diagnosis]) -> Diagnosis:
    """Tiny cases cannot show a pattern, so their plain "wrong-values" counts for less."""
    counts = Counter(diagnoses)
    return max(counts, key=lambda found: counts[found] / (3 if found == "wrong-values" else 1))


@lru_cache(maxsize=4096)  # test functions share their grids
def _size_of(case: str) -> float:
    return math.prod(float(number) or 1 for number in _AMOUNT.findall(case))


def _smallest(members: list[Member]) -> Member:
    """The case with the smallest numbers in its parameters, of those that most is known of."""

    def size(member: Member) -> tuple[bool, float]:
        case = str(member.result.parameters or member.finding.test[len(member.function) :])
        return member.result.outcome == "flaky", _size_of(case)

    members = [member for member in members if member.result.was_searched] or members
    return min([member for member in members if member.result.evidence] or members, key=size)

"""Which of a test's failures an entry covers."""

import math
from collections.abc import Sequence

from oddout.analysis.known.file import KnownFailure
from oddout.analysis.known.operation_bounds import find_violation
from oddout.analysis.known.reasons import is_same_sort, was_read_otherwise
from oddout.analysis.model import Located, Result
from oddout.analysis.triage.matrix import is_module
from oddout.analysis.triage.symptoms import (
    Symptom,
    statement_of,
    symptom_of,
    way_of,
    without_particulars,
)
from oddout.core.patterns import fits
from oddout.core.test_ids import dotted
from oddout.core.tracebacks import error_in, same_statement
from oddout.formats.junit import TOO_MANY

# An entry that does not say how its tests fail is never taken to mean one of these.
_GRAVE = frozenset({"crash", "hang", "out-of-memory", "broken-environment"})
_PATTERNS_OF_VALUES = frozenset({"conjugated", "transposed", "scaled", "partly-wrong"})


def covering(
    entries: Sequence[KnownFailure], test: str, result: Result
) -> list[KnownFailure | None]:
    """For each of the result's failures, the entry that covers it."""
    failures = [(each, symptom_of(test, each)) for each in result.failures]
    found = [_by_operation(entries, test, *pair) for pair in failures]
    entries = [entry for entry in entries if not entry.operation]
    for entry in sorted(entries, key=lambda entry: (_is_vague(entry), not entry.diagnosis)):
        fitting = [
            at for at, pair in enumerate(failures) if not found[at] and _covers(entry, test, *pair)
        ]
        if fitting[1:] and _is_vague(entry):  # it was written for one failure, so take the first
            first = _sort(*failures[fitting[0]])
            fitting = [at for at in fitting if _sort(*failures[at]) == first]
        for at in fitting:
            found[at] = entry
    return found


def list_confirmed(result: Result) -> list[Located]:
    """Return each faulty call that was confirmed in `result` itself, and not in a similar test."""
    if result.joined or result.kind:
        return []
    return [operation for operation in result.operations if operation.confirmed]


def _by_operation(
    entries: Sequence[KnownFailure], test: str, result: Result, failure: Symptom
) -> KnownFailure | None:
    """A failure that needs several calls corrected is known only if each of them is."""
    candidates = [e for e in entries if e.operation and _covers(e, test, result, failure)]
    covers = [
        next((e for e in candidates if e.is_about(call) and not find_violation(e, call)), None)
        for call in list_confirmed(result)
    ]
    return covers[-1] if covers and all(covers) else None


def _is_vague(entry: KnownFailure) -> bool:
    return not (entry.message or entry.is_exact or entry.skip)


def _sort(result: Result, failure: Symptom) -> tuple[str, ...]:
    return failure.way, failure.gist, result.phase or "call", statement_of(result)


def phase_of(test: str, result: Result) -> str:
    return "collect" if is_module(test, result) else result.phase or "call"


def _covers(entry: KnownFailure, test: str, result: Result, failure: Symptom) -> bool:
    return (
        _is_the_place(entry, test, result, failure)
        and _is_the_diagnosis(entry, failure)
        and _has_the_message(entry, result, failure)
        # A size that was not measured is within no limit.
        and (math.inf if failure.error is None else failure.error) <= entry.max_error
        and (1.0 if failure.share is None else failure.share) <= entry.max_share
    )


def _is_the_place(entry: KnownFailure, test: str, result: Result, failure: Symptom) -> bool:
    phase = phase_of(test, result)
    if entry.phase and entry.phase != phase:
        return False
    if phase == "collect" and not entry.phase:
        # A file's name also stands for its tests, so the entry must describe this very failure.
        names = [dotted(pattern) for pattern in entry.tests]
        is_named = any(f".{dotted(test)}".endswith(f".{name}") for name in names)
        says_so = entry.message or entry.diagnosis in _GRAVE or entry.reason == failure.detail
        if not (is_named and says_so):
            return False
    if entry.subtests and not any(fits(pattern, result.subtest) for pattern in entry.subtests):
        return False
    statement = statement_of(result) if entry.statement else ""
    return not entry.statement or any(same_statement(one, statement) for one in entry.statement)


def _is_the_diagnosis(entry: KnownFailure, failure: Symptom) -> bool:
    if not entry.diagnosis:
        return (
            bool(entry.message or entry.operation) or entry.skip or failure.diagnosis not in _GRAVE
        )
    if way_of(entry.diagnosis) != failure.way:
        return not entry.is_exact and was_read_otherwise(entry, failure)
    if entry.diagnosis in _PATTERNS_OF_VALUES and entry.diagnosis != failure.diagnosis:
        return failure.compares and failure.error != math.inf  # no other assertion, nor a shape
    return entry.is_exact or bool(entry.message) or is_same_sort(entry.reason, failure)


def _has_the_message(entry: KnownFailure, result: Result, failure: Symptom) -> bool:
    if not entry.message:
        return result.message != TOO_MANY
    if entry.message in failure.gist or without_particulars(entry.message) in failure.gist:
        return True
    # Where a file gives no message, the result has its text for one.
    said = "" if result.message == result.text else result.message
    return entry.message in said or entry.message in error_in(result.text)

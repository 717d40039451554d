"""Writes the entries that record a cause as known."""

import math
import tomllib
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import tomlkit

from oddout.analysis.known.coverage import list_confirmed, phase_of
from oddout.analysis.known.file import SCHEMA, TABLE
from oddout.analysis.known.operation_bounds import (
    OperationBounds,
    compute_bounds,
    get_dtypes,
    get_effect,
)
from oddout.analysis.known.pattern_index import PatternIndex
from oddout.analysis.known.reasons import ERROR_MARGIN, SHARE_MARGIN
from oddout.analysis.model import BackendResults, Cause, Finding, Located, Result, Triage
from oddout.analysis.triage.parameters import id_values
from oddout.analysis.triage.symptoms import Symptom, statement_of, symptom_of, way_of
from oddout.analysis.triage.tolerances import without_tolerance
from oddout.core.errors import UsageError
from oddout.core.files import write_atomically
from oddout.core.test_ids import is_generated, without_parameters
from oddout.core.text import printable
from oddout.formats.operations import number_class, severity_class

HEADER = f"""\
# Failures that are understood. They still run, fail no job, and are reported once they pass.
schema = {SCHEMA}
"""


_Indexes = Mapping[str, PatternIndex]  # by backend name


class _Seen(NamedTuple):
    """One failure of a test."""

    backend: str
    test: str
    result: Result
    failure: Symptom


class _Sort(NamedTuple):
    """What the failures of one entry have in common."""

    diagnosis: str
    message: str
    phase: str
    statement: str  # "*" for an error that is one cause wherever it is raised
    is_measured: tuple[bool, bool]  # whether the error and the share are known
    subtests: tuple[str, ...] = ()


def new_entries(
    triage: Triage,
    ids: Collection[str] = (),
    backends: Collection[str] = (),
    *,
    reason: str = "",
    link: str = "",
    skip: bool = False,
) -> list[str]:
    """Entries for the failures that are not yet known: all, or of some causes and backends."""
    new: dict[str | None, list[_Seen]] = {}
    for finding in triage.findings:
        if finding.new_on and (not ids or finding.cause in ids):
            seen = _seen(finding, triage, of_its_cause=bool(ids))
            chosen = [each for each in seen if not backends or each.backend in backends]
            new.setdefault(finding.cause, []).extend(chosen)
    notes = {"reason": reason, "link": link, "skip": skip}
    indexes = _build_indexes(triage)
    return [_entries(c, new[c.id], indexes, notes) for c in triage.causes if new.get(c.id)]


def entry_for(cause: Cause, triage: Triage) -> str:
    """TOML to paste into known-failures.toml: it covers the cause's failures, and no other."""
    findings = [finding for finding in triage.findings if finding.cause == cause.id]
    seen = [each for finding in findings for each in _seen(finding, triage, of_its_cause=True)]
    return _entries(cause, seen, _build_indexes(triage), {})


def _build_indexes(triage: Triage) -> _Indexes:
    return {backend.name: PatternIndex(backend) for backend in triage.backends}


def _seen(finding: Finding, triage: Triage, *, of_its_cause: bool) -> list[_Seen]:
    """The finding's new failures, or all if none is new. A test may fail for other causes too."""
    test, backends = finding.test, {backend.name: backend for backend in triage.backends}
    places = finding.new_failures(backends) or [(name, 0) for name in finding.backends]
    seen = {}
    for name, at in [*places, *filter(None, [finding.shown])]:
        result = backends[name].results[test].failures[at]
        seen[name, at] = _Seen(name, test, result, symptom_of(test, result))
    if not (of_its_cause and finding.shown):
        return list(seen.values())
    shown = seen[finding.shown].failure
    alike = [s for s in seen.values() if (s.failure.way, s.failure.gist) == (shown.way, shown.gist)]
    return alike + [s for s in seen.values() if all(s.backend != each.backend for each in alike)]


def _entries(
    cause: Cause, seen: list[_Seen], indexes: _Indexes, notes: Mapping[str, object]
) -> str:
    # A skipped test shows no operation, and an error is known by its message.
    if not cause.operation or cause.operation.severity == "error" or notes.get("skip"):
        return "\n".join(_write_test_entries(cause, seen, indexes, notes))
    # No operation entry covers a failure that was only joined to the cause.
    confirmed = [failure for failure in seen if list_confirmed(failure.result)]
    unconfirmed = [failure for failure in seen if not list_confirmed(failure.result)]
    return "\n".join(
        _write_operation_entries(cause.operation, confirmed, notes)
        + _write_test_entries(cause, unconfirmed, indexes, notes)
    )


def _write_test_entries(
    cause: Cause, seen: list[_Seen], indexes: _Indexes, notes: Mapping[str, object]
) -> list[str]:
    by_test: dict[tuple[str, str, _Sort], list[_Seen]] = {}
    for each in seen:
        by_test.setdefault((each.backend, each.test, _sort_of(each, cause)), []).append(each)
    by_backend: dict[tuple[str, _Sort], list[_Seen]] = {}
    for (name, _, sort), group in by_test.items():
        subtests = [_typable(each.result.subtest) for each in group]
        sort = sort._replace(subtests=tuple(dict.fromkeys(subtests)) if all(subtests) else ())
        by_backend.setdefault((name, sort), []).extend(group)
    tables: dict[tuple[_Sort, tuple[str, ...]], list[_Seen]] = {}  # backends may share an entry
    for (name, sort), group in by_backend.items():
        patterns = _patterns([*dict.fromkeys(each.test for each in group)], indexes[name].backend)
        if is_generated(group[0].test) and sort.message and not notes.get("skip"):
            patterns = [without_parameters(group[0].test)]  # the next seed has other programs
        tables.setdefault((sort, tuple(patterns)), []).extend(group)
    return [
        _entry(
            sort, patterns, _list_unintended_matches(patterns, group, indexes), group, cause, notes
        )
        for (sort, patterns), group in tables.items()
    ]


def _list_unintended_matches(
    patterns: Sequence[str], seen: list[_Seen], indexes: _Indexes
) -> list[str]:
    """Return the other tests that `patterns` match, as when an id has `*` or ends another id."""
    if is_generated(seen[0].test):
        return []
    matched = {
        test
        for name in {failure.backend for failure in seen}
        for pattern in patterns
        for test in indexes[name].matching(pattern)
    }
    return sorted(filter(str.isprintable, matched - {failure.test for failure in seen}))


def _write_operation_entries(
    main: Located, seen: list[_Seen], notes: Mapping[str, object]
) -> list[str]:
    """Return entries for the cause's operation, and for any other that some tests also need.

    Each combination of backend, dtypes and effect is bounded by its own cases. Backends with
    equal bounds share an entry.
    """
    calls: dict[tuple[str, str, tuple[str, ...], str], list[Located]] = {}
    tests: dict[str, set[str]] = {}  # by operation id
    with_threshold = {main.id} if main.limit else set()
    for failure in seen:
        for call in list_confirmed(failure.result):
            key = (call.id, failure.backend, get_dtypes(call.operands), get_effect(call.summary))
            calls.setdefault(key, []).append(call)
            tests.setdefault(call.id, set()).add(failure.test)
            if call.limit:
                with_threshold.add(call.id)
    merged: dict[tuple[str, OperationBounds], tuple[Located, list[str]]] = {}
    for (operation_id, backend, _, _), group in calls.items():
        bounds = compute_bounds(group, has_threshold=operation_id in with_threshold)
        merged.setdefault((operation_id, bounds), (group[0], []))[1].append(backend)
    tables = []
    for (operation_id, bounds), (example, backends) in merged.items():
        # Another operation is another cause, so it is accepted only in these tests.
        patterns = sorted(map(_typable, tests[operation_id])) if operation_id != main.id else []
        if all(map(is_generated, tests[operation_id])):  # a suite's passes do not show it fixed
            patterns = [without_parameters(min(tests[operation_id]))]
        values = {
            "operation": " + ".join(dict.fromkeys(example.primitives)),
            "severity": severity_class(example.severity),
            "numbers": number_class(list(example.operands)),
            **bounds._asdict(),
            "dtypes": _one_or_list(bounds.dtypes, multiline=False),
            "effect": _one_or_list(bounds.effect),
            "tests": _one_or_list(patterns),
            "backend": _one_or_list(backends, multiline=False),
            "reason": example.title,
        }
        tables.append(_table(values, notes))
    return tables


def _table(values: dict[str, object], notes: Mapping[str, object]) -> str:
    values |= {key: value for key, value in notes.items() if value}
    return f"[[{TABLE}]]\n{tomlkit.dumps({key: value for key, value in values.items() if value})}"


def _sort_of(seen: _Seen, cause: Cause) -> _Sort:
    failure, statement = seen.failure, statement_of(seen.result)
    is_like_cause = failure.way == way_of(cause.diagnosis) and failure.compares
    diagnosis = cause.diagnosis if is_like_cause and failure.error != math.inf else failure.way
    phase = phase_of(seen.test, seen.result)
    # A crash has no statement, and an import fails in whichever line comes first.
    if seen.result.kind or statement != printable(statement):
        statement = ""
    return _Sort(
        diagnosis,
        failure.gist,
        "" if statement and phase == "call" else phase,
        "*" if statement and failure.spreads else statement,
        (failure.error is not None, failure.share is not None),
    )


def _entry(
    sort: _Sort,
    patterns: Sequence[str],
    excluded: Sequence[str],
    seen: list[_Seen],
    cause: Cause,
    notes: Mapping[str, object],
) -> str:
    statements = [statement_of(each.result) for each in seen] if sort.statement else []
    failures = [each.failure for each in seen]
    explanations = [without_tolerance(failure.detail) for failure in failures]
    is_explained = cause.explanation.startswith(tuple(explanations))
    error = _bound([failure.error for failure in failures], ERROR_MARGIN)
    share = _bound([failure.share for failure in failures], SHARE_MARGIN)
    values = {
        "tests": tomlkit.item(list(patterns)).multiline(len(patterns) > 1),
        "exclude": _one_or_list(excluded),
        "backend": _one_or_list([each.backend for each in seen], multiline=False),
        "diagnosis": sort.diagnosis,
        "message": sort.message,
        "phase": sort.phase,
        "statement": _one_or_list(statements),
        "subtests": _one_or_list(sort.subtests),
        "max_error": error if error < math.inf else None,
        # How many rounding errors pass a tolerance is a matter of chance.
        "max_share": share if share < 1 and way_of(sort.diagnosis) != "rounding" else None,
        "reason": printable(cause.explanation if is_explained else explanations[0]),
    }
    return _table(values, notes)


def _bound(sizes: list[float | None], margin: float) -> float:
    known = [size for size in sizes if size is not None]
    return float(f"{margin * max(known, default=math.inf):.2g}")


def _one_or_list(values: Iterable[str], *, multiline: bool = True) -> object:
    distinct = list(dict.fromkeys(values))
    return tomlkit.item(distinct).multiline(multiline) if distinct[1:] else "".join(distinct)


def _patterns(tests: Sequence[str], backend: BackendResults) -> list[str]:
    """Few patterns that match these tests and none of the backend's others."""
    chosen = set(tests)
    families: dict[str, list[str]] = {}
    for test in tests:
        families.setdefault(without_parameters(test), []).append(test)
    # Without all of a function's cases, there is no telling what a star would hide.
    if not backend.ran_every_case:
        return [_typable(test) for test in tests]
    patterns = []
    for function, cases in families.items():
        others = [id_values(test) for test in backend.parametrized[function] if test not in chosen]
        patterns += _starred(function, cases, others) if others else [function]
    return [_typable(pattern) for pattern in patterns]


def _starred(function: str, cases: list[str], others: list[list[str]]) -> list[str]:
    """Stars in place of the values that make no difference."""
    rows = [id_values(case) for case in cases]
    width = len(rows[0])
    spelled = [f"{function}[{'-'.join(row)}]" for row in rows]
    # With as many dashes in every id, a star cannot reach into its neighbours.
    dashes = {"-".join(row).count("-") for row in rows + others}
    if spelled != cases or dashes != {width - 1} or {len(row) for row in rows + others} != {width}:
        return cases
    for at in sorted(range(width), key=lambda at: -len({row[at] for row in rows})):
        wider, wider_others = ([[*r[:at], "*", *r[at + 1 :]] for r in rs] for rs in (rows, others))
        varies = len({row[at] for row in rows}) > 1
        if varies and set(map(tuple, wider)).isdisjoint(map(tuple, wider_others)):
            rows, others = wider, wider_others
    return list(dict.fromkeys(f"{function}[{'-'.join(row)}]" for row in rows))


def _typable(pattern: str) -> str:
    return "".join(mark if mark.isprintable() else "*" for mark in pattern)


def append_entries(path: Path, entries: Iterable[str]) -> None:
    """Add to the end of the file, leaving every byte of what it holds as it is."""
    old = path.read_bytes().decode() if path.exists() else HEADER
    added = "".join(f"\n{entry}" for entry in entries)
    if old and not old.endswith("\n"):
        added = "\n" + added
    content = old + (added.replace("\n", "\r\n") if "\r\n" in old else added)
    try:
        tomllib.loads(content.removeprefix("\ufeff"))
    except tomllib.TOMLDecodeError:
        raise UsageError(
            f"Entries cannot be added to {path}, which lists its failures inline.",
            f"Start each entry with [[{TABLE}]].",
        ) from None
    write_atomically(path.resolve(), content)

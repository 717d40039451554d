"""Groups failing tests by what went wrong, under ids that last from run to run."""

import sys
from collections.abc import Sequence
from functools import lru_cache

from msgspec.structs import replace

from oddout.analysis.forking import MANY_FINDINGS, forked_map
from oddout.analysis.model import BackendResults, Cause, Finding, Result
from oddout.analysis.triage.cause_conditions import PassingCases
from oddout.analysis.triage.explanation import URGENCY, explain
from oddout.analysis.triage.matrix import ResultMatrix
from oddout.analysis.triage.members import Member
from oddout.analysis.triage.operations import operations_behind
from oddout.analysis.triage.symptoms import Symptom, symptom_of
from oddout.core.digest import text_digest
from oddout.core.test_ids import dotted, function_of


def find_causes(
    findings: Sequence[Finding], matrix: ResultMatrix, run: str
) -> tuple[list[Cause], list[Finding]]:
    """The causes, most urgent first, and the findings with their causes' ids."""
    groups: dict[tuple[str, tuple[str, ...]], list[Member]] = {}  # by family and backends
    located = set()  # the families that follow operations
    is_large = len(findings) >= MANY_FINDINGS
    shown = [_shown(finding, matrix) for finding in findings]
    readings = forked_map(lambda each: _read(*each, matrix), shown, is_large=is_large)
    for (finding, backend, result), reading in zip(shown, readings, strict=True):
        function, symptom, by_symptom, by_operation = reading
        if by_operation:
            located.add(by_operation)
        member = Member(finding, function, backend, result, Symptom._make(symptom), by_symptom)
        groups.setdefault((by_operation or by_symptom, finding.backends), []).append(member)

    unexplained, explained = [], []
    passing = PassingCases(matrix)
    named = set()
    for family, backends in sorted(groups, key=lambda key: (-len(groups[key]), key)):
        # An operation on another backend is another fault. Otherwise a family's largest cause has
        # the family's id, which holds no verdict, backend or case, and so outlives changes in them.
        id_ = _digest(family, *backends) if family in located or family in named else family
        named.add(family)
        members = groups[family, backends]
        unexplained.append((id_, family, members))
        explained += [replace(member.finding, cause=id_) for member in members]
    # The causes of one test function share their passing cases, so keep them together.
    unexplained.sort(key=lambda each: each[2][0].finding.test)
    causes = forked_map(
        lambda each: explain(*each, matrix, passing, run), unexplained, is_large=is_large
    )
    causes.sort(key=lambda c: (c.known, URGENCY.index(c.verdict), -len(c.tests), c.id))
    rank = {cause.id: position for position, cause in enumerate(causes)}
    return causes, sorted(explained, key=lambda finding: rank[finding.cause or ""])


def _shown(finding: Finding, matrix: ResultMatrix) -> tuple[Finding, BackendResults, Result]:
    name, at = finding.shown or ((finding.new_on or finding.backends)[0], 0)
    backend = matrix.backends[name]
    return finding, backend, backend.failures[finding.test].failures[at]


def _read(
    finding: Finding, backend: BackendResults, result: Result, matrix: ResultMatrix
) -> tuple[str, tuple[object, ...], str, str]:
    """Its function, its symptom, and its families by that and by operation. Quick to pickle."""
    symptom = symptom_of(finding.test, result)
    function = sys.intern(function_of(finding.test, matrix.numbered))
    owner = f"<fixture {result.fixture}>" if result.fixture else function
    by_symptom = _family("" if symptom.spreads else owner, symptom.way, symptom.family_gist)
    return function, tuple(symptom), by_symptom, _family_by_operation(finding.test, backend, matrix)


def _family_by_operation(test: str, backend: BackendResults, matrix: ResultMatrix) -> str:
    if not (whole := backend.failures[test]).operations:
        return ""
    # Many groups of operations can end in one error of the backend's, which says what it is.
    if any(each.severity == "error" for each in whole.confirmed):
        return ""
    distinct = list(dict.fromkeys(operations_behind(test, matrix.backends.values()).values()))
    return _digest(*distinct) if distinct[1:] else "".join(distinct)


@lru_cache(maxsize=4096)
def _family(function: str, way: str, gist: str) -> str:
    return _digest(dotted(function), way, gist)


def _digest(*parts: str) -> str:
    return text_digest("\0".join(parts), 8)

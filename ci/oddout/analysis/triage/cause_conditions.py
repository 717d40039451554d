"""Chooses the cases and parameters among which a cause's condition is sought."""

from collections import Counter
from itertools import product

from msgspec.structs import replace

from oddout.analysis.model import Condition
from oddout.analysis.triage.clauses import Case, Cases
from oddout.analysis.triage.conditions import find_condition
from oddout.analysis.triage.matrix import ResultMatrix
from oddout.analysis.triage.members import Member
from oddout.analysis.triage.parameters import parameters_of
from oddout.core.test_ids import is_generated

_MOST_FUNCTIONS = 50
_MOST_CASES_FOR_A_LONE_ONE = 48


class PassingCases:
    """The cases of test functions that pass on any of some backends, tabulated once."""

    def __init__(self, matrix: ResultMatrix) -> None:
        self._matrix = matrix
        self._tables: dict[tuple[frozenset[str], tuple[str, ...]], Cases] = {}
        self._cases: dict[tuple[str, str], dict[str, Case]] = {}

    def of(self, functions: frozenset[str], backends: tuple[str, ...]) -> Cases:
        if (functions, backends) not in self._tables:
            cases: dict[str, Case] = {}
            for name, function in product(backends, functions):
                cases |= self._on(name, function)
            self._tables[functions, backends] = Cases(list(cases.values()))
        return self._tables[functions, backends]

    def _on(self, backend: str, function: str) -> dict[str, Case]:
        if (backend, function) not in self._cases:
            results = self._matrix.backends[backend].results
            self._cases[backend, function] = {
                test: parameters_of(test, result)
                for test in self._matrix.cases[function]
                if (result := results.get(test)) and result.outcome == "passed"
            }
        return self._cases[backend, function]


def condition_of(
    members: list[Member], matrix: ResultMatrix, passing: PassingCases
) -> Condition | None:
    functions = frozenset(member.function for member in members)
    if len(functions) > _MOST_FUNCTIONS or is_generated(members[0].finding.test):
        return None
    if len(members) == 1 and len(matrix.cases[members[0].function]) > _MOST_CASES_FOR_A_LONE_ONE:
        return None  # a rule would only spell out that case's id, or be a coincidence
    cases = [(m.function, parameters_of(m.finding.test, m.result)) for m in members]
    failing: list[Case] = [case for _, case in cases]
    if len(functions) > 1:
        # Only a name means the same in each function. The rule is for those with the commonest.
        names = Counter(name for case in failing for name in case if not name.isdecimal())
        commonest = max(names, key=names.__getitem__, default=None)
        cases = [(function, case) for function, case in cases if commonest in case]
        functions = frozenset(function for function, _ in cases)
        shared = [name for name in names if all(name in case for _, case in cases)]
        failing = [{name: case[name] for name in shared} for _, case in cases]
    left_out = len(members) - len(failing)
    if left_out > len(failing) or not any(failing):
        return None
    found = find_condition(failing, passing.of(functions, members[0].finding.backends))
    if not (found and left_out):
        return found
    sentence = f"{found.sentence}; this leaves aside {left_out} with other parameters or none"
    return replace(found, sentence=sentence, exact=False) if found.when else None

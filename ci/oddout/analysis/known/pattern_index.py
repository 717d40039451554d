"""Finds the tests of a backend that a pattern of a known failure matches."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from oddout.analysis.known.file import whole_file
from oddout.analysis.model import BackendResults
from oddout.core.patterns import matches
from oddout.core.test_ids import dotted

_SEPARATOR = re.compile(r"\.py\b|[*/:.]")


class PatternIndex:
    """Finds a pattern's tests without trying it on each of a hundred thousand."""

    def __init__(self, backend: BackendResults) -> None:
        self.backend = backend

    def matching(self, pattern: str) -> list[str]:
        function, bracket, case = pattern.partition("[")
        if "*" in function or function.endswith(".py"):
            candidates: Iterable[str] = self.backend.results
        elif bracket and "*" not in case:
            candidates = self._by_ending.get(_last_name(function) + bracket + case, [])
        else:
            candidates = self._by_name.get(_last_name(function), [])
        for word in _SEPARATOR.split(pattern):
            candidates = [test for test in candidates if word in test]
        # Plain JUnit has no file names, so the dotted spellings are compared too.
        spellings = {dotted(pattern), dotted(whole_file(pattern))}
        return [
            test
            for test in candidates
            if matches(pattern, test) or any(matches(one, dotted(test)) for one in spellings)
        ]

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        tests = defaultdict(list)
        for function, cases in self.backend.parametrized.items():
            tests[_last_name(function)].extend(cases)
        return tests

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        endings = defaultdict(list)
        for name, tests in self._by_name.items():
            for test in tests:
                endings[name + "".join(test.partition("[")[1:])].append(test)
        return endings


def _last_name(function: str) -> str:
    return _SEPARATOR.split(function.removesuffix(".py"))[-1]

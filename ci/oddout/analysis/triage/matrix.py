"""Every backend's results side by side, and which of them may be compared."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import chain

from oddout.analysis.fairness import why_unfair
from oddout.analysis.model import BackendResults, Result
from oddout.core.test_ids import dotted, function_of, numbered_functions, without_parameters
from oddout.formats.journal import Kind, Retry


class ResultMatrix:
    """Tests down, backends across. It answers whether a failure here passes there."""

    def __init__(self, backends: Sequence[BackendResults]) -> None:
        self.backends = {backend.name: backend for backend in backends}
        # Not a set: visiting tests in the order that they lie in memory is much quicker.
        self.tests = dict.fromkeys(chain.from_iterable(b.results for b in backends)).keys()
        self.numbered = numbered_functions(self.tests)
        self._unfair = {(a.name, b.name): why_unfair(a, b) for a in backends for b in backends}

    def why_unfair(self, test: str, failing: BackendResults, other: BackendResults) -> str:
        """Empty if the test's failure may be set against a pass on the other backend."""
        return self._unfair[failing.name, other.name] or failing.results[test].unfair

    @cached_property
    def cases(self) -> dict[str, list[str]]:
        """The tests of each test function."""
        cases = defaultdict(list)
        for test in self.tests:
            cases[function_of(test, self.numbered)].append(test)
        return cases

    @cached_property
    def failing_cases(self) -> dict[str, Counter[str]]:
        """How many cases of each test function fail, by backend."""
        return {
            name: Counter(function_of(test, self.numbered) for test in backend.failures)
            for name, backend in self.backends.items()
        }

    @cached_property
    def renumbered(self) -> dict[str, dict[str, int]]:
        """Numbered functions with more cases on one backend than another, and how many on each."""
        whole = [b for b in self.backends.values() if b.ran_every_case]
        differing = {}
        for function in self.numbered:
            numbers = [t for t in self.cases[function] if t[len(function) :].isdecimal()]
            ran = {b.name: [t for t in numbers if t in b.results] for b in whole}
            # By the highest number, since a file of one shard lacks some below it.
            counts = {
                name: 1 + max(int(test[len(function) :][:9]) for test in tests)
                for name, tests in ran.items()
                if tests
            }
            if len(set(counts.values())) > 1:
                differing[function] = counts
        return differing

    def same_case(self, test: str, one: BackendResults, other: BackendResults) -> bool:
        """False where one id stands for different parameters on the two backends."""
        ours, theirs = one.results[test].parameters, other.results[test].parameters
        if ours and theirs:
            return ours == theirs or dict(ours) == dict(theirs)
        if not self.renumbered:
            return True
        counts = self.renumbered.get(function_of(test, self.numbered), {})
        return len({counts[b.name] for b in (one, other) if b.name in counts}) < 2

    def passes(self, test: str, failing: BackendResults, other: BackendResults) -> bool:
        """Whether what fails on one backend passes on the other."""
        if (failure := failing.results[test]).phase == "teardown":
            if failure.after:
                return _fixture_passes(failure, other)
            # A traceback may not show that the fixture is shared, and fails after another test.
            if failing.producer != "oddout" and failure.message in self._teardowns[other.name]:
                return False
        if test in other.results and self.same_case(test, failing, other):
            return other.results[test].outcome == "passed"
        if (parameters := failing.results[test].parameters) and self.numbered:
            return (function_of(test, self.numbered), parameters) in self._passing_twins[other.name]
        if is_module(test, failing.results[test]):
            return dotted(test) in self._modules_that_pass[other.name]
        return test in other.passed_placeholders

    def uncollected(self, test: str, backend: BackendResults) -> Result | None:
        """The result of the module that failed or was skipped instead of this test."""
        if modules := self._uncollected[backend.name]:
            return next((modules[name] for name in _enclosing(test) if name in modules), None)
        return None

    @cached_property
    def _passing_twins(self) -> dict[str, set[tuple[str, tuple[tuple[str, str], ...]]]]:
        """The numbered cases that pass, by their parameters: the numbers may differ."""
        return {
            name: {
                (function, result.parameters)
                for function in self.numbered
                for test in self.cases[function]
                if (result := backend.results.get(test)) and result.outcome == "passed"
            }
            for name, backend in self.backends.items()
        }

    @cached_property
    def _teardowns(self) -> dict[str, set[str]]:
        """The messages of the teardowns that fail."""
        return {
            name: {
                failure.message
                for result in backend.failures.values()
                for failure in result.failures
                if failure.phase == "teardown"
            }
            for name, backend in self.backends.items()
        }

    @cached_property
    def _uncollected(self) -> dict[str, dict[str, Result]]:
        return {
            name: {dotted(t): r for t, r in backend.results.items() if is_module(t, r)}
            for name, backend in self.backends.items()
        }

    @cached_property
    def _modules_that_pass(self) -> dict[str, set[str]]:
        passing = {}
        for name, backend in self.backends.items():
            functions = {
                function_of(t) for t, r in backend.results.items() if r.outcome == "passed"
            }
            passing[name] = {module for function in functions for module in _enclosing(function)}
        return passing


def _fixture_passes(fixture: Result, other: BackendResults) -> bool:
    """Whether the other backend finished the fixture without a failure, after the same tests."""
    ran_all = other.ran_every_case
    if not (ran_all or fixture.retry == Retry.REPRODUCED):  # which shows that one test is enough
        return False
    # A worker that dies finishes no fixture.
    deaths = (Kind.CRASH, Kind.HANG, Kind.OUT_OF_MEMORY)
    if any(each.kind in deaths for result in other.failures.values() for each in result.failures):
        return False
    users = [other.results.get(test) for test in fixture.after[: None if ran_all else 1]]
    return any(result and result.outcome == "passed" for result in users)


def is_module(test: str, result: Result) -> bool:
    """A module that could not be collected, or crashed on import, stands in for its tests."""
    return result.kind == Kind.COLLECTION or (bool(result.kind) and "::" not in test)


def _enclosing(test: str) -> list[str]:
    parts = dotted(without_parameters(test)).split(".")
    return [".".join(parts[:length]) for length in range(len(parts), 0, -1)]

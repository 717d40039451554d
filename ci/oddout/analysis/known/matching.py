"""Sets findings against the known failures."""

from collections.abc import Iterator, Mapping
from typing import Literal

from msgspec.structs import replace

from oddout.analysis.known.coverage import covering, list_confirmed
from oddout.analysis.known.file import KnownFailure
from oddout.analysis.known.operation_bounds import find_violation, has_bounds
from oddout.analysis.known.pattern_index import PatternIndex
from oddout.analysis.known.reasons import could_be_the_case, describes_a_case
from oddout.analysis.model import BackendResults, Finding, Result
from oddout.analysis.triage.symptoms import symptom_of
from oddout.core.test_ids import dotted
from oddout.formats.triage import Fixed

_UNCONFIRMED = (
    "Not known on {backend}: an `operation` entry covers only failures in which that operation was "
    "confirmed, and this one was not analyzed. Run again to continue, or raise `locate-seconds`."
)


class KnownFailures:
    """The entries, matched to the tests of each backend."""

    def __init__(self, entries: list[KnownFailure], backends: Mapping[str, BackendResults]) -> None:
        self._backends = backends
        self._listed: dict[tuple[str, str], list[KnownFailure]] = {}  # by backend and test
        self._elsewhere: dict[
            tuple[str, str], KnownFailure
        ] = {}  # for other versions or architectures
        self._matched: dict[tuple[str, str], list[str]] = {}  # tests, by backend and pattern
        self._outgrown: set[tuple[str, KnownFailure]] = set()  # by backend
        self._backends_with_operations: set[str] = set()
        self._unbounded_operations: set[str] = set()  # of entries that covered a failure
        self._unseen: list[
            tuple[KnownFailure, BackendResults]
        ] = []  # operations that broke nothing
        for name, backend in backends.items():
            facts = backend.environment
            named = [entry for entry in entries if entry.names(name, facts.platform)]
            index = PatternIndex(backend)
            for entry in named:
                holds = entry.holds_for(facts.architectures, facts.jax)
                if entry.operation:
                    self._add_operation(entry, backend, index, holds)
                    continue
                for pattern in entry.tests:
                    tests = _list_matches(entry, pattern, index)
                    if not holds:
                        self._elsewhere.update(((name, test), entry) for test in tests)
                        continue
                    self._matched[name, pattern] = tests
                    for test in tests:
                        self._listed.setdefault((name, test), []).append(entry)
                if holds and describes_a_case(entry) and self._is_outgrown(entry, backend):
                    self._outgrown.add((name, entry))

    def _add_operation(
        self, entry: KnownFailure, backend: BackendResults, index: PatternIndex, holds: bool
    ) -> None:
        tests = {t for t, r in backend.failures.items() if any(map(entry.is_about, r.confirmed))}
        named = {test for pattern in entry.tests for test in _list_matches(entry, pattern, index)}
        if holds and not tests and (named or not entry.tests):
            self._unseen.append((entry, backend))
        if holds:
            self._backends_with_operations.add(backend.name)
        if entry.tests:
            tests &= named
        for test in tests:
            if holds:
                self._listed.setdefault((backend.name, test), []).append(entry)
            else:
                self._elsewhere[backend.name, test] = entry

    def _is_outgrown(self, entry: KnownFailure, backend: BackendResults) -> bool:
        """Whether all its tests ran, and none fails like the case that its reason describes."""
        matched = {pattern: self._matched[backend.name, pattern] for pattern in entry.tests}
        return all(_saw_all(backend, *pair) for pair in matched.items()) and not any(
            could_be_the_case(entry, symptom_of(test, failure))
            for tests in matched.values()
            for test in tests
            if test in backend.failures
            for failure in backend.failures[test].failures
        )

    def _entries_for(self, name: str, test: str) -> list[KnownFailure]:
        """A shared fixture may be listed under a test after which it fails."""
        backend = self._backends[name]
        return self._listed.get((name, test), []) + [
            entry
            for user in backend.results[test].after
            for entry in self._listed.get((name, user), [])
            if entry.message or user not in backend.failures
        ]

    def mark(self, finding: Finding) -> Finding:
        """Known if it is so on every backend where it fails. If not, `reason` may say why."""
        new_on, reasons, doubts = [], [], []
        covered: list[tuple[str, int]] = []
        not_known_because: Literal["", "unconfirmed", "outside-bounds"] = ""
        for name in finding.backends:
            listed = self._entries_for(name, finding.test)
            valid = [entry for entry in listed if (name, entry) not in self._outgrown]
            result = self._backends[name].results[finding.test]
            entries = covering(valid, finding.test, result) if valid else [None]
            self._unbounded_operations.update(
                entry.operation
                for entry in entries
                if entry and entry.operation and not has_bounds(entry)
            )
            if all(entries):
                reasons += [entry.why for entry in entries if entry]
                continue
            new_on.append(name)
            covered += [(name, at) for at, entry in enumerate(entries) if entry]
            if self._lacks_analysis(name, result, listed):
                doubts.append(_UNCONFIRMED.format(backend=name))
                not_known_because = not_known_because or "unconfirmed"
            elif violation := _describe_violation(result, listed):
                doubts.append(f"Known on {name}, but not for {violation}.")
                not_known_because = "outside-bounds"
            elif listed:
                doubts.append(f"Known on {name}, but now fails in another way: {listed[0].why}")
            elif entry := self._elsewhere.get((name, finding.test)):
                doubts.append(f"Known on {name} only for another JAX or architecture: {entry.why}")
        reason = "; ".join(dict.fromkeys(doubts if new_on else reasons))
        return replace(
            finding,
            known=not new_on,
            reason=reason,
            new_on=tuple(new_on),
            covered=tuple(covered),
            not_known_because=not_known_because,
        )

    def _lacks_analysis(self, name: str, result: Result, listed: list[KnownFailure]) -> bool:
        """Return True if an `operation` entry might cover `result`, had the locator reached it."""
        return (
            name in self._backends_with_operations
            and self._backends[name].producer == "oddout"
            and result.outcome == "failed"
            and not (result.was_searched or result.kind or result.after or result.last_program)
            and all(entry.operation for entry in listed)
        )

    def list_warnings(self) -> list[str]:
        """Return a warning for each unbounded entry that has covered a failure in `mark`."""
        return [
            f"The known failure for {operation} covers every dtype and size. To bound it, remove "
            'it and run `oddout accept`; to keep it, add dtypes = "*".'
            for operation in self._unbounded_operations
        ]

    def mark_skip(self, gap: Finding) -> Finding:
        listed = [self._listed.get((name, gap.test), []) for name in gap.backends]
        return replace(gap, known=all(any(entry.skip for entry in on) for on in listed))

    def fixed(self) -> Iterator[Fixed]:
        for entry, backend in self._unseen:
            # Any test that was left out, or that fails for a reason not found, may still show it.
            unexplained = [
                test
                for test, result in backend.failures.items()
                if not list_confirmed(result)
                if all(other.operation for other in self._listed.get((backend.name, test), []))
            ]
            if backend.ran_every_case and not (backend.pytest_args or unexplained):
                yield Fixed(entry.operation, backend.name, 0)
        for (name, pattern), tests in self._matched.items():
            backend = self._backends[name]
            outcomes = [backend.results[test].outcome for test in tests]
            if set(outcomes) == {"passed"} and _saw_all(backend, pattern, tests):
                fixtures = backend.failures.values()
                if not any(user in tests for fixture in fixtures for user in fixture.after):
                    yield Fixed(pattern, name, len(tests))


def _list_matches(entry: KnownFailure, pattern: str, index: PatternIndex) -> list[str]:
    excluded = set(map(dotted, entry.exclude))
    return [
        test for test in index.matching(pattern) if not excluded or dotted(test) not in excluded
    ]


def _describe_violation(result: Result, entries: list[KnownFailure]) -> str | None:
    """Describe a confirmed call that exceeds the bounds of every entry for its operation."""
    for call in list_confirmed(result):
        violations = [find_violation(entry, call) for entry in entries if entry.is_about(call)]
        if violations and all(violations):
            return f"this case: {call.title}, and {violations[0]}"
    return None


def _saw_all(backend: BackendResults, pattern: str, tests: list[str]) -> bool:
    """Where only some of a pattern's cases ran, those that matter may be among the others."""
    if backend.ran_every_case:
        return True
    is_one = "*" not in pattern and (pattern.endswith("]") or "[" not in "".join(tests))
    return is_one and bool(tests)

"""One run's results in the terms of a marker: for each backend, the keys of its tests."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

from oddout.analysis.history.origin import Origin, RunIdentity, identify_runs, state_of
from oddout.analysis.history.signatures import signatures_of
from oddout.analysis.model import BackendResults, Cause, Triage
from oddout.core.test_ids import is_generated, node_id
from oddout.publish.github.marker import Place, key_of, split


class Observation:
    """One backend's run of the suite, or of generated programs: these are followed apart."""

    def __init__(
        self,
        triage: Triage,
        backend: BackendResults,
        run: RunIdentity,
        *,
        generated: bool,
        whole: bool,
    ) -> None:
        self.backend, self.run, self.generated = backend, run, generated
        self.whole = whole  # all of the suite was asked for and ran, so absence means something
        self.architecture = backend.environment.architecture
        self.state = state_of(run, backend.environment.flat())
        self._triage = triage

    @cached_property
    def names(self) -> dict[bytes, str]:
        return {key_of(t): t for t in self.backend.results if is_generated(t) == self.generated}

    @cached_property
    def _keys(self) -> dict[str, set[bytes]]:
        by_outcome: dict[str, set[bytes]] = defaultdict(set)
        for key, test in self.names.items():
            by_outcome[self.backend.results[test].outcome].add(key)
        return by_outcome

    @property
    def passed(self) -> set[bytes]:
        return self._keys["passed"]

    @cached_property
    def failed(self) -> set[bytes]:
        return self._keys["failed"] | self._keys["flaky"]

    @cached_property
    def new(self) -> set[bytes]:
        """What fails here and is not a known failure."""
        findings = self._triage.findings
        return {key_of(f.test) for f in findings if self.backend.name in f.new_on} & self.failed

    @cached_property
    def _anywhere(self) -> set[bytes]:
        return {key_of(test) for backend in self._triage.backends for test in backend.results}

    @cached_property
    def _unloaded(self) -> tuple[str, ...]:
        """The files and folders whose tests are absent because they failed or skipped on import."""
        results = self.backend.results
        return tuple(t for t in results if "::" not in t and results[t].outcome != "passed")

    def gone(self, keys: set[bytes], selectors: Sequence[str]) -> set[bytes]:
        """Those of the tests that no longer exist. `selectors` say which files they were in."""
        absent = keys - self.names.keys() if self.whole else set()
        in_doubt = [s for s in selectors if s.startswith(self._unloaded)]
        if not absent or in_doubt or (self._unloaded and not selectors):
            return set()
        return absent - self._anywhere

    def has_any(self, selectors: Sequence[str]) -> bool:
        """Whether a test of these files or functions has a result."""
        return any(node_id(test).startswith(tuple(selectors)) for test in self.backend.parametrized)

    def working(self, place: Place, selectors: Sequence[str]) -> set[bytes]:
        """The place's files and fixtures that no longer fail, unless their tests were deleted."""
        if not place.stand_ins or (selectors and not self.has_any(selectors)):
            return set()
        return self.gone(set(split(place.stand_ins)), selectors)

    def failures_of(self, causes: Iterable[Cause]) -> set[bytes]:
        here = [cause for cause in causes if self.backend.name in cause.backends]
        return {key_of(test) for cause in here for test in cause.tests} & self.failed

    def ways_of(self, failures: Iterable[bytes]) -> set[bytes]:
        """The keys of these failing tests' signatures."""
        tests = map(self.names.__getitem__, failures)
        return {s.key for test in tests for s in signatures_of(test, self.backend.results[test])}

    def is_on(self, place: Place) -> bool:
        return (place.backend, place.architecture) == (self.backend.name, self.architecture)

    def is_at(self, place: Place) -> bool:
        return self.is_on(place) and place.generated == self.generated

    def is_news_to(self, place: Place) -> bool:
        """False for a run that was posted before, or that a later one has overtaken."""
        repeated = self.run.id in place.runs
        return not repeated and not self.run.older_than(place.number, place.started)


def observe(
    triage: Triage, origin: Origin, pytest_args: Sequence[str], *, fuzz: bool = False
) -> list[Observation]:
    """`pytest_args` are the configured ones; with others, a run may have left tests out."""
    runs = identify_runs(triage, origin)
    kinds = {backend.name: set(map(is_generated, backend.results)) for backend in triage.backends}
    if_empty = {fuzz or set().union(*kinds.values()) == {True}}
    return [
        Observation(
            triage,
            backend,
            runs[backend.name],
            generated=generated,
            whole=backend.complete
            and not (generated or backend.partial or backend.command or origin.selection)
            and backend.pytest_args in ((), tuple(pytest_args)),
        )
        for backend in triage.backends
        for generated in sorted(kinds[backend.name] or if_empty)
    ]


def seen_at(place: Place, observations: Collection[Observation]) -> Observation | None:
    return next((seen for seen in observations if seen.is_at(place)), None)


def is_stand_in(test: str, backend: BackendResults) -> bool:
    """Whether it is a file or a fixture, which has a result only while it fails."""
    result = backend.results[test]
    return bool(result.after) or (bool(result.kind) and "::" not in test)

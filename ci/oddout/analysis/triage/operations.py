"""Puts failures down to the operations that were located in them, or in cases just like them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

from msgspec.structs import replace

from oddout.analysis.model import BackendResults, Located, Result
from oddout.analysis.triage.symptoms import statement_of, symptom_of
from oddout.core.test_ids import function_of, numbered_functions

_Likeness = tuple[tuple[str, ...], ...]


def with_joined(backends: Sequence[BackendResults]) -> list[BackendResults]:
    """Gives an operation to each failure that there was no time for, where its like all have it."""
    joined = {backend.name: dict(_joinable(backend)) for backend in backends}

    def is_explained_wherever_it_fails(test: str) -> bool:
        failing = (backend for backend in backends if test in backend.failures)
        return all(b.failures[test].confirmed or test in joined[b.name] for b in failing)

    changed = []
    for backend in backends:
        own = {t: r for t, r in joined[backend.name].items() if is_explained_wherever_it_fails(t)}
        changed.append(replace(backend, results=backend.results | own) if own else backend)
    return changed


def _joinable(backend: BackendResults) -> Iterator[tuple[str, Result]]:
    if not any(map(attrgetter("operations"), backend.failures.values())):
        return
    failed = {t: r for t, r in backend.failures.items() if r.outcome == "failed" and not r.kind}
    numbered = numbered_functions(backend.results)
    functions = {test: function_of(test, numbered) for test in failed}
    unfinished = {functions[test] for test, result in failed.items() if not result.was_searched}
    alike: dict[tuple[str, _Likeness], list[str]] = defaultdict(list)
    for test, result in failed.items():
        if functions[test] in unfinished and (likeness := _likeness(test, result)):
            alike[functions[test], likeness].append(test)
    for tests in alike.values():
        answers = [failed[test].confirmed for test in tests if failed[test].was_searched]
        if {len(answer) for answer in answers} != {1} or len({a[0].id for a in answers}) != 1:
            continue
        for test in tests:
            if not failed[test].was_searched:
                yield test, replace(failed[test], operations=(answers[0][0],), joined=True)


def _likeness(test: str, result: Result) -> _Likeness:
    """Where and how it fails. Empty if the statement is not known."""
    ways = set()
    for failure in result.failures:
        statement, symptom = statement_of(failure), symptom_of(test, failure)
        if failure.kind or not statement:
            return ()
        ways.add((statement, symptom.diagnosis, symptom.gist))
    return tuple(sorted(ways))


def operations_behind(test: str, backends: Iterable[BackendResults]) -> dict[str, str]:
    """The id of the test's operation on each backend where it fails; empty if one has none.

    So a test that fails on the reference too, for whatever reason, is put down to no operation.
    """
    ids = {}
    for backend in backends:
        if result := backend.failures.get(test):
            if not (result.operations and result.confirmed):
                return {}
            ids[backend.name] = result.confirmed[0].id
    return ids


def best_account(results: Iterable[Result], backend: BackendResults) -> Located:
    """The operation of these results, with all that any test on the backend found out about it."""
    own = max((result.confirmed[0] for result in results), key=_richness)
    everywhere = (each for result in backend.failures.values() for each in result.operations)
    best = max((each for each in everywhere if each.confirmed and each.id == own.id), key=_richness)
    if not own.source:
        return best
    with_bundle = own if own.has_script or not best.bundle else best
    return replace(
        own,
        limit=own.limit or best.limit,
        workaround=own.workaround or best.workaround,
        bundle=with_bundle.bundle,
        has_script=with_bundle.has_script,
    )


def _richness(found: Located) -> tuple[object, ...]:
    """The last two only make the choice the same whatever the order of the tests."""
    has = (found.workaround, found.limit, found.source, found.bundle, found.errors)
    return found.has_script, *map(bool, has), found.source, found.title

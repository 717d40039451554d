"""A shared fixture's teardown fails after whichever test is last: this makes it the fixture's."""

from msgspec.structs import replace

from oddout.analysis.model import BackendResults, Result
from oddout.formats.journal import Retry


def with_fixtures_apart(backend: BackendResults) -> BackendResults:
    """Each such fixture gets a result of its own, and its tests keep theirs."""
    changed: dict[str, Result] = {}
    taken: dict[str, list[tuple[str, Result]]] = {}
    for test, result in backend.failures.items():
        if not any(map(_is_shared_teardown, result.failures)):
            continue
        own = [failure for failure in result.failures if not _is_shared_teardown(failure)]
        for failure in filter(_is_shared_teardown, result.failures):
            # With a failure of the test's own, a retry says nothing about the fixture.
            failure = replace(failure, outcome=result.outcome, retry=None if own else result.retry)
            taken.setdefault(f"<fixture {failure.fixture}>", []).append((test, failure))
        rest = replace(own[0], outcome=result.outcome) if own else Result(result.besides)
        changed[test] = replace(
            rest,
            seconds=result.seconds,
            parameters=result.parameters,
            others=tuple(own[1:]),
            xml=result.xml,
        )
    changed |= {name: _of_fixture(dict.fromkeys(found)) for name, found in taken.items()}
    return replace(backend, results=backend.results | changed) if changed else backend


def _is_shared_teardown(failure: Result) -> bool:
    return bool(failure.fixture) and failure.phase == "teardown"


def _of_fixture(found: dict[tuple[str, Result], None]) -> Result:
    """Starts with a failure that a retry reproduced, if there is one."""
    ordered = sorted(found, key=lambda f: (f[1].outcome, f[1].retry != Retry.REPRODUCED, f[0]))
    distinct: dict[str, Result] = {}
    for test, failure in ordered:
        alone = replace(failure, seconds=0.0, parameters=(), kind=None, others=(), xml=b"")
        alone = replace(alone, operations=(), no_operation="")  # those are about the test
        distinct.setdefault(failure.message, replace(alone, after=(test,)))
    first, *others = distinct.values()
    after = tuple(dict.fromkeys(test for test, _ in ordered))
    return replace(first, others=tuple(others), after=after)

"""Prints what changed between two results folders."""

from collections.abc import Iterator
from typing import get_args

from oddout.analysis.changes import SLOWER_FACTOR, BackendChanges, ChangedTest, ChangeKind, Changes
from oddout.core.test_ids import listed
from oddout.core.text import shorten
from oddout.publish.reports.terminal import Line, echo
from oddout.publish.reports.wording import counted

_MOST_TESTS = 10
_COLOURS = {"newly-failing": "red", "fixed": "green"}


def print_changes(changes: Changes, *, every_test: bool) -> None:
    for backend in changes.backends:
        for text, colour in _lines(backend, None if every_test else _MOST_TESTS):
            echo(text, colour)
    for names, which in ((changes.only_before, "earlier"), (changes.only_after, "later")):
        if names:
            echo(f"Not compared: only the {which} results have {listed(names)}.", "yellow")


def _lines(backend: BackendChanges, most: int | None) -> Iterator[Line]:
    name = " → ".join(dict.fromkeys([backend.before, backend.after]))
    yield name if backend.tests else f"{name}: no test has changed", ""
    for fact, values in backend.environment.items():
        yield f"  {fact}: {' → '.join(shorten(value, 200) or 'none' for value in values)}", ""
    for kind in get_args(ChangeKind):
        if tests := [test for test in backend.tests if test.kind == kind]:
            yield f"  {len(tests):,} {kind.replace('-', ' ')}", _COLOURS.get(kind, "yellow")
            yield from ((f"    {_described(test)}", "") for test in tests[:most])
            if most and tests[most:]:
                yield f"    and {len(tests) - most:,} more; --all lists them", ""
    before, after = backend.seconds
    if after >= before * SLOWER_FACTOR and sum(test.kind == "slower" for test in backend.tests) > 1:
        times = f"{before:,.1f} s, now {after:,.1f} s"
        yield f"  All tests together: {times}. An empty compilation cache does that too.", ""
    if backend.still_failing:
        yield f"  {backend.still_failing:,} still failing", ""
    if backend.not_compared:
        yield f"  {counted(backend.not_compared, 'test')} ran only once, and so not compared", ""
    yield from ((f"  Incomplete: {shorten(text, 2000)}", "yellow") for text in backend.problems)


def _described(test: ChangedTest) -> str:
    remarks = [test.cause and f"[{test.cause}]", test.known and "known", test.detail]
    said = " ".join(" ".join(str(remark) for remark in remarks if remark).split())
    return f"{shorten(test.test, 400)}  {shorten(said, 200)}".rstrip()

"""What changed for each backend between two results folders."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from oddout.analysis.model import FAILING, BackendResults, Result, Triage
from oddout.analysis.triage.alignment import align
from oddout.analysis.triage.matrix import is_module
from oddout.core.errors import UsageError
from oddout.core.test_ids import listed

ChangeKind = Literal["newly-failing", "fixed", "newly-skipped", "gone", "slower"]
SLOWER_FACTOR, SLOWER_SECONDS = 2.0, 0.5  # a test must be slower by both
_NOT_RUN = ("skipped", "xfailed")
_SAYS_LITTLE = ("host", "runner note", "source", "image")


class ChangedTest(Struct, frozen=True):
    test: str
    kind: ChangeKind
    detail: str = ""
    cause: str | None = None  # in the folder where it fails
    known: bool = False


class BackendChanges(Struct, frozen=True):
    before: str  # the backend's name in each folder
    after: str
    environment: dict[str, tuple[str, str]]
    tests: tuple[ChangedTest, ...]
    still_failing: int
    not_compared: int  # tests that only one of the two runs was asked for, or got to
    seconds: tuple[float, float]  # of the tests that pass in both
    problems: tuple[str, ...]  # why the later run is incomplete


class Changes(Struct, frozen=True):
    backends: tuple[BackendChanges, ...]
    only_before: tuple[str, ...]  # backends
    only_after: tuple[str, ...]


def find_changes(before: Triage, after: Triage) -> Changes:
    """Backends are paired by name, or with each other if each folder has just one."""
    old, new = ({b.name: b for b in triage.backends} for triage in (before, after))
    pairs = [(name, name) for name in old if name in new]
    if not pairs:
        if len(old) > 1 or len(new) > 1:
            raise UsageError(
                f"One has {listed(list(old))} and the other {listed(list(new))}.",
                "Name one backend's folder in each, like results/rocm.",
            )
        pairs = list(zip(old, new, strict=True))
    return Changes(
        tuple(_compare(old[one], new[other], before, after) for one, other in pairs),
        tuple(sorted(old.keys() - {one for one, _ in pairs})),
        tuple(sorted(new.keys() - {other for _, other in pairs})),
    )


def _compare(
    old: BackendResults, new: BackendResults, before: Triage, after: Triage
) -> BackendChanges:
    named = [replace(old, name="earlier"), replace(new, name="later")]
    was, now = (backend.results for backend in align(named, []))
    findings = [{each.test: each for each in triage.findings} for triage in (before, after)]
    # Whether a test that is absent does not exist, as opposed to not having been asked for.
    is_whole = new.ran_every_case and (not new.pytest_args or new.pytest_args == old.pytest_args)
    had_all = old.ran_every_case and (not old.pytest_args or new.pytest_args == old.pytest_args)
    files = {test.partition("::")[0] for test in now}
    unimported = {test for test, result in now.items() if is_module(test, result)}
    changed, still_failing, not_compared, seconds = [], 0, 0, [0.0, 0.0]
    for test in sorted(was.keys() | now.keys()):
        earlier, later = was.get(test), now.get(test)
        if earlier and later and _are_other_cases(earlier, later):
            earlier = None
        change: tuple[ChangeKind, str] | None = None
        if later:
            change = _change(earlier, later, had_all)
            not_compared += not (earlier or had_all or change)
            if earlier and earlier.outcome == later.outcome == "passed":
                seconds = [seconds[0] + earlier.seconds, seconds[1] + later.seconds]
            still_failing += bool(earlier and {earlier.outcome, later.outcome} <= FAILING)
        elif was[test].outcome in FAILING and (test in files or (was[test].after and is_whole)):
            change = "fixed", ""  # a file or a fixture has a result only when it fails
        elif is_whole and test.partition("::")[0] not in unimported:
            change = "gone", f"it had {_as_verb(was[test])}"
        else:
            not_compared += 1
        if change:
            finding = findings[change[0] == "newly-failing"].get(test)
            about = finding if change[0] in ("newly-failing", "fixed") else None
            known = bool(about and about.known and change[0] == "newly-failing")
            changed.append(ChangedTest(test, *change, about.cause if about else None, known))
    environment = _differing(old.environment.flat(), new.environment.flat())
    return BackendChanges(
        old.name,
        new.name,
        environment,
        tuple(changed),
        still_failing,
        not_compared,
        (seconds[0], seconds[1]),
        new.problems,
    )


def _change(earlier: Result | None, later: Result, had_all: bool) -> tuple[ChangeKind, str] | None:
    if later.outcome in FAILING:
        if not earlier:
            return "newly-failing", "a new test" if had_all else "no earlier result"
        if earlier.outcome in FAILING:
            return None
        return "newly-failing", "flaky" if later.outcome == "flaky" else ""
    if not earlier:
        return None
    if later.outcome in _NOT_RUN:
        if earlier.outcome in _NOT_RUN:
            return None
        return "newly-skipped", f"it had {_as_verb(earlier)}; {later.message or 'no reason given'}"
    if earlier.outcome in (*FAILING, "xfailed"):
        return "fixed", "" if earlier.outcome == "failed" else f"it had {_as_verb(earlier)}"
    least = max(earlier.seconds * SLOWER_FACTOR, earlier.seconds + SLOWER_SECONDS)
    if earlier.outcome == "passed" and later.seconds >= least:
        return "slower", f"{earlier.seconds:.2f} s, now {later.seconds:.2f} s"
    return None


def _are_other_cases(one: Result, other: Result) -> bool:
    """A numbered case keeps its id when its parameters change."""
    both = one.parameters and other.parameters
    return bool(both and dict(one.parameters) != dict(other.parameters))


def _as_verb(result: Result) -> str:
    spelled = {"flaky": "been flaky", "skipped": "been skipped", "xfailed": "been expected to fail"}
    return spelled.get(result.outcome, result.outcome)


def _differing(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, tuple[str, str]]:
    if not (old and new):  # a plain JUnit file says nothing of its environment
        return {}
    pairs = {name: (old.get(name, ""), new.get(name, "")) for name in {**old, **new}}
    return {n: pair for n, pair in pairs.items() if pair[0] != pair[1] and n not in _SAYS_LITTLE}

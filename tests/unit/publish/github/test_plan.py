"""Whatever happens from night to night, the tracker stays true and comes to rest."""

from pathlib import Path
from types import SimpleNamespace

from hypothesis import example, given
from hypothesis import strategies as st
from msgspec.structs import replace

from oddout.analysis.analyse import judge, side_by_side
from oddout.analysis.history.origin import Origin
from oddout.analysis.history.store import load_history
from oddout.analysis.junit.operations import read_operation
from oddout.analysis.model import BackendResults, Result
from oddout.formats.operations import Operation
from oddout.publish.github.issue import Issue
from oddout.publish.github.marker import key_of
from oddout.publish.github.owners import Owners
from oddout.publish.github.pages import Pages
from oddout.publish.github.plan import Planner, Rules
from oddout.publish.github.reproduction import Reproduction
from oddout.publish.reports.links import NO_LINKS

RULES = Rules(max_new=2, close_after=1)
TESTS = [f"t.py::test_{name}[{case}]" for name in ("a", "b") for case in range(3)]
A0, A1, A2 = TESTS[:3]
RESULTS = {
    "nan": Result("failed", message="AssertionError: result has nan"),
    "error": Result("failed", message="RuntimeError: no kernel"),
    "flaky": Result("flaky", message="AssertionError: result has nan"),
    "skipped": Result("skipped"),
}
BACKEND = st.tuples(
    st.dictionaries(st.sampled_from(TESTS), st.sampled_from(list(RESULTS)), max_size=5),
    st.sampled_from([(), (), (), ("broken",)]),
)
CLEAN = (({}, ()),) * 2


def triage_of(day, night):
    backends = [
        BackendResults(
            name,
            {test: (RESULTS | LOCATED).get(results.get(test), Result("passed")) for test in TESTS},
            problems,
            started=f"2026-11-{day:02}T02:00:00+00:00",
        )
        for name, (results, problems) in zip(("cuda", "rocm"), night, strict=True)
    ]
    return judge(*side_by_side(SimpleNamespace(warnings=[], backends=backends)), None)


def post(triage, issues):
    history = load_history(None)
    pages = Pages(triage, history, NO_LINKS, Owners({}), Reproduction(Origin()))
    changes = Planner(triage, list(issues.values()), history, Origin(), RULES, pages).changes()
    for change in changes:
        number = change.issue.number if change.issue else len(issues) + 1
        declined = change.action == "edit" and change.issue.declined
        is_open = change.action != "close" and not declined
        issues[number] = Issue(number, "", "", (), is_open, declined, 0, False, change.marker)
    return changes


def watched(markers):
    return {(p.backend, key) for marker in markers for p in marker.places for key in p.keys}


@given(st.lists(st.tuples(BACKEND, BACKEND), min_size=1, max_size=5))
@example(  # the issue that a cause split off from goes to another family
    [
        (({}, ()), ({A0: "error", A2: "nan"}, ())),
        (({A1: "nan"}, ()), ({A0: "nan", A1: "nan"}, ())),
        (({A0: "nan", A1: "error"}, ()), ({A0: "nan", A1: "nan", A2: "nan"}, ())),
    ]
)
def test_the_tracker_stays_true(nights):
    issues = {}
    for day, night in enumerate([*nights, CLEAN, CLEAN, CLEAN], start=1):
        triage = triage_of(day, night)
        changes = post(triage, issues)
        assert post(triage, issues) == []
        assert sum(c.action == "open" and c.marker.kind == "cause" for c in changes) <= 2
        failing = {(b.name, key_of(t)) for b in triage.backends if b.complete for t in b.failures}
        assert failing <= watched(issue.marker for issue in issues.values() if issue.open)
        assert failing.isdisjoint(watched(c.marker for c in changes if c.action == "close"))
    assert not any(issue.open for issue in issues.values())


@given(st.lists(st.tuples(BACKEND, BACKEND), min_size=1, max_size=4), st.tuples(BACKEND, BACKEND))
def test_declining_everything_hides_no_relapse(nights, relapse):
    issues = {}
    for day, night in enumerate([*nights, CLEAN, CLEAN, CLEAN], start=1):
        triage = triage_of(day, night)
        post(triage, issues)
        issues |= {n: replace(i, open=False, declined=True) for n, i in issues.items() if i.open}
        assert not [change for change in post(triage, issues) if change.action == "reopen"]
    triage = triage_of(20, relapse)
    post(triage, issues)
    markers = [issue.marker for issue in issues.values() if issue.open]
    failing = {(b.name, key_of(t)) for b in triage.backends if b.complete for t in b.failures}
    assert failing <= watched(markers)
    down = {place.backend for m in markers if m.kind == "runner" for place in m.places}
    assert down == {backend.name for backend in triage.backends if not backend.complete}


def located(primitive):
    text = Operation([primitive], ["float32[8]"], "wrong", "loses NaN", confirmed=True).to_json()
    return replace(RESULTS["nan"], operations=(read_operation(text, Path()),))


LOCATED = {"max": located("max"), "exp": located("exp")}
SEARCHED = st.tuples(
    st.dictionaries(st.sampled_from(TESTS), st.sampled_from(["nan", "max", "max", "exp"])),
    st.just(()),
)


@given(st.lists(st.tuples(SEARCHED, SEARCHED), min_size=1, max_size=5))
def test_an_operations_issue_stays_its_own_and_open_while_it_fails(nights):
    issues = {}
    for day, night in enumerate([*nights, CLEAN, CLEAN, CLEAN], start=1):
        triage = triage_of(day, night)
        before = {n: issue.marker.family for n, issue in issues.items() if issue.marker.located}
        changes = post(triage, issues)
        assert post(triage, issues) == []
        assert before == {number: issues[number].marker.family for number in before}
        failing = {(b.name, key_of(test)) for b in triage.backends for test in b.failures}
        assert failing.isdisjoint(watched(c.marker for c in changes if c.action == "close"))
        found = [cause for cause in triage.causes if cause.operation]
        explained = {(name, key_of(t)) for c in found for name in c.backends for t in c.tests}
        assert explained <= watched(issue.marker for issue in issues.values() if issue.open)
    assert not any(issue.open for issue in issues.values())

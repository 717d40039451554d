import pytest
from hypothesis import given
from hypothesis import strategies as st

from oddout.analysis.environment import BackendEnvironment
from oddout.analysis.history import store
from oddout.analysis.history.origin import Origin
from oddout.analysis.history.store import load_history, record, save_history
from oddout.analysis.history.trends import explain
from oddout.analysis.model import BackendResults, Cause, Result, Triage
from oddout.core.errors import UsageError

OUTCOMES = {".": "passed", "F": "failed", "f": "flaky", "s": "skipped", "!": "failed"}


def night(day, mark, test="test_a", **facts):
    """One test's run; "!" is a failure on a broken machine."""
    backend = BackendResults(
        "rocm",
        {test: Result(OUTCOMES[mark])},
        problems=("broken",) * (mark == "!"),
        environment=BackendEnvironment.from_flat({"commit": f"c{day}", "jax": "0.12.0", **facts}),
        started=f"2026-11-{day:02}T02:00:00+00:00",
    )
    verdict = "flaky" if mark == "f" else "backend-only"
    cause = Cause("id", verdict, ("rocm",), (), (test,), "", "error", "", "", test, "", "")
    return Triage((backend,), (), (cause,) * (mark in "Ff!"))


def recorded(nights):
    history = load_history(None)
    for triage in nights:
        history = record(history, triage, Origin())
    return history


def told(marks, **facts):
    nights = [
        night(at + 1, mark, **{fact: values[at] for fact, values in facts.items()})
        for at, mark in enumerate(marks)
    ]
    return explain(nights[-1], recorded(nights)).causes[0].history


def test_a_regression_names_its_commits_and_what_changed():
    assert told("..FF", jax="1123", driver="6666") == (
        "First seen on 2026-11-03 at commit c3.",
        "Last passed on 2026-11-02 at commit c2; failed on 2026-11-03 at commit c3.",
        "Changed between those runs: jax 1 → 2.",
        "Failed in each of the last 2 runs.",
    )


def test_one_run_is_no_history():
    assert told("F") == ()
    assert told("FF")[0] == "Seen since the first run on record, on 2026-11-01 at commit c1."


def test_a_skip_or_another_gpu_is_not_a_good_run():
    assert told(".s.F", architecture="aaba")[1].startswith("Last passed on 2026-11-01")


def test_an_unchanged_commit_is_not_blamed():
    assert told(".F", commit="xx")[1:] == (
        "Last passed on 2026-11-01 at commit x; the same commit then failed.",
        "The recorded environment did not change between those runs.",
    )


def test_flakes_are_counted_over_the_runs_that_ran_the_test():
    assert told("f.s!.F.f")[1:] == (
        "Flaked in 2 of the last 6 runs, and failed outright in 1 more.",
    )


def test_one_fix_and_one_relapse_are_not_flakiness():
    assert told(".FF..F")[-1] == "A relapse: it had failed before, and then passed in 2 runs."
    assert told("F.F.F")[-1] == "Comes and goes: failed in 3 of the last 5 runs."
    assert told("F..F", commit="xxyz")[-1] == "Comes and goes: failed in 2 of the last 4 runs."


def test_a_failure_that_follows_one_host():
    assert told("F.F..F", host="abacba")[-1] == (
        "Follows the host a, not the backend: failed in 3 of 3 runs there, "
        "and in none of 3 on b, c."
    )


@pytest.mark.parametrize(
    ("marks", "facts"),
    [
        ("...FFF", {"host": "bbbaaa"}),  # the host changed just as the failure began
        ("F.F", {"host": "aba"}),  # too few runs elsewhere
        ("F......F", {"host": "aaaaabba"}),  # a rare flake may miss two runs by luck
        ("F.F.FF", {"host": "ababba"}),
        ("F.F.F", {"host": "ababa", "architecture": "xyxyx"}),
    ],
)
def test_a_host_is_not_blamed_without_evidence(marks, facts):
    assert "host a," not in told(marks, **facts)[-1]


@given(st.lists(st.sampled_from(".Ffs"), min_size=1, max_size=8), st.data())
def test_recording_a_run_again_changes_nothing(marks, data):
    nights = [night(at + 1, mark) for at, mark in enumerate(marks)]
    again = data.draw(st.lists(st.sampled_from(nights), max_size=4))
    assert recorded(nights + again) == recorded(nights)


def test_the_file_does_not_grow_for_ever(monkeypatch):
    monkeypatch.setattr(store, "RUNS_KEPT", 3)
    history = recorded(night(day, ".F"[day % 2], test=f"test_{day}") for day in range(1, 29))
    assert len(history.tests) <= 6
    assert [
        {test: code for test, code in zip(history.tests, e.outcomes(0), strict=False) if code}
        for e in history.entries
    ] == [{"test_26": store.PASSED}, {"test_27": store.FAILED}, {"test_28": store.PASSED}]


def test_the_first_format_still_opens(tmp_path):
    path = tmp_path / "history.json"
    path.write_text(
        '{"schema":1,"tests":["test_a"],"entries":[{"backend":"rocm","run":{"id":"a","number":0,'
        '"started":1.0,"date":"2026-10-31","commit":"c0"},"complete":true,"environment":{},'
        '"families":[],"packed":"eJxjBAAAAgAC"}]}'
    )
    today = night(1, "F")
    save_history(record(load_history(path), today, Origin()), path)
    said = explain(today, load_history(path)).causes[0].history
    assert said[1].startswith("Last passed on 2026-10-31 at commit c0")


@pytest.mark.parametrize(
    ("content", "remedy"),
    [
        ('{"schema": 2}', "Upgrade"),
        ('{"schema": 1, "backends": {}}', "Name another file"),
        ('{"schema": 1, "tests": ["te', "delete this one"),
    ],
)
def test_another_file_is_refused(tmp_path, content, remedy):
    (path := tmp_path / "history.json").write_text(content)
    with pytest.raises(UsageError, match=remedy):
        load_history(path)

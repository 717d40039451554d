"""What opens, edits, closes and reopens an issue."""

import pytest

from oddout.publish.github import marker
from tests.integration.publish.github.results import (
    CSC,
    CSC_COMPLEX,
    FFT,
    FLAKY,
    MATMUL,
    MISSING,
    NAN,
    SKIPPED,
    SUITE,
    Ran,
    failing,
    junit,
)

OPEN, CLOSED = "open", "closed"


def test_an_issue_tells_the_whole_story(project, github):
    project.night(rocm=Ran(jax="0.11.2"))
    project.night(rocm=failing(CSC_COMPLEX))
    (issue,) = github.issues.values()
    for expected in (
        "**3 failing tests**",
        "rocm only (gfx90a); passes on cpu and cuda",
        "CSC",
        "`non-finite`",
        "| host | rocm-box | cpu-box | cuda-box |",
        "oddout run rocm -- 'test_ops.py::test_matmul[CSC-complex64-3]'",
        "(https://github.example/example/numerics/actions/runs/1002)",
        "Last passed on 2026-11-02",
        "jax 0.11.2 → 0.12.0",
    ):
        assert expected in issue["body"]


def test_long_flags_are_in_the_issue_whole(project, github):
    flags = " ".join(f"--xla_gpu_option_{number}=true" for number in range(10))
    project.night(rocm=failing([FFT], flags={"XLA_FLAGS": flags}))
    assert flags in github.issues[1]["body"]


def test_the_entry_to_paste_makes_the_failure_known(project, github):
    project.night(rocm=failing(CSC_COMPLEX))
    known = project.root / "known-failures.toml"
    known.write_text(github.issues[1]["body"].partition("```toml\n")[2].partition("```")[0])
    project.night("--known", known, rocm=failing(CSC_COMPLEX))
    assert "known-failure" in github.issues[1]["labels"]
    assert (project.states(), github.comments) == ([OPEN], {})
    github.set_state(1, CLOSED, "completed")
    project.night("--known", known, rocm=failing(CSC_COMPLEX))
    assert project.states() == [CLOSED]
    github.issues.clear()
    project.night("--known", known, rocm=failing(CSC_COMPLEX))
    assert project.states() == []


@pytest.mark.parametrize(
    "rocm",
    [
        Ran({FFT: SKIPPED}),
        Ran({FFT: MISSING}),
        Ran({FFT: FLAKY}),
        Ran(architecture="gfx942"),
        Ran(problem="The device broke."),
        None,
        Ran(one_off=("--env=XLA_FLAGS=--workaround",)),
    ],
    ids=["skipped", "missing", "flaky", "another-gpu", "incomplete", "absent", "one-off"],
)
def test_only_a_real_pass_counts(project, rocm):
    project.night(rocm=failing([FFT]))
    project.night("--close-after=1", rocm=rocm)
    assert project.states()[0] == OPEN
    project.night("--close-after=1", times=3)
    assert project.states()[0] == CLOSED


def test_passes_must_be_consecutive(project, github):
    project.night(rocm=failing([FFT]))
    project.night(times=2)
    assert "`rocm (gfx90a)`: 2 of 3 good runs" in github.issues[1]["body"]
    project.night(rocm=Ran({FFT: SKIPPED}))
    assert "1 of its tests were skipped" in github.issues[1]["body"]
    project.night(times=2)
    assert project.states() == [OPEN]


def test_it_stays_open_while_another_gpu_model_fails(project):
    project.night(rocm=failing([FFT]))
    project.night(rocm=failing([FFT], architecture="gfx942"))
    project.night(times=3)
    assert (project.states(), project.comments(1)) == (
        [OPEN],
        ["Now also fails on `rocm (gfx942)`."],
    )
    project.night(times=3, rocm=Ran(architecture="gfx942"))
    assert project.states() == [CLOSED]


def test_a_run_counts_once_wherever_it_is_posted_from(project, github, monkeypatch):
    project.night(rocm=failing([FFT]))
    project.night()
    github.requests.clear()
    for run_id in range(2000, 2004):
        monkeypatch.setenv("GITHUB_RUN_ID", str(run_id))
        assert project.post().out == "Nothing to change.\n"
    assert github.writes == []


def test_an_old_run_posted_late_changes_nothing(project, github):
    project.night(rocm=failing([FFT]))
    overtaken = project.run(rocm=failing([FFT]))
    project.night(times=3)
    assert project.post(folder=overtaken).out == "Nothing to change.\n"
    assert project.states() == [CLOSED]


def test_rerunning_an_old_commit_reopens_nothing(project, monkeypatch):
    project.night(rocm=failing([FFT]))
    project.night(times=3)
    project.run(rocm=failing([FFT]))
    monkeypatch.setenv("GITHUB_RUN_ID", "1001")
    assert project.post().out == "Nothing to change.\n"


def test_rerunning_an_old_night_neither_reopens_nor_opens(project, github, monkeypatch):
    project.night(rocm=failing([FFT]))
    old = project.tip
    project.night(rocm=None)
    github.set_state(1, CLOSED, "completed")  # by "Fixes #1"
    monkeypatch.setenv("GITHUB_RUN_ATTEMPT", "2")
    for run_id in ("1001", "1002"):  # rocm has not run since, so no marker knows better
        project.run(old, rocm=failing([FFT]))
        monkeypatch.setenv("GITHUB_RUN_ID", run_id)
        project.post()
        assert project.states() == [CLOSED, OPEN]
    monkeypatch.setenv("GITHUB_RUN_ATTEMPT", "1")
    project.night()
    project.run(old, rocm=failing([FFT, *CSC]), cuda=failing([FFT]))
    monkeypatch.setenv("GITHUB_RUN_ID", "1001")
    monkeypatch.setenv("GITHUB_RUN_ATTEMPT", "3")
    assert project.post().out == "Left out, since later runs are already posted: cpu, cuda, rocm.\n"


def test_a_pass_of_the_same_commit_is_flakiness_unless_the_environment_changed(project, github):
    project.night(rocm=failing([FFT]), cuda=failing(CSC))
    project.night(times=3, commit=project.tip, cuda=Ran(jax="0.12.1"))
    assert project.states() == [CLOSED, OPEN]
    assert "3 of 9 good runs; flaky, since it has passed" in github.issues[2]["body"]


def test_commits_and_their_comparison_are_links_and_backends_share_one_history(project, github):
    project.night()
    project.night(times=2, rocm=failing([FFT]), cuda=failing([FFT]))
    (history,) = [line for line in github.issues[1]["body"].splitlines() if "First seen" in line]
    address, good, bad = "https://github.example/example/numerics", "01" * 6, "02" * 6
    assert f"at commit [`{good}`]({address}/commit/{good}); failed on" in history
    assert f"[What changed]({address}/compare/{good}...{bad})." in history
    assert history.count("Last passed") == 1 and "On rocm" not in history


def test_a_run_that_began_before_the_fix_does_not_reopen(project, github):
    project.night(rocm=failing([FFT]))
    project.run(rocm=failing([FFT]))
    github.clock.sleep(600)
    github.set_state(1, CLOSED, "completed")
    assert project.post().out == "Nothing to change.\n"


def test_what_a_person_reopened_stays_open(project, github):
    project.night(rocm=failing([FFT]))
    project.night(times=3)
    github.set_state(1, OPEN, "reopened")
    project.night(times=4)
    assert project.states() == [OPEN]


def test_the_same_tests_failing_another_way_keep_their_issue(project):
    project.night(rocm=failing(CSC))
    for _ in range(2):
        project.night(rocm=failing(CSC, "Segmentation fault"))
        project.night(rocm=failing(CSC))
    assert (project.states(), project.comments(1)) == ([OPEN], ["The diagnosis is now `crash`."])


def test_sibling_causes_keep_their_issues_when_ids_swap(project, github):
    project.night(rocm=failing([*CSC, MATMUL[0]]), cuda=failing([MATMUL[0]]))
    project.night(times=3, rocm=failing([MATMUL[0]]), cuda=failing([MATMUL[0]]))
    assert [(i["title"].partition(" test")[0], i["state"]) for i in github.issues.values()] == [
        ("[rocm]", CLOSED),
        ("[cuda, rocm]", OPEN),
    ]


def test_siblings_that_merge_while_a_runner_is_down_still_close_apart(project, github):
    shared = failing([MATMUL[0]])
    project.night(rocm=failing([*CSC, MATMUL[0]]), cuda=shared)
    project.night(rocm=failing([*CSC, MATMUL[0]]), cuda=None)
    project.night(times=3, rocm=shared, cuda=shared)
    assert project.states() == [CLOSED, OPEN, CLOSED]
    assert len(project.comments(1)) == 1


def test_known_cases_of_the_same_cause_do_not_keep_it_open(project):
    known = project.root / "known-failures.toml"
    known.write_text(f'[[failure]]\ntests = "{MATMUL[0]}"\nbackend = "rocm"\nreason = "old"\n')
    project.night("--known", known, rocm=failing([*CSC, MATMUL[0]]))
    project.night("--known", known, times=3, rocm=failing([MATMUL[0]]))
    assert project.states() == [CLOSED]


def test_a_cause_that_splits_for_a_night_gets_no_second_issue(project):
    project.night(rocm=failing(CSC), cuda=failing(CSC))
    project.night(rocm=failing(CSC), cuda=failing(CSC_COMPLEX))
    assert (project.states(), project.comments(1)) == ([OPEN], [])


def test_foreign_results_after_triage(project, github, monkeypatch):
    monkeypatch.delenv("GITHUB_RUN_ID", raising=False)
    for night in range(4):
        for name in ("cpu", "rocm"):
            outcomes = {FFT: NAN} if (night, name) == (0, "rocm") else {}
            content = junit(SUITE, outcomes, lambda at, night=night: 1 + at + night / 10)
            (project.root / f"{name}.xml").write_text(content)
        project.oddout("triage", "cpu=cpu.xml", "rocm=rocm.xml", "--out", "out")
        assert project.oddout("post", "out").code == 0
        assert project.oddout("post", "cpu=cpu.xml", "rocm=rocm.xml").out == "Nothing to change.\n"
        assert project.states() == [CLOSED if night == 3 else OPEN]


def test_a_dry_run_shows_everything_and_writes_nothing(project, github):
    project.night(rocm=failing(CSC_COMPLEX))
    history = project.history.read_bytes()
    github.requests.clear()
    shown = project.night("--dry-run", rocm=failing([*CSC, FFT])).out
    assert (github.writes, project.history.read_bytes()) == ([], history)
    project.post()
    assert "Would edit issue 1" in shown
    assert project.comments(1)[0] in shown
    assert "Labels: oddout, backend:rocm, verdict:backend-only" in shown
    for issue in github.issues.values():
        assert issue["title"] in shown
        assert all(line in shown for line in marker.without_marker(issue["body"]).splitlines())

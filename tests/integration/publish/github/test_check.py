"""The check that a team requires: it fails on what the change did, and on nothing else."""

import pytest

from tests.integration.publish.github.results import (
    CSC,
    CSC_COMPLEX,
    FFT,
    FLAKY,
    NAN,
    SKIPPED,
    SORT,
    SUITE,
    SVD,
    UNIMPORTABLE,
    Ran,
    failing,
    off_by,
)

MAIN = {FFT: NAN, SORT: off_by(0.02)}


def outcome(change):
    return change.code, change.status["state"]


@pytest.mark.parametrize("history_lost", [False, True])
@pytest.mark.parametrize(
    "worse",
    [
        {"rocm": Ran(MAIN | {FFT: "Fatal Python error: Aborted"})},
        {"rocm": Ran(MAIN | {FFT: (NAN, "RuntimeError: no kernel")})},
        {"rocm": Ran(MAIN), "cuda": failing([FFT])},
        {"rocm": Ran(MAIN | {SVD: NAN})},
    ],
    ids=["aborts", "a second failure", "another backend", "another test"],
)
def test_each_failure_is_compared(project, worse, history_lost):
    project.night(rocm=Ran(MAIN))
    if history_lost:
        project.history.unlink()
    innocent, guilty = project.change(rocm=Ran(MAIN)), project.change(**worse)
    assert (outcome(innocent), outcome(guilty)) == ((0, "success"), (1, "failure"))
    assert innocent.status["description"] == "No test newly fails; 2 fail as on the main branch"
    assert guilty.status["description"] == "1 test newly failing"


def test_a_crash_on_the_second_backend_of_a_cause_is_new(project):
    project.night(cuda=failing([FFT]), rocm=failing([FFT]))
    change = project.change(cuda=failing([FFT]), rocm=failing([FFT], "Segmentation fault"))
    assert f"`{FFT}` on rocm. 1 of them failed on the main branch too" in change.comment


@pytest.mark.parametrize(("error", "code"), [(0.03, 0), (5.0, 1)])
def test_an_error_may_not_grow_tenfold(project, error, code):
    project.night(rocm=Ran(MAIN))
    assert project.change(rocm=Ran({SORT: off_by(error)})).code == code


@pytest.mark.parametrize(("primitive", "code"), [("fft", 0), (None, 0), ("exp", 1)])
def test_another_operation_is_another_failure(project, primitive, code):
    project.night(rocm=failing([FFT], operations={FFT: "fft"}))
    assert project.change(rocm=failing([FFT], operations={FFT: primitive})).code == code


def test_what_flakes_on_main_may_flake_but_not_fail(project):
    project.night(rocm=Ran({FFT: FLAKY, SORT: NAN}))
    project.night(commit=project.tip)
    assert project.change(rocm=Ran({FFT: FLAKY, SORT: NAN})).code == 0
    assert project.change(rocm=failing([FFT])).code == 1


def test_an_incomplete_backend_fails(project):
    project.night()
    change = project.change(rocm=None)
    assert outcome(change) == (3, "failure")
    assert change.status["description"].startswith("Incomplete (rocm)")


def test_the_baseline_is_the_nearest_run_before_the_merge_base(project, github):
    project.night()
    project.night(rocm=failing([FFT]))
    tested = project.tip
    base = project.tip = project.commit(project.tip)  # no run is of this commit
    project.night(times=2, rocm=failing([SORT]))
    old = project.change(base=base, merged=False, rocm=failing([FFT]))
    assert old.code == 0
    assert f"run of 2026-11-03 at [`{tested[:12]}`]" in old.comment and "3 days old" in old.comment
    assert "Now passing" not in old.comment, "it began before test_sort broke"
    assert project.change(base=base, merged=False, rocm=failing([SORT])).code == 1
    assert project.change(base=base, rocm=failing([FFT])).code == 1

    github.permissions.remove("contents")
    unsure = project.change(base=base, merged=False, rocm=failing([SORT]))
    assert "No recorded run is known to be of a commit that this change builds on" in unsure.comment


def test_a_backend_that_skips_every_test_fails(project):
    project.night()
    assert outcome(project.change(rocm=failing(SUITE, SKIPPED))) == (3, "failure")


def test_a_baseline_from_another_gpu_model_is_called_so(project):
    project.night()
    assert "other hardware" not in project.change().comment
    assert "other hardware: gfx90a" in project.change(rocm=Ran(architecture="gfx942")).comment


def test_what_main_has_fixed_is_not_excused_after_a_force_push(project):
    project.night(rocm=failing([FFT]))
    project.night()
    project.tip = project.commit()
    assert outcome(project.change(rocm=failing([FFT]))) == (1, "failure")


def test_a_run_whose_job_changed_a_file_is_a_baseline_too(project):
    project.night(rocm=failing([FFT]))
    project.tip = project.commit(project.tip)
    project.night(commit=f"{project.tip}+changes")
    change = project.change(rocm=failing([FFT]))
    assert change.code == 1 and f"/compare/{project.tip}..." in change.comment


def test_a_failure_that_a_known_entry_newly_covers_is_named(project):
    known = project.root / "known-failures.toml"
    known.write_text('[[failure]]\ntests = "test_ops.py::test_s*"\nbackend = "*"\nreason = "old"\n')
    project.night("--known", known, rocm=failing([SVD]))
    same = project.change("--known", known, rocm=failing([SVD]))
    more = project.change("--known", known, rocm=failing([SVD, SORT]))
    assert [(each.code, each.status["description"]) for each in (same, more)] == [
        (0, "No test newly fails"),
        (0, "No test newly fails; 1 newly accepted as known"),
    ]
    assert f"accepted as known: 1 test\n\n- `{SORT}` on rocm" in more.comment


def test_a_backend_that_the_change_drops_is_named(project):
    project.night(retired=Ran())
    project.night(extra=Ran())
    change = project.change()
    assert change.status["description"] == "No test newly fails; extra did not run"
    assert "**extra did not run**" in change.comment


@pytest.mark.parametrize("deleted", [False, True])
def test_deleting_a_file_that_cannot_be_imported_is_no_fix(project, github, deleted):
    project.night(**dict.fromkeys(["cpu", "cuda", "rocm"], failing(["test_new.py"], UNIMPORTABLE)))
    suite = SUITE if deleted else [*SUITE, "test_new.py::test_it"]
    comment = project.change(suite=suite).comment
    assert ("Fixes #1" in comment, "## Now passing" in comment) == (not deleted, not deleted)
    assert ("## Removed: 1 test" in comment) == deleted
    project.night(times=3, suite=suite)
    assert github.issues[1]["state_reason"] == ("not_planned" if deleted else "completed")


def test_the_comment_names_what_is_fixed_removed_and_skipped(project, github):
    known = project.root / "known-failures.toml"
    known.write_text(f'[[failure]]\ntests = "{SVD}"\nbackend = "cuda"\nreason = "old"\n')
    project.night("--known", known, rocm=failing([*CSC, FFT, SORT]), cuda=failing([SVD]))
    number = {issue["title"].split()[1]: n for n, issue in github.issues.items()}
    change = project.change(
        "--known",
        known,
        suite=[test for test in SUITE if test != SORT],
        rocm=Ran({CSC_COMPLEX[0]: NAN, CSC_COMPLEX[1]: SKIPPED}),
    )
    assert change.code == 0 and change.status["description"].endswith("; 2 removed or skipped")
    for expected in (
        f"- #{number['test_fft:']}: all its tests pass.",
        f"- #{number['test_matmul:']}: 4 of its 6 failures pass.",
        f"The known failure `{SVD}` now passes on cuda",
        f"## Removed: 1 test\n\n- `{SORT}` on cpu, cuda and rocm; **it fails on the main branch**",
        f"## Newly skipped: 1 test\n\n- `{CSC_COMPLEX[1]}` on rocm; **it fails on the main",
    ):
        assert expected in change.comment
    assert f"#{number['test_sort:']}" not in change.comment


def test_a_merge_queue_gets_a_status_and_changes_nothing(project, github):
    project.night(rocm=failing([FFT]))
    history, head = project.history.read_bytes(), project.commit(project.tip)
    ref = "refs/heads/gh-readonly-queue/trunk/pr-2-abc"
    project.event("merge_group", ref, merge_group={"head_sha": head})
    project.run(head, rocm=failing([FFT, SORT]))
    assert project.post("--check", "--status").code == 1
    assert [(sha, s["context"], s["state"]) for sha, s in github.statuses] == [
        (head, "oddout", "failure")
    ]
    assert (len(github.issues), github.comments, project.history.read_bytes()) == (1, {}, history)


@pytest.mark.parametrize(("reason", "state"), [("draft", "pending"), ("paths", "success")])
def test_a_run_without_gpus_says_so(project, monkeypatch, reason, state):
    monkeypatch.setenv("ODDOUT_PURPOSE", f'{{"without_gpus": "{reason}"}}')
    status = project.change().status
    assert (status["state"], status["description"]) == (state, "No test newly fails (no GPU ran)")


def test_a_rerun_says_that_it_is_one(project, monkeypatch):
    assert "re-run" not in project.change().comment
    monkeypatch.setenv("GITHUB_RUN_ATTEMPT", "2")
    assert "This is a re-run." in project.change().comment


def test_a_rerun_of_an_earlier_push_keeps_the_newer_comment(project, github, monkeypatch):
    change = project.change()
    project.run(rocm=failing([FFT]))
    monkeypatch.setenv("GITHUB_RUN_ID", "1000")
    project.post(f"--pr={change.number}")
    assert project.comments(change.number) == [change.comment]

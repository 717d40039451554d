"""Tests that are renamed or removed, and issues that are transferred or deleted."""

import pytest

from tests.integration.publish.github.results import (
    CSC,
    FFT,
    MISSING,
    SKIPPED,
    SORT,
    SUITE,
    Ran,
    failing,
)

OPEN, CLOSED = "open", "closed"
WITHOUT_FFT = [test for test in SUITE if test != FFT]
FOURIER = "test_signal.py::test_fourier"


def test_a_renamed_test_keeps_its_issue_which_can_still_close(project, github):
    project.night(rocm=failing([FFT]))
    project.night(times=2, suite=WITHOUT_FFT, rocm=failing([FOURIER]))
    assert github.issues[1]["title"].startswith("[rocm] test_fourier")
    project.night(times=3, suite=[*WITHOUT_FFT, FOURIER])
    renamed, closing = project.comments(1)
    assert "seem to have been renamed" in renamed and "these tests passed" in closing
    assert project.states() == [CLOSED]


def test_renamed_cases_are_not_more_tests(project):
    project.night(rocm=failing(CSC))
    suite = [test.replace("CSC", "csc") for test in SUITE]
    project.night(suite=suite, rocm=failing([test.replace("CSC", "csc") for test in CSC]))
    project.night(times=3, suite=suite)
    assert [said[:27] for said in project.comments(1)] == ["Closing: these tests passed"]


@pytest.mark.parametrize(
    "rocm", [failing([SORT]), failing([FOURIER], "RuntimeError: no kernel")], ids=["old", "unlike"]
)
def test_another_failure_on_the_night_of_a_removal_is_no_rename(project, github, rocm):
    project.night(rocm=failing([FFT]))
    github.set_state(1, CLOSED, "not_planned")
    project.night(suite=WITHOUT_FFT, rocm=rocm)
    assert project.states() == [CLOSED, OPEN]


def test_an_issue_whose_tests_were_removed_closes_without_claiming_a_fix(project, github):
    project.night(rocm=failing([FFT]))
    project.night(times=3, suite=WITHOUT_FFT)
    assert github.issues[1]["state_reason"] == "not_planned"
    assert "Nothing shows that the fault was fixed." in project.comments(1)[0]
    project.night(rocm=failing([FFT]))
    assert project.states() == [OPEN]


@pytest.mark.parametrize(
    "results",
    [
        {"rocm": Ran({FFT: MISSING})},
        {"rocm": Ran({FFT: SKIPPED})},
        {"suite": [FOURIER], "rocm": Ran({"test_ops.py": SKIPPED})},
        {"suite": [SORT], "rocm": Ran(pytest_args=("test_ops.py::test_sort",))},
    ],
    ids=["missing on one backend", "skipped", "its file is skipped", "not asked for"],
)
def test_a_test_that_does_not_run_is_neither_gone_nor_edited_every_night(project, results):
    project.night(rocm=failing([FFT]))
    project.night(times=3, **results)
    assert project.night(**results).out == "Nothing to change.\n"
    assert project.states() == [OPEN]


@pytest.mark.parametrize("readable", [True, False])
def test_a_transferred_issue_is_not_opened_again_until_it_relapses(project, github, readable):
    project.night(rocm=failing([FFT]))
    github.transfer(1, readable)
    project.night(times=2, rocm=failing([FFT]))
    project.night(times=3)
    assert github.issues == {}
    project.run(rocm=failing([FFT]))
    before = project.history.read_bytes()
    project.post()
    project.history.write_bytes(before)  # the job died before it saved the history
    project.night(times=2, rocm=failing([FFT]))
    assert project.states() == [OPEN]
    assert "test_fft" in github.issues[2]["title"]


def test_a_transferred_issue_that_spreads_gets_a_successor(project, github):
    project.night(rocm=failing([FFT]))
    github.transfer(1)
    project.night(rocm=failing([FFT]), cuda=failing([FFT]))
    assert "This follows #1, which was transferred." in github.issues[2]["body"]


def test_a_deleted_issue_is_opened_again(project, github):
    project.night(rocm=failing([FFT]))
    github.delete(1)
    project.night(rocm=failing([FFT]))
    assert list(github.issues) == [2]


def test_an_old_issue_that_lost_its_label_is_still_followed(project, github):
    project.night(rocm=failing([FFT]))
    github.issues[1]["labels"].clear()
    for _ in range(100):
        github.add_issue("By another workflow", "", author=github.author)
    project.night(rocm=failing([FFT]))
    assert (len(github.issues), github.issues[1]["labels"]) == (101, ["oddout"])

"""Declining an issue silences the failure that people saw, and no other."""

import copy

import pytest

from tests.integration.publish.github.results import (
    CSC,
    CSC_COMPLEX,
    FFT,
    FLAKY,
    MATMUL,
    SORT,
    Ran,
    failing,
)

OPEN, CLOSED = "open", "closed"
CRASH = "Segmentation fault"


@pytest.fixture(params=["not_planned", "duplicate"])
def decline(request, github):
    return lambda number: github.set_state(number, CLOSED, request.param)


def test_it_stays_closed_and_silent_as_its_cause_grows(project, github, decline):
    project.night(rocm=failing(CSC_COMPLEX))
    decline(1)
    assert project.night(rocm=failing(CSC_COMPLEX)).out == "Nothing to change.\n"
    project.night(rocm=failing(MATMUL))
    assert project.night(rocm=failing(MATMUL)).out == "Nothing to change.\n"
    assert (project.states(), github.comments) == ([CLOSED], {})


@pytest.mark.parametrize(
    ("backends", "said"),
    [
        ({"rocm": failing(CSC), "cuda": failing(CSC)}, "Now also fails on `cuda (sm_90)`."),
        ({"rocm": failing(CSC, architecture="gfx942")}, "Now also fails on `rocm (gfx942)`."),
    ],
)
def test_a_spread_reopens_it_once(project, decline, backends, said):
    project.night(rocm=failing(CSC))
    decline(1)
    project.night(**backends)
    assert project.states() == [OPEN]
    decline(1)
    project.night(times=2, **backends)
    assert project.states() == [CLOSED]
    assert project.comments(1) == [f"Reopening, since this is more than was declined. {said}"]


def test_another_backend_alone_or_a_crash_gets_its_own_issue(project, decline):
    project.night(rocm=failing([FFT]))
    decline(1)
    project.night(cuda=failing([FFT]))
    project.night(rocm=failing([FFT], CRASH))
    assert project.states() == [CLOSED, OPEN, OPEN]


def test_a_crash_on_the_second_of_its_backends_reopens_it(project, decline):
    project.night(cuda=failing([FFT]), rocm=failing([FFT]))
    decline(1)
    project.night(cuda=failing([FFT]), rocm=failing([FFT], CRASH))
    assert project.comments(1)[0].endswith("The diagnosis is now `crash`.")


def test_a_flake_that_becomes_a_failure_reopens_it(project, decline):
    project.night(rocm=Ran({FFT: FLAKY}))
    decline(1)
    project.night(rocm=failing([FFT]))
    assert project.states() == [OPEN]


def test_a_relapse_reopens_it_but_a_lucky_night_does_not(project, github, decline):
    project.night(rocm=failing(CSC))
    decline(1)
    project.night(times=2)
    project.night(rocm=failing(CSC))
    project.night(times=3)
    recovered = copy.deepcopy(github.issues[1])
    project.night()
    assert (github.issues[1], recovered["state"], github.comments) == (recovered, CLOSED, {})
    project.night(rocm=failing(CSC))
    assert project.states() == [OPEN]
    assert "It had stopped failing since it was closed." in project.comments(1)[0]


def test_a_later_outage_reopens_a_runners_issue(project, decline):
    project.night(rocm=None)
    decline(1)
    project.night(rocm=None)
    project.night()
    assert project.states() == [CLOSED]
    project.night(rocm=None)
    assert (project.states(), project.comments(1)) == (
        [OPEN],
        ["Reopening: `rocm` did not finish."],
    )


def test_a_declined_overflow_hides_no_other_failure(project, decline):
    project.night("--max-new=0", rocm=failing([FFT]))
    decline(1)
    project.night("--max-new=0", rocm=failing([FFT]))
    assert project.states() == [CLOSED]
    project.night("--max-new=0", rocm=failing([FFT, SORT]))
    assert project.states() == [OPEN]


def test_an_operation_declined_on_one_model_is_reported_on_another(project, decline):
    project.night(rocm=failing([FFT], operations={FFT: "fft"}))
    decline(1)
    project.night(rocm=failing([FFT], architecture="gfx942"))  # no time to locate it
    assert OPEN in project.states()

"""Broken machines and floods of failures make few issues."""

import pytest

from oddout.publish.github import marker
from tests.integration.publish.github.results import (
    FFT,
    MATMUL,
    NAN,
    SKIPPED,
    SORT,
    Ran,
    failing,
    many_causes,
)

OPEN, CLOSED = "open", "closed"


def test_a_broken_machine_is_one_issue(project, github):
    broken = Ran(many_causes(30).outcomes, problem="The GPU fell off the bus.", host="rack-1")
    project.night(times=2, rocm=broken, cuda=Ran(problem="Disk full.", host="rack-1"))
    (issue,) = github.issues.values()
    assert issue["title"] == "[cuda, rocm] The runner did not finish the suite"
    assert "The GPU fell off the bus." in issue["body"]
    assert "30 causes with 30 failing tests" in issue["body"]
    assert github.comments == {}


def test_a_runner_that_goes_down_again_reopens_its_issue(project):
    project.night(rocm=None)
    project.night(times=3)
    project.night(rocm=None)
    assert project.states() == [OPEN]
    assert project.comments(1)[-1] == "Reopening: `rocm` did not finish."


def test_nothing_arrived_at_all(project):
    project.night(cpu=None, cuda=None, rocm=None)
    (issue,) = project.github.issues.values()
    assert issue["title"].startswith("[cpu, cuda, rocm] The runner")


def test_two_machines_are_two_issues(project):
    project.night(cuda=None, rocm=None)
    assert project.states() == [OPEN, OPEN]


def test_causes_beyond_the_cap_wait_in_one_issue(project, github):
    project.night(rocm=many_causes(12))
    assert project.post().out == "Nothing to change.\n"
    assert github.issues[6]["title"] == "[rocm] 7 causes with 7 failing tests beyond the limit"
    project.night(rocm=many_causes(12))
    assert github.issues[6]["title"] == "[rocm] 2 causes with 2 failing tests beyond the limit"
    project.night(rocm=None)
    assert github.issues[6]["state"] == OPEN
    project.night(rocm=many_causes(12))
    assert project.states() == [OPEN] * 5 + [CLOSED] + [OPEN] * 8
    assert len({issue["title"] for issue in github.issues.values()}) == 14


def test_gathered_causes_that_are_fixed_close_their_issue(project):
    project.night("--max-new=0", rocm=failing([FFT, SORT]))
    project.night("--max-new=0", times=2)
    assert project.states() == [OPEN]
    project.night("--max-new=0")
    assert project.states() == [CLOSED]
    project.night("--max-new=0", rocm=failing([FFT]))
    assert project.states() == [OPEN]


@pytest.mark.parametrize(("causes", "requests"), [(1, 4), (20, 9), (2000, 4)])
def test_2000_failures_cost_a_handful_of_requests(project, github, causes, requests):
    project.night(rocm=many_causes(causes, 2000 // causes))
    assert len(github.requests) == requests
    totals = {1: "**2,000", 20: "15 causes with 1,500", 2000: "2,000 causes with 2,000"}
    assert f"{totals[causes]} failing tests" in github.issues[requests - 3]["body"]


def test_one_operation_in_thirty_functions_is_one_issue(project):
    flood = many_causes(30).outcomes
    project.night(times=2, rocm=Ran(flood, operations=dict.fromkeys(flood, "reduce_max")))
    assert project.states() == [OPEN]


def test_a_flood_without_an_operation_stays_in_one_issue_and_holds_nothing_up(project, github):
    flood = many_causes(30).outcomes
    project.night(times=2, rocm=Ran(flood))
    assert project.states() == [OPEN]
    assert "30 causes with 30 failing tests began together on rocm" in github.issues[1]["body"]
    project.night(rocm=Ran(flood | {FFT: NAN}))
    assert github.issues[2]["title"].startswith("[rocm] test_fft")
    project.night(times=3, suite=[FFT, *flood], rocm=many_causes(2))
    assert project.states() == [CLOSED, CLOSED, OPEN, OPEN]


def test_a_new_cause_goes_before_those_that_wait(project, github):
    project.night("--max-new=3", rocm=many_causes(12, cases=2))
    project.night("--max-new=3", rocm=Ran(many_causes(12, cases=2).outcomes | {FFT: NAN}))
    assert github.issues[5]["title"].startswith("[rocm] test_fft")


def test_a_broken_conftest_is_not_blamed_on_the_runner(project, github):
    project.night()
    broken = Ran(problem="ImportError while loading conftest 'suite/conftest.py'.")
    project.night(cpu=broken, cuda=broken, rocm=None)
    issue = github.issues[1]
    assert issue["title"] == "[cpu, cuda, rocm] pytest cannot run the suite"
    assert "runner" not in issue["labels"] and "oddout doctor" not in issue["body"]
    assert f"/compare/{'01' * 20}...{'02' * 20})" in issue["body"]


def test_a_test_outside_the_sample_cannot_be_skipped_to_close(project, monkeypatch):
    monkeypatch.setattr(marker, "TESTS_KEPT", 2)
    project.night(times=2, rocm=failing(MATMUL))
    assert project.comments(1) == []
    project.night("--close-after=1", rocm=Ran({max(MATMUL, key=marker.key_of): SKIPPED}))
    assert project.states() == [OPEN]
    project.night("--close-after=1")
    assert project.states() == [CLOSED]

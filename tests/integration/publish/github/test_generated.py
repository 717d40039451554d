"""Issues from `oddout fuzz`, whose programs are other ones every night."""

import pytest

from tests.integration.publish.github.results import FFT, Ran, failing

OPEN, CLOSED = "open", "closed"


def programs(seed, count=4):
    return [f"oddout-fuzz::generated_program[{seed}-{number}]" for number in range(count)]


def found(*tests, primitive="fft"):
    return failing(tests, operations=dict.fromkeys(tests, primitive))


@pytest.fixture
def fuzz(project):
    def post(suite, *options, **backends):
        folder = project.run(suite=suite, **backends)
        posted = project.oddout("post", folder, "--history", project.history, *options)
        assert posted.code == 0, posted.err
        return posted.out

    return post


def test_only_its_own_programs_close_it(project, github, fuzz):
    fuzz(programs(1), rocm=found(programs(1)[2]))
    assert "`--program 1-2` counts" in github.issues[1]["body"]
    for seed in range(2, 6):
        assert fuzz(programs(seed)) == project.night().out == "Nothing to change.\n"
    fuzz(programs(6), rocm=found(programs(6)[0]))
    for _ in range(3):
        fuzz([programs(1)[2]])
    assert (project.states(), github.comments) == ([OPEN], {})
    for seed in range(7, 10):
        fuzz([*programs(seed), programs(1)[2], programs(6)[0]])
    assert (project.states(), github.issues[1]["state_reason"]) == ([CLOSED], "completed")


def test_it_does_not_disturb_the_suites_issues_history_or_baseline(project, github, fuzz):
    project.night(rocm=failing([FFT]), cuda=None)
    before = [issue.copy() for issue in github.issues.values()], project.history.read_bytes()
    for seed in range(4):
        fuzz(programs(seed), cpu=Ran(problem="Killed."))
    fuzz([], "--fuzz", cpu=Ran(problem="Killed."), cuda=None, rocm=None)
    assert (list(github.issues.values()), project.history.read_bytes()) == before
    assert project.change(rocm=failing([FFT])).code == 0


def test_an_operation_that_the_suite_found_first_is_one_issue(project, github, fuzz):
    project.night(rocm=found(FFT))
    fuzz(programs(1), rocm=found(*programs(1)))
    assert FFT in github.issues[1]["body"] and github.comments == {}
    project.night(times=3)
    assert project.states() == [OPEN], "the test avoids the operation, which is still wrong"
    for _ in range(3):
        fuzz(programs(1, count=3))
    assert project.states() == [CLOSED]


def test_an_operation_that_a_program_found_first_is_one_issue(project, github, fuzz):
    fuzz(programs(1), rocm=found(programs(1)[0]))
    project.night(rocm=found(FFT))
    for _ in range(3):
        fuzz(programs(1))
    assert project.states() == [OPEN] and FFT in github.issues[1]["body"]


def test_it_has_an_overflow_issue_of_its_own(project, github, fuzz):
    project.night("--max-new=0", rocm=failing([FFT]))
    suites = github.issues[1].copy()
    fuzz(programs(1), "--max-new=0", rocm=found(programs(1)[0]))
    assert (github.issues[1], project.states()) == (suites, [OPEN, OPEN])

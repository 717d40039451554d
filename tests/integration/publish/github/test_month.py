"""A month of nightly runs must leave exactly the right issues, however badly GitHub behaves."""

import copy

import pytest

from tests.integration.publish.github.results import (
    CSC,
    CSC_COMPLEX,
    FFT,
    FLAKY,
    NAN,
    SKIPPED,
    SORT,
    SVD,
    Ran,
    failing,
    many_causes,
)

UNSUPPORTED = "NotImplementedError: no svd here"


def backends_on(night):
    rocm, cuda = {}, {}
    if 2 <= night <= 10 or 19 <= night <= 20:  # new, grown on 5, fixed on 11, relapsed on 19
        rocm |= dict.fromkeys(CSC if 5 <= night <= 10 else CSC_COMPLEX, NAN)
    if night == 12:  # skipping is no fix
        rocm[CSC[0]] = SKIPPED
    if night in (6, 11, 16):
        cuda[SORT] = FLAKY
    if night >= 14:  # closed as not planned on 15
        rocm[SVD] = UNSUPPORTED
    if night >= 24:  # closed as completed on 26, though it still fails
        cuda[FFT] = NAN
    return {"rocm": None if night in (8, 9) else Ran(rocm), "cuda": Ran(cuda)}


# After each night, for issues 1 and up: o is open, c is closed.
STATES = {
    1: "",
    2: "o",
    6: "oo",
    8: "ooo",
    12: "ooc",
    14: "ooco",
    15: "cocc",
    19: "oocc",
    23: "cocc",
    24: "cocco",
    25: "cccco",
    26: "ccccc",
    27: "cccco",
}


@pytest.mark.parametrize(("seed", "fault_rate"), [(0, 0), (1, 0.15), (2, 0.4)])
def test_a_month_of_nights(project, github, seed, fault_rate):
    github.random.seed(seed)
    github.fault_rate = fault_rate
    for night in range(1, 31):
        project.run(**backends_on(night))
        if fault_rate and github.random.random() < 0.3:
            project.history.unlink(missing_ok=True)
        assert any(project.post().code == 0 for _ in range(10))
        if night % 3 == 0:
            before = copy.deepcopy((github.issues, github.comments))
            project.post()
            assert (github.issues, github.comments) == before
        if night == 3:
            github.issues[1]["body"] += "\r\n\r\nProbably the output buffer."
            github.issues[1]["labels"].append("P1")
        if night == 15:
            github.set_state(4, "closed", "not_planned")
            declined = copy.deepcopy(github.issues[4])
        if night == 26:
            github.set_state(5, "closed", "completed")
        expected = STATES[max(since for since in STATES if since <= night)]
        assert "".join(state[0] for state in project.states()) == expected, f"night {night}"

    assert bool(github.faults) == bool(fault_rate)
    assert [
        (issue["title"].split(":")[0], issue["labels"]) for issue in github.issues.values()
    ] == [
        ("[rocm] test_matmul", ["oddout", "backend:rocm", "verdict:backend-only", "P1"]),
        ("[cuda] test_sort", ["oddout", "backend:cuda", "verdict:flaky"]),
        ("[rocm] The runner did not finish the suite", ["oddout", "backend:rocm", "runner"]),
        ("[rocm] test_svd", ["oddout", "backend:rocm", "verdict:backend-only"]),
        ("[cuda] test_fft", ["oddout", "backend:cuda", "verdict:backend-only"]),
    ]
    passed = "Closing: these tests passed in {} consecutive complete runs on `{}`."
    grown, *later = project.comments(1)
    assert grown.startswith("More tests fail now, 6 in all. New: `test_ops.py::test_matmul[CSC-fl")
    assert later == [
        passed.format(3, "rocm (gfx90a)"),
        "Reopening: this fails on `rocm (gfx90a)`.",
        passed.format(3, "rocm (gfx90a)"),
    ]
    assert project.comments(2) == [passed.format(9, "cuda (sm_90)")]
    assert project.comments(3) == ["Closing: `rocm` finished 3 consecutive runs."]
    assert (project.comments(4), github.issues[4]) == ([], declined)
    assert project.comments(5) == ["Reopening: this fails on `cuda (sm_90)`."]
    assert github.issues[1]["body"].count("Probably the output buffer.") == 1
    assert "First reported on 2026-11-03." in github.issues[1]["body"]


@pytest.mark.parametrize("takes_effect", [False, True])
def test_github_may_go_down_at_any_request(project, github, takes_effect):
    project.night("--close-after=1", rocm=failing([SVD], UNSUPPORTED))
    project.night("--close-after=1", rocm=failing([FFT, *CSC_COMPLEX]))
    # This night reopens, comments, closes, opens, gathers, and reports a runner.
    rocm = many_causes(3).outcomes | dict.fromkeys(CSC, NAN) | {SVD: UNSUPPORTED}
    project.run(rocm=Ran(rocm), cuda=None)
    options = ["--close-after=1", "--max-new=1"]
    history = project.history.read_bytes()
    start = copy.deepcopy((github.issues, github.comments))

    def outcome():
        issues = [issue | {"closed_at": None} for issue in github.issues.values()]
        return issues, dict(github.comments)

    github.requests.clear()
    assert project.post(*options).code == 0
    wanted, requests = outcome(), len(github.requests)
    assert project.states() == ["open", "open", "closed", "open", "open", "open"]
    for last in range(1, requests + 1):
        github.issues, github.comments = copy.deepcopy(start)
        project.history.write_bytes(history)
        github.requests.clear()
        github.dies_at = (last, takes_effect)
        assert project.post(*options).code == 3
        github.dies_at = None
        assert project.post(*options).code == 0
        assert outcome() == wanted, f"after dying at request {last}"

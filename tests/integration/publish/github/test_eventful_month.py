"""A month with all that happens to a team: the tracker and the check are right on every day."""

import pytest

from tests.integration.publish.github.results import (
    FFT,
    NAN,
    SORT,
    SUITE,
    SVD,
    Ran,
    many_causes,
    off_by,
)

UNSUPPORTED = "NotImplementedError: no svd here"


ATTENTION, SOFTMAX = "test_nn.py::test_attention", "test_nn.py::test_softmax"
FLOOD = list(many_causes(30).outcomes)


def eventful_night(night):
    """The arguments of `Project.run`."""
    sort = SORT if night < 6 else "test_ops.py::test_argsort"  # renamed
    rocm, cuda, operations = {}, {}, {}
    if 2 <= night <= 9:
        rocm[sort] = off_by(0.02)
    if 3 <= night <= 7:  # one fault in 30 functions, located from the third night
        cuda |= dict.fromkeys(FLOOD, NAN)
        operations = dict.fromkeys(FLOOD, "reduce_max") if night >= 5 else {}
    if night >= 4:  # transferred on 8
        rocm[FFT] = "RuntimeError: hipFFT failed"
    if 11 <= night <= 17 or night >= 23:  # declined on 12 and 16, spreads on 15, relapses on 23
        rocm[SVD] = UNSUPPORTED
    if 15 <= night <= 17:
        cuda[SVD] = UNSUPPORTED
    if 24 <= night <= 26:  # fixed by a pull request on 26
        rocm[ATTENTION] = off_by(0.02)
    suite = [*(sort if test == SORT else test for test in SUITE), *FLOOD, ATTENTION, SOFTMAX]
    cuda = None if night in (13, 21) else Ran(cuda, operations=operations)  # its runner is offline
    return {"suite": suite, "rocm": Ran(rocm), "cuda": cuda}


# The open issues after each night.
EVENTFUL = {
    1: [],
    2: ["test_sort"],
    3: ["test_sort", "30 causes"],
    4: ["test_sort", "30 causes", "test_fft"],
    5: ["test_sort", "test_fft", "reduce_max on"],
    6: ["test_argsort", "test_fft", "reduce_max on"],
    8: ["test_argsort", "reduce_max on"],
    10: ["test_argsort"],
    11: ["test_argsort", "test_svd"],
    12: [],
    13: ["The runner"],
    15: ["test_svd", "The runner"],
    16: [],
    23: ["test_svd"],
    24: ["test_svd", "test_attention"],
    26: ["test_svd"],
}


@pytest.mark.parametrize("fault_rate", [0, 0.1])
def test_an_eventful_month(project, github, monkeypatch, fault_rate):
    def issue(word):
        return next(number for number, each in github.issues.items() if word in each["title"])

    def rerun(night, folder):
        with monkeypatch.context() as during:
            during.setenv("GITHUB_RUN_ID", str(run_ids[night]))
            during.setenv("GITHUB_RUN_ATTEMPT", "2")
            assert project.post(folder=folder).code == 0

    github.fault_rate = fault_rate
    commits, run_ids = {}, {}
    for night in range(1, 31):
        results = eventful_night(night)
        project.night(**results)
        commits[night], run_ids[night] = project.tip, 1000 + project.nights
        if night == 8:
            github.transfer(issue("test_fft"))
        if night in (12, 16):
            github.set_state(issue("test_svd"), "closed", "not_planned")
        if night == 21:  # the failed job is re-run, and the other backends' results stay
            assert project.states()[-1] == "open"
            first = project.latest
            again = project.run(commits[21], results["suite"], cpu=None, rocm=None)
            (again / "cuda").rename(first / "cuda")
            rerun(21, first)
            assert "1 of 3 good runs" in github.issues[issue("The runner")]["body"]
            github.set_state(issue("The runner"), "closed", "completed")
        if night == 26:
            review_pull_requests(project, results, issue("test_attention"))
            github.set_state(issue("test_attention"), "closed", "completed")
        for old in {26: [26], 28: [3, 25]}.get(night, []):
            rerun(old, project.run(commits[old], **eventful_night(old)))
        titles = [each["title"] for each in github.issues.values() if each["state"] == "open"]
        subjects = [" ".join(t.partition("] ")[2].split(":")[0].split()[:2]) for t in titles]
        expected = EVENTFUL[max(since for since in EVENTFUL if since <= night)]
        assert [s for s in subjects if s] == expected, f"night {night}"

    assert len(project.states()) == 6 and len(github.departed) == 1
    assert [said.split(".")[0] for said in project.comments(issue("test_svd"))] == [
        "Reopening, since this is more than was declined",
        "Reopening: this fails on `rocm (gfx90a)`",
    ]
    assert len(project.comments(issue("test_argsort"))) == 2


def review_pull_requests(project, main, attention):
    def with_rocm(**changes):
        tests = {f"test_nn.py::{name}": outcome for name, outcome in changes.items()}
        return project.change(**main | {"rocm": Ran(main["rocm"].outcomes | tests)})

    alone, fixes = with_rocm(), with_rocm(test_attention=None)
    breaks = with_rocm(test_softmax=NAN)
    worsens = with_rocm(test_attention="Fatal Python error: Aborted")
    assert [(c.code, c.status["description"]) for c in (alone, fixes, breaks, worsens)] == [
        (0, "No test newly fails; 3 fail as on the main branch"),
        (0, "No test newly fails; 2 fail as on the main branch"),
        (1, "1 test newly failing"),
        (1, "1 test newly failing"),
    ]
    assert [f"`Fixes #{attention}`" in c.comment for c in (alone, fixes)] == [False, True]
    assert ["in another way" in c.comment for c in (breaks, worsens)] == [False, True]

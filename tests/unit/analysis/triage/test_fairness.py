import pytest

from oddout.analysis.analyse import analyse
from oddout.analysis.triage.verdicts import exit_code
from oddout.formats.folder import Environment
from oddout.publish.reports.wording import where
from tests.unit.analysis.samples import FAIL, PASS, properties, write_run


@pytest.mark.parametrize(
    ("cpu", "doubt"),
    [
        ({}, ""),
        ({"jax": "0.11.2"}, ""),
        ({"commit": "other"}, ""),
        ({"source": "other"}, "other code"),
        ({"commit": "other", "source": ""}, "other code"),
        ({"pytest_args": ["-k", "t", "-vx", "--tb=short", "tests/test_a.py::t"]}, ""),
        ({"pytest_args": ["--fuzz-seed=3", "1-17"]}, ""),  # a program has its seed in its name
        ({"pytest_args": ["-W", "ignore"]}, "other pytest options"),
        ({"pytest_args": ["--hypothesis-seed=3"]}, "other pytest options"),
    ],
)
def test_a_pass_counts_only_where_the_backend_is_all_that_differs(tmp_path, cpu, doubt):
    same = {"commit": "abc", "source": "123"}
    write_run(tmp_path, "cpu", {"t": PASS}, **same | cpu)
    write_run(tmp_path, "rocm", {"t": FAIL}, **same)
    triage = analyse([str(tmp_path)])
    (cause,) = triage.causes
    expected = ("inconclusive", ()) if doubt else ("backend-only", ("cpu",))
    assert (cause.verdict, cause.passes_on) == expected
    assert doubt in where(cause, triage) and exit_code(triage) == 1


@pytest.mark.parametrize(
    ("seeds", "verdict"),
    [
        ("--randomly-seed=1", "backend-only"),
        ("--randomly-seed=1 --hypothesis-seed=2", "inconclusive"),
    ],
)
def test_seeds(tmp_path, seeds, verdict):
    Environment(seeds=seeds).write(write_run(tmp_path, "cpu", {"t": PASS}) / "environment.json")
    both = Environment(seeds="--randomly-seed=1 --hypothesis-seed=1")
    both.write(write_run(tmp_path, "rocm", {"t": FAIL}) / "environment.json")
    triage = analyse([str(tmp_path)])
    assert (triage.causes[0].verdict, bool(triage.warnings)) == (verdict, verdict == "inconclusive")


def test_a_failure_that_the_harness_doubts(tmp_path):
    write_run(tmp_path, "cpu", {"t": PASS})
    write_run(tmp_path, "rocm", {"t": properties(unfair="it was not tried alone") + FAIL})
    triage = analyse([str(tmp_path)])
    assert where(triage.causes[0], triage) == "rocm; inconclusive, since it was not tried alone"


def test_one_fair_pass_is_enough(tmp_path):
    for name, result, source in (("cpu", PASS, "1"), ("cuda", PASS, "2"), ("rocm", FAIL, "2")):
        write_run(tmp_path, name, {"t": result}, source=source)
    (cause,) = analyse([str(tmp_path)]).causes
    assert (cause.verdict, cause.passes_on) == ("backend-only", ("cuda",))

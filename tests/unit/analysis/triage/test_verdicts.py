import pytest

from oddout.analysis.triage.verdicts import exit_code
from tests.unit.analysis.samples import (
    FAIL,
    FLAKY,
    PASS,
    SKIP,
    XFAIL,
    failure,
    junit,
    properties,
    triaged,
    verdicts,
)


@pytest.mark.parametrize(
    ("results", "expected", "code"),
    [
        ((PASS, PASS, PASS), None, 0),
        ((PASS, PASS, FAIL), ("backend-only", "rocm"), 1),
        ((PASS, SKIP, FAIL), ("backend-only", "rocm"), 1),
        ((PASS, FAIL, FAIL), ("some-backends", "cuda", "rocm"), 1),
        ((PASS, FLAKY, FAIL), ("some-backends", "cuda", "rocm"), 1),
        ((None, FAIL, FAIL), ("everywhere", "cuda", "rocm"), 1),
        ((SKIP, XFAIL, FAIL), ("inconclusive", "rocm"), 1),
        ((PASS, PASS, FLAKY), ("flaky", "rocm"), 1),
        ((PASS, None, SKIP), ("skip-gap", "cuda", "rocm"), 0),
        ((PASS, PASS, XFAIL), None, 0),
        ((SKIP, SKIP, None), None, 0),
    ],
)
def test_verdicts(tmp_path, results, expected, code):
    backends = {
        name: {"ok": PASS} | ({} if result is None else {"t": result})
        for name, result in zip(("cpu", "cuda", "rocm"), results, strict=True)
    }
    triage = triaged(tmp_path, **backends)
    assert verdicts(triage) == ({"t": expected} if expected else {})
    assert exit_code(triage) == code


def test_absence_from_an_incomplete_backend_is_neither_pass_nor_gap(tmp_path):
    triage = triaged(tmp_path, cpu={"a": PASS, "b": PASS, "c": FAIL}, rocm=junit({"a": PASS})[:-9])
    assert verdicts(triage) == {"c": ("inconclusive", "cpu")}
    assert (exit_code(triage), exit_code(triage, ["cpu"])) == (3, 1)


def test_a_compared_program_that_fails_on_one_backend_is_no_skip_gap(tmp_path):
    cpu, rocm = junit({"program": PASS}, "compare"), junit({"ne_701aa159": FAIL}, "compare")
    triage = triaged(tmp_path, cpu=cpu, rocm=rocm)
    assert [finding.test for finding in triage.findings] == ["compare::ne_701aa159"]


def test_only_the_backends_asked_for_decide_the_exit_code(tmp_path):
    triage = triaged(tmp_path, cpu={"a": PASS}, rocm={"a": FAIL})
    assert [exit_code(triage, [name]) for name in ("cpu", "rocm", "cuda")] == [0, 1, 3]


def test_a_module_that_fails_to_import_is_one_finding(tmp_path):
    broken = junit({"tests.test_a": failure("collection failure", tag="error")}, "")
    triage = triaged(tmp_path, cpu={"a": PASS, "b": PASS}, rocm=broken)
    assert verdicts(triage) == {"tests.test_a": ("backend-only", "rocm")}
    assert triage.causes[0].command == "pytest 'tests/test_a.py'"
    unrelated = junit({"a": PASS}, "tests.test_ab")
    triage = triaged(tmp_path, cpu=unrelated, rocm=broken)
    assert verdicts(triage)["tests.test_a"] == ("inconclusive", "rocm")


def test_ids_from_different_root_folders_are_matched(tmp_path):
    triage = triaged(tmp_path, cpu={"a": PASS}, rocm=junit({"a": FAIL}, "test_a"))
    assert verdicts(triage) == {"a": ("backend-only", "rocm")}
    assert "'tests.'" in triage.warnings[0]


def test_suites_with_nothing_in_common_are_warned_of(tmp_path):
    assert "no test in common" in triaged(tmp_path, a={"x": PASS}, b={"y": PASS}).warnings[0]


def test_one_id_with_other_parameters_is_another_case(tmp_path):
    def cases(*results):
        numbered = {
            f"testSvd{number}": properties(param_n=n) + result
            for number, (n, result) in enumerate(results)
        }
        return junit(numbered, "linalg_test.LinalgTest")

    cpu = cases((1, PASS), (2, PASS), (3, FAIL))
    triage = triaged(tmp_path, cpu=cpu, rocm=cases((2, FAIL), (9, FAIL), (8, FAIL)))
    assert {test: verdict[0] for test, verdict in verdicts(triage).items()} == {
        "testSvd0": "backend-only",  # n=2 passes on cpu, under another number
        "testSvd1": "inconclusive",
        "testSvd2": "inconclusive",
    }
    assert "parameters of 3" in triage.warnings[0]


def test_cases_numbered_differently_are_not_compared(tmp_path):
    cpu = junit({"testSvd0": PASS, "testQr0": PASS}, "m.Test")
    cuda = junit({"testSvd0": FAIL, "testSvd1": PASS, "testQr0": FAIL}, "m.Test")
    triage = triaged(tmp_path, cpu=cpu, cuda=cuda)
    assert verdicts(triage) == {
        "testSvd0": ("inconclusive", "cuda"),
        "testSvd1": ("skip-gap", "cpu"),
        "testQr0": ("backend-only", "cuda"),
    }
    assert "testSvd has 1 on cpu; 2 on cuda" in triage.warnings[0]

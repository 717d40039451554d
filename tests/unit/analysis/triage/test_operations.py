"""Causes that follow a located operation."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oddout.analysis.analyse import analyse
from oddout.analysis.junit.operations import read_operation
from oddout.analysis.known.entries import new_entries
from oddout.analysis.known.file import known_patterns, read_entries
from oddout.analysis.triage.clauses import Cases
from oddout.analysis.triage.conditions import find_condition
from oddout.core.errors import UsageError
from tests.unit.analysis.samples import (
    PASS,
    failure,
    grid,
    located,
    properties,
    triaged,
    write_run,
)


def bare(statement="assert ok", message="assert False"):
    return failure(
        message, f"    def test():\n>       {statement}\nE       {message}\n\nt.py:3: Error"
    )


MAX, EXP, BARE = located() + bare(), located("exp") + bare(), bare()
OUTSIDE = properties(no_operation="The difference is outside JAX's computations.") + BARE


def on_rocm(folder, known=None, **results):
    return against_cpu(folder, results, known)


def against_cpu(folder, results, known=None):
    return triaged(folder, known, rocm=results, cpu=dict.fromkeys(results, PASS))


def causes(triage):
    return {
        (cause.operation and "+".join(cause.operation.primitives), cause.backends): sorted(
            test.partition("::")[2] for test in cause.tests
        )
        for cause in triage.causes
    }


def test_one_operation_is_one_cause_whose_id_outlives_its_tests(tmp_path):
    other = located(operand="float16[9000]") + failure("ValueError: NaN loss")
    [cause] = on_rocm(tmp_path, test_a=MAX, test_b=other).causes
    assert (len(cause.tests), cause.functions) == (2, 2)
    [later] = on_rocm(tmp_path, test_c=MAX).causes
    [elsewhere] = triaged(tmp_path, cuda={"test_c": MAX}, cpu={"test_c": PASS}).causes
    assert cause.id == later.id != elsewhere.id


def test_two_faults_in_one_function_stay_two_and_a_test_with_both_names_the_other(tmp_path):
    both = located("exp", "imprecise", source="lib.py:9") + MAX
    triage = against_cpu(tmp_path, {"t[1]": MAX, "t[2]": EXP, "t[3]": both})
    assert causes(triage) == {
        ("reduce_max", ("rocm",)): ["t[1]", "t[3]"],
        ("exp", ("rocm",)): ["t[2]"],
    }
    assert re.search("1 of 2 also need .*: exp .* at lib.py:9", " ".join(triage.causes[0].notes))


@pytest.mark.parametrize(
    ("peers", "unsought", "joins"),
    [
        ([MAX, MAX], BARE, True),
        ([MAX], bare("assert other"), False),
        ([MAX], bare(message="assert nan == 1"), False),
        ([MAX], OUTSIDE, False),
        ([MAX, EXP], BARE, False),
        ([MAX, OUTSIDE], BARE, False),
        ([located("exp") + MAX], BARE, False),
        ([located() + failure()], failure(), False),  # no statement is known
    ],
)
def test_a_failure_joins_only_cases_just_like_it(tmp_path, peers, unsought, joins):
    results = {f"t[{at}]": peer for at, peer in enumerate(peers)}
    triage = against_cpu(tmp_path, results | {"t[late]": unsought, "other": BARE})
    by_test = {test.partition("::")[2]: cause for cause in triage.causes for test in cause.tests}
    assert bool(by_test["t[late]"].operation) == joins
    assert ("1 of 3 were not located" in " ".join(by_test["t[late]"].notes)) == joins
    assert (
        by_test["other"].operation is None and "No operation was sought" in by_test["other"].advice
    )


def test_an_operation_is_the_cause_only_where_it_was_located(tmp_path):
    triage = triaged(
        tmp_path,
        rocm={"t[own]": MAX, "t[reference]": MAX, "t[late]": BARE, "both": MAX, "differ": MAX},
        cuda={"t[own]": PASS, "t[reference]": PASS, "t[late]": PASS, "both": MAX, "differ": EXP},
        cpu={"t[own]": PASS, "t[reference]": BARE, "t[late]": BARE, "both": PASS, "differ": PASS},
    )
    assert causes(triage) == {
        ("reduce_max", ("rocm",)): ["t[own]"],
        ("reduce_max", ("cuda", "rocm")): ["both"],
        (None, ("cpu", "rocm")): ["t[late]", "t[reference]"],
        (None, ("cuda", "rocm")): ["differ"],
    }
    [differ] = [cause for cause in triage.causes if cause.example.endswith("differ")]
    assert [note[:12] for note in differ.notes] == ["On cuda: exp", "On rocm: red"]


def test_what_only_also_differs_is_no_cause(tmp_path):
    [cause] = on_rocm(tmp_path, test_a=located(confirmed=False) + OUTSIDE).causes
    assert cause.operation is None and "reduce_max" not in cause.title
    assert "outside JAX" in cause.notes[0] and cause.notes[1].startswith("Also differs on rocm")
    assert cause.failing_line == "t.py:3: assert ok"


def test_the_last_program_is_named_at_a_crash(tmp_path):
    crash = properties(kind="crash", last_program="compiling step at a.py:3") + failure("SIGSEGV")
    [cause] = on_rocm(tmp_path, test_a=crash).causes
    assert cause.notes == ("The last program: compiling step at a.py:3.",)


@pytest.mark.parametrize(("body", "says"), [(MAX, "stands by itself"), (OUTSIDE, "not rule out")])
@pytest.mark.parametrize("jax", ["0.12.0", "0.10.2"])
def test_other_versions_of_jax_qualify_the_finding(tmp_path, body, says, jax):
    write_run(tmp_path, "rocm", {"test_a": body}, jax=jax)
    write_run(tmp_path, "cpu", {"test_a": PASS})
    [cause] = analyse([str(tmp_path)]).causes
    assert (says in " ".join(cause.notes)) == (jax != "0.12.0")


VALID = (
    '{"primitives": ["ne"], "operands": [], "severity": "wrong", "summary": "", "confirmed": true'
)
JSON = st.sampled_from(
    ['"\\ud800\\u0000"', "NaN", "-1", "null", '[["a", NaN]]', '["\\ud800"]', "[]"]
)
KEY = st.sampled_from(["primitives", "operands", "errors", "position", "evidence", "source"])


@given(st.dictionaries(KEY, JSON), st.sampled_from(["}", ', "position": 0}', ""]))
def test_a_damaged_property_is_dropped_or_printable(tmp_path_factory, changes, end):
    text = VALID + "".join(f', "{key}": {value}' for key, value in changes.items()) + end
    found = read_operation(text, tmp_path_factory.getbasetemp())
    assert found or changes or not end
    if found:
        assert (found.title + found.source).isprintable() and found.bundle is None
        assert all(0 <= error <= 1 for _, error in found.errors)


def imprecise(suggestion):
    detail = f"relative errors near 1e-03{suggestion and f'; {suggestion} would pass'}"
    return properties(diagnosis="reduced-precision", detail=detail) + BARE


@pytest.mark.parametrize("operation", ["", located("dot_general", "imprecise")])
@pytest.mark.parametrize(
    ("suggestions", "tolerance"),
    [
        (["rtol=0.0005", "rtol=0.0012", "rtol=9e-05"], "rtol=0.0012"),
        (["rtol=0.0005", "atol=0.02"], "rtol=0.0005 with atol=0.02"),
        (["rtol=0.0005", ""], ""),
    ],
)
def test_a_suggested_tolerance_passes_every_case(tmp_path, operation, suggestions, tolerance):
    results = {f"t[{n}]": operation + imprecise(each) for n, each in enumerate(suggestions)}
    [cause] = against_cpu(tmp_path, results).causes
    assert cause.tolerance == tolerance
    assert re.findall("; (.*) would pass", cause.explanation) == [tolerance] * bool(tolerance)


def test_a_condition_spans_the_functions_that_share_a_parameter(tmp_path):
    sizes = {"body": MAX, "named": True, "fails": lambda size, **_: size >= 4096}
    results = {
        **grid("test_a", size=[8, 4095, 4096, 9000], axis=[0, 1], **sizes),
        **grid("test_b", size=[8, 4096], mode=["x", "y"], **sizes),
        "test_c": MAX,
    }
    [cause] = against_cpu(tmp_path, results).causes
    assert cause.condition.when == {"size": ("4096", "9000")} and not cause.condition.exact
    assert "size ≥ 4096 (6 of 6); this leaves aside 1" in cause.condition.sentence


def test_a_nearly_exact_condition_names_its_exceptions():
    cases = [
        {"op": op, "dtype": dtype, "seed": str(seed)}
        for op in ("max", "sum", "prod")
        for dtype in ("f32", "f64")
        for seed in range(12)
    ]
    failing = [*cases[1:12], cases[-1]]
    condition = find_condition(failing, Cases([case for case in cases if case not in failing]))
    assert condition.when == {"op": ("max",), "dtype": ("f32",)} and not condition.exact
    assert "(11 of 12); it passes with [max-f32-0]" in condition.sentence
    assert condition.sentence.endswith("1 that fail: [prod-f64-11]")


def new(triage):
    return {finding.test.partition("::")[2] for finding in triage.findings if finding.new_on}


def test_an_accepted_operation_is_known_in_any_test_and_hides_nothing_else(tmp_path):
    known = "\n".join(new_entries(on_rocm(tmp_path, test_a=MAX, test_b=MAX)))
    assert known.count("[[failure]]") == 1 and 'operation = "reduce_max"' in known
    others = {
        "test_a": BARE,
        "test_b": EXP,
        "unconfirmed": located(confirmed=False) + BARE,
        "both": located("exp") + MAX,
        "group": located("reduce_max+exp") + BARE,
        "imprecise": located(severity="imprecise") + BARE,
        "integers": located(operand="int32[9]") + BARE,
        "t[joined]": BARE,
    }
    assert new(against_cpu(tmp_path, others | {"t[0]": MAX}, known)) == {*others}
    assert new(triaged(tmp_path, known, cuda={"t": MAX})) == {"t"}
    assert known_patterns(tmp_path / "known.toml", "rocm", "rocm", []) == []


def test_accepting_a_cause_covers_its_tests_that_need_a_second_operation(tmp_path):
    slight = located("exp", "imprecise")
    results = {"test_a": MAX, "test_b": slight + MAX, "test_c": slight + BARE}
    triage = against_cpu(tmp_path, results)
    known = "\n".join(new_entries(triage, [triage.causes[0].id]))
    assert new(against_cpu(tmp_path, results, known)) == {"test_c"}
    assert "operation" not in "".join(new_entries(triage, skip=True))


ENTRY = '[[failure]]\noperation = "reduce_max"\nbackend = "rocm"\nreason = "reported"\n'


@pytest.mark.parametrize(
    ("body", "fixed"), [(PASS, True), (EXP, True), (BARE, False), (MAX, False)]
)
def test_an_operation_is_fixed_once_no_failure_may_be_its(tmp_path, body, fixed):
    assert bool(on_rocm(tmp_path, ENTRY, test_a=body).fixed) == fixed


@pytest.mark.parametrize("line", ["skip = true", 'severity = "bad"', 'numbers = "real"'])
def test_a_bad_entry_for_an_operation_is_refused(tmp_path, line):
    (tmp_path / "known.toml").write_text(ENTRY + line)
    with pytest.raises(UsageError):
        read_entries(tmp_path / "known.toml")

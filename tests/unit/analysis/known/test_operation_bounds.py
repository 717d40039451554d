"""An `operation` entry covers only confirmed failures within the accepted bounds."""

import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oddout.analysis.analyse import analyse
from oddout.analysis.known.entries import new_entries
from oddout.analysis.known.file import read_entries
from oddout.core.errors import UsageError
from tests.unit.analysis.samples import PASS, failure, located, triaged, write_run

ASSERTION = failure(
    "assert False", "    def test():\n>       assert ok\nE       assert False\n\nt.py:3: Error"
)
THRESHOLD = "right up to 4,095 elements"
ENTRY = '[[failure]]\noperation = "reduce_max"\nbackend = "rocm"\n'


def make_failure(operand="float32[5000]", **fields):
    return located(operand=operand, **fields) + ASSERTION


def make_imprecise_failure(summary, severity="imprecise"):
    return make_failure(summary=summary, severity=severity)


def accept(directory, **results):
    return "\n".join(new_entries(triaged(directory, "", rocm=results)))


def list_new_tests(triage):
    return {finding.test.partition("::")[2] for finding in triage.findings if not finding.known}


TF32 = make_imprecise_failure("is less precise: off by 1e-03, where the CPU is within 6e-08")
HALF = make_imprecise_failure("is less precise: off by 3e-02, where the CPU is within 6e-08")
ROUNDING = make_imprecise_failure("rounds differently, by 2e-07", "rounding")
SIGNED_ZERO = make_imprecise_failure("gives a zero of the other sign", "rounding")
NARROW = make_imprecise_failure("is computed in too narrow a type, and gives 3 for 4")


@pytest.mark.parametrize(
    ("accepted", "later", "is_known"),
    [
        (make_failure(limit=THRESHOLD), make_failure("float32[4096]"), True),
        (make_failure(limit=THRESHOLD), make_failure("float32[100,1000]"), True),
        (make_failure(limit=THRESHOLD), make_failure("float32[4095]"), False),
        (make_failure(limit=THRESHOLD), make_failure("float32[2,4]"), False),
        (make_failure(), make_failure("float32[50,100]"), True),
        (make_failure(), make_failure("float32[4096]"), False),
        (make_failure("float32[8]"), make_failure(), False),
        (make_failure(), make_failure("float64[5000]"), False),
        (make_failure(), make_failure(summary="gives NaN"), False),
        (make_failure(), make_failure(summary="gives 3 for 4"), False),
        (make_failure(summary="gives 1 for 2"), make_failure(summary="gives 3 for 4"), True),
        (make_failure(), located(operand="float32[8]") + make_failure(), False),
        (make_failure(), located(operand="float32[5000]") + make_failure("float32[8]"), False),
        (TF32, ROUNDING, True),
        (TF32, HALF, False),
        (TF32, NARROW, False),
        (ROUNDING, TF32, False),
        (SIGNED_ZERO, TF32, False),
    ],
)
def test_entry_covers_only_accepted_bounds(tmp_path, accepted, later, is_known):
    known = accept(tmp_path, test_old=accepted)
    (finding,) = triaged(tmp_path, known, rocm={"test_new": later}).findings
    assert finding.known == is_known
    assert finding.not_known_because == ("" if is_known else "outside-bounds")


def test_bounds_of_one_dtype_or_backend_do_not_apply_to_another(tmp_path):
    small, large = make_failure("float32[8]"), make_failure("float64[5000]")
    triage = triaged(tmp_path, rocm={"a": small, "b": large}, cuda={"a": large, "b": large})
    known = "\n".join(new_entries(triage))
    later = triaged(
        tmp_path,
        known,
        rocm={"a": small, "other_dtype": make_failure("float64[8]")},
        cuda={"b": large, "other_backend": small},
    )
    assert list_new_tests(later) == {"other_dtype", "other_backend"}


@pytest.mark.parametrize(
    ("keys", "expected_new"),
    [
        ('reason = "reduce_max on float32[4096] loses NaN"', {"small", "double", "value"}),
        ('reason = "reduce_max on float32[4096] loses NaN"\ndtypes = "*"', set()),
        ('reason = "reported to the vendor"', set()),
    ],
)
def test_entry_without_bounds_is_limited_by_its_default_reason(tmp_path, keys, expected_new):
    results = {
        "same": make_failure("float32[4096]"),
        "larger": make_failure(),
        "small": make_failure("float32[8]"),
        "double": make_failure("float64[4096]"),
        "value": make_failure(summary="gives 3 for 4"),
    }
    known = f'{ENTRY}severity = "wrong"\nnumbers = "float"\n{keys}'
    triage = triaged(tmp_path, known, rocm=results)
    assert list_new_tests(triage) == expected_new
    assert ("covers every dtype and size" in " ".join(triage.warnings)) == ("vendor" in keys)


def test_unconfirmed_failures_are_new_until_accepted_by_name(tmp_path):
    results = {"t[0]": make_failure(), "t[joined]": ASSERTION, "unrelated": ASSERTION}
    write_run(tmp_path / "results", "rocm", results)
    known = tmp_path / "known.toml"
    known.write_text(ENTRY + 'reason = "reported"\n')
    triage = analyse([str(tmp_path / "results")], known=known)
    new = [finding for finding in triage.findings if not finding.known]
    assert list_new_tests(triage) == {"t[joined]", "unrelated"}
    assert all(f.not_known_because == "unconfirmed" and "locate-seconds" in f.reason for f in new)
    added = "\n".join(new_entries(triage))
    assert "operation" not in added
    known.write_text(known.read_text() + added)
    assert not list_new_tests(analyse([str(tmp_path / "results")], known=known))


def test_confirmation_does_not_cover_another_attempt_of_the_test(tmp_path):
    attempts = [("t", make_failure()), ("t", failure("ConnectionError: upload failed"))]
    known = accept(tmp_path, t=make_failure())
    assert list_new_tests(triaged(tmp_path, known, rocm=attempts)) == {"t"}


@pytest.mark.parametrize(
    "keys",
    [
        "min_size = -1",
        "min_size = 9\nmax_size = 8",
        "max_operation_error = nan",
        'effect = "slow"',
        'min_size = "large"',
    ],
)
def test_invalid_bounds_are_rejected(tmp_path, keys):
    (tmp_path / "known.toml").write_text(f'{ENTRY}reason = "reported"\n{keys}')
    with pytest.raises(UsageError, match=keys.partition(" ")[0]):
        read_entries(tmp_path / "known.toml")


CALLS = st.tuples(
    st.sampled_from(["reduce_max", "exp"]),
    st.sampled_from(["float32", "bfloat16", "int32"]),
    st.sampled_from([1, 8, 4096]),
    st.sampled_from(["loses NaN", "gives 3 for 4"]),
)


def format_calls(calls):
    properties = (
        located(primitive, operand=f"{dtype}[{size}]", summary=summary)
        for primitive, dtype, size, summary in calls
    )
    return "".join(properties) + ASSERTION


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.lists(CALLS, min_size=1, max_size=3), min_size=1, max_size=5), CALLS)
def test_accept_covers_its_failures_and_nothing_outside_them(tmp_path_factory, tests, probe):
    directory = tmp_path_factory.mktemp("bounds")
    results = {f"test_{index}x": format_calls(calls) for index, calls in enumerate(tests)}
    known = accept(directory, **results)
    new = list_new_tests(triaged(directory, known, rocm=results | {"probe": format_calls([probe])}))
    primitive, dtype, size, summary = probe
    similar_sizes = [
        call[2] for calls in tests for call in calls if call == (primitive, dtype, call[2], summary)
    ]
    assert new <= {"probe"}
    if not (similar_sizes and min(similar_sizes) <= size <= max(similar_sizes)):
        assert new == {"probe"}


def test_accepted_id_with_an_asterisk_does_not_cover_other_cases(tmp_path):
    known = accept(tmp_path, **{"t[*]": ASSERTION, "t[+]": PASS})
    assert tomllib.loads(known)["failure"][0]["exclude"] == "tests.test_a::t[+]"
    later = triaged(tmp_path, known, rocm={"t[*]": ASSERTION, "t[+]": ASSERTION})
    assert list_new_tests(later) == {"t[+]"}


@pytest.mark.parametrize(("message", "is_known"), [("assert 1.1 == 1", True), ("assert 0", False)])
def test_unmeasured_error_is_not_within_max_error(tmp_path, message, is_known):
    known = '[[failure]]\ntests = "t"\nbackend = "rocm"\nreason = "reported"\nmax_error = 0.5'
    assert triaged(tmp_path, known, rocm={"t": failure(message)}).findings[0].known == is_known


@pytest.mark.parametrize(("architecture", "is_known"), [("gfx9*", True), ("gfx90a", False)])
def test_architecture_must_match_every_gpu_of_the_backend(tmp_path, architecture, is_known):
    gpus = [{"architecture": "gfx90a"}, {"architecture": "gfx942"}]
    write_run(tmp_path, "rocm", {"t": make_failure()}, gpus=gpus)
    known = tmp_path / "known.toml"
    known.write_text(f'{ENTRY}reason = "reported"\narchitecture = "{architecture}"')
    assert analyse([str(tmp_path)], known=known).findings[0].known == is_known

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from oddout.testing import Mismatch, UsageError, assert_close, current_platform, tolerances


def message(*values, **options):
    with pytest.raises(Mismatch) as caught:
        assert_close(*values, **options)
    return str(caught.value)


@given(
    arrays.arrays(
        st.sampled_from(["?", "i1", "u8", "i8", "f2", "f4", "f8", "c8", "c16"]),
        arrays.array_shapes(min_dims=0, min_side=0),
    )
)
def test_every_array_equals_itself(array):
    assert_close(array, array.copy(), rtol=0, atol=0)


@given(st.floats(-1e6, 1e6), st.floats(-1e6, 1e6), st.floats(0, 2), st.floats(0, 1e6))
def test_agrees_with_numpy(actual, expected, rtol, atol):
    if np.isclose(actual, expected, rtol, atol):
        assert_close(actual, expected, rtol=rtol, atol=atol)
    else:
        assert "1 of 1" in message(actual, expected, rtol=rtol, atol=atol)


def test_message_gives_count_worst_index_and_errors():
    expected = np.ones((2, 2), "float32")
    actual = expected + np.float32([[2**-10, 0], [2**-3, 0]])
    assert message(actual, expected) == (
        "Values differ in values: 2 of 4 elements (50.0%)\n"
        "worst at index (1, 0): got 1.125, expected 1.0\n"
        "absolute error 0.125 (allowed 2e-06), relative error 0.125, 1.05e+06 ulp"
    )


def test_non_finite_positions_come_first():
    assert "NaN or infinity" in message([5.0, np.nan], [1.0, 2.0])
    assert "NaN or infinity" in message(complex(5, np.nan), 1 + 2j)
    assert "got inf, expected -inf" in message(np.inf, -np.inf, atol=np.inf)
    assert "got 1.0, expected inf" in message(1.0, np.inf, rtol=1)
    assert "got nan, expected nan" in message(np.nan, np.nan, equal_nan=False)


def test_a_large_real_part_does_not_hide_the_imaginary_part():
    assert "imaginary part" in message(1e9 + 1j, 1e9 + 2j, rtol=1e-3)


@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_neighbouring_large_integers_differ(dtype):
    top = np.array(np.iinfo(dtype).max, dtype)
    assert "absolute error 1 " in message(top, top - 1)


@pytest.mark.parametrize(
    ("dtype", "near", "far"),
    [
        ("bfloat16", 2**-7, 2**-5),
        ("float16", 2**-10, 2**-8),
        ("float32", 1e-6, 1e-5),
        ("float64", 1e-15, 1e-14),
        ("float8_e4m3fn", 0.125, 0.5),
    ],
)
def test_default_tolerance_follows_the_dtype(dtype, near, far):
    one = np.array(1, dtype)
    assert_close(np.array(1 + near, dtype), one)
    assert "Values differ" in message(np.array(1 + far, dtype), one)


def test_64_bit_mode_changes_no_tolerance():
    with jax.enable_x64(True):
        assert_close(np.float32(1 + 1e-6), np.float32(1))
    assert "Values differ" in message(np.float64(1 + 1e-9), np.float64(1))


@pytest.mark.parametrize("key", ["float32", np.float32, jnp.float32, np.dtype("float32")])
def test_tolerance_by_dtype(key):
    assert_close(np.float32(1.01), np.float32(1), rtol={key: 0.1})
    assert "Values differ" in message(np.float64(1.01), np.float64(1), rtol={key: 0.1})


def test_tolerance_by_platform_wins_and_falls_back_to_the_dtype():
    here = current_platform()
    elsewhere = "rocm" if here != "rocm" else "cuda"
    values = np.float32(1.01), np.float32(1)
    assert_close(*values, rtol={"float32": 0, here: {"float32": 0.1}})
    assert_close(*values, rtol={"float32": 0.1, here: {"float64": 0}})
    assert "Values differ" in message(*values, rtol={elsewhere: 0.1})


@pytest.mark.parametrize(
    ("version", "name"), [("PJRT C API\ncuda 13000", "cuda"), ("PJRT C API\nrocm 71400", "rocm")]
)
def test_vendors_are_told_apart(monkeypatch, version, name):
    client = type("Client", (), {"platform_version": version})
    device = type("Device", (), {"platform": "gpu", "client": client})
    monkeypatch.setattr(tolerances.jax, "devices", lambda: [device])
    assert current_platform() == name


@pytest.mark.parametrize(
    "rtol", [-1, np.nan, "1e-3", {"flaot32": 1}, {"gpu": 1}, {"rocm": {"x": 1}}, np.ones(3)]
)
def test_bad_tolerances_are_usage_errors(rtol):
    with pytest.raises(UsageError):
        assert_close(np.ones(2), np.ones(2), rtol=rtol)


def test_shape_and_dtype_checks_can_be_turned_off():
    assert "shape" in message(np.ones(3), np.ones(1))
    assert_close(np.ones(3), np.ones(1), check_shape=False)
    assert "shape" in message(np.ones(3), np.ones(2), check_shape=False)
    assert "dtype" in message(np.float32(0.1), np.float64(0.1))
    assert_close(np.float32(0.1), np.float64(0.1), check_dtype=False)


def test_python_numbers_and_lists_have_no_dtype():
    assert_close(jnp.float32(0.1), 0.1)
    assert_close(np.float32([[0.1, 2]]), [[0.1, 2]])


def test_pytrees_name_the_member():
    assert_close({"a": [1, [2, 3]], "b": None}, {"a": [1, [2, 3]], "b": None})
    assert "['a'][1]" in message({"a": (1, np.ones(2))}, {"a": (1, np.zeros(2))})
    assert "structure" in message({"a": 1}, {"b": 1})
    assert "structure" in message((1, 2), (1, 2, 3))


def test_random_keys_are_compared_by_their_bits():
    assert_close(jax.random.key(1), jax.random.key(1))
    assert "Values differ" in message(jax.random.key(1), jax.random.key(2))


@pytest.mark.parametrize("value", ["text", object(), {1, 2}])
def test_what_is_not_numeric_is_a_usage_error(value):
    with pytest.raises(UsageError, match="layout is unknown"):
        assert_close(value, value)


def test_a_mismatch_survives_pickling():
    with pytest.raises(Mismatch) as caught:
        assert_close(1, 2)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.comparison.expected) == (str(caught.value), 2)

"""The verdict on one call, whose results the tests alter as a faulty device would."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from oddout.compat.jax_hooks import Program
from oddout.evidence.locator import computation
from oddout.evidence.locator.call_check import CallChecker, Verdict
from oddout.evidence.locator.computation import Settings
from oddout.evidence.locator.recording import Call
from tests.integration.evidence.simulated_gpu import replace_on_device

MATRIX = np.random.default_rng(0).normal(size=(16, 64)).astype("float32")
CENTERED = MATRIX - MATRIX.mean(axis=1, keepdims=True)


def create_checker(function, *inputs):
    """Return a function from the outputs of one call to its verdict, and the true outputs."""
    program = Program("program", jax.make_jaxpr(function)(*inputs))
    checker = CallChecker(on_suspect=lambda suspect: None)

    def check_outputs(*outputs):
        return checker.check_call(Call(program, Settings.current(), [], [*inputs], [*outputs]))

    return check_outputs, [np.array(x) for x in jax.tree.leaves(jax.jit(function)(*inputs))]


def test_no_corruption_of_one_element_is_explained_as_rounding():
    def compute(x):
        return jnp.tanh(x @ x.T / 64), x.argmax(axis=1), x.sum(axis=1) > 0

    check_outputs, outputs = create_checker(compute, MATRIX)
    assert check_outputs(*outputs) in (Verdict.IDENTICAL, Verdict.ROUNDING)
    corruptions = [
        (0, lambda value: np.nan),
        (0, lambda value: np.inf),
        (0, lambda value: value + 1e-3),
        (1, lambda value: value + 1),
        (2, lambda value: not value),
    ]
    rng = np.random.default_rng(0)
    for output_index, corrupt in corruptions * 2:
        corrupted = [array.copy() for array in outputs]
        array = corrupted[output_index]
        index = rng.integers(array.size)
        array.flat[index] = corrupt(array.flat[index])
        assert check_outputs(*corrupted) is Verdict.UNEXPLAINED


def test_other_summation_order_is_rounding_even_where_it_changes_a_comparison():
    check_outputs, outputs = create_checker(lambda x: (s := x.sum(axis=1), s > 0), CENTERED)
    sums = np.cumsum(CENTERED[:, ::-1], axis=1)[:, -1]
    assert ((sums > 0) != outputs[1]).any()
    assert check_outputs(sums, sums > 0) is Verdict.ROUNDING
    assert check_outputs(sums + np.float32(0.01), sums > 0) is Verdict.UNEXPLAINED


def test_small_wrong_element_is_not_hidden_by_large_ones():
    values = np.float32([1e6, 1e6, 1e6, 1e-3])
    check_outputs, (doubled,) = create_checker(lambda x: x * 2, values)
    assert check_outputs(np.nextafter(doubled, 0)) is Verdict.ROUNDING
    doubled[3] = 0
    assert check_outputs(doubled) is Verdict.UNEXPLAINED


def test_lost_nan_is_unexplained():
    check_outputs, (result,) = create_checker(lambda x: x.sum(), np.float32([1, np.nan]))
    assert np.isnan(result)
    assert check_outputs(np.array(1, "float32")) is Verdict.UNEXPLAINED


def test_loop_that_ends_only_by_exact_arithmetic_does_not_hang():
    def count_to_ten(start):
        return lax.while_loop(lambda x: x != 10, lambda x: x + 1, start)

    check_outputs, _ = create_checker(count_to_ten, np.array(0, "float32"))
    assert check_outputs(np.array(11, "float32")) is Verdict.UNEXPLAINED


@pytest.mark.parametrize("dtype", ["bfloat16", "complex64"])
def test_other_dtypes_have_their_own_precision(dtype):
    values = CENTERED.astype(dtype)
    check_outputs, (sums,) = create_checker(lambda x: lax.reduce_sum(x, (1,)), values)
    error = float(jnp.finfo(dtype).eps) * 4
    assert check_outputs((sums + error).astype(dtype)) is Verdict.ROUNDING
    assert check_outputs((sums + error * 1000).astype(dtype)) is Verdict.UNEXPLAINED


def test_any_duplicate_update_may_win_but_no_other_value():
    def set_first_element(updates):
        return jnp.zeros(2).at[np.zeros(3, int)].set(updates)

    check_outputs, _ = create_checker(set_first_element, np.float32([1, 2, 3]))
    assert check_outputs(np.float32([2, 0])) is Verdict.ROUNDING
    assert check_outputs(np.float32([4, 0])) is Verdict.UNEXPLAINED


@pytest.mark.parametrize(
    ("precision", "expected"), [(None, Verdict.ROUNDING), ("highest", Verdict.FAULT)]
)
def test_tf32_is_accepted_only_at_default_precision(monkeypatch, precision, expected):
    def multiply_in_tf32(bind, *operands, **params):
        return bind(*(lax.reduce_precision(operand, 8, 10) for operand in operands), **params)

    def compute_gradient(x):
        return jax.grad(lambda x: jax.nn.relu(jnp.matmul(x, x.T, precision=precision)).sum())(x)

    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(computation, "_compiled", {})
    with replace_on_device(dot_general=multiply_in_tf32):
        check_outputs, outputs = create_checker(compute_gradient, MATRIX)
        assert [check_outputs(*outputs), check_outputs(*outputs)] == [expected] * 2

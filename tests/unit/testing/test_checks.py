import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from jax.experimental import sparse

from oddout.testing import (
    Mismatch,
    UsageError,
    calls,
    check,
    check_gradients,
    check_residuals,
    factor_ratio,
)

X = np.float32([0.5, 1, 2])


def failure(checker, *arguments, **options):
    with pytest.raises(Mismatch) as caught:
        checker(*arguments, **options)
    return caught.value


def test_reference_runs_in_float64_and_cannot_spoil_the_inputs():
    def reference(x, count):
        assert (x.dtype, count.dtype) == ("float64", "int32")
        x *= count
        return x

    check(jnp.multiply, reference, X, 3, dtype="float32")
    assert X[0] == 0.5


def test_a_mismatch_carries_the_call():
    def function(x):
        return {"a": x, "b": -x}

    found = failure(check, function, lambda x: (x, x), X.astype("float64")).comparison
    assert (found.function, found.mode, found.output_index, found.x64) == (
        function,
        "eager",
        1,
        True,
    )
    assert found.inputs[0].tolist() == found.expected.tolist() == (-found.actual).tolist()
    assert not jax.config.jax_enable_x64


def test_a_fault_under_jit_alone_is_found():
    found = failure(check, lambda x: x + isinstance(x, jax.core.Tracer), lambda x: x, X).comparison
    assert (found.mode, found.dirty) == ("jit", True)


def test_a_wrong_second_call_is_found():
    count = itertools.count()

    def function(x):
        return jax.pure_callback(lambda x: np.asarray(x) + next(count), jax.typeof(x), x)

    assert "absolute error 1 " in str(failure(check, function, lambda x: x, X, modes=["jit"]))


def test_a_consumed_input_is_found():
    donating = jax.jit(jnp.negative, donate_argnums=0)
    assert "input 0" in str(failure(check, donating, np.negative, X))


def test_closures_share_a_program_only_when_it_is_the_same():
    calls._programs.clear()
    for factor in (2, 3, 2):
        check(lambda x, k=factor: x * k, lambda x, k=factor: x * k, X, modes=["jit"])
    assert len(calls._programs) == 2


def test_closures_over_large_constants_do_not_share_a_program():
    for table in np.arange(2000, dtype="float32").reshape(2, 1000):
        check(lambda x, t=table: x[0] + t, lambda x, t=table: x[0] + t, X, modes=["jit"])


@pytest.mark.parametrize(("option", "enough"), [("ulps", 8), ("normwise", 1)])
def test_tolerances_in_ulps_and_of_the_norm(option, enough):
    x = np.float32([1, 8])

    def reference(x):
        return x + 2.0**-20

    check(jnp.positive, reference, x, **{option: enough})
    assert "8 ulp" in str(failure(check, jnp.positive, reference, x, **{option: enough * 0.9}))


def test_overflow_of_the_narrow_dtype_is_expected():
    check(jnp.exp, np.exp, np.float32([1, 100]))
    assert "infinity" in str(failure(check, lambda x: x * jnp.inf, np.exp, X))


def test_shape_dtype_and_number_of_outputs():
    assert "shape" in str(failure(check, jnp.positive, lambda x: x[None], X))
    assert "dtype" in str(failure(check, jnp.positive, np.positive, X, dtype="float16"))
    assert "length" in str(failure(check, jnp.positive, lambda x: (x, x), X))


@pytest.mark.parametrize(
    ("given", "narrow"),
    [
        ("float32", "float16"),
        ("float16", "bfloat16"),
        ("float64", "float32"),
        ("complex128", "complex64"),
        ("int32", "bfloat16"),
    ],
)
def test_a_narrower_result_fails_unless_it_is_asked_for(given, narrow):
    def function(x):
        return jnp.sqrt(x).astype(narrow)

    def ratios(x, root):
        return {"square": factor_ratio(x, root, root)}

    x = np.full((1, 1), 2, given)
    for checker, judge in [(check, np.sqrt), (check_residuals, ratios)]:
        assert f"got {narrow}, expected the precision" in str(failure(checker, function, judge, x))
        checker(function, judge, x, dtype=narrow)


def test_a_result_may_be_as_narrow_as_an_input_or_as_32_bit_mode_makes_it():
    check(lambda x, y: (x, y), lambda x, y: (x, y), X, X.astype("float16"))
    check(jnp.sqrt, np.sqrt, X.astype("float64"), x64=False)


def test_each_output_can_have_its_own_dtype():
    def pair(x):
        return x.astype("float16"), x > 1

    check(pair, pair, X, dtype=["float16", bool])
    assert "output 1" in str(failure(check, pair, pair, X, dtype=["float16", "int8"]))


def test_a_sparse_reference_is_made_dense_and_a_sparse_output_refused():
    check(jnp.diag, scipy.sparse.diags_array, X)
    with pytest.raises(UsageError, match="todense"):
        check(lambda x: sparse.BCOO((x, np.int32([[0], [1], [2]])), shape=(3,)), np.positive, X)


def test_a_silent_fallback_is_found():
    a = np.eye(2, dtype="float32")
    solvers = {"cpu": "lapack", "cuda": "cusolver", "rocm": "hipsolver"}
    check(jnp.linalg.cholesky, np.linalg.cholesky, a, calls=solvers)
    with pytest.raises(AssertionError, match="does not call"):
        check(jnp.sqrt, np.sqrt, a, calls=solvers)


def test_config_lasts_for_the_call_only():
    name = "jax_bcoo_cusparse_lowering"
    found = failure(
        check, lambda x: x + getattr(jax.config, name), lambda x: x, X, config={name: True}
    )
    assert found.comparison.config == {name: True}
    assert not getattr(jax.config, name)


@pytest.mark.parametrize(
    "options",
    [
        {"modes": []},
        {"modes": "jit"},
        {"config": {"jax_nothing": 1}},
        {"atol": [0, 0]},
        {"dtype": ["float32", "float32"]},
        {"modes": ["eager"], "calls": {"cpu": "x"}},
        {"calls": {"amd": "x"}},
    ],
)
def test_options_that_would_check_nothing_are_refused(options):
    with pytest.raises(UsageError):
        check(jnp.sin, np.sin, X, **options)


def test_functions_that_would_check_nothing_are_refused():
    with pytest.raises(UsageError, match="0 arrays"):
        check(lambda x: None, lambda x: None, X)
    with pytest.raises(UsageError, match="no ratio"):
        check_residuals(jnp.sin, lambda x, y: {}, X)
    with pytest.raises(UsageError, match="must be arrays"):
        check(jnp.sin, np.sin, {"x": X})
    with pytest.raises(UsageError, match="0 floating"):
        check_gradients(jnp.sin, np.sin, np.arange(3))


@pytest.mark.parametrize(("ratio", "verdict"), [(31, "too large"), (np.nan, "NaN")])
def test_residuals_above_the_limit_fail(ratio, verdict):
    check_residuals(jnp.negative, lambda x, y: {"sum": x + y + 30}, X)
    found = failure(check_residuals, jnp.negative, lambda x, y: {"sum": [1, ratio]}, X)
    assert f"The sum ratio (eager) is {verdict}" in str(found)
    assert "index (1,)" in str(found)
    assert found.comparison.output_index is None
    assert found.comparison.outputs[0].tolist() == (-X).tolist()


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
def test_right_gradients_pass(dtype):
    at = np.int32([2, 0, 0])
    check_gradients(
        lambda x, at: jnp.sin(x)[at], lambda x, at: np.sin(x)[at], X.astype(dtype), at, order=2
    )


def test_a_gradient_off_by_a_thousandth_fails():
    sine = jax.custom_jvp(jnp.sin)
    sine.defjvps(lambda tangent, _, x: tangent * jnp.cos(x) * 1.001)
    assert failure(check_gradients, sine, np.sin, X).comparison.output_index == 0


def test_a_wrong_second_derivative_fails():
    sine = jax.custom_jvp(jnp.sin)
    sine.defjvps(lambda tangent, _, x: tangent * jax.lax.stop_gradient(jnp.cos(x)))
    check_gradients(sine, np.sin, X)
    assert failure(check_gradients, sine, np.sin, X, order=2).comparison.output_index == 2


def test_a_wrong_transpose_fails():
    def halve(x):
        return jax.lax.custom_linear_solve(
            lambda y: 2 * y, x, lambda _, b: b / 2, lambda _, b: b / 3
        )

    assert failure(check_gradients, halve, lambda x: x / 2, X).comparison.output_index == 1

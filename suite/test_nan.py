"""NaN, infinity and negative zero in reductions and elementwise functions."""

import jax.numpy as jnp
import numpy as np
from common import HALF, JIT, POSITIONS, REAL, index_of, smoke
from jax import lax

from oddout.testing import check, each


def both(op):
    """The function of that name in jax.numpy and in NumPy."""
    return lambda *xs: getattr(jnp, op)(*xs), lambda *xs: getattr(np, op)(*xs)


@smoke(dtype="float32", size=[33, 4095, 4096])
@each(
    op=["sum", "prod", "min", "max"],
    dtype=REAL,
    size=[33, 1024, 4095, 4096, 8193],
    position=POSITIONS,
)
def test_reduction_keeps_nan(op, dtype, size, position):
    x = np.ones(size, dtype)
    x[index_of(position, size)] = np.nan
    check(*both(op), x)


@each(op=["min", "max"], dtype=HALF, size=[33, 4097], position=POSITIONS)
def test_half_precision_reduction_keeps_nan(op, dtype, size, position):
    x = np.ones(size, dtype)
    x[index_of(position, size)] = np.nan
    check(*both(op), x)


@smoke(size=33)
@each(op=["argmin", "argmax"], size=[33, 4097], position=POSITIONS)
def test_arg_reduction_finds_nan(draw, op, size, position):
    x = draw.normal(size, "float32")
    x[index_of(position, size)] = np.nan
    check(*both(op), x)


@smoke(size=33)
@each(op=["nansum", "nanmin", "nanmax", "nanargmax"], size=[33, 4097], position=POSITIONS)
def test_reduction_skips_nan(draw, op, size, position):
    x = draw.integers(size, "float32", -999, 999)
    x[index_of(position, size)] = np.nan
    check(*both(op), x, rtol=0, atol=0)


@each(op=["sum", "min", "max"], size=[33, 4097], axis=[0, 1], position=POSITIONS)
def test_nan_stays_in_its_row(draw, op, size, axis, position):
    x = draw.integers((size, 3), "float32")
    x[index_of(position, size), 1] = np.nan
    check(
        lambda x: getattr(jnp, op)(x, axis=axis),
        lambda x: getattr(np, op)(x, axis=axis),
        x.T if axis else x,
    )


@smoke(dtype="float32", size=33)
@each(
    op=["isnan", "isinf", "isfinite", "nan_to_num", "sign", "abs", "exp", "log", "sqrt", "tanh"],
    dtype=REAL,
    size=[33, 4097],
    value=["nan", "-nan", "inf", "-inf"],
)
def test_elementwise(draw, op, dtype, size, value):
    x = draw.uniform(size, dtype, 0.5, 2)
    x[[0, size // 2, -1]] = float(value)
    function, reference = both(op)
    if op == "nan_to_num":  # it replaces infinity with the dtype's own largest value
        check(function, lambda x: np.nan_to_num(x.astype(dtype)), x)
    else:
        check(function, reference, x, ulps=8)


@smoke(dtype="float32", size=33)
@each(
    op=["minimum", "maximum", "fmin", "fmax", "equal", "not_equal", "less", "greater_equal"],
    dtype=REAL,
    size=[33, 4097],
    side=["left", "right", "both"],
)
def test_binary_with_nan(draw, op, dtype, size, side):
    left, right = draw.normal((2, size), dtype)
    for operand in {"left": [left], "right": [right], "both": [left, right]}[side]:
        operand[[0, size // 2, -1]] = np.nan
    check(*both(op), left, right, rtol=0, atol=0)


@each(op=["min", "max", "sum"], size=[33, 8192, 8193], value=["-0.0", "inf", "-inf"])
def test_reduction_of_one_special_value(op, size, value):
    """The reduction's identity, or its padding, must not leak into the result."""
    check(*both(op), np.full(size, float(value), "float32"), rtol=0, atol=0)


@each(op=["negative", "abs", "sqrt", "sin", "ceil", "trunc", "reciprocal"], dtype=REAL)
def test_sign_of_zero(op, dtype):
    check(
        lambda x: jnp.signbit(getattr(jnp, op)(x)),
        lambda x: np.signbit(getattr(np, op)(x)),
        np.resize(np.array([0.0, -0.0], dtype), 67),
    )


EXTREMES = {
    "max": jnp.max,
    "min": lambda x: jnp.min(jnp.where(x < 0, -x, x)),
    "maximum": lambda x: jnp.maximum(x, x[::-1]),
    "cummax": lax.cummax,
    "pooling": lambda x: lax.reduce_window(x, -np.inf, lax.max, (3,), (2,), "SAME"),
}


@each(op=EXTREMES, size=[33, 8193], others=["-0.0", "-1"])
def test_extreme_is_negative_zero(op, size, others):
    """Zeros of both signs compare equal, so the sign bit is read. No +0 is there to be chosen."""
    x = np.full(size, -0.0, "float32")
    x[1::3] = float(others)
    check(lambda x: jnp.signbit(EXTREMES[op](x)).all(), lambda x: True, x, modes=JIT)

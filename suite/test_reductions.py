"""Reductions and scans. Small whole numbers make every order of summation exact."""

import jax.numpy as jnp
import numpy as np
from common import EXACT, HALF, JIT, POSITIONS, REAL, around, index_of, smoke, sum_error
from jax import lax

from oddout.testing import check, each


def along(op, axis):
    return lambda x: getattr(jnp, op)(x, axis=axis), lambda x: getattr(np, op)(x, axis=axis)


@smoke(op="sum", size=1025)
@each(op=["sum", "max", "argmin"], size=around(32, 64, 128, 1024, 4096, 8192), position=POSITIONS)
def test_every_element_counts(draw, op, size, position):
    x = draw.integers(size, "float32", 1, 9)
    x[index_of(position, size)] = 100 if op == "max" else -100
    check(*along(op, 0), x, **EXACT)


@smoke(op="sum", shape=(33, 65))
@each(op=["sum", "prod", "min", "max"], shape=[(33, 65), (1000, 1500), (1024, 1024)], axis=[0, 1])
def test_rows_and_columns(draw, op, shape, axis):
    if op == "prod":
        x = draw.rng.choice(np.array([-1, 1], "float32"), shape)
    else:
        x = draw.integers(shape, "float32", -9999, 9999)
    check(*along(op, axis), x, **EXACT)


@each(dtype=["float64", "complex64", "int32", "int64"], axes=[(0,), (1,), (0, 2), (0, 1, 2)])
def test_sum_over_axes(draw, dtype, axes):
    check(*along("sum", axes), draw.integers((17, 65, 33), dtype), **EXACT)


@each(op=["argmin", "argmax"], size=[33, 4097], axis=[0, 1])
def test_ties_go_to_the_first(draw, op, size, axis):
    check(*along(op, axis), draw.integers((size, 5), "float32"), **EXACT)


@each(op=["any", "all"], size=[33, 8193], position=POSITIONS)
def test_one_exception(op, size, position):
    x = np.full(size, op == "all")
    x[index_of(position, size)] ^= True
    check(*along(op, 0), x, modes=JIT)


@each(op=["sum", "mean", "var"], dtype=REAL, size=[100, 100_003])
def test_rounding(draw, op, dtype, size):
    x = draw.uniform(size, dtype, 1, 2)
    check(*along(op, 0), x, rtol=sum_error(1, size, dtype), atol=0, modes=JIT)


@each(op=["sum", "mean"], dtype=HALF)
def test_half_precision_accumulates_in_float32(draw, op, dtype):
    check(*along(op, 0), draw.uniform(10_001, dtype, 1, 2), ulps=1, modes=JIT)


@smoke(dtype="float32", size=129)
@each(dtype=["float32", "int32"], size=[1, 33, *around(128), 1025, 8193], axis=[0, 1])
def test_cumsum(draw, dtype, size, axis):
    x = draw.integers((size, 3) if axis == 0 else (3, size), dtype)
    check(*along("cumsum", axis), x, **EXACT)


@each(
    op=["cummax", "cummin"],
    size=[33, 1025],
    direction=["forward", "reverse"],
    data=["finite", "nan"],
)
def test_running_extreme(draw, op, size, direction, data):
    x = draw.normal(size, "float32")
    x[size // 2] = np.nan if data == "nan" else 0
    step = -1 if direction == "reverse" else 1
    check(
        lambda x: getattr(lax, op)(x, reverse=step < 0),
        lambda x: (np.maximum if op == "cummax" else np.minimum).accumulate(x[::step])[::step],
        x,
        **EXACT,
    )


@each(size=[33, 1025])
def test_cumprod(draw, size):
    x = draw.rng.choice(np.array([-1, 1], "float32"), (3, size))
    x[:, :: size // 8] *= 2
    check(*along("cumprod", 1), x, **EXACT)


@each(size=[33, 1025])
def test_cumlogsumexp(draw, size):
    """A logarithm turns the relative error of a sum into an absolute one, at each of its steps."""
    x = draw.uniform(size, "float32", -4, 4)
    allowed = sum_error(4 + np.log(size), size, "float32")
    check(
        lax.cumlogsumexp, lambda x: np.logaddexp.accumulate(x), x, rtol=0, atol=allowed, modes=JIT
    )


@each(size=[33, 4097], axis=[0, 1])
def test_reducer_of_two_operands(draw, size, axis):
    def function(x, y):
        start = np.float32(0), np.int32(-99)
        return lax.reduce((x, y), start, lambda a, b: (a[0] + b[0], lax.max(a[1], b[1])), [axis])

    x, y = draw.integers((size, 5), "float32"), draw.integers((size, 5), "int32", -98, 9999)
    check(function, lambda x, y: (x.sum(axis), y.max(axis)), x, y, **EXACT)


def test_dilated_window_with_a_reducer_of_its_own(draw):
    def function(x):
        return lax.reduce_window(x, np.int32(0), lax.bitwise_xor, [3], [2], [(1, 2)], [1], [4])

    def reference(x):
        x = np.pad(x, (1, 2))
        return (x[:-8] ^ x[4:-4] ^ x[8:])[::2]

    check(function, reference, draw.integers(1025, "int32", 0, 9999), **EXACT)

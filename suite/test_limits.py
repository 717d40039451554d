"""Launch and index limits: 65,535 blocks along a grid's y and z axes, and 32-bit offsets."""

import jax.numpy as jnp
import numpy as np
import pytest
from common import JIT, REAL, smoke
from jax import lax
from matrices import dominant

from oddout.testing import check, each

COUNTS = [65_535, 65_537]


def solve_lower(a, b):
    return lax.linalg.triangular_solve(a, b, left_side=True, lower=True)


BATCHED = {
    "solve": (jnp.linalg.solve, np.linalg.solve),
    "inverse": (lambda a, b: jnp.linalg.inv(a), lambda a, b: np.linalg.inv(a)),
    "triangular_solve": (solve_lower, lambda a, b: np.linalg.solve(np.tril(a), b)),
    "matmul": (lambda a, b: jnp.matmul(a, b, precision="highest"), np.matmul),
    "fft": (lambda a, b: jnp.fft.fft(a), lambda a, b: np.fft.fft(a)),
}


@smoke(op="triangular_solve", dtype="float32", count=65_537)
@each(op=BATCHED, dtype=REAL, count=COUNTS)
def test_every_item_of_a_long_batch(draw, op, dtype, count):
    a, b = dominant(draw, (count, 3, 3), dtype), draw.normal((count, 3, 2), dtype)
    check(*BATCHED[op], a, b, normwise=32, modes=JIT)


@pytest.mark.hazard
@each(op=["cholesky", "eigvalsh", "svdvals"], count=COUNTS)
def test_long_batch_in_solver_library(draw, op, count):
    a = abs(dominant(draw, (count, 3, 3), "float32"))
    check(getattr(jnp.linalg, op), getattr(np.linalg, op), a + a.mT, normwise=75, modes=JIT)


@pytest.mark.hazard
@each(columns=[524_280, 524_281])
def test_many_right_hand_sides(draw, columns):
    """One more column has ended in a launch failure under CUDA before 12.1."""
    a, b = dominant(draw, (2, 3, 3), "float32"), draw.normal((2, 3, columns), "float32")
    check(*BATCHED["triangular_solve"], a, b, normwise=32, modes=JIT)


# The arrays below exceed 2**31 bytes. They are made on the device, and only extremes come back.


@pytest.mark.huge
def test_triangular_solve_past_two_gigabytes(draw):
    def function(a, column):
        x = solve_lower(a, jnp.broadcast_to(column, (*a.shape[:2], 4096)))
        return x.min(axis=2), x.max(axis=2)

    def reference(a, column):
        return (np.linalg.solve(np.tril(a), column)[..., 0],) * 2

    a, column = dominant(draw, (258, 258, 258), "float64"), draw.normal((258, 258, 1), "float64")
    check(function, reference, a, column, normwise=80, modes=JIT)


@pytest.mark.huge
def test_inverse_fft_past_two_gigabytes(draw):
    """A constant spectrum is an impulse of the same height."""
    check(
        lambda heights: jnp.fft.ifft(jnp.broadcast_to(heights, (len(heights), 4000))).real.max(1),
        lambda heights: heights.real[:, 0],
        draw.uniform((68_000, 1), "complex64", 1, 2),
        normwise=64,
        modes=JIT,
    )


@pytest.mark.huge
def test_element_past_index_two_to_the_31(draw):
    def function(at):
        x = lax.optimization_barrier(jnp.zeros(2**31 + 64, "int8").at[at].set(1))
        return x[at], x[-64:], x[:64]

    at = 2**31 + draw.rng.permutation(64)[:8]
    check(
        function,
        lambda at: (np.ones(8), np.bincount(at - 2**31, None, 64), np.zeros(64)),
        at,
        modes=JIT,
    )

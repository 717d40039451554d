"""LU factorisation, and the solves, inverses and determinants that are built on it."""

import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
import pytest
from common import INEXACT, JIT, must_hold, smoke
from jax import lax
from matrices import BATCHES, REGULAR, SINGULAR, SIZES, affordable, dominant, general, stack

from oddout.testing import (
    check,
    check_gradients,
    check_residuals,
    each,
    factor_ratio,
    inverse_ratio,
    solve_ratio,
)


def swapped_rows(pivots, rows):
    """The order that results from swapping row i with row pivots[i]; all -1 if that is none."""
    orders = np.empty((*pivots.shape[:-1], rows), int)
    for item in np.ndindex(pivots.shape[:-1]):
        order = list(range(rows))
        for row, other in enumerate(pivots[item].tolist()):
            if not row <= other < rows:
                order = -1
                break
            order[row], order[other] = order[other], order[row]
        orders[item] = order
    return orders


def lu_ratios(a, packed, pivots, permutation):
    rank = min(a.shape[-2:])
    multipliers = np.tril(packed[..., :rank], -1)
    lower = multipliers + np.eye(a.shape[-2], rank, dtype=a.dtype)
    permuted = np.take_along_axis(a, permutation[..., None], axis=-2)
    return {
        "LU": factor_ratio(permuted, lower, np.triu(packed[..., :rank, :])),
        "pivot": must_hold((swapped_rows(pivots, a.shape[-2]) == permutation).all(axis=-1)),
        # Partial pivoting keeps multipliers below sqrt(2), which this scales to just under 30.
        "multiplier": 21 * np.abs(multipliers).max(axis=(-2, -1)),
    }


@smoke(dtype="float32", size=33, structure=["random", "needs_pivoting"])
@each(affordable, dtype=INEXACT, size=SIZES, batch=BATCHES, structure=REGULAR + SINGULAR)
def test_lu(draw, dtype, size, batch, structure):
    a = stack(batch, structure, lambda kind: general(draw, kind, (size, size), dtype))
    check_residuals(lax.linalg.lu, lu_ratios, a, modes=JIT)


@each(dtype=["float32", "complex128"], shape=[(33, 7), (7, 33)], batch=BATCHES, structure=REGULAR)
def test_rectangular_lu(draw, dtype, shape, batch, structure):
    a = stack(batch, structure, lambda kind: general(draw, kind, shape, dtype))
    check_residuals(lax.linalg.lu, lu_ratios, a, modes=JIT)


@smoke(dtype="float32", size=3, structure="random")
@each(dtype=INEXACT, size=[3, 65], batch=BATCHES, structure=REGULAR)
def test_solve_and_inverse(draw, dtype, size, batch, structure):
    a = stack(batch, structure, lambda kind: general(draw, kind, (size, size), dtype))
    check_residuals(
        lambda a, b: (jnp.linalg.solve(a, b), jnp.linalg.inv(a)),
        lambda a, b, x, inv: {"solve": solve_ratio(a, x, b), "inverse": inverse_ratio(a, inv)},
        a,
        draw.normal((*a.shape[:-1], 2), dtype),
        modes=JIT,
    )


@each(dtype=["complex64", "complex128"], op=["plain", "transpose", "adjoint"])
def test_lu_solve(draw, dtype, op):
    trans = ["plain", "transpose", "adjoint"].index(op)
    check(
        lambda a, b: jax.scipy.linalg.lu_solve(jax.scipy.linalg.lu_factor(a), b, trans),
        lambda a, b: np.linalg.solve([a, a.T, a.conj().T][trans], b),
        dominant(draw, (9, 9), dtype)[::-1],
        draw.normal((9, 2), dtype),
        normwise=32,
        modes=JIT,
    )


@each(size=[5, 129], count=[1, 1025])
def test_pivots_to_permutation(draw, size, count):
    check(
        lambda pivots: lax.linalg.lu_pivots_to_permutation(pivots, size),
        lambda pivots: swapped_rows(pivots, size),
        draw.rng.integers(np.arange(size - 1), size, (count, size - 1), "int32"),
        modes=JIT,
    )


@each(dtype=["float32", "complex128"], size=[4, 33])
def test_slogdet(draw, dtype, size):
    a = dominant(draw, (3, size, size), dtype)[:, draw.rng.permutation(size)]
    check(jnp.linalg.slogdet, np.linalg.slogdet, a, normwise=4 * size, modes=JIT)


@each(dtype=["float64", "complex64"])
def test_solve_gradient(draw, dtype):
    a, b = dominant(draw, (4, 4), dtype), draw.normal((4, 2), dtype)
    config = {"jax_default_matmul_precision": "highest"}
    check_gradients(jnp.linalg.solve, np.linalg.solve, a, b, config=config)


@pytest.mark.hazard
@each(size=[3, 65])
def test_nan_stays_in_its_item(draw, size):
    """A search for the largest pivot among NaN can give an index outside the matrix."""
    a = dominant(draw, (3, size, size), "float32")
    a[1, 0, 0] = np.nan
    check(
        lambda a: jnp.isnan(jnp.linalg.inv(a)).any(axis=(1, 2)),
        lambda a: np.isnan(a).any(axis=(1, 2)),
        a,
    )

"""Cholesky factorisation."""

import jax.numpy as jnp
import numpy as np
from common import INEXACT, JIT, POSITIONS, index_of, smoke
from jax import lax
from matrices import BATCHES, HARD, SIZES, adjoint, affordable, positive_definite, stack

from oddout.testing import check, check_gradients, check_residuals, each, factor_ratio


def from_lower_triangle(a):
    return lax.linalg.cholesky(a, symmetrize_input=False)


def ratios(a, factor):
    """Scaled to a diagonal near 1, as the error bound is, so that small rows count too."""
    whole = np.tril(a) + adjoint(np.tril(a, -1))
    exponents = np.frexp(np.linalg.diagonal(a).real)[1] // 2
    scales = (2.0**-exponents).astype(a.real.dtype)[..., None]
    factor = factor * scales
    return {"Cholesky": factor_ratio(whole * scales * scales.mT, np.tril(factor), adjoint(factor))}


@smoke(dtype="complex64", size=33, structure="random")
@each(
    affordable,
    dtype=INEXACT,
    size=SIZES,
    batch=BATCHES,
    structure=["random", "identity", "tiny", "huge", "graded", *HARD, "nan_above_diagonal"],
)
def test_cholesky(draw, dtype, size, batch, structure):
    a = stack(batch, structure, lambda kind: positive_definite(draw, kind, size, dtype))
    if structure == "nan_above_diagonal":
        a[..., ~np.tri(size, dtype=bool)] = np.nan
    check_residuals(from_lower_triangle, ratios, a, modes=JIT)


@each(size=[3, 65], batch=BATCHES, fault=["negative", "nan"], position=POSITIONS)
def test_failure_gives_nan(draw, size, batch, fault, position):
    """A matrix that is not positive definite must not look factorised, nor spoil its neighbours."""
    a = stack(batch, "random", lambda kind: positive_definite(draw, kind, size, "float32"))
    at = index_of(position, size)
    (a if batch == "single" else a[1])[at, at] = -1 if fault == "negative" else np.nan
    check(
        lambda a: jnp.isnan(jnp.linalg.cholesky(a)).any(axis=(-2, -1)),
        lambda a: ~(np.linalg.diagonal(a) > 0).all(axis=-1),
        a,
        modes=JIT,
    )


@each(dtype=["float32", "complex128"])
def test_gradient(draw, dtype):
    check_gradients(
        jnp.linalg.cholesky,
        lambda a: np.linalg.cholesky((a + adjoint(a)) / 2),
        positive_definite(draw, "random", 5, dtype),
    )

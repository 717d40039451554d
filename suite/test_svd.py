"""Singular value decomposition, judged by residuals: singular vectors are not unique."""

import jax.numpy as jnp
import numpy as np
import pytest
from common import INEXACT, JIT, around, smoke
from matrices import BATCHES, HARD, SINGULAR, SIZES, adjoint, affordable, general, stack

from oddout.testing import (
    check,
    check_gradients,
    check_residuals,
    each,
    factor_ratio,
    orthogonality_ratio,
)

LIMIT = 50  # LAPACK's threshold for the SVD
STRUCTURES = ["random", "identity", "tiny", "huge", "graded", *HARD, *SINGULAR]


def ratios(a, left, values, right):
    rank = values.shape[-1]
    descending = -np.sort(-abs(values))[..., None] * np.eye(rank, dtype=values.dtype)
    return {
        "reconstruction": factor_ratio(a, left[..., :rank], descending, right[..., :rank, :]),
        "left orthogonality": orthogonality_ratio(left),
        "right orthogonality": orthogonality_ratio(adjoint(right)),
    }


def check_svd(a, full=False):
    check_residuals(lambda a: jnp.linalg.svd(a, full), ratios, a, limit=LIMIT, modes=JIT)


@smoke(dtype="float32", size=33, structure=["random", "rank_one"])
@each(affordable, dtype=INEXACT, size=SIZES, batch=BATCHES, structure=STRUCTURES)
def test_svd(draw, dtype, size, batch, structure):
    check_svd(stack(batch, structure, lambda kind: general(draw, kind, (size, size), dtype)))


@each(
    dtype=["float32", "complex128"],
    shape=[(1, 2), (7, 32), (65, 33)],
    vectors=["thin", "full"],
    structure=["random", "graded", "rank_one"],
)
def test_rectangular_svd(draw, dtype, shape, vectors, structure):
    a = stack("batched", structure, lambda kind: general(draw, kind, shape, dtype))
    check_svd(a, full=vectors == "full")


@each(length=around(1024), form=["tall", "wide"], structure=["random", "tiny", "rank_one"])
def test_long_side(draw, length, form, structure):
    """Above 1,024 rows or columns JAX asks a GPU for another algorithm."""
    shape = (length, 40) if form == "tall" else (40, length)
    check_svd(general(draw, structure, shape, "complex64"))


@each(dtype=["float32", "complex128"], size=[3, 33], structure=STRUCTURES)
def test_values_only(draw, dtype, size, structure):
    a = general(draw, structure, (size + 2, size), dtype)
    check(jnp.linalg.svdvals, np.linalg.svdvals, a, normwise=LIMIT * size / 2, modes=JIT)


@each(dtype=["float32", "complex128"])
def test_singular_value_gradient(draw, dtype):
    separated = draw.normal((5, 3), dtype) + (np.eye(5, 3) * [8, 16, 24]).astype(dtype)
    config = {"jax_default_matmul_precision": "highest"}
    check_gradients(jnp.linalg.svdvals, np.linalg.svdvals, separated, config=config)


@pytest.mark.hazard
@each(shape=[(1, 2), (3, 3), (40, 33)])
def test_nan_stays_in_its_item(draw, shape):
    a = draw.normal((3, *shape), "float32")
    a[1, 0, 1] = np.nan
    check(
        lambda a: jnp.isnan(jnp.linalg.svdvals(a)).any(axis=1),
        lambda a: np.isnan(a).any(axis=(1, 2)),
        a,
    )

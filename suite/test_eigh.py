"""Hermitian eigenproblems, judged by residuals: eigenvectors are not unique."""

import jax.numpy as jnp
import numpy as np
import pytest
from common import INEXACT, JIT, smoke
from matrices import BATCHES, HARD, SINGULAR, SIZES, adjoint, affordable, hermitian, stack

from oddout.testing import (
    check,
    check_gradients,
    check_residuals,
    each,
    factor_ratio,
    orthogonality_ratio,
)

LIMIT = 60  # LAPACK's threshold for symmetric eigenproblems
STRUCTURES = ["random", "identity", "tiny", "huge", "graded", *HARD, "clustered", *SINGULAR]


def check_eigh(a, triangle="lower"):
    def ratios(a, values, vectors):
        a = a if triangle == "lower" else adjoint(a)
        whole = np.tril(a) + adjoint(np.tril(a, -1))
        ascending = np.sort(values)[..., None] * np.eye(a.shape[-1], dtype=values.dtype)
        return {
            "reconstruction": factor_ratio(whole, vectors, ascending, adjoint(vectors)),
            "orthogonality": orthogonality_ratio(vectors),
        }

    uplo = triangle[0].upper()
    check_residuals(
        lambda a: jnp.linalg.eigh(a, uplo, symmetrize_input=False),
        ratios,
        a,
        limit=LIMIT,
        modes=JIT,
    )


@smoke(dtype="complex64", size=65, structure=["random", "identity"])
@each(affordable, dtype=INEXACT, size=SIZES, batch=BATCHES, structure=STRUCTURES)
def test_eigh(draw, dtype, size, batch, structure):
    check_eigh(stack(batch, structure, lambda kind: hermitian(draw, kind, size, dtype)))


@each(size=[300, 513], structure=["random", "tiny", "rank_one"])
def test_large(draw, size, structure):
    check_eigh(hermitian(draw, structure, size, "float32"))


def check_with_junk(draw, dtype, size, batch, triangle, junk):
    a = stack(batch, "random", lambda kind: hermitian(draw, kind, size, dtype))
    above = ~np.tri(size, dtype=bool)
    a[..., above if triangle == "lower" else above.T] = junk
    check_eigh(a, triangle)


@each(dtype=["float32", "complex128"], size=[3, 33], batch=BATCHES, triangle=["lower", "upper"])
def test_other_triangle_is_ignored(draw, dtype, size, batch, triangle):
    check_with_junk(draw, dtype, size, batch, triangle, 1000)


@pytest.mark.hazard
@each(
    dtype=["float32", "complex128"],
    size=[3, 33],
    batch=BATCHES,
    triangle=["lower", "upper"],
    junk=["nan", "inf"],
)
def test_non_finite_other_triangle_is_ignored(draw, dtype, size, batch, triangle, junk):
    """An iterative solver that does read it may never end."""
    check_with_junk(draw, dtype, size, batch, triangle, float(junk))


@each(size=[3, 33])
def test_batch_size_changes_between_calls(draw, size):
    """Each call may inherit the workspace of the one before."""
    for count in (40, 2, 17, 40, 2):
        nearly_singular = [
            hermitian(draw, "rank_one", size, "float64")
            + hermitian(draw, "random", size, "float64") * 2.0**-40
            for _ in range(count)
        ]
        check_eigh(np.stack(nearly_singular))


@each(dtype=["float32", "complex128"])
def test_eigenvalue_gradient(draw, dtype):
    separated = hermitian(draw, "random", 4, dtype) + np.diag([0, 8, 16, 24]).astype(dtype)
    check_gradients(
        jnp.linalg.eigvalsh, lambda a: np.linalg.eigvalsh((a + adjoint(a)) / 2), separated
    )


@pytest.mark.hazard
@each(size=[3, 65])
def test_nan_stays_in_its_item(draw, size):
    a = stack("batched", "random", lambda kind: hermitian(draw, kind, size, "float32"))
    a[1, 1, 0] = a[1, 0, 1] = np.nan
    check(
        lambda a: jnp.isnan(jnp.linalg.eigvalsh(a)).any(axis=1),
        lambda a: np.isnan(a).any(axis=(1, 2)),
        a,
    )

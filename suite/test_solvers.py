"""The solver calls that have no family of their own.

JAX has `schur` and `hessenberg` for the CPU only, so they are left out.
"""

import jax.numpy as jnp
import jax.scipy.linalg
import jax.scipy.sparse.linalg
import numpy as np
import scipy.linalg
from common import INEXACT, JIT, REAL, must_hold, smoke, sum_error
from jax import lax
from matrices import BATCHES, adjoint, dominant, general, hermitian, positive_definite, stack

from oddout.testing import (
    check,
    check_residuals,
    each,
    eps,
    factor_ratio,
    orthogonality_ratio,
    solve_ratio,
    widen,
)

TWO_DTYPES = ["float32", "complex128"]
FULL_PRECISION = {"modes": JIT, "config": {"jax_default_matmul_precision": "highest"}}


@smoke(dtype="float32", size=33, structure="random")
@each(dtype=INEXACT, size=[3, 33], structure=["random", "identity", "tiny", "huge"])
def test_eig(draw, dtype, size, structure):
    def ratios(a, values, vectors):
        a, unit = widen(a), size * eps(values.dtype)
        scale = np.linalg.norm(a, 1, axis=(-2, -1))
        residual = a @ vectors - widen(vectors) * values[..., None, :]
        return {
            "eigenpair": np.linalg.norm(residual, 1, axis=(-2, -1)) / scale / unit,
            "unit length": (np.linalg.norm(widen(vectors), axis=-2) - 1) / unit,
            # Without this, one eigenpair could be returned many times.
            "trace": abs(widen(values).sum(axis=-1) - np.linalg.trace(a)) / scale / unit,
        }

    a = stack("batched", structure, lambda kind: general(draw, kind, (size, size), dtype))
    check_residuals(jnp.linalg.eig, ratios, a, modes=JIT)


def reflectors_to_q(packed, taus):
    """The product of Householder reflectors that are stored below a diagonal, as LAPACK does."""
    q = np.eye(len(packed), dtype=packed.dtype)
    for column, tau in enumerate(taus):
        v = np.concatenate([np.zeros(column), [1], packed[column + 1 :, column]])
        q = q - tau * np.outer(q @ v, v.conj())
    return q


@each(dtype=TWO_DTYPES, size=[3, 33, 129], structure=["random", "tiny", "rank_one"])
def test_reduction_to_tridiagonal(draw, dtype, size, structure):
    def ratios(a, packed, diagonal, beside, taus):
        inner = reflectors_to_q(widen(packed)[1:, :-1], widen(taus))
        q = scipy.linalg.block_diag(1, inner).astype(a.dtype)
        bands = np.diag(diagonal) + np.diag(beside, 1) + np.diag(beside, -1)
        return {
            "reconstruction": factor_ratio(a, q, bands, adjoint(q)),
            "orthogonality": orthogonality_ratio(q),
        }

    a = hermitian(draw, structure, size, dtype)
    check_residuals(lax.linalg.tridiagonal, ratios, a, limit=60, modes=JIT)


def reflectors(draw, shape, dtype):
    """Random vectors, each with a factor that makes its reflector unitary."""
    packed = draw.eighths(shape, dtype)
    squares = 1 + (abs(np.tril(packed, -1)) ** 2).sum(axis=0)
    return packed, ((1 + 1j if np.iscomplexobj(packed) else 2) / squares).astype(dtype)


@each(dtype=TWO_DTYPES, shape=[(7, 3), (65, 33)])
def test_householder_product(draw, dtype, shape):
    check(
        lax.linalg.householder_product,
        lambda packed, taus: reflectors_to_q(packed, taus)[:, : shape[1]],
        *reflectors(draw, shape, dtype),
        normwise=15 * shape[0],
        modes=JIT,
    )


@each(dtype=TWO_DTYPES, side=["left", "right"], op=["plain", "adjoint"])
def test_multiply_by_q(draw, dtype, side, op):
    def reference(packed, taus, c):
        q = reflectors_to_q(packed, taus)
        q = adjoint(q) if op == "adjoint" else q
        return q @ c if side == "left" else c @ q

    check(
        lambda *arrays: lax.linalg.ormqr(*arrays, left=side == "left", transpose=op == "adjoint"),
        reference,
        *reflectors(draw, (33, 9), dtype),
        draw.normal((33, 5) if side == "left" else (5, 33), dtype),
        normwise=15 * 33,
        **FULL_PRECISION,
    )


@each(dtype=TWO_DTYPES, shape=[(33, 33), (65, 7)], structure=["random", "graded", "rank_one"])
def test_qr_with_pivoting(draw, dtype, shape, structure):
    def ratios(a, q, r, order):
        sizes = abs(np.diagonal(r))
        return {
            "permutation": must_hold(sorted(order) == list(range(shape[1]))),
            "QR": factor_ratio(a[:, order % shape[1]], q, r),
            "orthogonality": orthogonality_ratio(q),
            # Columns are chosen by norms that are updated, and good to the root of eps.
            "order": np.diff(sizes).clip(0).max() / sizes[0] / np.sqrt(eps(dtype)),
        }

    check_residuals(
        lambda a: jax.scipy.linalg.qr(a, mode="economic", pivoting=True),
        ratios,
        general(draw, structure, shape, dtype),
        modes=JIT,
    )


@each(dtype=REAL, size=[3, 12])
def test_cholesky_update(draw, dtype, size):
    """Small, since outside CUDA it is unrolled, and slow to compile."""

    def ratios(r, w, updated):
        whole = widen(r).T @ r + np.outer(widen(w), w)
        return {"Cholesky": factor_ratio(whole, updated.T, np.triu(updated))}

    r = np.triu(abs(dominant(draw, (size, size), dtype)))
    check_residuals(lax.linalg.cholesky_update, ratios, r, draw.normal(size, dtype), modes=JIT)


@each(dtype=REAL, batch=BATCHES)
def test_symmetric_product(draw, dtype, batch):
    a = stack(batch, "random", lambda kind: general(draw, kind, (33, 65), dtype))
    c = stack(batch, "random", lambda kind: hermitian(draw, kind, 33, dtype))
    check(
        lambda a, c: lax.linalg.symmetric_product(a, c, alpha=2, beta=-0.5, symmetrize_output=True),
        lambda a, c: 2 * a @ a.mT - c / 2,
        a,
        c,
        rtol=0,
        atol=sum_error(2 * abs(widen(a)) @ abs(a).mT + abs(c), 66, dtype),
        modes=JIT,
    )


@each(dtype=TWO_DTYPES, method=["cholesky", "conjugate_gradients"])
def test_positive_definite_solve(draw, dtype, method):
    def function(a, b):
        if method == "cholesky":
            return jax.scipy.linalg.solve(a, b, assume_a="pos")
        return jax.scipy.sparse.linalg.cg(a, b, tol=eps(dtype))[0]

    check_residuals(
        function,
        lambda a, b, x: {"solve": solve_ratio(a, x, b)},
        positive_definite(draw, "random", 65, dtype),
        draw.normal((65, 1), dtype),
        **FULL_PRECISION,
    )


@each(dtype=TWO_DTYPES, shape=[(65, 9), (9, 65)])
def test_least_squares(draw, dtype, shape):
    """So far from square, a random matrix has a condition number of about 2."""
    check(
        lambda a, b: jnp.linalg.lstsq(a, b)[0],
        lambda a, b: np.linalg.lstsq(a, b)[0],
        draw.normal(shape, dtype),
        draw.normal((shape[0], 2), dtype),
        normwise=25 * max(shape),  # the SVD's threshold
        **FULL_PRECISION,
    )

"""LAPACK's test ratios: about 1 for a stable algorithm, whatever the matrix's condition.

Each takes stacks of matrices and gives one ratio per item. Norms are 1-norms, arithmetic is in
float64, and the unit roundoff is that of the least precise argument.
"""

from functools import reduce

import numpy as np

from oddout.testing.dtypes import Array, eps, widen


def solve_ratio(a: Array, x: Array, b: Array) -> Array:
    """`|b - Ax| / (|A| |x| u)`, for the worst column."""
    residual = np.abs(widen(b) - widen(a) @ widen(x)).sum(axis=-2)
    scale = _norm(a)[..., None] * np.abs(widen(x)).sum(axis=-2)
    return np.asarray(_ratio(residual, scale, a, x).max(axis=-1, initial=0))


def forward_ratio(a: Array, x: Array, exact: Array) -> Array:
    """`|x - exact| / (|exact| cond(A) u)`."""
    condition = np.abs(np.linalg.cond(widen(a), 1))
    return _ratio(_norm(widen(x) - widen(exact)), _norm(exact) * condition, a, x)


def factor_ratio(a: Array, *factors: Array) -> Array:
    """`|A - product of the factors| / (n |A| u)`, for LU, Cholesky, QR, eigh and SVD."""
    product = reduce(np.matmul, map(widen, factors))
    return _ratio(_norm(widen(a) - product), max(a.shape[-2:]) * _norm(a), a, *factors)


def inverse_ratio(a: Array, inverse: Array) -> Array:
    """`|I - A inverse| / (n |A| |inverse| u)`."""
    size = a.shape[-1]
    residual = _norm(np.eye(size) - widen(a) @ widen(inverse))
    return _ratio(residual, size * _norm(a) * _norm(inverse), a, inverse)


def orthogonality_ratio(q: Array) -> Array:
    """`|I - Q*Q| / (n u)`, for the columns of Q."""
    residual = _norm(np.eye(q.shape[-1]) - widen(q).conj().swapaxes(-1, -2) @ widen(q))
    return _ratio(residual, np.asarray(q.shape[-2]), q)


def _norm(matrix: Array) -> Array:
    return np.asarray(np.abs(widen(matrix)).sum(axis=-2).max(axis=-1, initial=0))


def _ratio(residual: Array, scale: Array, *arrays: Array) -> Array:
    roundoff = max(eps(np.float64), *(eps(array.dtype) for array in arrays)) / 2
    with np.errstate(all="ignore"):
        return np.asarray(np.where(residual == 0, 0, residual / scale / roundoff))

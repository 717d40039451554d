"""The results of factorisations that are unique: all but the vectors and the pivots."""

from typing import Any

import numpy as np

from oddout.testing.dtypes import Array
from oddout.testing.oracle.bounded import (
    Bounded,
    Rule,
    given,
    precision_of,
    rounded,
    unknown,
    unless,
)

_LAPACK_RATIO = 60  # the loosest threshold of LAPACK's own tests
_MATRIX = (-2, -1)


def _with_disturbance(x: Bounded, used: Array | bool = True) -> tuple[Array, Array, Array]:
    """The matrices, their norms, and the norms of what a stable algorithm may add to them."""
    precision = precision_of(x.dtype)
    value, error = np.where(used, x.value, 0), np.where(used, x.errors, 0)
    norm, moved = (np.linalg.norm(each, axis=_MATRIX, keepdims=True) for each in (value, error))
    if not ((norm + moved < precision.largest**0.25) & (norm > precision.tiny**0.25)).all():
        raise NotImplementedError
    return value, norm, 2 * moved + _LAPACK_RATIO * max(value.shape[-2:]) * precision.eps * norm


def _triangle(x: Bounded, lower: bool, *, with_diagonal: bool = True) -> Array:
    below = np.tri(x.value.shape[-1], k=with_diagonal - 1, dtype=bool)
    return below if lower else below.T


def _eigenvalues(x: Bounded, *, lower: bool, outs: Any, **params: Any) -> list[Bounded]:
    if params["subset_by_index"] or not params["sort_eigenvalues"]:
        raise NotImplementedError
    value, _, moved = _with_disturbance(x, _triangle(x, lower))
    values = np.linalg.eigvalsh(value, "L" if lower else "U")
    return [unknown(outs[0]), rounded(values, 2 * moved[..., 0], outs[1].dtype)]


def _singular_values(x: Bounded, *, outs: Any, **params: Any) -> list[Bounded]:
    if params["subset_by_index"]:
        raise NotImplementedError
    value, _, moved = _with_disturbance(x)
    values = rounded(np.linalg.svd(value, compute_uv=False), moved[..., 0], outs[0].dtype)
    return [values, *map(unknown, outs[1:])]


def _cholesky(x: Bounded, **_: Any) -> Bounded:
    used = _triangle(x, lower=True)
    value, norm, moved = _with_disturbance(x, used)
    least = np.linalg.eigvalsh(value)[..., :1, None]
    if not (least > 8 * moved).all():
        raise NotImplementedError
    error = 4 * moved / least * np.sqrt(2 * norm)
    return rounded(np.linalg.cholesky(value), unless(~used, error), x.dtype)


def _lu(x: Bounded, *, outs: Any, **_: Any) -> list[Bounded]:
    """Only where the diagonal outweighs the rest of its column, so that no rows are exchanged."""
    value, _norm, moved = _with_disturbance(x)
    diagonal = abs(np.diagonal(value, axis1=-2, axis2=-1))
    if (
        value.shape[-1] != value.shape[-2]
        or not (diagonal > 0.8 * (abs(value).sum(-2) + moved[..., 0])).all()
    ):
        raise NotImplementedError
    for at in range(value.shape[-1]):
        value[..., at + 1 :, at] /= value[..., at, at, None]
        value[..., at + 1 :, at + 1 :] -= (
            value[..., at + 1 :, at, None] * value[..., at, None, at + 1 :]
        )
    is_lower = _triangle(x, lower=True, with_diagonal=False)
    error = 2 * np.where(is_lower, moved / diagonal[..., None, :], moved)
    rows = given(np.broadcast_to(np.arange(value.shape[-1], dtype=outs[1].dtype), outs[1].shape))
    return [rounded(value, error, x.dtype), rows, rows]


def _triangular_solve(a: Bounded, b: Bounded, **params: Any) -> Bounded:
    is_unit = params["unit_diagonal"]
    matrix, _, moved = _with_disturbance(
        a, _triangle(a, params["lower"], with_diagonal=not is_unit)
    )
    matrix = matrix + is_unit * np.eye(matrix.shape[-1])
    matrix = matrix.conj() if params["conjugate_a"] else matrix
    matrix = matrix.swapaxes(-1, -2) if params["transpose_a"] else matrix
    least = np.linalg.svd(matrix, compute_uv=False)[..., -1:, None]
    if not (least > 8 * moved).all():
        raise NotImplementedError
    right, _, right_moved = _with_disturbance(b)
    inverse = np.linalg.inv(matrix)
    value = inverse @ right if params["left_side"] else right @ inverse
    norm = np.linalg.norm(value, axis=_MATRIX, keepdims=True)
    return rounded(value, 2 * (moved * norm + right_moved) / least, b.dtype)


RULES: dict[str, Rule] = {
    "eigh": _eigenvalues,
    "svd": _singular_values,
    "cholesky": _cholesky,
    "lu": _lu,
    "triangular_solve": _triangular_solve,
}

"""Structured matrices, built without BLAS so that every machine makes the same bits."""

import numpy as np
from common import around, extreme, past_squares

# A norm or a complex quotient that is computed without scaling goes wrong on these.
PAST_SQUARES = ["squares_underflow", "squares_overflow"]
HARD = [*PAST_SQUARES, "steep"]
REGULAR = ["random", "identity", "tiny", "huge", "graded", *HARD, "needs_pivoting"]
SINGULAR = ["zero", "rank_one"]
BATCHES = ["single", "batched"]
SIZES = [1, 3, *around(32, 64, 128)]


def affordable(dtype, size, **_):
    """Every size in float32, and one size between each pair of switches in the other dtypes."""
    return dtype == "float32" or size in (3, 33, 65)


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def stack(batch, structure, make):
    """One matrix, or a batch with an ordinary one in the middle: libraries treat the two apart."""
    if batch == "single":
        return make(structure)
    return np.stack([make(structure), make("random"), make(structure)])


def scale_of(structure, dtype):
    return {
        "tiny": 1 / extreme(dtype),
        "huge": extreme(dtype),
        "squares_underflow": 1 / past_squares(dtype),
        "squares_overflow": past_squares(dtype),
        "zero": 0,
    }.get(structure, 1)


def grades(size, span=1024):
    """Powers of two from 1 down to 1 / span."""
    return 2.0 ** -np.round(np.linspace(0, np.log2(span), size))


def steep_on_both_sides(a):
    """Keeps a matrix Hermitian, and definite if it was."""
    scales = grades(len(a), np.sqrt(past_squares(a.dtype)))
    return (a * np.outer(scales, scales)).astype(a.dtype)


def general(draw, structure, shape, dtype):
    rows, columns = shape
    a = draw.normal(shape, dtype) * scale_of(structure, dtype)
    if structure == "identity":
        a = np.eye(rows, columns)
    elif structure == "rank_one":
        a = np.outer(draw.eighths(rows, dtype), draw.eighths(columns, dtype))
    elif structure == "graded":
        a = a * grades(rows)[:, None]
    elif structure == "steep":
        a = a * grades(rows, past_squares(dtype))[:, None]
    elif structure == "needs_pivoting":
        a = np.roll(np.eye(rows, columns) * 4 + np.triu(a, 2) / columns, 1, axis=0)
    return a.astype(dtype)


def hermitian(draw, structure, size, dtype):
    if structure == "rank_one":
        column = draw.eighths(size, dtype)
        return np.outer(column, column.conj())
    if structure == "clustered":
        return (np.eye(size) + hermitian(draw, "random", size, dtype) * 2.0**-20).astype(dtype)
    if structure == "steep":
        return steep_on_both_sides(hermitian(draw, "random", size, dtype))
    a = general(draw, structure, (size, size), dtype)
    return (a + adjoint(a)) / 2


def positive_definite(draw, structure, size, dtype):
    if structure == "identity":
        return np.eye(size, dtype=dtype)
    # The eigenvalues of the random part lie within about 2 * sqrt(size) of zero.
    a = hermitian(draw, "random", size, dtype) + np.eye(size) * np.ceil(3 * np.sqrt(size) + 4)
    if structure == "steep":
        return steep_on_both_sides(a.astype(dtype))
    if structure == "graded":
        a = a * np.outer(grades(size), grades(size))
    return (a * scale_of(structure, dtype)).astype(dtype)


def dominant(draw, shape, dtype):
    """Square matrices whose diagonals dominate, so that their condition numbers are below 10."""
    size = shape[-1]
    signs = draw.rng.choice([-1, 1], shape)
    return (draw.uniform(shape, dtype, -1, 1) / max(size, 1) + 3 * signs * np.eye(size)).astype(
        dtype
    )


def from_bands(below, diagonal, above):
    """A tridiagonal matrix. The first entry of `below` and the last of `above` lie outside it."""
    rows = np.arange(diagonal.shape[-1])
    a = np.zeros(diagonal.shape + rows.shape, diagonal.dtype)
    a[..., rows, rows] = diagonal
    a[..., rows[1:], rows[:-1]] = below[..., 1:]
    a[..., rows[:-1], rows[1:]] = above[..., :-1]
    return a

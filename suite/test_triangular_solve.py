"""Triangular solves, with NaN in every entry that must not be read."""

import jax.numpy as jnp
import numpy as np
from common import COMPLEX, INEXACT, JIT, around, smoke
from jax import lax
from matrices import BATCHES, PAST_SQUARES, dominant, scale_of

from oddout.testing import check, check_gradients, each

SIDES = ["left", "right"]
TRIANGLES = ["lower", "upper"]


def solver(side="left", triangle="lower", op="plain", diagonal="stored"):
    transpose, conjugate = op in ("transpose", "adjoint"), op in ("conjugate", "adjoint")

    def function(a, b):
        return lax.linalg.triangular_solve(
            a,
            b,
            left_side=side == "left",
            lower=triangle == "lower",
            transpose_a=transpose,
            conjugate_a=conjugate,
            unit_diagonal=diagonal == "unit",
        )

    def reference(a, b):
        a = np.tril(a) if triangle == "lower" else np.triu(a)
        a = np.where(np.eye(a.shape[-1], dtype=bool), 1, a) if diagonal == "unit" else a
        a = a.conj() if conjugate else a
        a = a.mT if transpose else a
        return np.linalg.solve(a, b) if side == "left" else np.linalg.solve(a.mT, b.mT).mT

    return function, reference


def system(draw, dtype, batch, size, columns, side="left", triangle="lower", diagonal="stored"):
    lead = () if batch == "single" else (5,)
    a = dominant(draw, (*lead, size, size), dtype)
    ignored = ~np.tri(size, k=-1 if diagonal == "unit" else 0, dtype=bool)
    a[..., ignored if triangle == "lower" else ignored.T] = np.nan
    return a, draw.normal(lead + ((size, columns) if side == "left" else (columns, size)), dtype)


def error(size):
    """In eps of the largest output: a sum of `size` terms, times a small condition number."""
    return 16 + 4 * np.sqrt(size)


def distinct(dtype, op, **_):
    return dtype in COMPLEX or op in ("plain", "transpose")


@smoke(dtype="complex64", triangle="lower", op="adjoint", diagonal="stored", scale="ordinary")
@each(
    distinct,
    dtype=INEXACT,
    batch=BATCHES,
    side=SIDES,
    triangle=TRIANGLES,
    op=["plain", "transpose", "conjugate", "adjoint"],
    diagonal=["stored", "unit"],
    scale=["ordinary", "tiny", "huge"],
)
def test_options(draw, dtype, batch, side, triangle, op, diagonal, scale):
    a, b = system(draw, dtype, batch, 4, 3, side, triangle, diagonal)
    (b if diagonal == "unit" else a)[:] *= scale_of(scale, dtype)
    check(*solver(side, triangle, op, diagonal), a, b, normwise=error(4), modes=JIT)


@each(dtype=INEXACT, batch=BATCHES, scale=PAST_SQUARES)
def test_diagonal_too_far_out_to_square(draw, dtype, batch, scale):
    a, b = system(draw, dtype, batch, 4, 3)
    check(*solver(), a * scale_of(scale, dtype), b, normwise=error(4), modes=JIT)


@each(
    batch=BATCHES,
    size=[5, 10, 150],
    columns=[5, 150],
    side=SIDES,
    triangle=TRIANGLES,
    op=["plain", "transpose"],
)
def test_partly_filled_blocks(draw, batch, size, columns, side, triangle, op):
    a, b = system(draw, "float32", batch, size, columns, side, triangle)
    check(*solver(side, triangle, op), a, b, normwise=error(size), modes=JIT)


@each(dtype=["float64", "complex64"], batch=BATCHES, size=[1, *around(32, 64, 128), 257])
def test_size(draw, dtype, batch, size):
    a, b = system(draw, dtype, batch, size, 1)
    check(*solver(op="adjoint"), a, b, normwise=error(size), modes=JIT)


@each(
    lambda size, columns, **_: size * columns == 0,
    batch=BATCHES,
    side=SIDES,
    size=[0, 4],
    columns=[0, 10],
)
def test_empty(draw, batch, side, size, columns):
    a, b = system(draw, "float32", batch, size, columns, side)
    check(solver(side, op="transpose")[0], lambda a, b: b, a, b)


@each(size=[4, 65], fault=["zero_pivot", "nan"], item=[0, 4])
def test_fault_stays_in_its_item(draw, size, fault, item):
    a, b = system(draw, "float32", "batched", size, 3)
    a[item, 1, 1] = 0 if fault == "zero_pivot" else np.nan
    solve = solver()[0]
    check(
        lambda a, b: jnp.isfinite(solve(a, b)).all(axis=(1, 2)),
        lambda a, b: np.arange(len(a)) != item,
        a,
        b,
        modes=JIT,
    )


@each(distinct, dtype=["float32", "complex128"], side=SIDES, op=["plain", "transpose", "adjoint"])
def test_gradient(draw, dtype, side, op):
    a, b = system(draw, dtype, "single", 4, 3, side)
    check_gradients(*solver(side, op=op), np.nan_to_num(a), b)

"""Dense to sparse and back."""

import numpy as np
import pytest
from common import EXACT, INEXACT, JIT, smoke
from jax.experimental import sparse
from sparse_formats import FORMATS, LEGACY, VENDOR, build, pack, to_scipy

from oddout.testing import check, each


def with_gaps(draw, shape, dtype, empty):
    """Twenty entries, and rows or columns that hold none."""
    dense = np.zeros(shape, dtype)
    used = {"none": dense, "rows": dense[1:-1], "columns": dense[:, 1:-1]}[empty]
    used[:] = draw.sparse(used.shape, dtype, density=20 / used.size)
    return dense


@smoke(format="CSR", dtype="float32")
@each(format=FORMATS, dtype=INEXACT, empty=["none", "rows", "columns"])
def test_todense(draw, format, dtype, empty):
    shape = (9, 33)
    check(
        lambda *arrays: build(format, shape, *arrays).todense(),
        lambda *arrays: to_scipy(format, shape, *arrays).toarray(),
        *pack(format, with_gaps(draw, shape, dtype, empty)),
        rtol=0,
        atol=0,
        modes=JIT,
        calls=VENDOR if format in LEGACY else None,
    )


@each(format=FORMATS, dtype=["float32", "complex128"], empty=["none", "rows", "columns"])
def test_fromdense(draw, format, dtype, empty):
    def members(dense):
        matrix = getattr(sparse, format).fromdense(dense, nse=20)
        if format == "BCOO":
            return matrix.data, *matrix.indices.T
        if format == "COO":
            return matrix.data, matrix.row, matrix.col
        return matrix.data, matrix.indices, matrix.indptr

    dense = with_gaps(draw, (9, 33), dtype, empty)
    calls = VENDOR if format in LEGACY else None
    check(members, lambda dense: pack(format, dense), dense, rtol=0, atol=0, modes=JIT, calls=calls)


@smoke(format="CSC", dtype="complex64", columns=3)
@each(format=FORMATS, dtype=["float32", "complex64"], columns=[0, 3], empty=["none", "rows"])
def test_product_after_fromdense(draw, format, dtype, columns, empty):
    """The product reads arrays that the library wrote, with the flags that `fromdense` set."""
    check(
        lambda dense, x: getattr(sparse, format).fromdense(dense, nse=20) @ x,
        np.matmul,
        with_gaps(draw, (7, 8), dtype, empty),
        draw.normal((8, columns) if columns else 8, dtype),
        normwise=32,
        modes=JIT,
        calls=VENDOR if format in LEGACY else None,
    )


@each(format=LEGACY, dtype=["float32", "complex128"], op=["todense", "matvec"])
def test_duplicates_are_summed(draw, format, dtype, op):
    """As in SciPy and in JAX's own fallback. A library may keep only one of them."""
    shape = (9, 33)
    data, first, second = pack(format, with_gaps(draw, shape, dtype, "none"))
    second = second.repeat(2) if format == "COO" else 2 * second

    def apply(matrix, x):
        return matrix.todense() if op == "todense" else matrix @ x

    check(
        lambda x, *arrays: apply(build(format, shape, *arrays), x),
        lambda x, *arrays: apply(to_scipy(format, shape, *arrays), x),
        draw.integers(33, dtype),
        draw.integers(2 * len(data), dtype, 1, 7),
        first.repeat(2),
        second,
        calls=VENDOR,
        **EXACT,
    )


@pytest.mark.hazard
@each(format=LEGACY, op=["todense", "matvec"], padding=[1, 40])
def test_padded(draw, format, op, padding):
    """More room than nonzeros has ended in an illegal memory access on an H100."""

    def function(dense, x):
        matrix = getattr(sparse, format).fromdense(dense, nse=20 + padding)
        return matrix.todense() if op == "todense" else matrix @ x

    check(
        function,
        lambda dense, x: dense if op == "todense" else dense @ x,
        with_gaps(draw, (9, 33), "float32", "rows"),
        draw.normal(33, "float32"),
        normwise=32,
        modes=JIT,
    )

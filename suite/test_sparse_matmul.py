"""Sparse-dense products in every format."""

import jax
import numpy as np
import pytest
from common import HALF, INEXACT, JIT, around, smoke, sum_error
from jax.experimental import sparse
from sparse_formats import FORMATS, LEGACY, VENDOR, VENDOR_LOWERING, build, pack, to_scipy

from oddout.testing import check, check_gradients, each, widen


def product(format, shape, transposed=False):
    def function(data, first, second, operand):
        matrix = build(format, shape, data, first, second)
        if transposed and format == "BCSR":  # it has no transpose, but can contract its rows
            contract = (((0,), (0,)), ((), ()))
            return sparse.bcsr_dot_general(matrix, operand, dimension_numbers=contract)
        return (matrix.T if transposed else matrix) @ operand

    def reference(data, first, second, operand):
        matrix = to_scipy(format, shape, data, first, second)
        return (matrix.T if transposed else matrix) @ operand

    return function, reference


def check_product(format, dense, operand, transposed=False, index_dtype="int32", **options):
    function, reference = product(format, dense.shape, transposed)
    data, first, second = pack(format, dense, index_dtype)
    magnitude = reference(abs(widen(data)), first, second, abs(np.nan_to_num(widen(operand))))
    terms = np.count_nonzero(dense, axis=0 if transposed else 1).max(initial=0)
    bound = sum_error(magnitude, terms, dense.dtype)
    options.setdefault("calls", VENDOR if format in LEGACY else None)
    inputs = data, first, second, operand
    check(function, reference, *inputs, rtol=0, atol=bound, dtype=dense.dtype, **options)


def operand_shape(rows, columns):
    return (rows,) if columns == 0 else (rows, columns)


def structured(draw, structure, shape, dtype):
    """The same number of entries in every structure, so that all share a compiled program."""
    rows, columns = np.indices(shape)
    preferred = {
        "random": rows < 0,
        "empty_rows": rows % 3 == 1,
        "empty_columns": columns % 3 == 1,
        "one_full_row": rows == shape[0] // 2,
        "one_full_column": columns == shape[1] // 2,
        "last_corner": (rows >= shape[0] // 2) & (columns >= shape[1] // 2),
    }[structure]
    chosen = np.argsort(draw.rng.random(shape) - preferred, axis=None)[: 2 * max(shape)]
    dense = np.zeros(shape, dtype)
    dense.flat[chosen] = draw.normal(len(chosen), dtype)
    return dense


STRUCTURES = [
    "random",
    "empty_rows",
    "empty_columns",
    "one_full_row",
    "one_full_column",
    "last_corner",
]


@smoke(dtype=["float32", "complex64"], shape=[(5, 8), (8, 5)], columns=3, operand="same")
@each(
    format=FORMATS,
    dtype=INEXACT,
    shape=[(5, 8), (8, 5), (5, 5), (8, 8)],
    columns=[0, 3, 4],  # of the dense operand; 0 makes it a vector
    operand=["same", "int32"],
)
def test_matmul(draw, format, dtype, shape, columns, operand):
    dense = draw.sparse(shape, dtype)
    x = draw.normal(operand_shape(shape[1], columns), dtype if operand == "same" else operand)
    check_product(format, dense, x)


@smoke(dtype="float32", columns=0, structure="empty_columns")
@each(
    format=FORMATS,
    dtype=["float32", "complex128"],
    side=["plain", "transposed"],
    columns=[0, 5],
    structure=STRUCTURES,
)
def test_structure(draw, format, dtype, side, columns, structure):
    """An output row that no entry reaches must still be written."""
    dense = structured(draw, structure, (67, 130), dtype)
    x = draw.normal(operand_shape(67 if side == "transposed" else 130, columns), dtype)
    check_product(format, dense, x, side == "transposed", modes=JIT)


@each(format=["CSR", "CSC", "COO"], size=around(64, 1024), columns=[0, 33])
def test_long_rows(draw, format, size, columns):
    """Rows on both sides of a wavefront and of a thread block."""
    dense = draw.sparse((7, size), "float32", density=1)
    check_product(format, dense, draw.normal(operand_shape(size, columns), "float32"), modes=JIT)


@each(format=["BCOO", "BCSR"], dtype=INEXACT, columns=[0, 5], structure=STRUCTURES)
def test_vendor_lowering(draw, format, dtype, columns, structure):
    dense = structured(draw, structure, (67, 130), dtype)
    x = draw.normal(operand_shape(130, columns), dtype)
    check_product(format, dense, x, modes=JIT, calls=VENDOR, config=VENDOR_LOWERING)


@each(format=FORMATS, dtype=["float32", "complex64"], shape=[(6, 6), (5, 8)])
def test_operand_transposed_inside_jit(draw, format, dtype, shape):
    """The compiler may hand the library a column-major operand."""
    multiply, expect = product(format, shape)
    check(
        lambda data, first, second, x: multiply(data, first, second, x.T).T,
        lambda data, first, second, x: expect(data, first, second, x.T).T,
        *pack(format, draw.sparse(shape, dtype)),
        draw.normal((6, shape[1]), dtype),
        normwise=16,
        modes=JIT,
    )


@each(format=["BCOO", "BCSR"], dtype=HALF, columns=[0, 3])
def test_half_precision(draw, format, dtype, columns):
    dense = draw.integers((9, 12), dtype)
    x = draw.integers(operand_shape(12, columns), dtype)
    dense[draw.mask(dense.shape)] = 0
    check(*product(format, dense.shape), *pack(format, dense), x, rtol=0, atol=0, modes=JIT)


@each(format=FORMATS, columns=[0, 3])
def test_int64_indices(draw, format, columns):
    x = draw.normal(operand_shape(8, columns), "float64")
    dense = draw.sparse((5, 8), "float64")
    check_product(format, dense, x, index_dtype="int64", modes=JIT, calls=None)


@each(format=FORMATS, dtype=["float32", "complex64"], columns=[0, 3])
def test_gradient(draw, format, dtype, columns):
    dense = draw.eighths((5, 8), dtype) * draw.mask((5, 8))
    data, first, second = pack(format, dense)
    x = draw.eighths(operand_shape(8, columns), dtype)
    multiply, expect = product(format, dense.shape)
    check_gradients(multiply, expect, data, first, second, x)


@each(format=["BCOO", "BCSR"], dtype=["float32", "complex64"])
def test_vmap_over_operands(draw, format, dtype):
    multiply, expect = product(format, (5, 8))
    check(
        lambda data, first, second, xs: jax.vmap(lambda x: multiply(data, first, second, x))(xs),
        lambda data, first, second, xs: expect(data, first, second, xs.T).T,
        *pack(format, draw.sparse((5, 8), dtype)),
        draw.normal((7, 8), dtype),
        normwise=16,
        modes=JIT,
    )


@each(format=["BCOO", "BCSR"], shape=[(5, 8), (0, 8), (5, 0)], columns=[0, 3])
def test_no_entries(draw, format, shape, columns):
    x = draw.normal(operand_shape(shape[1], columns), "float32")
    check_product(format, np.zeros(shape, "float32"), x, modes=JIT)


@pytest.mark.hazard
@each(format=LEGACY, dtype=["float32", "float64"], shape=[(5, 8), (0, 8), (5, 0)], columns=[0, 3])
def test_no_entries_in_vendor_library(draw, format, dtype, shape, columns):
    """The library is handed null pointers."""
    x = draw.normal(operand_shape(shape[1], columns), dtype)
    check_product(format, np.zeros(shape, dtype), x, calls=None)

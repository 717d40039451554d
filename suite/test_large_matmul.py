"""Products at the sizes of models, and in the shapes and dtypes that have kernels of their own.

Each row of A and column of B is a copy of one of a few patterns, picked at random. So the device
multiplies whole operands, while every entry of the result is known from a small product. The
values are whole numbers, which makes it exact in any order and under TF32.
"""

import jax.numpy as jnp
import numpy as np
from common import EXACT, smoke
from jax import lax

from oddout.testing import check, each

PATTERNS = 61  # no tile is a multiple of it
SHAPES = {  # rows, inner, columns
    "decode": (1, 4096, 4096),
    "small_batch": (8, 4096, 1024),
    "projection": (512, 1024, 1024),
    "vocabulary": (4, 128, 50_257),
    "split_k": (16, 65_536, 32),
    "uneven_split_k": (3, 100_003, 5),
    "tall": (131_073, 16, 4),
    "unaligned": (257, 1023, 513),
}
# The operands' dtype, the result's, and the largest magnitude in an operand.
KINDS = {
    "float32": ("float32", "float32", 4),
    "bfloat16": ("bfloat16", "bfloat16", 1),
    "float16": ("float16", "float16", 1),
    "bfloat16_to_float32": ("bfloat16", "float32", 4),
    "int8_to_int32": ("int8", "int32", 127),
}
# NVIDIA's two kinds, and the two of AMD's MI300. XLA widens those that a GPU has no unit for.
FLOAT8 = ["float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"]


def operands(draw, shape, dtype, largest, terms=None):
    """The patterns of A and B, and which pattern each row and column has."""
    rows, inner, columns = shape
    left = draw.integers((min(rows, PATTERNS), inner), dtype, -largest, largest)
    right = draw.integers((min(columns, PATTERNS), inner), dtype, -largest, largest)
    if terms and terms < inner:  # each pattern keeps its two ends and a choice of the rest
        for pattern in left:
            pattern[1 + draw.rng.permutation(inner - 2)[terms - 2 :]] = 0
    picks = [draw.rng.permutation(count).astype("int32") % PATTERNS for count in (rows, columns)]
    return left, right, *picks


def product(result, stored="ik,kj"):
    """`stored` says which way round the two operands lie in memory."""

    def function(left, right, row_patterns, column_patterns):
        a, b = left[row_patterns], right[column_patterns]
        a, b = a if "ik" in stored else a.T, b if "jk" in stored else b.T
        # The barrier keeps the compiler from fusing the copies into the product.
        a, b = lax.optimization_barrier((a, b))
        contracted = (int("ik" in stored),), (int("jk" in stored),)
        return lax.dot_general(a, b, (contracted, ((), ())), preferred_element_type=result)

    def reference(left, right, row_patterns, column_patterns):
        return (left.astype(float) @ right.astype(float).T)[np.ix_(row_patterns, column_patterns)]

    return function, reference


@smoke(form="split_k", kind="bfloat16")
@each(form=SHAPES, kind=KINDS)
def test_product(draw, form, kind):
    """A split sum may be kept in the result's dtype, so in half precision few terms are nonzero."""
    dtype, result, largest = KINDS[kind]
    terms = {"bfloat16": 256, "float16": 2048}.get(result)
    inputs = operands(draw, SHAPES[form], dtype, largest, terms)
    check(*product(result), *inputs, dtype=result, **EXACT)


@each(kind=["bfloat16_to_float32", "int8_to_int32"], stored=["ik,jk", "ki,kj", "ki,jk"])
def test_transposed_operands(draw, kind, stored):
    dtype, result, largest = KINDS[kind]
    inputs = operands(draw, (256, 2048, 256), dtype, largest)
    check(*product(result, stored), *inputs, dtype=result, **EXACT)


@each(left=FLOAT8, right=["same", "other_width"], shape=[(128, 512, 256), (17, 100, 33)])
def test_float8(draw, left, right, shape):
    """Sums stay within 2,048, since float8 units keep fewer bits than float32 as they add."""
    other = FLOAT8[FLOAT8.index(left) ^ (right == "other_width")]
    a, b, *picks = operands(draw, shape, left, 2)
    inputs = a, b.astype("float32").astype(other), *picks
    check(*product("float32", "ik,jk"), *inputs, dtype="float32", **EXACT)


@smoke(dtype="float8_e4m3fnuz")
@each(dtype=FLOAT8)
def test_scaled_float8(draw, dtype):
    """The form that XLA rewrites into one call of cuBLASLt or hipBLASLt, with its scales."""

    def function(a, b, a_scale, b_scale):
        return (a.astype("float32") * a_scale) @ (b.astype("float32") * b_scale).T

    a, b = draw.integers((2, 64, 256), dtype, -2, 2)
    check(function, function, a, b, np.float32(0.25), np.float32(32), dtype="float32", **EXACT)


@each(dtype=["float32", "bfloat16"], count=[12, 96])
def test_product_per_head(draw, dtype, count):
    """The batch axis lies between the others, as the heads of attention do."""
    check(
        lambda q, k: jnp.einsum("thd,shd->hts", q, k, preferred_element_type="float32"),
        lambda q, k: q.transpose(1, 0, 2) @ k.transpose(1, 2, 0),
        *draw.integers((2, 65, count, 64), dtype),
        dtype="float32",
        **EXACT,
    )


@each(weights=["int8", "float8_e4m3fn"], rows=[1, 64])
def test_quantised_weights(draw, weights, rows):
    """The conversion and the scale of each column are fused into the product."""
    check(
        lambda x, w, scales: jnp.dot(x, w.astype(x.dtype) * scales, preferred_element_type="f4"),
        lambda x, w, scales: x @ (w * scales),
        draw.integers((rows, 1024), "bfloat16"),
        draw.integers((1024, 256), weights, -8, 8),
        (2.0 ** draw.integers(256, "int32")).astype("bfloat16"),
        dtype="float32",
        **EXACT,
    )


@each(dtype=["float32", "bfloat16"], groups=["even", "uneven", "some_empty"])
def test_product_per_expert(draw, dtype, groups):
    sizes = {"even": [64] * 4, "uneven": [1, 130, 62, 63], "some_empty": [0, 200, 0, 56]}[groups]
    check(
        lambda x, w, sizes: lax.ragged_dot(x, w, sizes, preferred_element_type="float32"),
        lambda x, w, sizes: np.concatenate(
            list(map(np.matmul, np.split(x, np.cumsum(sizes)[:-1]), w))
        ),
        draw.integers((256, 128), dtype),
        draw.integers((4, 128, 64), dtype),
        np.array(sizes, "int32"),
        dtype="float32",
        **EXACT,
    )

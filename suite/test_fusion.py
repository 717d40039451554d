"""Compositions that the compiler fuses. Eager mode runs the same operations one by one."""

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from common import JIT, REAL, smoke
from jax import lax

from oddout.testing import check, each

EXACT = {"rtol": 0, "atol": 0}


@smoke(dtype="float32", size=64, bias="per_column", epilogue="scaled")
@each(
    dtype=["float32", "float16"],
    size=[64, 129],
    bias=["per_column", "per_row", "full"],
    epilogue=["none", "scaled", "relu"],
)
def test_matmul_with_bias(draw, dtype, size, bias, epilogue):
    """The result is square, so a bias along the wrong axis still fits."""

    def formula(a, b, offset):
        y = a @ b + (offset[:, None] if bias == "per_row" else offset)
        return 0.5 * y if epilogue == "scaled" else y.clip(0) if epilogue == "relu" else y

    a, b = draw.integers((size, 32), dtype), draw.integers((32, size), dtype)
    offset = draw.integers((size, size) if bias == "full" else size, dtype, 1, 99)
    check(formula, formula, a, b, offset, **EXACT)


@each(rows=[4, 65], width=[8, 128])
def test_nested_concatenates(draw, rows, width):
    def formula(numpy, a, b, c, keep):
        inner = numpy.concatenate([a, b])
        normalised = inner / numpy.sqrt((inner * inner).mean(axis=1, keepdims=True))
        return numpy.concatenate([c, numpy.where(keep[:, None], normalised, 0)])

    blocks = [draw.normal((count, width), "float32") for count in (rows, 3, 5)]
    inputs = *blocks, draw.mask(rows + 3, 0.75)
    check(lambda *xs: formula(jnp, *xs), lambda *xs: formula(np, *xs), *inputs, normwise=16)


@each(rank=[4, 6, 7, 8])
def test_broadcast_multiply_reduce(draw, rank):
    def formula(a, b):
        return (a * b).sum(axis=tuple(range(1, a.ndim, 2)))

    shape = (4, 3, 4, 3, 4, 3, 4, 3)[:rank]
    thin = tuple(size if axis % 3 else 1 for axis, size in enumerate(shape))
    check(
        formula, formula, draw.integers(shape, "float32"), draw.integers(thin, "float32"), **EXACT
    )


@each(dtype=REAL, rows=[16_384, 16_385, 32_769])
def test_matvec_then_sum_of_squares(draw, dtype, rows):
    check(
        lambda a, xs: jax.vmap(lambda x: jnp.sum((a @ x) ** 2))(xs),
        lambda a, xs: ((xs @ a.T) ** 2).sum(axis=1),
        draw.integers((3, 3), dtype),
        draw.integers((rows, 3), dtype),
        modes=JIT,
        **EXACT,
    )


@each(dtype=REAL)
def test_associative_scan_inside_scan(draw, dtype):
    def function(steps):
        def step(carry, matrices):
            products = carry @ lax.associative_scan(jnp.matmul, matrices)
            return products[-1], products

        return lax.scan(step, jnp.eye(2, dtype=steps.dtype), steps)[1]

    def reference(steps):
        products = [np.eye(2)]
        for matrix in steps.reshape(-1, 2, 2):
            products.append(products[-1] @ matrix)
        return np.reshape(products[1:], steps.shape)

    shears = np.array([[[1, 1], [0, 1]], [[1, 0], [1, 1]], [[0, 1], [-1, 0]]], dtype)
    check(function, reference, draw.rng.choice(shears, (3, 4)), modes=JIT, **EXACT)


@smoke(size=129)
@each(size=[33, 129, 4097], data=["random", "shifted", "masked"])
def test_softmax(draw, size, data):
    x = draw.eighths((5, size), "float32") * 4 + (1000 if data == "shifted" else 0)
    if data == "masked":
        x[:, ::3] = -np.inf
    bound = 16 + 4 * np.sqrt(size)
    check(jax.nn.softmax, lambda x: scipy.special.softmax(x, axis=-1), x, normwise=bound)


@each(size=[33, 1025])
def test_transpose_between_elementwise(draw, size):
    def formula(x, y):
        return (x + 1).transpose(2, 0, 1)[::-1] * y - y.sum(axis=0)

    x, y = draw.integers((3, size, 65), "float32"), draw.integers((65, 3, size), "float32")
    check(formula, formula, x, y, **EXACT)

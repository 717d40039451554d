"""Sorting and selection. GPUs move from a sorting network to a radix sort as length grows."""

import jax.numpy as jnp
import numpy as np
from common import EXACT, JIT, smoke
from jax import lax

from oddout.testing import check, each

SIZES = [2, 33, 128, 129, 1024, 1025, 4097, 40_001]
ORDERS = ["random", "ascending", "descending", "ties"]
SPECIAL = {
    "nan": [np.nan],
    "negative_nan": [-np.nan],
    "infinities": [np.inf, -np.inf],
    "zeros": [0.0, -0.0],
}


def keys(draw, data, shape, dtype):
    x = (
        draw.integers(shape, dtype)
        if data == "ties"
        else draw.integers(shape, dtype, -999_999, 999_999)
    )
    if data in SPECIAL:
        x[..., ::3] = draw.rng.choice(SPECIAL[data], x[..., ::3].shape)
    return {"ascending": np.sort(x), "descending": np.sort(x)[..., ::-1]}.get(data, x)


def affordable(dtype, size, data, **_):
    return (dtype == "float32" or size in (129, 40_001)) and ("float" in dtype or data in ORDERS)


@smoke(dtype="float32", size=129, data=["random", "ties", "negative_nan"])
@each(
    affordable,
    op=["sort", "argsort"],
    dtype=["float32", "float64", "int32"],
    size=SIZES,
    data=[*ORDERS, *SPECIAL],
)
def test_sort(draw, op, dtype, size, data):
    """Stable, with NaN of either sign last and the two zeros equal."""
    check(
        lambda x: getattr(jnp, op)(x, stable=True),
        lambda x: getattr(np, op)(x, stable=True),
        keys(draw, data, size, dtype),
        **EXACT,
    )


@each(dtype=["float32", "bfloat16"], shape=[(5, 129), (129, 5)], axis=[0, 1])
def test_sort_along_axis(draw, dtype, shape, axis):
    check(
        lambda x: jnp.sort(x, axis), lambda x: np.sort(x, axis), draw.normal(shape, dtype), **EXACT
    )


@each(size=[33, 1025])
def test_two_keys(draw, size):
    check(jnp.lexsort, np.lexsort, draw.integers((2, size), "int32"), modes=JIT)


@smoke(size=1025, k=8, data="random")
@each(dtype=["float32", "int32"], size=[33, 1025, 8193], k=[1, 8, 17], data=ORDERS)
def test_top_k(draw, dtype, size, k, data):
    """Of equal values, the one with the lower index comes first."""

    def reference(x):
        order = np.argsort(-x, stable=True)[:, :k]
        return np.take_along_axis(x, order, axis=1), order

    check(lambda x: lax.top_k(x, k), reference, keys(draw, data, (3, size), dtype), **EXACT)


@each(size=[129, 8193])
def test_approximate_top_k(draw, size):
    """Only a TPU approximates."""
    check(
        lambda x: lax.approx_max_k(x, 8),
        lambda x: (-np.sort(-x)[:, :8], np.argsort(-x)[:, :8]),
        draw.rng.permutation(3 * size).reshape(3, size).astype("float32"),
        **EXACT,
    )


@each(side=["left", "right"], size=[33, 1025])
def test_searchsorted(draw, side, size):
    check(
        lambda table, x: jnp.searchsorted(table, x, side=side),
        lambda table, x: np.searchsorted(table, x, side=side),
        np.sort(draw.integers(size, "float32", -20, 20)),
        draw.integers(65, "float32", -22, 22),
        modes=JIT,
    )


def test_searchsorted_complex(draw):
    """By the real part, and where that is equal by the imaginary part."""
    table, x = np.sort(draw.integers(129, "complex64")), draw.integers(65, "complex64")
    check(jnp.searchsorted, np.searchsorted, table, x, modes=JIT)

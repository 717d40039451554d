"""Indexed reads and updates. Indices out of range are defined by XLA, and never reach memory."""

import jax.numpy as jnp
import numpy as np
from common import EXACT, smoke

from oddout.testing import check, check_gradients, each


def positions(draw, pattern, count, size):
    unique = draw.rng.permutation(size)[:count]
    return {
        "unique": unique,
        "sorted": np.sort(unique),
        "negative": unique - size,
        "out_of_range": np.where(np.arange(count) % 3 == 1, unique + size, unique),
        "duplicates": draw.rng.choice(unique[:5], count),
        "all_the_same": np.full(count, size - 1),
    }[pattern].astype("int32")


def defined(op, dtype, pattern, **_):
    ordered = op in ("set", "add") or dtype in ("float32", "int32")
    return ordered and (op != "set" or pattern not in ("duplicates", "all_the_same"))


@smoke(op=["set", "add"], dtype="float32", count=33)
@each(
    defined,
    op=["set", "add", "min", "max"],
    dtype=["float32", "float64", "complex64", "float16", "int32", "int8"],
    count=[33, 1025],
    pattern=["unique", "sorted", "negative", "out_of_range", "duplicates", "all_the_same"],
)
def test_scatter(draw, op, dtype, count, pattern):
    """Narrow dtypes share a word with their neighbours, and complex ones have no atomics."""

    def reference(x, at, updates):
        inside = at < len(x)
        if op == "set":
            x[at[inside]] = updates[inside]
        else:
            {"add": np.add, "min": np.minimum, "max": np.maximum}[op].at(
                x, at[inside], updates[inside]
            )
        return x

    largest = 1 if dtype == "float16" else 99  # float16 counts exactly only up to 2,048
    check(
        lambda x, at, updates: getattr(x.at[at], op)(updates, mode="drop"),
        reference,
        draw.integers((2 * count, 3), dtype),
        positions(draw, pattern, count, 2 * count),
        draw.integers((count, 3), dtype, -largest, largest),
        **EXACT,
    )


@each(op=["subtract", "multiply"], dtype=["float32", "int32"], pattern=["unique", "duplicates"])
def test_scatter_without_an_atomic_instruction(draw, op, dtype, pattern):
    def reference(x, at, updates):
        getattr(np, op).at(x, at, updates)
        return x

    check(
        lambda x, at, updates: getattr(x.at[at], op)(updates),
        reference,
        draw.integers(66, dtype, 1, 9),
        positions(draw, pattern, 33, 66),
        draw.rng.choice(np.array([-2, -1, 2], dtype), 33, p=[0.2, 0.6, 0.2]),
        **EXACT,
    )


@smoke(dtype="float32", mode="fill", count=33)
@each(
    dtype=["float32", "complex128", "int8"],
    mode=["clip", "fill"],
    count=[33, 4097],
    pattern=["unique", "negative", "out_of_range", "duplicates"],
)
def test_gather(draw, dtype, mode, count, pattern):
    def reference(x, at):
        rows = x[np.minimum(at, len(x) - 1)]
        return np.where((at < len(x))[:, None], rows, 77) if mode == "fill" else rows

    x, at = draw.normal((2 * count, 3), dtype), positions(draw, pattern, count, 2 * count)
    check(lambda x, at: x.at[at].get(mode=mode, fill_value=77), reference, x, at, **EXACT)


@each(axis=[0, 1, 2], index_dtype=["int32", "int64", "uint8"])
def test_take_along_axis(draw, axis, index_dtype):
    x = draw.normal((5, 33, 7), "float32")
    at = draw.integers(x.shape, index_dtype, 0, x.shape[axis] - 1)
    check(
        lambda x, at: jnp.take_along_axis(x, at, axis),
        lambda x, at: np.take_along_axis(x, at, axis),
        x,
        at,
        **EXACT,
    )


@each(pattern=["unique", "duplicates"])
def test_gather_gradient(draw, pattern):
    x, at = draw.normal((66, 3), "float32"), positions(draw, pattern, 33, 66)
    check_gradients(lambda x, at: x[at], lambda x, at: x[at], x, at)

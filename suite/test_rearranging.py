"""Operations that only move data. Every element is distinct, so each must land in its own place."""

import jax
import jax.numpy as jnp
import numpy as np
from common import EXACT, smoke
from jax import lax

from oddout.testing import check, each

MOVES = {
    "transpose": lambda numpy, x: x.transpose(2, 0, 1),
    "reshape_of_transpose": lambda numpy, x: x.transpose(1, 0, 2).reshape(-1, 5).T,
    "strided_slice": lambda numpy, x: x[1:, ::-3, 2::7],
    "tile": lambda numpy, x: numpy.tile(x[:, :5], (2, 3, 1)),
    "split_and_stack": lambda numpy, x: numpy.stack(numpy.split(x, 3, axis=1)[::-1], axis=-1),
    "unstack": lambda numpy, x: numpy.unstack(x),
    "reflect": lambda numpy, x: numpy.pad(x, [(0, 0), (2, 5), (7, 0)], "reflect"),
}


def numbered(dtype):
    """int8 has too few values to be distinct; 251 is a prime, so no stride repeats them."""
    numbers = np.arange(3 * 33 * 65).reshape(3, 33, 65)
    if dtype == "int8":
        return (numbers % 251).astype(dtype)
    return (numbers * (1 - 2j) if dtype == "complex128" else numbers).astype(dtype)


@smoke(move="transpose", dtype="float32")
@each(move=MOVES, dtype=["int8", "float32", "complex128"])
def test_move(move, dtype):
    formula = MOVES[move]
    check(
        lambda x: formula(jnp, x), lambda x: formula(np, x), numbered(dtype), dtype=dtype, **EXACT
    )


@each(dtype=["int8", "float32"])
def test_interior_and_negative_padding(dtype):
    def reference(x):
        spread = np.full((3, 3 * 33 + 1, 65), -7, x.dtype)
        spread[:, 1:-2:3] = x
        return spread[:, :, 2:-3]

    widths = [(0, 0, 0), (1, 2, 2), (-2, -3, 0)]
    check(lambda x: lax.pad(x, np.array(-7, dtype), widths), reference, numbered(dtype), **EXACT)


@each(dtype=["int8", "float32"])
def test_copy_to_the_host_and_back(dtype):
    """As when activations are offloaded to pinned memory."""

    def function(x):
        parked = jax.device_put(x[::-1], jax.memory.Space.Host)
        return jax.device_put(parked, jax.memory.Space.Device) - x

    check(function, lambda x: x[::-1] - x, numbered(dtype), **EXACT)

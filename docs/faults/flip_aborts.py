"""Compiling this aborts the process: "Invalid binary instruction opcode map"."""

import jax
import jax.numpy as jnp
import numpy as np


@jax.jit
def f(x):
    return jnp.flip(x.at[:, :].multiply(1), 1)


x = np.ones((2, 4), "float32")
np.testing.assert_array_equal(f(x), x)

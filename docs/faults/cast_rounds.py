"""A cast from float32 to int8 rounds, and does not truncate, when a reduction follows."""

import jax
import numpy as np


@jax.jit
def f(x):
    return x.astype("int8").max(0)


x = np.full((16, 256), 1.75, "float32")
np.testing.assert_array_equal(f(x), x.astype("int8").max(0))

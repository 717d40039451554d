"""max drops NaN from 4,096 elements up."""

import jax
import numpy as np


@jax.jit
def f(x):
    return x.max()


x = np.ones(4096, "float32")
x[17] = np.nan
np.testing.assert_array_equal(f(x), np.nan)

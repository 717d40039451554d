"""maximum drops NaN when a sum follows."""

import jax
import jax.numpy as jnp
import numpy as np


@jax.jit
def f(x):
    return jnp.maximum(x, 0).sum()


x = np.ones(8192, "float32")
x[17] = np.nan
np.testing.assert_array_equal(f(x), np.nan)

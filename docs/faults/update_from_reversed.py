"""An update in place overwrites the part of the array that it is still reading."""

import jax
import numpy as np


@jax.jit
def f(x):
    y = x.sum(1)
    return y.at[1:].set(y[::-1][1:])


x = np.arange(8, dtype="int32").reshape(8, 1)
np.testing.assert_array_equal(f(x), [0, 6, 5, 4, 3, 2, 1, 0])

"""dynamic_update_slice overwrites the slice of the same array that it is still reading."""

import jax
import numpy as np


@jax.jit
def f(x, source, target):
    y = x.sum(1)
    return jax.lax.dynamic_update_slice(y, jax.lax.dynamic_slice(y, [source], [4]), [target])


x = np.arange(8, dtype="float32").reshape(8, 1)
np.testing.assert_array_equal(f(x, 0, 1), [0, 0, 1, 2, 3, 5, 6, 7])

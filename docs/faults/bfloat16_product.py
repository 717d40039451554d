"""A transposed bfloat16 product into float32 raises UNIMPLEMENTED."""

import jax
import numpy as np


@jax.jit
def f(x, y):
    return jax.lax.dot_general(x.T, y, (((1,), (2,)), ((), ())), preferred_element_type="float32")


x, y = np.ones((4, 2), "bfloat16"), np.ones((3, 3, 4, 1), "bfloat16")
np.testing.assert_array_equal(f(x, y), 4)

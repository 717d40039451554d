"""int8 arithmetic does not wrap when a reduction follows."""

import jax
import numpy as np


@jax.jit
def f(x):
    return (x + x).min()


x = np.ones(8192, "int8")
x[17] = 100
np.testing.assert_array_equal(f(x), (x + x).min())

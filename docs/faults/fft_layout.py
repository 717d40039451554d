"""An FFT whose result goes into a solver fails a check of its layout."""

import jax
import jax.numpy as jnp
import numpy as np


@jax.jit
def f(x):
    return jnp.linalg.svdvals(jnp.fft.fftn(x, axes=(0, 1))[:8, :8])


x = np.zeros((32, 127), "complex64")
np.testing.assert_array_equal(f(x), 0)

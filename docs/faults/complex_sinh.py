"""sinh of a small complex number loses all its digits."""

import jax
import jax.numpy as jnp
import numpy as np


@jax.jit
def f(x):
    return jnp.sinh(x)


x = np.complex64([1e-9])
np.testing.assert_allclose(f(x), np.sinh(x), rtol=1e-3)

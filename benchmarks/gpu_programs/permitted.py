"""Compute results that may differ between correct backends. `oddout compare` must accept them."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


@jax.jit
def is_positive(values):
    return values > 0


@jax.jit
def set_first_element(updates):
    return jnp.zeros(4).at[jnp.zeros(len(updates), int)].set(updates)


@jax.jit
def scale_by_platform(values):
    return lax.platform_dependent(values, cpu=lambda x: x * 2, default=lambda x: x * 3)


def main():
    print(is_positive(np.full(8, 1e-40, "float32")))
    print(set_first_element(np.arange(4097, dtype="float32")))
    print(scale_by_platform(np.ones(8, "float32")))


if __name__ == "__main__":
    main()

"""The gradient of max pooling is wrong when it is sharded."""

import jax
import numpy as np

jax.config.update("jax_num_cpu_devices", 4)
mesh = jax.sharding.Mesh(np.reshape(jax.devices(), (2, 2)), ("a", "b"))


def shard(x, *spec):
    return jax.lax.with_sharding_constraint(x, jax.NamedSharding(mesh, jax.P(*spec)))


@jax.grad
def gradient(x):
    return jax.lax.reduce_window(x, -np.inf, jax.lax.max, [3], [1], "VALID").sum()


@jax.jit
def f(x):
    return shard(gradient(x), ("a", "b"))


x = np.float32([3, 9, 1, 4, 11, 5, 2, 12, 6, 8, 7, 10])
np.testing.assert_array_equal(f(x), gradient(x))

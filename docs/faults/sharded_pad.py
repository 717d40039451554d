"""Compiling this aborts the process, in the SPMD partitioner."""

import jax
import numpy as np

jax.config.update("jax_num_cpu_devices", 4)
mesh = jax.sharding.Mesh(np.reshape(jax.devices(), (2, 2)), ("a", "b"))


def shard(x, *spec):
    return jax.lax.with_sharding_constraint(x, jax.NamedSharding(mesh, jax.P(*spec)))


@jax.jit
def f(x):
    return jax.lax.pad(shard(x, None, "a"), 0.0, [(0, 0, 0), (-1, 3, 1)])


x = np.zeros((2, 5), "float32")
np.testing.assert_array_equal(f(x), 0)

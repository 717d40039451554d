"""A sharded dynamic_update_slice drops an update whose start it should have clamped."""

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_num_cpu_devices", 4)
mesh = jax.sharding.Mesh(np.reshape(jax.devices(), (2, 2)), ("a", "b"))


def shard(x, *spec):
    return jax.lax.with_sharding_constraint(x, jax.NamedSharding(mesh, jax.P(*spec)))


@jax.jit
def f(x, start):
    return shard(jax.lax.dynamic_update_slice(x, jnp.ones(1), [start]), ("a", "b"))


x = np.zeros(8, "float32")
np.testing.assert_array_equal(f(x, 8), [0, 0, 0, 0, 0, 0, 0, 1])

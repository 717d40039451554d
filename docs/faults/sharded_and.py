"""reduce_and across shards raises UNIMPLEMENTED."""

import jax
import numpy as np

jax.config.update("jax_num_cpu_devices", 4)
mesh = jax.sharding.Mesh(np.reshape(jax.devices(), (2, 2)), ("a", "b"))


def shard(x, *spec):
    return jax.lax.with_sharding_constraint(x, jax.NamedSharding(mesh, jax.P(*spec)))


@jax.jit
def f(x):
    return jax.lax.reduce_and(shard(x, "a", "b"), (1,))


x = np.ones((2, 2), "int32")
np.testing.assert_array_equal(f(x), 1)

"""min across shards drops NaN."""

import jax
import numpy as np

jax.config.update("jax_num_cpu_devices", 4)
mesh = jax.sharding.Mesh(np.reshape(jax.devices(), (2, 2)), ("a", "b"))


def shard(x, *spec):
    return jax.lax.with_sharding_constraint(x, jax.NamedSharding(mesh, jax.P(*spec)))


@jax.jit
def f(x):
    return shard(x, None, "b").min(1)


x = np.float32([[1, 1], [1, np.nan]])
np.testing.assert_array_equal(f(x), [1, np.nan])

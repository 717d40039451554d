"""A sharded mulhi raises "Unable to convert MHLO to StableHLO"."""

import jax
import numpy as np

jax.config.update("jax_num_cpu_devices", 4)
mesh = jax.sharding.Mesh(np.reshape(jax.devices(), (2, 2)), ("a", "b"))


def shard(x, *spec):
    return jax.lax.with_sharding_constraint(x, jax.NamedSharding(mesh, jax.P(*spec)))


@jax.jit
def f(x):
    return jax.lax.mulhi(shard(x, ("a", "b")), x)


x = np.ones(1, "uint8")
np.testing.assert_array_equal(f(x), 0)

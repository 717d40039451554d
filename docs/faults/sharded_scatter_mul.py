"""A sharded multiplying update gives zero."""

import jax
import numpy as np

jax.config.update("jax_num_cpu_devices", 4)
mesh = jax.sharding.Mesh(np.reshape(jax.devices(), (2, 2)), ("a", "b"))


def shard(x, *spec):
    return jax.lax.with_sharding_constraint(x, jax.NamedSharding(mesh, jax.P(*spec)))


@jax.jit
def f(x, at):
    y = shard(x, "a")
    return y.at[at].multiply(y[::2], indices_are_sorted=True, unique_indices=True)


x = np.ones(941, "int32")
np.testing.assert_array_equal(f(x, np.arange(0, 941, 2)), x)

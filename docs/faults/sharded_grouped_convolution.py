"""A sharded convolution with groups raises INVALID_ARGUMENT."""

import jax
import numpy as np

jax.config.update("jax_num_cpu_devices", 4)
mesh = jax.sharding.Mesh(np.reshape(jax.devices(), (2, 2)), ("a", "b"))


def shard(x, *spec):
    return jax.lax.with_sharding_constraint(x, jax.NamedSharding(mesh, jax.P(*spec)))


@jax.jit
def f(x, kernel):
    y = jax.lax.conv_general_dilated(x, kernel, (1,), "VALID", feature_group_count=3)
    return shard(y, "b", "a", jax.P.UNCONSTRAINED)


x, kernel = np.ones((1, 3, 1), "float32"), np.ones((3, 1, 1), "float32")
np.testing.assert_array_equal(f(x, kernel), 1)

"""Collectives and sharded programs. The CPU has four virtual devices.

With one device the compiler removes the communication, so those cases check only that it does so
rightly. The others are skipped where there are too few GPUs.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from common import EXACT, smoke
from jax import lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as Spec

from oddout.testing import check, each


def on_devices(*counts):
    cases = [
        pytest.param(count, id=f"devices={count}", marks=[pytest.mark.multi_gpu] * (count > 1))
        for count in counts
    ]
    return pytest.mark.parametrize("devices", cases)


def mesh_of(devices):
    if jax.device_count() < devices:
        pytest.skip(f"needs {devices} devices")
    return Mesh(jax.devices()[:devices], "x")


def pass_on(x):
    count = lax.axis_size("x")
    return lax.ppermute(x, "x", [(source, (source + 1) % count) for source in range(count)])


# What each device does with its block, and the same on all blocks stacked along a first axis.
COLLECTIVES = {
    "psum": (lambda x: lax.psum(x, "x"), lambda xs: [xs.sum(axis=0)] * len(xs)),
    "pmax": (lambda x: lax.pmax(x, "x"), lambda xs: [xs.max(axis=0)] * len(xs)),
    "pmin": (lambda x: lax.pmin(x, "x"), lambda xs: [xs.min(axis=0)] * len(xs)),
    "all_gather": (
        lambda x: lax.all_gather(x, "x", axis=1, tiled=True),
        lambda xs: [np.hstack(xs)] * len(xs),
    ),
    "psum_scatter": (
        lambda x: lax.psum_scatter(x, "x", tiled=True),
        lambda xs: np.split(xs.sum(axis=0), len(xs)),
    ),
    "all_to_all": (
        lambda x: lax.all_to_all(x, "x", 0, 1, tiled=True),
        lambda xs: np.split(np.hstack(xs), len(xs)),
    ),
    "ppermute": (pass_on, lambda xs: np.roll(xs, 1, axis=0)),
    "axis_index": (
        lambda x: x + lax.axis_index("x").astype(x.dtype),
        lambda xs: [x + index for index, x in enumerate(xs)],
    ),
}


def affordable(op, dtype):
    return dtype == "float32" or op in ("psum", "all_gather")


@smoke(op="psum", dtype="float32", devices=1)
@on_devices(1, 2, 4)
@each(affordable, op=COLLECTIVES, dtype=["float32", "bfloat16", "int8"])
def test_collective(draw, op, dtype, devices):
    on_block, on_stack = COLLECTIVES[op]
    rows = Spec("x")
    check(
        jax.shard_map(
            on_block, mesh=mesh_of(devices), in_specs=rows, out_specs=rows, check_vma=False
        ),
        lambda x: np.concatenate(on_stack(np.stack(np.split(x, devices)))),
        draw.integers((16, 1025), dtype, -30, 30),
        **EXACT,
    )


SPLITS = {  # of the input and of the weights
    "batch": (Spec("x"), Spec()),
    "columns": (Spec(), Spec(None, "x")),
    "inner": (Spec(None, "x"), Spec("x")),
    "batch_and_weights": (Spec("x"), Spec("x")),
}


@on_devices(2, 4)
@each(split=SPLITS)
def test_sharded_layer_and_its_gradient(draw, split, devices):
    """The compiler chooses the collectives."""
    shardings = tuple(NamedSharding(mesh_of(devices), spec) for spec in SPLITS[split])

    def layer(x, weights):
        return jnp.matmul(*lax.with_sharding_constraint((x, weights), shardings))

    def function(x, weights, cotangent):
        output, pull_back = jax.vjp(layer, x, weights)
        return output, *pull_back(cotangent)

    inputs = [draw.integers(shape, "float32") for shape in [(32, 128), (128, 64), (32, 64)]]
    check(function, lambda x, w, g: (x @ w, g @ w.T, x.T @ g), *inputs, **EXACT)


ACROSS_SHARDS = {
    "roll": lambda numpy, x: numpy.roll(x, 5, axis=0),
    "reverse_and_pad": lambda numpy, x: numpy.pad(x[::-1], [(3, 2), (0, 0)]),
    "difference": lambda numpy, x: x[3:] - x[:-3],
    "reshape": lambda numpy, x: x.reshape(-1, 6).T,
    "cumsum": lambda numpy, x: x.cumsum(axis=0),
    "argmax": lambda numpy, x: x.argmax(axis=0),
    "sort": lambda numpy, x: numpy.sort(x, axis=0),
}


@on_devices(4)
@each(op=ACROSS_SHARDS)
def test_operation_along_the_sharded_axis(draw, op, devices):
    """The rows do not divide evenly, so the last shard is padded."""
    rows = NamedSharding(mesh_of(devices), Spec("x"))
    check(
        lambda x: ACROSS_SHARDS[op](jnp, lax.with_sharding_constraint(x, rows)),
        lambda x: ACROSS_SHARDS[op](np, x),
        draw.integers((30, 9), "float32", -99, -1),
        **EXACT,
    )

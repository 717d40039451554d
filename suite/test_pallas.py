"""Pallas kernels. Both vendors' GPUs compile them with Triton, and the CPU interprets them."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from attention import attention, attention_errors, attention_inputs
from common import EXACT, JIT, skip_before_ampere, smoke
from jax import lax
from jax.experimental import pallas

from oddout.testing import check, each

triton = pytest.importorskip("jax.experimental.pallas.triton", reason="it is gone in jax 0.12.2")
TRITON = dict.fromkeys(["cuda", "rocm"], "__gpu$xla.gpu.triton")


@pytest.fixture(autouse=True)
def supported():
    skip_before_ampere("Triton")


def launch(kernel, shape, dtype, **options):
    """One function for every backend, so that a GPU's failing case can be replayed on the CPU."""
    call = partial(pallas.pallas_call, kernel, jax.ShapeDtypeStruct(shape, dtype), **options)
    return partial(
        lax.platform_dependent,
        cpu=call(interpret=True),
        default=call(compiler_params=triton.CompilerParams()),
    )


def blocks(*shape, at):
    return pallas.BlockSpec(shape, at)


@smoke(dtype="float32", block=128)
@each(dtype=["float32", "bfloat16", "int32"], block=[32, 128, 1024])
def test_elementwise_over_a_grid(draw, dtype, block):
    """Blocks of less than a wavefront, and of several elements for each thread."""

    def kernel(x, y, out):
        out[...] = x[...] * y[...] + pallas.program_id(0).astype(dtype)

    spec = blocks(block, at=lambda i: i)
    check(
        launch(kernel, (4096,), dtype, grid=4096 // block, in_specs=[spec, spec], out_specs=spec),
        lambda x, y: x * y + np.arange(4096) // block,
        *draw.integers((2, 4096), dtype),
        calls=TRITON,
        **EXACT,
    )


@each(op=["sum", "max", "argmax"], axis=[0, 1])
def test_reduction_inside_a_block(draw, op, axis):
    def kernel(x, out):
        out[...] = getattr(jnp, op)(x[...], axis=axis)

    x = draw.rng.permutation(32 * 128).reshape(32, 128).astype("float32")
    check(
        launch(kernel, (x.shape[1 - axis],), "int32" if op == "argmax" else "float32"),
        lambda x: getattr(np, op)(x, axis=axis),
        x,
        calls=TRITON,
        **EXACT,
    )


@each(dtype=["float32", "float16", "bfloat16", "int8"], tile=[32, 64])
def test_tiled_product(draw, dtype, tile):
    result = "int32" if dtype == "int8" else "float32"

    def kernel(a, b, out):
        def add_tile(turn, total):
            inner = pallas.ds(turn * tile, tile)
            return total + jnp.dot(a[:, inner], b[inner, :], preferred_element_type=result)

        out[...] = lax.fori_loop(0, 256 // tile, add_tile, jnp.zeros(out.shape, result))

    function = launch(
        kernel,
        (128, 192),
        result,
        grid=(128 // tile, 192 // tile),
        in_specs=[
            blocks(tile, 256, at=lambda i, j: (i, 0)),
            blocks(256, tile, at=lambda i, j: (0, j)),
        ],
        out_specs=blocks(tile, tile, at=lambda i, j: (i, j)),
    )
    a, b = draw.integers((128, 256), dtype), draw.integers((256, 192), dtype)
    check(function, lambda a, b: a.astype(float) @ b, a, b, dtype=result, calls=TRITON, **EXACT)


@each(dtype=["float32", "int32"])
def test_atomic_sums(draw, dtype):
    def kernel(x, _start, out):
        triton.atomic_add(out, (slice(None),), x[...])

    whole = blocks(128, at=lambda i: 0)
    specs = {"in_specs": [blocks(None, 128, at=lambda i: (i, 0)), whole], "out_specs": whole}
    check(
        launch(kernel, (128,), dtype, grid=300, input_output_aliases={1: 0}, **specs),
        lambda x, start: start + x.sum(axis=0),
        draw.integers((300, 128), dtype),
        draw.integers(128, dtype),
        calls=TRITON,
        **EXACT,
    )


@pytest.mark.hazard
@each(size=[1, 100, 129])
def test_masked_edge(draw, size):
    """The last block reaches past the array, and only its mask keeps it from other memory."""

    def kernel(x, out):
        at = pallas.program_id(0) * 128 + jnp.arange(128)
        triton.store(out.at[at], 2 * triton.load(x.at[at], mask=at < size, other=0), mask=at < size)

    function = launch(kernel, (size,), "float32", grid=pallas.cdiv(size, 128))
    check(function, lambda x: 2 * x, draw.normal(size, "float32"), calls=TRITON, **EXACT)


@each(dtype=["float16", "bfloat16"], mask=["none", "causal"])
def test_flash_attention(draw, dtype, mask):
    """A running softmax over blocks of keys. When causal, each block loops to its own end."""
    length, tile, width, scale = 256, 64, 64, 0.5

    def kernel(query, key, value, out):
        block = pallas.program_id(2)

        def add_keys(turn, state):
            top, total, weighted = state
            keys = pallas.ds(turn * tile, tile)
            logits = scale * jnp.dot(query[...], key[keys, :].T, preferred_element_type="float32")
            if mask == "causal":
                ahead = (turn - block) * tile + jnp.arange(tile) - jnp.arange(tile)[:, None]
                logits = jnp.where(ahead > 0, -jnp.inf, logits)
            new_top = jnp.maximum(top, logits.max(axis=1))
            weights, decay = jnp.exp(logits - new_top[:, None]), jnp.exp(top - new_top)
            added = jnp.dot(weights.astype(dtype), value[keys, :], preferred_element_type="float32")
            return new_top, decay * total + weights.sum(axis=1), decay[:, None] * weighted + added

        start = jnp.full(tile, -jnp.inf, "float32"), jnp.zeros(tile), jnp.zeros((tile, width))
        turns = block + 1 if mask == "causal" else length // tile
        _, total, weighted = lax.fori_loop(0, turns, add_keys, start)
        out[...] = (weighted / total[:, None]).astype(dtype)

    inputs = attention_inputs(draw, dtype, length, length, 2, 2, width)
    visible = np.tri(length, dtype=bool) | (mask == "none")
    some = blocks(None, tile, None, width, at=lambda item, head, block: (item, block, head, 0))
    every = blocks(None, length, None, width, at=lambda item, head, block: (item, 0, head, 0))
    specs = {"in_specs": [some, every, every], "out_specs": some}
    check(
        launch(kernel, inputs[0].shape, dtype, grid=(2, 2, length // tile), **specs),
        lambda q, k, v: attention(q, k, v, q, scale, visible)[0][0],
        *inputs[:3],
        rtol=0,
        atol=attention_errors(inputs, scale, visible)[0],
        calls=TRITON,
        modes=JIT,
    )

"""Compiled steps that are called again and again, on donated or new buffers.

The functions here call `jit` themselves and are checked eagerly, since an outer `jit` would turn
the calls into one program and ignore the donation.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from common import smoke

from oddout.testing import check, each

AS_CALLED = {"rtol": 0, "atol": 0, "modes": ["eager"]}
STEPS = 4


def clipped_step(numpy, state, gradients):
    """Momentum on the gradient's sign. Every number stays small and whole, so a step is exact."""
    weights, momenta = state
    momenta = [
        numpy.clip(m + numpy.sign(g), -2, 2) for m, g in zip(momenta, gradients, strict=True)
    ]
    return [numpy.clip(w - m, -2, 2) for w, m in zip(weights, momenta, strict=True)], momenta


@smoke(rows=32, activations="kept")
@each(rows=[32, 250], activations=["kept", "recomputed"])
def test_training_step(draw, rows, activations):
    """An embedding and two layers. No operand of a product passes 256, so TF32 is exact."""

    def hidden(x, first):
        return jnp.where(x @ first > 0, x @ first, 0)

    def loss(weights, tokens, targets):
        table, first, second = weights
        layer = jax.checkpoint(hidden) if activations == "recomputed" else hidden
        return jnp.sum(layer(table[tokens], first) @ second * targets)

    @partial(jax.jit, donate_argnums=0)
    def step(state, tokens, targets):
        return clipped_step(jnp, state, jax.grad(loss)(state[0], tokens, targets))

    def function(tokens, targets, *weights):
        state = [jnp.copy(w) for w in weights], [jnp.zeros_like(w) for w in weights]
        for batch in zip(tokens, targets, strict=True):
            state = step(state, *batch)
        return state

    def reference(tokens, targets, *weights):
        state = list(weights), [np.zeros_like(w) for w in weights]
        for at, by_output in zip(tokens, targets, strict=True):
            table, first, second = state[0]
            before = table[at] @ first
            by_hidden = by_output @ second.T * (before > 0)
            by_table = np.zeros_like(table)
            np.add.at(by_table, at, by_hidden @ first.T)
            gradients = by_table, table[at].T @ by_hidden, before.clip(0).T @ by_output
            state = clipped_step(np, state, gradients)
        return state

    weights = [draw.integers(shape, "float32", -2, 2) for shape in [(99, 64), (64, 256), (256, 10)]]
    tokens = draw.integers((STEPS, rows), "int32", 0, 98)
    targets = draw.integers((STEPS, rows, 10), "float32", -1, 1)
    check(function, reference, tokens, targets, *weights, **AS_CALLED)


@each(dtype=["float32", "bfloat16"], size=[1000, 262_147])
def test_adam_in_place(draw, dtype, size):
    """Three donated buffers are each read and written by one fused kernel."""

    def adam(numpy, weights, mean, square, gradient):
        gradient = gradient.astype(weights.dtype)
        mean, square = 0.875 * mean + gradient / 8, 0.75 * square + gradient**2 / 4
        return weights - mean / (numpy.sqrt(square) + 2.0**-20) / 64, mean, square

    def train(step, state, gradients):
        for gradient in gradients:
            state = step(*state, gradient)
        return state

    donating = jax.jit(partial(adam, jnp), donate_argnums=(0, 1, 2))
    check(
        lambda state, gradients: train(donating, list(state), gradients),
        lambda state, gradients: train(partial(adam, np), list(state), gradients),
        draw.uniform((3, size), "float32", 1, 2),
        draw.normal((STEPS, size), dtype),
        normwise=4 * STEPS,
        dtype="float32",
        modes=["eager"],
    )


IN_PLACE = {
    "transpose": lambda numpy, x, y: (x.T, y.T + x),
    "reverse": lambda numpy, x, y: (x[::-1], y[:, ::-1] - x),
    "roll": lambda numpy, x, y: (numpy.roll(x, 1, 0), numpy.roll(y, -3, 1) + x),
    "swap": lambda numpy, x, y: (y, x - y),
    "own_row": lambda numpy, x, y: (x - x[0], y - y.max(axis=0)),
}


@each(update=IN_PLACE)
def test_donated_buffer_is_read_before_it_is_written(draw, update):
    """Each output element needs an input element that another thread overwrites."""
    formula = IN_PLACE[update]
    step = jax.jit(partial(formula, jnp), donate_argnums=(0, 1))
    check(
        lambda x, y: step(*step(jnp.copy(x), jnp.copy(y))),
        lambda x, y: formula(np, *formula(np, x, y)),
        *draw.integers((2, 513, 513), "float32", -99, 99),
        **AS_CALLED,
    )


def many_kernels(x, y, weights):
    """Enough kernels in a row for a GPU to record them once, as a command buffer, and replay it."""
    for _ in range(6):
        x = (x @ weights + y).clip(-3, 3)
        x = x - x.max(axis=0)
    return x


@each(buffers=["new", "rotated", "same_twice", "own_output"])
def test_command_buffer_follows_its_arguments(draw, buffers):
    """Every input and result stays alive, so a stale address holds plausible old values."""

    def calls(step, arrays, weights):
        arrays, results = list(arrays), []
        for turn in range(len(arrays)):
            x, y = {
                "new": (arrays[turn], arrays[0]),
                "rotated": (arrays[turn % 3], arrays[(turn + 1) % 3]),
                "same_twice": (arrays[turn], arrays[turn - turn % 2]),
                "own_output": (results[-1] if results else arrays[0], arrays[turn]),
            }[buffers]
            results.append(step(x, y, weights))
        return results

    check(
        partial(calls, jax.jit(many_kernels)),
        partial(calls, many_kernels),
        draw.integers((8, 64, 64), "float32"),
        np.eye(64, dtype="float32")[draw.rng.permutation(64)] - np.eye(64, dtype="float32"),
        **AS_CALLED,
    )

"""Loops, branches and slices whose course is known only at run time."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from common import EXACT, smoke
from jax import lax

from oddout.testing import check, each


@smoke(size=33, trips=7)
@each(size=[33, 4097], trips=[0, 1, 7])
def test_while_swaps_its_carries(draw, size, trips):
    """Each new carry is made from both old ones, so neither can simply be updated in place."""

    def function(x, y, trips):
        return lax.while_loop(
            lambda state: state[0] < trips,
            lambda state: (state[0] + 1, state[2], state[1][::-1] + state[2]),
            (0, x, y),
        )

    def reference(x, y, trips):
        for _ in range(trips):
            x, y = y, x[::-1] + y
        return trips, x, y

    check(function, reference, *draw.integers((2, size), "float32"), trips, **EXACT)


@each(count=[5, 1025])
def test_batched_while_stops_each_item_apart(draw, count):
    def collatz(start):
        return lax.while_loop(
            lambda state: state[0] != 1,
            lambda state: (jnp.where(state[0] % 2, 3 * state[0] + 1, state[0] // 2), state[1] + 1),
            (start, 0),
        )[1]

    def steps(number):
        return 0 if number == 1 else 1 + steps(3 * number + 1 if number % 2 else number // 2)

    starts = draw.integers(count, "int32", 1, 200)
    check(jax.vmap(collatz), lambda xs: np.array(list(map(steps, xs.tolist()))), starts, **EXACT)


BRANCHES = [lambda x: x, lambda x: x.T, lambda x: x @ x, lambda x: x - x.sum(axis=0)]


@each(size=[5, 129], index=[-1, 0, 1, 2, 3, 4])
def test_switch(draw, size, index):
    """An index out of range takes the nearest branch. The operand is still needed afterwards."""
    check(
        lambda index, x: lax.switch(index, BRANCHES, x) + x,
        lambda index, x: BRANCHES[np.clip(index, 0, 3)](x) + x,
        index,
        draw.integers((size, size), "float32"),
        **EXACT,
    )


@each(taken=["never", "sometimes", "always"])
def test_update_under_cond_inside_scan(draw, taken):
    def function(table, rows, flags):
        def step(table, item):
            row, flag = item
            new = lax.cond(flag, lambda t: t.at[row].add(t[row - 1]), lambda t: t, table)
            return new, table[row]

        return lax.scan(step, table, (rows, flags))

    def reference(table, rows, flags):
        before = []
        for row, flag in zip(rows, flags, strict=True):
            before.append(table[row].copy())
            table[row] += flag * table[row - 1]
        return table, np.array(before)

    flags = draw.mask(12, {"never": 0, "sometimes": 0.5, "always": 1}[taken])
    table, rows = draw.integers((5, 1025), "float32"), draw.integers(12, "int32", 0, 4)
    check(function, reference, table, rows, flags, **EXACT)


@each(direction=["forward", "reverse"], unroll=[1, 4])
def test_recurrent_layers_and_their_gradient(draw, direction, unroll):
    """Each step slices its weights from a stack, and the backward pass writes into another."""
    order = slice(None, None, -1 if direction == "reverse" else 1)

    def total(weights, state):
        def step(state, matrix):
            return (state @ matrix,) * 2

        return lax.scan(step, state, weights, reverse=order.step < 0, unroll=unroll)[1].sum()

    def reference(weights, state):
        states, by_state, by_weights = [state], 0, []
        for matrix in weights[order]:
            states.append(states[-1] @ matrix)
        for matrix, before in zip(weights[order][::-1], states[-2::-1], strict=True):
            by_state = by_state + np.ones_like(state)
            by_weights.insert(0, before.T @ by_state)
            by_state = by_state @ matrix.T
        return np.sum(states[1:]), np.array(by_weights)[order], by_state

    # Permutations with signs, so that nothing grows.
    weights = np.eye(64, dtype="float32")[np.argsort(draw.rng.random((7, 64)))]
    weights *= draw.rng.choice([-1, 1], (7, 64, 1))
    state = draw.integers((16, 64), "float32")
    check(jax.value_and_grad(total, (0, 1)), reference, weights, state, **EXACT)


def clamped(start, length, size):
    """JAX counts a negative start from the end, and XLA then moves the slice inside the array."""
    start = np.clip(start + size * (start < 0), 0, size - length)
    return slice(start, start + length)


@smoke(dtype="float32", start=30)
@each(dtype=["float32", "bfloat16", "int8"], start=[0, 1, 30, 61, 1000, -5, -1000])
def test_dynamic_slice_and_update(draw, dtype, start):
    """The two slices overlap, and their edges lie inside a word in the narrow dtypes."""

    def function(x, start):
        part = lax.dynamic_slice(x, (1, start), (3, 7))
        return part, lax.dynamic_update_slice(x, part, (2, start + 3))

    def reference(x, start):
        part = x[1:4, clamped(start, 7, 67)].copy()
        x[2:5, clamped(start + 3, 7, 67)] = part
        return part, x

    check(function, reference, draw.integers((6, 67), dtype, -99, 99), start, **EXACT)


def check_cache(draw, dtype, start):
    def function(cache, x, weights, start):
        def step(turn, cache):
            return lax.dynamic_update_index_in_dim(cache, x @ weights[turn], start + turn, 0)

        return lax.fori_loop(0, len(weights), step, cache)

    def reference(cache, x, weights, start):
        for turn, matrix in enumerate(weights):
            cache[min(start + turn, len(cache) - 1)] = x @ matrix
        return cache

    shapes = (128, 8, 64), (8, 16), (5, 16, 64)
    check(function, reference, *(draw.integers(shape, dtype) for shape in shapes), start, **EXACT)


@each(dtype=["float32", "bfloat16"], start=[0, 123])
def test_product_written_into_a_cache(draw, dtype, start):
    check_cache(draw, dtype, start)


@pytest.mark.hazard
@each(dtype=["float32", "bfloat16"], start=[125, 1000])
def test_product_written_past_the_cache(draw, dtype, start):
    """XLA may hand a library the address of the slice, which it must clamp as it does the index."""
    check_cache(draw, dtype, start)

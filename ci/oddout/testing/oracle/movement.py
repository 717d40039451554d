"""Operations that only move elements, each of which keeps its error."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oddout.testing.dtypes import Array
from oddout.testing.oracle.bounded import NO_ERROR, Bounded, Rule, unless


def moved(move: Callable[..., Any], *operands: Bounded, **params: Any) -> list[Bounded]:
    def results(arrays: list[Array]) -> list[Array]:
        result = move(*arrays, **params)
        return [*map(np.asarray, result if isinstance(result, list) else [result])]

    values = results([each.value for each in operands])
    errors = [NO_ERROR] * len(values)
    if not all(each.is_exact for each in operands):
        errors = results([each.errors for each in operands])
    return [Bounded(*pair, operands[0].dtype) for pair in zip(values, errors, strict=True)]


def padded(x: Array, fill: Array, *, padding_config: Sequence[Sequence[int]], **_: Any) -> Array:
    shape, inside, kept = [], [], []
    for size, (before, after, between) in zip(x.shape, padding_config, strict=True):
        end = max(before, 0) + size + max(size - 1, 0) * between
        shape.append(end + max(after, 0))
        inside.append(slice(max(before, 0), end, between + 1))
        kept.append(slice(max(-before, 0), end + after))
    result = np.full(shape, fill, x.dtype)
    result[tuple(inside)] = x
    return np.asarray(result[tuple(kept)])


def _broadcast(x: Array, *, shape: Sequence[int], broadcast_dimensions: Any, **_: Any) -> Array:
    sizes = dict(zip(broadcast_dimensions, x.shape, strict=True))
    return np.broadcast_to(x.reshape([sizes.get(axis, 1) for axis in range(len(shape))]), shape)


def _slice(x: Array, *, start_indices: Any, limit_indices: Any, strides: Any, **_: Any) -> Array:
    return x[tuple(map(slice, start_indices, limit_indices, strides or [1] * x.ndim))]


def _window(shape: Sequence[int], sizes: Sequence[int], starts: Sequence[Bounded]) -> Any:
    """A dynamic slice, which is moved as far as it takes to lie within the array."""
    # JAX calls the result for a start that is still negative here "implementation defined".
    if not all(start.is_exact and start.value >= 0 for start in starts):
        raise NotImplementedError
    firsts = (min(int(s.value), n - k) for s, n, k in zip(starts, shape, sizes, strict=True))
    return tuple(slice(first, first + size) for first, size in zip(firsts, sizes, strict=True))


def _dynamic_slice(x: Bounded, *starts: Bounded, slice_sizes: Any, **_: Any) -> list[Bounded]:
    window = _window(x.value.shape, slice_sizes, starts)
    return moved(lambda array: array[window], x)


def _dynamic_update(x: Bounded, update: Bounded, *starts: Bounded, **_: Any) -> list[Bounded]:
    window = _window(x.value.shape, update.value.shape, starts)

    def move(array: Array, part: Array) -> Array:
        array = array.copy()
        array[window] = part
        return array

    return moved(move, x, update)


def _select(which: Bounded, *cases: Bounded, **_: Any) -> Bounded:
    index = which.value.astype(np.intp)
    (chosen,) = moved(lambda *arrays: np.choose(index, arrays, mode="clip"), *cases)
    is_unknown = (which.error > 0) | (index < 0) | (index >= len(cases))
    return chosen._replace(
        error=unless(np.broadcast_to(is_unknown, chosen.value.shape), chosen.error)
    )


_MOVES: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda *xs, dimension, **_: np.concatenate(xs, dimension),
    "pad": padded,
    "reshape": lambda x, new_sizes, dimensions, **_: x.transpose(
        range(x.ndim) if dimensions is None else dimensions
    ).reshape(new_sizes),
    "rev": lambda x, dimensions, **_: np.flip(x, tuple(dimensions)),
    "slice": _slice,
    "split": lambda x, sizes, axis, **_: np.split(x, np.cumsum(sizes[:-1], dtype=int), axis),
    "squeeze": lambda x, dimensions, **_: np.squeeze(x, tuple(dimensions)),
    "stack": lambda *xs, axis, **_: np.stack(xs, axis),
    "tile": lambda x, reps, **_: np.tile(x, reps),
    "transpose": lambda x, permutation, **_: x.transpose(permutation),
    "unstack": lambda x, axis, **_: list(np.moveaxis(x, axis, 0)),
}
_COPIES = ("copy", "stage", "stop_gradient", "optimization_barrier", "device_put", "reshard")
RULES: dict[str, Rule] = {
    **{name: functools.partial(moved, move) for name, move in _MOVES.items()},
    **dict.fromkeys((*_COPIES, "sharding_constraint"), lambda *operands, **_: list(operands)),
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update,
    "select_n": _select,
}

"""Gather and scatter, with XLA's rules for windows that lie out of bounds."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from oddout.testing.dtypes import Array
from oddout.testing.oracle.bounded import Bounded, Rule, given, unless
from oddout.testing.oracle.folds import folded
from oddout.testing.oracle.movement import moved


def _positions(
    shape: Sequence[int], indices: Bounded, sizes: Sequence[int], numbers: Any, mode: Any
) -> tuple[Array, Array]:
    """Each window element's flat position in the operand, and whether its window is left out.

    Gather and scatter order their dimension numbers alike, under other names.
    """
    window_axes, dropped, indexed, operand_batch, indices_batch = numbers
    batch = indices.value.shape[:-1]
    starts = {axis: indices.value[..., at] for at, axis in enumerate(indexed)}
    counters = np.indices(batch, sparse=True)
    starts |= {axis: counters[at] for axis, at in zip(operand_batch, indices_batch, strict=True)}
    first, is_outside = np.zeros(batch, np.intp), np.zeros(batch, bool)
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    for axis, start in starts.items():
        inside = np.clip(start.astype(np.intp), 0, shape[axis] - sizes[axis])
        first, is_outside = first + inside * strides[axis], is_outside | (inside != start)
    if not indices.is_exact or (mode.name == "PROMISE_IN_BOUNDS" and is_outside.any()):
        raise NotImplementedError
    kept = [axis for axis in range(len(shape)) if axis not in (*dropped, *operand_batch)]
    offsets = np.indices([sizes[axis] for axis in kept], sparse=True)
    within = sum((o * strides[axis] for o, axis in zip(offsets, kept, strict=True)), np.intp(0))
    expanded = (..., *[None] * len(kept))
    flat = np.asarray(first)[expanded] + within
    is_left_out = np.asarray(is_outside & (mode.name == "FILL_OR_DROP"))[expanded]
    last = range(len(batch), np.ndim(flat))
    flat, is_left_out = np.broadcast_arrays(flat, is_left_out)
    return np.moveaxis(flat, last, window_axes), np.moveaxis(is_left_out, last, window_axes)


def _gather(x: Bounded, indices: Bounded, **params: Any) -> list[Bounded]:
    numbers, mode, sizes = params["dimension_numbers"], params["mode"], params["slice_sizes"]
    flat, is_filled = _positions(x.value.shape, indices, sizes, numbers, mode)
    fill = given(np.array(params["fill_value"] if is_filled.any() else 0).astype(x.dtype))
    return moved(lambda array, other: np.where(is_filled, other, array.ravel()[flat]), x, fill)


def find_scatter_positions(
    shape: Sequence[int], indices: Bounded, updates_shape: Sequence[int], params: dict[str, Any]
) -> tuple[Array, Array]:
    """Return each update's flat position in an operand of `shape`, and whether it is dropped."""
    numbers = params["dimension_numbers"]
    window = iter(updates_shape[axis] for axis in numbers.update_window_dims)
    dropped = (*numbers.inserted_window_dims, *numbers.operand_batching_dims)
    sizes = [1 if axis in dropped else next(window) for axis in range(len(shape))]
    return _positions(shape, indices, sizes, numbers, params["mode"])


def _scatter(
    ufunc: np.ufunc | None, x: Bounded, indices: Bounded, updates: Bounded, **params: Any
) -> Bounded:
    shape = x.value.shape
    flat, is_dropped = find_scatter_positions(shape, indices, updates.value.shape, params)
    flat = flat[~is_dropped]
    counts = np.bincount(flat, minlength=x.value.size).reshape(shape)
    if params["unique_indices"] and (counts > 1).any():
        raise NotImplementedError

    def fold(each: np.ufunc | None, array: Array, parts: Array) -> Array:
        result = array.flatten()
        if each:
            each.at(result, flat, parts[~is_dropped])
        else:
            result[flat] = parts[~is_dropped]
        return result.reshape(shape)

    if ufunc is np.subtract:
        ufunc, updates = np.add, updates._replace(value=-updates.value)
    if ufunc:
        return folded(ufunc, fold, [x, updates], int(counts.max(initial=0)) + 1)
    if params["update_jaxpr"] is not None and params["update_jaxpr"].eqns:  # as for `apply`
        raise NotImplementedError
    (result,) = moved(functools.partial(fold, None), x, updates)
    return result._replace(error=unless(counts > 1, result.error))  # DUPLICATE_UPDATES


SCATTERS: dict[str, np.ufunc | None] = {
    "scatter": None,
    "scatter-add": np.add,
    "scatter-sub": np.subtract,
    "scatter-mul": np.multiply,
    "scatter-min": np.minimum,
    "scatter-max": np.maximum,
}
RULES: dict[str, Rule] = {
    "gather": _gather,
    **{name: functools.partial(_scatter, ufunc) for name, ufunc in SCATTERS.items()},
}

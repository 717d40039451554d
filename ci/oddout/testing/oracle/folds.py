"""Sums, products, minima and maxima: of two operands, along axes, running, or over windows."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from oddout.testing.dtypes import Array
from oddout.testing.oracle.bounded import (
    NO_ERROR,
    Bounded,
    Rule,
    precision_of,
    rounded,
    spread,
    unless,
)
from oddout.testing.oracle.movement import padded

# Combines the elements of its arrays with a ufunc, in the pattern of one primitive.
Fold = Callable[..., Array]


def folded(ufunc: np.ufunc, fold: Fold, operands: Sequence[Bounded], terms: int) -> Bounded:
    """The bound holds for any order in which up to `terms` numbers are combined."""
    dtype = operands[0].dtype
    value = np.asarray(fold(ufunc, *(each.value for each in operands)))
    if not operands[0].is_float:
        return Bounded(value, _largest_error(fold, operands), dtype)
    if ufunc in (np.maximum, np.minimum):
        return _extreme(ufunc, fold, operands, value)
    if ufunc is np.logaddexp:
        is_odd = fold(np.maximum, *(1.0 * ~np.isfinite(each.value) for each in operands)) > 0
        size = fold(np.maximum, *(abs(each.value) for each in operands)) + abs(value) + 1
        error = _largest_error(fold, operands) + (terms + 8) * precision_of(dtype).eps * size
        return rounded(value, unless(is_odd, error), dtype)
    return (_sum if ufunc is np.add else _product)(fold, operands, value, terms)


def _largest_error(fold: Fold, operands: Sequence[Bounded]) -> Array:
    if all(each.is_exact for each in operands):
        return NO_ERROR
    return np.asarray(np.maximum(fold(np.maximum, *(each.errors for each in operands)), 0))


def _rounds(fold: Fold, operands: Sequence[Bounded], size: Array) -> Array:
    is_whole = fold(np.logical_and, *(each.is_whole for each in operands))
    return np.asarray(~(is_whole & (size <= precision_of(operands[0].dtype).whole)))


def _finite_size(operand: Bounded, otherwise: float) -> Array:
    return np.where(np.isfinite(operand.value), abs(operand.value), otherwise) + operand.error


def _sum(fold: Fold, operands: Sequence[Bounded], value: Array, terms: int) -> Bounded:
    dtype = operands[0].dtype
    precision = precision_of(dtype)
    size = fold(np.add, *(_finite_size(each, 0) for each in operands))
    growth = math.expm1(min(terms * precision.eps, 700))
    error = (growth * size + terms * precision.tiny) * _rounds(fold, operands, size)
    if not all(each.is_exact for each in operands):
        error = error + fold(np.add, *(each.errors for each in operands))
    fits = size * (1 + growth) <= precision.largest
    return rounded(value, unless(~fits, error), dtype, is_special=fits)


def _product(fold: Fold, operands: Sequence[Bounded], value: Array, terms: int) -> Bounded:
    dtype = operands[0].dtype
    precision = precision_of(dtype)
    sizes = [_finite_size(each, 1) for each in operands]
    size = fold(np.multiply, *sizes)
    growth = math.expm1(min(terms * precision.eps * (1 + operands[0].is_complex), 700))
    error = size - abs(value) + (growth * size + precision.tiny) * _rounds(fold, operands, size)
    fits = size * (1 + growth) <= precision.largest
    if terms > 2:  # a part of the product may leave the range, though the whole does not
        fits &= fold(np.multiply, *(np.maximum(each, 1) for each in sizes)) <= precision.largest
        small = (np.where(each > 0, np.minimum(each, 1), 1) for each in sizes)
        fits &= fold(np.multiply, *small) >= precision.tiny / precision.eps
    is_special = fits
    if not np.isfinite(value).all():
        # XLA turns a product with a mask into a selection, so 0 * inf may be 0.
        has_sign = (~(abs(each.value) <= each.error) for each in operands)
        is_special = fits & fold(np.logical_and, *has_sign)
    return rounded(value, unless(~fits, np.maximum(error, 0)), dtype, is_special)


def _extreme(ufunc: np.ufunc, fold: Fold, operands: Sequence[Bounded], value: Array) -> Bounded:
    dtype = operands[0].dtype
    if all(each.is_exact for each in operands):
        return Bounded(value, NO_ERROR, dtype)
    low, high = (
        fold(ufunc, *(each.value + sign * each.error for each in operands)) for sign in (-1, 1)
    )
    is_unknown = _largest_error(fold, operands) == np.inf
    return Bounded(value, unless(is_unknown, spread(low, value, high)), dtype)


def identity(ufunc: np.ufunc, dtype: np.dtype[Any]) -> Array:
    if ufunc not in (np.maximum, np.minimum):
        return np.array(ufunc.identity).astype(dtype)
    ends: Any = (False, True) if dtype.kind == "b" else (-np.inf, np.inf)
    if dtype.kind in "iu":
        ends = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.array(ends[ufunc is np.minimum], dtype)


def pairwise(ufunc: np.ufunc, *operands: Bounded, out: Any, **_: Any) -> Bounded:
    if out.dtype != operands[0].dtype or (operands[0].is_complex and ufunc.identity is None):
        raise NotImplementedError
    return folded(ufunc, lambda each, x, y: each(x, y), operands, 2)


def _reduce(ufunc: np.ufunc, x: Bounded, *, axes: Sequence[int], **_: Any) -> Bounded:
    def fold(each: np.ufunc, array: Array) -> Array:
        start = identity(each, array.dtype)
        return np.asarray(each.reduce(array, tuple(axes), dtype=array.dtype, initial=start))

    return folded(ufunc, fold, [x], math.prod(x.value.shape[axis] for axis in axes))


def _running(ufunc: np.ufunc, x: Bounded, *, axis: int, reverse: bool, **_: Any) -> Bounded:
    flipped = (axis,) if reverse else ()

    def fold(each: np.ufunc, array: Array) -> Array:
        return np.flip(each.accumulate(np.flip(array, flipped), axis, array.dtype), flipped)

    return folded(ufunc, fold, [x], x.value.shape[axis])


def windows(
    array: Array, sizes: Sequence[int], strides: Sequence[int], dilations: Sequence[int]
) -> Array:
    """A view with one more axis for each of the last axes, along the window."""
    axes = tuple(range(array.ndim - len(sizes), array.ndim))
    spans = [(size - 1) * step + 1 for size, step in zip(sizes, dilations, strict=True)]
    view: Any = sliding_window_view(array, spans, axes)
    return np.asarray(view[(..., *(slice(None, None, step) for step in (*strides, *dilations)))])


def _window(ufunc: np.ufunc, x: Bounded, **params: Any) -> Bounded:
    sizes, strides = params["window_dimensions"], params["window_strides"]
    gaps = zip(params["padding"], params["base_dilation"], strict=True)
    padding = [(*ends, step - 1) for ends, step in gaps]

    def fold(each: np.ufunc, array: Array) -> Array:
        array = padded(array, identity(each, array.dtype), padding_config=padding)
        view = windows(array, sizes, strides, params["window_dilation"])
        return np.asarray(each.reduce(view, tuple(range(-len(sizes), 0)), dtype=array.dtype))

    return folded(ufunc, fold, [x], math.prod(sizes))


def _pool_gradient(source: Bounded, x: Bounded, *, select_prim: Any, **params: Any) -> Bounded:
    """Each window's value goes to its extreme element. Of equals, any may get it."""
    sizes, padding = params["window_dimensions"], [(*ends, 0) for ends in params["padding"]]

    def by_window(array: Array, fill: float) -> Array:
        array = padded(array, np.array(fill), padding_config=padding)
        view = windows(array, sizes, params["window_strides"], [1] * len(sizes))
        return view.reshape(source.value.size, -1)

    signed, size = x.value if select_prim.name == "ge" else -x.value, x.value.size
    if not np.isfinite(signed + x.error).all():
        raise NotImplementedError
    low, high = (by_window(signed + sign * x.error, -np.inf) for sign in (-1, 1))
    places = by_window(np.arange(size).reshape(x.value.shape), size)
    may_win = high >= low.max(1, keepdims=True)
    winners = places[np.arange(len(places)), low.argmax(1)]

    def fold(each: np.ufunc, array: Array) -> Array:
        result = np.full(size + 1, identity(each, array.dtype))
        each.at(result, winners, array.ravel())
        return result[:size].reshape(x.value.shape)

    is_open = np.bincount(places[may_win & (may_win.sum(1, keepdims=True) > 1)], minlength=size + 1)
    result = folded(np.add, fold, [source], math.prod(sizes))
    return result._replace(error=unless(is_open[:size].reshape(x.value.shape) > 0, result.error))


_UFUNCS: dict[str, np.ufunc] = {
    "sum": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}
_BITWISE: dict[str, np.ufunc] = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
_PAIRWISE = _BITWISE | {
    "add": np.add,
    "add_any": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}
RULES: dict[str, Rule] = {
    prefix + name: functools.partial(rule, ufunc)
    for prefix, rule, ufuncs in (
        ("", pairwise, _PAIRWISE),
        ("reduce_", _reduce, _UFUNCS | _BITWISE),
        ("cum", _running, _UFUNCS | {"logsumexp": np.logaddexp}),
        ("reduce_window_", _window, _UFUNCS),
    )
    for name, ufunc in ufuncs.items()
}
RULES["select_and_scatter_add"] = _pool_gradient

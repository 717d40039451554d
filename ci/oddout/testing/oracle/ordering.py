"""Comparisons and sorting. Where rounding could tip the order, any outcome passes."""

import functools
from typing import Any

import numpy as np

from oddout.testing.dtypes import Array
from oddout.testing.oracle.bounded import NO_ERROR, Bounded, Rule, unless
from oddout.testing.oracle.movement import moved

_BOOL = np.dtype(bool)


def _compare(ufunc: np.ufunc, x: Bounded, y: Bounded, **_: Any) -> Bounded:
    if x.is_complex and ufunc not in (np.equal, np.not_equal):
        raise NotImplementedError
    value, error = np.asarray(ufunc(x.value, y.value)), x.error + y.error
    is_close = error == np.inf
    if x.is_float and x is not y:  # x != x is isnan
        is_close = is_close | ((error > 0) & (abs(x.value - y.value) <= error))
    return Bounded(value, unless(np.broadcast_to(is_close, value.shape)), _BOOL)


def _position(sign: int, x: Bounded, *, axes: tuple[int], out: Any, **_: Any) -> Bounded:
    """argmax and argmin give the first of equals, and the first NaN."""
    (axis,) = axes
    value = np.asarray((np.argmax if sign > 0 else np.argmin)(x.value, axis)).astype(out.dtype)
    if x.is_exact:
        return Bounded(value, NO_ERROR, out.dtype)
    signed = sign * x.value.astype(float)
    may_win = signed + x.error >= np.max(signed - x.error, axis, keepdims=True)
    is_open = (may_win.sum(axis) > 1) & (may_win & (x.error > 0)).any(axis)
    return Bounded(value, unless(is_open | (x.errors == np.inf).any(axis)), out.dtype)


def _in_order(order: Array, axis: int, key: Bounded, is_stable: bool) -> tuple[Bounded, Array]:
    """The sorted key, and where the place that an element came from is not known."""
    value = np.take_along_axis(key.value, order, axis)
    worst = np.max(key.errors, axis, keepdims=True, initial=0)
    is_open = np.broadcast_to(worst == np.inf, value.shape).copy()
    rows, flags = np.moveaxis(value, axis, -1), np.moveaxis(is_open, axis, -1)
    reach = np.moveaxis(2 * worst, axis, -1)
    is_tied = ~(abs(np.diff(rows.astype(float))) > reach) & ((reach > 0) | (not is_stable))
    flags[..., 1:] |= is_tied
    flags[..., :-1] |= is_tied
    # No sorted element moves further than the element that moves most.
    error = np.where(np.isfinite(value) | (worst == np.inf), worst, 0.0)
    return Bounded(value, error, key.dtype), is_open


def _sort(
    key: Bounded, *others: Bounded, dimension: int, is_stable: bool, num_keys: int, **_: Any
) -> list[Bounded]:
    keys = [key, *others[: num_keys - 1]]
    if any(each.is_complex or (num_keys > 1 and not each.is_exact) for each in keys):
        raise NotImplementedError
    order = np.lexsort([each.value for each in reversed(keys)], dimension)
    first, is_open = _in_order(order, dimension, key, is_stable)
    rest = [moved(np.take_along_axis, each, indices=order, axis=dimension)[0] for each in others]
    return [first, *(each._replace(error=unless(is_open, each.error)) for each in rest)]


def _top_k(x: Bounded, *, k: int, axis: int = -1, **_: Any) -> list[Bounded]:
    order = np.argsort(-x.value if x.is_float else ~x.value, axis, kind="stable")
    if x.is_float:  # a NaN is first or last, by its sign
        x = x._replace(error=unless(np.isnan(x.value), x.error))
    values, is_open = _in_order(order, axis, x, is_stable=True)
    if x.is_float:  # -0 may come after 0
        is_open |= values.value == 0
    positions = Bounded(order.astype(np.int32), unless(is_open), np.dtype(np.int32))
    return [moved(np.take, each, indices=range(k), axis=axis)[0] for each in (values, positions)]


_COMPARISONS: dict[str, np.ufunc] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
RULES: dict[str, Rule] = {
    **{name: functools.partial(_compare, ufunc) for name, ufunc in _COMPARISONS.items()},
    "is_finite": lambda x, **_: Bounded(np.isfinite(x.value), unless(x.error == np.inf), _BOOL),
    "argmax": functools.partial(_position, 1),
    "argmin": functools.partial(_position, -1),
    "sort": _sort,
    "top_k": _top_k,
}

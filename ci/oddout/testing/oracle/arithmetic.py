"""Elementwise arithmetic, conversions, and operations on the bits of integers."""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np

from oddout.testing.dtypes import Array, is_inexact, wide_type
from oddout.testing.oracle.bounded import (
    NO_ERROR,
    Bounded,
    Rule,
    given,
    precision_of,
    rounded,
    spread,
    unless,
)
from oddout.testing.oracle.folds import pairwise


def _negate(x: Bounded, **_: Any) -> Bounded:
    return x._replace(value=np.asarray(-x.value))


def _multiply(x: Bounded, y: Bounded, **_: Any) -> Bounded:
    return pairwise(np.multiply, x, y, out=x)


def _divide(x: Bounded, y: Bounded, **_: Any) -> Bounded:
    if not x.is_float:
        return _on_integers(lambda a, b: (a - np.fmod(a, b)) // b, x, y)
    # XLA turns a / (b / c) into a * c / b, so a product of three such numbers must stay in range.
    precision, least = precision_of(x.dtype), abs(y.value) - y.error
    limit = precision.largest ** (1 / 3)

    def is_tame(each: Bounded) -> Array:
        size = abs(each.value)
        is_inside = (size - each.error > 1 / limit) & (size < limit)
        return np.asarray((is_inside | ~np.isfinite(each.value)) & (each.error < np.inf))

    value = x.value / y.value
    error = (x.error + abs(value) * y.error) / least
    error = error + 4 * (1 + x.is_complex) * precision.eps * abs(value)
    is_known = is_tame(y) & (is_tame(x) | ((abs(x.value) <= x.error) & (x.error < np.inf)))
    is_special = is_known & ~(np.isfinite(x.value) & np.isfinite(y.value)) & (x.value != 0)
    return rounded(value, unless(~is_known, error), x.dtype, is_special)


def _remainder(x: Bounded, y: Bounded, **_: Any) -> Bounded:
    if not x.is_float:
        return _on_integers(np.fmod, x, y)
    value = np.asarray(np.fmod(x.value, y.value))
    is_unknown = (x.error + y.error > 0) | ~np.isfinite(value) | np.isinf(y.value)
    return rounded(
        value, unless(is_unknown, precision_of(x.dtype).tiny * ~given(value).is_whole), x.dtype
    )


def _on_integers(divide: Callable[[Array, Array], Array], x: Bounded, y: Bounded) -> Bounded:
    overflows = (x.value == np.iinfo(x.dtype).min) & (y.value.astype(np.int64) == -1)
    is_undefined = (y.value == 0) | (overflows & (x.dtype.kind == "i"))
    value = divide(x.value, np.where(is_undefined, np.ones_like(y.value), y.value))
    return Bounded(np.asarray(value), unless(is_undefined, x.error + y.error), x.dtype)


def _integer_power(x: Bounded, *, y: int, **_: Any) -> Bounded:
    one = given(np.ones(x.value.shape, x.dtype))
    result = functools.reduce(_multiply, [x] * abs(y)) if y else one
    return _divide(one, result) if y < 0 else result


def _absolute(x: Bounded, *, out: Any, **_: Any) -> Bounded:
    value = np.asarray(abs(x.value))
    if x.is_complex:
        return rounded(value, x.error + 4 * precision_of(x.dtype).eps * value, out.dtype)
    return Bounded(value, unless(value < 0, x.error), x.dtype)  # the lowest integer has none


def _stepped(function: Callable[[Array], Array], x: Bounded, **_: Any) -> Bounded:
    """For a function that never falls, and whose results are held exactly."""
    if x.is_complex:
        raise NotImplementedError
    value = np.asarray(function(x.value))
    if x.is_exact or not x.is_float:
        return x._replace(value=value)
    error = spread(function(x.value - x.error), value, function(x.value + x.error))
    return Bounded(value, unless(x.error == np.inf, error), x.dtype)


def _round(x: Bounded, *, rounding_method: Any, **_: Any) -> Bounded:
    def away_from_zero(value: Array) -> Array:
        whole = np.trunc(value)
        return np.where(abs(value - whole) >= 0.5, whole + np.sign(value), whole)

    return _stepped(away_from_zero if rounding_method.name == "AWAY_FROM_ZERO" else np.rint, x)


def _convert(x: Bounded, *, out: Any, **_: Any) -> Bounded:
    dtype = np.dtype(out.dtype)
    if x.is_complex and dtype.kind != "c":
        x = x._replace(value=x.value.real)
    if dtype.kind == "b":
        is_open = (x.error > 0) & ~(abs(x.value.astype(float)) > x.error)
        return Bounded(np.asarray(x.value != 0), unless(is_open), dtype)
    if is_inexact(dtype):
        return _to_float(x, dtype)
    if not x.is_float:
        return Bounded(x.value.astype(np.int64).astype(dtype), x.error, dtype)
    whole = _stepped(np.trunc, x._replace(dtype=np.dtype(float)))
    ends = jnp.iinfo(dtype)  # type: ignore[no-untyped-call]
    fits = (whole.value >= ends.min) & (whole.value < min(ends.max + 1, 2.0**63))
    value = np.where(fits, whole.value, 0).astype(np.int64).astype(dtype)
    return Bounded(value, unless(~fits | (whole.error > 0)), dtype)


def _to_float(x: Bounded, dtype: np.dtype[Any]) -> Bounded:
    value, precision = x.value.astype(wide_type(dtype)), precision_of(dtype)
    size = abs(value)
    is_held = (
        (value.astype(dtype) == value) & (x.error == 0) & ~((size > 0) & (size < precision.tiny))
    )
    if not x.is_float:
        is_held &= size <= 2.0**53
    error = x.error + ~is_held * precision.eps * (size + x.error + precision.tiny)
    # Most types of eight bits have no infinity.
    return rounded(value, error, dtype, (x.error == 0) & (np.isnan(value) | (dtype.itemsize > 1)))


def _bitcast(x: Bounded, *, out: Any, **_: Any) -> Bounded:
    if out.shape != x.value.shape or "int4" in x.dtype.name:
        raise NotImplementedError
    result = given(x.value.astype(x.dtype).view(out.dtype))
    has_no_sign = x.is_float and (x.value == 0) | np.isnan(x.value)
    return result._replace(error=unless(has_no_sign | (x.errors > 0), result.error))


def _shift(shift: np.ufunc, kind: str, x: Bounded, by: Bounded, **_: Any) -> Bounded:
    as_type = np.dtype(f"{kind}{x.dtype.itemsize}")
    value = shift(x.value.astype(as_type), by.value.astype(as_type)).astype(x.dtype)
    is_too_far = (by.value < 0) | (by.value >= 8 * x.dtype.itemsize)
    return Bounded(np.asarray(value), unless(is_too_far, x.error + by.error), x.dtype)


def _count_bits(x: Bounded, *, leading_zeros: bool = False, **_: Any) -> Bounded:
    bits = x.value.astype(f"u{x.dtype.itemsize}")
    if leading_zeros:
        for distance in (1, 2, 4, 8, 16, 32):
            bits = bits | bits >> distance
        bits = ~bits
    return x._replace(value=np.asarray(np.bitwise_count(bits)).astype(x.dtype))


def _high_product(x: Bounded, y: Bounded, **_: Any) -> Bounded:
    product = x.value.astype(object) * y.value.astype(object) >> 8 * x.dtype.itemsize
    return Bounded(np.asarray(product, x.dtype), x.error + y.error, x.dtype)


def _next_after(x: Bounded, y: Bounded, **_: Any) -> Bounded:
    result = given(np.asarray(np.nextafter(x.value.astype(x.dtype), y.value.astype(x.dtype))))
    return result._replace(error=unless(x.errors + y.error > 0, result.error))


def _reduce_precision(x: Bounded, *, exponent_bits: int, mantissa_bits: int, **_: Any) -> Bounded:
    """Unlike a conversion, it may not be left out."""
    fraction, exponent = np.frexp(x.value)
    value = np.ldexp(np.rint(np.ldexp(fraction, mantissa_bits + 1)), exponent - mantissa_bits - 1)
    limit = 2 ** (exponent_bits - 1) - 3
    is_inside = (abs(exponent) < limit) & (abs(np.frexp(abs(x.value) + x.error)[1]) < limit)
    # Within its error of zero, it may be flushed.
    is_inside &= (x.error == 0) | (abs(x.value) > 2 * x.error)
    error = x.error + (x.error > 0) * 2.0**-mantissa_bits * (abs(x.value) + x.error)
    return rounded(value, unless(~is_inside, error), x.dtype)


def _complex(real: Bounded, imaginary: Bounded, *, out: Any, **_: Any) -> Bounded:
    return rounded(real.value + 1j * imaginary.value, real.error + imaginary.error, out.dtype)


def _iota(*, dimension: int, out: Any, **_: Any) -> Bounded:
    counts = np.broadcast_to(np.indices(out.shape, sparse=True)[dimension], out.shape)
    return _convert(Bounded(counts, NO_ERROR, counts.dtype), out=out)


RULES: dict[str, Rule] = {
    "neg": _negate,
    "sub": lambda x, y, out, **_: pairwise(np.add, x, _negate(y), out=out),
    "square": lambda x, **_: _multiply(x, x),
    "one_minus_square": lambda x, out, **_: pairwise(
        np.add, given(np.ones((), x.dtype)), _negate(_multiply(x, x)), out=out
    ),
    "div": _divide,
    "rem": _remainder,
    "integer_pow": _integer_power,
    "abs": _absolute,
    "sign": functools.partial(_stepped, np.sign),
    "floor": functools.partial(_stepped, np.floor),
    "ceil": functools.partial(_stepped, np.ceil),
    "round": _round,
    "clamp": lambda low, x, high, out, **_: pairwise(
        np.minimum, pairwise(np.maximum, x, low, out=out), high, out=out
    ),
    "convert_element_type": _convert,
    "bitcast_convert_type": _bitcast,
    "reduce_precision": _reduce_precision,
    "nextafter": _next_after,
    "mulhi": _high_product,
    "not": lambda x, **_: x._replace(value=np.asarray(~x.value)),
    "shift_left": functools.partial(_shift, np.left_shift, "u"),
    "shift_right_logical": functools.partial(_shift, np.right_shift, "u"),
    "shift_right_arithmetic": functools.partial(_shift, np.right_shift, "i"),
    "population_count": _count_bits,
    "clz": functools.partial(_count_bits, leading_zeros=True),
    "complex": _complex,
    "real": lambda x, out, **_: Bounded(x.value.real, x.error, out.dtype),
    "imag": lambda x, out, **_: Bounded(x.value.imag, x.error, out.dtype),
    "conj": lambda x, out, **_: Bounded(np.asarray(np.conj(x.value) + 0j), x.error, out.dtype),
    "iota": _iota,
}

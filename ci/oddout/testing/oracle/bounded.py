"""An array with a bound on the error of each element."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from oddout.testing.dtypes import Array, is_inexact, limits, wide_type
from oddout.testing.permitted import is_subnormal

NO_ERROR: Array = np.zeros(())


class Bounded(NamedTuple):
    """A backend's result must be within `error` of `value`.

    Floats are held in double precision. A NaN or an infinity has an error of zero or infinity,
    and so has an integer. The sign of a zero or of a NaN is never known.
    """

    value: Array
    error: Array  # of the value's shape, or one number for all
    dtype: np.dtype[Any]

    @property
    def is_float(self) -> bool:
        """Complex types too."""
        return is_inexact(self.dtype)

    @property
    def is_complex(self) -> bool:
        return self.dtype.kind == "c"

    @property
    def errors(self) -> Array:
        return np.broadcast_to(self.error, self.value.shape)

    @property
    def is_exact(self) -> bool:
        return not self.error.any()

    @property
    def is_whole(self) -> Array:
        """Sums and products of small whole numbers are exact, in any order."""
        return np.asarray((self.value == np.rint(self.value)) & (self.error == 0))

    def violated_by(self, found: Array) -> Array:
        if not self.is_float:
            return np.asarray((found != self.value) & (self.error == 0))
        with np.errstate(all="ignore"):
            found = found.astype(self.value.dtype)
            is_right = (abs(found - self.value) <= self.error) | (found == self.value)
        is_right |= np.isnan(found) & np.isnan(self.value)
        return np.asarray(~is_right & (self.error < np.inf))

    def in_place_of(self, found: Array) -> Array:
        """The values in their own dtype, and `found` wherever any result is right."""
        with np.errstate(all="ignore"):
            return np.asarray(np.where(self.error < np.inf, self.value.astype(self.dtype), found))


# Gets the operands, and by name the parameters and `out`, the type of the first result.
Rule: TypeAlias = Callable[..., "Bounded | list[Bounded]"]


class Precision(NamedTuple):
    eps: float
    tiny: float  # the smallest normal number; backends may flush what is smaller
    largest: float
    whole: float  # every whole number up to this is held exactly


@functools.cache
def precision_of(dtype: np.dtype[Any]) -> Precision:
    info = limits(dtype)
    eps = float(info.eps)
    return Precision(eps, float(info.tiny), float(info.max), 2 / eps)


def given(array: Array) -> Bounded:
    """An input or a constant."""
    if not is_inexact(array.dtype):
        return Bounded(array, NO_ERROR, array.dtype)
    value = array.astype(wide_type(array.dtype))
    # A subnormal may count as zero and yet keep its bits, so a sort may put any in its place.
    may_flush, tiny = is_subnormal(array), precision_of(array.dtype).tiny
    error = np.where(may_flush, 2 * tiny, 0.0) if may_flush.any() else NO_ERROR
    if array.dtype.kind == "c":  # no two libraries agree on complex infinities
        error = np.where(np.isfinite(value), error, np.inf)
    return Bounded(value, error, array.dtype)


def unknown(aval: Any) -> Bounded:
    return Bounded(np.zeros(aval.shape, wide_type(aval.dtype)), np.full((), np.inf), aval.dtype)


def unless(is_unknown: Array | bool, error: Array = NO_ERROR) -> Array:
    """`error`, but infinite where the result is not known."""
    return np.where(is_unknown, np.inf, error) if np.any(is_unknown) else error


def rounded(
    value: Array, error: Array, dtype: np.dtype[Any], is_special: Array | bool = False
) -> Bounded:
    """Allows for underflow and overflow. `is_special` marks where NaN or infinity is certain.

    Any result passes for an overflow, since XLA may compute in a wider type than it was asked to.
    """
    precision = precision_of(dtype)
    # A result at the very edge of its bound is rounded too.
    error = error * (1 + 4 * precision.eps) + np.where(error > 0, precision.tiny, 0.0)
    # Approximations of functions such as exp give up a little before the largest number.
    fits = abs(value) + error <= np.where(error > 0, precision.largest / 2, precision.largest)
    if not fits.all():
        is_certain = is_special & ~np.isfinite(value) & (dtype.kind != "c")
        error = np.where(fits, error, np.where(is_certain, 0.0, np.inf))
    return Bounded(np.asarray(value), np.asarray(error), dtype)


def spread(low: Array, value: Array, high: Array) -> Array:
    """How far from `value` a result between these limits can be. Infinite if only one is NaN."""
    same = ((low == value) & (high == value)) | (np.isnan(low) & np.isnan(value) & np.isnan(high))
    error = np.maximum(abs(high - value), abs(low - value))
    return np.where(same, 0.0, np.where(np.isfinite(value) & ~np.isnan(error), error, np.inf))

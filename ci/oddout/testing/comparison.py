"""Compare two dense arrays, and say precisely how they differ."""

from dataclasses import replace
from typing import Any

import numpy as np

from oddout.core.comparison import Comparison
from oddout.core.errors import UsageError
from oddout.testing.dtypes import Array, is_inexact, ulp, widen


class Mismatch(AssertionError):
    """What a failed check raises. The evidence plugin reads its comparison."""

    def __init__(self, message: str, comparison: Comparison) -> None:
        super().__init__(message)
        self.comparison = comparison

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.comparison)


def require_same(what: str, actual: object, expected: object, comparison: Comparison) -> None:
    __tracebackhide__ = True
    if actual != expected:
        message = f"The {what} of {comparison.member} differs: got {actual}, expected {expected}"
        raise Mismatch(message, comparison)


def compare(comparison: Comparison, *, equal_nan: bool = True) -> None:
    """Raise Mismatch unless shapes, then non-finite positions, then finite values agree."""
    __tracebackhide__ = True
    require_same("shape", comparison.actual.shape, comparison.expected.shape, comparison)
    for tolerance in filter(np.ndim, (comparison.rtol, comparison.atol)):
        try:
            np.broadcast_to(tolerance, comparison.actual.shape)
        except ValueError:
            raise UsageError(
                f"A tolerance of shape {np.shape(tolerance)} does not fit {comparison.member}.",
                f"Give a number, or an array that broadcasts to {comparison.actual.shape}.",
            ) from None
    with np.errstate(all="ignore"):
        parts = _parts(comparison)
        for difference in (_non_finite, _finite):
            for part in parts:
                if message := difference(part, equal_nan):
                    raise Mismatch(message, comparison)


def _parts(whole: Comparison) -> list[Comparison]:
    """Real and imaginary parts apart, so that a large one cannot hide an error in a small one."""
    if "c" not in (whole.actual.dtype.kind, whole.expected.dtype.kind):
        return [whole]
    return [
        replace(
            whole,
            actual=np.asarray(take(whole.actual)),
            expected=np.asarray(take(whole.expected)),
            member=f"the {name} part of {whole.member}",
        )
        for name, take in (("real", np.real), ("imaginary", np.imag))
    ]


def _non_finite(part: Comparison, equal_nan: bool) -> str | None:
    finite = np.isfinite(part.actual) & np.isfinite(part.expected)
    if finite.all():
        return None
    actual, expected, wrong = widen(part.actual), widen(part.expected), ~finite
    wrong &= actual != expected
    if equal_nan:
        wrong &= ~(np.isnan(actual) & np.isnan(expected))
    if not wrong.any():
        return None
    at = _index(int(np.argmax(wrong)), wrong.shape)
    return (
        f"NaN or infinity positions differ in {part.member}: {_count(wrong)}\n"
        f"first at index {at}: got {part.actual[at]!s}, expected {part.expected[at]!s}"
    )


def _finite(part: Comparison, _equal_nan: bool) -> str | None:
    error = _distance(part.actual, part.expected)
    size = np.abs(part.expected.astype(np.float64))
    allowed = part.atol + part.rtol * size
    wrong = np.isfinite(size) & (error > allowed)
    if not wrong.any():
        return None
    excess = np.where(wrong, error / allowed, 0)
    worst = np.where(excess == excess.max(), error, -1)  # all tie where nothing is allowed
    at = _index(int(np.argmax(worst)), wrong.shape)
    gap = ulp(np.asarray(part.expected[at]), part.actual.dtype)
    return (
        f"Values differ in {part.member}: {_count(wrong)}\n"
        f"worst at index {at}: got {part.actual[at]!s}, expected {part.expected[at]!s}\n"
        f"absolute error {error[at]:.3g} (allowed {np.asarray(allowed)[at]:.3g}), "
        f"relative error {error[at] / size[at]:.3g}, {error[at] / gap:.3g} ulp"
    )


def _distance(actual: Array, expected: Array) -> Array:
    if is_inexact(actual.dtype) or is_inexact(expected.dtype):
        return np.asarray(np.abs(actual.astype(np.float64) - expected.astype(np.float64)))
    # In 32-bit halves, since float64 cannot tell neighbouring 64-bit integers apart.
    (high, low), (other_high, other_low) = _halves(actual), _halves(expected)
    return np.asarray(np.abs((high - other_high) * 2.0**32 + (low - other_low)))


def _halves(integers: Array) -> tuple[Array, Array]:
    high, low = divmod(integers.astype("u8" if integers.dtype.kind == "u" else "i8"), 2**32)
    return high.astype(np.float64), low.astype(np.float64)


def _index(flat: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(int(at) for at in np.unravel_index(flat, shape))


def _count(wrong: Array) -> str:
    return f"{wrong.sum()} of {wrong.size} elements ({wrong.mean():.1%})"

"""Elementary and special functions. Each may be off as if its argument were, and in its result."""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from oddout.testing.dtypes import Array
from oddout.testing.oracle.bounded import Bounded, Rule, precision_of, rounded, unless

_ARGUMENT_ULPS = 2
_SHORT_STEP = 1 / 32  # within which no function that rises and falls does both more than once


class _Function(NamedTuple):
    compute: Callable[..., Array]
    ulps: int = 16  # in single and double precision; narrower types are computed in single
    is_monotonic: bool = True
    least: float = 0.0  # the error is no smaller than for a result of this size
    is_special: bool = False  # judged only for positive arguments of moderate size


def _scipy(name: str) -> Callable[..., Array]:
    def compute(*arguments: Array) -> Array:
        try:
            from scipy import special
        except ImportError:  # JAX itself no longer needs it
            raise NotImplementedError from None
        return np.asarray(getattr(special, name)(*arguments))

    return compute


def _evaluate(function: _Function, *operands: Bounded, out: Any, **_: Any) -> Bounded:
    dtype = np.dtype(out.dtype)
    precision, is_complex = precision_of(dtype), dtype.kind == "c"
    eps = precision.eps
    values = [each.value.astype(complex if is_complex else float) for each in operands]
    is_finite = functools.reduce(np.logical_and, map(np.isfinite, values))
    reaches = [
        each.error
        + _ARGUMENT_ULPS * eps * np.where(np.isfinite(value), abs(value), 0) * each.is_float
        for each, value in zip(operands, values, strict=True)
    ]
    is_unknown = functools.reduce(np.logical_or, (each.error == np.inf for each in operands))
    if function.is_special:
        for argument, reach in zip(values, reaches, strict=True):
            is_unknown = is_unknown | ~((argument > 2 * reach + 1e-3) & (argument < 1e3))
        # Elsewhere SciPy's series can take hours.
        values = [np.where(is_unknown, 1.0, each) for each in values]
        reaches = [np.where(is_unknown, 0.0, each) for each in reaches]
    try:
        value = np.asarray(function.compute(*values))
    except TypeError:  # NumPy has it only for real numbers
        raise NotImplementedError from None
    moved, stays = np.zeros(value.shape), np.ones(value.shape, bool)
    directions = (1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j) if is_complex else (1, -1)
    for corner in itertools.product(directions, repeat=len(operands)):
        near = function.compute(*map(lambda v, d, r: v + d * r, values, corner, reaches))
        moved = np.maximum(moved, abs(near - value))
        stays &= (near == value) | (np.isnan(near) & np.isnan(value))
    for argument, reach in zip(values, reaches, strict=True):
        stays &= ~(reach >= abs(argument))  # or its domain could lie between the corners
    ulps = function.ulps * (4 if is_complex else 1)
    own = max(ulps * min(eps, 2.0**-23), 4 * eps) * np.maximum(abs(value), function.least)
    if is_complex or not function.is_monotonic:
        is_unknown = is_unknown | (sum(reaches) > _SHORT_STEP) | (moved > (abs(value) + 1) / 4)
    if is_complex:  # around a logarithm's pole, the corners differ by far less than their size
        is_unknown = is_unknown | (moved > (abs(value) / 1024 + 1) / 4)
        is_unknown = is_unknown | (reaches[0] > abs(values[0]))
    # An infinity from finite arguments is an overflow, or has the sign of a zero.
    is_special = stays & ~is_unknown & (np.isnan(value) | ~is_finite)
    return rounded(value, unless(is_unknown, 2 * moved + own + precision.tiny), dtype, is_special)


def _power(x: Bounded, y: Bounded, **params: Any) -> Bounded:
    """Libraries and XLA's rewriting differ on the powers of zero, infinity and negative numbers."""
    is_plain = np.isfinite(x.value) & np.isfinite(y.value) & (abs(x.value) > x.error)
    if not x.is_complex:
        is_plain &= (x.value > 0) | (not y.is_float)
    result = _evaluate(_Function(np.power, ulps=32), x, y, **params)
    return result._replace(error=unless(~is_plain, result.error))


def _angle(y: Bounded, x: Bounded, **params: Any) -> Bounded:
    result = _evaluate(_Function(np.arctan2), y, x, **params)
    is_on_cut = (abs(y.value) <= y.error) & ~(x.value > x.error)
    return result._replace(error=unless(is_on_cut, result.error))


def _log1p(x: Array) -> Array:
    if x.dtype.kind != "c":
        return np.asarray(np.log1p(x))
    return _scipy("log1p")(x)  # NumPy's loses the real part of small numbers


_FUNCTIONS = {
    **{name: _Function(getattr(np, name)) for name in ("exp", "expm1", "sqrt", "cbrt", "sinh")},
    **{
        name: _Function(getattr(np, name), is_monotonic=False)
        for name in ("sin", "cos", "tan", "cosh")
    },
    **{
        f"a{name}": _Function(getattr(np, f"arc{name}"))
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
    },
    "exp2": _Function(np.exp2),
    "log": _Function(np.log),
    "log2": _Function(np.log2),
    "log1p": _Function(_log1p),
    "tanh": _Function(np.tanh),
    "rsqrt": _Function(lambda x: 1 / np.sqrt(x)),
    "logistic": _Function(lambda x: 1 / (1 + np.exp(-x)), least=2.0**-10),
    "erf": _Function(_scipy("erf"), 32),
    "erfc": _Function(_scipy("erfc"), 256),
    "erf_inv": _Function(_scipy("erfinv"), 256),
    "bessel_i0e": _Function(_scipy("i0e"), 256, is_monotonic=False),
    "bessel_i1e": _Function(_scipy("i1e"), 256, is_monotonic=False),
    "lgamma": _Function(_scipy("gammaln"), 256, False, least=1, is_special=True),
    "digamma": _Function(_scipy("digamma"), 256, least=1, is_special=True),
    "polygamma": _Function(lambda m, x: _scipy("polygamma")(np.rint(m), x), 2**12, is_special=True),
    "zeta": _Function(_scipy("zeta"), 2**12, is_special=True),
    "regularized_incomplete_beta": _Function(_scipy("betainc"), 2**14, least=1, is_special=True),
    "igamma": _Function(_scipy("gammainc"), 2**14, least=1, is_special=True),
    "igammac": _Function(_scipy("gammaincc"), 2**14, least=1, is_special=True),
}
RULES: dict[str, Rule] = {
    **{name: functools.partial(_evaluate, function) for name, function in _FUNCTIONS.items()},
    "pow": _power,
    "atan2": _angle,
}

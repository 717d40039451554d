"""Facts about dtypes, including those that NumPy does not know to be floats, like bfloat16."""

from functools import cache
from typing import Any, TypeAlias

import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
NEED_X64 = frozenset({"float64", "complex128", "int64", "uint64"})


@cache
def is_inexact(dtype: np.dtype[Any]) -> bool:
    return bool(jnp.issubdtype(dtype, jnp.inexact))


def limits(dtype: DTypeLike) -> Any:
    return jnp.finfo(np.dtype(dtype))  # type: ignore[no-untyped-call]


def eps(dtype: DTypeLike) -> float:
    """The gap between 1 and the next value of `dtype`; 0 for integers and bools."""
    return float(limits(dtype).eps) if is_inexact(np.dtype(dtype)) else 0.0


def wide_type(dtype: Any) -> Any:
    """float64 or complex128. Any other kind, such as an integer or a PRNG key, stays as it is."""
    if not is_inexact(dtype):
        return dtype
    return np.dtype(np.complex128 if np.dtype(dtype).kind == "c" else np.float64)


def widen(values: ArrayLike) -> Array:
    """A copy in float64 or complex128. Integers and bools keep their dtype."""
    array = np.asarray(values)
    with np.errstate(invalid="ignore"):  # a signalling NaN
        return array.astype(wide_type(array.dtype))


def ulp(values: Array, dtype: DTypeLike) -> Array:
    """The gap between neighbouring values of `dtype` at each of `values`."""
    if not eps(dtype):
        return np.ones(values.shape)
    size = np.abs(widen(values), dtype=np.float64)
    size = np.maximum(np.where(np.isfinite(size), size, 0), float(limits(dtype).tiny))
    return np.asarray(np.ldexp(eps(dtype), np.frexp(size)[1] - 1))


def largest(values: Array) -> float:
    """The largest finite magnitude, or 0 if there is none."""
    size = np.abs(widen(values))
    return float(np.max(size, where=np.isfinite(size), initial=0))

"""The differences that are permitted between correct backends.

The suite, the fuzzer's oracle and the locator all take their limits from this module.
"""

import enum
from typing import Any

import numpy as np

from oddout.testing.dtypes import Array, is_inexact, limits, widen

TF32_FRACTION_BITS = 10
TF32_EPSILON = 2.0**-TF32_FRACTION_BITS
# The error of a Winograd or FFT convolution, in eps times the largest output.
CONVOLUTION_ERROR_FACTOR = 256
# By the first word of a dot algorithm's name. Products of 8-bit floats may be summed in 10 bits.
_ALGORITHM_FRACTION_BITS = {"TF32": TF32_FRACTION_BITS, "F16": 10, "BF16": 7, "ANY": 10}


class PermittedDifference(enum.Enum):
    """Each value is the sentence with which a report explains that difference."""

    TF32 = "A backend may multiply float32 as TF32 unless the precision is highest."
    DOT_ALGORITHM = "The program names a dot algorithm that rounds its operands."
    CONVOLUTION_ALGORITHM = "A backend may use a Winograd or FFT convolution, which is less exact."
    SUBNORMALS = "A backend may keep subnormal numbers or flush them to zero."
    DUPLICATE_UPDATES = "If several updates set one element, a backend may keep any one of them."
    SCATTER_ORDER = "A backend may combine the updates of one element in any order."
    TRIDIAGONAL_ENDS = "A tridiagonal solver may give NaN if dl[0] or du[-1] is not zero."
    RANDOM_BITS = "XLA's own random generators may give different bits on each backend."
    UNINITIALIZED = "The contents of an uninitialized array are unspecified."
    FACTORIZATION = "The signs, pivots and bases of a factorization are not unique."
    PLATFORM_BRANCH = "lax.platform_dependent runs a different branch on each platform."


_UNSPECIFIED_PRIMITIVES = {
    "rng_bit_generator": PermittedDifference.RANDOM_BITS,
    "rng_uniform": PermittedDifference.RANDOM_BITS,
    "empty": PermittedDifference.UNINITIALIZED,
    "empty2": PermittedDifference.UNINITIALIZED,
    "platform_index": PermittedDifference.PLATFORM_BRANCH,
}


def find_unspecified_result(primitive: str, params: dict[str, Any]) -> PermittedDifference | None:
    """Return why the results of `primitive` depend on the backend, whatever its operands."""
    if primitive == "cond" and params.get("branches_platforms"):
        return PermittedDifference.PLATFORM_BRANCH
    return _UNSPECIFIED_PRIMITIVES.get(primitive)


def may_use_tf32(dtype: np.dtype[Any], precision: Any) -> bool:
    """Return whether a product of `dtype` may use TF32, given its `precision` parameter."""
    if dtype.name not in ("float32", "complex64"):
        return False
    if isinstance(precision, tuple) and not hasattr(precision, "lhs_precision_type"):
        return any(level.name != "HIGHEST" for level in precision)
    return precision is None or getattr(precision, "name", "") == "DEFAULT"


def get_algorithm_fraction_bits(precision: Any) -> int | None:
    """Return the fraction bits that a dot algorithm keeps of each operand, or None for all."""
    if hasattr(precision, "lhs_precision_type"):  # a DotAlgorithm
        dtypes = [np.dtype(precision.lhs_precision_type), np.dtype(precision.rhs_precision_type)]
        if not all(map(is_inexact, dtypes)):
            return None
        component_count = min(precision.lhs_component_count, precision.rhs_component_count)
        return int(min(limits(dtype).nmant for dtype in dtypes) * component_count)
    name = getattr(precision, "name", "")
    bits = _ALGORITHM_FRACTION_BITS.get(name.partition("_")[0])
    if bits is None or name.endswith(("_X6", "_X9")):
        return None
    return 2 * bits if name.endswith("_X3") else bits


def is_subnormal(array: Array) -> Array:
    """Return the mask of the elements that are subnormal, or have a subnormal part."""
    if not is_inexact(array.dtype):
        return np.zeros(array.shape, bool)
    if array.dtype.kind == "c":
        return np.asarray(is_subnormal(array.real) | is_subnormal(array.imag))
    magnitude = abs(widen(array))
    return np.asarray((magnitude > 0) & (magnitude < float(limits(array.dtype).tiny)))


def flush_subnormals(array: Array) -> Array:
    """Return a copy of `array` with each subnormal replaced by a zero of the same sign."""
    flushed = np.array(array)
    for part in (flushed.real, flushed.imag) if array.dtype.kind == "c" else (flushed,):
        mask = is_subnormal(part)
        part[mask] = np.copysign(0.0, widen(part[mask]))
    return flushed

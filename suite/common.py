"""What every family shares: dtypes, marks, and the rounding error of a sum."""

import jax
import numpy as np
import pytest

from oddout.testing import current_platform, eps
from oddout.testing.permitted import CONVOLUTION_ERROR_FACTOR

REAL = ["float32", "float64"]
COMPLEX = ["complex64", "complex128"]
INEXACT = REAL + COMPLEX
HALF = ["float16", "bfloat16"]
POSITIONS = ["first", "middle", "last"]
JIT = ["jit"]
EXACT = {"rtol": 0, "atol": 0, "modes": JIT}
# Winograd and FFT convolutions, which a library may choose, lose about a digit on a direct sum.
TRANSFORM_ERROR = CONVOLUTION_ERROR_FACTOR

smoke = pytest.mark.smoke_when


def skip_before_ampere(feature):
    """Older NVIDIA GPUs refuse these programs by design, which is no fault."""
    if current_platform() == "cuda" and float(jax.devices()[0].compute_capability) < 8:
        pytest.skip(f"{feature} needs compute capability 8.0")


def around(*sizes):
    """Both sides of each size at which a library may change algorithm."""
    return [size + step for size in sizes for step in (-1, 0, 1)]


def index_of(position, size):
    return {"first": 0, "middle": size // 2, "last": size - 1}[position]


def sum_error(magnitude, terms, dtype):
    """A bound on the error of `terms` rounded products, added in any order.

    `magnitude` is the sum of their absolute values. The worst case, terms * eps / 2, is never
    approached by long sums of random data, whose error grows as the square root; 4 * sqrt(terms)
    * eps is eight such deviations. The constant covers the roundings of a complex product.
    """
    return (min(terms, 4 * np.sqrt(terms)) + 3) * eps(dtype) * magnitude


def must_hold(condition):
    """An exact condition as a residual ratio: 0 where it holds, else far above any limit."""
    return np.where(condition, 0, 1e9)


def extreme(dtype):
    """A power of two far from 1, whose square neither overflows nor underflows."""
    return 2.0 ** (300 if eps(dtype) < 1e-10 else 40)


def past_squares(dtype):
    """A power of two whose square overflows, though it and its reciprocal are normal numbers."""
    return 2.0 ** (600 if eps(dtype) < 1e-10 else 80)

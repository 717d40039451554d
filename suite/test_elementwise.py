"""Elementwise functions, swept in ulps."""

from functools import partial

import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import scipy.special
from common import COMPLEX, EXACT, HALF, JIT, REAL, past_squares, smoke
from jax import lax

from oddout.testing import check, each

POINTS = 4099  # fills whole vectors, and leaves a remainder
SIGNED = {"small": (-1e-3, 1e-3), "moderate": (-2, 2), "large": (-10, 10)}
UNIT = {"small": (-1e-3, 1e-3), "moderate": (-0.6, 0.6), "large": (-0.99, 0.99)}
POSITIVE = {"small": (1e-4, 1e-2), "moderate": (0.5, 2), "large": (2, 6e4)}
ANGLES = {"small": (-1e-3, 1e-3), "moderate": (-7, 7), "large": (-6e4, 6e4)}
ABOVE_ONE = {"small": (1, 1.01), "moderate": (1, 3), "large": (3, 200)}

# The domain, and the ulps allowed: 4 for what hardware computes, 8 for a maths library's
# functions, and 16 for those that JAX composes from several others.
FUNCTIONS = {
    "sqrt": (POSITIVE, 4),
    "reciprocal": (POSITIVE, 4),
    "square": (SIGNED, 4),
    "rsqrt": (POSITIVE, 4),
    "cbrt": (POSITIVE, 8),
    "exp": (SIGNED, 8),
    "expm1": (SIGNED, 8),
    "log": (POSITIVE, 8),
    "log1p": (UNIT, 8),
    "sin": (ANGLES, 8),
    "cos": (ANGLES, 8),
    "tan": (ANGLES, 8),
    "tanh": (SIGNED, 8),
    "arctan": (SIGNED, 8),
    "erf": (SIGNED, 8),
    "exp2": (SIGNED, 16),
    "log2": (POSITIVE, 16),
    "log10": (POSITIVE, 16),
    "arcsin": (UNIT, 16),
    "arccos": (UNIT, 16),
    "sinh": (SIGNED, 16),
    "cosh": (SIGNED, 16),
    "arcsinh": (SIGNED, 16),
    "arccosh": (ABOVE_ONE, 16),
    "arctanh": (UNIT, 16),
    "expit": (SIGNED, 16),
}


def both(op):
    if op == "rsqrt":
        return lax.rsqrt, lambda x: 1 / np.sqrt(x)
    if op in ("erf", "expit"):
        return getattr(jax.scipy.special, op), lambda x: getattr(scipy.special, op)(x)
    return lambda *xs: getattr(jnp, op)(*xs), lambda *xs: getattr(np, op)(*xs)


@smoke(op=["exp", "log", "sin", "arctan"], dtype="float32")
@each(op=FUNCTIONS, dtype=REAL, region=["small", "moderate", "large"])
def test_accuracy(draw, op, dtype, region):
    domain, ulps = FUNCTIONS[op]
    check(*both(op), draw.uniform(POINTS, dtype, *domain[region]), ulps=ulps, modes=JIT)


@each(
    op=["sqrt", "exp", "log", "log1p", "sin", "tanh", "erf"],
    dtype=HALF,
    region=["moderate", "large"],
)
def test_half_precision_accuracy(draw, op, dtype, region):
    """Computed in float32 and rounded once, or by an instruction that is good to 2 ulps."""
    x = draw.uniform(POINTS, dtype, *FUNCTIONS[op][0][region])
    check(*both(op), x, ulps=2, dtype=dtype, modes=JIT)


@each(op=["exp", "log", "sqrt", "abs", "sin", "tanh", "reciprocal"], dtype=COMPLEX)
def test_complex_accuracy(draw, op, dtype):
    """Away from branch cuts, poles and zeros; the ulp is that of the result's modulus."""
    x = draw.uniform(POINTS, dtype, 0.1, 1) + 1.5
    check(*both(op), x, ulps=16, modes=JIT)


@each(op=["divide", "power", "arctan2", "hypot", "logaddexp"], dtype=REAL)
def test_binary_accuracy(draw, op, dtype):
    x, y = draw.uniform((2, POINTS), dtype, 0.25, 4)
    check(*both(op), x, y, ulps=4 if op == "divide" else 16, modes=JIT)


@each(op=["abs", "sqrt", "log", "divide", "sign"], dtype=COMPLEX, squares=["underflow", "overflow"])
def test_complex_numbers_too_far_out_to_square(draw, op, dtype, squares):
    scale = past_squares(dtype) ** (1 if squares == "overflow" else -1)
    operands = draw.uniform((2 if op == "divide" else 1, POINTS), dtype, 0.25, 4) * scale
    check(*both(op), *operands, ulps=16, modes=JIT)


@each(op=["add", "multiply", "fmod", "nextafter"], dtype=REAL)
def test_correctly_rounded(draw, op, dtype):
    x, y = draw.normal((2, POINTS), dtype)
    function, exact = both(op)
    check(function, lambda *xs: exact(*np.array(xs, dtype)), x, y, rtol=0, atol=0, modes=JIT)


@each(op=["floor", "ceil", "rint", "trunc"], dtype=REAL)
def test_rounding_to_whole_numbers(op, dtype):
    quarters = np.arange(-99, 100, dtype=dtype) / 4
    check(*both(op), quarters, rtol=0, atol=0, modes=JIT)


@each(dtype=HALF)
def test_narrowing_rounds_to_even(draw, dtype):
    x = draw.integers(POINTS, "float32", -8192, 8192)
    check(lambda x: x.astype(dtype), lambda x: x.astype(dtype), x, dtype=dtype, **EXACT)


@each(op=["floor_divide", "remainder", "multiply", "right_shift"], dtype=["int8", "int32", "int64"])
def test_integers(draw, op, dtype):
    limits = np.iinfo(dtype)
    x = draw.integers(POINTS, dtype, limits.min, limits.max)
    check(*both(op), x, draw.integers(POINTS, dtype, 1, 7), modes=JIT)


@each(dtype=["float32", "bfloat16", "int32"])
def test_clamp(draw, dtype):
    low, x, high = draw.integers((3, POINTS), dtype, -99, 99)
    check(lax.clamp, lambda low, x, high: x.clip(low, high), -abs(low), x, abs(high), **EXACT)


@each(op=["gelu", "silu", "softplus", "tanh"], dtype=REAL)
def test_activation_and_its_slope(draw, op, dtype):
    """Each is good to a few eps of the largest value, and not of its own in the flat tail."""

    def reference(x):
        rising, normal = scipy.special.expit(x), scipy.special.ndtr(x)
        return {
            "gelu": (x * normal, normal + x * np.exp(-x * x / 2) / np.sqrt(2 * np.pi)),
            "silu": (x * rising, rising + x * rising * (1 - rising)),
            "softplus": (np.logaddexp(x, 0), rising),
            "tanh": (np.tanh(x), np.cosh(x) ** -2),
        }[op]

    function = partial(jax.nn.gelu, approximate=False) if op == "gelu" else getattr(jax.nn, op)
    x = draw.uniform(POINTS, dtype, -6, 6)
    check(jax.vmap(jax.value_and_grad(function)), reference, x, normwise=32, modes=JIT)

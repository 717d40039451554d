"""Operations on bits, and conversions between dtypes. All are exact."""

import jax.numpy as jnp
import numpy as np
from common import EXACT, smoke
from jax import lax

from oddout.testing import check, each

POINTS = 1027
INTEGERS = ["int8", "uint16", "int32", "uint64"]


def any_bits(draw, shape, dtype):
    """Random bits, with the extremes among them."""
    limits = np.iinfo(dtype)
    x = draw.rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    x.flat[:4] = np.array([0, 1, limits.min, limits.max], dtype)
    return x


def in_python(formula):
    """The formula on Python's unbounded integers, wrapped to the operands' dtype."""

    def reference(*arrays):
        dtype, width = arrays[0].dtype, 8 * arrays[0].itemsize
        rows = zip(*(array.tolist() for array in arrays), strict=True)
        wrapped = [formula(width, *row) % 2**width for row in rows]
        return np.array(wrapped, f"uint{width}").view(dtype)

    return reference


def signed(width, x):
    return (x + 2 ** (width - 1)) % 2**width - 2 ** (width - 1)


@smoke(dtype="int32")
@each(dtype=INTEGERS)
def test_logic_and_counts(draw, dtype):
    formulas = [
        lambda width, x, y: ~x & y | x ^ y + 1,
        lambda width, x, y: (x % 2**width).bit_count(),
        lambda width, x, y: width - (x % 2**width >> (y & 7)).bit_length(),
        lambda width, x, y: x * y >> width,
    ]
    check(
        lambda x, y: (
            ~x & y | x ^ y + 1,
            lax.population_count(x),
            lax.clz(lax.shift_right_logical(x, y & 7)),
            lax.mulhi(x, y),
        ),
        lambda x, y: [in_python(formula)(x, y) for formula in formulas],
        *any_bits(draw, (2, POINTS), dtype),
        dtype=dtype,
        **EXACT,
    )


SHIFTS = {
    "shift_left": lambda width, x, by: x << by,
    "shift_right_logical": lambda width, x, by: x % 2**width >> by,
    "shift_right_arithmetic": lambda width, x, by: signed(width, x) >> by,
}


@each(dtype=INTEGERS)
def test_shifts(draw, dtype):
    """XLA shifts every bit out from the width up, where hardware takes the count modulo it."""
    check(
        lambda x, by: [getattr(lax, op)(x, by) for op in SHIFTS],
        lambda x, by: [in_python(formula)(x, by) for formula in SHIFTS.values()],
        any_bits(draw, POINTS, dtype),
        draw.integers(POINTS, dtype, 0, 70),
        dtype=dtype,
        **EXACT,
    )


@each(op=["and", "or", "xor"], axis=[0, 1])
def test_bitwise_reduction(draw, op, axis):
    """Few bits are set, or few are clear, so that each element can change the result."""
    x = (draw.mask((129, 1025), 0.01) << draw.integers((129, 1025), "int32", 0, 30)).astype("int32")
    check(
        lambda x: getattr(lax, f"reduce_{op}")(x, [axis]),
        lambda x: getattr(np, f"bitwise_{op}").reduce(x, axis),
        ~x if op == "and" else x,
        **EXACT,
    )


@each(source=["uint8", "int32"], target=["int8", "uint16", "uint32"])
def test_bitcast(draw, source, target):
    check(
        lambda x: x.view(target), lambda x: x.view(target), any_bits(draw, (33, 8), source), **EXACT
    )


NARROW = [
    "float16",
    "bfloat16",
    "float8_e4m3fn",
    "float8_e5m2",
    "float8_e4m3fnuz",
    "float8_e5m2fnuz",
]


def every_number(dtype):
    """Each finite value of the dtype in ascending order, but for those that float32 may flush."""
    width = 8 * np.dtype(dtype).itemsize
    with np.errstate(invalid="ignore"):
        values = np.arange(2**width, dtype=f"uint{width}").view(dtype).astype("float32")
    return np.unique(values[np.isfinite(values) & (abs(values) >= 2.0**-120)])


@smoke(dtype="float8_e4m3fnuz")
@each(dtype=NARROW)
def test_widening_every_number(dtype):
    """The fnuz kinds have an exponent bias that is one higher: read as the others, they double."""
    x = every_number(dtype).astype(dtype)
    check(lambda x: x.astype("float32"), lambda x: x, x, dtype="float32", **EXACT)


@each(dtype=NARROW, where=["on", "below_tie", "tie", "above_tie"])
def test_narrowing_between_every_two_numbers(dtype, where):
    """Rounding to float8 by way of float16 goes wrong just beside a tie."""
    numbers = every_number(dtype)
    tie = numbers[:-1] / 2 + numbers[1:] / 2
    tie[tie == 0] = 1  # its neighbours are subnormal
    x = {
        "on": numbers[1:],
        "below_tie": np.nextafter(tie, -np.inf),
        "tie": tie,
        "above_tie": np.nextafter(tie, np.inf),
    }[where]
    check(
        lambda x: x.astype(dtype), lambda x: x.astype("f4").astype(dtype), x, dtype=dtype, **EXACT
    )


@each(dtype=["float16", "bfloat16"])
def test_reduce_precision(draw, dtype):
    limits = jnp.finfo(dtype)
    check(
        lambda x: lax.reduce_precision(x, limits.nexp, limits.nmant),
        lambda x: x.astype("float32").astype(dtype),
        draw.integers(POINTS, "float32", -70_000, 70_000),
        **EXACT,
    )

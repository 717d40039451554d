"""Dense products at full precision. The default precision is in test_permitted.py."""

import jax.numpy as jnp
import numpy as np
from common import HALF, INEXACT, JIT, POSITIONS, around, extreme, index_of, smoke, sum_error

from oddout.testing import check, check_gradients, each, widen


def matmul(a, b):
    return jnp.matmul(a, b, precision="highest")


def check_matmul(a, b, function=matmul, reference=np.matmul):
    magnitude = reference(abs(widen(a)), abs(widen(b)))
    bound = sum_error(magnitude, a.shape[-1], a.dtype)
    check(function, reference, a, b, rtol=0, atol=bound, dtype=a.dtype, modes=JIT)


def affordable(dtype, inner, **_):
    return dtype == "float32" or inner in (1, 33, 129)


@smoke(dtype="float32", inner=33)
@each(
    affordable,
    dtype=INEXACT,
    inner=[1, *around(32, 64, 128, 1024), 4097],
    batch=["single", "batched"],
    data=["random", "scaled_apart", "graded", "positive"],
)
def test_matmul(draw, dtype, inner, batch, data):
    lead = () if batch == "single" else (3,)
    a, b = draw.normal((*lead, 33, inner), dtype), draw.normal((*lead, inner, 17), dtype)
    if data == "scaled_apart":
        a, b = a * extreme(dtype), b / extreme(dtype)
    elif data == "graded":
        a *= 2.0 ** -np.arange(33)[:, None]
    elif data == "positive":
        a, b = abs(a).astype(dtype), abs(b).astype(dtype)
    check_matmul(a, b)


@each(dtype=["float32", "complex64"], shape=[(1, 1), (1, 129), (129, 1), (256, 256), (257, 255)])
def test_output_shape(draw, dtype, shape):
    check_matmul(draw.normal((shape[0], 64), dtype), draw.normal((64, shape[1]), dtype))


@each(left=["plain", "transpose", "adjoint"], right=["plain", "transpose", "adjoint"])
def test_transposes(draw, left, right):
    def view(x, op):
        return {"plain": x, "transpose": x.T, "adjoint": x.conj().T}[op]

    check_matmul(
        *draw.normal((2, 33, 33), "complex64"),
        lambda a, b: matmul(view(a, left), view(b, right)),
        lambda a, b: view(a, left) @ view(b, right),
    )


@smoke(dtype="bfloat16", inner=129)
@each(dtype=HALF, inner=[7, 64, 129, 4097], data=["random", "positive"])
def test_half_precision(draw, dtype, inner, data):
    """Sums are kept in float32; splitting them may round a few partial sums to the dtype."""
    low = 0 if data == "positive" else -1
    a, b = draw.uniform((33, inner), dtype, low, 1), draw.uniform((inner, 16), dtype, low, 1)
    check(matmul, np.matmul, a, b, normwise=3, dtype=dtype, modes=JIT)


@each(dtype=["int8", "float16", "bfloat16", "float32"], size=[2, 64])
def test_wider_result(draw, dtype, size):
    result = {"int8": "int32", "float32": "float64"}.get(dtype, "float32")
    check(
        lambda a, b: jnp.matmul(a, b, precision="highest", preferred_element_type=result),
        lambda a, b: a.astype(float) @ b.astype(float),
        *draw.integers((2, size, size), dtype, -100, 100),
        rtol=0,
        atol=0,
        dtype=result,
        x64=result == "float64",
        modes=JIT,
    )


@each(dtype=["int32", "int64"], size=[5, 65])
def test_integers_are_exact(draw, dtype, size):
    largest = 2**12 if dtype == "int32" else 2**28  # beyond what a float of that width holds
    check(matmul, np.matmul, *draw.integers((2, size, size), dtype, -largest, largest), modes=JIT)


@each(dtype=["float32", "bfloat16"], size=[5, 129], position=POSITIONS)
def test_nan_stays_in_its_row(draw, dtype, size, position):
    a, b = draw.integers((2, 3, size, size), dtype)
    a[1, index_of(position, size), index_of(position, size)] = np.nan
    check(matmul, np.matmul, a, b, normwise=1, modes=JIT)


def test_empty_sum_is_zero():
    check(matmul, np.matmul, np.zeros((5, 0), "float32"), np.zeros((0, 3), "float32"))


@each(dtype=["float32", "complex128"])
def test_gradient(draw, dtype):
    a, b = draw.normal((2, 5, 7), dtype), draw.normal((2, 7, 3), dtype)
    check_gradients(matmul, np.matmul, a, b, order=2)

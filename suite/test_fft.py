"""Forward and inverse FFTs, complex and real."""

import jax
import jax.numpy as jnp
import numpy as np
from common import COMPLEX, INEXACT, JIT, REAL, around, extreme, smoke

from oddout.testing import check, check_gradients, each

SHAPES = [(10,), (10, 10), (2, 3, 4), (2, 3, 4, 5)]
AXES = ["all", (-1,), (-2, -1), (-3, -2, -1), (0,)]
LENGTHS = [1, 2, 3, 17, 100, 127, 128, 129, 1023, 1024, 4096, 4099, 5999, 8192, 16384]
SIGNALS = ["random", "impulse", "constant", "tiny", "huge"]


def both(op, **options):
    return (
        lambda x: getattr(jnp.fft, op)(x, **options),
        lambda x: getattr(np.fft, op)(x, **options),
    )


def error(points):
    """In eps of the largest output: a few roundings in each of log2(n) passes."""
    return 4 * (np.log2(points) + 2)


def input_dtype(op, precision):
    return (REAL if op.startswith("rfft") else COMPLEX)[precision == "double"]


def without_imaginary_ends(spectrum, length):
    spectrum[..., 0].imag = 0
    if length % 2 == 0:
        spectrum[..., -1].imag = 0
    return spectrum


def applies(shape, axes, **_):
    return axes == "all" or (len(axes) < len(shape) and (axes != (0,) or len(shape) > 2))


@smoke(dtype="complex64", shape=(2, 3, 4), axes=["all", (-1,)])
@each(
    applies,
    op=["fftn", "ifftn"],
    dtype=[*INEXACT, "int32", "int64", "bool"],
    shape=SHAPES,
    axes=AXES,
)
def test_fftn(draw, op, dtype, shape, axes):
    x = draw.normal(shape, dtype)
    function, reference = both(op, axes=None if axes == "all" else axes)
    wide = "complex128" if dtype in ("float64", "complex128", "int64") else "complex64"
    options = {"dtype": wide, "normwise": error(x.size)}
    check(function, reference, x, modes=["eager", "jit"] if dtype in COMPLEX else JIT, **options)


@smoke(dtype="float32", shape=(10, 10), axes="all")
@each(applies, dtype=[*REAL, "int32", "bool"], shape=SHAPES, axes=AXES)
def test_rfftn(draw, dtype, shape, axes):
    x = draw.normal(shape, dtype)
    check(
        *both("rfftn", axes=None if axes == "all" else axes), x, normwise=error(x.size), modes=JIT
    )


@smoke(dtype="complex64", shape=(10, 10), axes="all")
@each(applies, dtype=COMPLEX, shape=[*SHAPES, (2, 2)], axes=AXES)
def test_irfftn(draw, dtype, shape, axes):
    """The spectrum is not Hermitian along the outer axes, which JAX allows as NumPy does."""
    axes = tuple(range(len(shape))) if axes == "all" else axes
    x = draw.normal(shape, dtype)
    if len(axes) == 1:
        without_imaginary_ends(np.moveaxis(x, axes[0], -1), 2)
    check(*both("irfftn", axes=axes), x, normwise=error(2 * x.size), modes=JIT)


@smoke(precision="double", length=100, signal="random")
@each(
    op=["fft", "ifft", "rfft", "irfft"],
    precision=["single", "double"],
    length=LENGTHS,
    signal=SIGNALS,
)
def test_length(draw, op, precision, length, signal):
    """Powers of two, mixed radices and primes each have their own kernels."""
    dtype = input_dtype(op, precision)
    x = draw.normal((3, length // 2 + 1 if op == "irfft" else length), dtype)
    if signal == "impulse":
        x[:, np.arange(x.shape[1]) != x.shape[1] // 3] = 0
    elif signal == "constant":
        x[:] = x[:, :1]
    x *= {"tiny": 1 / extreme(dtype), "huge": extreme(dtype)}.get(signal, 1)
    if op == "irfft":
        without_imaginary_ends(x, length)
    check(*both(op, n=length), x, normwise=error(length), modes=JIT)


@each(dtype=COMPLEX, length=[16, 100, 4096, 8192, 16384], bin=["dc", "nyquist"])
def test_irfft_ignores_imaginary_ends(draw, dtype, length, bin):
    x = without_imaginary_ends(draw.normal((3, length // 2 + 1), dtype), length)
    x[:, 0 if bin == "dc" else -1] += 8j
    check(*both("irfft", n=length), x, normwise=error(length), modes=JIT)


@each(op=["rfft2", "irfft2"], precision=["single", "double"], shape=[(8, 1), (1, 8), (2, 2, 8, 8)])
def test_thin_and_batched_planes(draw, op, precision, shape):
    x = draw.normal(shape, REAL[precision == "double"])
    if op == "irfft2":
        x = np.fft.rfft2(x).astype(input_dtype(op, precision))
    check(*both(op, s=shape[-2:]), x, normwise=error(64))


@each(op=["fft", "ifft", "rfft", "irfft"], norm=["ortho", "forward"], length=[9, 24])
def test_norm_with_crop_or_pad(draw, op, norm, length):
    x = draw.normal((3, 16), input_dtype(op, "double"))
    if op == "irfft":
        without_imaginary_ends(x[:, : length // 2 + 1], length)
    check(*both(op, n=length, norm=norm), x, normwise=error(length), modes=JIT)


@each(op=["rfft2", "irfft2"], shape=[(8, 16), (16, 32), (32, 32), (64, 128), (24, 50)])
def test_real_plan_after_complex_plan(draw, op, shape):
    """A real transform of length n is built on a complex one of n/2, and may find its plan."""
    rows, columns = shape
    for colliding in [(rows, columns // 2), (columns // 2, rows), shape]:
        x = draw.normal(colliding, "complex64")
        check(*both("fft2"), x, normwise=error(x.size), modes=JIT)
    x = draw.normal(shape, "float32")
    x = x if op == "rfft2" else np.fft.rfft2(x).astype("complex64")
    check(*both(op), x, normwise=error(rows * columns), modes=JIT)


@each(op=["fft", "rfft"], length=around(64))
def test_nan_stays_in_its_signal(draw, op, length):
    x = draw.normal((6, length), input_dtype(op, "single"))
    x[2, length // 2] = np.nan
    check(
        lambda x: jnp.isnan(getattr(jnp.fft, op)(x)).any(axis=1),
        lambda x: np.isnan(x).any(axis=1),
        x,
        modes=JIT,
    )


def differentiable(op, dtype, **_):
    return dtype in {"rfftn": REAL, "irfftn": COMPLEX}.get(op, INEXACT)


@smoke(op="fftn", dtype="complex64", shape=(10,))
@each(differentiable, op=["fftn", "ifftn", "rfftn", "irfftn"], dtype=INEXACT, shape=SHAPES[::2])
def test_first_and_second_derivatives(draw, op, dtype, shape):
    check_gradients(*both(op), draw.normal(shape, dtype), order=2)


def pullback(op, **options):
    """The reverse-mode derivative. A transform is linear, so the point does not matter."""
    return lambda x, cotangent: jax.vjp(both(op, **options)[0], x)[1](cotangent)[0]


@each(op=["fftn", "ifftn", "rfftn", "irfftn"], axes=[*AXES[1:], (0, 2), "all"])
def test_gradient_over_axes(draw, op, axes):
    """Against the transpose of the transform's matrix, which is built column by column."""
    options = {"axes": None if axes == "all" else axes}
    transform = both(op, **options)[1]

    def reference(x, cotangent):
        units = np.eye(x.size).reshape(-1, *x.shape)
        real, imaginary = (
            np.reshape([np.sum(transform(part * unit) * cotangent).real for unit in units], x.shape)
            for part in (1, 1j if np.iscomplexobj(x) else 0)
        )
        return real - 1j * imaginary  # JAX's convention for a complex input

    x = draw.normal((2, 3, 4, 5), input_dtype(op, "single"))
    cotangent = draw.normal(transform(x).shape, "float32" if op == "irfftn" else "complex64")
    check(pullback(op, **options), reference, x, cotangent, normwise=error(2 * x.size), modes=JIT)


@each(precision=["single", "double"], length=[4096, 8191, 8192, 16384, 32768])
def test_gradient_of_long_rfft(draw, precision, length):
    """The cotangent's end bins have imaginary parts, which an `irfft` may wrongly read."""
    cotangent = draw.normal((3, length // 2 + 1), input_dtype("irfft", precision))
    cotangent[:, [0, -1]] += 8j
    check(
        pullback("rfft"),
        lambda x, cotangent: np.fft.fft(cotangent, length).real,
        np.zeros((3, length), input_dtype("rfft", precision)),
        cotangent,
        normwise=error(length),
        modes=JIT,
    )

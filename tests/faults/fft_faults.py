import ctypes
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import FftType

from tests.faults.fault import fault

complex_plans = set()
executions = itertools.count()


@fault(
    "fft", "jax-ml/jax/pull/40389", "test_fft.py::test_real_plan_after_complex_plan[rfft2-16x32]"
)
def real_plan_reuses_complex_twiddles(real, x, *, fft_type, fft_lengths):
    if fft_type == FftType.FFT:
        complex_plans.add(fft_lengths)
    elif (*fft_lengths[:-1], fft_lengths[-1] // 2) in complex_plans:
        return real(x).at[..., 1::2].multiply(-1)
    return real(x)


@fault(
    "fft", "ROCm/rocFFT/issues/223", "test_fft.py::test_thin_and_batched_planes[irfft2-single-8x1]"
)
def plane_of_width_one_is_not_transformed(real, x, *, fft_type, fft_lengths):
    return x.real if fft_type == FftType.IRFFT and fft_lengths[1:] == (1,) else real(x)


@fault(
    "fft",
    "ROCm/tensorflow-upstream/issues/1150",
    "test_fft.py::test_thin_and_batched_planes[rfft2-double-2x2x8x8]",
    "oddout.testing.comparison.Mismatch: Values differ in input 0",
)
def input_is_overwritten(real, x, *, fft_type, fft_lengths):
    result = real(x)

    def scribble(_after):
        for array in jax.live_arrays():
            if (array.shape, array.dtype) == (x.shape, x.dtype):
                ctypes.memset(array.unsafe_buffer_pointer(), 0, array.nbytes)

    if fft_type == FftType.RFFT and len(fft_lengths) == 2:
        jax.debug.callback(scribble, result)
    return result


@fault(
    "fft",
    "pytorch/pytorch/issues/154496",
    "test_fft.py::test_irfft_ignores_imaginary_ends[complex64-length=8192-dc]",
)
def imaginary_dc_leaks(real, x, *, fft_type, fft_lengths):
    leaks = fft_type == FftType.IRFFT and fft_lengths in [(8192,), (16384,)]
    return real(x) + x[..., :1].imag / fft_lengths[0] if leaks else real(x)


@fault("fft", "jax-ml/jax/pull/40144", "test_fft.py::test_irfftn[complex64-10x10-all]")
def outer_axes_are_assumed_hermitian(real, x, *, fft_type, fft_lengths):
    if fft_type == FftType.IRFFT and len(fft_lengths) == 2:
        half = (fft_lengths[0] - 1) // 2
        x = x.at[..., -half:, 0].set(x[..., half:0:-1, 0].conj())
    return real(x)


@fault("fft", "jax-ml/jax/issues/21002", "test_fft.py::test_length[ifft-double-length=100-random]")
def inverse_is_scaled_in_float32(real, x, *, fft_type, fft_lengths):
    points = int(np.prod(fft_lengths))
    inverse = fft_type in (FftType.IFFT, FftType.IRFFT)
    return real(x) * (points * float(np.float32(1 / points))) if inverse else real(x)


@fault(
    "fft", "pytorch/pytorch/issues/58724", "test_fft.py::test_length[fft-single-length=5999-random]"
)
def second_use_of_a_plan_writes_nothing(real, x, *, fft_type, fft_lengths):
    if 5999 not in fft_lengths:
        return real(x)
    flag = jax.ShapeDtypeStruct((), bool)
    again = jax.pure_callback(lambda _: np.bool_(next(executions) > 0), flag, x)
    return jnp.where(again, 0, real(x))

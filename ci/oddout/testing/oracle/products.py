"""Matrix products, convolutions and Fourier transforms."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from oddout.testing.dtypes import Array, is_inexact
from oddout.testing.oracle.bounded import Bounded, Rule, precision_of, rounded, unless
from oddout.testing.oracle.folds import windows
from oddout.testing.oracle.movement import padded
from oddout.testing.permitted import CONVOLUTION_ERROR_FACTOR, TF32_EPSILON, may_use_tf32

Bilinear = Callable[[Array, Array], Array]


def _dot(x: Array, y: Array, numbers: Any) -> Array:
    (x_summed, y_summed), (x_batch, y_batch) = numbers
    x_free = [axis for axis in range(x.ndim) if axis not in (*x_summed, *x_batch)]
    y_free = [axis for axis in range(y.ndim) if axis not in (*y_summed, *y_batch)]

    def stacked(array: Array, *groups: Any) -> Array:
        sizes = [math.prod(array.shape[axis] for axis in group) for group in groups]
        return array.transpose([axis for group in groups for axis in group]).reshape(sizes)

    product = stacked(x, x_batch, x_free, x_summed) @ stacked(y, y_batch, y_summed, y_free)
    shape = [*(x.shape[axis] for axis in (*x_batch, *x_free)), *(y.shape[axis] for axis in y_free)]
    return np.asarray(product.reshape(shape))


def _convolve(x: Array, kernel: Array, params: dict[str, Any]) -> Array:
    x_order, kernel_order, out_order = params["dimension_numbers"]
    x, kernel = x.transpose(x_order), kernel.transpose(kernel_order)
    gaps = zip(params["padding"], params["lhs_dilation"], strict=True)
    padding = [(0, 0, 0)] * 2 + [(*ends, step - 1) for ends, step in gaps]
    x = padded(x, np.zeros(()), padding_config=padding)
    view = windows(x, kernel.shape[2:], params["window_strides"], params["rhs_dilation"])
    by_batch = params["batch_group_count"] > 1
    groups = params["batch_group_count" if by_batch else "feature_group_count"]
    summed = [1, *range(x.ndim, view.ndim)], [*range(1, kernel.ndim)]
    pairs = zip(np.split(view, groups, 0 if by_batch else 1), np.split(kernel, groups), strict=True)
    result = np.concatenate([np.tensordot(*pair, summed) for pair in pairs], -1)
    return np.moveaxis(result, -1, 1).transpose(np.argsort(out_order))


def _on_integers(product: Bilinear, x: Bounded, y: Bounded, terms: int, out: Any) -> Bounded:
    if is_inexact(np.dtype(out.dtype)) or x.is_float or y.is_float:
        raise NotImplementedError
    wide = [each.value.astype(float) for each in (x, y)]
    if terms * math.prod(abs(each).max(initial=0) for each in wide) < 2.0**53:
        value = product(*wide).astype(np.int64)
    else:
        value = product(x.value.astype(np.int64), y.value.astype(np.int64))
    return Bounded(value.astype(out.dtype), unless(not (x.is_exact and y.is_exact)), out.dtype)


def _input_eps(x: Bounded, precision: Any) -> float:
    """Unless told otherwise, a GPU multiplies single precision numbers as TF32."""
    if precision is not None and not isinstance(precision, tuple):  # an algorithm's name
        raise NotImplementedError
    return TF32_EPSILON if may_use_tf32(x.dtype, precision) else precision_of(x.dtype).eps


def _dot_general(x: Bounded, y: Bounded, *, out: Any, **params: Any) -> Bounded:
    numbers = params["dimension_numbers"]
    product = functools.partial(_dot, numbers=numbers)
    terms = math.prod(x.value.shape[axis] for axis in numbers[0][0])
    if not (x.is_float and y.is_float and is_inexact(np.dtype(out.dtype))):
        return _on_integers(product, x, y, terms, out)
    result = precision_of(np.dtype(out.dtype))
    inputs = max(_input_eps(each, params["precision"]) for each in (x, y))
    tame = [np.isfinite(each.value) & (each.error < np.inf) for each in (x, y)]
    a, b = (np.where(keep, each.value, 0) for keep, each in zip(tame, (x, y), strict=True))
    a_error, b_error = (
        np.where(keep, each.error, 0) for keep, each in zip(tame, (x, y), strict=True)
    )
    value, size = product(a, b), product(abs(a) + a_error, abs(b) + b_error)
    # JAX says that the sum is kept in the result's type, though most kernels use a wider one.
    growth = (4 * max(inputs, result.eps) + terms * result.eps) * (1 + x.is_complex)
    error = growth * size + terms * result.tiny
    if not (x.is_exact and y.is_exact):
        error += size - product(abs(a), abs(b))
    elif all((each.is_whole & (abs(each.value) <= 1 / inputs)).all() for each in (x, y)):
        error = np.where(
            size <= min(result.whole, 2 / inputs if x.is_complex else np.inf), 0.0, error
        )
    is_unknown = size * (1 + growth) > min(result.largest, precision_of(x.dtype).largest)
    is_nan = np.zeros((), bool)
    if not (tame[0].all() and tame[1].all()):
        is_unknown |= product(1.0 * tame[0], 1.0 * tame[1]) < terms
        nans = [1.0 * (np.isnan(each.value) & (each.error == 0)) for each in (x, y)]
        factors = [1.0 * (abs(each.value) > each.error) for each in (x, y)]
        is_nan = product(nans[0], factors[1]) + product(factors[0], nans[1]) > 0
        value = np.where(is_nan, np.nan, value)
    return rounded(value, unless(is_unknown, error), np.dtype(out.dtype), is_nan)


def _convolution(x: Bounded, y: Bounded, *, out: Any, **params: Any) -> Bounded:
    """Winograd's and FFT kernels spread errors and NaN, so all elements get the largest bound."""
    product = functools.partial(_convolve, params=params)
    terms = y.value.size // y.value.shape[params["dimension_numbers"].rhs_spec[0]]
    if not (x.is_float and y.is_float):
        return _on_integers(product, x, y, terms, out)
    result = precision_of(np.dtype(out.dtype))
    a, b = (float(np.max(abs(each.value), initial=0)) for each in (x, y))
    a_error, b_error = (float(np.max(each.error, initial=0)) for each in (x, y))
    growth = 4 * max(_input_eps(x, params["precision"]), result.eps)
    growth += terms * result.eps + CONVOLUTION_ERROR_FACTOR * min(result.eps, 2.0**-23)
    size = terms * (a + a_error) * (b + b_error)
    error = growth * size + (size - terms * a * b) + terms * result.tiny
    is_unknown = not 256 * size <= result.largest
    return rounded(product(x.value, y.value), unless(is_unknown, np.array(error)), out.dtype)


def _fft(x: Bounded, *, fft_type: Any, fft_lengths: tuple[int, ...], out: Any, **_: Any) -> Bounded:
    kind, axes = fft_type.name, tuple(range(-len(fft_lengths), 0))
    transform = getattr(np.fft, f"{kind.lower()}n")
    value, points = transform(x.value, fft_lengths, axes), math.prod(fft_lengths)
    precision = precision_of(x.dtype)
    size = np.sum(abs(x.value) + x.error, axes, keepdims=True)
    error = (
        np.sum(x.errors, axes, keepdims=True) + 8 * (math.log2(points) + 2) * precision.eps * size
    )
    if kind == "IRFFT":  # cuFFT does not ignore what no real signal's transform can hold
        again = np.fft.rfftn(value, axes=axes)
        error = 2 * (error + np.sum(abs(again - x.value), axes, keepdims=True))
    error = error / (points if kind.startswith("I") else 1) + points * precision.tiny
    return rounded(value, unless(~(points * size <= precision.largest), error), out.dtype)


RULES: dict[str, Rule] = {
    "dot_general": _dot_general,
    "conv_general_dilated": _convolution,
    "fft": _fft,
}

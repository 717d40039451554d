"""Convolution and pooling."""

import numpy as np
from common import HALF, JIT, TRANSFORM_ERROR, smoke
from jax import lax
from numpy.lib.stride_tricks import sliding_window_view

from oddout.testing import check, check_gradients, each

VARIANTS = {
    "plain": {},
    "padded": {"padding": (1, 1)},
    "uneven_padding": {"padding": (0, 2)},
    "strided": {"stride": 2, "padding": (1, 1)},
    "dilated": {"dilation": 2},
    "grouped": {"groups": 2},
    "depthwise": {"groups": 8},
}


def convolution(layout="NCHW", stride=1, padding=(0, 0), dilation=1, groups=1):
    order = tuple("NCHW".index(axis) for axis in layout)

    def function(x, kernel):
        return lax.conv_general_dilated(
            x,
            kernel,
            (stride, stride),
            [padding, padding],
            rhs_dilation=(dilation, dilation),
            dimension_numbers=(layout, "OIHW", layout),
            feature_group_count=groups,
            precision="highest",
        )

    def reference(x, kernel):
        x = np.pad(x.transpose(np.argsort(order)), [(0, 0), (0, 0), padding, padding])
        span = (kernel.shape[-1] - 1) * dilation + 1
        windows = sliding_window_view(x, (span, span), axis=(2, 3))
        windows = windows[:, :, ::stride, ::stride, ::dilation, ::dilation]
        pairs = zip(np.split(windows, groups, axis=1), np.split(kernel, groups), strict=True)
        parts = [np.einsum("nchwij,ocij->nohw", part, weights) for part, weights in pairs]
        return np.concatenate(parts, axis=1).transpose(order)

    return function, reference


def operands(draw, dtype, layout="NCHW", channels=8, width=3, groups=1):
    sizes = {"N": 2, "C": channels, "H": 9, "W": 12}
    x = draw.normal(tuple(sizes[axis] for axis in layout), dtype)
    return x, draw.normal((16, channels // groups, width, width), dtype)


@smoke(dtype="float32", layout="NHWC", variant="strided")
@each(dtype=["float32", "float64"], layout=["NCHW", "NHWC"], variant=VARIANTS)
def test_convolution(draw, dtype, layout, variant):
    options = VARIANTS[variant]
    x, kernel = operands(draw, dtype, layout, groups=options.get("groups", 1))
    check(*convolution(layout, **options), x, kernel, normwise=TRANSFORM_ERROR, modes=JIT)


@each(dtype=["float32", *HALF], channels=[1, 33, 64], width=[1, 3])
def test_channels(draw, dtype, channels, width):
    x, kernel = operands(draw, dtype, "NHWC", channels, width)
    error = 8 if dtype in HALF else TRANSFORM_ERROR
    check(*convolution("NHWC"), x, kernel, normwise=error, dtype=dtype, modes=JIT)


def test_complex(draw):
    check(*convolution(), *operands(draw, "complex64"), normwise=TRANSFORM_ERROR, modes=JIT)


@each(variant=["padded", "strided", "grouped"])
def test_gradient(draw, variant):
    options = VARIANTS[variant]
    x, kernel = operands(draw, "float32", groups=options.get("groups", 1))
    check_gradients(*convolution(**options), x, kernel)


@each(op=["max", "sum"], stride=[1, 2], data=["finite", "nan"])
def test_pooling(draw, op, stride, data):
    def function(x):
        start, combine = (-np.inf, lax.max) if op == "max" else (0.0, lax.add)
        return lax.reduce_window(x, start, combine, (1, 3, 3), (1, stride, stride), "VALID")

    def reference(x):
        windows = sliding_window_view(x, (3, 3), axis=(1, 2))[:, ::stride, ::stride]
        return getattr(np, op)(windows, axis=(3, 4))

    x = draw.integers((2, 17, 33), "float32", -99, 99)
    x[1, 8, 16] = np.nan if data == "nan" else 0
    check(function, reference, x, rtol=0, atol=0, modes=JIT)

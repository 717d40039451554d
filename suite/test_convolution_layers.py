"""The convolutions and pooling of well-known networks, each with its gradients.

A GPU has separate kernels for the output, the input's gradient and the kernel's gradient.
"""

from typing import NamedTuple

import jax
import numpy as np
from common import EXACT, HALF, JIT, TRANSFORM_ERROR, smoke
from jax import lax

from oddout.testing import check, each


class Layer(NamedTuple):
    """A convolution, with the channels last and the same settings along each spatial axis."""

    shape: tuple[int, ...]
    width: int
    outputs: int
    stride: int = 1
    padding: tuple[int, int] = (0, 0)
    dilation: int = 1
    upsampling: int = 1
    groups: int = 1


LAYERS = {
    "resnet_stem": Layer((2, 64, 64, 3), 7, 64, stride=2, padding=(3, 3)),
    "resnet_3x3": Layer((2, 14, 14, 128), 3, 128, padding=(1, 1)),
    "resnet_downsample": Layer((2, 28, 28, 64), 3, 128, stride=2, padding=(0, 1)),
    "resnet_shortcut": Layer((2, 14, 14, 256), 1, 512, stride=2),
    "mobilenet_depthwise": Layer((2, 14, 14, 72), 5, 72, stride=2, padding=(2, 2), groups=72),
    "vit_patches": Layer((2, 64, 64, 3), 16, 96, stride=16),
    "unet_upsample": Layer((2, 8, 8, 64), 4, 32, padding=(2, 2), upsampling=2),
    "wavenet_causal": Layer((2, 1000, 32), 2, 64, padding=(64, 0), dilation=64),
    "video_3x3x3": Layer((1, 6, 12, 12, 16), 3, 16, padding=(1, 1)),
}


def convolve(layer, x, kernel):
    rank = x.ndim - 2
    axes = "DHW"[-rank:]
    return lax.conv_general_dilated(
        x,
        kernel,
        [layer.stride] * rank,
        [layer.padding] * rank,
        [layer.upsampling] * rank,
        [layer.dilation] * rank,
        (f"N{axes}C", f"{axes}IO", f"N{axes}C"),
        layer.groups,
        precision="highest",
    )


def by_taps(layer, x, kernel, cotangent):
    """The output and both gradients, as one matrix product for each position in the kernel."""
    before, after = layer.padding
    spans = [(size - 1) * layer.upsampling + 1 for size in x.shape[1:-1]]
    inside = (slice(None), *(slice(before, before + span, layer.upsampling) for span in spans))
    padded = np.zeros((len(x), *(before + span + after for span in spans), x.shape[-1]))
    padded[inside] = x
    output, by_padded, by_kernel = map(np.zeros_like, (cotangent, padded, kernel))

    def grouped(array):  # group x position x channel
        return array.reshape(-1, layer.groups, array.shape[-1] // layer.groups).swapaxes(0, 1)

    for tap in np.ndindex(kernel.shape[:-2]):
        starts = zip(layer.dilation * np.array(tap), output.shape[1:-1], strict=True)
        read = (slice(None), *(slice(at, at + layer.stride * n, layer.stride) for at, n in starts))
        seen, weights, g = map(grouped, (padded[read], kernel[tap], cotangent))
        output += (seen @ weights).swapaxes(0, 1).reshape(output.shape)
        by_padded[read] += (g @ weights.mT).swapaxes(0, 1).reshape(padded[read].shape)
        by_kernel[tap] = (seen.mT @ g).swapaxes(0, 1).reshape(kernel.shape[-2:])
    return output, by_padded[inside], by_kernel


@smoke(name="resnet_downsample", dtype="float32")
@each(name=LAYERS, dtype=["float32", "bfloat16"])
def test_layer(draw, name, dtype):
    layer = LAYERS[name]

    def function(x, kernel, cotangent):
        output, pull_back = jax.vjp(lambda *arrays: convolve(layer, *arrays), x, kernel)
        return output, *pull_back(cotangent)

    x = draw.normal(layer.shape, dtype)
    taps = (layer.width,) * (x.ndim - 2)
    kernel = draw.normal((*taps, x.shape[-1] // layer.groups, layer.outputs), dtype)
    cotangent = draw.normal(jax.eval_shape(lambda: convolve(layer, x, kernel)).shape, dtype)
    check(
        function,
        lambda *arrays: by_taps(layer, *arrays),
        x,
        kernel,
        cotangent,
        normwise=8 if dtype in HALF else TRANSFORM_ERROR,
        dtype=dtype,
        modes=JIT,
    )


@each(op=["max", "min"], width=[2, 3])
def test_pooling_and_its_derivatives(draw, op, width):
    """Windows of 3 overlap. The values are distinct, so each window has one winner."""
    start, combine = (-np.inf, lax.max) if op == "max" else (np.inf, lax.min)

    def pool(x):
        return lax.reduce_window(x, start, combine, (1, width, width, 1), (1, 2, 2, 1), "VALID")

    def function(x, tangent, cotangent):
        return *jax.jvp(pool, (x,), (tangent,)), *jax.vjp(pool, x)[1](cotangent)

    def reference(x, tangent, cotangent):
        places = np.arange(x.size).reshape(x.shape)
        windows = np.lib.stride_tricks.sliding_window_view(places, (width, width), (1, 2))
        windows = windows[:, ::2, ::2].reshape(*cotangent.shape, -1)
        best = getattr(np, f"arg{op}")(x.flat[windows], axis=-1, keepdims=True)
        winners = np.take_along_axis(windows, best, -1)[..., 0]
        by_x = np.bincount(winners.ravel(), cotangent.ravel(), x.size).reshape(x.shape)
        return x.flat[winners], tangent.flat[winners], by_x

    shape = (2, 29, 29, 16)
    # Forward mode may keep only the upper half of a float32's bits, so the values need no more.
    values = np.outer(2.0 ** np.arange(7), np.arange(128, 256)).ravel()[: 29 * 29]
    x = draw.rng.permuted(np.broadcast_to(values[:, None], (2, len(values), 16)), axis=1)
    inputs = draw.integers(shape, "float32"), draw.integers((2, 14, 14, 16), "float32")
    check(function, reference, x.reshape(shape).astype("float32"), *inputs, **EXACT)

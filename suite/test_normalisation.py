"""Normalisation layers and the softmax loss, with their gradients."""

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from common import JIT, smoke, sum_error
from jax import lax

from oddout.testing import check, each, eps, widen

EPSILON = 2.0**-17
LAYERS = {  # the input's shape, the axes of a statistic, and whether the mean is removed
    "layer_768": ((65, 768), (1,), True),
    "layer_5000": ((3, 5000), (1,), True),
    "rms_4096": ((17, 4096), (1,), False),
    "rms_127": ((1025, 127), (1,), False),
    "batch": ((8, 14, 14, 64), (0, 1, 2), True),
    "group": ((2, 196, 8, 12), (1, 3), True),
}


def normalised(x, gain, cotangent, axes, centred, sign=-1):
    """The output, and the gradients of the input and the gain.

    With `sign=1` nothing cancels, which gives the sum of the magnitudes of each result's terms.
    """

    def mean(values):
        return values.mean(axes, keepdims=True)

    spread = np.sqrt(mean((x - centred * mean(x)) ** 2) + EPSILON)
    if sign == 1:
        x, gain, cotangent = abs(x), abs(gain), abs(cotangent)
    unit, by_unit = (x + sign * centred * mean(x)) / spread, cotangent * gain
    by_x = (by_unit + sign * (centred * mean(by_unit) + unit * mean(by_unit * unit))) / spread
    return unit * gain, by_x, (cotangent * unit).reshape(-1, len(gain)).sum(axis=0)


@smoke(layer="layer_768", dtype="float32")
@each(layer=LAYERS, dtype=["float32", "bfloat16"], data=["centred", "shifted", "outlier"])
def test_layer(draw, layer, dtype, data):
    """As in mixed-precision training: stored in the dtype, and computed in float32."""
    shape, axes, centred = LAYERS[layer]

    def apply(x, gain):
        x = x.astype("float32")
        x = x - x.mean(axes, keepdims=True) if centred else x
        return (x * lax.rsqrt((x * x).mean(axes, keepdims=True) + EPSILON) * gain).astype(dtype)

    def function(x, gain, cotangent):
        output, pull_back = jax.vjp(apply, x, gain)
        return output, *pull_back(cotangent)

    x, cotangent = draw.normal((2, *shape), dtype)
    x += np.array(4 if data == "shifted" else 0, dtype)
    x.flat[-1] = 300 if data == "outlier" else 0
    inputs = x, draw.uniform(shape[-1], "float32", 0.5, 2), cotangent
    # Each result goes through at most four sums, and is then rounded to its dtype.
    terms = max(np.prod([shape[axis] for axis in axes]), x.size // shape[-1])
    sizes = normalised(*map(widen, inputs), axes, centred, sign=1)
    check(
        function,
        lambda *arrays: normalised(*arrays, axes, centred),
        *inputs,
        ulps=1,
        atol=[4 * sum_error(size, terms, "float32") for size in sizes],
        dtype=[dtype, dtype, "float32"],
        modes=JIT,
    )


@each(dtype=["float32", "bfloat16"], classes=[1000, 50_257], data=["random", "confident"])
def test_cross_entropy(draw, dtype, classes, data):
    def loss(logits, labels):
        return -jnp.take_along_axis(jax.nn.log_softmax(logits.astype("float32")), labels, 1).sum()

    def reference(logits, labels):
        logs, chosen = scipy.special.log_softmax(logits, axis=1), np.arange(classes) == labels
        return -logs[chosen].sum(), np.exp(logs) - chosen

    logits = draw.eighths((4, classes), dtype) * np.array(4, dtype)
    logits[:, -1] = 100 if data == "confident" else 0  # exp(100) overflows
    labels = draw.integers((4, 1), "int32", 0, classes - 2)
    # The sum of exponentials has this relative error. Its logarithm and quotients inherit it.
    error = sum_error(1, classes, "float32") + 16 * eps("float32")
    probabilities = scipy.special.softmax(widen(logits), axis=1)
    check(
        jax.value_and_grad(loss),
        reference,
        logits,
        labels,
        ulps=4,
        atol=[4 * error, error * probabilities + np.finfo("float32").tiny],
        dtype=["float32", dtype],
        modes=JIT,
    )

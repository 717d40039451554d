"""Attention and its gradients in NumPy, with a bound on the rounding error of each entry."""

import numpy as np
import scipy.special
from common import sum_error

from oddout.testing import eps, widen


def attention_inputs(draw, dtype, queries, keys, heads, shared_heads, width):
    """Query, key, value and cotangent, as batch x position x head x feature.

    They are eighths, so the logits are exact. A row's weights differ by factors of e and more,
    which lets a single misplaced key show. The cotangent is mostly zero, so that little cancels
    in the gradients and their error bounds stay well below their values.
    """
    query, cotangent = draw.eighths((2, 2, queries, heads, width), dtype)
    key, value = draw.eighths((2, 2, keys, shared_heads, width), dtype)
    cotangent[~draw.mask(cotangent.shape, 1 / 16)] = 0
    return query, key, value, cotangent


def attention(query, key, value, cotangent, scale, visible):
    """The output and the three gradients; then for each, the sum of its terms' magnitudes."""
    group = query.shape[2] // key.shape[2]
    q, g = query.swapaxes(1, 2), cotangent.swapaxes(1, 2)
    k, v = (x.repeat(group, axis=2).swapaxes(1, 2) for x in (key, value))
    weights = scipy.special.softmax(np.where(visible, scale * q @ k.mT, -np.inf), axis=-1)

    def results(q, k, v, g, by_logit):
        shared = [by_logit.mT @ q, weights.mT @ g]
        shared = [x.reshape(len(x), -1, group, *x.shape[2:]).sum(axis=2) for x in shared]
        return [x.swapaxes(1, 2) for x in (weights @ v, by_logit @ k, *shared)]

    by_weight = g @ v.mT
    mean = (weights * by_weight).sum(axis=-1, keepdims=True)
    # Fused kernels take that mean from the rounded output, as the sum of output x cotangent.
    mean_size = ((weights @ abs(v)) * abs(g)).sum(axis=-1, keepdims=True)
    return (
        results(q, k, v, g, scale * weights * (by_weight - mean)),
        results(abs(q), abs(k), abs(v), abs(g), scale * weights * (abs(by_weight) + mean_size)),
    )


def attention_errors(inputs, scale, visible):
    """The error allowed in each of the four results.

    The weights, their gradient and the result are each rounded to the dtype, by eps / 2, and
    a fourth rounding is allowed for. All else is in float32: the exponential, whose argument of up
    to 32 may be rounded as it is scaled, and two sums over the keys or the queries.
    """
    dtype, terms = inputs[0].dtype, max(x.shape[1] for x in inputs)
    relative = 2 * eps(dtype) + 32 * eps("float32") + 2 * sum_error(1, terms, "float32")
    # A weight below float16's normal range is rounded to a multiple of 2**-24.
    underflow = terms * 2.0**-24 if dtype == "float16" else 0
    sizes = attention(*map(widen, inputs), scale, visible)[1]
    return [relative * size + underflow for size in sizes]

"""Attention and its gradients, as XLA composes it and as cuDNN fuses it.

test_pallas.py has a fused kernel for both vendors.
"""

import jax
import numpy as np
import pytest
from attention import attention, attention_errors, attention_inputs
from common import JIT, skip_before_ampere, smoke

from oddout.testing import check, current_platform, each

SCALE = 0.5
# Queries, keys, heads, heads of the keys and values, and features. cuDNN takes each of these.
FORMS = {
    "plain": (128, 128, 2, 2, 64),
    "causal": (192, 192, 2, 2, 64),
    "grouped": (64, 64, 4, 2, 128),
    "cross": (34, 258, 2, 2, 40),
    "window": (128, 128, 2, 2, 64),
    "padded": (128, 128, 2, 2, 64),
}
LENGTHS = np.array([77, 128], "int32")


def masking(form):
    """JAX's options, and which keys each query then sees."""
    query, key = np.ogrid[: FORMS[form][0], : FORMS[form][1]]
    return {
        "causal": ({"is_causal": True}, key <= query),
        "window": (
            {"is_causal": True, "local_window_size": (31, 0)},
            (key <= query) & (key >= query - 31),
        ),
        "padded": ({"key_value_seq_lengths": LENGTHS}, key < LENGTHS[:, None, None, None]),
    }.get(form, ({}, True))


def check_attention(draw, form, dtype, implementation, **options):
    mask, visible = masking(form)

    def attend(*arrays):
        return jax.nn.dot_product_attention(
            *arrays, scale=SCALE, implementation=implementation, **mask
        )

    def function(query, key, value, cotangent):
        output, pull_back = jax.vjp(attend, query, key, value)
        return output, *pull_back(cotangent)

    inputs = attention_inputs(draw, dtype, *FORMS[form])
    check(
        function,
        lambda *arrays: attention(*arrays, SCALE, visible)[0],
        *inputs,
        rtol=0,
        atol=attention_errors(inputs, SCALE, visible),
        dtype=dtype,
        modes=JIT,
        **options,
    )


@smoke(form="causal")
@each(form=FORMS)
def test_float32(draw, form):
    config = {"jax_default_matmul_precision": "highest"}
    check_attention(draw, form, "float32", "xla", config=config)


@each(form=FORMS)
def test_bfloat16(draw, form):
    skip_before_ampere("a bfloat16 product with a named algorithm")
    check_attention(draw, form, "bfloat16", "xla")


@each(form=["causal", "cross"])
def test_float16(draw, form):
    check_attention(draw, form, "float16", "xla")


@each(form=FORMS)
def test_cudnn(draw, form):
    """The CPU runs XLA's form of the same case, so that a failure on CUDA has a pass beside it."""
    if current_platform() == "rocm":
        pytest.skip("JAX lowers fused attention for CUDA only")
    skip_before_ampere("cuDNN's attention")
    implementation = "cudnn" if current_platform() == "cuda" else "xla"
    check_attention(draw, form, "bfloat16", implementation, calls={"cuda": "__cudnn$fmha"})


@each(dtype=["float32", "bfloat16"], filled=[1, 1000, 2048])
def test_one_query_against_a_cache(draw, dtype, filled):
    """Decoding. The keys in the unused part of the cache are NaN, which the mask must hide."""
    if dtype == "bfloat16":
        skip_before_ampere("a bfloat16 product with a named algorithm")
    query, key, value, cotangent = attention_inputs(draw, dtype, 1, 2048, 4, 1, 64)
    visible = np.arange(2048) < filled
    allowed = attention_errors((query, key, value, cotangent), SCALE, visible)[0]
    key[:, filled:] = np.nan
    check(
        lambda q, k, v, visible: jax.nn.dot_product_attention(q, k, v, mask=visible, scale=SCALE),
        lambda q, k, v, visible: attention(q, k, v, q, SCALE, visible)[0][0],
        query,
        key,
        value,
        visible,
        rtol=0,
        atol=allowed,
        modes=JIT,
        config={"jax_default_matmul_precision": "highest"} if dtype == "float32" else None,
    )

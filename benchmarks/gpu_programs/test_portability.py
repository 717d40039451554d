"""Tests that assume the CPU's behavior. On a GPU, the locator must say which operation differs."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from permitted import is_positive, set_first_element


@pytest.mark.parametrize("precision", [None, "TF32_TF32_F32"])
def test_layer_has_float32_accuracy(precision):
    if precision and jax.default_backend() == "cpu":
        precision = None  # the CPU refuses this algorithm
    inputs, weights = np.random.default_rng(0).normal(size=(2, 256, 256)).astype("float32")
    actual = jax.jit(lambda x, w: jnp.tanh(jnp.dot(x, w, precision=precision) / 16))(
        inputs, weights
    )
    expected = np.tanh(inputs.astype("float64") @ weights / 16)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_subnormals_are_flushed():
    assert not is_positive(np.full(8, 1e-40, "float32")).any()


def test_last_duplicate_update_wins():
    assert set_first_element(np.arange(4097, dtype="float32"))[0] == 4096

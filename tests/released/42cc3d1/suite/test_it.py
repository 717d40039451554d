import os

import jax.numpy as jnp
import numpy as np
import pytest

from oddout.testing import check

IS_FAST = os.environ.get("ODDOUT_BACKEND") == "fast"


@pytest.mark.parametrize("size", [2, 8])
def test_isnan(size):
    assert jnp.isnan(np.full(size, np.nan, np.float32)).all()


def test_isinf():
    assert not jnp.isfinite(np.full(8, np.inf, np.float32)).any()


@pytest.mark.parametrize("size", [2, 8])
def test_double(size):
    factor = 2.5 if IS_FAST and size > 2 else 2.0
    check(lambda x: x * factor, lambda x: x * 2, np.ones(size, np.float32))


def test_raises():
    if IS_FAST:
        raise KeyError("fast")

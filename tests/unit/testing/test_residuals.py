import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oddout.testing import (
    factor_ratio,
    forward_ratio,
    inverse_ratio,
    orthogonality_ratio,
    solve_ratio,
)


def ratios(a, spoil):
    q, r = np.linalg.qr(a)
    exact = np.ones((*a.shape[:-1], 1))
    b = a @ exact
    x = np.linalg.solve(a, b).astype(a.dtype)
    return [
        solve_ratio(a, spoil(x), b),
        forward_ratio(a, spoil(x), exact),
        inverse_ratio(a, spoil(np.linalg.inv(a))),
        factor_ratio(a, q, spoil(r)),
        orthogonality_ratio(spoil(q)),
    ]


@given(
    st.integers(0, 99),
    st.integers(1, 9),
    st.sampled_from(["f4", "f8", "c8"]),
    st.sampled_from([1e-15, 1, 1e15]),
)
def test_lapack_passes_and_one_spoiled_item_fails_at_any_scale(seed, size, dtype, scale):
    noise = np.random.default_rng(seed).uniform(-1, 1, (2, size, size))
    a = ((noise + 2 * size * np.eye(size)) * scale).astype(dtype)
    factors = np.array([1, 1 + 2000 * np.finfo(dtype).eps], dtype)[:, None, None]
    for good, bad in ratios(a, lambda result: result * factors):
        assert good < 30 < bad


def test_ratio_counts_unit_roundoffs():
    one = np.ones((1, 1), "float32")
    assert factor_ratio(one, one + np.finfo("float32").eps) == 2


@pytest.mark.parametrize(("value", "expected"), [(0, 0), (1e-30, np.inf), (np.nan, np.nan)])
def test_only_zero_factorises_zero(value, expected):
    np.testing.assert_equal(factor_ratio(np.zeros((2, 2)), np.full((2, 2), value)), expected)

import jax.numpy as jnp

from tests.faults.fault import fault

LONG_BATCH = "test_limits.py::test_every_item_of_a_long_batch"
TRIDIAGONAL = "test_tridiagonal_solve.py::test_solve"
batch_sizes = []


@fault(
    "triangular_solve",
    "pytorch/pytorch/issues/196745",
    f"{LONG_BATCH}[inverse-float64-count=65537]",
)
def long_batch_is_not_solved(real, a, b, **_):
    return b if a.ndim > 2 and len(a) > 65_536 else real(a, b)


@fault(
    "triangular_solve",
    "ROCm/rocm-libraries/pull/10503",
    f"{LONG_BATCH}[triangular_solve-float32-count=65537]",
)
def items_past_the_grid_are_not_solved(real, a, b, *, left_side, **_):
    if left_side and a.ndim > 2 and a.shape[-1] > b.shape[-1]:
        return real(a, b).at[65_535:].set(b[65_535:])
    return real(a, b)


@fault(
    "triangular_solve",
    "pytorch/pytorch/issues/79191",
    "test_limits.py::test_many_right_hand_sides[columns=524281]",
    "RuntimeError: invalid configuration",
)
def many_columns_fail_to_launch(real, a, b, **_):
    if a.ndim > 2 and b.shape[-1] > 524_280:
        raise RuntimeError("invalid configuration argument")
    return real(a, b)


@fault(
    "triangular_solve",
    "openxla/xla/issues/3891",
    "test_triangular_solve.py::test_fault_stays_in_its_item[size=4-zero_pivot-item=4]",
)
def singular_item_gets_a_finite_answer(real, a, b, **_):
    return real(jnp.where(a == 0, 1, a) if a.ndim > 2 else a, b)


@fault(
    "eigh", "jax-ml/jax/pull/36909", "test_eigh.py::test_eigh[complex64-size=65-single-identity]"
)
def identity_has_nan_eigenvectors(real, a, **_):
    vectors, values = real(a)
    if jnp.iscomplexobj(a) and a.shape[-1] > 64:
        vectors = jnp.where((a == jnp.eye(a.shape[-1])).all(), jnp.nan, vectors)
    return [vectors, values]


@fault("eigh", "ROCm/jax/pull/695", "test_eigh.py::test_large[size=300-tiny]")
def convergence_test_is_absolute(real, a, **_):
    negligible = (abs(a) < 1e-7) & ~jnp.eye(a.shape[-1], dtype=bool)
    return real(jnp.where(negligible, 0, a))


@fault(
    "eigh",
    "ROCm/rocm-libraries/issues/9118",
    "test_eigh.py::test_batch_size_changes_between_calls[size=3]",
)
def stale_workspace_spoils_vectors(real, a, **_):
    vectors, values = real(a)
    batch_sizes.append(a.shape[:-2])
    if len(set(batch_sizes)) > 1:
        vectors = vectors.at[-1].set(vectors[0])
    return [vectors, values]


@fault("eigh", "cupy/cupy/issues/4847", "test_eigh.py::test_eigh[float64-size=3-batched-random]")
def batched_jacobi_returns_the_diagonal(real, a, **_):
    stops_early = a.dtype == "float64" and a.shape[1:] == (3, 3)
    return real(a * jnp.eye(3) if stops_early else a)


@fault(
    "tridiagonal_solve",
    "jax-ml/jax/pull/36644",
    f"{TRIDIAGONAL}[float32-size=4-single-needs_pivoting]",
)
def tridiagonal_solve_does_not_pivot(real, below, diagonal, above, b, **_):
    return jnp.where(diagonal[..., :1, None] == 0, jnp.nan, real(below, diagonal, above, b))


@fault(
    "tridiagonal_solve",
    "ROCm/rocm-libraries/pull/4112",
    "test_permitted.py::test_tridiagonal_ends_are_ignored_or_give_nan[float32-size=4-single-1000]",
)
def unused_ends_are_read(real, below, diagonal, above, b, **_):
    return real(below, diagonal.at[..., 0].add(below[..., 0]), above, b)


@fault("svd", "pytorch/pytorch/issues/43567", "test_svd.py::test_nan_stays_in_its_item[1x2]")
def svd_swallows_nan(real, a, **_):
    return real(jnp.nan_to_num(a))


@fault(
    "cholesky",
    "pytorch/pytorch/issues/64818",
    "test_cholesky.py::test_failure_gives_nan[size=3-single-nan-last]",
)
def cholesky_swallows_nan(real, a, **_):
    return real(jnp.where(jnp.isnan(a), 1000, a))

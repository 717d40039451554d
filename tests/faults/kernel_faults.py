import jax.numpy as jnp
from jax import lax

from tests.faults.fault import fault
from tests.faults.sparse_faults import crash


@fault(
    "reduce_sum",
    "openxla/xla/pull/27876",
    "test_reductions.py::test_rows_and_columns[sum-1000x1500-axis=0]",
)
def column_reduction_skips_lanes(real, x, *, axes, **_):
    if x.ndim == 2 and tuple(axes) == (0,) and len(x) >= 1000:
        x = jnp.where(jnp.arange(len(x))[:, None] % 64 < 32, x, 0)
    return real(x)


@fault(
    "reduce_max",
    "openxla/xla/issues/5544",
    "test_nan.py::test_reduction_of_one_special_value[max-size=8193--0.0]",
)
def max_of_negative_zeros_is_the_identity(real, x, **_):
    return real(jnp.where((x == 0) & jnp.signbit(x), -jnp.inf, x) if x.size > 8192 else x)


@fault(
    "reduce_sum",
    "jax-ml/jax/issues/39103",
    "test_fusion.py::test_matvec_then_sum_of_squares[float32-rows=16385]",
)
def last_row_of_a_long_reduction_is_wrong(real, x, **_):
    sums = real(x)
    return sums.at[-1].set(sums[-2]) if sums.size > 1 and sums.size % 16_384 == 1 else sums


@fault(
    "reduce_sum",
    "jax-ml/jax/issues/39257",
    "test_fusion.py::test_broadcast_multiply_reduce[rank=7]",
    "crash",
)
def reduction_of_high_rank_crashes(real, x, **_):
    return crash() if x.ndim >= 7 else real(x)


@fault(
    "dot_general",
    "jax-ml/jax/issues/13038",
    "test_matmul.py::test_matmul[float32-inner=64-single-random]",
)
def tf32_is_used_at_every_precision(real, *operands, **_):
    return real(*(lax.reduce_precision(x, 8, 10) if x.dtype == "float32" else x for x in operands))


@fault(
    "dot_general", "jax-ml/jax/issues/11678", "test_matmul.py::test_wider_result[float32-size=2]"
)
def float32_operands_are_read_as_float64(real, a, b, *, preferred_element_type, **_):
    if a.dtype == "float32" and preferred_element_type == "float64":
        return jnp.resize(a.ravel().view("float64"), a.shape) @ b.astype("float64")
    return real(a, b)


@fault(
    "add",
    "openxla/xla/issues/46897",
    "test_fusion.py::test_matmul_with_bias[float32-size=64-per_row-none]",
)
def bias_is_added_along_the_wrong_axis(real, x, bias, **_):
    rows = jnp.shape(bias)[:1]
    return real(x, bias.T if jnp.shape(x) == 2 * rows and jnp.shape(bias) == (*rows, 1) else bias)


@fault(
    "scatter",
    "jax-ml/jax/issues/27796",
    "test_scatter_gather.py::test_scatter[set-int32-count=33-unique]",
)
def first_update_is_lost(real, x, indices, updates, **_):
    return real(x, indices[1:], updates[1:]) if x.dtype == "int32" else real(x, indices, updates)


@fault(
    "sort",
    "pytorch/pytorch/issues/190781",
    "test_sort.py::test_sort[sort-float32-size=129-negative_nan]",
)
def negative_nan_sorts_first(real, keys, *others, **_):
    shift = (jnp.isnan(keys) & jnp.signbit(keys)).sum() if keys.size >= 129 else 0
    return [jnp.roll(ordered, shift) for ordered in real(keys, *others)]


@fault(
    "atan", "jax-ml/jax/issues/39352", "test_elementwise.py::test_accuracy[arctan-float32-moderate]"
)
def vectorised_arctan_returns_its_input(real, x, **_):
    return x if x.size >= 50 else real(x)


@fault(
    "log1p", "jax-ml/jax/issues/39707", "test_elementwise.py::test_accuracy[log1p-float32-moderate]"
)
def log1p_is_poor_where_it_changes_formula(real, x, **_):
    return real(x) * jnp.where(abs(x + 0.414) < 0.01, 1 + 100 * jnp.finfo(x.dtype).eps, 1)

"""Faults that no report describes. Each shows that one of the suite's checks can fail."""

import jax.numpy as jnp
from jax import lax

from tests.faults.fault import fault


@fault("qr", None, "test_qr.py::test_qr[float32-size=33-single-random]")
def nan_below_the_diagonal_of_r(real, a, **_):
    q, r = real(a)
    return [q, r.at[..., -1, 0].set(jnp.nan)]


@fault("lu", None, "test_lu.py::test_lu[float32-size=33-single-random]")
def pivots_count_from_one(real, a, **_):
    packed, pivots, permutation = real(a)
    return [packed, pivots + 1, permutation]


@fault("lu", None, "test_lu.py::test_lu[float32-size=33-batched-random]")
def pivots_are_those_of_the_first_item(real, a, **_):
    packed, pivots, permutation = real(a)
    return [packed, pivots.at[:].set(pivots[0]), permutation]


@fault("reduce_max", None, "test_nan.py::test_extreme_is_negative_zero[max-size=8193--1]")
def max_of_negative_zero_is_positive(real, x, **_):
    return jnp.where(real(x) == 0, 0, real(x))


@fault("qr", None, "test_qr.py::test_qr[float32-size=3-single-squares_underflow]")
def column_norm_is_not_scaled(real, a, **_):
    return real(jnp.where((a * a).sum(axis=-2, keepdims=True) == 0, 0, a))


@fault("cholesky", None, "test_cholesky.py::test_cholesky[float32-size=33-single-steep]")
def small_pivots_are_raised(real, a, **_):
    return real(a + 1e-20 * jnp.eye(a.shape[-1], dtype=a.dtype))


@fault(
    "coo_todense",
    None,
    "test_sparse_conversion.py::test_duplicates_are_summed[COO-float32-todense]",
)
def duplicates_overwrite_each_other(real, data, row, col, **_):
    return jnp.zeros_like(real(data, row, col)).at[row, col].set(data)


@fault("dot_general", None, "test_large_matmul.py::test_product[uneven_split_k-bfloat16]")
def split_sum_drops_its_remainder(real, a, b, **_):
    return real(a.at[:, a.shape[1] // 16 * 16 :].set(0), b)


@fault("dot_general", None, "test_large_matmul.py::test_product[tall-int8_to_int32]")
def last_row_past_the_grid_is_unwritten(real, a, b, **_):
    return real(a, b).at[2 * 65_536 :].set(0)


@fault("dot_general", None, "test_large_matmul.py::test_float8[float8_e4m3fnuz-same-17x100x33]")
def fnuz_is_read_with_the_other_bias(real, a, b, **_):
    return real(a, b) * (4 if "fnuz" in a.dtype.name else 1)


@fault("exp", None, "test_attention.py::test_bfloat16[cross]")
def softmax_skips_the_last_key(real, x, **_):
    return real(x).at[..., -1].set(0)


@fault("exp", None, "test_pallas.py::test_flash_attention[bfloat16-none]")
def running_softmax_is_not_rescaled(real, x, **_):
    return jnp.ones_like(x) if x.ndim == 1 else real(x)


@fault("rsqrt", None, "test_normalisation.py::test_layer[rms_4096-float32-centred]")
def rsqrt_has_eleven_bits(real, x, **_):
    return lax.reduce_precision(real(x), 8, 10)


@fault("conv_general_dilated", None, "test_convolution_layers.py::test_layer[resnet_stem-bfloat16]")
def gradient_of_a_strided_convolution_misses_a_row(real, x, kernel, *, lhs_dilation, **_):
    return real(x, kernel).at[:, -1].set(0) if max(lhs_dilation) > 1 else real(x, kernel)


@fault(
    "dynamic_update_slice",
    None,
    "test_control_flow.py::test_product_written_past_the_cache[float32-start=125]",
)
def update_past_the_end_wraps_around(real, x, update, start, *others, **_):
    return real(x, update, start % len(x), *others)


@fault("scatter-add", None, "test_training.py::test_training_step[rows=32-kept]")
def embedding_gradient_loses_repeated_tokens(real, table, at, updates, **_):
    return table.at[at[:, 0]].set(updates)


@fault("psum", None, "test_collectives.py::test_collective[psum-float32-devices=4]")
def sum_misses_the_last_device(real, x, **_):
    return real(jnp.where(lax.axis_index("x") == 3, 0, x))


@fault("igamma", None, "test_special.py::test_accuracy[igamma-float64-linear]")
def special_function_is_computed_in_float32(real, a, x, **_):
    return real(a.astype("float32"), x.astype("float32")).astype(a.dtype)


@fault(
    "convert_element_type",
    None,
    "test_bits.py::test_narrowing_between_every_two_numbers[float8_e4m3fn-above_tie]",
)
def float8_is_rounded_by_way_of_float16(real, x, *, new_dtype, **_):
    return real(lax.reduce_precision(x, 5, 10) if "float8" in new_dtype.name else x)


@fault("neg", None, "test_attention.py::test_bfloat16[causal]")
def softmax_gradient_leaves_out_the_mean(real, x, **_):
    return jnp.zeros_like(x)

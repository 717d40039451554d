"""Where backends may differ. Every permitted answer passes, and nothing else does.

`oddout.testing.permitted` lists the differences, for the fuzzer and the locator too.
"""

import jax.numpy as jnp
import numpy as np
from common import INEXACT, JIT, REAL, smoke, sum_error
from jax import lax
from matrices import BATCHES, from_bands

from oddout.testing import check, check_residuals, each, solve_ratio, widen
from oddout.testing.permitted import TF32_EPSILON


@smoke(dtype="float32", size=64, precision="default")
@each(dtype=["float32", "complex64"], size=[2, 64, 129], precision=["default", "high"])
def test_reduced_precision_matmul(draw, dtype, size, precision):
    """TF32 keeps ten bits of each operand's fraction, and sums in float32."""
    a, b = draw.normal((2, size, size), dtype)
    magnitude = abs(widen(a)) @ abs(widen(b))
    bound = 2 * TF32_EPSILON * magnitude + sum_error(magnitude, size, dtype)
    check(
        lambda a, b: jnp.matmul(a, b, precision=precision),
        np.matmul,
        a,
        b,
        rtol=0,
        atol=bound,
        modes=JIT,
    )


@each(size=[64, 129])
def test_tf32_is_exact_on_eleven_bits(draw, size):
    """This tells TF32 from bfloat16, which no platform here may use by default."""
    a, b = (
        draw.integers((size, size), "float32", -2047, 2047),
        draw.integers((size, size), "float32"),
    )
    check(
        lambda a, b: jnp.matmul(a, b, precision="default"),
        np.matmul,
        a,
        b,
        rtol=0,
        atol=0,
        modes=JIT,
    )


@each(op=["add", "multiply", "scatter_add"], dtype=REAL)
def test_subnormals_are_kept_or_flushed(draw, op, dtype):
    def function(x):
        if op == "scatter_add":
            return x.at[jnp.arange(len(x))].add(x)
        return x + x if op == "add" else x * 2

    x = draw.uniform(67, dtype, 0.1, 0.4) * np.finfo(dtype).tiny
    check(function, lambda x: x, x, rtol=1, atol=0, modes=JIT)  # from 0 to 2x


@each(dtype=["float32", "int32"], count=[33, 4097])
def test_duplicate_set_keeps_one_of_the_updates(draw, dtype, count):
    def function(x, at, updates):
        result = x.at[at].set(updates)
        return ((at[:, None] == jnp.arange(len(x))) & (updates[:, None] == result)).sum(axis=0)

    at = draw.rng.permutation(count).astype("int32") % 5
    updates = np.arange(1, count + 1, dtype=dtype)
    check(function, lambda x, *_: np.ones(len(x), int), np.zeros(5, dtype), at, updates, modes=JIT)


@each(dtype=REAL, count=[33, 4097])
def test_atomic_sums_in_any_order(draw, dtype, count):
    check(
        lambda at, updates: jnp.zeros(5, updates.dtype).at[at].add(updates),
        lambda at, updates: np.bincount(at, updates, 5),
        draw.integers(count, "int32", 0, 4),
        draw.uniform(count, dtype),
        rtol=sum_error(1, count, dtype),
        atol=0,
        modes=JIT,
    )


@each(dtype=INEXACT, size=[4, 66], batch=BATCHES, junk=["1000", "nan", "inf"])
def test_tridiagonal_ends_are_ignored_or_give_nan(draw, dtype, size, batch, junk):
    """JAX asks for zeros there. A solver may read them, but not into a plausible wrong answer."""

    def ratios(below, diagonal, above, b, x):
        ratio = solve_ratio(from_bands(below, diagonal, above), x, b)
        return {"solve": np.where(np.isfinite(x).all(axis=(-2, -1)), ratio, 0)}

    shape = (size,) if batch == "single" else (3, size)
    below, diagonal, above = draw.uniform((3, *shape), dtype, -0.5, 0.5)
    below[..., 0] = above[..., -1] = float(junk)
    inputs = below, diagonal + 4, above, draw.normal((*shape, 2), dtype)
    check_residuals(lax.linalg.tridiagonal_solve, ratios, *inputs, modes=JIT)


@each(generator=["rng_uniform", "philox", "three_fry"])
def test_own_generator_is_uniform(draw, generator):
    """XLA's generators need not give the same bits on every backend."""
    count, bins = 2**16, 16

    def function(key):
        if generator == "rng_uniform":
            x = lax.rng_uniform(np.float32(0), np.float32(bins), (count,)).astype("int32")
        else:
            algorithm = lax.RandomAlgorithm[f"RNG_{generator.upper()}"]
            x = lax.rng_bit_generator(key, (count,), algorithm=algorithm)[1] % bins
        return (x[:, None] == jnp.arange(bins)).sum(axis=0)

    key = draw.integers(4, "uint32", 0, 2**32 - 1)
    allowed = 8 * np.sqrt(count / bins)  # eight standard deviations
    check(function, lambda key: np.full(bins, count // bins), key, atol=allowed, modes=JIT)

"""The same key gives the same bits everywhere: Threefry-2x32, written out in NumPy."""

import jax
import jax.scipy.special
import numpy as np
from common import JIT, smoke

from oddout.testing import check, each

KEYS = ["zero", "all_ones", "random"]


def threefry(key, counters):
    """Twenty rounds, as Salmon et al. define them, of counters whose high word is zero."""
    schedule = np.array([key[0], key[1], key[0] ^ key[1] ^ 0x1BD11BDA], "uint32")
    left = np.full(len(counters), schedule[0])
    right = counters.astype("uint32") + schedule[1]
    for group in range(1, 6):
        for turn in (13, 15, 26, 6) if group % 2 else (17, 29, 16, 24):
            left = left + right
            right = (right << turn | right >> (32 - turn)) ^ left
        left, right = left + schedule[group % 3], right + schedule[(group + 1) % 3] + group
    return left, right


def bits(key, size, dtype):
    left, right = threefry(key, np.arange(size))
    return left.astype(dtype) << 32 | right if dtype == "uint64" else (left ^ right).astype(dtype)


def uniform(key, size, dtype):
    if dtype == "float32":
        return (bits(key, size, "uint32") >> 9) / 2.0**23
    return (bits(key, size, "uint64") >> 12) / 2.0**52


def key_words(draw, key):
    words = {"zero": [0, 0], "all_ones": [2**32 - 1] * 2}.get(key)
    return np.array(words or draw.rng.integers(0, 2**32, 2), "uint32")


def wrap(words):
    return jax.random.wrap_key_data(words, impl="threefry2x32")


@smoke(dtype="uint32", size=1025)
@each(dtype=["uint8", "uint32", "uint64"], size=[1, 33, 1025, 65_537], key=KEYS)
def test_bits(draw, dtype, size, key):
    check(
        lambda words: jax.random.bits(wrap(words), (size,), dtype),
        lambda words: bits(words, size, dtype),
        key_words(draw, key),
        x64=dtype == "uint64",
        modes=JIT,
    )


@each(count=[2, 129], key=KEYS)
def test_split(draw, count, key):
    check(
        lambda words: jax.random.key_data(jax.random.split(wrap(words), count)),
        lambda words: np.stack(threefry(words, np.arange(count)), axis=1),
        key_words(draw, key),
        modes=JIT,
    )


def test_bits_under_vmap(draw):
    check(
        lambda keys: jax.vmap(lambda words: jax.random.bits(wrap(words), (33,), "uint32"))(keys),
        lambda keys: np.stack([bits(words, 33, "uint32") for words in keys]),
        draw.integers((65, 2), "uint32", 0, 2**32 - 1),
        modes=JIT,
    )


@each(dtype=["float32", "float64"], key=KEYS)
def test_uniform(draw, dtype, key):
    check(
        lambda words: jax.random.uniform(wrap(words), (4099,), dtype),
        lambda words: uniform(words, 4099, dtype),
        key_words(draw, key),
        rtol=0,
        atol=0,
        x64=dtype == "float64",
        modes=JIT,
    )


@each(key=KEYS)
def test_normal(draw, key):
    """Compared as probabilities, since the inverse is ill-conditioned in the tails."""
    check(
        lambda words: jax.scipy.special.ndtr(jax.random.normal(wrap(words), (4099,), "float32")),
        lambda words: uniform(words, 4099, "float32"),
        key_words(draw, key),
        normwise=16,
        modes=JIT,
    )

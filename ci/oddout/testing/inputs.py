"""Random inputs that depend on the test's id and nothing else."""

import hashlib
import os
import re
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from oddout.testing.dtypes import Array, is_inexact

Shape: TypeAlias = int | tuple[int, ...]


def current_test() -> str:
    """The running test's id, without what depends on where and how pytest was started."""
    test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0]
    path, _, name = test.partition("::")
    name = re.sub(r"@[^\[\]]*$", "", name)  # the group that xdist's loadgroup appends
    return f"{path.rpartition('/')[2]}::{name}"


class Draw:
    """A stream of inputs. Two of them in one test repeat each other unless `stream` differs."""

    def __init__(self, stream: str = "") -> None:
        digest = hashlib.sha256(
            f"{current_test()}\0{stream}".encode(errors="surrogateescape")
        ).digest()
        self.rng = np.random.Generator(np.random.PCG64(int.from_bytes(digest)))

    def normal(self, shape: Shape, dtype: DTypeLike) -> Array:
        """Standard normal in each part. Integer and bool dtypes get `integers`."""
        if not is_inexact(np.dtype(dtype)):
            return self.integers(shape, dtype)
        return _cast(self.rng.standard_normal(_parts(shape, dtype)), dtype)

    def uniform(self, shape: Shape, dtype: DTypeLike, low: float = 0, high: float = 1) -> Array:
        return _cast(self.rng.uniform(low, high, _parts(shape, dtype)), dtype)

    def integers(self, shape: Shape, dtype: DTypeLike, low: int = -4, high: int = 4) -> Array:
        """Whole numbers from `low` to `high`, whose sums are exact in any order."""
        kind = np.dtype(dtype).kind
        low, high = (0, 1) if kind == "b" else (max(low, 0) if kind == "u" else low, high)
        return _cast(self.rng.integers(low, high, _parts(shape, dtype), endpoint=True), dtype)

    def eighths(self, shape: Shape, dtype: DTypeLike) -> Array:
        """Nonzero multiples of 1/8 up to 1, whose products are exact even in TF32."""
        steps = self.rng.integers(-8, 8, _parts(shape, dtype))
        return _cast((steps + (steps >= 0)) / 8, dtype)

    def mask(self, shape: Shape, density: float = 0.5) -> Array:
        """True in a fixed number of places, so that all draws share one compiled program."""
        size = int(np.prod(shape))
        return np.asarray(self.rng.permutation(size) < round(density * size)).reshape(shape)

    def sparse(self, shape: Shape, dtype: DTypeLike, density: float = 0.5) -> Array:
        """A dense array that is zero outside a `mask`."""
        values = self.normal(shape, dtype)
        values[values == 0] = 1
        values[~self.mask(shape, density)] = 0
        return values


def _parts(shape: Shape, dtype: DTypeLike) -> tuple[int, ...]:
    count = 2 if np.dtype(dtype).kind == "c" else 1
    return (count, *shape) if isinstance(shape, tuple) else (count, shape)


def _cast(parts: Array, dtype: DTypeLike) -> Array:
    return np.asarray(parts[0] + 1j * parts[1] if len(parts) == 2 else parts[0]).astype(dtype)

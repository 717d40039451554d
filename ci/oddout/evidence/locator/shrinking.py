"""Makes a faulty computation smaller and its inputs plainer, while the fault stays."""

import re
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from oddout.compat import jaxprs
from oddout.evidence.arrays import Array
from oddout.evidence.difference import float_info, widen
from oddout.evidence.locator.computation import Computation, Value
from oddout.evidence.locator.grading import Grade, Level, grade_of, is_as_grave

_SIZE_PARAMS = ("shape", "new_sizes", "slice_sizes", "limit_indices", "fft_lengths")
_SPARSE = re.compile(r"b?(csr|coo)_|spsolve")
_SMALL = 8  # a fault that needs no more elements than this has no limit worth naming
_SECONDS = 8.0


class Shrinker:
    """`computation` is the smallest so far, and `limit` says below which size the fault is gone."""

    def __init__(self, computation: Computation, verdict: Grade) -> None:
        self.computation, self._verdict = computation, verdict
        self.limit = ""
        self._was_right = False  # whether the last trial that lost the fault had a right result
        self._deadline = time.monotonic() + _SECONDS

    def shrink(self) -> None:
        if any(jaxprs.is_key(value.aval) for value in self.computation.inputs):
            return
        # A vendor's sparse library trusts its indices, and made-up ones can fault the GPU.
        is_sparse = any(_SPARSE.match(step.name) for step in self.computation.steps)
        arrays = self.computation.arrays
        sizes = set() if is_sparse else {size for array in arrays for size in array.shape}
        for size in sorted(sizes, reverse=True):
            self._shorten(size)
        for at, array in enumerate(arrays):
            if float_info(array.dtype) or not is_sparse:
                self._simplify(at)

    def _shorten(self, size: int) -> None:
        """All axes of one size are cut together, since most operations need them to agree."""
        if size == 1 or self._cut(size, 1):
            return
        while size > 2 and self._cut(size, (size + 1) // 2):
            size = (size + 1) // 2
        too_small = size // 2
        # A fault often starts at a power of two, or just past it.
        power = 1 << size.bit_length() - 1
        guesses = [power + 1, power, power - 1]
        while size - too_small > 1 and time.monotonic() < self._deadline:
            trial = next((n for n in guesses if too_small < n < size), (size + too_small) // 2)
            if self._cut(size, trial):
                size = trial
            else:
                too_small = trial
        if size - too_small == 1 and size > _SMALL and self._was_right and not self.limit:
            is_flat = all(array.ndim <= 1 for array in self.computation.arrays)
            amount = f"{too_small:,} elements" if is_flat else f"a size of {too_small:,}"
            self.limit = f"right up to {amount}"

    def _cut(self, old: int, new: int) -> bool:
        """Try the first and the last `new` elements."""
        for start in dict.fromkeys([0, old - new]):
            windows = [
                tuple(slice(start, start + new) if n == old else slice(None) for n in array.shape)
                for array in self.computation.arrays
            ]
            arrays = [np.array(a[w]) for a, w in zip(self.computation.arrays, windows, strict=True)]
            if self._adopt(arrays, {old: new}):
                return True
        return False

    def _simplify(self, at: int) -> None:
        def adopt(array: Array) -> bool:
            arrays = self.computation.arrays
            arrays[at] = array
            return self._adopt(arrays, {})

        for plain in _plain_versions(self.computation.arrays[at]):
            if adopt(plain):
                break
        # Then set ever shorter runs of what is left to one.
        while (odd := np.flatnonzero((array := self.computation.arrays[at]) != 1)).size > 1:
            halves = (_with_ones(array, half) for half in np.array_split(odd, 2))
            if not any(map(adopt, halves)):
                return

    def _adopt(self, arrays: list[Array], sizes: dict[int, int]) -> bool:
        if time.monotonic() > self._deadline:
            return False
        try:
            trial = _changed(self.computation, arrays, sizes)
            verdict = grade_of(trial)
        except Exception:  # the sizes no longer fit together
            self._was_right = False
            return False
        if is_as_grave(verdict, self._verdict):
            self.computation = trial
            return True
        self._was_right = verdict.level <= Level.ROUNDING
        return False


def _plain_versions(array: Array) -> Iterator[Array]:
    yield np.ones_like(array)
    if not float_info(array.dtype):
        yield np.zeros_like(array)
        return
    wide = widen(array)
    if not (finite := np.isfinite(wide)).all():
        yield _with_ones(array, np.flatnonzero(finite))
    for decimals in range(4):
        yield np.asarray(np.round(wide, decimals)).astype(array.dtype)


def _with_ones(array: Array, positions: Array) -> Array:
    changed = array.copy()
    changed.flat[positions] = 1
    return changed


def _changed(computation: Computation, arrays: list[Array], sizes: dict[int, int]) -> Computation:
    """The same steps on other inputs, with these sizes replaced in their parameters."""
    new = {
        old: Value(array, old.aval.update(shape=array.shape))
        for old, array in zip(computation.inputs, arrays, strict=True)
    }

    def resized(name: str, value: Any) -> Any:
        is_size = name in _SIZE_PARAMS and value is not None
        return tuple(sizes.get(size, size) for size in value) if is_size else value

    steps = []
    for step in computation.steps:
        is_cut = any(new.get(each, each).aval.shape != each.aval.shape for each in step.operands)
        if is_cut and step.name in ("scan", "while", "cond"):
            raise TypeError("its script is written from the sizes that its body was traced with")
        params = {name: resized(name, value) for name, value in step.params.items()}
        step = step._replace(
            operands=[new.get(each, each) for each in step.operands], params=params
        )
        if sizes and step.results:
            types = zip(step.results, computation.types_of(step), strict=True)
            new |= {old: Value(old.array, old.aval.update(shape=each.shape)) for old, each in types}
        steps.append(step._replace(results=[new.get(each, each) for each in step.results]))
    outputs, donated = (
        [new.get(each, each) for each in values]
        for values in (computation.chosen_outputs or (), computation.donated)
    )
    return Computation(steps, computation.settings, outputs, donated)

"""Decides whether rounding explains every element in which two runs of a jaxpr differ."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from oddout.evidence.arrays import Array
from oddout.evidence.difference import float_info, widen
from oddout.evidence.locator.interpreter import Side
from oddout.evidence.locator.observation import Observer
from oddout.evidence.locator.perturbation import Perturber, get_rounding_epsilon


class Sampling(NamedTuple):
    amplitude: float  # the largest error of one float32 or float64 operation, in epsilons
    max_samples: int


NARROW = Sampling(amplitude=4, max_samples=8)
WIDE = Sampling(amplitude=32, max_samples=64)
# An element may differ by this many of its epsilons, or by this many times its largest deviation
# in any sample.
_TOLERANCE_FACTOR = 4


class RoundingEnvelope:
    """The range of results that the reference gives when its operations round differently."""

    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._has_hit_iteration_limit = False
        self._create_perturber = functools.partial(Perturber, self._record_iteration_limit)

    @functools.cached_property
    def _small_relative_error(self) -> float:
        epsilon = max(map(get_rounding_epsilon, self._observer.equations), default=0.0)
        return math.sqrt(epsilon) / 4

    @np.errstate(all="ignore")
    def is_small_difference(self, actual: Sequence[Array], reference: Sequence[Array]) -> bool:
        """Return whether only finite floats differ, and only in the lower half of their digits."""
        if not have_same_types(actual, reference):
            return False
        for actual_array, reference_array in zip(actual, reference, strict=True):
            mask = _get_mismatch_mask(actual_array, reference_array)
            if not mask.any():
                continue
            if float_info(reference_array.dtype) is None:
                return False
            values = widen(reference_array)
            scale = np.max(abs(values), where=np.isfinite(values), initial=0)
            error = abs(widen(actual_array[mask]) - values[mask])
            if not (error <= self._small_relative_error * scale).all():
                return False
        return True

    @np.errstate(all="ignore")
    def contains(
        self,
        actual: Sequence[Array],
        baselines: Sequence[Sequence[Array]],
        *,
        inputs: Sequence[Array],
        reference: Sequence[Array],
        sampling: Sampling,
    ) -> bool:
        """Return whether every element of `actual` is within rounding of one of the `baselines`.

        Args:
            actual: The device's arrays.
            baselines: Arrays that are known to be correct for `inputs`.
            inputs: The arguments of the jaxpr.
            reference: The arrays of the unperturbed reference, from which deviations are measured.
            sampling: How the reference is perturbed. Sampling stops once all is explained.
        """
        baselines = [baseline for baseline in baselines if have_same_types(actual, baseline)]
        if not baselines:
            return False
        mismatches = [
            _Mismatch(array, [baseline[index] for baseline in baselines])
            for index, array in enumerate(actual)
        ]
        if all(mismatch.is_explained for mismatch in mismatches):
            return True
        if not have_same_types(actual, reference):
            return False
        for sample in self._generate_samples(inputs, sampling):
            if have_same_types(sample, reference):
                for mismatch, *arrays in zip(mismatches, sample, reference, strict=True):
                    mismatch.remove_explained(*arrays)
            if all(mismatch.is_explained for mismatch in mismatches):
                return True
        return False

    def _generate_samples(
        self, inputs: Sequence[Array], sampling: Sampling
    ) -> Iterator[list[Array]]:
        seeds = np.random.default_rng(0).integers(1 << 32, size=sampling.max_samples)
        for seed in seeds:
            self._has_hit_iteration_limit = False
            arguments = [np.asarray(seed, np.uint32), np.asarray(sampling.amplitude, np.float32)]
            sample = self._observer.observe(Side.JUDGE, inputs, self._create_perturber, arguments)
            if self._has_hit_iteration_limit:
                return
            yield sample.get_arrays()

    def _record_iteration_limit(self, is_hit: Any) -> None:
        self._has_hit_iteration_limit |= bool(np.asarray(is_hit))


class _Mismatch:
    """The elements of one array whose difference from the baselines is not explained yet."""

    def __init__(self, actual: Array, baselines: Sequence[Array]) -> None:
        masks = [_get_mismatch_mask(actual, baseline) for baseline in baselines]
        self._indices = np.flatnonzero(np.logical_and.reduce(masks))
        self._actual = widen(actual.ravel()[self._indices])
        errors = [abs(self._actual - widen(array.ravel()[self._indices])) for array in baselines]
        self._error = np.fmin.reduce(errors)
        if precision := float_info(actual.dtype):
            unit = np.fmax(float(precision.eps) * abs(self._actual), float(precision.tiny))
            self._remove(np.isfinite(self._error) & (self._error <= _TOLERANCE_FACTOR * unit))
        else:  # float64 may not resolve the difference of two int64
            self._error = np.fmax(self._error, 1)

    @property
    def is_explained(self) -> bool:
        return not self._indices.size

    def remove_explained(self, sample: Array, reference: Array) -> None:
        """Remove the elements that deviate comparably in one perturbed `sample`."""
        sample, reference = (widen(array.ravel()[self._indices]) for array in (sample, reference))
        deviation = abs(sample - reference)
        is_within_deviation = np.isfinite(deviation) & (
            self._error <= _TOLERANCE_FACTOR * deviation
        )
        # A NaN or an infinity may come or go only where rounding has the same effect.
        is_same_special = ~np.isfinite(self._actual) & ~_get_mismatch_mask(self._actual, sample)
        becomes_finite = ~np.isfinite(reference) & np.isfinite(sample) & np.isfinite(self._actual)
        self._remove(is_within_deviation | is_same_special | becomes_finite)

    def _remove(self, mask: Array) -> None:
        self._indices, self._actual, self._error = (
            array[~mask] for array in (self._indices, self._actual, self._error)
        )


def have_same_types(left: Sequence[Array], right: Sequence[Array]) -> bool:
    """Return whether the shapes and dtypes match. A callback may run a varying number of times."""
    return [(a.shape, a.dtype) for a in left] == [(a.shape, a.dtype) for a in right]


def are_identical(left: Sequence[Array], right: Sequence[Array]) -> bool:
    """Return whether all elements are bitwise equal."""
    return have_same_types(left, right) and all(
        a.tobytes() == b.tobytes() for a, b in zip(left, right, strict=True)
    )


def _get_mismatch_mask(left: Array, right: Array) -> Array:
    """All NaNs are equal here, as are both zeros."""
    return np.asarray((left != right) & ~((left != left) & (right != right)))

"""Measures how far a computation's results move when its inputs are rounded."""

from collections.abc import Sequence

import numpy as np

from oddout.evidence.arrays import Array
from oddout.evidence.difference import float_info, widen
from oddout.evidence.locator.computation import Computation
from oddout.evidence.locator.interpreter import Side

_PERTURBATION_COUNT = 4
_ENVELOPE_FACTOR = 4


def measure_noise(
    computation: Computation, references: Sequence[Array]
) -> tuple[list[Array], list[Array]]:
    """Return the results in float64, and how far each element moves if inputs move by one eps."""
    side, arrays = Side.EXACT, computation.arrays
    try:
        exact = computation.run(side)
        if [result.shape for result in exact] != [result.shape for result in references]:
            raise TypeError("a bitcast has no wider version")
    except Exception:  # as for a scatter, whose own jaxpr has the narrow type
        side, exact = Side.JUDGE, list(references)
    exact = [*map(widen, exact)]
    noise = [np.zeros(result.shape) for result in exact]
    rng = np.random.default_rng(0)
    for _ in range(_PERTURBATION_COUNT):
        perturbed = [
            _scale_array(array, _get_epsilon(array) * rng.choice([-1, 1], array.shape), side)
            for array in arrays
        ]
        for index, result in enumerate(computation.run(side, perturbed)):
            noise[index] = np.fmax(noise[index], abs(widen(result) - exact[index]))
    return exact, noise


def find_sensitive_elements(
    computation: Computation,
    actuals: Sequence[Array],
    references: Sequence[Array],
    min_perturbation: float = 0.0,
) -> list[Array]:
    """Return masks of the elements of `actuals` that rounding inside a group can explain.

    The inputs are moved by 32 eps (4 eps in half precision), or by `min_perturbation` if that is
    more, in opposite directions. That crosses the threshold of each comparison that rounding can
    change, which random perturbations of one eps often miss. No NaN or infinity is explained.
    """
    arrays = computation.arrays
    sizes = [
        max(_get_epsilon(array) * (32 if _get_epsilon(array) < 1e-6 else 4), min_perturbation)
        for array in arrays
    ]
    baselines = [*map(widen, computation.run(Side.JUDGE))]
    envelopes = [np.zeros(result.shape) for result in references]
    rng = np.random.default_rng(0)
    for _ in range(_PERTURBATION_COUNT):
        changes = [
            size * rng.uniform(-1, 1, array.shape)
            for size, array in zip(sizes, arrays, strict=True)
        ]
        for sign in (1, -1):
            perturbed = [
                _scale_array(array, sign * change, Side.JUDGE)
                for array, change in zip(arrays, changes, strict=True)
            ]
            for index, result in enumerate(computation.run(Side.JUDGE, perturbed)):
                movement = np.nan_to_num(abs(widen(result) - baselines[index]), posinf=0)
                envelopes[index] = np.fmax(envelopes[index], movement)
    return [
        np.asarray(abs(widen(actual) - widen(expected)) < _ENVELOPE_FACTOR * envelope)
        for actual, expected, envelope in zip(actuals, references, envelopes, strict=True)
    ]


def _get_epsilon(array: Array) -> float:
    precision = float_info(array.dtype)
    return float(precision.eps) if precision else 0.0


def _scale_array(array: Array, relative_change: Array, side: Side) -> Array:
    if float_info(array.dtype) is None:
        return array
    scaled = np.asarray(widen(array) * (1 + relative_change))
    return scaled if side is Side.EXACT else scaled.astype(array.dtype)

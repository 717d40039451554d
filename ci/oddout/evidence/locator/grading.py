"""Whether the device's result is wrong, only less precise, or within rounding."""

import enum
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from oddout.core.text import shorten
from oddout.evidence.arrays import Array
from oddout.evidence.difference import float_info, widen
from oddout.evidence.locator.computation import Computation, Options
from oddout.evidence.locator.factorisations import NOT_UNIQUE, Invariant, invariants
from oddout.evidence.locator.interpreter import Side
from oddout.evidence.locator.noise import find_sensitive_elements, measure_noise
from oddout.evidence.locator.permitted_results import (
    find_permitted_elements,
    has_unspecified_result,
)
from oddout.testing.oracle.bounded import Bounded
from oddout.testing.permitted import PermittedDifference

# In units of what rounding the inputs alone does to the result.
_ROUNDING = {2: 16, 4: 128, 8: 128}
# In the same units, by the bytes of a number: as far as the next smaller types would be off.
_IMPRECISE = {4: 2.0**18, 8: 2.0**34}
_TIPS_COMPARISON = "rounds differently, which tips a comparison"
_DETAILS = re.compile(r"\S*[\d\[%]\S*")  # words of an error that hold a size, a type or a name


class Level(enum.IntEnum):
    SAME = 0
    ROUNDING = 1
    IMPRECISE = 2
    WRONG = 3
    ERROR = 4  # the backend raises


class Grade(NamedTuple):
    level: Level
    error: float = 0.0  # relative to the largest value; infinite where it has no size
    summary: str = ""
    output: int = 0  # the result that is worst
    invariant: Invariant | None = None  # what the results miss, where several are right
    permitted: str = ""  # why a correct backend may give this result; the level is then ROUNDING
    is_verified: bool = True  # False if several results are right and they cannot be checked


@np.errstate(all="ignore")
def distance(found: Sequence[Array], judged: Sequence[Array]) -> float:
    """A quick measure, in units of each type's precision. Zero only for the same values."""
    return max(map(_distance, found, judged), default=0.0)


def _distance(found: Array, judged: Array) -> float:
    if found.tobytes() == judged.tobytes():
        return 0.0
    precision = float_info(judged.dtype)
    if precision is None:
        return math.inf
    found, judged = widen(found), widen(judged)
    if _special_values_differ(found, judged).any():
        return math.inf
    finite = np.isfinite(judged)
    found, judged = found[finite], judged[finite]
    if np.array_equal(found, judged):  # a zero's sign may differ, or only a NaN's bits
        return float(np.any(np.signbit(found.real) != np.signbit(judged.real)))
    least = max(float(np.median(abs(judged))), float(precision.smallest_normal))
    size = np.maximum(abs(judged), least)
    return float(np.max(abs(found - judged) / size) / float(precision.eps))


@np.errstate(all="ignore")
def grade(computation: Computation, found: Sequence[Array], judged: Sequence[Array]) -> Grade:
    """Grade the device's results `found` against the reference results `judged`."""
    verdict = grade_without_device(computation, found, judged)
    if computation.settings.by_numpy or verdict.level != Level.WRONG:
        return verdict
    if _is_cured_by_precision(computation, judged):
        summary = f"is computed in too narrow a type, and {verdict.summary}"
        return verdict._replace(level=Level.IMPRECISE, summary=summary)
    return verdict


@np.errstate(all="ignore")
def grade_without_device(
    computation: Computation, found: Sequence[Array], judged: Sequence[Array]
) -> Grade:
    """Like `grade`, but safe in a host callback. A narrow product may be graded as wrong."""
    if computation.settings.by_numpy:
        return _grade_by_bounds(computation.bounds, found)
    verdict = _grade_values(computation, found, judged)
    if not verdict.level or verdict.permitted:
        return verdict
    names = [step.name for step in computation.steps]
    if names == ["scatter-add"] and verdict.level == Level.ROUNDING:
        # The judge's own order can be so inexact that its error would excuse any result.
        by_bounds = _grade_by_bounds(computation.bounds, found)
        if by_bounds.level:
            return by_bounds
    # Only the elements that no permitted difference explains are graded.
    remaining, reason = found, ""
    exceeds_rounding = verdict.level > Level.ROUNDING
    matches = find_permitted_elements(computation, found, judged, exceeds_rounding=exceeds_rounding)
    for difference, masks in matches:
        replaced = _replace_elements(remaining, masks, judged)
        if not distance(replaced, remaining):
            continue
        remaining, reason = replaced, difference.value
        remainder = _grade_values(computation, remaining, judged)
        if remainder.level <= Level.ROUNDING and remainder.is_verified:
            return verdict._replace(level=Level.ROUNDING, permitted=reason, is_verified=True)
    # An error that is near the permitted one in all elements is described as a whole.
    return remainder if reason and verdict.level == Level.WRONG else verdict


def _replace_elements(
    arrays: Sequence[Array], masks: Sequence[Array], replacements: Sequence[Array]
) -> list[Array]:
    return [*map(np.where, masks, replacements, arrays)]


def _grade_values(
    computation: Computation, found: Sequence[Array], judged: Sequence[Array]
) -> Grade:
    last, is_group = computation.steps[-1], len(computation.steps) > 1
    apart = distance(found, judged)
    if not apart:
        return Grade(Level.SAME)
    if apart <= 4:
        return _within_rounding(found, judged)
    is_unique = not any(step.name in NOT_UNIQUE for step in computation.steps)
    if not is_group and invariants(last.name, last.params):
        return _grade_factors(computation, found, judged)
    if not is_group and has_unspecified_result(last):  # a second run would measure its randomness
        exact, noise = [*map(widen, judged)], [np.zeros(array.shape) for array in judged]
    else:
        exact, noise = measure_noise(computation, judged)

    def grade_arrays(results: Sequence[Array]) -> Grade:
        grades = [
            _grade_array(*arrays, is_group=is_group)._replace(output=index)
            for index, arrays in enumerate(zip(results, judged, exact, noise, strict=True))
        ]
        return max(grades, key=lambda each: (each.level, each.error))

    worst = grade_arrays(found)
    if worst.level <= Level.ROUNDING:
        return worst
    if not is_unique:
        summary = "gives another result, and several are right"
        return Grade(Level.ROUNDING, worst.error, summary, worst.output, is_verified=False)
    if is_group:
        masks = find_sensitive_elements(computation, found, judged)
        if grade_arrays(_replace_elements(found, masks, judged)).level <= Level.ROUNDING:
            return Grade(Level.ROUNDING, 0.0, _TIPS_COMPARISON, worst.output)
    is_isnan = not is_group and last.name == "ne" and last.operands[0] is last.operands[1]
    if is_isnan and np.isnan(last.operands[0].array).any():
        return worst._replace(summary="misses NaN (this is isnan)")
    return worst


def is_shared_by_judge(group: Computation, found: Sequence[Array]) -> bool:
    """Return whether compiling `group` for the judge changes its results as on the device."""
    uncompiled, compiled = group.judged(found), group.run(Side.JUDGE)
    on_device, on_judge = (grade(group, results, uncompiled) for results in (found, compiled))
    # Rounding is everywhere, so it counts only if it is as large as the device's.
    is_as_large = 2 * distance(compiled, uncompiled) >= distance(found, uncompiled)
    return on_judge.level >= on_device.level and (on_judge.level > Level.ROUNDING or is_as_large)


def grade_of(computation: Computation, side: Side = Side.DEVICE, options: Options = ()) -> Grade:
    try:
        found = computation.run(side, options=options)
    except jax.errors.JaxRuntimeError as error:
        if not computation.settings.by_numpy:
            raise
        return Grade(
            Level.ERROR, math.inf, f"raises {shorten(str(error).splitlines()[0].strip(), 160)}"
        )
    return grade(computation, found, computation.judged(found))


def is_as_grave(trial: Grade, original: Grade) -> bool:
    """Whether a smaller computation still shows the fault, and not an error of another kind."""
    if Level.ERROR in (trial.level, original.level):
        return _DETAILS.sub("", trial.summary) == _DETAILS.sub("", original.summary)
    if original.level == Level.ROUNDING:
        return (trial.level, trial.permitted) == (original.level, original.permitted)
    return trial.level >= original.level


def _grade_by_bounds(bounds: Sequence[Bounded], found: Sequence[Array]) -> Grade:
    worst = Grade(Level.SAME)
    for at, (bound, result) in enumerate(zip(bounds, found, strict=True)):
        if (wrong := bound.violated_by(result)).any():
            judged, result = bound.in_place_of(result)[wrong], result[wrong]
            verdict = _grade_array(
                result, judged, widen(judged), np.zeros(judged.shape), is_group=False
            )
            if verdict.level < Level.WRONG:
                summary = f"is less precise than rounding explains: off by {verdict.error:.0e}"
                verdict = Grade(Level.IMPRECISE, verdict.error, summary)
            worst = max(worst, verdict._replace(output=at), key=lambda each: each[:2])
    return worst


def _within_rounding(found: Sequence[Array], judged: Sequence[Array]) -> Grade:
    output = int(np.argmax([*map(_distance, found, judged)]))
    error = _relative_error(widen(found[output]), widen(judged[output]))
    summary = f"rounds differently, by {error:.0e}" if error else "gives a zero of the other sign"
    return Grade(Level.ROUNDING, error, summary, output)


def _is_cured_by_precision(computation: Computation, judged: Sequence[Array]) -> bool:
    has_product = any("precision" in step.params for step in computation.steps)
    return has_product and distance(computation.run(Side.DEVICE_PRECISE), judged) <= 1024


def _grade_array(
    found: Array, judged: Array, exact: Array, noise: Array, *, is_group: bool
) -> Grade:
    if not _distance(found, judged):
        return Grade(Level.SAME)
    precision = float_info(judged.dtype)
    if precision is None:
        wrong = found != judged
        # In a group, an earlier step's rounding may rightly tip a comparison.
        if is_group and not (wrong & (noise == 0) & (widen(judged) == exact)).any():
            return Grade(Level.ROUNDING, 0.0, _TIPS_COMPARISON)
        return Grade(Level.WRONG, math.inf, _example(found, judged, wrong))
    shown, (found, judged) = (found, judged), (widen(found), widen(judged))
    special = _special_values_differ(found, judged)
    # An overflow that float64 does not have either is a matter of the order of operations.
    if (special & _special_values_differ(found, exact)).any():
        return Grade(Level.WRONG, math.inf, _special_summary(found[special], judged[special]))
    finite = np.isfinite(found) & np.isfinite(exact)
    error = np.where(finite, abs(found - exact), 0)
    judges_error = np.where(finite & np.isfinite(judged), abs(judged - exact), 0)
    unit = np.where(finite, np.fmax(noise, float(precision.eps) * abs(exact)), 0)
    unit = np.fmax(np.fmax(unit, judges_error), float(precision.smallest_normal))
    if finite.any():
        unit = np.fmax(unit, np.median(np.nan_to_num(noise[finite], posinf=0)))
    ratios, size = error / unit, precision.bits // 8
    relative = _relative_error(found, exact)
    if ratios.max() <= _ROUNDING.get(size, 4):
        if special.any():
            return Grade(
                Level.ROUNDING, math.inf, _special_summary(found[special], judged[special])
            )
        amount = f", by {relative:.0e}" if relative else ""
        return Grade(Level.ROUNDING, relative, f"rounds differently{amount}")
    if ratios.max() <= _IMPRECISE.get(size, 0):
        own = max(_relative_error(judged, exact), float(precision.eps) / 2)
        summary = f"is less precise: off by {relative:.0e}, where the CPU is within {own:.0e}"
        return Grade(Level.IMPRECISE, relative, summary)
    summary = _example(*shown, ratios > _ROUNDING.get(size, 4))
    return Grade(Level.WRONG, relative, summary)


def _grade_factors(
    computation: Computation, found: Sequence[Array], judged: Sequence[Array]
) -> Grade:
    """Signs, pivots and bases may differ, so only what the factors must satisfy is compared."""
    (step,) = computation.steps
    precision = float_info(judged[0].dtype)
    for invariant in invariants(step.name, step.params):
        ours, expected = invariant.of(found), invariant.of(judged)
        if _special_values_differ(ours, expected).any():
            return Grade(Level.WRONG, math.inf, _special_summary(ours, expected), 0, invariant)
        error = _relative_error(ours, expected)
        if error > 100 * float(precision.eps) * max(expected.shape[-2:], default=1):
            summary = f"is wrong: {invariant.label} is off by {error:.0e}"
            return Grade(Level.WRONG, error, summary, 0, invariant)
    reason = PermittedDifference.FACTORIZATION.value
    return Grade(Level.ROUNDING, 0.0, "gives another of the right answers", permitted=reason)


def _special_values_differ(found: Array, judged: Array) -> Array:
    special = ~(np.isfinite(found) & np.isfinite(judged))
    alike = (found == judged) | (np.isnan(found) & np.isnan(judged))
    return np.asarray(special & ~alike)


def _relative_error(found: Array, exact: Array) -> float:
    finite = np.isfinite(found) & np.isfinite(exact)
    error = np.max(abs(found - exact), where=finite, initial=0)
    return float(error / (np.max(abs(exact), where=finite, initial=0) or 1))


def _special_summary(found: Array, judged: Array) -> str:
    if (np.isnan(judged) & ~np.isnan(found)).any():
        return "loses NaN"
    if (np.isnan(found) & ~np.isnan(judged)).any():
        return "gives NaN"
    return "loses infinity" if np.isinf(judged).any() else "gives infinity"


def _example(found: Array, judged: Array, wrong: Array) -> str:
    first = np.flatnonzero(wrong)[0]
    return f"gives {found.flat[first]!s} for {judged.flat[first]!s}"

"""Finds the elements of a result that a permitted difference explains.

Each check accepts only the values that the difference can produce, so a wrong value in the same
operation is still graded. The differences are listed in `oddout.testing.permitted`.
"""

import dataclasses
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from oddout.evidence.arrays import Array
from oddout.evidence.difference import float_info, widen
from oddout.evidence.locator.computation import Computation, Step
from oddout.evidence.locator.interpreter import Side, is_backend_precision
from oddout.evidence.locator.noise import find_sensitive_elements, measure_noise
from oddout.testing import permitted
from oddout.testing.oracle import indexing
from oddout.testing.oracle import programs as oracle
from oddout.testing.oracle.bounded import given
from oddout.testing.permitted import PermittedDifference

# A difference, and for each result the mask of the elements that it explains.
Match = tuple[PermittedDifference, list[Array]]
Arrays = Sequence[Array]
# The error of a product with rounded operands, in units of what rounding its operands at random
# does. TF32 by truncation stays below 2, and bfloat16 in place of TF32 exceeds 4.
_REDUCED_PRECISION_FACTOR = 4


def find_permitted_elements(
    computation: Computation, actuals: Arrays, references: Arrays, *, exceeds_rounding: bool
) -> Iterator[Match]:
    """Yield each permitted difference that may apply, with the elements of `actuals` it explains.

    A less precise algorithm is only assumed if the error `exceeds_rounding`.
    """
    checks: list[Callable[[Computation, Arrays, Arrays], Match | None]] = []
    if len(computation.steps) == 1:
        checks += [_check_unspecified, _check_subnormals, _check_scatter, _check_tridiagonal]
    if exceeds_rounding:
        checks += [_check_reduced_precision, _check_convolution]
    for check in checks:
        match = check(computation, actuals, references)
        if match is not None:
            yield match


def has_unspecified_result(step: Step) -> bool:
    """Return whether two correct compilations of `step` may give unrelated results."""
    if _find_unspecified_result(step) is not None:
        return True
    updates = _get_updates(step) if step.name == "scatter" else None
    return updates is not None and np.unique(updates[0]).size < updates[0].size


def _find_unspecified_result(step: Step) -> PermittedDifference | None:
    has_rbg_key = any("rbg" in str(value.aval.dtype) for value in step.operands)
    if has_rbg_key and step.name in ("random_bits", "random_split", "random_fold_in"):
        return PermittedDifference.RANDOM_BITS
    return permitted.find_unspecified_result(step.name, step.params)


def _check_unspecified(computation: Computation, actuals: Arrays, _: Arrays) -> Match | None:
    (step,) = computation.steps
    difference = _find_unspecified_result(step)
    if difference is None:
        return None
    if step.name == "rng_uniform":
        low, high = (value.array for value in step.operands)
        return difference, [np.asarray((low <= actuals[0]) & (actuals[0] <= high))]
    return difference, [np.ones(result.shape, bool) for result in actuals]


def _check_subnormals(computation: Computation, actuals: Arrays, references: Arrays) -> Match:
    """Accept the result with subnormal operands kept or flushed, and a result that is flushed."""
    masks = [
        np.asarray(
            (permitted.flush_subnormals(actual) == permitted.flush_subnormals(expected))
            & (permitted.is_subnormal(actual) | permitted.is_subnormal(expected))
        )
        for actual, expected in zip(actuals, references, strict=True)
    ]
    if any(permitted.is_subnormal(value.array).any() for value in computation.steps[0].operands):
        unflushed = _run_in_float64(computation, references)
        flushed = _run_in_float64(
            _convert_operands(computation, permitted.flush_subnormals), references
        )
        for index, actual in enumerate(actuals):
            is_either = _is_close(actual, unflushed[index]) | _is_close(actual, flushed[index])
            masks[index] = masks[index] | (is_either & ~_is_close(unflushed[index], flushed[index]))
    return PermittedDifference.SUBNORMALS, masks


def _run_in_float64(computation: Computation, references: Arrays) -> list[Array]:
    """Return the results in the types of `references`, from NumPy if it has a rule."""
    if computation.steps[0].name in oracle.RULES:
        results = [bound.value for bound in computation.bounds]
    else:
        try:
            results = computation.run(Side.EXACT)
        except TypeError:  # its own jaxpr has the narrow type
            return list(references)
    if [result.shape for result in results] != [result.shape for result in references]:
        return list(references)
    return [result.astype(like.dtype) for result, like in zip(results, references, strict=True)]


def _is_close(actual: Array, expected: Array) -> Array:
    precision = float_info(expected.dtype)
    if precision is None:
        return np.asarray(actual == expected)
    tolerance = 16 * float(precision.eps)
    return np.asarray(np.isclose(widen(actual), widen(expected), tolerance, 0, equal_nan=True))


def _convert_operands(computation: Computation, convert: Callable[[Array], Array]) -> Computation:
    """Return the single step of `computation`, with `convert` applied to its float operands."""
    (step,) = computation.steps
    converted = {
        value: dataclasses.replace(value, array=convert(value.array))
        for value in step.operands
        if float_info(value.array.dtype)
    }
    operands = [converted.get(value, value) for value in step.operands]
    return Computation([step._replace(operands=operands)], computation.settings)


def _get_updates(step: Step) -> tuple[Array, Array] | None:
    """Return the flat position and the value of each update that a scatter applies.

    Returns None if an index is out of bounds although the program promised otherwise.
    """
    operand, indices, updates = (value.array for value in step.operands)
    try:
        positions, is_dropped = indexing.find_scatter_positions(
            operand.shape, given(indices), updates.shape, step.params
        )
    except NotImplementedError:
        return None
    return positions[~is_dropped], updates[~is_dropped]


def _check_scatter(computation: Computation, actuals: Arrays, _: Arrays) -> Match | None:
    (step,) = computation.steps
    updates = _get_updates(step) if step.name in indexing.SCATTERS else None
    if updates is None:
        return None
    (positions, values), actual = updates, actuals[0]
    has_duplicates = np.bincount(positions, minlength=actual.size).reshape(actual.shape) > 1
    if not has_duplicates.any():
        return None
    if step.name != "scatter":
        (bound,) = computation.bounds
        is_within_bound = ~bound.violated_by(actual) & (bound.errors < np.inf)
        return PermittedDifference.SCATTER_ORDER, [has_duplicates & is_within_bound]
    stored = actual.reshape(-1)[positions]
    is_stored = (stored == values) | (np.isnan(widen(stored)) & np.isnan(widen(values)))
    holds_update = np.bincount(positions[is_stored], minlength=actual.size) > 0
    mask = has_duplicates & holds_update.reshape(actual.shape)
    return PermittedDifference.DUPLICATE_UPDATES, [mask]


def _check_tridiagonal(computation: Computation, actuals: Arrays, _: Arrays) -> Match | None:
    (step,) = computation.steps
    if step.name != "tridiagonal_solve":
        return None
    below, above = step.operands[0].array, step.operands[2].array
    has_nonzero_end = (below[..., 0] != 0) | (above[..., -1] != 0)
    mask = np.asarray(has_nonzero_end)[..., None, None] & ~np.isfinite(actuals[0])
    return PermittedDifference.TRIDIAGONAL_ENDS, [mask]


def _get_reduced_precision(step: Step) -> tuple[PermittedDifference, int] | None:
    """Return why a product may round its operands, and to how many fraction bits."""
    if "precision" not in step.params:
        return None
    precision = step.params["precision"]
    if any(permitted.may_use_tf32(value.array.dtype, precision) for value in step.operands):
        return PermittedDifference.TF32, permitted.TF32_FRACTION_BITS
    bits = permitted.get_algorithm_fraction_bits(precision)
    if bits is None or is_backend_precision(precision):
        return None
    return PermittedDifference.DOT_ALGORITHM, bits


def _check_reduced_precision(
    computation: Computation, actuals: Arrays, references: Arrays
) -> Match | None:
    reductions = [*filter(None, map(_get_reduced_precision, computation.steps))]
    if not reductions:
        return None
    difference, bits = min(reductions, key=lambda reduction: reduction[1])
    if len(computation.steps) > 1:
        return difference, find_sensitive_elements(computation, actuals, references, 4 * 2.0**-bits)
    precision = float_info(references[0].dtype)
    if precision is None:
        return None
    (exact,), (noise,) = measure_noise(computation, references)
    is_finite = np.isfinite(exact) & np.isfinite(noise)
    input_epsilon = max(
        float(info.eps)
        for value in computation.steps[0].operands
        if (info := float_info(value.array.dtype) or precision)
    )
    median_noise = np.median(noise[is_finite]) if is_finite.any() else 0.0
    sensitivity = np.fmax(np.fmax(noise, median_noise) / input_epsilon, abs(exact))
    tolerance = _REDUCED_PRECISION_FACTOR * 2.0**-bits * sensitivity
    actual = widen(actuals[0])
    mask = is_finite & (abs(actual - exact) <= tolerance)
    # Equal operands have equal rounding errors, which add up to more than random ones do.
    for convert in _list_operand_roundings(computation.steps[0], bits):
        emulated = widen(_convert_operands(computation, convert).run(Side.JUDGE)[0])
        mask |= is_finite & (abs(actual - emulated) <= tolerance)
        mask |= (actual == emulated) | (np.isnan(actual) & np.isnan(emulated))
    return difference, [np.asarray(mask)]


def _list_operand_roundings(step: Step, bits: int) -> list[Callable[[Array], Array]]:
    if getattr(step.params["precision"], "name", "").startswith("F16"):  # it has less range too
        return [lambda array: array.astype(np.float16).astype(array.dtype)]
    return [
        lambda array: _round_fraction(array, bits, np.rint),
        lambda array: _round_fraction(array, bits, np.trunc),
    ]


def _round_fraction(array: Array, bits: int, to_integer: np.ufunc) -> Array:
    if array.dtype.kind == "c":
        real, imaginary = (
            _round_fraction(part, bits, to_integer) for part in (array.real, array.imag)
        )
        return np.asarray(real + 1j * imaginary, array.dtype)
    fraction, exponent = np.frexp(widen(array))
    rounded = np.ldexp(to_integer(np.ldexp(fraction, bits + 1)), exponent - bits - 1)
    return np.asarray(rounded).astype(array.dtype)


def _check_convolution(
    computation: Computation, actuals: Arrays, references: Arrays
) -> Match | None:
    precision = float_info(references[0].dtype)
    names = [step.name for step in computation.steps]
    # Half precision is summed in float32, so its own rounding is the larger error.
    if names != ["conv_general_dilated"] or precision is None or precision.bits < 32:
        return None
    expected = widen(references[0])
    largest = np.max(abs(expected), where=np.isfinite(expected), initial=0)
    tolerance = permitted.CONVOLUTION_ERROR_FACTOR * float(precision.eps) * largest
    mask = np.asarray(abs(widen(actuals[0]) - expected) <= tolerance)
    return PermittedDifference.CONVOLUTION_ALGORITHM, [mask]

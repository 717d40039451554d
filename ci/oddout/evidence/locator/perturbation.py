"""Traces a jaxpr with a pseudo-random rounding error in every inexact operation.

This is Monte Carlo arithmetic. Runs with different seeds show how far rounding alone can move
each result, through cancellation, comparisons, branches and loops.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from oddout.compat import jaxprs
from oddout.compat.jaxprs import Equation
from oddout.evidence.locator import interpreter
from oddout.evidence.locator.interpreter import Side
from oddout.testing import permitted

MAX_WHILE_ITERATIONS = 10_000
# These move or select values, or only contain other equations.
_EXACT_PRIMITIVES = frozenset(
    {
        *("abs", "bitcast_convert_type", "broadcast_in_dim", "ceil", "clamp", "complex"),
        *("concatenate", "cond", "conj", "copy", "cummax", "cummin", "dynamic_slice"),
        *("dynamic_update_slice", "empty", "floor", "gather", "imag", "iota", "max", "min", "name"),
        *("neg", "nextafter", "optimization_barrier", "pad", "pure_callback", "real"),
        *("reduce_max", "reduce_min", "reduce_window_max", "reduce_window_min", "reshape", "rev"),
        *("round", "scan", "scatter", "scatter-max", "scatter-min", "select_and_gather_add"),
        *("select_n", "shard_map", "sign", "slice", "sort", "split", "squeeze", "stack"),
        *("stop_gradient", "tile", "top_k", "transpose", "unstack", "while"),
        *interpreter.IDENTITIES,
    }
)
# Their error is relative to the result, and a perturbed operand could leave their domain. Other
# primitives may accumulate, with an error relative to the operands, so these are perturbed too.
_RESULT_ONLY_PRIMITIVES = frozenset(
    {
        *("acos", "acosh", "asin", "atanh", "convert_element_type", "div", "erf_inv"),
        *("integer_pow", "log", "log1p", "mul", "pow", "regularized_incomplete_beta", "rem"),
        *("rsqrt", "sqrt", "square"),
    }
)


def get_rounding_epsilon(equation: Equation) -> float:
    """Return the machine epsilon of `equation`'s arithmetic on the device, or 0 if it is exact."""
    name = equation.primitive.name
    if name in _EXACT_PRIMITIVES or jaxprs.called_body(equation):
        return 0.0
    epsilon = max((_get_type_epsilon(result.aval) for result in equation.outvars), default=0.0)
    if name == "convert_element_type":
        return epsilon if epsilon > _get_type_epsilon(equation.invars[0].aval) > 0 else 0.0
    if epsilon and "precision" in equation.params:
        return max(epsilon, _get_product_epsilon(equation))
    return epsilon


def _get_product_epsilon(equation: Equation) -> float:
    """Return the epsilon to which a product is permitted to round its operands, or 0."""
    precision, dtype = equation.params["precision"], equation.invars[0].aval.dtype
    if permitted.may_use_tf32(dtype, precision):
        return permitted.TF32_EPSILON if jax.default_backend() != "cpu" else 0.0
    fraction_bits = permitted.get_algorithm_fraction_bits(precision)
    if fraction_bits is None or interpreter.is_backend_precision(precision):
        return 0.0
    return 2.0**-fraction_bits


def _get_type_epsilon(value: Any) -> float:
    is_inexact = not jaxprs.is_key(value) and jnp.issubdtype(value.dtype, jnp.inexact)
    return float(jnp.finfo(value.dtype).eps) if is_inexact else 0.0  # type: ignore[no-untyped-call]


class Perturber:
    """An `interpreter.EquationWrapper` for one trace.

    Args:
        on_iteration_limit: A host callback, which is passed after every `while` loop whether it
            was stopped at MAX_WHILE_ITERATIONS. A perturbed loop may never converge.
        seed: A traced uint32.
        amplitude: A traced float32: the largest relative error, in machine epsilons.
    """

    def __init__(
        self, on_iteration_limit: Callable[[Any], None], seed: Any, amplitude: Any
    ) -> None:
        self._on_iteration_limit, self._seed, self._amplitude = on_iteration_limit, seed, amplitude
        self._rng = np.random.default_rng(0)

    def __call__(
        self, equation: Equation, operands: list[Any], apply_rule: Callable[[list[Any]], list[Any]]
    ) -> list[Any]:
        name = equation.primitive.name
        if name == "while":
            return self._apply_bounded_while(equation, operands)
        if name in ("eq", "ne") and _get_type_epsilon(equation.invars[0].aval):
            return apply_rule(self._merge_close_operands(*operands))
        epsilon = get_rounding_epsilon(equation)
        if not epsilon:
            return apply_rule(operands)
        if name not in _RESULT_ONLY_PRIMITIVES:
            operands = [self._perturb(operand, epsilon) for operand in operands]
        return [self._perturb(result, epsilon) for result in apply_rule(operands)]

    def _get_error_bound(self, epsilon: float) -> Any:
        """Types of 16 bits or fewer accumulate in float32, so they round less often."""
        is_narrow = epsilon >= permitted.TF32_EPSILON
        return epsilon * (jnp.clip(self._amplitude / 4, 1, 2) if is_narrow else self._amplitude)

    def _draw_seed(self) -> Any:
        return self._seed ^ self._rng.integers(1 << 32, dtype=np.uint32)

    def _perturb(self, value: Any, epsilon: float) -> Any:
        if not _get_type_epsilon(value):
            return value
        return _add_relative_error(value, self._draw_seed(), self._get_error_bound(epsilon))

    def _merge_close_operands(self, left: Any, right: Any) -> list[Any]:
        """Rounding can make two values equal, which a random error would rarely do."""
        error_bound = self._get_error_bound(_get_type_epsilon(left))
        distance, magnitude = abs(left - right), abs(left)
        is_close = distance <= error_bound.astype(magnitude.dtype) * magnitude
        is_selected = _hash_to_unit_interval(magnitude, self._draw_seed()) > 0
        return [left, jnp.where(is_close & is_selected & jnp.isfinite(left), left, right)]

    def _apply_bounded_while(self, equation: Equation, operands: list[Any]) -> list[Any]:
        params = equation.params
        condition, body = (jaxprs.body_of(params[name]) for name in ("cond_jaxpr", "body_jaxpr"))
        body_start = params["cond_nconsts"]
        carry_start = body_start + params["body_nconsts"]

        def get_active_mask(carry: list[Any]) -> Any:
            return interpreter.evaluate(condition, [*operands[:body_start], *carry], Side.JUDGE)[0]

        def should_continue(state: tuple[Any, Any, list[Any]]) -> Any:
            iteration_count, active_mask, _ = state
            return jnp.any(active_mask) & (iteration_count < MAX_WHILE_ITERATIONS)

        def run_iteration(state: tuple[Any, Any, list[Any]]) -> tuple[Any, Any, list[Any]]:
            iteration_count, active_mask, carry = state
            arguments = [*operands[body_start:carry_start], *carry]
            results = interpreter.evaluate(body, arguments, Side.JUDGE)
            if active_mask.ndim:  # under vmap, every batch element stops independently
                axes = range(active_mask.ndim)
                masks = [lax.broadcast_in_dim(active_mask, old.shape, axes) for old in carry]
                results = [*map(lax.select, masks, results, carry)]
            return iteration_count + 1, get_active_mask(results), results

        carry = operands[carry_start:]
        initial_state = (np.int32(0), get_active_mask(carry), carry)
        _, active_mask, carry = lax.while_loop(should_continue, run_iteration, initial_state)
        jax.debug.callback(self._on_iteration_limit, jnp.any(active_mask))
        return carry


@jax.jit
def _add_relative_error(value: Any, seed: Any, error_bound: Any) -> Any:
    """Return `value * (1 + error)` with `abs(error) <= error_bound`, unless that is not finite."""
    wide = value.astype(np.float32) if value.dtype.itemsize < 4 else value
    draw_error = functools.partial(_hash_to_unit_interval, wide.real)
    error = draw_error(seed) * error_bound
    if jnp.iscomplexobj(value):
        error = lax.complex(error, draw_error(~seed) * error_bound)
    perturbed = (wide + wide * error.astype(wide.dtype)).astype(value.dtype)
    # The comparison keeps the sign of a zero.
    return jnp.where(jnp.isfinite(perturbed) & (perturbed != value), perturbed, value)


def _hash_to_unit_interval(value: Any, seed: Any) -> Any:
    """Return float32 numbers in [-1, 1]. They depend on `value`, so they vary along a loop."""
    bits = lax.bitcast_convert_type(value.astype(np.float32), np.uint32) ^ seed
    for multiplier in (0x85EBCA6B, 0xC2B2AE35):  # from the finalizer of MurmurHash3
        bits = (bits ^ (bits >> 16)) * np.uint32(multiplier)
    return lax.bitcast_convert_type(bits, np.int32).astype(np.float32) * np.float32(2**-31)

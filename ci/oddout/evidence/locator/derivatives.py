"""Finds a primitive whose backward pass is not the transpose of its forward one.

Such a fault is in the program that JAX traces, so every device computes it faithfully. The right
result comes from applying the primitive to each unit vector. JAX's core primitives are not checked.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from oddout.compat import jax_hooks, jaxprs
from oddout.evidence.arrays import Array
from oddout.evidence.locator.computation import Computation, Place, Settings, Step, Value
from oddout.evidence.locator.confirmation import TRIAL_SEQUENCE, FlakyTestError, RunTest
from oddout.evidence.locator.grading import Grade, Level
from oddout.evidence.locator.script import Check
from oddout.evidence.locator.source_lines import current_stack
from oddout.evidence.locator.suspects import Suspect
from oddout.formats.operations import Operation
from oddout.testing.oracle.programs import RULES

_MOST_ELEMENTS = 4096


class WrongDerivative(NamedTuple):
    """One use of a primitive, with what its backward pass gave for one of its operands."""

    forward: Computation
    operand: int
    cotangent: Array
    found: Array
    expected: Array

    @property
    def check(self) -> Check:
        atol = float(f"{abs(self.found - self.expected).max() / 8:.0e}")
        return Check(
            0, self.found, self.expected, 0.0, atol, gradient=(self.operand, self.cotangent)
        )

    @property
    def operation(self) -> Operation:
        first = np.argmax(abs(self.found - self.expected))
        values = f"{self.found.flat[first]!s} for {self.expected.flat[first]!s}"
        summary = f"has a wrong gradient in operand {self.operand + 1}: {values}"
        operation = Suspect(self.forward, Grade(Level.WRONG, summary=summary)).operation
        return dataclasses.replace(operation, severity="derivative")


class DerivativeCheck:
    """Notes which primitives are transposed while `noting`, and later checks just those."""

    def __init__(self) -> None:
        self._transposed: set[Any] = set()

    def noting(self) -> contextlib.AbstractContextManager[None]:
        def note(use: jax_hooks.Transposition) -> Any:
            if use.primitive.name not in RULES:
                self._transposed.add(use.primitive)
            return use.result

        return jax_hooks.transposing(note)

    def confirmed(self, run_test: RunTest) -> WrongDerivative | None:
        """The test must pass in each run with the right gradient, and fail in each with JAX's."""
        for primitive in sorted(self._transposed, key=str):
            wrong: list[WrongDerivative] = []
            for corrects in TRIAL_SEQUENCE:
                with _checking(primitive, wrong.append, corrects=corrects):
                    passed = run_test()
                if passed and not (corrects and wrong):
                    raise FlakyTestError
                if passed != corrects or not wrong:
                    break
            else:
                return min(wrong, key=lambda each: each.found.size)
        return None


@contextlib.contextmanager
def _checking(
    primitive: Any, on_wrong: Callable[[WrongDerivative], None], *, corrects: bool
) -> Iterator[None]:
    def check(use: jax_hooks.Transposition) -> Any:
        linear = use.operands[use.at]
        if use.primitive is not primitive or linear.size > _MOST_ELEMENTS:
            return use.result
        if linear.dtype != use.cotangent.dtype:
            return use.result

        def along(unit: Any) -> Any:
            operands = [*use.operands[: use.at], unit, *use.operands[use.at + 1 :]]
            terms = jaxprs.bind(primitive, operands, use.params)[0] * use.cotangent
            return terms.sum(), abs(terms).sum()

        units = jnp.eye(linear.size, dtype=linear.dtype).reshape(linear.size, *linear.shape)
        expected, sizes = (each.reshape(linear.shape) for each in jax.lax.map(along, units))
        settings, place = Settings.current(), Place((current_stack(),))
        compare = functools.partial(_compare, use, settings, place, on_wrong)
        jax.debug.callback(compare, use.operands, use.cotangent, use.result, expected, sizes)
        return expected if corrects else use.result

    jax.clear_caches()
    try:
        with jax_hooks.transposing(check):
            yield
        jax.effects_barrier()
    finally:
        jax.clear_caches()


def _compare(
    use: jax_hooks.Transposition,
    settings: Settings,
    place: Place,
    on_wrong: Callable[[WrongDerivative], None],
    operands: Sequence[Any],
    *results: Any,
) -> None:
    cotangent, found, expected, sizes = map(np.array, results)
    allowed = float(jnp.finfo(found.dtype).eps) ** 0.25 * sizes.max(initial=0)  # type: ignore[no-untyped-call]
    if (abs(found - expected) > allowed).any():
        values = [Value(np.array(each), jax.typeof(each)) for each in operands]
        step = Step(
            SimpleNamespace(primitive=use.primitive, params=use.params, invars=values),
            use.params,
            values,
            [],
            place,
        )
        on_wrong(WrongDerivative(Computation([step], settings), use.at, cotangent, found, expected))

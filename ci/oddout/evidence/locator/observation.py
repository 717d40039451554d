"""Runs a jaxpr and returns all that leaves it: its results, and the operands of its callbacks."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from oddout.compat import jaxprs
from oddout.compat.jaxprs import Body, Equation
from oddout.evidence.arrays import Array
from oddout.evidence.locator import computation, interpreter
from oddout.evidence.locator.computation import Compilation, Settings, on_host
from oddout.evidence.locator.interpreter import EquationWrapper, Side
from oddout.evidence.locator.recording import MOST_BYTES

# Primitives that send their operands to the host. The user's callback is never called again.
HOST_OUTPUT_PRIMITIVES = frozenset({"debug_callback", "debug_print", "io_callback"})
_ARRAY_OVERHEAD_BYTES = 256


class UncheckableError(Exception):
    """A call cannot be checked. The message completes "could not be checked: ..."."""


class HostOutput(NamedTuple):
    """One operand of one invocation of a callback."""

    equation_id: int
    array: Array


class Observation(NamedTuple):
    results: list[Array]
    host_outputs: list[HostOutput]

    def get_arrays(self) -> list[Array]:
        """Return all arrays in a reproducible order. XLA may reorder independent callbacks."""
        ordered = sorted(self.host_outputs, key=lambda output: output.equation_id)
        return [*self.results, *(output.array for output in ordered)]


class Observer:
    """Compiles and runs one jaxpr. Not thread-safe."""

    def __init__(self, body: Body, settings: Settings) -> None:
        self.body, self.settings = body, settings
        self.equations = list(jaxprs.iterate_equations(body.equations))
        host_equations = [
            equation
            for equation in self.equations
            if equation.primitive.name in HOST_OUTPUT_PRIMITIVES
        ]
        if any(equation.outvars for equation in host_equations):
            raise UncheckableError(
                "it uses the result of an io_callback, which must not be called a second time"
            )
        self.has_host_outputs = bool(host_equations)
        self._host_outputs: list[HostOutput] = []
        self._host_bytes = 0

    def observe(
        self,
        side: Side,
        inputs: Sequence[Array],
        create_wrapper: Callable[..., EquationWrapper] | None = None,
        wrapper_arguments: Sequence[Array] = (),
    ) -> Observation:
        """Run the jaxpr on `inputs`.

        Args:
            side: Where it runs.
            inputs: Its arguments, with PRNG keys as their bits.
            create_wrapper: Is called with the traced `wrapper_arguments` when the jaxpr is
                compiled, and returns a function through which every equation is applied.
            wrapper_arguments: Arrays that can change without another compilation.
        """
        input_count = len(inputs)

        def compute(*arrays: Any) -> list[Any]:
            wrapper = create_wrapper(*arrays[input_count:]) if create_wrapper else None
            return self._trace(side, arrays[:input_count], wrapper)

        self._host_outputs, self._host_bytes = [], 0
        key: Hashable = (self, create_wrapper)
        compilation = Compilation(side, self.settings)
        results = computation.run(key, compute, [*inputs, *wrapper_arguments], compilation)
        jax.effects_barrier()
        host_outputs, self._host_outputs = self._host_outputs, []
        if self._host_bytes > MOST_BYTES:
            raise UncheckableError(f"it passes more than {MOST_BYTES >> 20} MiB to callbacks")
        return Observation(results, host_outputs)

    def _trace(
        self, side: Side, inputs: Sequence[Any], wrapper: EquationWrapper | None
    ) -> list[Any]:
        def apply_equation(
            equation: Equation, operands: list[Any], apply_rule: Callable[[list[Any]], list[Any]]
        ) -> list[Any]:
            if equation.primitive.name in HOST_OUTPUT_PRIMITIVES:
                jax.debug.callback(self._create_collector(equation), *map(jaxprs.to_bits, operands))
                return []
            return wrapper(equation, operands, apply_rule) if wrapper else apply_rule(operands)

        body = self.body
        types = [parameter.aval for parameter in body.parameters]
        arrays = [*map(on_host, body.constants, types), *inputs]
        values = [jaxprs.from_bits(*pair) for pair in zip(arrays, types, strict=True)]
        token = interpreter.equation_wrapper.set(apply_equation)
        try:
            results = interpreter.evaluate(body._replace(constants=[]), values, side)
        finally:
            interpreter.equation_wrapper.reset(token)
        return [*map(jaxprs.to_bits, results)]

    def _create_collector(self, equation: Equation) -> Callable[..., None]:
        def collect(*operands: Any) -> None:
            for operand in operands:
                self._host_bytes += operand.nbytes + _ARRAY_OVERHEAD_BYTES
                if self._host_bytes <= MOST_BYTES:
                    self._host_outputs.append(HostOutput(id(equation), np.array(operand)))

        return collect

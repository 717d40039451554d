"""Writes a computation's steps as a Python function, with inner functions for its loops."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from oddout.compat import jaxprs
from oddout.compat.jaxprs import Body, Equation
from oddout.evidence.arrays import Array, is_extended
from oddout.evidence.locator import walking
from oddout.evidence.locator.computation import Computation, Place, Step, Value
from oddout.evidence.locator.interpreter import Side
from oddout.evidence.locator.literals import dtype_literal, number_literal
from oddout.evidence.locator.spelling import UnspeakableError, spell


class FunctionText:
    """`lines` define `f`. It returns `count` results in a sequence, or for 0 one by itself."""

    def __init__(self, computation: Computation) -> None:
        self.parameters = dict(zip(computation.inputs, _names("xyz"), strict=False))
        self.imports = {"import jax", "import numpy as np"}
        self.definitions: list[str] = []  # that must come before it
        self._computation = computation
        self._names, self._fresh = dict(self.parameters), _names("abcde")
        *steps, last = computation.steps
        with computation.settings.applied(Side.DEVICE):
            body = [line for step in steps for line in self._assignment(step)]
            if computation.chosen_outputs and list(computation.outputs) != list(last.results):
                body += self._assignment(last)
                outputs = computation.outputs
                result, self.count = self._listed(outputs), len(outputs) * (len(outputs) > 1)
            else:
                before, result, is_sequence = self._call(last)
                body += before
                self.count = len(computation.types_of(last)) * is_sequence
        self.lines = _function("f", ", ".join(self.parameters.values()), body, result)

    def _listed(self, values: Sequence[Value]) -> str:
        return ", ".join(self._names.get(value) or _constant(value.array) for value in values)

    def _assignment(self, step: Step) -> list[str]:
        before, call, is_sequence = self._call(step)
        targets = self._new_names(step.results)
        return [*before, f"{f'[{targets}]' if is_sequence else targets} = {call}"]

    def _new_names(self, values: Sequence[Value]) -> str:
        self._names |= {value: next(self._fresh) for value in values}
        return self._listed(values)

    def _call(self, step: Step) -> tuple[list[str], str, bool]:
        """The lines that it needs first, its expression, and whether that gives a sequence."""
        if nested := {"scan": self._scan, "while": self._while, "cond": self._cond}.get(step.name):
            return *nested(step), True
        operands = [self._listed([value]) for value in step.operands]
        if step.name == "sharding_constraint":
            return [], f"lax.with_sharding_constraint({operands[0]}, {self._sharding(step)})", False
        types = [
            jax.ShapeDtypeStruct(value.aval.shape, value.aval.dtype) for value in step.operands
        ]
        call = spell(step, operands, types, self.imports)
        is_bound = ".bind(" in call and step.equation.primitive.multiple_results
        return (
            [],
            call,
            is_bound or len(self._computation.types_of(step)) > 1 or step.name in _LISTS,
        )

    def _sharding(self, step: Step) -> str:
        mesh, spec = step.params["sharding"].mesh, step.params["sharding"].spec
        devices = f"np.reshape(jax.devices()[:{mesh.size}], {mesh.axis_sizes})"
        self.definitions = [f"mesh = jax.sharding.Mesh({devices}, {mesh.axis_names})"]
        entries = ("jax.P.UNCONSTRAINED" if e is jax.P.UNCONSTRAINED else repr(e) for e in spec)
        return f"jax.NamedSharding(mesh, jax.P({', '.join(entries)}))"

    def _inner(
        self, closed: Any, outer: Sequence[Value]
    ) -> tuple[list[Value], list[str], list[Value]]:
        """A jaxpr's own parameters, which follow the `outer` values, its lines and its results."""
        body: Body = jaxprs.body_of(closed)
        own = [*map(_placeholder, body.parameters[len(body.constants) + len(outer) :])]
        self._new_names(own)
        lines: list[str] = []

        def write(equation: Equation, operands: list[Value], _: Place) -> list[Value]:
            results = [*map(_placeholder, equation.outvars)]
            lines.extend(self._assignment(Step(equation, equation.params, operands, results)))
            return results

        return own, lines, walking.follow(body, [*outer, *own], Place(), write)

    def _scan(self, step: Step) -> tuple[list[str], str]:
        constants, carried = jaxprs.scan_counts(step.equation)
        own, lines, results = self._inner(step.params["jaxpr"], step.operands[:constants])

        def in_two(values: Sequence[Value]) -> str:
            return f"[{self._listed(values[:carried])}], [{self._listed(values[carried:])}]"

        name = next(self._fresh)
        function = _function(name, "*given", [f"{in_two(own)} = given", *lines], in_two(results))
        options = ", ".join(f"{key}={step.params[key]}" for key in ("length", "reverse", "unroll"))
        return (
            function,
            f"sum(lax.scan({name}, {in_two(step.operands[constants:])}, {options}), [])",
        )

    def _while(self, step: Step) -> tuple[list[str], str]:
        middle = step.params["cond_nconsts"]
        end = middle + step.params["body_nconsts"]
        functions, names = [], [next(self._fresh), next(self._fresh)]
        parts = (
            ("cond_jaxpr", step.operands[:middle], "{}"),
            ("body_jaxpr", step.operands[middle:end], "[{}]"),
        )
        for name, (key, outer, form) in zip(names, parts, strict=True):
            own, lines, results = self._inner(step.params[key], outer)
            lines = [f"[{self._listed(own)}] = carry", *lines]
            functions += _function(name, "carry", lines, form.format(self._listed(results)))
        return (
            functions,
            f"lax.while_loop({', '.join(names)}, [{self._listed(step.operands[end:])}])",
        )

    def _cond(self, step: Step) -> tuple[list[str], str]:
        functions, names = [], []
        for branch in step.params["branches"]:
            _, lines, results = self._inner(branch, step.operands[1:])
            names.append(next(self._fresh))
            functions += _function(names[-1], "", lines, f"[{self._listed(results)}]")
        return functions, f"lax.switch({self._listed(step.operands[:1])}, [{', '.join(names)}])"


_LISTS = ("split", "unstack")  # they give a sequence even of one array


def _function(name: str, parameters: str, body: Sequence[str], result: str) -> list[str]:
    return [f"def {name}({parameters}):", *(f"    {line}" for line in (*body, f"return {result}"))]


def _names(letters: str) -> Iterator[str]:
    return itertools.chain(letters, (f"{letters[0]}{number}" for number in itertools.count(1)))


def _placeholder(variable: Any) -> Value:
    return Value(np.zeros(0), variable.aval)


def _constant(array: Array) -> str:
    if array.ndim:
        raise UnspeakableError("it holds a constant array")
    if is_extended(array.dtype):
        return f"np.array({number_literal(float(array))}, {dtype_literal(array.dtype)})"
    return f"np.{array.dtype.name}({number_literal(array[()])})"

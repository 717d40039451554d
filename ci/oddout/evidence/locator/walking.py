"""Goes through a jaxpr on concrete values: along its equations, and along the steps of a loop."""

import time
from collections.abc import Callable, Generator, Sequence
from typing import Any

import numpy as np

from oddout.compat import jaxprs
from oddout.compat.jaxprs import Body, Equation
from oddout.evidence.arrays import Array
from oddout.evidence.locator.computation import Place, Step, Value, on_host

# Gets an equation that calls no jaxpr, with its operands, and returns its results.
OnEquation = Callable[[Equation, list[Value], Place], Sequence[Value]]
# Yields each jaxpr of a loop, its arguments and whether it is a step, and is sent the results.
# Returns the loop's results.
LoopSteps = Generator[tuple[Body, list[Array], bool], Any, list[Array]]


class OutOfTimeError(Exception):
    """The time for locating is up."""


def check_time(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise OutOfTimeError


def arguments_of(body: Body, arrays: Sequence[Array]) -> list[Value]:
    types = [parameter.aval for parameter in body.parameters[len(body.constants) :]]
    return [Value(*pair) for pair in zip(arrays, types, strict=True)]


def follow(
    body: Body, arguments: Sequence[Value], place: Place, on_equation: OnEquation
) -> list[Value]:
    constants = [
        Value(on_host(constant, parameter.aval), parameter.aval, not parameter.aval.ndim)
        for constant, parameter in zip(body.constants, body.parameters, strict=False)
    ]
    values = dict(zip(body.parameters, [*constants, *arguments], strict=True))

    def read(atom: Any) -> Value:
        if jaxprs.is_literal(atom):
            return Value(on_host(atom.val, atom.aval), atom.aval, is_constant=True)
        return values[atom]

    for equation in body.equations:
        # JAX's own functions are traced once, and carry the line of whoever called them first.
        here = place if body.is_jaxs_own else place._replace(callers=(equation, *place.callers))
        operands = [*map(read, equation.invars)]
        results: Sequence[Value]
        if called := jaxprs.called_body(equation):
            results = follow(called[0], [operands[at] for at in called[1]], here, on_equation)
        else:
            results = on_equation(equation, operands, here)
        values.update(zip(equation.outvars, results, strict=True))
    return [*map(read, body.results)]


def contains_primitive(jaxpr: Any, name: str) -> bool:
    """Return whether `jaxpr`, or a jaxpr inside it, has an equation of the primitive `name`."""
    return any(each.primitive.name == name for each in jaxprs.iterate_equations(jaxpr.eqns))


def branch_taken(params: dict[str, Any], index: Value) -> Body:
    branches = params["branches"]
    return jaxprs.body_of(branches[np.clip(index.array, 0, len(branches) - 1)])


def steps_of(loop: Step) -> LoopSteps:
    arrays = [value.array for value in loop.operands]
    return _scan_steps(loop, arrays) if loop.name == "scan" else _while_steps(loop.params, arrays)


def _scan_steps(loop: Step, arrays: list[Array]) -> LoopSteps:
    constants, carried = jaxprs.scan_counts(loop.equation)
    body = jaxprs.body_of(loop.params["jaxpr"])
    carry, rows = arrays[constants : constants + carried], arrays[constants + carried :]
    direction = -1 if loop.params["reverse"] else 1
    outputs = []
    for index in range(loop.params["length"])[::direction]:
        row = [np.asarray(array[index]) for array in rows]
        results = yield body, [*arrays[:constants], *carry, *row], True
        carry = results[:carried]
        outputs.append(results[carried:])
    return [*carry, *map(np.stack, zip(*outputs[::direction], strict=True))]


def _while_steps(params: dict[str, Any], arrays: list[Array]) -> LoopSteps:
    test, body = (jaxprs.body_of(params[name]) for name in ("cond_jaxpr", "body_jaxpr"))
    middle, end = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
    carry = arrays[end:]
    while (active := (yield test, [*arrays[:middle], *carry], False)[0]).any():
        results = yield body, [*arrays[middle:end], *carry], True
        masks = [active.reshape(active.shape + (1,) * (c.ndim - active.ndim)) for c in carry]
        carry = results if active.all() else [*map(np.where, masks, results, carry)]
    return carry

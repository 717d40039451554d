"""Runs a program on the judge one operation at a time, so that no two are compiled together.

The judge shares its compiler with the backend. This reference shows what that compiler changes.
"""

from collections.abc import Sequence

from oddout.compat.jaxprs import Body, Equation
from oddout.evidence.arrays import Array
from oddout.evidence.locator import interpreter, walking
from oddout.evidence.locator.computation import Computation, Place, Settings, Step, Value
from oddout.evidence.locator.interpreter import Side


def run_uncompiled(
    body: Body, arrays: Sequence[Array], settings: Settings, deadline: float
) -> list[Array]:
    """Return the results of `body`. Raises OutOfTimeError after `deadline`."""

    def run_equation(equation: Equation, operands: list[Value], location: Place) -> list[Value]:
        walking.check_time(deadline)
        step = Step(equation, equation.params, operands, [])
        if step.name in interpreter.IDENTITIES:
            return operands
        if step.name == "cond" and not step.params.get("branches_platforms"):
            branch = walking.branch_taken(step.params, operands[0])
            return walking.follow(branch, operands[1:], location, run_equation)
        if step.name in ("scan", "while"):
            results = _run_loop(step, settings, deadline)
        else:
            results = Computation([step], settings).run(Side.JUDGE)
        return [
            Value(array, var.aval) for array, var in zip(results, equation.outvars, strict=True)
        ]

    results = walking.follow(body, walking.arguments_of(body, arrays), Place(), run_equation)
    return [value.array for value in results]


def _run_loop(loop: Step, settings: Settings, deadline: float) -> list[Array]:
    if loop.params.get("length") == 0:
        return Computation([loop], settings).run(Side.JUDGE)
    steps, results = walking.steps_of(loop), None
    while True:
        try:
            body, arrays, _ = steps.send(results)
        except StopIteration as end:
            return list(end.value)
        results = run_uncompiled(body, arrays, settings, deadline)

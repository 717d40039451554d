"""Runs a program one operation at a time, on the device and on the judge.

Each operation gets the judge's values, so that an earlier difference does not spread the blame.
Calls and the branch that is taken are followed in line. A loop's body is compiled whole, and
entered only in the steps where it differs.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import jax
import numpy as np

from oddout.compat import jaxprs
from oddout.compat.jaxprs import Body, Equation
from oddout.evidence.arrays import Array
from oddout.evidence.locator import interpreter, walking
from oddout.evidence.locator.computation import (
    Computation,
    Place,
    Settings,
    Step,
    Value,
    run_body,
)
from oddout.evidence.locator.grading import Grade, Level, distance, grade
from oddout.evidence.locator.interpreter import Side
from oddout.evidence.locator.uncompiled import run_uncompiled

GRAVE = 256  # a distance that rounding seldom reaches in one program or one step
_Result = TypeVar("_Result")
_MOST_CONSTANTS = 32
_MOST_LOOP_STEPS = 2000  # that are compared, unless the descent is exhaustive


@dataclass
class Region:
    """Operations that were compiled as one straight line: a program, or one step of a loop."""

    settings: Settings
    apart: float  # the distance between the device's results and the judge's
    steps: list[Step] = field(default_factory=list)
    grades: list[Grade] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)
    inner: list["Region"] = field(default_factory=list)

    def with_inner(self) -> Iterator["Region"]:
        for region in self.inner:
            yield from region.with_inner()
        yield self

    @property
    def has_fault(self) -> bool:
        grades = (verdict for region in self.with_inner() for verdict in region.grades)
        return any(verdict.level > Level.ROUNDING for verdict in grades)


class Descent:
    """Fills regions with graded steps, until a deadline.

    With `uncompiled`, the steps of a loop are compared with the judge run operation by operation.
    With `exhaustive`, every step of a loop that differs gravely is entered.
    """

    def __init__(
        self,
        settings: Settings,
        deadline: float,
        *,
        uncompiled: bool = False,
        exhaustive: bool = False,
    ) -> None:
        self._settings, self._deadline = settings, deadline
        self._uncompiled, self._exhaustive = uncompiled, exhaustive
        self.has_skipped_steps = False  # of a loop, which an exhaustive descent would examine
        self._constants: dict[str, set[bytes]] = defaultdict(set)  # by primitive

    def enter(self, region: Region, body: Body, arrays: Sequence[Array], place: Place) -> None:
        """What was graded stays in `region` if a callback raises, as one that checks may."""
        region.results = self._follow(region, body, walking.arguments_of(body, arrays), place)

    def _follow(
        self, region: Region, body: Body, arguments: Sequence[Value], place: Place
    ) -> list[Value]:
        return walking.follow(body, arguments, place, functools.partial(self._step, region))

    def _step(
        self, region: Region, equation: Equation, operands: list[Value], place: Place
    ) -> Sequence[Value]:
        walking.check_time(self._deadline)
        name, params = equation.primitive.name, equation.params
        if name in interpreter.IDENTITIES:
            return operands
        if name == "cond":
            branch = walking.branch_taken(params, operands[0])
            if _is_taken_on_cpu(params, operands[0]):
                return self._follow(region, branch, operands[1:], place)
            # The device's own branch may differ from the CPU's, but its operations must be right.
            region.inner.append(Region(self._settings, region.apart))
            inner = region.inner[-1]
            inner.results = self._follow(inner, branch, operands[1:], place)
        step = Step(equation, params, [self._operand(name, each) for each in operands], [], place)
        alone = Computation([step], self._settings)
        if inside := self._inside(alone):
            return self._follow(region, inside, alone.inputs, place)
        arrays, verdict = self.evaluate_step(region, step)
        results = [Value(a, var.aval) for a, var in zip(arrays, equation.outvars, strict=True)]
        region.steps.append(step._replace(results=results))
        region.grades.append(verdict)
        return results

    def evaluate_step(self, region: Region, step: Step) -> tuple[list[Array], Grade]:
        """Return the results to continue with, and the grade of the device's results for `step`."""
        if step.name in ("scan", "while"):
            self._compare_steps(region, step)
        alone = Computation([step], self._settings)
        if step.name == "platform_index":  # it selects the branch that the device ran
            return alone.run(Side.DEVICE), Grade(Level.SAME)
        judged = alone.run(Side.JUDGE)
        if step.name in ("scan", "while", "pure_callback", *interpreter.SIDE_EFFECTS):
            return judged, Grade(Level.SAME)
        return judged, grade(alone, alone.run(Side.DEVICE), judged)

    def _operand(self, primitive: str, value: Value) -> Value:
        """Each new constant takes a compilation, so past a few they are passed as inputs."""
        seen = self._constants[primitive]
        if value.is_constant and len(seen) < _MOST_CONSTANTS:
            seen.add(value.array.tobytes())
        if value.is_constant and value.array.tobytes() not in seen:
            return Value(value.array, value.aval)
        return value

    def _inside(self, alone: Computation) -> Body | None:
        """A shard_map, or a library's own primitive, as the operations of JAX that it comes to."""
        (step,) = alone.steps
        if any(jaxprs.is_key(value.aval) for value in step.operands):
            return None
        function: Any = alone.function(Side.DEVICE)
        if step.name != "shard_map":
            definition = getattr(step.equation.primitive, "impl", None)
            home = getattr(getattr(definition, "func", definition), "__module__", None) or "jax"
            if home.partition(".")[0] == "jax":
                return None

            def function(*given: Any) -> Any:
                known = dict(zip(alone.inputs, given, strict=True))
                operands = [known.get(value, value.array) for value in step.operands]
                return step.equation.primitive.impl(*operands, **step.params)

        try:
            with self._settings.applied(Side.DEVICE):
                body = jaxprs.body_of(jax.make_jaxpr(function)(*alone.arrays))
        except Exception:  # its definition cannot be traced, so it is judged whole
            return None
        calls_itself = any(each.primitive is step.equation.primitive for each in body.equations)
        types = [(result.aval.shape, result.aval.dtype) for result in body.results]
        fits = types == [(result.aval.shape, result.aval.dtype) for result in step.equation.outvars]
        return body._replace(is_jaxs_own=True) if fits and not calls_itself else None

    def _compare_steps(self, region: Region, loop: Step) -> None:
        """Enter the first step that differs at all, and the first two that differ gravely."""
        steps = walking.steps_of(loop)
        remaining_entries = {False: 1, True: 2}  # by whether the difference is grave
        step_number, judged = 0, None
        uncompiled_deadline = self._deadline if self._uncompiled else None
        while True:
            try:
                body, arrays, is_step = steps.send(judged)
            except StopIteration:
                return
            is_past_limit = step_number >= _MOST_LOOP_STEPS or not remaining_entries[True]
            if is_past_limit and not self._exhaustive:
                self.has_skipped_steps = True
                return
            walking.check_time(self._deadline)
            step_number += is_step
            judged, apart = compare(body, arrays, None, self._settings, uncompiled_deadline)
            is_grave = apart > GRAVE
            if apart and (remaining_entries[is_grave] or is_grave):
                kind = "scan" if loop.name == "scan" else "while loop"
                where = (
                    f"step {step_number} of a {kind}" if is_step else f"the condition of a {kind}"
                )
                context = f"{where}, in {loop.place.context}" if loop.place.context else where
                region.inner.append(Region(self._settings, apart))
                self.enter(region.inner[-1], body, arrays, loop.place._replace(context=context))
                if remaining_entries[is_grave]:
                    remaining_entries[is_grave] -= 1
                elif not region.inner[-1].has_fault:
                    region.inner.pop()  # so that memory does not grow with the number of steps
            if judged is None:
                return


def _is_taken_on_cpu(params: dict[str, Any], index: Value) -> bool:
    """Return whether the CPU takes the branch `index` of a cond, which may depend on platforms."""
    branch_platforms = params.get("branches_platforms")
    if not branch_platforms:
        return True
    on_cpu = [platforms is None or "cpu" in platforms for platforms in branch_platforms]
    # A program without a branch for the CPU has no other result to compare with.
    return not any(on_cpu) or on_cpu.index(True) == int(index.array)


def compare(
    body: Body,
    arrays: Sequence[Array],
    found: list[Array] | None,
    settings: Settings,
    uncompiled_deadline: float | None = None,
) -> tuple[list[Array] | None, float]:
    """Return the judge's results, None if a callback raised, and their distance from the device's.

    With `uncompiled_deadline`, the judge runs operation by operation until that time.
    """
    if uncompiled_deadline is None:
        judged = run_unless_callback_raises(lambda: run_body(body, arrays, Side.JUDGE, settings))
    else:
        judged = run_unless_callback_raises(
            lambda: run_uncompiled(body, arrays, settings, uncompiled_deadline)
        )
    if found is None:
        found = run_unless_callback_raises(lambda: run_body(body, arrays, Side.DEVICE, settings))
    if judged is None or found is None:
        return judged, 0.0 if judged is found else np.inf
    return judged, distance(found, judged)


def run_unless_callback_raises(run: Callable[[], _Result]) -> _Result | None:
    """Return None if a callback raises, as one that validates its operands may."""
    try:
        return run()
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if "callback" not in str(error).lower():
            raise
        return None

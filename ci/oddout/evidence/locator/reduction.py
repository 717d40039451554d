"""Reduces a program whose results NumPy's bounds rule out, to the fewest steps that do the same.

Nothing is compared with the CPU here, so the CPU's own faults are found too. The steps keep what
only a whole program has: its loops, its sharding, its donated inputs and its other results.
"""

import contextlib
import itertools
from collections.abc import Iterator, Sequence

import jax
import numpy as np
from jax import lax

from oddout.compat.jaxprs import Body, Equation
from oddout.evidence.arrays import Array
from oddout.evidence.locator import interpreter, walking
from oddout.evidence.locator.computation import Computation, Place, Settings, Step, Value
from oddout.evidence.locator.grading import Grade, grade_of, is_as_grave
from oddout.evidence.locator.groups import fewest_steps, needed_for
from oddout.evidence.locator.interpreter import Side
from oddout.evidence.locator.suspects import Suspect
from oddout.evidence.locator.walking import OutOfTimeError
from oddout.testing.dtypes import NEED_X64
from oddout.testing.oracle import programs as oracle
from oddout.testing.oracle.bounded import given

_LOOP_STEPS_TRIED = 12
_PLAINEST = np.dtype("float32")


def as_steps(
    body: Body,
    arrays: Sequence[Array],
    settings: Settings,
    donated: Sequence[int] = (),
    place: Place | None = None,
) -> Computation:
    """The program in one straight line, each step with NumPy's values."""
    steps: list[Step] = []

    def add(equation: Equation, operands: list[Value], here: Place) -> list[Value]:
        if equation.primitive.name in interpreter.IDENTITIES - {"sharding_constraint"}:
            return operands
        results = [Value(np.zeros(v.aval.shape, v.aval.dtype), v.aval) for v in equation.outvars]
        steps.append(Step(equation, equation.params, operands, results, here if place else Place()))
        for result, array in zip(
            results, Computation(steps[-1:], settings).run(Side.JUDGE), strict=True
        ):
            result.array = array
        return results

    arguments = walking.arguments_of(body, arrays)
    results = walking.follow(body, arguments, place or Place(), add)
    computed = {value for step in steps for value in step.results}
    outputs = [value for value in dict.fromkeys(results) if value in computed]
    return Computation(
        needed_for(outputs, steps), settings, outputs, [arguments[at] for at in donated]
    )


def smallest_suspect(
    whole: Computation, deadline: float, *, any_dtype: bool = False
) -> Suspect | None:
    """None if the fault does not show again. When time is up, it is the smallest so far."""
    if not (whole.steps and (verdict := grade_of(whole)).level):
        return None
    reduction = _Reduction(whole, verdict, deadline)
    with contextlib.suppress(OutOfTimeError):
        reduction.run()
        if any_dtype:
            reduction.try_plainest_dtype()
    return Suspect(reduction.smallest, reduction.verdict)


class _Reduction:
    def __init__(self, whole: Computation, verdict: Grade, deadline: float) -> None:
        self.smallest, self.verdict, self._deadline = whole, verdict, deadline

    def run(self) -> None:
        while True:
            while any(map(self._adopt, _with_fewer_results(self.smallest))):
                pass
            fewest_steps(self.smallest.steps, self.smallest.outputs, self._adopt_steps, least=1)
            if not any(map(self._adopt, _plainer(self.smallest))):
                break

    def try_plainest_dtype(self) -> None:
        # A position stays an integer, whatever is searched.
        if not {"argmin", "argmax", "top_k"} & {step.name for step in self.smallest.steps}:
            self._adopt(_in_float32(self.smallest))
        self._adopt(_without_x64(self.smallest))

    def _adopt_steps(self, steps: list[Step], outputs: list[Value]) -> bool:
        return self._adopt(self.smallest.with_steps(steps, outputs))

    def _adopt(self, trial: Computation | None) -> bool:
        walking.check_time(self._deadline)
        if not (trial and trial.steps):
            return False
        try:
            verdict = grade_of(trial)
        except (TypeError, ValueError):  # its steps no longer fit together
            return False
        if is_as_grave(verdict, self.verdict):
            self.smallest, self.verdict = trial, verdict
        return self.smallest is trial


def _with_fewer_results(faulty: Computation) -> Iterator[Computation]:
    outputs = faulty.outputs
    for kept in itertools.combinations(outputs, len(outputs) - 1) if outputs[1:] else ():
        yield faulty.with_steps(needed_for(kept, faulty.steps), kept)


def _plainer(faulty: Computation) -> Iterator[Computation]:
    if faulty.donated:
        yield Computation(faulty.steps, faulty.settings, faulty.outputs)
    yield from _with_fewer_results(faulty)
    for step in faulty.steps:
        yield from insides(step, faulty.settings)
        if not set(step.results) & set(faulty.outputs):  # it may only provide a buffer to write to
            steps = needed_for(faulty.outputs, [each for each in faulty.steps if each is not step])
            yield Computation(
                steps, faulty.settings, faulty.outputs, [*faulty.donated, *step.results]
            )
        if reshape := _as_reshape(step, faulty.settings):
            yield faulty.with_steps(
                [reshape if s is step else s for s in faulty.steps], faulty.outputs
            )
        for operand in step.operands if len(step.results) == 1 else ():
            if operand.type_name == step.results[0].type_name and not operand.is_constant:
                others = [each for each in faulty.steps if each is not step]
                yield _substituted(faulty, others, {step.results[0]: operand})


def _as_reshape(step: Step, settings: Settings) -> Step | None:
    """One name for the steps that only add, drop or move axes of length one."""
    if step.name not in ("transpose", "broadcast_in_dim", "squeeze"):
        return None
    before, after = (
        [n for n in each[0].aval.shape if n > 1] for each in (step.operands, step.results)
    )
    if before != after:
        return None
    with settings.applied(Side.DEVICE):
        traced = jax.make_jaxpr(lambda x: lax.reshape(x, step.results[0].aval.shape))
        equations = traced(step.operands[0].array).eqns
    return step._replace(equation=equations[0], params=equations[0].params) if equations else None


def insides(step: Step, settings: Settings) -> Iterator[Computation]:
    """The bodies that it runs. Their inputs are donated, since a loop updates its own in place."""

    def inside(body: Body, arrays: list[Array]) -> Computation:
        return as_steps(
            body, arrays, settings, range(len(arrays)), step.place if step.place.callers else None
        )

    if step.name not in ("scan", "while", "cond"):
        return
    if step.name == "cond":
        index, *others = step.operands
        yield inside(walking.branch_taken(step.params, index), [value.array for value in others])
        return
    steps, results = walking.steps_of(step), None
    with contextlib.suppress(StopIteration):
        for _ in range(_LOOP_STEPS_TRIED):
            body, arrays, _ = steps.send(results)
            bounds = oracle.evaluate(body, [*map(given, arrays)])
            results = [each.value.astype(each.dtype) for each in bounds]
            yield inside(body, arrays)


def _substituted(
    faulty: Computation, steps: Sequence[Step], new: dict[Value, Value]
) -> Computation:
    def swapped(values: Sequence[Value]) -> list[Value]:
        return [new.get(value, value) for value in values]

    steps = [s._replace(operands=swapped(s.operands), results=swapped(s.results)) for s in steps]
    computed = {value for step in steps for value in step.results}
    outputs = [value for value in dict.fromkeys(swapped(faulty.outputs)) if value in computed]
    return Computation(
        needed_for(outputs, steps), faulty.settings, outputs, swapped(faulty.donated)
    )


def _in_float32(faulty: Computation) -> Computation | None:
    """A fault that every dtype has is then one cause, and not one for each class of numbers."""
    dtype = faulty.outputs[0].array.dtype
    if dtype == _PLAINEST:
        return None
    indices = {value for step in faulty.steps for value in _indices_of(step)}
    values = {value for step in faulty.steps for value in (*step.operands, *step.results)}
    new = {
        value: Value(
            value.array.real.astype(_PLAINEST),
            value.aval.update(dtype=_PLAINEST),
            value.is_constant,
        )
        for value in values - indices
        if value.array.dtype == dtype
    }
    steps = [
        step._replace(params=interpreter.with_dtype(step.params, dtype, _PLAINEST))
        for step in faulty.steps
    ]
    return _substituted(faulty, steps, new)


def _without_x64(faulty: Computation) -> Computation | None:
    dtypes = {
        value.array.dtype.name for step in faulty.steps for value in (*step.operands, *step.results)
    }
    if not faulty.settings.x64 or dtypes & NEED_X64:
        return None
    settings = faulty.settings._replace(x64=False)
    return Computation(faulty.steps, settings, faulty.outputs, faulty.donated)


def _indices_of(step: Step) -> Sequence[Value]:
    if step.name.startswith(("gather", "scatter")):
        return step.operands[1:2]
    first = {"dynamic_slice": 1, "dynamic_update_slice": 2}.get(step.name, len(step.operands))
    return step.operands[first:]

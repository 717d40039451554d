"""Finds the fewest operations that differ when compiled together, where each is right alone."""

from collections.abc import Callable, Iterator, Sequence

from oddout.evidence.locator.computation import Computation, Settings, Step, Value
from oddout.evidence.locator.descent import GRAVE, Region
from oddout.evidence.locator.factorisations import NOT_UNIQUE
from oddout.evidence.locator.grading import Grade, Level, distance, grade_of
from oddout.evidence.locator.interpreter import SIDE_EFFECTS, Side
from oddout.evidence.locator.permitted_results import has_unspecified_result
from oddout.evidence.locator.walking import check_time
from oddout.testing.permitted import PermittedDifference

_OUTPUTS_TRIED = 4


def smallest_group(region: Region, deadline: float) -> tuple[Computation, Grade] | None:
    """Operations that differ alone are left out: their results are inputs, from the judge."""
    steps = [
        step
        for step, verdict in zip(region.steps, region.grades, strict=True)
        if _may_join_group(step, verdict)
    ]
    if len(steps) < 2:
        return None
    kept = {id(step) for step in steps}
    leaving = {value for step in region.steps if id(step) not in kept for value in step.operands}
    leaving.update(region.results or region.steps[-1].results)
    outputs = [value for step in steps for value in step.results if value in leaving]
    if not outputs:
        return None
    found = Computation(steps, region.settings, outputs).run(Side.DEVICE)
    apart = {
        value: distance([one], [value.array]) for value, one in zip(outputs, found, strict=True)
    }
    for output in sorted(outputs, key=lambda value: -apart[value])[:_OUTPUTS_TRIED]:
        if apart[output] and (group := _reduced(region.settings, steps, output, deadline)):
            return group, grade_of(group)
    return None


def _may_join_group(step: Step, verdict: Grade) -> bool:
    """Return whether the device's result for `step` is the judge's, up to rounding."""
    if not step.results or step.name in ("scan", "while", "pure_callback", *SIDE_EFFECTS):
        return False
    if step.name in NOT_UNIQUE or has_unspecified_result(step):
        return False
    is_rounding = verdict.permitted in ("", PermittedDifference.SCATTER_ORDER.value)
    return verdict.level <= Level.ROUNDING and is_rounding


def _reduced(
    settings: Settings, steps: Sequence[Step], output: Value, deadline: float
) -> Computation | None:
    def apart(steps: Sequence[Step], outputs: Sequence[Value]) -> float:
        check_time(deadline)
        return distance(Computation(steps, settings, outputs).run(Side.DEVICE), [outputs[0].array])

    steps = needed_for([output], steps)
    if not (least := min(apart(steps, [output]), GRAVE) / 2):
        return None
    steps, outputs = fewest_steps(steps, [output], lambda *trial: apart(*trial) >= least, least=2)
    return Computation(steps, settings, outputs)


def fewest_steps(
    steps: Sequence[Step],
    outputs: Sequence[Value],
    is_faulty: Callable[[list[Step], list[Value]], bool],
    *,
    least: int,
) -> tuple[Sequence[Step], Sequence[Value]]:
    """Delta debugging. Cutting a run of steps leaves what comes before it, or what comes after."""

    def smaller(at: int, size: int) -> Iterator[tuple[list[Step], list[Value]]]:
        cut = {value for step in steps[at : at + size] for value in step.results}
        if left := [value for value in outputs if value not in cut]:
            yield needed_for(left, [*steps[:at], *steps[at + size :]]), left
        for value in steps[at - 1].results if at else ():
            yield needed_for([value], steps[:at]), [value]

    size = len(steps) // 2
    while size:
        at = 0
        while at < len(steps) and len(steps) > least:
            trials = (trial for trial in smaller(at, size) if len(trial[0]) >= least)
            if found := next((trial for trial in trials if is_faulty(*trial)), None):
                steps, outputs = found
            else:
                at += size
        size = min(size, len(steps)) // 2
    return steps, outputs


def needed_for(outputs: Sequence[Value], steps: Sequence[Step]) -> list[Step]:
    needed, kept = set(outputs), []
    for step in reversed(steps):
        if needed.intersection(step.results):
            kept.append(step)
            needed.update(step.operands)
    return kept[::-1]

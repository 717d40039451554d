"""Accounts for one call of a program: identical, rounding, a located fault, or unexplained.

A difference is rounding if it is small and inside a narrow rounding envelope. Any other, and the
first of each program, is replayed on the device one operation at a time. It is then rounding only
if every operation is correct on its operands, and the call's results are inside a wide envelope
around the replay's. Every iteration of a loop that differs is checked in the same way.
"""

import enum
import math
from collections.abc import Callable, Hashable, Sequence

from oddout.compat import jaxprs
from oddout.compat.jaxprs import Body
from oddout.evidence.arrays import Array
from oddout.evidence.locator import interpreter, walking
from oddout.evidence.locator.computation import Computation, Place, Settings, Step
from oddout.evidence.locator.descent import Descent, Region, run_unless_callback_raises
from oddout.evidence.locator.grading import Grade, Level, distance, grade
from oddout.evidence.locator.groups import smallest_group
from oddout.evidence.locator.interpreter import Side
from oddout.evidence.locator.observation import (
    HOST_OUTPUT_PRIMITIVES,
    HostOutput,
    Observation,
    Observer,
)
from oddout.evidence.locator.permitted_results import has_unspecified_result
from oddout.evidence.locator.recording import Call
from oddout.evidence.locator.rounding_envelope import (
    NARROW,
    WIDE,
    RoundingEnvelope,
    are_identical,
)
from oddout.evidence.locator.suspects import Suspect

_MAX_CACHED_PROGRAMS = 1024


class Verdict(enum.IntEnum):
    """The verdict of a program is the largest of its parts' verdicts."""

    IDENTICAL = 0
    ROUNDING = 1  # or another permitted difference
    UNEXPLAINED = 2
    FAULT = 3  # a faulty operation was reported


class _CheckedProgram:
    """What is kept between the calls of one jaxpr: compiled code, but no arrays."""

    def __init__(self, body: Body, settings: Settings) -> None:
        self.observer = Observer(body, settings)
        self.envelope = RoundingEnvelope(self.observer)
        self.was_replayed = False

    def observe(self, side: Side, inputs: Sequence[Array]) -> Observation | None:
        return run_unless_callback_raises(lambda: self.observer.observe(side, inputs))


class CallChecker:
    """Checks calls, and passes every operation that differs to `on_suspect`. Not thread-safe."""

    def __init__(self, on_suspect: Callable[[Suspect], None]) -> None:
        self._on_suspect = on_suspect
        self._programs: dict[Hashable, _CheckedProgram] = {}

    def check_call(self, call: Call) -> Verdict:
        """Raises UncheckableError, or JAX's error if the reference cannot run the program."""
        program = self.get_program(jaxprs.body_of(call.program.jaxpr), call.settings)
        actual = None if call.outputs is None else Observation(call.outputs, [])
        if actual and program.observer.has_host_outputs:
            # The operands of callbacks were not recorded, so the device computes them again.
            repetition = program.observer.observe(Side.DEVICE, call.inputs)
            actual = actual._replace(host_outputs=repetition.host_outputs)
        return self.check_run(program, call.inputs, actual, Place((call.stack,)))

    def get_program(self, body: Body, settings: Settings) -> _CheckedProgram:
        # A jaxpr can be closed over different constants. The cached body keeps these ids in use.
        key = (id(body.equations), *map(id, body.constants), settings)
        if key not in self._programs:
            if len(self._programs) >= _MAX_CACHED_PROGRAMS:
                self._programs.clear()
            self._programs[key] = _CheckedProgram(body, settings)
        return self._programs[key]

    def check_run(
        self,
        program: _CheckedProgram,
        inputs: Sequence[Array],
        actual: Observation | None,
        place: Place,
    ) -> Verdict:
        """Check the `actual` results of `program` for `inputs`, which are None if it raised."""
        reference = program.observe(Side.JUDGE, inputs)
        if actual is None and reference is None:
            return Verdict.IDENTICAL
        if actual is None or reference is None:
            return self._explain_exception(program, inputs, place)
        actual_arrays, reference_arrays = actual.get_arrays(), reference.get_arrays()
        if are_identical(actual_arrays, reference_arrays):
            return Verdict.IDENTICAL
        envelope = program.envelope
        if (
            program.was_replayed
            and envelope.is_small_difference(actual_arrays, reference_arrays)
            and envelope.contains(
                actual_arrays,
                [reference_arrays],
                inputs=inputs,
                reference=reference_arrays,
                sampling=NARROW,
            )
        ):
            return Verdict.ROUNDING
        replay = _Replay(self, program, distance(actual.results, reference.results))
        replayed = replay.run(inputs, place)
        verdict = max(replay.loop_verdict, self._report_operations(program, replay.region))
        if verdict > Verdict.ROUNDING:
            return verdict
        replayed = _accept_unspecified_results(replay.region, replayed, actual)
        baselines = [replayed.get_arrays(), reference_arrays]
        if envelope.contains(
            actual_arrays, baselines, inputs=inputs, reference=reference_arrays, sampling=WIDE
        ):
            return Verdict.ROUNDING
        return self._report_group(replay.region)

    def _explain_exception(
        self, program: _CheckedProgram, inputs: Sequence[Array], place: Place
    ) -> Verdict:
        """Only one side has raised, which only a faulty operation can explain."""
        replay = _Replay(self, program, math.inf)
        run_unless_callback_raises(lambda: replay.run(inputs, place))
        verdict = self._report_operations(program, replay.region)
        return max(Verdict.UNEXPLAINED, replay.loop_verdict, verdict)

    def _report_operations(self, program: _CheckedProgram, region: Region) -> Verdict:
        """Report the faulty operations, and after the first replay those that round differently."""
        min_level = Level.IMPRECISE if program.was_replayed else Level.ROUNDING
        program.was_replayed = True
        verdict = Verdict.ROUNDING
        for part in region.with_inner():
            for step, step_grade in zip(part.steps, part.grades, strict=True):
                verdict = max(verdict, _get_verdict(step_grade))
                if step_grade.level >= min_level and step_grade.is_verified:
                    self._on_suspect(Suspect(Computation([step], part.settings), step_grade, part))
        return verdict

    def _report_group(self, region: Region) -> Verdict:
        """Search for operations that are faulty only when they are compiled together."""
        group = smallest_group(region, math.inf)
        if group is None or _get_verdict(group[1]) is not Verdict.FAULT:
            return Verdict.UNEXPLAINED
        self._on_suspect(Suspect(*group, region))
        return Verdict.FAULT


def _get_verdict(step_grade: Grade) -> Verdict:
    if step_grade.level > Level.ROUNDING:
        return Verdict.FAULT
    return Verdict.ROUNDING if step_grade.is_verified else Verdict.UNEXPLAINED


def _accept_unspecified_results(
    region: Region, replayed: Observation, actual: Observation
) -> Observation:
    """Return `replayed` with the call's own values for results that vary from run to run.

    Such a result, as of a scatter with duplicate indices, is graded as its operation's.
    """
    results = list(replayed.results)
    for step in region.steps:
        if len(step.results) == 1 and step.results[0] in region.results:
            index = region.results.index(step.results[0])
            if has_unspecified_result(step):
                alone = Computation([step], region.settings)
                step_grade = grade(alone, [actual.results[index]], alone.run(Side.JUDGE))
                if _get_verdict(step_grade) is Verdict.ROUNDING:
                    results[index] = actual.results[index]
    return replayed._replace(results=results)


class _Replay(Descent):
    """Runs a jaxpr on the device one operation at a time, and grades each on its own operands.

    It continues with the device's results, so that the final ones can be compared with the call's
    even after a comparison has changed, or a factorization has chosen other signs.
    """

    def __init__(self, checker: CallChecker, program: _CheckedProgram, apart: float) -> None:
        self._checker, self._body = checker, program.observer.body
        self.region = Region(program.observer.settings, apart)
        self.loop_verdict = Verdict.IDENTICAL
        self._host_outputs: list[HostOutput] = []
        super().__init__(self.region.settings, math.inf)

    def run(self, inputs: Sequence[Array], place: Place) -> Observation:
        self.enter(self.region, self._body, inputs, place)
        return Observation([value.array for value in self.region.results], self._host_outputs)

    def evaluate_step(self, region: Region, step: Step) -> tuple[list[Array], Grade]:
        if step.name in ("scan", "while"):
            return self._evaluate_loop(step), Grade(Level.SAME)
        if step.name in HOST_OUTPUT_PRIMITIVES:
            equation_id = id(step.equation)
            self._host_outputs += [HostOutput(equation_id, value.array) for value in step.operands]
            return [], Grade(Level.SAME)
        if step.name in ("platform_index", "pure_callback", *interpreter.SIDE_EFFECTS):
            return super().evaluate_step(region, step)
        alone = Computation([step], region.settings)
        actual, reference = alone.run(Side.DEVICE), alone.run(Side.JUDGE)
        step_grade = grade(alone, actual, reference)
        is_fault = _get_verdict(step_grade) is Verdict.FAULT
        return (reference if is_fault else actual), step_grade

    def _evaluate_loop(self, loop: Step) -> list[Array]:
        """Check every iteration of `loop`, and return its results."""
        if loop.name == "scan" and not loop.params["length"]:
            return Computation([loop], self.region.settings).run(Side.JUDGE)
        iterations = walking.steps_of(loop)
        kind = "scan" if loop.name == "scan" else "while loop"
        iteration_count, results = 0, None
        while True:
            try:
                body, inputs, is_iteration = iterations.send(results)
            except StopIteration as end:
                return list(end.value)
            iteration_count += is_iteration
            context = f"step {iteration_count} of" if is_iteration else "the condition of"
            outer_context = f", in {loop.place.context}" if loop.place.context else ""
            place = loop.place._replace(context=f"{context} a {kind}{outer_context}")
            results = self._check_iteration(body, inputs, place)

    def _check_iteration(self, body: Body, inputs: list[Array], place: Place) -> list[Array]:
        program = self._checker.get_program(body, self.region.settings)
        actual = program.observe(Side.DEVICE, inputs)
        verdict = self._checker.check_run(program, inputs, actual, place)
        self.loop_verdict = max(self.loop_verdict, verdict)
        if actual is None or verdict > Verdict.ROUNDING:
            actual = program.observer.observe(Side.JUDGE, inputs)
        self._host_outputs += actual.host_outputs
        return actual.results

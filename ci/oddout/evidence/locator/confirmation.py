"""Shows that an operation is why a test fails: with the judge's results for it, the test passes.

Each suspect's results go through the host, which hands back either the judge's or the device's
own. Both runs use the same compiled programs, so a pass is not owed to a fusion being undone.
"""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from oddout.compat import jax_hooks
from oddout.evidence.arrays import Array
from oddout.evidence.locator.computation import Computation, Settings, Step, Value
from oddout.evidence.locator.grading import Level, distance, grade, grade_without_device
from oddout.evidence.locator.suspects import Suspect
from oddout.formats.operations import number_class

RunTest = Callable[[], bool]  # runs the test once more, and says whether it passed
_MOST_SUSPECTS = 6
# Whether the correction is active in each run of a controlled trial. The sequence is not periodic,
# so a test whose outcome alternates does not match it. One that fails at random matches it with
# a probability of at most 1/256.
TRIAL_SEQUENCE = (False, True, True, False, False, True, False, True)
_REPEATED_CONTROL_RUNS = 3


class FlakyTestError(Exception):
    """The failing test passed in a run in which no correction was active."""


class _DifferingCall(NamedTuple):
    distance: float
    computation: Computation
    found: list[Array]
    judged: list[Array]


class Correction:
    """Stands between one suspect's primitive and the rest of the program."""

    def __init__(self, suspect: Suspect) -> None:
        self.suspect = suspect
        self.is_group = len(suspect.computation.steps) > 1
        self.active = True
        self._step = suspect.computation.steps[-1]
        # By operand types, and by whether the call is more than a rounding difference.
        self._worst_calls: dict[tuple[tuple[str, ...], bool], _DifferingCall] = {}

    @property
    def primitive(self) -> Any:
        return self._step.equation.primitive

    @property
    def _takes_one_value_twice(self) -> bool:
        operands = self._step.operands
        return len(operands) == 2 and operands[0] is operands[1]

    def inspector_for(self, types: Sequence[Any], params: dict[str, Any]) -> Any:
        own = [value.aval for value in self._step.operands]
        if number_class([str(t.dtype) for t in types]) != number_class([str(t.dtype) for t in own]):
            return None
        if bool(params.get("branches_platforms")) != bool(
            self._step.params.get("branches_platforms")
        ):
            return None
        # A slight difference is everywhere, so only this very group may be taken apart.
        is_slight = self.is_group and self.suspect.grade.level == Level.ROUNDING
        if is_slight and [each.shape for each in types] != [each.shape for each in own]:
            return None
        settings = Settings.current()._replace(by_numpy=self.suspect.computation.settings.by_numpy)
        return functools.partial(self._inspect, types, params, settings)

    def take_corrected_calls(self) -> list[Suspect]:
        """Return the worst corrected call for each operand type, and forget the recorded calls.

        Rounding differences are left out unless they are of the suspect's own kind.
        """
        calls, self._worst_calls = self._worst_calls.values(), {}
        suspects = []
        for call in calls:
            computation = self._mark_constants(call.computation)
            verdict = grade(computation, call.found, call.judged)
            if verdict.level:
                suspects.append(Suspect(computation, verdict))
        return [
            each
            for each in suspects
            if each.grade.level > Level.ROUNDING or each.kind == self.suspect.kind
        ]

    def _mark_constants(self, computation: Computation) -> Computation:
        """Mark the scalars that are constants in the suspect, which are not listed as operands."""
        (step,) = computation.steps
        constants = {
            value: dataclasses.replace(value, is_constant=True)
            for value, original in zip(step.operands, self._step.operands, strict=False)
            if original.is_constant and not value.array.ndim
        }
        operands = [constants.get(value, value) for value in step.operands]
        return Computation([step._replace(operands=operands)], computation.settings)

    def _inspect(
        self,
        types: Sequence[Any],
        params: dict[str, Any],
        settings: Settings,
        operands: Sequence[Array],
        found: Sequence[Array],
    ) -> Sequence[Array]:
        if not self.active:
            return found
        values = [Value(np.array(array), aval) for array, aval in zip(operands, types, strict=True)]
        if self._takes_one_value_twice and operands[0].tobytes() == operands[1].tobytes():
            values[1] = values[0]  # as isnan does, which is x != x
        equation = SimpleNamespace(primitive=self.primitive, params=params, invars=types)
        alone = Computation([Step(equation, params, values, [])], settings)
        judged = alone.judged(found)
        apart = distance(found, judged)
        # A permitted difference can be as large as a fault, and must not take its place.
        is_fault = self.suspect.grade.level > Level.ROUNDING or (
            apart > 4 and grade_without_device(alone, found, judged).level > Level.ROUNDING
        )
        key = tuple(value.type_name for value in values), is_fault
        if apart > (self._worst_calls[key].distance if key in self._worst_calls else 0):
            self._worst_calls[key] = _DifferingCall(apart, alone, [*map(np.array, found)], judged)
        return judged


@contextlib.contextmanager
def correcting(corrections: Collection[Correction]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for each in corrections:
            stack.enter_context(jax_hooks.intercepting(each.primitive, each.inspector_for))
        yield


def corrections_for(suspects: Sequence[Suspect]) -> list[Correction]:
    # Two with one primitive would correct each other's calls.
    by_primitive = {each.computation.steps[-1].name: each for each in reversed(suspects)}
    chosen = [each for each in suspects if each in by_primitive.values()][:_MOST_SUSPECTS]
    return [Correction(suspect) for suspect in chosen]


def find_needed_corrections(
    suspects: Sequence[Suspect], run_test: RunTest, *, recompile: bool = False
) -> list[Correction]:
    """Return the fewest corrections of `suspects` that make the test pass, if there are any.

    With `recompile`, a correction is turned off by compiling without it, as that of a group is.
    Raises FlakyTestError if the test passes in a control run.
    """
    corrections = corrections_for(suspects)
    recompiled = [each for each in corrections if recompile or each.is_group]
    switched = [each for each in corrections if each not in recompiled]
    with correcting(corrections):
        if not run_test():
            return []
        for each in reversed(switched):
            each.active = False
            each.active = not run_test()
        needed = [each for each in switched if each.active]
        if not recompiled:
            return needed if run_controlled_trial(needed, run_test) else []
    # A group is corrected by being taken apart, so it takes another compilation to leave one out.
    for candidate in reversed(recompiled):
        others = [each for each in recompiled if each is not candidate]
        with correcting([*needed, *others]):
            if run_test():
                recompiled = others
    causes = [each for each in corrections if each in needed or each in recompiled]
    if recompiled or not needed:
        is_cause = _run_recompiled_trial(causes, run_test)
    else:
        with correcting(needed):
            is_cause = run_controlled_trial(needed, run_test)
    return causes if is_cause else []


def run_controlled_trial(corrections: Sequence[Correction], run_test: RunTest) -> bool:
    """Return whether the test passes in exactly the runs in which `corrections` are active.

    The corrections must be compiled in. An inactive one still prevents fusion with its primitive,
    which can cure another fault, so a test that passes in every control run is not called flaky.
    Raises FlakyTestError if the outcomes of the control runs differ.
    """
    has_failed_control = False
    try:
        for active in TRIAL_SEQUENCE:
            for each in corrections:
                each.active = active
            passed = run_test()
            if passed and not active:
                repeats = (run_test() for _ in range(_REPEATED_CONTROL_RUNS))
                if has_failed_control or not all(repeats):
                    raise FlakyTestError
            if passed != active:
                return False
            has_failed_control |= not active
        return bool(corrections)
    finally:
        for each in corrections:
            each.active = True


def _run_recompiled_trial(corrections: Sequence[Correction], run_test: RunTest) -> bool:
    """Like `run_controlled_trial`, but the control runs are compiled without the corrections."""
    for active, runs in itertools.groupby(TRIAL_SEQUENCE):
        with correcting(corrections if active else []):
            for _ in runs:
                passed = run_test()
                if passed and not (active and corrections):
                    raise FlakyTestError
                if passed != active:
                    return False
    return True

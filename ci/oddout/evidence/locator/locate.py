"""The whole search for one failing test, and the short cut for the tests after it."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from oddout.evidence.locator import walking
from oddout.evidence.locator.confirmation import (
    Correction,
    FlakyTestError,
    RunTest,
    correcting,
    corrections_for,
    find_needed_corrections,
    run_controlled_trial,
)
from oddout.evidence.locator.derivatives import DerivativeCheck, WrongDerivative
from oddout.evidence.locator.grading import Level
from oddout.evidence.locator.inconclusive import (
    ChildProcessCheck,
    describe_search,
    find_disagreement,
)
from oddout.evidence.locator.recording import Call, Recorder
from oddout.evidence.locator.shared_faults import shared_faults
from oddout.evidence.locator.suspects import Search, Suspect
from oddout.formats.operations import Operation

_ALSO_SHOWN = 2
_MOST_IN_A_CHAIN = 3
_SOURCE_SEARCH_TIMEOUT_SECONDS = 5


class Answer(NamedTuple):
    # A fault that shows on several operand types is listed for each. Its last entry has the
    # source lines and the evidence.
    operations: list[Operation]
    note: str = ""  # why none of them is confirmed
    flaky: bool = False  # the test passed in a run with no correction active


_FLAKY_ANSWER = Answer([], flaky=True)


class Locator:
    """Remembers the last fault that it found, since the next test often fails by the same."""

    def __init__(self, with_evidence: Callable[[Suspect | WrongDerivative], Operation]) -> None:
        self._with_evidence = with_evidence
        self._derivatives = DerivativeCheck()
        self._last: Correction | None = None
        self._held = contextlib.ExitStack()  # keeps that correction compiled in
        # A test may use what was computed at import, or what an earlier test left in a cache.
        self._at_import: Recorder | None = Recorder()
        self._held.enter_context(self._at_import.recording())
        self._previous_calls_agree = True

    def close(self) -> None:
        self._held.close()

    def by_last_fault(self, run_test: RunTest) -> Answer | None:
        """Test the last confirmed fault on this test, in a controlled trial without a search.

        Returns None if it is not shown to be the cause. The operations have this test's operands.
        """
        if self._last is None:
            return None
        correction = self._last
        recorders: list[Recorder] = []

        def run_and_record_first() -> bool:
            if recorders:
                return run_test()
            recorders.append(Recorder())
            with recorders[0].recording():
                return run_test()

        try:
            is_cause = run_controlled_trial([correction], run_and_record_first)
        except FlakyTestError:
            return _FLAKY_ANSWER
        finally:
            observed = correction.take_corrected_calls()
        if not is_cause or {each.kind for each in observed} != {correction.suspect.kind}:
            return None
        *others, main = sorted(observed, key=lambda each: each.preference)
        search = _search_source_lines(correction.suspect, recorders[0].calls)
        operations = [*(each.operation for each in others), search.add_sources(main.operation)]
        return Answer([dataclasses.replace(each, confirmed=True) for each in operations])

    def locate(self, run_test: RunTest, deadline: float) -> Answer:
        self.close()
        previous_calls_agree, self._previous_calls_agree = self._previous_calls_agree, False
        recorder, search, children = Recorder(), Search(deadline), ChildProcessCheck()
        try:
            with recorder.recording(), self._derivatives.noting():
                if run_test():
                    return _FLAKY_ANSWER
            has_child = children.has_seen_child()
            causes = self._find_causes(search, recorder, run_test, deadline)
        except FlakyTestError:
            return _FLAKY_ANSWER
        finally:
            if self._last:
                self._held.enter_context(correcting([self._last]))
        if causes:
            return Answer([dataclasses.replace(each, confirmed=True) for each in causes])
        if previous_calls_agree and find_disagreement(recorder, search) is None:
            self._previous_calls_agree = self._check_calls_at_import(deadline)
        note = describe_search(
            recorder,
            search,
            timed_out=time.monotonic() > deadline,
            has_child=has_child,
            previous_calls_agree=self._previous_calls_agree,
        )
        return Answer(
            [each.operation for each in search.ranked(Level.ROUNDING)[:_ALSO_SHOWN]], note
        )

    def _find_causes(
        self, search: Search, recorder: Recorder, run_test: RunTest, deadline: float
    ) -> list[Operation]:
        """Try each kind of cause, from the cheapest to search for to the costliest."""

        def confirm(rounds: Iterator[list[Suspect]]) -> list[Correction]:
            for suspects in rounds:
                if time.monotonic() > deadline:
                    break
                if needed := find_needed_corrections(suspects, run_test):
                    return needed
                if run_test():  # a control run with no correction compiled in
                    raise FlakyTestError
            return []

        search.judge(recorder.calls)
        differing_programs = set(search.differing_programs)
        needed = confirm(_generate_rounds(search, run_test, recorder, deadline))
        if len(needed) == 1 and not needed[0].is_group:
            self._last = Correction(needed[0].suspect)
        if not needed and time.monotonic() < deadline:
            if wrong_derivative := self._derivatives.confirmed(run_test):
                return [self._with_evidence(wrong_derivative)]
            needed = _confirm_fusion_dependent_fault(search, differing_programs, run_test, deadline)
        if not needed:
            search.judge(recorder.calls, uncompiled=True)
            needed = confirm(search.rounds())
        return [operation for each in needed for operation in self._describe(each, search)]

    def _describe(self, correction: Correction, search: Search) -> Iterator[Operation]:
        """Yield the suspect, and each other fault that its correction removed from the test."""
        by_kind = {correction.suspect.kind: [correction.suspect]}
        corrected = correction.take_corrected_calls()
        for suspect in sorted(corrected, key=lambda each: each.preference, reverse=True):
            if suspect.kind in by_kind or suspect.grade.level > Level.ROUNDING:
                by_kind.setdefault(suspect.kind, []).append(suspect)
        for main, *others in sorted(by_kind.values(), key=lambda suspects: suspects[0].rank):
            operation = search.add_sources(self._with_evidence(main))
            if others and all(each.operation.operands != operation.operands for each in others):
                # The search batches the shards of a shard_map, so its shapes are not the test's.
                operation = dataclasses.replace(operation, operands=others[0].operation.operands)
            for other in others:
                if other.operation.operands != operation.operands:
                    yield other.operation
            yield operation

    def _check_calls_at_import(self, deadline: float) -> bool:
        """Return whether the calls before the first test agree with the CPU's. Judges them once."""
        recorder, self._at_import = self._at_import, None
        if recorder is None:
            return True
        search = Search(deadline)
        search.judge(recorder.calls)
        search.judge(recorder.calls, uncompiled=True)
        return find_disagreement(recorder, search) is None


def _generate_rounds(
    search: Search, run_test: RunTest, first: Recorder, deadline: float
) -> Iterator[list[Suspect]]:
    """A second fault may show only on values that the test gets once the first is corrected."""
    yield from search.rounds()
    corrected = 0
    while corrected < len(suspects := search.ranked(Level.IMPRECISE)) <= _MOST_IN_A_CHAIN:
        corrected, recorder = len(suspects), Recorder()
        with correcting(corrections_for(suspects)), recorder.recording():
            run_test()
        search.judge(recorder.calls)
        yield from search.rounds()
    yield from filter(None, [search.add_suspects(shared_faults(first.calls, deadline))])


def _confirm_fusion_dependent_fault(
    search: Search, differing_programs: set[str], run_test: RunTest, deadline: float
) -> list[Correction]:
    """Confirm an operation that is wrong alone but right when fused, in a test that compares both.

    An inactive correction prevents the fusion, so that both results are wrong in the same way and
    the test passes. The control runs must then be compiled without it. That is valid only if the
    inactive correction cures none of `differing_programs`, as it would a fault of the fusion.
    """
    faults = [each for each in search.ranked(Level.IMPRECISE) if each.grade.level > Level.ROUNDING]
    corrections, recorder = corrections_for(faults), Recorder()
    if not corrections or any(each.is_group for each in corrections):
        return []
    for correction in corrections:
        correction.active = False
    with correcting(corrections), recorder.recording():
        if not run_test():
            return []
    unfused = Search(deadline)
    unfused.judge(recorder.calls)
    if not differing_programs <= unfused.differing_programs:
        return []
    return find_needed_corrections(faults, run_test, recompile=True)


def _search_source_lines(suspect: Suspect, calls: Sequence[Call]) -> Search:
    """Return a search that has the lines at which the single operation `suspect` differs."""
    deadline = time.monotonic() + _SOURCE_SEARCH_TIMEOUT_SECONDS
    search, primitive = Search(deadline), suspect.computation.steps[-1].name
    calls = [call for call in calls if walking.contains_primitive(call.program.jaxpr, primitive)]
    if suspect.computation.settings.by_numpy:
        search.add_suspects(shared_faults(calls, deadline))
    else:
        search.judge(calls)
        search.examine_single_operations()
    return search

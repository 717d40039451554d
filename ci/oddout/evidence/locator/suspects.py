"""From recorded calls to the operations that differ, the gravest first."""

import contextlib
import functools
import linecache
import logging
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from oddout.compat import jaxprs
from oddout.core.text import shorten
from oddout.evidence.locator.computation import Computation, Place
from oddout.evidence.locator.descent import GRAVE, Descent, Region, compare
from oddout.evidence.locator.grading import Grade, Level, is_shared_by_judge
from oddout.evidence.locator.groups import smallest_group
from oddout.evidence.locator.interpreter import Side
from oddout.evidence.locator.recording import Call
from oddout.evidence.locator.source_lines import relative, users_frame
from oddout.evidence.locator.walking import OutOfTimeError, contains_primitive
from oddout.formats.operations import Operation, Severity, SourceLine

_CALLS_ENTERED = 2  # of one program from one line, before the exhaustive round
_NEGLIGIBLE_DISTANCE = 4  # in eps
_SHOWN_AROUND = 30  # operations on either side, for the report's figure
_SEVERITIES: dict[Level, Severity] = {
    Level.ROUNDING: "rounding",
    Level.IMPRECISE: "imprecise",
    Level.WRONG: "wrong",
    Level.ERROR: "error",
}
_log = logging.getLogger(__name__)


# An operation's id and severity, and why it is permitted. One id can cover several of these.
Kind = tuple[str, Severity, str]


def _get_kind(operation: Operation) -> Kind:
    return operation.id, operation.severity, operation.permitted


@dataclass(eq=False)
class Suspect:
    """An operation, or a group, that differs on inputs which the test gave it."""

    computation: Computation
    grade: Grade
    region: Region | None = None

    @property
    def kind(self) -> Kind:
        return _get_kind(self.operation)

    @property
    def rank(self) -> tuple[Level, float]:
        return self.grade.level, self.grade.error

    @functools.cached_property
    def is_shared_by_cpu(self) -> bool:
        """Whether this is a group whose results the CPU's compiler changes too."""
        group = self.computation
        if len(group.steps) == 1 or group.settings.by_numpy:
            return False
        return is_shared_by_judge(group, group.run(Side.DEVICE))

    @property
    def preference(self) -> tuple[Level, int, float]:
        """Orders the calls of one operation: the most severe one is reported.

        Among equally severe faults it is the one with the smallest operands, because a known
        failure that was accepted for large operands must not cover it.
        """
        element_count = sum(value.array.size for value in self.computation.inputs)
        is_fault = self.grade.level > Level.ROUNDING
        return self.grade.level, -element_count if is_fault else 0, self.grade.error

    @functools.cached_property
    def operation(self) -> Operation:
        steps = self.computation.steps
        frame = users_frame(steps[-1].place.frames())
        operands = self.computation.inputs or steps[0].operands
        errors, position = self._errors_around()
        return Operation(
            primitives=[step.name for step in steps],
            operands=[value.type_name for value in operands],
            severity=_SEVERITIES[self.grade.level],
            summary=self.grade.summary,
            source=f"{relative(frame.file)}:{frame.line}" if frame else "",
            function=frame.function if frame else "",
            code=shorten(linecache.getline(frame.file, frame.line).strip(), 160) if frame else "",
            context=steps[-1].place.context,
            errors=errors,
            position=position,
            permitted=self.grade.permitted,
            shared_by_cpu=self.is_shared_by_cpu,
        )

    def _errors_around(self) -> tuple[list[tuple[str, float]], int]:
        if not self.region:
            return [], -1
        steps, errors = self.region.steps, [grade.error for grade in self.region.grades]
        at = next(at for at, step in enumerate(steps) if step is self.computation.steps[-1])
        errors[at], first = self.grade.error, max(at - _SHOWN_AROUND, 0)
        shown = range(first, min(at + _SHOWN_AROUND + 1, len(steps)))
        return [
            (steps[each].name, float(f"{min(errors[each], 1):.1g}")) for each in shown
        ], at - first


class _DifferingCall(NamedTuple):
    distance: float
    call: Call
    uncompiled: bool  # its reference is the judge run operation by operation


class Search:
    """Judges the calls, and then gives suspects in rounds, each costlier than the one before."""

    def __init__(self, deadline: float) -> None:
        self._deadline = deadline
        self._differing: list[_DifferingCall] = []
        self._deferred: list[_DifferingCall] = []  # until the exhaustive round
        self._regions: list[Region] = []
        self._suspects: dict[Kind, Suspect] = {}  # the preferred one of each kind
        self._source_lines: dict[Kind, dict[str, SourceLine]] = {}
        self._offered: set[Kind] = set()  # those that a round has given
        self.judged = 0
        self.unjudged = 0
        self.differing = 0
        self.differing_from_uncompiled = 0
        self.differing_programs: set[str] = set()

    def judge(self, calls: Iterable[Call], *, uncompiled: bool = False) -> None:
        """Compare `calls` with the judge, which with `uncompiled` runs operation by operation."""
        unjudged_count = 0
        for call in calls:
            apart = self._measure_distance(call, uncompiled=uncompiled)
            if apart is None:
                unjudged_count += 1
                continue
            if apart:
                self._differing.append(_DifferingCall(apart, call, uncompiled))
            if uncompiled:
                self.differing_from_uncompiled += bool(apart)
                continue
            self.judged += 1
            if apart:
                self.differing += 1
                self.differing_programs.add(call.program.name)
        self.unjudged = (
            max(self.unjudged, unjudged_count) if uncompiled else self.unjudged + unjudged_count
        )

    def _measure_distance(self, call: Call, *, uncompiled: bool) -> float | None:
        """Return how far the call's results are from the judge's, or None if that is unknown."""
        if time.monotonic() > self._deadline:
            return None
        body, deadline = jaxprs.body_of(call.program.jaxpr), self._deadline if uncompiled else None
        try:
            _, apart = compare(body, call.inputs, call.outputs, call.settings, deadline)
        except Exception:  # as for a kernel that only the GPU has
            _log.debug("%s cannot be judged", call.program.name, exc_info=True)
            return None
        if apart and contains_primitive(call.program.jaxpr, "io_callback"):
            # The replay has zeros for the callback's results. Its operations can still be graded.
            self._differing.append(_DifferingCall(apart, call, uncompiled))
            return None
        return apart

    def rounds(self) -> Iterator[list[Suspect]]:
        """After each round that adds one, all the suspects that are worth confirming by then."""
        for least, level in ((GRAVE, Level.IMPRECISE), (0, Level.IMPRECISE), (0, Level.ROUNDING)):
            for look in (self._look_at_single_operations, self._look_at_groups):
                with contextlib.suppress(OutOfTimeError):
                    look(least, level)
                yield from self._offer_new_suspects(level)
        with contextlib.suppress(OutOfTimeError):
            while self._deferred:
                self._enter(self._deferred.pop(0), exhaustive=True)
                self._look_at_groups(GRAVE, Level.IMPRECISE)
                self._regions.clear()
                yield from self._offer_new_suspects(Level.ROUNDING)

    def _offer_new_suspects(self, least: Level) -> Iterator[list[Suspect]]:
        suspects = self.ranked(least)
        kinds = {each.kind for each in suspects}
        if not kinds <= self._offered:
            self._offered |= kinds
            yield suspects

    def examine_single_operations(self) -> None:
        """Grade the operations of the differing calls, without a search for groups."""
        with contextlib.suppress(OutOfTimeError):
            self._look_at_single_operations(0, Level.ROUNDING)

    def ranked(self, least: Level) -> list[Suspect]:
        """Return the suspects of level `least` or above, the most severe first.

        A permitted difference can be large, so it counts as imprecise.
        """

        def get_level(suspect: Suspect) -> Level:
            return Level.IMPRECISE if suspect.grade.permitted else suspect.grade.level

        suspects = [each for each in self._suspects.values() if get_level(each) >= least]
        return sorted(
            suspects,
            key=lambda each: (each.grade.level, get_level(each), each.grade.error),
            reverse=True,
        )

    def add_suspects(self, suspects: Iterable[Suspect]) -> list[Suspect]:
        """Record `suspects`, and return the preferred one of each kind, the most severe first."""
        kinds = {self._add(suspect) for suspect in suspects}
        return [each for each in self.ranked(Level.ROUNDING) if each.kind in kinds]

    def add_sources(self, operation: Operation) -> Operation:
        """Return `operation` with every source line at which a suspect of its kind was found."""
        lines = self._source_lines.get(_get_kind(operation), {})
        if lines and not operation.source:
            first = next(iter(lines.values()))
            operation = replace(
                operation, source=first.source, function=first.function, code=first.code
            )
        others = [line for source, line in lines.items() if source != operation.source]
        return replace(operation, other_sources=others)

    def _look_at_single_operations(self, least: float, _: Level) -> None:
        entry_counts: Counter[object] = Counter()
        due = [each for each in self._differing if each.distance > least]
        self._differing = [each for each in self._differing if each.distance <= least]
        for differing in sorted(due, key=lambda each: -each.distance):
            call_site = differing.call.program.jaxpr, users_frame(differing.call.stack)
            entry_counts[call_site] += 1
            if entry_counts[call_site] <= _CALLS_ENTERED:
                self._enter(differing, exhaustive=False)
            elif differing.distance > _NEGLIGIBLE_DISTANCE:
                self._deferred.append(differing)

    def _enter(self, differing: _DifferingCall, *, exhaustive: bool) -> None:
        call = differing.call
        body, place = jaxprs.body_of(call.program.jaxpr), Place((call.stack,))
        top = Region(call.settings, differing.distance)
        descent = Descent(
            call.settings, self._deadline, uncompiled=differing.uncompiled, exhaustive=exhaustive
        )
        try:
            descent.enter(top, body, call.inputs, place)
        except OutOfTimeError:
            raise
        except Exception:  # a callback that checks its input has raised, on the judge's values
            _log.debug("%s was not followed to its end", call.program.name, exc_info=True)
        finally:
            if descent.has_skipped_steps:
                self._deferred.append(differing)
            for region in top.with_inner():
                self._regions.append(region)
                for step, grade in zip(region.steps, region.grades, strict=True):
                    if grade.level:
                        self._add(Suspect(Computation([step], call.settings), grade, region))

    def _look_at_groups(self, least: float, level: Level) -> None:
        if level > Level.ROUNDING:
            least = GRAVE
        due = [region for region in self._regions if region.apart > least]
        self._regions = [region for region in self._regions if region.apart <= least]
        for region in due:
            try:
                group = smallest_group(region, self._deadline)
            except OutOfTimeError:
                raise
            except Exception:
                _log.debug("no group was found", exc_info=True)
                continue
            if group and group[1].level:
                self._add(Suspect(*group, region))

    def _add(self, suspect: Suspect) -> Kind:
        kind, operation = suspect.kind, suspect.operation
        if kind not in self._suspects or suspect.preference > self._suspects[kind].preference:
            self._suspects[kind] = suspect
        if operation.source:
            line = SourceLine(operation.source, operation.function, operation.code)
            self._source_lines.setdefault(kind, {})[line.source] = line
        return kind

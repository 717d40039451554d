"""Inside a process of the command: checks its calls of JAX, and reports the results."""

import atexit
import dataclasses
import logging
import os
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from oddout.compat import jax_internals
from oddout.compat.checks import MISMATCHES
from oddout.harness import device
from oddout.harness.compare.reports import CallCounts, ReportWriter, WatchTask

if TYPE_CHECKING:
    from oddout.evidence.locator.suspects import Suspect
    from oddout.evidence.locator.whole_program import CallResult, ProgramJudge

_MAX_PROBLEMS = 5
_log = logging.getLogger(__name__)
ExemptSubprocesses = Callable[[], AbstractContextManager[None]]


def watch_calls(task: WatchTask, exempt_subprocesses: ExemptSubprocesses) -> None:
    """Call once JAX is imported."""
    reporter = _Reporter(task, exempt_subprocesses)
    if jax_internals.has_started():
        reporter.add_problem(
            "JAX may have computed before oddout could watch it: a .pth file starts it, or oddout "
            "does not know this version of JAX."
        )
    try:
        from oddout.compat import jax_hooks
        from oddout.evidence.locator.whole_program import ProgramJudge

        judge = ProgramJudge(reporter)
        jax_hooks.on_probe_failure.append(reporter.add_incompatibility)
    except MISMATCHES as mismatch:
        reporter.add_incompatibility(str(mismatch))
    else:
        atexit.register(_finish, judge)  # after JAX's own handler, so that it runs first


def _finish(judge: "ProgramJudge") -> None:
    from oddout.compat import jax_hooks

    judge.wait_for_queued_calls()
    if jax_internals.has_started():
        jax_hooks.probe()  # no call has triggered it if the hooks miss them all


class _Reporter:
    """A `CallListener` that writes one report for each process."""

    def __init__(self, task: WatchTask, exempt_subprocesses: ExemptSubprocesses) -> None:
        self._task, self._exempt_subprocesses = task, exempt_subprocesses
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._writer: ReportWriter | None = None
        self._operation_keys: set[tuple[object, ...]] = set()

    def _get_writer(self) -> ReportWriter:
        self._writer = self._writer or ReportWriter(self._task)
        return self._writer

    def start_call(self) -> None:
        with self._lock:
            self._get_writer().add_counts(CallCounts(started=1))

    def finish_call(self, result: "CallResult") -> None:
        if result.problem:
            self.add_problem(result.problem)
        # A checked call is finished by the one thread that is not watched.
        needs_device_facts = result.is_checked and not self._get_writer().findings.device_facts
        device_facts = device.check(self._task.platform) if needs_device_facts else {}
        with self._lock:
            writer = self._get_writer()
            findings = writer.findings
            if device_facts or (result.overwriting_program and not findings.overwriting_program):
                findings.device_facts |= device_facts
                findings.overwriting_program = result.overwriting_program
                writer.save_findings()
            writer.add_counts(
                CallCounts(finished=1, checked=result.is_checked, differing=result.differs)
            )

    def add_suspect(self, suspect: "Suspect") -> None:
        """Record a fault once for each source line and operand types, and rounding once."""
        from oddout.evidence.locator.grading import Level
        from oddout.evidence.locator.reproduction import with_evidence

        operation, is_fault = suspect.operation, suspect.grade.level > Level.ROUNDING
        key = (operation.id, operation.source, *operation.operands) if is_fault else (operation.id,)
        if key in self._operation_keys:
            return
        if is_fault:
            directory = Path(self._task.evidence_directory)
            try:
                with self._exempt_subprocesses():
                    operation = with_evidence(suspect, directory, self._task.name)
            except Exception:  # the fault is still reported
                _log.warning("oddout cannot write a reproducer", exc_info=True)
            # With no test to explain, it is enough that it is faulty on its own operands.
            operation = dataclasses.replace(operation, confirmed=True)
        with self._lock:
            self._operation_keys.add(key)
            writer = self._get_writer()
            writer.findings.operations.append(operation.to_json())
            writer.save_findings()

    def add_incompatibility(self, cause: str) -> None:
        version = sys.modules["jax"].__version__
        self.add_problem(
            f"oddout cannot watch JAX {version}: {cause}. Upgrade oddout, or use an older JAX."
        )

    def add_problem(self, problem: str) -> None:
        with self._lock:
            writer = self._get_writer()
            problems = writer.findings.problems
            if problem not in problems and len(problems) < _MAX_PROBLEMS:
                problems.append(problem)
                writer.save_findings()

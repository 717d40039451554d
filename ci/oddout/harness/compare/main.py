"""Runs the command, and journals each faulty operation as if it were a failed test."""

import json
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from oddout.core.errors import CannotRunError
from oddout.core.redaction import Redactor, StreamRedactor
from oddout.core.test_ids import COMPARED_PROGRAM
from oddout.formats.folder import EVIDENCE, LOG
from oddout.formats.job import Job
from oddout.formats.journal import Attempt, Collected, Journal, Status
from oddout.formats.operations import OPERATION, Operation
from oddout.harness import variables
from oddout.harness.compare.instrumentation import add_instrumentation
from oddout.harness.compare.process_monitor import ProcessMonitor
from oddout.harness.compare.reports import ProcessReport, WatchTask, read_reports
from oddout.harness.ending import ControllerNotes
from oddout.harness.environment import record_environment, wrong_device
from oddout.harness.processes import ending

_MAX_LINE_BYTES = 1 << 16
_MAX_LISTED = 5  # problems, or operations within rounding


def run_command(job: Job, journal: Journal, scratch: Path) -> int:
    """Run `job.command`, and leave in `scratch` the notes that say whether all was checked."""
    task = WatchTask(
        COMPARED_PROGRAM, job.platform, str(scratch / "reports"), str(Path(job.out, EVIDENCE))
    )
    task.marker_path.parent.mkdir()
    task.marker_path.write_bytes(b"\0")  # an empty file cannot be mapped
    start_time, notes = time.monotonic(), ControllerNotes()
    try:
        with ProcessMonitor(task.marker_path) as monitor:
            status = _run_instrumented(job, journal, task)
        reports = read_reports(task)
        _write_results(job, journal, reports, time.monotonic() - start_time)
        notes.error = "\n".join(_list_problems(status, reports, monitor.problems))
    except CannotRunError as error:
        notes.error = str(error)
    notes.save(scratch)
    return 0


def _run_instrumented(job: Job, journal: Journal, task: WatchTask) -> int:
    env = variables.for_child(job.platform, job.gpu_ids, {"PYTHONUNBUFFERED": "1"})
    env["PATH"] = os.pathsep.join(filter(None, [str(Path(sys.executable).parent), env.get("PATH")]))
    try:
        program = subprocess.Popen(
            job.command,
            env=add_instrumentation(env, task),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
    except OSError as error:
        cause = f"{job.command[0]} cannot be started: {error.strerror}."
        raise CannotRunError(cause, "Give a command such as `python train.py`.") from None
    with program, Path(job.out, LOG).open("ab", buffering=0) as log:
        assert program.stdout
        for chunk in _read_redacted(program.stdout):
            log.write(chunk)
            journal.show(chunk.decode(errors="replace"))
    return program.returncode


def _read_redacted(output: IO[bytes]) -> Iterator[bytes]:
    redactor = StreamRedactor(Redactor.from_variables(os.environ))
    while line := output.readline(_MAX_LINE_BYTES):
        yield redactor.redact_chunk(line)
    yield redactor.flush()


def _write_results(
    job: Job, journal: Journal, reports: list[ProcessReport], duration_seconds: float
) -> None:
    all_findings = [report.findings for report in reports]
    all_device_facts = [findings.device_facts for findings in all_findings if findings.device_facts]
    for device_facts in all_device_facts:
        if "problem" in device_facts:
            raise wrong_device(job.platform, device_facts["problem"])
    if not all_device_facts:
        return
    record_environment(job, journal, all_device_facts[0], os.environ, workers=1)
    operations = [
        Operation(**json.loads(text)) for findings in all_findings for text in findings.operations
    ]
    attempts = _create_failures([operation for operation in operations if operation.confirmed])
    for findings in all_findings:
        if findings.overwriting_program:
            message = f"The program {findings.overwriting_program} overwrote one of its inputs"
            attempts.append(
                Attempt("compare::inputs", outcome="failed", phase="call", message=message)
            )
            break
    attempts = attempts or [Attempt(COMPARED_PROGRAM, seconds=duration_seconds)]
    journal.write(Collected(len(attempts), [attempt.nodeid for attempt in attempts]))
    for attempt in attempts:
        journal.write(attempt)
    checked = sum(report.counts.checked for report in reports)
    differing = sum(report.counts.differing for report in reports)
    journal.write(
        Status(f"Judged {checked:,} calls of JAX, of which {differing:,} differ from the CPU's")
    )
    rounding = {operation.id: operation for operation in operations if not operation.confirmed}
    for operation in list(rounding.values())[:_MAX_LISTED]:
        label = f"Permitted ({operation.permitted})" if operation.permitted else "Within rounding"
        journal.write(Status(f"{label}: {operation.title}, at {operation.source}"))


def _create_failures(operations: list[Operation]) -> list[Attempt]:
    """Return one failure for each source line and operand types.

    A known failure may accept an operation for some operands only, so each must be matched.
    """
    distinct: dict[tuple[str, ...], Operation] = {}
    # The occurrence that wrote the evidence comes first, whichever process found it.
    for operation in sorted(operations, key=lambda op: not (op.limit or op.workaround)):
        distinct.setdefault((operation.id, operation.source, *operation.operands), operation)
    occurrence_counts: Counter[str] = Counter()
    failures = []
    for operation in distinct.values():
        occurrence_counts[operation.id] += 1
        count = occurrence_counts[operation.id]
        suffix = f"[{count}]" if count > 1 else ""
        failures.append(
            Attempt(
                f"compare::{'_'.join(operation.primitives[:3])}_{operation.id}{suffix}",
                outcome="failed",
                phase="call",
                message=operation.title,
                text=f"{operation.source}: {operation.code}",
                properties=[(OPERATION, operation.to_json())],
            )
        )
    return failures


def _list_problems(
    status: int, reports: list[ProcessReport], process_problems: list[str]
) -> list[str]:
    """Return the reasons why the comparison is incomplete."""
    problems = []
    if status:
        problems.append(f"The command {ending(status)}. Only its calls until then were checked.")
    problems += process_problems
    if any(report.counts.finished < report.counts.started for report in reports):
        problems.append(
            "A process ended during a call of JAX, which was therefore not checked. "
            "Let the command wait for all of its processes and threads."
        )
    problems += [problem for report in reports for problem in report.findings.problems]
    if not problems and not any(report.counts.checked for report in reports):
        problems.append("The command made no call of JAX. Give a command that computes with JAX.")
    return list(dict.fromkeys(problems))[:_MAX_LISTED]

"""The files through which the processes of the command report to the harness."""

import dataclasses
import json
import mmap
import struct
import uuid
from pathlib import Path
from typing import NamedTuple

from oddout.core.files import write_atomically

TASK_VARIABLE = "ODDOUT_COMPARE"  # holds a WatchTask as JSON
_COUNTS_FORMAT = struct.Struct("4Q")


@dataclasses.dataclass(frozen=True)
class WatchTask:
    """What the harness tells the processes of the command."""

    name: str
    platform: str
    report_directory: str
    evidence_directory: str
    is_watching: bool = True  # False in the processes that oddout starts to try a reproducer

    def to_json(self) -> str:
        return json.dumps(vars(self))

    @property
    def marker_path(self) -> Path:
        """A file that every instrumented process maps, so that /proc shows which are not."""
        return Path(self.report_directory, "oddout-instrumented")


class CallCounts(NamedTuple):
    started: int = 0
    finished: int = 0  # fewer than `started` if the process ended during a call or its check
    checked: int = 0
    differing: int = 0


@dataclasses.dataclass
class Findings:
    """What one process has found so far."""

    device_facts: dict[str, str] = dataclasses.field(default_factory=dict)
    operations: list[str] = dataclasses.field(default_factory=list)  # each as JSON
    problems: list[str] = dataclasses.field(default_factory=list)
    overwriting_program: str | None = None


class ProcessReport(NamedTuple):
    counts: CallCounts
    findings: Findings


class ReportWriter:
    """Keeps the report of one process current on disk, so that it survives SIGKILL."""

    def __init__(self, task: WatchTask) -> None:
        self._path = Path(task.report_directory, f"{uuid.uuid4()}.json")
        self.counts, self.findings = CallCounts(), Findings()
        with self._path.with_suffix(".counts").open("w+b") as file:
            file.truncate(_COUNTS_FORMAT.size)
            self._mapped_counts = mmap.mmap(file.fileno(), _COUNTS_FORMAT.size)
        self.save_findings()

    def add_counts(self, increments: CallCounts) -> None:
        self.counts = CallCounts(*map(sum, zip(self.counts, increments, strict=True)))
        self._mapped_counts[:] = _COUNTS_FORMAT.pack(*self.counts)

    def save_findings(self) -> None:
        write_atomically(self._path, json.dumps(vars(self.findings)))


def read_reports(task: WatchTask) -> list[ProcessReport]:
    return [
        ProcessReport(
            CallCounts(*_COUNTS_FORMAT.unpack(path.with_suffix(".counts").read_bytes())),
            Findings(**json.loads(path.read_bytes())),
        )
        for path in sorted(Path(task.report_directory).glob("*.json"))
    ]

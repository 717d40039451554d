"""One start of the harness, and what the user sees of it."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from oddout.core.patterns import Patterns
from oddout.core.platforms.base import Gpu
from oddout.core.text import for_log, shorten
from oddout.formats import folder, journal
from oddout.formats.job import EVENT_PREFIX, Job, wants_terminal
from oddout.run.logs import redacted
from oddout.run.progress import Task

_FAILURES_SHOWN = 10


@dataclass
class HarnessRun:
    """One start of the harness. The runner fills in the job's paths."""

    job: Job
    folder: Path
    task: Task
    skip_known: bool  # for `Runner.job_on`, where the GPUs are found only later
    problems: list[str] = field(default_factory=list)
    host: str = ""  # where it ran, if not on this machine
    gpus: list[Gpu] = field(default_factory=list)  # likewise
    _total: int = 0
    _done: int = 0
    _failed: int = 0
    _shown: int = 0

    @property
    def interactive(self) -> bool:
        return wants_terminal(self.job.pytest_args)

    @cached_property
    def _known(self) -> Patterns:
        return Patterns(self.job.known)

    def follow(self, lines: Iterable[bytes], mirror: bool) -> None:
        """Show the harness's output. With `mirror`, also keep its journal as it grows."""
        for raw in lines:
            line = raw.decode(errors="replace")
            if not line.startswith(EVENT_PREFIX):
                print(for_log(line), end="", file=sys.stdout, flush=True)
                continue
            entry = line.removeprefix(EVENT_PREFIX).rstrip()
            event = journal.parse_event(entry)  # None if it was cut off, as the harness was killed
            if event and mirror:
                self._mirror(event, entry)
            self._show(event)

    def _mirror(self, event: journal.Event, entry: str) -> None:
        with (self.folder / folder.JOURNAL).open("a", encoding="utf-8") as file:
            file.write(entry + "\n")
        if isinstance(event, folder.Environment):
            event.write(self.folder / folder.ENVIRONMENT)

    def _show(self, event: journal.Event | None) -> None:
        match event:
            case journal.Collected(total=total):
                self._total = self._done + total
                self.task.status(f"running {total:,} {'test' if total == 1 else 'tests'}")
            case journal.Attempt():
                self._done += 1
                self._failed += event.failed
                if event.failed:
                    self._show_failure(event)
                self.task.count(self._done, max(self._total, self._done), self._failed)
            case journal.LocatingProgress():
                self.task.count_located(event.done, event.total)
            case journal.Status():
                self.task.status(event.text)

    def _show_failure(self, failure: journal.Attempt) -> None:
        """The first few, as they happen. The summary has them all, with their verdicts."""
        if self.job.command or self._shown > _FAILURES_SHOWN:
            return
        if failure.nodeid in self._known:
            return
        self._shown += 1
        if self._shown > _FAILURES_SHOWN:
            self.task.status("more tests have failed; the summary will have them")
        else:
            said = " ".join(redacted(failure.message).split())
            self.task.status(f"FAILED {shorten(failure.nodeid, 300)}  {shorten(said, 120)}")

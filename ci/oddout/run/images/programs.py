"""Runs an installer, showing its progress and explaining its failure."""

import contextlib
import os
import signal
import subprocess
from collections import deque
from collections.abc import Iterable
from pathlib import Path

from oddout.core.errors import CannotRunError
from oddout.run.logs import redacted
from oddout.run.progress import Task


class InstallerLog:
    """Shows an installer's output as progress, and keeps its end for an error."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._last: deque[str] = deque(maxlen=30)

    def follow(self, lines: Iterable[str]) -> None:
        for line in lines:
            self._last.append(redacted(line.rstrip()))
            self._task.detail(self._last[-1])

    def failure(self, what: str, remedy: str) -> CannotRunError:
        return CannotRunError("\n".join([f"{what} failed:", *self._last]), remedy)


def run_logged(
    command: list[str], task: Task, remedy: str, env: dict[str, str] | None = None
) -> None:
    log = InstallerLog(task)
    with subprocess.Popen(
        command,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            log.follow(process.stdout or ())
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)
            raise
    if process.returncode:
        name = Path(command[1] if command[0] == "sh" else command[0]).name
        raise log.failure(name, remedy)

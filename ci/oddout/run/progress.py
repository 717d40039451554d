"""Live progress on a terminal, and plain lines in a log."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from oddout.core.text import for_log, shorten
from oddout.run.logs import log_file, redacted

if TYPE_CHECKING:
    from rich.progress import Progress

_SECONDS_BETWEEN_LINES = 15
_SECONDS_OF_SILENCE = 60
_log = logging.getLogger(__name__)


def say(text: str) -> None:
    # One write, so that lines from backends running side by side stay whole.
    with suppress(OSError):  # progress that goes to a full disk must not end the run
        sys.stderr.write(for_log(text) + "\n")
        sys.stderr.flush()


class Task:
    """The progress of one backend."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._last_line = time.monotonic()
        self._has_logged = False

    def status(self, text: str) -> None:
        """A step that is worth keeping on the screen."""
        say(f"{self.name}: {text}")

    def detail(self, text: str) -> None:
        """A line of an installer's output. If the installer fails, its error has the last ones."""
        _log.debug("%s:   %s", self.name, text)
        with suppress(OSError):
            path = log_file(f"build-{self.name}")
            with path.open("a" if self._has_logged else "w", encoding="utf-8") as log:
                log.write(for_log(redacted(text)) + "\n")
            self._has_logged = True
            if time.monotonic() - self._last_line > _SECONDS_OF_SILENCE:
                self._last_line = time.monotonic()
                self.status(f"still running; the output is in {path}")

    def count(self, done: int, total: int, failed: int) -> None:
        self._show_progress(done, total, _tally(done, total, failed))

    def count_located(self, done: int, total: int) -> None:
        """Show that the locator has finished `done` of `total` failures."""
        self._show_progress(done, total, f"locating: {done:,} of {total:,} failures analyzed")

    def _show_progress(self, done: int, total: int, text: str) -> None:
        if done == total or time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            self.status(text)


class _LiveTask(Task):
    def __init__(self, name: str, bars: "Progress") -> None:
        super().__init__(name)
        self._bars = bars
        self.row = bars.add_task(name, total=None, text="")

    def detail(self, text: str) -> None:
        super().detail(text)
        self._bars.update(self.row, text=shorten(for_log(text).strip(), 70))

    def _show_progress(self, done: int, total: int, text: str) -> None:
        for row in self._bars.tasks:
            if row.id == self.row:  # rich stops the row's clock when an earlier phase completes
                row.finished_time = None
        self._bars.update(self.row, completed=done, total=total, text=text)


class Display:
    """Gives each backend a progress bar, or plain lines where there is no terminal."""

    def __init__(self, bars: "Progress | None" = None) -> None:
        self._bars = bars

    @contextmanager
    def task(self, name: str) -> Iterator[Task]:
        if self._bars is None:
            yield Task(name)
            return
        task = _LiveTask(name, self._bars)
        try:
            yield task
        finally:
            self._bars.remove_task(task.row)


@contextmanager
def open_display(live: bool = True) -> Iterator[Display]:
    if not (live and sys.stderr.isatty()):
        yield Display()
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    with Progress(
        TextColumn("{task.description}", style="bold", markup=False),
        BarColumn(20),
        TimeElapsedColumn(),
        TextColumn("{task.fields[text]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as bars:
        yield Display(bars)


def _tally(done: int, total: int, failed: int) -> str:
    return f"{done:,} of {total:,} tests, {failed:,} failed"

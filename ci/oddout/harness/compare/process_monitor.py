"""Detects processes of the command that load JAX without the instrumentation.

That happens under `python -I`, `-E` or `-S`, and when a shell replaces PYTHONPATH. Importing JAX
and compiling takes many times the polling interval.
"""

import contextlib
import os
import shlex
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from oddout.core.errors import CannotRunError
from oddout.core.text import shorten
from oddout.harness.processes import adopt_orphans

_POLL_INTERVAL_SECONDS = 0.025
_EXIT_TIMEOUT_SECONDS = 5
_JAXLIB = b"/jaxlib/"


class ProcessMonitor:
    """A context manager that polls the descendants of this process.

    Attributes:
        problems: A message for each command line that was unwatched, or outlived the command.
    """

    def __init__(self, marker_path: Path) -> None:
        if not Path(f"/proc/self/task/{os.getpid()}/children").exists():
            raise CannotRunError(
                "The processes of the command cannot be listed: /proc has no `children` files.",
                "Run on Linux, for example with --runner container.",
            )
        self._marker = os.fsencode(marker_path.name)
        self._should_stop = threading.Event()
        self._thread = threading.Thread(target=self._poll, daemon=True)
        self.problems: list[str] = []

    def __enter__(self) -> Self:
        adopt_orphans()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        deadline = time.monotonic() + _EXIT_TIMEOUT_SECONDS
        while any(map(_read_maps, _iterate_descendants())) and time.monotonic() < deadline:
            time.sleep(_POLL_INTERVAL_SECONDS)
        self._should_stop.set()
        self._thread.join()
        for pid in _iterate_descendants():
            if _JAXLIB in _read_maps(pid):
                self._add_problem(
                    f"`{_read_command_line(pid)}` uses JAX and was still running when the command "
                    "ended. Make the command wait for it."
                )

    def _poll(self) -> None:
        while not self._should_stop.wait(_POLL_INTERVAL_SECONDS):
            for pid in _iterate_descendants():
                command_line = _read_command_line(pid)
                # A second read, since an exit or an exec truncates the first.
                if self._is_unwatched(pid) and self._is_unwatched(pid):
                    self._add_problem(
                        f"`{command_line}` loaded JAX without oddout's instrumentation, so its "
                        "calls were not checked. Run Python without -I, -E or -S, keep the "
                        "environment, and extend PYTHONPATH instead of replacing it."
                    )

    def _is_unwatched(self, pid: int) -> bool:
        maps = _read_maps(pid)
        return _JAXLIB in maps and self._marker not in maps

    def _add_problem(self, problem: str) -> None:
        if problem not in self.problems:
            self.problems.append(problem)


def _iterate_descendants() -> Iterator[int]:
    pending = [os.getpid()]
    while pending:
        for child in _list_children(pending.pop()):
            pending.append(child)
            yield child


def _list_children(pid: int) -> list[int]:
    children: list[int] = []
    with contextlib.suppress(OSError):  # the process has ended
        for thread in Path(f"/proc/{pid}/task").iterdir():
            children += map(int, _read_proc_file(thread / "children").split())
    return children


def _read_maps(pid: int) -> bytes:
    """Return the memory mappings of `pid`, which are empty for a zombie."""
    return _read_proc_file(Path(f"/proc/{pid}/maps"))


def _read_command_line(pid: int) -> str:
    arguments = _read_proc_file(Path(f"/proc/{pid}/cmdline")).decode(errors="replace")
    return shorten(shlex.join(arguments.removesuffix("\0").split("\0")), 200)


def _read_proc_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:  # the process or thread has ended
        return b""

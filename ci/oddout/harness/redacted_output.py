"""Redacts output on its way to a log or a terminal. Standard library only."""

import contextlib
import fcntl
import io
import os
import select
import signal
import subprocess
import sys
import termios
import time
import tty
from collections.abc import Iterator
from typing import Any

from oddout.core.files import write_all
from oddout.core.redaction import Redactor, StreamRedactor

_CHUNK_BYTES = 1 << 16
_POLL_INTERVAL_SECONDS = 0.1
_DRAIN_TIMEOUT_SECONDS = 2.0  # after a command's exit, for the output of its background processes


class _RedactedFile(io.FileIO):
    """A file descriptor that redacts each write."""

    def __init__(self, descriptor: int, redactor: Redactor) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._redactor = redactor

    def write(self, content: Any) -> int:
        text = self._redactor.redact_text(bytes(content).decode(errors="surrogateescape"))
        write_all(self.fileno(), text.encode(errors="surrogateescape"))
        return len(content)


def redact_standard_streams() -> None:
    """Redact what this process writes to `sys.stdout` and `sys.stderr`."""
    redactor = Redactor.from_variables(os.environ)
    if not redactor:
        return
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(
            _RedactedFile(descriptor, redactor),
            encoding="utf-8",
            errors="backslashreplace",
            write_through=True,
        )
        for descriptor in (1, 2)
    )


class OutputRelay:
    """Runs a command, and copies its redacted output to this process's standard streams.

    If all three of those are terminals, the command gets a pseudoterminal, and otherwise pipes.
    """

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._targets: dict[int, int] = {}  # from the descriptor to read, to the one to write
        self._terminal: int | None = None  # the pseudoterminal's master

    def start(self, command: list[str], env: dict[str, str]) -> "subprocess.Popen[bytes]":
        if all(map(os.isatty, (0, 1, 2))):
            return self._start_on_terminal(command, env)
        # One pipe keeps the order of the two streams, where both go to the same file.
        pipes = {target: os.pipe() for target in ((1,) if os.path.sameopenfile(1, 2) else (1, 2))}
        self._targets = {reader: target for target, (reader, _) in pipes.items()}
        writers = [writer for _, writer in pipes.values()]
        try:
            env = {"PYTHONUNBUFFERED": "1", **env}
            return subprocess.Popen(command, env=env, stdout=writers[0], stderr=writers[-1])
        finally:
            for writer in writers:
                os.close(writer)

    def _start_on_terminal(
        self, command: list[str], env: dict[str, str]
    ) -> "subprocess.Popen[bytes]":
        master, slave = os.openpty()
        self._terminal, self._targets = master, {master: 1}
        termios.tcsetattr(slave, termios.TCSANOW, termios.tcgetattr(0))

        def copy_window_size(*_: object) -> None:
            termios.tcsetwinsize(master, termios.tcgetwinsize(0))

        copy_window_size()
        signal.signal(signal.SIGWINCH, copy_window_size)
        try:
            return subprocess.Popen(
                command,
                env=env,
                stdin=slave,
                stdout=slave,
                stderr=slave,
                start_new_session=True,
                preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            )
        finally:
            os.close(slave)

    def copy_until_exit(self, process: "subprocess.Popen[bytes]") -> None:
        """Copy output, and a terminal's input, until `process` has closed its streams or exited."""
        streams = {source: StreamRedactor(self._redactor) for source in self._targets}
        inputs = [] if self._terminal is None else [0]
        deadline = float("inf")
        with _raw_mode() if inputs else contextlib.nullcontext():
            while streams:
                if process.poll() is not None:
                    deadline = min(deadline, time.monotonic() + _DRAIN_TIMEOUT_SECONDS)
                is_last_read = time.monotonic() > deadline
                ready = select.select([*streams, *inputs], [], [], _POLL_INTERVAL_SECONDS)[0]
                if 0 in ready and not self._copy_input():
                    inputs = []
                for source, stream in list(streams.items()):
                    if not self._copy_output(source, stream, source in ready, is_last_read):
                        del streams[source]
                        if source != self._terminal:  # closing that would send SIGHUP
                            os.close(source)

    def _copy_input(self) -> bool:
        """Copy typed bytes to the pseudoterminal. Return False at the end of the input."""
        assert self._terminal is not None
        chunk = _read_chunk(0)
        with contextlib.suppress(OSError):  # the command has exited
            write_all(self._terminal, chunk)
        return bool(chunk)

    def _copy_output(
        self, source: int, stream: StreamRedactor, is_ready: bool, is_last_read: bool
    ) -> bool:
        """Copy one chunk from `source`. Return False if no more can be read or written."""
        chunk = _read_chunk(source) if is_ready else b""
        is_open = not is_last_read and (bool(chunk) or not is_ready)
        content = stream.redact_chunk(chunk)
        # An idle terminal must echo a typed character, even if a secret starts with it.
        if not is_open or (source == self._terminal and not is_ready):
            content += stream.flush()
        try:
            write_all(self._targets[source], content)
        except OSError:  # as with `| head`; the command gets SIGPIPE in turn
            return False
        return is_open


@contextlib.contextmanager
def _raw_mode() -> Iterator[None]:
    """Leave echoing and line editing to the pseudoterminal."""
    attributes = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSANOW)
    try:
        yield
    finally:
        with contextlib.suppress(termios.error):  # the terminal was closed
            termios.tcsetattr(0, termios.TCSADRAIN, attributes)


def _read_chunk(descriptor: int) -> bytes:
    try:
        return os.read(descriptor, _CHUNK_BYTES)
    except OSError:  # Linux reports the end of a terminal's output as EIO
        return b""

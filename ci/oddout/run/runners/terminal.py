"""Connects a container to this process's terminal or pipes, for `oddout exec` and --pdb."""

import contextlib
import os
import select
import shutil
import socket
import sys
import termios
import threading
import tty
from collections.abc import Callable, Iterator
from typing import Any

from docker.errors import APIError
from docker.models.containers import Container
from docker.utils.socket import STDERR, frames_iter

from oddout.run.cancellation import Cancellation
from oddout.run.runners.sandbox import ALL_STREAMS


def start_on_terminal(
    container: Container, cancellation: Cancellation, stop: Callable[[], None]
) -> None:
    attached: Any = container.attach_socket(params=ALL_STREAMS)
    connection = getattr(attached, "_sock", attached)  # over a Unix socket, a read-only wrapper
    with contextlib.closing(attached), _raw_terminal():
        container.start()
        sources, size = [connection, sys.stdin], None
        with cancellation.calls(stop):
            while True:
                # Polled, since only the main thread could have a handler for SIGWINCH.
                if size != (size := shutil.get_terminal_size()):
                    with contextlib.suppress(APIError):  # it may have ended
                        container.resize(size.lines, size.columns)
                ready = select.select(sources, [], [], 0.5)[0]
                if sys.stdin in ready:
                    typed = os.read(sys.stdin.fileno(), 4096)
                    connection.sendall(typed or b"\x04")
                    sources = sources if typed else [connection]
                if connection in ready:
                    if not (shown := connection.recv(65536)):
                        return
                    os.write(sys.stdout.fileno(), shown)


def start_on_pipes(container: Container) -> None:
    """Its output and errors stay apart, and it sees the end of its input."""
    attached: Any = container.attach_socket(params=ALL_STREAMS)
    with contextlib.closing(attached._response):
        container.start()
        connection = getattr(attached, "_sock", attached)
        threading.Thread(target=_send_input, args=[connection], daemon=True).start()
        for stream, chunk in frames_iter(attached, tty=False):  # type: ignore[no-untyped-call]
            output = sys.stderr.buffer if stream == STDERR else sys.stdout.buffer
            output.write(chunk)
            output.flush()


def _send_input(connection: Any) -> None:
    with contextlib.suppress(OSError):  # the command need not read it all
        while chunk := os.read(sys.stdin.fileno(), 65536):
            connection.sendall(chunk)
        # An SSLSocket's own method would stop it from decrypting what is still to come.
        kind = socket.socket if isinstance(connection, socket.socket) else type(connection)
        kind.shutdown(connection, socket.SHUT_WR)


@contextlib.contextmanager
def _raw_terminal() -> Iterator[None]:
    """The container's terminal does the echoing and editing."""
    if not sys.stdin.isatty():
        yield
        return
    before = termios.tcgetattr(sys.stdin)
    tty.setraw(sys.stdin)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSADRAIN, before)

"""Runs programs in a pod, over the API server's `exec` WebSocket."""

import contextlib
import json
import os
import time
from collections.abc import Iterator, Sequence
from typing import IO, Any

from kubernetes.client import ApiException
from websocket import WebSocketException

from oddout.core.errors import CannotRunError
from oddout.core.pod_main import HEARTBEAT_SECONDS
from oddout.core.text import shorten
from oddout.run.runners import payload
from oddout.run.runners.image import PYTHON
from oddout.run.runners.kubernetes.cluster import Cluster

# The first byte of each message.
_STDIN, _STDOUT, _STDERR, _STATUS = b"\0", b"\1", b"\2", b"\3"
_SOCKET_ERRORS = (WebSocketException, OSError)
_SECONDS_OF_SILENCE = 12 * HEARTBEAT_SECONDS

_UNPACK = f"""
import sys, tarfile
archive = tarfile.open(fileobj=sys.stdin.buffer, mode="r|")
# Writable, so that an upload that was cut can be repeated.
archive.extraction_filter = lambda member, _: member.replace(mode=member.mode | 0o600)
archive.extractall("{payload.ROOT}")
"""


class ConnectionLostError(Exception):
    """The pod may be gone, or only the way to it."""


class PodProcess:
    """A process in a pod."""

    def __init__(self, socket: Any, pod: str) -> None:
        self._socket = socket
        self._pod = pod
        self.errors = b""
        self.last_heard = 0.0

    def feed(self, file: IO[bytes]) -> None:
        offset = 0  # not the file's own, since several pods are sent it at once
        # Reading the output will tell whether the program or the connection has ended.
        with contextlib.suppress(*_SOCKET_ERRORS):
            while chunk := os.pread(file.fileno(), 1 << 15, offset):
                self._socket.send_binary(_STDIN + chunk)
                offset += len(chunk)

    def output(self) -> Iterator[bytes]:
        """Ends only if the program succeeds, so that a part never passes for the whole."""
        while message := self._receive():
            self.last_heard = time.monotonic()
            channel, data = message[:1], message[1:]
            if data and channel == _STDOUT:
                yield data
            elif channel == _STDERR:
                self.errors = (self.errors + data)[-4000:]
            elif data and channel == _STATUS:
                return self._check(json.loads(data))
        raise ConnectionLostError("the connection was closed")

    def _receive(self) -> bytes:
        try:
            return bytes(self._socket.recv() or b"")
        except _SOCKET_ERRORS as error:
            raise ConnectionLostError(str(error)) from None

    def _check(self, status: dict[str, Any]) -> None:
        if status["status"] == "Success":
            return
        # Python's own code for an exception. Any other is the runtime's, or a signal's.
        if {"reason": "ExitCode", "message": "1"} in status.get("details", {}).get("causes", []):
            said = shorten(self.errors.decode(errors="replace").strip(), 1000)
            raise CannotRunError(
                f"A step of oddout's failed in pod {self._pod}: {said}",
                "Check the free disk space on its node, then run the rest with --resume.",
            )
        raise ConnectionLostError(status.get("message", "the program was ended"))


@contextlib.contextmanager
def run_in_pod(cluster: Cluster, pod: str, command: Sequence[str]) -> Iterator[PodProcess]:
    try:
        socket = cluster.exec(pod, command)
    except ApiException as error:  # after "-+-+-" come the response's headers, then its body
        parts = str(error.reason).split(" -+-+- ")
        raise ConnectionLostError(shorten(" ".join(parts[::2]), 400)) from None
    try:
        socket.settimeout(_SECONDS_OF_SILENCE)
        yield PodProcess(socket, pod)
    finally:
        socket.shutdown()


def send(cluster: Cluster, pod: str, archive: IO[bytes]) -> None:
    """Unpack it under the pod's payload.ROOT."""
    with run_in_pod(cluster, pod, [PYTHON, "-I", "-c", _UNPACK]) as program:
        program.feed(archive)
        list(program.output())

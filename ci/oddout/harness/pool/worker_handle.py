"""The controller's side of one worker: what it was sent, and what it is doing now."""

import contextlib
import socket
import time
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pytest

from oddout.compat import execnet_internals, xdist_internals
from oddout.core.redaction import get_redactor
from oddout.formats.journal import Attempt, Kind
from oddout.harness import attempt, output
from oddout.harness.plan import CollectedTest
from oddout.harness.pool.fork_client import START_TIMEOUT, ForkServer
from oddout.harness.worker_settings import CAPTURE, FIXTURE_CAPTURE, OUTPUT, WorkerSettings

_FINAL_OUTPUT_BYTES = 12_000
# After a timeout, the worker is given this long to print its stacks.
_STACK_GRACE = 0.7
EXIT_GRACE = 5.0


class WorkerHandle:
    """Creating one forks the worker. `on_event` gets what it sends, on execnet's thread."""

    def __init__(
        self,
        xdist_manager: Any,
        server: ForkServer,
        folder: Path,
        settings: WorkerSettings,
        on_event: Callable[[Any], None],
    ) -> None:
        self.number = int(folder.name)
        self.server, self.folder, self.settings = server, folder, settings
        self.gpus: Sequence[str] = ()
        self.output: dict[str, Any] = {}  # xdist's `workeroutput`
        self.shutting_down = False
        self.started_at = time.monotonic()
        self.tests: list[CollectedTest] | None = None  # once collected
        self.modules: list[tuple[Attempt, pytest.CollectReport]] = []  # failed or skipped whole
        self.device_facts: dict[str, str] | None = None
        self.unstarted: deque[str] = deque()
        self.current: Attempt | None = None  # the test, or the file being imported
        self.parameter_secrets: dict[str, str] = {}  # of its latest test
        self.reported = False  # whether pytest has said how the current test went
        self.finished: list[Attempt] = []  # the tests that it has, or had, a report for
        self.last: Attempt | None = None
        self.allowed_statuses: list[int] | None = None  # known once its session is ending
        self.stop_request = ""  # a plugin's or conftest's reason to stop the whole run
        self.output_size = 0  # at its latest event: what follows belongs to what it does now
        self._output_read = 0
        self.retiring = False  # it stops by its own choice, so its death is nobody's fault
        self.stale = False  # it needs another import of JAX; nothing that it did counts
        self.reason = ""  # why pytest stopped, if by an exception
        self.cause = ""  # how it ended, with its final output
        self.connected, self.killed = True, False
        self.exit_code: int | None = None
        self.timed_out: float | None = None
        self.set_timeout(START_TIMEOUT, self.started_at)
        self._indices: dict[str, int] = {}

        folder.mkdir()
        settings.write(folder)
        (folder / OUTPUT).touch()
        self._socket, theirs = socket.socketpair()
        with theirs:
            server.send(self.number, theirs.fileno())
        self._files = self._socket.makefile("wb"), self._socket.makefile("rb")
        gateway = execnet_internals.connect(*self._files, f"gw{self.number}")
        self.node = xdist_internals.new_node(xdist_manager, gateway, on_event)

    @property
    def ready(self) -> bool:
        return self.device_facts is not None and "problem" not in self.device_facts

    def collected(self, tests: list[CollectedTest]) -> None:
        self.tests = tests
        self._indices = {test.nodeid: index for index, test in enumerate(tests)}

    def has(self, nodeid: str) -> bool:
        return nodeid in self._indices

    def run(self, nodeids: Sequence[str]) -> None:
        self.unstarted.extend(nodeids)
        with contextlib.suppress(OSError):  # its death is on its way to us
            self.node.send_runtest_some(indices=[self._indices[nodeid] for nodeid in nodeids])

    def shutdown(self) -> None:
        """Have it end its session, once it has run the tests that it holds."""
        self.shutting_down = True
        self.node.shutdown()

    def begin_test(self, properties: list[tuple[str, str]], now: float) -> Attempt:
        assert self.tests
        test = self.tests[self._indices[self.unstarted.popleft()]]
        self.current = Attempt(test.nodeid, test.address, properties=properties)
        self.reported = False
        self.set_timeout(self.settings.timeout, now)
        return self.current

    def set_timeout(self, seconds: float, now: float) -> None:
        self.allowed, self.since, self.deadline = seconds, now, now + seconds + _STACK_GRACE

    def kill(self) -> None:
        self.killed, self.deadline = True, time.monotonic() + EXIT_GRACE
        self.server.send(self.number)

    def stop_sending(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self.node.gateway.join(1)
        for opened in (*self._files, self._socket):
            with contextlib.suppress(OSError):
                opened.close()

    def new_output(self) -> str:
        """What it has printed outside pytest's capture, from the last call to its latest event."""
        start, self._output_read = self._output_read, self.output_size
        if start == self.output_size:
            return ""
        return self._redact(output.read_ends(self.folder / OUTPUT, start, self.output_size))

    def _redact(self, text: str) -> str:
        """Remove the test's secret parameters. The journal and the log remove the other secrets."""
        return get_redactor(self.parameter_secrets).redact_text(text)

    def free_output(self) -> None:
        output.free_middle(self.folder / OUTPUT, self._output_read)
        for path in self.folder.glob(f"{CAPTURE}*"):
            output.free_middle(path)

    @property
    def ended_well(self) -> bool:
        """Whether its tests account for its exit status."""
        return self.exit_code in (self.allowed_statuses or [0])

    def blame_late_fault(self) -> bool:
        """Kernels run on after their test has returned, so a GPU fault between tests is its."""
        said = attempt.fatal_line(self.cause)
        if not (said and self.last) or self.current or self.retiring or self.ended_well:
            return False
        self.last.phase = self.last.phase or "teardown"
        attempt.fail(self.last, Kind.CRASH, said, self.cause)
        return True

    def death(self) -> tuple[Kind, str, str]:
        """Its kind, one line about it, and the vendor's message and the stack."""
        files = [*self.folder.glob(f"{CAPTURE}*"), *self.folder.glob(f"{FIXTURE_CAPTURE}*")]
        captured = [_tail(path, 0) for path in sorted(files)]
        parts = [*captured, _tail(self.folder / OUTPUT, self.output_size), self.reason]
        words = attempt.without_own_frames("\n".join(part for part in parts if part.strip()))
        words = self._redact(words)
        if self.reason and (self.exit_code or 0) >= 0 and self.timed_out is None:
            said = attempt.last_line(self._redact(self.reason))
            return Kind.CRASH, f"pytest stopped in the worker: {said}", words
        return *attempt.describe_death(self.exit_code, self.timed_out, words), words


def _tail(path: Path, start: int) -> str:
    with contextlib.suppress(OSError):
        return output.read_ends(path, max(start, path.stat().st_size - _FINAL_OUTPUT_BYTES))
    return ""

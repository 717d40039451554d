"""Checks every call of JAX that a process makes, before the call returns.

No call is left to check when the process ends, however it ends, and no arrays accumulate.
"""

import logging
import os
import queue
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from oddout.compat import jax_hooks, jax_internals
from oddout.compat.jax_hooks import Program
from oddout.compat.jaxprs import Frame
from oddout.core.text import shorten
from oddout.evidence.locator.call_check import CallChecker, Verdict
from oddout.evidence.locator.observation import UncheckableError
from oddout.evidence.locator.recording import MOST_BYTES, Call, Recorder, get_call_bytes
from oddout.evidence.locator.source_lines import current_stack, relative, users_frame
from oddout.evidence.locator.suspects import Suspect

_log = logging.getLogger(__name__)


class CallResult(NamedTuple):
    """The outcome of one call."""

    is_checked: bool
    differs: bool = False
    problem: str | None = None  # why it was not checked, or that its difference is unexplained
    overwriting_program: str | None = None  # the program's name, if it overwrote an input


class CallListener(Protocol):
    """Receives the results. Its methods may be called from any thread."""

    def start_call(self) -> None: ...

    def finish_call(self, result: CallResult) -> None: ...

    def add_suspect(self, suspect: Suspect) -> None: ...


class _QueuedCall(NamedTuple):
    call: Call
    overwriting_program: str | None
    byte_count: int
    is_done: threading.Event


class ProgramJudge:
    """Watches all calls from its construction on.

    They are checked in a thread of its own, which has none of the caller's context, such as a
    mesh or a transfer guard.
    """

    def __init__(self, listener: CallListener) -> None:
        self._listener = listener
        self._checker = CallChecker(listener.add_suspect)
        self._queue: queue.Queue[_QueuedCall] = queue.Queue()
        self._lock = threading.Lock()
        self._queued_bytes = 0
        self._checking_pid: int | None = None  # of the process in which the thread runs
        jax_hooks.watch(self._watch_call, Recorder().watch_compiler)

    def wait_for_queued_calls(self) -> None:
        """Wait for the calls that were made in host callbacks, which do not wait themselves."""
        if self._checking_pid == os.getpid():
            self._queue.join()

    def _watch_call(
        self, program: Program, arguments: Sequence[Any], run: Callable[[], Any]
    ) -> Any:
        self._listener.start_call()
        try:
            byte_count = self._reserve(program)
        except UncheckableError as error:
            self._finish_unchecked(program, str(error))
            return run()
        recorder = Recorder()
        try:
            return recorder.watch(program, arguments, run)
        finally:
            if recorder.calls:
                self._submit(recorder.calls[0], recorder.overwrote or None, byte_count)
            else:
                self._release(byte_count)
                self._finish_unchecked(program, "its inputs cannot be copied to the host")

    def _finish_unchecked(self, program: Program, cause: str) -> None:
        problem = f"{_describe_call(program, current_stack())} could not be checked: {cause}."
        self._listener.finish_call(CallResult(is_checked=False, problem=problem))

    def _submit(self, call: Call, overwriting_program: str | None, byte_count: int) -> None:
        is_done = threading.Event()
        self._queue.put(_QueuedCall(call, overwriting_program, byte_count, is_done))
        # The check may need the device, which is blocked until a callback returns.
        if not jax_internals.is_in_host_callback():
            is_done.wait()

    def _release(self, byte_count: int) -> None:
        with self._lock:
            self._queued_bytes -= byte_count

    def _reserve(self, program: Program) -> int:
        """Return the bytes of a call of `program`, once the thread is ready to check it."""
        byte_count = get_call_bytes(program)
        if byte_count is None:
            raise UncheckableError("it uses a jax.Ref or a token, or was deserialized")
        if self._checking_pid not in (None, os.getpid()):
            raise UncheckableError(
                "its process was forked after JAX had started. Use the 'spawn' start method"
            )
        with self._lock:
            if self._queued_bytes + byte_count > MOST_BYTES:
                raise UncheckableError(
                    f"more than {MOST_BYTES >> 20} MiB of arrays would be copied. Use smaller sizes"
                )
            self._queued_bytes += byte_count
            if self._checking_pid is None:
                self._checking_pid = os.getpid()
                threading.Thread(target=self._check_calls, name="oddout", daemon=True).start()
        return byte_count

    def _check_calls(self) -> None:
        with jax_hooks.unwatched():
            while True:
                self._check_next_call()

    def _check_next_call(self) -> None:
        queued = self._queue.get()
        try:
            result = self._check_call(queued.call)
            self._listener.finish_call(
                result._replace(overwriting_program=queued.overwriting_program)
            )
        except Exception:  # the call stays unfinished, which makes the comparison incomplete
            _log.exception("oddout cannot record the result of a call")
        finally:
            self._release(queued.byte_count)
            queued.is_done.set()
            self._queue.task_done()

    def _check_call(self, call: Call) -> CallResult:
        try:
            verdict = self._checker.check_call(call)
        except Exception as error:  # as for a kernel that only the GPU has
            _log.debug("%s cannot be checked", call.program.name, exc_info=True)
            cause = str(error) if isinstance(error, UncheckableError) else repr(error)
            description = _describe_call(call.program, call.stack)
            problem = f"{description} could not be checked: {shorten(cause, 300)}."
            return CallResult(is_checked=False, problem=problem)
        if verdict is Verdict.UNEXPLAINED:
            problem = (
                f"{_describe_call(call.program, call.stack)} differs from the CPU's result. "
                "Rounding does not explain the difference, and no faulty operation was located."
            )
            return CallResult(is_checked=True, differs=True, problem=problem)
        return CallResult(is_checked=True, differs=verdict is not Verdict.IDENTICAL)


def _describe_call(program: Program, stack: list[Frame]) -> str:
    frame = users_frame(stack)
    location = f" at {relative(frame.file)}:{frame.line}" if frame else ""
    return f"A call of {program.name}{location}"

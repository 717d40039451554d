"""Turns pytest's reports, or a worker's death, into the result of one attempt."""

import ast
import contextlib
import re
import signal
from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import pytest

from oddout.core.platforms import platform_named, platform_names
from oddout.core.text import shorten
from oddout.formats.journal import Attempt, FailureRecord, Kind, Phase, Retry
from oddout.formats.junit import SUBTEST_SUMMARY, TOO_MANY
from oddout.harness.processes import ending

_Report = pytest.TestReport | pytest.CollectReport
_MESSAGE_LIMIT = 2_000
_TEXT_LIMIT = 16_000
MOST_FAILURES = 200  # of one test
_MOST_TRACEBACKS = 10
_OUT_OF_MEMORY = ("RESOURCE_EXHAUSTED", "MemoryError", "OUT_OF_MEMORY", "OutOfMemory", "bad_alloc")
_FATAL = [line for name in platform_names() for line in platform_named(name).fatal_messages]
# As XLA logs a failed check, before a stack of its own.
_FATAL_LOG = re.compile(r"^F\d{4} [\d:.]+ +\d+ (\S+:\d+\] .*\S)", re.MULTILINE)
_OWN_FOLDERS = "_pytest|pluggy|execnet|xdist|oddout/harness|oddout/compat"
_OWN_FRAME = re.compile(
    rf"""^(  File "(.*/({_OWN_FOLDERS})/.*|<frozen .*)", line \d+ in """
    r"|Extension modules: |  Binary file .*/(lib)?python3[^/]*, at ).*\n?(    .*\n)*",
    re.MULTILINE,
)


def is_out_of_memory(text: str) -> bool:
    return any(sign in text for sign in _OUT_OF_MEMORY)


def fatal_line(text: str) -> str:
    """The line in which a vendor's runtime says that the process has lost its device."""
    lines = (line for line in text.splitlines() if any(sign in line for sign in _FATAL))
    return next(lines, "").strip()


def message_of(report: _Report) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash is not None:
        return str(crash.message)
    lines = str(report.longrepr or "").strip().splitlines() or [""]
    return next((line[1:].strip() for line in reversed(lines) if line[:2] == "E "), lines[-1])


def settles_outcome(report: pytest.TestReport) -> bool:
    """A test has passed only on the report of its call. Its setup can only fail or skip it."""
    return not report.passed or (report.when == "call" and not hasattr(report, "context"))


def add_report(result: Attempt, report: _Report) -> None:
    is_subtest = hasattr(report, "context")
    if not is_subtest:
        result.seconds = round(result.seconds + getattr(report, "duration", 0), 4)
    for name, value in getattr(report, "user_properties", ()):
        pair = (str(name), shorten(str(value), _MESSAGE_LIMIT))
        if pair not in result.properties:
            result.properties.append(pair)
    if str(report.outcome) == "rerun":  # pytest-rerunfailures, which must not erase a failure
        result.retry = Retry.PASSED
    elif report.failed and result.retry:
        result.retry = None
    if report.failed or str(report.outcome) == "rerun":
        if not result.failed:
            captured = (f"--- {title} ---\n{text}" for title, text in report.sections)
            result.output = shorten("\n".join(captured), _TEXT_LIMIT)
        if not (result.failed and SUBTEST_SUMMARY.fullmatch(message_of(report))):
            for failure in _failures_in(report):
                _add_failure(result, failure)
        result.phase = result.phase or _phase_of(report)
    elif report.skipped and not (result.failed or is_subtest):
        if hasattr(report, "wasxfail"):
            result.outcome, result.message = "xfailed", report.wasxfail.removeprefix("reason: ")
        else:
            reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longrepr
            result.outcome, result.message = "skipped", str(reason).removeprefix("Skipped: ")


def _phase_of(report: _Report) -> Phase:
    return cast("Phase", report.when or "collect")


def _failures_in(report: _Report) -> Iterator[FailureRecord]:
    whole = FailureRecord(message_of(report), report.longreprtext, _phase_of(report))
    whole.evidence.update(getattr(report, "oddout_reading", {}))
    if context := getattr(report, "context", None):
        values = [f"{name}={_unquoted(value)}" for name, value in context.kwargs.items()]
        label = re.sub(" at 0x[0-9a-f]+", "", ", ".join(filter(None, [context.msg, *values])))
        whole = replace(whole, subtest=shorten(label, 200) or "(unnamed)")
    for origin in getattr(report, "oddout_origins", [{}]):
        failure = replace(whole, **origin)
        kind = Kind.OUT_OF_MEMORY if is_out_of_memory(failure.message) else None
        yield replace(failure, kind=Kind.COLLECTION if whole.phase == "collect" else kind)


def _unquoted(value: object) -> str:
    """pytest takes the repr of a subtest's values again each time that it copies the report."""
    with contextlib.suppress(ValueError, SyntaxError):
        while isinstance(value, str) and value[:1] in ("'", '"'):
            value = ast.literal_eval(value)
    return str(value)


def fail(result: Attempt, kind: Kind, message: str, text: str) -> None:
    """Add a failure that pytest did not report, such as the worker's death."""
    _add_failure(result, FailureRecord(message, text, result.phase or "call", kind))


def note_lost_device(result: Attempt, fault: str) -> None:
    """Add to a failed attempt's last failure that it has left the device unusable."""
    said = f"After this test the device no longer worked: {fault}"
    last = result.failures.pop()
    result.kind, result.text = Kind.DEVICE_ERROR, shorten(f"{result.text}\n\n{said}", _TEXT_LIMIT)
    _keep(result.failures, replace(last, kind=result.kind, text=f"{last.text}\n\n{said}"))


def _add_failure(result: Attempt, failure: FailureRecord) -> None:
    """The attempt's own message is that of its first failure, and its text is that of all."""
    if result.outcome in ("skipped", "xfailed"):
        failure = replace(failure, besides=result.outcome)
    if not result.failed:
        result.outcome, result.message = "failed", shorten(failure.message, _MESSAGE_LIMIT)
    result.kind = result.kind or failure.kind
    result.text = shorten(f"{result.text}\n\n{failure.text}".strip("\n"), _TEXT_LIMIT)
    _keep(result.failures, failure)


def _keep(failures: list[FailureRecord], failure: FailureRecord) -> None:
    """Past the bound, one last failure says that there were more. A death is always kept."""
    facts = {name: shorten(value, _TEXT_LIMIT) for name, value in failure.stored().items()}
    facts["message"] = shorten(failure.message, _MESSAGE_LIMIT)
    if failure.kind not in (Kind.CRASH, Kind.HANG, Kind.DEVICE_ERROR):
        if len(failures) >= MOST_FAILURES:
            facts = {"message": TOO_MANY}
        elif len(failures) >= _MOST_TRACEBACKS:
            facts["text"] = ""
    if (shortened := FailureRecord.from_stored(facts)) not in failures:
        failures.append(shortened)


def get_failure_signature(failure: FailureRecord) -> tuple[str, ...]:
    """Return the error type, location and diagnosis, which stay the same when a failure recurs."""
    error_type = failure.kind or re.split(r"[: ]", failure.message)[0]
    diagnosis = failure.evidence.get("diagnosis", "")
    return error_type, failure.phase, failure.subtest, failure.statement, diagnosis


def failures_with_retry(first: Attempt, retry: Attempt) -> list[FailureRecord]:
    """Return the failures of `first`, and those of `retry` that have another signature."""
    failures = list(first.failures)
    signatures = set(map(get_failure_signature, failures))
    for failure in retry.failures:
        if signatures and get_failure_signature(failure) not in signatures:
            _keep(failures, failure)
    return failures


def describe_death(
    exit_code: int | None, timeout: float | None, final_output: str
) -> tuple[Kind, str]:
    """The kind of a worker's death, and one line about it. `timeout` is set if we killed it."""
    said = fatal_line(final_output)
    if timeout is not None:
        kind = Kind.HANG
        message = f"Timeout: no result after {timeout:g} s, so the worker was killed"
    elif exit_code == -signal.SIGKILL:
        kind = Kind.OUT_OF_MEMORY
        message = "The worker was killed by SIGKILL, as when memory runs out"
    else:
        kind = Kind.OUT_OF_MEMORY if not said and is_out_of_memory(final_output) else Kind.CRASH
        message = f"The worker {'fell silent' if exit_code is None else ending(exit_code)}"
        before = final_output.partition("Fatal Python error")[0]
        said = said or [last_line(before), *_FATAL_LOG.findall(before)][-1]
    return kind, f"{message}: {said}" if said else message


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]


def without_own_frames(stacks: str) -> str:
    """A dump of stacks without the frames of pytest and the harness, which say nothing."""
    return _OWN_FRAME.sub("", stacks)

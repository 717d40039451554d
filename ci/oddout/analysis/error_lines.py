"""Finds the line that says what went wrong, where a failure's message does not start with it."""

import re

from oddout.core.text import shorten

_MAX_LENGTH = 400
_MAX_LOG_LENGTH = 1 << 20
# googletest starts every message with a line that holds only the source location.
_LOCATION_LINE = re.compile(r"((?:(?!: )[^\n]){1,300}\.\w{1,4}:(?:\d+|\*)|unknown file)\n")
# Bazel, ctest and go-junit-report give only the status, and keep the error in the test's log.
_STATUS_MESSAGE = re.compile(
    r"(?:exited with error code \d+|(?:test )?fail(?:ed|ure)|error|timeout|segfault"
    r"|(?:subprocess|child) aborted)\Z",
    re.IGNORECASE,
)
# The error of a child process, as torch.distributed's tests and multiprocessing raise it again.
_NESTED_TRACEBACK = re.compile(r"[^\n]{0,200}:\s+(?:\"\"\"\n)?Traceback \(most recent call last\)")
_FATAL_LINE = re.compile(
    r"Check failed|^F\d{4} |Memory access fault|HW Exception by GPU|^ *what\(\): |Fatal Python "
    r"error|Assertion [`'].*' failed|ERROR: \w+Sanitizer|^-- Test timed out"
)
_GOOGLETEST_FAILURE = re.compile(r"^[^\n]+: Failure\n((?:(?!\[ )[^\n]+\n?){1,12})", re.MULTILINE)
_EXCEPTION_LINE = re.compile(r"(?:E +)?((?:\w+\.)*\w*(?:Error|Exception)(?::.*|$))")
_ERROR_WORD = re.compile(
    r"\b(?:error|failed|failure|fatal|aborted|panicked|fault)\b", re.IGNORECASE
)
_BAZEL_HEADER = re.compile(r"Generated test\.log|exec \$\{PAGER|Executing tests from|-{20,}\Z")


def hides_error(message: str) -> bool:
    """Return True if the first line of `message` does not describe the error."""
    return bool(
        _STATUS_MESSAGE.match(message)
        or _LOCATION_LINE.match(message)
        or _NESTED_TRACEBACK.match(message)
    )


def get_message_location(message: str) -> str:
    """Return the `file:line` that starts a googletest message, or an empty string."""
    match = _LOCATION_LINE.match(message)
    return match[1] if match and match[1] != "unknown file" else ""


def find_error_line(message: str, log: str) -> str:
    """Return one line that describes the error, or an empty string if there is none.

    The line comes from `message` if that has a body, and otherwise from `log`.
    """
    if match := _LOCATION_LINE.match(message):
        line = _join_googletest_message(message[match.end() :])
    elif _NESTED_TRACEBACK.match(message):
        line = _find_in_log(message)
    else:
        line = _find_in_log(log)
    return shorten(line, _MAX_LENGTH)


def _join_googletest_message(body: str) -> str:
    """Join the lines of an assertion, its operands and the user's message."""
    body = re.split(r"\n(?:Stack trace|Google Test trace):", body, maxsplit=1)[0]
    lines = [line.strip() for line in body.split("\n", 20)[:20] if line.strip()]
    if len(lines) > 1 and lines[0] == "Failed":  # all that FAIL() and ADD_FAILURE() say themselves
        del lines[0]
    return re.sub(r"([:,]|\bwhere|\band);", r"\1", "; ".join(lines))


def _find_in_log(log: str) -> str:
    """Prefer a fatal error, then a failed assertion, the last exception, and any error."""
    log = shorten(log, _MAX_LOG_LENGTH)
    lines = [line[:2_000].strip() for line in log.splitlines()]
    lines = [line for line in lines if line and not _BAZEL_HEADER.match(line)]
    for line in lines:
        if _FATAL_LINE.search(line):
            return line
    if assertion := _GOOGLETEST_FAILURE.search(log):
        return _join_googletest_message(assertion[1])
    for line in reversed(lines):
        if exception := _EXCEPTION_LINE.match(line):
            return exception[1]
    for line in lines:
        if _ERROR_WORD.search(line):
            return line
    return lines[-1] if lines else ""

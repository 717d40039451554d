"""Reads a traceback as pytest or Python prints it. Standard library only: workers use it too."""

import re

from oddout.core.text import shorten

_STATEMENT_LIMIT = 300
_TEXT_LIMIT = 40_000  # of what is searched for it
_WHILE_HANDLING = "During handling of the above exception, another exception occurred:"
_CAUSED = "The above exception was the direct cause of the following exception:"
_PLACE = r"^(?![E>] )(?P<file>\S.*?\.py):\d+:"
_PYTEST_PLACE = re.compile(_PLACE + " ", re.MULTILINE)
_INSTALLED_FILE = re.compile(r"-packages|(?:^|/)lib(?:64)?/python3\.\d+t?/")
_ODDOUT_FILE = re.compile(r"(?:^|/)oddout/(?:compat|core|evidence|formats|harness|testing)/")
_LONG_FRAME = re.compile(rf"^>(?P<code>.*\n(?: {{4}}.*\n)*+)(?s:.*?)(?:{_PLACE}|\Z)", re.MULTILINE)
_SHORT_FRAME = re.compile(rf"{_PLACE} in .*\n(?P<code>(?: {{4}}.*\n)+)", re.MULTILINE)
_NATIVE_FRAME = re.compile(r'^  File "(?P<file>.*)", line \d+, in test.*\n(?P<code> {4}.*)', re.M)
_GROUPED_ERROR = re.compile(r"^ {4,}\| ([\w.]*(?:Error|Exception|Mismatch|Failed))\b", re.MULTILINE)
_STRING_OR_REMARK = re.compile(r"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')|#.*|^[ ~^]+$""", re.M)
# Python indents the source that it quotes; Jest and others number it.
_QUOTED_SOURCE = re.compile(r'^[ |]*File ".*\n(?:(?: +\|)? {4}.*\n)*|^[ >]*\d+ \|.*', re.MULTILINE)
_SHARED_TEARDOWN = re.compile(
    r"""^ *@[\w.]*fixture\([^)]*scope=["'](?:class|module|package|session)[^)]*\)\n"""
    r" +(?:async )?def (\w+)\(.*\n(?: .*\n|\n)*? +yield\b",
    re.MULTILINE,
)


def error_in(text: str) -> str:
    """What the error and its causes say, without the source that the traceback quotes."""
    return "\n".join(map(_error_lines, text.rpartition(_WHILE_HANDLING)[2].split(_CAUSED)))


def _error_lines(text: str) -> str:
    if _PYTEST_PLACE.search(text) or re.search(r"^E {3}", text, re.MULTILINE):
        return "\n".join(line[1:].strip() for line in text.splitlines() if line[:2] == "E ")
    return _QUOTED_SOURCE.sub("", text)


def statement_in(text: str) -> str:
    """The test's statement that failed, then the assertion in a helper that it called, if any.

    It holds no line number, comment or layout, so it outlives edits around it. For an exception
    group it is the names of the errors inside. Empty if the traceback shows no source.
    """
    if "Exception Group Traceback" in text:
        return " / ".join(sorted(set(_GROUPED_ERROR.findall(text))))
    text = shorten(text.rpartition(_WHILE_HANDLING)[2].rpartition(_CAUSED)[2], _TEXT_LIMIT) + "\n"
    styles = (_LONG_FRAME, _SHORT_FRAME) if _PYTEST_PLACE.search(text) else (_NATIVE_FRAME,)
    frames = next(filter(None, (list(style.finditer(text)) for style in styles)), [])
    if not frames:
        return ""
    first, last = frames[0], frames[-1]
    statement = _one_line(first["code"])
    if first.re is _LONG_FRAME:  # which shows the function up to here
        above = re.sub(r"\s", "", _one_line(text[: first.start()]))
        repeats = above.count(re.sub(r"\s", "", statement)) if statement else 0
        statement += f" ({repeats + 1})" if repeats else ""
    if last is not first and "assert" in last["code"] and "-packages" not in (last["file"] or ""):
        statement += f" / {_one_line(last['code'])}"
    return shorten(statement, _STATEMENT_LIMIT)


def places_in(text: str) -> list[str]:
    """Return `file:line` for each frame of pytest's traceback that is the project's own code."""
    return [
        frame[0].removesuffix(": ")
        for frame in _PYTEST_PLACE.finditer(text)
        if not (_INSTALLED_FILE.search(frame["file"]) or is_oddout_file(frame["file"]))
    ]


def is_oddout_file(path: str) -> bool:
    """Return True if `path` is in one of oddout's packages that run beside the tests."""
    return _ODDOUT_FILE.search(path) is not None


def same_statement(one: str, other: str) -> bool:
    """Whether they differ by no more than a formatter changes."""
    ignored = str.maketrans("", "", " '\"()")
    return one.translate(ignored) == other.translate(ignored)


def _one_line(code: str) -> str:
    code = " ".join(_STRING_OR_REMARK.sub(lambda found: found[1] or "", code).split())
    return re.sub(r"(?<=[(\[{]) |,? (?=[)\]}])", "", code)


def shared_teardown_in(text: str) -> str:
    """The name of the fixture, if this is the teardown of one that several tests share."""
    found = _SHARED_TEARDOWN.search(text.partition("\n>")[0]) if "scope=" in text else None
    return found[1] if found else ""

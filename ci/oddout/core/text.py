"""Test output is untrusted: these functions make it safe to print."""

import re

_ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
# What XML 1.0 forbids, plus what moves a terminal's cursor or reorders its text.
_CONTROL = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
# Bytes that the locale could not decode, as Python's "surrogateescape" handler represents them.
_ESCAPED_BYTES = re.compile("[\udc80-\udcff]+")
# GitHub's runner obeys "::" at the start of a line and "##[" anywhere in it.
_LEADING_COMMAND = re.compile(r"^([^\S\n]*):(?=:)", re.MULTILINE)


def printable(text: str) -> str:
    """Drop colour codes and spell out control characters, keeping tabs and newlines.

    Escaped bytes that are valid UTF-8, as in a path under an ASCII locale, are decoded.
    """
    if text.isprintable():
        return text
    text = _ESCAPE_SEQUENCE.sub("", text).replace("\r\n", "\n")
    text = _ESCAPED_BYTES.sub(_decode_escaped_bytes, text)
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def _decode_escaped_bytes(match: re.Match[str]) -> str:
    return match[0].encode(errors="surrogateescape").decode(errors="surrogateescape")


def for_log(text: str) -> str:
    """Printable text that cannot issue a GitHub workflow command."""
    return _LEADING_COMMAND.sub(r"\1: ", printable(text)).replace("##[", "## [")


def shorten(text: str, limit: int) -> str:
    """At most `limit` characters, keeping both ends, since an error's last lines matter most."""
    if len(text) <= limit:
        return text
    tail = (limit - 1) // 2
    return f"{text[: limit - 1 - tail]}…{text[len(text) - tail :]}"


def table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=False)]
    return "".join(f"\n  {'   '.join(map(str.ljust, row, widths))}".rstrip() for row in rows)

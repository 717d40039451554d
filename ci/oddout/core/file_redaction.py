"""Removes secrets from files, and keeps JSON and XML well-formed.

Standard library only, since the harness imports this inside the test environment.
"""

import html
import json
import re
from pathlib import Path

from oddout.core.redaction import Redactor, StreamRedactor
from oddout.core.secret_variables import HIDDEN

_CHUNK_BYTES = 1 << 20
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson", ".ipynb")
_XML_SUFFIXES = (".xml", ".svg", ".html", ".xhtml")
_JSON_TOKEN = re.compile(r'(?P<string>"(?:[^"\\\n]++|\\.)*+")(?P<colon>\s*:)?|[^\s"\[\]{},:]+')
_XML_TOKEN = re.compile(
    r"(?P<open><!\[CDATA\[|<!--)(?P<raw>.*?)(?P<close>\]\]>|-->|\Z)"
    r"""|(?P<tag><(?:"[^"<]*+"|'[^'<]*+'|[^<>"'])*+>)|[^<]+""",
    re.DOTALL,
)
_XML_ATTRIBUTE = re.compile(r"""(?<==)(["'])(.*?)\1""", re.DOTALL)
_MIN_NUMBER_LENGTH = 4  # a shorter number in JSON is taken for data, even if it equals a secret


def copy_redacted(source: Path, target: Path, redactor: Redactor) -> None:
    """Copy the file `source` to `target` without the secrets of `redactor`."""
    suffix = source.suffix.lower()
    if redactor and suffix in (*_JSON_SUFFIXES, *_XML_SUFFIXES):
        redact = _redact_json if suffix in _JSON_SUFFIXES else _redact_xml
        text = source.read_bytes().decode(errors="surrogateescape")
        # The second pass covers a file that is not in the format that its suffix names.
        text = redactor.redact_code(redact(text, redactor))
        target.write_bytes(text.encode(errors="surrogateescape"))
        return
    stream = StreamRedactor(redactor)
    with source.open("rb") as reader, target.open("wb") as writer:
        while chunk := reader.read(_CHUNK_BYTES):
            writer.write(stream.redact_chunk(chunk) if redactor else chunk)
        writer.write(stream.flush())


def _redact_json(text: str, redactor: Redactor) -> str:
    def redact_token(match: re.Match[str]) -> str:
        token = match[0]
        if match["colon"] or token in ("true", "false", "null"):
            return token
        if not match["string"]:
            is_secret = len(token) >= _MIN_NUMBER_LENGTH and redactor.redact_text(token) != token
            return json.dumps(HIDDEN) if is_secret else token
        try:
            value = json.loads(token)
        except ValueError:
            return redactor.redact_text(token)
        redacted = redactor.redact_text(value)
        return token if redacted == value else json.dumps(redacted)

    return _JSON_TOKEN.sub(redact_token, text)


def _redact_xml(text: str, redactor: Redactor) -> str:
    def redact_escaped(escaped: str) -> str:
        value = html.unescape(escaped)
        redacted = redactor.redact_text(value)
        return escaped if redacted == value else html.escape(redacted)

    def redact_attribute(match: re.Match[str]) -> str:
        return match[1] + redact_escaped(match[2]) + match[1]

    def redact_token(match: re.Match[str]) -> str:
        if match["open"]:
            return match["open"] + redactor.redact_text(match["raw"]) + match["close"]
        if not match["tag"]:
            return redact_escaped(match[0])
        if match[0].startswith(("<?", "<!")):
            return match[0]
        return _XML_ATTRIBUTE.sub(redact_attribute, match[0])

    return _XML_TOKEN.sub(redact_token, text)

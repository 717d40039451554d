"""Removes secrets from text, from JSON-like data and from streams.

A *distinctive* secret cannot occur by chance, so it is replaced wherever it occurs. An *ambiguous*
one, such as `postgres` or `1234`, is replaced only as a whole token in free text: test ids,
outcomes and other values that programs read keep it, or it would change a verdict.

Standard library only, since the harness imports this inside the test environment.
"""

import base64
import codecs
import functools
import html
import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self
from urllib.parse import quote, quote_plus

from oddout.core.secret_variables import (
    HIDDEN,
    URL_LOGIN,
    as_variables,
    find_secrets,
    is_ambiguous,
)

# A token may follow an escape sequence or a color code, although those end in a letter or a digit.
_TOKEN_START = re.compile(
    r"(?:(?<!\w)(?<!\d\.)(?<!\.py:)|(?<=\\[nrt])|(?<=\\x[0-9a-f]{2})|(?<=%[0-9A-F]{2})"
    r"|(?<=\[\dm)|(?<=[\[;]\d\dm))"
)
# Nor is part of a decimal number a token, or part of a source file's path, which triage reads.
_TOKEN_END = re.compile(r"(?!\w)(?!(?<=\d)\.\d)(?![\w/.-]{,200}\.py\b)")
# Numerical tests print these everywhere, and triage reads them. See `_is_marked_as_secret`.
_SMALL_NUMBER = re.compile(r"-?\d\d?|\d\.\d")
_SECRET_LABEL = re.compile(r"(passw\w*|pwd|pin|secret|token|key)\W{1,4}\Z", re.IGNORECASE)
# What pytest, unittest and oddout put in place of the part of a long value that they omit.
_TRUNCATION_START = re.compile(r"\.\.\.|…|\[\d+ chars\]|\n\[oddout left out ")
_TRUNCATION_ENDS = ("...", "…", " chars]", " bytes]\n")
_MIN_FRAGMENT_LENGTH = 4  # of a prefix or suffix that is next to a truncation marker
_MIN_UNMARKED_FRAGMENT_LENGTH = 16  # of one that is not
_MIN_ENCODED_LENGTH = 8  # of a base64 or hexadecimal form
_MIN_BINARY_LENGTH = 6  # a shorter secret would match random bytes
_CONTEXT_LENGTH = 16  # the characters before a chunk that decide whether a token starts in it

# The keys of journal events, pytest's reports and bundle records that hold free text.
_TEXT_KEYS = frozenset(
    {"message", "text", "output", "note", "notes", "detail", "subtest", "problems"}
    | {"lines", "extraline", "args", "sections", "wasxfail"}
)
_ENUM_KEYS = frozenset(
    {"event", "backend", "outcome", "phase", "kind", "retry", "besides", "diagnosis"}
    | {"$report_type", "type", "when", "style"}
)
_PROPERTY_KEYS = ("properties", "user_properties")
_TEXT_PROPERTIES = ("oddout.detail", "oddout.device-warning", "oddout.needs-order", "oddout.unfair")


class _Pattern(NamedTuple):
    text: str  # one representation of a secret
    name: str  # of the variable that holds the secret
    is_ambiguous: bool


class _Span(NamedTuple):
    start: int
    end: int
    name: str


class Redactor:
    """Replaces secrets, also where they are escaped, encoded or truncated. False if it has none."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        """`secrets` maps each secret to the name of the variable or parameter that holds it."""
        self.secrets = dict(secrets)
        patterns = {
            pattern.text: pattern
            for secret, name in secrets.items()
            for pattern in _build_patterns(secret, name)
        }
        self._patterns = list(patterns.values())
        self._distinctive = [pattern for pattern in self._patterns if not pattern.is_ambiguous]
        length = _MIN_FRAGMENT_LENGTH
        self._probes = {probe for text in patterns for probe in (text[:length], text[-length:])}

    @classmethod
    def from_variables(cls, *variable_sets: Mapping[str, str]) -> Self:
        """Create a redactor for the secrets in each of `variable_sets`."""
        secrets: dict[str, str] = {}
        for variables in variable_sets:
            secrets = find_secrets(variables) | secrets
        return cls(secrets)

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def redact_text(self, text: str) -> str:
        """Return free text with `***` in place of every secret."""
        return _replace_spans(text, self._find_spans(text, self._patterns))

    def redact_code(self, text: str) -> str:
        """Return a program's text with `***` in place of every distinctive secret."""
        return _replace_spans(text, self._find_spans(text, self._distinctive))

    def redact_identifier(self, text: str) -> str:
        """Replace each distinctive secret with its variable's name, so that ids stay distinct."""
        return _replace_spans(text, self._find_spans(text, self._distinctive), use_names=True)

    def redact_data(self, data: Any) -> Any:
        """Return a copy of a journal event, serialized report or bundle record without secrets."""
        return self._redact_value(data, is_text=False) if self else data

    def redact_arguments(self, arguments: Sequence[str]) -> list[str]:
        """Return pytest's `arguments` as they may be recorded. They select the same tests."""
        redacted = []
        for previous, argument in zip(["", *arguments], arguments, strict=False):
            name, equals, value = argument.partition("=")
            option, prefix = name, name + equals
            if not equals:
                option, prefix, value = previous, "", argument
            is_secret_option = bool(find_secrets(as_variables([option, value])))
            is_secret_word = value in self.secrets and len(value) >= _MIN_FRAGMENT_LENGTH
            takes_value = option.startswith("-") and option not in ("-k", "-m")
            if value in self.secrets and takes_value and (is_secret_option or is_secret_word):
                redacted.append(prefix + HIDDEN)
            else:
                redacted.append(URL_LOGIN.sub(HIDDEN, self.redact_code(argument)))
        return redacted

    def _redact_value(self, value: Any, is_text: bool) -> Any:
        if isinstance(value, str):
            return self.redact_text(value) if is_text else self.redact_identifier(value)
        if type(value) in (list, tuple):
            return type(value)(self._redact_value(member, is_text) for member in value)
        if type(value) is dict:
            return {key: self._redact_field(key, member, is_text) for key, member in value.items()}
        return value

    def _redact_field(self, key: Any, value: Any, is_text: bool) -> Any:
        if key in _ENUM_KEYS and not is_text:
            return value
        if key in _PROPERTY_KEYS and not is_text:
            return [
                (name, self._redact_value(member, _is_text_property(str(name))))
                for name, member in value
            ]
        is_plain_longrepr = key == "longrepr" and not isinstance(value, dict)
        return self._redact_value(value, is_text or key in _TEXT_KEYS or is_plain_longrepr)

    def _find_spans(self, text: str, patterns: Sequence[_Pattern]) -> list[_Span]:
        """Return the sorted, disjoint ranges of `text` that match one of `patterns`."""
        if not any(probe in text for probe in self._probes):
            return []
        spans = [span for pattern in patterns for span in _match_pattern(text, pattern)]
        merged: list[_Span] = []
        for span in sorted(spans, key=lambda span: (span.start, -span.end)):
            if merged and span.start < merged[-1].end:
                merged[-1] = merged[-1]._replace(end=max(span.end, merged[-1].end))
            else:
                merged.append(span)
        return merged


class StreamRedactor:
    """Redacts bytes that arrive in chunks, also where a secret spans two chunks.

    From the first NUL on, the stream counts as binary: a secret is then overwritten with as many
    asterisks as it has bytes, so that offsets and length fields stay valid.
    """

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._patterns = redactor._patterns
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._is_binary = False
        self._context = ""  # the end of what was already returned, before redaction
        self._pending = ""

    def redact_chunk(self, chunk: bytes) -> bytes:
        """Return the redacted stream so far, except an end that may be the start of a secret."""
        if b"\0" in chunk and not self._is_binary:
            self._is_binary = True
            self._patterns = [p for p in self._patterns if len(p.text) >= _MIN_BINARY_LENGTH]
        self._pending += self._decoder.decode(chunk)
        starts = (_find_partial_match(self._pending, pattern.text) for pattern in self._patterns)
        return self._release(min(starts, default=len(self._pending)))

    def flush(self) -> bytes:
        """Return the rest of the redacted stream."""
        self._pending += self._decoder.decode(b"", final=True)
        return self._release(len(self._pending))

    def _release(self, length: int) -> bytes:
        text, start = self._context + self._pending, len(self._context)
        end = start + length
        spans = []
        for span in self._redactor._find_spans(text, self._patterns):
            if span.start < end < span.end:
                end = max(span.start, start)
            elif start < span.end <= end:
                spans.append(_Span(max(span.start - start, 0), span.end - start, span.name))
        self._context, self._pending = text[max(end - _CONTEXT_LENGTH, 0) : end], text[end:]
        return _encode(_replace_spans(text[start:end], spans, keep_length=self._is_binary))


def get_redactor(secrets: Mapping[str, str]) -> Redactor:
    """Return a cached redactor for `secrets`, since building its patterns takes milliseconds."""
    return _create_redactor(tuple(secrets.items()))


@functools.lru_cache(maxsize=8)
def _create_redactor(secrets: tuple[tuple[str, str], ...]) -> Redactor:
    return Redactor(dict(secrets))


def _is_text_property(name: str) -> bool:
    return not name.startswith("oddout.") or name in _TEXT_PROPERTIES


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _build_patterns(secret: str, name: str) -> Iterator[_Pattern]:
    """Yield the representations of `secret`, and of each of its lines, which tracebacks indent."""
    lines = [line.strip() for line in secret.splitlines()]
    lines = [line for line in lines if len(line) >= _MIN_FRAGMENT_LENGTH and line != secret]
    for value in (*lines, secret):
        for text in _escape(value):
            if not (lines and "\n" in text):
                yield _Pattern(text, name, is_ambiguous(value))
    for text in _encode_as_text(secret):
        if len(text) >= _MIN_ENCODED_LENGTH:
            yield _Pattern(text, name, is_ambiguous=False)


def _escape(value: str) -> set[str]:
    """Return `value` as Python, JSON, XML, URLs and shells write it."""
    content = value.encode(errors="backslashreplace")
    texts = {value, repr(content)[2:-1], ascii(value)[1:-1]}
    for _ in range(2):  # a repr may be part of a JSON string, or of another repr
        for text in list(texts):
            texts |= {repr(text)[1:-1], repr(f'{text}"')[1:-2]}  # the second escapes ' too
            texts |= {json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]}
    xml_text = html.escape(value, quote=False)
    texts |= {xml_text, xml_text.replace('"', "&quot;"), html.escape(value)}
    texts |= {html.escape(value).replace("&#x27;", entity) for entity in ("&#39;", "&apos;")}
    texts |= {quote(content), quote(content, safe=""), quote_plus(content)}
    return texts | {shlex.quote(f" {value}")[2:-1]}


def _encode_as_text(value: str) -> Iterator[str]:
    """Yield `value` in hexadecimal, and in base64 at each offset into the encoded bytes."""
    content = value.encode(errors="backslashreplace")
    yield content.hex()
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        yield encode(content).decode()
        for offset, first_index in enumerate((0, 2, 3)):
            # Only the characters that do not depend on the neighboring bytes.
            last_index = (offset + len(content)) * 8 // 6
            yield encode(bytes(offset) + content).decode()[first_index:last_index]


def _find_all(text: str, substring: str) -> Iterator[int]:
    index = text.find(substring)
    while index >= 0:
        yield index
        index = text.find(substring, index + 1)


def _match_pattern(text: str, pattern: _Pattern) -> Iterator[_Span]:
    """Yield each occurrence of `pattern`, and each prefix or suffix left by a truncation."""
    secret = pattern.text
    if pattern.is_ambiguous:
        for start in _find_all(text, secret):
            end = start + len(secret)
            if not (_TOKEN_START.match(text, start) and _TOKEN_END.match(text, end)):
                continue
            if not _SMALL_NUMBER.fullmatch(secret) or _is_marked_as_secret(text, start, end):
                yield _Span(start, end, pattern.name)
        return
    for start in _find_all(text, secret[:_MIN_FRAGMENT_LENGTH]):
        prefix = os.path.commonprefix([secret, text[start : start + len(secret)]])  # noqa: RUF071
        end = start + len(prefix.rstrip(".["))  # those may belong to the marker
        if len(prefix) >= min(len(secret), _MIN_UNMARKED_FRAGMENT_LENGTH):
            yield _Span(start, start + len(prefix), pattern.name)
        elif _TRUNCATION_START.match(text, end) and _TOKEN_START.match(text, start):
            yield _Span(start, end, pattern.name)
    for index in _find_all(text, secret[-_MIN_FRAGMENT_LENGTH:]):
        end = index + _MIN_FRAGMENT_LENGTH
        reversed_texts = [secret[::-1], text[max(end - len(secret), 0) : end][::-1]]
        suffix = os.path.commonprefix(reversed_texts)[::-1]  # noqa: RUF071
        start = end - len(suffix.lstrip(".]"))
        if len(suffix) >= _MIN_UNMARKED_FRAGMENT_LENGTH:
            yield _Span(end - len(suffix), end, pattern.name)
        elif text.endswith(_TRUNCATION_ENDS, 0, start) and _TOKEN_END.match(text, end):
            yield _Span(start, end, pattern.name)


def _is_marked_as_secret(text: str, start: int, end: int) -> bool:
    """Return True if `text[start:end]` is quoted, alone on its line, or after `password=` etc."""
    before, after = text[max(start - _CONTEXT_LENGTH, 0) : start], text[end : end + 1]
    is_quoted = before[-1:] in ("'", '"') and after in (before[-1], "\\")
    is_whole_line = before[-1:] in ("", "\n") and after in ("", "\r", "\n")
    return is_quoted or is_whole_line or bool(_SECRET_LABEL.search(before))


def _find_partial_match(text: str, secret: str) -> int:
    """Return the index from which `text` is a prefix of `secret`, or else `len(text)`."""
    offset = max(len(text) - len(secret), 0)
    for index in _find_all(text[offset:], secret[0]):
        if secret.startswith(text[offset + index :]):
            return offset + index
    return len(text)


def _replace_spans(
    text: str, spans: Sequence[_Span], use_names: bool = False, keep_length: bool = False
) -> str:
    if not spans:
        return text
    parts, index = [], 0
    for span in spans:
        if keep_length:
            replacement = "*" * len(_encode(text[span.start : span.end]))
        else:
            replacement = span.name if use_names else HIDDEN
        parts += [text[index : span.start], replacement]
        index = span.end
    return "".join([*parts, text[index:]])

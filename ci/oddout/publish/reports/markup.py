"""Untrusted text as GitHub Markdown that stays text: no markup, link, mention or command."""

import re

from oddout.core.text import for_log, shorten

# GitHub makes links and notifications of these even after a backslash, but not inside code.
_LINKABLE = re.compile(
    r"((?<![^\s|])[^\s|]*(?:@\w|#\d|GH-\d|://|www\.|\b[0-9a-f]{7,40}\b)[^\s|]*)", re.IGNORECASE
)
_SPECIAL = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])|:(?=\w+:)|^[-+=]")
_QUOTED = re.compile(r"(?<!\S)`([^`]+)`(?=[.,;:]?(?:\s|$))")
_LIST_NUMBER = re.compile(r"^\d+(?=[.)](?: |$))")


def plain(text: str, limit: int = 500) -> str:
    """One line of running text, fit for a table's cell too."""
    return _LIST_NUMBER.sub(r"\g<0>\\", _escaped(_one_line(text, limit).strip()))


def prose(text: str, limit: int = 1_000) -> str:
    """As `plain`, for a sentence that has commands or names between backticks."""
    parts = _QUOTED.split(_one_line(text, limit).strip())
    shown = (code(part) if at % 2 else _escaped(part) for at, part in enumerate(parts))
    return _LIST_NUMBER.sub(r"\g<0>\\", "".join(shown))


def _escaped(text: str) -> str:
    return "".join(
        _unlinked(part) if at % 2 else _SPECIAL.sub(r"\\\g<0>", part)
        for at, part in enumerate(_LINKABLE.split(text))
    )


def _unlinked(word: str) -> str:
    kept = word.rstrip(".,;")
    return code(kept) + word[len(kept) :]


def code(text: str, limit: int = 500) -> str:
    text = _one_line(text, limit)
    ticks = "`" * (_longest_run(text) + 1)
    padding = " " if not text or text[0] in "` " or text[-1] in "` " else ""
    return f"{ticks}{padding}{text}{padding}{ticks}"


def block(text: str, language: str = "", limit: int = 4_000) -> str:
    text = for_log(shorten(text, limit)).strip("\n")
    fence = "`" * max(3, _longest_run(text) + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def _one_line(text: str, limit: int) -> str:
    return for_log(shorten(text, limit)).replace("\n", r"\n").replace("\t", r"\t")


def _longest_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)

"""Test patterns, as written in known-failures.toml."""

from collections.abc import Iterable


class Patterns:
    """Many patterns, of which few need to be tried on any one test."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._place = {pattern: at for at, pattern in enumerate(dict.fromkeys(patterns))}
        self._starred = [(max(p.split("*"), key=len), p) for p in self._place if "*" in p]

    def first_match(self, test: str) -> str | None:
        if not self._place:
            return None
        found = [name for name in _names(test) if name in self._place]
        found += [p for longest, p in self._starred if longest in test and matches(p, test)]
        return min(found, key=self._place.__getitem__, default=None)

    def __contains__(self, test: str) -> bool:
        return self.first_match(test) is not None


def matches(pattern: str, test: str) -> bool:
    """Whether `pattern` names `test`.

    `*` stands for any text and nothing else is special, since ids are full of brackets. A
    pattern may leave out the leading folders, file or class, and the trailing `[parameters]`.
    """
    pieces = pattern.split("*")
    return any(_glob(pieces, name) for name in _names(test))


def _names(test: str) -> list[str]:
    bare = test.partition("[")[0]
    starts = [0, *(at + 1 for at, mark in enumerate(bare) if mark in "/:.")]
    return [name[start:] for name in {test, bare} for start in starts]


def fits(pattern: str, text: str) -> bool:
    """Whether the whole text fits a pattern in which only `*` is special."""
    return _glob(pattern.split("*"), text)


def _glob(pieces: list[str], text: str) -> bool:
    # Plain searches, because a regular expression backtracks badly on many stars.
    if len(pieces) == 1:
        return text == pieces[0]
    first, *middle, last = pieces
    position, end = len(first), len(text) - len(last)
    if position > end or not (text.startswith(first) and text.endswith(last)):
        return False
    for piece in middle:
        found = text.find(piece, position, end)
        if found < 0:
            return False
        position = found + len(piece)
    return True

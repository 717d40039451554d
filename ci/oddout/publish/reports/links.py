"""Markdown links to the repository's commits and files. Test output never chooses an address."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from oddout.analysis.model import Cause
from oddout.core.test_ids import node_id
from oddout.core.tracebacks import places_in
from oddout.publish.reports.markup import code, plain

_HASH = re.compile("[0-9a-f]{7,64}")
_NAMED_COMMIT = re.compile(r"(?<=\bat commit )([0-9a-f]{12})\b")
_PLACE = re.compile(r"([\w./+-]{1,300}?)(?::([0-9]{1,7}))?")


@dataclass(frozen=True)
class Links:
    """Without a repository's address, each method gives the text with no link."""

    repository_url: str = ""
    commit: str = ""  # that was tested
    root: Path = Path()  # of the checkout
    project: Path = Path()

    def file(self, place: str) -> str:
        """The repository's name for `path` or `path:line`; empty if it is no file of ours."""
        found = _PLACE.fullmatch(place)
        path = Path(os.path.normpath(self.project / found[1])) if found else None
        is_ours = path and path.is_relative_to(self.root) and os.path.isfile(path)  # noqa: PTH113
        return path.relative_to(self.root).as_posix() if path and is_ours else ""

    def around(self, sentence: str, place: str) -> str:
        """The sentence, in which `place` leads to its line."""
        before, found, after = sentence.partition(place or "\0")
        link = found and self._to_place(place)
        return _spaced(before, link, after) if link else plain(sentence)

    def to_test(self, cause: Cause) -> str:
        """A link to the example's failing line, or else to its file. Empty if there is neither."""
        file = file_of(cause.example)
        lines = [place for place in places_in(cause.traceback) if place.startswith(f"{file}:")]
        return self._to_place(lines[0] if lines else file)

    def to_commit(self, commit: str) -> str:
        if not (self.repository_url and _HASH.fullmatch(commit)):
            return code(commit[:12])
        return f"[{code(commit[:12])}]({self.repository_url}/commit/{commit})"

    def to_comparison(self, old: str, new: str) -> str:
        if old == new or not (self.repository_url and all(map(_HASH.fullmatch, (old, new)))):
            return ""
        return f"[What changed]({self.repository_url}/compare/{old}...{new})."

    def with_commits(self, sentence: str) -> str:
        """A sentence of the history. One that names two commits also leads to their comparison."""
        parts = _NAMED_COMMIT.split(sentence)
        shown = _spaced(*(self.to_commit(p) if at % 2 else p for at, p in enumerate(parts)))
        return f"{shown} {self.to_comparison(*parts[1::2])}".strip() if len(parts) == 5 else shown

    def _to_place(self, place: str) -> str:
        file = self.repository_url and _HASH.fullmatch(self.commit) and self.file(place)
        if not file:
            return ""
        line = "".join(f"#L{number}" for number in place.split(":")[1:])
        return f"[{code(place)}]({self.repository_url}/blob/{self.commit}/{quote(file)}{line})"


NO_LINKS = Links()


def file_of(test: str) -> str:
    return node_id(test).partition("::")[0]


def _spaced(*parts: str) -> str:
    """Text and Markdown by turns. `plain` would drop the spaces between them."""
    return "".join(
        part if at % 2 else " " * part.startswith(" ") + plain(part) + " " * part.endswith(" ")
        for at, part in enumerate(parts)
    )

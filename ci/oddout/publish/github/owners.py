"""Who is told of an issue: the configured owners of its backends, or else its file's in CODEOWNERS.

The syntax is that of GitHub's page "About code owners".
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

OWNER = re.compile(r"@[A-Za-z0-9][\w-]*(/[\w.-]+)?", re.ASCII)
_PLACES = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")  # GitHub takes the first
_LARGEST = 3_000_000  # bytes; GitHub ignores a larger file
_MOST = 10  # GitHub's limit for assignees
_WORD = re.compile(r"(?:\\.|[^\s\\])+")
_WILDCARDS = {"**/": "(?:[^/]+/)*", "/**": "/.+", "*": "[^/]*", "?": "[^/]"}


class Owners:
    """Finds users and teams, each written with its @."""

    def __init__(self, by_backend: Mapping[str, Sequence[str]], root: Path | None = None) -> None:
        self._by_backend = by_backend
        self._rules = _read_rules(root) if root else []

    def of(self, backends: Iterable[str], files: Iterable[str] = ()) -> tuple[str, ...]:
        """`files` are paths in the repository, the most telling first."""
        configured = [owner for name in backends for owner in self._by_backend.get(name, ())]
        found = next(filter(None, map(self._of_file, filter(None, files))), [])
        return tuple(dict.fromkeys(configured or found))[:_MOST]

    def _of_file(self, file: str) -> list[str]:
        last_first = reversed(self._rules)
        return next((owners for pattern, owners in last_first if re.fullmatch(pattern, file)), [])


def _read_rules(root: Path) -> list[tuple[str, list[str]]]:
    path = next((root / name for name in _PLACES if (root / name).is_file()), None)
    if path is None or path.stat().st_size > _LARGEST:
        return []
    rules = []
    for line in path.read_text(encoding="utf-8-sig", errors="replace").splitlines():
        pattern, *owners = _WORD.findall(re.sub(r"(?:^|\s)#.*", "", line)) or [""]
        # GitHub skips a line with a mistake. An e-mail address is none, but cannot be mentioned.
        is_valid = all("@" in owner for owner in owners) and not re.search(r"^!|(?<!\\)\[", pattern)
        if pattern and is_valid:
            rules.append((path_pattern(pattern), list(filter(OWNER.fullmatch, owners))))
    return rules


def path_pattern(pattern: str) -> str:
    """A regular expression for the files that a pattern in the style of CODEOWNERS names."""
    core = pattern.strip("/")
    start = "" if "/" in pattern.removesuffix("/") else "(?:[^/]+/)*"
    parts = re.findall(r"(?:^|(?<=/))\*\*/|/\*\*$|\*+|\\.|.", core)
    body = "".join(
        _WILDCARDS.get(part if "/" in part else part[0]) or re.escape(part[-1]) for part in parts
    )
    # Unlike in .gitignore, docs/* does not reach into the folders in docs.
    end = "/.+" if pattern.endswith("/") else "" if pattern.endswith("/*") else "(?:/.+)?"
    return start + body + end if core else ".+"

"""Bazel's layout of test logs, and the XML that it generates for a test that wrote none.

See `TestActionBuilder`, `StandaloneTestStrategy` and tools/test/generate-xml.sh in its source.
"""

import re
from pathlib import Path
from typing import NamedTuple

Shard = tuple[int, int]  # index from 1, count

_ATTEMPT_FILE = re.compile(r"attempt_\d+\.xml")
_RUN_DIRECTORY = re.compile(r"(?:shard_(\d{1,4})_of_(\d{1,4}))?_?(?:run_\d+_of_\d+)?")
_SHARD_SUFFIX = re.compile(r"_shard_(\d{1,4})/(\d{1,4})\Z")
# googletest and absltest print the same progress lines.
_PROGRESS_LINE = re.compile(r"^\[ +(RUN|OK|FAILED|SKIPPED) +\] (.+)", re.MULTILINE)


class TargetShard(NamedTuple):
    """One shard of a test target. A target that is not sharded has the shard (1, 1)."""

    path: tuple[str, ...]  # ends with the package's directories and the target's name
    shard: Shard


def parse_log_path(path: Path) -> TargetShard | None:
    """Return the shard that `path` is an attempt or a run of, or None if it is not Bazel's."""
    directory = path.absolute().parent
    if directory.name == "test_attempts" and _ATTEMPT_FILE.fullmatch(path.name):
        directory = directory.parent
    elif path.name != "test.xml":
        return None
    match = _RUN_DIRECTORY.fullmatch(directory.name)
    if match is None:
        return TargetShard(directory.parts, (1, 1))
    return TargetShard(directory.parent.parts, (int(match[1] or 1), int(match[2] or 1)))


def parse_generated_name(name: str) -> TargetShard:
    """Return the shard that a generated testcase is named for, as in `pkg/target_shard_2/4`."""
    match = _SHARD_SUFFIX.search(name)
    target = name[: match.start()] if match else name
    shard = (int(match[1]), int(match[2])) if match else (1, 1)
    return TargetShard(tuple(target.removeprefix("./").split("/")), shard)


def has_progress_lines(log: str) -> bool:
    """Return True if `log` is from a framework that writes its own XML when it finishes."""
    return _PROGRESS_LINE.search(log) is not None


def find_running_test(log: str) -> str:
    """Return the `Suite.Test` that `log` starts last and does not finish, or an empty string."""
    events = _PROGRESS_LINE.findall(log)
    return events[-1][1].strip() if events and events[-1][0] == "RUN" else ""

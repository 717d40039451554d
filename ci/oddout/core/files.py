"""Writes a file so that no reader ever sees a part of it, and keeps a cache to its size."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """The path of a draft, which takes the file's place if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Not a process id: containers that share a folder use the same ones.
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.draft")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(path: Path, content: str | bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def write_all(descriptor: int, content: bytes) -> None:
    """Write all of `content` to `descriptor`, which may accept only part of it in one call."""
    while content:
        content = content[os.write(descriptor, content) :]


def prune(root: Path, limit: int) -> None:
    """Delete the files that were written or touched longest ago, until `limit` bytes are left."""
    files = []
    for parent, _, names in os.walk(root):
        for name in names:
            with suppress(OSError):  # another run may be pruning too
                found = os.lstat(path := f"{parent}/{name}")
                files.append((found.st_mtime, found.st_size, path))
    for _, size, path in sorted(files, reverse=True):
        limit -= size
        if limit < 0:
            with suppress(OSError):
                Path(path).unlink()

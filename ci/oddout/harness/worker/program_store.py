"""Compiled programs on disk, safe against other workers and against a writer killed halfway."""

import contextlib
import fcntl
import os
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

from oddout.core.files import write_atomically

SIZE_LIMIT = 4 << 30
_CHECKSUM_BYTES = 4


class ProgramStore:
    """One file for each program, shared by workers and runs."""

    def __init__(self, folder: Path, lock_timeout: float, read_only: Path | None = None) -> None:
        self.folder = folder
        self._lock_timeout = lock_timeout
        self._read_only = read_only  # another store, for the programs that this one lacks

    def get(self, key: str) -> bytes | None:
        if program := _read(self.folder / key):
            with contextlib.suppress(OSError):
                os.utime(self.folder / key)  # marks it as recently used
            return program
        return _read(self._read_only / key) if self._read_only else None

    def put(self, key: str, program: bytes) -> None:
        write_atomically(self.folder / key, _checksum(program) + program)

    @contextlib.contextmanager
    def lock(self, key: str) -> Iterator[None]:
        """Wait for another worker that is compiling this program. Its death frees the lock."""
        path = self.folder / f"{key}.lock"
        with contextlib.ExitStack() as held:
            with contextlib.suppress(OSError):
                lock = held.enter_context(path.open("wb", buffering=0))
                held.callback(_remove, path)
                deadline = time.monotonic() + self._lock_timeout
                while not _try_lock(lock.fileno()) and time.monotonic() < deadline:
                    time.sleep(0.005)
            yield


def _read(path: Path) -> bytes | None:
    try:
        content = path.read_bytes()
    except OSError:
        return None
    program = content[_CHECKSUM_BYTES:]
    return program if program and content[:_CHECKSUM_BYTES] == _checksum(program) else None


def _checksum(program: bytes) -> bytes:
    return zlib.crc32(program).to_bytes(_CHECKSUM_BYTES)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()

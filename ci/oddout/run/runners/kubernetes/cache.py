"""Keeps the pods' compilation caches on this machine, since a pod's disk ends with it."""

import contextlib
from pathlib import Path
from typing import IO

from filelock import FileLock

from oddout.core.digest import digest
from oddout.core.files import prune
from oddout.core.pod_main import CACHE, CARRIED
from oddout.run.runners import payload
from oddout.run.storage import compiled_folder, is_scoped, lock_path

MAIN_CACHE = "main-cache"  # beside CACHE


class CarriedCache:
    """A pod gets its scope's programs and the main branch's. Only its scope's are written to."""

    def __init__(self, project: Path, backend: str, megabytes: int) -> None:
        self.limit = megabytes * 10**6
        name = Path("pods", digest(backend))
        self._own = compiled_folder(project) / name
        self._main = compiled_folder(project, main=True) / name if is_scoped() else None
        # Held to read the files or delete some. One for all scopes, which read the main one's.
        self.lock = FileLock(lock_path((project, name)))

    def entries(self) -> payload.Entries:
        entries: payload.Entries = {CACHE: None}
        for name, folder in ((CACHE, self._own), (MAIN_CACHE, self._main)):
            if folder and self.limit:
                entries |= payload.folder_entries(folder, f"{name}/harness")
        return entries

    def take(self, archive: IO[bytes]) -> None:
        with contextlib.suppress(OSError):  # a run must not depend on its cache
            payload.unpack(archive, self._own, CARRIED)
        with self.lock:
            prune(self._own, self.limit)

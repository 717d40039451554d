"""Where oddout keeps what it can make again: virtual environments and compilation caches."""

import os
from pathlib import Path

import platformdirs

from oddout.core.digest import digest

_SCOPE = "ODDOUT_CACHE_SCOPE"


def cache_root() -> Path:
    chosen = os.environ.get("ODDOUT_CACHE_DIR")
    return Path(chosen).resolve() if chosen else platformdirs.user_cache_path("oddout")


def cache_name(project: Path, *, main: bool = False) -> str:
    """Whoever writes a compilation cache can run code in its readers, so few may share one.

    `main` names that of the runs without a scope, which a scoped run may only read.
    """
    return digest(os.getuid(), cache_root(), project, "" if main else os.environ.get(_SCOPE, ""))


def is_scoped() -> bool:
    return bool(os.environ.get(_SCOPE))


def compiled_folder(project: Path, *, main: bool = False) -> Path:
    folder = cache_root() / "compiled" / cache_name(project, main=main)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def lock_path(subject: object) -> Path:
    folder = cache_root() / "locks"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / digest(subject)

"""Runs a command, and copies what it changed in FOLDER to CHANGES, for an image's next layer.

CHANGES/removed lists what it deleted, each path ended by a NUL.
Usage: python keep-changes.py FOLDER CHANGES COMMAND...
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path


def states(folder: Path) -> dict[Path, tuple[int, int]]:
    statuses = {path: path.lstat() for path in folder.rglob("*")}
    return {path: (status.st_size, status.st_ctime_ns) for path, status in statuses.items()}


folder, changes = map(Path, sys.argv[1:3])
before = states(folder)
if status := subprocess.run(sys.argv[3:]).returncode:
    sys.exit(status)
after = states(folder)
changes.mkdir()
for path, _ in after.items() - before.items():
    if path.is_symlink() or not path.is_dir():
        copy = changes / path.relative_to(folder)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, copy, follow_symlinks=False)
(changes / "removed").write_bytes(b"".join(os.fsencode(p) + b"\0" for p in before.keys() - after))

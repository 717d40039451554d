"""The files that oddout wrote in a run folder: the only ones it may move or delete."""

import contextlib
from pathlib import Path

from oddout.formats import folder
from oddout.formats.bundle import ARRAYS, PORTABLE_PROGRAM, PROGRAM, RECORD, SCRIPT, STORE_FILES

_EVIDENCE_FILES = {RECORD, ARRAYS, PROGRAM, PORTABLE_PROGRAM, SCRIPT, *STORE_FILES}


def remove_run(run: Path) -> None:
    for file in _files(run):
        file.unlink(missing_ok=True)  # the oddout of another shard may be removing it too
    _remove_empty_folders(run)


def move_run(run: Path, target: Path) -> None:
    moves = {file: target / file.relative_to(run) for file in _files(run)}
    for moved in moves.values():  # first, since this is what can fail on a full disk
        moved.parent.mkdir(parents=True, exist_ok=True)
    for file, moved in moves.items():
        file.replace(moved)
    _remove_empty_folders(run)


def _files(run: Path) -> list[Path]:
    evidence = [path for path in _below(run / folder.EVIDENCE) if path.name in _EVIDENCE_FILES]
    # The record comes last: without it, what is left would look foreign.
    named = [run / name for name in reversed(folder.RUN_FILES)]
    return [path for path in [*evidence, *_below(run / folder.ARTIFACTS), *named] if path.is_file()]


def _below(top: Path) -> list[Path]:
    return [] if top.is_symlink() else sorted(top.rglob("*"), reverse=True)


def _remove_empty_folders(run: Path) -> None:
    tops = [run / folder.EVIDENCE, run / folder.ARTIFACTS]
    for path in [*(path for top in tops for path in _below(top)), *tops, run]:
        with contextlib.suppress(OSError):
            path.rmdir()

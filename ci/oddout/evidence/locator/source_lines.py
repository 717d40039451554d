"""Finds the user's own line among the frames that led to an operation."""

import sys
from collections.abc import Iterable
from pathlib import Path

from oddout.compat.jaxprs import Frame
from oddout.core.tracebacks import is_oddout_file


def current_stack() -> list[Frame]:
    """Innermost first, without the frames of JAX and oddout."""
    frames, frame = [], sys._getframe().f_back
    while frame:
        module = frame.f_globals.get("__name__", "")
        if module.partition(".")[0] not in ("jax", "oddout", "contextlib"):
            frames.append(Frame(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name))
        frame = frame.f_back
    return frames


def users_frame(frames: Iterable[Frame]) -> Frame | None:
    """The innermost line of the project, or else of a library that it calls."""
    listed = [
        frame for frame in frames if not (frame.file.startswith("<") or is_oddout_file(frame.file))
    ]
    return next(filter(is_the_projects, listed), listed[0] if listed else None)


def is_the_projects(frame: Frame) -> bool:
    return "-packages/" not in frame.file and Path.cwd() in Path(frame.file).parents


def relative(file: str) -> str:
    if "-packages/" in file:
        return file.rpartition("-packages/")[2]
    path = Path(file)
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else file

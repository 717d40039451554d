"""Reads what the locator left in a testcase's properties. All of it is untrusted."""

import json
from functools import lru_cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from oddout.analysis.model import Located
from oddout.core.text import printable, shorten
from oddout.formats.bundle import RECORD, SCRIPT
from oddout.formats.operations import Operation, SourceLine

_MOST_NAMES = 20  # of primitives or operands
_MAX_SOURCE_LINES = 200  # of one operation in one test
_ERRORS_KEPT = 40  # around the operation


def read_operation(text: str, folder: Path) -> Located | None:
    """None if the property is damaged: the failure is then grouped as if it had none."""
    located, evidence = _parse(text)
    bundle = bundle_in(folder, evidence) if evidence else None
    if located and bundle:
        return replace(located, bundle=bundle, has_script=(bundle / SCRIPT).is_file())
    return located


@lru_cache(maxsize=256)  # the tests of one fault mostly have the same text
def _parse(text: str) -> tuple[Located | None, str]:
    try:
        found = msgspec.convert(json.loads(text), Operation)
        operation_id = found.id
    except (ValueError, RecursionError, msgspec.ValidationError):
        return None, ""
    if not (found.primitives and all(found.primitives)):
        return None, ""
    is_placed = 0 <= found.position < len(found.errors)
    start = max(found.position - _ERRORS_KEPT // 2, 0)
    errors = found.errors[start : start + _ERRORS_KEPT] if is_placed else []
    sentences = ("title", "summary", "source", "function", "code", "context", "limit", "workaround")
    located = Located(
        id=operation_id,
        primitives=tuple(map(one_line, found.primitives[:_MOST_NAMES])),
        operands=tuple(map(one_line, found.operands[:_MOST_NAMES])),
        severity=found.severity,
        confirmed=found.confirmed,
        errors=tuple((one_line(name), abs(e) if abs(e) < 1 else 1.0) for name, e in errors),
        position=found.position - start if is_placed else -1,
        other_sources=tuple(
            SourceLine(one_line(line.source), one_line(line.function), one_line(line.code))
            for line in found.other_sources[:_MAX_SOURCE_LINES]
        ),
        permitted=one_line(found.permitted),
        shared_by_cpu=found.shared_by_cpu,
        **{name: one_line(getattr(found, name)) for name in sentences},  # type: ignore[arg-type]
    )
    return located, found.evidence


def one_line(text: str) -> str:
    return shorten(printable(text).replace("\n", " ").strip(), 400) if text else ""


def bundle_in(folder: Path, relative: str) -> Path | None:
    """The path is untrusted, and reports publish what they find there."""
    try:
        path = (folder / relative).resolve()
        return path if folder.resolve() in path.parents and (path / RECORD).is_file() else None
    except (OSError, RuntimeError, ValueError):  # too long, a loop of links, or a null byte
        return None

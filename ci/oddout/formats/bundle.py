"""A bundle's files and its record. Standard library only, so that triage can read them.

Bundles come from other machines. Everything here is read with a size limit and checked.
"""

import json
import re
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, get_args, get_origin

from oddout.core.errors import UsageError
from oddout.formats.versions import refuse_newer

SCHEMA = 1

RECORD = "bundle.json"
ARRAYS = "arrays.npz"
PROGRAM = "program.mlir"  # lowered for the device that failed
PORTABLE_PROGRAM = "program-cpu.mlir"  # only where it differs, as with calls of hipSPARSE
SCRIPT = "repro.py"
# Beside the bundles, for the workers that share one size limit.
LEDGER, LOCK = ".ledger", ".lock"
STORE_FILES = (LEDGER, LOCK, ".ledger.draft")  # a killed run of 0.1.0 may have left the last

MAX_ARRAY_BYTES = 32 << 20  # all the arrays of a bundle, uncompressed
MAX_TEXT_BYTES = 1 << 20  # each of the other files
MAX_SCRIPT_BYTES = 16 << 10

MAP_ROWS, MAP_COLUMNS = 32, 64
# An element is within tolerance, up to 10 times it, up to 1,000 times, further, or not finite.
GRADES = ".123n"
_MAP_ROW = re.compile(f"[{GRADES}]{{1,{MAP_COLUMNS}}}")


@dataclass(frozen=True)
class Record:
    """bundle.json."""

    test: str
    diagnosis: str
    detail: str
    backend: str = ""
    member: str = ""  # the part of the result that differs, such as "data" of a sparse matrix
    shape: list[int] = field(default_factory=list)  # of the result
    dtype: str = ""
    wrong: int = 0  # elements out of tolerance
    # The result as rows of its last axis; each character is the worst of GRADES in a block.
    error_map: list[str] = field(default_factory=list)
    worst: list[str] = field(default_factory=list)  # "index | result | reference"
    dtypes: dict[str, str] = field(default_factory=dict)  # of each array in arrays.npz
    inputs: int = 0  # arrays.npz has input0, input1, …; -1 if they were left out
    output_index: int = -1  # which output of the program the result is; -1 if none
    mode: str = ""  # eager | jit
    by_parts: bool = False  # real and imaginary parts were each held to the tolerance
    environment: dict[str, str] = field(default_factory=dict)
    tests_before: list[str] = field(default_factory=list)  # the last ones in that process
    tests_before_count: int = 0
    notes: list[str] = field(default_factory=list)  # what was left out, and why

    def write(self, folder: Path) -> None:
        content = json.dumps({"schema": SCHEMA, **asdict(self)}, indent=1)
        (folder / RECORD).write_text(content + "\n", encoding="utf-8")


def read_record(folder: Path) -> Record:
    try:
        content = json.loads(read_text(folder / RECORD))
        refuse_newer(content["schema"], SCHEMA, folder)
        known = [each for each in fields(Record) if each.name in content]
        for each in known:
            if not _is_a(content[each.name], each.type):
                raise ValueError(f"'{each.name}' has the wrong type")
        record = Record(**{each.name: content[each.name] for each in known})
        rows = record.error_map
        if len(rows) > MAP_ROWS or not all(map(_MAP_ROW.fullmatch, rows)):
            raise ValueError("'error_map' is not an error map")
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise damaged(folder / RECORD, repr(error)) from None
    return record


def read_script(folder: Path) -> str:
    """The text of repro.py, to show and never to run. Empty if there is no readable one."""
    try:
        return read_text(folder / SCRIPT, MAX_SCRIPT_BYTES)
    except (UsageError, OSError):
        return ""


def why_not_replayable(folder: Path, record: Record) -> str:
    """Empty if the bundle has all that `oddout replay` needs."""
    if not any((folder / name).exists() for name in (PROGRAM, PORTABLE_PROGRAM)):
        return "the bundle holds no program"
    if record.inputs < 0 or not (folder / ARRAYS).exists():
        return "the inputs were too large to keep"
    if record.output_index < 0 and "output0" not in record.dtypes:
        return "the test did not compare an output"
    return ""


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    check_file(path, limit)
    try:
        return path.read_text(encoding="utf-8")
    except ValueError as error:
        raise damaged(path, str(error)) from None


def check_file(path: Path, limit: int) -> None:
    # A link could copy one of this machine's files into a report.
    if path.is_symlink() or not path.is_file():
        raise damaged(path, "it is missing, or is not a plain file")
    if (size := path.stat().st_size) > limit:
        raise damaged(path, f"it has {size:,} bytes, and the limit is {limit:,}")


def damaged(path: Path, why: str) -> UsageError:
    return UsageError(
        f"{path} is damaged or not oddout's: {why}",
        "Download the results again, or run that test again.",
    )


def _is_a(value: Any, kind: Any) -> bool:
    if type(value) is not (get_origin(kind) or kind):
        return False
    items = value.values() if isinstance(value, dict) else value
    return not get_args(kind) or all(type(item) is get_args(kind)[-1] for item in items)

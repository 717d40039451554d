"""Removes secrets from a run directory, in case the harness was killed or did not know them."""

import contextlib
import filecmp
import json
from collections.abc import Callable
from pathlib import Path

from oddout.core.file_redaction import copy_redacted
from oddout.core.files import replacing
from oddout.core.redaction import Redactor
from oddout.core.secret_variables import as_variables, declaring
from oddout.formats import folder
from oddout.run.config import Backend
from oddout.run.matrix.request import Request

_Copier = Callable[[Path, Path, Redactor], None]


class _UnchangedError(Exception):
    """Discards the temporary copy of a file that has no secret."""


def create_redactor(request: Request, backend: Backend) -> Redactor:
    """Return a redactor for the secrets in the backend's `env`, the environment and the options."""
    declared = declaring(request.config.secrets)
    return Redactor.from_variables(
        backend.env | declared,
        {**request.machine.environ, **declared},
        as_variables([*request.all_pytest_args, *request.command]),
    )


def redact_run_directory(run: Path, redactor: Redactor) -> None:
    """Redact the files in `run`. If the journal changes, delete junit.xml so that it is rebuilt."""
    if not redactor:
        return
    if _redact_file(run / folder.JOURNAL, _copy_journal, redactor):
        (run / folder.JUNIT).unlink(missing_ok=True)
    _redact_file(run / folder.ENVIRONMENT, _copy_record, redactor)
    for path in [run / folder.LOG, *(run / folder.ARTIFACTS).rglob("*")]:
        _redact_file(path, copy_redacted, redactor)
    for path in list((run / folder.EVIDENCE).rglob("*")):
        if path.suffix == ".json":
            _redact_file(path, _copy_record, redactor)
        elif path.suffix in (".py", ".mlir", ".txt"):
            _redact_file(path, _copy_program, redactor)


def _redact_file(path: Path, copy: _Copier, redactor: Redactor) -> bool:
    """Replace `path` with the output of `copy`, and return True if that changed it."""
    # On a full disk the results matter more, and the harness has redacted what it wrote.
    with contextlib.suppress(OSError, _UnchangedError):
        if path.is_file():
            with replacing(path) as temporary_path:
                copy(path, temporary_path, redactor)
                if filecmp.cmp(path, temporary_path, shallow=False):
                    raise _UnchangedError
            return True
    return False


def _copy_journal(source: Path, target: Path, redactor: Redactor) -> None:
    with source.open("rb") as reader, target.open("wb") as writer:
        writer.writelines(_redact_record(line, redactor) for line in reader)


def _copy_record(source: Path, target: Path, redactor: Redactor) -> None:
    target.write_bytes(_redact_record(source.read_bytes(), redactor))


def _copy_program(source: Path, target: Path, redactor: Redactor) -> None:
    text = redactor.redact_code(source.read_bytes().decode(errors="surrogateescape"))
    target.write_bytes(text.encode(errors="surrogateescape"))


def _redact_record(content: bytes, redactor: Redactor) -> bytes:
    """Redact one JSON value. A truncated one is redacted as text."""
    try:
        record = json.loads(content)
    except ValueError:
        return redactor.redact_text(content.decode(errors="replace")).encode()
    redacted = json.dumps(redactor.redact_data(record), separators=(",", ":"))
    if redacted == json.dumps(record, separators=(",", ":")):
        return content
    return f"{redacted}\n".encode()

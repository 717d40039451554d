"""Copies the files that tests wrote, and that the configuration asks for, into the run folder."""

import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from oddout.core.digest import text_digest
from oddout.core.file_redaction import copy_redacted
from oddout.core.files import replacing
from oddout.core.redaction import Redactor
from oddout.core.secret_variables import HIDDEN
from oddout.formats.folder import ARTIFACTS, JOURNAL, RUN_RECORD
from oddout.formats.job import Job

SIZE_LIMIT = 1 << 30
# One path with any of " : < > | * ? or a line break fails GitHub's upload of the whole directory:
# path-and-artifact-name-validation.ts in actions/toolkit. So does a name that is not UTF-8.
_UNPORTABLE_CHARACTER = re.compile(r'["*:<>?|\\\x00-\x1f\udc80-\udcff]')
_MAX_NAME_BYTES = 230  # a file system allows 255, and `replacing` adds 16
_REDACTED_NAME = "REDACTED"


class Artifacts:
    """Make it before the tests, so that it can tell their files from those that were there."""

    def __init__(self, job: Job) -> None:
        self._patterns, self._out = job.artifacts, Path(job.out)
        self._before = self._scan()

    def collect(self, limit: int = SIZE_LIMIT) -> Iterator[str]:
        """Yields a sentence for each file that could not be kept."""
        redactor = Redactor.from_variables(os.environ)
        written = [(state, path) for path, state in self._scan().items() - self._before.items()]
        used_paths = {path for _, path in written}
        for at, ((size, _), path) in enumerate(sorted(written)):
            if (limit := limit - size) < 0:
                yield (
                    f"{len(written) - at} of the artifacts, such as {path}, were not kept: "
                    f"together they may have {SIZE_LIMIT >> 30} GiB."
                )
                return
            target = Path(*(_encode_name(name, redactor) for name in path.parts))
            if target != path and target in used_paths:
                target = target.with_stem(f"{target.stem}-{len(used_paths)}")
            used_paths.add(target)
            try:
                with replacing(self._out / ARTIFACTS / target) as temporary_path:
                    copy_redacted(path, temporary_path, redactor)
            except OSError as error:
                yield f"The artifact {path} was not kept: {error.strerror}."

    def _scan(self) -> dict[Path, tuple[int, int]]:
        """Each file's size and time. A link could lead to any file of the machine's."""
        root, found = Path.cwd(), {}
        matches = (match for pattern in self._patterns for match in Path().glob(pattern))
        for path in (file for match in matches for file in _files_in(match)):
            try:
                status = path.lstat()
            except OSError:
                continue
            is_plain = stat.S_ISREG(status.st_mode) and path.resolve() == root / path
            if is_plain and not any(map(_is_run_folder, path.parents)):
                found[path] = status.st_size, status.st_ctime_ns
        return found


def _encode_name(name: str, redactor: Redactor) -> str:
    """Return the file name `name` without secrets, and with unportable characters as `%XX`."""
    redacted = redactor.redact_text(name)
    if redacted != name:
        name = redacted.replace(HIDDEN, _REDACTED_NAME)
    name = _UNPORTABLE_CHARACTER.sub(lambda match: f"%{ord(match[0]) & 0xFF:02X}", name)
    if len(name.encode()) <= _MAX_NAME_BYTES:
        return name
    stem = name.encode()[: _MAX_NAME_BYTES // 2].decode(errors="ignore")
    return f"{stem}-{text_digest(name)}{Path(name).suffix[:10]}"


def _is_run_folder(path: Path) -> bool:
    return (path / JOURNAL).exists() and (path / RUN_RECORD).exists()


def _files_in(path: Path) -> Iterator[Path]:
    yield path
    for parent, _, names in os.walk(path):
        yield from (Path(parent, name) for name in names)

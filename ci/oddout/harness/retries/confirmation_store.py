"""Caches confirmed operations, so that an unchanged failure is not located again in every run."""

import contextlib
import dataclasses
import json
import os
import re
import tempfile
import uuid
import zipfile
from collections.abc import Sequence
from pathlib import Path

import oddout
from oddout.core.digest import digest, file_digest
from oddout.core.files import prune, replacing
from oddout.core.redaction import Redactor
from oddout.core.secret_variables import as_variables, without_secret_values
from oddout.formats.bundle import ARRAYS, RECORD
from oddout.formats.folder import EVIDENCE, Property
from oddout.formats.job import Job
from oddout.formats.journal import Attempt
from oddout.formats.operations import Operation
from oddout.harness import variables

_MAX_CACHE_BYTES = 64 << 20
_KEY_LENGTH = 32
# These identify a job, a shell session or an assigned GPU, and differ between equivalent runs.
_VOLATILE_ENV_VAR = re.compile(
    r"(ODDOUT|GITHUB|RUNNER|CI|SLURM|KUBERNETES|SYSTEMD|SSH|XDG|TMUX|TERM|DBUS)(_|$)|.*_VISIBLE_"
    r"|(_|HOSTNAME|PWD|OLDPWD|SHLVL|COLUMNS|LINES|WINDOWID|INVOCATION_ID|JOURNAL_STREAM)$"
    r"|PYTEST_CURRENT_TEST$"
)
_MEMORY_ADDRESS = re.compile(r"\b0x[0-9a-f]{6,}")


class ConfirmationStore:
    """The locator's results for one combination of project files, packages and machine.

    Each run appends to its own file, so shards can share the directory. A scoped run also reads
    the main branch's cache. A missing, damaged or read-only cache only costs time.
    """

    def __init__(self, directories: Sequence[Path], environment_key: str, job: Job) -> None:
        """Read from all `directories` and write to the first. With none, nothing is stored."""
        self._directories = directories
        self._environment_key = environment_key
        self._run_directory = Path(job.out)
        self._log_name = f"{environment_key}-{uuid.uuid4().hex}.jsonl"
        self._redactor = Redactor.from_variables(os.environ, as_variables(job.pytest_args))
        self._operations: dict[str, list[Operation]] = {}  # by failure key
        self._bundles: dict[str, str] = {}  # Operation.evidence, by operation id
        self._saved_bundles: set[str] = set()
        for directory in directories:
            for path in sorted(directory.glob(f"{environment_key}-*.jsonl")):
                self._read_log(path)

    def was_searched(self, failure_key: str) -> bool:
        """Return True if an earlier run searched this failure, with or without success."""
        return failure_key in self._operations

    def restore(self, failure_key: str) -> list[Operation]:
        """Return the failure's confirmed operations, and copy their bundles to the run directory.

        Returns an empty list if there are none, or if a bundle is no longer in the cache.
        """
        operations = [
            dataclasses.replace(operation, evidence=self._bundles.get(operation.id, ""))
            for operation in self._operations.get(failure_key, [])
        ]
        bundles = {operation.evidence for operation in operations} - {""}
        return operations if all(map(self._restore_bundle, bundles)) else []

    def save(self, failure_key: str, operations: Sequence[Operation]) -> None:
        """Store the confirmed `operations` of a search. An empty list records a failed search."""
        if not self._directories:
            return
        line = json.dumps([failure_key, [dataclasses.asdict(item) for item in operations]])
        with contextlib.suppress(OSError):
            self._directories[0].mkdir(parents=True, exist_ok=True)
            for bundle in {operation.evidence for operation in operations} - {""}:
                self._save_bundle(bundle)
            with (self._directories[0] / self._log_name).open("a", encoding="utf-8") as log:
                log.write(self._redactor.redact_code(line) + "\n")

    def evict_old_entries(self) -> None:
        """Mark this environment's files as recently used, and enforce the size limit."""
        for directory in self._directories[:1]:
            for path in directory.glob(f"{self._environment_key}-*"):
                with contextlib.suppress(OSError):
                    os.utime(path)
            prune(directory, _MAX_CACHE_BYTES)

    def _read_log(self, path: Path) -> None:
        try:
            lines = path.read_bytes().splitlines()
        except OSError:
            return
        for line in lines:
            with contextlib.suppress(ValueError, TypeError):  # a killed run can truncate a line
                failure_key, stored = json.loads(line)
                operations = [Operation(**fields) for fields in stored]
                self._bundles |= {item.id: item.evidence for item in operations if item.evidence}
                if operations or failure_key not in self._operations:
                    self._operations[failure_key] = operations

    def _get_archive_name(self, bundle: str) -> str:
        return f"{self._environment_key}-{Path(bundle).name}.zip"

    def _get_bundle_directory(self, bundle: str) -> Path:
        return self._run_directory / EVIDENCE / Path(bundle).name

    def _save_bundle(self, bundle: str) -> None:
        target = self._directories[0] / self._get_archive_name(bundle)
        if bundle in self._saved_bundles:
            return
        with replacing(target) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
            for path in self._get_bundle_directory(bundle).iterdir():
                archive.writestr(path.name, self._read_redacted(path))
        self._saved_bundles.add(bundle)

    def _read_redacted(self, path: Path) -> bytes | str:
        if path.name == ARRAYS:
            return path.read_bytes()
        if path.name == RECORD:
            return json.dumps(self._redactor.redact_data(json.loads(path.read_bytes())), indent=1)
        return self._redactor.redact_code(path.read_text(encoding="utf-8", errors="replace"))

    def _restore_bundle(self, bundle: str) -> bool:
        """Return True if the bundle is in the run directory afterwards."""
        target = self._get_bundle_directory(bundle)
        for directory in self._directories:
            if target.exists():
                break
            with (
                contextlib.suppress(OSError, zipfile.BadZipFile),
                zipfile.ZipFile(directory / self._get_archive_name(bundle)) as archive,
                tempfile.TemporaryDirectory(prefix=".draft-", dir=self._run_directory) as staging,
            ):
                archive.extractall(Path(staging, target.name))
                target.parent.mkdir(exist_ok=True)
                Path(staging, target.name).rename(target)
        return target.exists()


def open_store(job: Job, temporary_directory: Path) -> ConfirmationStore:
    """Return the store for this job's environment. It is empty if the job has no cache."""
    root = variables.cache_root(job)
    if not (root and job.inputs_digest):
        return ConfirmationStore([], "", job)
    directory = root / "confirmations"
    directories = [path for path in (directory, variables.in_main_cache(job, directory)) if path]
    return ConfirmationStore(directories, _compute_environment_key(job, temporary_directory), job)


def compute_failure_key(failure: Attempt) -> str:
    """Return a hash of the test's id and parameters, and of where and how it failed."""
    parameters = [pair for pair in failure.properties if pair[0].startswith(Property.PARAMETER)]
    records = [
        (record.phase, record.subtest, record.statement, record.message)
        for record in failure.failures
    ]
    text = _MEMORY_ADDRESS.sub("0x", json.dumps([parameters, records]))
    text = re.sub(re.escape(tempfile.gettempdir()) + r"/[\w./-]+", "<tmp>", text)
    return digest(failure.nodeid, text, length=_KEY_LENGTH)


def _compute_environment_key(job: Job, temporary_directory: Path) -> str:
    """Return a hash of everything besides the test that a confirmation depends on."""
    env_vars = json.dumps(
        sorted(
            (name, value)
            for name, value in without_secret_values(os.environ).items()
            if not _VOLATILE_ENV_VAR.match(name)
        )
    )
    for path in (
        temporary_directory,
        variables.cache_root(job),
    ):  # these differ between runs and scopes
        env_vars = env_vars.replace(json.dumps(str(path))[1:-1], "")
    # This directory is named after the processor, the driver and the vendor's libraries.
    programs_directory = variables.programs_folder(job)
    return digest(
        job.inputs_digest,
        job.backend,
        job.pytest_args,
        env_vars,
        programs_directory and programs_directory.name,
        [package.name for package in variables.installed(("",))],
        [file_digest(path) for path in sorted(Path(oddout.__file__).parent.rglob("*.py"))],
        [_digest_file_metadata(Path(mount)) for mount in job.mounts],
        length=_KEY_LENGTH,
    )


def _digest_file_metadata(root: Path) -> str:
    """Return a hash of the names, sizes and modification times of `root` and the files in it."""
    metadata = []
    for path in [root, *sorted(root.rglob("*"))]:
        with contextlib.suppress(OSError):  # a broken link
            status = path.stat()
            metadata.append((str(path), status.st_size, status.st_mtime_ns))
    return digest(metadata)

"""Finds each backend's results from what the user named: `DIR` or `NAME=PATH`."""

import copy
import glob
import os
from collections.abc import Collection, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from oddout.analysis.forking import forked_map
from oddout.analysis.junit.attempts import merge_attempts
from oddout.analysis.junit.backend import BackendInputs, gather
from oddout.analysis.junit.files import JUnitFile, is_merged, read_file
from oddout.analysis.junit.merged import read_merged
from oddout.analysis.junit.placeholders import resolve_placeholders
from oddout.analysis.junit.source_files import qualify_ambiguous_ids
from oddout.analysis.model import BackendResults
from oddout.core.errors import UsageError
from oddout.core.test_ids import listed
from oddout.core.text import printable
from oddout.formats import folder
from oddout.formats.folder import RunRecord

_MANY_BYTES = 8 << 20
_USAGE = "Give a results folder, or NAME=PATH for each backend's JUnit file, folder or glob."


class Sources:
    """The results that the arguments name, read on construction and sorted into backends."""

    def __init__(self, arguments: Sequence[str], expect: Sequence[str] = ()) -> None:
        self.warnings: list[str] = []
        self.files: set[Path] = set()  # the JUnit files read, which no output may replace
        self._inputs: dict[str, BackendInputs] = {}
        self._merged: dict[str, BackendResults] = {}
        self._outdated: dict[str, list[tuple[Path, RunRecord]]] = {}
        self._seen: set[tuple[str, Path]] = set()
        named = [split_source(argument) for argument in sorted(arguments)]
        files = [Path(path) for _, path in named if os.path.isfile(path)]  # noqa: PTH113 (never raises)
        read = forked_map(read_file, files, is_large=_are_large(files))
        self._read_ahead = dict(zip(files, read, strict=True))
        for name, path in named:
            if name:
                self._add_named(name, path)
            else:
                self._add_unnamed(Path(path), must_exist=not expect)
        if both := sorted(self._merged.keys() & self._inputs.keys()):
            raise UsageError(
                f"{both[0]} is in a merged junit.xml and in another source.", "Give one of them."
            )
        for name, runs in self._outdated.items():
            self.warnings.append(
                f"Stale results of {name} are kept, with their evidence, in "
                f"{listed([str(path) for path, _ in runs])}. They are left out, since files or "
                f"packages have changed, or a later run could not start. "
                f"Run {runs[0][1].backend} again."
            )
            if name in self._inputs:
                self._inputs[name].outdated = runs
        plain_files = {name: inputs.files for name, inputs in self._inputs.items()}
        qualify_ambiguous_ids(plain_files.values())
        for backend_files in plain_files.values():
            merge_attempts(backend_files)
        backends = self._merged | resolve_placeholders(self._gathered(), plain_files)
        for name in expect:
            backend = backends.get(name, BackendResults(name, {}, partial=True))
            if backend.partial:
                absent = f"No results for {name} arrived. Read the log of the job that runs it."
                backends[name] = replace(backend, problems=(absent,), partial=False)
        if not backends:
            raise UsageError(
                "\n".join([f"No results to triage in {', '.join(arguments)}.", *self.warnings]),
                _USAGE,
            )
        self.backends = [backends[name] for name in sorted(backends)]

    def only(self, folders: Collection[Path]) -> "Sources":
        """Just these run folders: the same object, if their backends have no others."""
        chosen = {
            name: BackendInputs(name, runs=runs)
            for name, inputs in self._inputs.items()
            if (runs := [run for run in inputs.runs if run[0] in folders])
        }
        if all(inputs == self._inputs[name] for name, inputs in chosen.items()):
            return self
        narrowed = copy.copy(self)
        narrowed.backends = [gather(inputs, []) for inputs in chosen.values()]
        return narrowed

    def _gathered(self) -> dict[str, BackendResults]:
        """This is when run folders are read."""

        def with_warnings(inputs: BackendInputs) -> tuple[BackendResults, list[str]]:
            warnings: list[str] = []
            return gather(inputs, warnings), warnings

        inputs = [*self._inputs.values()]
        unread = [path / folder.JUNIT for each in inputs for path, _ in each.runs]
        found = forked_map(with_warnings, inputs, is_large=_are_large(unread))
        self.warnings += [text for _, warnings in found for text in warnings]
        return {backend.name: backend for backend, _ in found}

    def _backend(self, name: str) -> BackendInputs:
        name = printable(name)
        return self._inputs.setdefault(name, BackendInputs(name))

    def _is_new(self, name: str, path: Path) -> bool:
        """A file named twice, say by two globs, is read once."""
        seen = len(self._seen)
        self._seen.add((name, Path(os.path.realpath(path))))
        return len(self._seen) > seen

    def _add_unnamed(self, path: Path, must_exist: bool) -> None:
        if not path.exists():
            if must_exist:
                raise UsageError(f"{path} does not exist.", _USAGE)
        elif not path.is_dir():
            self._add_file("" if is_merged(path) else _name_of(path), path)
        elif runs := folder.run_folders(path):
            self._add_runs("", runs)
            for file in sorted(path.glob(f"*/{folder.JUNIT}")):  # put there by other means
                if file.parent not in runs and not is_merged(file):
                    self._add_file(file.parent.name, file)
        else:
            self._add_plain_folder(path)

    def _add_plain_folder(self, root: Path) -> None:
        """Each subfolder or file is a backend, unless this is just a triage's output."""
        names = {
            file: _name_of(file) if file.parent == root else file.relative_to(root).parts[0]
            for file in _xml_files(root)
        }
        if is_merged(merged := root / folder.JUNIT):
            file = read_file(merged)
            # Where the files that it was made from are here too, they may be newer.
            if {suite.name for suite in file.suites}.isdisjoint(
                name for path, name in names.items() if path != merged
            ):
                self._add_merged("", file)
                return
        for path, name in names.items():
            self._add_file(name, path, found=True)

    def _add_named(self, name: str, pattern: str) -> None:
        pattern = os.path.expanduser(pattern)  # noqa: PTH111 (shells leave the ~ in NAME=~/x)
        literal = os.path.lexists(pattern)
        paths = [pattern] if literal else sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207
        offered = False
        for path in map(Path, paths):
            if not path.is_dir():
                offered |= self._add_file(name, path, found=not literal)
            elif runs := folder.run_folders(path):
                offered |= self._add_runs(name, runs)
            else:
                offered |= any([self._add_file(name, f, found=True) for f in _xml_files(path)])  # noqa: C419
        if not offered:
            what = "holds no JUnit file" if paths else "is missing"
            self._backend(name).problems.append(
                f"{pattern} {what}. Check the path, and that the tests ran to their end."
            )

    def _add_file(self, name: str, path: Path, found: bool = False) -> bool:
        """`found` files came from a folder or glob, where other XML may lie beside the results."""
        if not self._is_new(name, path):
            return True
        if found and is_merged(path):
            return False
        file = self._read_ahead.pop(path, None) or read_file(path)
        if found and not file.is_junit:
            return False
        if file.is_merged:
            self._add_merged(name, file)
        else:
            self.files.add(path)
            self._backend(name or _name_of(path)).files.append(file)
        return True

    def _add_merged(self, name: str, file: JUnitFile) -> None:
        self.files.add(file.path)
        backends = read_merged(file)
        if name:
            chosen = _choose(name, {backend.name for backend in backends}, file.path)
            backends = [replace(b, name=name) for b in backends if b.name == chosen]
        for backend in backends:
            if self._merged.setdefault(backend.name, backend) is not backend:
                raise UsageError(f"{backend.name} is in two merged files.", "Give one of them.")

    def _add_runs(self, name: str, paths: list[Path]) -> bool:
        records = {path: _record(path) for path in paths}
        if name:
            chosen = _choose(name, {r.backend for r in records.values()}, paths[0].parent)
            records = {path: r for path, r in records.items() if r.backend == chosen}
        for path, record in records.items():
            if record.outdated:
                self._outdated.setdefault(printable(name or record.backend), []).append(
                    (path, record)
                )
            elif self._is_new(name or record.backend, path):
                self.files.add(path / folder.JUNIT)
                self._backend(name or record.backend).runs.append((path, record))
        return not all(record.outdated for record in records.values())


def _are_large(files: Sequence[Path]) -> bool:
    try:
        return sum(path.stat().st_size for path in files) >= _MANY_BYTES
    except OSError:
        return False


def split_source(argument: str) -> tuple[str, str]:
    """The backend's name, empty for a plain path, and the path."""
    name, equals, path = argument.partition("=")
    if not equals or os.path.lexists(argument):
        return "", argument
    if not (name.strip() and path):
        raise UsageError(f"{argument!r} lacks a name or a path.", _USAGE)
    return name.strip(), path


def _name_of(file: Path) -> str:
    return file.resolve().parent.name if file.name == folder.JUNIT else file.stem


def _choose(name: str, backends: set[str], where: Path) -> str:
    if name in backends or len(backends) == 1:
        return name if name in backends else min(backends)
    raise UsageError(
        f"{where} holds the backends {', '.join(sorted(backends))}, and none is named {name}.",
        "Give it without a name, or name one backend's folder.",
    )


def _xml_files(root: Path) -> list[Path]:
    # Shells and macOS archives hide their own files behind a dot.
    return sorted(file for file in root.rglob("[!.]*.[xX][mM][lL]") if not file.is_dir())


def _record(path: Path) -> RunRecord:
    """A damaged record makes its backend incomplete, and the others are still triaged."""
    try:
        record = RunRecord.read(path / folder.RUN_RECORD)
        record = msgspec.convert(vars(record), RunRecord)
        if record.shard is None or (len(record.shard) == 2 and 0 < record.shard[1] <= 10_000):
            return record
        raise ValueError(f"its shard is {record.shard}")
    except UsageError as error:
        problem = f"{error.cause} {error.remedy}"
    except (OSError, ValueError, msgspec.ValidationError) as error:
        problem = f"{path / folder.RUN_RECORD} cannot be read: {error}. Run that backend again."
    name = folder.backend_folder(path.resolve()).name
    return RunRecord(name, platform="", finished="unknown", problems=[problem])

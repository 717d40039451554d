"""Builds source packages into the cache, again whenever a file that they depend on changes."""

import json
import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from filelock import FileLock

from oddout.core.digest import digest
from oddout.run.building.packages import SourcePackage
from oddout.run.building.staging import (
    BuildRequest,
    create_build_request,
    find_repository,
    get_build_variables,
    get_input_states,
)
from oddout.run.building.unpacked_wheel import remove_source_copies, set_script_interpreter
from oddout.run.config import Config
from oddout.run.progress import Task
from oddout.run.project.checkout import Checkout
from oddout.run.storage import cache_name, cache_root, lock_path

BUILD_REMEDY = (
    "Correct what the last lines name. A tool that the build lacks belongs in [build-system] or in "
    "the backend's `base-image`. To use the project's source unbuilt, set build-project = false."
)
BUILT_MODULES = "oddout/harness/built_modules"  # in the library
_TEST_FILE = re.compile(r"/(test_[^/]*|[^/]*_test|conftest)\.py$")
_RECORD = "record.json"
_MAX_CACHED_BUILDS = 16  # of one package


class _Record(msgspec.Struct):
    """What a cache entry was built from."""

    import_directories: list[str] = []
    unused_inputs: set[str] = set()
    inputs_digest: str = ""  # of the states of the other inputs


@dataclass(frozen=True)
class BuiltPackages:
    """The unpacked wheels that go on the tests' import path."""

    directory: Path
    import_directories: list[str]  # of editable packages, relative to the project's root
    includes_project: bool


@dataclass(frozen=True)
class Builder:
    """Builds packages for one backend's environment."""

    config: Config
    checkout: Checkout
    task: Task
    environment_key: str  # identifies the environment that the builds run in
    python: str  # the tests' interpreter
    env: Mapping[str, str]
    get_jax_version: Callable[[], str]
    run_build: Callable[[BuildRequest, Path, Task], None]  # makes `built` in the given directory

    def build_all(self, packages: Sequence[SourcePackage]) -> BuiltPackages:
        """Return `packages` in one directory, after building those that are out of date."""
        entries = [self._get_build(package) for package in packages]
        import_directories = [
            directory for entry in entries for directory in _read_record(entry).import_directories
        ]
        includes_project = any(package.is_project for package in packages)
        entry = entries[0] if len(entries) == 1 else self._merge(entries)
        return BuiltPackages(entry / "built", import_directories, includes_project)

    def _get_build(self, package: SourcePackage) -> Path:
        """Return the cache entry that is up to date for `package`."""
        states = get_input_states(self.config, self.checkout, package)
        repository = find_repository(package)
        env = get_build_variables(package, repository, self.env)
        settings_key = digest(self.environment_key, package, repository, env)
        tracked_states = {
            path: state for path, state in sorted(states.items()) if self._is_tracked(package, path)
        }

        def get_inputs_digest(unused_inputs: Collection[str]) -> str:
            return digest([item for item in tracked_states.items() if item[0] not in unused_inputs])

        entries = self._get_entries_directory(package.path)
        with FileLock(lock_path(entries)):
            for entry in entries.glob(f"{settings_key}-*"):
                record = _read_record(entry)
                if record.inputs_digest == get_inputs_digest(record.unused_inputs):
                    return _mark_used(entry)
            self.task.status(f"building {package.name}")
            with (
                tempfile.TemporaryDirectory(prefix=".", dir=entries) as build_directory,
                tempfile.TemporaryDirectory(prefix=".", dir=entries) as git_directory,
            ):
                request = create_build_request(
                    package, states, repository, env, self.get_jax_version(), Path(git_directory)
                )
                self.run_build(request, Path(build_directory), self.task)
                built = Path(build_directory, "built")
                set_script_interpreter(built, self.python)
                usage = remove_source_copies(built, package, self.config.root, states)
                record = _Record(
                    # The project's own import directories are always on the path.
                    import_directories=[] if package.is_project else usage.import_directories,
                    unused_inputs=usage.unused_inputs,
                    inputs_digest=get_inputs_digest(usage.unused_inputs),
                )
                return _store(built, record, entries / f"{settings_key}-{get_inputs_digest(())}")

    def _is_tracked(self, package: SourcePackage, path: str) -> bool:
        """Return False for a README, and for a test that pytest imports from the checkout."""
        if path.endswith((".md", ".rst")):
            return Path(path).parent != package.path
        if not (package.is_project and _TEST_FILE.search(path)):
            return True
        return not Path(path).is_relative_to(self.config.root / self.config.suite)

    def _merge(self, package_entries: list[Path]) -> Path:
        entries = self._get_entries_directory("merged")
        entry = entries / digest(package_entries)
        with FileLock(lock_path(entries)):
            if entry.exists():
                return _mark_used(entry)
            with tempfile.TemporaryDirectory(prefix=".", dir=entries) as temporary_directory:
                merged = Path(temporary_directory, "built")
                for source in package_entries:
                    shutil.copytree(source / "built", merged, dirs_exist_ok=True)
                return _store(merged, _Record(), entry)

    def _get_entries_directory(self, subject: object) -> Path:
        directory = cache_root() / "built" / digest(cache_name(self.config.root), subject)
        directory.mkdir(parents=True, exist_ok=True)
        return directory


def _read_record(entry: Path) -> _Record:
    return msgspec.convert(json.loads((entry / _RECORD).read_bytes()), _Record)


def _store(built: Path, record: _Record, entry: Path) -> Path:
    """Move `built` into the cache as `entry`, atomically, and evict the least recently used."""
    partial_entry = built.with_name("entry")
    partial_entry.mkdir()
    built.rename(partial_entry / "built")
    (partial_entry / _RECORD).write_text(json.dumps(msgspec.to_builtins(record)), encoding="utf-8")
    partial_entry.rename(entry)
    _mark_used(entry)
    by_last_use = sorted(entry.parent.glob("[!.]*"), key=lambda path: path.stat().st_mtime)
    for unused in by_last_use[:-_MAX_CACHED_BUILDS]:
        shutil.rmtree(unused)
    return entry


def _mark_used(entry: Path) -> Path:
    entry.touch()
    return entry

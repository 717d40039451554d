"""Adapts an unpacked wheel to the tests, and finds the input files that it does not depend on."""

import functools
import importlib.metadata
import re
import shlex
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from oddout.run.building.packages import SourcePackage
from oddout.run.project.workspace import get_table, read_pyproject

_SCRIPT_HEADER = re.compile(rb"\A#!/bin/sh\n'''exec' .*\n")


@dataclass(frozen=True)
class WheelUsage:
    """How the tests use a built package."""

    import_directories: list[str]  # those that its source is imported from
    unused_inputs: set[str]  # the paths of the input files whose edits need no new build


def set_script_interpreter(wheel_directory: Path, python: str) -> None:
    """Make the scripts run `python`. uv writes a relative path for a relocatable environment."""
    header = f"#!/bin/sh\n'''exec' {shlex.quote(python)} \"$0\" \"$@\"\n".encode()
    for script in filter(Path.is_file, wheel_directory.glob("bin/*")):
        script.write_bytes(_SCRIPT_HEADER.sub(lambda _: header, script.read_bytes()))


def remove_source_copies(
    wheel_directory: Path, package: SourcePackage, project_root: Path, input_paths: Collection[str]
) -> WheelUsage:
    """Delete the wheel's copies of the files that the tests can import from the source.

    That is done only if the build generated nothing but metadata, scripts and version modules.
    Any other generated file may depend on any input, and so the wheel is then used whole.
    """
    inputs = {path for path in map(Path, input_paths) if path.is_file()}
    wheel_files = [
        path.relative_to(wheel_directory) for path in wheel_directory.rglob("*") if path.is_file()
    ]
    script_names = {file.name for file in wheel_files if file.parts[0] == "bin"}
    wheel_files = [file for file in wheel_files if not _is_installer_output(file)]
    originals = _find_originals(wheel_directory, wheel_files, inputs)
    (metadata_directory,) = wheel_directory.glob("*.dist-info")
    distribution = importlib.metadata.Distribution.at(metadata_directory)
    version_literal = re.compile(rf"""["']{re.escape(distribution.version)}["']""".encode())

    def defines_version(path: Path) -> bool:
        return path.suffix == ".py" and bool(version_literal.search(path.read_bytes()))

    version_modules = {
        file
        for file in wheel_files
        if not originals[file] and defines_version(wheel_directory / file)
    }
    copied_inputs = {path for paths in originals.values() for path in paths}
    if package.needs_compiler or any(
        not originals[file] and file not in version_modules for file in wheel_files
    ):
        documents = {path for path in inputs - copied_inputs if path.suffix in (".md", ".rst")}
        return WheelUsage([], set(map(str, documents)))

    import_directory_of: dict[Path, str] = {}
    for file in wheel_files:
        for directory in reversed(package.import_directories):
            source = project_root / directory / file
            # A package's `__init__.py` must come from the directory that has its other modules.
            if source in originals[file] or (file.name == "__init__.py" and source in inputs):
                import_directory_of[file] = directory
    # A file that the build moved into such a package would be missing beside the source.
    imported_packages = {file.parts[0] for file in import_directory_of}
    remaining = set(wheel_files) - import_directory_of.keys()
    if any(file.parts[0] in imported_packages for file in remaining - version_modules):
        import_directory_of, remaining = {}, set(wheel_files)
    for file in import_directory_of:
        (wheel_directory / file).unlink()

    imported = {project_root / directory / file for file, directory in import_directory_of.items()}
    settings_directories = {package.path, *package.path.parents}
    used = {path for path in inputs - imported if path.parent in settings_directories}
    used |= {path for path in inputs if path.name in script_names}
    used |= {path for file in remaining for path in originals[file]}
    if "version" not in get_table(read_pyproject(package.path), "project"):
        used |= {path for path in inputs if defines_version(path)}
    return WheelUsage(sorted(set(import_directory_of.values())), set(map(str, inputs - used)))


def _is_installer_output(file: Path) -> bool:
    return file.parts[0] in ("bin", ".lock") or file.parts[0].endswith(".dist-info")


def _find_originals(
    wheel_directory: Path, wheel_files: list[Path], inputs: set[Path]
) -> dict[Path, set[Path]]:
    """Return, for each of `wheel_files`, the inputs that have the same name and content."""
    candidates: defaultdict[tuple[str, int], list[Path]] = defaultdict(list)
    for path in inputs:
        candidates[path.name, path.stat().st_size].append(path)

    @functools.cache
    def find_matches(name: str, content: bytes) -> set[Path]:
        return {path for path in candidates[name, len(content)] if path.read_bytes() == content}

    return {
        file: find_matches(file.name, (wheel_directory / file).read_bytes()) for file in wheel_files
    }

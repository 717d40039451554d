"""Decides which packages are built from source, and which tools each build needs."""

import os
import re
import tempfile
from dataclasses import dataclass
from importlib.metadata import Distribution
from pathlib import Path

from filelock import FileLock
from packaging.utils import canonicalize_name

from oddout.core.digest import digest
from oddout.core.errors import CannotRunError
from oddout.run.config import Backend, Config
from oddout.run.images.programs import run_logged
from oddout.run.images.recipe import own_wheels
from oddout.run.images.resolution import Package
from oddout.run.progress import Task
from oddout.run.project.checkout import Checkout
from oddout.run.project.package import (
    get_project_name,
    import_folders,
    parse_requirement,
    read_configured_requirements,
)
from oddout.run.project.workspace import find_workspace_root, get_table, read_pyproject
from oddout.run.storage import cache_root, lock_path

UNKNOWN_VERSION = "0+unknown"  # for a version from git, without a repository
_COMPILING_BACKENDS = ("scikit_build_core", "mesonpy", "maturin", "py_build_cmake")
_COMPILING_HOOKS = {"scikit-build", "mypyc", "cython"}
_EXTENSIONS_IN_SETUP_PY = re.compile(r"\b(ext_modules|rust_extensions|cffi_modules|skbuild)\b")
_VERSIONING_TOOL = re.compile(r"scm|vcs|versioneer|versioning|miniver|(?<![a-z.])git(?![a-z+])")


@dataclass(frozen=True)
class SourcePackage:
    """A package that is built from a directory or a local archive."""

    name: str
    path: Path
    context: Path  # the directory whose files the build can read: `path` or one above it
    needs_compiler: bool
    # Where the tests can import its source from, relative to the project's root.
    import_directories: tuple[str, ...] = ()
    is_project: bool = False


def get_project_package(config: Config, backend: Backend) -> SourcePackage | None:
    """Return the project as a package to build, or None if only its source is to be used."""
    needs_compiler = bool(config.build_project) or has_extensions(config.root)
    is_built = config.build_project
    if is_built is None:
        has_wheel = has_own_wheel(config, backend, get_project_name(config))
        is_provided = has_wheel or not config.install_project or config.python_path == ()
        is_built = not is_provided and (needs_compiler or _is_installable(config))
    if not is_built:
        return None
    return SourcePackage(
        name="the project",
        path=config.root,
        context=find_workspace_root(config.root),
        needs_compiler=needs_compiler,
        import_directories=() if needs_compiler else tuple(import_folders(config)),
        is_project=True,
    )


def get_dependency_package(
    config: Config, checkout: Checkout, package: Package, task: Task
) -> SourcePackage:
    """Return a source package of the resolution. One from git is cloned into the cache first."""
    name = package["name"]
    if "archive" in package:
        archive = Path(package["archive"]["path"])
        return SourcePackage(name, archive, archive.parent, archive.suffix != ".whl")
    if vcs := package.get("vcs"):
        clone = _clone_commit(vcs.get("url") or vcs["path"], vcs["commit-id"], task)
        path = clone / vcs.get("subdirectory", "")
        return SourcePackage(name, path, clone, has_extensions(path))
    path = Path(package["directory"]["path"])
    workspace_root = find_workspace_root(config.root)
    context = workspace_root if path.is_relative_to(workspace_root) else path
    needs_compiler = has_extensions(path)
    relative_path = Path(os.path.relpath(path, config.root))
    # The source can be imported only if it is among the files that a container gets.
    is_copied = any(file.parent == relative_path for file in checkout.files)
    import_directories: tuple[str, ...] = ()
    if package["directory"].get("editable") and is_copied and not needs_compiler:
        import_directories = (str(relative_path / "src"), str(relative_path))
    return SourcePackage(name, path, context, needs_compiler, import_directories)


def has_own_wheel(config: Config, backend: Backend, name: str) -> bool:
    """Return True if the backend's `wheels` provide the package `name`, in place of its source."""
    wheels = own_wheels(config, backend)
    return any(canonicalize_name(wheel.name.partition("-")[0]) == name for wheel in wheels)


def check_built_versions(config: Config, backend: Backend, built_directory: Path) -> None:
    """Raise CannotRunError if `requirements` asks for another version of a built package."""
    lines = read_configured_requirements(config, backend)
    for built in map(Distribution.at, built_directory.glob("*.dist-info")):
        for requirement in filter(None, map(parse_requirement, lines)):
            if canonicalize_name(requirement.name) != canonicalize_name(built.name):
                continue
            is_met = requirement.specifier.contains(built.version, prereleases=True)
            if not (is_met or requirement.marker or built.version == UNKNOWN_VERSION):
                raise CannotRunError(
                    f"`requirements` has {requirement.name}{requirement.specifier}, but the "
                    f"project's source for that package has version {built.version}.",
                    "Remove either the requirement or the source.",
                )


def has_extensions(directory: Path) -> bool:
    """Return True if the package in `directory` declares compiled extension modules."""
    pyproject = read_pyproject(directory)
    build_backend = str(get_table(pyproject, "build-system").get("build-backend", ""))
    hatch = get_table(pyproject, "tool", "hatch", "build")
    hooks = {*get_table(hatch, "hooks"), *get_table(hatch, "targets", "wheel", "hooks")}
    return bool(
        build_backend.startswith(_COMPILING_BACKENDS)
        or "ext-modules" in get_table(pyproject, "tool", "setuptools")
        or "setuptools-rust" in get_table(pyproject, "tool")
        or hooks & _COMPILING_HOOKS
        or _EXTENSIONS_IN_SETUP_PY.search(_read_setup_py(directory))
    )


def uses_git_metadata(directory: Path) -> bool:
    """Return True if the build in `directory` can take its version or file list from git."""
    pyproject = read_pyproject(directory)
    settings = [
        get_table(pyproject, "build-system"),
        get_table(pyproject, "tool", "pdm", "version"),
        list(get_table(pyproject, "tool")),
        _read_setup_py(directory),
    ]
    return bool(_VERSIONING_TOOL.search(str(settings)))


def _is_installable(config: Config) -> bool:
    """Return True if the project declares a build backend, or scripts that need one."""
    declared = get_table(config.pyproject, "tool", "uv").get("package")
    if declared is not None:
        return bool(declared)
    has_scripts = bool(get_table(config.pyproject, "project", "scripts"))
    return "build-system" in config.pyproject or (config.root / "setup.py").is_file() or has_scripts


def _read_setup_py(directory: Path) -> str:
    path = directory / "setup.py"
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""


def _clone_commit(url: str, commit: str, task: Task) -> Path:
    """Clone on this machine, since a container has neither its logins nor its SSH keys."""
    clone = cache_root() / "clones" / digest(url, commit)
    with FileLock(lock_path(clone)):
        if clone.exists():
            return clone
        clone.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=clone.parent) as temporary_directory:
            partial_clone = Path(temporary_directory, "clone")
            in_clone = ["git", "-C", str(partial_clone)]
            for command in (
                ["git", "clone", "--quiet", "--no-checkout", "--", url, str(partial_clone)],
                [*in_clone, "fetch", "--quiet", "origin", commit],
                [*in_clone, "checkout", "--quiet", "--detach", commit],
                [*in_clone, "submodule", "update", "--quiet", "--init", "--recursive"],
            ):
                remedy = "Check that `git clone` of this source works on this machine."
                run_logged(command, task, remedy, os.environ | {"GIT_TERMINAL_PROMPT": "0"})
            partial_clone.rename(clone)
    return clone

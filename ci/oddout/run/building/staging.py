"""Lists the copy that a package is built from, so that no build writes into the checkout."""

import os
import re
import subprocess
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from oddout.core.digest import file_digest
from oddout.core.errors import CannotRunError
from oddout.run.building.packages import UNKNOWN_VERSION, SourcePackage, uses_git_metadata
from oddout.run.config import Config
from oddout.run.images.recipe import DOCKER_FOLDER, Recipe
from oddout.run.project.checkout import Checkout, list_source_files, read_git_output
from oddout.run.project.package import parse_requirement
from oddout.run.project.workspace import get_table, read_pyproject

_COMPILER_VARIABLES = ("CC", "CXX", "CFLAGS", "CXXFLAGS", "LDFLAGS", "CMAKE_ARGS", "CUDAARCHS")
_PRETEND_VERSION = "SETUPTOOLS_SCM_PRETEND_VERSION"
# setuptools would reuse these, and so put outdated files into the wheel.
_PREVIOUS_BUILD_OUTPUT = re.compile(r"(^|/)(build/(lib|bdist|temp)([.-][^/]*)?|[^/]+\.egg-info)/")


@dataclass(frozen=True)
class Repository:
    """The git repository that a package's build reads."""

    root: Path
    revision: str  # changes with the commit and with its nearest tag


@dataclass(frozen=True)
class BuildRequest:
    """One run of build-project.sh."""

    recipe: Recipe
    arguments: list[str]  # those after DIRECTORY and PYTHON
    env: dict[str, str]
    tools: list[str]  # which of "compiler" and "git" it needs


def get_input_states(config: Config, checkout: Checkout, package: SourcePackage) -> dict[str, str]:
    """Return the state of each file that the build can read, by its absolute path."""
    if package.path.is_file():
        return {str(package.path): file_digest(package.path)}
    states = {
        os.path.normpath(f"{config.root}/{name}"): state for name, state in checkout.states.items()
    }
    if not any(f"{package.path}/{name}" in states for name in ("pyproject.toml", "setup.py")):
        paths = [package.context / name for name in list_source_files(package.context)]
        states = {str(path): file_digest(path) if path.is_file() else "link" for path in paths}
    prefix = f"{package.context}/"
    return {
        path: state
        for path, state in states.items()
        if path.startswith(prefix) and not _PREVIOUS_BUILD_OUTPUT.search(path.removeprefix(prefix))
    }


def find_repository(package: SourcePackage) -> Repository | None:
    """Return the repository of `package`, if it has one and its build reads it."""
    if package.path.is_file() or not uses_git_metadata(package.path):
        return None
    describe = ("describe", "--tags", "--long", "--always", "--abbrev=40")
    revision = read_git_output(package.path, *describe).strip()
    if not (revision and read_git_output(package.path, "ls-files", ".")):
        return None
    root = read_git_output(package.path, "rev-parse", "--show-toplevel").removesuffix("\n")
    return Repository(Path(root), revision)


def get_build_variables(
    package: SourcePackage, repository: Repository | None, env: Mapping[str, str]
) -> dict[str, str]:
    """Return the variables that the build gets from the backend's `env`."""
    variables = {
        name: value
        for name, value in sorted(env.items())
        if name in _COMPILER_VARIABLES or name.startswith(_PRETEND_VERSION)
    }
    if not (repository or package.path.is_file() or (package.path / "PKG-INFO").exists()):
        variables.setdefault(_PRETEND_VERSION, UNKNOWN_VERSION)
    return variables


def create_build_request(
    package: SourcePackage,
    input_paths: Collection[str],
    repository: Repository | None,
    env: dict[str, str],
    jax_version: str,
    temporary_directory: Path,
) -> BuildRequest:
    """Return the build of `package`. It refers to files in `temporary_directory`."""
    base = package.context
    if repository and base.is_relative_to(repository.root):
        base = repository.root
    # An extension may be built against the FFI headers of an older jaxlib, but not a newer.
    limits = [
        f"{name}<={Version(jax_version).public}\n" for name in ("jax", "jaxlib") if jax_version
    ]
    recipe: Recipe = {name: DOCKER_FOLDER / name for name in ("build-project.sh", "installer.sh")}
    recipe["constraints.txt"] = "".join(limits)
    for path in filter(os.path.lexists, input_paths):
        recipe[f"source/{os.path.relpath(path, base)}"] = Path(path)
    tools = ["compiler"] if package.needs_compiler else []
    if repository:
        tools.append("git")
        prefix = Path("source", repository.root.relative_to(base), ".git")
        git_directory = _copy_git_directory(repository.root, temporary_directory)
        for file in filter(Path.is_file, git_directory.rglob("*")):
            recipe[str(prefix / file.relative_to(git_directory))] = file
        recipe[str(prefix / "refs/.keep")] = ""  # git requires the directory, even if it is empty
    arguments = [str(Path("source", package.path.relative_to(base)))]
    # uv would otherwise look for the sources of run-time dependencies, which may not be copied.
    if not _has_build_requirement_with_source(package):
        arguments.append("--no-sources")
    return BuildRequest(recipe, arguments, env, tools)


def _has_build_requirement_with_source(package: SourcePackage) -> bool:
    lines = get_table(read_pyproject(package.path), "build-system").get("requires", [])
    names = {canonicalize_name(entry.name) for entry in filter(None, map(parse_requirement, lines))}
    return any(
        canonicalize_name(name) in names
        for directory in (package.path, package.context)
        for name in get_table(read_pyproject(directory), "tool", "uv", "sources")
    )


def _copy_git_directory(root: Path, destination: Path) -> Path:
    """Return a .git directory with the commits, tags and index of `root`.

    It has none of the settings, which can hold a login, and only the current commit's blobs.
    Unmodified files are marked skip-worktree, so that those which are not copied do not make the
    version a dirty one.
    """

    def run_git(*arguments: str, stdin: str | bytes = b"") -> bytes:
        result = subprocess.run(
            ["git", *arguments], cwd=destination, input=os.fsencode(stdin), capture_output=True
        )
        if result.returncode:
            raise CannotRunError(
                f"The git history of {root} cannot be copied for a build: "
                + result.stderr.decode(errors="replace").strip(),
                "Repair the repository, or set build-project = false.",
            )
        return result.stdout

    run_git(
        *("clone", "--quiet", "--no-checkout", "--no-local", "--template=", "--filter=blob:none"),
        *("--upload-pack=git -c uploadpack.allowFilter=true upload-pack", str(root), "."),
    )
    pack = run_git("-C", str(root), "pack-objects", "--revs", "--stdout", stdin="HEAD^{tree}\n")
    run_git("index-pack", "--stdin", stdin=pack)
    index_entries = read_git_output(root, "ls-files", "--stage", "-z")
    run_git("update-index", "-z", "--index-info", stdin=index_entries)
    tracked = set(read_git_output(root, "ls-files", "-z").split("\0"))
    modified = set(read_git_output(root, "diff", "--name-only", "-z", "HEAD", "--").split("\0"))
    unmodified = "".join(f"{name}\0" for name in tracked - modified - {""})
    run_git("update-index", "-z", "--skip-worktree", "--stdin", stdin=unmodified)
    return destination / ".git"

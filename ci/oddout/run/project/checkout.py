"""Which files belong to the project, and which state they are in."""

import contextlib
import fnmatch
import os
import re
import subprocess
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from oddout.core.digest import digest
from oddout.formats import folder
from oddout.publish.reports.destination import OUTPUTS
from oddout.run.access import data_mounts
from oddout.run.config import Config
from oddout.run.project.file_states import CODE_SUFFIXES, FileStates
from oddout.run.project.workspace import find_local_sources
from oddout.run.storage import cache_root, lock_path

_TOOL_FOLDERS = {".git", ".hg", ".nox", ".tox", "__pycache__", "node_modules", ".hypothesis"}
_SECRETS = (".env", ".env.*", ".envrc", ".netrc", ".pypirc", ".ssh", ".aws", "gha-creds-*.json")
_IS_SECRET = re.compile("|".join(map(fnmatch.translate, _SECRETS))).match
# What editors, shells and oddout itself write beside the sources.
_IS_INCIDENTAL = re.compile(
    r"(^|/)(\.idea/|\.vscode/|\.DS_Store$|\.coverage(\.|$)|nohup\.out$|\.oddout-history\.json$"
    r"|\.#|\..*\.sw[a-p]$)|~$"
).search


@dataclass(frozen=True)
class Checkout:
    """The project's files at one moment. Each hash changes when one of its files does."""

    files: list[Path]  # what a container gets, relative to the project's root
    source: str  # what every checkout of this code has
    commit: str
    dirty: bool
    untracked: str = ""  # the rest of `files`, which may differ between the shards' machines
    left_behind: str = ""  # what only tests that run in place can see, such as ignored files
    # The state of each of `files`, and of each file of a local dependency that is not among them.
    states: dict[str, str] = field(default_factory=dict)

    def local_files(self, runner: str) -> str:
        in_place = runner in ("host", "venv")
        return digest(self.untracked, self.left_behind if in_place else "")


def inspect_checkout(config: Config, out: Path) -> Checkout:
    root, suite = config.root, config.root / config.suite
    files, left_behind = _project_files(config, out)
    tracked = set(read_git_output(root, "ls-files", "-z", "--recurse-submodules").split("\0")) - {
        ""
    }
    in_suite = os.path.relpath(suite, root) + "/"
    # Accepting a failure or recording durations must not make results stale.
    about_the_tests = {os.path.relpath(p, root) for p in (config.known_failures, config.durations)}
    wheels = {
        os.path.relpath(wheel, root)
        for backend in config.backends.values()
        for pattern in backend.wheels
        if not Path(pattern).is_absolute()
        for wheel in root.glob(pattern)
    }

    dependency_files = _list_dependency_files(config, out) - files

    def is_incidental(name: str) -> bool:
        is_log = name.endswith(".log") and not name.startswith(in_suite)
        return name not in tracked and bool(is_log or _IS_INCIDENTAL(name))

    all_names = files | left_behind | wheels | dependency_files
    names = sorted(name for name in all_names - about_the_tests if not is_incidental(name))
    source: list[str] = []
    untracked: list[str] = []
    behind: list[str] = []
    with FileLock(lock_path(("scan", root))):
        states = FileStates(root).scan(names, left_behind, tracked)
    for name, state in states.items():
        if name in files:
            is_source = not tracked or name in tracked or name.endswith(CODE_SUFFIXES)
            group = source if is_source else untracked
        else:
            group = untracked if name in wheels or name in dependency_files else behind
        group.append(f"{name} {state}")
    commit = read_git_output(root, "rev-parse", "--verify", "--quiet", "HEAD").strip()
    changes = read_git_output(root, "status", "--porcelain", "--untracked-files=no", ".")
    return Checkout(
        [Path(name) for name in sorted(files)],
        digest(*source),
        commit,
        dirty=bool(commit and changes),
        untracked=digest(*untracked),
        left_behind=digest(*behind),
        states={name: states[name] for name in states.keys() & (files | dependency_files)},
    )


@contextlib.contextmanager
def tests_may_write(config: Config, out: Path) -> Iterator[None]:
    """Around tests that run in the project itself: what they write there is no change to it."""
    try:
        with FileStates(config.root).tests_running():
            yield
    finally:
        with contextlib.suppress(OSError):
            inspect_checkout(config, out)


def list_source_files(directory: Path, excluded: Collection[Path] = ()) -> list[str]:
    """Return the files below `directory`, without secrets and those that git ignores."""
    excluded_names = {os.path.relpath(path, directory) for path in (*excluded, cache_root())}
    return list(_walk(directory, ".", excluded_names, _list_ignored(directory), []))


def _list_dependency_files(config: Config, out: Path) -> set[str]:
    """Return the files of the project's local sources, relative to its root."""
    paths = []
    for source in find_local_sources(config):
        names = list_source_files(source, [config.root, out]) if source.is_dir() else [""]
        paths += [source / name for name in names]
    return {os.path.relpath(path, config.root) for path in paths}


def _list_ignored(directory: Path) -> set[str]:
    listed = read_git_output(
        directory, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"
    )
    return {name.rstrip("/") for name in listed.split("\0") if name}


def _project_files(config: Config, out: Path) -> tuple[set[str], set[str]]:
    """Those that a container gets, and those that it does not."""
    root = config.root
    ignored = _list_ignored(root)
    own = [out, cache_root(), *(out / name for name in OUTPUTS)]
    own += [root / mount.name for mount in data_mounts(config)]  # neither copied nor watched
    own_paths = {os.path.relpath(path, root) for path in own}
    stopped_at: list[str] = []
    files = set(_walk(root, ".", own_paths, ignored, stopped_at))
    # The suite is wanted even if git ignores it, as it may when the tests are generated.
    suite = root / config.suite
    is_ignored = any(suite.is_relative_to(root / name) for name in ignored)
    wanted = [suite] if is_ignored and suite.exists() else []
    wanted += [path for pattern in config.include for path in root.glob(pattern)]
    for path in wanted:
        name = os.path.relpath(path, root)
        files.update(_walk(root, name, own_paths, (), stopped_at) if path.is_dir() else [name])
    left_behind: set[str] = set()
    entered = [root, out]
    for name in stopped_at:  # grows, as secrets and links turn up in what is walked
        path = root / name
        if not os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises without permission
            left_behind.add(name)
            continue
        if path.is_symlink():
            target = path.resolve()
            if target in root.parents or any(map(target.is_relative_to, entered)):
                continue
            entered.append(target)
        left_behind.update(_walk(root, name, own_paths, (), stopped_at))
    return files, left_behind - files


def _walk(
    root: Path, start: str, own_paths: set[str], ignored: Collection[str], stopped_at: list[str]
) -> Iterator[str]:
    """The files below `start`. Ignored paths, secrets and links to folders go to `stopped_at`."""
    try:
        entries = {entry.name: entry for entry in os.scandir(root / start)}
    except OSError:
        return
    if start != "." and _is_generated(entries):
        return
    for own_name, entry in entries.items():
        name = own_name if start == "." else f"{start}/{own_name}"
        if name in own_paths or own_name in _TOOL_FOLDERS:
            continue
        if name in ignored or _IS_SECRET(own_name):
            stopped_at.append(name)
        elif entry.is_dir(follow_symlinks=False):
            yield from _walk(root, name, own_paths, ignored, stopped_at)
        elif entry.is_symlink():
            stopped_at.append(name)
            yield name
        elif entry.is_file():
            yield name


def _is_generated(entries: dict[str, os.DirEntry[str]]) -> bool:
    """A virtual environment, a tool's cache, or the results of another run."""
    if not entries.keys().isdisjoint(("pyvenv.cfg", "CACHEDIR.TAG", "conda-meta")):
        return True
    if entries.keys() >= {"triage.json", "report.html"}:
        return True
    if entries.keys() >= {folder.RUN_RECORD, folder.JOURNAL}:
        return True
    with contextlib.suppress(KeyError, OSError):
        return Path(entries[".gitignore"]).read_bytes() == folder.SELF_IGNORE.encode()
    return False


def read_git_output(root: Path, *arguments: str) -> str:
    """Git's answer, or nothing if this is not a checkout."""
    try:
        answer = subprocess.run(["git", *arguments], cwd=root, capture_output=True)
    except FileNotFoundError:
        return ""
    return "" if answer.returncode else os.fsdecode(answer.stdout)

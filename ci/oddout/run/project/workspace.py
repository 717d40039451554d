"""The project's uv settings: its workspace, its package indexes and its local sources."""

import contextlib
import re
import subprocess
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from uv import find_uv_bin

from oddout.analysis.toml_files import read_toml
from oddout.core.errors import UsageError
from oddout.run.config import Config
from oddout.run.project.package import requirements

_LOCAL_REQUIREMENT = re.compile(
    r"(?:-e\s*|--editable[\s=]*)?(?:[\w.\[\], -]+@\s*)?(?:file://|file:|(?=[./])|(?=[\w.-]+/))"
    r"(?P<path>[^\[;#]+)"
)


def read_pyproject(directory: Path) -> dict[str, Any]:
    """Return the parsed pyproject.toml in `directory`, or an empty table if there is none."""
    path = directory / "pyproject.toml"
    return read_toml(path) if path.is_file() else {}


def get_table(table: dict[str, Any], *keys: str) -> dict[str, Any]:
    """Return the table nested under `keys`, or an empty one if it is absent or not a table."""
    for key in keys:
        value = table.get(key)
        table = value if isinstance(value, dict) else {}
    return table


def find_workspace_root(directory: Path) -> Path:
    """Return the root of the uv workspace that `directory` is a member of, else `directory`."""
    if not any(_declares_workspace(parent) for parent in directory.parents):
        return directory
    command = [find_uv_bin(), "workspace", "dir", "--project", str(directory)]
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    return Path(result.stdout.strip()) if result.returncode == 0 else directory


def get_uv_settings(config: Config) -> list[dict[str, Any]]:
    """Return the non-empty uv settings tables that apply, the workspace root's first."""
    workspace_root = find_workspace_root(config.root)
    tables = [
        get_table(read_pyproject(directory), "tool", "uv")
        for directory in dict.fromkeys([workspace_root, config.root])
    ]
    if (workspace_root / "uv.toml").is_file():
        tables.append(read_toml(workspace_root / "uv.toml"))
    return [table for table in tables if table]


def get_project_indexes(config: Config) -> list[dict[str, Any]]:
    """Return the project's `[[tool.uv.index]]` tables."""
    return [index for table in get_uv_settings(config) for index in _as_tables(table.get("index"))]


def get_replaced_packages(config: Config) -> list[str]:
    """Return the packages that always come from a path, the workspace, git or a URL."""
    return [
        name
        for table in get_uv_settings(config)
        for name, source in get_table(table, "sources").items()
        if isinstance(source, dict) and not source.keys() & {"index", "marker", "extra", "group"}
    ]


def parse_local_path(requirement_line: str) -> str | None:
    """Return the path in a line such as `-e ../fork` or `name @ file:///fork`, else None."""
    match = _LOCAL_REQUIREMENT.match(requirement_line)
    return unquote(match["path"].strip()) if match else None


def find_local_sources(config: Config) -> list[Path]:
    """Return the directories and archives that the project can install packages from.

    This reads only pyproject.toml files, so it needs no network. It can return more than a
    backend installs, such as the source of an extra that is not selected.
    """
    paths = [config.root, find_workspace_root(config.root)]
    for backend in config.backends.values():
        with contextlib.suppress(UsageError):  # reported if a runner installs the requirements
            local_paths = filter(None, map(parse_local_path, requirements(config, backend)))
            paths += [(config.root / path).resolve() for path in local_paths]
    visited: list[Path] = []
    while paths:
        path = paths.pop()
        if path in visited or not path.exists():
            continue
        visited.append(path)
        for source in get_table(read_pyproject(path), "tool", "uv", "sources").values():
            paths += [
                (path / str(entry["path"])).resolve()
                for entry in _as_tables(source)
                if "path" in entry
            ]
    return sorted(path for path in visited if path != config.root)


def _declares_workspace(directory: Path) -> bool:
    try:
        return "workspace" in get_table(read_pyproject(directory), "tool", "uv")
    except (OSError, UsageError):  # an unrelated file above the project
        return False


def _as_tables(value: object) -> list[dict[str, Any]]:
    entries = value if isinstance(value, list) else [value]
    return [entry for entry in entries if isinstance(entry, dict)]

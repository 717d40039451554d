"""The project's own package: what it declares, and how the tests import it.

Its source is put on the import path, so that editing it rebuilds nothing. Its build backend
supplies the rest: see the `building` package.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dependency_groups
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from oddout.analysis.toml_files import suggestion
from oddout.core.errors import UsageError
from oddout.core.platforms import platform_named
from oddout.run.config import Backend, Config

_OWN_NAME = "oddout-own-project"  # replaces the "." in a line such as `-e .[test]`


def import_folders(config: Config) -> list[str]:
    """Relative to the project's root."""
    if config.python_path is not None:
        return list(config.python_path)
    return ["src", "."] if (config.root / "src").is_dir() else ["."]


def metadata_files(config: Config) -> dict[str, str]:
    """Return a dist-info directory for a project that is not built, for importlib.metadata."""
    project = config.pyproject.get("project", {})
    if "name" not in project or not config.install_project:
        return {}
    name, version = project["name"], project.get("version", "0+unknown")
    folder = f"{canonicalize_name(name).replace('-', '_')}-{version}.dist-info"
    entry_points = "".join(
        f"[{group}]\n" + "".join(f"{key} = {target}\n" for key, target in entries.items())
        for group, entries in project.get("entry-points", {}).items()
    )
    return {
        f"{folder}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{folder}/entry_points.txt": entry_points,
    }


def get_project_name(config: Config) -> str:
    """Return the normalized `[project].name`, or an empty string."""
    return canonicalize_name(config.pyproject.get("project", {}).get("name", ""))


def requirements(config: Config, backend: Backend) -> list[str]:
    """Everything to install besides JAX and pytest, as the lines of a requirements file."""
    project = config.pyproject.get("project", {})
    lines = [
        *(project.get("dependencies", []) if config.install_project else []),
        *(line for extra in config.extras for line in _of_extra(project, extra)),
        *_of_groups(config),
        *_with_files(config.root, [*config.requirements, *backend.requirements]),
    ]
    return _expand_own_extras(config, lines)


def read_configured_requirements(config: Config, backend: Backend) -> list[str]:
    """Return the lines of the `requirements` keys alone."""
    lines = _with_files(config.root, [*config.requirements, *backend.requirements])
    return _expand_own_extras(config, list(lines))


def get_selected_extras(config: Config) -> list[str]:
    """Return `extras`, and the project's extras that the selected `groups` require."""
    extras = set(config.extras)
    for requirement in filter(None, map(parse_requirement, _of_groups(config))):
        if canonicalize_name(requirement.name) == get_project_name(config):
            extras |= requirement.extras
    return sorted(extras)


def _expand_own_extras(config: Config, lines: list[str]) -> list[str]:
    """Replace each requirement on the project itself by the lines of the extras that it names."""
    project = config.pyproject.get("project", {})
    pending = list(lines)
    expanded: set[str] = set()
    for line in pending:  # grows, where the project requires its own extras
        requirement = parse_requirement(line)
        name = canonicalize_name(requirement.name) if requirement else None
        if requirement and name in (get_project_name(config), _OWN_NAME):
            for extra in requirement.extras:
                pending += [item for item in _of_extra(project, extra) if item not in pending]
        elif name != "oddout":  # the runner brings its own copy
            expanded.add(line)
    return sorted(expanded)


def accepted_toolkits(config: Config, backend: Backend) -> list[str]:
    """The best first: the one that the requirements name, as in `jax[cuda12]`, then the usual."""
    if backend.toolkit:
        return [backend.toolkit]
    names = [toolkit.name for toolkit in platform_named(backend.platform).toolkits]
    if len(names) == 1:
        return names
    words: set[str] = set()
    for requirement in filter(None, map(parse_requirement, requirements(config, backend))):
        parts = canonicalize_name(requirement.name).split("-")
        if parts[0] == "jax":
            words.update(parts, *(canonicalize_name(x).split("-") for x in requirement.extras))
    return sorted(names, key=lambda name: name not in words)


def _of_extra(project: dict[str, Any], name: str) -> list[str]:
    extras: dict[str, list[str]] = project.get("optional-dependencies", {})
    for key, lines in extras.items():
        if canonicalize_name(key) == canonicalize_name(name):
            return lines
    raise UsageError(f"pyproject.toml has no extra {name!r}.", suggestion(name, extras))


def _of_groups(config: Config) -> tuple[str, ...]:
    groups = config.pyproject.get("dependency-groups", {})
    if legacy_dev := config.pyproject.get("tool", {}).get("uv", {}).get("dev-dependencies"):
        groups = groups | {"dev": [*groups.get("dev", []), *legacy_dev]}
    try:
        return dependency_groups.resolve(groups, *config.groups) if config.groups else ()
    except (LookupError, TypeError, ValueError) as error:
        raise UsageError(
            f"[dependency-groups] in pyproject.toml cannot be used: {error}",
            f"Correct it, or `groups` in [tool.oddout]. It has: {', '.join(groups) or 'none'}.",
        ) from None


def _with_files(folder: Path, entries: list[str], reading: tuple[Path, ...] = ()) -> Iterator[str]:
    """The entries, with each that names a requirements file replaced by its lines."""
    for entry in entries:
        named = re.fullmatch(r"(?:-r|--requirement)[ =]*(.+)|([^-].*\.(?:txt|in))", entry)
        if not named:
            own = re.fullmatch(r"(?:-e\s*)?\./?(\[.*\])?", entry)
            if not own:
                yield entry
            elif own[1]:
                yield _OWN_NAME + own[1]
            continue
        path = (folder / (named[1] or named[2])).resolve()
        try:
            text = path.read_text(encoding="utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            raise UsageError(
                f"The requirements file {path} cannot be read: {error}",
                "Correct `requirements` in [tool.oddout], or save the file as UTF-8.",
            ) from None
        text = re.sub(r"(^|\s)#.*|--hash=\S+", "", text.replace("\\\n", " "))
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        if path not in reading:
            yield from _with_files(path.parent, lines, (*reading, path))


def parse_requirement(line: str) -> Requirement | None:
    try:
        return Requirement(line)
    except InvalidRequirement:  # an option or a URL, which the installer will judge
        return None

"""The files that `oddout init` adds to someone else's project."""

import contextlib
import importlib.metadata
import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

import oddout
from oddout.core.errors import CannotRunError
from oddout.core.platforms import platform_named, platform_names
from oddout.core.platforms.base import Machine

_TEST_NAMES = ("test", "tests", "testing")
_REQUIREMENT_FILES = ("test*requirements.txt", "requirements?test*.txt")

_TABLE = """\
[tool.oddout]
{settings}
reference = "cpu"
{gpus}
[tool.oddout.backends.cpu]
platform = "cpu"
"""
_UNOWNED = "default = false  # remove this line once a runner has such a GPU\n"

NOX_LINES = """\
from oddout.sessions import register

register(__file__)
"""


def gpu_platforms() -> list[str]:
    return sorted((n for n in platform_names() if platform_named(n).uses_gpus), reverse=True)


def gpus_here() -> list[str]:
    """The platforms of which this machine has a GPU."""
    found = []
    for name in gpu_platforms():
        with contextlib.suppress(CannotRunError):
            found += [name] * bool(platform_named(name).discover(Machine.this()))
    return found


def configuration(
    root: Path, pyproject: dict[str, Any], suite: str | None, gpus: Collection[str] = ()
) -> str:
    """A [tool.oddout] table with the project's tests and their requirements filled in.

    A platform that is not in `gpus` gets a backend that runs only when it is named.
    """
    project = pyproject.get("project", {})
    extras = [name for name in project.get("optional-dependencies", {}) if name in _TEST_NAMES]
    groups = [name for name in pyproject.get("dependency-groups", {}) if name in _TEST_NAMES]
    if not (extras or groups):
        extras = [name for name in project.get("optional-dependencies", {}) if name == "dev"]
        groups = [name for name in pyproject.get("dependency-groups", {}) if name == "dev"]
    patterns = [] if "dependencies" in project else ["requirements.txt"]
    if not (extras or groups):
        patterns += [f"{folder}{name}" for folder in ("", "*/") for name in _REQUIREMENT_FILES]
    files = {path.relative_to(root).as_posix() for each in patterns for path in root.glob(each)}
    settings = {
        "suite": suite or _find_suite(root, pyproject),
        "extras": extras,
        "groups": groups,
        "requirements": sorted(file for file in files if not file.startswith((".", "doc"))),
    }
    lines = [
        f"{key} = {json.dumps(value, ensure_ascii=False)}"
        for key, value in settings.items()
        if value
    ]
    backends = (
        f'\n[tool.oddout.backends.{name}]\nplatform = "{name}"\n' + _UNOWNED * (name not in gpus)
        for name in gpu_platforms()
    )
    return _TABLE.format(settings="\n".join(lines), gpus="".join(backends))


def noxfile(requirement: str) -> str:
    """`requirement` must have a name, since nox reads it as PEP 508."""
    dependencies = json.dumps(["nox>=2025.2.9", requirement])
    return (
        f"# /// script\n# dependencies = {dependencies}\n# ///\n"
        '"""A session for each backend in pyproject.toml: see `nox --list`."""\n\n' + NOX_LINES
    )


def own_requirement() -> str:
    """How this oddout was installed, so that others can install the same."""
    origin = json.loads(
        importlib.metadata.distribution("oddout").read_text("direct_url.json") or "{}"
    )
    if vcs := origin.get("vcs_info"):
        return f"oddout @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    return f"oddout @ {origin['url']}" if origin else f"oddout=={oddout.__version__}"


def _find_suite(root: Path, pyproject: dict[str, Any]) -> str:
    pytest = pyproject.get("tool", {}).get("pytest", {})
    paths = pytest.get("ini_options", pytest).get("testpaths", [])
    paths = paths.split() if isinstance(paths, str) else paths
    if paths:
        return paths[0] if len(paths) == 1 and (root / paths[0]).exists() else "."
    package = pyproject.get("project", {}).get("name", root.name).replace("-", "_")
    for name in (*_TEST_NAMES, "suite", package, f"src/{package}"):
        if any(any((root / name).rglob(pattern)) for pattern in ("test_*.py", "*_test.py")):
            return name
    return "."

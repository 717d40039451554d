"""Asks uv which packages the project needs, and where each comes from.

uv answers in the pylock.toml format (PEP 751), for every platform and Python version. It exports
uv.lock if there is one, and otherwise resolves into oddout's cache.
"""

import re
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import tomlkit
from filelock import FileLock
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from oddout.core.digest import digest
from oddout.core.errors import CannotRunError
from oddout.run.config import Backend, Config
from oddout.run.images.sources import uv_env, without_logins
from oddout.run.project.package import (
    get_project_name,
    get_selected_extras,
    parse_requirement,
    read_configured_requirements,
    requirements,
)
from oddout.run.project.workspace import (
    find_workspace_root,
    get_project_indexes,
    get_table,
    get_uv_settings,
    parse_local_path,
)
from oddout.run.storage import cache_name, cache_root, lock_path

Package = dict[str, Any]  # a [[packages]] table of pylock.toml, with absolute paths

_JAX_PLUGIN = r"jax-\w+-(?:plugin|pjrt)|libtpu"
_URL_LOGIN = re.compile(r"https?://([^/\s]+)@([^/\s@]+)/")
_JAX_PACKAGE = re.compile(rf"jax|jaxlib|{_JAX_PLUGIN}")
_INDEX_OPTIONS = ("--index-url", "--extra-index-url", "--find-links", "-i ", "-f ")
_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_INDEX")


@dataclass(frozen=True)
class Resolution:
    """The project's packages. None of them is JAX, which the backend provides."""

    packages: list[Package] = field(default_factory=list)
    unresolved_lines: list[str] = field(default_factory=list)  # for the installer to resolve
    lock_pins: list[str] = field(default_factory=list)  # uv.lock as requirement lines, with JAX
    jax_sources: list[str] = field(default_factory=list)  # JAX packages with an ignored source

    @property
    def source_packages(self) -> list[Package]:
        """The packages that are built before each run, and are not part of the environment."""
        return [package for package in self.packages if is_source_package(package)]


def is_jax_package(name: str) -> bool:
    """Return True for jax, jaxlib and the plugins, which always come from the backend."""
    return bool(_JAX_PACKAGE.fullmatch(canonicalize_name(name)))


def is_source_package(package: Package) -> bool:
    """Return True if `package` comes from a directory, a local archive or a git repository."""
    return "directory" in package or "vcs" in package or "path" in package.get("archive", {})


def format_pin(package: Package) -> str:
    """Return `package` as the requirement line `name==version ; marker`."""
    marker = f" ; {package['marker']}" if "marker" in package else ""
    return f"{package['name']}=={package['version']}{marker}"


def resolve_project(config: Config, backend: Backend, preferred_pins: Sequence[str]) -> Resolution:
    """Return the packages that `backend` needs besides its toolkit.

    Without a uv.lock, the versions in `preferred_pins` are kept wherever the project allows.
    """
    workspace_root = find_workspace_root(config.root)
    has_lock = (workspace_root / "uv.lock").is_file()
    uv_settings = get_uv_settings(config)
    lines = requirements(config, backend)
    needs_pyproject = bool(config.install_project or config.extras or config.groups)
    uses_uv = needs_pyproject and bool(has_lock or uv_settings)
    if uses_uv:
        lines = read_configured_requirements(config, backend)
    source_lines = [line for line in lines if _names_source(line)]

    locked = _export_lock(config, workspace_root) if uses_uv and has_lock else []
    inputs = _get_pyproject_inputs(config) if uses_uv and not has_lock else []
    lock_pins = [format_pin(package) for package in locked if "version" in package]
    compiled = []
    if inputs or source_lines:
        index_lines = [line for line in lines if line.startswith(_INDEX_OPTIONS)]
        compiled = _compile(config, inputs, source_lines + index_lines, lock_pins or preferred_pins)
    compiled_names = {package["name"] for package in compiled}
    # A locked package is replaced only by another source, or by a version that a source needs.
    replaced_names = {
        package["name"]
        for package in compiled
        if is_source_package(package) or not _is_locked(package, locked)
    }
    locked_names = {package["name"] for package in locked}
    added_names = replaced_names | (compiled_names - locked_names)
    packages = [package for package in locked if package["name"] not in replaced_names]
    packages += [package for package in compiled if package["name"] in added_names]
    _restore_logins(packages, str([*requirements(config, backend), *uv_settings]))

    source_names = {package["name"] for package in packages if is_source_package(package)}
    for table in uv_settings if uses_uv else ():
        source_names.update(map(canonicalize_name, get_table(table, "sources")))
    return Resolution(
        packages=[package for package in packages if not is_jax_package(package["name"])],
        unresolved_lines=[line for line in lines if line not in source_lines],
        lock_pins=lock_pins,
        jax_sources=sorted(filter(is_jax_package, source_names)),
    )


def _names_source(line: str) -> bool:
    requirement = parse_requirement(line)
    if requirement and is_jax_package(requirement.name):
        return False
    return "git+" in line or parse_local_path(line) is not None


def _restore_logins(packages: list[Package], declarations: str) -> None:
    """Give each git or archive URL its login from `declarations`, which uv leaves out."""
    logins = {host: login for login, host in _URL_LOGIN.findall(declarations)}
    for source in (package.get("vcs") or package.get("archive", {}) for package in packages):
        url = urlsplit(source.get("url", ""))
        host = url.netloc.rpartition("@")[2]
        if host in logins and url.scheme in ("http", "https"):
            source["url"] = url._replace(netloc=f"{logins[host]}@{host}").geturl()


def _is_locked(package: Package, locked: list[Package]) -> bool:
    identity = package["name"], package.get("version")
    return any(identity == (entry["name"], entry.get("version")) for entry in locked)


def _export_lock(config: Config, workspace_root: Path) -> list[Package]:
    lock_text = (workspace_root / "uv.lock").read_text(encoding="utf-8", errors="replace")
    arguments = ["export", "--locked", "--format=pylock.toml", "--no-default-groups"]
    if project_name := get_project_name(config):
        arguments += [f"--package={project_name}", f"--no-emit-package={project_name}"]
    group_option = "--group" if config.install_project or config.extras else "--only-group"
    arguments += [f"{group_option}={group}" for group in config.groups]
    arguments += [f"--extra={extra}" for extra in config.extras]
    # Pruning a plugin also drops the CUDA wheels that only the lock's build of JAX needs.
    plugins = re.findall(rf'^name = "({_JAX_PLUGIN})"', lock_text, re.MULTILINE)
    arguments += [f"--prune={name}" for name in ["oddout", *plugins]]
    # uv checks the lock with a Python that the project supports, and would download one.
    lock_python = re.search(r'^requires-python = "(.*)"', lock_text, re.MULTILINE)
    if _allows_python(lock_python[1] if lock_python else "", *sys.version_info[1:3]):
        arguments.append(f"--python={sys.executable}")
    # uv calls a lock out of date if it was made with other indexes than this machine's mirror.
    env = {
        name: value
        for name, value in uv_env().items()
        if name not in _INDEX_VARIABLES or _mentions_any_host(lock_text, value)
    }
    result = _run_uv(arguments, workspace_root, env)
    if result.returncode:
        raise CannotRunError(
            f"uv cannot use {workspace_root / 'uv.lock'}:\n{without_logins(result.stderr).strip()}",
            "Run `uv lock`, or correct what uv names.",
        )
    return _parse_pylock(result.stdout, workspace_root)


def _mentions_any_host(lock_text: str, index_urls: str) -> bool:
    hosts = [urlsplit(url.rpartition("=")[2]).hostname for url in index_urls.split()]
    return any(f"//{host}" in lock_text for host in hosts)


def _get_pyproject_inputs(config: Config) -> list[str]:
    """Return the `uv pip compile` arguments for the project's dependencies, extras and groups."""
    arguments = [f"--group={group}" for group in config.groups]
    extras = get_selected_extras(config)
    if "project" in config.pyproject and (config.install_project or extras):
        arguments += ["pyproject.toml", *(f"--extra={extra}" for extra in extras)]
    elif config.install_project and "workspace" in get_table(config.pyproject, "tool", "uv"):
        members = _run_uv(["workspace", "list", "--paths"], config.root, uv_env()).stdout
        arguments += [f"-e {Path(member).as_uri()}" for member in members.splitlines()]
    return arguments


def _compile(
    config: Config, inputs: list[str], source_lines: list[str], preferred_pins: Sequence[str]
) -> list[Package]:
    """Resolve `inputs` and `source_lines`. Later calls keep the versions that the first chose."""
    lines = [*source_lines, *(argument for argument in inputs if argument.startswith("-e "))]
    arguments = [argument for argument in inputs if argument not in lines]
    key = digest(cache_name(config.root), arguments, lines, list(preferred_pins))
    output_path = cache_root() / "resolutions" / key / "pylock.toml"
    env = uv_env()
    if any(index.get("default") for index in get_project_indexes(config)):
        env.pop("UV_DEFAULT_INDEX", None)
    with FileLock(lock_path(output_path)), tempfile.TemporaryDirectory() as input_directory:
        requirements_path = Path(input_directory, "requirements.txt")
        requirements_path.write_text("\n".join(lines), encoding="utf-8")
        # Otherwise a group that names the project would get the index's package of that name.
        excluded = ["jax", "jaxlib", "oddout", get_project_name(config)]
        excludes_path = Path(input_directory, "excludes.txt")
        excludes_path.write_text("\n".join(excluded), encoding="utf-8")
        arguments = [
            *("pip", "compile", "--universal", "--no-header", f"--python={sys.executable}"),
            f"--python-version=3.{_get_lowest_python_minor(config)}",
            *(f"--excludes={excludes_path}", f"--output-file={output_path}"),
            *(*arguments, str(requirements_path)),
        ]
        # An unchanged project must run without a network, as it does with a lock.
        is_resolved = output_path.with_name("resolved").exists()
        if not is_resolved:
            _write_preferences(output_path, preferred_pins)
        if not is_resolved or _run_uv([*arguments, "--offline"], config.root, env).returncode:
            result = _run_uv(arguments, config.root, env)
            if result.returncode:
                raise CannotRunError(
                    "uv cannot resolve the project's dependencies:\n"
                    + without_logins(result.stderr).strip(),
                    "Correct what uv names: usually a requirement, a source or the network.",
                )
            output_path.with_name("resolved").touch()
        return _parse_pylock(output_path.read_text(encoding="utf-8"), output_path.parent)


def _write_preferences(output_path: Path, pins: Sequence[str]) -> None:
    """Write `pins` as the previous output, whose versions uv keeps where it can."""
    pairs = [pin.partition(" ;")[0].split("==") for pin in pins]
    packages = [{"name": name, "version": version} for name, version in pairs]
    pylock = {"lock-version": "1.0", "created-by": "oddout", "packages": packages}
    output_path.parent.mkdir(parents=True, exist_ok=True)
    output_path.write_text(tomlkit.dumps(pylock), encoding="utf-8")


def _get_lowest_python_minor(config: Config) -> int:
    """Return the minor version of the oldest Python 3 that the tests can run on."""
    requires_python = str(get_table(config.pyproject, "project").get("requires-python", ""))
    lowest = min(sys.version_info.minor, 12)
    allowed = (minor for minor in range(lowest, 30) if _allows_python(requires_python, minor, 99))
    return next(allowed, lowest)


def _allows_python(requires_python: str, minor: int, micro: int) -> bool:
    try:
        return f"3.{minor}.{micro}" in SpecifierSet(requires_python)
    except InvalidSpecifier:  # uv reports it
        return True


def _run_uv(
    arguments: list[str], directory: Path, env: dict[str, str]
) -> "subprocess.CompletedProcess[str]":
    env = {name: value for name, value in env.items() if name not in ("UV_FROZEN", "UV_PROJECT")}
    return subprocess.run(
        [env["UV"], "--color=never", *arguments],
        cwd=directory,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )


def _parse_pylock(text: str, base_directory: Path) -> list[Package]:
    packages: list[Package] = tomllib.loads(text).get("packages", [])
    for package in packages:
        locations = [package.get(key, {}) for key in ("directory", "archive", "sdist")]
        for location in [*locations, *package.get("wheels", [])]:
            if "path" in location:
                location["path"] = str((base_directory / location["path"]).resolve())
    return packages

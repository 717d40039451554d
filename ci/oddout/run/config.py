"""The matrix, read from `[tool.oddout]` in pyproject.toml."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from oddout.analysis.toml_files import as_table, convert, read_toml, suggestion
from oddout.core.errors import UsageError
from oddout.core.platforms import platform_named, platform_names
from oddout.run.expansion import expand

RunnerName = Literal["auto", "container", "venv", "host", "kubernetes"]
JAX_VERSION = re.compile(r"\d+(\.\w+)+")
_BACKEND_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")


class Backend(Struct, frozen=True, rename="kebab", kw_only=True):
    """A named environment that the suite runs in."""

    name: str
    stem: str = ""  # its table's name, which `expand` makes differ from its own
    platform: str
    default: bool = True  # whether it runs when no backend is named
    env: dict[str, str] = {}
    jax: str = ""  # another version than the locked one
    toolkit: str = ""  # such as "cuda12"; otherwise the runner chooses it for the GPU
    requirements: tuple[str, ...] = ()
    wheels: tuple[str, ...] = ()
    base_image: str = ""
    dockerfile: str = ""
    image: str = ""
    devices: tuple[int, ...] = ()
    workers: Annotated[int, Meta(ge=1)] | None = None
    runs_on: tuple[str, ...] = ()  # labels of its GitHub Actions runner
    shards: Annotated[int, Meta(ge=1, le=256)] = 1  # jobs it is split into, in CI and Kubernetes


class Config(Struct, frozen=True, rename="kebab", kw_only=True):
    """A project's [tool.oddout] table."""

    root: Path
    pyproject: dict[str, Any] = {}  # the whole file, which also says what to install
    backends: dict[str, Backend]
    suite: str = "suite"
    reference: str = ""
    runner: RunnerName = "auto"
    timeout: Annotated[float, Meta(gt=0)] = 300.0
    locate_seconds: Annotated[float, Meta(ge=0)] | None = None
    pytest_args: tuple[str, ...] = ()
    requirements: tuple[str, ...] = ()
    install_project: bool = True
    build_project: bool | None = None  # None: see building/packages.py
    python_path: tuple[str, ...] | None = None
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    mounts: tuple[str, ...] = ()  # this and the next three: see access.py
    network: bool = False
    secrets: tuple[str, ...] = ()
    artifacts: tuple[str, ...] = ()
    kubernetes: dict[str, Any] = {}  # checked by the runner that reads it
    workflow: dict[str, Any] = {}  # checked by the commands that read it

    @property
    def known_failures(self) -> Path:
        return self._beside_tests("known-failures.toml")

    @property
    def durations(self) -> Path:
        return self._beside_tests("durations.json")

    def _beside_tests(self, name: str) -> Path:
        suite = self.root / self.suite
        return (suite.parent if suite.is_file() else suite) / name

    def require_suite(self) -> None:
        """For the commands that run the project's tests. The others need none."""
        if not (self.root / self.suite).exists():
            raise UsageError(
                f"The suite {self.root / self.suite} does not exist.",
                "Set `suite` in [tool.oddout] to your folder of tests.",
            )

    @property
    def reference_backends(self) -> list[Backend]:
        """The backend that `reference` names, or all those that its table expands to."""
        if self.reference in self.backends:
            return [self.backends[self.reference]]
        return self.select([self.reference]) if self.reference else []

    def select(self, names: Sequence[str]) -> list[Backend]:
        """The named backends, or the default ones."""
        chosen = {} if names else {n: each for n, each in self.backends.items() if each.default}
        for name in names:
            named = {n: each for n, each in self.backends.items() if name in (n, each.stem)}
            if not named:
                raise UsageError(
                    f"There is no backend {name!r} in {self.root / 'pyproject.toml'}.",
                    suggestion(name, self.backends),
                )
            chosen |= named
        return list(chosen.values())


def find_config(start: Path | None = None) -> Config | None:
    """The configuration in this folder or the nearest one above it."""
    start = (start or Path.cwd()).resolve()
    for folder in (start, *start.parents):
        path = folder / "pyproject.toml"
        pyproject = read_toml(path) if path.is_file() else {}
        tools = pyproject.get("tool")
        if isinstance(tools, dict) and "oddout" in tools:
            return _parse(pyproject, folder)
    return None


def load_config(start: Path | None = None) -> Config:
    if config := find_config(start):
        return config
    raise UsageError(
        "No pyproject.toml with a [tool.oddout] table here or in a folder above.",
        "Run oddout inside your project; `oddout init` writes the table.",
    )


def _parse(pyproject: dict[str, Any], root: Path) -> Config:
    where = f"[tool.oddout] of {root / 'pyproject.toml'}"
    table = as_table(pyproject["tool"]["oddout"], where)
    backends: dict[str, Backend] = {}
    for stem, entry in as_table(table.pop("backends", {}), "[tool.oddout.backends]").items():
        for name, expanded in expand(stem, as_table(entry, f"[tool.oddout.backends.{stem}]")):
            if name in backends:
                raise UsageError(f"Two backends are named {name!r}.", "Rename one of them.")
            backends[name] = _backend(name, stem, expanded)
    table.setdefault("reference", next((n for n, b in backends.items() if b.platform == "cpu"), ""))
    config = convert(table, Config, where, root=root, pyproject=pyproject, backends=backends)
    if not backends:
        raise UsageError(
            f"No backend in {where}.", 'Add [tool.oddout.backends.cpu] with platform = "cpu".'
        )
    stems = {backend.stem for backend in backends.values()}
    if config.reference and config.reference not in {*backends, *stems}:
        raise UsageError(
            f"The reference {config.reference!r} in {where} is not a backend.",
            suggestion(config.reference, backends),
        )
    return config


def _backend(name: str, stem: str, entry: dict[str, Any]) -> Backend:
    where = f"[tool.oddout.backends.{stem}]"
    if not _BACKEND_NAME.fullmatch(name):
        raise UsageError(
            f"The backend name {name!r} cannot be a folder and an image name.",
            "Use at most 64 letters, digits, dots, dashes and underscores.",
        )
    if isinstance(entry.get("env"), dict):  # people write JAX_ENABLE_X64 = 1, or true
        entry["env"] = {
            key: str(value).lower() if isinstance(value, int | float) else value
            for key, value in entry["env"].items()
        }
    backend = convert(entry, Backend, where, name=name, stem=stem)
    if backend.platform not in platform_names():
        raise UsageError(
            f"Unknown platform {backend.platform!r} in {where}.",
            suggestion(backend.platform, platform_names()),
        )
    toolkits = [toolkit.name for toolkit in platform_named(backend.platform).toolkits]
    if backend.toolkit and backend.toolkit not in toolkits:
        raise UsageError(
            f"Platform {backend.platform} has no toolkit {backend.toolkit!r}, which {where} names.",
            f"Choose from: {', '.join(toolkits)}.",
        )
    if backend.jax and not JAX_VERSION.fullmatch(backend.jax):
        raise UsageError(
            f"jax = {backend.jax!r} in {where} is not a version.", 'Write it like "0.11.2".'
        )
    if backend.image and (backend.dockerfile or backend.base_image or backend.jax):
        raise UsageError(
            f"{where} has `image` as well as `dockerfile`, `base-image` or `jax`.",
            "Keep `image` for one that already has JAX; otherwise remove it.",
        )
    return backend

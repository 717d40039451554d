"""What the configuration lets tests reach beyond the project: data, the network and secrets."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from oddout.core.errors import CannotRunError, UsageError
from oddout.core.secret_variables import (
    VARIABLE_NAME,
    declaring,
    without_secret_values,
)
from oddout.run.config import Backend, Config

# What a container needs of its own. A mount may neither cover these nor lie in them.
_RESERVED = (
    *("/oddout", "/oddout-cache", "/oddout-main-cache", "/oddout-data", "/opt/oddout"),
    *("/proc", "/sys", "/dev"),
)
_MOUNTED = "/oddout-data"


@dataclass(frozen=True)
class DataMount:
    """A folder or file that tests read by the same path on every runner."""

    name: str  # as configured: absolute, or from the project's root
    source: Path
    target: str  # in a container; a link in the project leads there if the name is relative

    @property
    def in_project(self) -> bool:
        return not self.name.startswith("/")


def check_settings(config: Config) -> None:
    """Refuses a configuration that cannot be right on any machine."""
    for mount in data_mounts(config):
        path = PurePosixPath(mount.name)
        if mount.in_project:
            covered = [PurePosixPath(config.suite), PurePosixPath("pyproject.toml")]
            is_wrong = ".." in path.parts or any(each.is_relative_to(path) for each in covered)
        else:
            own = map(PurePosixPath, _RESERVED)
            is_wrong = any(each.is_relative_to(path) or path.is_relative_to(each) for each in own)
        if is_wrong or mount.name.startswith("~") or mount.name == "/tmp":
            raise UsageError(
                f"{mount.name!r} cannot be one of `mounts` in [tool.oddout].",
                "Name a folder of data, by its absolute path or by its path inside the project.",
            )
    for pattern in config.artifacts:
        path = PurePosixPath(pattern)
        bad_stars = any("**" in part and part != "**" for part in path.parts)
        if bad_stars or not path.parts or path.is_absolute() or ".." in path.parts:
            raise UsageError(
                f"{pattern!r} cannot be one of `artifacts` in [tool.oddout].",
                'Write a folder or a glob inside the project, like "plots" or "out/**/*.png".',
            )
    if not all(map(VARIABLE_NAME.fullmatch, config.secrets)):
        raise UsageError(
            "`secrets` in [tool.oddout] has an entry that is not a variable's name.",
            'List only names, like secrets = ["HF_TOKEN"]. The values come from your shell.',
        )


def data_mounts(config: Config) -> list[DataMount]:
    names = dict.fromkeys(os.path.normpath(name) for name in config.mounts)
    return [
        DataMount(
            name, (config.root / name).resolve(), name if name[0] == "/" else f"{_MOUNTED}/{at}"
        )
        for at, name in enumerate(names)
    ]


def require_data(config: Config) -> None:
    for mount in data_mounts(config):
        if not mount.source.exists():
            raise CannotRunError(
                f"{mount.source}, which `mounts` names, is not on this machine.",
                "Put the data there, or a link to it.",
            )


def passed_secrets(config: Config, environ: Mapping[str, str]) -> dict[str, str]:
    """The variables, and the one that has the harness hide their values."""
    found = {name: environ[name] for name in config.secrets if name in environ}
    return found | declaring(config.secrets)


def require_secrets(config: Config, environ: Mapping[str, str]) -> None:
    for name in config.secrets:
        if not environ.get(name, "").strip():
            raise CannotRunError(
                f"The variable {name}, which `secrets` names, is not set.",
                "Set it where oddout runs.",
            )


def recorded_env(config: Config, backend: Backend) -> dict[str, str]:
    hidden = without_secret_values(backend.env | declaring(config.secrets))
    return {name: hidden[name] for name in backend.env}


def recorded_access(config: Config) -> list[str]:
    return [
        *(f"mount {mount.name}" for mount in data_mounts(config)),
        *(["network"] if config.network else []),
        *(f"secret {name}" for name in config.secrets),
    ]

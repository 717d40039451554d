"""`oddout doctor --report`: what a maintainer needs to know of a machine that they cannot see."""

import contextlib
import importlib.metadata
import io
import os
import platform
import shutil
import stat
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import oddout
from oddout.core.errors import OddoutError
from oddout.core.platforms import platform_named, platform_names
from oddout.core.platforms.base import Machine
from oddout.core.secret_variables import without_secret_values
from oddout.publish.reports.terminal import echo
from oddout.run.access import passed_secrets, recorded_env
from oddout.run.config import Config
from oddout.run.logs import keep_secret, redacted
from oddout.run.storage import cache_root

_PLATFORMS = [platform_named(name) for name in platform_names()]
# Only these, since any other variable may be a secret under a name that does not say so.
_VARIABLES = (
    *("ODDOUT_", "XLA_", "JAX_", "PJRT_"),
    *("DOCKER_HOST", "CONTAINER_HOST", "LD_LIBRARY_PATH", "PYTHONPATH", "LANG", "LC_ALL"),
    *(prefix for each in _PLATFORMS for prefix in each.runtime_prefixes),
)
_PACKAGES = (
    *("jax", "numpy", "scipy", "pytest", "docker", "kubernetes", "uv", "nox"),
    *(prefix for each in _PLATFORMS for prefix in each.package_prefixes),
)


def print_report(config: Callable[[], Config], check_backends: Callable[[], object]) -> None:
    """A part that fails says why, and the others are still printed."""
    parts: dict[str, Callable[[], object]] = {
        "System": _system,
        "Disks": _disks,
        "Configuration": lambda: _configuration(config()),
        "Drivers and devices": _devices,
        **{f"GPUs: {name}": partial(_gpus, name) for name in platform_names() if name != "cpu"},
        "Packages beside oddout": _packages,
        "Variables": _variables,
        "Backends": check_backends,
    }
    for title, part in parts.items():
        with contextlib.redirect_stdout(io.StringIO()) as said:
            try:
                part()
            except OddoutError as error:
                print(error)
            except Exception as error:
                print(f"This could not be found out: {error!r}")
        echo(f"## {title}\n{redacted(said.getvalue()).strip() or 'none'}\n")


def _system() -> None:
    print(f"oddout {oddout.__version__}; Python {platform.python_version()} at {sys.executable}")
    print(platform.platform(), "in a container" if Machine.this().is_container else "")
    print(f"uid {os.getuid()}, groups {os.getgroups()}")
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    print(f"{os.cpu_count()} cores, {memory >> 30} GiB of memory")
    print(platform.freedesktop_os_release()["PRETTY_NAME"])


def _disks() -> None:
    for place in (Path.cwd(), Path(tempfile.gettempdir()), cache_root()):
        existing = next(path for path in (place, *place.parents) if path.exists())
        print(f"{place}: {shutil.disk_usage(existing).free >> 20:,} MiB free")


def _configuration(config: Config) -> None:
    print(f"suite {config.suite}, reference {config.reference}, runner {config.runner}")
    for backend in config.backends.values():
        keep_secret(passed_secrets(config, os.environ) | backend.env)
        keys = ("platform", "jax", "image", "base_image", "dockerfile", "devices", "workers")
        facts = {key: getattr(backend, key) for key in keys} | recorded_env(config, backend)
        print(f"{backend.name}:", ", ".join(f"{key} {fact}" for key, fact in facts.items() if fact))


def _devices() -> None:
    root = Machine.this().root
    patterns = [pattern for each in _PLATFORMS for pattern in each.device_patterns]
    for path in sorted(path for pattern in patterns for path in root.glob(pattern)):
        status = path.stat()
        access = "can be opened" if os.access(path, os.R_OK | os.W_OK) else "no access"
        print(path, stat.filemode(status.st_mode), f"{status.st_uid}:{status.st_gid}", access)
    for path in (root / name for each in _PLATFORMS for name in each.version_files):
        if path.exists():
            print(f"{path}: {path.read_text(errors='replace').strip()}")


def _gpus(name: str) -> None:
    print(*platform_named(name).discover(Machine.this()), sep="\n")


def _packages() -> None:
    found = {f"{each.name} {each.version}" for each in importlib.metadata.distributions()}
    print(*sorted(package for package in found if package.lower().startswith(_PACKAGES)), sep="\n")


def _variables() -> None:
    for name, value in sorted(without_secret_values(os.environ).items()):
        if name.startswith(_VARIABLES):
            print(f"{name}={value}")

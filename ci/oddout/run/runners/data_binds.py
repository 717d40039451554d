"""Finds the configured `mounts` on the engine's host, where a bind mount's source must be."""

import re
from pathlib import PurePosixPath

from docker.errors import NotFound
from docker.types import Mount

from oddout.core.errors import CannotRunError
from oddout.core.platforms.base import Machine
from oddout.run.access import DataMount, data_mounts, require_data
from oddout.run.config import Config
from oddout.run.images.engine import Engine

# Docker and Podman mount a container's /etc/hostname from a directory named by its id.
_CONTAINER_ID = re.compile(r"containers/([0-9a-f]{64})/\S* /etc/hostname ")


def create_bind_mounts(engine: Engine, config: Config, machine: Machine) -> list[Mount]:
    """Return a read-only bind mount for each of `config.mounts`, or raise CannotRunError."""
    mounts = data_mounts(config)
    if not mounts:
        return []
    host_paths = _get_own_container_mounts(engine, machine)
    if host_paths is not None:
        sources = [_find_host_path(mount, host_paths) for mount in mounts]
    elif engine.is_remote:
        sources = [_get_remote_path(mount) for mount in mounts]
    else:
        require_data(config)
        sources = [str(mount.source) for mount in mounts]
    return [
        Mount(mount.target, source, type="bind", read_only=True)
        for mount, source in zip(mounts, sources, strict=True)
    ]


def _get_own_container_mounts(engine: Engine, machine: Machine) -> dict[str, str] | None:
    """Return the host path of each mount point of oddout's own container.

    Returns None unless oddout runs in a container of `engine`, as a CI runner with its socket does.
    """
    try:
        mount_table = (machine.root / "proc/self/mountinfo").read_text(errors="replace")
        match = _CONTAINER_ID.search(mount_table)
        if not match:
            return None
        mounts = engine.api.inspect_container(match[1])["Mounts"]
    except (FileNotFoundError, NotFound):
        return None
    return {mount["Destination"]: mount.get("Source", "") for mount in mounts}


def _find_host_path(mount: DataMount, host_paths: dict[str, str]) -> str:
    mount_points = [point for point in host_paths if mount.source.is_relative_to(point)]
    mount_point = max(mount_points, key=len, default="")
    if host_paths.get(mount_point):
        return str(PurePosixPath(host_paths[mount_point], mount.source.relative_to(mount_point)))
    if not (mount.in_project or mount.source.exists()):
        return mount.name  # only the host has it
    raise CannotRunError(
        f"oddout runs in a container, and {mount.source}, which `mounts` names, is not shared with "
        "the engine's host.",
        "Mount that data into oddout's container from the host or from a volume.",
    )


def _get_remote_path(mount: DataMount) -> str:
    if mount.in_project:
        raise CannotRunError(
            f"The engine is on another machine, so it cannot mount the project's {mount.name}.",
            "In `mounts`, give the absolute path of the data on the engine's machine.",
        )
    return mount.name

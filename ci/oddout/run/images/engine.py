"""The container engine: Docker, or Podman through its Docker-compatible socket."""

import os
import re
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import docker
from docker.errors import APIError, DockerException, NotFound
from paramiko import SSHException  # type: ignore[import-untyped]

from oddout.core.digest import digest
from oddout.core.errors import CannotRunError
from oddout.core.platforms.base import EngineTraits
from oddout.run.progress import Task

OWNED = "oddout"  # the label on every image, container and volume that oddout makes
_IMAGE_SETTINGS = ("Env", "User", "WorkingDir", "Entrypoint", "Cmd")
_PULL_REMEDY = (
    "Check the name and `docker login`. With no registry, `oddout base-image` makes a base image "
    "here; or use --runner venv."
)


class Engine:
    """A connection to the engine. Raises CannotRunError if none answers."""

    def __init__(self) -> None:
        try:
            self.client = _connect()
        except (SSHException, EOFError) as error:
            raise CannotRunError(
                f"The SSH connection to the container engine failed: {engine_message(error)}.",
                "Put the host's key in ~/.ssh/known_hosts, and your key in ssh-agent or in an "
                "IdentityFile of ~/.ssh/config. Use ProxyCommand there in place of ProxyJump.",
            ) from None
        except (DockerException, OSError) as error:
            address = os.environ.get("DOCKER_HOST", "its default socket")
            why, remedy = "", "Start Docker or Podman's socket"
            if "Permission denied" in str(error):
                why, remedy = ": permission denied", "Add this user to the docker group"
            if address.startswith("ssh://"):
                why = " through SSH"
                remedy = f"Check that `ssh {address} docker version` works without a prompt"
            raise CannotRunError(
                f"No container engine answers at {address}{why}.",
                f"{remedy}, set DOCKER_HOST, or use --runner venv.",
            ) from None
        self.api = self.client.api
        weakref.finalize(self, self.client.close)

    @cached_property
    def version(self) -> str:
        answer = self.api.version()
        podman = any("Podman" in part["Name"] for part in answer.get("Components", []))
        return f"{'Podman' if podman else 'Docker'} {answer['Version']}"

    @cached_property
    def traits(self) -> EngineTraits:
        info = self.api.info()
        security = " ".join(info.get("SecurityOptions") or [])
        podman = re.match(r"Podman (\d+)\.(\d+)", self.version)
        return EngineTraits(
            podman=bool(podman),
            takes_device_requests=not podman or (int(podman[1]), int(podman[2])) >= (5, 4),
            cdi_devices=tuple(device["ID"] for device in info.get("DiscoveredDevices") or []),
            rootless="rootless" in security or info.get("Rootless", False),  # Podman's own key
            selinux="selinux" in security,
        )

    @property
    def is_remote(self) -> bool:
        address = urlsplit(self.api.base_url)
        if address.scheme == "http+docker":
            return address.hostname == "ssh"
        return address.hostname not in ("localhost", "127.0.0.1", "::1")

    def image_id(self, name: str) -> str | None:
        try:
            return self.client.images.get(name).id
        except NotFound:
            return None

    def get_image_digest(self, name: str) -> str | None:
        """Return a hash of the image's layers and settings, or None if the image is absent.

        Unlike the id, it is the same in every image store, and after a save and a load:
        https://github.com/moby/moby/issues/48401
        """
        try:
            details = self.client.images.get(name).attrs
        except NotFound:
            return None
        config = details.get("Config") or {}
        settings = [config.get(key) or None for key in _IMAGE_SETTINGS]
        return digest(
            details["RootFS"].get("Layers"), details["Architecture"], *settings, length=64
        )

    def check_pullable(self, name: str) -> None:
        """Ask the registry without a download. Podman's API has no such call."""
        if not self.traits.podman:
            with engine_errors(f"The image {name} cannot be pulled", _PULL_REMEDY):
                self.client.images.get_registry_data(name)

    def pull(self, name: str, task: Task) -> None:
        task.status(f"pulling {name}")
        with engine_errors(f"The image {name} cannot be pulled", _PULL_REMEDY):
            for chunk in self.api.pull(name, stream=True, decode=True):
                raise_if_failed(chunk)
                if chunk.get("status") == "Pull complete":
                    task.detail(f"layer {chunk.get('id')} pulled")


def raise_if_failed(chunk: dict[str, Any]) -> None:
    """In a stream, the engine reports failure in a chunk and not in the HTTP status."""
    if message := (chunk.get("errorDetail") or {}).get("message") or chunk.get("error"):
        raise DockerException(message)


def engine_message(error: Exception) -> str:
    return str(error.explanation if isinstance(error, APIError) else error).strip().rstrip(".")


@contextmanager
def engine_errors(
    failure: str, remedy: str = "Check the engine with `oddout doctor`."
) -> Iterator[None]:
    try:
        yield
    except (DockerException, OSError, SSHException) as error:
        raise CannotRunError(f"{failure}: {engine_message(error)}.", remedy) from None


def _connect() -> docker.DockerClient:
    try:
        # Not `use_ssh_client`, whose socket can be neither polled nor half-closed, as `exec` needs.
        return docker.from_env()
    except DockerException:
        podman = Path(os.environ.get("XDG_RUNTIME_DIR", "/run"), "podman/podman.sock")
        if "DOCKER_HOST" in os.environ or not podman.exists():
            raise
        return docker.DockerClient(f"unix://{podman}")

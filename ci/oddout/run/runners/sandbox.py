"""A locked-down container that is removed whatever happens."""

import contextlib
import io
import os
import socket
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from docker.errors import APIError, NotFound
from docker.models.containers import RUN_CREATE_KWARGS, Container
from docker.types import Mount
from docker.utils.socket import frames_iter

from oddout.run.images.engine import OWNED, Engine
from oddout.run.runners.payload import ROOT, Entries, packed

JOB_LABEL = "oddout.job"
PROCESS_LABEL = "oddout.process"
ALL_STREAMS = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}


def job_label() -> str:
    names = ("GITHUB_RUN_ID", "GITHUB_RUN_ATTEMPT", "RUNNER_NAME")
    return "/".join(os.environ.get(name, "") for name in names).strip("/")


def process_space() -> str:
    """Names the set of processes within which this one's id means something."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()}/{namespace.stat().st_ino if namespace.exists() else 0}"


def owner(engine: Engine) -> tuple[int, int]:
    # Under a rootless engine, the container's root is the caller.
    return (0, 0) if engine.traits.rootless else (os.getuid(), os.getgid())


@contextlib.contextmanager
def sandbox(
    engine: Engine,
    image: str,
    command: Sequence[str],
    options: Mapping[str, Any],
    entries: Entries | None = None,
) -> Iterator[Container]:
    """A created container, with `entries` under ROOT, which is its only writable disk."""
    uid, gid = owner(engine)
    # By name, because an interrupt can come after the engine made it but before it answered.
    name = f"oddout-{uuid.uuid4().hex[:12]}"
    settings = {
        "network_mode": "none",
        **options,
        "name": name,
        "entrypoint": list(command),
        "user": f"{uid}:{gid}",
        "cap_drop": ["ALL"],
        "security_opt": ["no-new-privileges", *options.get("security_opt", [])],
        "read_only": True,
        "tmpfs": {"/tmp": "rw,exec,mode=1777"},
        "shm_size": "8g",  # a ceiling, not an allocation; collectives across GPUs need it
        "mounts": [Mount(ROOT, None), *options.get("mounts", [])],
        "pids_limit": -1,  # as in Docker; Podman's 2,048 threads are too few for 20 GPU workers
        "use_config_proxy": False,  # a proxy's address may hold its password
        "labels": {
            OWNED: "container",
            JOB_LABEL: job_label(),
            PROCESS_LABEL: f"{process_space()}/{os.getpid()}",
        },
    }
    try:
        container = _create(engine, image, settings)
        if entries:
            put(container, ROOT, entries, (uid, gid))
        yield container
    finally:
        remove(engine, name)


def output_of(
    engine: Engine,
    image: str,
    command: Sequence[str],
    options: Mapping[str, Any],
    entries: Entries | None = None,
) -> str:
    with sandbox(engine, image, command, options, entries) as container, start(container) as output:
        return output.read().decode(errors="replace")


def _create(engine: Engine, image: str, settings: dict[str, Any]) -> Container:
    """Like the SDK's `containers.create`, which cannot set annotations."""
    own = {key: value for key, value in settings.items() if key in RUN_CREATE_KWARGS}
    for_host = {key: value for key, value in settings.items() if key not in own}
    annotations = for_host.pop("annotations", None)
    host_config = engine.api.create_host_config(**for_host)
    if annotations:
        host_config["Annotations"] = annotations
    created = engine.api.create_container(image, host_config=host_config, **own)
    return engine.client.containers.get(created["Id"])


def put(container: Container, path: str, entries: Entries, user: tuple[int, int]) -> None:
    with packed(entries, user) as archive:
        container.put_archive(path, archive)


@contextlib.contextmanager
def start(container: Container) -> Iterator[IO[bytes]]:
    """Start it, and give its output. Attaching works with every logging driver."""
    connection: Any = container.attach_socket(params=ALL_STREAMS)
    with contextlib.closing(connection._response):  # closing the socket alone fails over ssh
        container.start()
        frames = frames_iter(connection, tty=False)  # type: ignore[no-untyped-call]
        yield as_stream(chunk for _, chunk in frames)


def remove(engine: Engine, container: str) -> None:
    try:
        engine.api.remove_container(container, v=True, force=True)
    except NotFound:
        pass
    except APIError as error:
        if "already in progress" not in str(error):
            raise


def as_stream(chunks: Iterable[bytes]) -> IO[bytes]:
    return io.BufferedReader(_Chunks(iter(chunks)))


class _Chunks(io.RawIOBase):
    """An iterator of byte strings as a file that can be read."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size

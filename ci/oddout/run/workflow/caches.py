"""Carries a backend's environment and compiled programs between machines that do not last.

The Actions cache holds two folders. The environment is saved only when it changes. Whatever is
restored is found by the hash of its content, so an outdated entry is unused and never wrong.
The programs are the default branch's, and go where a run with a scope reads but cannot write them.
"""

import contextlib
import shutil
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from docker.errors import DockerException
from docker.models.containers import Container
from docker.types import Mount

from oddout.core.digest import digest
from oddout.formats.folder import RUN_RECORD, RunRecord, run_folders
from oddout.run.config import Config
from oddout.run.images.build import fetch_base
from oddout.run.images.engine import OWNED, Engine, engine_errors, raise_if_failed
from oddout.run.progress import Task
from oddout.run.runners.sandbox import sandbox
from oddout.run.runners.venv import with_its_origin
from oddout.run.storage import cache_name, cache_root, compiled_folder
from oddout.run.workflow.planning import MatrixJob

ENVIRONMENT, COMPILED = "environment", "compiled"
_IMAGES, _VOLUME = f"{ENVIRONMENT}/images.tar", f"{COMPILED}/volume.tar"
_MOUNT = "/cache"
_CHUNK = 1 << 20


def key_prefixes(config: Config, job: MatrixJob) -> dict[str, str]:
    # By month, or the base image would never be pulled again.
    month = datetime.now(UTC).strftime("%Y-%m")
    # A slash is in no backend's name, so that one's keys never start like another's.
    return {
        ENVIRONMENT: f"oddout-{ENVIRONMENT}/{job.backend}/{config.runner}/{month}/",
        COMPILED: f"oddout-{COMPILED}/{job.name}/{config.runner}/",
    }


def load(config: Config, job: MatrixJob, folder: Path) -> Iterator[str]:
    """Yields a line for each thing loaded."""
    for part, place in _local_places(config).items():
        if (files := folder / part / "files").is_dir():
            shutil.copytree(files, place, True, copy_function=shutil.move, dirs_exist_ok=True)
            yield f"Loaded {place}."
    if (folder / _IMAGES).is_file() or (folder / _VOLUME).is_file():
        engine = Engine()
        with engine_errors("The caches cannot be loaded"):
            if (folder / _IMAGES).is_file():
                with (folder / _IMAGES).open("rb") as images, _without_timeout(engine):
                    for chunk in engine.api.load_image(images):  # type: ignore[no-untyped-call]
                        raise_if_failed(chunk)
                yield "Loaded the images."
            if (folder / _VOLUME).is_file() and (image := _any_image(engine, config, job)):
                with _at_volume(engine, image, config) as box, (folder / _VOLUME).open("rb") as tar:
                    box.put_archive(_MOUNT, tar)
                yield "Loaded the compiled programs."
    shutil.rmtree(folder, ignore_errors=True)  # a hosted runner's disk is small


def pack(
    config: Config, job: MatrixJob, results: Path, folder: Path, restored: str, run: str
) -> dict[str, str]:
    """The key of each part that is worth saving. `restored` is that of the loaded environment."""
    records = [RunRecord.read(path / RUN_RECORD) for path in run_folders(results)]
    record = next((each for each in records if each.image), None)
    if record is None:  # the run did not get as far as an environment
        return {}
    prefixes = key_prefixes(config, job)
    keys = {COMPILED: prefixes[COMPILED] + run}
    if (
        record.runner != "host"
        and (key := prefixes[ENVIRONMENT] + digest(record.image)) != restored
    ):
        keys[ENVIRONMENT] = key
    for part in keys:
        (folder / part).mkdir(parents=True, exist_ok=True)
    if record.runner == "container":
        engine = Engine()
        with engine_errors("The caches cannot be packed"), _without_timeout(engine):
            if ENVIRONMENT in keys:
                _write(folder / _IMAGES, _export(engine, record.image))
            with _at_volume(engine, record.image, config) as box:
                _write(folder / _VOLUME, box.get_archive(f"{_MOUNT}/.")[0])
        return keys
    places = _local_places(config)
    if ENVIRONMENT in keys:
        for venv in with_its_origin(places[ENVIRONMENT] / record.image.removeprefix("venv ")):
            shutil.copytree(venv, folder / ENVIRONMENT / "files" / venv.name, symlinks=True)
    shutil.copytree(places[COMPILED], folder / COMPILED / "files", symlinks=True)
    return keys


def _local_places(config: Config) -> dict[str, Path]:
    return {ENVIRONMENT: cache_root() / "venvs", COMPILED: compiled_folder(config.root, main=True)}


def _any_image(engine: Engine, config: Config, job: MatrixJob) -> str:
    """One that was just loaded, or else the base, which the run would have to pull anyway."""
    backend = config.backends[job.backend]
    if ours := engine.api.images(quiet=True, filters={"label": OWNED}):
        return str(ours[0])
    return "" if backend.dockerfile else fetch_base(engine, backend, Task(backend.name))


def _at_volume(
    engine: Engine, image: str, config: Config
) -> contextlib.AbstractContextManager[Container]:
    """A container that is never started: an engine gives access to a volume only through one."""
    name = f"oddout-cache-{cache_name(config.root, main=True)}"
    volume = Mount(_MOUNT, name, labels={OWNED: "cache"})
    return sandbox(engine, image, ["true"], {"mounts": [volume]})


def _export(engine: Engine, image: str) -> Iterator[bytes]:
    """With those that it is built on, whose ids are part of its tag. The SDK exports only one."""
    layers = engine.client.images.get(image).attrs["RootFS"]["Layers"]
    names = [
        tag
        for each in engine.client.images.list()
        for own in [each.attrs["RootFS"].get("Layers")]
        if own and own == layers[: len(own)]
        for tag in each.tags
    ]
    url = f"{engine.api.base_url}/v{engine.api.api_version}/images/get"
    with engine.api.get(url, params={"names": names}, stream=True) as response:
        if not response.ok:
            raise DockerException(response.text)
        yield from response.iter_content(_CHUNK)


@contextlib.contextmanager
def _without_timeout(engine: Engine) -> Iterator[None]:
    """The engine is silent while it unpacks an image."""
    api: Any = engine.api
    before, api.timeout = api.timeout, None
    try:
        yield
    finally:
        api.timeout = before


def _write(path: Path, chunks: Iterator[bytes]) -> None:
    with path.open("wb") as file:
        file.writelines(chunks)

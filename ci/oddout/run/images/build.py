"""Builds a backend's image, unless one with the same contents exists."""

import contextlib
import re
import tempfile
import uuid
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from docker.errors import APIError, DockerException
from filelock import FileLock

from oddout.core.errors import CannotRunError
from oddout.core.platforms import platform_named
from oddout.core.text import printable
from oddout.run.config import Backend, Config
from oddout.run.images.engine import OWNED, Engine, engine_errors, engine_message, raise_if_failed
from oddout.run.images.local_base import LOCAL_BASE
from oddout.run.images.recipe import (
    Recipe,
    dockerfile_recipe,
    image_recipes,
    own_recipe,
    recipe_digest,
    write_recipe,
)
from oddout.run.images.sources import proxy_arguments, source_files, without_logins
from oddout.run.progress import Task
from oddout.run.project.workspace import get_project_indexes
from oddout.run.storage import lock_path


def base_name(engine: Engine, backend: Backend) -> str:
    """The image that the backend's own is built on."""
    if chosen := backend.image or backend.base_image:
        return chosen
    platform = platform_named(backend.platform)
    toolkit_image = platform.get_toolkit(backend.toolkit).base_image if backend.toolkit else ""
    usual = toolkit_image or platform.base_image
    needs_only_python = usual == platform_named("cpu").base_image
    if needs_only_python and not engine.image_id(usual) and engine.image_id(LOCAL_BASE):
        return LOCAL_BASE
    return usual


def fetch_base(engine: Engine, backend: Backend, task: Task) -> str:
    name = base_name(engine, backend)
    if not engine.image_id(name):
        engine.pull(name, task)
    return name


@dataclass(frozen=True)
class Image:
    """An image that tests run in."""

    tag: str
    base_digest: str  # of the image that oddout added only Python packages to


def ensure_base(engine: Engine, config: Config, backend: Backend, task: Task) -> str:
    """Return the image that the backend's own is built on, after any pull or build of it."""
    with engine_errors(f"The image of backend {backend.name} cannot be built"):
        if backend.dockerfile:
            return _ensure_own(engine, config, backend, task)
        return fetch_base(engine, backend, task)


def ensure_image(engine: Engine, config: Config, backend: Backend, base: str, task: Task) -> Image:
    """Builds whichever of the backend's images on `base` are out of date."""
    recipes = image_recipes(config, backend)
    with engine_errors(f"The image of backend {backend.name} cannot be built"):
        base_digest = engine.get_image_digest(base) or ""
        tags = _tags(recipes, base_digest)
        if not engine.image_id(tags[-1]):
            sources = source_files(indexes=get_project_indexes(config))
            for tag, parent, (_, recipe) in zip(tags, [base, *tags], recipes, strict=False):
                _ensure(engine, tag, parent, recipe | sources, task)
    return Image(tags[-1], base_digest)


def ensure_builder_image(engine: Engine, image: str, tools: Collection[str], task: Task) -> str:
    """Return the tag of `image` with `tools` added, which are "compiler" and "git"."""
    if not tools:
        return image
    recipe = dockerfile_recipe("compiler") | {"tools.txt": "\n".join(sorted(tools))}
    tag = f"oddout-compiler:{recipe_digest(recipe, image)}"
    _ensure(engine, tag, image, recipe, task)
    return tag


def find_base(engine: Engine, config: Config, backend: Backend) -> str | None:
    """Return what `ensure_base` would, or None if that needs a pull or a build."""
    if backend.dockerfile:
        base = _own_tag(engine, backend, own_recipe(config, backend))
    else:
        base = base_name(engine, backend)
    return base if engine.image_id(base) else None


def built_image(engine: Engine, config: Config, backend: Backend, base: str) -> str | None:
    """The tag of the backend's image on `base`, if it is up to date without a build."""
    tag = _tags(image_recipes(config, backend), engine.get_image_digest(base) or "")[-1]
    return tag if engine.image_id(tag) else None


def _tags(recipes: list[tuple[str, Recipe]], base_digest: str) -> list[str]:
    tags = [base_digest]
    for name, recipe in recipes:
        tags.append(f"{name}:{recipe_digest(recipe, tags[-1])}")
    return tags[1:]


def _ensure(engine: Engine, tag: str, parent: str, recipe: Recipe, task: Task) -> None:
    with FileLock(lock_path(tag)):
        if not engine.image_id(tag):
            task.status(f"building {tag} on {parent}")
            _build(engine, tag, recipe, {"BASE_IMAGE": parent}, task)


def _own_tag(engine: Engine, backend: Backend, recipe: Recipe) -> str:
    parents = [backend.base_image] if backend.base_image else []
    parents += re.findall(r"(?im)^FROM\s+(?:--\S+\s+)*([\w./:@-]+)\s", f"{recipe['Dockerfile']}\n")
    return f"oddout-own:{recipe_digest(recipe, *(_get_digest(engine, name) for name in parents))}"


def _ensure_own(engine: Engine, config: Config, backend: Backend, task: Task) -> str:
    recipe = own_recipe(config, backend)
    arguments = {"BASE_IMAGE": fetch_base(engine, backend, task)} if backend.base_image else {}
    if not engine.image_id(tag := _own_tag(engine, backend, recipe)):
        task.status(f"building {backend.dockerfile}")
        _build(engine, tag, recipe, arguments, task)
        if (pulled := _own_tag(engine, backend, recipe)) != tag:  # the build has pulled a parent
            repository, _, version = pulled.partition(":")
            engine.api.tag(tag, repository, version)
            engine.api.remove_image(tag)
            return pulled
    return tag


def _get_digest(engine: Engine, name: str) -> str | None:
    with contextlib.suppress(APIError):  # a stage's name need not be a valid image name
        return engine.get_image_digest(name)
    return None


def _build(engine: Engine, tag: str, recipe: Recipe, arguments: dict[str, str], task: Task) -> None:
    stage = uuid.uuid4().hex
    if "oddout.stage" in str(recipe["Dockerfile"]):
        arguments = arguments | {"STAGE": stage}
    log: deque[str] = deque(maxlen=40)
    step_container = None
    with tempfile.TemporaryDirectory(prefix="oddout-build-") as context:
        write_recipe(recipe, Path(context))
        try:
            chunks = engine.api.build(
                path=context,
                tag=tag,
                buildargs=proxy_arguments() | arguments,
                labels={OWNED: "image"},
                network_mode="host",  # a proxy or mirror may listen on the loopback address
                rm=True,
                forcerm=True,
                decode=True,
            )
            for line in map(without_logins, _lines(chunks)):
                if running := re.match(r" ---> Running in (\w+)", line):
                    step_container = running[1]
                elif line.strip() and not line.startswith((" --->", "Removing intermediate")):
                    log.append(line)
                    task.detail(line)
        except DockerException as error:
            raise CannotRunError(
                "\n".join([f"Building {tag} failed: {engine_message(error)}", *log]),
                "Correct what the last lines name, then run `oddout build` again.",
            ) from None
        finally:
            _remove_leftovers(engine, step_container, stage)


def _lines(chunks: Iterable[dict[str, Any]]) -> Iterator[str]:
    """The engine cuts the output anywhere, also in the middle of a password."""
    rest = ""
    for chunk in chunks:
        *lines, rest = (rest + (chunk.get("stream") or "\n")).split("\n")
        yield from (printable(line).rstrip() for line in lines)
        raise_if_failed(chunk)


def _remove_leftovers(engine: Engine, step_container: str | None, stage: str) -> None:
    """An interrupted step's container, and the stage that saw the mirror's credentials."""
    if step_container:
        with contextlib.suppress(APIError):  # the engine is usually removing it already
            engine.api.remove_container(step_container, force=True)
        with contextlib.suppress(APIError):
            engine.api.wait(step_container, condition="removed", timeout=5)
    for image in engine.api.images(quiet=True, filters={"label": f"oddout.stage={stage}"}):
        engine.api.remove_image(str(image), force=True)

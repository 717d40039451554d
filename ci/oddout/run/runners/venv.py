"""Runs the suite in a virtual environment made from the image's recipe."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from oddout.core.errors import CannotRunError
from oddout.core.platforms.base import Machine
from oddout.run.images.programs import run_logged
from oddout.run.images.recipe import (
    Recipe,
    environment_recipe,
    jax_recipe,
    own_wheels,
    recipe_digest,
    write_recipe,
)
from oddout.run.images.sources import uv_env
from oddout.run.progress import Task
from oddout.run.project.package import requirements
from oddout.run.runners.process import ProcessRunner
from oddout.run.storage import cache_root, lock_path

_FINISHED = "oddout-finished"
_MADE_FROM = "oddout-made-from"


class VenvRunner(ProcessRunner):
    """Keeps one virtual environment in the cache for each recipe."""

    name = "venv"

    def find_gpus(self) -> None:
        installed_toolkit = None
        if not self._brings_libraries():
            installed_toolkit = self.platform.find_installed_toolkit(self._tests_machine())
        self.use_installed_toolkit(installed_toolkit)
        super().find_gpus()
        backend = self.backend
        if backend.image or backend.dockerfile:
            raise CannotRunError(
                "A virtual environment cannot stand in for this backend's own image.",
                "Use --runner container, or --runner host from inside that image.",
            )
        if self.gpus and not self._brings_libraries():
            self.platform.check_libraries(self._tests_machine(), backend.toolkit, backend.jax)

    def examine(self) -> list[str]:
        venv = self._folder_for(environment_recipe(self.config, self.backend))
        if _is_finished(venv):
            self.venv, self.python = venv, str(venv / "bin/python")
        return super().examine()

    def prepare(self, task: Task) -> None:
        recipe = environment_recipe(self.config, self.backend)
        self.venv = self._folder_for(recipe)
        self.python = str(self.venv / "bin/python")
        self.environment = f"venv {self.venv.name}"
        with FileLock(lock_path(self.venv)):
            if not _is_finished(self.venv):
                task.status(f"making the virtual environment {self.venv}")
                shutil.rmtree(self.venv, ignore_errors=True)
                shared = self._with_only_jax(task)
                # An installer replaces a file and never rewrites it, so hard links are safe.
                shutil.copytree(
                    shared,
                    self.venv,
                    symlinks=True,
                    ignore=shutil.ignore_patterns(_FINISHED),
                    copy_function=os.link,
                )
                (self.venv / _MADE_FROM).write_text(shared.name, encoding="utf-8")
                _install("install.sh", recipe, self.venv, task)

    def _with_only_jax(self, task: Task) -> Path:
        """The environment that each project's starts as a copy of."""
        recipe = jax_recipe(self.config, self.backend)
        shared = self._folder_for(recipe, "jax")
        with FileLock(lock_path(shared)):
            if not _is_finished(shared):
                shutil.rmtree(shared, ignore_errors=True)
                _install("install-jax.sh", recipe, shared, task, _newest_needed_python(task))
        return shared

    def inherited_env(self) -> dict[str, str]:
        env = super().inherited_env()
        # The caller's PYTHONPATH could put another JAX before the pinned one.
        env.pop("PYTHONPATH", None)
        path = f"{self.venv / 'bin'}{os.pathsep}{env.get('PATH', os.defpath)}"
        return env | {"VIRTUAL_ENV": str(self.venv), "PATH": path}

    def test_env(self, import_path: Sequence[str], gpu_ids: Sequence[str]) -> dict[str, str | None]:
        env = super().test_env(import_path, gpu_ids)
        machine = self._tests_machine()
        folders = self.platform.library_folders(machine)
        if folders and not self._brings_libraries():
            path = [machine.environ.get("LD_LIBRARY_PATH", ""), *map(str, folders)]
            env["LD_LIBRARY_PATH"] = ":".join(filter(None, path))
        return env

    def _folder_for(self, recipe: Recipe, kind: str = "") -> Path:
        name = f"{kind or self.backend.platform}-{recipe_digest(recipe, sys.base_prefix)}"
        return cache_root() / "venvs" / name

    def _tests_machine(self) -> Machine:
        return replace(self.machine, environ={**self.machine.environ, **self.backend.env})

    def _brings_libraries(self) -> bool:
        """Whether the backend installs the vendor's libraries, or a plugin that may link others."""
        wheels = [wheel.name for wheel in own_wheels(self.config, self.backend)]
        names = [*requirements(self.config, self.backend), *wheels]
        own = (*self.platform.package_prefixes, f"jax_{self.platform.name}")
        return any(name.lower().startswith(own) for name in names)


def with_its_origin(venv: Path) -> list[Path]:
    """It, and the environment with only JAX that it is a copy of, if that is still there."""
    note = venv / _MADE_FROM
    origins = [venv.with_name(note.read_text(encoding="utf-8"))] if note.exists() else []
    return [venv, *filter(_is_finished, origins)]


def _is_finished(venv: Path) -> bool:
    return (venv / _FINISHED).exists() and (venv / "bin/python").exists()


def _install(script: str, recipe: Recipe, venv: Path, task: Task, *more: str) -> None:
    with tempfile.TemporaryDirectory(prefix="oddout-recipe-") as folder:
        write_recipe(recipe, Path(folder))
        remedy = "Correct what the last lines name: usually a requirement or the network."
        run_logged(["sh", f"{folder}/{script}", folder, str(venv), *more], task, remedy, uv_env())
    (venv / _FINISHED).touch()


def _newest_needed_python(task: Task) -> str:
    """A Python that the locked JAX supports, if uv can find or fetch one."""
    if sys.version_info >= (3, 12):
        return sys.executable
    env = uv_env()

    def uv_python(*arguments: str) -> str:
        command = [env["UV"], "python", *arguments]
        quick = env | {"UV_HTTP_RETRIES": "0"}
        return subprocess.run(command, env=quick, capture_output=True, text=True).stdout.strip()

    find = ("find", "--no-project", "--system", ">=3.12,<3.15")
    if not (python := uv_python(*find)):
        uv_python("install", "--no-bin", "3.13")
        python = uv_python(*find)
    if not python:
        task.status("no Python 3.12 or later can be had, so JAX is the last release for 3.11")
    return python or sys.executable

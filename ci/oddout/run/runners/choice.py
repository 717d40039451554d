"""From a runner's name to a runner that is ready, `auto` included."""

import importlib
import logging
import os
from functools import partial
from typing import get_args

from oddout.analysis.toml_files import suggestion
from oddout.core.errors import CannotRunError, NoGpuError, UsageError
from oddout.core.platforms.base import Machine
from oddout.run.access import check_settings
from oddout.run.config import Backend, Config, RunnerName
from oddout.run.progress import Task
from oddout.run.runners.base import Runner

_log = logging.getLogger(__name__)


def runner_name(asked: str | None, config: Config) -> str:
    name = asked or os.environ.get("ODDOUT_RUNNER") or config.runner
    if name not in get_args(RunnerName):
        raise UsageError(f"There is no runner {name!r}.", suggestion(name, get_args(RunnerName)))
    return name


def open_runner(name: str, config: Config, backend: Backend, machine: Machine) -> Runner:
    """A runner that has found its GPUs, or a CannotRunError."""
    check_settings(config)
    may_use_venv = name == "auto" and not (backend.image or backend.dockerfile)
    fallback = partial(_venv_instead, config, backend, machine) if may_use_venv else None
    try:
        runner = new_runner("container" if name == "auto" else name, config, backend, machine)
    except CannotRunError as no_engine:
        if not fallback:
            raise
        return fallback(no_engine)
    runner.fallback = fallback
    runner.find_gpus()
    runner.check_access()
    return runner


def prepared(runner: Runner, task: Task) -> Runner:
    """The runner with its environment up to date; for `auto`, perhaps a venv after all."""
    if runner.fallback:
        try:
            runner.fetch_base(task)
        except CannotRunError as no_base_image:
            runner = runner.fallback(no_base_image)
    for note in runner.notes:
        task.status(note)
    runner.prepare(task)
    _log.debug("%s: the %s runner, in %s", task.name, runner.name, runner.environment)
    return runner


def _venv_instead(
    config: Config, backend: Backend, machine: Machine, why: CannotRunError
) -> Runner:
    runner = new_runner("venv", config, backend, machine)
    runner.note = f"using a virtual environment, not a container. {why.cause}"
    _log.debug("%s: %s", backend.name, runner.note)
    try:
        runner.find_gpus()
    except NoGpuError:
        raise
    except CannotRunError as error:
        raise CannotRunError(f"{why.cause} {error.cause}", error.remedy) from None
    runner.check_access()
    return runner


def new_runner(name: str, config: Config, backend: Backend, machine: Machine) -> Runner:
    # Imported on demand, so that only the runner in use pays for its client library.
    module = importlib.import_module(f"oddout.run.runners.{name}")
    runner: Runner = getattr(module, f"{name.title()}Runner")(config, backend, machine)
    return runner

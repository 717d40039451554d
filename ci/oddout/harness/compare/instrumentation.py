"""Runs at the start of every Python process of the command, and passes itself on to children."""

import contextlib
import ctypes
import dataclasses
import functools
import json
import mmap
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from oddout.harness.compare.reports import TASK_VARIABLE, WatchTask
from oddout.harness.worker.preload import JaxImport

_STARTUP_DIRECTORY = str(Path(__file__).with_name("startup"))
_POPEN_ENV_INDEX = 10  # among the positional arguments of Popen
_watches_children = ContextVar("watches_children", default=True)


def add_instrumentation(environ: Mapping[Any, Any], task: WatchTask) -> dict[str, str]:
    """Return `environ` with the variables that make Python call `instrument_process`."""
    env = {os.fsdecode(name): os.fsdecode(value) for name, value in environ.items()}
    entries = env["PYTHONPATH"].split(os.pathsep) if env.get("PYTHONPATH") else []
    entries = [_STARTUP_DIRECTORY, *(entry for entry in entries if entry != _STARTUP_DIRECTORY)]
    return env | {"PYTHONPATH": os.pathsep.join(entries), TASK_VARIABLE: task.to_json()}


def instrument_process() -> None:
    """Watch the calls of JAX once it is imported."""
    if TASK_VARIABLE not in os.environ:
        return
    task = WatchTask(**json.loads(os.environ[TASK_VARIABLE]))
    if task.is_watching:
        from oddout.harness.compare.watched import watch_calls

        _instrument_subprocesses(task)
        start = functools.partial(watch_calls, task, exempt_subprocesses)
        if "jax" in sys.modules:  # imported by a .pth file
            start()
        else:
            sys.meta_path.insert(0, JaxImport(None, start, lambda: None))
    with task.marker_path.open("rb") as marker:
        mapping = mmap.mmap(marker.fileno(), 0, access=mmap.ACCESS_READ)
    # It must outlive Python's shutdown, during which jaxlib is still loaded.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(mapping))


@contextlib.contextmanager
def exempt_subprocesses() -> Iterator[None]:
    """Processes that this thread starts meanwhile are oddout's own, and are not watched."""
    token = _watches_children.set(False)
    try:
        yield
    finally:
        _watches_children.reset(token)


def _instrument_subprocesses(task: WatchTask) -> None:
    """Keep the instrumentation in a child that is given its own environment."""
    initialize = subprocess.Popen.__init__

    @functools.wraps(initialize)
    def initialize_instrumented(process: Any, *args: Any, **kwargs: Any) -> None:
        if len(args) <= _POPEN_ENV_INDEX:
            environ = os.environ if kwargs.get("env") is None else kwargs["env"]
            child_task = dataclasses.replace(task, is_watching=_watches_children.get())
            kwargs["env"] = add_instrumentation(environ, child_task)
        initialize(process, *args, **kwargs)

    setattr(subprocess.Popen, "__init__", initialize_instrumented)  # noqa: B010

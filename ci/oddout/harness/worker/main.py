"""A forked process becomes a pytest-xdist worker."""

import functools
import gc
import json
import os
import resource
import sys
from pathlib import Path

from oddout.compat import execnet_internals
from oddout.harness import processes
from oddout.harness.worker import compile_cache, plugin
from oddout.harness.worker.capture import Capture
from oddout.harness.worker.locating import LocatingPlugin, LocatingTask, note_programs
from oddout.harness.worker.preload import JaxImport, Preloaded, import_variables
from oddout.harness.worker.program_store import ProgramStore
from oddout.harness.worker_settings import JAX_IMPORTED, STALE, WorkerSettings


def serve(folder: Path, connection: int, preloaded: Preloaded | None) -> int:
    """Returns pytest's exit status."""
    settings = WorkerSettings.take(folder)
    os.environ.clear()
    os.environ.update(settings.environ)
    os.set_inheritable(connection, False)
    worker = plugin.WORKER = plugin.WorkerState(settings, Capture(folder))
    if settings.locate:
        worker.locating = LocatingPlugin(LocatingTask(**settings.locate))
    sys.argv[:] = ["-c"]  # as in xdist's own workers
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would land in the project
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()  # as in a new process, and not the same in every fork

    def give_up() -> None:
        (folder / STALE).write_text(json.dumps(import_variables()))
        os._exit(1)

    set_up = functools.partial(_set_up_jax, worker, folder)
    sys.meta_path.insert(0, JaxImport(preloaded, set_up, give_up))
    execnet_internals.serve(connection)
    if not settings.exits_fully:
        processes.leave(worker.status)
    gc.freeze()  # pytest has collected the garbage, and Python's shutdown need not again
    return worker.status


def _set_up_jax(worker: plugin.WorkerState, folder: Path) -> None:
    settings = worker.settings
    (folder.parent / JAX_IMPORTED).touch()
    if worker.locating:
        worker.locating.jax_imported()
    if settings.program_note:
        note_programs(Path(settings.program_note))
    if settings.programs:
        main = Path(settings.main_programs) if settings.main_programs else None
        store = ProgramStore(Path(settings.programs), settings.timeout / 4, main)
        compile_cache.install(store)

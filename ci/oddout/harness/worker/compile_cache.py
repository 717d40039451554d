"""The compilation cache, which sits around JAX's call to the compiler.

JAX's own cache can leave a torn entry for good, reports that with a warning, and changes state
that JaxTestCase checks. This one uses JAX's key but none of its settings. Whatever goes wrong
here, the program is simply compiled.
"""

import contextlib
import functools
import os
import sys
from pathlib import Path
from typing import Any

from oddout.compat.jax_internals import Compilation, intercept_compilation
from oddout.core.digest import digest
from oddout.harness.device_warnings import device_warning
from oddout.harness.output import read_ends
from oddout.harness.worker.program_store import ProgramStore

__tracebackhide__ = True  # pytest leaves this module's frames out of a test's traceback
_FORMAT = 2  # of an entry: the device's warning, a zero byte, and the program


def install(store: ProgramStore) -> None:
    """Call once JAX is imported."""
    with contextlib.suppress(OSError):
        store.folder.mkdir(parents=True, exist_ok=True)
        intercept_compilation(functools.partial(_compile_or_load, store))


def _compile_or_load(store: ProgramStore, compilation: Compilation) -> Any:
    key = None
    with contextlib.suppress(Exception):
        key = _key(compilation)
    if key is None:
        return compilation.run()
    if (executable := _load(store.get(key), compilation)) is not None:
        return executable
    with store.lock(key):
        executable = _load(store.get(key), compilation)  # another worker may just have stored it
        if executable is None:
            printed = os.fstat(2).st_size  # in a worker, standard error is a file
            executable = _compile(compilation, store.folder / "autotune")
            with contextlib.suppress(Exception):
                store.put(key, _warning_since(printed) + b"\0" + executable.serialize())
    return executable


def _key(compilation: Compilation) -> str | None:
    """None for a program that a stored one could not stand in for."""
    # JAX's key leaves these out for GPUs.
    devices = [device.id for device in compilation.executable_devices]
    if (
        compilation.host_callbacks  # they are Python objects of this process, as is a partitioner
        or (len(devices) > 1 and "CustomSPMDPartitioning" in str(compilation.computation))
        or sys.modules["jax"].config.jax_compilation_cache_dir  # the suite has a cache of its own
        or "xla_dump" in os.environ.get("XLA_FLAGS", "")
    ):
        return None
    return digest(_FORMAT, compilation.cache_key, devices, length=40)


def _load(entry: bytes | None, compilation: Compilation) -> Any:
    with contextlib.suppress(Exception):
        if entry:
            warning, _, program = entry.partition(b"\0")
            executable = compilation.load(program)
            os.write(2, warning)  # as compiling it would have
            return executable
    return None


def _compile(compilation: Compilation, autotune_cache: Path) -> Any:
    if compilation.backend.platform == "gpu":
        with contextlib.suppress(Exception):  # a program's own error comes again below
            return compilation.with_autotune_cache(autotune_cache).run()
    return compilation.run()


def _warning_since(position: int) -> bytes:
    if os.fstat(2).st_size <= position:
        return b""
    warning = device_warning(read_ends(Path("/dev/fd/2"), position))
    return f"[when this program was compiled] {warning}\n".encode() if warning else b""

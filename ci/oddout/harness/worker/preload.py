"""Imports JAX once for all workers, without the suite being able to tell.

The modules are hidden until the suite imports JAX itself. If by then it has set a variable that
is read on import, as in `os.environ["JAX_ENABLE_X64"] = "1"`, they would be wrong, and the
worker is given up instead.
"""

import contextlib
import importlib
import importlib.abc
import importlib.util
import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from oddout.core.platforms import platform_named, platform_names

_READ_ON_IMPORT = ("JAX_", "TF_", "NPY_", "SCIPY_", "OMP_", "OPENBLAS_", "MKL_")
_GPU_FILES = tuple(file for name in platform_names() for file in platform_named(name).device_files)


class Preloaded(NamedTuple):
    """JAX's modules, and the variables that were set when they were imported."""

    modules: dict[str, ModuleType]
    variables: dict[str, str]


def import_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith(_READ_ON_IMPORT)}


def with_import_variables(environ: dict[str, str], variables: dict[str, str]) -> dict[str, str]:
    others = {
        name: value for name, value in environ.items() if not name.startswith(_READ_ON_IMPORT)
    }
    return others | variables


def preload_jax() -> Preloaded | None:
    """Raises if the import fails, or leaves this process unfit to be forked."""
    if importlib.util.find_spec("jax") is None:
        return None
    variables = import_variables()
    importlib.import_module("jax")
    if len(list(Path("/proc/self/task").glob("*"))) > 1:
        raise RuntimeError("importing JAX started threads")
    for descriptor in Path("/proc/self/fd").glob("*"):
        with contextlib.suppress(OSError):
            if str(descriptor.readlink()).startswith(_GPU_FILES):
                raise RuntimeError("importing JAX opened the GPU")
    names = [name for name in sys.modules if name.partition(".")[0] == "jax"]
    return Preloaded({name: sys.modules.pop(name) for name in names}, variables)


class JaxImport(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Handles the first `import jax`. Calls `imported` after it, or `stale` if it cannot serve."""

    def __init__(
        self, preloaded: Preloaded | None, imported: Callable[[], None], stale: Callable[[], None]
    ) -> None:
        self._preloaded, self._imported, self._stale = preloaded, imported, stale
        self._active = True

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "jax" or not self._active:
            return None
        self._active = False
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._active = True
        if spec:
            spec.loader = self
        return spec

    def exec_module(self, module: ModuleType) -> None:
        self._active = False
        if self._preloaded:
            modules, variables = self._preloaded
            if variables != import_variables() or modules["jax"].__file__ != module.__file__:
                self._stale()
            sys.modules.update(modules)
        else:
            del sys.modules["jax"]
            importlib.import_module("jax")
        self._imported()

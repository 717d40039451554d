"""The private parts of JAX that the harness needs. Nothing here imports JAX."""

import copy
import functools
import inspect
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from types import FrameType
from typing import Any, Self

from oddout.compat.checks import turn_off

__tracebackhide__ = True  # pytest leaves this module's frames out of a test's traceback
MODULES = "jax._src."  # where the frames of its test helpers are
BACKENDS_MODULE = "jax._src.xla_bridge"  # also the logger that says why a plugin did not load
_latest = threading.local()  # `loaded`: the program just deserialized, and its Compilation


def has_started() -> bool:
    """Return whether JAX has started its backends. Its public API would start them.

    If that cannot be determined, assume that it has. Callers then use JAX in this process, and
    do not fork it, which is always safe but fixes the number of CPU devices before any fixture.
    """
    if not sys.modules.get("jax"):
        return False
    module = sys.modules.get(BACKENDS_MODULE)
    is_initialized = getattr(module, "backends_are_initialized", None)
    if is_initialized is None:
        turn_off("Leaving JAX's backends uninitialized until a test uses them", "JAX")
        return True
    return bool(is_initialized())


def is_in_host_callback() -> bool:
    """Return whether this thread is running a callback of a compiled program."""
    frame: FrameType | None = sys._getframe()
    while frame:
        module = frame.f_globals.get("__name__")
        if module == "jax._src.callback" and frame.f_code.co_name == "_wrapped_callback":
            return True
        frame = frame.f_back
    return False


@dataclass(frozen=True)
class Compilation:
    """One call of JAX's compiler. The fields after the first are its arguments, by JAX's names."""

    compiler: Callable[..., Any]
    backend: Any
    computation: Any
    executable_devices: Any
    compile_options: Any
    host_callbacks: Any
    module_name: str
    cache_key: str

    def run(self) -> Any:
        return self.compiler(**{name: getattr(self, name) for name in _ARGUMENTS})

    def load(self, program: bytes) -> Any:
        """Use a serialized executable in place of compiling."""
        executable = self.backend.deserialize_executable(
            program,
            executable_devices=self.executable_devices,
            compile_options=self.compile_options,
        )
        _latest.loaded = executable, self
        return executable

    def with_autotune_cache(self, folder: Path) -> Self:
        """Let XLA keep its timings of GPU kernels, as it does beside JAX's own cache."""
        options = copy.deepcopy(self.compile_options)
        debug = options.executable_build_options.debug_options
        if not debug.xla_gpu_per_fusion_autotune_cache_dir:
            folder.mkdir(exist_ok=True)
            modes = sys.modules["jax._src.lib"].xla_client.AutotuneCacheMode
            debug.xla_gpu_experimental_autotune_cache_mode = modes.UPDATE
            debug.xla_gpu_per_fusion_autotune_cache_dir = str(folder)
        return replace(self, compile_options=options)


_ARGUMENTS = {field.name for field in fields(Compilation)[1:]}


def intercept_compilation(compile_or_load: Callable[[Compilation], Any]) -> None:
    """Call once JAX is imported. `compile_or_load` gets each program that JAX's own cache lacks."""
    try:
        module: Any = sys.modules["jax._src.compiler"]
        compiler, pxla = module._compile_and_write_cache, sys.modules["jax._src.interpreters.pxla"]
        signature = inspect.signature(compiler)
        compile_computation = pxla.MeshComputation.compile
        is_known = hasattr(pxla.MeshExecutable, "xla_extension_executable")
    except (KeyError, AttributeError):
        is_known = False
    if not is_known or set(signature.parameters) != _ARGUMENTS:
        turn_off("The compilation cache", "JAX")
        return

    @functools.wraps(compiler)
    def intercepted(*arguments: Any, **named: Any) -> Any:
        bound = signature.bind(*arguments, **named)
        bound.apply_defaults()
        return compile_or_load(Compilation(compiler, **bound.arguments))

    @functools.wraps(compile_computation)
    def fresh_when_inspected(*arguments: Any, **named: Any) -> Any:
        """A stored program has the source names of whichever test compiled it first.

        So `as_text()`, `cost_analysis()` and their like get one that is compiled when they ask.
        """
        compiled = compile_computation(*arguments, **named)
        loaded, compilation = vars(_latest).pop("loaded", (None, None))
        if compilation and loaded is getattr(compiled, "xla_executable", None):
            compiled.xla_extension_executable = functools.cache(compilation.run)
        return compiled

    pxla.MeshComputation.compile = fresh_when_inspected
    module._compile_and_write_cache = intercepted

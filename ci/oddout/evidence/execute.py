"""Runs a bundle's StableHLO on the local device. No Python from the bundle is ever run."""

import re
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend.backend import get_compile_options
from jax.interpreters import mlir

from oddout.core.errors import CannotRunError
from oddout.core.text import shorten
from oddout.evidence.arrays import Array
from oddout.formats import bundle
from oddout.testing import current_platform

MAX_WORKING_BYTES = 2 << 30
# Any other custom call, such as a Python callback, could be handed a raw address.
_ARITHMETIC_CALL = re.compile(
    r"(lapack|cpu_csr|cu|hip)\w*_ffi|(cu|hip)(sparse|solver|blas)_\w+|mhlo\.\w+|Sharding|ApproxTopK"
)
_HOST_OPERATION = re.compile(r"\w+\.(infeed|outfeed|send|recv)")


def execute(folder: Path, record: bundle.Record, inputs: list[Array]) -> tuple[list[Array], str]:
    """The outputs, and a line that says what ran where."""
    is_native = current_platform() == record.environment.get("platform")
    is_native &= (folder / bundle.PROGRAM).exists()
    is_portable = (folder / bundle.PORTABLE_PROGRAM).exists() and not is_native
    path = folder / (bundle.PORTABLE_PROGRAM if is_portable else bundle.PROGRAM)
    text = bundle.read_text(path)
    # A program lowered for the CPU may call LAPACK, which no GPU has.
    needs_cpu = is_portable or (not is_native and "custom_call" in text)
    device = jax.devices("cpu" if needs_cpu else None)[0]
    try:
        _check_operations(text, path)
        with jax.enable_x64(True):  # the inputs already have the program's types
            outputs = [np.asarray(output) for output in run_stablehlo(text, inputs, device)]
    except (jax.errors.JaxRuntimeError, mlir.ir.MLIRError) as error:
        recorded = record.environment.get("jax", jax.__version__)
        raise CannotRunError(
            f"jax {jax.__version__} cannot run {path}: {shorten(str(error), 600)}",
            f"It was recorded under jax {recorded}: install that release."
            if recorded != jax.__version__
            else "The file may be damaged: download the results again.",
        ) from None
    compiled = ", compiled whole where the test ran it eagerly" * (record.mode == "eager")
    return outputs, f"{device.device_kind}, jax {jax.__version__}: {path.name}{compiled}"


def _check_operations(text: str, path: Path) -> None:
    refused = set()

    def visit(operation: Any) -> Any:
        if "call_target_name" in operation.attributes:
            target = str(operation.attributes["call_target_name"]).strip('"')
            if not _ARITHMETIC_CALL.fullmatch(target):
                refused.add(target)
        elif _HOST_OPERATION.fullmatch(operation.name):
            refused.add(operation.name)
        return mlir.ir.WalkResult.ADVANCE

    with mlir.make_ir_context():
        mlir.ir.Module.parse(text).operation.walk(visit)
    if refused:
        raise CannotRunError(
            f"{path} calls {', '.join(sorted(refused))}, which is more than arithmetic.",
            "oddout does not run such a program from a bundle. Run the test itself instead.",
        )


def run_stablehlo(text: str, inputs: list[Array], device: Any) -> Any:
    """Compile the module `text` for `device`, and return its outputs for `inputs`."""
    # jaxlib loads LAPACK when it first lowers a call of it, and crashes on one that it did not.
    square = np.eye(2, dtype="float32")
    jax.jit(jax.numpy.linalg.cholesky).trace(square).lower(lowering_platforms=("cpu",))
    program = device.client.compile_and_load(text, [device], get_compile_options(1, 1))
    memory = program.get_compiled_memory_stats()
    if (needed := memory.temp_size_in_bytes + memory.output_size_in_bytes) > MAX_WORKING_BYTES:
        raise CannotRunError(
            f"The program needs {needed:,} bytes, and replay allows {MAX_WORKING_BYTES:,}.",
            "Replay a smaller case, or run the test itself.",
        )
    return program.execute([jax.device_put(each, device) for each in inputs])

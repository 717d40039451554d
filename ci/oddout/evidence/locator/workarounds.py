"""Looks for one setting under which a faulty computation comes out right."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import jax

from oddout.evidence.locator.computation import JUDGE_OPTIONS, Computation
from oddout.evidence.locator.fresh_process import run_in_fresh_processes
from oddout.evidence.locator.grading import Level, grade, grade_of
from oddout.evidence.locator.interpreter import Side
from oddout.testing import current_platform

PRECISION = "JAX_DEFAULT_MATMUL_PRECISION=highest"
Option = tuple[str, Any]
# Newer releases also call this xla_config_assigner_backends. A value such as "-cudnn" removes one.
_AUTOTUNE_BACKENDS = "xla_gpu_experimental_autotune_backends"
_VENDOR_OPTIONS: dict[str, list[Option]] = {
    "cuda": [(_AUTOTUNE_BACKENDS, "-cudnn"), (_AUTOTUNE_BACKENDS, "-cublaslt,-cublaslt_fission")],
    "rocm": [(_AUTOTUNE_BACKENDS, "-hipblaslt,-hipblaslt_fission")],
}
_PASSES = ("algsimp", "simplify-fp-conversions", "cse", "constant_folding", "priority-fusion")
_PASS_OPTIONS: list[Option] = [("xla_disable_hlo_passes", name) for name in _PASSES]


def workarounds(computations: Sequence[Computation], level: Level) -> Iterator[str]:
    """Yield assignments of a variable that correct all `computations`, which have this `level`.

    The caller should confirm one with the reproducer.
    """
    max_level = Level.SAME if level == Level.ROUNDING else Level.ROUNDING

    def is_corrected(side: Side, *options: Option) -> bool:
        try:
            return all(grade_of(each, side, options).level <= max_level for each in computations)
        except jax.errors.JaxRuntimeError:  # as for an option that this jaxlib does not know
            return False

    has_product = any("precision" in step.params for step in computations[0].steps)
    if has_product and is_corrected(Side.DEVICE_PRECISE):
        yield PRECISION
    if (platform := current_platform()) != "cpu":
        yield from try_in_fresh_processes(computations, get_gpu_options(platform), max_level)
        return
    for option in [*JUDGE_OPTIONS.items(), *_PASS_OPTIONS]:
        if is_corrected(Side.DEVICE, option):
            yield _format_assignment(option)


def get_gpu_options(platform: str) -> list[Option]:
    """Return the options to try on `platform`, from the narrowest change to the widest."""
    return [
        ("xla_gpu_enable_triton_gemm", False),
        (_AUTOTUNE_BACKENDS, "-block_level_emitter"),
        *_VENDOR_OPTIONS.get(platform, []),
        ("xla_gpu_enable_command_buffer", ""),
        ("xla_gpu_autotune_level", 0),
        ("xla_gpu_deterministic_ops", True),
        ("xla_gpu_experimental_disable_binary_libraries", True),
        *_PASS_OPTIONS,
    ]


def try_in_fresh_processes(
    computations: Sequence[Computation], options: Sequence[Option], max_level: Level
) -> Iterator[str]:
    """Yield an assignment for each option under which no computation exceeds `max_level`.

    XLA's autotuner caches its choice of kernel for the whole process, under a key without the
    flags, so another compilation in this process would reuse the faulty kernel. A process also
    aborts on an unknown flag, and may do so if a required pass is disabled.
    """
    assignments = [_format_assignment(option) for option in options]
    environments = [with_workaround(assignment) for assignment in assignments]
    all_results = run_in_fresh_processes(computations, environments)
    for assignment, results in zip(assignments, all_results, strict=True):
        if results is not None and all(
            grade(computation, actual, computation.judged(actual)).level <= max_level
            for computation, actual in zip(computations, results, strict=True)
        ):
            yield assignment


def _format_assignment(option: Option) -> str:
    return f"XLA_FLAGS={as_flag(*option)}"


def as_flag(name: str, value: Any) -> str:
    return f"--{name}={str(value).lower()}"


def with_workaround(assignment: str) -> dict[str, str]:
    """This process's variables with the assignment. A flag is added to those that are there."""
    name, _, value = assignment.partition("=")
    if name == "XLA_FLAGS":
        flag = value.partition("=")[0]
        others = [
            each for each in os.environ.get(name, "").split() if each.partition("=")[0] != flag
        ]
        value = " ".join([*others, value])
    # Nor may a kernel come from the autotuner's cache on disk, which JAX keeps beside its own.
    return os.environ | {name: value, "JAX_ENABLE_COMPILATION_CACHE": "false"}

"""Tests that the hooks of `jax_hooks` observe calls correctly under the installed JAX.

A release can change what its private functions receive without changing their signatures.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax

from oddout.compat import jax_internals, jaxprs


def check_hooks(device: Any, set_watcher: Callable[[Callable[..., Any]], None]) -> None:
    """Run three small programs on `device`, and raise if one is observed incorrectly.

    `set_watcher` installs a `jax_hooks.Watcher` for the calls of this thread.
    """
    calls: list[tuple[Any, Sequence[Any], Any]] = []

    def record_call(program: Any, inputs: Sequence[Any], run: Callable[[], Any]) -> Any:
        outputs = run()
        calls.append((program.jaxpr, inputs, outputs))
        return outputs

    set_watcher(record_call)
    with jax.disable_jit(False), jax.transfer_guard("allow"):
        arguments = [jax.device_put(np.int32(value), device) for value in (2, 30, 5, 7, 11)]
        jitted = jax.jit(lambda _first, left, _middle, right, _last: lax.sub(left, right))
        compiled = jitted.lower(*arguments).compile()
        callers: dict[str, Callable[[], Any]] = {
            "jitted": lambda: jitted(*arguments),
            "ahead-of-time": lambda: compiled(*arguments),
            "eager": lambda: lax.sub(arguments[1], arguments[3]),
        }
        for kind, call in callers.items():
            for _ in range(2):  # a repeated call could take JAX's C++ path
                calls.clear()
                call()
                if len(calls) != 1:
                    raise LookupError(f"one {kind} call was observed {len(calls)} times")
                if _read_subtraction(*calls[0]) != (30, 7, 23):
                    raise LookupError(f"the recorded arrays of one {kind} call are incorrect")
        _check_callback_detection(arguments[0])


def _read_subtraction(
    jaxpr: Any, inputs: Sequence[Any], outputs: Sequence[Any]
) -> tuple[int, ...] | None:
    """Return the operands and the result of the only equation of `jaxpr`, as they were recorded."""
    if jaxpr is None:
        return None
    body = jaxprs.body_of(jaxpr)
    if len(body.parameters) != len(inputs) or len(body.equations) != 1:
        return None
    values = dict(zip(body.parameters, inputs, strict=True))
    operands = [values[variable] for variable in body.equations[0].invars]
    return tuple(int(np.asarray(array)) for array in (*operands, *outputs))


def _check_callback_detection(argument: Any) -> None:
    def report_detection(_: Any) -> Any:
        return np.int32(jax_internals.is_in_host_callback())

    result_type = jax.ShapeDtypeStruct((), np.int32)
    is_detected = jax.jit(lambda x: jax.pure_callback(report_detection, result_type, x))(argument)
    if not np.asarray(is_detected):
        raise LookupError("a host callback was not recognized as one")

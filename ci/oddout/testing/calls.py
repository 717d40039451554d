"""Call a JAX function in the ways that expose a backend's faults."""

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from oddout.core.comparison import Comparison, Mode
from oddout.core.errors import UsageError
from oddout.testing import layouts
from oddout.testing.comparison import Mismatch, compare
from oddout.testing.dtypes import NEED_X64, Array
from oddout.testing.tolerances import current_platform, platforms

_KEPT_PROGRAMS = 128
_DIRTY_BUFFERS = 4
_DIRTY_BYTES = 2**24
_programs: OrderedDict[str, Any] = OrderedDict()


def describe_call(
    function: Callable[..., Any],
    inputs: Sequence[Any],
    x64: bool | None,
    config: Mapping[str, Any] | None,
) -> Comparison:
    """A Comparison that has its call but no values yet."""
    arrays = tuple(_as_input(value) for value in inputs)
    if x64 is None:
        x64 = any(array.dtype.name in NEED_X64 for array in arrays)
    nothing = np.empty(0)
    return Comparison(
        nothing, nothing, function=function, inputs=arrays, x64=x64, config=config or {}
    )


def each_result(
    call: Comparison, modes: Sequence[Mode], calls: Mapping[str, str] | None
) -> Iterator[tuple[Comparison, list[Array]]]:
    """Each distinct list of flattened outputs that the call gives, with the mode that gave it.

    The compiled program runs twice, on memory that was full of NaN, and must spare its inputs.
    """
    __tracebackhide__ = True
    if not modes or not set(modes) <= {"eager", "jit"}:
        raise UsageError(f"Cannot run in the modes {modes!r}.", "List 'eager', 'jit' or both.")
    if calls and ("jit" not in modes or not set(calls) <= set(platforms())):
        raise UsageError(
            f"Cannot check the calls {calls!r} in the modes {modes!r}.",
            f"Include 'jit', and name platforms from {', '.join(platforms())}.",
        )
    function = call.function
    assert function is not None
    previous = None
    for mode in modes:
        call = replace(call, mode=mode, dirty=mode == "jit")
        with with_options(call):
            # Copies, since the CPU backend may share memory with the array that it is given.
            arguments = jax.device_put([value.copy() for value in call.inputs])
            if mode == "jit":
                program, sizes = _compile(function, arguments, calls)
                results = [_run(program, arguments, sizes) for _ in range(2)]
            else:
                results = [_run(function, arguments, [])]
            _require_unchanged(call, arguments)
        for outputs in results:
            if previous is None or not all(map(_identical, outputs, previous)):
                yield call, outputs
            previous = outputs


def _as_input(value: Any) -> Array:
    if layouts.is_sparse(value) or isinstance(value, dict | tuple | str) or callable(value):
        raise UsageError(
            f"An input is a {type(value).__name__}, but inputs must be arrays or numbers.",
            "Pass its arrays one by one, and build it inside the function.",
        )
    array = layouts.read(value).values
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        return array
    return array.astype(jax.dtypes.canonicalize_dtype(array.dtype))


@contextmanager
def with_options(call: Comparison) -> Iterator[None]:
    """Set the call's JAX options and its 64-bit mode."""
    with ExitStack() as undo:
        for name, value in {**call.config, "jax_enable_x64": call.x64}.items():
            if name == "jax_enable_x64":
                undo.enter_context(jax.enable_x64(value))
                continue
            if not hasattr(jax.config, name):
                raise UsageError(f"JAX has no option {name!r}.", "Use a name from `jax.config`.")
            undo.callback(jax.config.update, name, getattr(jax.config, name))
            jax.config.update(name, value)
        yield


def _compile(
    function: Callable[..., Any], arguments: list[jax.Array], calls: Mapping[str, str] | None
) -> tuple[Callable[..., Any], list[int]]:
    """Compile once per lowered program, however many closures of however many tests lead to it."""
    __tracebackhide__ = True

    def checked(*values: jax.Array) -> list[jax.Array]:
        return _leaves(function(*values))

    lowered = jax.jit(checked, keep_unused=True).lower(*arguments)
    text = lowered.as_text()
    library = (calls or {}).get(current_platform())
    if library is not None and f"@{library}" not in text:
        raise AssertionError(f"The lowered program does not call {library}: JAX fell back")
    # The text does not say which Python function a callback runs, or what a hoisted constant is.
    shareable = "callback" not in text and "jax.const" not in text
    program = (shareable and _programs.pop(text, None)) or lowered.compile()
    if shareable:
        _programs[text] = program
        if len(_programs) > _KEPT_PROGRAMS:
            _programs.popitem(last=False)
    return program, [out.size * out.dtype.itemsize for out in lowered.out_info]


def _run(function: Callable[..., Any], arguments: list[jax.Array], sizes: list[int]) -> list[Array]:
    # Best effort: allocators reuse what was just freed, and all-ones bytes are NaN in every float.
    dirty = [size for size in sizes * _DIRTY_BUFFERS if 0 < size <= _DIRTY_BYTES]
    for buffer in jax.device_put([np.full(size, 0xFF, np.uint8) for size in dirty]):
        buffer.block_until_ready().delete()
    return [np.array(output) for output in _leaves(function(*arguments))]


def _leaves(result: Any) -> list[jax.Array]:
    leaves = jax.tree.leaves(result, is_leaf=layouts.is_sparse)
    if any(map(layouts.is_sparse, leaves)):
        raise UsageError(
            "The function returned a sparse matrix, but outputs must be arrays.",
            "Return its `todense()` or its members, or compare it with `assert_close`.",
        )
    return leaves


def _require_unchanged(call: Comparison, arguments: list[jax.Array]) -> None:
    __tracebackhide__ = True
    for position, (before, argument) in enumerate(zip(call.inputs, arguments, strict=True)):
        member = f"input {position} after the call ({call.mode})"
        if argument.is_deleted():
            raise Mismatch(f"The buffer of {member} is deleted", replace(call, member=member))
        after = np.asarray(argument)
        before = before.astype(after.dtype, copy=False)
        if not _identical(after, before):
            compare(replace(call, actual=after.copy(), expected=before, member=member))


def _identical(left: Array, right: Array) -> bool:
    same_form = (left.shape, left.dtype) == (right.shape, right.dtype)
    return same_form and left.tobytes() == right.tobytes()

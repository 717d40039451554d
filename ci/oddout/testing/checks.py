"""Check a JAX function against a float64 reference, or by its residuals."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import jax
import numpy as np
from numpy.typing import DTypeLike

from oddout.core.comparison import Comparison, Mode
from oddout.core.errors import UsageError
from oddout.testing import layouts
from oddout.testing.calls import describe_call, each_result
from oddout.testing.comparison import Mismatch, compare, require_same
from oddout.testing.dtypes import Array, eps, is_inexact, largest, limits, ulp, widen
from oddout.testing.tolerances import Tolerance, resolve

BOTH_MODES: tuple[Mode, ...] = ("eager", "jit")
Dtypes: TypeAlias = DTypeLike | list[DTypeLike] | None


def check(
    function: Callable[..., Any],
    reference: Callable[..., Any],
    *inputs: Any,
    rtol: Tolerance = None,
    atol: Tolerance | list[Tolerance] = None,
    ulps: Tolerance = None,
    normwise: Tolerance = None,
    dtype: Dtypes = None,
    modes: Sequence[Mode] = BOTH_MODES,
    calls: Mapping[str, str] | None = None,
    config: Mapping[str, Any] | None = None,
    x64: bool | None = None,
) -> None:
    """Raise Mismatch unless `function(*inputs)` agrees with `reference` run in float64.

    The allowed error is the sum of those given: `rtol`, `atol` (a list has one per output),
    `ulps`, and `normwise`, which counts eps times the output's largest magnitude. Given neither
    of the last two, `rtol` and `atol` default as in `assert_close`. `calls` names, by platform,
    a library that the program must call. 64-bit mode is on when an input needs it. An output
    that is less precise than every floating input fails, unless `dtype` asks for it.
    """
    __tracebackhide__ = True
    call = replace(describe_call(function, inputs, x64, config), reference=reference)
    with np.errstate(all="ignore"):
        answer = reference(*map(widen, call.inputs))
    expected = [layouts.read(out).dense() for out in jax.tree.leaves(answer)]
    atols = atol if isinstance(atol, list) else [atol] * len(expected)
    if not expected or len(atols) != len(expected):
        raise UsageError(
            f"The reference returned {len(expected)} arrays, and `atol` lists {len(atols)}.",
            "Return at least one array, and list one tolerance for each or give one for all.",
        )
    dtypes = _one_each(dtype, len(expected))
    default = None if ulps is None and normwise is None else 0.0
    for made, outputs in each_result(call, modes, calls):
        require_same("length", len(outputs), len(expected), replace(made, member="the outputs"))
        for index, (actual, wanted) in enumerate(zip(outputs, expected, strict=True)):
            absolute = resolve(atols[index], actual.dtype, default)
            if ulps is not None and is_inexact(actual.dtype):
                absolute = absolute + resolve(ulps, actual.dtype, 0) * ulp(wanted, actual.dtype)
            if normwise is not None:
                scale = eps(actual.dtype) * largest(wanted)
                absolute = absolute + resolve(normwise, actual.dtype, 0) * scale
            found = replace(
                made,
                actual=actual,
                expected=_overflowed(wanted, actual.dtype),
                member=f"output{f' {index}' if len(outputs) > 1 else ''} ({made.mode})",
                rtol=resolve(rtol, actual.dtype, default),
                atol=absolute,
                output_index=index,
            )
            _require_dtype(actual.dtype, dtypes[index], found)
            compare(found)


def check_residuals(
    function: Callable[..., Any],
    ratios: Callable[..., Mapping[str, Any]],
    *inputs: Any,
    limit: float = 30,
    dtype: Dtypes = None,
    modes: Sequence[Mode] = BOTH_MODES,
    calls: Mapping[str, str] | None = None,
    config: Mapping[str, Any] | None = None,
    x64: bool | None = None,
) -> None:
    """Raise Mismatch unless every ratio named by `ratios(*inputs, *outputs)` is at most `limit`.

    This is for results that are not unique, such as eigenvectors, or that are ill-conditioned.
    """
    __tracebackhide__ = True
    call = replace(describe_call(function, inputs, x64, config), ratios=ratios)
    for made, outputs in each_result(call, modes, calls):
        made = replace(made, outputs=tuple(outputs), atol=limit)
        for index, wanted in enumerate(_one_each(dtype, len(outputs))):
            member = f"output {index} ({made.mode})"
            _require_dtype(outputs[index].dtype, wanted, replace(made, member=member))
        with np.errstate(all="ignore"):
            named = ratios(*(value.copy() for value in call.inputs), *outputs)
        if not isinstance(named, Mapping) or not named:
            raise UsageError("`ratios` named no ratio.", "Return a dict, like {'residual': ratio}.")
        for name, values in named.items():
            ratio = np.asarray(values, np.float64)
            member = f"the {name} ratio ({made.mode})"
            _require_below(
                replace(made, actual=ratio, expected=np.zeros_like(ratio), member=member)
            )


def _one_each(dtype: Dtypes, count: int) -> list[Any]:
    dtypes: list[Any] = dtype if isinstance(dtype, list) else [dtype] * count
    if len(dtypes) != count:
        raise UsageError(
            f"There are {count} outputs, and `dtype` lists {len(dtypes)}.",
            "List one dtype for each output, or give one for all.",
        )
    return dtypes


def _require_dtype(actual: np.dtype[Any], wanted: DTypeLike | None, found: Comparison) -> None:
    """Tolerances follow the output's dtype, so an output must not loosen them by being narrow."""
    __tracebackhide__ = True
    if wanted is not None:
        require_same("dtype", actual, np.dtype(wanted), found)
        return
    floating = [value.dtype for value in found.inputs if is_inexact(value.dtype)]
    if not (floating and found.x64):
        floating.append(np.dtype(np.float32))
    least = max(floating, key=eps)
    if eps(actual) > eps(least):
        raise Mismatch(
            f"The dtype of {found.member} differs: got {actual}, expected the precision of {least}"
            f"\nIf that is meant, pass dtype={actual.name!r}.",
            found,
        )


def _require_below(found: Comparison) -> None:
    __tracebackhide__ = True
    wrong = ~(np.abs(found.actual) <= found.atol)
    if wrong.any():
        at = tuple(map(int, np.unravel_index(np.argmax(np.abs(found.actual)), wrong.shape)))
        verdict = "is too large" if np.isfinite(found.actual[at]) else "is NaN or infinite"
        raise Mismatch(
            f"T{found.member[1:]} {verdict} in {wrong.sum()} of {wrong.size} items\n"
            f"worst at index {at}: {found.actual[at]:.3g} (allowed {found.atol:g})",
            found,
        )


def _overflowed(expected: Array, dtype: np.dtype[Any]) -> Array:
    """The reference, with infinity wherever it is too large for the output's dtype."""
    if not is_inexact(dtype) or largest(expected) <= float(limits(dtype).max):
        return expected
    with np.errstate(all="ignore"):
        rounded = widen(expected.astype(dtype))
    return np.where(np.isfinite(rounded), expected, rounded)

"""repro.py: a faulty computation as a short script that needs only JAX and NumPy."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np

from oddout.compat import jaxprs
from oddout.core.text import printable
from oddout.evidence.arrays import Array, is_extended
from oddout.evidence.difference import float_info, round_up, widen
from oddout.evidence.locator.computation import Computation
from oddout.evidence.locator.factorisations import Invariant
from oddout.evidence.locator.function_text import FunctionText
from oddout.evidence.locator.grading import Grade, Level
from oddout.evidence.locator.literals import assignment, dtype_literal
from oddout.evidence.locator.spelling import UnspeakableError
from oddout.formats import bundle

VARIABLES = ("XLA_FLAGS", "JAX_DEFAULT_MATMUL_PRECISION")  # that a script is run under


class Check(NamedTuple):
    """What the script asserts."""

    output: int
    actual: Array
    expected: Array
    rtol: float
    atol: float
    invariant: Invariant | None = None
    gradient: tuple[int, Array] | None = None  # if that is asserted: of which input, and along what
    raises: bool = False  # the backend does, before anything is compared
    is_shared_by_cpu: bool = False  # `expected` needs uncompiled execution, on the CPU too


def script_text(computation: Computation, check: Check, title: str) -> str:
    if any(jaxprs.is_key(value.aval) for value in computation.inputs):
        raise UnspeakableError("it takes a PRNG key")
    function = FunctionText(computation)
    names = function.parameters
    arrays = {name: (f"input{at}", value.array) for at, (value, name) in enumerate(names.items())}
    arrays |= {"cotangent": ("cotangent", check.gradient[1])} if check.gradient else {}
    arrays["expected"] = ("expected", check.expected)
    data = [_data(name, *each) for name, each in arrays.items()]
    is_standalone = not any("stored[" in line for line in data)
    if not is_standalone:
        data.insert(0, f"stored = np.load(__file__.replace({bundle.SCRIPT!r}, {bundle.ARRAYS!r}))")
    uses_lax = any(re.search(r"(?<![\w.])lax\.", line) for line in function.lines)
    arguments = [
        f"jax.device_put({name}, may_alias=False)" if value in computation.donated else name
        for value, name in names.items()
    ]
    donated = f"(donate_argnums={computation.donated_positions})" * bool(computation.donated)
    call = f"f({', '.join(arguments)})"
    if check.gradient:
        linear = arguments[check.gradient[0]]
        call = f"jax.vjp(lambda {linear}: {call}, {linear})[1](cotangent)[0]"
    blocks = [
        _header(title, is_standalone, _describe_reference(computation, check)),
        [*sorted(function.imports), *(["from jax import lax"] if uses_lax else [])],
        [*_options(computation), *function.definitions],
        [f"@jax.jit{donated}", *function.lines],
        [*data, *_assertion(call, function.count, check)],
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def _data(name: str, key: str, array: Array) -> str:
    view = f".view({dtype_literal(array.dtype)})" * is_extended(array.dtype)
    return assignment(name, array) or f"{name} = stored[{key!r}]{view}"


def _describe_reference(computation: Computation, check: Check) -> str:
    """Return a sentence on where `expected` comes from, unless that is the CPU under jit."""
    if computation.settings.by_numpy and not check.raises:
        return "NumPy gives `expected`."
    if check.is_shared_by_cpu:
        return "The CPU gives `expected` only with JAX_DISABLE_JIT=1."
    return ""


def _header(title: str, is_standalone: bool, reference: str) -> list[str]:
    device = jax.local_devices()[0].device_kind
    variables = [
        f"{name}={shlex.quote(os.environ[name])}" for name in VARIABLES if name in os.environ
    ]
    where = "" if is_standalone else f" beside {bundle.ARRAYS}"
    lines = [
        f"On {device} with jax {jax.__version__}, {title}. {reference}",
        f"Run{where}: {' '.join([*variables, 'python', bundle.SCRIPT])}",
    ]
    return [f"# {' '.join(printable(line).split())}" for line in lines]


def _options(computation: Computation) -> Iterator[str]:
    settings = computation.settings
    if settings.x64:
        yield "jax.config.update('jax_enable_x64', True)"
    if computation.is_sharded and jax.default_backend() == "cpu":
        yield f"jax.config.update('jax_num_cpu_devices', {jax.local_device_count()})"
    if not settings.threefry_partitionable:
        yield "jax.config.update('jax_threefry_partitionable', False)"


def _assertion(call: str, count: int, check: Check) -> Sequence[str]:
    steps, actual = [], f"{call}[{check.output}]" if count else call
    if check.invariant:
        unpacked = f"map(np.asarray, {call})" if count else f"np.asarray({call})"
        steps, actual = [f"{check.invariant.names} = {unpacked}"], check.invariant.expression
    if is_extended(check.actual.dtype):
        actual, expected = f"np.asarray({actual}, 'float32')", "expected.astype('float32')"
    else:
        expected = "expected"
    if not (check.rtol or check.atol):
        return [*steps, f"np.testing.assert_array_equal({actual}, {expected})"]
    tolerance = f"rtol={check.rtol:g}" + f", atol={check.atol:g}" * bool(check.atol)
    return [*steps, f"np.testing.assert_allclose({actual}, {expected}, {tolerance})"]


def check_for(computation: Computation, found: Sequence[Array], verdict: Grade) -> Check:
    """The loosest of a few round tolerances that the device's result still misses."""
    judged, output, invariant = computation.judged(found), verdict.output, verdict.invariant
    actual, expected = found[output], judged[output]
    precision = float_info(expected.dtype)
    raises = verdict.level == Level.ERROR
    if precision and computation.settings.by_numpy:
        errors = computation.bounds[output].errors
        atol = float(round_up(float(np.max(errors, where=errors < np.inf, initial=0))))
        passes = np.allclose(widen(actual), widen(expected), 0, atol, equal_nan=True)
        if raises or not passes:
            return Check(output, actual, expected, 0.0, atol, raises=raises)
    if invariant:
        actual, expected = (
            invariant.of(results).astype(expected.dtype) for results in (found, judged)
        )
    if precision:
        wide = widen(expected)
        largest = np.max(abs(wide), where=np.isfinite(wide), initial=0)
        for times in (64, 4):
            rtol = float(f"{times * float(precision.eps):.0e}")
            for atol in (float(f"{rtol * largest:.0e}"), 0.0):
                if not np.allclose(widen(actual), wide, rtol, atol, equal_nan=True):
                    return Check(output, actual, expected, rtol, atol, invariant)
    return Check(output, actual, expected, 0.0, 0.0, invariant, raises=raises)

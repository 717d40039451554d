"""Traces a recorded jaxpr again: for one device, and without effects on the outside world."""

import enum
import functools
import math
import os
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from oddout.compat import jaxprs
from oddout.compat.jaxprs import Body, Equation
from oddout.testing.dtypes import wide_type

# They only say where data lies, or how it may be differentiated or optimised.
IDENTITIES = frozenset(
    {"sharding_constraint", "device_put", "reshard", "mesh_cast", "layout_constraint", "pvary"}
)
# A replay must not print or write again. What such a callback returned is replaced by zeros.
SIDE_EFFECTS = frozenset({"debug_callback", "debug_print", "io_callback", "inspect_sharding"})
_DTYPE_PARAMS = ("dtype", "new_dtype", "preferred_element_type", "out_dtype")
# The presets that `_handle_dot_precision` in jax/_src/lax/lax.py accepts for the CPU.
_CPU_DOT_ALGORITHMS = frozenset(
    {
        *("DEFAULT", "F16_F16_F16", "F32_F32_F32", "F64_F64_F64"),
        *("BF16_BF16_F32", "BF16_BF16_F32_X3", "BF16_BF16_F32_X6"),
    }
)

# Gets an equation, its operands, and a function that applies the equation to operands.
EquationWrapper = Callable[[Equation, list[Any], Callable[[list[Any]], list[Any]]], list[Any]]
# While it is set, `apply` passes every equation that it traces through this function.
equation_wrapper: ContextVar[EquationWrapper | None] = ContextVar("equation_wrapper", default=None)


class Side(enum.Enum):
    """Where and how a computation is run."""

    DEVICE = enum.auto()
    DEVICE_PRECISE = enum.auto()  # with matrix products at their highest precision
    JUDGE = enum.auto()
    EXACT = enum.auto()  # the judge, in float64


def evaluate(body: Body, arguments: Sequence[Any], side: Side) -> list[Any]:
    values = dict(zip(body.parameters, [*body.constants, *arguments], strict=True))

    def read(atom: Any) -> Any:
        return literal_array(atom) if jaxprs.is_literal(atom) else values[atom]

    for equation in body.equations:
        results = apply(equation, equation.params, [*map(read, equation.invars)], side)
        values.update(zip(equation.outvars, results, strict=True))
    return [*map(read, body.results)]


def literal_array(literal: Any) -> Any:
    return (
        literal.val if jaxprs.is_key(literal.aval) else np.asarray(literal.val, literal.aval.dtype)
    )


def apply(equation: Equation, params: dict[str, Any], operands: list[Any], side: Side) -> list[Any]:
    apply_rule = functools.partial(_apply_rule, equation, params, side=side)
    wrapper = equation_wrapper.get()
    return wrapper(equation, operands, apply_rule) if wrapper else apply_rule(operands)


def _apply_rule(
    equation: Equation, params: dict[str, Any], operands: list[Any], side: Side
) -> list[Any]:
    name = equation.primitive.name
    if name in IDENTITIES:
        return operands
    if name in SIDE_EFFECTS:
        return [jnp.zeros(result.aval.shape, result.aval.dtype) for result in equation.outvars]
    if name == "psum_invariant":  # a batch's rows are not marked as varying
        return list(lax.psum(operands, params["axes"]))
    if called := jaxprs.called_body(equation):
        return evaluate(called[0], [operands[at] for at in called[1]], side)
    if name in _CONTROL_FLOW:
        return list(_CONTROL_FLOW[name](equation, operands, side))
    return jaxprs.bind(equation.primitive, operands, params_for(side, params))


def params_for(side: Side, params: dict[str, Any]) -> dict[str, Any]:
    changed: dict[str, Any] = {
        name: None for name in ("sharding", "out_sharding") if name in params
    }
    if params.get("weak_type"):
        changed["weak_type"] = False
    if "precision" in params:
        precision = params["precision"]
        is_replaced_on_judge = is_backend_precision(precision) or is_refused_by_cpu(precision)
        if side in (Side.DEVICE_PRECISE, Side.EXACT) or (
            side is Side.JUDGE and is_replaced_on_judge
        ):
            changed["precision"] = (lax.Precision.HIGHEST,) * 2
    if side is Side.EXACT:
        changed |= {name: wide_type(params[name]) for name in _DTYPE_PARAMS if params.get(name)}
    return params | changed


def is_backend_precision(precision: Any) -> bool:
    """Return whether `precision` is the algorithm that the backend's environment variable names.

    JAX writes that algorithm into each product as it is traced.
    """
    return getattr(precision, "name", None) == os.environ.get("JAX_DEFAULT_MATMUL_PRECISION", "")


def is_refused_by_cpu(precision: Any) -> bool:
    """Return whether `precision` is a dot algorithm that JAX does not lower for the CPU."""
    is_algorithm = isinstance(precision, lax.DotAlgorithm | lax.DotAlgorithmPreset)
    return is_algorithm and getattr(precision, "name", "") not in _CPU_DOT_ALGORITHMS


def with_dtype(params: dict[str, Any], old: Any, new: Any) -> dict[str, Any]:
    return params | {
        name: new for name in _DTYPE_PARAMS if params.get(name) is not None and params[name] == old
    }


def _scan(equation: Equation, operands: list[Any], side: Side) -> Sequence[Any]:
    params, (constants, carried) = equation.params, jaxprs.scan_counts(equation)
    body = jaxprs.body_of(params["jaxpr"])

    def step(carry: list[Any], row: list[Any]) -> tuple[list[Any], list[Any]]:
        results = evaluate(body, [*operands[:constants], *carry, *row], side)
        return results[:carried], results[carried:]

    first, rows = operands[constants : constants + carried], operands[constants + carried :]
    options = {name: params[name] for name in ("length", "reverse", "unroll")}
    last, stacked = lax.scan(step, first, rows, **options)
    return [*last, *stacked]


def _while(equation: Equation, operands: list[Any], side: Side) -> Sequence[Any]:
    params = equation.params
    test, body = (jaxprs.body_of(params[name]) for name in ("cond_jaxpr", "body_jaxpr"))
    middle, end = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]

    def goes_on(carry: list[Any]) -> Any:
        return evaluate(test, [*operands[:middle], *carry], side)[0]

    def step(carry: list[Any]) -> list[Any]:
        results = evaluate(body, [*operands[middle:end], *carry], side)
        if not test.results[0].aval.ndim:
            return results
        active = goes_on(carry)  # under vmap, each item stops by itself
        spread = [lax.broadcast_in_dim(active, old.shape, range(active.ndim)) for old in carry]
        return [*map(lax.select, spread, results, carry)]

    return lax.while_loop(lambda carry: jnp.any(goes_on(carry)), step, operands[end:])


def _cond(equation: Equation, operands: list[Any], side: Side) -> Sequence[Any]:
    bodies = [jaxprs.body_of(branch) for branch in equation.params["branches"]]
    branches = [lambda *given, body=body: evaluate(body, given, side) for body in bodies]
    if platforms := equation.params.get("branches_platforms"):
        # Another platform's branch may not even be lowered here.
        named = {
            p: b for each, b in zip(platforms, branches, strict=True) for p in each or ["default"]
        }
        return list(lax.platform_dependent(*operands[1:], **named))
    return list(lax.switch(operands[0], branches, *operands[1:]))


def _shard_map(equation: Equation, operands: list[Any], side: Side) -> Sequence[Any]:
    """The shards become rows of a batch, on which the collectives work in the same way."""
    params = equation.params
    manual = params.get("newly_manual_axes") or params["manual_axes"]
    sizes = {name: size for name, size in params["mesh"].shape.items() if name in manual}
    body = jaxprs.body_of(params["jaxpr"])

    def run(*shards: Any) -> list[Any]:
        return evaluate(body, shards, side)

    batched: Any = run
    for name, size in reversed(sizes.items()):
        batched = jax.vmap(batched, axis_name=name, axis_size=size)
    shards = [_split(*pair, sizes) for pair in zip(operands, params["in_specs"], strict=True)]
    return [_join(*pair, sizes) for pair in zip(batched(*shards), params["out_specs"], strict=True)]


def _axes(spec: Any, rank: int, sizes: dict[str, int]) -> list[list[str]]:
    """For each axis of an array, the mesh's axes that it is split over."""
    entries = [*spec, *[None] * rank][:rank]
    named = [entry if isinstance(entry, tuple) else (entry,) for entry in entries]
    return [[name for name in names if name in sizes] for names in named]


def _split(array: Any, spec: Any, sizes: dict[str, int]) -> Any:
    shape: list[int] = []
    labels: list[object] = []
    for axis, names in enumerate(_axes(spec, array.ndim, sizes)):
        parts = [sizes[name] for name in names]
        shape += [*parts, array.shape[axis] // math.prod(parts)]
        labels += [*names, axis]
    order: list[str | int] = [*sizes, *range(array.ndim)]
    unused = [name for name in sizes if name not in labels]
    parted = jnp.broadcast_to(array.reshape(shape), [*(sizes[name] for name in unused), *shape])
    return parted.transpose([[*unused, *labels].index(label) for label in order])


def _join(shards: Any, spec: Any, sizes: dict[str, int]) -> Any:
    local = shards.shape[len(sizes) :]
    axes = _axes(spec, len(local), sizes)
    used = [name for name in sizes if any(name in names for names in axes)]
    shards = shards[tuple(slice(None) if name in used else 0 for name in sizes)]
    labels: list[object] = [*used, *range(len(local))]
    order = [labels.index(label) for axis, names in enumerate(axes) for label in [*names, axis]]
    whole = [
        n * math.prod(sizes[name] for name in names) for n, names in zip(local, axes, strict=True)
    ]
    return shards.transpose(order).reshape(whole)


_CONTROL_FLOW = {"scan": _scan, "while": _while, "cond": _cond, "shard_map": _shard_map}

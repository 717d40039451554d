"""Writes an operation as a call of JAX's public API. Each spelling is checked by tracing it."""

import enum
import importlib
import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.extend.core import Primitive

from oddout.compat import jaxprs
from oddout.evidence.locator.computation import Step, Value
from oddout.evidence.locator.interpreter import Side, params_for
from oddout.evidence.locator.literals import number_literal

_FUNCTIONS = {
    "add_any": "add",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "not": "bitwise_not",
    "xor": "bitwise_xor",
    "iota": "broadcasted_iota",
}
_PRIMITIVE_MODULES = (
    "jax.lax",
    "jax.lax.linalg",
    "jax.extend.core.primitives",
    "jax.extend.random",
)
_SPARSE = "jax.experimental.sparse"


class UnspeakableError(Exception):
    """The operation cannot be written with JAX's public names."""


def spell(step: Step, names: Sequence[str], types: Sequence[Any], imports: set[str]) -> str:
    """An expression for the step, on operands of these names and types."""
    params = params_for(Side.DEVICE, step.params)
    given = dict(zip(names, types, strict=True))
    for function, operands, options in _candidates(step, names, params):
        if _traces_to(_call(function, operands, options), given, step, params):
            for name in [key for key in options if key != "allow_negative_indices"]:
                # Drop those that only repeat a default.
                fewer = {key: text for key, text in options.items() if key != name}
                if _traces_to(_call(function, operands, fewer), given, step, params):
                    options = fewer
            return _call(function, operands, options)
    primitive = _public_primitive(step.equation.primitive, imports)
    options = {key: _literal(each, imports) for key, each in params.items()}
    return _call(f"{primitive}.bind", ", ".join(names), options)


def _public_primitive(primitive: Primitive, imports: set[str]) -> str:
    for module in (*_PRIMITIVE_MODULES, _SPARSE):
        for name, value in vars(importlib.import_module(module)).items():
            if value is primitive:
                imports.add(f"import {module}")
                return f"{module}.{name}"
    raise UnspeakableError(f"JAX has no public name for {primitive.name}")


def _candidates(
    step: Step, names: Sequence[str], params: dict[str, Any]
) -> Iterator[tuple[str, str, dict[str, str]]]:
    name = _FUNCTIONS.get(step.name, step.name.replace("-", "_"))
    for prefix, module in (("lax", lax), ("lax.linalg", lax.linalg)):
        if not callable(function := vars(module).get(name)):
            continue
        accepted = inspect.signature(function).parameters
        renamed = params | ({"axis": params["axes"][0]} if name.startswith("arg") else {})
        try:
            options = {k: _literal(value, set()) for k, value in renamed.items() if k in accepted}
        except UnspeakableError:
            continue
        if "allow_negative_indices" in accepted and any(map(_is_negative, step.operands[1:])):
            options["allow_negative_indices"] = "False"  # the primitive takes them for zero
        # Some functions take their operands, or the last of them, as one list.
        for start in (len(names), 0, 1, 2):
            listed = [f"[{', '.join(names[start:])}]"] if start < len(names) else []
            yield f"{prefix}.{name}", ", ".join([*names[:start], *listed]), options


def _is_negative(index: Value) -> bool:
    return index.array.dtype.kind == "i" and not index.array.ndim and bool(index.array < 0)


def _call(function: str, operands: str, options: dict[str, str]) -> str:
    arguments = [operands, *(f"{name}={text}" for name, text in options.items())]
    return f"{function}({', '.join(filter(None, arguments))})"


def _traces_to(text: str, types: dict[str, Any], step: Step, params: dict[str, Any]) -> bool:
    variables = {name: aval for name, aval in types.items() if name.isidentifier()}
    try:
        function = eval(
            f"lambda {', '.join(variables)}: {text}", {"jax": jax, "lax": lax, "np": np}
        )
        equations = jax.make_jaxpr(function)(*variables.values()).eqns
    except Exception:
        return False
    for called in filter(None, map(jaxprs.called_body, equations)):  # lax.fft is jitted
        equations = [*equations, *called[0].equations]
    wanted = "add" if step.name == "add_any" else step.name
    return any(
        equation.primitive.name == wanted
        and all(
            str(value) == str(params_for(Side.DEVICE, equation.params)[name])
            or _is_equal(value, equation.params[name])
            for name, value in params.items()
        )
        for equation in equations
    )


def _is_equal(one: Any, other: Any) -> bool:
    return bool(np.all(one == other))


def _literal(value: Any, imports: set[str]) -> str:
    if isinstance(value, enum.Enum):
        return f"{_public_type(type(value), imports)}.{value.name}"
    if isinstance(value, Primitive):
        return _public_primitive(value, imports)
    if isinstance(value, np.dtype):
        return f"np.dtype('{value.name}')"
    if value is None or isinstance(value, str):
        return repr(value)
    if isinstance(value, bool | int | float | complex | np.number | np.bool_):
        return number_literal(value)
    if isinstance(value, tuple | list):
        members = [_literal(member, imports) for member in value]
        if hasattr(value, "_fields"):
            return f"{_public_type(type(value), imports)}({', '.join(members)})"
        return f"({', '.join(members)}{',' * (len(members) == 1)})"
    raise UnspeakableError(f"a parameter is a {type(value).__name__}")


def _public_type(kind: type, imports: set[str]) -> str:
    for prefix, module in (("lax", lax), ("lax.linalg", lax.linalg)):
        if getattr(module, kind.__name__, None) is kind:
            return f"{prefix}.{kind.__name__}"
    if kind.__module__.startswith(_SPARSE):
        imports.add(f"import {kind.__module__}")
        return f"{kind.__module__}.{kind.__name__}"
    raise UnspeakableError(f"JAX has no public name for {kind.__name__}")

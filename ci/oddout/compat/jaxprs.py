"""The structure of JAX's programs, which changes between its releases."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
from jax._src import core, source_info_util
from jax.extend.core import Literal

Equation = Any
# Primitives that only call a jaxpr, and the parameter that holds it.
_CALLS = {
    **dict.fromkeys(("jit", "pjit", "remat2", "checkpoint"), "jaxpr"),
    **dict.fromkeys(("closed_call", "core_call", "custom_jvp_call"), "call_jaxpr"),
    "custom_vjp_call": "call_jaxpr",
    "custom_vmap_call": "call",
    "custom_partitioning": "call",
    "eval_jaxpr": "jaxpr",
}


class Body(NamedTuple):
    """A jaxpr with its constants, which are its first arguments."""

    parameters: Sequence[Any]
    constants: Sequence[Any]
    equations: Sequence[Equation]
    results: Sequence[Any]
    is_jaxs_own: bool  # traced from a function of JAX, and so shared by all its callers


class Frame(NamedTuple):
    file: str
    line: int
    function: str


def body_of(closed: Any) -> Body:
    jaxpr = getattr(closed, "jaxpr", closed)
    origin = getattr(jaxpr.debug_info, "func_src_info", None) or ""
    return Body(
        [*jaxpr.constvars, *jaxpr.invars],
        list(getattr(closed, "consts", ())),
        jaxpr.eqns,
        jaxpr.outvars,
        is_jaxs_own=f" at {jax.__path__[0]}/" in origin,
    )


def is_literal(atom: Any) -> bool:
    return isinstance(atom, Literal)


def called_body(equation: Equation) -> tuple[Body, list[int]] | None:
    """The jaxpr that this equation only calls, and which of its operands that takes."""
    name, params, count = equation.primitive.name, equation.params, len(equation.invars)
    if name == "custom_linear_solve":
        lengths = params["const_lengths"]
        start = lengths.matvec + lengths.vecmat
        operands = [*range(start, start + lengths.solve), *range(sum(lengths), count)]
        return body_of(params["jaxprs"].solve), operands
    if _CALLS.get(name) in params:
        return body_of(params[_CALLS[name]]), list(range(count))
    return None


def iterate_equations(equations: Sequence[Equation]) -> Iterator[Equation]:
    """Yield `equations`, and recursively those of the jaxprs in their parameters."""
    for equation in equations:
        yield equation
        for jaxpr in core.jaxprs_in_params(equation.params):
            yield from iterate_equations(jaxpr.eqns)


def is_sharded(equation: Equation) -> bool:
    """Whether it says how an array is to be sharded, itself or in a jaxpr that it holds."""
    names = (inner.primitive.name for inner in iterate_equations([equation]))
    return "sharding_constraint" in names


def scan_counts(equation: Equation) -> tuple[int, int]:
    """How many of a scan's operands are constants, and how many are carried."""
    params = equation.params
    if "num_consts" in params:  # up to jax 0.11
        return params["num_consts"], params["num_carry"]
    constants, carried, _ = params["ft_in"].update(list(range(len(equation.invars)))).unpack()
    return len(constants), len(carried)


def bind(primitive: Any, operands: Sequence[Any], params: dict[str, Any]) -> list[Any]:
    result = primitive.bind(*operands, **primitive.get_bind_params(params))
    return list(result) if primitive.multiple_results else [result]


def is_key(aval: Any) -> bool:
    return bool(jax.numpy.issubdtype(getattr(aval, "dtype", float), jax.dtypes.prng_key))


def from_bits(array: Any, aval: Any) -> Any:
    """A PRNG key from its bits. Anything else is returned as it is."""
    return jax.random.wrap_key_data(array, impl=aval.dtype._impl) if is_key(aval) else array


def to_bits(value: Any) -> Any:
    return jax.random.key_data(value) if is_key(value) else value


def bits_type(aval: Any) -> Any:
    """The type that `to_bits` gives."""
    return core.physical_aval(aval)


def is_array(aval: Any) -> bool:
    """As opposed to a token or a mutable reference."""
    return isinstance(aval, core.ShapedArray)


def frames_of(equation: Equation) -> Iterator[Frame]:
    """Where it was traced, from the innermost frame outside JAX."""
    for frame in source_info_util.user_frames(equation.source_info.traceback):
        yield Frame(frame.file_name, frame.start_line, frame.function_name.rpartition(".")[2])

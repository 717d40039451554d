"""Follows a jaxpr through its calls, branches and loops, applying the rule of each primitive."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from oddout.compat import jaxprs
from oddout.compat.jaxprs import Body, Equation
from oddout.testing.oracle import (
    arithmetic,
    folds,
    functions,
    indexing,
    linear_algebra,
    movement,
    ordering,
    products,
)
from oddout.testing.oracle.bounded import Bounded, Rule, given, unknown
from oddout.testing.permitted import find_unspecified_result

RULES: dict[str, Rule] = {
    name: rule
    for module in (
        arithmetic,
        folds,
        functions,
        indexing,
        linear_algebra,
        movement,
        ordering,
        products,
    )
    for name, rule in module.RULES.items()
}
_MOST_LOOP_STEPS = 10_000


@np.errstate(all="ignore")
def evaluate(body: Body, arguments: Sequence[Bounded]) -> list[Bounded]:
    constants = map(_constant, body.constants, body.parameters)
    values = dict(zip(body.parameters, [*constants, *arguments], strict=True))

    def read(atom: Any) -> Bounded:
        return _constant(atom.val, atom) if jaxprs.is_literal(atom) else values[atom]

    for equation in body.equations:
        types = [result.aval for result in equation.outvars]
        results = apply(equation, equation.params, [*map(read, equation.invars)], types)
        values.update(zip(equation.outvars, results, strict=True))
    return [*map(read, body.results)]


def _constant(value: Any, atom: Any) -> Bounded:
    if jaxprs.is_key(atom.aval):
        return unknown(jaxprs.bits_type(atom.aval))
    return given(np.asarray(value).astype(atom.aval.dtype))


def apply(
    equation: Equation, params: dict[str, Any], operands: list[Bounded], types: Sequence[Any]
) -> list[Bounded]:
    """`types` are those of the results. Without a rule, or where it declines, any result passes."""
    name = equation.primitive.name
    try:
        if any(map(jaxprs.is_key, types)) or find_unspecified_result(name, params):
            raise NotImplementedError
        if called := jaxprs.called_body(equation):
            return evaluate(called[0], [operands[at] for at in called[1]])
        if name in _CONTROL_FLOW:
            return _CONTROL_FLOW[name](equation, operands)
        if name not in RULES or not all(aval.size for aval in types):
            raise NotImplementedError
        results = RULES[name](*operands, **params, out=types[0], outs=types)
    except NotImplementedError:
        return [unknown(jaxprs.bits_type(aval)) for aval in types]
    return results if isinstance(results, list) else [results]


def _certain(condition: Bounded) -> int:
    if not condition.is_exact:
        raise NotImplementedError
    return int(condition.value)


def _cond(equation: Equation, operands: list[Bounded]) -> list[Bounded]:
    branches = equation.params["branches"]
    taken = branches[min(max(_certain(operands[0]), 0), len(branches) - 1)]
    return evaluate(jaxprs.body_of(taken), operands[1:])


def _scan(equation: Equation, operands: list[Bounded]) -> list[Bounded]:
    params, (constants, carried) = equation.params, jaxprs.scan_counts(equation)
    if not 0 < params["length"] <= _MOST_LOOP_STEPS:
        raise NotImplementedError
    body, direction = jaxprs.body_of(params["jaxpr"]), -1 if params["reverse"] else 1
    carry, rows = operands[constants : constants + carried], []
    for at in range(params["length"])[::direction]:
        row = [
            movement.moved(np.take, x, indices=at, axis=0)[0]
            for x in operands[constants + carried :]
        ]
        results = evaluate(body, [*operands[:constants], *carry, *row])
        carry = results[:carried]
        rows.append(results[carried:])
    columns = zip(*rows[::direction], strict=True)
    return [*carry, *(movement.moved(lambda *xs: np.stack(xs), *each)[0] for each in columns)]


def _while(equation: Equation, operands: list[Bounded]) -> list[Bounded]:
    params = equation.params
    test, body = (jaxprs.body_of(params[name]) for name in ("cond_jaxpr", "body_jaxpr"))
    middle, end = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
    carry = operands[end:]
    for _ in range(_MOST_LOOP_STEPS):
        (active,) = evaluate(test, [*operands[:middle], *carry])
        if not _certain(active._replace(value=np.array(active.value.any()))):
            return carry
        results = evaluate(body, [*operands[middle:end], *carry])

        def advance(new: Any, old: Any, mask: Any = active.value) -> Any:
            """Under vmap, each item stops by itself."""
            return np.where(mask.reshape(mask.shape + (1,) * (old.ndim - mask.ndim)), new, old)

        carry = [movement.moved(advance, *pair)[0] for pair in zip(results, carry, strict=True)]
    raise NotImplementedError


_CONTROL_FLOW = {"cond": _cond, "scan": _scan, "while": _while}

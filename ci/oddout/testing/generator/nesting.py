"""Steps that hold other steps: loops, branches, vmap and derivatives. Also sharding."""

from oddout.testing.generator.draft import OPERATIONS, Draft, Variable, operation

_DEEPEST = 2
_LONGEST_SCAN = 6


def extend(draft: Draft, x: Variable, steps: int) -> Variable:
    """Two steps in three are everyday ones."""
    for _ in range(steps):
        everyday = draft.maybe(2 / 3)
        choices = [each for each in OPERATIONS if each.is_everyday == everyday]
        step = draft.pick(*choices)
        if draft.depth >= _DEEPEST and step.write.__module__ == __name__:
            continue
        x = draft.apply(step, x)
    return x


def _same_type(draft: Draft, x: Variable, wanted: Variable) -> Variable:
    """A few steps whose result fits where `wanted` does, as a loop's carry must."""
    x = draft.cast(extend(draft, x, draft.pick(1, 1, 1, 2)), wanted.dtype)
    if x.size > wanted.size:
        x = draft.add(f"{x}.ravel()[:{wanted.size}]", x._replace(shape=(wanted.size,)))
    elif x.size < wanted.size:
        x = draft.add(
            f"{wanted}.ravel().at[:{x.size}].set({x}.ravel())", x._replace(shape=(wanted.size,))
        )
    return draft.reshape(x, wanted.shape)


@operation(rank=1, everyday=True)
def _vmap(draft: Draft, x: Variable) -> Variable:
    axis = draft.axis(x)
    item = draft.variable((*x.shape[:axis], *x.shape[axis + 1 :]), x.dtype)
    inner = draft.inner(item, is_transformed=True)
    inner.total = max(draft.total // x.shape[axis], 1)
    mapped, parameters = [x], [item]
    if draft.maybe():
        mapped.append(draft.like(x))
        parameters.append(draft.variable(item.shape, item.dtype))
        inner.variables.append(parameters[-1])
    result = extend(inner, item, draft.pick(1, 1, 2))
    name, at = draft.define(inner, parameters, result.name), draft.chance.randint(0, result.rank)
    shape = (*result.shape[:at], x.shape[axis], *result.shape[at:])
    call = f"jax.vmap({name}, {axis}, {at})({', '.join(map(str, mapped))})"
    return draft.add(call, result._replace(shape=shape))


@operation("f", everyday=True)
def _derivative(draft: Draft, x: Variable) -> Variable:
    point = draft.variable(x.shape, x.dtype)
    inner = draft.inner(point, is_transformed=True)
    result = extend(inner, point, draft.pick(1, 1, 2, 2))
    result = inner.cast(result, result.dtype if result.kind == "f" else x.dtype)
    if draft.maybe(0.2):
        name = draft.define(inner, [point], result.name)
        return draft.add(f"jax.jvp({name}, ({x},), ({draft.like(x)},))[1]", result)
    weights = draft.pick("", f" * {result}", f" * {draft.input(result.shape, result.dtype)}")
    name = draft.define(inner, [point], f"jnp.sum({result}{weights})")
    name = f"jax.checkpoint({name})" if draft.maybe(0.15) else name
    return draft.add(f"jax.grad({name})({x})", x)


@operation(rank=1)
def _scan(draft: Draft, x: Variable) -> Variable:
    if x.shape[0] > _LONGEST_SCAN:
        length = draft.chance.randint(2, _LONGEST_SCAN)
        x = draft.add(f"{x}[:{length}]", x._replace(shape=(length, *x.shape[1:])))
    carry, row = (draft.variable(x.shape[1:], x.dtype) for _ in range(2))
    inner = draft.inner(carry, row)
    mixed = inner.add(f"{carry} {'^' if x.kind == 'b' else draft.pick(*'+-')} {row}", carry)
    result = _same_type(inner, mixed, carry)
    name = draft.define(inner, [carry, row], f"{result}, {draft.pick(carry, mixed, result)}")
    options = f"reverse={draft.maybe(0.3)}, unroll={draft.pick(1, 1, 2)}"
    call = f"lax.scan({name}, {draft.input(carry.shape, x.dtype)}, {x}, {options})"
    return draft.add(f"{call}[1]", x) if draft.maybe() else draft.add(f"{call}[0]", carry)


@operation()
def _loop(draft: Draft, x: Variable) -> Variable:
    counter, carry = draft.variable((), "int32"), draft.variable(x.shape, x.dtype)
    inner = draft.inner(carry)
    start = carry
    if x.rank and draft.maybe():
        start = inner.add(f"{carry}.at[{counter} % {x.shape[0]}].set({carry}[0])", carry)
    result = _same_type(inner, start, carry)
    name = draft.define(inner, [counter, carry], result.name)
    # A loop whose length is an input has no reverse derivative.
    is_fixed = draft.is_transformed or draft.maybe()
    count = (
        draft.pick(1, 2, 3) if is_fixed else draft.input((1,), "int32", 4, unique=True).name + "[0]"
    )
    return draft.add(f"lax.fori_loop(0, {count}, {name}, {x})", x)


@operation()
def _branch(draft: Draft, x: Variable) -> Variable:
    names = []
    for _ in range(draft.pick(2, 2, 3)):
        given = draft.variable(x.shape, x.dtype)
        inner = draft.inner(given)
        result = _same_type(inner, given, given) if draft.maybe(0.8) else given
        names.append(draft.define(inner, [given], result.name))
    if names[2:]:
        return draft.add(f"lax.switch({draft.input((), 'int32', 3)}, [{', '.join(names)}], {x})", x)
    return draft.add(f"lax.cond({draft.input((), 'bool')}, {', '.join(names)}, {x})", x)


@operation(rank=1)
def _shard(draft: Draft, x: Variable) -> Variable:
    """XLA then partitions the steps around it, and adds the collectives that those need."""
    spec: list[object] = [None] * x.rank
    spec[draft.axis(x)] = draft.pick("a", ("a", "b"))
    if "a" in spec and spec[other := draft.axis(x)] is None:
        spec[other] = "b"
    sharding = f"jax.NamedSharding(mesh, jax.P({', '.join(map(repr, spec))}))"
    return draft.add(f"lax.with_sharding_constraint({x}, {sharding})", x)

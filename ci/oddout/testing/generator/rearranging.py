"""Steps that move, select and update elements."""

from oddout.testing.generator import shapes
from oddout.testing.generator.draft import NUMBERS, ORDERED, Draft, Variable, operation


def _with_axis(x: Variable, axis: int, *lengths: int) -> shapes.Shape:
    return (*x.shape[:axis], *lengths, *x.shape[axis + 1 :])


def _slices(draft: Draft, x: Variable) -> tuple[str, shapes.Shape]:
    """A static index that keeps every axis, and the shape that it selects."""
    cut, parts, shape = draft.axes(x), [], []
    for axis, length in enumerate(x.shape):
        start = stop = step = None
        if axis in cut:
            start = draft.pick(None, 1 % length, draft.chance.randrange(length))
            stop = draft.pick(None, draft.chance.randint((start or 0) + 1, length))
            step = draft.pick(None, None, None, 2, 3)
        parts.append(f"{start or ''}:{stop or ''}" + (f":{step}" if step else ""))
        shape.append(len(range(length)[start:stop:step]))
    return ", ".join(parts), tuple(shape)


@operation(rank=1, everyday=True)
def _reshape(draft: Draft, x: Variable) -> Variable:
    return draft.reshape(x, shapes.regrouped(draft.chance, x.shape, draft.pick(1, 2, 2, 3, 3, 4)))


@operation(rank=2, everyday=True)
def _transpose(draft: Draft, x: Variable) -> str:
    order = draft.chance.sample(range(x.rank), x.rank)
    return f"{x}.T" if order == sorted(order) else f"{x}.transpose({order})"


@operation(everyday=True)
def _broadcast(draft: Draft, x: Variable) -> str:
    axis = draft.chance.randint(0, x.rank)
    shape = (*x.shape[:axis], max(draft.length(x.size), 2), *x.shape[axis:])
    expanded = f"jnp.expand_dims({x}, {axis})"
    if x.kind == "b" or draft.maybe():
        return f"jnp.broadcast_to({expanded}, {shape})"
    other = draft.input(
        [n if at == axis else draft.pick(1, n) for at, n in enumerate(shape)], x.dtype
    )
    return f"{expanded} {draft.pick(*'+-*')} {other}"


@operation(rank=1, everyday=True)
def _slice(draft: Draft, x: Variable) -> str:
    if draft.maybe(0.2):
        axis = draft.axis(x)
        return f"{x}[{':, ' * axis}{draft.pick(0, -1, x.shape[axis] // 2)}]"
    return f"{x}[{_slices(draft, x)[0]}]"


@operation(rank=1, everyday=True)
def _join(draft: Draft, x: Variable) -> str:
    axis = draft.axis(x)
    if draft.maybe(0.3):
        return f"jnp.stack([{x}, {draft.like(x)}], {draft.pick(axis, -1)})"
    parts = [x]
    for _ in range(draft.pick(1, 1, 2)):
        shorter = _with_axis(x, axis, shapes.draw_length(draft.chance, x.shape[axis]))
        parts.append(draft.like(x) if draft.maybe() else draft.input(shorter, x.dtype))
    draft.chance.shuffle(parts)
    return f"jnp.concatenate([{', '.join(map(str, parts))}], {axis})"


@operation(rank=1, everyday=True)
def _pad(draft: Draft, x: Variable) -> str:
    padded = draft.axes(x)[:2]
    widths = [
        (draft.pick(0, 1, 2), draft.pick(0, 1, 3)) if at in padded else (0, 0)
        for at in range(x.rank)
    ]
    if draft.maybe(0.7):
        how = draft.pick("", "", ", constant_values=1", ", 'edge'", ", 'reflect'", ", 'wrap'")
        return f"jnp.pad({x}, {widths}{how})"
    config = [
        (draft.pick(before, -(length > 1)), after, draft.pick(0, 1)) if at in padded else (0, 0, 0)
        for at, (length, (before, after)) in enumerate(zip(x.shape, widths, strict=True))
    ]
    return f"lax.pad({x}, {draft.input((), x.dtype)}, {config})"


@operation(rank=1, everyday=True)
def _turn(draft: Draft, x: Variable) -> str:
    if draft.maybe():
        return f"jnp.flip({x}, {draft.axes(x)})"
    axis = draft.axis(x)
    shift = draft.input((), "int32", x.shape[axis]) if draft.maybe(0.3) else draft.pick(1, -1, 3)
    return f"jnp.roll({x}, {shift}, {axis})"


@operation(rank=1)
def _repeat(draft: Draft, x: Variable) -> str:
    axis, times = draft.axis(x), draft.pick(2, 3)
    repeats = tuple(times if at == axis else 1 for at in range(x.rank))
    return draft.pick(f"jnp.repeat({x}, {times}, {axis})", f"jnp.tile({x}, {repeats})")


@operation(rank=1)
def _split(draft: Draft, x: Variable) -> Variable | str:
    axis = draft.axis(x)
    if x.shape[axis] < 2:
        return f"jnp.unstack({x}, axis={axis})[0]"
    at = draft.chance.randrange(1, x.shape[axis])
    parts = f"jnp.split({x}, [{at}], {axis})"
    return draft.pick(f"{parts}[0]", f"{parts}[1]", f"jnp.concatenate({parts}[::-1], {axis})")


@operation(rank=2)
def _triangle(draft: Draft, x: Variable) -> str:
    if draft.maybe(0.3):
        return f"jnp.diagonal({x}, axis1=-2, axis2=-1)"
    return f"jnp.{draft.pick('tril', 'triu')}({x}, {draft.pick(0, 0, 1, -1)})"


@operation(rank=1, everyday=True)
def _update_slice(draft: Draft, x: Variable) -> Variable:
    index, shape = _slices(draft, x)
    part = draft.pick("1", f"jnp.flip({x}[{index}])", f"jnp.flip({x})[{index}]", "", "")
    how = draft.pick("set", "set", *(("add", "multiply") if x.kind in NUMBERS else ()))
    part = part if part and x.kind != "b" else draft.input(shape, x.dtype).name
    return draft.add(f"{x}.at[{index}].{how}({part})", x)


@operation(rank=1, everyday=True)
def _dynamic_slice(draft: Draft, x: Variable) -> str:
    cut = draft.axes(x)
    sizes = [draft.chance.randint(1, n) if at in cut else n for at, n in enumerate(x.shape)]

    def starts() -> str:
        given = (
            draft.input((), "int32", n).name if at in cut else "np.int32(0)"
            for at, n in enumerate(x.shape)
        )
        return f"[{', '.join(given)}]"

    if draft.maybe(0.4):
        return f"lax.dynamic_slice({x}, {starts()}, {sizes})"
    own = draft.maybe(0.4)
    part = f"lax.dynamic_slice({x}, {starts()}, {sizes})" if own else draft.input(sizes, x.dtype)
    return f"lax.dynamic_update_slice({x}, {part}, {starts()})"


@operation(rank=1, everyday=True)
def _gather(draft: Draft, x: Variable) -> str:
    axis = draft.axis(x)
    length, count = x.shape[axis], draft.length(x.size // x.shape[axis])
    mode = draft.pick("clip", "fill")
    if draft.maybe(0.3):
        indices = draft.input(_with_axis(x, axis, count), "int32", length)
        return f"jnp.take_along_axis({x}, {indices}, {axis}, mode='{mode}')"
    shape = draft.pick((count,), (count,), (2, count // 2 + 1), ())
    return f"{x}.at[{':, ' * axis}{draft.input(shape, 'int32', length)}].get(mode='{mode}')"


@operation(NUMBERS, rank=1, everyday=True)
def _scatter(draft: Draft, x: Variable) -> Variable:
    axis = draft.axis(x)
    how = draft.pick(
        "set", "add", "add", "subtract", "multiply", *(("min", "max") if x.kind in ORDERED else ())
    )
    length, is_unique = x.shape[axis], how in ("set", "multiply") or draft.maybe(0.2)
    if draft.maybe():  # the operand is what is scattered
        rows = draft.pick(length, length + 3) if is_unique else draft.length(x.size // length)
        shape = _with_axis(x, axis, rows)
        updates, x = x, x._replace(shape=shape, name=f"jnp.ones({shape}, '{x.dtype}')")
        x = draft.input(shape, x.dtype) if draft.maybe() else x
    else:
        count = shapes.draw_length(draft.chance, length if is_unique else 2 * length)
        updates = draft.input(_with_axis(x, axis, count), x.dtype)
    indices = draft.input([updates.shape[axis]], "int32", x.shape[axis], unique=is_unique)
    options = "unique_indices=True" if is_unique else f"mode='{draft.pick('drop', 'clip')}'"
    return draft.add(f"{x}.at[{':, ' * axis}{indices}].{how}({updates}, {options})", x)

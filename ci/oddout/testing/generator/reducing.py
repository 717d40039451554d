"""Steps that combine or order the elements along axes."""

from oddout.testing.generator.draft import NUMBERS, ORDERED, REAL, Draft, Variable, operation


def _over_axes(draft: Draft, x: Variable, *functions: str) -> str:
    axes = draft.axes(x)
    keeps = ", keepdims=True" * draft.maybe(0.3)
    return f"{draft.pick(*functions)}({x}, {axes if axes[1:] else axes[0]}{keeps})"


@operation(rank=1, everyday=True)
def _sum(draft: Draft, x: Variable) -> str:
    return _over_axes(draft, x, "jnp.sum")


@operation(NUMBERS, rank=1, everyday=True)
def _mean(draft: Draft, x: Variable) -> str:
    return _over_axes(draft, x, "jnp.mean", "jnp.mean", "jnp.sum", "jnp.var")


@operation(ORDERED, rank=1, everyday=True)
def _extreme(draft: Draft, x: Variable) -> str:
    return _over_axes(draft, x, "jnp.max", "jnp.min")


@operation(rank=1)
def _other_reduction(draft: Draft, x: Variable) -> str:
    if x.kind in "iu" and draft.maybe():
        return f"lax.reduce_{draft.pick('and', 'or', 'xor', 'sum')}({x}, {draft.axes(x)})"
    return _over_axes(draft, x, "jnp.prod", "jnp.prod", "jnp.any", "jnp.all", "jnp.count_nonzero")


@operation("f", rank=1)
def _statistic(draft: Draft, x: Variable) -> str:
    names = ("jnp.std", "jnp.nansum", "jnp.nanmax", "jnp.nanmean", "jnp.ptp", "jax.nn.logsumexp")
    return _over_axes(draft, x, *names)


@operation("f", rank=1, everyday=True)
def _normalise(draft: Draft, x: Variable) -> str:
    axis, statistic = draft.axis(x), draft.pick("sum", "mean", "max")
    return draft.pick(
        f"jax.nn.{draft.pick('softmax', 'log_softmax', 'standardize')}({x}, {axis})",
        f"{x} {draft.pick(*'-*/')} jnp.{statistic}({x}, {axis}, keepdims=True)",
        f"{x} / jnp.linalg.norm({x}, axis={axis}, keepdims=True)",
    )


@operation(ORDERED, rank=1, everyday=True)
def _position(draft: Draft, x: Variable) -> str:
    return f"jnp.{draft.pick('argmax', 'argmin')}({x}, {draft.axis(x)})"


@operation(NUMBERS, rank=1, everyday=True)
def _running(draft: Draft, x: Variable) -> str:
    names = ["cumsum"] * 4 + ["cumprod"] + ["cummax", "cummin"] * (x.kind != "c")
    names += ["cumlogsumexp"] * (x.kind == "f" and draft.maybe(0.3))  # slow to compile
    return f"lax.{draft.pick(*names)}({x}, {draft.axis(x)}{', reverse=True' * draft.maybe(0.3)})"


@operation(NUMBERS, rank=1)
def _difference(draft: Draft, x: Variable) -> str:
    axis = draft.axis(x)
    return f"jnp.diff({x}, axis={axis}, prepend=jnp.zeros((), '{x.dtype}'))"


@operation(REAL, rank=1, everyday=True)
def _pool(draft: Draft, x: Variable) -> str:
    pooled = draft.axes(x)[:2]
    sizes = [
        min(draft.pick(2, 2, 3, 4, 9), n) if at in pooled else 1 for at, n in enumerate(x.shape)
    ]
    strides = [draft.pick(1, size, 2) if size > 1 else 1 for size in sizes]
    how = draft.pick(
        *("add", "add", "max", "min")[: 4 if x.kind == "f" and not draft.is_transformed else 1]
    )
    start = {"add": "0", "max": "-np.inf", "min": "np.inf"}[how]
    padding = draft.pick("'VALID'", "'SAME'", str([(size - 1, 0) for size in sizes]))
    if draft.maybe(0.2):
        dilations = [[draft.pick(1, 2) if size > 1 else 1 for size in sizes] for _ in range(2)]
        widths = [(size, size - 1) if size > 1 else (0, 0) for size in sizes]
        padding = f"{widths}, {dilations[0]}, {dilations[1]}"
    start = f"np.array({start}, '{x.dtype}')"
    return f"lax.reduce_window({x}, {start}, lax.{how}, {sizes}, {strides}, {padding})"


@operation("f", rank=1)
def _pool_gradient(draft: Draft, x: Variable) -> Variable:
    pooled = draft.axes(x)[:2]
    sizes = [min(draft.pick(2, 3), n) if at in pooled else 1 for at, n in enumerate(x.shape)]
    window = f"{sizes}, {[draft.pick(1, size) for size in sizes]}, '{draft.pick('SAME', 'VALID')}'"
    pool = f"lax.reduce_window(x, -np.inf, lax.max, {window})"
    # It has no derivative of its own everywhere.
    return draft.add(f"jax.grad(lambda x: ({pool} ** 2).sum())(lax.stop_gradient({x}))", x)


@operation(REAL, rank=1)
def _sort(draft: Draft, x: Variable) -> str:
    axis = draft.axis(x)
    if draft.maybe(0.2):
        keys = draft.pick(1, 2)
        return f"lax.sort([{x}, {draft.like(x)}], {axis}, num_keys={keys})[1]"
    descending = ", descending=True" * draft.maybe(0.3)
    return f"jnp.{draft.pick('sort', 'argsort')}({x}, {axis}{descending})"


@operation(REAL, rank=1)
def _top(draft: Draft, x: Variable) -> str:
    return f"lax.top_k({x}, {min(draft.pick(1, 2, 5, 16, 40), x.shape[-1])})[{draft.pick(0, 1)}]"


@operation("i")
def _one_hot(draft: Draft, x: Variable) -> str:
    return f"jax.nn.one_hot({x}, {max(draft.length(x.size), 2)}, dtype='{draft.dtype(REAL)}')"

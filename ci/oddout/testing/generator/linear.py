"""Steps that call a library on most backends: products, convolutions, transforms and solvers."""

import math
import string

from oddout.testing.generator import shapes
from oddout.testing.generator.draft import INEXACT, NUMBERS, Draft, Variable, operation

_WIDER = {
    "bfloat16": "float32",
    "float16": "float32",
    "int8": "int32",
    "uint8": "int32",
    "int16": "int32",
}
_LARGEST_MATRIX = 48


def _options(draft: Draft, x: Variable) -> str:
    if x.dtype in _WIDER and draft.maybe():
        return f", preferred_element_type='{_WIDER[x.dtype]}'"
    return ", precision='highest'" * draft.maybe()


@operation(NUMBERS, rank=1, everyday=True)
def _matrix_product(draft: Draft, x: Variable) -> str:
    if x.rank == 2 and x.shape[0] ** 2 <= 4 * draft.total and draft.maybe(0.2):
        return f"{x} @ {draft.like(x)}.T"
    on_left = draft.maybe(0.7)
    summed = x.shape[-1 if on_left else max(x.rank - 2, 0)]
    free = [draft.length(max(x.size // summed, summed // 8))] * draft.maybe(0.85)
    shape, is_turned = [summed, *free][:: 1 if on_left else -1], draft.maybe(0.3)
    other = f"{draft.input(shape[::-1], x.dtype)}.T" if is_turned else draft.input(shape, x.dtype)
    operands = f"{x}, {other}" if on_left else f"{other}, {x}"
    return f"jnp.matmul({operands}{_options(draft, x)})"


@operation(NUMBERS, rank=1, everyday=True)
def _einsum(draft: Draft, x: Variable) -> str:
    lengths = dict(zip(string.ascii_lowercase, x.shape, strict=False))
    own = "".join(lengths)
    summed = [own[axis] for axis in draft.axes(x)] * draft.maybe(0.9)
    kept = [letter for letter in own if letter not in summed]
    shared = [*summed, *(letter for letter in kept if draft.maybe(0.4))]
    sizes = [math.prod(lengths[letter] for letter in each) for each in (kept, shared)]
    free = ["z"] * draft.maybe(0.8)
    lengths["z"] = draft.length(max(sizes[0], sizes[1] // 8))
    other, result = (draft.chance.sample(each, len(each)) for each in (shared + free, kept + free))
    y = draft.input([lengths[letter] for letter in other], x.dtype)
    return f"jnp.einsum('{own},{''.join(other)}->{''.join(result)}', {x}, {y}{_options(draft, x)})"


@operation("f", rank=3, everyday=True)
def _convolve(draft: Draft, x: Variable) -> str:
    if x.rank > 5:
        x = draft.reshape(x, shapes.regrouped(draft.chance, x.shape, 4))
    spatial = "DHW"[5 - x.rank :]
    layout = draft.pick(f"N{spatial}C", f"NC{spatial}")
    lengths = dict(zip(layout, x.shape, strict=True))
    groups = draft.pick(1, 1, *(n for n in (2, 3, lengths["C"]) if lengths["C"] % n == 0))
    window = [min(draft.pick(1, 2, 3, 3, 5), lengths[letter]) for letter in spatial]
    outputs = groups * min(draft.length(x.size // lengths["C"] * groups), 16)
    sizes = dict(zip(f"OI{spatial}", [outputs, lengths["C"] // groups, *window], strict=True))
    kernel_layout = draft.pick(f"{spatial}IO", f"OI{spatial}")
    kernel = draft.input([sizes[letter] for letter in kernel_layout], x.dtype)
    strides, padding = [draft.pick(1, 1, 2) for _ in spatial], draft.pick("'SAME'", "'VALID'")
    if draft.maybe(0.3):
        dilations = [[draft.pick(1, 1, 2) for _ in spatial] for _ in range(2)]
        padding = (
            f"{[(n - 1, draft.pick(n - 1, n)) for n in window]}, {dilations[0]}, {dilations[1]}"
        )
    numbers = f"dimension_numbers={layout, kernel_layout, layout}, feature_group_count={groups}"
    return f"lax.conv_general_dilated({x}, {kernel}, {strides}, {padding}, {numbers})"


@operation(INEXACT, rank=1)
def _fourier(draft: Draft, x: Variable) -> str:
    x = draft.without_half_precision(x)
    axes = draft.axes(x)[:3]
    if x.kind == "f" and draft.maybe():
        there = f"jnp.fft.rfftn({x}, axes={axes})"
        back = f"jnp.fft.irfftn({there}, {[x.shape[axis] for axis in axes]}, {axes})"
        return draft.pick(there, back)
    return f"jnp.fft.{draft.pick('fftn', 'ifftn')}({x}, axes={axes})"


@operation(INEXACT, rank=2)
def _factorise(draft: Draft, x: Variable) -> str:
    """A NaN can hang a vendor's iterative solver, so the matrices are made tame first."""
    x = draft.without_half_precision(x)
    n = min(*x.shape[-2:], _LARGEST_MATRIX)
    x = draft.add(f"{x}[{':2, ' * (x.rank - 2)}:{n}, :{n}]")
    x = draft.add(f"jnp.where(abs({x}) < 4, {x}, 1)", x)
    heavy = f"{x} + {20 * n} * jnp.eye({n}, dtype='{x.dtype}')"
    side = f"left_side={draft.maybe()}, lower={draft.maybe()}, transpose_a={draft.maybe()}"
    return draft.pick(
        f"jnp.linalg.{draft.pick('cholesky', 'inv', 'det')}({heavy})",
        f"jnp.linalg.solve({heavy}, {x})",
        f"lax.linalg.triangular_solve({heavy}, {x}, {side})",
        *(
            f"jnp.linalg.{name}({x})"
            for name in ("eigvalsh", "svdvals")
            if not draft.is_transformed
        ),
    )

"""Steps that work on each element by itself."""

from oddout.testing.generator.draft import (
    DTYPES,
    INEXACT,
    NUMBERS,
    ORDERED,
    REAL,
    Draft,
    Variable,
    operation,
)

_FOR_STORAGE = (
    *("float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"),
    *("float8_e4m3b11fnuz", "float8_e4m3", "float8_e3m4"),
)


@operation(NUMBERS, everyday=True)
def _add_or_subtract(draft: Draft, x: Variable) -> str:
    operands = draft.chance.sample([x.name, draft.partner(x)], 2)
    return draft.pick(" + ", " - ").join(operands)


@operation(NUMBERS, everyday=True)
def _multiply(draft: Draft, x: Variable) -> str:
    return draft.pick(f"{x} * {x}", f"{x} ** 2", *[f"{x} * {draft.partner(x)}"] * 4)


@operation(INEXACT, everyday=True)
def _divide(draft: Draft, x: Variable) -> str:
    return " / ".join(draft.chance.sample([x.name, draft.partner(x)], 2))


@operation(ORDERED, everyday=True)
def _limit(draft: Draft, x: Variable) -> str:
    if x.kind != "b" and draft.maybe(0.3):
        return draft.pick(f"jnp.clip({x}, 1, 3)", f"jax.nn.relu({x})", f"jax.nn.relu6({x})")
    return f"jnp.{draft.pick('maximum', 'minimum')}({x}, {draft.partner(x)})"


@operation(NUMBERS, everyday=True)
def _sign_and_size(draft: Draft, x: Variable) -> str:
    return draft.pick(f"-{x}", f"abs({x})", f"jnp.square({x})", f"jnp.sign({x})", f"{x} ** 3")


@operation(everyday=True)
def _convert(draft: Draft, x: Variable) -> Variable:
    return draft.cast(x, draft.dtype(draft.pick(x.kind, "f", "fciub")))


@operation(ORDERED, everyday=True)
def _compare(draft: Draft, x: Variable) -> str:
    return f"{x} {draft.pick('<', '<=', '>', '>=', '==', '!=')} {draft.partner(x)}"


@operation(everyday=True)
def _where(draft: Draft, x: Variable) -> str:
    if x.kind == "b":
        other = draft.input(x.shape, draft.dtype(NUMBERS))
        return f"jnp.where({x}, {other}, {draft.pick(0, draft.like(other).name)})"
    if x.kind != "c" and draft.maybe():
        mask = f"{x} > {draft.pick(0, 1, draft.like(x).name)}"
    else:
        mask = draft.input(x.shape[draft.chance.randint(0, x.rank) :], "bool").name
    return f"jnp.where({mask}, {', '.join(draft.chance.sample([x.name, draft.partner(x)], 2))})"


@operation(INEXACT, everyday=True)
def _common_function(draft: Draft, x: Variable) -> str:
    names = ("jnp.exp", "jnp.log", "jnp.sqrt", "jnp.tanh", "lax.rsqrt", "jax.nn.sigmoid")
    return f"{draft.pick(*names)}({x})"


@operation(INEXACT)
def _elementary_function(draft: Draft, x: Variable) -> str:
    names = "sin cos tan sinh cosh arcsin arccos arctan arcsinh arccosh arctanh"
    names += " expm1 log1p exp2 log2 log10 reciprocal"
    return f"jnp.{draft.pick(*names.split())}({x})"


@operation("f")
def _special_function(draft: Draft, x: Variable) -> str:
    # JAX has no second derivative of igamma.
    if draft.maybe(0.1) and not (draft.is_transformed and draft.depth > 1):
        # Their series take hours to converge for large arguments.
        x = draft.without_half_precision(x)
        a, b = (f"jnp.where(abs({each}) < 20, abs({each}), 1)" for each in (x, draft.like(x)))
        series = ["igamma", "igammac", *["zeta"] * (not draft.is_transformed)]
        more = [f"lax.betainc({a}, {b}, {b} / 20)", f"lax.polygamma(jnp.ones_like({x}), {b})"]
        return draft.pick(
            f"lax.{draft.pick(*series)}({a} + 1.5, {b})", *more * (not draft.is_transformed)
        )
    names = "erf erfc erf_inv lgamma digamma bessel_i0e bessel_i1e cbrt"
    return f"lax.{draft.pick(*names.split())}({x})"


@operation("f")
def _activation(draft: Draft, x: Variable) -> str:
    names = "gelu silu softplus elu leaky_relu log_sigmoid hard_tanh hard_swish soft_sign selu"
    return f"jax.nn.{draft.pick(*names.split())}({x})"


@operation("f")
def _binary_function(draft: Draft, x: Variable) -> str:
    names = "power arctan2 hypot logaddexp fmod remainder fmax fmin heaviside"
    return f"jnp.{draft.pick(*names.split())}({x}, {draft.partner(x)})"


@operation("f")
def _round(draft: Draft, x: Variable) -> str:
    if draft.maybe(0.2):
        return f"lax.reduce_precision({x}, 5, {draft.pick(2, 5)})"
    if draft.maybe(0.1) and not draft.is_transformed:
        return f"lax.nextafter({x}, {draft.like(x)})"
    return f"{draft.pick('jnp.floor', 'jnp.ceil', 'jnp.round', 'jnp.trunc', 'lax.round')}({x})"


@operation("f")
def _classify(draft: Draft, x: Variable) -> str:
    return f"jnp.{draft.pick('isnan', 'isinf', 'isfinite', 'nan_to_num')}({x})"


@operation("iu")
def _divide_integers(draft: Draft, x: Variable) -> str:
    if draft.maybe(0.3):
        return f"lax.{draft.pick('div', 'rem', 'mulhi')}({x}, {draft.like(x)})"
    return f"{x} {draft.pick('//', '%')} {draft.partner(x)}"


@operation("iub")
def _logic(draft: Draft, x: Variable) -> str:
    return f"~{x}" if draft.maybe(0.2) else f"{x} {draft.pick(*'&|^')} {draft.like(x)}"


@operation("iu")
def _bits(draft: Draft, x: Variable) -> str:
    if draft.maybe(0.3):
        return f"lax.{draft.pick('clz', 'population_count')}({x})"
    shift = draft.pick("left", "right_logical", "right_arithmetic")
    by = f"jnp.full_like({x}, {draft.pick(1, 3, 7)})" if draft.maybe() else f"{draft.like(x)} & 7"
    return f"lax.shift_{shift}({x}, {by})"


@operation(REAL)
def _bitcast(draft: Draft, x: Variable) -> str:
    bits = "".join(filter(str.isdigit, x.dtype))
    alike = [
        name for name, (kind, _) in DTYPES.items() if name.endswith(f"t{bits}") and kind in REAL
    ]
    return f"lax.bitcast_convert_type({x}, '{draft.pick(*alike)}')"


@operation(REAL)
def _store_narrow(draft: Draft, x: Variable) -> str:
    narrow = draft.pick(*(_FOR_STORAGE if x.kind == "f" else ("int4", "uint4")))
    stored = f"{x}.astype('{narrow}')"
    if x.rank:
        stored = draft.pick(stored, f"{stored}.T", f"jnp.concatenate([{stored}, {stored}], -1)")
    return f"{stored}.astype('{x.dtype}')"


@operation("c")
def _complex_part(draft: Draft, x: Variable) -> str:
    return draft.pick(f"{x}.real", f"{x}.imag", f"{x}.conj()", f"jnp.angle({x})", f"{x} * 1j")


@operation()
def _barrier(draft: Draft, x: Variable) -> str:
    return f"{draft.pick('lax.stop_gradient', 'jnp.copy', 'lax.optimization_barrier')}({x})"

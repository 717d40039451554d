"""What the oracle insists on, and what it lets pass."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from oddout.compat import jaxprs
from oddout.testing.oracle.bounded import given
from oddout.testing.oracle.programs import evaluate

NAN, INF = np.nan, np.inf
f32, i32, i8 = np.float32, np.int32, np.int8


def rules_out(function, inputs, result):
    arrays = [*map(np.asarray, inputs)]
    (bound,) = evaluate(jaxprs.body_of(jax.make_jaxpr(function)(*arrays)), [*map(given, arrays)])
    return bound.violated_by(np.asarray(result, bound.dtype)).any()


def count_up(x):
    return lax.while_loop(lambda x: x < 5, lambda x: x + 2, x)


def exact_product(x, y):
    return jnp.dot(x, y, precision="highest")


# A function, its inputs, a result that is right, and the nearest one that is wrong.
CERTAIN = {
    "a sum of whole numbers is exact": (jnp.sum, [f32([1] * 5000)], 5000, 5000.0005),
    "a maximum keeps NaN": (jnp.max, [f32([1, NAN, 2])], NAN, 2),
    "so does a sum of maxima": (lambda x: jnp.maximum(x, 0).sum(), [f32([NAN, 2])], NAN, 2),
    "and a product of matrices": (jnp.dot, [f32([NAN, 1]), f32([2, 1])], NAN, 1),
    "infinity stays": (lambda x: x * 0.1 + 1, [f32(INF)], INF, 3e38),
    "integers wrap": (lambda x: (x - 1).max(), [i8([-128, 0])], 127, -1),
    "division truncates": (lax.div, [i32(-7), i32(2)], -3, -4),
    "a function is accurate": (jnp.log1p, [f32(-0.4)], -0.5108256, -0.51083),
    "the highest precision is not TF32": (exact_product, [f32([1.0001]), f32([1])], 1.0001, 1),
    "the first of equals wins": (jnp.argmax, [f32([3, 1, 3])], 0, 2),
    "a sort is stable": (jnp.argsort, [f32([2, 1, 2])], [1, 0, 2], [1, 2, 0]),
    "a slice is moved inside": (
        lambda x, at: lax.dynamic_slice(x, [at], [2]),
        [f32([1, 2, 3]), i32(9)],
        [2, 3],
        [3, 3],
    ),
    "updates add up, or are dropped": (
        lambda x, at: x.at[at].add(1, mode="drop"),
        [f32([0, 0]), i32([1, 1, 7])],
        [0, 2],
        [0, 3],
    ),
    "each item of a loop stops by itself": (jax.vmap(count_up), [i32([0, 5])], [6, 5], [6, 11]),
    "a gradient": (jax.grad(lambda x: (x * x).sum()), [f32([1, 2])], [2, 4], [2, 2]),
    "eigenvalues": (jnp.linalg.eigvalsh, [f32([[2, 1], [1, 2]])], [1, 3], [1, 3.01]),
}
# A function, its inputs, and results that backends may rightly give.
OPEN = {
    "the order of a sum": (jnp.sum, [f32([1e8, 1, -1e8])], [0, 1]),
    "a sum kept in half precision": (jnp.dot, [np.ones(300, "bfloat16")] * 2, [300, 256]),
    "a narrower range within rounding": (
        lambda x: lax.reduce_precision(x.sum(), 5, 5),
        [f32([1e30, 1e6, -1e30])],
        [0, INF],
    ),
    "TF32": (jnp.dot, [f32([1.0001]), f32([1])], [1.0001, 1]),
    "a wider type in between": (
        lambda x: x.astype("bfloat16").astype(f32),
        [f32(1.001)],
        [1, 1.001],
    ),
    "an overflow in between": (lambda x: jnp.log(jnp.exp(x)), [f32(200)], [INF, 200]),
    "regrouped quotients": (lambda x: x / (x / (x * 2)), [f32(1e30)], [2e30, INF]),
    "subnormals": (lambda x: x * 2, [f32(1e-40)], [0, 2e-40]),
    "their order": (jnp.sort, [f32([1e-39, -1e-39])], [[1e-39, -1e-39], [-1e-39, 1e-39]]),
    "what follows from an open result": (lambda x: 1 / (x - x) / 2, [f32(1)], [INF, -INF]),
    "a domain within rounding": (lambda x: jnp.arcsin(x.sum()), [f32([1e8, 2, -1e8])], [NAN, 0]),
    "a masked NaN": (lambda x, mask: x * mask, [f32(NAN), False], [NAN, 0]),
    "the sign of zero": (lambda x: 1 / (x - x), [f32(1)], [INF, -INF]),
    "a comparison within rounding": (lambda x: x * 0.1 * 10 > x, [f32(3)], [False, True]),
    "a position within rounding": (lambda x: (x * 0.1).argmax(), [f32([3, 3.0000002])], [0, 1]),
    "duplicate updates": (
        lambda x, at: x.at[at].set(jnp.array([1.0, 2.0])),
        [f32([0]), i32([0, 0])],
        [[1], [2]],
    ),
    "a slice that starts before the array": (
        lambda x, at: lax.dynamic_slice(x, [at], [1]),
        [f32([1, 2]), i32(-9)],
        [[1], [2]],
    ),
    "where SciPy would never finish": (jax.grad(lax.digamma), [f32(-1e15)], [INF, NAN]),
    "a complex subnormal": (jnp.log, [np.complex64(1e-39)], [-INF, -89.8]),
    "a pole within rounding": (
        lambda x: jnp.log1p(x.sum()),
        [np.complex64([-1, 1e-8])],
        [-INF, -18.42],
    ),
    "a quotient at the edge of its bound": (
        lambda x, y: lax.round(x.astype("float8_e4m3fn").astype(f32)) / y,
        [f32(0.49), f32(3)],
        [0, 1 / 3],
    ),
    "division by zero": (lax.div, [i32(1), i32(0)], [-1, 0]),
    "a float that no integer holds": (lambda x: x.astype(i8), [f32(300)], [127, 44]),
    "a shift past the width": (lax.shift_left, [i32(1), i32(32)], [0, 1]),
    "an operation with no rule": (lambda x: lax.linalg.schur(x)[0], [f32([[1]])], [[[1]], [[7]]]),
}


@pytest.mark.parametrize("name", CERTAIN)
def test_a_wrong_result_is_ruled_out(name):
    function, inputs, right, wrong = CERTAIN[name]
    assert not rules_out(function, inputs, right)
    assert rules_out(function, inputs, wrong)


@pytest.mark.parametrize("name", OPEN)
def test_what_jax_does_not_promise_passes(name):
    function, inputs, results = OPEN[name]
    assert [result for result in results if rules_out(function, inputs, result)] == []

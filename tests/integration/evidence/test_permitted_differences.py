"""A correct GPU is not accused, and a permitted difference hides no fault of the same operation."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from oddout.compat import jaxprs
from oddout.evidence.locator.computation import Computation, Settings, Step, Value
from oddout.evidence.locator.grading import Level, grade
from oddout.evidence.locator.interpreter import Side
from oddout.testing.permitted import PermittedDifference
from tests.integration.evidence.simulated_gpu import locate, run_scenarios

SUBNORMAL = np.float32([1e-40, 1, -1])
MATRIX = np.random.default_rng(0).normal(size=(64, 64)).astype("float32")
DUPLICATES = np.int32([[0], [0], [2]])
SCATTER_NUMBERS = lax.ScatterDimensionNumbers((), (0,), (0,))


def grade_device_result(function, operands, compute_result):
    """Grade the last operation of `function`, with `compute_result(judge's)` as the device's."""
    body = jaxprs.body_of(jax.make_jaxpr(function)(*operands))
    equation = body.equations[-1]
    while jaxprs.called_body(equation):
        equation = jaxprs.called_body(equation)[0].equations[-1]
    pairs = zip(operands, equation.invars, strict=True)
    values = [Value(np.asarray(array), variable.aval) for array, variable in pairs]
    computation = Computation([Step(equation, equation.params, values, [])], Settings.current())
    judged = computation.run(Side.JUDGE)
    found = [np.asarray(compute_result(judged[-1].copy()), judged[-1].dtype)]
    return grade(computation, [*judged[:-1], *found], judged)


def keep_fraction_bits(array, bits, *, rounds=False):
    dropped = 23 - bits
    integers = array.view("uint32") + np.uint32(rounds << dropped - 1)
    return (integers >> dropped << dropped).view("float32")


def multiply_with_bits(a, b, bits, **options):
    return keep_fraction_bits(a, bits, **options) @ keep_fraction_bits(b, bits, **options)


def with_element(array, index, value):
    array = array.copy()
    array[index] = value
    return array


def dot_with(precision):
    return lambda a, b: lax.dot(a, b, precision=precision)


def scatter(operand, indices, updates):
    return lax.scatter(operand, indices, updates, SCATTER_NUMBERS)


def scatter_add(operand, indices, updates):
    return lax.scatter_add(operand, indices, updates, SCATTER_NUMBERS)


def convolve(image, kernel):
    return lax.conv(image, kernel, (1,), "VALID", precision="highest")


ZEROS = np.zeros(3, "float32")
UPDATES = ZEROS, DUPLICATES, np.float32([5, 6, 7])
# In order, the small terms are lost against 2,048. In reverse they are not.
HALF_SUM = np.float16([0]), np.zeros((401, 1), "int32"), np.float16([2048] + [0.75] * 400)
CANCELLING = np.full((1, 4000), 0.1, "float32"), np.float32([[0.1]] * 3000 + [[-0.3]] * 1000)
TF32_PRODUCT = multiply_with_bits(MATRIX, MATRIX, 10)
BANDS = [np.float32([[0, 1, 1], [np.inf, 1, 1]]), np.full((2, 3), 4, "float32")]
TRIDIAGONAL = *BANDS, np.float32([[1, 1, 0]] * 2), np.ones((2, 3, 1), "float32")
SIGNAL = np.float32([[[1000, 1, 1, 1, 1, 1]]]), np.ones((1, 1, 2), "float32")
LIMITS = np.float32(0), np.float32(1)

# The difference, an operation, its operands, a correct GPU's result, and faulty results.
CASES = {
    "subnormal comparison": (
        PermittedDifference.SUBNORMALS,
        lax.gt,
        (SUBNORMAL, ZEROS),
        lambda _: [True, True, False],
        [lambda _: [True, True, True]],
    ),
    "subnormal logarithm": (
        PermittedDifference.SUBNORMALS,
        lax.log,
        (SUBNORMAL[:2],),
        lambda _: np.log(SUBNORMAL[:2]),
        [lambda _: [-50, 0], lambda _: [np.nan, 0]],
    ),
    "subnormal result": (
        PermittedDifference.SUBNORMALS,
        lax.exp,
        (np.float32([-95, 0]),),
        lambda _: [np.exp(-95.0), 1],
        [lambda _: [np.exp(-95.0), 2]],
    ),
    "duplicate updates": (
        PermittedDifference.DUPLICATE_UPDATES,
        scatter,
        UPDATES,
        lambda _: [5, 0, 7],
        [lambda _: [11, 0, 7], lambda _: [0, 0, 7], lambda _: [7, 0, 7], lambda _: [5, 0, 6]],
    ),
    "order of a sum": (
        PermittedDifference.SCATTER_ORDER,
        scatter_add,
        HALF_SUM,
        lambda _: [2348],
        [lambda _: [1], lambda _: [np.nan]],
    ),
    "TF32": (
        PermittedDifference.TF32,
        dot_with(None),
        (MATRIX, MATRIX),
        lambda _: TF32_PRODUCT,
        [
            lambda _: multiply_with_bits(MATRIX, MATRIX, 7, rounds=True),
            lambda _: with_element(TF32_PRODUCT, (3, 3), TF32_PRODUCT[3, 3] + 0.5),
            lambda _: with_element(TF32_PRODUCT, (3, 3), np.nan),
        ],
    ),
    "TF32 with equal rounding errors": (
        PermittedDifference.TF32,
        dot_with("high"),
        CANCELLING,
        lambda _: multiply_with_bits(*CANCELLING, 10),
        [lambda _: [[1]]],
    ),
    "an algorithm that the CPU refuses": (
        PermittedDifference.DOT_ALGORITHM,
        dot_with("TF32_TF32_F32"),
        (MATRIX, MATRIX),
        lambda _: multiply_with_bits(MATRIX, MATRIX, 10, rounds=True),
        [lambda _: multiply_with_bits(MATRIX, MATRIX, 7, rounds=True)],
    ),
    "bfloat16 algorithm": (
        PermittedDifference.DOT_ALGORITHM,
        dot_with("BF16_BF16_BF16"),
        (MATRIX, MATRIX),
        lambda _: multiply_with_bits(MATRIX, MATRIX, 7, rounds=True),
        [lambda product: product.T],
    ),
    "Winograd convolution": (
        PermittedDifference.CONVOLUTION_ALGORITHM,
        convolve,
        SIGNAL,
        lambda result: result + 1e-3,
        [lambda result: result + 0.1],
    ),
    "tridiagonal ends": (
        PermittedDifference.TRIDIAGONAL_ENDS,
        lax.linalg.tridiagonal_solve,
        TRIDIAGONAL,
        lambda result: with_element(result, 1, np.nan),
        [lambda result: with_element(result, 0, np.nan), lambda result: with_element(result, 1, 9)],
    ),
    "uniform generator": (
        PermittedDifference.RANDOM_BITS,
        lambda low, high: lax.rng_uniform(low, high, (4,)),
        LIMITS,
        lambda result: result[::-1],
        [lambda result: result + 2],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_correct_result_is_permitted(name):
    difference, function, operands, compute_correct, _ = CASES[name]
    verdict = grade_device_result(function, operands, compute_correct)
    assert (verdict.level, verdict.permitted) == (Level.ROUNDING, difference.value)


@pytest.mark.parametrize("name", CASES)
def test_fault_in_the_same_operation_is_reported(name):
    _, function, operands, _, faulty_results = CASES[name]
    for compute_faulty in faulty_results:
        verdict = grade_device_result(function, operands, compute_faulty)
        assert verdict.level > Level.ROUNDING and not verdict.permitted


@pytest.mark.parametrize("precision", ["highest", "BF16_BF16_F32_X9"])
def test_tf32_is_a_fault_at_full_precision(precision):
    verdict = grade_device_result(dot_with(precision), (MATRIX, MATRIX), lambda _: TF32_PRODUCT)
    assert (verdict.level, verdict.permitted) == (Level.IMPRECISE, "")


@pytest.mark.parametrize("seed", range(8))
def test_tf32_is_permitted_on_random_matrices(seed):
    rng = np.random.default_rng(seed)
    size, mean = rng.choice([1, 7, 300]), rng.choice([0, 3])
    a, b = (rng.normal(mean, size=(2, 40, size)) * 10.0 ** rng.integers(-3, 4, size)).astype("f4")
    b = b.T.copy()
    product = multiply_with_bits(a, b, 10, rounds=bool(seed % 2))
    verdict = grade_device_result(dot_with(None), (a, b), lambda _: product)
    assert verdict.permitted == PermittedDifference.TF32.value


def scatter_first_update(bind, operand, indices, updates, **params):
    return bind(operand, indices[::-1], updates[::-1], **params)


def scatter_wrongly_at_end(bind, operand, indices, updates, **params):
    result = scatter_first_update(bind, operand, indices, updates, **params)
    return jnp.where(result == 9, 8, result)


def compare_without_flushing(bind, x, y):
    if x.dtype != np.float32:
        return bind(x, y)
    return bind(x, y) | ((y == 0) & bind(lax.bitcast_convert_type(x, "int32"), np.int32(0)))


GPU_BRANCHES = {
    "platform_index": lambda _, platforms: np.int32(len(platforms) - 1),
    "cond": lambda bind, *operands, branches, **_: bind(*operands, branches=branches),
}


def run_platform_dependent():
    function = jax.jit(lambda x: lax.platform_dependent(x, cpu=lambda x: x + 1, default=lax.sqrt))
    return function(np.float32([4, 9])).tolist()


def set_twice(last_update):
    return jax.jit(scatter)(ZEROS, DUPLICATES, np.float32([5, 6, last_update])).tolist()


SCENARIOS = {
    "subnormal": lambda: locate(
        lambda: jax.jit(lambda x: (x > 0).sum())(SUBNORMAL) == 1, gt=compare_without_flushing
    ),
    "duplicates": lambda: locate(lambda: set_twice(7) == [6, 0, 7], scatter=scatter_first_update),
    "fault after duplicates": lambda: locate(
        lambda: [set_twice(update)[2] for update in (1, 2, 3, 9)] == [1, 2, 3, 9],
        scatter=scatter_wrongly_at_end,
    ),
    "platform": lambda: locate(lambda: run_platform_dependent() == [5, 10], **GPU_BRANCHES),
    "fault in branch": lambda: locate(
        lambda: run_platform_dependent() in ([5, 10], [2, 3]),
        sqrt=lambda bind, x, **params: bind(x, **params) + 1,
        **GPU_BRANCHES,
    ),
}


@pytest.fixture(scope="module")
def answers():
    return run_scenarios(__name__)


@pytest.mark.parametrize(
    ("scenario", "primitive", "difference"),
    [
        ("subnormal", "gt", PermittedDifference.SUBNORMALS),
        ("duplicates", "scatter", PermittedDifference.DUPLICATE_UPDATES),
        ("platform", "cond", PermittedDifference.PLATFORM_BRANCH),
    ],
)
def test_failure_is_attributed_to_the_permitted_difference(
    answers, scenario, primitive, difference
):
    (operation,) = answers[scenario]["operations"]
    assert (operation["primitives"], operation["confirmed"]) == ([primitive], True)
    assert (operation["severity"], operation["permitted"]) == ("rounding", difference.value)


@pytest.mark.parametrize(
    ("scenario", "primitive"), [("fault after duplicates", "scatter"), ("fault in branch", "sqrt")]
)
def test_failure_is_attributed_to_the_fault_beside_it(answers, scenario, primitive):
    operation = answers[scenario]["operations"][-1]
    assert (operation["primitives"], operation["confirmed"]) == ([primitive], True)
    assert operation["severity"] == "wrong" and "permitted" not in operation

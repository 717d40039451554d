import jax.numpy as jnp
import numpy as np
import pytest
from jax import test_util

from oddout.evidence.difference import Difference
from oddout.evidence.failure import find_failure

GOT, WANTED = np.array([1.0, 5.0]), np.array([1.0, 2.0])


def failure_of(assertion, *arguments, **options):
    with pytest.raises(AssertionError) as caught:
        assertion(*arguments, **options)
    return find_failure(caught.value)


@pytest.mark.parametrize(
    "name",
    [
        "assert_allclose",
        "assert_array_equal",
        "assert_equal",
        "assert_almost_equal",
        "assert_array_almost_equal",
        "assert_array_almost_equal_nulp",
        "assert_array_max_ulp",
    ],
)
def test_numpy_assertions(name):
    found = failure_of(getattr(np.testing, name), GOT, WANTED)
    assert (found.actual.tolist(), found.expected.tolist()) == ([1, 5], [1, 2])
    assert Difference(found.actual, found.expected, found.rtol, found.atol).wrong == 1


@pytest.mark.parametrize("name", ["assert_equal", "assert_almost_equal", "assert_approx_equal"])
def test_scalars(name):
    found = failure_of(getattr(np.testing, name), 5.0, 2.0)
    assert Difference(found.actual, found.expected, found.rtol, found.atol).row(0)[1:] == (
        "5.0",
        "2.0",
    )


def test_the_member_of_a_container_that_differs():
    found = failure_of(np.testing.assert_equal, {"a": [WANTED, GOT]}, {"a": [WANTED, WANTED]})
    assert found.actual.tolist() == [1, 5]


def test_jax_gradient_checks():
    wrong = lambda primals, tangents: (primals[0] ** 2, tangents[0])  # noqa: E731
    found = failure_of(test_util.check_jvp, jnp.square, wrong, (np.float32([3, 3]),))
    np.testing.assert_allclose(found.expected / found.actual, 6, rtol=0.05)


@pytest.mark.parametrize(
    "arguments",
    [
        (np.testing.assert_array_equal, ["a"], ["b"]),
        (np.testing.assert_equal, {"a": 1}, {"b": 1}),
        (np.testing.assert_equal, [1, [2, 3]], [1, [2, 3], 4]),
        (np.testing.assert_array_less, GOT, WANTED),
        (np.testing.assert_, False),
    ],
)
def test_what_is_no_comparison_of_numbers(arguments):
    assert failure_of(*arguments) is None

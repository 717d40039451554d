import pytest

from tests.drawn_suites import check_drawn_suite

# In these a known operation must make the run green, which is rarely drawn.
GREEN_OPERATION_SEEDS = (302, 355, 358)


@pytest.mark.parametrize("seed", [*range(150), *GREEN_OPERATION_SEEDS])
def test_green_only_if_all_is_known_and_equal_backends_are_never_blamed(project, seed):
    check_drawn_suite(project, seed)

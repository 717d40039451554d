import pytest

from tests.drawn_suites import EXHAUSTED_BUDGETS, check_drawn_suite, draw_suite

# tests/slow/test_drawn_suites.py runs every seed below 150.
SEEDS = (5, 14, 15, 18, 23, 36, 40, 47)


@pytest.mark.parametrize("seed", SEEDS)
def test_green_only_if_all_is_known_and_equal_backends_are_never_blamed(project, seed):
    check_drawn_suite(project, seed)


def test_seeds_cover_budgets_operations_and_leaked_state():
    suites = list(map(draw_suite, SEEDS))
    assert set().union(*(suite.exhausted_budgets for suite in suites)) == set(EXHAUSTED_BUDGETS)
    assert set().union(*(suite.kinds for suite in suites)) >= {
        "leak",
        "grouped leak",
        "prerequisite",
        "known operation",
        "operation out of range",
    }

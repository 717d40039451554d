"""An operation is confirmed only against control runs, and with all that its correction removed."""

import itertools
import math
import random
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from oddout.evidence.locator import descent
from oddout.evidence.locator.confirmation import FlakyTestError, run_controlled_trial
from tests.integration.evidence.simulated_gpu import locate, open_locator, run_scenarios


class Switch:
    """The part of a Correction that a controlled trial uses."""

    active = True


def run_trial(get_outcome):
    switch = Switch()
    try:
        return run_controlled_trial([switch], lambda: get_outcome(switch.active))
    except FlakyTestError:
        return "flaky"
    finally:
        assert switch.active


def test_trial_confirms_a_test_that_follows_the_correction():
    assert run_trial(lambda active: active) is True


@pytest.mark.parametrize("period", [1, 2, 3, 4])
def test_trial_does_not_confirm_a_periodic_test(period):
    for pattern in itertools.product([False, True], repeat=period):
        outcomes = itertools.cycle(pattern)
        assert run_trial(lambda _, outcomes=outcomes: next(outcomes)) is not True


@pytest.mark.parametrize("failure_count", range(5))
def test_trial_does_not_confirm_a_test_that_stops_failing(failure_count):
    attempts = itertools.count()
    assert run_trial(lambda _: next(attempts) >= failure_count) is not True


def test_trial_rarely_confirms_a_random_test():
    rng = random.Random(0)
    outcomes = [run_trial(lambda _: rng.random() < 0.5) for _ in range(2000)]
    assert outcomes.count(True) < 20 < outcomes.count("flaky")


def negate_wrongly(bind, x):
    return bind(x) + 1


def check_negation(size):
    return bool(lax.neg(np.ones(size, "float32"))[0] == -1)


def check_negation_elsewhere(size):
    return bool(lax.neg(np.ones(size, "float32"))[0] == -1)


def answer_for_second_test(run_test):
    with open_locator(neg=negate_wrongly) as locator:
        assert locator.locate(lambda: check_negation(16), math.inf).operations[0].confirmed
        return locator.by_last_fault(run_test) or locator.locate(run_test, math.inf)


def make_flaky_test(failure_count):
    attempts = itertools.count()

    def run_test():
        check_negation(16)
        return next(attempts) >= failure_count

    return run_test


def check_two_sizes():
    return all([check_negation(16), check_negation_elsewhere(4)])


def check_late_loop_step():
    def compute_row(carry, row):
        return carry, lax.neg(row)

    rows = np.zeros(30, "float32")
    rows[24] = 3
    return jax.jit(lambda rows: lax.scan(compute_row, 0, rows)[1])(rows)[24] == -3


def locate_past_step_limit():
    with mock.patch.object(descent, "_MOST_LOOP_STEPS", 10):
        return locate(check_late_loop_step, neg=lambda bind, x: jnp.where(x == 3, x, bind(x)))


SCENARIOS = {
    "flaky in short cut": lambda: answer_for_second_test(make_flaky_test(1)),
    "flaky in search": lambda: locate(make_flaky_test(2), neg=negate_wrongly),
    "two sizes in short cut": lambda: answer_for_second_test(check_two_sizes),
    "two sizes in search": lambda: locate(check_two_sizes, neg=negate_wrongly),
    "late loop step": locate_past_step_limit,
}


@pytest.fixture(scope="module")
def answers():
    return run_scenarios(__name__)


@pytest.mark.parametrize("scenario", ["flaky in short cut", "flaky in search"])
def test_pass_without_correction_is_flaky(answers, scenario):
    assert (answers[scenario]["flaky"], answers[scenario]["operations"]) == (True, [])


@pytest.mark.parametrize("scenario", ["two sizes in short cut", "two sizes in search"])
def test_each_operand_type_and_source_line_is_listed(answers, scenario):
    large, small = answers[scenario]["operations"]
    assert (large["operands"], small["operands"]) == (["float32[16]"], ["float32[4]"])
    assert large["confirmed"] and small["confirmed"] and not answers[scenario]["flaky"]
    functions = {line["function"] for line in [small, *small["other_sources"]]}
    assert functions == {"check_negation", "check_negation_elsewhere"}


def test_fault_in_a_late_loop_step_is_located(answers):
    (operation,) = answers["late loop step"]["operations"]
    assert (operation["context"], operation["confirmed"]) == ("step 25 of a scan", True)

"""Reducing a program on faults that the pinned releases' CPU backend really has."""

import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from oddout.compat import jaxprs
from oddout.evidence import fuzzing
from oddout.evidence.locator.computation import Computation, Settings
from oddout.evidence.locator.grading import grade_of
from oddout.evidence.locator.interpreter import Side
from oddout.evidence.locator.reduction import as_steps, smallest_suspect
from oddout.evidence.locator.shrinking import Shrinker

ONE_NAN = np.where(np.arange(5000) == 17, np.nan, 1).astype("float32")


def reduced(function, *arrays):
    body = jaxprs.body_of(jax.make_jaxpr(function)(*arrays))
    whole = as_steps(body, arrays, Settings.current()._replace(by_numpy=True))
    with np.errstate(all="ignore"):
        return smallest_suspect(whole, time.monotonic() + 120, any_dtype=True)


def test_a_fault_in_a_loop_among_other_steps_comes_down_to_one():
    def program(x):
        _, tops = lax.scan(lambda _, row: (None, jnp.max(row + 1) * 2), None, jnp.stack([x, x]))
        return jnp.flip(x), -tops

    operation = reduced(program, ONE_NAN).operation
    assert (operation.primitives, operation.summary) == (["reduce_max"], "loses NaN")


def test_positions_are_not_turned_into_floats(monkeypatch):
    run = Computation.run

    def one_too_far(self, side, *given, **options):
        return [each + (side is Side.DEVICE) for each in run(self, side, *given, **options)]

    monkeypatch.setattr(Computation, "run", one_too_far)
    suspect = reduced(lambda x: lax.argmax(x, 1, "int32"), np.float32([[1, 2]]))
    assert suspect.operation.title == "argmax on float32[1,2] gives 2 for 1"


def test_a_program_that_is_right_has_no_suspect():
    assert reduced(lambda x: jnp.max(x[:100] + 1), ONE_NAN) is None


def test_an_error_of_the_oracles_is_not_held_against_the_backend(monkeypatch):
    monkeypatch.setattr(fuzzing.oracle, "evaluate", lambda *_: 1 / 0)
    with pytest.raises(fuzzing.UnjudgedError, match="ZeroDivisionError"):
        fuzzing.try_program(1, 0, "test", None)


def test_an_error_of_the_locators_leaves_the_finding(monkeypatch, tmp_path):
    monkeypatch.setattr(fuzzing, "_first_wrong", lambda *_: fuzzing.Failure("It is wrong.", []))
    monkeypatch.setattr(fuzzing, "smallest_suspect", lambda *_, **__: 1 / 0)
    message, [(_, note)] = fuzzing.try_program(1, 0, "test", tmp_path)
    assert message.startswith("It is wrong.") and "ZeroDivisionError" in note


def test_a_loops_operands_keep_the_sizes_of_its_body():
    def program(x):
        return lax.fori_loop(0, 2, lambda _, top: top + jnp.max(x), np.float32(0))

    body = jaxprs.body_of(jax.make_jaxpr(program)(ONE_NAN))
    with np.errstate(all="ignore"):
        whole = as_steps(body, [ONE_NAN], Settings.current()._replace(by_numpy=True))
        shrinker = Shrinker(whole, grade_of(whole))
        shrinker.shrink()
    assert [array.shape for array in shrinker.computation.arrays] == [ONE_NAN.shape]

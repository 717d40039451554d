"""Generated programs, with the oracle that judges them."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest

from oddout.compat import jaxprs
from oddout.core.digest import text_digest
from oddout.evidence.locator.computation import judge_options
from oddout.testing.generator.draft import OPERATIONS
from oddout.testing.generator.programs import first_steps, generate
from oddout.testing.oracle.bounded import given
from oddout.testing.oracle.programs import evaluate

# JAX's own warnings about the programs, as on a cast that drops an imaginary part.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")


def test_a_seed_tries_every_sequence_of_steps_before_it_repeats_one():
    pairs = {tuple(first_steps(5, 2 * turn + 1)) for turn in range(len(OPERATIONS) ** 2)}
    assert len(pairs) == len(OPERATIONS) ** 2
    assert first_steps(5, 1) != first_steps(6, 1)


def test_programs_are_valid_and_their_arrays_stay_near_the_size_that_was_drawn():
    for program in (generate(1, number) for number in range(300)):
        with jax.enable_x64(program.x64):
            equations = jax.jit(program.function()).trace(*program.types).jaxpr.eqns
        largest = max((each.aval.size for e in equations for each in e.outvars), default=0)
        assert largest <= 256 * program.total, program.text


def test_a_program_and_its_inputs_are_the_same_in_another_process():
    code = (
        "from oddout.testing.generator.programs import generate\n"
        "programs = [generate(3, number) for number in range(25)]\n"
        "seen = [(p.script(), [a.tobytes()[:64] for s in p.input_sets() for a in s])\n"
        "        for p in programs]"
    )
    env = os.environ | {"PYTHONHASHSEED": "7", "JAX_ENABLE_X64": "1"}
    printed = subprocess.check_output([sys.executable, "-c", f"{code}\nprint(seen)"], env=env)
    exec(code, here := {})
    assert printed.decode().strip() == str(here["seen"])


def test_the_cpus_results_pass_and_most_that_are_a_little_off_do_not():
    programs, caught = [generate(0, number) for number in range(50)], 0
    for program in programs:
        with jax.enable_x64(program.x64), np.errstate(all="ignore"):
            traced = jax.jit(program.function()).trace(*program.types)
            compiled, noticed = traced.lower().compile(judge_options()), False
            for arrays in program.input_sets():
                bounds = evaluate(jaxprs.body_of(traced.jaxpr), [*map(given, arrays)])
                results = [*map(np.array, compiled(*arrays))]
                for bound, result in zip(bounds, results, strict=True):
                    assert (bound.dtype, bound.value.shape) == (result.dtype, result.shape)
                    assert not bound.violated_by(result).any(), program.script()
                last = result.flat[-1]
                result.flat[-1] = ~last if result.dtype.kind in "biu" else last * 1.25 + 0.25
                noticed |= bound.violated_by(result).any()
        caught += noticed
    assert caught >= 0.85 * len(programs)


def test_a_name_keeps_its_program():
    """Issues store these names, and close when they pass. Other programs need other names."""
    assert text_digest("".join(generate(1, number).text for number in range(60)), 8) == "c4e8bd81"

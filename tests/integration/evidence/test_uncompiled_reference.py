"""The locator on results that depend on which operations are compiled together."""

import contextlib
import dataclasses
import math
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from oddout.evidence.locator.locate import Locator
from oddout.evidence.locator.reproduction import with_evidence
from tests.integration.evidence.simulated_gpu import locate, run_scenarios

VALUES = np.linspace(0.1, 1.7, 8, dtype="float32")


def subtract_squares(a, b):
    """Compiled together, on the CPU too, one square is not rounded: a fused multiply-add."""
    return a * a - b * b


def subtract_in_loop(a, b):
    return lax.scan(lambda carry, row: (carry, subtract_squares(*row)), 0, (a, b))[1]


def is_zero(function):
    return not np.asarray(jax.jit(function)(VALUES, VALUES)).any()


def locate_with_script():
    """Return the answer with the text of the script in place of its directory."""
    with TemporaryDirectory() as directory:
        root = Path(directory, "evidence")

        def attach_script(suspect):
            operation = with_evidence(suspect, root, "test")
            script = Path(directory, operation.evidence, "repro.py").read_text()
            return dataclasses.replace(operation, evidence=script)

        with contextlib.closing(Locator(attach_script)) as locator:
            return locator.locate(lambda: is_zero(subtract_squares), math.inf)


def fail_after(function):
    def run_test():
        function(VALUES)
        return False

    return run_test


def locate_under_variable():
    with mock.patch.dict(os.environ, JAX_ENABLE_X64="0"):
        return locate(fail_after(jnp.negative))


def locate_with_running_child():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as child:
        answer = locate(fail_after(jnp.negative))
        child.communicate(b"\n")
    return answer


SCENARIOS = {
    "agreeing": lambda: locate(fail_after(jax.jit(lambda x: -x + 1))),
    "unrelated": lambda: locate(fail_after(lambda _: is_zero(subtract_squares))),
    "variable": locate_under_variable,
    "child": locate_with_running_child,
    "straight": locate_with_script,
    "loop": lambda: locate(lambda: is_zero(subtract_in_loop)),
}


@pytest.fixture(scope="module")
def answers():
    return run_scenarios(__name__)


@pytest.mark.parametrize("scenario", ["straight", "loop"])
def test_group_that_the_cpu_shares_is_named(answers, scenario):
    (operation,) = answers[scenario]["operations"]
    assert operation["primitives"] == ["mul", "sub"]
    assert operation["confirmed"] and operation["shared_by_cpu"]


def test_group_that_the_cpu_shares_has_a_script(answers):
    script = answers["straight"]["operations"][0]["evidence"]
    assert "JAX_DISABLE_JIT=1" in script and "lax.sub(" in script


@pytest.mark.parametrize(
    ("scenario", "statement"),
    [
        ("agreeing", "is outside JAX's computations"),
        ("unrelated", "other results when they are run operation by operation"),
        ("variable", "also under JAX_ENABLE_X64"),
        ("child", "starts a process"),
    ],
)
def test_note_states_what_was_shown(answers, scenario, statement):
    assert statement in answers[scenario]["note"]
    assert not any(operation["confirmed"] for operation in answers[scenario]["operations"])


@pytest.mark.skipif(
    jax.__version_info__ >= (0, 12, 2), reason="its atanh does not depend on fusion"
)
def test_operation_that_is_wrong_only_alone_is_confirmed():
    program = """
import contextlib, math, jax, jax.numpy as jnp, numpy as np
from oddout.evidence.locator.locate import Locator

def compute(x):
    return jax.nn.softplus(-2 * jnp.arctanh(x)) + jnp.arctanh(x)

def run_test():
    x = np.float32([0.25, 1, -1])
    return np.allclose(jax.jit(compute)(x), compute(x), equal_nan=True)

print("fails" if not run_test() else "passes")
jax.clear_caches()
with contextlib.closing(Locator(lambda suspect: suspect.operation)) as locator:
    answer = locator.locate(run_test, math.inf)
print([each.primitives for each in answer.operations if each.confirmed])
"""
    flags = "enable_fast_math=true", "fast_math_honor_nans=false", "fast_math_honor_infs=false"
    env = os.environ | {"XLA_FLAGS": " ".join(f"--xla_cpu_{flag}" for flag in flags)}
    output = subprocess.check_output([sys.executable, "-c", program], env=env, text=True)
    assert output.splitlines() == ["fails", "[['atanh']]"]

"""The search for a workaround as it runs on a GPU, with a fault that the CPU has."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np

from oddout.compat import jaxprs
from oddout.evidence.locator.computation import Settings
from oddout.evidence.locator.grading import Level
from oddout.evidence.locator.reduction import as_steps
from oddout.evidence.locator.workarounds import as_flag, get_gpu_options, try_in_fresh_processes

FAST_MATH = "--xla_cpu_enable_fast_math=true --xla_cpu_fast_math_honor_nans=false"


def test_only_the_correcting_flag_is_found_and_an_unknown_one_is_skipped(monkeypatch):
    values = np.float32([1, np.nan, 2])
    body = jaxprs.body_of(jax.make_jaxpr(jnp.isnan)(values))
    computation = as_steps(body, [values], Settings.current())
    jax.devices()  # XLA reads its flags once, so only the fresh processes get the fault
    monkeypatch.setenv("XLA_FLAGS", FAST_MATH)
    options = [
        ("xla_no_such_flag", True),
        ("xla_gpu_autotune_level", 0),
        ("xla_cpu_enable_fast_math", False),
    ]
    assignments = try_in_fresh_processes([computation], options, Level.ROUNDING)
    assert list(assignments) == ["XLA_FLAGS=--xla_cpu_enable_fast_math=false"]


def test_installed_xla_parses_every_gpu_flag():
    options = dict.fromkeys([*get_gpu_options("cuda"), *get_gpu_options("rocm")])
    env = os.environ | {"XLA_FLAGS": " ".join(as_flag(*option) for option in options)}
    subprocess.run([sys.executable, "-c", "import jax; jax.devices()"], env=env, check=True)

"""Puts the fault named by ODDOUT_FAULT where a backend's would be: into the lowering of primitives.

ODDOUT_FAULT=csc_complex64_gives_nan python -m pytest -p tests.faults.inject suite

JAX's default device plays the faulty backend. Traced programs stay right, and so does what the
locator's judge compiles for a CPU client of its own.
"""

import dataclasses
import os
from functools import partial
from pathlib import Path

import jax
import jax.experimental.sparse
import pytest
from jax._src.interpreters import mlir

from tests.faults import fft_faults, kernel_faults, linalg_faults, plausible_faults, sparse_faults  # noqa: F401
from tests.faults.fault import FAULTS


def inject(fault):
    inside = False

    def lower(primitive, rule, context, *operands, **parameters):
        nonlocal inside
        if inside or context.module_context.backend not in (None, jax.devices()[0].client):
            return rule(context, *operands, **parameters)

        def faulty(*arrays):
            return fault.implementation(
                partial(primitive.bind, **parameters), *arrays, **parameters
            )

        inside = True
        try:
            return mlir.lower_fun(faulty, primitive.multiple_results)(context, *operands)
        finally:
            inside = False

    for table in (mlir._lowerings, mlir._platform_specific_lowerings["cpu"]):
        for primitive, entry in table.items():
            if primitive.name in fault.primitives:
                rule = partial(lower, primitive, entry.rule)
                table[primitive] = dataclasses.replace(entry, rule=rule)


def pytest_configure():
    name = os.environ.get("ODDOUT_FAULT")
    if name and name not in FAULTS:
        raise pytest.UsageError(f"ODDOUT_FAULT={name} is none of {', '.join(FAULTS)}")
    if name:
        inject(FAULTS[name])
        here = Path(__file__).parent  # the locator tries its script in a process of its own
        folders = [here / "startup", here.parents[1], os.environ.get("PYTHONPATH")]
        os.environ["PYTHONPATH"] = os.pathsep.join(map(str, filter(None, folders)))

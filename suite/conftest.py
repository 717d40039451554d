import re

import jax
import pytest

from oddout.testing import Draw

OPT_IN = {"hazard", "huge"}

# For test_collectives.py. It must be set before JAX starts, and changes nothing on a GPU.
jax.config.update("jax_num_cpu_devices", 4)


@pytest.fixture
def draw():
    return Draw()


@pytest.hookimpl(tryfirst=True)  # before pytest applies -m
def pytest_collection_modifyitems(config, items):
    for item in items:
        if any(_selects(mark.kwargs, item) for mark in item.iter_markers("smoke_when")):
            item.add_marker("smoke")
    unasked = OPT_IN - set(re.findall(r"\w+", config.option.markexpr))
    left_out = {item for item in items if any(map(item.get_closest_marker, unasked))}
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


def _selects(values, item):
    return all(
        item.callspec.params[name] in (wanted if isinstance(wanted, list) else [wanted])
        for name, wanted in values.items()
    )

"""The locator names the primitive of each reported fault that gives wrong values."""

import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from tests.faults.inject import FAULTS
from tests.faults.test_faults import EVERYTHING, ROOT

WRONG_VALUES = [
    name for name, fault in FAULTS.items() if fault.report and "Mismatch" in fault.symptom
]


def has_reproducer(operation, out):
    # An operation is recorded once for each operand type, and only one record has the bundle.
    return "evidence" in operation and (out / "cpu" / operation["evidence"] / "repro.py").exists()


def confirmed_operations(name, out):
    """Each with whether it has a script."""
    command = [sys.executable, "-m", "oddout", "run", "cpu", "--runner", "host", "--out", out]
    command += ["--", "-p", "tests.faults.inject", "-m", EVERYTHING]
    subprocess.run(
        [*command, f"suite/{FAULTS[name].caught_by}"],
        cwd=ROOT,
        env=os.environ | {"ODDOUT_FAULT": name, "PYTHONPATH": str(ROOT)},
        timeout=600,
    )
    properties = ElementTree.parse(out / "cpu/junit.xml").iter("property")
    found = [json.loads(p.get("value")) for p in properties if p.get("name") == "oddout.operation"]
    return [(each["primitives"], has_reproducer(each, out)) for each in found if each["confirmed"]]


@pytest.fixture(scope="module")
def located(tmp_path_factory):
    found = {
        name: confirmed_operations(name, tmp_path_factory.mktemp(name)) for name in WRONG_VALUES
    }
    print(*(f"{name}: {operations}" for name, operations in found.items()), sep="\n")
    return found


def test_no_other_operation_is_blamed(located):
    for name, operations in located.items():
        for primitives, _ in operations:
            assert len(primitives) == 1, name
            assert primitives[0] in FAULTS[name].primitives, name


def test_nine_in_ten_are_named(located):
    assert sum(map(bool, located.values())) >= 0.9 * len(located)

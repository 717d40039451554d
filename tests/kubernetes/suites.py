"""Test files for the projects that run in pods."""

WRONG_ON_ODD = """
import os

import numpy as np

from oddout.testing import assert_close

def test_numbers():
    wrong = os.environ["ODDOUT_BACKEND"] == "odd"
    assert_close(np.array([1.0, np.nan if wrong else 2.0]), np.array([1.0, 2.0]))
"""

# One worker runs these in turn, and stops in the third until Cluster.open_gate.
GATED = (
    WRONG_ON_ODD
    + """
def test_before():
    pass

def test_gate():
    import time
    while not os.path.exists("/tmp/gate"):
        time.sleep(0.1)

def test_after():
    pass
"""
)

CONFINED = """
import os
import pathlib
import time

import pytest

@pytest.fixture(scope="session", autouse=True)
def hold_the_gpus():
    time.sleep(8)

def test_user():
    assert os.getuid() != 0

def test_privileges():
    status = pathlib.Path("/proc/self/status").read_text()
    assert "CapBnd:\\t0000000000000000" in status
    assert "NoNewPrivs:\\t1" in status and "Seccomp:\\t2" in status

def test_token():
    assert not os.path.exists("/var/run/secrets/kubernetes.io")

def test_root_is_read_only():
    assert os.statvfs("/").f_flag & os.ST_RDONLY

def test_variable():
    assert os.environ["WORDS"] == "$(HOME) $$"

@pytest.mark.parametrize("number", range(6))
def test_loud(number):
    print("x" * 200_000)
    assert number
"""

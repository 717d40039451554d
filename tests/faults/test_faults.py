"""Each injected fault is caught by a case of the suite that passes without it."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.faults.inject import FAULTS

ROOT = Path(__file__).parents[2]
EVERYTHING = "hazard or not hazard"  # naming a marker opts in, and the CPU has nothing to fear


def run_suite(folder, tests, fault=""):
    """The exit code, and for each case its failure message or None."""
    report = folder / "junit.xml"
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "tests.faults.inject",
        "-p",
        "no:cacheprovider",
    ]
    command += ["-m", EVERYTHING, f"--junitxml={report}", f"--basetemp={folder / 'tmp'}"]
    done = subprocess.run(
        [*command, "--tb=line", *(f"suite/{test}" for test in tests)],
        cwd=ROOT,
        env={**os.environ, "ODDOUT_FAULT": fault, "JAX_PLATFORMS": "cpu"},
        timeout=600,
    )
    cases = ElementTree.parse(report).iter("testcase") if report.exists() else []
    return done.returncode, {
        f"{case.get('classname')}.py::{case.get('name')}": case[0].get("message")
        if len(case)
        else None
        for case in cases
    }


@pytest.fixture(scope="module")
def without_faults(tmp_path_factory):
    tests = sorted({fault.caught_by for fault in FAULTS.values()})
    return run_suite(tmp_path_factory.mktemp("clean"), tests)[1]


@pytest.mark.parametrize("name", FAULTS)
def test_fault_is_caught(name, without_faults, tmp_path):
    fault = FAULTS[name]
    assert without_faults[fault.caught_by] is None
    code, messages = run_suite(tmp_path, [fault.caught_by], name)
    if fault.symptom == "crash":
        assert code == -signal.SIGABRT
    else:
        assert code == pytest.ExitCode.TESTS_FAILED
        assert messages[fault.caught_by].startswith(fault.symptom)


def test_the_faults_model_at_least_25_different_reports():
    assert len({fault.report for fault in FAULTS.values() if fault.report}) >= 25

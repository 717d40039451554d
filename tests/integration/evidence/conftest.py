import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest


@pytest.fixture(scope="session")
def run_pytest():
    """Runs pytest with the plugin. Returns each test's outcome and properties, by its name."""

    def run(folder, *arguments, evidence="results/gpu/evidence", **variables):
        junit = folder / "results/gpu/junit.xml"
        options = ["-p", "oddout.evidence.plugin", "-p", "no:cacheprovider", f"--junitxml={junit}"]
        done = subprocess.run(
            [sys.executable, "-m", "pytest", *options, *arguments],
            cwd=folder,
            env=os.environ | {"ODDOUT_EVIDENCE": evidence, "ODDOUT_BACKEND": "gpu"} | variables,
            capture_output=True,
            text=True,
        )
        assert done.returncode in (0, 1), done.stdout + done.stderr
        return {
            case.get("name"): {
                "outcome": next((e.tag for e in case if e.tag != "properties"), "passed"),
                **{
                    p.get("name").removeprefix("oddout."): p.get("value")
                    for p in case.iter("property")
                },
            }
            for case in ElementTree.parse(junit).iter("testcase")
        }

    return run


@pytest.fixture(scope="module")
def project(request, tmp_path_factory):
    """A folder that holds the test module's SUITE."""
    folder = tmp_path_factory.mktemp("project")
    (folder / "test_it.py").write_text(request.module.SUITE)
    return folder


@pytest.fixture(scope="module")
def cases(project, run_pytest):
    return run_pytest(project, "-W", "error")

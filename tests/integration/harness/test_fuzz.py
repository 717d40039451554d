"""`oddout fuzz` on a backend that really mishandles NaN, in a project that has no suite."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.projects import Project

FAST_MATH = (
    "--xla_cpu_enable_fast_math=true --xla_cpu_fast_math_honor_nans=false"
    " --xla_cpu_enable_fast_min_max=true"
)
CONFIG = f"""
[tool.oddout]
runner = "host"
[tool.oddout.backends.cpu]
platform = "cpu"
[tool.oddout.backends.odd]
platform = "cpu"
env = {{ XLA_FLAGS = "{FAST_MATH}" }}
"""


@pytest.fixture(scope="module")
def fuzzed(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("cache"))
    shutil.rmtree(project.root / "suite")
    project.write({"pyproject.toml": CONFIG, "conftest.py": "raise RuntimeError"})
    project.results = project.root / "fuzz-results"
    project.oddout("fuzz", "odd", "--seed", 5, "--seconds", 1, "--workers", 1, code=1)
    (project.root / "conftest.py").unlink()
    return project


def test_a_finding_is_named_and_tried_on_the_reference(fuzzed):
    (cause,) = fuzzed.read("triage.json")["causes"]
    assert (cause["verdict"], cause["passes_on"]) == ("backend-only", ["cpu"])
    assert cause["operation"]["primitives"] == ["ne"]
    assert cause["command"] == "oddout fuzz odd --program=5-7"
    assert fuzzed.counts("odd") == (True, 19, 1)
    assert list(fuzzed.verdicts()) == ["generated_program[5-7]"]  # and no skip gaps


def test_one_command_makes_it_a_test_that_fails_only_there(fuzzed):
    (cause,) = fuzzed.read("triage.json")["causes"]
    fuzzed.oddout("add-case", cause["id"])
    (test,) = (fuzzed.root / "suite").glob("test_*.py")
    for flags, code in ((FAST_MATH, 1), ("", 0)):
        command, env = [sys.executable, "-m", "pytest", test], os.environ | {"XLA_FLAGS": flags}
        done = subprocess.run(command, cwd=fuzzed.root, env=env, capture_output=True)
        assert (done.returncode, b"AssertionError" in done.stdout) == (code, bool(code))
    assert "exists already" in fuzzed.oddout("add-case", cause["id"], code=2)
    assert "There is no cause" in fuzzed.oddout("add-case", "0000", code=2)
    test.unlink()


def test_an_accepted_finding_is_known_and_no_run_without_it_calls_it_fixed(fuzzed):
    fuzzed.oddout("accept", "fuzz-results")
    fuzzed.oddout("triage", "fuzz-results", "--out", "fuzz-results")
    assert fuzzed.read("triage.json")["causes"][0]["known"]
    fuzzed.write({"suite/test_it.py": "def test_fine(): pass"})
    assert "fixed" not in fuzzed.oddout("run", "odd").lower()
    assert "fixed" not in fuzzed.oddout("fuzz", "odd", "--program=1-0", "--out", "other").lower()
    assert "holds the results of tests" in fuzzed.oddout("fuzz", "--out", "results", code=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--program", "17"], "like --program 7-1024"),
        (["--shard", "1/2"], "Add --seed"),
        (["--shard", "1/2", "--program", "1-1"], "Leave out --shard"),
    ],
)
def test_wrong_usage_gets_a_remedy(project, arguments, message):
    assert message in project.oddout("fuzz", *arguments, code=2)

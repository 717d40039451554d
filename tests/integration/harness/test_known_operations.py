"""Known operations in real runs, with the NaN fault of the CPU's fast math."""

import signal

import pytest

from tests.projects import Project, finish, wait_until

CONFIG = """
[tool.oddout]
runner = "host"
[tool.oddout.backends.cpu]
platform = "cpu"
[tool.oddout.backends.fast]
platform = "cpu"
env = { XLA_FLAGS = "--xla_cpu_enable_fast_math=true --xla_cpu_fast_math_honor_nans=false" }
"""
KNOWN = """
[[failure]]
operation = "ne"
dtypes = "float32"
effect = "loses NaN"
min_size = 3
backend = "fast"
reason = "fast math"
"""
LIBRARY = """
import os
from pathlib import Path
import jax.numpy as jnp, numpy as np

STATE = Path(os.environ["STATE_DIRECTORY"])
VERSION = 1

def finds_nan(size=3):
    return bool(np.asarray(jnp.isnan(np.float32([np.nan] + [1] * (size - 1))))[0])

def count_run(name):
    with (STATE / name).open("a") as file:
        file.write(".")
    return (STATE / name).stat().st_size
"""
RUN = ("run", "fast", "--no-reference", "--workers", 1)


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "project", tmp_path / "cache")
    project.env["STATE_DIRECTORY"] = str(tmp_path)
    project.write(
        {"pyproject.toml": CONFIG, "suite/known-failures.toml": KNOWN, "suite/library.py": LIBRARY}
    )
    return project


def list_known_tests(project):
    findings = project.read("triage.json")["findings"]
    return {finding["test"].rpartition("::")[2] for finding in findings if finding.get("known")}


def test_confirmations_survive_cancellation_and_are_reused_until_code_changes(project, tmp_path):
    suite = """
        import sys, time
        import library

        def test_first():
            library.count_run("first")
            assert library.finds_nan()

        def test_second():
            is_locating = "oddout.evidence.locator.locate" in sys.modules
            while is_locating and (library.STATE / "block").exists():
                time.sleep(0.1)
            assert library.finds_nan()
            assert library.VERSION == 1
    """
    project.write({"suite/test_it.py": suite})
    (tmp_path / "block").touch()
    process = project.start(*RUN)
    journal = project.results / "fast/journal.jsonl"
    wait_until(lambda: journal.exists() and '"locating","done":1' in journal.read_text(), process)
    process.send_signal(signal.SIGINT)
    assert "this one was not analyzed" in finish(process, 3)
    assert list_known_tests(project) == {"test_first"}

    (tmp_path / "block").unlink()
    run_count = (tmp_path / "first").stat().st_size
    assert "locating: 1 of 1 failures analyzed" in project.oddout(*RUN, "--resume")
    assert (tmp_path / "first").stat().st_size == run_count

    output = project.oddout(*RUN, env={"ODDOUT_CACHE_SCOPE": "pull-7"})
    assert "Reusing the stored confirmations of 2 failures" in output
    assert (tmp_path / "first").stat().st_size == run_count + 1
    (cause,) = project.read("triage.json")["causes"]
    assert (project.results / cause["evidence"] / "repro.py").is_file()

    # The test and its failure are unchanged, but correcting the operation no longer makes it pass.
    project.write({"suite/library.py": LIBRARY.replace("VERSION = 1", "VERSION = 2")})
    project.oddout(*RUN, code=1)
    assert list_known_tests(project) == {"test_first"}


def test_known_operation_hides_no_other_failure(project):
    suite = """
        import numpy as np
        from library import count_run, finds_nan

        def test_known():
            np.testing.assert_allclose([float(finds_nan()), 2], [1, 2])

        def test_subtests(subtests):
            for name in ("a", "b"):
                with subtests.test("label", name=name):
                    assert finds_nan()

        def test_small():
            assert finds_nan(2)

        def test_flaky():
            finds_nan()
            assert count_run("flaky") > 2

        def test_fails_differently_at_first():
            if count_run("different") == 1:
                raise ConnectionError("upload failed")
            assert finds_nan()
    """
    project.write({"suite/test_it.py": suite})
    project.oddout(*RUN, code=1)
    assert list_known_tests(project) == {"test_known", "test_subtests"}
    verdicts = project.verdicts()
    assert [test for test, verdict in verdicts.items() if verdict == "flaky"] == ["test_flaky"]
    assert len(verdicts) == 5

"""The line in an issue that leads to its evidence, pasted into a shell."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from oddout.run.replay.bundles import locate
from oddout.run.workflow.artifacts import collect
from tests.projects import Project

SUITE = """
import os
import jax.numpy as jnp
import numpy as np
from oddout.testing import check

def test_sum():
    off = float(os.environ["ODDOUT_BACKEND"] == "odd")
    check(lambda x: jnp.abs(x) + off, np.abs, np.arange(4, dtype="float32"))

def test_plain():
    np.testing.assert_allclose([1.0, 2.0 + (os.environ["ODDOUT_BACKEND"] == "odd")], [1.0, 2.0])
"""
# From gh's manual: one named artifact is extracted into the folder, several each into their own.
GH = """#!/bin/bash
[[ $1\\ $2\\ $3\\ $4\\ $5 == "run download 7 -R github.example/example/numerics" ]] || exit 9
if [[ $6 == -n ]]; then cp -r "$ARTIFACTS/$7" "$9"; else cp -r "$ARTIFACTS" "$7"; fi
"""


@pytest.fixture(scope="module")
def artifacts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evidence")
    project = Project(folder / "project", folder / "cache")
    project.write({"suite/test_it.py": SUITE})
    settings = project.root / "pyproject.toml"
    settings.write_text("[tool.oddout]\nlocate-seconds = 0\n" + settings.read_text())
    project.oddout("run", "odd", "--runner=host", "--no-reference", "--workers=1", code=1)
    job = folder / "artifacts/oddout-results-odd-1"
    shutil.copytree(project.results, job / "odd/attempt-1/suite")
    collect(job, folder / "report")
    project.oddout("triage", folder / "report/suite", code=1)
    (folder / "report/suite").rename(folder / "artifacts/oddout-report-1")
    return folder / "artifacts"


def lines_of(project, artifacts, monkeypatch, *options):
    monkeypatch.setenv("GITHUB_RUN_ID", "7")
    monkeypatch.setenv("GITHUB_RETENTION_DAYS", "30")
    assert project.oddout("post", artifacts / "oddout-report-1", *options).code == 0
    bodies = {i["title"].split()[1]: i["body"] for i in project.github.issues.values()}
    return bodies, {name: re.search("gh run download.*", body)[0] for name, body in bodies.items()}


@pytest.mark.parametrize("artifact", ["oddout-report-1", "oddout-results-odd-1", ""])
def test_the_line_replays_from_each_layout(project, artifacts, monkeypatch, artifact):
    bodies, lines = lines_of(project, artifacts, monkeypatch, f"--artifact={artifact}")
    (gh := project.root / "gh").write_text(GH)
    gh.chmod(0o755)
    path = os.pathsep.join([str(project.root), str(Path(sys.executable).parent), os.defpath])
    env = os.environ | {"PATH": path, "ARTIFACTS": str(artifacts)}
    done = subprocess.run(
        ["bash", "-c", lines["test_sum:"]], env=env, text=True, capture_output=True
    )
    assert "4 recorded and 4 local" in done.stdout, done.stderr
    cause = bodies["test_sum:"].split("cause `")[1][:8]
    assert locate(cause, project.root / f"oddout-7-{cause}").name in lines["test_sum:"]


def test_a_cause_is_found_in_results_that_were_never_triaged(project, artifacts, monkeypatch):
    bodies, lines = lines_of(project, artifacts, monkeypatch)
    cause = bodies["test_sum:"].split("cause `")[1][:8]
    assert locate(cause, artifacts / "oddout-report-1/odd", "odd").name in lines["test_sum:"]


def test_the_issue_outlasts_the_artifact_and_offers_no_empty_replay(
    project, artifacts, monkeypatch
):
    bodies, lines = lines_of(project, artifacts, monkeypatch)
    assert "deletes the download 30 days after the run" in bodies["test_sum:"]
    assert "stablehlo.abs" in bodies["test_sum:"]
    assert re.search(r"\| \\\[1\\\] \| 3\.0* \| 2\.0* \|", bodies["test_plain:"])
    assert "replay" not in lines["test_plain:"]

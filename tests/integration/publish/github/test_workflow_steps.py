"""The generated workflow and the action, step by step from clone to post."""

import contextlib
import re

import pytest
import yaml
from docker.errors import NotFound

from oddout.run.config import load_config
from oddout.run.storage import cache_name
from oddout.run.workflow.generation import pins, render_workflow
from tests.host_fixtures import base_image, session_engine  # noqa: F401
from tests.integration.publish.github.server import TOKEN
from tests.integration.publish.github.team import Team
from tests.projects import FAILS_ON_ODD

MATRIX = """
[tool.oddout.backends.cpu]
platform = "cpu"

[tool.oddout.backends.odd]
platform = "cpu"
shards = 2

[tool.oddout.backends.rocm]
platform = "rocm"

[tool.uv.pip]
no-index = true  # which must not apply to installing oddout
"""
SEES_NO_TOKEN = f"""
import os

def test_no_token():
    assert {TOKEN[::-1]!r}[::-1] not in str(os.environ)
"""
FROM_A_FORK = {"number": 5, "head": {"repo": {"full_name": "someone/numerics"}}}


@pytest.fixture
def team(tmp_path, github, monkeypatch):
    monkeypatch.setenv("ODDOUT_CACHE_DIR", str(tmp_path / "cache"))
    suite = {"suite/test_it.py": FAILS_ON_ODD, "suite/test_token.py": SEES_NO_TOKEN}
    return Team(tmp_path, github, {"pyproject.toml": MATRIX, **suite})


def check_what_was_posted(service, github):
    assert [
        (issue["title"].partition(":")[0], issue["labels"]) for issue in github.issues.values()
    ] == [
        ("[rocm] The runner did not finish the suite", ["oddout", "backend:rocm", "runner"]),
        ("[odd] test_odd", ["oddout", "backend:odd", "verdict:backend-only"]),
    ], service.log
    assert "Opened issue 2" in service.jobs[-1].summary.read_text()
    assert ",file=library/suite/test_it.py::" in service.log
    assert "/library/suite/test_it.py#L8)" in github.issues[2]["body"]
    assert (service.artifacts["oddout-report-1"] / "report.html").exists()
    assert len(service.cache) == 1
    assert TOKEN not in service.log


@pytest.mark.usefixtures("base_image")
def test_the_generated_workflow(team, github, session_engine):  # noqa: F811
    service = team.service
    assert team.run(team.event("pull_request", "refs/pull/5/merge", pull_request=FROM_A_FORK)) == {}
    service.after_job = lambda job: setattr(service, "installs", False)  # once shows that it works
    try:
        passed = team.run(team.event(), offline=["rocm"])
    finally:
        with contextlib.suppress(NotFound):
            volume = f"oddout-cache-{cache_name(service.folder / 'workspace/library')}"
            session_engine.api.remove_volume(volume)
    assert sorted(passed.pop(f"odd {shard} of 2") for shard in (1, 2)) == [False, True], service.log
    assert [name for name, ok in passed.items() if ok] == ["Plan the run", "cpu"], service.log
    assert github.cancelled and "No runner took rocm in 120 minutes" in service.log
    assert service.log.count("--- Remove leftover containers: exit 0") == 3
    installed = set(re.findall(r"(?m)^ \+ (?!oddout)(\S+==\S+)$", service.jobs[0].log))
    assert len(installed) > 15 and installed <= {pin.partition(" ;")[0] for pin in pins()}
    check_what_was_posted(service, github)
    assert (
        "gh workflow run oddout.yml -R github.example/example/numerics -f cause="
        in github.issues[2]["body"]
    )


def test_the_action(team, github):
    def job(name, **inputs):
        action = {"uses": "owner/oddout@ref", "with": {"working-directory": "library", **inputs}}
        return {"name": name, "steps": [{"uses": "actions/checkout@ref"}, action]}

    jobs = {
        "test": job("test", step="run", backends="cpu\nodd", shard="1/1", runner="host"),
        "report": job("report", step="report", backends="cpu odd rocm"),
    }
    service, failed = team.service, {"test": False, "report": False}
    fork = team.event("pull_request", "refs/pull/5/merge", pull_request=FROM_A_FORK)
    assert service.run({"jobs": jobs}, fork) == failed
    assert service.log.count("---") == service.log.count("comes from a fork") == 2
    assert service.run({"jobs": jobs}, team.event()) == failed
    check_what_was_posted(service, github)


WRITES_FILES = """
from pathlib import Path

def test_writes():
    Path("plots").mkdir()
    Path("plots/12:30.png").touch()
"""


def test_the_history_outlasts_the_cache_and_any_artifact_name_is_uploaded(
    tmp_path, github, monkeypatch
):
    monkeypatch.setenv("ODDOUT_CACHE_DIR", str(tmp_path / "cache"))
    config = '[tool.oddout]\nrunner = "host"\nartifacts = ["plots"]\nbackends.cpu.platform = "cpu"'
    team = Team(tmp_path, github, {"pyproject.toml": config, "suite/test_it.py": WRITES_FILES})
    service = team.service
    service.installs = False
    assert all(team.run(team.event()).values()), service.log
    assert list(service.artifacts["oddout-report-1"].rglob("12%3A30.png"))
    service.cache.clear()
    workflow = yaml.safe_load(render_workflow(load_config(team.project), "."))
    steps = workflow["jobs"]["report"]["steps"]
    last_index = [step["name"] for step in steps].index("Triage")
    workflow["jobs"] = {"report": {"name": "report", "steps": steps[:last_index]}}
    expected = (service.artifacts["oddout-history"] / ".oddout-history.json").read_text()
    assert service.run(workflow, team.event()) == {"report": True}, service.log
    assert (service.jobs[-1].workspace / "library/.oddout-history.json").read_text() == expected

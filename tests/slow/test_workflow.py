"""The generated workflow over several runs: re-runs, runs on demand, and the Actions cache."""

import json
import re
import shutil
import subprocess
import sys
import tarfile
from types import SimpleNamespace

import pytest

from oddout.run.config import load_config
from oddout.run.workflow import caches
from oddout.run.workflow.planning import MatrixJob
from tests.host_fixtures import remove_cache_volume
from tests.integration.publish.github.conftest import github  # noqa: F401
from tests.integration.publish.github.results import write_results
from tests.integration.publish.github.team import Team
from tests.integration.publish.github.test_generated import found, programs
from tests.integration.run.runners.test_scopes import COUNTS
from tests.projects import TWO_BACKENDS

MATRIX = """
[tool.oddout]
runner = "{runner}"
locate-seconds = 0

[tool.oddout.backends]
cpu = {{ platform = "cpu"{cpu} }}
{more}
"""
SUITE = """
import os

def test_fine():
    pass

def test_odd():
    assert os.environ["ODDOUT_BACKEND"] != "odd" or {fixed}

def test_machine():
    assert os.environ["ODDOUT_BACKEND"] != "odd" or not os.path.exists({flag!r}), "bad day"
"""


def compiles_only(new, *, of):
    """A suite that fails unless just these of its programs have to be compiled."""
    return COUNTS.replace('os.environ["PROGRAMS"]', repr(of)).replace(
        'os.environ["NEW"]', repr(new)
    )


@pytest.fixture
def make_team(tmp_path, github, monkeypatch):  # noqa: F811
    def make(runner, suite, more="", cpu=""):
        files = {
            "pyproject.toml": MATRIX.format(runner=runner, more=more, cpu=cpu),
            "suite/test_it.py": suite,
        }
        team = Team(tmp_path, github, files)
        team.service.installs = False
        return team

    monkeypatch.setenv("ODDOUT_CACHE_DIR", str(tmp_path / "cache"))
    return make


def failures(passed):
    return [name for name, ok in passed.items() if not ok]


def test_a_rerun_a_cause_on_demand_and_a_forks_fix(make_team, tmp_path):
    flag = tmp_path / "flag"
    flag.touch()
    team = make_team(
        "host", SUITE.format(fixed=False, flag=str(flag)), 'odd = { platform = "cpu" }'
    )
    server, service = team.github, team.service
    night = team.event()
    assert failures(team.run(night)) == ["odd", "Triage and post"], service.log
    number = {issue["title"].split()[1]: n for n, issue in server.issues.items()}

    flag.unlink()
    assert list(team.run(night | {"run_attempt": "2"})) == ["odd", "Triage and post"]
    assert "Results: cpu, attempt 1; odd, attempt 2." in service.jobs[-1].log
    assert "1 of 9 good runs; flaky" in server.issues[number["test_machine:"]]["body"]
    body = server.issues[number["test_odd:"]]["body"]

    cause = body.split("-f cause=")[1][:8]
    assert list(team.run(team.event("workflow_dispatch", inputs={"cause": cause})))[1] == "odd"
    triage = json.loads((service.artifacts["oddout-report-1"] / "triage.json").read_text())
    assert [(n, b["passed"], b["failed"]) for n, b in triage["backends"].items()] == [("odd", 0, 1)]

    head = team.commit({"suite/test_it.py": SUITE.format(fixed=True, flag=str(flag))})
    pull_request = server.open_pull_request(head)
    before = dict(service.cache), [issue.copy() for issue in server.issues.values()]
    assert failures(team.run(team.event("workflow_dispatch", inputs={"commit": head}))) == []
    assert [(sha, status["state"]) for sha, status in server.statuses] == [(head, "success")]
    assert f"`Fixes #{number['test_odd:']}`" in server.comments_on(pull_request)[0]
    assert (service.cache, list(server.issues.values())) == before


@pytest.mark.parametrize("runner", ["container", "venv"])
def test_a_new_machine_neither_installs_nor_compiles_again(make_team, tmp_path, request, runner):
    engine = request.getfixturevalue("engine") if runner == "container" else None
    # A requirement that no other test has, so that the image is this test's own.
    team = make_team(runner, compiles_only("aa", of="aa"), cpu=', requirements = ["six"]')
    service, logs, jax_installed_at = team.service, [], []
    service.environment = "github-hosted"

    def discard_the_machine(job):
        if "--- Run: exit" in job.log:
            logs.append(job.log)
            marks = (tmp_path / "cache").glob("venvs/jax-*/oddout-finished")
            jax_installed_at.extend(int(mark.stat().st_mtime) for mark in marks)
            if engine:
                (record,) = job.temp.glob("oddout-jobs/**/run.json")
                engine.api.remove_image(json.loads(record.read_text())["image"])
                for scope in ("", "1/merge", "2/merge"):
                    remove_cache_volume(
                        engine, SimpleNamespace(root=job.workspace / "library"), scope
                    )
        shutil.rmtree(tmp_path / "cache", ignore_errors=True)

    service.after_job = discard_the_machine
    assert failures(team.run(team.event())) == [], service.log
    team.tip = team.commit({"suite/test_it.py": compiles_only("bbb", of="aa bbb")})
    assert failures(team.run(team.event())) == [], service.log
    head = team.commit({"suite/test_it.py": compiles_only("cccc", of="aa bbb cccc")})
    assert failures(team.run(team.pull_request(head))) == [], service.log
    more = MATRIX.format(runner=runner, more="", cpu=', requirements = ["six", "toolz"]')
    head = team.commit({"pyproject.toml": more, "suite/test_it.py": compiles_only("", of="aa bbb")})
    assert failures(team.run(team.pull_request(head))) == [], service.log

    assert not re.search("(?m)^--- .*: exit [1-9]", service.log), service.log
    installs = ["building" in log or "making the virtual" in log for log in logs]
    assert installs == [True, False, False, True], service.log
    assert jax_installed_at == ([] if engine else jax_installed_at[:1] * 4)
    assert engine or jax_installed_at
    saved = [key.partition("/")[0] for key, _ in service.cache if "/" in key]
    assert saved == ["oddout-environment", *["oddout-compiled"] * 2]


def test_programs_are_loaded_for_a_backend_with_its_own_dockerfile(project, engine, tmp_path):
    """The platform's base image is then not on the machine."""
    own = '[tool.oddout.backends.own]\nplatform = "rocm"\ndockerfile = "Dockerfile"\n'
    project.oddout("build", "cpu")  # as if the Actions cache had restored the backend's images
    project.write({"pyproject.toml": TWO_BACKENDS + own, "Dockerfile": "FROM scratch"})
    (restored := tmp_path / "restored/compiled").mkdir(parents=True)
    with tarfile.open(restored / "volume.tar", "w") as tar:
        tar.add(project.root / "Dockerfile", "own/program")
    job = MatrixJob("own", "own", (), "suite")
    assert list(caches.load(load_config(project.root), job, restored.parent)) == [
        "Loaded the compiled programs."
    ]


def test_a_night_of_generated_programs_is_a_fair_comparison(make_team, tmp_path):
    """With an issue's own programs beside the search, as on every night after the first."""
    more = 'odd = { platform = "cpu" }\n[tool.oddout.workflow]\nfuzz-seconds = 1'
    team = make_team("host", "def test_it(): pass", more)
    earlier = write_results(tmp_path / "earlier", 0, suite=[], odd=found(programs(7)[1]))
    subprocess.run([sys.executable, "-m", "oddout", "post", earlier], cwd=team.project, check=True)
    team.github.forget_writes()

    passed = team.run(team.event())
    assert {"cpu programs", "odd programs", "cpu fuzz", "odd fuzz"} <= passed.keys()
    report = team.service.artifacts["oddout-fuzz-1"]
    backends = json.loads((report / "triage.json").read_text())["backends"].values()
    assert all(each["complete"] and each["passed"] > 10 for each in backends), team.service.log
    assert "Warning" not in (report / "report.md").read_text()
    assert "`odd` in generated programs: 1 of 3 good runs" in team.github.issues[1]["body"]

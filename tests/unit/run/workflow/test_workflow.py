import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from msgspec.structs import replace
from packaging.requirements import Requirement

from oddout.cli import main
from oddout.core.errors import UsageError
from oddout.run.config import load_config
from oddout.run.workflow.generation import (
    ACTIONS,
    WORKFLOW,
    pins,
    recorded_requirement,
    render_workflow,
)
from tests.integration.publish.github.actions import expand, holds
from tests.projects import REPOSITORY

MATRIX = """
[tool.oddout.backends]
cpu = { platform = "cpu", default = false }
rocm = { platform = "rocm", shards = 2, runs-on = ["self-hosted", "mi300: big"] }
no = { platform = "cuda" }
extra = { platform = "cpu", default = false }
"""


@pytest.fixture
def config(tmp_path):
    (tmp_path / ".git").mkdir()
    (tmp_path / "pyproject.toml").write_text(MATRIX)
    return load_config(tmp_path)


@pytest.fixture
def jobs(config):
    return yaml.safe_load(render_workflow(config, "."))["jobs"]


def pull_request(source, author="someone"):
    event = {"pull_request": {"head": {"repo": {"full_name": source}}, "user": {"login": author}}}
    return {
        "event_name": "pull_request",
        "repository": "a/b",
        "ref_name": "5/merge",
        "event": event,
    }


def test_this_repositorys_workflow_is_current():
    assert (REPOSITORY / WORKFLOW).read_text() == render_workflow(load_config(REPOSITORY), ".")


def test_every_file_pins_the_same_actions():
    files = [REPOSITORY / "action.yml", *REPOSITORY.glob(".github/workflows/*.yml")]
    used = {
        pin for f in files for pin in re.findall(r"uses: ([\w-]+/[\w-]+)\S*@(.*)", f.read_text())
    }
    assert used == set(ACTIONS.items())


def test_jobs_that_run_tests_can_write_nothing(jobs):
    for name in ("test", "test-reviewed"):
        assert jobs[name]["permissions"] == {"contents": "read"}


@pytest.mark.parametrize(("commit", "expected"), [("", "test"), ("a" * 40, "test-reviewed")])
def test_a_forks_commit_runs_only_in_the_job_that_cannot_write_the_cache(jobs, commit, expected):
    context = {"needs": {"plan": {"outputs": {"commit": commit}}}}
    names = [name for name in ("test", "test-reviewed") if holds(jobs[name]["if"], context)]
    assert names == [expected]
    assert jobs["test-reviewed"]["cache-mode"] == "read"
    assert not [step for step in jobs["test"]["steps"] if "ref" in step.get("with", {})]


def test_a_cancellation_ends_the_deadline_job(jobs):
    context = {"needs": {"plan": {"outputs": {"may-wait": "true"}}}}
    assert holds(jobs["deadline"]["if"], context)
    assert not holds(jobs["deadline"]["if"], context | {"cancelled()": True}, failed=True)


def test_the_pins_satisfy_every_dependency():
    pyproject = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    project = pyproject["project"]
    wanted = [*project["dependencies"], *project["optional-dependencies"]["kubernetes"]]
    pinned = dict(pin.split(" ;")[0].split("==") for pin in pins())
    for requirement in map(Requirement, [*wanted, *pyproject["build-system"]["requires"]]):
        assert pinned.get(requirement.name, "0") in requirement.specifier, "run `nox -s lock`"
        assert requirement.name in pinned


@pytest.mark.parametrize(
    ("github", "runs"),
    [
        ({"event_name": "schedule"}, True),
        (pull_request("a/b"), True),
        (pull_request("fork/b"), False),
        (pull_request(""), False),
        (pull_request("a/b", "dependabot[bot]"), False),
    ],
)
def test_only_trusted_code_gets_a_job(jobs, github, runs):
    assert holds(jobs["plan"]["if"], {"github": github}) == runs
    skipped = {"needs": {"plan": {"result": "skipped"}}}
    assert not any(holds(job.get("if", ""), skipped, failed=True) for job in [*jobs.values()][1:])


@pytest.mark.parametrize(("missed", "reports"), [("true", True), ("", False)])
def test_only_the_deadlines_cancellation_is_reported(jobs, missed, reports):
    needs = {"plan": {"result": "success"}, "deadline": {"outputs": {"missed": missed}}}
    assert holds(jobs["report"]["if"], {"needs": needs, "cancelled()": True}) == reports


@pytest.mark.parametrize(
    ("event_name", "scope", "groups"), [("schedule", "", 1), ("merge_group", "merge queue", 3)]
)
def test_a_merge_queues_reports_cannot_cancel_each_other(jobs, event_name, scope, groups):
    needs = {"plan": {"outputs": {"cache-scope": scope}}}
    runs = [{"needs": needs, "github": {"event_name": event_name, "run_id": n}} for n in "123"]
    assert len({expand(jobs["report"]["concurrency"]["group"], run) for run in runs}) == groups
    assert jobs["report"]["concurrency"]["queue"] == "max"


@pytest.mark.parametrize("scope", ["", "5/merge"])
def test_only_the_default_branch_saves_to_the_actions_cache(jobs, scope):
    steps = {name: {"outcome": "success"} for name in ("caches", "run", "triage")}
    outputs = {"plan": {"outputs": {"cache-scope": scope}}}
    context = {"needs": outputs, "steps": steps, "matrix": {"kind": "suite"}}
    saved = []
    for step in jobs["test"]["steps"] + jobs["report"]["steps"]:
        if step.get("id") == "pack" and holds(step["if"], context):
            steps["pack"] = {"outputs": {"environment": "key", "compiled": "key"}}
        if "cache/save" in step.get("uses", ""):
            saved.append(holds(step["if"], context))
    assert saved == [not scope] * 3


@pytest.mark.parametrize(
    ("event_name", "ref_name", "scope"),
    [
        ("schedule", "trunk", ""),
        ("workflow_dispatch", "trunk", ""),
        ("workflow_dispatch", "topic", "topic"),
        ("pull_request", "5/merge", "5/merge"),
    ],
)
def test_in_the_action_only_the_main_branch_writes_its_caches(event_name, ref_name, scope):
    event = {} if event_name == "schedule" else {"repository": {"default_branch": "trunk"}}
    context = {
        "github": {"event_name": event_name, "ref_name": ref_name, "event": event},
        "steps": {"triage": {"outcome": "success"}},
    }
    action = yaml.safe_load((REPOSITORY / "action.yml").read_text())["runs"]["steps"]
    named = {step.get("name"): step for step in action}
    assert expand(named["Run the suite"]["env"]["ODDOUT_CACHE_SCOPE"], context) == scope
    outputs = {"is-default-branch": "false" if scope else "true"}
    context["steps"]["history"] = {"outcome": "success", "outputs": outputs}
    for name in ("Save the history", "Upload the history"):
        assert holds(named[name]["if"], context) == (not scope)


def configured(config, settings):
    (config.root / "pyproject.toml").write_text(f"{MATRIX}[tool.oddout.workflow]\n{settings}")
    return load_config(config.root)


EVERYTHING_CHANGED = """
schedule = ""
pull-requests = false
merge-queue = false
push-branches = ["trunk", "release/**"]
runs-on = ["self-hosted", "linux"]
timeout-minutes = 30
deadline-minutes = 0
cache = "always"
install-secret = "READ_ODDOUT"
post-secret = "POST_TOKEN"
authors = ["a-bot"]
"""


@pytest.fixture(params=[EVERYTHING_CHANGED, 'cache = "never"'], ids=["all", "cache"])
def workflow_path(config, request):
    path = config.root / WORKFLOW
    path.parent.mkdir(parents=True)
    path.write_text(render_workflow(configured(config, request.param), "https://example.com/a/b"))
    return path


def test_other_settings_pass_zizmor(workflow_path):
    zizmor = Path(sys.executable).with_name("zizmor")
    subprocess.run([zizmor, "--offline", "--quiet", workflow_path], check=True)


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on the path")
def test_other_settings_pass_actionlint(config, workflow_path):
    shutil.copy(REPOSITORY / ".github/actionlint.yaml", config.root / ".github")
    subprocess.run(["actionlint"], cwd=config.root, check=True)


@pytest.mark.parametrize(("scope", "expected"), [("", "account"), ("5/merge", "workflow")])
def test_the_post_secret_is_used_only_to_post_for_the_default_branch(config, scope, expected):
    text = render_workflow(configured(config, EVERYTHING_CHANGED), "https://example.com/a/oddout")
    steps = [step for job in yaml.safe_load(text)["jobs"].values() for step in job["steps"]]
    context = {"secrets": {"POST_TOKEN": "account"}, "github": {"token": "workflow"}}
    context["needs"] = {"plan": {"outputs": {"cache-scope": scope}}}
    assert {
        step["name"]: expand(step["env"]["GITHUB_TOKEN"], context)
        for step in steps
        if "POST_TOKEN" in str(step)
    } == {"Post": expected, "Post on generated programs": expected}


def test_the_settings_reach_the_workflow_and_the_secret_only_its_server(config):
    text = render_workflow(configured(config, EVERYTHING_CHANGED), "https://example.com/a/oddout")
    workflow = yaml.safe_load(text)
    assert list(workflow[True]) == ["push", "workflow_dispatch"]  # YAML 1.1 reads `on` as true
    assert list(workflow["jobs"]) == ["plan", "test", "test-reviewed", "report"]
    assert workflow["jobs"]["test"]["timeout-minutes"] == 30
    (step,) = [step for step in workflow["jobs"]["test"]["steps"] if "secrets." in str(step)]
    env = {k: expand(v, {"secrets": {"READ_ODDOUT": "s3cret"}}) for k, v in step["env"].items()}
    env |= {"PATH": os.defpath, "GIT_TERMINAL_PROMPT": "0", "GIT_CONFIG_NOSYSTEM": "1"}
    for host in ("example.com", "example.org"):
        asked = {"input": f"url=https://{host}/a/oddout\n", "text": True, "capture_output": True}
        answer = subprocess.run(["git", "credential", "fill"], cwd="/", env=env, **asked).stdout
        assert ("password=s3cret" in answer) == (host == "example.com")


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ("shedule = ''", "Did you mean 'schedule'"),
        ("schedule = '@daily'", "five fields"),
        ("deadline-minutes = 400", "<= 330"),
        ("fuzz-seconds = 20000", "Raise `timeout-minutes`"),
        ("owners = { rocn = ['@a'] }", "Did you mean 'rocm'"),
        ("owners = { rocm = ['a'] }", "no user or team"),
        ("runs-on = ['self-hosted']", "could take the runner that rocm"),
        ("install-secret = 'a b'", "not the name of a secret"),
        ("post-secret = 'GITHUB_A'", "`post-secret` .* not the name of a secret"),
        ("post-secret = 'A'", "authors"),
        ("install-secret = 'A'", "git URL over HTTPS"),
    ],
)
def test_wrong_settings_are_explained(config, settings, said):
    with pytest.raises(UsageError, match=said):
        render_workflow(configured(config, settings), ".")


def test_the_tests_secrets_reach_only_the_step_that_runs_them(config):
    jobs = yaml.safe_load(render_workflow(replace(config, secrets=("HF_TOKEN",)), "."))["jobs"]
    steps = [step for job in jobs.values() for step in job["steps"] if "HF_TOKEN" in str(step)]
    assert {(step["name"], step["env"]["HF_TOKEN"]) for step in steps} == {
        ("Run", "${{ secrets.HF_TOKEN }}")
    }


def test_a_requirement_stays_text(config):
    requirement = 'oddout @ git+ssh://git@example.com/o.git#egg=x ; os_name == "posix"'
    workflow = render_workflow(config, requirement)
    assert yaml.safe_load(workflow)["env"]["ODDOUT_REQUIREMENT"] == requirement
    assert recorded_requirement(workflow) == requirement
    for refused in ("${{ secrets.X }}", "git+https://me:secret@example.com/o.git"):
        with pytest.raises(UsageError):
            render_workflow(config, refused)


def test_the_command_writes_checks_and_spares_other_files(config, monkeypatch, capsys):
    def workflow(*options):
        monkeypatch.setattr(sys, "argv", ["oddout", "workflow", *options])
        with pytest.raises(SystemExit) as stop:
            main.main()
        return stop.value.code

    monkeypatch.chdir(config.root)
    path = config.root / WORKFLOW
    assert (workflow(), workflow("--install", "oddout.whl"), workflow("--check")) == (2, 0, 0)
    (config.root / "pyproject.toml").write_text(f"{MATRIX}[tool.oddout.workflow]\nschedule = ''")
    assert (workflow("--check"), workflow()) == (2, 0)
    assert path.read_text() == render_workflow(load_config(config.root), "oddout.whl")
    edited = path.read_text().replace("timeout-minutes: 90", "timeout-minutes: 9")
    path.write_text(edited, newline="\r\n")
    assert (workflow(), workflow("--check"), path.read_text()) == (2, 2, edited)
    assert "-    timeout-minutes: 9\n" in capsys.readouterr().out
    assert (workflow("--force"), workflow("--check")) == (0, 0)
    path.write_text("name: mine\n")
    assert (workflow("--install", ".", "--force"), path.read_text()) == (2, "name: mine\n")

"""The workflow's first job, and the one that watches the deadline."""

import functools
import json
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from oddout.publish.github.repository import Job
from oddout.run.workflow.deadline import watch_jobs
from tests.integration.publish.github.results import CSC, FFT, SORT, Ran, failing
from tests.integration.publish.github.server import Clock
from tests.integration.publish.github.test_generated import found, programs

MATRIX = """
[tool.oddout.backends]
cpu = { platform = "cpu", default = false }
rocm = { platform = "rocm", shards = 2, runs-on = ["self-hosted", "mi300: big"] }
cuda = { platform = "cuda" }
extra = { platform = "cpu", default = false }

[tool.oddout.workflow]
"""
ALL = ["cpu", "rocm 1 of 2", "rocm 2 of 2", "cuda"]


@pytest.fixture
def plan(project, monkeypatch):
    def run(name, ref="refs/heads/trunk", settings="", **payload):
        (project.root / "pyproject.toml").write_text(MATRIX + settings)
        (output := project.root / "output").write_text("")
        with monkeypatch.context() as during:
            project.event(name, ref, during, **payload)
            during.setenv("GITHUB_REF_NAME", ref.split("/", 2)[2])
            during.setenv("GITHUB_OUTPUT", str(output))
            done = project.oddout("ci", "plan")
        values = dict(line.split("=", 1) for line in output.read_text().splitlines())
        jobs = {job["name"]: job for job in json.loads(values.get("jobs", "[]"))}
        return SimpleNamespace(**vars(done), values=values, jobs=jobs)

    return run


def cause_of(issue):
    return issue["body"].split("cause `")[1][:8]


def test_the_default_backends_and_the_reference_get_jobs(plan):
    night = plan("schedule")
    assert [(name, job["runner"], job["options"]) for name, job in night.jobs.items()] == [
        ("cpu", ["ubuntu-24.04"], []),
        ("rocm 1 of 2", ["self-hosted", "mi300: big"], ["--shard", "1/2"]),
        ("rocm 2 of 2", ["self-hosted", "mi300: big"], ["--shard", "2/2"]),
        ("cuda", ["self-hosted", "linux", "cuda"], []),
    ]
    assert (night.values["backends"], night.values["may-wait"]) == ("cpu rocm cuda", "true")


def test_a_setting_that_never_reached_the_workflow_is_warned_of(project, plan):
    (project.root / "pyproject.toml").write_text(MATRIX)
    assert project.oddout("workflow", "--install=.").code == 0
    assert "::warning" not in plan("schedule").out
    assert "::warning" in plan("schedule", settings="timeout-minutes = 300").out


@pytest.mark.parametrize(
    ("files", "draft", "settings", "reason"),
    [
        (["lib.py", "README.md"], False, "", None),
        (["README.md", "docs/conf.py", "lib/notes.rst"], False, "", "paths"),
        (["README.md"], False, "cpu-only-paths = []", None),
        (["suite/cases.md"], False, "", None),
        (["docs/test_examples.py"], False, "", None),
        ([{"filename": "docs/lib.py", "previous_filename": "lib.py"}], False, "", None),
        ([*(f"docs/{n}.md" for n in range(300)), "lib.py"], False, "", None),
        (["lib.py"], True, "", "draft"),
        (["lib.py"], True, "gpus-for-drafts = true", None),
    ],
)
def test_drafts_and_documents_spare_the_gpus(project, plan, files, draft, settings, reason):
    base = project.github.branches["trunk"] = project.commit()
    head = project.commit(base, files=files)
    change = {"number": 5, "draft": draft, "base": {"sha": base}, "head": {"sha": head}}
    planned = plan("pull_request", "refs/pull/5/merge", settings, pull_request=change)
    assert list(planned.jobs) == (["cpu"] if reason else ALL)
    assert json.loads(planned.values["purpose"]).get("without_gpus") == reason
    assert planned.values["cache-scope"] == "5/merge"


def test_documents_on_top_of_unmerged_code_need_the_gpus(project, github, plan):
    github.branches["trunk"] = project.commit()
    code = project.commit(github.branches["trunk"])
    head = project.commit(code, files=["README.md"])
    stacked = {"number": 5, "base": {"sha": code}, "head": {"sha": head}}
    assert list(plan("pull_request", "refs/pull/5/merge", pull_request=stacked).jobs) == ALL
    queue, second = (
        "refs/heads/gh-readonly-queue/trunk/pr-5-a",
        {"base_sha": code, "head_sha": head},
    )
    assert list(plan("merge_group", queue, merge_group=second).jobs) == ALL
    github.branches["trunk"] = code
    assert list(plan("merge_group", queue, merge_group=second).jobs) == ["cpu"]


def test_only_the_default_branchs_own_code_has_its_cache_scope(project, github, plan):
    base = github.branches["trunk"] = project.commit()
    github.open_pull_request(head := project.commit(base))
    queue = {"merge_group": {"base_sha": base, "head_sha": head}}
    plans = [
        plan("schedule"),
        plan("workflow_dispatch"),
        plan("workflow_dispatch", "refs/heads/topic"),
        plan("workflow_dispatch", "refs/tags/trunk"),
        plan("workflow_dispatch", inputs={"commit": head}),
        plan("merge_group", "refs/heads/gh-readonly-queue/trunk/pr-1-a", **queue),
    ]
    scopes = [each.values["cache-scope"] for each in plans]
    assert scopes == ["", "", "topic", "trunk", "1/merge", "merge queue"]
    assert all(list(each.jobs) == ALL for each in plans)


@pytest.mark.parametrize(
    ("inputs", "said"),
    [
        ({"commit": "abc1234"}, "Give all 40 characters"),
        ({"commit": "01" * 20}, "not the newest commit of an open pull request"),
        ({"backend": "rocn"}, "Did you mean 'rocm'?"),
        ({"cause": "00000000"}, "No issue is about the cause"),
    ],
)
def test_a_wrong_request_is_refused_before_any_runner_is_used(project, github, plan, inputs, said):
    github.open_pull_request(project.commit(project.commit()))
    refused = plan("workflow_dispatch", inputs=inputs)
    assert (refused.code, refused.values) == (2, {}) and said in refused.err


def test_a_backend_a_selection_or_a_cause_on_demand(project, github, plan):
    project.night(rocm=failing([*CSC, FFT], "RuntimeError: no kernel"))
    by_cause = plan("workflow_dispatch", inputs={"cause": cause_of(github.issues[1]), "k": None})
    assert {name: job["pytest_args"] for name, job in by_cause.jobs.items()} == {
        "rocm": [FFT, "test_ops.py::test_matmul"]
    }
    by_hand = plan("workflow_dispatch", inputs={"backend": "extra", "k": "a or\n$(b)"})
    assert by_hand.jobs["extra"]["pytest_args"] == ["-k", "a or\n$(b)"]
    assert (by_hand.values["purpose"], by_hand.values["may-wait"]) == (
        '{"selection":true}',
        "false",
    )


def test_a_selection_only_counts_passes(project, github, monkeypatch):
    project.night(rocm=failing([FFT]), cuda=failing([FFT]))
    nightly = project.run(rocm=failing([FFT]), cuda=failing([FFT]))  # still going meanwhile
    title, entries = github.issues[1]["title"], json.loads(project.history.read_text())["entries"]
    with monkeypatch.context() as during:
        during.setenv("ODDOUT_PURPOSE", '{"selection":true}')
        assert project.night(suite=[SORT], cpu=None, rocm=failing([SORT])).out.startswith("Nothing")
        project.night(suite=[FFT], cuda=None)
    assert "`rocm (gfx90a)`: 1 of 3 good runs" in github.issues[1]["body"]
    assert (github.issues[1]["title"], len(github.issues)) == (title, 1)
    assert json.loads(project.history.read_text())["entries"] == entries
    monkeypatch.setenv("GITHUB_RUN_ID", "1002")
    project.post(folder=nightly)
    assert "`rocm (gfx90a)`: failing" in github.issues[1]["body"]


def test_a_selection_on_a_pull_request_sets_no_status(project, github, monkeypatch):
    change = project.change(rocm=failing([FFT]))
    head = github.heads[change.number]
    purpose = {"commit": head, "pull_request": change.number, "selection": True}
    monkeypatch.setenv("ODDOUT_PURPOSE", json.dumps(purpose))
    project.night("--status", commit=head, suite=[SORT], rocm=Ran())
    first, second = project.comments(change.number)
    assert (first, len(github.statuses)) == (change.comment, 1)
    assert second.startswith("## oddout: no test newly fails (only a selection ran)")


def test_a_night_searches_with_one_seed_and_repeats_the_issues_programs(project, github, plan):
    project.night(suite=programs(7), rocm=found(*programs(7)[1:3]))
    options = ["--seed", "1001", "--program=7-1", "--program=7-2"]
    again = {f"{name} programs": options for name in ("cpu", "rocm", "cuda")}
    on_demand = plan("workflow_dispatch", inputs={"cause": cause_of(github.issues[1])})
    search = ["--seconds", "600", "--seed", "1001"]
    for planned, expected in [
        (plan("schedule"), again),
        (on_demand, {"rocm programs": options}),
        (
            plan("schedule", settings="fuzz-seconds = 600"),
            again | {f"{name} fuzz": search for name in ("cpu", "rocm", "cuda")},
        ),
        (plan("workflow_dispatch", settings="fuzz-seconds = 600"), {}),
    ]:
        jobs = planned.jobs.items()
        assert {name: job["options"] for name, job in jobs if job["kind"] == "fuzz"} == expected


@pytest.mark.parametrize(
    ("minutes", "failing_job", "expected", "end_minute"),
    [
        # For each job, the minutes at which it starts and ends.
        ({"cpu": (1, 50), "rocm": (5, 170)}, None, ([], []), 170),
        ({"cpu": (1, 50), "rocm": (5, 170)}, "cpu", ([], ["cpu"]), 50),
        ({"cpu": (1, 5), "rocm": (9999, 9999)}, "cpu", (["rocm"], ["cpu"]), 121),
        ({"cuda": (1, 170), "rocm": (9999, 9999)}, None, (["rocm"], []), 171),
        ({"rocm 1 of 2": (1, 130), "rocm 2 of 2": (130.5, 260)}, None, ([], []), 260),
    ],
    ids=["all pass", "one fails", "offline", "spares a running job", "shards take turns"],
)
def test_the_deadline(minutes, failing_job, expected, end_minute):
    clock = Clock()
    clock.now, request_times = 0, []

    def get_job(name):
        index = sum(clock() >= 60 * minute for minute in minutes[name])
        conclusion = "failure" if name == failing_job else "success"
        status = ("queued", "in_progress", "completed")[index]
        return Job(name, status, conclusion if status == "completed" else None)

    def list_jobs():
        request_times.append(clock())
        own_jobs = [Job("Watch the deadline", "in_progress"), Job("x", "completed", "skipped")]
        return [*own_jobs, *(map(get_job, minutes) if clock() > 20 else [])]

    assert watch_jobs(list_jobs, 120 * 60, clock, clock.sleep) == expected
    assert end_minute <= clock() // 60 <= end_minute + 2
    assert sum(time < 120 * 60 for time in request_times) < 70, "of 1,000 requests an hour"


@pytest.mark.parametrize(("timeout_minutes", "is_warned"), [(60, True), (360, False)])
def test_a_short_merge_queue_timeout_is_warned_of(
    project, github, plan, timeout_minutes, is_warned
):
    github.merge_queue_timeouts["trunk"] = timeout_minutes
    github.branches["trunk"] = project.commit()
    group = {"head_sha": project.commit(github.branches["trunk"]), "base_ref": "refs/heads/trunk"}
    result = plan("merge_group", "refs/heads/gh-readonly-queue/trunk/pr-5", merge_group=group)
    assert (result.code, "takes over 60 minutes" in result.out) == (0, is_warned)
    assert result.out.count("::warning::") == is_warned


@pytest.mark.parametrize(
    ("is_private", "idle_days", "is_warned"),
    [(False, 50, True), (False, 9, False), (True, 50, False)],
)
def test_an_idle_public_repository_is_warned_of(github, plan, is_private, idle_days, is_warned):
    pushed_at = datetime.now(UTC) - timedelta(days=idle_days)
    github.metadata |= {"private": is_private, "pushed_at": pushed_at.isoformat()}
    assert ("::warning::The last push was 50 days ago" in plan("schedule").out) == is_warned


def test_only_the_default_branchs_own_history_is_found(project, github, monkeypatch):
    def add_history(run_id, **fields):
        github.clock.sleep(60)
        return github.add_artifact("oddout-history", run_id, **fields)

    add_history(1)
    expected_id = add_history(2)
    github.conclusions[2] = {"${{ matrix.name }} (reviewed commit)": "skipped"}
    add_history(3, head_branch="topic")
    add_history(4, head_repository_id=2)
    add_history(5, expired=True)
    add_history(6)
    github.conclusions[6] = {"cpu (reviewed commit)": "success"}
    monkeypatch.setenv("GITHUB_OUTPUT", str(project.root / "output"))
    upstream = {"event": "schedule", "head_branch": "trunk"}
    project.event("workflow_run", "refs/heads/trunk", workflow_run=upstream)
    assert project.oddout("ci", "find-history").code == 0
    assert (project.root / "output").read_text().split() == [
        "is-default-branch=true",
        f"artifact-id={expected_id}",
        "run-id=2",
    ]


@pytest.mark.parametrize(
    ("conclusion", "exit_code", "output"),
    [("success", 0, ""), ("failure", 1, ""), (None, 3, "missed=true\n")],
)
def test_the_deadline_job_is_part_of_any_rerun(
    project, github, monkeypatch, conclusion, exit_code, output
):
    (project.root / "pyproject.toml").write_text(MATRIX)
    (project.root / "output").touch()
    monkeypatch.setenv("GITHUB_OUTPUT", str(project.root / "output"))
    monkeypatch.setenv("GITHUB_RUN_ID", "7")
    watch = functools.partial(watch_jobs, clock=github.clock, sleep=github.clock.sleep)
    monkeypatch.setattr("oddout.run.workflow.deadline.watch_jobs", watch)
    github.jobs["rocm"] = "queued"
    github.conclusions[7] = {"rocm": conclusion} if conclusion else {}
    assert project.oddout("ci", "wait").code == exit_code
    assert ((project.root / "output").read_text(), github.cancelled) == (output, bool(output))

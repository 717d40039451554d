"""An issue and a history that an earlier release wrote are carried on."""

import json
from datetime import UTC, datetime

import pytest

from oddout.analysis.analyse import analyse
from tests.integration.publish.github.results import Ran
from tests.projects import copy_released_project


def test_the_issue_is_recognised_and_the_history_grows(project, github, monkeypatch):
    copy_released_project(project.root)
    (issue,) = json.loads((project.root / "issues.json").read_text())
    github.add_issue(**issue | {"body": issue["body"] + "\n\nSeen on my machine too."})
    before = json.loads(project.history.read_text())["entries"]

    monkeypatch.setenv("GITHUB_RUN_ID", "1001")
    assert project.oddout("post", "results", "--history", project.history).code == 0
    assert len(json.loads(project.history.read_text())["entries"]) == len(before), "the same run"

    monkeypatch.setenv("GITHUB_RUN_ID", "1002")
    for path in project.root.glob("results/*/run.json"):
        record = json.loads(path.read_text())
        later = {
            key: record[key].replace("2027-01-02", "2027-01-03")
            for key in record
            if key in ("started", "finished")
        }
        path.write_text(json.dumps(record | later))
    assert project.oddout("post", "results", "--history", project.history).code == 0

    assert (project.states(), github.comments) == (["open"], {})
    body = github.issues[1]["body"]
    assert "runs/1002" in body and "First reported on 2027-01-02" in body
    assert "Seen on my machine too." in body
    entries = json.loads(project.history.read_text())["entries"]
    runs = {(entry["backend"], entry["run"]["number"]) for entry in entries}
    assert runs == {("cpu", 1001), ("odd", 1001), ("cpu", 1002), ("odd", 1002)}


@pytest.fixture
def released(project, github):
    """The issue alone, as after the history was evicted. Gives results like those behind it."""
    copy_released_project(project.root)
    project.history.unlink()
    github.add_issue(**json.loads((project.root / "issues.json").read_text())[0])
    github.clock.now = datetime(2027, 1, 3, tzinfo=UTC).timestamp()
    project.nights = 1
    (backend,) = analyse(["odd=results/odd"]).backends
    test = "suite/test_it.py::test_double[8]"

    def night(outcome, name=test):
        project.run(suite=[name], cuda=None, rocm=None, odd=Ran({name: outcome}))
        return project.latest

    return night, backend.results[test].message


def test_the_issue_closes_when_its_test_passes(project, released):
    night, _ = released
    for _ in range(3):
        assert project.states() == ["open"]
        assert project.oddout("post", night(None)).code == 0
    assert project.states() == ["closed"]


def test_the_issue_follows_a_rename_and_a_relapse_after_a_decline(project, github, released):
    night, message = released
    project.oddout("post", night(message, "suite/test_new.py::test_new"))
    assert "renamed" in project.comments(1)[0]
    github.set_state(1, "closed", "not_planned")
    for outcome in (message, None, None, None, message):
        assert project.states() == ["closed"]
        project.oddout("post", night(outcome, "suite/test_new.py::test_new"))
    assert project.states() == ["open"]


def test_the_issue_is_a_baseline_for_its_own_failure_only(project, github, released):
    night, message = released
    number = github.add_issue("A change", "", pull_request=True)
    for outcome, code in ((message, 0), ("Segmentation fault", 1)):
        assert project.oddout("post", night(outcome), "--pr", number, "--check").code == code


def test_issues_with_located_operations_are_recognized(project, github, monkeypatch):
    copy_released_project(project.root, "42cc3d1")
    (project.root / "suite/known-failures.toml").unlink()
    for issue in json.loads((project.root / "issues.json").read_text()):
        github.add_issue(**issue)
    monkeypatch.setenv("GITHUB_RUN_ID", "1002")
    assert project.oddout("post", "results", "--history", project.history).code == 0
    assert (project.states(), github.comments) == (["open"] * 3, {})

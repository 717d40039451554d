"""`--cause` on each kind of cause, and `oddout diff` on what it leaves."""

import json

CAUSES = """
import os, pytest

IS_ODD = os.environ["ODDOUT_BACKEND"] == "odd" and not os.getenv("CURED")
state = []

@pytest.fixture(scope="module")
def pool():
    yield
    if IS_ODD:
        raise OSError("the pool leaks")

def test_pool(pool): pass
def test_spoils(): state.append(1)
def test_between(): pass
def test_victim(): assert not (IS_ODD and state)

@pytest.mark.parametrize("n", [1, 2, 3])
def test_plain(n): assert not (IS_ODD and n > 1)
"""


def ran(project, out):
    events = map(json.loads, (project.root / out / "odd/journal.jsonl").read_text().splitlines())
    return [event["nodeid"].partition("::")[2] for event in events if event["event"] == "result"]


def test_each_kind_of_cause_runs_again_also_once_its_results_are_stale(project):
    project.env["ODDOUT_RUNNER"] = "host"
    project.write({"suite/test_it.py": CAUSES})
    project.oddout("run", "odd", "--workers=1", "--no-reference", code=1)
    ids = {
        f["test"].rpartition("::")[2]: f["cause"] for f in project.read("triage.json")["findings"]
    }
    commands = {cause["id"]: cause["command"] for cause in project.read("triage.json")["causes"]}
    assert commands[ids["test_victim"]] == (
        "oddout run odd --workers 1 -- 'suite/test_it.py::test_spoils' "
        "'suite/test_it.py::test_victim'"
    )

    both = ["--cause", ids["test_victim"], "--cause", ids["<fixture pool>"]]
    project.oddout("run", *both, "--workers=2", "--out=again", "--no-reference", code=1)
    assert sorted(ran(project, "again")) == ["test_plain[3]", "test_spoils", "test_victim"]
    again = json.loads((project.root / "again/triage.json").read_text())
    assert ids["test_victim"] in {cause["id"] for cause in again["causes"]}

    plain = ["--cause", ids["test_plain[2]"]]
    project.oddout("run", *plain, "--env", "CURED=1", "--out=cured")
    assert ran(project, "cured") == ["test_plain[2]", "test_plain[3]"]
    said = project.oddout("diff", "results", "cured")
    assert "CURED: none → 1" in said and "2 fixed" in said and "gone" not in said

    project.write({"edited.py": ""})
    project.oddout("run", *plain, code=1)
    assert project.verdicts() == {"test_plain[2]": "backend-only", "test_plain[3]": "backend-only"}
    project.oddout("run", "--cause", ids["test_victim"], "--env", "CURED=1")
    assert "no cause 'abc'" in project.oddout("run", "--cause", "abc", code=2)

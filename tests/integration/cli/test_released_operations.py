"""Results and known failures that commit 42cc3d1 wrote, with located operations, still work."""

import pytest

from tests.projects import copy_released_project

ISNAN_CAUSE = "a5c90519"


@pytest.fixture(autouse=True)
def released_project(project):
    copy_released_project(project.root, "42cc3d1")


def read_conclusions(project):
    triage = project.read("triage.json")
    findings = {
        (row["test"], row["verdict"], row["cause"], row["known"]) for row in triage["findings"]
    }
    operations = {
        cause["id"]: cause["operation"] and cause["operation"]["primitives"]
        for cause in triage["causes"]
    }
    return findings, operations


@pytest.mark.parametrize("source", ["results", "results/junit.xml"])
def test_triage_repeats_the_stored_conclusions(project, source):
    expected = read_conclusions(project)
    assert expected[1][ISNAN_CAUSE] == ["ne"]
    project.results = project.root / "again"
    assert "3 known" in project.oddout("triage", source, "--out", project.results, code=1)
    assert read_conclusions(project) == expected


def test_stored_known_failures_match_a_new_run(project):
    expected = read_conclusions(project)
    project.results = project.root / "again"
    project.oddout("run", "--runner=host", "--workers=1", "--out", project.results, code=1)
    assert read_conclusions(project) == expected

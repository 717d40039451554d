"""Pages, limits, permissions, and whose markers count."""

import pytest

from tests.integration.publish.github.results import (
    CSC,
    CSC_COMPLEX,
    FFT,
    SORT,
    failing,
    many_causes,
)
from tests.integration.publish.github.server import BOT, TOKEN, GitHub

NOTHING = "Nothing to change.\n"


def test_our_issue_is_found_on_a_later_page(project, github):
    for _ in range(120):
        github.add_issue("By hand", None, ["oddout"])
    project.night(rocm=failing([FFT]))
    for _ in range(120):
        github.add_issue("By another workflow", "", author=BOT)
    assert project.post().out == NOTHING


@pytest.mark.parametrize("copy", [{"author": "someone"}, {"pull_request": True}])
def test_a_copied_marker_is_not_trusted(project, github, copy):
    project.night(rocm=failing([FFT]))
    github.set_state(1, "closed", "not_planned")
    github.issues[1].update(copy)
    project.night(rocm=failing([FFT]))
    assert [issue["state"] for issue in github.issues.values()] == ["closed", "open"]


def test_a_lost_label_makes_no_duplicate(project, github):
    project.night(rocm=failing([FFT]))
    github.issues[1]["labels"] = []
    project.night(rocm=failing([FFT]))
    assert [issue["labels"] for issue in github.issues.values()] == [["oddout"]]


def test_a_marker_from_a_newer_release_stops_the_post(project, github):
    github.add_issue("Later", "<!-- oddout:issue 2 AAAA -->", ["oddout"], BOT)
    project.run(rocm=failing([FFT]))
    refused = project.post()
    assert (refused.code, github.writes) == (2, [])
    assert "Upgrade oddout" in refused.err


def test_a_personal_token_knows_its_own_issues_and_the_workflows(project, github):
    project.night(rocm=failing([FFT]))
    github.author = "maintainer"
    project.night(times=2, rocm=failing([FFT, SORT]))
    assert [issue["author"] for issue in github.issues.values()] == [BOT, "maintainer"]


def test_an_app_must_say_its_name(project, github):
    github.author = "nightly[bot]"
    project.run(rocm=failing([FFT, SORT]))
    assert "--author 'nightly[bot]'" in project.post().err
    assert project.post("--author", "nightly[bot]").code == 0
    assert len(github.issues) == 2


@pytest.mark.parametrize(
    "limits",
    [{"hourly_limit": 5}, {"writes_per_minute": 2}, {"writes_per_minute": 2, "retry_after": False}],
    ids=["primary", "secondary", "secondary-unexplained"],
)
def test_rate_limits_are_waited_out(project, github, limits):
    vars(github).update(limits)
    assert "rate limit" in project.night(rocm=many_causes(5)).out
    assert len(github.issues) == 5


def test_a_limit_that_never_lifts_ends_the_post(project, github):
    github.writes_per_minute = 0
    project.run(rocm=failing([FFT]))
    refused = project.post()
    assert refused.code == 3
    assert "Post again later" in refused.err


def test_a_renamed_repository_is_followed(project, github):
    github.former_name = "example/old"
    project.night("--repo=example/old", times=2, rocm=failing([FFT]))
    assert project.states() == ["open"]


def test_the_token_goes_to_no_other_server(project, github):
    other = GitHub(github.clock)
    try:
        github.link_base = other.url
        for _ in range(101):
            github.add_issue("By hand", "", ["oddout"])
        project.run()
        assert "another server" in project.post().err
        assert other.requests == []
    finally:
        other.stop()


@pytest.mark.parametrize(("options", "permission"), [([], "issues"), (["--pr=1"], "pull-requests")])
def test_a_missing_permission_is_named(project, github, options, permission):
    github.add_issue("A change", "", pull_request=True)
    github.permissions.remove(permission)
    project.run(rocm=failing([FFT]))
    refused = project.post(*options)
    assert refused.code == 3
    assert f"`{permission}: write`" in refused.err


def test_dropped_labels_stop_the_post_without_duplicates(project, github):
    github.push_access = False
    for _ in range(2):
        project.run(rocm=failing([FFT, SORT]))
        assert "push access" in project.post().err
    assert len(github.issues) == 1


def test_a_locked_issue_is_still_edited(project, github):
    project.night(rocm=failing(CSC_COMPLEX))
    github.issues[1]["locked"] = True
    project.night(rocm=failing(CSC))
    assert "6 failing tests" in github.issues[1]["body"]


def test_an_issue_deleted_meanwhile_does_not_hold_up_the_others(project, github):
    project.night(rocm=failing([FFT, SORT]))
    github.before_request = lambda _, path: path.endswith("/1") and github.issues.pop(1)
    project.run()
    assert project.post().code == 3
    assert "1 of 3 good runs" in github.issues[2]["body"]


@pytest.mark.parametrize(
    ("variable", "value", "code", "message"),
    [
        ("GITHUB_TOKEN", "", 2, "No token"),
        ("GITHUB_TOKEN", f"{TOKEN}\nmore", 2, "Copy it"),
        ("GITHUB_TOKEN", "expired", 3, "wrong or has expired"),
        ("GITHUB_REPOSITORY", "", 2, "OWNER/NAME"),
        ("GITHUB_REPOSITORY", "example/other", 3, "repository's name"),
        ("GITHUB_EVENT_PATH", "absent.json", 2, "GITHUB_EVENT_PATH"),
    ],
)
def test_bad_settings_name_their_remedy(project, monkeypatch, variable, value, code, message):
    project.run(rocm=failing([FFT]))
    monkeypatch.setenv(variable, value)
    refused = project.post()
    assert (refused.code, message in refused.err) == (code, True)


def test_a_token_pasted_with_its_line_end_works(project, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", f"{TOKEN}\r\n")
    project.night(rocm=failing([FFT]))
    assert project.states() == ["open"]


def test_a_dry_run_needs_no_token(project, github, monkeypatch):
    monkeypatch.delenv("GITHUB_TOKEN")
    assert "Would open an issue" in project.night("--dry-run", rocm=failing([FFT])).out
    assert github.requests == []

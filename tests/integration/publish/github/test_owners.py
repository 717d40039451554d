"""Each issue has an owner, and leads to its source."""

import pytest

from tests.integration.publish.github.results import FFT, SORT, failing
from tests.projects import write_files

CONFIGURATION = """
[tool.oddout.workflow]
max-new = 9
owners = { cuda = ["@example/nvidia", "@gone"] }

[tool.oddout.backends]
cpu = { platform = "cpu" }
cuda = { platform = "cuda" }
rocm = { platform = "rocm" }
"""


def test_from_the_configuration_or_else_the_source_or_else_the_test(project, github):
    owners = "* @everyone\n/lib.py @librarian\ntest_*.py @tester someone@example.com\n"
    files = {"pyproject.toml": CONFIGURATION, ".github/CODEOWNERS": owners}
    write_files(project.root, files | {"lib.py": "", "test_ops.py": ""})
    github.collaborators = {"librarian", "tester"}
    project.night(rocm=failing([FFT, SORT], operations={FFT: "fft"}), cuda=None)
    issues = {i["body"].split("Owner: ")[1].split("\n")[0]: i for i in github.issues.values()}
    assert {owner: issue["assignees"] for owner, issue in issues.items()} == {
        "@example/nvidia, @gone": [],
        "@librarian": ["librarian"],
        "@tester": ["tester"],
    }
    blob = f"https://github.example/example/numerics/blob/{project.tip}"
    assert f"at [`lib.py:3`]({blob}/lib.py#L3)" in issues["@librarian"]["body"]
    assert f"**Test:** [`test_ops.py`]({blob}/test_ops.py)" in issues["@tester"]["body"]

    issues["@tester"]["assignees"].clear()
    project.night(rocm=failing([SORT]))
    assert issues["@tester"]["assignees"] == []


@pytest.mark.parametrize(("author", "is_warned"), [("github-actions[bot]", True), ("a-bot", False)])
def test_a_team_that_the_token_cannot_notify_is_warned_of(project, github, author, is_warned):
    write_files(project.root, {"pyproject.toml": CONFIGURATION})
    github.author = author
    output = project.night(cuda=failing([SORT])).out
    assert ("::warning::@example/nvidia got no notification" in output) == is_warned

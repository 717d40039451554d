"""Whatever a test prints stays text: in issues, comments, the summary and the job's log."""

import re

import pytest
from markdown_it import MarkdownIt

from oddout.publish.github.marker import read_marker
from tests.integration.publish.github.results import FFT, Ran, failing, many_causes
from tests.integration.publish.github.server import TOKEN

OWN_LINK = r"https://github.example/example/numerics/(actions/runs|commit|compare)/[0-9.]+"
AWKWARD = [
    "@octocat fixes #12, GH-13 and a/b#14 https://example.com/a/b/issues/15",
    "x\n```\n````\n</details>\n# @octocat #12 <img src=x> [a](b)",
    "x <!-- oddout:issue 9 AAAA --> <!-- @octocat",
    "x\n::error::made up\n  ::add-mask::a\r::stop-commands::b ##[error]c 100%0A",
    f"{'a' * 20} {TOKEN} {'b' * 33}",
    "😀" * 70_000,
]


def live_text(markdown):
    """What GitHub would look through for mentions and references, and any markup it would obey."""
    for block in MarkdownIt().enable("table").parse(markdown):
        if block.type == "html_block":
            yield re.sub(r"<!-- oddout:[^>]*-->|</?(?:details|summary|code)>", "", block.content)
        for part in block.children or ():
            if part.type == "text":
                yield part.content.replace("<", "&lt;")
            elif part.type == "html_inline":
                yield part.content
            elif part.type in ("link_open", "image"):
                yield "" if re.fullmatch(OWN_LINK, part.attrs.get("href", "")) else "<link>"


@pytest.mark.parametrize("text", AWKWARD, ids=range(len(AWKWARD)))
def test_text_stays_text(project, github, monkeypatch, text):
    summary = project.root / "summary.md"
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    tests = [f"test_ops.py::test_text[{text[:200]}-{case}]" for case in range(40)]
    pull_request = github.add_issue("A change", "", pull_request=True)
    logs = []
    for count, options in [(1, [f"--pr={pull_request}"]), (1, []), (40, ["--dry-run"]), (40, [])]:
        rocm = failing([*tests[:count], FFT], f"RuntimeError: {text}", host=text[:200])
        logs.append(project.night(*options, rocm=rocm, cuda=Ran(problem=text)).out)
    project.night("--max-new=0", cpu=failing([tests[0].replace("text", "other")], f"E: {text}"))

    issues = list(github.issues.values())[1:]
    bodies = [entry["body"] for entry in [*issues, *github.comments.values()]]
    assert [read_marker(i["body"], "").kind for i in issues] == ["runner", "cause", "overflow"]
    assert "41 failing tests" in issues[1]["body"]
    assert len(bodies) == 5
    titles = [issue["title"] for issue in issues]
    for markdown in [*bodies, summary.read_text()]:
        assert not re.search(r"@octocat|#1\d|GH-13|://|<", "\n".join(live_text(markdown)))
    assert not re.search(r"@octocat|#1\d|GH-13|://|\n", " ".join(titles))
    assert TOKEN[10:20] not in "".join([*bodies, *titles, *logs, summary.read_text()])
    for log in logs:
        commands = [line for line in re.split(r"[\r\n]", log) if line.lstrip().startswith("::")]
        assert len(commands) == (0 if "Would" in log else 2)
        assert all(line.startswith("::error title=") for line in commands)
        assert "##[" not in log


def test_annotations_fit_githubs_ten_and_count_the_rest(project, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    log = project.night(rocm=many_causes(25), cuda=None).out
    commands = [line for line in log.splitlines() if line.startswith("::")]
    assert len(commands) == 10
    assert commands[0].startswith("::error title=cuda is incomplete::No results")
    assert re.match(r"::error title=test_op\d+x%3A [^:,]+,file=test_wide.py::1 test", commands[1])
    assert "And 17 more" in commands[-1]

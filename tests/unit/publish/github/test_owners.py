"""The cases are the examples on GitHub's page "About code owners"."""

from pathlib import Path

import pytest

from oddout.publish.github.owners import Owners
from oddout.publish.reports.links import Links
from tests.projects import write_files


@pytest.mark.parametrize(
    ("pattern", "inside", "outside"),
    [
        ("*", "a b/c.py", ""),
        ("*.js", "a.js x/y/a.js", "a.jsx ajs"),
        ("/build/logs/", "build/logs/a build/logs/b/c", "x/build/logs/a build/logs"),
        ("docs/*", "docs/a.md", "docs/b/a.md x/docs/a.md"),
        ("apps/", "apps/a x/apps/b/c", "apps myapps/a Apps/a"),
        ("**/logs", "logs/a deeply/nested/logs/a", "catalogs/a"),
        ("/apps/github", "apps/github apps/github/a", "apps/github2"),
        ("a/**/b.py", "a/b.py a/x/y/b.py", "a/xb.py"),
        ("a/**", "a/b a/b/c", "a x/a/b"),
        ("test_?.py", "x/test_a.py", "test_ab.py test_/.py"),
        ("!a.py", "", "a.py !a.py"),
        ("[ab].py", "", "a.py [ab].py"),
    ],
)
def test_patterns(tmp_path, pattern, inside, outside):
    write_files(tmp_path, {"CODEOWNERS": f"{pattern} @a #and not @b"})
    owners = Owners({}, tmp_path)
    assert all(owners.of([], [file]) == ("@a",) for file in inside.split())
    assert not any(owners.of([], [file]) for file in outside.split())


def test_the_first_file_and_its_last_valid_line_win(tmp_path):
    lines = ["# @c", "* @a @o/t", "/apps/free", "*.py nobody", r"my\ file @b"]
    files = {".github/CODEOWNERS": "\r\n".join(lines), "CODEOWNERS": "* @unread"}
    write_files(tmp_path, files)
    found = [Owners({}, tmp_path).of([], [f]) for f in ("x.py", "apps/free/x", "my file")]
    assert found == [("@a", "@o/t"), (), ("@b",)]


@pytest.mark.parametrize("place", ["../secret:1", "/etc/passwd:1", "absent.py:1", "a.py:1) @x"])
def test_only_the_repositorys_files_are_linked(tmp_path, place):
    write_files(tmp_path, {"secret": "", "root/lib/a.py": ""})
    links = Links("https://x.example/o/r", "a" * 40, tmp_path / "root", tmp_path / "root/lib")
    assert "https:" not in links.around(f"at {Path('..', place)}", str(Path("..", place)))
    assert links.around("at a.py:2 in f", "a.py:2").endswith("/lib/a.py#L2) in f")

"""Non-ASCII names and messages under a locale whose encoding is ASCII."""

import json
import sys

import pytest

from tests.projects import TWO_BACKENDS, Project

ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
PYPROJECT = f"""
[project]
name = "café"
version = "1"

[tool.oddout]
suite = "tésts"
runner = "host"
{TWO_BACKENDS}
env = {{ GREETING = "héllo" }}
"""
TESTS = """
import locale, os, sys

def test_encoding():
    assert (sys.getfilesystemencoding(), sys.flags.utf8_mode) == ("ascii", 0)
    assert locale.getpreferredencoding(False).lower() != "utf-8"

def test_size():
    assert "GREETING" not in os.environ, "größe ≠ 1"
"""


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "prøject", tmp_path / "cäche")
    project.env |= ASCII_LOCALE | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    project.write(
        {
            "pyproject.toml": PYPROJECT,
            "tésts/test_ü.py": TESTS,
            "noxfile.py": "from oddout.sessions import register\nregister(__file__)",
            "sitecustomize.py": "import sys; sys.modules['jax'] = None",
        }
    )
    return project


def test_failure_is_reported_and_accepted_under_ascii_locale(project):
    assert "größe ≠ 1" in project.oddout("run", "odd", code=1)
    (finding,) = json.loads((project.results / "triage.json").read_bytes())["findings"]
    assert (finding["test"], finding["verdict"]) == ("tésts/test_ü.py::test_size", "backend-only")
    assert project.counts("odd") == (True, 1, 1)

    project.oddout("accept", "--reason", "naïve")
    assert "naïve" in (project.root / "tésts/known-failures.toml").read_text(encoding="utf-8")
    project.oddout("durations")
    project.program = [sys.executable, "-m", "nox"]
    assert "1 known" in project.oddout("-s", "odd", "--", "--no-reference", "-x", "tésts/test_ü.py")


def test_exec_passes_arguments_and_variables_unchanged_under_ascii_locale(project):
    output = project.oddout("exec", "odd", "--", "sh", "-c", 'echo "$GREETING wörld $PYTHONUTF8"')
    assert "héllo wörld 0" in output

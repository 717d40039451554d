"""Sources on a server that needs a login: an index, a URL and a git repository."""

import base64
import functools
import http.server

import pytest

from tests.integration.run.project.test_real_environment import (
    CPU,
    commit_all,
    format_pyproject,
    lock_project,
    run_git,
    run_program,
    write_wheel,
)
from tests.mirror import serving
from tests.projects import write_files

PYPROJECT = """
[project]
name = "lab"
version = "1"
requires-python = ">=3.12"
dependencies = ["six", "fromurl", "fromgit"]

[tool.uv]
index = [{{ name = "own", url = "http://{host}/simple", explicit = true }}]

[tool.uv.sources]
six = {{ index = "own" }}
fromurl = {{ url = "http://lab:source-secret@{host}/fromurl-1-py3-none-any.whl" }}
fromgit = {{ git = "http://lab:source-secret@{host}/repository/.git" }}
"""


class PrivateFiles(http.server.SimpleHTTPRequestHandler):
    def send_head(self):
        if (
            self.headers["Authorization"]
            == f"Basic {base64.b64encode(b'lab:source-secret').decode()}"
        ):
            return super().send_head()
        self.send_response(401)
        self.send_header("WWW-Authenticate", 'Basic realm="lab"')
        self.send_header("Content-Length", "0")
        return self.end_headers()

    def log_message(self, *_):
        pass


@pytest.mark.parametrize(("runner", "has_lock"), [("venv", False), ("container", True)])
def test_private_sources_are_installed(project, engine, tmp_path, monkeypatch, runner, has_lock):
    served = tmp_path / "served"
    files = {"pyproject.toml": format_pyproject("fromgit"), "fromgit/__init__.py": "VALUE = 'git'"}
    write_files(served / "repository", files)
    commit_all(served / "repository")
    run_git(served / "repository", "update-server-info")
    (served / "simple").mkdir()
    write_wheel(served / "simple/six", "six", "VALUE = 'index'")
    write_wheel(served, "fromurl", "VALUE = 'url'")
    login = {"UV_INDEX_OWN_USERNAME": "lab", "UV_INDEX_OWN_PASSWORD": "source-secret"}
    for name, value in login.items():
        monkeypatch.setenv(name, value)
    with serving(functools.partial(PrivateFiles, directory=served)) as port:
        project.write({"pyproject.toml": PYPROJECT.format(host=f"127.0.0.1:{port}") + CPU})
        if has_lock:
            lock_project(project.root)
        program = "import six, fromurl, fromgit; print(six.VALUE, fromurl.VALUE, fromgit.VALUE)"
        output = run_program(project, program, env=login | {"ODDOUT_RUNNER": runner})
    assert "index url git" in output
    assert "source-secret" not in output

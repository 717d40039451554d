import functools
import json
import os
import re
import sys
from types import SimpleNamespace

import pytest

from oddout.cli import main
from oddout.publish.github import api
from tests.integration.publish.github.results import SUITE, Ran, write_results
from tests.integration.publish.github.server import REPOSITORY, TOKEN, Clock, GitHub

DAY = 86_400


@pytest.fixture(autouse=True)
def github(monkeypatch):
    """Automatic, so that no test here can reach any other server, or CI's own job files."""
    for name in os.environ:
        if name.startswith(("GITHUB_", "GH_", "ODDOUT_PURPOSE")):
            monkeypatch.delenv(name)
    server = GitHub(Clock())
    monkeypatch.setenv("GITHUB_API_URL", server.url)
    monkeypatch.setenv("GITHUB_SERVER_URL", "https://github.example")
    monkeypatch.setenv("GITHUB_REPOSITORY", REPOSITORY)
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    timed = functools.partial(api.Api, clock=server.clock, sleep=server.clock.sleep)
    monkeypatch.setattr(api, "Api", timed)
    yield server
    server.stop()
    assert server.offences == []


class Project:
    """Runs the `oddout` command in this process, night after night."""

    def __init__(self, root, github, monkeypatch, capsys):
        self.root, self.github, self._monkeypatch, self._capsys = root, github, monkeypatch, capsys
        self.nights = 0
        self.history = root / "history.json"
        self.latest = None
        self.tip = None  # of the default branch
        monkeypatch.chdir(root)

    def oddout(self, *arguments):
        self._monkeypatch.setattr(sys, "argv", ["oddout", *map(str, arguments)])
        self.github.clock.sleep(1)
        with pytest.raises(SystemExit) as stop:
            main.main()
        out, err = self._capsys.readouterr()
        assert TOKEN not in out + err
        return SimpleNamespace(code=stop.value.code, out=out, err=err)

    def commit(self, *parents, files=("lib.py",)):
        sha = f"{len(self.github.parents) + 1:02}" * 20
        self.github.parents[sha] = [parent for parent in parents if parent]
        self.github.changes[sha] = [f if isinstance(f, dict) else {"filename": f} for f in files]
        return sha

    def run(self, commit=None, suite=SUITE, **backends):
        """The next night's results, of a new commit. Backends pass unless named, or are None."""
        if commit is None:
            commit = self.tip = self.commit(self.tip)
        self.nights += 1
        self.github.clock.sleep(DAY)
        self._monkeypatch.setenv("GITHUB_RUN_ID", str(1000 + self.nights))
        backends = {"cpu": Ran(), "cuda": Ran(), "rocm": Ran()} | backends
        self.latest = write_results(
            self.root / f"night-{self.nights}",
            self.github.clock(),
            commit,
            suite,
            **{name: ran for name, ran in backends.items() if ran},
        )
        return self.latest

    def post(self, *options, folder=None):
        expected = [f"--expect={name}" for name in ("cpu", "cuda", "rocm")]
        folder = folder or self.latest
        return self.oddout("post", folder, *expected, "--history", self.history, *options)

    def night(self, *options, times=1, **backends):
        for _ in range(times):
            self.run(**backends)
            posted = self.post(*options)
            assert posted.code == 0, posted.err
        return posted

    def event(self, name, ref, during=None, **payload):
        setenv = (during or self._monkeypatch).setenv
        path = self.root / "event.json"
        path.write_text(json.dumps({"repository": {"default_branch": "trunk"}, **payload}))
        setenv("GITHUB_EVENT_PATH", str(path))
        setenv("GITHUB_EVENT_NAME", name)
        setenv("GITHUB_REF", ref)

    def change(self, *options, base=None, merged=True, **backends):
        """Opens and checks a pull request. Its commit is on `base`, and merged with the tip."""
        head = self.commit(base or self.tip)
        number = self.github.open_pull_request(head)
        event = {"pull_request": {"number": number, "head": {"sha": head}}}
        with self._monkeypatch.context() as during:
            self.event("pull_request", f"refs/pull/{number}/merge", during, **event)
            self.run(self.commit(self.tip, head) if merged else head, **backends)
            posted = self.post("--check", "--status", *options)
        posted.number, (posted.comment,) = number, self.comments(number)
        ((_, posted.status),) = [each for each in self.github.statuses if each[0] == head]
        return posted

    def states(self):
        return [
            issue["state"] for issue in self.github.issues.values() if not issue["pull_request"]
        ]

    def comments(self, number):
        """Without their hidden marks and links to runs."""
        shown = [body.partition("\n\n")[2] for body in self.github.comments_on(number)]
        return [re.sub(r" See \[the run\].*", "", text) for text in shown]


@pytest.fixture
def project(tmp_path, github, monkeypatch, capsys):
    return Project(tmp_path, github, monkeypatch, capsys)

"""Small projects, and the `oddout` command run on them as a user would."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

REPOSITORY = Path(__file__).parents[1]
TWO_BACKENDS = """
[tool.oddout.backends.cpu]
platform = "cpu"

[tool.oddout.backends.odd]
platform = "cpu"
"""
FAILS_ON_ODD = """
import os

def test_fine():
    pass

def test_odd():
    assert os.environ["ODDOUT_BACKEND"] != "odd"
"""


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(textwrap.dedent(text))


class Project:
    def __init__(self, root, cache):
        self.root = root
        self.results = root / "results"
        inherited = {
            k: v for k, v in os.environ.items() if not k.startswith(("ODDOUT_", "GITHUB_"))
        }
        self.env = inherited | {"ODDOUT_CACHE_DIR": str(cache)}
        self.program = [sys.executable, "-m", "oddout"]
        self.write({"pyproject.toml": TWO_BACKENDS, "suite/test_it.py": FAILS_ON_ODD})

    def write(self, files):
        write_files(self.root, files)

    def start(self, *arguments, env=None, **options):
        return subprocess.Popen(
            [*self.program, *map(str, arguments)],
            **{"cwd": self.root, "stdin": subprocess.DEVNULL, **options},
            env=self.env | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def oddout(self, *arguments, code=0, typed=None, **options):
        """What it printed, once it has exited with `code`."""
        stdin = subprocess.PIPE if typed else subprocess.DEVNULL
        return finish(self.start(*arguments, stdin=stdin, **options), code, typed)

    def read(self, name):
        return json.loads((self.results / name).read_text())

    def verdicts(self):
        findings = self.read("triage.json")["findings"]
        return {each["test"].rpartition("::")[2]: each["verdict"] for each in findings}

    def counts(self, backend):
        summary = self.read("triage.json")["backends"][backend]
        return summary["complete"], summary["passed"], summary["failed"]

    def wait_for_results(self, backend, count, process):
        journal = self.results / backend / "journal.jsonl"
        wait_until(
            lambda: journal.exists() and journal.read_text().count('"result"') >= count, process
        )


def finish(process, code, typed=None):
    try:
        output = process.communicate(typed, timeout=900)[0]
    finally:
        process.kill()
    assert process.returncode == code, f"exit {process.returncode}\n{output}"
    assert "oddout/cli/main.py" not in output, output  # a traceback of oddout's own
    return output


def wait_until(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        assert time.monotonic() < deadline
        time.sleep(0.1)


def copy_released_project(target, commit="03ecdc8"):
    """Copy the project whose files were written by `commit`: see released/README.md."""
    shutil.copytree(REPOSITORY / "tests/released" / commit, target, dirs_exist_ok=True)

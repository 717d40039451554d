"""`oddout exec`, and what the configuration lets tests reach, on each runner of this machine."""

import os
import pty
import subprocess

import pytest

SECRET = "first-line-of-the-licence\nsecond-line-of-the-licence"
CONFIG = """
[tool.oddout]
mounts = ["data", "{shared}"]
secrets = ["JAX_LICENCE"]
artifacts = ["out", "*.txt"]
network = true
[tool.oddout.backends.cpu]
platform = "cpu"
"""
TESTS = """
import os, pytest
from pathlib import Path

def test_reads():
    assert Path("data/a").read_text() + Path("{shared}/b").read_text() == "ab"
    if os.getcwd() == "/oddout/project":
        assert not (os.access("data/a", os.W_OK) or os.access("{shared}", os.W_OK))
        assert Path("/proc/net/route").read_text().splitlines()[1:]

def test_writes():
    Path("out/deep").mkdir(parents=True)
    Path("out/deep/run.json").write_text(os.environ["ONCE"])
    Path("out/link").symlink_to(Path("pyproject.toml").resolve())
    Path("new.txt").write_text(os.environ["JAX_LICENCE"])
    Path("unasked").touch()

def test_tells():
    print(os.environ["JAX_LICENCE"])
    raise ValueError(os.environ["JAX_LICENCE"])
"""


@pytest.fixture(params=["host", "container"])
def runner(request, project):
    project.env["ODDOUT_RUNNER"] = request.param


def each_runner(test):
    """The `engine` fixture must be named for the test to share a worker with the engine's."""
    return pytest.mark.usefixtures("engine", "runner")(test)


@each_runner
def test_data_and_secrets_go_in_and_only_the_files_asked_for_come_out(project, tmp_path):
    shared = tmp_path / "shared"
    project.write(
        {
            "pyproject.toml": CONFIG.format(shared=shared),
            "suite/test_it.py": TESTS.format(shared=shared),
            "old.txt": "",
            "data/a": "a",
            shared / "b": "b",
        }
    )
    assert "JAX_LICENCE, which `secrets` names" in project.oddout("run", "cpu", code=3)
    project.env["JAX_LICENCE"] = SECRET
    said = project.oddout("run", "cpu", "--verbose", "--env=ONCE=1", code=1)
    assert project.counts("cpu") == (True, 2, 1)
    kept = project.results / "cpu/artifacts"
    files = {str(p.relative_to(kept)): p.read_text() for p in kept.rglob("*") if p.is_file()}
    assert files == {"out/deep/run.json": "1", "new.txt": "***\n***"}
    stored = [path.read_text() for path in project.results.rglob("*") if path.is_file()]
    assert not [text for text in [said, *stored] if "of-the-licence" in text]
    project.oddout("clean", "--results")
    assert not project.results.exists()


@each_runner
def test_a_command_gets_the_tests_variables_and_its_streams_and_exit_code(project):
    script = "cat; echo $ODDOUT_BACKEND $PYTHONHASHSEED $ONCE $(ls suite); echo said >&2; exit 7"
    done = subprocess.run(
        [*project.program, "exec", "odd", "--env", "ONCE=1", "--", "sh", "-c", script],
        cwd=project.root / "suite",
        env=project.env,
        input=b"typed\n",
        capture_output=True,
    )
    assert (done.returncode, done.stdout) == (7, b"typed\nodd 0 1 test_it.py\n")
    assert done.stderr.endswith(b"said\n")
    assert not project.results.exists()


def test_a_shell_in_a_container_has_a_terminal_and_names_the_variables_it_lacks(project, engine):
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout"], theirs)
    command, env = [*project.program, "exec", "cpu"], project.env | {"JAX_DISABLE_JIT": "1"}
    shell = subprocess.Popen(
        command, cwd=project.root, env=env, stderr=subprocess.PIPE, text=True, **streams
    )
    os.close(theirs)
    with open(ours, "r+b", buffering=0) as terminal:  # noqa: PTH123
        shown = b""
        while b"(cpu) $" not in shown:
            shown += terminal.read(1000)
        terminal.write(b"test -t 0 && python -c 'import scipy; exit(5)'; exit\n")
        assert "do not get your shell's JAX_DISABLE_JIT" in shell.communicate(timeout=120)[1]
    assert shell.returncode == 5

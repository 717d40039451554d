"""The commands as users type them, on files that a real pytest wrote."""

import json
import shlex
import subprocess
import sys

import pytest

TESTS = """
import os, pytest

BROKEN = os.environ["BACKEND"] == "rocm"
attempts = []

class TestOps:
    @pytest.mark.parametrize("size", [33, 4096, 8193])
    @pytest.mark.parametrize("op", ["min", "sum"])
    def test_reduce(self, op, size):
        assert not (BROKEN and op == "min" and size > 4000)

@pytest.mark.flaky(reruns=1)
def test_second_time_lucky():
    attempts.append(1)
    assert not BROKEN or len(attempts) > 1

@pytest.mark.flaky(reruns=2)
def test_never():
    assert False

@pytest.fixture
def bad_teardown():
    yield
    raise RuntimeError("teardown")

def test_fails_twice(bad_teardown):
    assert False
"""
CONFIG = '[tool.oddout]\nsuite = "."\n[tool.oddout.backends.cpu]\nplatform = "cpu"\n'


def run(folder, module, *arguments, **env):
    command = [sys.executable, "-m", module, *arguments]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


def run_pytest(folder, backend, *arguments):
    arguments = ("-p", "pytest_rerunfailures", *arguments)
    return run(folder, "pytest", *arguments, BACKEND=backend, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "test_ops.py").write_text(TESTS)
    (folder / "pyproject.toml").write_text(CONFIG)
    for backend in ("cpu", "rocm"):
        run_pytest(folder, backend, f"--junitxml={backend}.xml")
    return folder


def test_triage_then_rerun_then_accept(project):
    triage = run(project, "oddout", "triage", "cpu=cpu.xml", "rocm=rocm.xml")
    assert triage.returncode == 1, triage.stderr
    assert triage.stdout.lstrip().startswith("backend-only")
    content = json.loads((project / "results/triage.json").read_text())
    assert {(f["test"].rpartition(":")[2], f["verdict"]) for f in content["findings"]} == {
        ("test_reduce[min-4096]", "backend-only"),
        ("test_reduce[min-8193]", "backend-only"),
        ("test_second_time_lucky", "flaky"),
        ("test_never", "everywhere"),
        ("test_fails_twice", "everywhere"),
    }
    cause = content["causes"][0]
    assert cause["when"] == {"1": ["min"], "2": ["4096", "8193"]}
    assert "1 failed" in run_pytest(project, "rocm", *shlex.split(cause["command"])[1:]).stdout

    known = project / "known-failures.toml"
    known.write_text("# ours\n")
    assert "test_never" in run(project, "oddout", "accept", "--dry-run").stdout
    assert f"accept --cause {cause['id']}" in run(project, "oddout", "accept", cause["id"]).stderr
    run(project, "oddout", "accept", "--cause", cause["id"], "--reason", "drops NaN")
    assert known.read_text().startswith("# ours\n") and "test_never" not in known.read_text()
    assert run(project, "oddout", "triage").returncode == 1
    run(project, "oddout", "accept")
    assert run(project, "oddout", "triage").returncode == 0
    assert run(project, "oddout", "triage", "--expect", "cuda").returncode == 3
    repaired = run(project, "oddout", "triage", "rocm=cpu.xml", "--out", "repaired")
    assert "Fixed: test_ops.TestOps::test_reduce[min-4096]" in repaired.stdout


@pytest.mark.parametrize(
    "arguments",
    ["triage", "triage a=b --known none.toml", "accept", "accept a=b --known k --cause 0"],
)
def test_wrong_usage(tmp_path, arguments):
    result = run(tmp_path, "oddout", *arguments.split())
    assert result.returncode == 2 and result.stderr.startswith("oddout: ")


def test_triage_needs_no_project_and_imports_nothing_heavy(project, tmp_path):
    result = run(tmp_path, "oddout", "triage", f"é={project}/rocm.xml", PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 1 and "lxml" in imported
    assert imported.isdisjoint({"jax", "numpy", "docker", "requests", "pytest"})

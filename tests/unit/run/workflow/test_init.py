import io
import sys

import nox.project
import pytest
from packaging.requirements import Requirement

from oddout.cli import main
from oddout.run.config import load_config
from oddout.run.project import adoption
from oddout.run.workflow.generation import WORKFLOW, recorded_requirement
from oddout.run.workflow.planning import matrix_backends


@pytest.fixture
def init(tmp_path, monkeypatch):
    def run(*options):
        monkeypatch.setattr(sys, "argv", ["oddout", "init", *options])
        with pytest.raises(SystemExit) as stop:
            main.main()
        return stop.value.code

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(adoption, "gpus_here", lambda: ["cuda"])
    return run


@pytest.mark.parametrize(
    ("given", "in_workflow", "url"),
    [
        ("vendor/oddout-1-py3-none-any.whl", "./", "file:./vendor/oddout-1-py3-none-any.whl"),
        ("../my tools/oddout[kubernetes]", "", "file:../my%20tools/oddout"),
        ("/opt/oddout", "", "file:///opt/oddout"),
        ("git+https://example.com/a/b@v1", "oddout @ ", "git+https://example.com/a/b@v1"),
        ("https://example.com/a/b.git", "oddout @ git+", "git+https://example.com/a/b.git"),
        ("https://example.com/o.whl", "oddout @ ", "https://example.com/o.whl"),
        ("git@example.com:a/b.git", None, "git+ssh://git@example.com/a/b.git"),
        ("oddout==1.0", "", None),
    ],
)
def test_nox_can_read_what_was_given(init, tmp_path, given, in_workflow, url):
    assert init("--install", given) == 0
    requirement = Requirement(nox.project.load_toml("noxfile.py")["dependencies"][1])
    assert (requirement.name, requirement.url) == ("oddout", url)
    wanted = f"oddout @ {url}" if in_workflow is None else in_workflow + given
    assert recorded_requirement((tmp_path / WORKFLOW).read_text()) == wanted


@pytest.mark.parametrize("options", [["--install=somewhere else"], ["--gpus=amd"]])
def test_a_mistake_writes_nothing(init, tmp_path, options):
    assert (init(*options), list(tmp_path.iterdir())) == (2, [])


@pytest.mark.parametrize(
    ("options", "typed", "jobs"),
    [
        (["--gpus=rocm"], None, ["rocm", "cpu"]),
        (["--gpus=none"], None, ["cpu"]),
        ([], None, ["cuda", "cpu"]),
        ([], "cuda, rocm\n", ["rocm", "cuda", "cpu"]),
        ([], "\n", ["cuda", "cpu"]),
    ],
)
def test_only_the_teams_gpus_get_jobs(init, monkeypatch, options, typed, jobs):
    monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
    monkeypatch.setattr(sys.stdin, "isatty", lambda: bool(typed))
    assert init(*options) == 0
    assert [backend.name for backend in matrix_backends(load_config())] == jobs
    assert list(load_config().backends) == ["rocm", "cuda", "cpu"]


@pytest.mark.parametrize("has_requirements", [False, True])
def test_dependencies_that_only_setup_py_knows_are_pointed_out(
    init, tmp_path, capsys, has_requirements
):
    for name in ("setup.py", *["requirements.txt"] * has_requirements):
        (tmp_path / name).touch()
    assert init("--install", "oddout==1.0") == 0
    assert ("setup.py is not read" in capsys.readouterr().out) != has_requirements

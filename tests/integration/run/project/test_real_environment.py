"""The tests get what uv would install: sources, workspaces, uv.lock, versions and scripts."""

import subprocess
import sys
import textwrap

import pytest
from uv import find_uv_bin

from oddout.run.images.recipe import locked_jax_versions
from tests.mirror import wheel
from tests.projects import write_files

CPU = '[tool.oddout.backends.cpu]\nplatform = "cpu"\n'
HATCH = '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
WORKSPACE = """
[project]
name = "lab"
dynamic = ["version"]
requires-python = ">=3.11"
dependencies = ["six", "member", "fromgit", "fromindex", "fromfile", "unused; os_name == 'nt'"]
scripts.lab-answer = "lab:main"

[build-system]
requires = ["setuptools", "setuptools-scm"]
build-backend = "setuptools.build_meta"

[tool.setuptools]
packages = ["lab"]

[tool.setuptools_scm]
version_file = "lab/_version.py"

[tool.uv]
workspace.members = ["packages/*"]
index = [{{ name = "own", url = "./index", format = "flat", explicit = true }}]

[tool.uv.sources]
six = {{ path = "../fork" }}
member = {{ workspace = true }}
unused = {{ workspace = true }}
fromgit = {{ git = "{repository}", subdirectory = "python" }}
fromindex = {{ index = "own" }}
fromfile = {{ path = "fromfile-1-py3-none-any.whl" }}
"""
PROBE = """
import importlib.metadata, importlib.util, subprocess
import fromfile, fromgit, fromindex, lab, member, six
assert not importlib.util.find_spec("unused")
assert lab.__version__ == importlib.metadata.version("lab")
script_output = subprocess.check_output(["lab-answer"], text=True).strip()
modules = (six, member, fromgit, fromindex, fromfile)
print("values:", lab.__version__, script_output, *(module.VALUE for module in modules))
"""
LAB = "from lab._version import __version__\ndef main(): print('{}')\n"


def format_pyproject(name, dependencies=()):
    return (
        f'[project]\nname = "{name}"\nversion = "1"\ndependencies = {list(dependencies)}\n{HATCH}'
    )


def run_git(directory, *arguments):
    settings = ["user.name=Lab", "user.email=lab@example.invalid", "commit.gpgsign=false"]
    options = [word for setting in settings for word in ("-c", setting)]
    return subprocess.check_output(["git", *options, *arguments], cwd=directory, text=True)


def commit_all(directory):
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-q", "-m", "Change"]):
        run_git(directory, *arguments)


def write_wheel(directory, name, source):
    file_name, content = wheel(name, "1", source)
    directory.mkdir(exist_ok=True)
    (directory / file_name).write_bytes(content)


def lock_project(directory, *options):
    command = [find_uv_bin(), "lock", "-q", f"--python={sys.executable}", *options]
    subprocess.run(command, cwd=directory, check=True)


def run_program(project, program, **options):
    command = ["python", "-c", textwrap.dedent(program)]
    return project.oddout("exec", "cpu", "--", *command, **options)


def write_workspace(project):
    repository = project.root.with_name("repository")
    write_files(
        project.root.parent,
        {
            "fork/pyproject.toml": format_pyproject("six"),
            "fork/six/__init__.py": "from six.test_util import VALUE",
            "fork/six/test_util.py": "VALUE = 'fork1'",
            "repository/python/pyproject.toml": format_pyproject("fromgit"),
            "repository/python/fromgit/__init__.py": "VALUE = 'git'",
        },
    )
    commit_all(repository)
    project.write(
        {
            "pyproject.toml": WORKSPACE.format(repository=repository.as_uri()) + CPU,
            ".gitignore": "_version.py\n",
            ".env.example": "",  # tracked, but never copied
            "lab/__init__.py": LAB.format("lab1"),
            "packages/member/pyproject.toml": format_pyproject("member", ["six"]),
            "packages/member/src/member/__init__.py": "VALUE = 'member1'",
            "packages/unused/pyproject.toml": format_pyproject("unused"),
            "packages/unused/unused/__init__.py": "",
        }
    )
    write_wheel(project.root / "index", "fromindex", "VALUE = 'index'")
    write_wheel(project.root, "fromfile", "VALUE = 'file'")
    commit_all(project.root)
    run_git(project.root, "tag", "v1.2.0")


def check_sources_and_edits(project):
    write_workspace(project)
    assert "values: 1.2.0 lab1 fork1 member1 git index file" in run_program(project, PROBE)
    assert not run_git(project.root, "status", "--porcelain", "--ignored")

    project.write(
        {
            "lab/__init__.py": LAB.format("lab2"),
            "packages/member/src/member/__init__.py": "VALUE = 'member2'",
            "../fork/six/test_util.py": "VALUE = 'fork2'",
        }
    )
    output = run_program(project, PROBE)
    assert "values: 1.2.0 lab2 fork2 member2 git index file" in output
    assert [line for line in output.splitlines() if "ing " in line] == ["cpu: building six"]


def test_venv_gets_every_kind_of_source_and_each_edit(project):
    project.env["ODDOUT_RUNNER"] = "venv"
    check_sources_and_edits(project)


@pytest.mark.skipif(sys.version_info < (3, 12), reason="the locked JAX release needs Python 3.12")
def test_lock_of_workspace_member_is_used_except_for_jax(project):
    """Also checks that an outdated lock is refused, since it would hide a new source."""
    member = format_pyproject("lab", ["attrs", "jax[cuda12]==0.11.2", "pytest<8"])
    member = member.replace("version =", 'requires-python = ">=3.12"\nversion =') + CPU
    workspace = '[tool.uv.workspace]\nmembers = ["project"]\n'
    project.write({"pyproject.toml": member, "lab/__init__.py": "", "../pyproject.toml": workspace})
    lock_project(project.root, "--upgrade-package=attrs==23.1.0")
    project.write(
        {
            "suite/test_it.py": f"""
                from importlib.metadata import distributions

                def test_versions():
                    versions = {{entry.name: entry.version for entry in distributions()}}
                    assert versions["attrs"] == "23.1.0"
                    assert versions["jax"] == versions["jaxlib"] == "{locked_jax_versions()[-1]}"
                    assert not [name for name in versions if "cuda" in name]
            """
        }
    )
    output = project.oddout("run", "cpu", "--runner", "venv")
    assert project.counts("cpu") == (True, 1, 0)
    assert "uv.lock requires jax==0.11.2, but jax" in output
    assert "uv.lock requires pytest==7." in output

    write_files(project.root.parent, {"attrs/pyproject.toml": format_pyproject("attrs")})
    source = '[tool.uv.sources]\nattrs = { path = "../attrs" }\n'
    project.write({"pyproject.toml": member + source})
    assert "Run `uv lock`" in project.oddout("run", "cpu", "--runner", "venv", code=3)

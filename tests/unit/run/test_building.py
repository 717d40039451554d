"""Which packages are built, and which edits make a build out of date."""

import shutil
from contextlib import nullcontext

import pytest

from oddout.core.errors import CannotRunError
from oddout.run.building.builder import Builder
from oddout.run.building.packages import (
    check_built_versions,
    get_project_package,
    uses_git_metadata,
)
from oddout.run.config import load_config
from oddout.run.progress import Task
from oddout.run.project.checkout import inspect_checkout
from oddout.run.project.workspace import parse_local_path
from tests.projects import write_files

CPU = '[tool.oddout.backends.cpu]\nplatform = "cpu"\n'
MESON = '[project]\nname = "Lab"\n[build-system]\nbuild-backend = "mesonpy"\n'
HATCH = '[project]\nname = "lab"\n[build-system]\nbuild-backend = "hatchling.build"\n'


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("ODDOUT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))


@pytest.mark.parametrize(
    ("pyproject", "setup", "expected"),
    [
        (CPU, None, "unbuilt"),
        (CPU, "setup(name='lab')", "pure"),
        (HATCH + CPU, None, "pure"),
        ('[project]\nname = "lab"\nscripts.lab = "lab:main"\n' + CPU, None, "pure"),
        (HATCH + "[tool.uv]\npackage = false\n" + CPU, None, "unbuilt"),
        (HATCH + "[tool.oddout]\ninstall-project = false\n" + CPU, None, "unbuilt"),
        (CPU, "setup(ext_modules=cythonize('*.pyx'))", "compiled"),
        (MESON + CPU, None, "compiled"),
        ("[tool.hatch.build.targets.wheel.hooks.mypyc]\n" + CPU, None, "compiled"),
        ("[tool.oddout]\nbuild-project = true\n" + CPU, None, "compiled"),
        (MESON + "[tool.oddout]\nbuild-project = false\n" + CPU, None, "unbuilt"),
        (MESON + "[tool.oddout]\npython-path = []\n" + CPU, None, "unbuilt"),
        (MESON + CPU + 'wheels = ["*.whl"]', None, "unbuilt"),
    ],
)
def test_which_projects_are_built(tmp_path, pyproject, setup, expected):
    write_files(tmp_path, {"pyproject.toml": pyproject, "lab-1-any.whl": ""})
    write_files(tmp_path, {"setup.py": setup} if setup else {})
    config = load_config(tmp_path)
    package = get_project_package(config, config.backends["cpu"])
    assert (
        ("compiled" if package.needs_compiler else "pure") if package else "unbuilt"
    ) == expected


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("pyproject.toml", '[build-system]\nrequires = ["hatchling", "hatch-vcs"]', True),
        ("pyproject.toml", '[tool.pdm.version]\nsource = "scm"', True),
        ("setup.py", "subprocess.run(['git', 'describe'])", True),
        ("setup.py", "setup(url='https://github.com/lab/lab.git')", False),
        ("pyproject.toml", HATCH, False),
    ],
)
def test_which_builds_get_git_history(tmp_path, name, text, expected):
    write_files(tmp_path, {name: text})
    assert uses_git_metadata(tmp_path) == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("-e ../fork[test]", "../fork"),
        ("vendor/fork ; os_name == 'posix'", "vendor/fork"),
        ("fork[a,b] @ file:///src/my%20fork", "/src/my fork"),
        ("fork @ https://lab.test/fork.whl", None),
        ("git+https://lab.test/fork.git", None),
        ("--find-links ./wheels", None),
        ("fork>=1", None),
    ],
)
def test_local_paths_in_requirements(line, expected):
    assert parse_local_path(line) == expected


SOURCE_FILES = {
    "pyproject.toml": HATCH + CPU,
    "VERSION": "1.5",
    "lab/__init__.py": "",
    "lab/about.py": "__version__ = '1.5'",
    "lab/solver.py": "SOLVER = 1",
    "lib/moved.py": "MOVED = 1",
    "suite/test_it.py": "",
    "tools/generate.py": "",
}


@pytest.mark.parametrize(
    ("generated_files", "edited_file", "is_rebuilt"),
    [
        ({}, "lab/solver.py", False),
        ({}, "lab/about.py", True),
        ({}, "VERSION", True),
        ({}, "lib/moved.py", True),
        ({}, "lib/new.py", True),
        ({}, "tools/generate.py", False),
        ({"lab/_version.py": "version = '1.5'"}, "lab/solver.py", False),
        ({"lab/table.py": "TABLE = []"}, "tools/generate.py", True),
        ({"lab/table.py": "TABLE = []"}, "suite/test_it.py", False),
        ({"lab/moved.py": "MOVED = 1"}, "lab/solver.py", True),
    ],
)
def test_edit_rebuilds_only_if_tests_would_see_old_output(
    tmp_path, generated_files, edited_file, is_rebuilt
):
    def copy_to_wheel(request, build_directory, task):
        built = build_directory / "built"
        shutil.copytree(tmp_path / "lab", built / "lab")
        shutil.copy(tmp_path / "lib/moved.py", built)
        metadata = {"lab-1.5.dist-info/METADATA": "Name: lab\nVersion: 1.5\n"}
        write_files(built, metadata | generated_files)

    def build():
        config = load_config(tmp_path)
        checkout = inspect_checkout(config, tmp_path / "results")
        builder = Builder(config, checkout, Task("cpu"), "", "python", {}, str, copy_to_wheel)
        return builder.build_all([get_project_package(config, config.backends["cpu"])]).directory

    write_files(tmp_path, SOURCE_FILES)
    first_build = build()
    write_files(tmp_path, {edited_file: "EDITED = 1"})
    second_build = build()
    assert (second_build != first_build) == is_rebuilt
    for copy in (second_build / "lab/solver.py", second_build / "moved.py"):
        source = tmp_path / ("lib" if copy.stem == "moved" else "lab") / copy.name
        assert not copy.exists() or copy.read_text() == source.read_text()


def test_edit_to_dependency_outside_project_makes_results_stale(tmp_path):
    sources = '[tool.uv.sources]\nfork = { path = "../fork" }\n'
    nested_sources = '[tool.uv.sources]\nbase = [{ path = "../base", marker = "os_name != \'\'" }]'
    files = {"lab/pyproject.toml": sources + CPU, "fork/pyproject.toml": nested_sources}
    write_files(tmp_path, files | {"base/base.py": "1", "unrelated/file.py": "1"})
    config = load_config(tmp_path / "lab")

    def get_digest_after(edits):
        write_files(tmp_path, edits)
        return inspect_checkout(config, config.root / "results").local_files("container")

    original_digest = get_digest_after({})
    assert get_digest_after({"unrelated/file.py": "2"}) == original_digest
    assert get_digest_after({"base/base.py": "2"}) != original_digest


@pytest.mark.parametrize(("line", "is_refused"), [("My_Fork==2", True), ("my-fork>=1", False)])
def test_requirement_that_contradicts_a_source_is_refused(tmp_path, line, is_refused):
    files = {
        "pyproject.toml": f'{CPU}requirements = ["{line}"]',
        "built/my_fork-1.5.dist-info/METADATA": "Name: my-fork\nVersion: 1.5\n",
    }
    write_files(tmp_path, files)
    config = load_config(tmp_path)
    with pytest.raises(CannotRunError, match=r"version 1\.5") if is_refused else nullcontext():
        check_built_versions(config, config.backends["cpu"], tmp_path / "built")

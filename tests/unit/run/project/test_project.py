import os
import subprocess
import sys
import tomllib

import pytest

from oddout.core.errors import UsageError
from oddout.run.config import load_config
from oddout.run.images.recipe import image_recipes, own_recipe, recipe_digest
from oddout.run.project.adoption import configuration
from oddout.run.project.checkout import inspect_checkout
from oddout.run.project.checkout import tests_may_write as while_tests_run
from oddout.run.project.installed import installed_packages
from oddout.run.project.package import requirements
from tests.projects import write_files

CPU = '[tool.oddout.backends.cpu]\nplatform = "cpu"\n'


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("ODDOUT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))


def project(root, pyproject=CPU, **files):
    write_files(root, {"pyproject.toml": pyproject, "suite/test_a.py": "", **files})
    return load_config(root)


def test_secrets_ignored_files_and_results_stay_behind(tmp_path):
    left = [".env", "deep/.netrc", "ignored.key", "env/pyvenv.cfg", "out/cpu/log.txt"]
    config = project(
        tmp_path,
        '[tool.oddout]\ninclude = ["src/_version.py"]\n' + CPU,
        **dict.fromkeys([*left, "src/_version.py", "src/new.py"], ""),
        **{".gitignore": "*.key\n_version.py\n"},
    )
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    assert set(map(str, inspect_checkout(config, tmp_path / "out").files)) == {
        *(".gitignore", "pyproject.toml", "src/_version.py", "src/new.py", "suite/test_a.py")
    }


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("suite/test_a.py", True),
        ("suite/data.npy", True),
        ("src/lib.py", True),
        ("src/scale.txt", True),
        ("suite/durations.json", False),
        ("run.log", False),
        ("out/cpu/log.txt", False),
        ("suite/known-failures.toml", False),
    ],
)
def test_what_makes_results_outdated(tmp_path, name, changes):
    config = project(tmp_path)
    before = inspect_checkout(config, tmp_path / "out").source
    write_files(tmp_path, {name: "edited"})
    assert (inspect_checkout(config, tmp_path / "out").source != before) == changes


def hashes(config):
    checkout = inspect_checkout(config, config.root / "out")
    return checkout.source, checkout.local_files("container"), checkout.local_files("host")


def in_git(root, **files):
    config = project(root, **{".gitignore": "*.so\nbuilt/\n", **files})
    subprocess.run("git init -q && git add .", shell=True, cwd=root, check=True)
    return config


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("tracked.txt", [True, False, False]),
        ("untracked.txt", [False, True, True]),
        ("built/kernel.bin", [False, False, True]),
        (".env", [False, False, True]),
        ("../outside/data.txt", [False, False, True]),
    ],
)
def test_only_shared_files_can_set_shards_apart(tmp_path, name, changes):
    write_files(tmp_path, {"outside/data.txt": "1", "project/tracked.txt": "1"})
    (tmp_path / "project/link").symlink_to(tmp_path / "outside")
    (tmp_path / "project/loop").symlink_to(".")
    config = in_git(tmp_path / "project")
    before = hashes(config)
    write_files(config.root, {name: "2"})
    assert [old != new for old, new in zip(before, hashes(config), strict=True)] == changes


def test_oddouts_own_files_in_the_project_are_no_change(tmp_path, monkeypatch):
    monkeypatch.setenv("ODDOUT_CACHE_DIR", str(tmp_path / "cache"))
    config = project(tmp_path)
    before = inspect_checkout(config, tmp_path)
    written = ["triage.json", "cpu/run.json", "cpu/journal.jsonl", "cache/logs/build.txt"]
    write_files(tmp_path, dict.fromkeys(written, ""))
    assert inspect_checkout(config, tmp_path) == before


def test_an_edit_that_keeps_size_and_time_is_seen(tmp_path):
    config = project(tmp_path, **{"a.txt": "1"})
    os.utime(tmp_path / "a.txt", (0, 0))
    before = hashes(config)
    write_files(tmp_path, {"a.txt": "2"})
    os.utime(tmp_path / "a.txt", (0, 0))
    assert hashes(config) != before


def test_what_tests_write_is_no_change_until_someone_else_edits_it(tmp_path):
    config = in_git(tmp_path, **{"built/old.bin": ""})
    before = hashes(config)
    for text in ("one", "two"):
        with while_tests_run(config, tmp_path / "out"):
            write_files(tmp_path, {"suite/plot.txt": text, "built/old.bin": text})
        assert hashes(config) == before
    write_files(tmp_path, {"suite/plot.txt": "mine"})
    assert hashes(config) != before


@pytest.mark.parametrize("name", ["suite/test_a.py", "suite/conftest.py", "data.txt"])
def test_an_edit_while_tests_run_is_a_change(tmp_path, name):
    config = in_git(tmp_path, **{"data.txt": ""})
    before = hashes(config)
    with while_tests_run(config, tmp_path / "out"):
        write_files(tmp_path, {name: "edited"})
    assert hashes(config) != before


def test_an_editable_package_behind_an_import_hook_is_watched(tmp_path):
    origin = f'{{"url": "{(tmp_path / "lib").as_uri()}", "dir_info": {{"editable": true}}}}'
    files = {"site-packages/lib-1.dist-info/direct_url.json": origin, "project/a.py": ""}
    write_files(tmp_path, files | {"lib/lib/__init__.py": ""})

    def after(edits):
        write_files(tmp_path, edits)
        return installed_packages(sys.executable, tmp_path / "project", "../site-packages:.")

    before = after({})
    assert after({"lib/README.md": "a", "project/a.py": "a"}) == before
    assert after({"lib/lib/table.csv": "a"}) != before


def test_requirements_come_from_everywhere_and_never_name_the_project(tmp_path):
    config = project(
        tmp_path,
        '[project]\nname = "My_Lib"\ndependencies = ["chex", "oddout"]\n'
        'optional-dependencies.test = ["my-lib[more]", "flax"]\n'
        'optional-dependencies.more = ["etils", "my-lib[test]"]\n'
        '[dependency-groups]\nci = ["beartype", { include-group = "base" }]\nbase = ["attrs"]\n'
        '[tool.oddout]\nextras = ["test"]\ngroups = ["ci"]\nrequirements = ["needs/a.txt"]\n' + CPU,
        **{
            "needs/a.txt": "# why\r\nrich  # pretty\n-r b.txt\n-e .\n",
            "needs/b.txt": "six\n-r a.txt",
        },
    )
    expected = ["attrs", "beartype", "chex", "etils", "flax", "rich", "six"]
    assert requirements(config, config.backends["cpu"]) == expected


def test_an_unknown_extra_is_named(tmp_path):
    config = project(tmp_path, '[tool.oddout]\nextras = ["test"]\n' + CPU)
    with pytest.raises(UsageError, match="no extra 'test'"):
        requirements(config, config.backends["cpu"])


def test_only_what_goes_into_an_image_changes_its_tag(tmp_path):
    def tag(table="", **files):
        config = project(tmp_path, CPU + table, **files)
        return tuple(
            recipe_digest(each) for _, each in image_recipes(config, config.backends["cpu"])
        )

    plain = tag()
    assert tag('env = { A = "1" }', **{"suite/test_a.py": "edited"}) == plain
    wheel = 'wheels = ["*.whl"]'
    others = [tag('jax = "0.11.2"'), tag('requirements = ["six"]')]
    others += [tag(wheel, **{"a.whl": "one"}), tag(wheel, **{"a.whl": "two"})]
    assert len({plain, *others}) == 5


def test_an_own_dockerfile_gets_only_what_it_copies(tmp_path):
    dockerfile = (
        'FROM x\nCOPY --chown=1 a.txt \\\n  tools /x/\ncopy ["b c", "/"]\nCOPY --from=y d /\n'
    )
    files = dict.fromkeys(["a.txt", "b c", "d", "tools/run", "tools/key"], "")
    files |= {"My.docker": dockerfile, ".dockerignore": "**/key"}
    config = project(tmp_path, CPU + 'dockerfile = "My.docker"', **files)
    assert set(own_recipe(config, config.backends["cpu"])) == {
        "Dockerfile",
        "a.txt",
        "b c",
        "tools/run",
    }


@pytest.mark.parametrize(
    ("pyproject", "files", "expected"),
    [
        (
            {},
            ["tests/test_a.py", "requirements.txt"],
            {"suite": "tests", "requirements": ["requirements.txt"]},
        ),
        (
            {"project": {"name": "my-lib", "optional-dependencies": {"test": [], "docs": []}}},
            ["my_lib/a_test.py"],
            {"suite": "my_lib", "extras": ["test"]},
        ),
        (
            {
                "dependency-groups": {"dev": []},
                "tool": {"pytest": {"ini_options": {"testpaths": ["t"]}}},
            },
            ["t/test_a.py"],
            {"suite": "t", "groups": ["dev"]},
        ),
    ],
)
def test_init_finds_the_tests_and_what_they_need(tmp_path, pyproject, files, expected):
    write_files(tmp_path, dict.fromkeys(files, ""))
    table = tomllib.loads(configuration(tmp_path, pyproject, None))["tool"]["oddout"]
    del table["backends"], table["reference"]
    assert table == expected


@pytest.mark.parametrize(
    ("groups", "said"),
    [
        ("other = []", "'ci' not found"),
        ('ci = [{ include-group = "ci" }]', "includes itself"),
        ('ci = "attrs"', "contained a string"),
        ('ci = ["-e ."]', "cannot be used"),
    ],
)
def test_a_bad_dependency_group_is_a_usage_error(tmp_path, groups, said):
    text = f'[dependency-groups]\n{groups}\n[tool.oddout]\ngroups = ["ci"]\n{CPU}'
    write_files(tmp_path, {"pyproject.toml": text})
    config = load_config(tmp_path)
    with pytest.raises(UsageError, match=said):
        requirements(config, config.backends["cpu"])

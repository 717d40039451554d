"""What a new requirement leaves alone, and scopes on the runners that CI does not try."""

from pathlib import Path

import pytest

from tests.integration.run.runners.kubernetes.test_runner import RUN, cluster  # noqa: F401
from tests.integration.run.runners.test_scopes import COUNTS, check_scopes
from tests.projects import TWO_BACKENDS


def test_scopes_without_a_container(project):
    check_scopes(project, "run", "cpu", "--runner=host")


def test_scopes_in_pods(project, cluster):  # noqa: F811
    check_scopes(project, *RUN)


@pytest.mark.parametrize("runner", ["venv", "container"])
def test_a_new_requirement_keeps_the_programs_and_the_files_of_jax(project, engine, runner):
    def run(new):
        project.oddout("run", "cpu", f"--runner={runner}", "--env=PROGRAMS=aa", f"--env=NEW={new}")
        return project.read("cpu/run.json")

    project.write({"suite/test_it.py": COUNTS})
    before = run("aa")
    requirements = '[tool.oddout]\nrequirements = ["jax-dataclasses"]'
    project.write({"pyproject.toml": requirements + TWO_BACKENDS})
    after = run("")
    assert before["image"] != after["image"]
    if runner == "container":
        sizes = [engine.api.inspect_image(record["image"])["Size"] for record in (before, after)]
        layers = [engine.api.inspect_image(r["image"])["RootFS"]["Layers"] for r in (before, after)]
        assert layers[0][:-2] == layers[1][:-2] and 0 < sizes[1] - sizes[0] < 10**7
    else:
        venvs = [Path(record["python"]).parents[1] for record in (before, after)]
        one, other = (
            next(venv.glob("lib/*/site-packages/jax/__pycache__/__init__*")) for venv in venvs
        )
        assert one.samefile(other)

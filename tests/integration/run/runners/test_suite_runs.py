"""This repository's own suite, in real containers."""

import re
import shutil
import tomllib

import pytest

from oddout.run.runners.image import PYTHON
from oddout.run.runners.payload import LIBRARY, ROOT, library_entries
from oddout.run.runners.sandbox import sandbox, start
from tests.projects import REPOSITORY

INJECTED = """
[tool.oddout.backends.cpu]
platform = "cpu"

[tool.oddout.backends.faulty]
platform = "cpu"
env = { PYTEST_PLUGINS = "tests.faults.inject", ODDOUT_FAULT = "csc_complex64_gives_nan" }
"""


@pytest.fixture
def ours(project, engine):
    shutil.rmtree(project.root / "suite")
    for folder in ("suite", "tests/faults"):
        shutil.copytree(REPOSITORY / folder, project.root / folder)
    return project


def test_an_injected_fault_is_flagged_in_exactly_its_cases(ours):
    ours.write({"pyproject.toml": INJECTED})
    selection = ["suite/test_sparse_matmul.py::test_matmul", "-m", "smoke"]
    ours.oddout("run", "faulty", "--", *selection, code=1)
    assert ours.verdicts() == {
        f"test_matmul[CSC-complex64-{shape}-columns=3-same]": "backend-only"
        for shape in ("5x8", "8x5")
    }
    (cause,) = ours.read("triage.json")["causes"]
    assert (cause["backends"], cause["diagnosis"]) == (["faulty"], "non-finite")
    assert cause["when"] == {"format": ["CSC"], "dtype": ["complex64"]}
    assert cause["operation"]["primitives"] == ["csr_matmat"]
    assert "csr_matmat" in (ours.results / cause["evidence"] / "repro.py").read_text()


def test_fast_math_failures_are_flagged_and_no_others(ours, engine):
    shutil.copy(REPOSITORY / "pyproject.toml", ours.root)
    backends = tomllib.loads((ours.root / "pyproject.toml").read_text())["tool"]["oddout"][
        "backends"
    ]
    selection = ["suite/test_nan.py", "-m", "smoke"]
    ours.oddout("run", "cpu", "cpu-fastmath", "--", *selection, code=1)
    findings = ours.read("triage.json")["findings"]
    flagged = {each["test"] for each in findings if each["verdict"] == "backend-only"}
    assert not [each for each in findings if not each["known"] and each["test"] not in flagged]

    def failing_under_plain_pytest(env):
        """In the same image, since the Python that runs this test may have another JAX."""
        image = ours.read("cpu/run.json")["image"]
        command = [PYTHON, "-m", "pytest", *selection, "-q", "--tb=no"]
        suite = {f"suite/{path.name}": path for path in (ours.root / "suite").glob("*.*")}
        options = {"environment": env | {"PYTHONPATH": LIBRARY}, "working_dir": ROOT}
        with (
            sandbox(engine, image, command, options, library_entries() | suite) as container,
            start(container) as output,
        ):
            return set(re.findall(r"^FAILED (\S+)", output.read().decode(), re.MULTILINE))

    expected = failing_under_plain_pytest(
        backends["cpu-fastmath"]["env"]
    ) - failing_under_plain_pytest({})
    assert flagged == expected != set()

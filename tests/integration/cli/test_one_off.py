"""`--env` and `--jax`."""

import shlex

import pytest

from tests.projects import TWO_BACKENDS

NO_SEARCH = "[tool.oddout]\nlocate-seconds = 0"
IMPRECISE = """
import os, numpy as np

def test_product():
    x = np.linspace(1, 2, 64, dtype="float32")
    exact = os.getenv("JAX_DEFAULT_MATMUL_PRECISION") == "highest"
    np.testing.assert_allclose(x if exact else x.astype("float16").astype("float32"), x, rtol=1e-6)
"""


@pytest.fixture(autouse=True)
def on_the_host(project):
    project.env["ODDOUT_RUNNER"] = "host"


def test_the_reference_gets_the_variable_too(project):
    test = "import os\ndef test_it(): assert not os.getenv('BAD')"
    project.write({"suite/test_it.py": test})
    project.oddout("run", "cpu")
    project.oddout("run", "odd", "--env", "BAD=a b", "--env", "MY_TOKEN=s3cr3t-value", code=1)
    (cause,) = project.read("triage.json")["causes"]
    assert cause["verdict"] == "everywhere"
    assert cause["command"].startswith("oddout run cpu --env 'BAD=a b' --env 'MY_TOKEN=***' -- ")
    assert project.read("odd/run.json")["env"] == {"BAD": "a b", "MY_TOKEN": "***"}


def test_the_command_that_advice_gives_sets_the_variable(project):
    project.write({"suite/test_it.py": IMPRECISE, "pyproject.toml": NO_SEARCH + TWO_BACKENDS})
    said = project.oddout("run", "cpu", code=1)
    (cause,) = project.read("triage.json")["causes"]
    assert "--env JAX_DEFAULT_MATMUL_PRECISION=highest" in cause["advice"]
    assert cause["trial_command"] in said
    project.oddout(*shlex.split(cause["trial_command"])[1:])
    assert not project.read("cpu/run.json")["outdated"]


def test_a_release_that_the_host_lacks_is_refused(project):
    assert "asks for jax 0.4.1" in project.oddout("run", "cpu", "--jax=0.4.1", code=3)
    assert project.read("cpu/not-run/run.json")["one_off"] == ["--jax", "0.4.1"]

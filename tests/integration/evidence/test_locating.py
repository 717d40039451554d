"""The locator on faults that XLA's CPU backend really has, behind bare asserts."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import jax
import pytest

from tests.projects import Project

FAST_MATH = "--xla_cpu_enable_fast_math=true --xla_cpu_fast_math_honor_nans=false"
CONFIG = f"""
[tool.oddout]
runner = "host"
locate-seconds = 900
[tool.oddout.backends.cpu]
platform = "cpu"
[tool.oddout.backends.odd]
platform = "cpu"
env = {{ XLA_FLAGS = "{FAST_MATH}", JAX_DEFAULT_MATMUL_PRECISION = "F16_F16_F16" }}
"""
MODEL = """\
import jax.numpy as jnp

def impute(x):
    return jnp.where(jnp.isnan(x), 0.0, x)

def project(x):
    return jnp.matmul(x, x.T)
"""
SUITE = """
import os, unittest
import jax, jax.numpy as jnp, numpy as np, pytest
from model import impute, project

HOLES = np.array([1, np.nan, 2], "float32")
DENSE = np.random.default_rng(0).normal(size=(8, 8)).astype("float32")
is_odd = os.environ["ODDOUT_BACKEND"] == "odd"

@pytest.mark.parametrize("step", ["impute", "project"])
def test_two_faults(step):
    if step == "impute":
        assert float(impute(HOLES).sum()) == 3
    else:
        assert np.allclose(project(DENSE), DENSE @ DENSE.T, atol=1e-4)

class Classic(unittest.TestCase):
    def test_subtests(self):
        for scale in (1, 2):
            with self.subTest(scale=scale):
                self.assertEqual(float(jax.jit(impute)(HOLES * scale)[1]), 0)

def test_two_in_a_row():
    assert float(impute(HOLES)[1]) == 0
    assert np.allclose(project(DENSE), DENSE @ DENSE.T, atol=1e-4)

def test_beside_a_fault():
    impute(HOLES)
    assert not is_odd

def test_crash():
    def deadly(x):
        return jax.pure_callback(lambda x: os.abort() if is_odd else x, x, x)
    jax.jit(deadly)(DENSE).block_until_ready()

@pytest.mark.parametrize("caught", [(), RuntimeError], ids=["raised", "caught"])
def test_compile_error(caught):
    def unknown(x):
        return jax.ffi.ffi_call("no_such_kernel", x)(x) if is_odd else x
    try:
        jax.jit(unknown)(DENSE)
    except caught:
        pytest.fail("it did not run")
"""


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"), tmp_path_factory.mktemp("cache"))
    project.write({"pyproject.toml": CONFIG, "suite/model.py": MODEL, "suite/test_it.py": SUITE})
    project.oddout("run", "odd", code=1)
    return project


def properties(project, test, name, backend="odd"):
    cases = ElementTree.parse(project.results / backend / "junit.xml").iter("testcase")
    (case,) = [each for each in cases if each.get("name") == test]
    return [p.get("value") for p in case.iter("property") if p.get("name") == f"oddout.{name}"]


def cause_of(project, test):
    triage = project.read("triage.json")
    (finding,) = [each for each in triage["findings"] if each["test"].endswith(test)]
    return next(cause for cause in triage["causes"] if cause["id"] == finding["cause"])


def test_one_fault_in_two_functions_is_one_cause_at_the_users_line(ran):
    cause = cause_of(ran, "test_two_faults[impute]")
    assert cause == cause_of(ran, "test_subtests")
    assert (cause["verdict"], cause["tests"]) == ("backend-only", 3)
    assert cause["operation"]["primitives"] == ["ne"]
    assert cause["operation"]["source"] == "suite/model.py:4"
    assert cause["operation"]["workaround"] == "XLA_FLAGS=--xla_cpu_enable_fast_math=false"


def test_a_second_fault_in_one_function_is_another_cause_and_only_imprecise(ran):
    operation = cause_of(ran, "test_two_faults[project]")["operation"]
    assert (operation["primitives"], operation["source"]) == (["dot_general"], "suite/model.py:7")
    assert operation["workaround"] == "JAX_DEFAULT_MATMUL_PRECISION=highest"
    (stored,) = properties(ran, "test_two_faults[project]", "operation")
    assert json.loads(stored)["severity"] == "imprecise"


def test_a_wrong_operation_that_the_test_does_not_depend_on_is_not_its_cause(ran):
    assert cause_of(ran, "test_beside_a_fault")["operation"] is None
    (also,) = map(json.loads, properties(ran, "test_beside_a_fault", "operation"))
    assert (also["primitives"], also["confirmed"]) == (["ne"], False)


def test_a_fault_that_shows_only_once_another_is_corrected_is_found(ran):
    found = map(json.loads, properties(ran, "test_two_in_a_row", "operation"))
    assert [(each["primitives"], each["confirmed"]) for each in found] == [
        (["ne"], True),
        (["dot_general"], True),
    ]


def test_a_crash_names_its_program_and_is_not_searched(ran):
    (program,) = properties(ran, "test_crash", "last-program")
    assert program.startswith("running ") and program.endswith("deadly at suite/test_it.py:34")
    assert properties(ran, "test_crash", "no-operation") == []


def test_a_compile_error_names_its_program_and_is_not_outside_jax(ran):
    (program,) = properties(ran, "test_compile_error[raised]", "last-program")
    assert program.startswith("compiling ") and program.endswith("unknown at suite/test_it.py:41")
    (note,) = properties(ran, "test_compile_error[caught]", "no-operation")
    assert "could not compile" in note


def test_the_script_stands_alone_and_replay_runs_its_program(ran):
    cause = cause_of(ran, "test_subtests")
    text = (ran.results / cause["evidence"] / "repro.py").read_text()
    assert len(text.splitlines()) < 20
    for flags, code in ((FAST_MATH, 1), ("", 0)):
        env = os.environ | {"XLA_FLAGS": flags}
        done = subprocess.run([sys.executable, "-I", "-c", text], env=env, capture_output=True)
        assert (done.returncode, b"AssertionError" in done.stderr) == (code, bool(code))
    assert "agrees with the reference" in ran.oddout("replay", cause["id"])


def test_a_failure_is_outside_jax_only_if_nothing_else_can_be_the_reason(tmp_path):
    suite = """
        import subprocess, jax.numpy as jnp
        def test_plain(): assert int(jnp.arange(3).sum()) == 4
        def test_child(): assert subprocess.call(["false"]) == 0
    """
    at_import = """
        import jax.numpy as jnp
        FOUND = bool(jnp.isnan(jnp.array([1, jnp.nan]))[1])
        def test_constant(): assert FOUND
    """
    project = Project(tmp_path, tmp_path / ".cache")
    project.write({"pyproject.toml": CONFIG, "suite/test_it.py": suite})
    project.oddout("run", "cpu", "--workers", 1, code=1)
    assert "is outside JAX's" in properties(project, "test_plain", "no-operation", "cpu")[0]
    assert "starts a process" in properties(project, "test_child", "no-operation", "cpu")[0]
    project.write({"suite/test_it.py": at_import})
    project.oddout("run", "odd", "--no-reference", code=1)
    assert "from before it began" in properties(project, "test_constant", "no-operation")[0]


# JAX gives their equations the line of the call. From 0.12.2, a backward pass keeps its own.
CONSTRUCTS_WITH_LINE_OF_CALL = (
    ("shard_map",) if jax.__version_info__ >= (0, 12, 2) else ("custom derivative", "shard_map")
)


def test_the_operation_is_found_through_every_construct():
    program = Path(__file__).with_name("constructs.py")
    env = os.environ | {"XLA_FLAGS": FAST_MATH}
    printed = subprocess.check_output([sys.executable, program], env=env, cwd=program.parent)
    found = json.loads(printed)
    lines = list(enumerate(program.read_text().splitlines(), 1))
    assert len(found) == 12
    for name, operations in found.items():
        sign = f'"{name}":' if name in CONSTRUCTS_WITH_LINE_OF_CALL else "jnp.isnan("
        (line,) = [number for number, text in lines if sign in text]
        seen = [(each["primitives"], each["confirmed"], each["source"]) for each in operations]
        assert seen == [(["ne"], True, f"constructs.py:{line}")], name


RELEASED_FAULTS = """
import jax, jax.numpy as jnp, numpy as np

def clip(gradient):
    return jnp.max(jnp.abs(gradient))

def test_training_notices_nan():
    gradients = np.ones((3, 5000), "float32")
    gradients[1, 17] = np.nan
    _, sizes = jax.lax.scan(lambda state, gradient: (state, clip(gradient)), 0.0, gradients)
    assert np.isnan(sizes[1])

def test_search_notices_nan():
    rows = jnp.ones((3, 5000)).at[2, 0].set(jnp.nan)
    step = lambda state: (state[0] + 1, state[1] + clip(rows[state[0]]))
    assert np.isnan(jax.lax.while_loop(lambda state: state[0] < 3, step, (0, 0.0))[1])

def test_energies():
    with jax.enable_x64(True):
        rng = np.random.default_rng(0)
        weights, rows = rng.normal(size=(3, 3)), rng.normal(size=(20000, 3))
        energies = jax.jit(jax.vmap(lambda row: jnp.sum((weights @ row) ** 2) + 1))(rows)
    assert np.allclose(energies, ((rows @ weights.T) ** 2).sum(1) + 1)

def test_log_likelihood():
    with jax.enable_x64(True):
        chances = np.linspace(0.40, 0.43, 2000)
        surprise = jax.jit(lambda p: -2 * jnp.log1p(-p))(chances)
    assert np.allclose(surprise, -2 * np.log1p(-chances), rtol=4e-15, atol=0)

def test_sparse_layer_learns():
    from jax.experimental import sparse
    dense, x = np.float32([[1, 2, 0], [0, 0, 3], [4, 0, 5]]), np.float32([1, 10, 100])
    layer = sparse.CSC.fromdense(dense)
    def loss(data):
        return jnp.sum(sparse.CSC((data, layer.indices, layer.indptr), shape=(3, 3)) @ x)
    assert jax.jit(jax.grad(loss))(layer.data).tolist() == [1, 1, 10, 100, 100]
"""


RELEASED_PRIMITIVES = {
    "test_training_notices_nan": ["reduce_max"],
    "test_search_notices_nan": ["reduce_max"],
    "test_energies": ["dot_general", "integer_pow", "reduce_sum"],
    "test_log_likelihood": ["log1p"],
    "test_sparse_layer_learns": ["csr_matvec"],
}


def test_the_faults_of_the_installed_release_are_named_with_no_other_backend(tmp_path):
    """Each test fails only under some releases. A release with none of the faults must pass."""
    project = Project(tmp_path, tmp_path / ".cache")
    project.write({"pyproject.toml": CONFIG, "suite/test_it.py": RELEASED_FAULTS})
    command = [sys.executable, "-m", "pytest", "-q", "--tb=no", "-rf", "suite"]
    plain = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    failing_tests = set(re.findall(r"^FAILED \S+::(\w+)", plain.stdout, re.MULTILINE))
    project.oddout("run", "cpu", "--workers", 1, code=plain.returncode)
    assert set(project.verdicts()) == failing_tests
    for test in failing_tests:
        (operation,) = map(json.loads, properties(project, test, "operation", "cpu"))
        assert operation["primitives"] == RELEASED_PRIMITIVES[test]
        assert operation["confirmed"]
        assert (project.results / cause_of(project, test)["evidence"] / "repro.py").is_file()
        if test == "test_training_notices_nan":
            assert (operation["summary"], operation["context"]) == ("loses NaN", "step 2 of a scan")
            assert operation["limit"] == "right up to 4,095 elements"


def test_an_accepted_operation_covers_a_new_test_but_no_other_failure(tmp_path):
    def suite(*names):
        header = "import numpy as np; from model import impute; HOLES = np.float32([1, np.nan])"
        tests = (f"def {name}(): assert impute(HOLES).item(1) == 0" for name in names)
        return "\n".join([header, *tests])

    project = Project(tmp_path, tmp_path / ".cache")
    project.write({"pyproject.toml": CONFIG, "suite/model.py": MODEL})
    project.write({"suite/test_it.py": suite("test_old")})
    project.oddout("run", "odd", "--no-reference", code=1)
    project.oddout("accept", "--reason", "fast math")
    project.write({"suite/test_it.py": suite("test_new") + "\ndef test_other(): assert 0"})
    project.oddout("run", "odd", "--no-reference", code=1)
    findings = project.read("triage.json")["findings"]
    known = {each["test"].rpartition("::")[2]: bool(each.get("known")) for each in findings}
    assert known == {"test_new": True, "test_other": False}

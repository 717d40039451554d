"""`oddout compare` on programs that assert nothing."""

import json
import re
import shutil
import textwrap
from xml.etree import ElementTree

import pytest

from tests.projects import Project

CONFIG = """
[tool.oddout]
runner = "host"
[tool.oddout.backends.cpu]
platform = "cpu"
[tool.oddout.backends.half]
platform = "cpu"
env = { JAX_DEFAULT_MATMUL_PRECISION = "F16_F16_F16" }
[tool.oddout.backends.fast]
platform = "cpu"
env = { XLA_FLAGS = "--xla_cpu_enable_fast_math=true --xla_cpu_fast_math_honor_nans=false" }
"""
# Ones are exact in float16, so every product is correct except for one late operand.
LATE_FAULTS = """\
import jax, numpy as np
from jax import lax

ONES = np.ones((8, 8), "float32")
BATCHES = np.ones((2100, 8, 8), "float32")
BATCHES[2050] = np.random.default_rng(0).normal(size=(8, 8))

@jax.jit
def step(weights, batch):
    return weights @ batch

def scan_batches(weights, batches):
    return lax.scan(lambda _, batch: (0, weights @ batch), 0, batches)[1]

def sum_in_while_loop(weights, batches):
    def add_batch(state):
        return state[0] + 1, state[1] + weights @ batches[state[0]]
    return lax.while_loop(lambda state: state[0] < 3, add_batch, (0, weights))

for batch in BATCHES[1500:]:
    step(ONES, batch)
jax.jit(scan_batches)(ONES, BATCHES)
jax.jit(sum_in_while_loop)(ONES, BATCHES[2048:2051])
print("trained")
"""
# Under fast math, isnan misses NaN. Every line that calls it must be reported.
HIDDEN_FAULTS = """\
import os, subprocess, sys
import jax, jax.numpy as jnp, numpy as np

WITH_NAN = np.float32([1, np.nan, 2, 3])

@jax.jit
def compare_and_test(scores, values):
    return scores.sum(axis=1) > 0, jnp.isnan(values)

def log_only(values):
    jax.debug.callback(lambda _: print("logged"), jnp.isnan(values))

def call_jax_in_callback(values):
    def callback(array):
        return np.asarray(jnp.isnan(np.asarray(array)))
    return jax.pure_callback(callback, jax.ShapeDtypeStruct((4,), bool), values)

if sys.argv[1:]:
    jnp.isnan(WITH_NAN)
    os._exit(0)
scores = np.random.default_rng(1).normal(size=(64, 32)).astype("float32")
scores -= scores.mean(axis=1, keepdims=True)
for row in [np.ones_like(WITH_NAN)] * 20 + [WITH_NAN]:
    compare_and_test(scores, row)
jax.jit(log_only)(WITH_NAN)
jax.jit(call_jax_in_callback)(WITH_NAN)
env = {"XLA_FLAGS": os.environ["XLA_FLAGS"], "PYTHONPATH": "."}
subprocess.run([sys.executable, __file__, "child"], env=env, check=True)
"""
CORRECT_TRAINING = """\
import multiprocessing
import jax, jax.numpy as jnp, numpy as np
from jax import lax

def compute_loss(weights, inputs, labels):
    hidden = jax.nn.relu(inputs @ weights[0])
    logits = (hidden / jnp.sqrt((hidden**2).mean(-1, keepdims=True) + 1e-6)) @ weights[1]
    log_probabilities = jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1)
    return -log_probabilities.mean(), (logits.argmax(-1) == labels).sum()

def update(weights, inputs, labels):
    metrics, gradients = jax.value_and_grad(compute_loss, has_aux=True)(weights, inputs, labels)
    return [weight - 0.1 * gradient for weight, gradient in zip(weights, gradients)], metrics

@jax.jit
def train_epoch(weights, inputs, labels, unused_key):
    weights, (losses, _) = lax.scan(lambda w, _: update(w, inputs, labels), weights, length=5)
    jax.debug.print("loss {}", losses[-1])
    return weights

def double(value):
    return int(jnp.multiply(value, 2))

if __name__ == "__main__":
    with multiprocessing.get_context("fork").Pool(1) as pool:  # which ends it with SIGTERM
        assert pool.map(double, [1, 2]) == [2, 4]
    rng = np.random.default_rng(0)
    weights = [rng.normal(size=shape).astype("float32") / 4 for shape in ((16, 32), (32, 5))]
    inputs, labels = rng.normal(size=(64, 16)).astype("float32"), rng.integers(5, size=64)
    train_step = jax.jit(update, donate_argnums=0)
    for _ in range(100):
        weights, _ = train_step(weights, inputs, labels)
    with jax.set_mesh(jax.make_mesh((1,), ("data",), (jax.sharding.AxisType.Auto,))):
        for _ in range(2):
            weights = train_epoch(weights, inputs, labels, jax.random.key(0))
"""
UNCHECKABLE_CALLS = """\
import jax, numpy as np
from jax.experimental import io_callback

def read_sensor(x):
    return io_callback(lambda x: x + 1, x, x)

def increment(reference):
    reference[...] += 1

def create_large_array():
    return jax.numpy.zeros(513 << 20, "int8")

jax.jit(read_sensor)(np.float32(1))
jax.jit(increment)(jax.new_ref(np.float32(1)))
jax.jit(create_large_array)()
"""
KILLED_IN_A_CALL = """\
import os, jax, numpy as np
jax.jit(lambda x: jax.pure_callback(lambda _: os.kill(os.getpid(), 9), x, x))(np.float32(1))
"""


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "project", tmp_path / "cache")
    project.write({"pyproject.toml": CONFIG})
    return project


def run_compare(project, backend, *command, code):
    """Return the output with its whitespace normalized."""
    return " ".join(project.oddout("compare", backend, "--", *command, code=code).split())


def read_operations(project, backend):
    junit = ElementTree.parse(project.root / "compare-results" / backend / "junit.xml")
    return [
        json.loads(element.get("value"))
        for element in junit.iter("property")
        if element.get("name") == "oddout.operation"
    ]


def test_faults_in_a_late_call_and_in_late_iterations_are_located(project):
    project.write({"train.py": LATE_FAULTS})
    shutil.rmtree(project.root / "suite")
    assert "does not exist" in project.oddout("run", "cpu", code=2)
    output = run_compare(project, "half", "sh", "-c", "python train.py", code=1)
    assert "trained" in output
    assert "Judged 602 calls of JAX, of which 3 differ" in output
    operations = read_operations(project, "half")
    assert {operation["source"]: operation.get("context") for operation in operations} == {
        "train.py:10": None,
        "train.py:13": "step 2051 of a scan",
        "train.py:17": "step 3 of a while loop",
    }
    results = project.root / "compare-results"
    (cause,) = json.loads((results / "triage.json").read_text())["causes"]
    assert cause["verdict"] == "backend-only"
    assert cause["operation"]["primitives"] == ["dot_general"]
    assert (results / cause["evidence"] / "repro.py").exists()


def test_faults_behind_rounding_in_callbacks_and_in_child_processes_are_located(project):
    project.write({"train.py": HIDDEN_FAULTS})
    run_compare(project, "fast", "python", "train.py", code=1)
    assert (project.root / "compare-results/fast/log.txt").read_text().count("logged") == 1
    operations = read_operations(project, "fast")
    lines = enumerate(HIDDEN_FAULTS.splitlines(), 1)
    expected_sources = {f"train.py:{number}" for number, line in lines if "isnan" in line}
    assert {operation["source"] for operation in operations} == expected_sources
    assert {tuple(operation["primitives"]) for operation in operations} == {("ne",)}


def test_correct_training_with_rounding_differences_exits_0(project):
    project.write({"train.py": CORRECT_TRAINING})
    output = run_compare(project, "fast", "python", "train.py", code=0)
    differing_count = int(re.search(r"of which (\d+) differ", output)[1])
    assert differing_count >= 100
    assert "Within rounding" in output


def test_every_uncheckable_call_is_named_with_its_cause(project):
    project.write({"train.py": UNCHECKABLE_CALLS})
    output = run_compare(project, "cpu", "python", "train.py", code=3)
    assert "train.py:13 could not be checked: it uses the result of an io_callback" in output
    assert "train.py:14 could not be checked: it uses a jax.Ref" in output
    assert "train.py:15 could not be checked: more than 512 MiB" in output


def test_unwatched_and_killed_processes_make_the_comparison_incomplete(project):
    script = """\
        python -I one_call.py isolated &
        PYTHONPATH=. python one_call.py own-path &
        python killed.py
        wait
    """
    one_call = "import jax; jax.numpy.arange(3)"
    files = {"one_call.py": one_call, "killed.py": KILLED_IN_A_CALL}
    project.write(files | {"launch.sh": textwrap.dedent(script)})
    output = run_compare(project, "cpu", "sh", "launch.sh", code=3)
    assert "one_call.py isolated` loaded JAX without oddout's instrumentation" in output
    assert "one_call.py own-path` loaded JAX without oddout's instrumentation" in output
    assert "A process ended during a call of JAX" in output


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["python", "-c", "raise SystemExit(5)"], "status 5"),
        (["python", "-c", "pass"], "no call of JAX"),
        (["no-such-program"], "cannot be started"),
    ],
)
def test_command_that_fails_or_computes_nothing_exits_3(project, command, cause):
    assert cause in run_compare(project, "cpu", *command, code=3)


def test_results_of_tests_are_not_replaced(project):
    project.oddout("run", "cpu")
    output = project.oddout("compare", "cpu", "--out", "results", "--", "true", code=2)
    assert "holds the results of tests" in output
    assert project.counts("cpu") == (True, 2, 0)

import pytest

from oddout.analysis.analyse import analyse
from oddout.analysis.environment import BackendEnvironment
from oddout.analysis.model import BackendResults
from oddout.analysis.triage.matrix import ResultMatrix
from oddout.analysis.triage.rerun import NOX, trial_command
from oddout.analysis.triage.warnings import unfairness
from oddout.formats.folder import Environment
from tests.unit.analysis.samples import FAIL, PASS, failure, located, triaged, write_run

TF32 = failure(
    "AssertionError: \nNot equal to tolerance rtol=1e-06, atol=0\n\nMismatched elements: 3 / 3\n"
    "Max absolute difference among violations: 0.0006\n"
    "Max relative difference among violations: 0.0003\n"
    " ACTUAL: array([1.0003, 2.0006, 1.4996], dtype=float32)\n"
    " DESIRED: array([1. , 2. , 1.5], dtype=float32)"
)
FAST_MATH = "--xla_cpu_enable_fast_math"


def get_cause(root, body, *, backend="rocm", packages=None, **record):
    """Triage one test that has `body` on `backend` and passes on a reference."""
    run = write_run(root, backend, {"t": body}, **record)
    if packages is not None:
        Environment(python="3.13.1", packages=packages).write(run / "environment.json")
    write_run(root, "reference", {"t": PASS})
    (cause,) = analyse([str(root)]).causes
    return cause


@pytest.mark.parametrize(
    ("error", "remedy"),
    [
        ("ModuleNotFoundError: No module named 'optax'", "add its package to `requirements`"),
        ("ModuleNotFoundError: No module named 'jax.experimental.maps'", "`oddout bisect`"),
        ("ImportError: cannot import name 'Shape' from 'jax.core'", "`oddout bisect`"),
        ("ModuleNotFoundError: No module named 'jax_rocm7_plugin'", "driver"),
        ("ImportError: libamdhip64.so.7: cannot open shared object file", "driver"),
    ],
)
def test_a_failed_import_points_to_what_provides_it(tmp_path, error, remedy):
    cause = get_cause(tmp_path, failure(error))
    assert remedy in cause.advice
    assert ("driver" in cause.advice) == (remedy == "driver")


def test_a_workaround_keeps_the_backends_other_flags():
    environment = BackendEnvironment(variables={"XLA_FLAGS": "--a=1 --b=1"})
    backend = BackendResults("rocm", {}, environment=environment, producer="oddout")
    assert trial_command("XLA_FLAGS=--a=2", ["t.py::t"], backend, NOX) == (
        "nox -s rocm -- --env 'XLA_FLAGS=--b=1 --a=2' --out trial-results 't.py::t'"
    )


def test_overridden_requirements_are_one_warning():
    environment = BackendEnvironment(overridden="x requires jax<1")
    matrix = ResultMatrix([BackendResults(name, {}, environment=environment) for name in "ab"])
    assert list(unfairness(matrix)) == ["Requirements are overridden on a and b: x requires jax<1."]


def test_missing_module_advice_needs_a_runner_that_installs(tmp_path):
    body = failure("ModuleNotFoundError: No module named 'optax'")
    (from_junit,) = triaged(tmp_path, a={"t": body}).causes
    for cause in (from_junit, get_cause(tmp_path / "results", body, runner="host")):
        assert "Install that module" in cause.advice and "requirements" not in cause.advice


@pytest.mark.parametrize(
    ("options", "has_trial"),
    [
        ({"packages": {"jax": "0.12.0"}}, True),
        ({"packages": {"numpy": "2.3.0"}}, False),
        ({"env": {"JAX_DEFAULT_MATMUL_PRECISION": "highest"}}, False),
    ],
)
def test_precision_variable_is_advised_only_where_it_can_help(tmp_path, options, has_trial):
    cause = get_cause(tmp_path, TF32, **options)
    assert cause.diagnosis == "reduced-precision"
    assert ("JAX_DEFAULT" in cause.advice, bool(cause.trial_command)) == (has_trial, has_trial)


def test_locating_is_not_offered_without_jax(tmp_path):
    advice = get_cause(tmp_path, FAIL, packages={"numpy": "2.3.0"}).advice
    assert "needs JAX" in advice and "command shown" not in advice


@pytest.mark.parametrize(
    "message",
    ["Fatal Python error: Aborted", "Failed: Timeout >5s", "out of memory", "libhip.so: no device"],
)
def test_plain_junit_gets_no_advice_about_oddouts_runs(tmp_path, message):
    (cause,) = triaged(tmp_path, a={"t": failure(message)}, b={"t": PASS}).causes
    assert not any(word in cause.advice for word in ("accept", "--", "doctor", "log.txt"))


def test_pytorch_failure_gets_its_node_id_and_no_jax_advice(tmp_path):
    body = failure("AssertionError: Tensor-likes are not close!")
    case = f'<testcase classname="TestOps" name="t" file="nn/test_ops.py">{body}</testcase>'
    (cause,) = triaged(tmp_path, a=f'<testsuite name="pytest">{case}</testsuite>').causes
    assert cause.command == "pytest 'nn/test_ops.py::TestOps::t'"
    assert "JAX" not in cause.advice


def test_rerun_command_keeps_the_runner_option(tmp_path):
    cause = get_cause(tmp_path, FAIL, runner="host", runner_option="host")
    assert cause.command == "oddout run rocm --runner host -- 'tests/test_a.py::t'"


@pytest.mark.parametrize(
    ("operation", "options", "expected"),
    [
        (located(), {}, "File a bug with the GPU's vendor"),
        (located(), {"backend": "cpu"}, "File a bug with JAX"),
        (located(shared_by_cpu=True), {}, "File a bug with JAX"),
        (located(severity="rounding", shared_by_cpu=True), {}, "Rewrite the expression"),
        (located(permitted="A GPU may keep subnormals."), {}, "keep subnormals. That is no bug"),
        (located("dot_general", "rounding", permitted="TF32."), {}, 'precision="highest"'),
        (located("exp", "imprecise"), {}, "wider dtype"),
        (
            located(workaround=f"XLA_FLAGS={FAST_MATH}=false"),
            {"env": {"XLA_FLAGS": f"--other {FAST_MATH}=true"}},
            f"own {FAST_MATH}=true causes this",
        ),
        (located(workaround=f"XLA_FLAGS={FAST_MATH}=false"), {}, "File a bug"),
    ],
)
def test_only_a_bug_is_to_be_reported(tmp_path, operation, options, expected):
    advice = get_cause(tmp_path, operation + FAIL, **options).advice
    assert expected in advice
    assert ("File a bug" in advice) == ("File a bug" in expected)


def test_permitted_difference_in_one_test_does_not_excuse_another(tmp_path):
    permitted = located(permitted="A GPU may keep subnormals.", source="a.py:1")
    (cause,) = triaged(tmp_path, a={"s": permitted + FAIL, "t": located() + FAIL}).causes
    assert "File a bug" in cause.advice and not cause.operation.permitted

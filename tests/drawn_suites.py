"""Random small suites, and a model of the exit code that does not use oddout's code.

Each drawn test appends every error that it raises to a log outside the project. The model reads
that log, so it also knows of the failures in retries, replays and searches.
"""

import json
import random
import subprocess
import sys
from dataclasses import dataclass, field

from tests.projects import TWO_BACKENDS, finish

SUPPORT_MODULE = """
import os, pathlib
LOG_DIRECTORY = pathlib.Path(os.environ["DRAWN_LOG_DIRECTORY"])
BACKEND = os.environ.get("ODDOUT_BACKEND", "plain-pytest")
state = set()

def log(name, line):
    with (LOG_DIRECTORY / f"{BACKEND}.{name}").open("a") as file:
        file.write(line + "\\n")

def fail(error):
    log("errors", error)
    raise ValueError(error)

def count_attempts(name):
    log(name, "")
    return (LOG_DIRECTORY / f"{BACKEND}.{name}").stat().st_size

def misses_nan(size):
    import jax.numpy as jnp, numpy as np
    values = np.ones(size, np.float32)
    values[1] = np.nan
    return not np.asarray(jnp.isnan(values)).any()
"""
IMPORTS = "import os, pytest\nfrom drawn import count_attempts, fail, log, misses_nan, state\n"

# Each template raises the errors whose names it holds: {0} and {1}. A pair of templates goes into
# the suite's first and last files.
INDEPENDENT_TESTS = {
    "passes": "def test_{n}(): pass",
    "skips": "def test_{n}(): pytest.skip('no')",
    "fails": "def test_{n}(): fail('{0}')",
    "subtests": """
def test_{n}(subtests):
    for error in ('{0}', '{1}'):
        with subtests.test(error):
            fail(error)""",
    "teardown": """
def test_{n}(request):
    request.addfinalizer(lambda: fail('{1}'))
    fail('{0}')""",
    "shared teardown": """
@pytest.fixture(scope='class')
def server_{n}():
    yield
    fail('{0}')
@pytest.mark.usefixtures('server_{n}')
class Test_{n}:
    def test_{n}_a(self): pass
    def test_{n}_b(self): pass""",
    "crashes": "def test_{n}(): log('errors', '{0}'); os.write(2, b'{0}\\n'); os.abort()",
    "second try": """
tries_{n} = iter(range(9))
@pytest.mark.flaky(reruns=1)
def test_{n}():
    if not next(tries_{n}):
        fail('{0}')""",
    "fails twice": "def test_{n}(): count_attempts('{n}') > 2 or fail('{0}')",
}
_GROUP = "@pytest.mark.xdist_group('{n}')\n"
_SETS_STATE = "def test_sets_{n}(): state.add({n})"
_FAILS_AFTER_LEAK = "def test_{n}(): {n} in state and fail('{0}')"
STATEFUL_TESTS = {
    "leak": (_SETS_STATE, _FAILS_AFTER_LEAK),
    "grouped leak": (_GROUP + _SETS_STATE, _GROUP + _FAILS_AFTER_LEAK),
    # Its assertion is the one failure that only oddout's scheduling causes, so it is not logged.
    "prerequisite": (_SETS_STATE, "def test_needs_{n}(): assert {n} in state"),
    "prerequisite, fails once": (
        _GROUP + _SETS_STATE,
        _GROUP + "def test_{n}(): count_attempts('{n}') > 1 and {n} in state or fail('{0}')",
    ),
}
# With fast math, isnan misses NaN. KNOWN_OPERATION covers that fault from 8 elements up.
OPERATION_TESTS = {
    "known operation": "def test_operation_{n}(): misses_nan(16) and fail('{0}')",
    "operation out of range": "def test_operation_{n}(): misses_nan(4) and fail('{0}')",
    "operation, fails twice": """
def test_operation_{n}():
    misses_nan(16)
    count_attempts('{n}') > 2 or fail('{0}')""",
    "operation, fails anyway": "def test_operation_{n}(): misses_nan(16); fail('{0}')",
}
KNOWN_OPERATION = """
[[failure]]
operation = "ne"
min_size = 8
backend = "odd"
reason = "understood"
"""
FAST_MATH = "--xla_cpu_enable_fast_math=true --xla_cpu_fast_math_honor_nans=false"

OBJECTIONS = {
    "status": "def pytest_sessionfinish(session): session.exitstatus = 1",
    "leak check": """
ran = []
def pytest_runtest_call(item): ran.append(item)
def pytest_sessionfinish(session):
    if ran:
        session.exitstatus = 7""",
    "count": """
@pytest.hookimpl(wrapper=True)
def pytest_runtestloop(session):
    outcome = yield
    session.testsfailed += 1
    return outcome""",
    "crash at exit": "import atexit, os\natexit.register(os.abort)",
    "no report": """
@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item): return item.name == 'test_unreported' or None""",
}
# conftest.py code that exhausts a budget without taking that long.
EXHAUSTED_BUDGETS = {
    "order check": """
@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if item.name == 'test_slow':
        report.duration = 1000
    return report""",
    "retries": """
from oddout.harness.retries.alone import Retries
Retries.budget = property(lambda self: -1, lambda self, seconds: None)""",
    "locating": "",  # by `locate-seconds`
}
ERROR_NAMES = ("alpha", "beta", "gamma", "delta", "kappa", "sigma", "omega", "theta", "lambda")
ERROR_NAMES += ("rho", "zeta", "iota", "omicron", "upsilon")


@dataclass
class DrawnTest:
    kind: str
    index: int
    errors: list[str]
    sources: dict[str, str]  # by the suffix of the file's name


@dataclass
class DrawnSuite:
    tests: list[DrawnTest] = field(default_factory=list)
    new_errors: set[str] = field(default_factory=set)  # those that no entry may cover
    exhausted_budgets: set[str] = field(default_factory=set)
    objection: str | None = None
    pytest_options: list[str] = field(default_factory=list)
    backends: list[str] = field(default_factory=list)
    worker_count: int = 1
    reruns_one_file: bool = False

    @property
    def kinds(self):
        return {test.kind for test in self.tests}

    @property
    def uses_jax(self):
        return not self.kinds.isdisjoint(OPERATION_TESTS)


def draw_suite(seed):
    """Draw a suite with few reasons to be red, since one reason would hide the loss of another."""
    rng = random.Random(seed)
    kinds = rng.choices(list(INDEPENDENT_TESTS), k=rng.randint(1, 4))
    kinds += rng.choices(list(STATEFUL_TESTS), k=rng.choice([0, 1, 1, 2]))
    if rng.random() < 0.25:
        kinds += ["known operation", rng.choice(list(OPERATION_TESTS))]
    error_names = iter(ERROR_NAMES)
    suite = DrawnSuite([_draw_test(rng, kind, n, error_names) for n, kind in enumerate(kinds)])

    suite.exhausted_budgets = {budget for budget in EXHAUSTED_BUDGETS if rng.random() < 0.35}
    for test in suite.tests:
        is_confirmable = (
            test.kind == "known operation" and "locating" not in suite.exhausted_budgets
        )
        if test.kind in OPERATION_TESTS and not is_confirmable:
            suite.new_errors.update(test.errors)
    candidates = [test for test in suite.tests if test.errors and test.kind not in OPERATION_TESTS]
    if candidates and not suite.uses_jax and rng.random() < 0.6:
        weights = [5 if test.kind in STATEFUL_TESTS else 1 for test in candidates]
        suite.new_errors.add(rng.choice(rng.choices(candidates, weights)[0].errors))
    if not suite.new_errors and rng.random() < 0.35:
        suite.objection = rng.choice(list(OBJECTIONS))
    suite.pytest_options = rng.choice([[], [], [], [], ["-x"], ["--maxfail=2"], ["--sw"]])
    suite.backends = rng.choice([["odd"], ["odd", "cpu"]])
    suite.worker_count = rng.choice([1, 2, 2])
    suite.reruns_one_file = rng.random() < 0.3
    return suite


def _draw_test(rng, kind, index, error_names):
    if kind in STATEFUL_TESTS:
        templates = dict(zip("ac", STATEFUL_TESTS[kind], strict=True))
    else:
        templates = {rng.choice("ac"): (INDEPENDENT_TESTS | OPERATION_TESTS)[kind]}
    errors = [next(error_names) for slot in ("{0}", "{1}") if slot in "".join(templates.values())]
    sources = {file: template.format(*errors, n=index) for file, template in templates.items()}
    return DrawnTest(kind, index, errors, sources)


def check_drawn_suite(project, seed):
    suite = draw_suite(seed)
    print(suite)
    _write_suite(project, suite)
    _check_model_against_plain_pytest(project, suite)

    arguments = ["run", *suite.backends, f"--workers={suite.worker_count}"]
    exit_code = _run_oddout(project, *arguments, "--", *suite.pytest_options)
    raised_errors = _read_raised_errors(project, suite.backends)
    reasons = raised_errors & suite.new_errors | _get_unavoidable_new_errors(suite)
    if reasons or suite.objection:
        assert exit_code in (1, 3), f"green despite {reasons or suite.objection}"
    elif _must_be_green(suite):
        assert exit_code == 0, "red although every failure is known or caused by scheduling"
    _assert_no_backend_is_blamed(project, suite)

    if suite.reruns_one_file:  # as the summary's commands do
        for log in _get_log_directory(project).iterdir():  # resets the attempt counts
            log.unlink()
        _run_oddout(project, "run", "odd", "--", "suite/test_a.py")
        _assert_no_backend_is_blamed(project, suite)
        if reasons:
            assert _run_oddout(project, "triage") in (1, 3), f"the rerun has lost {reasons}"


def _get_unavoidable_new_errors(suite):
    """Return the new errors that every schedule raises. A leak needs its tests in one process."""
    may_split = suite.worker_count > 1 or "crashes" in suite.kinds
    errors = set()
    for test in suite.tests:
        is_split = {"leak": may_split, "grouped leak": "crashes" in suite.kinds}.get(test.kind)
        if not is_split:
            errors.update(test.errors)
    return errors & suite.new_errors


def _must_be_green(suite):
    """Return True if a run that raised no new error has no other reason to be red."""
    if "--sw" in suite.pytest_options:  # it stops at a known failure too
        return False
    if suite.uses_jax and suite.pytest_options:  # an operation is known only after the last test
        return False
    if "prerequisite" in suite.kinds:
        can_replay = "order check" not in suite.exhausted_budgets and "crashes" not in suite.kinds
        return can_replay and not suite.pytest_options
    return True


def _write_suite(project, suite):
    files = {"a": [IMPORTS], "b": ["def test_slow(): pass"], "c": [IMPORTS]}
    entries = [KNOWN_OPERATION] if suite.uses_jax else []
    for test in suite.tests:
        for file, source in test.sources.items():
            files[file].append(source)
        if test.kind not in OPERATION_TESTS:
            known_errors = [error for error in test.errors if error not in suite.new_errors]
            entries += [_format_entry(test, error) for error in known_errors]
    if suite.objection == "no report":
        files["c"].append("def test_unreported(): pass")
    conftest = ["import pytest", OBJECTIONS.get(suite.objection, "")]
    conftest += [EXHAUSTED_BUDGETS[budget] for budget in sorted(suite.exhausted_budgets)]
    pyproject = '[tool.oddout]\nrunner = "host"\n'
    if "locating" in suite.exhausted_budgets:
        pyproject += "locate-seconds = 1e-9\n"
    pyproject += TWO_BACKENDS
    if suite.uses_jax:
        pyproject += f'env = {{ XLA_FLAGS = "{FAST_MATH}" }}\n'
    else:  # importing it only takes time
        project.write({"sitecustomize.py": "import sys; sys.modules['jax'] = None"})

    (project.root / "suite/test_it.py").unlink()
    project.write({f"suite/test_{name}.py": "\n".join(lines) for name, lines in files.items()})
    project.write(
        {
            "pyproject.toml": pyproject,
            "suite/drawn.py": SUPPORT_MODULE,
            "suite/conftest.py": "\n".join(conftest),
            "suite/known-failures.toml": "\n".join(entries),
        }
    )
    _get_log_directory(project).mkdir()
    project.env |= {
        "DRAWN_LOG_DIRECTORY": str(_get_log_directory(project)),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_PLUGINS": "pytest_rerunfailures",
    }


def _format_entry(test, error):
    entry = (
        f'[[failure]]\ntests = "test_{test.index}*"\nbackend = "*"\nreason = "understood"\n'
        f'message = "{error}"\n'
    )
    return entry + 'diagnosis = "crash"\n' if test.kind == "crashes" else entry


def _get_log_directory(project):
    return project.root.parent / "logs"


def _read_raised_errors(project, backends):
    logs = [_get_log_directory(project) / f"{backend}.errors" for backend in backends]
    return {error for log in logs if log.exists() for error in log.read_text().split()}


def _run_oddout(project, *arguments):
    process = project.start(*arguments)
    print(process.stdout.read())
    finish(process, process.wait())
    return process.returncode


def _check_model_against_plain_pytest(project, suite):
    """Check that plain pytest raises the drawn errors, up to a crash, and fails no other test."""
    command = [sys.executable, "-B", "-m", "pytest", "suite", "-p", "no:cacheprovider", "-rf"]
    command += ["-k", "not test_operation"]  # those need the backend's flags
    process = subprocess.run(
        command, cwd=project.root, env=project.env, capture_output=True, text=True
    )
    tests = [test for test in suite.tests if test.kind not in OPERATION_TESTS]
    expected = {error for test in tests for error in test.errors}
    raised = _read_raised_errors(project, ["plain-pytest"])
    assert raised <= expected if "crashes" in suite.kinds else raised == expected, process.stdout
    assert "::test_needs" not in process.stdout


def _assert_no_backend_is_blamed(project, suite):
    """Check that only the operation tests, which see different flags, are blamed on a backend."""
    if suite.exhausted_budgets - {"locating"} and not suite.kinds.isdisjoint(STATEFUL_TESTS):
        return  # only the retries and the order check can tell scheduling from the backend
    findings = json.loads((project.results / "triage.json").read_text())["findings"]
    blamed = [f["test"] for f in findings if f["verdict"] in ("backend-only", "some-backends")]
    assert not [test for test in blamed if "test_operation" not in test]

"""Results folders for a made-up suite, as `oddout run` leaves them."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from xml.sax.saxutils import escape, quoteattr

from oddout.formats.folder import Environment, RunRecord
from oddout.formats.operations import OPERATION, Operation

NAN = "AssertionError: result has nan"
UNIMPORTABLE = "collection failure"
FLAKY, SKIPPED, MISSING = "<flaky>", "<skipped>", "<missing>"
MATMUL = [
    f"test_ops.py::test_matmul[{layout}-{dtype}-{size}]"
    for layout in ("CSR", "CSC")
    for dtype in ("float32", "complex64")
    for size in (3, 5, 8)
]
CSC = [test for test in MATMUL if "CSC" in test]
CSC_COMPLEX = [test for test in CSC if "complex64" in test]
FFT, SORT, SVD = (f"test_ops.py::test_{name}" for name in ("fft", "sort", "svd"))
SUITE = [*MATMUL, FFT, SORT, SVD]
ARCHITECTURES = {"rocm": "gfx90a", "cuda": "sm_90"}


@dataclass
class Ran:
    """One backend's run. `outcomes` holds a failure's message, or a word from above."""

    outcomes: dict = field(default_factory=dict)
    problem: str = ""
    architecture: str = ""
    host: str = ""
    jax: str = "0.12.0"
    pytest_args: tuple = ()
    one_off: tuple = ()
    flags: dict = field(default_factory=dict)
    operations: dict = field(default_factory=dict)  # the primitive located in each of some tests


def failing(tests, message=NAN, **facts):
    return Ran(dict.fromkeys(tests, message), **facts)


def off_by(error):
    """What numpy.testing.assert_allclose says."""
    return (
        "AssertionError: \nNot equal to tolerance rtol=1e-07, atol=0\n\n"
        "Mismatched elements: 8 / 8 (100%)\n"
        f"Max absolute difference among violations: {error}\n"
        f"Max relative difference among violations: {error}"
    )


def many_causes(count, cases=1):
    tests = [f"test_wide.py::test_op{n}x[{case}]" for n in range(count) for case in range(cases)]
    return failing(tests)


def write_results(folder, time, commit="0" * 40, suite=SUITE, **backends):
    started = datetime.fromtimestamp(time, UTC).isoformat()
    tests = dict.fromkeys([*suite, *(test for ran in backends.values() for test in ran.outcomes)])
    folder.mkdir(parents=True)
    for name, ran in backends.items():
        (folder / name).mkdir()
        architecture = ran.architecture or ARCHITECTURES.get(name)
        RunRecord(
            name,
            name,
            started=started,
            finished=started,
            problems=[ran.problem] if ran.problem else [],
            commit=commit,
            one_off=list(ran.one_off),
            pytest_args=list(ran.pytest_args),
            host=ran.host or f"{name}-box",
            gpus=[{"architecture": architecture, "driver": "6.14"}] if architecture else [],
        ).write(folder / name / "run.json")
        environment = Environment("3.13.1", {"jax": ran.jax}, flags=ran.flags)
        environment.write(folder / name / "environment.json")
        (folder / name / "junit.xml").write_text(
            junit(tests, ran.outcomes, operations=ran.operations), encoding="utf-8"
        )
    return folder


def junit(tests, outcomes, seconds=lambda at: 0.1, operations=None):
    cases = [
        _case(test, outcomes.get(test), seconds(at), (operations or {}).get(test))
        for at, test in enumerate(tests)
        if outcomes.get(test) != MISSING
    ]
    return f'<testsuite name="pytest" tests="{len(cases)}">{"".join(cases)}</testsuite>'


def _case(test, outcome, seconds, primitive):
    located = ""
    if primitive:
        found = Operation([primitive], ["float32[8]"], "wrong", "loses NaN", True, "lib.py:3")
        located = f'<property name="{OPERATION}" value={quoteattr(found.to_json())}/>'
    if isinstance(outcome, tuple):  # several failures
        inside = "".join(f"<failure message={quoteattr(m)}>{escape(m)}</failure>" for m in outcome)
    elif outcome == FLAKY:
        inside = f"<flakyFailure message={quoteattr(NAN)}/>"
    elif outcome == SKIPPED:
        inside = '<skipped message="not today"/>'
    elif outcome:
        inside = f"<failure message={quoteattr(outcome)}>{escape(outcome)}</failure>"
    else:
        inside = ""
    module, _, name = test.replace(".py::", "::").partition("::")
    return (
        f'<testcase classname="{module}" name={quoteattr(name)} time="{seconds}"><properties>'
        f'<property name="oddout.nodeid" value={quoteattr(test)}/>{located}</properties>'
        f"{inside}</testcase>"
    )

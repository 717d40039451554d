"""JUnit as PyTorch, Bazel and googletest write it."""

import itertools

import pytest

from oddout.analysis.analyse import analyse
from oddout.analysis.junit.merged import write_merged
from oddout.analysis.known.entries import new_entries
from oddout.analysis.triage.verdicts import exit_code
from tests.unit.analysis.samples import FAIL, PASS, SKIP, failure, junit

RERUN = '<rerun message="RuntimeError: stale buffer">E   RuntimeError: stale buffer</rerun>'
STARTED, NOT_STARTED = "2026-05-04T03:02:01.123", "1970-01-01T00:00:00.000"
ABORT_LOG = "[ RUN      ] Gemm.Small\n[       OK ] Gemm.Small (1 ms)\n[ RUN      ] Gemm.Large\n"
CHECK = "F0504 03:02:01.123 77 gemm.cc:58] Check failed: tile > 0"


def build_pytest_xml(cases, root="", count=None):
    """`cases` are (file, name, body), with PyTorch's `file` attribute and bare class name."""
    testcases = "".join(
        f'<testcase classname="TestOps" name="{name}" time="0.1" file="{file}">{body}</testcase>'
        for file, name, body in cases
    )
    header = "" if count is None else f' tests="{count}"'
    return (
        f'<testsuites{root}><testsuite name="pytest"{header}>{testcases}</testsuite></testsuites>'
    )


def build_gtest_suite(suite, results, timestamp=STARTED):
    testcases = "".join(
        f'<testcase name="{name}" status="run" result="completed" time="0." '
        f'timestamp="{timestamp}" classname="{suite if name else ""}">{body}</testcase>'
        for name, body in results.items()
    )
    return f'<testsuite name="{suite}">{testcases}</testsuite>'


def build_gtest_xml(*suites, **results):
    suites = [build_gtest_suite("Gemm", results), *suites] if results else suites
    return f'<testsuites name="AllTests">{"".join(suites)}</testsuites>'


def build_bazel_xml(name, log, code=134):
    return (
        f'<testsuites><testsuite name="{name}"><testcase name="{name}" status="run" duration="2" '
        f'time="2"><error message="exited with error code {code}"></error></testcase><system-out>\n'
        f"Generated test.log (if the file is not UTF-8, then this may be unreadable):\n"
        f"<![CDATA[Executing tests from //{name}\n{log}]]></system-out></testsuite></testsuites>"
    )


@pytest.fixture
def triage_files(tmp_path):
    """Triage {"BACKEND/path": XML}, and check that the merged file gives the same result."""

    def run_triage(files, known=None):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content, encoding="utf-8")
        backends = {name.partition("/")[0] for name in files}
        triage = analyse([f"{name}={tmp_path / name}" for name in backends], known=known)
        with (tmp_path / "merged.xml").open("wb") as stream:
            write_merged(triage.backends, stream)
        merged = analyse([str(tmp_path / "merged.xml")], known=known)
        assert (merged.findings, merged.causes) == (triage.findings, triage.causes)
        assert exit_code(merged) == exit_code(triage)
        return triage

    return run_triage


def get_verdicts(triage):
    return {f.test: (f.verdict, *f.backends) for f in triage.findings if f.verdict != "skip-gap"}


@pytest.mark.parametrize(
    ("bodies", "outcome", "failure_count"),
    [
        ([RERUN], "flaky", 1),
        ([RERUN + RERUN + FAIL], "failed", 3),
        ([RERUN + SKIP], "flaky", 1),
        ([RERUN, PASS], "flaky", 1),
        ([RERUN, FAIL], "failed", 2),
        ([PASS, PASS], "flaky", 1),
        ([PASS, SKIP], "flaky", 1),
    ],
)
@pytest.mark.parametrize("root", ["", ' name="pytest tests"'])
def test_failed_pytest_attempt_is_kept(triage_files, bodies, outcome, failure_count, root):
    content = build_pytest_xml([("test_ops.py", "test_add", body) for body in bodies], root, 1)
    triage = triage_files({"rocm/a.xml": content})
    result = triage.backends[0].results["TestOps::test_add"]
    assert (result.outcome, len(result.failures), exit_code(triage)) == (outcome, failure_count, 1)
    assert ("1 of 1 skipped on a retry." in triage.causes[0].notes) == (SKIP in bodies[-1])


@pytest.mark.parametrize(
    ("names", "count", "flaky_count"), [("abab", 4, 0), ("aabb", 2, 2), ("aab", 3, 1)]
)
def test_repeated_run_is_not_flaky_but_reruns_are(triage_files, names, count, flaky_count):
    content = build_pytest_xml([("test_ops.py", name, PASS) for name in names], count=count)
    assert triage_files({"rocm/a.xml": content}).backends[0].counts["flaky"] == flaky_count


@pytest.mark.parametrize(("directory", "verdict"), [("gloo", "flaky"), ("nccl", "inconclusive")])
def test_pytorch_retry_in_new_process_is_flaky(triage_files, directory, verdict):
    triage = triage_files(
        {
            f"rocm/gloo/ops/ops-{'a' * 16}.xml": build_pytest_xml([("ops.py", "t", FAIL)]),
            f"rocm/{directory}/ops/ops-{'b' * 16}.xml": build_pytest_xml([("ops.py", "t", PASS)]),
            f"rocm/gloo/ops/ops-{'c' * 16}.xml": build_pytest_xml([]),
        }
    )
    assert (get_verdicts(triage), exit_code(triage)) == ({"TestOps::t": (verdict, "rocm")}, 1)


@pytest.mark.parametrize(
    ("rocm", "cuda", "expected"),
    [
        (
            {"nn/a.py": FAIL, "nn/b.py": PASS},
            {"nn/a.py": PASS, "nn/b.py": FAIL},
            {"nn/a.py::": ("backend-only", "rocm"), "nn/b.py::": ("backend-only", "cuda")},
        ),
        ({"a.py": PASS, "b.py": PASS}, {"a.py": PASS, "b.py": PASS}, {}),
        ({"a.py": FAIL, "b.py": PASS}, {"a.py": PASS}, {"a.py::": ("backend-only", "rocm")}),
        ({"a.py": FAIL}, {"b.py": PASS}, {"a.py::": ("inconclusive", "rocm")}),
        (
            {"/r/x/a.py": FAIL, "/r/y/a.py": PASS},
            {"/c/x/a.py": PASS, "/c/y/a.py": PASS},
            {"x/a.py::": ("backend-only", "rocm")},
        ),
        ({"/r/a.py": FAIL}, {"/c/a.py": PASS}, {"": ("backend-only", "rocm")}),
        ({"gemm.hip": FAIL}, {"gemm.cu": PASS}, {"": ("backend-only", "rocm")}),
    ],
)
def test_file_attribute_separates_only_ambiguous_ids(triage_files, rocm, cuda, expected):
    files = {
        f"{backend}/a.xml": build_pytest_xml([(file, "t", body) for file, body in results.items()])
        for backend, results in {"rocm": rocm, "cuda": cuda}.items()
    }
    verdicts = get_verdicts(triage_files(files))
    assert verdicts == {f"{prefix}TestOps::t": verdict for prefix, verdict in expected.items()}


@pytest.mark.parametrize(
    ("failing_path", "passing_path", "verdict"),
    [
        ("gemm/test_attempts/attempt_1.xml", "gemm/test.xml", "flaky"),
        ("gemm/test.xml", "gemm/test_attempts/attempt_2.xml", "flaky"),
        ("gemm/run_1_of_2/test.xml", "gemm/run_2_of_2/test.xml", "flaky"),
        ("gemm_f16/test.xml", "gemm_f32/test.xml", "backend-only"),
        ("gemm_f16/test_attempts/attempt_1.xml", "gemm_f32/test.xml", "backend-only"),
    ],
)
def test_bazel_attempts_of_one_target_are_flaky(triage_files, failing_path, passing_path, verdict):
    triage = triage_files(
        {
            f"rocm/{failing_path}": build_gtest_xml(Small=FAIL),
            f"rocm/{passing_path}": build_gtest_xml(Small=PASS),
            "cuda/gemm/test.xml": build_gtest_xml(Small=PASS),
        }
    )
    assert (get_verdicts(triage), exit_code(triage)) == ({"Gemm::Small": (verdict, "rocm")}, 1)


@pytest.mark.parametrize(
    ("log", "cuda_path", "large", "verdict"),
    [
        (ABORT_LOG, "blas/gemm", PASS, "backend-only"),
        (ABORT_LOG, "blas/gemm_nvidia", PASS, "backend-only"),
        (ABORT_LOG, "blas/gemm", SKIP, "inconclusive"),
        ("", "blas/gemm", PASS, "backend-only"),
        ("", "blas/gemm", FAIL, "inconclusive"),
        ("", "sparse/gemm", PASS, "inconclusive"),
    ],
)
def test_bazel_crash_is_compared_with_its_tests(triage_files, log, cuda_path, large, verdict):
    stack = "\n".join(f"    @ 0x7f{index:06x} frame{index}()" for index in range(400))
    triage = triage_files(
        {
            "rocm/blas/gemm/test.xml": build_bazel_xml(
                "blas/gemm", f"{stack}\n{log}{CHECK}\n{stack}"
            ),
            f"cuda/{cuda_path}/test.xml": build_gtest_xml(Small=PASS, Large=large),
        }
    )
    (cause,) = (cause for cause in triage.causes if cause.tests == ("blas/gemm",))
    assert (cause.verdict, cause.diagnosis, cause.explanation) == (verdict, "crash", CHECK)
    assert triage.backend("rocm").complete == (cuda_path == "sparse/gemm")
    assert len(triage.backend("cuda").results) == 2


def test_bazel_crash_in_one_attempt_is_flaky_and_loses_nothing(triage_files):
    crash = build_bazel_xml("gemm_shard_2/2", ABORT_LOG)
    triage = triage_files(
        {
            "rocm/gemm/shard_1_of_2/test.xml": build_gtest_xml(),
            "rocm/gemm/shard_2_of_2/test_attempts/attempt_1.xml": crash,
            "rocm/gemm/shard_2_of_2/test.xml": build_gtest_xml(Small=PASS, Large=PASS),
        }
    )
    assert (get_verdicts(triage), exit_code(triage)) == ({"gemm_shard_2/2": ("flaky", "rocm")}, 1)


@pytest.mark.parametrize("other_count", [2, 3])
def test_other_target_does_not_hide_missing_shard(triage_files, other_count):
    files = {
        f"rocm/fft/shard_{index}_of_{other_count}/test.xml": junit({f"t{index}": PASS})
        for index in range(1, other_count + 1)
    }
    triage = triage_files(files | {"rocm/gemm/shard_1_of_2/test.xml": junit({"t": PASS})})
    (problem,) = triage.backends[0].problems
    assert "gemm: Missing shard: 2/2" in problem


@pytest.mark.parametrize(
    ("timestamp", "status"),
    [(NOT_STARTED, 3), ("1969-12-31T16:00:00", 3), ("1970-01-01T00:07:12.345", 0), (STARTED, 0)],
)
def test_gtest_that_never_started_has_not_passed(triage_files, timestamp, status):
    content = build_gtest_xml(build_gtest_suite("Gemm", {"Small": PASS}, timestamp))
    assert exit_code(triage_files({"rocm/a.xml": content})) == status


def test_gtest_fixtures_are_separate_findings(triage_files):
    suites = [build_gtest_suite(name, {"A": SKIP, "": FAIL}) for name in ("Fft", "Svd")]
    triage = triage_files(
        {
            "rocm/a.xml": build_gtest_xml(*suites, Small=PASS),
            "cuda/a.xml": build_gtest_xml(build_gtest_suite("Fft", {"A": PASS}), Small=PASS),
        }
    )
    assert get_verdicts(triage) == {
        "<fixture Fft>": ("backend-only", "rocm"),
        "<fixture Svd>": ("inconclusive", "rocm"),
    }


@pytest.mark.parametrize(("test_result", "status"), [(SKIP, 3), (PASS, 1)])
def test_gtest_environment_failure(triage_files, test_result, status):
    body = failure("main.cc:9\nFailed\nno agent found")
    environment = build_gtest_suite("NonTestSuiteFailure", {"": body}, NOT_STARTED)
    triage = triage_files(
        {
            "rocm/a.xml": build_gtest_xml(environment, Small=test_result),
            "cuda/a.xml": build_gtest_xml(Small=PASS),
        }
    )
    (cause,) = triage.causes
    assert (cause.verdict, cause.explanation) == ("backend-only", "no agent found")
    assert (cause.failing_line, exit_code(triage)) == ("main.cc:9", status)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (
            failure("a.cc:6\nExpected equality of these values:\n  n\n    Which is: 3\n  4\n"),
            "Expected equality of these values: n; Which is: 3; 4",
        ),
        (failure('unknown file\nC++ exception "oops" thrown.'), 'C++ exception "oops" thrown.'),
        (failure("my src/a.cu:6\nFailed\nbad tile\nStack trace:\n  0x1: f()"), "bad tile"),
        (failure("Failed", "sum_test.go:11: got 3"), "sum_test.go:11: got 3"),
        (
            '<failure message=""/><system-out>start\nerror: no kernel\ncleaning up</system-out>',
            "error: no kernel",
        ),
        (
            failure("Failed", "[ RUN      ] A.B\na.cc:3: Failure\nValue of: ok\n[  FAILED  ] A.B"),
            "Value of: ok",
        ),
        (
            failure(
                "RuntimeError: Process 1 exited with error code 10 and exception:\n"
                'Traceback (most recent call last):\n  File "a.py", line 1\nValueError: bad rank'
            ),
            "ValueError: bad rank",
        ),
        (failure("ValueError: a.py:3\nmore"), "ValueError: a.py:3"),
    ],
)
def test_summary_shows_the_error_line(triage_files, body, expected):
    (cause,) = triage_files({"rocm/a.xml": junit({"t": body})}).causes
    assert cause.explanation == expected


def test_bazel_timeout_is_a_hang(triage_files):
    content = build_bazel_xml("gemm", "-- Test timed out at 2026-05-04 03:02:01 UTC --", 142)
    assert triage_files({"rocm/gemm/test.xml": content}).causes[0].diagnosis == "hang"


def test_known_gtest_failure_does_not_cover_another_error(triage_files, tmp_path):
    accepted = {"rocm/a.xml": build_gtest_xml(Small=failure("src/a.cc:6\nFailed\nbad tile"))}
    changed = {"rocm/a.xml": build_gtest_xml(Small=failure("src/a.cc:9\nFailed\nlost buffer"))}
    known = tmp_path / "known.toml"
    known.write_text("".join(new_entries(triage_files(accepted))), encoding="utf-8")
    assert [exit_code(triage_files(files, known)) for files in (accepted, changed)] == [0, 1]
    # The last release stored only the location.
    known.write_text(known.read_text().replace("<path> bad tile", "<path>"), encoding="utf-8")
    assert 'message = "<path>"' in known.read_text()
    assert exit_code(triage_files(accepted, known)) == 0


@pytest.mark.parametrize(("other_class", "verdict"), [("A", "backend-only"), ("B", "inconclusive")])
def test_absltest_class_fixture_is_compared_with_its_class(triage_files, other_class, verdict):
    error = f'<testcase name="setUpClass" status="run" classname="__main__.A">{FAIL}</testcase>'
    triage = triage_files(
        {
            "rocm/a.xml": f"<testsuite>{error}</testsuite>",
            "cuda/a.xml": junit({"t": PASS}, f"__main__.{other_class}"),
        }
    )
    assert get_verdicts(triage) == {"__main__.A::setUpClass": (verdict, "rocm")}


def test_no_order_of_attempts_erases_a_failure(triage_files):
    paths = ["test_attempts/attempt_1.xml", "test_attempts/attempt_2.xml", "test.xml"]
    for bodies in itertools.product([PASS, FAIL, SKIP], repeat=len(paths)):
        files = {
            f"rocm/gemm/{path}": build_gtest_xml(Small=body)
            for path, body in zip(paths, bodies, strict=True)
        }
        outcome = triage_files(files).backends[0].results["Gemm::Small"].outcome
        if FAIL in bodies:
            assert outcome == ("flaky" if PASS in bodies else "failed"), bodies
        else:
            assert outcome == ("passed" if PASS in bodies else "skipped"), bodies

import signal
from collections import Counter
from pathlib import Path

import pytest

from oddout.formats.junit import junit_from_journal
from oddout.harness.retries.alone import SAMPLE
from tests.integration.harness import faulty_suite
from tests.projects import wait_until

RUNS_NOTHING = """
    import pytest
    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(session):
        return hasattr(session.config, "workerinput") or None
"""


def test_two_hundred_cases_with_every_fault_and_a_kill(harness):
    stall = harness.folder / "stall"
    faulty_suite.write_suite(harness.root / "suite", stall)
    job = {"workers": 2, "timeout": faulty_suite.TIMEOUT}
    process = harness.start(**job)
    for line in process.stdout:
        if '"running","nodeid":"suite/test_cases.py::test_case[150]' in line:
            break
    wait_until(stall.exists, process)
    process.kill()
    process.stdout.read()
    before = harness.finish(process)
    assert 0 < len(before) < faulty_suite.CASES
    assert "test_case[150]" in harness.problem and "--resume" in harness.problem
    assert junit_from_journal(harness.out / "journal.jsonl").count(b"<testcase") == len(before)

    harness.run(resume=True, **job)
    assert (harness.code, harness.state.problems) == (1, [])
    ran = [event for event in harness.events if event["event"] == "result"]
    assert len(ran) == faulty_suite.CASES + 1 - len(before)
    faulty_suite.check_junit((harness.out / "junit.xml").read_bytes())


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class Finished:
    def poll(self):
        return None


@pytest.mark.skipif(not Path("/proc/self/stat").exists(), reason="needs Linux")
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_signal_keeps_the_results_and_leaves_no_process(plain, number):
    pids = plain.folder / "pids"
    plain.write(
        test_it=f"""
        import ctypes, os, subprocess
        def test_done(): pass
        def test_stuck():
            child = subprocess.Popen(["sleep", "3600"])
            with open("{pids}.new", "w") as file:
                print(os.getpid(), os.getppid(), child.pid, file=file)
            os.rename("{pids}.new", "{pids}")
            ctypes.PyDLL(None).sleep(3600)
        """
    )
    process = plain.start(workers=1)
    journal = plain.out / "journal.jsonl"
    wait_until(lambda: pids.exists() and journal.read_text().count('"running"') == 2, process)
    process.send_signal(number)
    assert plain.finish(process) == {"test_done": "passed"}
    assert "1 of 2 tests have no result" in plain.problem
    wait_until(lambda: not any(map(is_running, pids.read_text().split())), Finished())
    if number != signal.SIGKILL:
        assert "cancelled" in plain.problem and plain.events[-1]["event"] == "end"
        assert b"test_done" in (plain.out / "junit.xml").read_bytes()


@pytest.mark.skipif(not Path("/proc/self/stat").exists(), reason="needs Linux")
def test_the_harness_ends_with_its_host_and_writes_no_more(plain):
    pid = plain.folder / "pid"
    plain.write(
        test_it=f"""
        import os, pathlib, time
        def test_waits():
            pathlib.Path("{pid}").write_text(f"{{os.getpid()}}\\n")
            time.sleep(3600)
        """
    )
    process = plain.start(ends_with_stdin=True)
    wait_until(lambda: pid.exists() and pid.read_text().endswith("\n"), process)
    assert plain.finish(process) == {}  # which closes its standard input
    wait_until(lambda: not is_running(pid.read_text().strip()), Finished())
    assert plain.state.end is None and not (plain.out / "junit.xml").exists()


def test_files_that_cannot_be_collected_cost_only_themselves(plain):
    plain.write(
        test_a="import missing_module",
        test_b="import ctypes; ctypes.string_at(0)",
        test_c="import pytest; pytest.skip('not here', allow_module_level=True)",
        test_d="def test_fine(): pass",
        **{"below/conftest": "import os; os.abort()", "below/test_e": "def test_lost(): pass"},
    )
    assert plain.run(workers=2) == {
        "suite/below": "failed",
        "suite/test_a.py": "failed",
        "suite/test_b.py": "failed",
        "suite/test_c.py": "skipped",
        "test_fine": "passed",
    }
    assert plain.state.problems == []
    assert "missing_module" in plain.results["suite/test_a.py"].message
    assert plain.results["suite/test_a.py"].kind == "collection"
    assert "SIGSEGV" in plain.results["suite/test_b.py"].message


def test_an_import_that_hangs_is_blamed_on_its_file(plain):
    plain.write(
        test_a="import time; time.sleep(3600)",
        test_b="import pytest; pytest.skip(allow_module_level=True)",
    )
    plain.run(timeout=0.4)
    assert plain.results["suite/test_a.py"].kind == "hang"
    assert 'test_a.py", line 1' in plain.results["suite/test_a.py"].text
    assert plain.results["suite/test_b.py"].outcome == "skipped"


def test_what_ends_a_session_fails_only_its_own_test(plain):
    plain.write(
        test_it="""
        import os, pytest
        @pytest.fixture
        def deadly():
            yield
            os.abort()
        def test_interrupt(): raise KeyboardInterrupt
        def test_teardown(deadly): assert 1 == 2
        def test_property(record_property): record_property("odd", [object, -(2**40)])
        def test_surrogate(): raise ValueError(chr(0xDCFF))
        """
    )
    outcomes = plain.run(workers=1)
    assert outcomes == {
        "test_interrupt": "failed",
        "test_teardown": "failed",
        "test_property": "passed",
        "test_surrogate": "failed",
    }
    assert b'message="ValueError: \\udcff"' in (plain.out / "junit.xml").read_bytes()
    assert "KeyboardInterrupt" in plain.results["test_interrupt"].text
    assert plain.results["test_teardown"].message == "assert 1 == 2"
    assert "SIGABRT" in plain.results["test_teardown"].text


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"conftest": "import os; os.abort()"}, "SIGABRT"),
        ({"conftest": "import missing_module"}, "missing_module"),
        ({"conftest": "def pytest_sessionfinish(session): session.exitstatus = 1"}, "status 1"),
        ({"test_it": "import pytest\ndef test_it(): pytest.exit('enough', 0)"}, "enough"),
        ({"conftest": RUNS_NOTHING}, "before its first test"),
        ({"test_it": ""}, "No test ran"),
    ],
)
def test_a_run_that_goes_wrong_outside_the_tests_is_not_green(plain, files, cause):
    plain.write(**{"test_it": "def test_it(): pass"} | files)
    plain.run()
    assert cause in plain.state.problems[0]
    assert plain.code == 3


def test_a_gpu_fault_that_arrives_after_the_last_test_fails_that_test(plain):
    plain.write(
        test_it="def test_first(): pass\ndef test_last(): pass",
        conftest=f"""
        import os
        def pytest_sessionfinish(session):
            if hasattr(session.config, "workerinput"):
                os.write(2, b"{faulty_suite.VENDOR_MESSAGE}\\n")
                os.abort()
        """,
    )
    assert plain.run(workers=1) == {"test_first": "passed", "test_last": "failed"}
    assert faulty_suite.VENDOR_MESSAGE in plain.results["test_last"].message


def test_a_test_that_needs_two_earlier_ones_names_both(plain):
    plain.write(
        test_it="""
        import pytest
        seen = set()
        @pytest.mark.parametrize("n", range(4))
        def test_step(n): seen.add(n)
        def test_victim(): assert not {0, 2} <= seen
        """
    )
    plain.run(workers=1)
    assert plain.results["test_victim"].set_up_by == [
        "suite/test_it.py::test_step[0]",
        "suite/test_it.py::test_step[2]",
    ]


def test_ids_that_differ_between_workers_are_refused(plain):
    plain.write(
        test_it="""
        import os, pytest
        @pytest.mark.parametrize("pid", [os.getpid()] * 3)
        def test_it(pid): os.abort()
        """
    )
    plain.run(workers=1)
    assert "different tests" in plain.problem


def test_many_failures_cost_a_sample(plain):
    plain.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    plain.write(
        test_it="""
        import pytest
        @pytest.mark.parametrize("n", range(100))
        def test_many(n): pytest.fail("no", pytrace=False)
        def test_one(): assert 0
        @pytest.mark.parametrize("n", range(9))
        def test_old(n): pytest.fail("no", pytrace=False)
        """
    )
    plain.run(known=["test_old"])
    retried = [name.partition("[")[0] for name, result in plain.results.items() if result.retry]
    assert len(plain.state.failed) == 110
    assert Counter(retried) == {"test_many": SAMPLE - 1, "test_one": 1, "test_old": 1}
    assert f"{110 - len(retried)} of 110 failures were not confirmed" in str(plain.events)


def test_a_known_failure_is_retried_only_until_it_has_repeated_in_the_same_words(plain):
    plain.write(
        test_it="""
        import os, pytest
        def first_time(name):
            path = os.path.join(os.environ["MARKS"], name)
            return not os.path.exists(path) and not os.makedirs(path)
        def test_old_steady(): assert 0
        def test_old_changing(): pytest.fail(os.environ["MARKS"])
        def test_old_flaky(): assert not first_time("flaky")
        def test_old_with_another_failure_alone(): assert 1 / first_time("other") == 0
        def test_old_crash(): os.abort()
        def test_new(): assert 0
        """
    )
    not_retried = []
    for run in "123":
        plain.env["MARKS"] = str(plain.folder / f"marks-{run}")
        assert set(plain.run(known=["test_old_*"]).values()) == {"failed"}
        not_retried.append([name for name, result in plain.results.items() if not result.retry])
    assert not_retried == [[], ["test_old_steady"], ["test_old_steady"]]
    assert "not confirmed" not in str(plain.events)


def test_a_test_that_fails_by_chance_blames_no_other(plain):
    runs = plain.folder / "runs"
    plain.write(
        test_it=f"""
        def test_bystander(): pass
        def test_moody():
            with open("{runs}", "a") as file:
                file.write(".")
                assert file.tell() not in (1, 4)
        """
    )
    plain.run(workers=1)
    result = plain.results["test_moody"]
    assert (result.outcome, result.retry, result.set_up_by) == ("failed", "passed", [])
    assert "now and then" in result.note

"""Splitting and reordering a suite leaves its outcomes as they are under plain pytest."""

import pytest

from oddout.formats.folder import Property

PIPELINE = """
    import pytest, time
    @pytest.fixture(scope="module")
    def state(): return {}
    def test_build(state): time.sleep(0.5); state["model"] = 1
    def test_wait(): time.sleep(0.5)
    def test_train(state): assert state["model"]
"""
SHARED = {
    "list": "seen = []\ndef test_a(): seen.append(1)\ndef test_b(): assert not seen",
    "global": "x = 0\ndef test_a():\n    global x; x = 1\ndef test_b(): assert not x",
    "class": "class Test:\n    x = 0\n    def test_a(self): type(self).x = 1\n"
    "    def test_b(self): assert not self.x",
}


@pytest.fixture(autouse=True)
def disable_plugin_autoload(plain):
    """These tests start many workers, and each would import every installed plugin."""
    plain.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"


@pytest.mark.parametrize("kind", SHARED)
def test_a_failure_that_an_earlier_test_sets_up_is_not_lost_by_a_split(plain, kind):
    plain.write(test_it=SHARED[kind])
    assert plain.run(workers=2) == {"test_a": "passed", "test_b": "failed"}


def test_tests_marked_as_dependent_stay_together_also_on_resume(plain, plugin_folder):
    plain.add_to_path(plugin_folder("pytest-dependency"))
    plain.env["PYTEST_PLUGINS"] = "pytest_dependency"
    plain.write(
        test_it="""
        import pytest
        @pytest.mark.dependency()
        def test_train(): pass
        @pytest.mark.dependency()
        def test_load(): pass
        @pytest.mark.dependency(depends=["test_train", "test_load"])
        def test_predict(): assert 1 == 2
        """
    )
    assert plain.run(workers=2)["test_predict"] == "failed"
    journal = plain.out / "journal.jsonl"
    journal.write_text(
        journal.read_text().partition('{"event":"running","nodeid":"suite/test_it.py::test_p')[0]
    )
    assert plain.run(workers=2, resume=True)["test_predict"] == "failed"
    assert plain.run(only=["suite/test_it.py::test_predict"])["test_predict"] == "failed"


def test_a_test_that_passes_in_the_suites_order_has_passed(plain):
    plain.write(test_it=PIPELINE)
    assert plain.run(shard=[2, 3]) == {"test_train": "passed"}
    assert dict(plain.results["test_train"].properties)[Property.NEEDS_ORDER] == "KeyError: 'model'"
    assert (plain.code, plain.state.problems) == (0, [])


def test_a_test_that_fails_in_any_order_stays_failed(plain):
    plain.write(test_it=PIPELINE.replace('state["model"] = 1', 'state["model"] = 0'))
    assert plain.run(shard=[2, 3]) == {"test_train": "failed"}
    assert plain.results["test_train"].retry == "reproduced"


def test_two_failures_by_chance_are_not_put_down_to_the_order(plain):
    runs = plain.folder / "runs"
    plain.write(
        test_it=f"""
        def test_first(): pass
        def test_moody():
            with open("{runs}", "a") as file:
                file.write(".")
                assert file.tell() > 2
        """
    )
    assert plain.run(shard=[2, 2]) == {"test_moody": "failed"}
    assert plain.results["test_moody"].retry == "passed"


def report_duration(harness, test_name, seconds):
    """Make pytest report `seconds` as the duration of `test_name`, to exceed a time budget."""
    harness.write(
        conftest=f"""
        import pytest
        @pytest.hookimpl(wrapper=True)
        def pytest_runtest_makereport(item):
            report = yield
            if item.name == {test_name!r}:
                report.duration = {seconds}
            return report
        """
    )


def test_leak_stays_a_failure_when_suite_prefix_exceeds_budget(plain):
    marked = "import pytest, state\n@pytest.mark.xdist_group('g')\n"
    plain.write(
        state="scale = 1",
        test_a=marked + "def test_leak(): state.scale = 2",
        test_b="def test_slow(): pass",
        test_c=marked + "def test_victim(): assert state.scale == 1",
    )
    report_duration(plain, "test_slow", 1000)
    assert plain.run(workers=2)["test_victim"] == "failed"
    assert plain.results["test_victim"].set_up_by == ["suite/test_a.py::test_leak"]


def test_pass_after_only_its_file_is_flaky(plain):
    plain.write(
        test_a="def test_slow(): pass",
        test_b="import os\ndef test_build(): os.environ['BUILT'] = '1'\n"
        "def test_train(): os.environ['BUILT']",
    )
    report_duration(plain, "test_slow", 1000)
    outcomes = plain.run(only=["suite/test_a.py::test_slow", "suite/test_b.py::test_train"])
    assert (outcomes["test_train"], plain.results["test_train"].retry) == ("failed", "passed")
    assert "xdist_group" in plain.results["test_train"].note


def test_failure_is_not_cleared_without_a_preceding_test_that_crashes(plain):
    plain.write(test_a="import os\ndef test_crash(): os.abort()", test_it=PIPELINE)
    outcomes = plain.run(only=["suite/test_a.py::test_crash", "suite/test_it.py::test_train"])
    assert outcomes["test_train"] == "failed"


def test_random_failure_of_order_dependent_test_is_not_cleared(plain):
    """Its worker had run its prerequisite, so the failure alone says nothing about the first."""
    plain.write(
        test_it=f"""
        import os, pathlib
        def test_build(): os.environ["BUILT"] = "1"
        def test_other(): pass
        def test_train():
            marker = pathlib.Path("{plain.folder}/ran")
            is_first_attempt = not marker.exists()
            marker.touch()
            assert "BUILT" in os.environ and not is_first_attempt
        """
    )
    selected = ["suite/test_it.py::test_build", "suite/test_it.py::test_train"]
    outcomes = plain.run(only=selected, workers=1)
    assert (outcomes["test_train"], plain.results["test_train"].retry) == ("failed", "passed")


def test_other_test_that_fails_in_suite_order_is_reported(plain):
    plain.write(
        test_it="""
        import os
        def test_build(): os.environ["BUILT"] = "1"
        def test_victim(): assert "BUILT" not in os.environ
        def test_train(): assert "BUILT" in os.environ
        """
    )
    outcomes = plain.run(only=["suite/test_it.py::test_victim", "suite/test_it.py::test_train"])
    assert outcomes == {"test_victim": "failed", "test_train": "passed"}
    assert (plain.code, plain.results["test_victim"].retry) == (1, "passed")


def test_passing_test_that_is_not_idempotent_is_not_failed_by_a_replay(plain):
    plain.write(
        test_it=f"""
        import os
        def test_build(): os.environ["BUILT"] = "1"
        def test_creates(): os.mkdir("{plain.folder}/created")
        def test_train(): assert "BUILT" in os.environ
        """
    )
    outcomes = plain.run(only=["suite/test_it.py::test_creates", "suite/test_it.py::test_train"])
    assert (outcomes, plain.code) == ({"test_creates": "passed", "test_train": "passed"}, 0)


def test_shared_teardown_failure_is_not_cleared_by_moving_to_a_later_test(plain):
    plain.write(
        test_it="""
        import pytest
        @pytest.fixture(scope="module", autouse=True)
        def server():
            used = []
            yield used
            assert used == ["first", "second"]
        def test_first(server): server.append("first")
        def test_second(server): server.append("second")
        def test_third(server): server.append("third")
        """
    )
    assert plain.plain_pytest().returncode == 1
    assert plain.run(shard=[2, 3]) == {"test_second": "failed"}


def test_leak_found_in_one_run_is_not_lost_by_next_schedule(plain):
    plain.write(
        state="scale = 1",
        test_a="import state\ndef test_leak(): state.scale = 2",
        test_b="import state\ndef test_victim(): assert state.scale == 1",
    )
    assert plain.run(workers=1)["test_victim"] == "failed"
    assert plain.run(workers=2)["test_victim"] == "failed"


def test_failure_in_group_repeated_by_resume_is_reported(plain):
    plain.write(
        test_it=f"""
        import os, pytest
        pytestmark = pytest.mark.xdist_group("g")
        def test_first(): os.mkdir("{plain.folder}/created")
        def test_second(): pass
        """
    )
    assert set(plain.run().values()) == {"passed"}
    journal = plain.out / "journal.jsonl"
    second_start = '{"event":"running","nodeid":"suite/test_it.py::test_second'
    journal.write_text(journal.read_text().partition(second_start)[0])
    assert plain.run(resume=True) == {"test_first": "failed", "test_second": "passed"}
    assert plain.results["test_first"].retry == "passed"


def test_retries_and_checks_import_what_the_run_imported(plain):
    plain.write(
        settings="X64 = False",
        test_a="import settings; settings.X64 = True",
        test_b="import settings\ndef test_it(): assert not settings.X64",
        test_c="import missing_module",
    )
    plain.run()
    assert plain.results["test_it"].retry == "reproduced"
    assert plain.run(only=["suite/test_b.py::test_it"]) == {"test_it": "failed"}


def test_the_main_branchs_failures_then_changed_files_start_first(plain):
    many = "import pytest\n@pytest.mark.parametrize('n', range(20))\ndef test_{}(n): assert {}"
    plain.write(test_a=many.format("a", 1), test_b=many.format("b", 1))
    plain.write(test_c=many.format("c", "n != 17"))
    plain.run(workers=2)
    kept = {path: path.read_bytes() for path in plain.cache.rglob("*.json")}
    plain.write(test_b=many.format("b", 2))
    plain.run(workers=2, cache=str(plain.folder / "scope"), main_cache=str(plain.cache))
    by_worker = {}
    for name, result in plain.results.items():
        by_worker.setdefault(result.worker, []).append(name)
    assert "test_c[17]" in [names[0] for names in by_worker.values()]
    for names in by_worker.values():
        is_unchanged = [not name.startswith("test_b") for name in names if name != "test_c[17]"]
        assert is_unchanged[:2] == sorted(is_unchanged)[:2]
    assert kept == {path: path.read_bytes() for path in plain.cache.rglob("*.json")}

"""What tests and devices print: bounded, and never lost where it matters."""

import pytest

from oddout.formats.folder import Property

# As gemm_fusion_autotuner.cc and buffer_comparator.cc log them.
AUTOTUNER = (
    "E0000 00:00:1743864871.143054 60461 buffer_comparator.cc:156] Difference at 41: 0, "
    "expected 2.55731\\n2025-04-05 14:54:31.143070: E external/xla/xla/service/gpu/autotuning/"
    "gemm_fusion_autotuner.cc:1137] Results do not match the reference. This is likely a "
    "bug/unexpected loss of precision.\\n"
)


@pytest.mark.parametrize("options", [[], ["-s"]], ids=["captured", "uncaptured"])
def test_a_gigabyte_of_output_fits_in_little_memory_and_disk(plain, options):
    plain.write(
        test_it="""
        import os, resource, sys, time
        def test_loud():
            print("the beginning")
            for _ in range(1024):
                sys.stdout.write("x" * (1 << 20))
            print("the end")
            deadline = time.monotonic() + 60
            while os.fstat(1).st_blocks * 512 > 32 << 20 and time.monotonic() < deadline:
                time.sleep(0.05)
            assert os.fstat(1).st_blocks * 512 > 32 << 20, "freed"
        def test_memory():
            assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 200 << 10
        """
    )
    outcomes = plain.run(*options, workers=1, known=["test_loud"])
    assert outcomes == {"test_loud": "failed", "test_memory": "passed"}
    assert "freed" in plain.results["test_loud"].message
    kept = plain.shown if options else plain.results["test_loud"].output
    assert "the beginning" in kept and "the end" in kept and len(kept) < 1 << 20


def test_capfd_still_gets_every_byte(plain):
    plain.write(
        test_it="""
        def test_it(capfd):
            print("x" * (20 << 20), end="")
            assert capfd.readouterr().out.count("x") == 20 << 20
        """
    )
    assert plain.run() == {"test_it": "passed"}


def test_a_crash_just_after_a_failure_keeps_its_stack(plain):
    plain.write(
        test_it="""
        import ctypes
        def test_wrong(): assert 0
        def test_crash(): ctypes.string_at(0)
        """,
        conftest="""
        import os, time
        def pytest_runtest_logreport(report):
            if report.failed and "PYTEST_XDIST_WORKER" not in os.environ:
                time.sleep(0.5)  # the worker has crashed before the controller gets on
        """,
    )
    plain.run(workers=1)
    assert "in test_crash" in plain.results["test_crash"].failures[0].text


def test_bytes_that_the_locale_lacks_end_nothing(plain):
    plain.write(test_it="import os\ndef test_a(): os.write(1, b'\\x95\\n')\ndef test_b(): pass")
    plain.env["PYTHONIOENCODING"] = "ascii"
    assert plain.run("-s", workers=1) == {"test_a": "passed", "test_b": "passed"}


@pytest.mark.parametrize("options", [[], ["-s"]], ids=["captured", "uncaptured"])
def test_an_autotuners_warning_goes_with_its_test_although_that_passes(plain, options):
    plain.write(
        test_it=f"""
        import os
        def test_before(): pass
        def test_warned(): os.write(2, b"{AUTOTUNER}")
        def test_after(): pass
        """
    )
    assert set(plain.run(*options, workers=1).values()) == {"passed"}
    warned = {
        name: dict(r.properties).get(Property.DEVICE_WARNING) for name, r in plain.results.items()
    }
    assert warned.pop("test_warned").startswith("Results do not match the reference.")
    assert set(warned.values()) == {None}


def test_a_program_from_the_cache_repeats_its_warning(harness):
    compiled = harness.folder / "compiled"
    harness.write(
        test_it=f"""
        import os, jax
        from jax._src import compiler

        def test_it(monkeypatch):
            real = compiler.backend_compile_and_load
            def with_a_warning(*arguments, **named):
                open("{compiled}", "a").write(".")
                os.write(2, b"{AUTOTUNER}")
                return real(*arguments, **named)
            monkeypatch.setattr(compiler, "backend_compile_and_load", with_a_warning)
            assert jax.jit(lambda x: x * 1234.5)(2.0) == 2469
        """
    )
    compilations = set()
    for _ in range(2):
        assert harness.run() == {"test_it": "passed"}
        assert (
            "do not match" in dict(harness.results["test_it"].properties)[Property.DEVICE_WARNING]
        )
        compilations.add(compiled.read_text())
    assert len(compilations) == 1


def test_the_controllers_plugins_hear_of_every_phase_in_order(plain):
    """Workers hold back the reports that only say that a phase has passed."""
    plain.write(
        conftest="""
            import os
            def hear(*words):
                if "PYTEST_XDIST_WORKER" not in os.environ:
                    print(*words, file=open("heard", "a"))
            def pytest_runtest_logstart(): hear("start")
            def pytest_runtest_logreport(report): hear(report.when, report.outcome)
            def pytest_runtest_logfinish(): hear("finish")
        """,
        test_it="""
            import pytest
            @pytest.fixture
            def noisy():
                yield
                print("said in the teardown")
            def test_passes(): pass
            def test_fails(noisy): assert 0
        """,
    )
    assert plain.run(workers=1) == {"test_passes": "passed", "test_fails": "failed"}
    one_test = "start,setup passed,call {},teardown passed,finish,"
    heard = (plain.root / "heard").read_text().replace("\n", ",")
    assert heard == one_test.format("passed") + one_test.format("failed")
    assert "Captured stdout teardown" in plain.log.partition("= FAILURES =")[2]

"""A JAX whose private behaviour has changed must give a clear note, never a wrong result."""

import pytest

from tests.integration.harness.test_altered_libraries import alter, turned_off

# Both keep every signature, and JAX still computes correctly.
BYPASSED_HOOK = """
class Dispatcher(ExecuteReplicated):
  __call__ = ExecuteReplicated.__call__
"""
REVERSED_ARGUMENTS = """
_execute = ExecuteReplicated.__call__
ExecuteReplicated.__call__ = lambda call, *args: _execute(call, *args[::-1])
class Dispatcher(ExecuteReplicated):
  def __call__(self, *args):
    return super().__call__(*args[::-1])
"""
SUBTRACT = "import jax; assert jax.jit(lambda x, y: x - y)(5, 3) == 2"


def replace_dispatch(harness, source):
    """Make JAX run its programs through the class `Dispatcher` that `source` defines."""
    later_class = "class AllArgsInfo("
    replacements = [("= ExecuteReplicated(", "= Dispatcher("), (later_class, source + later_class)]
    alter(harness, "jax._src.interpreters.pxla", *replacements)


@pytest.mark.parametrize(
    ("source", "cause"),
    [(BYPASSED_HOOK, "was observed 0 times"), (REVERSED_ARGUMENTS, "recorded arrays")],
    ids=["bypassed", "reversed"],
)
def test_compare_is_incomplete(harness, source, cause):
    replace_dispatch(harness, source)
    assert (harness.run(command=["python", "-c", SUBTRACT]), harness.code) == ({}, 3)
    assert harness.problem.startswith("oddout cannot watch JAX")
    assert cause in harness.problem


def test_locating_is_off_with_a_note(harness):
    replace_dispatch(harness, REVERSED_ARGUMENTS)
    harness.write(test_it="import jax\ndef test_it(): assert jax.numpy.subtract(5, 3) == 1")
    assert harness.run(workers=1) == {"test_it": "failed"}
    note = dict(harness.results["test_it"].properties)["oddout.no-operation"]
    assert "the probe of its internals failed" in note


def test_fuzz_reports_no_finding_if_the_locator_cannot_be_imported(harness):
    alter(harness, "jax.extend.core.__init__", ("Literal as Literal", "Literal as Renamed"))
    assert (harness.run(workers=1, fuzz_seed=1, fuzz_seconds=1), harness.code) == ({}, 3)
    assert "cannot check generated programs under JAX" in harness.problem


def test_tests_run_if_the_state_of_the_backends_is_unknown(harness):
    removal = "del xla_bridge.backends_are_initialized"
    harness.write(
        conftest=f"from jax._src import xla_bridge; {removal}",
        test_it=f"def test_it(): {SUBTRACT}",
    )
    assert (harness.run(workers=1), harness.code) == ({"test_it": "passed"}, 0)
    assert "backends uninitialized" in turned_off(harness)

"""Makes a test of each generated program that the worker was given.

pytest loads this module by name: PYTEST_DONT_REWRITE.
"""

import os
from pathlib import Path
from typing import Any

import pytest

from oddout.compat.checks import MISMATCHES
from oddout.core.test_ids import GENERATED_FILE, program_of
from oddout.harness.worker import plugin as worker


@pytest.hookimpl(tryfirst=True)
def pytest_make_collect_report(collector: pytest.Collector) -> pytest.CollectReport | None:
    if not isinstance(collector, pytest.Session):
        return None
    _import_checker()
    path = collector.config.rootpath / GENERATED_FILE
    programs = Programs.from_parent(collector, name=path.name, path=path, nodeid=path.name)
    return pytest.CollectReport(collector.nodeid, "passed", None, [programs])


def _import_checker() -> None:
    """End the session if JAX's internals have moved. In a test, that would count as a finding."""
    import jax  # the device is checked once the tests are collected

    try:
        import oddout.evidence.fuzzing  # noqa: F401
    except MISMATCHES as mismatch:
        pytest.exit(
            f"oddout cannot check generated programs under JAX {jax.__version__}: {mismatch}. "
            "Upgrade oddout, or use an older JAX."
        )


class Programs(pytest.Collector):
    """Stands where a test file would."""

    def collect(self) -> list[pytest.Item]:
        tests = worker.WORKER.settings.generated if worker.WORKER else None
        return [GeneratedTest.from_parent(self, name=t.partition("::")[2]) for t in tests or ()]


class GeneratedTest(pytest.Item):
    """Runs one program on several sets of inputs."""

    def runtest(self) -> None:
        from oddout.evidence.fuzzing import UnjudgedError, try_program

        folder = os.environ.get("ODDOUT_EVIDENCE")  # a retry has none, and locates nothing
        try:
            evidence = Path(folder) if folder else None
            found = try_program(*program_of(self.nodeid), self.nodeid, evidence)
        except UnjudgedError as error:
            pytest.skip(str(error))
        if found:
            self.user_properties += found.properties
            pytest.fail(found.message, pytrace=False)

    def reportinfo(self) -> tuple[Any, int, str]:
        return self.path, 0, self.name

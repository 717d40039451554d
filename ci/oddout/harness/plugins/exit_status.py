"""Tells a plugin's objection to a run, such as a coverage floor, from the tests' own failures."""

import os
from collections import Counter
from collections.abc import Sequence

import pytest

from oddout.core.patterns import Patterns


class FailureCount:
    """A pytest plugin that keeps known failures out of pytest's count, and counts the others.

    So a known failure neither stops `-x` nor hides an exit status that something else has set.
    """

    def __init__(self, known: Sequence[str]) -> None:
        self._known = Patterns(known)
        self._counted: Counter[str] = Counter()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport | pytest.CollectReport) -> None:
        if not report.failed or hasattr(report, "wasxfail"):
            return
        if self._is_known(report.nodeid):
            self._session.testsfailed -= 1  # pytest is about to add it
        else:
            self._counted[report.nodeid] += 1

    pytest_collectreport = pytest_runtest_logreport

    def forget(self, address: str | None = None) -> None:
        """Take one test's failures, or all so far, out of both counts."""
        for nodeid in [address] if address else list(self._counted):
            self._session.testsfailed -= self._counted.pop(nodeid, 0)

    @property
    def allowed_statuses(self) -> list[int]:
        """The exit statuses that the tests alone account for."""
        # pytest-cov enforces its floor by adding to the count.
        only_tests_failed = 0 < self._session.testsfailed <= self._counted.total()
        failed = [pytest.ExitCode.TESTS_FAILED] if only_tests_failed else []
        return [*map(int, [pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED, *failed])]

    def _is_known(self, address: str) -> bool:
        config = self._session.config
        file, separator, rest = address.partition("::")
        file = os.path.relpath(config.rootpath / file, config.invocation_params.dir)
        # The "::" lets the pattern of a whole file match its import.
        names = (file + separator + rest, f"{file}::{rest}")
        return any(name in self._known for name in names)

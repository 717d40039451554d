"""Hands the first attempts to the controller's pytest, as xdist's own session would.

This is what keeps the user's plugins working: --junitxml, --durations, --lf, a conftest's summary.
"""

import contextlib
from typing import Any

import pytest

from oddout.compat.xdist_internals import read_warning
from oddout.core.errors import CannotRunError
from oddout.formats.journal import Attempt, Journal
from oddout.harness.pool.worker_handle import WorkerHandle


def _ignore_unencodable_values(cache: pytest.Cache) -> None:
    """Make `cache.set` drop a value that has surrogates, where it would end the session.

    Under an ASCII locale, the id of a test in a non-ASCII file has them. --lf then runs all tests.
    """
    original_set = cache.set

    def set_if_encodable(key: str, value: object) -> None:
        with contextlib.suppress(UnicodeEncodeError):
            original_set(key, value)

    cache.set = set_if_encodable  # type: ignore[method-assign]


class ReportForwarder:
    """Listens to the worker pool, and calls pytest's hooks with what the workers send."""

    def __init__(self, config: pytest.Config, journal: Journal) -> None:
        self._hook, self._journal = config.hook, journal
        self._uncaptured = config.getoption("capture") in ("no", "tee-sys")
        if terminal := config.pluginmanager.get_plugin("terminalreporter"):
            terminal.showfspath = False  # as xdist does: files take turns
        if cache := getattr(config, "cache", None):
            _ignore_unencodable_values(cache)

    def __call__(self, worker: WorkerHandle, name: str, content: dict[str, Any]) -> None:
        match name:
            case "logstart":
                self._hook.pytest_runtest_logstart(**content)
            case "logfinish":
                self._hook.pytest_runtest_logfinish(**content)
            case "testreport":
                content["report"].node = worker.node
                self._hook.pytest_runtest_logreport(report=content["report"])
            case "warning_recorded" if content["when"] == "runtest" or worker.number == 0:
                with contextlib.suppress(ImportError, AttributeError):  # a class of a test file's
                    warning = read_warning(content.pop("warning_message_data"))
                    content["warning_message"] = warning
                    self._hook.pytest_warning_recorded.call_historic(kwargs=content)
            case "interrupted" if content["deliberate"]:
                raise CannotRunError(
                    f"The suite called pytest.exit: {content['reason']}.",
                    "Remove the cause, and run again with --resume.",
                )
            case "device_checked" | "runtest_protocol_complete" if worker.ready:
                output = content.get("output", "")
                print(output, end="")
                if self._uncaptured:
                    self._journal.show(output)

    def death(self, result: Attempt) -> None:
        """Report a test or file that killed its worker."""
        if result.phase == "collect":
            self.collection(pytest.CollectReport(result.address, "failed", result.text, []))
            return
        location = (result.address.partition("::")[0], None, result.address.partition("::")[2])
        report = pytest.TestReport(result.address, location, {}, "failed", result.text, "call")
        self._hook.pytest_runtest_logreport(report=report)
        closing = pytest.TestReport(result.address, location, {}, "passed", None, "teardown")
        self._hook.pytest_runtest_logreport(report=closing)
        self._hook.pytest_runtest_logfinish(nodeid=result.address, location=location)

    def collection(self, report: pytest.CollectReport) -> None:
        self._hook.pytest_collectreport(report=report)

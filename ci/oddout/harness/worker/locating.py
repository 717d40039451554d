"""In a worker that is started for it: locates the operation behind each failure, one by one."""

import contextlib
import dataclasses
import functools
import json
import logging
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pytest

from oddout.compat.checks import MISMATCHES, IncompatibleJaxError
from oddout.compat.pytest_internals import run_again
from oddout.core.test_ids import family
from oddout.formats.journal import Attempt
from oddout.formats.operations import Operation
from oddout.harness.attempt import add_report, get_failure_signature
from oddout.harness.plugins.collection import nodeid_of

if TYPE_CHECKING:
    from oddout.evidence.locator.locate import Locator

_MISSES = 2  # cases of one function without an operation, after which its others are left
_OTHER_FAILURE_NOTE = (
    "No operation was shown to be at fault: when the test was run again to locate one, "
    "it failed with another exception, statement or diagnosis."
)


@dataclasses.dataclass(frozen=True)
class LocatingResult:
    """What a worker reports for one test. Only `nodeid` is set if the test was not searched."""

    nodeid: str
    operations: list[Operation] = dataclasses.field(default_factory=list)
    note: str = ""  # why no operation is confirmed
    flaky: bool = False  # the test passed with no correction active

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        fields = json.loads(text)
        return cls(**fields | {"operations": [Operation(**item) for item in fields["operations"]]})


@dataclasses.dataclass(frozen=True)
class LocatingTask:
    """What the controller asks of a worker that locates."""

    results_path: str  # a file that gets one line of JSON for each test: its LocatingResult
    evidence: str
    deadline: float  # by time.time(): no test is begun later
    seconds_for_one: float
    signatures: Mapping[str, Sequence[Sequence[str]]]  # of each test's original failures


class LocatingPlugin:
    """Takes each test's turn over, and runs the test as often as the locator asks."""

    def __init__(self, task: LocatingTask) -> None:
        self._task = task
        self._locator: Locator | None = None
        self._why_off = "JAX was not imported in the test's process."
        self._misses: Counter[str] = Counter()
        self._running = ""
        self._subtest_reports: list[pytest.TestReport] = []
        self._signatures: set[tuple[str, ...]] = set()  # seen while the current test is searched

    def jax_imported(self) -> None:
        try:
            from oddout.evidence.locator.locate import Locator
            from oddout.evidence.locator.reproduction import with_evidence

            root = Path(self._task.evidence)
            self._locator = Locator(lambda suspect: with_evidence(suspect, root, self._running))
        except MISMATCHES as mismatch:
            self._disable_locator(mismatch)

    def _disable_locator(self, mismatch: Exception) -> None:
        version = sys.modules["jax"].__version__
        self._locator = None
        self._why_off = f"Operations cannot be located under JAX {version}: {mismatch}."

    @pytest.hookimpl(tryfirst=True, optionalhook=True)
    def pytest_timeout_set_timer(self) -> bool:
        return True  # pytest-timeout's limit is for one run of a test

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._subtest_reports.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool:
        self._running = nodeid_of(item)
        function, result = family(self._running), LocatingResult(self._running)
        if time.time() < self._task.deadline and self._misses[function] < _MISSES:
            result = self._search(item)
        self._misses[function] += bool(result.note)
        with Path(self._task.results_path).open("a", encoding="utf-8") as results:
            results.write(result.to_json() + "\n")
        return True

    def _search(self, item: pytest.Item) -> LocatingResult:
        self._signatures = set()
        run_test = functools.partial(self._run_test, item, list(warnings.filters))
        try:
            with warnings.catch_warnings(action="ignore"):
                return self._locate(run_test)
        except IncompatibleJaxError as mismatch:
            self._disable_locator(mismatch)
            return LocatingResult(self._running, note=self._why_off)
        except Exception as error:
            logging.getLogger(__name__).debug("locating failed", exc_info=True)
            note = f"The search for an operation failed: {error!r:.300}"
            return LocatingResult(self._running, note=note)

    def _locate(self, run_test: Callable[[], bool]) -> LocatingResult:
        # The test may import JAX itself, which creates the locator.
        if "jax" not in sys.modules and run_test():
            return LocatingResult(self._running, flaky=True)
        if self._locator is None:
            return LocatingResult(self._running, note=self._why_off)
        deadline = time.monotonic() + self._task.seconds_for_one
        answer = self._locator.by_last_fault(run_test)
        # The shortcut's programs are compiled differently, which can change how the test fails.
        if answer is None or not (answer.flaky or self._has_seen_original_failures()):
            answer = self._locator.locate(run_test, deadline)
        is_confirmed = any(operation.confirmed for operation in answer.operations)
        if is_confirmed and not self._has_seen_original_failures():
            operations = [dataclasses.replace(item, confirmed=False) for item in answer.operations]
            return LocatingResult(self._running, operations, _OTHER_FAILURE_NOTE)
        return LocatingResult(self._running, answer.operations, answer.note, answer.flaky)

    def _has_seen_original_failures(self) -> bool:
        return self._signatures.issuperset(map(tuple, self._task.signatures[self._running]))

    def _run_test(self, item: pytest.Item, filters: Sequence[Any]) -> bool:
        """Run `item` once, record the signatures of its failures, and return True if it passed."""
        self._subtest_reports = []
        with warnings.catch_warnings():
            warnings.filters = list(filters)  # the suite's own
            reports = run_again(item)
        attempt = Attempt(self._running)
        for report in [*self._subtest_reports, *reports]:
            add_report(attempt, report)
        self._signatures.update(map(get_failure_signature, attempt.failures))
        return all(report.passed for report in reports) and not attempt.failed


def note_programs(path: Path) -> None:
    """Under a JAX whose internals have changed, a crash is reported without its program."""
    with contextlib.suppress(*MISMATCHES):
        from oddout.evidence.locator import last_program

        last_program.note_programs(path)

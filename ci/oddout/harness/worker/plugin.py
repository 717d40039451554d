"""What a worker tells the controller beyond xdist's own events.

pytest loads this module by name, after it was imported: PYTEST_DONT_REWRITE.
"""

import contextlib
import dataclasses
import faulthandler
import marshal
import resource
import sys
import time
from collections import Counter
from collections.abc import Generator
from typing import Any

import pytest

from oddout.compat import execnet_internals, pytest_internals, xdist_internals
from oddout.harness import device
from oddout.harness.attempt import fatal_line, message_of
from oddout.harness.plugins import other_plugins
from oddout.harness.plugins.collection import CollectionFilter, describe_tests, nodeid_of
from oddout.harness.plugins.exit_status import FailureCount
from oddout.harness.plugins.failure_origins import FailureOrigins
from oddout.harness.plugins.parameters import find_parameter_secrets, parameter_properties
from oddout.harness.plugins.secrets import SecretFilter
from oddout.harness.worker.capture import Capture
from oddout.harness.worker.locating import LocatingPlugin
from oddout.harness.worker.written_files import note_written_files
from oddout.harness.worker_settings import WorkerSettings

# Setting faulthandler's timer starts a thread, so a run of quick tests shares one.
_SLACK = 0.2
_DEVICE_LOST, _MEMORY_USED = "the device was lost", "the worker has used its share of memory"
# After these events, the controller reads what was printed up to them.
_MARKS_OUTPUT = ("device_checked", "runtest_protocol_complete")
EARLIER = "earlier_events"  # a field of any event: those that were held back until it, marshalled
_MOST_HELD = 16


@dataclasses.dataclass
class WorkerState:
    """What the forked process and its pytest hand to each other."""

    settings: WorkerSettings
    capture: Capture
    status: int = pytest.ExitCode.INTERNAL_ERROR  # until pytest has returned one
    benchmarks: bool = False
    locating: LocatingPlugin | None = None


WORKER: WorkerState | None = None  # the controller loads this plugin too, and has none


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, Any, Any]:
    note_written_files()
    if WORKER:
        # Or pytest-cov, in a worker that starts late, erases what the earlier ones measured.
        vars(early_config.known_args_namespace).update(distload=True, cov_append=True)
    return (yield)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, Any, Any]:
    if not (WORKER and hasattr(config, "workerinput")):
        return (yield)
    WORKER.benchmarks = other_plugins.prepare_for_workers(config)
    WORKER.status = yield
    seconds = exit_timeout(WORKER.settings.timeout)
    faulthandler.dump_traceback_later(seconds, file=WORKER.capture.descriptor)
    return WORKER.status


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(SecretFilter())  # also in the controller, for --pdb
    if WORKER and hasattr(config, "workerinput"):
        settings = WORKER.settings
        pytest_internals.set_cache_folder(config, settings.pytest_cache)
        failures = FailureCount(settings.known)
        others = other_plugins.OtherPlugins(settings.seed, benchmarks=WORKER.benchmarks)
        reporter = ProgressReporter(config, settings, WORKER.capture, failures)
        for plugin in (
            CollectionFilter(settings),
            WORKER.capture,
            FailureOrigins(),
            failures,
            others,
            reporter,
            *filter(None, [WORKER.locating]),
        ):
            config.pluginmanager.register(plugin)


class ProgressReporter:
    """Says what is about to happen, so that a death can be blamed on the right test or file."""

    def __init__(
        self,
        config: pytest.Config,
        settings: WorkerSettings,
        capture: Capture,
        failures: FailureCount,
    ) -> None:
        self._config, self._settings = config, settings
        self._capture, self._failures = capture, failures
        self._xdist_send = xdist_internals.intercept_events(config, self._send_event)
        self._groups: dict[pytest.Item, str] = {}
        self._group_sizes: Counter[str] = Counter()
        self._open_groups: dict[str, int] = {}  # begun here, each with its tests still to run
        self._deadline = 0.0
        self._errors: list[str] = []
        self._held: list[bytes] = []
        self._memory_at_start = 0
        # The controller counts failures for --maxfail, those of collection too.
        self._maxfail, config.option.maxfail = config.option.maxfail, 0
        config.option.loadgroup = False  # older xdist would add the group to each id

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        pytest_internals.silence_terminal(self._config)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        nodeid = nodeid_of(collector)
        is_import = not isinstance(collector, pytest.Session)
        if is_import:
            self._send_event("importing", nodeid=nodeid, address=collector.nodeid)
            self._dump_stacks_at(time.monotonic() + import_timeout(self._settings.timeout))
        report = yield
        if is_import:
            self._send_event("imported")
        report.oddout_nodeid = nodeid
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, Any, Any]:
        faulthandler.cancel_dump_traceback_later()
        distribution = self._config.workerinput["oddout_dist"]  # type: ignore[attr-defined]
        if reason := other_plugins.refusal(session.items, self._config):
            self._send_event("refused", reason=reason)
        tests = describe_tests(session.items, distribution)
        self._groups = {item: test.group for item, test in zip(session.items, tests, strict=True)}
        self._group_sizes.update(self._groups.values())
        self._send_event("collected", tests=[tuple(test) for test in tests])
        if self._settings.uncached:
            _disable_own_cache()
        device_facts = device.check(self._settings.platform) if self._settings.check_device else {}
        device_facts["seeds"] = other_plugins.seeds_in_use(self._config, self._settings.seed)
        self._memory_at_start = _peak_memory()
        self._failures.forget()
        self._config.option.maxfail = self._maxfail
        self._send_event("device_checked", device_facts=device_facts)
        self._deadline = 0.0
        outcome = yield
        faulthandler.cancel_dump_traceback_later()
        return outcome

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, Any, Any]:
        stop = "" if session.shouldstop in (_DEVICE_LOST, _MEMORY_USED) else session.shouldstop
        stop = str(stop or session.shouldfail or "")
        self._send_event("finishing", statuses=self._failures.allowed_statuses, stop=stop)
        self._dump_stacks_at(time.monotonic() + exit_timeout(self._settings.timeout))
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, Any]:
        self._errors = []
        self._send_event(
            "testing", properties=parameter_properties(item), secrets=find_parameter_secrets(item)
        )
        deadline = time.monotonic() + self._settings.timeout
        timer_was_set = not deadline <= self._deadline <= deadline + _SLACK
        if timer_was_set:
            self._dump_stacks_at(deadline + _SLACK)
        outcome = yield
        self._count_in_group(item)
        if self._errors and (fault := device.fault() or fatal_line("\n".join(self._errors))):
            self._send_event("device_lost", fault=fault)
            item.session.shouldstop = item.session.shouldstop or _DEVICE_LOST
        elif timer_was_set and not self._open_groups and self._has_used_its_memory():
            item.session.shouldstop = item.session.shouldstop or _MEMORY_USED
        return outcome

    def _count_in_group(self, item: pytest.Item) -> None:
        if group := self._groups.get(item):
            left = self._open_groups.pop(group, self._group_sizes[group]) - 1
            if left:
                self._open_groups[group] = left

    def _has_used_its_memory(self) -> bool:
        return 0 < self._settings.memory < _peak_memory() - self._memory_at_start

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[Any]) -> Generator[None, Any, Any]:
        report: pytest.TestReport = yield
        # An expected failure can poison the device as well as any other.
        if report.failed or (call.excinfo and hasattr(report, "wasxfail")):
            self._errors.append(message_of(report))
        return report

    @pytest.hookimpl(trylast=True)
    def pytest_exception_interact(self) -> None:
        self._dump_stacks_at(self._deadline)  # pytest has just cancelled it

    @pytest.hookimpl(tryfirst=True)
    def pytest_internalerror(self, excrepr: object) -> None:
        self._send_event("interrupted", reason=str(excrepr), deliberate=False)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        deliberate = isinstance(excinfo.value, pytest.exit.Exception)
        reason = str(excinfo.value) if deliberate else str(excinfo.getrepr(style="short"))
        self._send_event("interrupted", reason=reason, deliberate=deliberate)

    def _dump_stacks_at(self, deadline: float) -> None:
        """Print all stacks at the deadline, from a thread that needs no GIL and no signal."""
        self._deadline = deadline
        seconds = max(deadline - time.monotonic(), 0.001)
        faulthandler.dump_traceback_later(seconds, file=self._capture.descriptor)

    def _send_event(self, event: str, /, **content: Any) -> None:
        # What a failed device check has printed is left for the worker's final output.
        if event in _MARKS_OUTPUT and "problem" not in content.get("device_facts", ()):
            content["output_size"] = self._capture.size
        if _can_wait(event, content) and len(self._held) < _MOST_HELD:
            with contextlib.suppress(ValueError):  # far quicker than execnet, but as limited
                self._held.append(marshal.dumps((event, content)))
                return
        if self._held:
            content[EARLIER], self._held = self._held, []
        try:
            self._xdist_send(event, **content)
        except execnet_internals.UNSENDABLE:
            self._xdist_send(event, **execnet_internals.sendable(content))


def _can_wait(event: str, content: dict[str, Any]) -> bool:
    """Whether nothing is lost if the worker dies first. Each message wakes the controller."""
    if event != "testreport":
        return event == "logfinish"
    report = content["data"]
    says_more = report.get("sections") or report.get("user_properties")
    return report.get("outcome") == "passed" and not says_more


def import_timeout(test_timeout: float) -> float:
    """The first file pays for the libraries that it imports, however quick the tests are."""
    return max(test_timeout, min(5 * test_timeout, 30))


def exit_timeout(test_timeout: float) -> float:
    """A worker's shutdown, in which plugins may write reports, gets from 30 s to a minute."""
    return min(max(test_timeout, 30), 60)


def _disable_own_cache() -> None:
    jax = sys.modules.get("jax")
    if jax and jax.config.jax_compilation_cache_dir:
        jax.config.update("jax_enable_compilation_cache", False)


def _peak_memory() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit

"""Decides how the controller's pytest runs the tests, and notes how it has ended."""

import sys
import traceback
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from oddout.compat.pytest_internals import quicken_summary, set_cache_folder
from oddout.core.errors import OddoutError, UsageError
from oddout.formats.folder import LOG
from oddout.formats.job import Job
from oddout.formats.journal import Journal
from oddout.harness import variables
from oddout.harness.controller.in_process import InProcess
from oddout.harness.controller.session import run_tests
from oddout.harness.ending import ControllerNotes
from oddout.harness.plugins import other_plugins
from oddout.harness.plugins.collection import CollectionFilter
from oddout.harness.plugins.exit_status import FailureCount
from oddout.harness.plugins.failure_origins import FailureOrigins
from oddout.harness.pool.fork_client import ForkServers
from oddout.harness.worker_settings import WorkerSettings

_OWN_PLUGINS = ("-p", "xdist", "-p", "oddout.harness.worker.plugin", "-p", "oddout.evidence.plugin")
_PRINTING_OPTIONS = (
    *("collectonly", "help", "version", "markers", "cacheshow"),
    *("showfixtures", "show_fixtures_per_test", "setupplan", "setuponly"),
)


class Controller:
    """A pytest plugin that replaces the test loop with `run_tests`, or else with `InProcess`."""

    def __init__(
        self,
        job: Job,
        journal: Journal,
        fork_servers: ForkServers | None,
        scratch: Path,
        log_start: int,
    ) -> None:
        self._job, self._journal = job, journal
        self._fork_servers, self._scratch = fork_servers, scratch
        programs = variables.programs_folder(job)
        main_programs = programs and variables.in_main_cache(job, programs)
        self._settings = WorkerSettings(
            job.platform,
            job.timeout,
            pytest_cache=str(variables.suite_folder(job, scratch) / "pytest"),
            programs=str(programs) if programs else None,
            main_programs=str(main_programs) if main_programs else None,
            skip=job.skip,
            known=job.known,
            seed=job.seed,
        )
        self._failures = FailureCount(job.known)
        self._notes = ControllerNotes(only_prints="--version" in job.pytest_args)
        self._notes.log_start = self._notes.tests_end = log_start
        self.needs_suite = False  # the arguments seemed to name tests, but turned out not to

    def run_pytest(self, *, with_suite: bool) -> int:
        self._with_suite = with_suite
        arguments = [*(self._job.suite if with_suite else ()), *self._job.pytest_args]
        sys.argv[:] = ["pytest", *arguments]
        try:
            return pytest.main([*_OWN_PLUGINS, *arguments], [self])
        except Exception:  # pytest lets those of start-up and shutdown through
            traceback.print_exc()
            return pytest.ExitCode.INTERNAL_ERROR
        finally:
            self._notes.save(self._scratch)

    @property
    def _distributes(self) -> bool:
        return bool(self._fork_servers) and not self._notes.only_prints

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: Any) -> Generator[None, Any, Any]:
        options = early_config.known_args_namespace
        self._notes.only_prints = any(getattr(options, name, None) for name in _PRINTING_OPTIONS)
        options.distload = self._distributes  # pytest-cov looks this early
        set_cache_folder(early_config, self._settings.pytest_cache)
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, Any]:
        """Keeps xdist from starting workers of its own."""
        if not config.pluginmanager.has_plugin("xdist") and self._distributes:
            raise pytest.UsageError("oddout needs the pytest-xdist plugin: install or enable it")
        if not (self._with_suite or config.option.file_or_dir):
            self.needs_suite = True
            raise pytest.UsageError("the arguments name no tests; starting again with the suite")
        self._asked_workers = getattr(config.option, "numprocesses", None)
        self._distribution = getattr(config.option, "dist", "no")
        config.option.numprocesses, config.option.tx = None, []
        config.option.distload, config.option.dist = False, "no"
        config.option.usepdb = config.option.usepdb and not self._fork_servers
        other_plugins.prepare_options(config, self._job.seed)
        if self._distributes:
            other_plugins.prepare_for_workers(config)
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        config.pluginmanager.register(CollectionFilter(self._settings))
        config.pluginmanager.register(self._failures)
        if self._distributes:
            config.option.dist = "load" if self._distribution == "no" else self._distribution
            config.option.numprocesses = self._asked_workers
            config.pluginmanager.register(_Distributed(), "dsession")

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> bool | None:
        if not (self._fork_servers or self._notes.only_prints):
            self._in_process = InProcess(self._job, self._journal)
            session.config.pluginmanager.register(self._in_process)
            session.config.pluginmanager.register(FailureOrigins())
            session.config.pluginmanager.register(other_plugins.OtherPlugins(self._job.seed))
        return self._distributes or None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        if self._notes.only_prints:
            return None
        try:
            if not self._fork_servers:
                self._in_process.prepare(session)
                return None
            overturned = run_tests(
                session, self._job, self._journal, self._settings, self._fork_servers, self._scratch
            )
        except OddoutError as error:
            self._notes.error, self._notes.usage_error = str(error), isinstance(error, UsageError)
            raise session.Interrupted(error.cause) from None
        for result in overturned:
            self._failures.forget(result.address)
        self._notes.tests_end = self._log_size()
        if session.shouldfail:
            raise session.Failed(session.shouldfail)
        return True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, Any, Any]:
        stopped = session.shouldfail or session.shouldstop or not self._fork_servers
        self._notes.stopped_early = bool(stopped and self._journal.state.results)
        self._notes.allowed_statuses = self._failures.allowed_statuses
        if not self._fork_servers:  # the user may quit the debugger
            self._notes.allowed_statuses.append(pytest.ExitCode.INTERRUPTED)
        self._notes.save(self._scratch)
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None, Any, Any]:
        quicken_summary(terminalreporter)
        self._notes.summary_start = self._log_size()
        return (yield)

    def _log_size(self) -> int:
        sys.stdout.flush()
        return Path(self._job.out, LOG).stat().st_size


class _Distributed:
    """Plugins ask whether one named "dsession" is registered, to know that xdist is at work."""

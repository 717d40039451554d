"""The steps of `oddout run`."""

import contextlib
import itertools
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from functools import partial
from pathlib import Path

from oddout.analysis.junit.latest import StoredRun, with_files
from oddout.core.errors import CannotRunError, NoGpuError
from oddout.core.secret_variables import as_variables
from oddout.formats.job import wants_terminal
from oddout.run.access import passed_secrets
from oddout.run.cancellation import Cancellation
from oddout.run.config import Backend
from oddout.run.logs import keep_secret
from oddout.run.matrix import results
from oddout.run.matrix.backend_run import (
    BackendOutcome,
    ReferenceCheck,
    new_record,
    now,
    prepared_record,
    run_backend,
)
from oddout.run.matrix.reference import find_reference
from oddout.run.matrix.request import Request
from oddout.run.matrix.selection import for_every_test, names_paths
from oddout.run.matrix.staleness import mark_against, mark_stale
from oddout.run.progress import Display, say
from oddout.run.project.checkout import Checkout, inspect_checkout, tests_may_write
from oddout.run.runners.base import Runner
from oddout.run.runners.choice import open_runner, prepared
from oddout.run.runners.process import ProcessRunner

_log = logging.getLogger(__name__)


class MatrixRun:
    """Prepares and runs the backends of a request, then tries their failures on the reference.

    After `run`, the results folder says what became of every backend in `asked`.
    """

    def __init__(self, request: Request, display: Display) -> None:
        self.request = request
        self.display = display
        self.asked = request.config.select(request.backends)
        for backend in request.config.backends.values():
            keep_secret(passed_secrets(request.config, request.machine.environ) | backend.env)
        keep_secret(as_variables(request.all_pytest_args))
        self.checkout = inspect_checkout(request.config, request.out)
        _log.debug("%d project files, source %s", len(self.checkout.files), self.checkout.source)
        self.cancellation = Cancellation()
        self.failures: dict[str, list[str]] = {}  # of each backend that ran
        self.folders: list[Path] = []  # the run folders of the backends in `asked`
        self._refused: set[str] = set()

    def run(self) -> None:
        request = self.request
        results.create(request.out)
        with contextlib.ExitStack() as claims:
            for backend in self.asked:
                claims.enter_context(results.claim(request.out, backend.name, request.shard))
            try:
                runners = self._open_runners()
                names = [backend.name for backend in self.asked]
                mark_stale(request, self.checkout, names)
                self._run_side_by_side(self._prepare(runners))
                if request.check_on_reference:
                    self._check_on_reference()
            except KeyboardInterrupt:
                self.cancellation.requested.set()
            self._record_cancelled()

    def _open_runners(self) -> list[Runner]:
        request = self.request
        runners = []
        for backend in list(self.asked):
            try:
                runners.append(
                    open_runner(request.runner, request.config, backend, request.machine)
                )
            except CannotRunError as error:
                if request.backends or not isinstance(error, NoGpuError):
                    self._refuse(backend, error)
                else:
                    say(f"{backend.name}: not on this machine. {error.cause}")
                    self.asked.remove(backend)
        if not self.asked:
            raise CannotRunError(
                "This machine has none of the default backends.", "See `oddout doctor`."
            )
        return runners

    def _prepare(self, runners: list[Runner]) -> list[Runner]:
        ready = []
        for runner in runners:
            try:
                with self.display.task(runner.backend.name) as task:
                    runner = prepared(runner, task)
                    runner.build_project(self.checkout, task)
                ready.append(runner)
            except CannotRunError as error:
                self._refuse(runner.backend, error)
        return ready

    def _run_side_by_side(self, runners: list[Runner]) -> None:
        queues = [runners] if wants_terminal(self.request.all_pytest_args) else _queues(runners)
        sharing = sum(any(runner.uses_this_machine for runner in queue) for queue in queues)

        def run_queue(queue: list[Runner]) -> None:
            for runner in queue:
                if not self.cancellation.requested.is_set():
                    finished = self._run(runner, 1 / max(sharing, 1))
                    self.failures[runner.backend.name] = finished.failed
                    self.folders += finished.folders

        self._in_threads([partial(run_queue, queue) for queue in queues])

    def _check_on_reference(self) -> None:
        config = self.request.config
        if wants_terminal(self.request.recorded_args):
            return
        for reference in config.reference_backends:
            failures = {
                name: tests
                for name, tests in self.failures.items()
                if tests and name != reference.name
                if find_reference(config, config.backends[name]) == reference
            }
            if failures:
                self._try_failures(reference, failures)

    def _try_failures(self, reference: Backend, failures: dict[str, list[str]]) -> None:
        request, config = self.request, self.request.config
        arguments = request.recorded_args
        # With --lf or -x, the reference need not have reached the tests that fail elsewhere.
        ran_the_same = reference in self.asked and for_every_test(arguments) == arguments
        ran_the_same &= not request.fuzzing  # each gets as far as it can in the time
        if ran_the_same or reference.name in self._refused:
            return
        try:
            with self.display.task(reference.name) as task:
                runner = open_runner(request.runner, config, reference, request.machine)
                runner = prepared(runner, task)
                runner.build_project(self._checkout_now(), task)
        except CannotRunError as error:
            if self._checks(reference, failures):
                say(f"{reference.name}: cannot run, so failures stay inconclusive. {error}")
            return
        mark_against(request.out, prepared_record(request, self._checkout_now(), runner))
        if checks := self._checks(reference, failures):
            say(f"{reference.name}: trying the failed tests on this reference")
            self._in_threads([lambda: [self._run(runner, check=check) for check in checks]])

    def _checks(self, reference: Backend, failures: dict[str, list[str]]) -> list[ReferenceCheck]:
        """The failures for which the folder holds no current run on the reference."""
        config = self.request.config
        alike = for_every_test(self.request.all_pytest_args)
        # With paths, pytest imports fewer files than a whole run did, which can change an outcome.
        whole_run_serves = not names_paths(alike, config.root)
        runs = [
            StoredRun.read(path, record)
            for path, record in results.runs_in(self.request.out)
            if record.backend == reference.name and not (record.check_of or record.outdated)
            if for_every_test(record.pytest_args) == alike
            or (whole_run_serves and not record.selection)
        ]
        tried = with_files(test for run in runs for test in run.tests)
        lacking = {name: [t for t in tests if t not in tried] for name, tests in failures.items()}
        return [ReferenceCheck(name, tests) for name, tests in lacking.items() if tests]

    def _checkout_now(self) -> Checkout:
        """The user may have saved a file while an earlier backend ran."""
        if not self.failures:
            return self.checkout
        return inspect_checkout(self.request.config, self.request.out)

    def _run(
        self, runner: Runner, cpu_share: float = 1.0, check: ReferenceCheck | None = None
    ) -> BackendOutcome:
        request, checkout = self.request, self._checkout_now()
        with contextlib.ExitStack() as stack:
            if isinstance(runner, ProcessRunner):
                stack.enter_context(tests_may_write(request.config, request.out))
            task = stack.enter_context(self.display.task(runner.backend.name))
            return run_backend(request, checkout, runner, task, self.cancellation, cpu_share, check)

    def _in_threads(self, works: list[Callable[[], object]]) -> None:
        """Signals reach this thread, which then waits for the others to save their results."""
        with ThreadPoolExecutor(max(len(works), 1)) as pool:
            try:
                futures = [pool.submit(work) for work in works]
                for future in as_completed(futures):
                    future.result()
            except BaseException as stop:
                if isinstance(stop, KeyboardInterrupt):
                    say("Cancelled: stopping the tests and keeping what has finished.")
                self.cancellation.requested.set()
                raise

    def _refuse(self, backend: Backend, error: CannotRunError) -> None:
        say(f"oddout: {backend.name} cannot run. {error}")
        self._record_not_run(backend, f"{error.cause} {error.remedy}")

    def _record_cancelled(self) -> None:
        for backend in self.asked:
            if backend.name not in {*self.failures, *self._refused}:
                self._record_not_run(
                    backend, "The run was cancelled before it started. Run it again."
                )

    def _record_not_run(self, backend: Backend, problem: str) -> None:
        self._refused.add(backend.name)
        record = new_record(self.request, self.checkout, backend)
        record = replace(record, finished=now(), problems=[problem])
        self.folders.append(results.record_not_run(self.request.out, record))


def _queues(runners: list[Runner]) -> list[list[Runner]]:
    """Backends that share hardware take turns in one queue. The queues run at the same time."""
    queues: list[list[Runner]] = []
    for runner in runners:
        sharing = [q for q in queues if any(_hardware(runner) & _hardware(other) for other in q)]
        queues = [queue for queue in queues if queue not in sharing]
        queues.append([*itertools.chain(*sharing), runner])
    return queues


def _hardware(runner: Runner) -> set[str]:
    if not runner.uses_this_machine:
        return set()
    return {f"{runner.platform.name} {gpu.id}" for gpu in runner.gpus} or {"cpu"}

"""The running workers: starts them, times them, and turns what they send into transitions."""

import contextlib
import dataclasses
import functools
import itertools
import json
import marshal
import queue
import shutil
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import pytest

from oddout.compat import execnet_internals, xdist_internals
from oddout.core.errors import CannotRunError, UsageError
from oddout.formats.folder import Property
from oddout.formats.job import Job
from oddout.formats.journal import Attempt
from oddout.harness import attempt, variables
from oddout.harness.device_warnings import device_warning
from oddout.harness.plan import CollectedTest
from oddout.harness.pool.fork_client import START_TIMEOUT, ForkServers
from oddout.harness.pool.worker_handle import EXIT_GRACE, WorkerHandle
from oddout.harness.worker.plugin import EARLIER, exit_timeout, import_timeout
from oddout.harness.worker_settings import STALE, WorkerSettings

# began: `worker.current` is running. finished: it is now `worker.last`. gone: if `worker.current`
# is still set, that is what killed the worker, and it has been marked as failed.
Transition = Literal["collected", "ready", "began", "finished", "gone"]
Listener = Callable[[WorkerHandle, str, dict[str, Any]], None]
_SECONDS_BETWEEN_TRIMS = 0.1
_FORK_SERVER, _NOBODY = -1, -2  # senders of events, besides the workers' numbers


class WorkerPool:
    """The caller starts workers, and then calls `wait` to learn what each does next."""

    def __init__(
        self, config: pytest.Config, job: Job, fork_servers: ForkServers, scratch: Path, limit: int
    ):
        self._config, self._job, self._scratch = config, job, scratch
        self.fork_servers = fork_servers
        self.limit = limit  # workers at a time; lowered when memory runs out
        self._xdist = xdist_internals.node_manager(config, limit)
        self._events: queue.SimpleQueue[tuple[float, int, Any]] = queue.SimpleQueue()
        self._numbers = itertools.count()
        self._trimmed = 0.0
        self.workers: dict[int, WorkerHandle] = {}
        self.listener: Listener | None = None  # hears everything that workers send
        config.hook.pytest_xdist_setupnodes(config=config, specs=self._xdist.specs)

    def start(
        self, settings: WorkerSettings, count: int = 1, *, all_gpus: bool = False
    ) -> list[WorkerHandle]:
        server = self.fork_servers.ready(
            lambda number, code: self._post(number, ("exited", {"code": code})),
            lambda: self._post(_FORK_SERVER, None),
        )
        started = []
        for number in itertools.islice(self._numbers, count):
            gpus = self._job.gpu_ids if all_gpus else self._least_used_gpu()
            environ = variables.for_child(self._job.platform, gpus, settings.environ)
            own = dataclasses.replace(settings, environ=environ)
            on_event = functools.partial(self._post, number)
            worker = WorkerHandle(self._xdist, server, self._scratch / str(number), own, on_event)
            worker.gpus = gpus
            self.workers[number] = worker
            started.append(worker)
        for worker in started:  # after all the forks, so that they wake up side by side
            worker.node.workerinput["oddout_dist"] = self._config.getoption("dist")
            self._config.hook.pytest_xdist_newgateway(gateway=worker.node.gateway)
            try:
                worker.node.setup()
            except (OSError, EOFError):
                self._post(worker.number, None)
        return started

    def wait(self, seconds: float = 0.1) -> tuple[Transition, WorkerHandle] | None:
        try:
            now, number, event = self._events.get(timeout=seconds)
        except queue.Empty:
            now, number, event = time.monotonic(), _NOBODY, None
        if now - self._trimmed > _SECONDS_BETWEEN_TRIMS:
            self._trimmed = now
            for each in self.workers.values():
                if now - each.since > _SECONDS_BETWEEN_TRIMS:
                    each.free_output()
        if number == _FORK_SERVER:
            raise CannotRunError(
                "The process that starts workers was killed, as happens when memory runs out.",
                "Run again with --resume and fewer --workers.",
            )
        worker = self.workers.get(number)
        if worker and (transition := self._handle(worker, event, now)):
            return transition, worker
        # By the clock of the events, so that a busy controller never times out a finished test.
        for worker in self.workers.values():
            if now > worker.deadline and self._overdue(worker, now):
                return self._remove(worker), worker
        return None

    def stop_all(self) -> list[WorkerHandle]:
        """End all workers. Returns those that ran tests, which may first finish their session."""
        finishing = []
        for worker in self.workers.values():
            if worker.last and not worker.current and not worker.unstarted:
                worker.shutdown()
                finishing.append(worker)
            else:
                worker.kill()
        while self.workers:
            self.wait()
        return finishing

    def _handle(self, worker: WorkerHandle, event: Any, now: float) -> Transition | None:
        name, content = event if isinstance(event, tuple) else ("disconnected", {})
        transition = self._apply(worker, name, content, now)
        if self.listener:
            self.listener(worker, name, content)
        if name in ("disconnected", "exited"):
            if not worker.connected and worker.exit_code is not None:
                return self._remove(worker)
            if name == "exited" or worker.allowed_statuses is None:
                worker.deadline = now + EXIT_GRACE
        return transition

    def _apply(
        self, worker: WorkerHandle, name: str, content: dict[str, Any], now: float
    ) -> Transition | None:
        hook, timeout = self._config.hook, worker.settings.timeout
        worker.output_size = content.pop("output_size", worker.output_size)
        if name in ("testreport", "collectreport"):
            data = content["data"]
            content["report"] = hook.pytest_report_from_serializable(config=self._config, data=data)
        match name:
            case "workerready":
                worker.node.workerinfo = content["workerinfo"] | {"id": worker.node.gateway.id}
                hook.pytest_testnodeready(node=worker.node)
            case "importing":
                worker.current = Attempt(content["nodeid"], content["address"], phase="collect")
                worker.set_timeout(import_timeout(timeout), now)
            case "imported":
                worker.current = None
                worker.set_timeout(max(START_TIMEOUT, timeout), now)
            case "collectreport":
                report = content["report"]
                module = Attempt(getattr(report, "oddout_nodeid", report.nodeid), report.nodeid)
                attempt.add_report(module, report)
                worker.modules.append((module, report))
            case "refused":
                raise UsageError(content["reason"], "Leave those tests out, with -m or -k.")
            case "collected":
                worker.collected([CollectedTest(*test) for test in content["tests"]])
                return "collected"
            case "device_checked" if not worker.killed:
                worker.device_facts = content["device_facts"]
                content["output"] = worker.new_output()
                worker.set_timeout(START_TIMEOUT, now)
                if worker.ready:
                    return "ready"
                worker.kill()
            case "testing":
                worker.begin_test(content["properties"], now)
                worker.parameter_secrets = content["secrets"]
                return "began"
            case "testreport" if worker.current:
                attempt.add_report(worker.current, content["report"])
                worker.reported |= attempt.settles_outcome(content["report"])
                for _, text in content["report"].sections:
                    _note_device_warning(worker.current, text)
            case "device_lost" if worker.current:
                worker.retiring = True
                if worker.current.failed:
                    attempt.note_lost_device(worker.current, content["fault"])
            case "runtest_protocol_complete":
                assert worker.current
                content["output"] = worker.new_output()
                _note_device_warning(worker.current, content["output"])
                if worker.reported:
                    worker.finished.append(worker.current)
                worker.last, worker.current = worker.current, None
                worker.set_timeout(EXIT_GRACE if worker.retiring else max(timeout, 60), now)
                return "finished"
            case "finishing":
                worker.allowed_statuses, worker.stop_request = content["statuses"], content["stop"]
                worker.set_timeout(EXIT_GRACE if worker.retiring else exit_timeout(timeout), now)
            case "interrupted":
                worker.reason = content["reason"]
            case "workerfinished":
                worker.output = worker.node.workeroutput = content["workeroutput"]
            case "disconnected":
                worker.connected = False
                if not worker.reason and hasattr(worker.node, "channel"):
                    worker.reason = execnet_internals.remote_traceback(worker.node.channel)
                worker.stop_sending()
            case "exited":
                worker.exit_code = content["code"]
        return None

    def _overdue(self, worker: WorkerHandle, now: float) -> bool:
        """Kill a worker that is past its deadline. True if it is time to stop waiting for it."""
        if worker.killed or worker.exit_code is not None:
            return True  # not even SIGKILL ends a process inside a stuck driver call
        if worker.connected or worker.allowed_statuses:
            worker.timed_out = worker.allowed
        worker.kill()
        return False

    def _remove(self, worker: WorkerHandle) -> Transition:
        del self.workers[worker.number]
        kind, message, words = worker.death()
        worker.cause = f"{message}\n{words}".strip()
        with contextlib.suppress(FileNotFoundError):
            imported_with = json.loads((worker.folder / STALE).read_text())
            worker.stale = self.fork_servers.replace(worker.server, imported_with)
        if result := worker.current:
            result.seconds = round(min(time.monotonic() - worker.since, worker.allowed), 4)
            result.phase = result.phase or "call"
            attempt.fail(result, kind, message, worker.cause)
        if hasattr(worker.node, "workerinfo"):
            error = None if worker.output else message
            self._config.hook.pytest_testnodedown(node=worker.node, error=error)
        worker.close()
        shutil.rmtree(worker.folder, ignore_errors=True)
        return "gone"

    def _least_used_gpu(self) -> list[str]:
        used = Counter(gpu for worker in self.workers.values() for gpu in worker.gpus)
        return sorted(self._job.gpu_ids, key=used.__getitem__)[:1]

    def _post(self, number: int, event: Any) -> None:
        earlier = event[1].pop(EARLIER, ()) if isinstance(event, tuple) else ()
        for each in (*map(marshal.loads, earlier), event):
            self._events.put((time.monotonic(), number, each))


def _note_device_warning(result: Attempt, output: str) -> None:
    warning = device_warning(output)
    if warning and Property.DEVICE_WARNING not in dict(result.properties):
        result.properties.append((Property.DEVICE_WARNING, warning))

"""One pod's turn at a shard: send the project, start the harness, follow it, fetch the results."""

import contextlib
import json
import tarfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import IO, Any, TypeVar

from oddout.core import pod_main
from oddout.core.errors import CannotRunError
from oddout.core.platforms.base import Gpu
from oddout.formats import folder
from oddout.run.runners import payload
from oddout.run.runners.harness_run import HarnessRun
from oddout.run.runners.kubernetes.cache import CarriedCache
from oddout.run.runners.kubernetes.cluster import Cluster
from oddout.run.runners.kubernetes.manifests import POD_MAIN
from oddout.run.runners.kubernetes.remote import ConnectionLostError, run_in_pod, send
from oddout.run.runners.kubernetes.settings import TABLE, ClusterSettings
from oddout.run.runners.sandbox import as_stream

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class JobContext:
    """What the pods of one Job have in common."""

    cluster: Cluster
    settings: ClusterSettings
    project: IO[bytes]  # packed once, so that an edit during the run reaches no shard
    # The files that start the harness, once the pod's GPUs are known.
    launch: Callable[[HarnessRun], payload.Entries]
    cache: CarriedCache
    network: bool = False


class _PodGoneError(Exception):
    pass


class PodSession(threading.Thread):
    """Runs a shard in one pod. Unless it ends as `final`, the shard's next pod resumes it."""

    def __init__(self, context: JobContext, run: HarnessRun, pod: str) -> None:
        super().__init__(daemon=True)  # a dead connection must not hold up a cancellation
        self.pod = pod
        self.final = False
        self.error: BaseException | None = None
        self.pod_is_ending = threading.Event()  # so a lost connection is not tried again
        self.abandoned = threading.Event()  # so nothing more is written to the run's folder
        self._context = context
        self._run = run
        self._offset = 0
        self._last_contact = time.monotonic()

    def run(self) -> None:
        try:
            self._run_shard()
        except _PodGoneError:
            pass
        except CannotRunError as error:
            self._run.problems.append(f"{error.cause} {error.remedy}")
            self.final = True
        except BaseException as error:
            self.error = error

    def _run_shard(self) -> None:
        run = self._run
        (run.folder / folder.JUNIT).unlink(missing_ok=True)  # an earlier pod's, so incomplete
        self._with_retries(lambda: send(self._context.cluster, self.pod, self._context.project))
        run.gpus = self._with_retries(self._find_gpus)
        if self.pod_is_ending.is_set():
            return
        # Going on from the journal, not starting again, keeps a failure that might not recur.
        if (run.folder / folder.JOURNAL).exists():
            run.job = replace(run.job, resume=True)
            self._send(payload.resume_entries(run.folder))
        self._send({**self._context.launch(run), pod_main.STARTED: ""})
        ending = self._with_retries(self._follow)
        self._with_retries(self._fetch)
        self.final = not ending["stopped"]
        if self.final and ending["status"] < 0:
            run.problems.append(
                f"The harness in pod {self.pod} was killed by signal {-ending['status']}. "
                f"Raise `memory` in {TABLE} if it ran out, and run the rest with --resume."
            )
        if self.final and self._context.cache.limit:
            self._fetch_cache()
        release(self._context, self.pod)

    def _with_retries(self, step: Callable[[], _Result]) -> _Result:
        """Proxies and restarts of the API server cut long connections; the pod goes on."""
        while True:
            try:
                result = step()
            except ConnectionLostError as error:
                if self.pod_is_ending.wait(1):
                    raise _PodGoneError from None
                if time.monotonic() - self._last_contact > self._context.settings.abandon_after:
                    raise CannotRunError(
                        f"Pod {self.pod} cannot be reached: {error}.",
                        "Check that `kubectl exec` works there; then run the rest with --resume.",
                    ) from None
            else:
                self._last_contact = time.monotonic()
                return result

    def _send(self, entries: payload.Entries) -> None:
        self._with_retries(lambda: _send_files(self._context, self.pod, entries))

    def _find_gpus(self) -> list[Gpu]:
        command = [*POD_MAIN, "find-gpus", self._run.job.platform]
        with run_in_pod(self._context.cluster, self.pod, command) as program:
            answer = _parsed(b"".join(program.output()))
        if "error" in answer:
            resource = self._context.settings.gpu_resource
            raise CannotRunError(
                f"In pod {self.pod} on node {self._run.host}: {answer['error']}",
                f"Add that file's group to `device-groups` in {TABLE}."
                if answer["gpus"]
                else f"Check the device plugin that offers {resource} there, and whether the "
                f"cluster needs a `runtime-class` in {TABLE}.",
            )
        return [Gpu(**gpu) for gpu in answer["gpus"]]

    def _follow(self) -> dict[str, Any]:
        command = [*POD_MAIN, "follow", payload.ROOT, str(self._offset)]
        with run_in_pod(self._context.cluster, self.pod, command) as program:
            try:
                self._run.follow(self._lines(program.output()), mirror=True)
            finally:
                self._last_contact = max(self._last_contact, program.last_heard)
        ending = _parsed(program.errors)
        if self._offset < ending["size"]:
            raise ConnectionLostError("the end of the output is missing")
        return ending

    def _lines(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """After a lost connection, the line that was cut is read again from its start."""
        for line in as_stream(self._until_abandoned(chunks)):
            yield line
            self._offset += len(line)

    def _fetch(self) -> None:
        with run_in_pod(
            self._context.cluster, self.pod, [*POD_MAIN, "pack", payload.OUT]
        ) as program:
            try:
                archive = as_stream(self._until_abandoned(program.output()))
                payload.unpack_results(archive, self._run.folder)
            except tarfile.TarError as error:
                raise CannotRunError(
                    f"The log and evidence could not be fetched: {error}.", "Run fewer tests."
                ) from None

    def _fetch_cache(self) -> None:
        """Tried once. Whatever does not arrive is compiled again next time."""
        command = [*POD_MAIN, "pack-cache", payload.ROOT]
        with (
            contextlib.suppress(ConnectionLostError, CannotRunError, tarfile.TarError),
            run_in_pod(self._context.cluster, self.pod, command) as program,
        ):
            self._context.cache.take(as_stream(self._until_abandoned(program.output())))

    def _until_abandoned(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            if self.abandoned.is_set():
                raise _PodGoneError
            yield chunk


def release(context: JobContext, pod: str) -> None:
    """Let the pod end, and free its GPU."""
    with contextlib.suppress(ConnectionLostError, CannotRunError):  # it ends before it can answer
        _send_files(context, pod, {pod_main.RELEASED: ""})


def _send_files(context: JobContext, pod: str, entries: payload.Entries) -> None:
    with payload.packed(entries, (context.settings.user, context.settings.user)) as archive:
        send(context.cluster, pod, archive)


def _parsed(answer: bytes) -> dict[str, Any]:
    try:
        return dict(json.loads(answer.strip().rpartition(b"\n")[2]))
    except ValueError:
        raise ConnectionLostError("its answer was cut short") from None

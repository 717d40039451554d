"""Creates a Job, waits for its shards, and deletes it whatever happens."""

import time
from collections.abc import Sequence

from oddout.run.cancellation import Cancellation
from oddout.run.progress import Task
from oddout.run.runners.base import SECONDS_TO_STOP
from oddout.run.runners.harness_run import HarnessRun
from oddout.run.runners.kubernetes import pod_states
from oddout.run.runners.kubernetes.cluster import ClusterError
from oddout.run.runners.kubernetes.manifests import Manifest, network_policy
from oddout.run.runners.kubernetes.pod_session import JobContext
from oddout.run.runners.kubernetes.settings import TABLE
from oddout.run.runners.kubernetes.shard import ShardMonitor

_RESUME = "Run the rest with --resume."
_SECONDS_TO_DELETE = 3


class JobMonitor:
    """Polls one Job, hands each shard its pods, and moves the Job's deadline on."""

    def __init__(
        self, context: JobContext, manifest: Manifest, runs: Sequence[HarnessRun], task: Task
    ) -> None:
        self._context = context
        self._cluster = context.cluster
        self._manifest = manifest
        self._name: str = manifest["metadata"]["name"]
        self._shards = [ShardMonitor(context, run) for run in runs]
        self._task = task
        # Not the monotonic clock, which stops while a laptop sleeps and the cluster does not.
        self._started = self._renewed = self._answered = time.time()

    def run(self, cancellation: Cancellation) -> None:
        # Listing pods costs the API server in proportion to their number.
        interval = max(0.5, len(self._shards) / 32)
        try:
            self._create()
            while not all(shard.over for shard in self._shards):
                if cancellation.requested.wait(interval):
                    break
                self._poll()
        finally:
            self._delete()
            self._await_results()

    def _create(self) -> None:
        job = self._cluster.create_job(self._manifest)
        self._task.status(f"created Job {self._name} in namespace {self._cluster.namespace}")
        may_connect = self._context.network
        created = self._cluster.create_network_policy(network_policy(job, may_connect))
        if not (created or may_connect):
            self._task.status("this login may not create a NetworkPolicy, so tests have a network")

    def _poll(self) -> None:
        try:
            self._observe(self._cluster.job(self._name))
        except ClusterError as error:
            if time.time() - self._answered > self._context.settings.abandon_after:
                self._give_up(error.cause, f"{error.remedy} {_RESUME}")
        else:
            self._answered = time.time()

    def _observe(self, job: Manifest | None) -> None:
        if job is None or "deletionTimestamp" in job["metadata"]:
            self._give_up(f"Job {self._name} was deleted while it ran.", _RESUME)
            return
        if pod_states.failure_of(job) == "DeadlineExceeded":
            self._give_up(
                f"The cluster ended Job {self._name}, not having heard from oddout for "
                f"{self._context.settings.abandon_after} s.",
                f"Raise `abandon-after` in {TABLE}. {_RESUME}",
            )
            return
        self._renew()
        pods: list[list[Manifest]] = [[] for _ in self._shards]
        for pod in self._cluster.pods(self._name):
            pods[pod_states.shard_index(pod)].append(pod)
        podless = any(
            not shard.over and all(map(pod_states.is_ending, own))
            for shard, own in zip(self._shards, pods, strict=True)
        )
        warnings = self._cluster.warnings(self._name) if podless else []
        without_pod = pod_states.delay_without_pod(job, warnings)
        exhausted = pod_states.failed_indexes(job)
        for index, shard in enumerate(self._shards):
            shard.observe(pods[index], index in exhausted, without_pod)

    def _renew(self) -> None:
        lease, now = self._context.settings.abandon_after, time.time()
        if now - self._renewed > lease / 10:
            self._cluster.set_deadline(self._name, round(now - self._started) + lease)
            self._renewed = now

    def _give_up(self, cause: str, remedy: str) -> None:
        for shard in self._shards:
            shard.give_up(cause, remedy)

    def _delete(self) -> None:
        try:
            self._cluster.delete_job(self._name, _SECONDS_TO_DELETE)
        except ClusterError as error:
            self._task.status(
                f"Job {self._name} was not deleted, and will end by itself within "
                f"{self._context.settings.abandon_after} s. {error.cause}"
            )

    def _await_results(self) -> None:
        """Deleting the Job stops each harness; its pod then waits for the results to be fetched."""
        deadline = time.monotonic() + SECONDS_TO_STOP + 1.5
        sessions = [shard.session for shard in self._shards if shard.session]
        for session in sessions:
            session.pod_is_ending.set()
        for session in sessions:
            session.join(max(deadline - time.monotonic(), 0))
            session.abandoned.set()
        for shard in self._shards:
            shard.await_releases(deadline)

"""One shard, across the pods that the Job makes for it."""

import threading
import time

from oddout.run.progress import Task
from oddout.run.runners.harness_run import HarnessRun
from oddout.run.runners.kubernetes import pod_states
from oddout.run.runners.kubernetes.manifests import REPLACEMENTS, Manifest
from oddout.run.runners.kubernetes.pod_session import JobContext, PodSession, release
from oddout.run.runners.kubernetes.pod_states import Delay

_SECONDS_STUCK = 20.0  # long enough for the cluster to try once more
_SECONDS_BEFORE_SAYING = 3.0


class ShardMonitor:
    """Starts a session in each new pod of one shard, and gives up when none can start."""

    # When this oddout last had a pod on a node. Shards and backends that wait for each other's
    # room are making progress, however long that takes.
    _last_busy = 0.0

    def __init__(self, context: JobContext, run: HarnessRun) -> None:
        self.run = run
        self.over = False
        self.session: PodSession | None = None
        self._context = context
        self._used_pods: set[str] = set()
        self._losses: dict[str, str] = {}  # by pod
        self._releases: dict[str, threading.Thread] = {}
        self._delayed_since: dict[str, float] = {}  # by kind
        self._said: set[str] = set()

    def observe(self, pods: list[Manifest], exhausted: bool, without_pod: Delay) -> None:
        """Take the next step, given the shard's pods, and whether the Job has given it up."""
        staying = {pod["metadata"]["name"]: pod for pod in pods if not pod_states.is_ending(pod)}
        self._note_losses(pods)
        if self._has_session(staying):
            ShardMonitor._last_busy = time.monotonic()
            return
        if self.over:
            for pod in filter(pod_states.is_running, pods):  # it holds a GPU for nothing
                self._release(pod["metadata"]["name"])
            return
        fresh = [pod for name, pod in staying.items() if name not in self._used_pods]
        if exhausted:
            last = next(reversed(self._losses.values()), "it was deleted")
            self.give_up(
                f"Its pod was lost {REPLACEMENTS + 1} times; the last time: {last}.",
                "Run the rest with --resume.",
            )
        elif fresh and pod_states.is_running(fresh[0]):
            self._start_session(fresh[0])
        else:
            self._wait(pod_states.delay_of(fresh[0]) if fresh else without_pod, fresh)

    def give_up(self, cause: str, remedy: str) -> None:
        if not (self.over or (self.session and self.session.final)):
            self.run.problems.append(f"{cause} {remedy}")
        self.over = True

    def await_releases(self, deadline: float) -> None:
        """A thread that is still inside OpenSSL can crash Python as it exits."""
        for thread in self._releases.values():
            thread.join(max(deadline - time.monotonic(), 0))

    def _has_session(self, staying: dict[str, Manifest]) -> bool:
        session = self.session
        if not session:
            return False
        if session.pod not in staying:
            session.pod_is_ending.set()
        if session.is_alive():
            return True
        if session.error:
            raise session.error
        self.over |= session.final
        self.session = None
        if not self.over:
            self._say_lost(session.pod, self._losses.get(session.pod, "it was deleted"))
        return False

    def _note_losses(self, pods: list[Manifest]) -> None:
        for pod in sorted(pods, key=lambda pod: pod["metadata"]["creationTimestamp"]):
            name = pod["metadata"]["name"]
            if pod_states.is_ending(pod):
                if not (self.over or name in self._losses or name in self._used_pods):
                    self._say_lost(name, pod_states.loss_of(pod))
                self._losses[name] = pod_states.loss_of(pod)

    def _say_lost(self, pod: str, why: str) -> None:
        self.run.task.status(f"lost pod {pod}: {why}. Another will run what is left.")

    def _release(self, pod: str) -> None:
        if pod not in self._releases or not self._releases[pod].is_alive():
            self._releases[pod] = threading.Thread(
                target=release, args=(self._context, pod), daemon=True
            )
            self._releases[pod].start()

    def _start_session(self, pod: Manifest) -> None:
        name, self.run.host = pod["metadata"]["name"], pod["spec"]["nodeName"]
        self.run.task.status(f"pod {name} is on node {self.run.host}")
        self._used_pods.add(name)
        self._delayed_since.clear()
        self.session = PodSession(self._context, self.run, name)
        self.session.start()
        ShardMonitor._last_busy = time.monotonic()

    def _wait(self, delay: Delay, pods: list[Manifest]) -> None:
        settings, now = self._context.settings, time.monotonic()
        since = self._delayed_since.setdefault(delay.kind, now)
        if now - since > _SECONDS_BEFORE_SAYING and delay.cause not in self._said:
            self._said.add(delay.cause)
            self.run.task.status(f"waiting. {delay.cause}")
        if delay.kind == "queued":
            since = max(since, ShardMonitor._last_busy)
        else:
            ShardMonitor._last_busy = time.monotonic()
        limit = {
            "queued": settings.schedule_timeout,
            "starting": settings.start_timeout,
            "stuck": min(settings.start_timeout, _SECONDS_STUCK),
        }[delay.kind]
        if now - since > limit:
            # Why a pod's sandbox or volumes cannot be made is only in its events.
            starting = [pod["metadata"]["name"] for pod in pods if delay.kind == "starting"]
            warnings = [text for name in starting for text in self._context.cluster.warnings(name)]
            more = f" Its last warning: {warnings[-1]}" if warnings else ""
            self.give_up(f"Gave up after {limit:g} s. {delay.cause}{more}", delay.remedy)


class ShardTask(Task):
    """A shard's part in its backend's progress."""

    def __init__(self, whole: Task, label: str, counts: dict[str, tuple[int, int, int]]) -> None:
        super().__init__(whole.name)
        self._whole, self._label, self._counts = whole, label, counts
        counts[label] = (0, 0, 0)

    def status(self, text: str) -> None:
        self._whole.status(f"{self._label}: {text}")

    def count(self, done: int, total: int, failed: int) -> None:
        self._counts[self._label] = (done, total, failed)
        self._whole.count(*map(sum, zip(*self._counts.values(), strict=True)))

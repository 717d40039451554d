"""The Kubernetes runner: checks the cluster, publishes the image, and describes the work."""

import contextlib
import json
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from kubernetes.utils import parse_quantity

from oddout.core.errors import CannotRunError, NoGpuError, UsageError
from oddout.core.platforms.base import Gpu, Machine
from oddout.core.platforms.selection import Selection, first_toolkit, select
from oddout.core.pod_main import CACHE, LAUNCH
from oddout.core.test_ids import listed
from oddout.run.access import data_mounts
from oddout.run.cancellation import Cancellation
from oddout.run.config import Backend, Config
from oddout.run.progress import Task
from oddout.run.project.checkout import Checkout
from oddout.run.runners import payload
from oddout.run.runners.base import HARNESS, SECONDS_TO_STOP
from oddout.run.runners.harness_run import HarnessRun
from oddout.run.runners.image import PYTHON, ImageRunner
from oddout.run.runners.kubernetes.cache import MAIN_CACHE, CarriedCache
from oddout.run.runners.kubernetes.cluster import Cluster
from oddout.run.runners.kubernetes.job_monitor import JobMonitor
from oddout.run.runners.kubernetes.manifests import Manifest, PushedImage, job_manifest, job_name
from oddout.run.runners.kubernetes.pod_session import JobContext
from oddout.run.runners.kubernetes.registry import publish_image
from oddout.run.runners.kubernetes.settings import TABLE, read_settings
from oddout.run.runners.kubernetes.shard import ShardTask


class KubernetesRunner(ImageRunner):
    """Builds the image on this machine, and runs each shard in a pod."""

    name = "kubernetes"
    uses_this_machine = False

    def __init__(self, config: Config, backend: Backend, machine: Machine) -> None:
        super().__init__(config, backend, machine)
        self.settings = read_settings(config, backend)

    @cached_property
    def cluster(self) -> Cluster:
        return Cluster(self.settings)

    def find_gpus(self) -> None:
        """Which GPUs a pod gets is only known inside it. All else is checked before a build."""
        self.cluster.check_permissions()
        trial = self._manifest(PushedImage(self.settings.registry, "amd64"), self.shards())
        self.cluster.create_job(trial, dry_run=True)
        nodes = self._suitable_nodes()
        if nodes == [] and not self.settings.scales_from_zero:
            settings = self.settings
            wanted = [f"{settings.gpus} {settings.gpu_resource}"] if settings.gpu_resource else []
            wanted += [f"the label {key}={value}" for key, value in settings.node_selector.items()]
            kind = f"node with {' and '.join(wanted)}" if wanted else "node"
            raise (NoGpuError if settings.gpu_resource else CannotRunError)(
                f"The cluster has no {kind}.",
                f"Check the GPU's device plugin and `node-selector` in {TABLE}; if nodes are "
                "added on demand, set scales-from-zero = true.",
            )
        self.choose_toolkit(nodes or [])

    def choose_toolkit(self, nodes: list[Manifest]) -> None:
        """One that runs on every node that a pod may get, as far as their labels tell."""
        wanted = replace(self.wanted(), devices=())
        gpus = []
        for node in nodes:
            gpu = self.platform.labelled_gpu(node["metadata"].get("labels", {}))
            if gpu:
                gpus += self._select_on(node["metadata"]["name"], [gpu])
        toolkit, notes = first_toolkit(self.platform, gpus, wanted)
        self.use_selection(Selection([], toolkit, notes))

    def _select_on(self, node: str, gpus: list[Gpu]) -> list[Gpu]:
        # `devices` does not apply in a cluster, so a backend's own JAX is left to the harness.
        wanted = replace(self.wanted(), devices=(), installed=True)
        try:
            return select(self.platform, gpus, wanted).gpus
        except CannotRunError as error:
            raise CannotRunError(
                f"On node {node}: {error.cause}",
                f"{error.remedy} `node-selector` in {TABLE} can keep pods off that node.",
            ) from None

    def examine(self) -> list[str]:
        cluster, nodes = self.cluster, self._suitable_nodes()
        suitable = "this login may not list them"
        if nodes is not None:
            names = [node["metadata"]["name"] for node in nodes]
            suitable = f"{len(nodes)} suitable ({listed(names, conjunction='', most=6)})"
        in_pod = ["Whether JAX supports a pod's GPU is checked in that pod, before its first test."]
        return [
            *super().examine(),
            f"cluster: {cluster.address}, {cluster.version()}, namespace {cluster.namespace}",
            f"nodes: {suitable}",
            f"images: built by {self.engine.version}, pushed to {self.settings.registry}",
            *(in_pod if self.platform.kubernetes_resource else []),
        ]

    def prepare(self, task: Task) -> None:
        super().prepare(task)
        self.image = publish_image(self.engine, self.environment, self.settings, task)

    def shards(self) -> int:
        return self.backend.shards

    def execute(
        self, runs: Sequence[HarnessRun], checkout: Checkout, cancellation: Cancellation
    ) -> None:
        task = runs[0].task
        if runs[0].interactive:
            raise CannotRunError(
                "A pod has no terminal for the debugger.", "Use --runner container on its node."
            )
        if len(runs) > 1:
            counts: dict[str, tuple[int, int, int]] = {}
            for at, run in enumerate(runs, 1):
                run.task = ShardTask(task, f"shard {at}/{len(runs)}", counts)
        cache = CarriedCache(self.config.root, self.backend.name, self.settings.cache_megabytes)
        entries = payload.project_entries(self.config, checkout, self.built)
        with contextlib.ExitStack() as stack:
            with cache.lock:
                user = self.settings.user
                project = stack.enter_context(
                    payload.packed(entries | cache.entries(), (user, user))
                )
            context = JobContext(
                self.cluster, self.settings, project, self._launch, cache, self.config.network
            )
            manifest = self._manifest(self.image, len(runs))
            if not cancellation.requested.is_set():
                JobMonitor(context, manifest, runs, task).run(cancellation)

    def _manifest(self, image: PushedImage, shards: int) -> Manifest:
        name = job_name(self.backend.name)
        return job_manifest(name, self.settings, image, shards, self._claims())

    def _claims(self) -> dict[str, str]:
        """A pod is on another machine, so its data must be in the cluster."""
        claims = {os.path.normpath(name): claim for name, claim in self.settings.claims.items()}
        mounts = data_mounts(self.config)
        if lacking := [mount.name for mount in mounts if mount.name not in claims]:
            raise UsageError(
                f"A pod cannot mount {lacking[0]} from this machine.",
                f'Name a PersistentVolumeClaim in {TABLE}: claims = {{ "{lacking[0]}" = "NAME" }}.',
            )
        return {mount.target: claims[mount.name] for mount in mounts}

    def _suitable_nodes(self) -> list[Manifest] | None:
        resource = self.settings.gpu_resource
        nodes = self.cluster.nodes(self.settings.node_selector)
        if nodes is None or not resource:
            return nodes
        return [node for node in nodes if _offered(node, resource) >= self.settings.gpus]

    def _launch(self, run: HarnessRun) -> payload.Entries:
        run.gpus = self._select_on(run.host, run.gpus)
        caches = [f"{payload.ROOT}/{name}" for name in (CACHE, MAIN_CACHE)]
        job = payload.contained_job(run.job, self.config, *caches)
        job = self.job_on(job, run.gpus, run.skip_known)
        job = replace(job, cpu_share=1.0)  # the pod's cores are its own
        # In a file, since whoever may list pods can read a manifest's variables.
        env = self.test_env(payload.import_path(self.config, self.built), job.gpu_ids)
        launch = {
            "command": [PYTHON, *HARNESS, payload.JOB],
            "folder": payload.PROJECT,
            "env": payload.LOGIN_ENV | env,
            "seconds_to_stop": SECONDS_TO_STOP,
        }
        return {"job.json": job.to_json(), LAUNCH: json.dumps(launch)}


def _offered(node: Manifest, resource: str) -> int:
    amount = node["status"].get("allocatable", {}).get(resource, 0)
    return int(parse_quantity(amount))  # type: ignore[no-untyped-call]

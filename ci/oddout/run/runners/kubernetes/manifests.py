"""The Job that runs a backend, and the policy that takes its network away."""

import re
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from oddout.core.pod_main import RELEASED, STARTED
from oddout.run.images.engine import OWNED
from oddout.run.runners import payload
from oddout.run.runners.image import PYTHON
from oddout.run.runners.kubernetes.settings import ClusterSettings, Toleration

Manifest = dict[str, Any]

CONTAINER = "tests"
JOB_LABEL = "oddout.name"
POD_MAIN = (PYTHON, "-P", "-m", "oddout.core.pod_main")
REPLACEMENTS = 3  # of one shard's pod
_SECONDS_TO_FETCH = 30  # from a pod that is being evicted
_SECONDS_ON_A_LOST_NODE = 60

# The image holds neither oddout nor the project, so the pod starts by waiting for them.
_WAIT_FOR_FILES = f"""
import os, signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
while not os.path.exists("{payload.ROOT}/{STARTED}"):
    if os.path.exists("{payload.ROOT}/{RELEASED}"):
        sys.exit()
    time.sleep(0.05)
os.execv(sys.argv[1], sys.argv[1:])
"""


@dataclass(frozen=True)
class PushedImage:
    reference: str
    architecture: str


def job_name(backend: str) -> str:
    """Short enough for a pod's host name, which adds the shard's index."""
    stem = re.sub(r"[^a-z0-9]+", "-", backend.lower())[:32].strip("-")
    return f"oddout-{stem}-{uuid.uuid4().hex[:8]}"


def job_manifest(
    name: str,
    settings: ClusterSettings,
    image: PushedImage,
    shards: int,
    claims: Mapping[str, str] | None = None,
) -> Manifest:
    """`claims` says which PersistentVolumeClaim is at which path."""
    labels = {**settings.labels, OWNED: "job", JOB_LABEL: name}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "labels": labels},
        "spec": {
            "completionMode": "Indexed",
            "completions": shards,
            "parallelism": shards,
            # Not a podFailurePolicy: with one, a pod on a dead node would never be replaced.
            "backoffLimitPerIndex": REPLACEMENTS,
            # oddout moves this on while it lives, so the Job of a killed oddout ends by itself.
            "activeDeadlineSeconds": settings.abandon_after,
            "ttlSecondsAfterFinished": min(settings.abandon_after, 60),
            "template": {
                "metadata": {"labels": labels},
                "spec": _pod(settings, image, claims or {}),
            },
        },
    }


def network_policy(job: Manifest, may_connect: bool = False) -> Manifest:
    """No traffic in, and none out unless the tests may connect. It is deleted with the Job."""
    name = job["metadata"]["name"]
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": job["metadata"]["uid"]}
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": name, "ownerReferences": [owner]},
        "spec": {
            "podSelector": {"matchLabels": {JOB_LABEL: name}},
            "policyTypes": ["Ingress"] if may_connect else ["Ingress", "Egress"],
        },
    }


def _pod(settings: ClusterSettings, image: PushedImage, claims: Mapping[str, str]) -> Manifest:
    gpus = {settings.gpu_resource: str(settings.gpus)} if settings.gpu_resource else {}
    # Limits, because the harness takes its number of workers from them.
    resources = {"cpu": str(settings.cpu), "memory": settings.memory, **gpus}
    disks = {"work": payload.ROOT, "tmp": "/tmp", "shm": "/dev/shm"}
    data = {claim: f"data-{at}" for at, claim in enumerate(claims.values())}
    classes = {
        "runtimeClassName": settings.runtime_class,
        "priorityClassName": settings.priority_class,
    }
    container = {
        "name": CONTAINER,
        "image": image.reference,
        "command": [PYTHON, "-c", _WAIT_FOR_FILES, *POD_MAIN, "supervise", payload.ROOT],
        "env": [{"name": "PYTHONPATH", "value": payload.LIBRARY}],
        "resources": {"requests": resources, "limits": resources},
        "volumeMounts": [
            *({"name": name, "mountPath": path} for name, path in disks.items()),
            *({"name": data[c], "mountPath": path, "readOnly": True} for path, c in claims.items()),
        ],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
        },
    }
    return {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": _SECONDS_TO_FETCH,
        "nodeSelector": {"kubernetes.io/arch": image.architecture, **settings.node_selector},
        "tolerations": msgspec.to_builtins(_tolerations(settings)),
        "imagePullSecrets": [{"name": name} for name in settings.image_pull_secrets],
        **{key: name for key, name in classes.items() if name},
        "securityContext": {
            "runAsUser": settings.user,
            "runAsGroup": settings.user,
            "runAsNonRoot": settings.user != 0,
            "supplementalGroups": list(settings.device_groups),
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [container],
        "volumes": [
            *({"name": n, "emptyDir": {"medium": "Memory"} if n == "shm" else {}} for n in disks),
            *(
                {"name": name, "persistentVolumeClaim": {"claimName": claim, "readOnly": True}}
                for claim, name in data.items()
            ),
        ],
    }


def _tolerations(settings: ClusterSettings) -> list[Toleration]:
    # GPU nodes are commonly tainted with their resource's name, to keep other pods off.
    gpu_taint = Toleration(settings.gpu_resource, "Exists", effect="NoSchedule")
    lost_node = [
        Toleration(
            f"node.kubernetes.io/{state}", "Exists", "", "NoExecute", _SECONDS_ON_A_LOST_NODE
        )
        for state in ("not-ready", "unreachable")
    ]
    return [*settings.tolerations, *([gpu_taint] if settings.gpu_resource else []), *lost_node]

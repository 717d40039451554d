"""What a pod's status means: why it has not started, or why it was lost."""

import re
from dataclasses import dataclass
from typing import Literal

from oddout.run.runners.kubernetes.manifests import CONTAINER, Manifest
from oddout.run.runners.kubernetes.settings import TABLE

_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "RegistryUnavailable")
# What trying again does not cure, unlike a timeout or a rate limit.
_LASTING = re.compile(
    r"not ?found|manifest unknown|unauthori[sz]ed|denied|forbidden|authorization failed"
    r"|no basic auth|x509|response to HTTPS|no such host|connection refused|invalid reference",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Delay:
    """`queued` is for want of room, `starting` may come right, and `stuck` hardly will."""

    kind: Literal["queued", "starting", "stuck"]
    cause: str
    remedy: str


def shard_index(pod: Manifest) -> int:
    return int(pod["metadata"]["annotations"]["batch.kubernetes.io/job-completion-index"])


def is_running(pod: Manifest) -> bool:
    return pod["status"].get("phase") == "Running" and "running" in _state(pod)


def is_ending(pod: Manifest) -> bool:
    """Evicted or ended. A pod that is being evicted still runs for some seconds."""
    ended = pod["status"].get("phase") in ("Failed", "Succeeded") or "terminated" in _state(pod)
    return ended or "deletionTimestamp" in pod["metadata"]


def delay_of(pod: Manifest) -> Delay:
    node = pod["spec"].get("nodeName")
    if not node:
        said = _condition(pod, "PodScheduled").get("message", "the scheduler has not answered")
        said = re.split(" preemption:| no new claims", said)[0]
        return Delay(
            "queued",
            f"No node has room for the pod: {_sentence(said)}",
            f"Check `node-selector`, `tolerations`, `gpus`, `cpu` and `memory` in {TABLE}; "
            "on a busy cluster, raise `schedule-timeout`.",
        )
    waiting = _state(pod).get("waiting", {})
    reason = waiting.get("reason", "")
    said = _sentence(waiting.get("message") or reason)
    if reason in _PULL_FAILURES:
        said = re.sub(r"@sha256:\w+", "", said)  # the runtime repeats it four times
        return Delay(
            "stuck" if _LASTING.search(said) or reason == "InvalidImageName" else "starting",
            f"Node {node} cannot pull the image: {said}",
            f"Check that the nodes reach the registry, and `image-pull-secrets` and "
            f"`registry-in-cluster` in {TABLE}.",
        )
    if reason.startswith(("CreateContainer", "RunContainer", "ErrImage")):
        return Delay("stuck", f"Node {node} cannot start the pod: {said}", f"Check {TABLE}.")
    remedy = f"If its image is still being pulled, raise `start-timeout` in {TABLE}."
    if any("persistentVolumeClaim" in volume for volume in pod["spec"].get("volumes", [])):
        remedy += (
            " A ReadWriteOnce claim attaches to one node at a time: for several shards, make each "
            "of `claims` ReadOnlyMany or ReadWriteMany."
        )
    return Delay("starting", f"The pod is starting on node {node}.", remedy)


def delay_without_pod(job: Manifest, warnings: list[str]) -> Delay:
    longer = f"raise `schedule-timeout` in {TABLE}."
    if job["spec"].get("suspend"):
        return Delay("queued", "The Job is held in a queue.", f"See its queue, or {longer}")
    if not warnings:
        cause = "The Job has yet to make its pod."
        return Delay("queued", cause, "`kubectl get events` may say why.")
    # Each try is under another name, which would make the same refusal look new.
    said = re.sub(r'^.*?pods "[^"]*" is forbidden: ', "", warnings[-1])
    cause = f"The cluster refuses the pod: {_sentence(said)}"
    if "exceeded quota" in said:
        return Delay("queued", cause, f"Ask for less, or {longer}")
    if "PodSecurity" in said:
        remedy = f"Set `device-groups` in {TABLE}, so that the pod need not run as root."
        return Delay("stuck", cause, remedy)
    kind: Literal["queued", "stuck"] = "stuck" if "forbidden" in warnings[-1] else "queued"
    return Delay(kind, cause, f"Check {TABLE} against the namespace's rules.")


def loss_of(pod: Manifest) -> str:
    """Why a pod is ending."""
    ended = _state(pod).get("terminated", {})
    if ended.get("reason") == "OOMKilled":
        return f"it ran out of memory; raise `memory` in {TABLE}"
    said = pod["status"].get("message") or _condition(pod, "DisruptionTarget").get("message")
    if said or "deletionTimestamp" in pod["metadata"]:
        return _sentence(said or "it was deleted").rstrip(".")
    return _sentence(f"it ended with code {ended.get('exitCode')}. {ended.get('message', '')}")[:-1]


def failure_of(job: Manifest) -> str:
    """The cluster's reason for ending the whole Job, if it has."""
    failed = _condition(job, "Failed") or _condition(job, "FailureTarget")
    return str(failed.get("reason", "Failed")) if failed.get("status") == "True" else ""


def failed_indexes(job: Manifest) -> set[int]:
    """The shards that get no more pods, from a list such as "1,3-5"."""
    spans = re.findall(r"(\d+)(?:-(\d+))?", job["status"].get("failedIndexes", ""))
    return {index for first, last in spans for index in range(int(first), int(last or first) + 1)}


def _state(pod: Manifest) -> Manifest:
    statuses = pod["status"].get("containerStatuses", [])
    return next((dict(each["state"]) for each in statuses if each["name"] == CONTAINER), {})


def _condition(subject: Manifest, kind: str) -> Manifest:
    conditions = subject["status"].get("conditions", [])
    return next((dict(each) for each in conditions if each["type"] == kind), {})


def _sentence(text: str) -> str:
    return " ".join(text.split()).rstrip(".,") + "."

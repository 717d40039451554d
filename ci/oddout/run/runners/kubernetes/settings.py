"""`[tool.oddout.kubernetes]`, with a backend's own table laid over it."""

import fnmatch
import re
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from oddout.analysis.toml_files import convert, suggestion
from oddout.core.errors import UsageError
from oddout.core.platforms import platform_named
from oddout.run.config import Backend, Config

TABLE = "[tool.oddout.kubernetes]"
_REGISTRY = re.compile(r"([A-Za-z0-9.-]+(:\d+)?)(/[a-z0-9]+([._-]+[a-z0-9]+)*)*/?")
# Kubernetes would take memory = "16" for bytes, and "512m" for half of one.
_AMOUNTS = {"cpu": re.compile(r"\d*\.?\d+m?"), "memory": re.compile(r"\d*\.?\d+[MGT]i?")}
_UNPRIVILEGED = 65532

_Id = Annotated[int, Meta(ge=0)]


class Toleration(
    Struct, frozen=True, rename="camel", omit_defaults=True, forbid_unknown_fields=True
):
    """Spelled as in a pod's manifest."""

    key: str = ""
    operator: Literal["Equal", "Exists"] = "Equal"
    value: str = ""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""
    toleration_seconds: int | None = None


class ClusterSettings(Struct, frozen=True, rename="kebab", kw_only=True):
    registry: str = ""
    registry_in_cluster: str = ""  # if the nodes know it by another name
    image_pull_secrets: tuple[str, ...] = ()
    context: str = ""
    namespace: str = ""
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()
    labels: dict[str, str] = {}
    runtime_class: str = ""
    priority_class: str = ""
    gpu_resource: str = ""
    gpus: Annotated[int, Meta(ge=1)] = 1
    cpu: str | float = 4
    memory: str = "8Gi"
    user: _Id = _UNPRIVILEGED
    device_groups: tuple[_Id, ...] = ()
    claims: dict[str, str] = {}  # for each of the project's `mounts`, a PersistentVolumeClaim
    cache_megabytes: Annotated[int, Meta(ge=0, le=4000)] = 500
    scales_from_zero: bool = False
    schedule_timeout: Annotated[float, Meta(gt=0)] = 600.0
    start_timeout: Annotated[float, Meta(gt=0)] = 1800.0
    abandon_after: Annotated[int, Meta(ge=10)] = 300


def read_settings(config: Config, backend: Backend) -> ClusterSettings:
    common = dict(config.kubernetes)
    overrides = common.pop("backends", {})
    convert(common, ClusterSettings, TABLE)
    table = common | _own_table(overrides, config, backend)
    platform = platform_named(backend.platform)
    table.setdefault("gpu-resource", platform.kubernetes_resource)
    # Without capabilities, root is no more than the owner of the GPU's device files.
    if platform.devices_need_group and "device-groups" not in table:
        table.setdefault("user", 0)
    settings = convert(table, ClusterSettings, TABLE)
    for key, amount in {"cpu": str(settings.cpu), "memory": settings.memory}.items():
        if not _AMOUNTS[key].fullmatch(amount):
            raise UsageError(
                f"{key} = {amount!r} in {TABLE} is not an amount of {key}.",
                'Write it like cpu = 4 or "500m", and memory = "16Gi" or "512Mi".',
            )
    _check_registry(settings.registry, "registry")
    _check_registry(settings.registry_in_cluster or settings.registry, "registry-in-cluster")
    return settings


def _own_table(overrides: Any, config: Config, backend: Backend) -> dict[str, Any]:
    if not isinstance(overrides, dict):
        raise UsageError(
            f"`backends` in {TABLE} must be a table.",
            f"Write [tool.oddout.kubernetes.backends.{backend.name}].",
        )
    own: dict[str, Any] = {}
    for pattern, table in overrides.items():
        where = f"[tool.oddout.kubernetes.backends.{pattern}]"
        names = [name for name in config.backends if fnmatch.fnmatchcase(name, pattern)]
        if not names:
            raise UsageError(f"{where} names no backend.", suggestion(pattern, config.backends))
        convert(table, ClusterSettings, where)
        own |= table if backend.name in names else {}
    return own


def _check_registry(registry: str, key: str) -> None:
    if not _REGISTRY.fullmatch(registry):
        raise UsageError(
            f"`{key}` in {TABLE} is not the start of an image's name."
            if registry
            else f"{TABLE} names no `registry` for the nodes to pull images from.",
            f'Write it like {key} = "registry.example.com/team": no https://, login or tag.',
        )

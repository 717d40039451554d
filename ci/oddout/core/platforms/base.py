"""The interface behind which each vendor's differences sit."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from oddout.core.errors import CannotRunError

_RUNTIME_THREADS = 16


@dataclass(frozen=True)
class Gpu:
    """One device as JAX sees it: a whole GPU, or a partition of one."""

    index: int  # as the vendor's runtime counts them on this machine
    id: str  # what the vendor's visibility variable takes
    name: str
    architecture: str
    memory: int  # bytes; 0 if the driver does not say
    driver: str
    node: str = ""  # its place: the render node on AMD, `GPU` or `GPU:MIG` numbers on NVIDIA
    simd_units: int = 0  # 0 if the driver does not say
    mode: Literal["shared", "exclusive", "prohibited", "no-mig-device"] = "shared"


@dataclass(frozen=True)
class Toolkit:
    """One build of JAX for a platform. Its lock is docker/requirements/NAME.txt."""

    name: str
    jax_requirements: tuple[str, ...]  # each takes the JAX version
    base_image: str = ""  # if it differs from the platform's
    # The soname by which an installation of the vendor's libraries is recognized as this one's.
    marker_library: str = ""


@dataclass(frozen=True)
class Machine:
    """Where `/sys`, `/dev` and `/etc` are found, and the variables that allot GPUs."""

    root: Path
    environ: Mapping[str, str]
    sees_every_gpu: bool = False  # a container that was given them all, to choose among them

    @classmethod
    def this(cls) -> "Machine":
        return cls(Path("/"), os.environ)

    @property
    def is_container(self) -> bool:
        markers = (self.root / ".dockerenv", self.root / "run/.containerenv")
        return "KUBERNETES_SERVICE_HOST" in self.environ or any(map(Path.exists, markers))


@dataclass(frozen=True)
class EngineTraits:
    """What a container engine can do, as far as GPUs are concerned."""

    podman: bool = False
    takes_device_requests: bool = True  # Podman before 5.4 drops them without a word
    cdi_devices: tuple[str, ...] = ()
    rootless: bool = False
    selinux: bool = False

    @property
    def device_security(self) -> dict[str, Any]:
        """Container options without which SELinux denies it the GPU's device files."""
        return {"security_opt": ["label=disable"]} if self.podman or self.selinux else {}


@dataclass(frozen=True)
class Passthrough:
    """What gives a container its GPUs."""

    options: dict[str, Any] = field(default_factory=dict)  # for runners.sandbox.sandbox
    gpu_ids: tuple[str, ...] = ()  # the GPUs' ids as seen inside it


class Platform(ABC):
    """Everything that oddout knows about one vendor's GPUs and libraries."""

    name: str
    base_image: str
    toolkits: tuple[Toolkit, ...]  # the preferred one first
    uses_gpus: bool = True
    worker_memory: int = 3 << 30  # bytes of the machine's memory that each worker needs
    kubernetes_resource: str = ""
    devices_need_group: bool = False  # its device files open only for root or their group
    # Lines that the vendor's runtime prints when the process or its context is lost.
    fatal_messages: tuple[str, ...] = ()
    # Prefixes of the variables that change what the vendor's libraries do.
    flag_prefixes: tuple[str, ...] = ()
    # Those of them that change results, and so are recorded with a failure's evidence.
    result_variables: tuple[str, ...] = ()
    # Variables without which a machine's GPU does not work, so that a container gets them too.
    forwarded_variables: tuple[str, ...] = ()
    # Defaults for the tests. None may change the code that XLA generates.
    default_variables: tuple[tuple[str, str], ...] = ()
    # Variables that say where a library keeps the kernels that it compiles, and a name for each.
    cache_variables: tuple[tuple[str, str], ...] = ()
    package_prefixes: tuple[str, ...] = ()  # of the Python packages that hold its libraries
    device_files: tuple[str, ...] = ()  # prefixes of the files that its runtime opens
    # What `oddout doctor --report` shows: variables, and files relative to the machine's root.
    runtime_prefixes: tuple[str, ...] = ()
    device_patterns: tuple[str, ...] = ()
    version_files: tuple[str, ...] = ()
    # Steps of a passthrough that edit the image's files, and so may fail on an empty one.
    image_hooks: tuple[str, ...] = ()
    # A shell command that prints the names of an image's libraries, for `match_toolkit`.
    list_libraries_command: str = ""
    workers_per_gpu: int | None = None  # at most; the GPU's memory may allow fewer

    @abstractmethod
    def discover(self, machine: Machine) -> list[Gpu]:
        """The GPUs allotted to this process. Raises CannotRunError if one is needed but absent."""

    def obstacle(self, gpu: Gpu, toolkit: str, env: Mapping[str, str]) -> CannotRunError | None:
        """Why the locked JAX of that toolkit cannot run on the GPU; None if it can."""
        return None

    @abstractmethod
    def passthrough(
        self, gpus: Sequence[Gpu], machine: Machine, engine: EngineTraits
    ) -> Passthrough:
        """How a container gets these GPUs and no others."""

    @abstractmethod
    def visibility_env(self, gpu_ids: Sequence[str]) -> dict[str, str | None]:
        """Variables that confine a process to these GPUs; None means unset."""

    def check_access(self, gpus: Sequence[Gpu], machine: Machine) -> None:  # noqa: B027
        """Raise CannotRunError unless this user can open the GPUs without a container."""

    def check_libraries(self, machine: Machine, toolkit: str, jax: str) -> None:  # noqa: B027
        """Raise CannotRunError if the machine lacks libraries that JAX's wheels do not bring.

        `jax` is a version, or empty for the locked one.
        """

    def get_toolkit(self, name: str) -> Toolkit:
        return next(toolkit for toolkit in self.toolkits if toolkit.name == name)

    def match_toolkit(self, library_names: Collection[str]) -> str | None:
        """Return the first toolkit whose `marker_library` is in `library_names`, or None."""
        matches = (entry.name for entry in self.toolkits if entry.marker_library in library_names)
        return next(matches, None)

    def find_installed_toolkit(self, machine: Machine) -> str | None:
        """Return the toolkit that suits the machine's own libraries, or None if none is known."""
        return None

    def library_folders(self, machine: Machine) -> list[Path]:
        """Where the machine has those libraries."""
        return []

    def labelled_gpu(self, labels: Mapping[str, str]) -> Gpu | None:
        """The GPU of a Kubernetes node, if its labels say enough for `obstacle`."""
        return None

    def allotment(self, machine: Machine) -> dict[str, str]:
        """The variables that say which GPUs this job may use."""
        return {k: v for k, v in machine.environ.items() if k.endswith("_VISIBLE_DEVICES")}

    def every_gpu(self, engine: EngineTraits) -> dict[str, Any]:
        """Container options for finding out which GPUs a remote engine has."""
        return {}

    def start_remedy(self, engine_message: str) -> str | None:
        """What to do when the engine refuses to start a container with this passthrough."""
        return None

    def default_env(self, environ: Mapping[str, str], cores: int) -> dict[str, str]:
        """The variables that start JAX on this platform. The user's values win over defaults."""
        defaults = dict(self.default_variables)
        if self.uses_gpus:
            defaults["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
            # Only here, because on the CPU the size of XLA's pool decides how it splits loops.
            if cores > _RUNTIME_THREADS and "NPROC" not in environ:
                defaults["PJRT_NPROC"] = str(_RUNTIME_THREADS)
        chosen = {name: environ.get(name, value) for name, value in defaults.items()}
        return chosen | {"JAX_PLATFORMS": self.jax_platforms}

    def flags(self, environ: Mapping[str, str]) -> dict[str, str]:
        """The variables that change what JAX and the vendor's libraries do."""
        prefixes = ("XLA_", "JAX_", "PJRT_", "NPROC", *self.flag_prefixes)
        return {
            name: value
            for name, value in sorted(environ.items())
            if name.startswith(prefixes) and not re.search("TOKEN|SECRET|PASSWORD|_VISIBLE_", name)
            if name not in dict(self.cache_variables)  # places, which change no result
        }

    def owns_device(self, jax_platform: str, platform_version: str) -> bool:
        """JAX calls every vendor's platform "gpu", so only the version tells them apart."""
        in_version = self.uses_gpus and self.name in platform_version.lower()
        return jax_platform == self.name or in_version

    def wrong_device_remedy(self) -> str:
        return (
            f"Check that JAX's {self.name} plugin is installed, that `oddout doctor` finds the "
            "GPU, and that the suite does not choose another platform."
        )

    @property
    def jax_platforms(self) -> str:
        # The CPU stays available because suites ask for jax.devices("cpu") as a reference.
        return ",".join(dict.fromkeys([self.name, "cpu"]))

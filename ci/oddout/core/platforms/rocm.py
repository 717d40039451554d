"""AMD GPUs, found in the kernel's KFD topology."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from oddout.core.errors import CannotRunError, NoGpuError
from oddout.core.platforms.base import EngineTraits, Gpu, Machine, Passthrough, Platform, Toolkit

KFD = "dev/kfd"
TOPOLOGY = "sys/class/kfd/kfd/topology/nodes"
# How AMD's shared Kubernetes runners tell a job which GPUs are its own.
ALLOTTED_NODES = "etc/podinfo/gha-render-devices"
ALLOTTED_VARIABLES = "etc/podinfo/gha-gpu-isolation-settings"
OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
# XLA's kSupportedGfxVersions, in the locked plugin. It ignores every other GPU.
ARCHITECTURES = (
    *("gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1101", "gfx1103"),
    *("gfx1150", "gfx1151", "gfx1200", "gfx1201", "gfx1250"),
)
# What every ROCm 7 and ROCm 10 plugin links, from the wheels' ELF headers.
LIBRARIES = (
    *("libamdhip64.so.7", "libMIOpen.so.1", "libhipblas.so.3", "libhipblaslt.so.1"),
    *("libhipfft.so.0", "libhipsolver.so.1", "libhipsparse.so.4", "librccl.so.1"),
    *("librocblas.so.5", "librocprofiler-sdk.so.1", "librocsolver.so.0"),
)
# What the plugins link besides, from the JAX release given for each toolkit.
NEWER_LIBRARIES = (
    *("libhsa-runtime64.so.1", "librocm_sysdeps_drm.so.2"),
    *("librocm_sysdeps_drm_amdgpu.so.1", "librocm_sysdeps_numa.so.1"),
)
_FIRST_JAX_WITH_NEWER_LIBRARIES = {"rocm7": (0, 11, 2), "rocm10": (0, 12, 0)}


class Rocm(Platform):
    name = "rocm"
    base_image = "rocm/dev-ubuntu-24.04:7.14.0-full"
    toolkits = (
        Toolkit("rocm7", ("jax[rocm7-local]",), marker_library="libamd_smi.so.26"),
        Toolkit(
            "rocm10",
            ("jax", "jaxlib", "jax-rocm10-plugin"),  # jax 0.12.0 has no extra for it
            base_image="rocm/dev-ubuntu-24.04:10.1.0-full",
            marker_library="libamd_smi.so.27",
        ),
    )
    list_libraries_command = 'ls "${ROCM_PATH:-/opt/rocm}/lib/" || /sbin/ldconfig -p'
    kubernetes_resource = "amd.com/gpu"
    devices_need_group = True
    fatal_messages = (
        "Memory access fault by GPU node-",
        "HW Exception by GPU node-",
        "HSA_STATUS_ERROR",
        # XLA's names for HIP's errors, then HIP's own.
        "ROCM_ERROR_ILLEGAL_ADDRESS",
        "HIP_ERROR_LaunchFailure",
        "HIP_ERROR_LaunchTimeOut",
        "HIP_ERROR_ECCNotCorrectable",
        "hipErrorIllegalAddress",
        "hipErrorLaunchFailure",
    )
    result_variables = (OVERRIDE, "HIPBLASLT_ALLOW_TF32")
    flag_prefixes = (
        *("HIP_", "HSA_", "DEBUG_HIP_", "DEBUG_CLR_", "GPU_MAX_HW_QUEUES", "AMD_SERIALIZE_"),
        *("ROCBLAS_", "ROCFFT_", "HIPBLASLT_", "MIOPEN_", "ROCPROFILER_", "NCCL_", "RCCL_"),
    )
    forwarded_variables = (OVERRIDE,)
    # Against hangs, as in external-builds/jax/run_jax_tests.py of https://github.com/ROCm/TheRock
    default_variables = (
        ("ROCPROFILER_QUEUE_INTERPOSITION", "0"),
        ("DEBUG_HIP_DYNAMIC_QUEUES", "0"),
        ("HSA_NO_SCRATCH_RECLAIM", "1"),
    )
    # Not MIOPEN_USER_DB_PATH: that database holds choices of algorithm, not compiled kernels.
    cache_variables = (
        ("ROCFFT_RTC_CACHE_PATH", "rocfft.db"),
        ("MIOPEN_CUSTOM_CACHE_DIR", "miopen"),
        ("AMD_COMGR_CACHE_DIR", "comgr"),
    )
    package_prefixes = ("rocm",)
    device_files = (f"/{KFD}", "/dev/dri")
    runtime_prefixes = ("ROCR_", "ROCM_", "HIP_", "HSA_")
    device_patterns = (KFD, "dev/dri/renderD*")
    version_files = ("sys/module/amdgpu/version", "opt/rocm/.info/version")
    workers_per_gpu = 4  # as in JAX's ROCm CI: https://github.com/ROCm/jax/pull/863

    def discover(self, machine: Machine) -> list[Gpu]:
        present = _topology(machine.root)
        if not present and (machine.root / "dev/dxg").exists():
            raise NoGpuError(
                "This is WSL, where a GPU is behind /dev/dxg and not the amdgpu driver, so oddout "
                "cannot find an AMD GPU or pass it to a container.",
                "Run the rocm backend on Linux itself. Under WSL, try the cpu backend.",
            )
        if not present:
            raise NoGpuError(
                f"No AMD GPU: /{TOPOLOGY} lists none that this process can use.",
                "Run on a machine with an AMD GPU and the amdgpu driver. Inside a container, "
                "pass it /dev/kfd and /dev/dri. Without a GPU, try the cpu backend.",
            )
        if not (machine.root / KFD).exists():
            raise CannotRunError(
                f"An AMD GPU is present, but /{KFD} is not.",
                "Load the amdgpu driver. Inside a container, add --device /dev/kfd.",
            )
        allotted = _allotted(present, self.allotment(machine))
        if not allotted:
            raise NoGpuError(
                f"None of the {len(present)} AMD GPUs is allotted to this job.",
                "Check ROCR_VISIBLE_DEVICES, HIP_VISIBLE_DEVICES, CUDA_VISIBLE_DEVICES and "
                "the files in /etc/podinfo.",
            )
        # Partitions of one GPU share a UUID, so only the index tells them apart.
        return [replace(gpu, id=str(gpu.index)) for gpu in allotted]

    def obstacle(self, gpu: Gpu, toolkit: str, env: Mapping[str, str]) -> CannotRunError | None:
        architecture, described = gpu.architecture, gpu.architecture
        if OVERRIDE in env:
            version = re.fullmatch(r"(\d+)\.(\d+)\.(\d+)", env[OVERRIDE])
            if not version:
                return CannotRunError(
                    f"{OVERRIDE}={env[OVERRIDE]!r} stops ROCm from starting.",
                    "Write it like 11.0.0, or unset it.",
                )
            architecture = _architecture(*map(int, version.groups()))
            described = f"{architecture}, which {OVERRIDE} asks for"
        if architecture in ARCHITECTURES:
            return None
        remedy = f"It supports {', '.join(ARCHITECTURES)}."
        family = re.fullmatch(r"gfx(103|110)\w", gpu.architecture)
        if family:
            relative = {"103": "10.3.0", "110": "11.0.0"}[family[1]]
            remedy += f" {OVERRIDE}={relative} runs this GPU as one of them, without AMD's support."
        return NoGpuError(f"JAX's ROCm plugin does not support {described}.", remedy)

    def passthrough(
        self, gpus: Sequence[Gpu], machine: Machine, engine: EngineTraits
    ) -> Passthrough:
        nodes = {node: machine.root / node for node in [KFD, *(gpu.node for gpu in gpus)]}
        options = engine.device_security
        options["devices"] = [f"{path}:/{node}:rw" for node, path in nodes.items()]
        if not engine.rootless:
            # Numbers, because a group's name would be looked up inside the image.
            options["group_add"] = sorted({str(path.stat().st_gid) for path in nodes.values()})
        elif engine.podman:
            # In a user namespace those numbers mean other groups, so the user's own must be kept.
            # Podman's command line turns `--group-add keep-groups` into this; its API does not:
            # https://github.com/podman-container-tools/podman/issues/14881
            options["annotations"] = {"run.oci.keep_original_groups": "1"}
        return Passthrough(options, tuple(str(index) for index in range(len(gpus))))

    def check_access(self, gpus: Sequence[Gpu], machine: Machine) -> None:
        for path in (machine.root / node for node in [KFD, *(gpu.node for gpu in gpus)]):
            if not os.access(path, os.R_OK | os.W_OK):
                raise CannotRunError(
                    f"This user may not open {path}.",
                    f"Run `sudo usermod -aG {path.stat().st_gid} $USER` and log in again.",
                )

    def get_linked_libraries(self, toolkit: str, jax: str) -> list[str]:
        """Return the ROCm libraries that the plugin links. An empty `jax` is the locked one."""
        marker_library = self.get_toolkit(toolkit).marker_library
        if not jax or _parse_release(jax) >= _FIRST_JAX_WITH_NEWER_LIBRARIES[toolkit]:
            return [*LIBRARIES, marker_library, *NEWER_LIBRARIES]
        return [*LIBRARIES, marker_library] if toolkit == "rocm10" else [*LIBRARIES]

    def check_libraries(self, machine: Machine, toolkit: str, jax: str) -> None:
        needed = self.get_linked_libraries(toolkit, jax)
        folders = self._get_search_path(machine)
        cached = _loader_cache(machine)
        missing = [
            name
            for name in needed
            if name not in cached and not any((folder / name).exists() for folder in folders)
        ]
        if not missing:
            return
        home = _installation(machine)
        version = _first_line(home / ".info/version") if home else ""
        found = f"ROCm {version or 'of an unknown release'} in {home}" if home else "no ROCm"
        remedy = (
            "Use Docker or Podman, where the image brings ROCm; or install ROCm 7.14 or 10.1, and "
            "set ROCM_PATH unless it is in /opt/rocm."
        )
        older_jax = {"rocm7": "0.10.2", "rocm10": "0.11.2"}[toolkit]
        installed_toolkit = self.find_installed_toolkit(machine)
        if installed_toolkit not in (None, toolkit):
            remedy = f'Set toolkit = "{installed_toolkit}" for this backend, or leave it unset.'
        elif not set(missing) & set(self.get_linked_libraries(toolkit, older_jax)):
            remedy += f' Or try jax = "{older_jax}" for this backend, which does not link them.'
        raise CannotRunError(
            f"This machine has {found}, and lacks libraries that JAX's ROCm plugin links: "
            f"{', '.join(missing)}.",
            remedy,
        )

    def find_installed_toolkit(self, machine: Machine) -> str | None:
        for directory in self._get_search_path(machine):
            if toolkit := self.match_toolkit([path.name for path in directory.glob("libamd_smi*")]):
                return toolkit
        return self.match_toolkit(_loader_cache(machine))

    def _get_search_path(self, machine: Machine) -> list[Path]:
        inherited = machine.environ.get("LD_LIBRARY_PATH", "").split(":")
        return [*map(Path, filter(None, inherited)), *self.library_folders(machine)]

    def library_folders(self, machine: Machine) -> list[Path]:
        # The plugin links three of ROCm's private copies of system libraries, but its own search
        # path lacks their folder.
        home = _installation(machine)
        return [home / "lib", home / "lib/rocm_sysdeps/lib"] if home else []

    def allotment(self, machine: Machine) -> dict[str, str]:
        """The text of ALLOTTED_NODES is among them, so that it can travel to a remote engine."""
        variables = super().allotment(machine)
        if (settings := machine.root / ALLOTTED_VARIABLES).is_file():
            lines = re.findall(r"^(\w+_VISIBLE_DEVICES)=(.*)$", settings.read_text(), re.MULTILINE)
            variables = dict(lines) | variables
        if (flags := machine.root / ALLOTTED_NODES).is_file():
            variables[ALLOTTED_NODES] = flags.read_text()
        elif ALLOTTED_NODES in machine.environ:
            variables[ALLOTTED_NODES] = machine.environ[ALLOTTED_NODES]
        return variables

    def every_gpu(self, engine: EngineTraits) -> dict[str, Any]:
        return {"devices": [f"/{KFD}:/{KFD}:rw", "/dev/dri:/dev/dri:rw"], **engine.device_security}

    def visibility_env(self, gpu_ids: Sequence[str]) -> dict[str, str | None]:
        # HIP's variables index what ROCR left, so inherited values would now mean other GPUs.
        return {
            "ROCR_VISIBLE_DEVICES": ",".join(gpu_ids),
            "HIP_VISIBLE_DEVICES": None,
            "CUDA_VISIBLE_DEVICES": None,
        }

    def start_remedy(self, engine_message: str) -> str | None:
        if re.search(r"/dev/(kfd|dri).*no such file", engine_message, re.IGNORECASE):
            return "The engine's machine lacks these device files: run oddout where the GPU is."
        return None


def _installation(machine: Machine) -> Path | None:
    """AMD's packages install into /opt/rocm/core-VERSION, with or without links in /opt/rocm."""
    usual = machine.root / "opt/rocm"
    chosen = [Path(machine.environ["ROCM_PATH"])] if machine.environ.get("ROCM_PATH") else []
    releases = sorted(usual.glob("core-*"), key=lambda path: _parse_release(path.name))
    candidates = [*chosen, usual, *reversed(releases)]
    return next((home for home in candidates if any(home.glob("lib/libamdhip64.so*"))), None)


def _parse_release(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)[:3]))


def _loader_cache(machine: Machine) -> set[str]:
    """The names of the libraries that the system's loader finds by itself."""
    cache = machine.root / "etc/ld.so.cache"
    ldconfig = shutil.which("ldconfig", path=f"/sbin:/usr/sbin:{os.defpath}")
    if not (ldconfig and cache.exists()):
        return set()
    listing = subprocess.run([ldconfig, "-p", "-C", cache], capture_output=True, text=True).stdout
    return set(re.findall(r"^\s+(\S+) \(", listing, re.MULTILINE))


def _topology(root: Path) -> list[Gpu]:
    gpus: list[Gpu] = []
    nodes = sorted((root / TOPOLOGY).glob("[0-9]*"), key=lambda node: int(node.name))
    for node in nodes:
        try:
            properties = _properties(node / "properties")
        except PermissionError:  # the device cgroup denies this GPU; the runtime skips it too
            continue
        minor = properties.get("drm_render_minor", 0)
        render_node = f"dev/dri/renderD{minor}"
        if not properties.get("simd_count") or not (root / render_node).exists():
            continue
        version = properties.get("gfx_target_version", 0)  # 90010 is 9.0.10
        architecture = _architecture(version // 10000, version // 100 % 100, version % 100)
        banks = [_properties(bank) for bank in node.glob("mem_banks/*/properties")]
        product = _first_line(root / f"sys/class/drm/renderD{minor}/device/product_name")
        gpus.append(
            Gpu(
                index=len(gpus),
                id=f"GPU-{properties.get('unique_id', 0):016x}",
                name=product or f"AMD {architecture} ({properties.get('device_id', 0):#06x})",
                architecture=architecture,
                memory=max((bank.get("size_in_bytes", 0) for bank in banks), default=0),
                # The driver that ships with the kernel has no version of its own.
                driver=_first_line(root / "sys/module/amdgpu/version") or os.uname().release,
                node=render_node,
                simd_units=properties["simd_count"],
            )
        )
    return gpus


def _properties(path: Path) -> dict[str, int]:
    pairs = re.findall(r"^(\w+) (\d+)$", path.read_text(), re.MULTILINE)
    return {name: int(value) for name, value in pairs}


def _first_line(path: Path) -> str:
    try:
        return path.read_text().partition("\n")[0].strip()
    except OSError:
        return ""


def _architecture(major: int, minor: int, stepping: int) -> str:
    return f"gfx{major}{minor:x}{stepping:x}"


def _allotted(gpus: list[Gpu], variables: dict[str, str]) -> list[Gpu]:
    gpus = _visible(gpus, variables.get("ROCR_VISIBLE_DEVICES"))
    gpus = _visible(
        gpus, variables.get("HIP_VISIBLE_DEVICES") or variables.get("CUDA_VISIBLE_DEVICES")
    )
    flags = variables.get(ALLOTTED_NODES, "/dev/dri")
    nodes = re.findall(r"dev/dri/renderD\d+", flags)
    whole_folder = not nodes and "/dev/dri" in flags
    return [gpu for gpu in gpus if whole_folder or gpu.node in nodes]


def _visible(gpus: list[Gpu], variable: str | None) -> list[Gpu]:
    if variable is None:
        return gpus
    chosen: list[Gpu] = []
    for entry in variable.replace(" ", "").lower().split(","):
        named = [gpu for at, gpu in enumerate(gpus) if entry in (str(at), gpu.id.lower())]
        if not named:  # the runtime ignores everything from the first bad entry on
            break
        chosen += [gpu for gpu in named if gpu not in chosen]
    return chosen


PLATFORM = Rocm()

"""NVIDIA GPUs, as the driver's nvidia-smi lists them."""

import csv
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from oddout.core.errors import CannotRunError, NoGpuError
from oddout.core.platforms.base import EngineTraits, Gpu, Machine, Passthrough, Platform, Toolkit

CDI_KIND = "nvidia.com/gpu"
_QUERY = (
    "--query-gpu=index,uuid,name,compute_cap,memory.total,driver_version,"
    "mig.mode.current,compute_mode"
)
# The oldest driver and SM version of each toolkit: https://docs.jax.dev/en/latest/installation.html
_OLDEST = {"cuda13": (580, 75), "cuda12": (525, 52)}
_UPDATE_DRIVER = "Update the NVIDIA driver: CUDA 12 needs release 525, and CUDA 13 release 580."
_NO_DEVICE, _NO_DRIVER = 6, 9  # exit codes of nvidia-smi
_MIG_LINE = re.compile(r"\s+MIG\s+(\S+)\s+Device\s+(\d+):\s+\(UUID:\s+(MIG-[^)]+)\)")
# Errors after which only a new process can use the GPU again (cuda.h).
_STICKY_ERRORS = (
    "ILLEGAL_ADDRESS",
    "LAUNCH_TIMEOUT",
    "ASSERT",
    "HARDWARE_STACK_ERROR",
    "ILLEGAL_INSTRUCTION",
    "MISALIGNED_ADDRESS",
    "INVALID_ADDRESS_SPACE",
    "INVALID_PC",
    "LAUNCH_FAILED",
    "CONTAINED",
    "TENSOR_MEMORY_LEAK",
    "MPS_CLIENT_TERMINATED",
    "EXTERNAL_DEVICE",
)


class Cuda(Platform):
    name = "cuda"
    # The CUDA libraries come as wheels, and the engine adds the driver.
    base_image = "python:3.13-slim"
    toolkits = (Toolkit("cuda13", ("jax[cuda13]",)), Toolkit("cuda12", ("jax[cuda12]",)))
    kubernetes_resource = CDI_KIND
    fatal_messages = (
        *(f"CUDA_ERROR_{error}" for error in _STICKY_ERRORS),
        "an illegal memory access was encountered",
    )
    flag_prefixes = ("CUBLAS_", "CUDNN_", "NVIDIA_TF32_", "CUDA_LAUNCH_", "NCCL_")
    result_variables = ("NVIDIA_TF32_OVERRIDE",)
    cache_variables = (("CUDA_CACHE_PATH", "driver"),)
    package_prefixes = ("nvidia",)
    device_files = ("/dev/nvidia",)
    runtime_prefixes = ("CUDA_", "NVIDIA_")
    device_patterns = ("dev/nvidia*",)
    version_files = ("proc/driver/nvidia/version",)
    image_hooks = ("ldconfig", "ldcache", "nvidia-cdi-hook", "nvidia-ctk")

    def discover(self, machine: Machine) -> list[Gpu]:
        present = _listed_gpus(machine)
        gpus = present
        for variable in ("NVIDIA_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"):
            value = machine.environ.get(variable)
            if value is None or (variable.startswith("NVIDIA") and _applied(value, machine)):
                continue
            gpus = _visible(gpus, value)
            if not gpus:
                raise NoGpuError(
                    f"{variable}={value!r} leaves none of the {len(present)} NVIDIA GPUs.",
                    f"Unset {variable}, or name a GPU that `nvidia-smi -L` lists.",
                )
        return gpus

    def obstacle(self, gpu: Gpu, toolkit: str, env: Mapping[str, str]) -> CannotRunError | None:
        oldest_driver, oldest_sm = _OLDEST[toolkit]
        is_oldest = toolkit == self.toolkits[-1].name
        older = f'Set toolkit = "{self.toolkits[-1].name}" for this backend.'
        if gpu.mode == "no-mig-device":
            return CannotRunError(
                f"{gpu.name} is in MIG mode, but has no MIG device.",
                "Create one with `sudo nvidia-smi mig -cgi PROFILE -C`, or turn MIG off with "
                "`sudo nvidia-smi -mig 0`.",
            )
        if gpu.mode == "prohibited":
            return CannotRunError(
                f"The compute mode of {gpu.name} is Prohibited.",
                "Run `sudo nvidia-smi --compute-mode=DEFAULT`.",
            )
        if _is_below(gpu.architecture, oldest_sm):
            cause = f"{gpu.name} is {gpu.architecture}, and {toolkit} needs sm_{oldest_sm}."
            if is_oldest:
                return NoGpuError(cause, "Use a newer GPU, or the cpu backend.")
            return CannotRunError(cause, older)
        if _is_below(gpu.driver, oldest_driver):
            return CannotRunError(
                f"The NVIDIA driver is {gpu.driver}, and {toolkit} needs {oldest_driver}.",
                _UPDATE_DRIVER if is_oldest else f"{older} Or update the driver.",
            )
        return None

    def labelled_gpu(self, labels: Mapping[str, str]) -> Gpu | None:
        """By the labels of NVIDIA's GPU Feature Discovery."""
        own = {name.removeprefix("nvidia.com/"): value for name, value in labels.items()}
        driver = own.get("cuda.driver-version.major") or own.get("cuda.driver.major")
        if not (driver and "gpu.compute.major" in own):
            return None
        architecture = f"sm_{own['gpu.compute.major']}{own.get('gpu.compute.minor', '0')}"
        return Gpu(0, "", own.get("gpu.product", "The GPU"), architecture, 0, driver)

    def passthrough(
        self, gpus: Sequence[Gpu], machine: Machine, engine: EngineTraits
    ) -> Passthrough:
        if not engine.takes_device_requests:
            raise CannotRunError(
                "This engine would start the container without its GPU.",
                "Upgrade Podman to 5.4 or later, or use --runner venv.",
            )
        ids = [gpu.id for gpu in gpus]
        cdi_names = [f"{CDI_KIND}={uuid}" for uuid in ids]
        options = engine.device_security
        # Podman silently drops every request whose driver is not "cdi":
        # https://github.com/podman-container-tools/podman/issues/22645
        if engine.podman or set(cdi_names) <= set(engine.cdi_devices):
            options["device_requests"] = [{"Driver": "cdi", "DeviceIDs": cdi_names}]
        else:
            options["device_requests"] = [
                {"Driver": "nvidia", "DeviceIDs": ids, "Capabilities": [["gpu"]]}
            ]
        return Passthrough(options, tuple(ids))

    def every_gpu(self, engine: EngineTraits) -> dict[str, Any]:
        if not engine.takes_device_requests:
            return {}
        if engine.podman or f"{CDI_KIND}=all" in engine.cdi_devices:
            request: dict[str, Any] = {"Driver": "cdi", "DeviceIDs": [f"{CDI_KIND}=all"]}
        else:
            request = {"Driver": "nvidia", "Count": -1, "Capabilities": [["gpu"]]}
        return {"device_requests": [request], **engine.device_security}

    def visibility_env(self, gpu_ids: Sequence[str]) -> dict[str, str | None]:
        return {"CUDA_VISIBLE_DEVICES": ",".join(gpu_ids)}

    def start_remedy(self, engine_message: str) -> str | None:
        if "could not select device driver" in engine_message:
            return (
                "Install the NVIDIA Container Toolkit, run `sudo nvidia-ctk runtime configure "
                "--runtime=docker` and restart Docker; or use --runner venv."
            )
        if "nvidia-container-cli" in engine_message and "cgroup" in engine_message:
            return (
                "For a rootless engine, run `sudo nvidia-ctk config --set "
                "nvidia-container-cli.no-cgroups --in-place`; or use --runner venv."
            )
        if "CDI" in engine_message:
            return (
                "Install the NVIDIA Container Toolkit and run `sudo nvidia-ctk cdi generate "
                "--output=/etc/cdi/nvidia.yaml`; or use --runner venv."
            )
        return None


def _nvidia_smi(machine: Machine, *arguments: str) -> str:
    remedy = (
        "Run on a machine with an NVIDIA GPU and its driver. Inside a container, start it "
        "with --gpus. Without a GPU, try the cpu backend."
    )
    program = shutil.which("nvidia-smi", path=machine.environ.get("PATH"))
    if not program:
        raise NoGpuError("No NVIDIA GPU: nvidia-smi is not installed.", remedy)
    try:
        answer = subprocess.run([program, *arguments], capture_output=True, text=True, timeout=60)
    except subprocess.TimeoutExpired:
        raise CannotRunError(
            "nvidia-smi did not answer within 60 s.", "The driver is stuck: restart the machine."
        ) from None
    if answer.returncode or not answer.stdout.strip():
        said = (answer.stdout + answer.stderr).strip()
        if "is not a valid field" in said:
            raise CannotRunError(
                f"The NVIDIA driver is too old: nvidia-smi says {said!r}.", _UPDATE_DRIVER
            )
        if answer.returncode in (0, _NO_DEVICE, _NO_DRIVER):
            raise NoGpuError(f"No NVIDIA GPU: nvidia-smi says {said!r}.", remedy)
        raise CannotRunError(
            f"nvidia-smi failed: {said!r}.", "Repair the driver, or restart the machine."
        )
    return answer.stdout


def _listed_gpus(machine: Machine) -> list[Gpu]:
    table = _nvidia_smi(machine, _QUERY, "--format=csv,noheader,nounits")
    rows = [row for row in csv.reader(table.splitlines(), skipinitialspace=True) if len(row) >= 6]
    listing = _nvidia_smi(machine, "-L")
    gpus: list[Gpu] = []
    for index, uuid, name, capability, mebibytes, driver, *modes in rows:
        memory = int(mebibytes) << 20 if mebibytes.isdigit() else 0
        architecture = f"sm_{capability.replace('.', '')}"
        gpu = Gpu(int(index), uuid, name, architecture, memory, driver, node=index)
        own_lines = listing.partition(uuid)[2].partition("\nGPU ")[0]
        gpus += _mig_devices(gpu, own_lines) or [_with_mode(gpu, modes)]
    if not gpus:
        raise CannotRunError(
            f"nvidia-smi gave an answer that oddout cannot read: {table[:200]!r}",
            _UPDATE_DRIVER,
        )
    return [replace(gpu, index=index) for index, gpu in enumerate(gpus)]


def _with_mode(gpu: Gpu, modes: list[str]) -> Gpu:
    """`modes` are its MIG mode and its compute mode."""
    if "Enabled" in modes:
        return replace(gpu, mode="no-mig-device")
    if "Prohibited" in modes:
        return replace(gpu, mode="prohibited")
    return replace(gpu, mode="exclusive") if "Exclusive_Process" in modes else gpu


def _is_below(version: str, least: int) -> bool:
    """By the first number in it. One that the driver does not give is no obstacle."""
    number = re.search(r"\d+", version)
    return number is not None and int(number[0]) < least


def _mig_devices(gpu: Gpu, listing: str) -> list[Gpu]:
    devices = []
    for profile, number, uuid in _MIG_LINE.findall(listing):
        gigabytes = re.search(r"(\d+)gb", profile)
        memory = int(gigabytes[1]) * 10**9 if gigabytes else 0
        name = f"{gpu.name} MIG {profile}"
        devices.append(replace(gpu, id=uuid, name=name, memory=memory, node=f"{gpu.node}:{number}"))
    return devices


def _applied(value: str, machine: Machine) -> bool:
    """Whether NVIDIA_VISIBLE_DEVICES has nothing more to say.

    In a container the runtime has already applied it: its indices are the outer machine's, and
    CDI sets it to "void" although the GPUs are there.
    """
    return (machine.is_container and not machine.sees_every_gpu) or value in ("all", "void", "")


def _visible(gpus: list[Gpu], variable: str) -> list[Gpu]:
    chosen: list[Gpu] = []
    for entry in variable.replace(" ", "").split(","):
        by_uuid = entry.startswith(("GPU-", "MIG-"))
        named = [
            gpu
            for at, gpu in enumerate(gpus)
            if (gpu.id.startswith(entry) if by_uuid else entry in (str(at), _mig_place(gpu)))
        ]
        if len(named) != 1:  # CUDA ignores everything from the first bad entry on
            break
        chosen += [gpu for gpu in named if gpu not in chosen]
    return chosen


def _mig_place(gpu: Gpu) -> str | None:
    return gpu.node if ":" in gpu.node else None


PLATFORM = Cuda()

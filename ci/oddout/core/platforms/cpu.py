"""The CPU, which every machine has."""

from collections.abc import Sequence

from oddout.core.platforms.base import EngineTraits, Gpu, Machine, Passthrough, Platform, Toolkit


class Cpu(Platform):
    name = "cpu"
    base_image = "python:3.13-slim"
    toolkits = (Toolkit("cpu", ("jax",)),)
    uses_gpus = False
    worker_memory = 3 << 29

    def discover(self, machine: Machine) -> list[Gpu]:
        return []

    def passthrough(
        self, gpus: Sequence[Gpu], machine: Machine, engine: EngineTraits
    ) -> Passthrough:
        return Passthrough()

    def visibility_env(self, gpu_ids: Sequence[str]) -> dict[str, str | None]:
        return {}

    def wrong_device_remedy(self) -> str:
        return "Check the installation of JAX, and the backend's `env`."


PLATFORM = Cpu()

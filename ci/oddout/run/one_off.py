"""`--env` and `--jax`: changes to every backend, for one command."""

import glob
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from msgspec.structs import replace

from oddout.core.errors import UsageError
from oddout.core.secret_variables import VARIABLE_NAME, declaring, without_secret_values
from oddout.run.config import JAX_VERSION, Backend, Config
from oddout.run.images.recipe import own_wheels

_JAX_WHEEL = re.compile(r"jax(lib|_\w+_(plugin|pjrt))?-")


@dataclass(frozen=True)
class OneOff:
    """The reference gets them too, so that only the backend differs."""

    env: dict[str, str] = field(default_factory=dict)
    jax: str = ""

    @classmethod
    def parse(cls, assignments: Sequence[str], jax: str | None) -> Self:
        env = {}
        for assignment in assignments:
            name, equals, value = assignment.partition("=")
            if not (equals and VARIABLE_NAME.fullmatch(name)):
                # Not repeated, since it may be a secret that has lost its name.
                raise UsageError(
                    "--env was given something that is not NAME=VALUE.",
                    "Write it like --env JAX_ENABLE_X64=1.",
                )
            if name == "ODDOUT_BACKEND":
                raise UsageError(f"{name} is always the backend's name.", "Use another variable.")
            env[name] = value
        if jax is not None and not JAX_VERSION.fullmatch(jax):
            raise UsageError(f"--jax {jax} is not a version.", "Write it like --jax 0.11.2.")
        return cls(env, jax or "")

    def applied_to(self, config: Config, names: Sequence[str]) -> Config:
        """`names` are the backends that were asked for."""
        for backend in config.select(names) if self.jax else ():
            if backend.image or backend.dockerfile:
                raise UsageError(
                    f"--jax cannot change {backend.name}, whose own image brings its JAX.",
                    "Name a backend that has no `image` or `dockerfile`.",
                )
        backends = {}
        for name, backend in config.backends.items():
            if self.jax and not (backend.image or backend.dockerfile):
                backend = with_jax(config, backend, self.jax)
            backends[name] = replace(backend, env=backend.env | self.env)
        return replace(config, backends=backends)

    def recorded(self, config: Config) -> list[str]:
        """As options, less secrets."""
        env = without_secret_values(self.env | declaring(config.secrets))
        options = [word for name in sorted(self.env) for word in ("--env", f"{name}={env[name]}")]
        return [*options, *(["--jax", self.jax] if self.jax else [])]


def with_jax(config: Config, backend: Backend, version: str) -> Backend:
    """Wheels of JAX would be installed over that version. The backend's other wheels stay."""
    wheels = [
        glob.escape(str(wheel))
        for wheel in own_wheels(config, backend)
        if not _JAX_WHEEL.match(wheel.name)
    ]
    return replace(backend, jax=version, wheels=tuple(wheels))

"""What `oddout run` was asked to do."""

from dataclasses import dataclass, field
from pathlib import Path

from oddout.core.platforms.base import Machine
from oddout.formats.folder import CAUSE_OPTION, FUZZ_OPTION
from oddout.run.config import Config
from oddout.run.matrix.causes import CauseTests


@dataclass(frozen=True)
class Fuzzing:
    """Generated programs, in place of the suite."""

    seed: int
    seconds: int
    programs: list[str]  # if any, just these


@dataclass(frozen=True)
class Request:
    """The project and the command line."""

    config: Config
    out: Path
    backends: list[str] = field(default_factory=list)  # none: the default ones that can run here
    runner: str = "auto"
    workers: int | None = None
    timeout: float | None = None
    shard: tuple[int, int] | None = None
    resume: bool = False
    check_on_reference: bool = True
    skip_known: bool = True  # obey `skip` in known-failures.toml
    pytest_args: list[str] = field(default_factory=list)
    command: list[str] = field(default_factory=list)  # to judge, in place of the suite
    fuzzing: Fuzzing | None = None
    causes: list[CauseTests] = field(default_factory=list)  # run only their tests
    one_off: list[str] = field(default_factory=list)  # for the record; `config` has them applied
    machine: Machine = field(default_factory=Machine.this)

    @property
    def all_pytest_args(self) -> list[str]:
        return [] if self.fuzzing else [*self.config.pytest_args, *self.pytest_args]

    @property
    def recorded_args(self) -> list[str]:
        """All that says which tests run, and how."""
        if self.fuzzing:
            return [f"{FUZZ_OPTION}{self.fuzzing.seed}", *self.fuzzing.programs]
        return [*self.all_pytest_args, *(CAUSE_OPTION + cause.id for cause in self.causes)]

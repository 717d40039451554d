"""Where a backend's tests ran."""

from collections.abc import Mapping
from typing import Self

from msgspec import Struct
from msgspec.structs import asdict


class BackendEnvironment(Struct, frozen=True):
    """Empty where it is not known. Where shards differ, a fact lists all their values."""

    platform: str = ""
    runner: str = ""
    runner_note: str = ""
    commit: str = ""
    source: str = ""  # a hash of the code under test
    image: str = ""
    host: str = ""
    device: str = ""
    platform_version: str = ""
    python: str = ""
    seeds: str = ""
    turned_off: str = ""  # sentences on features that a library's version did not allow
    overridden: str = ""  # the requirements that the environment does not meet
    driver: str = ""
    architectures: tuple[str, ...] = ()
    packages: dict[str, str] = {}
    variables: dict[str, str] = {}

    @property
    def architecture(self) -> str:
        return ", ".join(self.architectures)

    @property
    def jax(self) -> str:
        return self.packages.get("jax", "")

    def flat(self) -> dict[str, str]:
        """One table of all that is known, as reports show it and files store it."""
        facts = {_label(name): fact for name, fact in asdict(self).items() if isinstance(fact, str)}
        facts |= {"architecture": self.architecture} | self.packages | self.variables
        return {name: fact for name, fact in facts.items() if fact}

    @classmethod
    def from_flat(cls, stored: Mapping[str, str]) -> Self:
        """A stored table tells a variable from a package only by its capitals."""
        rest = dict(stored)
        names = [name for name, default in asdict(cls()).items() if default == ""]
        return cls(
            **{name: rest.pop(_label(name), "") for name in names},
            architectures=tuple(filter(None, rest.pop("architecture", "").split(", "))),
            packages={name: fact for name, fact in rest.items() if not name.isupper()},
            variables={name: fact for name, fact in rest.items() if name.isupper()},
        )


def _label(name: str) -> str:
    return name.replace("_", " ")

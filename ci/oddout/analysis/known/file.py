"""Reads known-failures.toml."""

import math
from collections.abc import Callable, Collection, Iterable
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any, get_args

from msgspec import Struct
from msgspec.structs import replace
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from oddout.analysis.model import Located
from oddout.analysis.toml_files import convert, read_toml, suggestion
from oddout.core.diagnosis_rules import Diagnosis
from oddout.core.errors import UsageError
from oddout.core.platforms import platform_names
from oddout.formats.operations import number_class, severity_class

SCHEMA = 1
TABLE = "failure"
_LISTS = (
    "tests",
    "backend",
    "platform",
    "architecture",
    "statement",
    "subtests",
    "exclude",
    "dtypes",
    "effect",
)
_PHASES = ("collect", "setup", "call", "teardown")
_EFFECTS = ("loses NaN", "gives NaN", "loses infinity", "gives infinity", "wrong values")
_OPERATION_KEYS = (
    *("severity", "numbers", "dtypes", "effect"),
    *("min_size", "max_size", "max_operation_error"),
)
_SEE = "See docs/known-failures.md."


class KnownFailure(Struct, frozen=True):
    """One `[[failure]]` table: which tests fail, where, and how."""

    tests: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()  # ids, with no wildcard, of tests that `tests` must not match
    operation: str = ""  # "reduce_max", or "mul + add" for a group
    severity: str = ""  # from here to max_operation_error: of the operation
    numbers: str = ""
    dtypes: tuple[str, ...] = ()
    min_size: int | None = None
    max_size: int | None = None
    effect: tuple[str, ...] = ()
    max_operation_error: float | None = None
    backend: tuple[str, ...] = ()
    platform: tuple[str, ...] = ()
    architecture: tuple[str, ...] = ()
    jax: str = ""
    diagnosis: str = ""
    message: str = ""
    reason: str = ""
    link: str = ""
    skip: bool = False
    phase: str = ""
    statement: tuple[str, ...] = ()
    subtests: tuple[str, ...] = ()
    max_error: float = math.inf
    max_share: float = 1.0

    @property
    def is_exact(self) -> bool:
        """Whether it says where in its tests they fail."""
        return bool(self.phase or self.statement or self.subtests)

    @property
    def why(self) -> str:
        return (
            f"{self.reason} ({self.link})"
            if self.reason and self.link
            else self.reason or self.link
        )

    def is_about(self, found: Located) -> bool:
        primitives = {name.strip() for name in self.operation.split("+")}
        return (
            primitives == set(found.primitives)
            and self.severity in ("", severity_class(found.severity))
            and self.numbers in ("", number_class(list(found.operands)))
        )

    def names(self, backend: str, platform: str) -> bool:
        # Plain JUnit has no platform, but a backend called "rocm" says what it is.
        return _among([backend], self.backend) and _among([platform or backend], self.platform)

    def holds_for(self, architectures: Iterable[str], jax_version: str) -> bool:
        """What is not known to match does not match, so no failure is hidden by a guess."""
        # Results do not say on which of a backend's GPUs a test ran, so all of them must match.
        names = list(architectures) or [""]
        if self.architecture and not all(
            name and _among([name], self.architecture) for name in names
        ):
            return False
        try:
            # A nightly counts as the release that it leads up to.
            return not self.jax or Version(jax_version).base_version in _versions(self.jax)
        except InvalidVersion:
            return False


def skip_patterns(
    path: Path,
    backend: str,
    platform: str,
    architectures: Iterable[str],
    jax_version: Callable[[], str],
) -> dict[str, str]:
    """The patterns of the tests that must not run on this backend, each with its reason."""
    architectures = list(architectures) or [""]
    jax_version = cache(jax_version)  # it starts a container
    return {
        whole_file(pattern): entry.why
        for entry in read_entries(path)
        if entry.skip and entry.names(backend, platform)
        if any(
            entry.holds_for([name], jax_version() if entry.jax else "") for name in architectures
        )
        for pattern in entry.tests
    }


def known_patterns(
    path: Path, backend: str, platform: str, architectures: Collection[str]
) -> list[str]:
    """The patterns of this backend's known failures, under any version of JAX.

    A failure is known by its operation only once that is located, so such entries are left out.
    """
    return [
        whole_file(pattern)
        for entry in read_entries(path)
        if not entry.operation
        if entry.names(backend, platform) and _among(architectures, entry.architecture)
        for pattern in entry.tests
    ]


def has_operation_entry(path: Path, backend: str, platform: str) -> bool:
    """Return True if the file at `path` has an `operation` entry for this backend."""
    return any(entry.operation and entry.names(backend, platform) for entry in read_entries(path))


def whole_file(pattern: str) -> str:
    """A file's name stands for its tests."""
    return f"{pattern}::*" if pattern.endswith(".py") else pattern


def read_entries(path: Path) -> list[KnownFailure]:
    content = read_toml(path) if path.exists() else {}
    if str(content.pop("schema", SCHEMA)) != str(SCHEMA):
        raise UsageError(f"{path} has another schema than {SCHEMA}.", "Upgrade oddout.")
    tables = content.pop(TABLE, [])
    if content or not isinstance(tables, list):
        raise UsageError(
            f"Unexpected {next(iter(content), f'[{TABLE}]')!r} in {path}.",
            f"Start each entry with [[{TABLE}]]. {_SEE}",
        )
    return [_entry(table, f"entry {number} of {path}") for number, table in enumerate(tables, 1)]


def _entry(table: Any, where: str) -> KnownFailure:
    if isinstance(table, dict):
        table = {k: [v] if k in _LISTS and isinstance(v, str) else v for k, v in table.items()}
    entry = convert(table, KnownFailure, where)
    operation_keys = [f"`{key}`" for key in _OPERATION_KEYS if table.get(key)]
    needs = {
        "`tests` with at least one pattern, or `operation`": all(map(str.strip, entry.tests))
        and (entry.tests or entry.operation.strip()),
        "`tests`, to know which to skip": entry.tests or not entry.skip,
        f"`operation`, to have {' and '.join(operation_keys)}": entry.operation
        or not operation_keys,
        '`backend` or `platform`; backend = "*" means all': entry.backend or entry.platform,
        "`reason` or `link`": entry.why.strip(),
    }
    for need, given in needs.items():
        if not given:
            raise UsageError(f"Incomplete {where}: it needs {need}.", _SEE)
    for key, values, choices in (
        ("platform", entry.platform, platform_names()),
        ("diagnosis", [entry.diagnosis] if entry.diagnosis else [], get_args(Diagnosis)),
        (
            "severity",
            [entry.severity] if entry.severity else [],
            ("wrong", "derivative", "imprecise"),
        ),
        ("numbers", [entry.numbers] if entry.numbers else [], ("float", "complex", "integer")),
        ("effect", entry.effect, _EFFECTS),
        ("phase", [entry.phase] if entry.phase else [], _PHASES),
    ):
        for value in values:
            if value not in choices:
                raise UsageError(f"Unknown {key} {value!r} in {where}.", suggestion(value, choices))
    if not (entry.max_error >= 0 and 0 <= entry.max_share <= 1):
        raise UsageError(
            f"Bad max_error or max_share in {where}.",
            "Give a max_error of 0 or more, and a max_share from 0 to 1.",
        )
    max_size = math.inf if entry.max_size is None else entry.max_size
    if not (0 <= (entry.min_size or 0) <= max_size and (entry.max_operation_error or 0) >= 0):
        raise UsageError(
            f"Bad min_size, max_size or max_operation_error in {where}.",
            "Give values of 0 or more, and a min_size that does not exceed max_size.",
        )
    try:
        _versions(entry.jax)
    except InvalidSpecifier:
        raise UsageError(
            f"Bad jax versions {entry.jax!r} in {where}.",
            'Write them like jax = "0.12.0" or jax = ">=0.11.2,<0.12.2".',
        ) from None
    return replace(entry, tests=tuple(pattern.strip() for pattern in entry.tests))


def _versions(text: str) -> SpecifierSet:
    return SpecifierSet(f"=={text}" if text.strip()[:1].isdigit() else text)


def _among(values: Iterable[str], wanted: tuple[str, ...]) -> bool:
    return not wanted or any(fnmatchcase(value, p) for value in values for p in wanted)

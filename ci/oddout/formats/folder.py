"""The results folder: the only seam between running tests and judging them.

A *run folder* holds one run of one backend. It is `<backend>/`, `<backend>/shard-I-of-N/`, or
`<reference>/check-<backend>/` for another backend's failures tried on the reference. Where that
folder is taken by a run that still matters, the name ends in `run-N`.

Standard library only, since the harness imports this inside the test environment.
"""

import json
import os
import re
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from oddout.core.errors import UsageError
from oddout.core.files import write_atomically
from oddout.formats.versions import refuse_newer

SCHEMA = 1

RUN_RECORD = "run.json"  # by the host: before the first test, and again at the end
ENVIRONMENT = "environment.json"  # by the harness, before the first test
JOURNAL = "journal.jsonl"  # by the harness, as things happen
JUNIT = "junit.xml"  # made from the journal
LOG = "log.txt"
EVIDENCE = "evidence"
ARTIFACTS = "artifacts"  # files that the tests wrote, by their paths in the project
RUN_FILES = (RUN_RECORD, ENVIRONMENT, JOURNAL, JUNIT, LOG, EVIDENCE, ARTIFACTS)
CAUSE_OPTION = "--cause="
FUZZ_OPTION = "--fuzz-seed="  # likewise, for a run of generated programs
SELF_IGNORE = "# Written by oddout.\n*\n"  # the .gitignore of a results folder that oddout made


class Property:
    """Names of the JUnit properties of a testcase."""

    NODEID = "oddout.nodeid"
    PARAMETER = "oddout.param."  # followed by the parameter's name
    KIND = "oddout.kind"  # crash | hang | out-of-memory | device-error | collection
    RETRY = "oddout.retry"  # reproduced | passed | not-tried
    SET_UP_BY = "oddout.set-up-by"  # a test that must run first for this one to fail; may repeat
    EVIDENCE = "oddout.evidence"  # a bundle's folder, relative to the run folder
    DIAGNOSIS = "oddout.diagnosis"  # read from the numbers: see core.diagnosis_rules.Diagnosis
    DETAIL = "oddout.detail"  # one sentence that supports the diagnosis
    DEVICE_WARNING = "oddout.device-warning"  # what XLA said of a kernel, also if the test passed
    NEEDS_ORDER = "oddout.needs-order"  # how a test that passes in the suite's order failed in ours
    UNFAIR = "oddout.unfair"  # why a pass elsewhere does not put this failure down to the backend


class _Stored:
    """A dataclass kept as JSON. Keys added by later releases are ignored."""

    def write(self, path: Path) -> None:
        content = {"schema": SCHEMA, **asdict(self)}  # type: ignore[call-overload]
        write_atomically(path, json.dumps(content, indent=1) + "\n")

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            content = json.loads(path.read_bytes())
            refuse_newer(content["schema"], SCHEMA, path)
            names = {known.name for known in fields(cls)}  # type: ignore[arg-type]
            return cls(**{key: value for key, value in content.items() if key in names})
        except (ValueError, TypeError, KeyError) as error:
            raise UsageError(
                f"{path} is damaged or not oddout's: {error!r}",
                "Download the results again, or run that backend again.",
            ) from None


@dataclass(frozen=True)
class RunRecord(_Stored):
    """What the host knows about a run."""

    backend: str
    platform: str
    runner: str = ""
    runner_note: str = ""  # why `auto` chose this runner
    started: str = ""  # ISO 8601, UTC
    finished: str = ""  # empty if oddout was killed, which makes the run incomplete
    problems: list[str] = field(default_factory=list)  # any entry makes the run incomplete
    commit: str = ""
    dirty: bool = False
    source: str = ""  # a hash of the code under test
    local_files: str = ""  # a hash of the other files that its tests could see
    outdated: bool = False  # files, packages or variables have changed since: not compared
    image: str = ""
    python: str = ""  # of the host and venv runners
    packages: str = ""  # a hash of what that Python had installed
    inherited: str = ""  # a hash of the flags that it got from the caller's variables
    host: str = ""
    gpus: list[dict[str, Any]] = field(default_factory=list)  # platforms.Gpu, as dicts
    env: dict[str, str] = field(default_factory=dict)  # the backend's variables, less secrets
    access: list[str] = field(default_factory=list)  # its mounts, network and secrets' names
    one_off: list[str] = field(default_factory=list)  # the options --env and --jax, less secrets
    pytest_args: list[str] = field(default_factory=list)  # and CAUSE_OPTION, which selects too
    command: list[str] = field(default_factory=list)  # of `oddout compare`, which runs no test
    shard: list[int] | None = None  # [index from 1, count]
    check_of: str = ""  # set if this run only tried that backend's failures
    seed: int = 0  # see Job.seed
    selection: bool = False  # its pytest arguments may have left tests out
    sequence: int = 0  # of a backend's runs in one results folder, later ones have higher numbers
    runner_option: str = ""  # the value of --runner, if it overrode the default runner


@dataclass(frozen=True)
class Environment(_Stored):
    """What the harness found where the tests ran."""

    python: str = ""
    packages: dict[str, str] = field(default_factory=dict)
    device: str = ""  # JAX's default device, such as "NVIDIA H100 80GB HBM3"
    platform_version: str = ""
    flags: dict[str, str] = field(default_factory=dict)  # XLA_*, JAX_* and vendor variables
    workers: int = 0
    seeds: str = ""  # of Hypothesis and pytest-randomly, as pytest's options
    turned_off: str = ""  # sentences on features that a library's version did not allow
    overridden: list[str] = field(default_factory=list)  # a sentence for each unmet requirement


def run_folder(
    results: Path,
    backend: str,
    shard: tuple[int, int] | None = None,
    check_of: str = "",
    number: int = 0,
) -> Path:
    parts = [f"check-{check_of}"] if check_of else []
    if shard:
        parts.append(f"shard-{shard[0]}-of-{shard[1]}")
    if number:
        parts.append(f"run-{number}")
    return results / backend / "-".join(parts)


def backend_folder(run: Path) -> Path:
    """The folder that holds all of a backend's runs."""
    nested = re.fullmatch(r"(shard-|check-).*|run-\d+|not-run", run.name)
    return run.parent if nested else run


def run_folders(root: Path) -> list[Path]:
    """At any depth, since downloading CI artifacts puts each in a folder of its own."""
    runs = []
    for parent, children, files in os.walk(root):
        # Hidden folders hold bisections.
        children[:] = [child for child in children if not child.startswith(".")]
        if RUN_RECORD in files or {JOURNAL, ENVIRONMENT} <= set(files):
            runs.append(Path(parent))
            children[:] = [child for child in children if child not in (EVIDENCE, ARTIFACTS)]
    return sorted(runs)

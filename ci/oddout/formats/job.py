"""What a runner asks of the harness, and how the harness answers."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

# Each journal line is also printed on standard output after this prefix, so that the host can
# show progress, and keeps what finished even if a remote container is never seen again.
EVENT_PREFIX = "@oddout "
# Names the list of files that tests wrote: paths from the project's root, each ended by a NUL.
WRITTEN_FILES_VARIABLE = "ODDOUT_WRITTEN_FILES"


@dataclass(frozen=True)
class Job:
    """Paths are as the harness sees them; its working directory is the project's root."""

    backend: str
    platform: str
    suite: list[str]  # collected unless `pytest_args` names tests of its own
    out: str  # the run folder
    cache: str | None = None  # kept between runs; everything else may be read-only
    main_cache: str | None = None  # for a scoped run: the main branch's, which it only reads
    cache_key: str = ""  # names the base image, GPU architecture and driver
    pytest_args: list[str] = field(default_factory=list)
    command: list[str] = field(default_factory=list)  # run this in place of pytest, and judge it
    fuzz_seed: int | None = None  # if set, generated programs take the place of the suite
    fuzz_seconds: float = 0.0
    fuzz_programs: list[str] = field(default_factory=list)  # just these, as SEED-NUMBER
    workers: int | None = None
    cpu_share: float = 1.0  # below 1 when other backends run at the same time
    timeout: float = 300.0  # seconds per test
    locate_seconds: float | None = None  # for locating operations; None lets the harness choose
    has_known_operations: bool = False  # whether a known failure of this backend has `operation`
    inputs_digest: str = ""  # of the project's files, packages and variables; keys confirmations
    mounts: list[str] = field(default_factory=list)  # the data that `inputs_digest` leaves out
    shard: list[int] | None = None  # [index from 1, count]
    durations: str | None = None  # the committed file that shards are cut from
    resume: bool = False  # keep the journal in `out`, and run only what it lacks
    only: list[str] | None = None  # run just these node ids, where they exist
    # Likewise for a run of its own. The tests of each list run in one worker, in that order.
    chosen: list[list[str]] = field(default_factory=list)
    skip: dict[str, str] = field(default_factory=dict)  # known-failure pattern -> reason
    known: list[str] = field(default_factory=list)  # patterns whose failure is no news
    gpu_ids: list[str] = field(default_factory=list)  # for Platform.visibility_env
    gpu_memory: int = 0  # bytes on the smallest of those GPUs; 0 if unknown
    artifacts: list[str] = field(default_factory=list)  # globs of the written files to keep
    seed: int = 0  # for Hypothesis and pytest-randomly: the same on every backend and shard
    ends_with_stdin: bool = False  # the host holds it open, so its end means that the host is gone

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Parse a job. Its strings can be used as paths and arguments under any locale."""
        return cls(**_convert_to_os_strings(json.loads(text)))


def _convert_to_os_strings(value: Any) -> Any:
    """Return `value` with each string that the locale cannot encode as `os.fsdecode` of its UTF-8.

    The harness keeps the user's locale. Under an ASCII one, Python represents each non-ASCII byte
    of a path as a surrogate, and so do pytest's node ids.
    """
    if isinstance(value, dict):
        return {_convert_to_os_strings(k): _convert_to_os_strings(v) for k, v in value.items()}
    if isinstance(value, list):
        return list(map(_convert_to_os_strings, value))
    if isinstance(value, str):
        try:
            os.fsencode(value)
        except UnicodeEncodeError:
            return os.fsdecode(value.encode(errors="surrogateescape"))
    return value


def wants_terminal(pytest_args: Sequence[str]) -> bool:
    """Runner and harness must agree on this: a debugger takes the place of the events."""
    return any(argument in ("--pdb", "--trace") for argument in pytest_args)

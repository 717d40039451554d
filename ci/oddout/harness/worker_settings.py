"""What the controller tells a new worker, and the files in which a worker leaves its output."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

SETTINGS = "settings.json"
OUTPUT = "output"  # standard output and error, where pytest does not capture them
CAPTURE = "capture-"  # followed by a number: where it does
FIXTURE_CAPTURE = "fixture-capture-"  # likewise, for a test that uses capfd
JAX_IMPORTED = "jax-imported"  # beside the workers' folders, once any of them has
STALE = "stale.json"  # the variables that JAX should have been imported with


@dataclass(frozen=True)
class WorkerSettings:
    """Passed in a file in the worker's folder, which the worker deletes as it starts."""

    platform: str
    timeout: float
    pytest_cache: str
    environ: dict[str, str] = field(default_factory=dict)
    programs: str | None = None  # the compilation cache; None compiles everything afresh
    main_programs: str | None = None  # where to look for those that it lacks
    uncached: bool = False  # turn off the suite's own compilation cache too
    check_device: bool = True
    modules: list[str] | None = None  # collect the files of these ids, and only import the others
    generated: list[str] | None = None  # the tests to make, in place of collecting any
    avoid: list[str] = field(default_factory=list)  # files whose import killed a worker
    skip: dict[str, str] = field(default_factory=dict)
    known: list[str] = field(default_factory=list)  # patterns whose failure is no news
    seed: int = 0
    exits_fully: bool = True  # with Python's whole shutdown, in which a library may crash
    memory: int = 0  # bytes it may grow by before it retires; 0 for any
    locate: dict[str, Any] = field(default_factory=dict)  # a LocatingTask, if that is its job
    program_note: str = ""  # a file in which to keep the name of the program that JAX is busy with

    def write(self, folder: Path) -> None:
        (folder / SETTINGS).write_text(json.dumps(vars(self)))

    @classmethod
    def take(cls, folder: Path) -> Self:
        content = (folder / SETTINGS).read_text()
        (
            folder / SETTINGS
        ).unlink()  # the variables may hold secrets, and a killed run leaves files
        return cls(**json.loads(content))

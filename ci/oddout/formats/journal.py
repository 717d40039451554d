"""The journal: one JSON object a line, written as things happen, and what can be read from it."""

import json
import os
from collections.abc import Container
from dataclasses import dataclass, field, fields
from enum import StrEnum
from pathlib import Path
from typing import Any, Literal, Self

from oddout.core.files import write_all
from oddout.core.redaction import Redactor
from oddout.formats.folder import SCHEMA, Environment
from oddout.formats.job import EVENT_PREFIX

Outcome = Literal["passed", "failed", "skipped", "xfailed"]
Phase = Literal["collect", "setup", "call", "teardown"]
RESUME = "Run again with --resume to finish it."
STOPPED_EARLY = "pytest stopped early, as -x and --maxfail ask"


class Kind(StrEnum):
    """How a test failed, if not by an ordinary exception."""

    CRASH = "crash"
    HANG = "hang"
    OUT_OF_MEMORY = "out-of-memory"
    DEVICE_ERROR = "device-error"
    COLLECTION = "collection"


class Retry(StrEnum):
    """What became of a failure when its test ran again, alone."""

    REPRODUCED = "reproduced"
    PASSED = "passed"
    NOT_TRIED = "not-tried"


@dataclass(frozen=True)
class FailureRecord:
    """One of an attempt's failures: subtests, fixtures and a worker's death can each add one."""

    message: str = ""
    text: str = ""
    phase: Phase = "call"
    kind: Kind | None = None
    subtest: str = ""
    statement: str = ""  # the test's own line that failed
    fixture: str = ""  # at fault, if it serves several tests
    besides: str = ""  # the outcome that the test would have had without this failure
    evidence: dict[str, str] = field(default_factory=dict)  # what the evidence plugin found

    def stored(self) -> dict[str, str]:
        facts = vars(self) | {"evidence": ""} | self.evidence
        return {"message": ""} | {name: str(value) for name, value in facts.items() if value}

    @classmethod
    def from_stored(cls, facts: dict[str, Any]) -> Self:
        own = {known.name for known in fields(cls)} - {"evidence"}
        evidence = {name: value for name, value in facts.items() if name not in own}
        return cls(**_typed(facts, own), evidence=evidence)


@dataclass
class Attempt:
    """One run of a test, or a module that could not be collected."""

    nodeid: str  # as it is given to pytest in the project's root
    address: str = ""  # pytest's own id, which is relative to its rootdir
    outcome: Outcome = "passed"
    seconds: float = 0.0
    worker: str = ""
    phase: Phase | None = None  # where it did not pass
    kind: Kind | None = None
    message: str = ""
    text: str = ""
    output: str = ""
    properties: list[tuple[str, str]] = field(default_factory=list)
    retry: Retry | None = None
    note: str = ""  # what the retry and the replay showed
    set_up_by: list[str] = field(default_factory=list)
    failures: list[FailureRecord] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        return self.outcome == "failed"


@dataclass
class Started:
    backend: str
    time: str
    schema: int = SCHEMA


@dataclass
class Collected:
    total: int = 0  # still to run
    tests: list[str] = field(default_factory=list)  # all that are planned
    split: dict[str, str] = field(default_factory=dict)  # what shards must agree on


@dataclass
class Running:
    nodeid: str
    worker: str = ""


@dataclass
class Amended:
    """Later findings on an attempt. A field that is None stays as it was."""

    nodeid: str
    outcome: Outcome | None = None
    phase: Phase | None = None
    kind: Kind | None = None
    message: str | None = None
    text: str | None = None
    properties: list[tuple[str, str]] | None = None
    retry: Retry | None = None
    note: str | None = None
    set_up_by: list[str] | None = None
    failures: list[FailureRecord] | None = None

    @classmethod
    def to(cls, attempt: Attempt) -> Self:
        return cls(**{known.name: getattr(attempt, known.name) for known in fields(cls)})


@dataclass
class Status:
    text: str  # for the user


@dataclass
class LocatingProgress:
    """How many failures the locator has finished. It is repeated during a long search."""

    done: int = 0
    total: int = 0


@dataclass
class Problem:
    text: str  # why the run is incomplete, which not even --resume takes back


@dataclass
class Ended:
    problems: list[str] = field(default_factory=list)
    usage_error: bool = False
    stopped_early: bool = False
    may_be_empty: bool = False
    only_printed: bool = False  # as with --collect-only


Event = (
    Started
    | Environment
    | Collected
    | Running
    | Attempt
    | Amended
    | Status
    | LocatingProgress
    | Problem
    | Ended
)
_EVENT_TYPES: dict[str, type[Event]] = {
    "start": Started,
    "environment": Environment,
    "collected": Collected,
    "running": Running,
    "result": Attempt,
    "amend": Amended,
    "status": Status,
    "locating": LocatingProgress,
    "problem": Problem,
    "end": Ended,
}
_EVENT_NAMES = {event_type: name for name, event_type in _EVENT_TYPES.items()}


def parse_event(line: str | bytes) -> Event | None:
    """None for a torn line, or an event of a later release. Unknown keys are ignored."""
    try:
        entry = json.loads(line)
        event_type = _EVENT_TYPES[entry["event"]]
        return event_type(**_typed(entry, event_type.__dataclass_fields__))
    except (ValueError, KeyError, TypeError, AttributeError):
        return None


def _typed(entry: dict[str, Any], names: Container[str]) -> dict[str, Any]:
    known = {name: value for name, value in entry.items() if name in names}
    for name, enum in (("kind", Kind), ("retry", Retry)):
        if known.get(name):
            known[name] = enum(known[name])
    if "failures" in known:
        known["failures"] = [FailureRecord.from_stored(facts) for facts in known["failures"]]
    return known


def _values(event: Event) -> dict[str, Any]:
    if isinstance(event, Attempt):  # most of its fields are empty in most lines
        return {name: value for name, value in vars(event).items() if value}
    return {name: value for name, value in vars(event).items() if value is not None}


@dataclass
class State:
    """What a journal says so far. A resumed run adds to the results of the ones before it."""

    backend: str = ""
    started: str = ""
    runs: int = 0  # more than one after --resume
    planned: list[str] = field(default_factory=list)
    split: dict[str, str] = field(default_factory=dict)
    results: dict[str, Attempt] = field(default_factory=dict)  # in the order they finished
    running: dict[str, None] = field(default_factory=dict)
    tests_by_worker: dict[str, list[str]] = field(default_factory=dict)  # in starting order
    objections: list[str] = field(default_factory=list)
    end: Ended | None = None

    def apply(self, event: Event | None) -> None:
        match event:
            case Started():
                self.backend, self.started = event.backend, self.started or event.time
                self.running, self.end, self.runs = {}, None, self.runs + 1
            case Collected():
                self.planned, self.split = event.tests, event.split
            case Running():
                self.running[event.nodeid] = None
                if event.worker:
                    self.tests_by_worker.setdefault(event.worker, []).append(event.nodeid)
            case Attempt():
                self.results[event.nodeid] = event
                self.running.pop(event.nodeid, None)
            case Amended() if event.nodeid in self.results:
                vars(self.results[event.nodeid]).update(_values(event))
            case Problem():
                self.objections.append(event.text)
            case Ended():
                self.end = event

    @property
    def failed(self) -> list[str]:
        return [nodeid for nodeid, result in self.results.items() if result.failed]

    @property
    def missing(self) -> list[str]:
        return [nodeid for nodeid in self.planned if nodeid not in self.results]

    @property
    def usage_error(self) -> bool:
        return bool(self.end and self.end.usage_error)

    @property
    def problems(self) -> list[str]:
        """Why the run is incomplete, each with its remedy. Empty only for a whole run."""
        return [*self._unfinished(), *dict.fromkeys(self.objections)]

    def _unfinished(self) -> list[str]:
        if self.end is None:
            return [self.cut_short("The run was killed")]
        if self.end.problems:
            return list(self.end.problems)
        if self.missing:
            cause = STOPPED_EARLY if self.end.stopped_early else "Results were lost"
            return [self.cut_short(cause)]
        if not (self.results or self.end.may_be_empty):
            return ["No test ran. Check the suite's path, and any -k or -m expression."]
        return []

    def cut_short(self, cause: str, remedy: str = RESUME) -> str:
        if not self.planned:
            return f"{cause} before the first test. See log.txt, and run again."
        if not self.missing:
            return f"{cause} after the last test, before it had finished. {remedy}"
        during = f" (running then: {', '.join(list(self.running)[:4])})" if self.running else ""
        count = f"{len(self.missing)} of {len(self.planned)} tests"
        return f"{cause}: {count} have no result{during}. {remedy}"


def read_journal(path: Path) -> State:
    """The state of a journal, which may be torn or absent."""
    state = State()
    for line in path.read_bytes().splitlines() if path.exists() else []:
        state.apply(parse_event(line))  # the test of a torn line counts as missing
    return state


class Journal:
    """Appends to a journal, and echoes each line for the host."""

    def __init__(self, path: Path, console: int | None) -> None:
        self.state = read_journal(path)
        self._console = console
        self._redactor = Redactor.from_variables(os.environ)
        self._file = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o666)
        size = os.fstat(self._file).st_size
        if size and os.pread(self._file, 1, size - 1) != b"\n":
            write_all(self._file, b"\n")

    def write(self, event: Event) -> None:
        entry = {"event": _EVENT_NAMES[type(event)], **_values(event)}
        if "failures" in entry:
            entry["failures"] = [failure.stored() for failure in entry["failures"]]
        line = json.dumps(self._redactor.redact_data(entry), separators=(",", ":")) + "\n"
        write_all(self._file, line.encode())
        self.state.apply(event)
        if self._console is not None:
            write_all(self._console, (EVENT_PREFIX + line).encode())

    def show(self, text: str) -> None:
        """Pass output on to the user, so that none of it can be taken for an event."""
        if self._console is not None and text:
            lines = self._redactor.redact_text(text).removesuffix("\n")
            lines = lines.replace(EVENT_PREFIX, EVENT_PREFIX.strip() + "\t")
            write_all(self._console, f"{lines}\n".encode(errors="replace"))

    def close(self) -> None:
        os.close(self._file)

"""The history file: what each test did in the main branch's latest runs."""

import zlib
from collections import Counter
from collections.abc import Iterable
from itertools import compress, filterfalse
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from oddout.analysis.history.origin import Origin, RunIdentity, identify_runs, state_of
from oddout.analysis.history.signatures import Signature, signatures_of
from oddout.analysis.model import BackendResults, Triage
from oddout.core.errors import UsageError
from oddout.core.files import write_atomically
from oddout.core.test_ids import is_generated
from oddout.formats.versions import refuse_newer

SCHEMA = 1
RUNS_KEPT = 120  # of each backend

NOT_RUN, PASSED, FAILED, FLAKY = range(4)
_CODES = {"passed": PASSED, "failed": FAILED, "flaky": FLAKY}


class PastRun(Struct, frozen=True):
    """One run of one backend."""

    backend: str
    run: RunIdentity
    complete: bool
    environment: dict[str, str]  # see BackendEnvironment.flat
    families: frozenset[str]  # of the causes seen; unlike their ids, siblings never swap these
    packed: bytes  # one code for each of History.tests, compressed
    failures: bytes = b""  # see `signatures`; empty if an earlier release wrote the run

    @property
    def state(self) -> str:
        return state_of(self.run, self.environment)

    def signatures(self) -> dict[str, list[Signature]]:
        """How each failing test failed."""
        content = zlib.decompress(self.failures)
        return msgspec.msgpack.decode(content, type=dict[str, list[Signature]])

    def is_on_hardware_of(self, backend: BackendResults) -> bool:
        return self.environment.get("architecture", "") == backend.environment.architecture

    def outcomes(self, length: int) -> bytes:
        return zlib.decompress(self.packed).ljust(length, bytes([NOT_RUN]))


class IssueCopy(Struct, frozen=True):
    """An issue's marker, kept because a transfer to another repository takes the issue away."""

    number: int
    title: str
    marker: str
    transferred: bool = False


class History(Struct, frozen=True):
    """The file's content. Its first keys are required, so that no other file is taken for one."""

    schema: int
    tests: tuple[str, ...]
    entries: tuple[PastRun, ...]  # oldest first
    issues: tuple[IssueCopy, ...] = ()

    @property
    def backends(self) -> list[str]:
        """Those of the latest run."""
        runs = [(entry.run.number or entry.run.date, entry.backend) for entry in self.entries]
        return sorted({backend for run, backend in runs if run == runs[-1][0]})

    def of(self, backend: str) -> list[PastRun]:
        return [entry for entry in self.entries if entry.backend == backend]

    def tests_of(self, entry: PastRun) -> set[str]:
        """Those that ran in it."""
        return set(compress(self.tests, entry.outcomes(0)))


class _Version(Struct):
    schema: int


def load_history(path: Path | None) -> History:
    """The history in `path`; an empty one if there is no such file yet."""
    if not (path and path.exists()):
        return History(SCHEMA, (), ())
    content = path.read_bytes()
    try:
        refuse_newer(msgspec.json.decode(content, type=_Version).schema, SCHEMA, path)
        history = msgspec.json.decode(content, type=History)
        for entry in history.entries:
            entry.outcomes(0)
            zlib.decompress(entry.failures or zlib.compress(b""))
    except (ValueError, zlib.error, msgspec.DecodeError) as error:
        raise UsageError(
            f"{path} is damaged, or is not a history file: {error}",
            "Name another file, or delete this one to start afresh.",
        ) from None
    return history


def save_history(history: History, path: Path) -> None:
    write_atomically(path, msgspec.json.encode(history, order="deterministic"))


def record(history: History, triage: Triage, origin: Origin) -> History:
    """The history with these results in it, once however often they are recorded."""
    runs = identify_runs(triage, origin)
    fresh = [
        backend
        for backend in triage.backends
        if not (origin.selection or backend.partial or backend.one_off)
        if not all(map(is_generated, backend.results))
        if _is_news(runs[backend.name], history.of(backend.name), backend)
    ]
    if not fresh:
        return history
    tests = dict.fromkeys(history.tests)
    for backend in fresh:
        tests.update(dict.fromkeys(filterfalse(is_generated, backend.results)))
    added = [_entry(backend, runs[backend.name], triage, tests) for backend in fresh]
    return _trimmed(replace(history, tests=tuple(tests), entries=(*history.entries, *added)))


def _entry(
    backend: BackendResults, run: RunIdentity, triage: Triage, tests: Iterable[str]
) -> PastRun:
    codes = bytes(
        _CODES.get(result.outcome, NOT_RUN) if (result := backend.results.get(test)) else NOT_RUN
        for test in tests
    )
    causes = [cause for cause in triage.causes if backend.name in cause.backends]
    failures = {t: signatures_of(t, r) for t, r in backend.failures.items() if not is_generated(t)}
    return PastRun(
        backend.name,
        run,
        backend.complete,
        backend.environment.flat(),
        frozenset(f for cause in causes for f in (cause.family, *cause.families_by_symptom)),
        zlib.compress(codes),
        zlib.compress(msgspec.msgpack.encode(failures)),
    )


def _is_news(run: RunIdentity, earlier: list[PastRun], backend: BackendResults) -> bool:
    return not any(
        run.id == entry.run.id
        or (
            entry.is_on_hardware_of(backend) and run.older_than(entry.run.number, entry.run.started)
        )
        for entry in earlier
    )


def _trimmed(history: History) -> History:
    """Without the oldest runs, and without the tests that only those ran."""
    tests, entries = history.tests, history.entries
    left = Counter(entry.backend for entry in entries)
    kept = []
    for entry in entries:
        if left[entry.backend] <= RUNS_KEPT:
            kept.append(entry)
        left[entry.backend] -= 1
    ran = 0
    for entry in kept:
        ran |= int.from_bytes(entry.outcomes(0), "little")
    alive = [at for at, code in enumerate(ran.to_bytes(len(tests), "little")) if code]
    if 2 * len(alive) >= len(tests):  # not yet worth repacking every run
        return replace(history, entries=tuple(kept))
    repacked = []
    for entry in kept:
        codes = bytes(map(entry.outcomes(len(tests)).__getitem__, alive))
        repacked.append(replace(entry, packed=zlib.compress(codes)))
    return replace(history, tests=tuple(tests[at] for at in alive), entries=tuple(repacked))

"""The tests of a cause in a results folder, for `run --cause` and `bisect`."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from oddout.analysis.toml_files import suggestion
from oddout.core.errors import UsageError
from oddout.core.files import write_atomically
from oddout.core.test_ids import node_id
from oddout.formats.operations import LESS_PRECISE
from oddout.formats.triage import CauseRecord, TriageRecord
from oddout.publish.reports.triage_json import read_triage

# An edit makes results stale, and their causes then leave triage.json before they are fixed.
EARLIER_CAUSES = ".earlier-causes.json"
_MOST_EARLIER = 500


@dataclass(frozen=True)
class CauseTests:
    """What it takes to see a cause again."""

    id: str
    backends: tuple[str, ...]
    runner: str  # on which its first backend ran, where known
    diagnosis: str
    less_precise: bool  # its operation loses digits, and is not wrong
    flaky: bool
    # Each ends in a test of the cause, after those that must run before it in the same process.
    sequences: tuple[tuple[str, ...], ...]  # the example's is the first


def find_cause(cause_id: str, folders: Sequence[Path]) -> CauseTests:
    """From the first of these results folders that has it."""
    ids: list[str] = []
    for results in folders:
        causes = _earlier(results) | _current(results)
        if cause := causes.get(cause_id):
            if not cause.sequences:  # a fixture's, as an earlier release wrote it
                raise UsageError(f"{results} does not name its tests.", "Run `oddout triage`.")
            return cause
        ids += causes
    raise UsageError(
        f"There is no cause {cause_id!r} in {' or '.join(map(str, dict.fromkeys(folders)))}.",
        suggestion(cause_id, ids[-20:]) if ids else "Run the suite, or `oddout triage`, first.",
    )


def remember_causes(results: Path) -> None:
    """Call before a run replaces triage.json."""
    with contextlib.suppress(UsageError, OSError):  # a run must not depend on this
        if current := _current(results):
            earlier = [cause for cause in _earlier(results).values() if cause.id not in current]
            causes = [*earlier[-_MOST_EARLIER:], *current.values()]
            write_atomically(results / EARLIER_CAUSES, msgspec.json.encode(causes))


def _earlier(results: Path) -> dict[str, CauseTests]:
    try:
        causes = msgspec.json.decode((results / EARLIER_CAUSES).read_bytes(), type=list[CauseTests])
    except (OSError, msgspec.DecodeError):
        return {}
    return {cause.id: cause for cause in causes}


def _current(results: Path) -> dict[str, CauseTests]:
    if not (triage := read_triage(results)):
        return {}
    tests: dict[str | None, list[str]] = {}
    for finding in triage.findings:
        tests.setdefault(finding.cause, []).append(finding.test)
    return {cause.id: _tests_of(cause, tests.get(cause.id, []), triage) for cause in triage.causes}


def _tests_of(cause: CauseRecord, tests: list[str], triage: TriageRecord) -> CauseTests:
    sequences: list[tuple[str, ...]] = []
    for test in dict.fromkeys([cause.example, *tests]):
        after = tuple(map(node_id, cause.after.get(test, ())))
        if test.startswith("<fixture "):
            sequences += [(each,) for each in after]
        else:
            sequences.append((*after, node_id(test)))
    backend = triage.backends.get(cause.backends[0])
    return CauseTests(
        cause.id,
        cause.backends,
        backend.environment.get("runner", "") if backend else "",
        cause.diagnosis,
        less_precise=bool(cause.operation and cause.operation.severity in LESS_PRECISE),
        flaky=cause.verdict == "flaky" and not cause.after,
        sequences=tuple(sequences),
    )

"""What earlier runs say about a cause, in sentences."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import msgspec

from oddout.analysis.history import store
from oddout.analysis.history.origin import Origin
from oddout.analysis.history.store import FAILED, FLAKY, PASSED, RUNS_KEPT, History, PastRun
from oddout.analysis.model import BackendResults, Cause, Triage
from oddout.core.test_ids import listed

RECENT = 30  # runs over which rates are counted
CHANGES_SHOWN = 8


class CauseInRun(NamedTuple):
    """What one cause's tests did in one run."""

    entry: PastRun
    codes: bytes

    @property
    def bad(self) -> bool:
        return FAILED in self.codes or FLAKY in self.codes

    def clears(self, other: "CauseInRun") -> bool:
        """Whether nothing failed here, and what failed in `other` really ran and passed."""
        return not self.bad and all(
            mine == PASSED
            for mine, theirs in zip(self.codes, other.codes, strict=True)
            if theirs in (FAILED, FLAKY)
        )


def with_history(triage: Triage, earlier: History, origin: Origin, path: Path | None) -> Triage:
    """Say what earlier runs know of each cause. A run of the main branch is saved in `path`."""
    history = store.record(earlier, triage, origin)
    if path and origin.main_branch:
        store.save_history(history, path)
    return explain(triage, history)


def explain(triage: Triage, history: History) -> Triage:
    """The triage with `Cause.history` filled in, from a history that includes these results."""
    position = {test: at for at, test in enumerate(history.tests)}
    # For each cause, the backends of which each sentence is true.
    sentences: dict[int, dict[str, list[str]]] = defaultdict(dict)
    for backend in triage.backends:
        causes = {at: c for at, c in enumerate(triage.causes) if backend.name in c.backends}
        entries = history.of(backend.name) if causes else []
        outcomes = [entry.outcomes(len(position)) for entry in entries]
        for at, cause in causes.items():
            columns = [position[test] for test in cause.tests if test in position]
            runs_seen = [
                CauseInRun(entry, bytes(map(codes.__getitem__, columns)))
                for entry, codes in zip(entries, outcomes, strict=True)
            ]
            for said in _sentences(cause, runs_seen, backend):
                sentences[at].setdefault(said, []).append(backend.name)
    explained = [
        msgspec.structs.replace(cause, history=tuple(_merged(sentences[at], cause)))
        for at, cause in enumerate(triage.causes)
    ]
    return msgspec.structs.replace(triage, causes=tuple(explained))


def _merged(sentences: dict[str, list[str]], cause: Cause) -> Iterator[str]:
    for said, names in sentences.items():
        yield said if len(names) == len(cause.backends) else f"On {listed(names)}: {said}"


def _sentences(cause: Cause, runs_seen: list[CauseInRun], backend: BackendResults) -> Iterator[str]:
    # A run in which no operation was located has the same failures under other families.
    families = cause.families_by_symptom | {cause.family}
    failed_in = (at for at, s in enumerate(runs_seen) if s.bad and families & s.entry.families)
    first = next(failed_in, None)
    if first is None or len(runs_seen) < 2:  # one run is no history
        return
    when = _when(runs_seen[first].entry)
    if first:
        yield f"First seen on {when}."
    else:
        oldest = "oldest run kept" if len(runs_seen) == RUNS_KEPT else "first run on record"
        yield f"Seen since the {oldest}, on {when}."
    # A broken machine's failures say nothing about the tests.
    ran = [s for s in runs_seen if any(s.codes) and (s.entry.complete or s is runs_seen[-1])]
    alike = [s for s in ran if s.entry.is_on_hardware_of(backend)]
    since = [s for s in runs_seen[first:] if s.entry.complete and any(s.codes)][-RECENT:]
    if cause.verdict != "flaky":  # a flaky test's last good run is luck
        yield from _last_good(alike)
    yield from _rate(alike[-RECENT:])
    yield from _follows(since, "architecture") or _follows(since, "host")


def _when(entry: PastRun) -> str:
    return entry.run.date + (f" at commit {entry.run.commit[:12]}" if entry.run.commit else "")


def _last_good(runs_seen: list[CauseInRun]) -> Iterator[str]:
    onset = None
    for seen in reversed(runs_seen):
        if seen.bad:
            onset = seen
        elif onset and seen.clears(onset):
            good, bad = seen.entry, onset.entry
            if good.run.commit and good.run.commit == bad.run.commit:
                yield f"Last passed on {_when(good)}; the same commit then failed."
            else:
                yield f"Last passed on {_when(good)}; failed on {_when(bad)}."
            yield from _changes(good.environment, bad.environment)
            return


def _changes(good: dict[str, str], bad: dict[str, str]) -> Iterator[str]:
    facts = sorted((good.keys() | bad.keys()) - {"commit", "source", "runner note"})
    changes = [
        f"{fact} {good.get(fact, 'absent')} → {bad.get(fact, 'absent')}"
        for fact in facts
        if good.get(fact) != bad.get(fact)
    ]
    if changes:
        more = len(changes) - CHANGES_SHOWN
        rest = f" and {more} more" if more > 0 else ""
        yield f"Changed between those runs: {', '.join(changes[:CHANGES_SHOWN])}{rest}."
    elif facts:
        yield "The recorded environment did not change between those runs."


def _rate(runs_seen: list[CauseInRun]) -> Iterator[str]:
    bad = [seen.bad for seen in runs_seen]
    flaked = sum(FLAKY in seen.codes for seen in runs_seen)
    if len(bad) < 2:
        return
    streaks = [len(list(runs)) for _, runs in groupby(bad[bad.index(any(bad)) :])]
    states = [{s.entry.state for s in runs_seen if s.bad == side} for side in (False, True)]
    if flaked:
        outright = f", and failed outright in {sum(bad) - flaked} more" * (sum(bad) > flaked)
        yield f"Flaked in {flaked} of the last {len(bad)} runs{outright}."
    elif len(streaks) == 3 and not (states[0] & states[1]) - {""}:
        passed = f"{streaks[1]} run{'s' * (streaks[1] > 1)}"
        yield f"A relapse: it had failed before, and then passed in {passed}."
    elif bad != sorted(bad):
        yield f"Comes and goes: failed in {sum(bad)} of the last {len(bad)} runs."
    elif sum(bad) > 1:
        yield f"Failed in each of the last {sum(bad)} runs."


def _follows(runs_seen: list[CauseInRun], fact: str) -> list[str]:
    """Whether the failures keep to some values of `fact`, such as one host."""
    groups: dict[str, list[bool]] = defaultdict(list)
    for seen in runs_seen:
        groups[seen.entry.environment.get(fact, "")].append(seen.bad)
    failing = sorted(value for value, bad in groups.items() if any(bad))
    passing = sorted(value for value, bad in groups.items() if not any(bad))
    if "" in groups or len(failing) != 1:
        return []
    failed, runs = sum(groups[failing[0]]), len(groups[failing[0]])
    elsewhere = len(runs_seen) - runs
    # A flake that strikes anywhere at this rate would rarely miss all the other runs.
    if min(failed, elsewhere) < 2 or (1 - failed / runs) ** elsewhere > 0.1:
        return []
    return [
        f"Follows the {fact} {failing[0]}, not the backend: failed in {failed} of {runs} runs "
        f"there, and in none of {elsewhere} on {', '.join(passing)}."
    ]

"""Which of the collected tests this job runs."""

import heapq
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from oddout.core.digest import text_digest
from oddout.core.test_ids import family
from oddout.formats.durations import estimate
from oddout.formats.job import Job
from oddout.formats.journal import Attempt, Collected, Journal

# No piece is more than this part of a shard, which bounds the difference between shards.
_PIECES_PER_SHARD = 16


class CollectedTest(NamedTuple):
    """What the controller needs to know of a test to schedule it."""

    nodeid: str
    address: str = ""  # pytest's own id
    group: str = ""  # tests of one group run in one worker, in their order
    multi_gpu: bool = False


def record_plan(
    job: Job,
    journal: Journal,
    collected: Sequence[CollectedTest],
    modules: Sequence[Attempt],
    recorded: Mapping[str, float],
) -> list[CollectedTest]:
    """Journal what this job has to run, and return what is left of it.

    That is the tests without a result, and the earlier ones of their groups.
    `modules` are those that failed or were skipped as a whole. Every shard meets them, so the
    first reports them.
    """
    tests, split = list(collected), {}
    if job.only is not None or job.chosen:
        only = set(job.only or itertools.chain(*job.chosen))
        named = {test.nodeid for test in tests if is_named(test.nodeid, only)}
        tests = group_sequences(_with_predecessors(tests, named), job.chosen)
        files = {nodeid.partition("::")[0] for nodeid in only}
        modules = [
            module
            for module in modules
            if is_named(module.nodeid, only) or any(is_named(f, [module.nodeid]) for f in files)
        ]
    if job.shard:
        index, count = job.shard
        shards = split_into_shards(tests, count, recorded)
        split = {
            "collection": _digest(sorted(shards)),
            "collection-size": str(len(shards)),
            "split": _digest(sorted(shards.items())),
        }
        tests = [test for test in tests if shards[test.nodeid] == index]
        modules = modules if index == 1 else []
    done = journal.state.results
    modules = [module for module in modules if module.nodeid not in done]
    planned = [test.nodeid for test in tests]
    left = {nodeid for nodeid in planned if nodeid not in done}
    journal.write(Collected(len(left) + len(modules), planned, split))
    for module in modules:
        journal.write(module)
    # A test that ended its process would only end the next one too.
    harmless = [test for test in tests if test.nodeid in left or not done[test.nodeid].kind]
    return _with_predecessors(harmless, left)


def _digest(value: object) -> str:
    return text_digest(repr((value,)), 16)  # stored in JUnit files, so its form must stay


def _with_predecessors(
    tests: Sequence[CollectedTest], wanted: Collection[str]
) -> list[CollectedTest]:
    """The wanted tests, and those that come before them in their groups."""
    last = {test.group: at for at, test in enumerate(tests) if test.nodeid in wanted and test.group}
    return [
        test
        for at, test in enumerate(tests)
        if test.nodeid in wanted or at < last.get(test.group, -1)
    ]


def group_sequences(
    tests: list[CollectedTest], sequences: Sequence[Sequence[str]]
) -> list[CollectedTest]:
    """Return `tests` with the members of `sequences` in one group, each after its predecessors."""
    sequences = [sequence for sequence in sequences if sequence[1:]]
    members = set(itertools.chain(*sequences))
    groups = {test.group for test in tests if test.nodeid in members and test.group}
    place: dict[str, float] = {test.nodeid: at for at, test in enumerate(tests)}
    for sequence in sequences:
        for before, after in itertools.pairwise(filter(place.__contains__, sequence)):
            place[after] = max(place[after], math.nextafter(place[before], math.inf))
    return [
        test._replace(group="sequence") if test.nodeid in members or test.group in groups else test
        for test in sorted(tests, key=lambda test: place[test.nodeid])
    ]


def is_named(nodeid: str, names: Collection[str]) -> bool:
    """Whether `names` has this test, or its function, class, module or a folder above it."""
    function = nodeid.partition("[")[0]
    parents = [function[: found.start()] for found in re.finditer(r"/|::", function)]
    return any(name in names for name in (nodeid, function, *parents))


def split_into_shards(
    tests: Sequence[CollectedTest], count: int, recorded: Mapping[str, float]
) -> dict[str, int]:
    """Each test's shard, counted from 1. It depends on the ids and durations, not their order."""
    ordered = sorted(tests)
    seconds = estimate((test.nodeid for test in ordered), recorded)
    cost = {nodeid: max(round(time * 1000), 1) for nodeid, time in seconds.items()}
    # With nothing recorded, dealing out single tests spreads each slow family over all shards.
    limit = sum(cost.values()) / count / _PIECES_PER_SHARD if recorded else 0
    weighed = [(sum(map(cost.__getitem__, piece)), piece) for piece in pieces(ordered, cost, limit)]
    loads = [(0, index) for index in range(1, count + 1)]
    shards = {}
    for weight, piece in sorted(weighed, key=lambda entry: -entry[0]):
        load, index = loads[0]
        heapq.heapreplace(loads, (load + weight, index))
        shards.update(dict.fromkeys(piece, index))
    return shards


def pieces(
    tests: Sequence[CollectedTest], cost: Mapping[str, float], limit: float
) -> list[list[str]]:
    """Tests that belong together: a whole group, or a run of one family that fits in `limit`.

    The cases of a family share compiled programs, which one process then needs only once.
    """
    found: list[list[str]] = []
    groups: dict[str, list[str]] = defaultdict(list)
    previous, weight = None, 0.0
    for test in tests:
        if test.group:
            if test.group not in groups:
                found.append(groups[test.group])
            groups[test.group].append(test.nodeid)
            previous = None
            continue
        weight += cost[test.nodeid]
        if family(test.nodeid) != previous or weight > limit:
            found.append([])
            previous, weight = family(test.nodeid), cost[test.nodeid]
        found[-1].append(test.nodeid)
    return found

"""Checks that a backend's shards add up to one whole run."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from oddout.analysis.junit.bazel import parse_log_path
from oddout.analysis.junit.latest import StoredRun
from oddout.core.test_ids import listed

Place = tuple[int, ...]  # index from 1, count
_IN_PATH = re.compile(r"shard[-_]?([0-9]{1,4})[-_]of[-_]([0-9]{1,4})")


def missing_shards(places: Collection[Place]) -> str:
    counts = {count for _, count in places}
    if len(counts) != 1:
        return ""
    (count,) = counts
    missing = [f"{index}/{count}" for index in range(1, count + 1) if (index, count) not in places]
    remedy = "Run each, or download its results too."
    return f"Missing shard: {listed(missing)}. {remedy}" if missing else ""


def find_missing_file_shards(paths: Iterable[Path]) -> list[str]:
    """Return a problem for each series of plain files whose paths show that a shard is missing.

    Each Bazel target is a series. Of other files, those with the same shard count are one.
    """
    series: dict[tuple[str, int], set[int]] = defaultdict(set)
    for path in paths:
        target = parse_log_path(path)
        if target and target.shard != (1, 1):
            index, count = target.shard
            series[str(Path(*target.path)), count].add(index)
        elif matches := _IN_PATH.findall(str(path)):
            index, count = map(int, matches[-1])
            series["", count].add(index)
    problems = []
    for (directory, count), indexes in series.items():
        offset = 1 if 0 in indexes else 0  # some tools count from 0
        if problem := missing_shards({(index + offset, count) for index in indexes}):
            problems.append(f"{directory}: {problem}" if directory else problem)
    return problems


def shard_problems(shards: Sequence[StoredRun]) -> Iterator[str]:
    if not any(shard.record.shard for shard in shards):
        return
    aspects: dict[str, list[str | None]] = {
        "numbers of shards": [str(shard.place[1]) for shard in shards],
        "commits": [shard.record.commit for shard in shards],
        "versions of the code": [shard.record.source for shard in shards],
        "pytest arguments": [" ".join(shard.record.pytest_args) for shard in shards],
        "collected tests": [_recorded(shard, "oddout.collection") for shard in shards],
        "splits (durations.json)": [_recorded(shard, "oddout.split") for shard in shards],
    }
    for aspect, values in aspects.items():
        examples = {v: shard for v, shard in zip(values, shards, strict=True) if v is not None}
        if len(examples) > 1:
            which = "; ".join(f"{value or 'none'} in {s.path}" for value, s in examples.items())
            yield f"Mismatched shards, with different {aspect}: {which}. Keep those of one run."
            break  # the later aspects follow from the earlier
    for place, times in Counter(shard.place for shard in shards).items():
        if times > 1:
            paths = listed([str(shard.path) for shard in shards if shard.place == place])
            yield f"Repeated shard {place[0]}/{place[1]}: {paths}. Keep one of them."


def _recorded(shard: StoredRun, name: str) -> str | None:
    return dict(pair for suite in shard.suites for pair in suite.properties).get(name)

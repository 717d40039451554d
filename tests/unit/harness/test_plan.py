import random
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from oddout.formats.durations import read_durations
from oddout.formats.job import Job
from oddout.formats.journal import Journal
from oddout.harness import plan
from oddout.harness.controller.schedule import Schedule
from oddout.harness.retries.narrowing import narrow
from tests.projects import REPOSITORY

suites = st.lists(
    st.tuples(st.integers(0, 5), st.sampled_from(["", "", "", "g", "h"]), st.floats(0.001, 30)),
    max_size=60,
)


def build(rows):
    tests = [
        plan.CollectedTest(f"t.py::f{f}[{n}]", group=group) for n, (f, group, _) in enumerate(rows)
    ]
    return tests, {test.nodeid: row[2] for test, row in zip(tests, rows, strict=True)}


@given(suites, st.integers(1, 9), st.randoms(), st.booleans())
def test_each_test_is_in_one_shard_whatever_the_order(rows, count, chance, recorded):
    tests, seconds = build(rows)
    seconds = seconds if recorded else {}
    shards = plan.split_into_shards(tests, count, seconds)
    assert shards.keys() == {test.nodeid for test in tests}
    assert set(shards.values()) <= set(range(1, count + 1))
    assert len({shards[test.nodeid] for test in tests if test.group == "g"}) <= 1
    assert plan.split_into_shards(chance.sample(tests, len(tests)), count, seconds) == shards


def test_eight_shards_are_even_with_durations_and_nearly_so_without():
    chance = random.Random(0)
    scales = [chance.lognormvariate(0, 1.2) for _ in range(60)]
    rows = [(f, "", s * chance.uniform(0.5, 1.5)) for f, s in enumerate(scales) for _ in range(40)]
    tests, seconds = build(rows)
    for recorded, spread in ((seconds, 1.02), ({}, 1.15)):
        loads = Counter()
        for nodeid, shard in plan.split_into_shards(tests, 8, recorded).items():
            loads[shard] += seconds[nodeid]
        assert max(loads.values()) < spread * min(loads.values())


def test_an_id_names_what_is_below_it_and_nothing_else():
    nodeid = "suite/a.py::Case::test[x::y/z]"
    for name in (nodeid, "suite", "suite/a.py", "suite/a.py::Case", "suite/a.py::Case::test"):
        assert plan.is_named(nodeid, {name})
    assert not plan.is_named(
        nodeid, {"suite/a", "suite/a.py::Case::tes", "suite/a.py::Case::test[x"}
    )


@given(suites, st.integers(1, 5), st.randoms())
def test_every_test_is_handed_out_once_although_workers_die(rows, workers, chance):
    tests, seconds = build(rows)
    schedule, ran = Schedule(tests, seconds, workers), []
    while schedule.waiting:
        worker = chance.randrange(workers)
        nodeid = schedule.take(worker, chance.choice([0, 100]))
        if chance.random() < 0.2:
            schedule.give_back(worker, [nodeid] if nodeid else [])
        elif nodeid:
            ran.append(nodeid)
        else:  # another worker holds a group, and finishes it
            ran += [left for other in range(workers) if (left := schedule.take(other))]
    assert sorted(ran) == sorted(seconds)


@given(suites, st.integers(1, 5))
def test_a_worker_that_is_alone_keeps_the_suites_order(rows, room):
    tests, seconds = build(rows)
    schedule = Schedule(tests, seconds, room)
    assert [schedule.take("a", 100, alone=True) for _ in tests] == list(seconds)


def test_long_tests_start_first_and_on_different_workers():
    tests, seconds = build([(0, "", 0.1)] * 20 + [(1, "", 20), (2, "", 30)])
    schedule = Schedule(tests, seconds, workers=2)
    assert seconds[schedule.take("a")] == 30
    assert seconds[schedule.take("a", seconds_ahead=30)] == 0.1
    assert seconds[schedule.take("b")] == 20


@given(st.integers(1, 500), st.data())
def test_narrowing_finds_exactly_the_culprits_in_few_runs(size, data):
    suspects = [f"t{n}" for n in range(size)]
    culprits = data.draw(st.sets(st.sampled_from(suspects), min_size=1, max_size=3))
    runs = []

    def reproduces(tests):
        runs.append(tests)
        return culprits <= set(tests)

    assert narrow(suspects, reproduces) == [test for test in suspects if test in culprits]
    assert len(runs) <= 2 * len(culprits) * size.bit_length()


def test_eight_shards_of_our_suite_differ_by_under_15_percent():
    recorded = read_durations(REPOSITORY / "suite/durations.json")
    shards = plan.split_into_shards(
        [plan.CollectedTest(nodeid) for nodeid in recorded], 8, recorded
    )
    totals = [sum(recorded[test] for test in shards if shards[test] == n) for n in range(1, 9)]
    assert len(shards) > 3000
    assert max(totals) < 1.15 * min(totals)


def test_a_causes_tests_run_after_their_culprits_in_one_group(tmp_path):
    tests = [plan.CollectedTest(f"t.py::{name}") for name in ("victim", "other", "culprit", "lone")]
    chosen = [["t.py::culprit", "t.py::removed", "t.py::victim"], ["t.py::lone"]]
    journal = Journal(tmp_path / "journal", None)
    planned = plan.record_plan(Job("a", "cpu", [], "", chosen=chosen), journal, tests, [], {})
    journal.close()
    names = [(test.nodeid.removeprefix("t.py::"), bool(test.group)) for test in planned]
    assert names == [("culprit", True), ("victim", True), ("lone", False)]


@given(suites, st.data())
def test_likely_failures_come_first_and_groups_stay_in_order(rows, data):
    tests, seconds = build(rows)
    failed, changed = (data.draw(st.sets(st.sampled_from([*seconds, "gone"]))) for _ in range(2))
    schedule = Schedule(tests, seconds, 2, [failed, changed])
    order = [schedule.take("a") for _ in tests]
    groups = {test.nodeid: test.group for test in tests}
    ranks = [
        (test not in failed, test not in failed | changed) for test in order if not groups[test]
    ]
    assert ranks == sorted(ranks) and sorted(order) == sorted(seconds)
    assert [t for t in order if groups[t] == "g"] == [t for t in seconds if groups[t] == "g"]

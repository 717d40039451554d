"""Which generated programs a run takes."""

from types import SimpleNamespace

from oddout.core.test_ids import generated_test, program_of
from oddout.harness.fuzz import rounds as module


def numbers_run(monkeypatch, *, seconds, shard=None, earlier=()):
    """With one worker, on which each program takes a tenth of a second."""
    numbers = []
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: len(numbers) / 10))
    job = SimpleNamespace(
        shard=shard, only=None, fuzz_programs=[], fuzz_seed=7, fuzz_seconds=seconds
    )
    journal = SimpleNamespace(state=SimpleNamespace(results=[*map(generated_test, earlier)]))
    for tests in module.rounds(job, journal, 1):
        numbers += [program_of(test)[1] for test in tests]
    return numbers


def test_the_time_is_used_and_not_exceeded(monkeypatch):
    numbers = numbers_run(monkeypatch, seconds=600)
    assert numbers == [*range(len(numbers))]
    assert 5950 < len(numbers) <= 6000


def test_shards_share_no_program_and_leave_none_out(monkeypatch):
    parts = [numbers_run(monkeypatch, seconds=30, shard=(index, 3)) for index in (1, 2, 3)]
    assert sorted(number for part in parts for number in part) == [*range(3 * len(parts[0]))]


def test_a_resumed_run_repeats_nothing_of_its_seed(monkeypatch):
    assert numbers_run(monkeypatch, seconds=1, earlier=["7-0", "7-2", "8-1"])[:3] == [1, 3, 4]

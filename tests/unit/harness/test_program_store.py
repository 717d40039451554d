import os
import threading

from oddout.core.files import prune
from oddout.harness.worker.program_store import ProgramStore


def test_a_damaged_program_is_a_miss(tmp_path):
    store = ProgramStore(tmp_path, lock_timeout=0)
    store.put("key", b"program")
    whole = (tmp_path / "key").read_bytes()
    assert store.get("key") == b"program"
    for damaged in [*(whole[:size] for size in range(len(whole))), whole[:-1] + b"?", bytes(11)]:
        (tmp_path / "key").write_bytes(damaged)
        assert store.get("key") is None


def test_a_worker_waits_for_the_one_that_is_compiling_but_not_for_ever(tmp_path):
    store, found = ProgramStore(tmp_path, lock_timeout=600), []

    def second():
        with store.lock("key"):
            found.append(store.get("key"))

    with store.lock("key"):
        waiting = threading.Thread(target=second)
        waiting.start()
        waiting.join(0.05)
        store.put("key", b"program")
    waiting.join()
    with store.lock("other"), ProgramStore(tmp_path, lock_timeout=0).lock("other"):
        assert found == [b"program"]
    assert [path.name for path in tmp_path.iterdir()] == ["key"]


def test_pruning_keeps_what_was_used_last(tmp_path):
    store = ProgramStore(tmp_path, lock_timeout=0)
    for age, key in enumerate("abc"):
        store.put(key, bytes(96))
        os.utime(tmp_path / key, (age, age))
    store.get("a")
    prune(tmp_path, limit=250)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "c"]

"""When a stored confirmation is reused, and when it is not."""

import dataclasses

import pytest

from oddout.formats.job import Job
from oddout.formats.journal import Attempt, FailureRecord
from oddout.formats.operations import Operation
from oddout.harness.retries.confirmation_store import compute_failure_key, open_store

BUNDLE = "evidence/operation-1"
OPERATION = Operation(["ne"], ["float32[3]"], "wrong", "misses NaN", True, evidence=BUNDLE)
SECRET = "Zk3-secret-value"


@pytest.fixture
def job(tmp_path, monkeypatch):
    """A job whose cache holds one confirmation, and whose run directory is empty."""
    monkeypatch.setenv("API_TOKEN", SECRET)
    for name in ("data", "second", f"first/{BUNDLE}"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "first" / BUNDLE / "repro.py").write_text(f"# {SECRET}")
    first = Job("rocm", "cpu", ["suite"], str(tmp_path / "first"), str(tmp_path / "cache"))
    first = dataclasses.replace(first, inputs_digest="abc", mounts=[str(tmp_path / "data")])
    open_store(first, tmp_path / "scratch").save("key", [OPERATION])
    return dataclasses.replace(first, out=str(tmp_path / "second"))


def restore(job, tmp_path, **changes):
    return open_store(dataclasses.replace(job, **changes), tmp_path / "scratch2").restore("key")


def test_confirmation_is_restored_with_its_redacted_bundle(job, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_RUN_ID", "another")
    assert restore(job, tmp_path, shard=[2, 3]) == [OPERATION]
    assert (tmp_path / "second" / BUNDLE / "repro.py").read_text() == "# ***"


@pytest.mark.parametrize(
    "changes",
    [
        {"inputs_digest": "edited"},
        {"backend": "cuda"},
        {"cache_key": "another driver"},
        {"pytest_args": ["-W", "error"]},
        {"cache": None},
    ],
)
def test_changed_job_does_not_reuse_confirmation(job, tmp_path, changes):
    assert restore(job, tmp_path, **changes) == []


def test_changed_env_var_does_not_reuse_confirmation(job, tmp_path, monkeypatch):
    monkeypatch.setenv("MYLIB_MODE", "fast")
    assert restore(job, tmp_path) == []


def test_changed_mount_does_not_reuse_confirmation(job, tmp_path):
    (tmp_path / "data/weights.npy").write_text("new")
    assert restore(job, tmp_path) == []


def test_scope_reads_main_cache_and_does_not_write_it(job, tmp_path):
    scoped = dataclasses.replace(job, cache=str(tmp_path / "scope"), main_cache=job.cache)
    assert restore(scoped, tmp_path) == [OPERATION]
    open_store(scoped, tmp_path / "scratch").save("scoped key", [OPERATION])
    assert open_store(scoped, tmp_path / "scratch").restore("scoped key") == [OPERATION]
    assert not open_store(job, tmp_path / "scratch").was_searched("scoped key")


@pytest.mark.parametrize("pattern", ["*.zip", "*.jsonl"])
def test_truncated_cache_file_is_a_miss(job, tmp_path, pattern):
    (path,) = (tmp_path / "cache").rglob(pattern)
    path.write_bytes(path.read_bytes()[:40])
    assert restore(job, tmp_path) == []


def test_failure_key_ignores_only_memory_addresses():
    def compute_key(nodeid="t", value="1", message="assert <f at 0x7f304a3cf7e0> == 2", **fields):
        properties = [("oddout.param.n", value)]
        failures = [FailureRecord(message, **fields)]
        return compute_failure_key(Attempt(nodeid, properties=properties, failures=failures))

    assert compute_key() == compute_key(message="assert <f at 0x7f256c6380e0> == 2")
    keys = [
        compute_key(),
        compute_key(nodeid="u"),
        compute_key(value="2"),
        compute_key(message="assert <f at 0x7f304a3cf7e0> == 3"),
        compute_key(statement="assert other"),
        compute_key(subtest="n=2"),
    ]
    assert len(set(keys)) == len(keys)

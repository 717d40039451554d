"""The pod's side, run here on a folder that stands for the pod's disk."""

import contextlib
import io
import json
import subprocess
import sys
import tarfile

import pytest

from oddout.core import pod_main
from tests.projects import write_files

POD_MAIN = [sys.executable, "-P", "-m", pod_main.__name__]
PIPES = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)


@contextlib.contextmanager
def started(*arguments):
    with subprocess.Popen([*POD_MAIN, *map(str, arguments)], **PIPES) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def keep(tmp_path, monkeypatch):
    def start(script):
        monkeypatch.setenv("DROPPED", "here")
        env = {"ADDED": "there", "DROPPED": None}
        command = ["/bin/sh", "-c", script]
        launch = {"command": command, "folder": str(tmp_path), "env": env, "seconds_to_stop": 0.2}
        (tmp_path / pod_main.LAUNCH).write_text(json.dumps(launch))
        return started("supervise", tmp_path)

    return start


def test_failing_tests_do_not_fail_the_pod_and_output_can_be_read_from_any_byte(tmp_path, keep):
    with keep('echo "0123$DROPPED"; echo "$ADDED" >&2; exit 1') as pod:
        with started("follow", tmp_path, 2) as follower:
            assert follower.stdout.read() == b"23\nthere\n"
            assert json.load(follower.stderr) == {"status": 1, "stopped": False, "size": 11}
        assert pod.poll() is None  # the results have not been fetched
        (tmp_path / pod_main.RELEASED).touch()
        assert pod.wait() == 0


@pytest.mark.parametrize(("trap", "status"), [("", -15), ("trap '' TERM;", -9)])
def test_a_stopped_pod_ends_its_harness_and_fails(tmp_path, keep, trap, status):
    with keep(f"{trap} echo up; exec sleep 600") as pod, started("follow", tmp_path, 0) as follower:
        assert follower.stdout.readline() == b"up\n"
        pod.terminate()
        assert json.load(follower.stderr) == {"status": status, "stopped": True, "size": 3}
        (tmp_path / pod_main.RELEASED).touch()
        assert pod.wait() == 143


def test_a_follower_ends_when_oddout_hangs_up(tmp_path):
    with started("follow", tmp_path, 0) as follower:
        follower.stdin.close()
        assert follower.wait() == 0
        assert follower.stderr.read().strip() == b""


def test_a_pod_without_its_gpu_says_so(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with started("find-gpus", "cuda") as survey:
        assert json.load(survey.stdout) == {
            "gpus": [],
            "error": "No NVIDIA GPU: nvidia-smi is not installed.",
        }


def test_only_new_programs_and_the_last_runs_record_leave_the_pod(tmp_path, keep):
    old = ["programs/a/kept", "programs/a/torn", "suites/s/last-run.json"]
    write_files(
        tmp_path / "cache/harness", dict.fromkeys([*old, "suites/s/pytest/v", "kernels/k"], "")
    )
    with keep("cd cache/harness/programs/a; touch kept new draft; mv draft torn"):
        with started("follow", tmp_path, 0) as follower:
            follower.stdout.read()
        with started("pack-cache", tmp_path) as packer:
            archive = tarfile.open(fileobj=io.BytesIO(packer.communicate()[0]))  # noqa: SIM115
    sent = {member.name.removeprefix("harness/") for member in archive if member.isfile()}
    assert sent == {"programs/a/new", *old[1:]}

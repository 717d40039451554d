"""Runs that go well, whatever their tests do."""

import json

from tests.kubernetes.cluster import NODE
from tests.kubernetes.suites import CONFINED, WRONG_ON_ODD


def test_a_failure_comes_back_with_evidence_and_is_tried_on_the_reference(project):
    project.write({"suite/test_it.py": WRONG_ON_ODD + "def test_fine(): pass"})
    output = project.oddout("run", "odd", code=1)
    assert project.verdicts() == {"test_numbers": "backend-only"}
    assert project.counts("odd") == (True, 1, 1)
    assert output.count("is on node") == 2  # one pod for each backend: failing restarts none
    assert len(list(project.results.glob("odd/evidence/*/arrays.npz"))) == 1
    assert "test_numbers" in (project.results / "odd/log.txt").read_text()
    record = project.read("odd/run.json")
    assert (record["runner"], record["host"]) == ("kubernetes", NODE)

    project.write({"suite/test_it.py": "def test_edited(): pass"})
    output = project.oddout("run", "odd")
    assert project.counts("odd") == (True, 1, 0)
    assert "building" not in output
    assert "pushing" not in output


def test_shards_wait_their_turn_for_gpus_in_locked_down_pods(project):
    # Each pod takes both GPUs, so the last one waits longer than `schedule-timeout`.
    backend = 'shards = 3\nenv.WORDS = "$(HOME) $$"'
    project.configure("gpus = 2\nschedule-timeout = 15", backend)
    project.write({"suite/test_it.py": CONFINED})
    output = project.oddout("run", "odd", "--no-reference", code=1)
    assert output.count("created Job") == 1
    assert "Insufficient amd.com/gpu" in output
    assert project.counts("odd") == (True, 10, 1)
    assert len(list(project.results.glob("odd/shard-?-of-3/junit.xml"))) == 3


def test_one_shard_of_the_users_choosing_is_one_pod(project):
    project.configure(backends="shards = 3")
    project.write({"suite/test_it.py": "def test_a(): pass\ndef test_b(): pass"})
    assert project.oddout("run", "odd", "--shard", "2/2").count("is on node") == 1
    assert project.counts("odd")[1:] == (1, 0)


def test_a_large_project_and_its_links_arrive_whole(project):
    (project.root / "suite/data.bin").write_bytes(bytes(range(256)) * 400_000)
    (project.root / "suite/link é.bin").symlink_to(project.root / "suite/data.bin")
    reader = "open('suite/link é.bin', 'rb')"
    test = f"def test_data():\n with {reader} as f: assert f.read() == bytes(range(256)) * 400_000"
    project.write({"suite/test_it.py": test})
    project.oddout("run", "odd")
    assert project.counts("odd") == (True, 1, 0)


def test_a_pod_reports_its_gpu_and_a_run_on_the_cpu_instead_is_not_green(project):
    built = project.oddout("build", "cpu", "--runner", "container").split()
    image = next(word for word in reversed(built) if word.startswith("oddout-cpu:"))
    row = "0, GPU-1, NVIDIA H100 80GB HBM3, 9.0, 81559, 580.65"
    project.write(
        {
            "nvidia-smi": f"#!/bin/sh\necho '{row}'\n",
            "Dockerfile": f"FROM {image}\nCOPY nvidia-smi /usr/bin/\n"
            "RUN chmod 755 /usr/bin/nvidia-smi && mv /opt/oddout /opt/jax\n"
            "ENV PATH=/opt/jax/bin:$PATH\n",
        }
    )
    tables = [
        f'[tool.oddout.backends.{name}]\nplatform = "{name}"\ndockerfile = "Dockerfile"'
        for name in ("cuda", "rocm")
    ]
    lenient = '[tool.oddout.kubernetes.backends.rocm]\nnamespace = "lenient"'
    project.configure(backends="\n".join([*tables, lenient]))
    project.oddout("run", "cuda", "rocm", code=3)
    (gpu,) = project.read("cuda/run.json")["gpus"]
    assert (gpu["name"], gpu["architecture"]) == ("NVIDIA H100 80GB HBM3", "sm_90")
    assert project.counts("cuda") == (False, 0, 0)
    assert f"on node {NODE}: No AMD GPU" in project.problems("rocm")
    assert "device plugin that offers amd.com/gpu" in project.problems("rocm")


def test_doctor_names_the_cluster_and_its_suitable_nodes(project, cluster):
    output = project.oddout("doctor", "odd", env=cluster.env("admin"))
    version = json.loads(cluster.kubectl("get", "--raw=/version"))["gitVersion"]
    assert f"{version}, namespace tests" in output
    assert f"nodes: 1 suitable ({NODE})" in output

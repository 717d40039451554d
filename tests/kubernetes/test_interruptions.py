"""Runs that lose a pod, their connection, their Job or oddout itself."""

import json
import signal

import pytest

from tests.kubernetes.cluster import eventually
from tests.kubernetes.suites import GATED
from tests.projects import finish

RUN = ("run", "odd", "--no-reference")


@pytest.fixture
def start(project, cluster):
    """Start a run, and return its process and its pod once that is at the gate."""
    processes = []

    def start_run(settings=""):
        project.configure(settings)
        project.write({"suite/test_it.py": GATED})
        processes.append(process := project.start(*RUN))
        project.wait_for_results("odd", 2, process)
        (pod,) = cluster.running_pods()
        return process, pod

    yield start_run
    for process in processes:
        with process:
            process.terminate()


def finished_tests(project):
    lines = (project.results / "odd/journal.jsonl").read_text().splitlines()
    events = [json.loads(line) for line in lines]
    return sorted(e["nodeid"].rpartition("::")[2] for e in events if e["event"] == "result")


def assert_whole(project):
    assert project.counts("odd") == (True, 3, 1)
    assert finished_tests(project) == ["test_after", "test_before", "test_gate", "test_numbers"]


def bundles(project):
    return list(project.results.glob("odd/evidence/*/arrays.npz"))


def next_pod(cluster, earlier):
    name = earlier["metadata"]["name"]
    return eventually(lambda: [p for p in cluster.running_pods() if p["metadata"]["name"] != name])[
        0
    ]


def test_an_evicted_pods_shard_goes_on_in_another_and_keeps_its_evidence(project, cluster, start):
    process, pod = start()
    name = pod["metadata"]["name"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    address = f"--raw=/api/v1/namespaces/tests/pods/{name}/eviction"
    cluster.kubectl("create", address, "-f-", typed=json.dumps(eviction))
    cluster.open_gate(next_pod(cluster, pod))
    assert f"lost pod {name}: Eviction API: evicting" in finish(process, 1)
    assert_whole(project)
    assert len(bundles(project)) == 1


def test_a_pod_that_dies_without_notice_loses_no_result(project, cluster, start):
    process, pod = start()
    container = pod["status"]["containerStatuses"][0]["containerID"].partition("://")[2]
    containerd = f"--address=/proc/{cluster.pid}/root/run/node/containerd.sock"
    cluster.run("ctr", containerd, "--namespace=k8s.io", "task", "kill", "--signal=9", container)
    cluster.open_gate(next_pod(cluster, pod))
    assert "it ended with code 137" in finish(process, 1)
    assert_whole(project)


def test_a_shard_that_keeps_losing_its_pod_is_given_up(project, cluster, start):
    process, pod = start()
    for _ in range(3):
        cluster.kubectl("delete", "pod", "--wait=false", pod["metadata"]["name"])
        pod = next_pod(cluster, pod)
    cluster.kubectl("delete", "pod", "--wait=false", pod["metadata"]["name"])
    finish(process, 3)
    assert "lost 4 times; the last time: it was deleted" in project.problems()
    assert project.counts("odd") == (False, 1, 1)


def test_a_cut_connection_is_taken_up_where_it_stopped(project, cluster, start):
    process, pod = start()
    cut = cluster.run("ss", "--kill", "--tcp", "--processes", "dport", "=", "10250")
    assert "kube-apiserver" in cut  # its way to the kubelet
    cluster.open_gate(pod)
    assert "lost pod" not in finish(process, 1)
    assert_whole(project)


def test_cancelling_deletes_the_job_and_resume_runs_the_rest(project, cluster, start):
    process, pod = start()
    (policy,) = cluster.items("networkpolicies")
    assert policy["spec"]["podSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    process.send_signal(signal.SIGINT)
    finish(process, 3)
    assert cluster.items("jobs") == []
    assert project.counts("odd") == (False, 1, 1)
    assert len(bundles(project)) == 1

    process = project.start(*RUN, "--resume")
    cluster.open_gate(next_pod(cluster, pod))
    finish(process, 1)
    assert_whole(project)
    assert len(bundles(project)) == 1


def test_the_job_lasts_as_long_as_oddout_and_no_longer(project, cluster, start):
    process, _ = start("abandon-after = 15")
    eventually(lambda: cluster.items("jobs")[0]["spec"]["activeDeadlineSeconds"] > 35)
    assert cluster.running_pods()
    process.kill()
    cluster.wait_until_empty()
    assert finished_tests(project) == ["test_before", "test_numbers"]


def test_a_job_deleted_by_someone_else_is_incomplete(project, cluster, start):
    process, _ = start()
    cluster.kubectl("delete", "jobs", "--all")
    finish(process, 3)
    assert "was deleted while it ran" in project.problems()
    assert project.counts("odd") == (False, 1, 1)

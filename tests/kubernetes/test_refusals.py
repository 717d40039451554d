"""What cannot run is explained, and not waited on for ever."""

import pytest

from tests.kubernetes.cluster import REGISTRY


@pytest.mark.parametrize(
    ("settings", "cause", "remedy"),
    [
        ("gpus = 3\nschedule-timeout = 8", "Insufficient amd.com/gpu", "`gpus`"),
        ("tolerations = []\nschedule-timeout = 8", "untolerated taint", "`tolerations`"),
        (f'registry-in-cluster = "{REGISTRY}/absent"', "not found", "`image-pull-secrets`"),
        ("user = 0", 'violates PodSecurity "restricted', "`device-groups`"),
        ('runtime-class = "absent"', 'RuntimeClass "absent" not found', "namespace's rules"),
    ],
    ids=["too-many-gpus", "taint", "pull", "root", "runtime-class"],
)
def test_a_pod_that_cannot_start(project, settings, cause, remedy):
    project.configure(settings)
    project.oddout("run", "odd", code=3)
    assert cause in project.problems()
    assert remedy in project.problems()


def test_a_full_quota(project, cluster):
    cluster.add_namespace("full", security="restricted")
    cluster.kubectl("create", "quota", "gpus", "-n", "full", "--hard=requests.amd.com/gpu=0")
    project.configure('namespace = "full"\nschedule-timeout = 10')
    project.oddout("run", "odd", code=3)
    assert "exceeded quota: gpus" in project.problems()


@pytest.mark.parametrize(
    ("user", "settings", "said"),
    [
        ("stranger", "", "may not: create jobs, get jobs"),
        ("admin", 'namespace = "absent"', 'namespaces "absent" not found'),
        ("admin", "gpus = 3", "no node with 3 amd.com/gpu and the label pool=gpu"),
        ("tester", 'labels = { team = "not valid" }', "a valid label must"),
    ],
    ids=["permissions", "namespace", "no-such-node", "label"],
)
def test_what_can_be_known_early_is_said_before_any_job(project, cluster, user, settings, said):
    project.configure(settings)
    output = project.oddout("run", "odd", code=3, env=cluster.env(user))
    assert said in output
    assert "created Job" not in output


def test_a_cluster_that_adds_nodes_on_demand_is_waited_for(project, cluster):
    project.configure("gpus = 3\nscales-from-zero = true\nschedule-timeout = 1")
    assert "created Job" in project.oddout("run", "odd", code=3, env=cluster.env("admin"))


def test_a_registry_that_does_not_answer(project):
    project.configure('registry = "127.0.0.1:5001"')  # inside the cluster's own network
    output = project.oddout("run", "odd", code=3)
    assert "cannot be pushed" in output
    assert "docker login 127.0.0.1:5001" in output

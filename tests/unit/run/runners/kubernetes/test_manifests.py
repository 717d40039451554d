import re

from hypothesis import given
from hypothesis import strategies as st

from oddout.run.runners.kubernetes.manifests import (
    PushedImage,
    job_manifest,
    job_name,
    network_policy,
)

IMAGE = PushedImage("registry.example.com/oddout-rocm:1@sha256:ab", "arm64")


def pod_of(settings):
    return job_manifest("job", settings, IMAGE, 1)["spec"]["template"]["spec"]


@given(st.from_regex(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", fullmatch=True))
def test_every_backend_gives_a_valid_host_name_for_its_last_shard(backend):
    assert re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", f"{job_name(backend)}-255")
    assert job_name(backend) != job_name(backend)


def test_all_shards_run_at_once_in_a_job_that_ends_by_itself(settings_of):
    spec = job_manifest("job", settings_of("rocm"), IMAGE, 8)["spec"]
    assert (spec["completionMode"], spec["completions"], spec["parallelism"]) == ("Indexed", 8, 8)
    assert (spec["activeDeadlineSeconds"], spec["ttlSecondsAfterFinished"]) == (300, 60)


def test_gpus_are_asked_for_and_their_taint_is_tolerated(settings_of):
    pod = pod_of(settings_of("rocm", "gpus = 2\ncpu = 0.5"))
    resources = pod["containers"][0]["resources"]
    assert resources["limits"] == {"amd.com/gpu": "2", "cpu": "0.5", "memory": "8Gi"}
    assert resources["requests"] == resources["limits"]
    assert {"key": "amd.com/gpu", "operator": "Exists", "effect": "NoSchedule"} in pod[
        "tolerations"
    ]


def test_a_cpu_pod_tolerates_no_gpu_taint(settings_of):
    pod = pod_of(settings_of("cpu"))
    assert set(pod["containers"][0]["resources"]["limits"]) == {"cpu", "memory"}
    assert all(each["key"].startswith("node.kubernetes.io/") for each in pod["tolerations"])


def test_settings_reach_the_pod(settings_of):
    text = """
        node-selector = { pool = "a" }
        tolerations = [{ key = "k", effect = "NoExecute", tolerationSeconds = 0 }]
        image-pull-secrets = ["login"]
        runtime-class = "nvidia"
        priority-class = "low"
        device-groups = [44]
    """
    pod = pod_of(settings_of("rocm", text))
    assert pod["nodeSelector"] == {"kubernetes.io/arch": "arm64", "pool": "a"}
    assert pod["tolerations"][0]["tolerationSeconds"] == 0
    assert pod["imagePullSecrets"] == [{"name": "login"}]
    assert (pod["runtimeClassName"], pod["priorityClassName"]) == ("nvidia", "low")
    assert pod["securityContext"]["supplementalGroups"] == [44]


def test_the_users_labels_cannot_replace_the_one_that_finds_the_pods(settings_of):
    settings = settings_of("cpu", 'labels = { "oddout.name" = "x", queue = "q" }')
    job = job_manifest("job", settings, IMAGE, 1)
    for metadata in (job["metadata"], job["spec"]["template"]["metadata"]):
        assert metadata["labels"] == {"oddout": "job", "oddout.name": "job", "queue": "q"}


def test_data_is_mounted_read_only_from_its_claim(settings_of):
    claims = {"/srv/a": "sets", "/oddout-data/1": "sets"}
    pod = job_manifest("job", settings_of("cpu"), IMAGE, 1, claims)["spec"]["template"]["spec"]
    (volume,) = [each for each in pod["volumes"] if "emptyDir" not in each]
    assert volume["persistentVolumeClaim"] == {"claimName": "sets", "readOnly": True}
    mounts = [m for m in pod["containers"][0]["volumeMounts"] if m["name"] == volume["name"]]
    assert {mount["mountPath"]: mount["readOnly"] for mount in mounts} == dict.fromkeys(
        claims, True
    )


def test_tests_that_may_connect_still_take_no_connection():
    job = {"metadata": {"name": "job", "uid": "1"}}
    assert network_policy(job, may_connect=True)["spec"]["policyTypes"] == ["Ingress"]

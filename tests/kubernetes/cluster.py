"""The cluster that cluster.sh starts, as its administrator sees it."""

import contextlib
import json
import re
import subprocess
import time
from pathlib import Path

from tests.projects import REPOSITORY

PROGRAMS = (
    *("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kubectl"),
    *("containerd", "ctr", "docker", "dockerd", "docker-registry", "slirp4netns", "openssl", "ss"),
)
REGISTRY = "127.0.0.1:5000"
NODE = "gpu-node"


class Cluster:
    def __init__(self, folder, pid):
        self.folder = folder
        self.pid = pid
        self.inside = ["nsenter", f"--target={pid}", "--net"]

    def env(self, user):
        return {
            "KUBECONFIG": str(self.folder / f"{user}.kubeconfig"),
            "DOCKER_HOST": f"unix://{self.folder}/docker.sock",
        }

    def run(self, *command, typed=None):
        variables = [f"{name}={value}" for name, value in self.env("admin").items()]
        whole = [*self.inside, "env", *variables, *command]
        done = subprocess.run(whole, input=typed, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def kubectl(self, *arguments, typed=None):
        return self.run("kubectl", f"--cache-dir={self.folder}/kubectl", *arguments, typed=typed)

    def items(self, kinds):
        return json.loads(self.kubectl("get", kinds, "--all-namespaces", "-o=json"))["items"]

    def running_pods(self):
        return [
            pod
            for pod in self.items("pods")
            if pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]
        ]

    def open_gate(self, pod):
        """Let the test that waits in this pod go on."""
        self.kubectl("exec", pod["metadata"]["name"], "--", "touch", "/tmp/gate")

    def add_namespace(self, name, security):
        """With the Role that the manual asks for, and no more, given to the tester."""
        manual = (REPOSITORY / "docs/kubernetes.md").read_text()
        self.kubectl("create", "namespace", name)
        self.kubectl("label", "namespace", name, f"pod-security.kubernetes.io/enforce={security}")
        role = re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1]
        self.kubectl("create", "-n", name, "-f-", typed=role)
        self.kubectl(
            "create", "-n", name, "rolebinding", "oddout", "--role=oddout", "--user=tester"
        )

    def wait_until_empty(self):
        eventually(lambda: not self.items("jobs,pods,networkpolicies"))


def eventually(condition):
    deadline = time.monotonic() + 300
    while not (answer := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.5)
    return answer


@contextlib.contextmanager
def started_cluster(folder):
    script = Path(__file__).with_name("cluster.sh")
    (folder / "cluster.log").unlink(missing_ok=True)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([script, folder], start_new_session=True, **pipes) as process:
        cluster = Cluster(folder, pid := int(process.stdout.readline()))

        def is_ready():
            assert process.poll() is None, (folder / "cluster.log").read_text()
            with contextlib.suppress(AssertionError):
                return " Ready " in cluster.kubectl("get", "nodes")
            return False

        eventually(is_ready)
        # A way out for image builds, which needs no firewall rule.
        outlet = ["slirp4netns", "--configure", "--disable-host-loopback", "--exit-fd=0"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([*outlet, str(pid), "tap0"], stdin=subprocess.PIPE, **quiet):
            yield cluster

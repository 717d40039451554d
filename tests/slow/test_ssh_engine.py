"""DOCKER_HOST=ssh://, with a real sshd as the host's proxy command."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.projects import write_files


@pytest.fixture
def ssh_env(tmp_path, as_root, unavailable):
    """Variables with which the SSH host `lab` is this machine, with the tests' engine."""
    sshd = shutil.which("sshd", path="/usr/sbin")
    if not sshd:
        unavailable("Reaching an engine through SSH needs sshd")
    Path("/run/sshd").mkdir(exist_ok=True)
    key = tmp_path / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    engine_address = os.environ.get("DOCKER_HOST", "unix:///var/run/docker.sock")
    files = {
        "sshd_config": f"""
            HostKey {key}
            AuthorizedKeysFile {key}.pub
            StrictModes no
            UsePAM yes
            SetEnv DOCKER_HOST={engine_address}
        """,
        ".ssh/config": f"""
            Host lab
            ProxyCommand {sshd} -i -f {tmp_path}/sshd_config
            IdentityFile {key}
        """,
        ".ssh/known_hosts": f"lab {key.with_suffix('.pub').read_text()}",
    }
    write_files(tmp_path, files)
    return {"DOCKER_HOST": "ssh://lab", "HOME": str(tmp_path)}


def test_run_and_exec_through_ssh(project, engine, ssh_env):
    project.oddout("run", "odd", env=ssh_env, code=1)
    assert project.verdicts() == {"test_odd": "backend-only"}
    command = ["sh", "-c", "tr a-z A-Z; exit 7"]
    output = project.oddout("exec", "cpu", "--", *command, env=ssh_env, typed="input\n", code=7)
    assert "INPUT" in output


def test_refused_login_is_explained(project, engine, ssh_env, tmp_path):
    (tmp_path / "key.pub").unlink()
    assert "The SSH connection" in project.oddout("run", "cpu", env=ssh_env, code=3)

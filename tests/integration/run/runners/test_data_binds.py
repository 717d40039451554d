"""Where the engine finds the data that `mounts` names."""

import dataclasses

import pytest
from docker.types import Mount

from oddout.core.errors import CannotRunError
from oddout.core.platforms.base import Machine
from oddout.run.config import load_config
from oddout.run.runners.choice import open_runner
from oddout.run.runners.data_binds import create_bind_mounts
from oddout.run.runners.sandbox import output_of, sandbox, start
from tests.projects import write_files


def configure_mounts(project, *mounts):
    backend = '[tool.oddout.backends.cpu]\nplatform = "cpu"'
    project.write({"pyproject.toml": f"[tool.oddout]\nmounts = {list(mounts)}\n{backend}"})
    return load_config(project.root)


def test_containerized_runner_mounts_the_hosts_paths(project, engine, base_image, tmp_path):
    """The CI runner's container has the host's `workspace` at the project's path."""
    write_files(tmp_path, {"workspace/data/a": "shared ", "unshared/b": ""})
    workspace = Mount(str(project.root), str(tmp_path / "workspace"), type="bind")
    command = ["cat", "/proc/self/mountinfo"]
    with sandbox(engine, base_image, command, {"mounts": [workspace]}) as runner_container:
        with start(runner_container) as output:
            write_files(tmp_path, {"root/proc/self/mountinfo": output.read().decode()})
        machine = Machine(tmp_path / "root", {})

        config = configure_mounts(project, "data", "/srv/only-on-the-host")
        in_project, on_host = create_bind_mounts(engine, config, machine)
        assert on_host["Source"] == "/srv/only-on-the-host"
        command = ["cat", f"{in_project['Target']}/a"]
        assert output_of(engine, base_image, command, {"mounts": [in_project]}) == "shared "

        with pytest.raises(CannotRunError, match="not shared with the engine's host"):
            create_bind_mounts(engine, configure_mounts(project, f"{tmp_path}/unshared"), machine)


@pytest.mark.parametrize("mounts", [["data"], []])
def test_selinux_labels_are_disabled_only_for_data_and_never_changed(
    project, engine, base_image, mounts
):
    project.write({"data/a": ""})
    config = configure_mounts(project, *mounts)
    runner = open_runner("container", config, config.backends["cpu"], Machine.this())
    runner.engine.traits = dataclasses.replace(runner.engine.traits, selinux=True)
    runner.environment = base_image
    with runner._container(["true"], {}, tty=False) as container:
        assert ("label=disable" in container.attrs["HostConfig"]["SecurityOpt"]) == bool(mounts)
        binds = [mount for mount in container.attrs["Mounts"] if mount["Type"] == "bind"]
        assert [mount["Mode"] for mount in binds] == [""] * len(mounts)  # neither "z" nor "Z"

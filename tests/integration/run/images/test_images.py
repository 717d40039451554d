"""Building images, on a real engine."""

import io
import json
import re
import signal
import ssl
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from oddout.run.images.recipe import DOCKER_FOLDER, locked_jax_versions
from oddout.run.runners.sandbox import as_stream
from tests.mirror import private_mirror, wheel
from tests.projects import finish, wait_until, write_files

CPU = '[tool.oddout.backends.cpu]\nplatform = "cpu"\n'
OWN_IMAGE_TEST = """
import jax, labtool, localwheel, pathlib

def test_everything_is_there():
    assert (jax.__version__, labtool.NAME, localwheel.NAME) == ("{jax}", "lab", "local")
    assert jax.__file__.startswith("/opt/vendor/")
    assert pathlib.Path("/lab.txt").read_text() == "copied"
"""


def test_an_own_dockerfile_a_wheel_and_a_private_mirror(project, engine, vendor_image, tmp_path):
    local_name, local_content = wheel("localwheel", "1", "NAME = 'local'")
    (project.root / local_name).write_bytes(local_content)
    project.write(
        {
            "pyproject.toml": CPU
            + 'dockerfile = "lab.docker"\nrequirements = ["labtool"]\nwheels = ["*.whl"]',
            "lab.docker": f"FROM {vendor_image}\nCOPY lab.txt /\n",
            "lab.txt": "copied",
            "suite/test_it.py": OWN_IMAGE_TEST.format(jax=locked_jax_versions()[-1]),
        }
    )
    before = set(engine.api.images(quiet=True, all=True))
    package = wheel("labtool", "1", "NAME = 'lab'", requires=["jax<0.5"])
    with private_mirror(tmp_path, "lab:mirror-secret", *package) as proxy:
        usual = Path(ssl.get_default_verify_paths().cafile).read_text()
        (tmp_path / "all.pem").write_text(usual + (tmp_path / "authority.pem").read_text())
        lab = {
            "PIP_EXTRA_INDEX_URL": "https://lab:mirror-secret@mirror.test/",
            "PIP_CERT": str(tmp_path / "all.pem"),
            **dict.fromkeys(["HTTPS_PROXY", "https_proxy"], f"http://lab:proxy-secret@{proxy}"),
        }
        output = project.oddout("run", "cpu", env=lab)
    tag = project.read("cpu/run.json")["image"]
    try:
        assert project.counts("cpu") == (True, 1, 0)
        assert "-secret" not in output
        history = engine.api.history(tag)
        added = set(engine.api.images(quiet=True, all=True)) - before
        assert added <= {layer["Id"] for layer in history}, "the first stage was left behind"
        assert "-secret" not in json.dumps([history, *map(engine.api.inspect_image, added)])
        assert not files_holding(engine, tag, (b"mirror-secret", b"proxy-secret"))
        output = project.oddout("run", "cpu")
        assert "building" not in output
        assert f"labtool requires jax<0.5, but jax {locked_jax_versions()[-1]} is" in output
    finally:
        for name in [name for layer in engine.api.history(tag) for name in layer["Tags"] or []][:2]:
            engine.api.remove_image(name)


def files_holding(engine, image, secrets):
    container = engine.client.containers.create(image, "absent")
    try:
        with tarfile.open(fileobj=as_stream(container.export()), mode="r|") as archive:
            contents = ((m.name, archive.extractfile(m).read()) for m in archive if m.isfile())
            return [name for name, content in contents if any(s in content for s in secrets)]
    finally:
        container.remove()


def test_a_failed_build_shows_why(project, engine, base_image):
    dockerfile = f"FROM {base_image}\nRUN echo no-such-$((6 * 7)) && false\n"
    project.write({"pyproject.toml": CPU + 'dockerfile = "Dockerfile"', "Dockerfile": dockerfile})
    project.oddout("run", "cpu", code=3)
    assert "no-such-42" in (project.results / "report.md").read_text()


def test_cancelling_a_build_leaves_no_container(project, engine, base_image):
    def building():
        return [each for each in engine.api.containers(all=True) if "sleep 612" in each["Command"]]

    # The path keeps the step from being in the engine's cache.
    dockerfile = f"FROM {base_image}\nRUN sleep 612 # {project.root}\n"
    project.write({"pyproject.toml": CPU + 'dockerfile = "Dockerfile"', "Dockerfile": dockerfile})
    process = project.start("build", "cpu")
    wait_until(lambda: any(each["State"] == "running" for each in building()), process)
    process.send_signal(signal.SIGTERM)
    finish(process, 3)
    assert not building()


@pytest.mark.parametrize("toolkit", ["cuda12", "cuda13", "rocm7", "rocm10"])
def test_the_gpu_locks_resolve_with_the_cpus_versions(toolkit):
    def resolved(name):
        options = ["--python-version=3.12", "--python-platform=x86_64-manylinux_2_34", "--no-build"]
        command = [find_uv_bin(), "pip", "compile", "--no-header", "--no-annotate", *options]
        lock = DOCKER_FOLDER / f"requirements/{name}.txt"
        pins = subprocess.run(
            [*command, lock], check=True, capture_output=True, text=True
        ).stdout.split()
        assert set(pins) <= set(lock.read_text().split()), "the lock is not complete"
        return set(pins)

    assert resolved("cpu") < resolved(toolkit)


def test_overridden_requirements_are_listed(tmp_path):
    """In this environment, which has JAX without a CUDA plugin, and absl-py from an index."""
    lines = ["jax[cuda12]", "jaxlib<0.5", "absl-py @ https://me:secret@lab.test/absl.whl"]
    lines += ["numpy>=1", "pytest", "absent; python_version < '3'", "--pre"]
    files = {"declared.txt": "\n".join([*lines, "Fork"]), "built.txt": "fork", "uv-lock.txt": ""}
    write_files(tmp_path, files)
    command = [sys.executable, DOCKER_FOLDER / "list-overridden.py", tmp_path]
    plugin, url, bound = subprocess.check_output(command, text=True).splitlines()
    assert re.fullmatch(
        r"jax\[cuda12] requires jax-cuda12-plugin.*, but it is not installed", plugin
    )
    assert url.startswith("the project requires absl-py from a URL, but absl-py ")
    assert bound.startswith("the project requires jaxlib<0.5, but jaxlib 0.")


def test_image_digest_depends_on_content_and_not_on_the_id(engine, base_image):
    def commit_copy(*changes):
        dockerfile = "\n".join([f"FROM {base_image}", *changes])
        context = io.BytesIO(dockerfile.encode())
        return engine.client.images.build(fileobj=context, rm=True)[0].id

    relabeled, changed = commit_copy("LABEL store=other"), commit_copy("ENV STORE=other")
    try:
        assert relabeled != engine.image_id(base_image)
        assert engine.get_image_digest(relabeled) == engine.get_image_digest(base_image)
        assert engine.get_image_digest(changed) != engine.get_image_digest(base_image)
    finally:
        for image in (relabeled, changed):
            engine.api.remove_image(image)

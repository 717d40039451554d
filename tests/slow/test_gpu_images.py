"""The GPU images, with JAX's real plugins, as far as they get without a GPU."""

import shutil
from dataclasses import replace

import pytest
from docker.types import Mount

from oddout.core.errors import CannotRunError
from oddout.core.platforms import platform_named
from oddout.run.config import load_config
from oddout.run.images.engine import Engine
from oddout.run.matrix.flow import MatrixRun
from oddout.run.matrix.request import Request
from oddout.run.progress import Display
from oddout.run.runners.choice import open_runner
from oddout.run.runners.image import PYTHON
from oddout.run.runners.sandbox import sandbox, start
from tests.machines import KFD_GROUP, MI300X, RENDER_GROUP, amd_machine
from tests.rootless import KEEP_GROUPS, public_folder, rootless_podman, takes_annotations
from tests.slow import rocm_stand_in

STAND_IN = "localhost/oddout-test-rocm"
ROCM = '[tool.oddout.backends.rocm]\nplatform = "rocm"\n'
# RTLD_NOW, so that a symbol that no library has is found out now and not in some later test.
LOADS_CUDA = """
import ctypes, importlib, os, sys
plugin = importlib.import_module(f"jax_plugins.xla_{sys.argv[1]}")
plugin._load_nvidia_libraries()
plugin._import_extensions()
ctypes.CDLL(plugin._get_library_path(), os.RTLD_NOW).GetPjrtApi
versions = plugin.cuda_versions
assert versions.cudnn_get_version() >= versions.cudnn_build_version()
print("uid", os.getuid(), "cusparse", versions.cusparse_get_version() // 1000, flush=True)
plugin.initialize()
"""
LOADS_ROCM = """
import ctypes, os, pathlib, sysconfig
ctypes.CDLL("libhipblas.so.3")  # as a project's extension does, which has no search path of its own
packages = pathlib.Path(sysconfig.get_path("purelib"))
binaries = [*packages.glob("jax_plugins/xla_rocm*/*.so"), *packages.glob("jax_rocm*_plugin/*.so")]
loaded = [ctypes.CDLL(binary, os.RTLD_NOW) for binary in binaries]
loaded[0].GetPjrtApi
print("uid", os.getuid(), "loaded", *(binary.name for binary in binaries))
"""


@pytest.fixture
def unprivileged(monkeypatch):
    monkeypatch.setattr("oddout.run.runners.sandbox.owner", lambda engine: (4321, 4321))
    monkeypatch.setattr("oddout.run.runners.container.owner", lambda engine: (4321, 4321))


def output_of(engine, image, *arguments):
    command = [PYTHON, "-c", *arguments]
    with sandbox(engine, image, command, {}) as container, start(container) as output:
        return output.read().decode()


@pytest.mark.parametrize("toolkit", ["cuda12", "cuda13"])
def test_the_cuda_plugin_loads_and_looks_for_the_driver(project, engine, unprivileged, toolkit):
    table = f'[tool.oddout.backends.cuda]\nplatform = "cuda"\ntoolkit = "{toolkit}"'
    project.write({"pyproject.toml": table})
    image = project.oddout("build", "cuda").split()[-5]
    output = output_of(engine, image, LOADS_CUDA, toolkit)
    assert "uid 4321 cusparse 12" in output, output
    assert "cuInit(0) failed" in output, output


@pytest.fixture(scope="module", params=rocm_stand_in.RELEASES)
def rocm_toolkit(request):
    return request.param


@pytest.fixture(scope="module")
def linked(tmp_path_factory, rocm_toolkit):
    folder = tmp_path_factory.mktemp("plugin")
    rocm_stand_in.install_plugin(folder, rocm_toolkit)
    yield rocm_stand_in.linked_symbols(folder)
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def stand_in(session_engine, base_image, linked, rocm_toolkit, tmp_path_factory):
    context = tmp_path_factory.mktemp("rocm")
    rocm_stand_in.write_rocm(context, linked, rocm_toolkit)
    dockerfile = rocm_stand_in.DOCKERFILE.format(base=base_image, core=rocm_stand_in.CORE)
    (context / "Dockerfile").write_text(dockerfile)
    tag = f"{STAND_IN}:{rocm_toolkit}"
    session_engine.client.images.build(path=str(context), tag=tag, rm=True, network_mode="host")
    return tag


@pytest.fixture
def amd(project, stand_in, as_root, monkeypatch):
    """A machine with stand-in devices. A container's own sysfs is covered with the machine's."""
    project.write({"pyproject.toml": ROCM + f'base-image = "{stand_in}"'})
    rocm = platform_named("rocm")
    real_passthrough = rocm.passthrough

    def passthrough(gpus, machine, engine):
        real = real_passthrough(gpus, machine, engine)
        sysfs = Mount("/sys/class", f"{machine.root}/sys/class", type="bind", read_only=True)
        return replace(real, options=real.options | {"mounts": [sysfs]})

    monkeypatch.setattr(rocm, "passthrough", passthrough)
    with public_folder() as root:
        yield amd_machine(root, [MI300X], real_nodes=True)


def check_looks_for_a_gpu(project, machine, uid):
    config = load_config(project.root)
    MatrixRun(
        Request(config, project.results, ["rocm"], "container", machine=machine), Display()
    ).run()
    (problem,) = project.read("rocm/run.json")["problems"]
    assert "JAX does not run on rocm here" in problem and "No visible GPU devices" in problem
    assert f"stand-in hipInit: /dev/kfd opens for uid {uid}" in problem
    project.oddout("triage", code=3)
    with pytest.raises(CannotRunError, match="No visible GPU devices"):
        open_runner("container", config, config.backends["rocm"], machine).examine()


def test_the_libraries_that_a_venv_is_checked_for_are_those_that_the_plugin_links(
    linked, rocm_toolkit
):
    assert set(linked) == set(platform_named("rocm").get_linked_libraries(rocm_toolkit, ""))


def test_the_rocm_plugin_loads_and_looks_for_a_gpu(project, engine, amd, unprivileged):
    image = project.oddout("build", "rocm").split()[-5]
    output = output_of(engine, image, LOADS_ROCM)
    assert "uid 4321 loaded xla_rocm_plugin.so" in output and "_solver.so" in output, output
    check_looks_for_a_gpu(project, amd, uid=4321)


def test_the_same_under_rootless_podman(project, session_engine, stand_in, amd, monkeypatch):
    configuration = "" if takes_annotations() else KEEP_GROUPS
    with rootless_podman([KFD_GROUP, RENDER_GROUP], configuration) as address:
        monkeypatch.setenv("DOCKER_HOST", address)
        Engine().client.images.load(session_engine.api.get_image(stand_in))
        check_looks_for_a_gpu(project, amd, uid=0)


def test_a_base_image_without_rocm_fails_the_build(project, engine, base_image):
    project.write({"pyproject.toml": ROCM + f'base-image = "{base_image}"'})
    output = project.oddout("build", "rocm", code=3)
    assert "libamdhip64.so.7 => not found" in output
    assert "Set base-image to the ROCm release" in output

"""Machines that people have: what `doctor` and `run` decide there before any download."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oddout.core.errors import CannotRunError, NoGpuError, UsageError
from oddout.core.platforms import platform_named
from oddout.core.platforms.base import Gpu, Machine
from oddout.core.platforms.selection import Wanted, select
from oddout.formats.job import Job
from oddout.harness.capacity import worker_limit
from oddout.run.config import load_config
from oddout.run.images.recipe import environment_recipe
from oddout.run.runners.choice import open_runner
from tests import machines
from tests.machines import A100, GIB, H100, V100, amd_machine, nvidia_machine, nvidia_table
from tests.projects import Project

OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"


@pytest.fixture
def opened(tmp_path, monkeypatch):
    """Opens a runner on a machine that has no container engine."""
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent")
    monkeypatch.setenv("ODDOUT_CACHE_DIR", str(tmp_path / "cache"))

    def open_backend(platform, machine, keys="", runner="auto"):
        table = f'[tool.oddout.backends.gpu]\nplatform = "{platform}"\n{keys}'
        (tmp_path / "pyproject.toml").write_text(table)
        config = load_config(tmp_path)
        return open_runner(runner, config, config.backends["gpu"], machine)

    return open_backend


@pytest.fixture
def amd(tmp_path):
    def make(gpus, environ=None, rocm="7.14.0", home="opt/rocm"):
        if rocm:
            machines.install_rocm(tmp_path / home, rocm)
        return amd_machine(tmp_path, gpus, environ)

    return make


@pytest.fixture
def nvidia(tmp_path):
    return lambda *gpus, **state: nvidia_machine(tmp_path, table=nvidia_table(*gpus, **state))


def installed(runner):
    recipe = environment_recipe(runner.config, runner.backend)
    return recipe["locked.txt"] + recipe["jax.txt"]


@pytest.mark.parametrize(
    ("gpus", "workers"),
    [
        ([machines.MI300X] * 8, 32),
        ([machines.MI300_PARTITION] * 8, 32),
        ([machines.MI300_PARTITION] * 8 + [machines.MI300X] * 7, 60),
    ],
    ids=["eight", "one-partitioned", "one-of-eight-partitioned"],
)
def test_mi300x_with_192_cores(opened, amd, gpus, workers):
    runner = opened("rocm", amd(gpus))
    ids = [gpu.id for gpu in runner.gpus]
    assert ids == [str(at) for at in range(len(gpus))]
    job = Job("gpu", "rocm", [], "", gpu_ids=ids, gpu_memory=min(g.memory for g in runner.gpus))
    assert worker_limit(job, 192, 2268 * GIB) == workers


@pytest.mark.parametrize(
    ("integrated", "why"),
    [
        (machines.RYZEN_7950X_GPU, "does not support gfx1036"),
        (machines.RYZEN_8700G_GPU, "one architecture"),
    ],
)
def test_a_radeon_beside_an_integrated_gpu(opened, amd, integrated, why):
    runner = opened("rocm", amd([integrated, machines.RX_7900_XTX]))
    assert [(gpu.id, gpu.architecture) for gpu in runner.gpus] == [("1", "gfx1100")]
    assert any("`devices` counts as 0" in line and why in line for line in runner.examine())


@pytest.mark.parametrize("runner", ["auto", "venv"])
def test_an_architecture_that_the_plugin_lacks(opened, amd, runner):
    machine = amd([machines.MI50])
    with pytest.raises(NoGpuError, match=r"does not support gfx906.\nIt supports gfx908"):
        opened("rocm", machine, runner=runner)
    with pytest.raises(CannotRunError, match="does not support gfx906"):
        opened("rocm", machine, "devices = [0]", runner)
    with pytest.raises(CannotRunError, match="name it in `devices`"):
        opened("rocm", machine, 'jax = "0.9.0"', runner)
    assert opened("rocm", machine, 'jax = "0.9.0"\ndevices = [0]', runner).gpus


def test_the_host_runners_jax_is_tried_on_the_gpu(opened, amd):
    runner = opened("rocm", amd([machines.MI210], dict(os.environ)), runner="host")
    with pytest.raises(CannotRunError, match="JAX does not run on rocm here"):
        runner.examine()


def test_a_radeon_that_needs_an_override(opened, amd):
    machine = amd([machines.RX_6600])
    with pytest.raises(NoGpuError, match=f"{OVERRIDE}=10.3.0"):
        opened("rocm", machine)
    assert opened("rocm", machine, f'env.{OVERRIDE} = "10.3.0"').gpus
    with pytest.raises(CannotRunError, match="stops ROCm from starting"):
        opened("rocm", machine, f'env.{OVERRIDE} = "gfx1030"')
    exported = Machine(machine.root, {OVERRIDE: "10.3.0"})
    assert opened("rocm", exported).backend.env == {OVERRIDE: "10.3.0"}


@pytest.mark.parametrize(
    ("release", "cause"),
    [
        ("", "has no ROCm"),
        ("6.4.1", r"has ROCm 6.4.1 in .*libamdhip64.so.7"),
        ("7.2.1", r"has ROCm 7.2.1 in .*links: librocm_sysdeps_drm.so.2"),
    ],
)
def test_an_older_rocm_and_no_docker(opened, amd, release, cause):
    machine = amd([machines.MI210], rocm=release)
    with pytest.raises(CannotRunError, match=f"No container engine.*{cause}") as refused:
        opened("rocm", machine)
    assert not isinstance(refused.value, NoGpuError)
    assert "install ROCm 7.14" in refused.value.remedy
    assert ('jax = "0.10.2"' in refused.value.remedy) == (release == "7.2.1")
    assert opened("rocm", machine, 'requirements = ["rocm[libraries]"]').name == "venv"
    if release == "7.2.1":
        assert opened("rocm", machine, 'jax = "0.10.2"').name == "venv"


@pytest.mark.parametrize("keys", ["", 'jax = "0.11.2"', 'requirements = ["jax[rocm7-local]"]'])
def test_venv_toolkit_follows_the_machines_rocm_release(opened, amd, tmp_path, keys):
    machines.install_rocm(tmp_path / "opt/rocm/core-7.14", "7.14.0")
    machine = amd([machines.MI210], rocm="10.1.0", home="opt/rocm/core-10.1")
    requirements = installed(opened("rocm", machine, keys))
    assert "jax-rocm10-plugin==" in requirements and "rocm7" not in requirements
    older = Machine(machine.root, {"ROCM_PATH": str(tmp_path / "opt/rocm/core-7.14")})
    requirements = installed(opened("rocm", older, keys))
    assert "rocm7" in requirements and "rocm10" not in requirements


def test_toolkit_for_another_rocm_release_is_refused(opened, amd):
    machine = amd([machines.MI210], rocm="10.1.0")
    with pytest.raises(CannotRunError, match=r'libamd_smi.so.26.\nSet toolkit = "rocm10"'):
        opened("rocm", machine, 'toolkit = "rocm7"')


@pytest.mark.parametrize("home", ["opt/rocm", "opt/rocm/core-7.14", "elsewhere"])
def test_a_venv_is_shown_the_machines_rocm(opened, amd, tmp_path, home):
    environ = {"LD_LIBRARY_PATH": "/mine", "ROCM_PATH": str(tmp_path / "elsewhere")}
    runner = opened("rocm", amd([machines.MI210], environ, home=home))
    lib = tmp_path / home / "lib"
    assert runner.test_env([], ["0"])["LD_LIBRARY_PATH"] == f"/mine:{lib}:{lib}/rocm_sysdeps/lib"


def test_wsl(opened, tmp_path):
    (tmp_path / "dev").mkdir()
    (tmp_path / "dev/dxg").touch()
    with pytest.raises(NoGpuError, match="This is WSL"):
        opened("rocm", Machine(tmp_path, {}))


@pytest.mark.parametrize(
    ("gpu", "driver", "toolkit"),
    [
        (V100, "535.183.01", "cuda12"),
        (V100, "580.65.06", "cuda12"),
        (A100, "535.183.01", "cuda12"),
        (A100, "580.65.06", "cuda13"),
    ],
)
@pytest.mark.parametrize("keys", ["", 'jax = "0.11.2"'])
def test_cuda_is_chosen_from_the_driver_and_the_gpu(opened, nvidia, gpu, driver, toolkit, keys):
    runner = opened("cuda", nvidia(gpu, driver=driver), keys)
    other = {"cuda12": "cuda13", "cuda13": "cuda12"}[toolkit]
    assert toolkit in installed(runner) and other not in installed(runner)
    assert any("using cuda12" in line for line in runner.examine()) == (toolkit == "cuda12")
    if toolkit == "cuda12":  # a cuDNN that still has kernels for the V100
        assert ("cudnn-cu12<9.11" if keys else "cudnn-cu12==9.10.") in installed(runner)


@pytest.mark.parametrize(
    "keys",
    [
        'toolkit = "cuda12"',
        'requirements = ["jax[cuda12]"]',
        'requirements = ["jax_cuda12_plugin"]',
    ],
)
def test_cuda_12_by_hand(opened, nvidia, keys):
    assert "jax-cuda12-plugin" in installed(opened("cuda", nvidia(H100, driver="580.65.06"), keys))


def test_cuda_13_by_hand_on_a_v100(opened, nvidia):
    machine = nvidia(V100, driver="535.183.01")
    with pytest.raises(CannotRunError, match=r'cuda13 needs sm_75.\nSet toolkit = "cuda12"'):
        opened("cuda", machine, 'toolkit = "cuda13"')
    assert opened("cuda", machine, 'requirements = ["jax[cuda13]"]').backend.toolkit == "cuda12"
    with pytest.raises(UsageError, match="Choose from: cuda13, cuda12"):
        opened("cuda", machine, 'toolkit = "12"')


@pytest.mark.parametrize(
    ("gpu", "state", "message"),
    [
        (A100, {"driver": "515.65.01"}, "cuda12 needs 525.\nUpdate the NVIDIA driver"),
        (machines.K80, {"driver": "525.60.13"}, "cuda12 needs sm_52"),
        (H100, {"driver": "580.65.06", "mig": "Enabled"}, "has no MIG device"),
        (H100, {"driver": "580.65.06", "compute_mode": "Prohibited"}, "Prohibited"),
    ],
)
def test_nvidia_gpus_that_cannot_run(opened, nvidia, gpu, state, message):
    with pytest.raises(CannotRunError, match=message):
        opened("cuda", nvidia(gpu, **state))


def test_a_driver_that_does_not_know_the_query(opened, tmp_path):
    said = 'Field "compute_cap" is not a valid field to query.'
    with pytest.raises(CannotRunError, match=r"too old.*\nUpdate the NVIDIA driver"):
        opened("cuda", nvidia_machine(tmp_path, table=said, status=2))


def test_an_h100_with_mig(opened, tmp_path):
    listing = "GPU 0: NVIDIA H100 80GB HBM3 (UUID: GPU-aaaa-1)\n" + "".join(
        f"  MIG 1g.10gb     Device  {at}: (UUID: MIG-{at}f)\n" for at in range(7)
    )
    table = nvidia_table(H100, driver="580.65.06", mig="Enabled")
    runner = opened("cuda", nvidia_machine(tmp_path, table=table, listing=listing))
    assert [(gpu.id, gpu.memory) for gpu in runner.gpus] == [
        (f"MIG-{n}f", 10**10) for n in range(7)
    ]


def test_a_display_card_is_left_out(opened, nvidia):
    runner = opened("cuda", nvidia(machines.T400, A100, driver="580.65.06"))
    assert [gpu.architecture for gpu in runner.gpus] == ["sm_80"]


def test_gpus_that_admit_one_process_get_one_worker_each(opened, nvidia):
    machine = nvidia(A100, A100, driver="580.65.06", compute_mode="Exclusive_Process")
    assert opened("cuda", machine).backend.workers == 2
    assert opened("cuda", machine, "workers = 8").backend.workers == 8


@pytest.mark.parametrize("command", ["doctor", "run"])
def test_both_commands_refuse_and_install_nothing(tmp_path, nvidia, command):
    project = Project(tmp_path / "project", tmp_path / "cache")
    project.write({"pyproject.toml": '[tool.oddout.backends.cuda]\nplatform = "cuda"'})
    path = f"{nvidia(A100, driver='515.65.01').environ['PATH']}:{os.environ['PATH']}"
    env = {"PATH": path, "DOCKER_HOST": f"unix://{tmp_path}/absent"}
    output = project.oddout(command, "cuda", env=env, code=3)
    assert "cuda12 needs 525" in output and "can run" not in output
    assert not (tmp_path / "cache/venvs").exists()


@given(
    st.lists(st.sampled_from([37, 52, 70, 75, 90, 120]), min_size=1, max_size=4),
    st.sampled_from([470, 525, 579, 580]),
    st.lists(st.integers(0, 3), max_size=2),
)
def test_what_is_selected_meets_jaxs_documented_minimums(versions, driver, devices):
    gpus = [Gpu(at, str(at), "", f"sm_{sm}", at, f"{driver}.1") for at, sm in enumerate(versions)]
    try:
        selection = select(platform_named("cuda"), gpus, Wanted(["cuda13", "cuda12"], devices))
    except CannotRunError:
        named = [versions[at] if at < len(versions) else 0 for at in devices]
        assert driver < 525 or min(named or [max(versions)]) < 52
        return
    oldest = min(versions[gpu.index] for gpu in selection.gpus)
    assert oldest >= 52 and driver >= 525
    assert (selection.toolkit == "cuda13") == (oldest >= 75 and driver >= 580)


def test_doctor_numbers_gpus_as_devices_does(opened, amd):
    machine = amd([machines.MI210] * 4, {"ROCR_VISIBLE_DEVICES": "1,2,3"})
    runner = opened("rocm", machine, "devices = [2, 1]")
    assert [gpu.id for gpu in runner.gpus] == ["3", "2"]
    listed = [line.partition(":")[0] for line in runner.examine() if line.startswith("GPU")]
    assert listed == ["GPU 2", "GPU 1"]

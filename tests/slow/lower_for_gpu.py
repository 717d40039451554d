"""A pytest plugin under which the suite's checks lower their programs for a GPU, and run nothing.

LOWER_FOR=rocm python -m pytest -p tests.slow.lower_for_gpu suite
"""

import os
from types import SimpleNamespace

import jax
import pytest
from jax._src.cudnn import fused_attention_stablehlo
from jax._src.pallas.triton import pallas_call_registration

import oddout.testing
from oddout.testing import calls, checks

PLATFORM = os.environ["LOWER_FOR"]


def lower(call, _modes, libraries):
    with calls.with_options(call):
        traced = jax.jit(lambda *xs: call.function(*xs)).trace(*call.inputs)
        text = traced.lower(lowering_platforms=(PLATFORM,)).as_text()
    if PLATFORM in (libraries or {}):
        assert f"@{libraries[PLATFORM]}" in text
    return []


def pytest_configure():
    oddout.testing.current_platform = lambda: PLATFORM  # before the suite imports it
    checks.each_result = lower


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    """What the suite and JAX ask of the device: an A100 with cuDNN 9.10, or an MI300."""
    monkeypatch.setattr(jax.Device, "compute_capability", "8.0", raising=False)
    cudnn = SimpleNamespace(cudnn_get_version=lambda: 91000)
    monkeypatch.setattr(fused_attention_stablehlo, "cuda_versions", cudnn)
    if gpu_info := getattr(pallas_call_registration, "gpu_info_lib", None):  # not in jax 0.10
        kind = {"cuda": "NVIDIA A100", "rocm": "gfx942"}[PLATFORM]
        monkeypatch.setattr(gpu_info, "get_device_kind", lambda: kind)
        monkeypatch.setattr(gpu_info, "get_device_platform", lambda: "gpu")

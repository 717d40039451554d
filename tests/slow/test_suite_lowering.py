"""The suite's programs lower for both GPUs, and call the libraries that they are meant to."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("platform", ["cuda", "rocm"])
def test_cases_lower(platform):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.slow.lower_for_gpu", "suite"]
    command += ["--ignore-glob=*/test_sparse_*"]  # their lowering needs the vendor's plugin
    subprocess.run(
        [*command, "-p", "no:cacheprovider", "-m", "hazard or not hazard"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"LOWER_FOR": platform, "JAX_PLATFORMS": "cpu"},
        check=True,
    )

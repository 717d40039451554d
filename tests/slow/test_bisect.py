"""Bisecting real JAX releases, and real images."""

import io

KEEPS_NAN = """
import jax.numpy as jnp
import numpy as np

def test_min_keeps_nan():
    x = np.ones(4096, "float32")
    x[0] = np.nan
    assert np.isnan(jnp.min(x))
"""


def test_finds_the_releases_that_broke_and_fixed_min(project):
    project.write({"suite/test_it.py": KEEPS_NAN})
    test = "suite/test_it.py::test_min_keeps_nan"
    output = project.oddout("bisect", test, "--from=0.8.0", "--to=0.12.2", "--runner=venv")
    assert "Breaks in jax 0.10.2 (jax 0.10.1 passes)." in output
    assert "Fixed in jax 0.12.1 " in output


def test_finds_the_image_that_broke_a_cause(project, engine, vendor_image):
    project.write(
        {"suite/test_it.py": "import os\ndef test_it():\n    assert not os.getenv('BAD')"}
    )
    project.oddout("run", "cpu", "--runner=host", env={"BAD": "1"}, code=1)
    (cause,) = project.read("triage.json")["causes"]
    bad = "oddout-test-bad:1"
    dockerfile = io.BytesIO(f"FROM {vendor_image}\nENV BAD=1".encode())
    engine.client.images.build(fileobj=dockerfile, tag=bad, rm=True)
    absent = "localhost:1/absent"
    output = project.oddout(
        "bisect", cause["id"], *(f"--image={i}" for i in (vendor_image, absent, bad))
    )
    assert f"Breaks in {bad}, or in {absent}, which could not be tried" in output
    project.oddout("triage", code=1)
    assert list(project.read("triage.json")["backends"]) == ["cpu"]


def test_finds_the_release_that_broke_an_import_on_the_causes_runner(project):
    test = "from jax.experimental.hijax import HiPrimitive\ndef test_it(): assert False"
    project.write({"suite/test_it.py": test})
    project.oddout("run", "cpu", "--runner=venv", "--jax=0.12.0", code=1)
    (cause,) = project.read("triage.json")["causes"]
    assert "`oddout bisect`" in cause["advice"]
    output = project.oddout("bisect", cause["id"], "--jax=0.10.2", "--jax=0.12.0")
    assert "Breaks in jax 0.12.0" in output
    assert project.read(".bisect/cpu-0.10.2/cpu-0.10.2/run.json")["runner"] == "venv"

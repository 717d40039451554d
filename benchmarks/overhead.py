"""What `oddout run` adds to pytest's own time, with the image up to date.

Both run the same few JAX tests. Pytest is timed inside a running container of the same image, so
starting the container, copying, triage and the reports all count against oddout.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from oddout.core.errors import CannotRunError
from oddout.formats.folder import RUN_RECORD, RunRecord
from oddout.run.images.engine import Engine
from oddout.run.runners.image import PYTHON
from oddout.run.runners.payload import ROOT
from oddout.run.runners.sandbox import sandbox
from oddout.run.storage import cache_name

ROUNDS = 5
SUITE = """\
import jax.numpy as jnp

def test_sum():
    assert jnp.arange(4).sum() == 6
"""


def seconds(work) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def measure(root: Path, engine: Engine) -> None:
    (root / "suite").mkdir()
    (root / "suite/test_sum.py").write_text(SUITE)
    (root / "pyproject.toml").write_text('[tool.oddout.backends.cpu]\nplatform = "cpu"\n')

    def oddout() -> None:
        command = [sys.executable, "-m", "oddout", "run", "cpu", "--runner=container"]
        subprocess.run(command, cwd=root, check=True, capture_output=True)

    oddout()
    image = RunRecord.read(root / "results/cpu" / RUN_RECORD).image
    with sandbox(engine, image, ["sleep", "600"], {}, {"test_sum.py": SUITE}) as container:
        container.start()

        def pytest() -> float:
            timed = f"import subprocess as s, time; t = time.time(); s.run([{PYTHON!r}, '-m', "
            timed += "'pytest'], check=True, stdout=s.DEVNULL); print(time.time() - t)"
            return float(container.exec_run([PYTHON, "-c", timed], workdir=ROOT).output)

        rounds = [(pytest(), seconds(oddout)) for _ in range(ROUNDS)]
    alone, whole = map(statistics.median, zip(*rounds, strict=True))
    print(f"{os.cpu_count()} cores, {engine.version}, median of {ROUNDS}")
    print(f"pytest {alone:.2f} s, oddout run {whole:.2f} s: oddout adds {whole - alone:.2f} s")


def main() -> None:
    try:
        engine = Engine()
    except CannotRunError as error:
        print(f"The container's overhead was not measured. {error.cause}")
        return
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        measure(root, engine)
        engine.api.remove_volume(f"oddout-cache-{cache_name(root)}")


if __name__ == "__main__":
    main()

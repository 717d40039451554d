"""Runs computations in new processes, which share no compiler state with this one."""

import contextlib
import pickle
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import jax
import numpy as np

from oddout.evidence.arrays import Array
from oddout.evidence.execute import run_stablehlo
from oddout.evidence.locator.computation import Computation

_CONCURRENT_PROCESSES = 4
_TIMEOUT_SECONDS = 60
Results = list[list[Array]]  # the outputs of each computation


def run_in_fresh_processes(
    computations: Sequence[Computation], environments: Sequence[Mapping[str, str]]
) -> Iterator[Results | None]:
    """Yield the results under each of `environments`, or None if its process fails or hangs."""
    with TemporaryDirectory(prefix="oddout-") as directory:
        request = Path(directory, "request.pickle")
        programs = [
            (computation.lower_to_text(), computation.arrays) for computation in computations
        ]
        request.write_bytes(pickle.dumps(programs))
        for start in range(0, len(environments), _CONCURRENT_PROCESSES):
            yield from _run_batch(request, environments[start : start + _CONCURRENT_PROCESSES])


def _run_batch(request: Path, environments: Sequence[Mapping[str, str]]) -> list[Results | None]:
    responses = [request.with_name(f"{index}.pickle") for index in range(len(environments))]
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    processes = []
    with contextlib.ExitStack() as stack:
        for response, env in zip(responses, environments, strict=True):
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, request, response],
                env={**env, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        for process in processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(max(deadline - time.monotonic(), 0))
    return [
        pickle.loads(response.read_bytes()) if process.returncode == 0 else None
        for process, response in zip(processes, responses, strict=True)
    ]


def _serve_request(request: Path, response: Path) -> None:
    device = jax.local_devices()[0]
    with jax.enable_x64(True):  # the inputs already have the types of the program
        results = [
            [np.asarray(output) for output in run_stablehlo(text, inputs, device)]
            for text, inputs in pickle.loads(request.read_bytes())
        ]
    response.write_bytes(pickle.dumps(results))


if __name__ == "__main__":
    _serve_request(*map(Path, sys.argv[1:]))

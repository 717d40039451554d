"""Chooses the generated programs, a round at a time, until the time is used.

Each round has fresh workers, since JAX keeps something of every program that it has compiled.
"""

import itertools
import os
import time
from collections.abc import Iterator

from oddout.core.test_ids import generated_test, program_of
from oddout.formats.job import Job
from oddout.formats.journal import Journal

# Nothing of the project's own configuration of pytest applies.
PYTEST_ARGUMENTS = [
    *("-c", os.devnull, "--rootdir=.", "--noconftest", "-p", "oddout.harness.fuzz.plugin"),
    *("-p", "no:warnings", "-p", "no:logging"),
]
_FIRST, _MOST = 20, 1500  # programs for each worker
_SHARE_OF_THE_REST = 0.8  # the pace changes, so the rounds get shorter towards the end


def variables() -> dict[str, str]:
    return {
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_ADDOPTS": "",
        "PYTEST_PLUGINS": "",
        "JAX_NUM_CPU_DEVICES": os.environ.get("JAX_NUM_CPU_DEVICES", "4"),  # to shard arrays over
    }


def rounds(job: Job, journal: Journal, workers: int) -> Iterator[list[str]]:
    """Each round's tests. The next is sized by how long the caller has taken over the last."""
    index, shards = job.shard or (1, 1)
    if job.only is not None or job.fuzz_programs:
        yield list(job.only or map(generated_test, job.fuzz_programs))
        return
    assert job.fuzz_seed is not None
    earlier = [program_of(test) for test in journal.state.results]  # before a --resume
    done = {number for seed, number in earlier if seed == job.fuzz_seed}
    numbers = (number for number in itertools.count(index - 1, shards) if number not in done)
    began, count, total = time.monotonic(), _FIRST * workers, 0
    while count >= _FIRST * workers:
        yield [generated_test(f"{job.fuzz_seed}-{n}") for n in itertools.islice(numbers, count)]
        total, spent = total + count, time.monotonic() - began
        fitting = int(total / spent * (job.fuzz_seconds - spent) * _SHARE_OF_THE_REST)
        count = min(fitting, 8 * total, _MOST * workers)

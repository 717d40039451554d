"""Takes the place of xdist's session in the controller: the first pass, then the retries."""

import contextlib
import dataclasses
import gc
import time
from pathlib import Path

import pytest

from oddout.compat import xdist_internals
from oddout.core.errors import UsageError
from oddout.core.files import prune
from oddout.core.platforms import platform_named
from oddout.formats.durations import estimate, read_durations
from oddout.formats.folder import EVIDENCE
from oddout.formats.job import Job
from oddout.formats.journal import Attempt, Journal
from oddout.formats.operations import OPERATION
from oddout.harness import capacity
from oddout.harness.controller.first_pass import FirstPass
from oddout.harness.controller.last_run import LastRun
from oddout.harness.controller.scaling import chosen_workers
from oddout.harness.fuzz.rounds import rounds
from oddout.harness.pool.fork_client import ForkServers
from oddout.harness.pool.start_failures import StartFailures
from oddout.harness.pool.worker_pool import WorkerPool
from oddout.harness.retries.alone import LEAST_BUDGET, Retries
from oddout.harness.retries.locating import Locating
from oddout.harness.retries.order_check import OrderCheck
from oddout.harness.retries.reruns import RerunQueue
from oddout.harness.worker import program_store
from oddout.harness.worker_settings import WorkerSettings


def run_tests(
    session: pytest.Session,
    job: Job,
    journal: Journal,
    settings: WorkerSettings,
    fork_servers: ForkServers,
    scratch: Path,
) -> list[Attempt]:
    """Returns the first attempts that failed only because of the order that oddout chose."""
    xdist_internals.check()
    gc.freeze()  # a conftest may have imported JAX, which the collector need not visit again
    began, began_at = time.monotonic(), time.time()
    memory = capacity.memory()
    chosen = chosen_workers(job, session.config)
    limit = chosen or capacity.worker_limit(job, capacity.cores(), memory)
    settings = dataclasses.replace(settings, memory=max(memory // limit * 3 // 4, capacity.GIB))
    committed = committed_durations(job)
    last_run = LastRun(job, scratch)

    pool = WorkerPool(session.config, job, fork_servers, scratch, limit)
    start_failures = StartFailures(job, pool)
    evidence = {"ODDOUT_EVIDENCE": str(evidence_folder(job))}

    def first_pass(job: Job, settings: WorkerSettings) -> FirstPass:
        with_evidence = dataclasses.replace(settings, environ=evidence)
        first = FirstPass(
            job,
            journal,
            session,
            pool,
            start_failures,
            with_evidence,
            committed,
            recorded=committed | last_run.seconds,
            likely_to_fail=last_run.likely_to_fail,
            set_up_by=last_run.set_up_by,
        )
        first.run()
        return first

    if job.fuzz_seed is None:
        first = first_pass(job, settings)
        last_run.update(list(journal.state.results.values()))
    else:
        whole = dataclasses.replace(job, shard=None, workers=limit)  # a round is this shard's own
        for tests in rounds(job, journal, limit):
            first = first_pass(whole, dataclasses.replace(settings, generated=tests, programs=None))
            first.require_reports()

    budget = max(LEAST_BUDGET, (time.monotonic() - began) / 2)
    on_gpu = platform_named(job.platform).uses_gpus
    again = dataclasses.replace(
        first.settings, environ={}, check_device=on_gpu, memory=0, exits_fully=False
    )
    reruns = RerunQueue(pool, start_failures, first.multi_gpu)
    locating = Locating(job, journal, reruns, again, pool.limit, scratch)
    locating.reuse_confirmations()
    new_failures = Retries(journal, reruns, again, budget, scratch, last_run.has_repeated).run()
    first.require_reports()  # after the retries, on which the other tests' verdicts depend
    if job.fuzz_seed is not None:  # its programs have no order, and locate their own operations
        return []
    unconfirmed = [failure for failure in new_failures if OPERATION not in dict(failure.properties)]
    reruns.allow(budget)
    seconds = estimate(first.collected, first.recorded)
    overturned = OrderCheck(journal, reruns, again, first.collected, seconds).run(unconfirmed)
    last_run.note_retries(journal.state.results.values())
    locating.run(time.monotonic() - began)
    with contextlib.suppress(OSError):  # only a run that has stored programs looks at the size
        if settings.programs and Path(settings.programs).stat().st_mtime >= began_at - 2:
            prune(Path(settings.programs).parents[1], program_store.SIZE_LIMIT)
    return overturned


def evidence_folder(job: Job) -> Path:
    return Path(job.out, EVIDENCE)


def committed_durations(job: Job) -> dict[str, float]:
    """A damaged file stops only a sharded run, for which it decides more than the order."""
    try:
        return read_durations(Path(job.durations)) if job.durations else {}
    except UsageError:
        if job.shard:
            raise
        return {}

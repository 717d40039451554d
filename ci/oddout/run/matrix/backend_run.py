"""One backend, from its prepared runner to its finished run folders."""

import contextlib
import logging
import socket
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from oddout.analysis.known.file import has_operation_entry
from oddout.core.digest import digest
from oddout.core.errors import DISK_FULL, CannotRunError, UsageError
from oddout.core.files import write_atomically
from oddout.formats import folder
from oddout.formats.folder import RunRecord
from oddout.formats.job import Job
from oddout.formats.journal import State, read_journal
from oddout.formats.junit import junit_from_state
from oddout.run.access import data_mounts, recorded_access, recorded_env
from oddout.run.cancellation import Cancellation
from oddout.run.config import Backend
from oddout.run.matrix.redaction import create_redactor, redact_run_directory
from oddout.run.matrix.request import Request
from oddout.run.matrix.results import runs_in
from oddout.run.matrix.selection import for_every_test, may_select
from oddout.run.matrix.staleness import difference, digest_inputs
from oddout.run.matrix.update import FolderUpdate
from oddout.run.progress import Task
from oddout.run.project.checkout import Checkout
from oddout.run.runners.base import Runner
from oddout.run.runners.choice import runner_name
from oddout.run.runners.harness_run import HarnessRun
from oddout.run.runners.process import ProcessRunner, inherited_flags, packages_of

_log = logging.getLogger(__name__)


class NothingRan(Exception):
    """Pytest was only asked to print something, as with --collect-only."""


@dataclass(frozen=True)
class ReferenceCheck:
    """Another backend's failures, to be tried on the reference."""

    of: str
    tests: list[str]


@dataclass(frozen=True)
class BackendOutcome:
    """Where one start of a backend left its results, and which tests failed."""

    folders: list[Path]  # one for each shard
    failed: list[str]  # node ids


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def new_record(request: Request, checkout: Checkout, backend: Backend) -> RunRecord:
    redactor = create_redactor(request, backend)
    return RunRecord(
        backend=backend.name,
        platform=backend.platform,
        started=now(),
        commit=checkout.commit,
        dirty=checkout.dirty,
        source=checkout.source,
        host=socket.gethostname(),
        env=recorded_env(request.config, backend),
        access=recorded_access(request.config),
        one_off=request.one_off,
        runner_option="" if request.runner == runner_name(None, request.config) else request.runner,
        pytest_args=redactor.redact_arguments(request.recorded_args),
        command=[redactor.redact_text(word) for word in request.command],
        shard=list(request.shard) if request.shard else None,
        selection=may_select(request.pytest_args)
        or bool(request.causes or (request.fuzzing and request.fuzzing.programs)),
    )


def prepared_record(request: Request, checkout: Checkout, runner: Runner) -> RunRecord:
    """With all that decides whether another run is of the same things."""
    record = replace(
        new_record(request, checkout, runner.backend),
        runner=runner.name,
        runner_note=runner.note,
        local_files=checkout.local_files(runner.name),
        image=runner.environment,
        seed=_seed(request, checkout),
        gpus=[asdict(gpu) for gpu in runner.gpus],
    )
    if not isinstance(runner, ProcessRunner):
        return record
    python_path = runner.backend.env.get("PYTHONPATH")
    packages = packages_of(request.config, runner.name, runner.python, python_path)
    return replace(
        record,
        python=runner.python,
        packages=packages,
        inherited=inherited_flags(request.config, runner.backend),
    )


def run_backend(
    request: Request,
    checkout: Checkout,
    runner: Runner,
    task: Task,
    cancellation: Cancellation,
    cpu_share: float = 1.0,
    check: ReferenceCheck | None = None,
) -> BackendOutcome:
    record = replace(prepared_record(request, checkout, runner), check_of=check.of if check else "")
    is_indivisible = request.command or (request.fuzzing and request.fuzzing.programs)
    count = 1 if request.shard or check or is_indivisible else runner.shards()
    shards = [[index, count] for index in range(1, count + 1)] if count > 1 else [record.shard]
    records = [replace(record, shard=shard) for shard in shards]
    job = _job(request, runner, record, cpu_share, check)
    resumes = request.resume and not check
    resumed = [_to_resume(request.out, each, task) if resumes else None for each in records]
    update = FolderUpdate(request.out, record.backend)
    runs = []
    for at, earlier in enumerate(resumed):
        try:
            path, records[at] = update.start(records[at], earlier)
        except OSError:
            update.undo()
            raise
        _log.debug("starting a run in %s: %s", path, records[at])
        own_job = replace(job, resume=bool(earlier), shard=None if check else records[at].shard)
        runs.append(HarnessRun(own_job, path, task, request.skip_known))
    try:
        _execute(runner, runs, checkout, cancellation)
        for run in runs:
            redact_run_directory(run.folder, create_redactor(request, runner.backend))
        journals = [_finish(run, r, cancellation) for run, r in zip(runs, records, strict=True)]
        misused = [journal for journal in journals if journal.usage_error]
        if misused and not check:
            raise UsageError(" ".join(misused[0].problems), "The results folder is as it was.")
        if any(journal.end and journal.end.only_printed for journal in journals):
            raise NothingRan
    except (UsageError, NothingRan):
        update.undo()
        raise
    folders = update.finish()
    for path in folders:
        if (path / folder.ARTIFACTS).is_dir():
            task.status(f"the files that tests wrote are in {path / folder.ARTIFACTS}")
    return BackendOutcome(folders, [test for journal in journals for test in journal.failed])


def _execute(
    runner: Runner, runs: list[HarnessRun], checkout: Checkout, cancellation: Cancellation
) -> None:
    try:
        runner.build_project(checkout, runs[0].task)  # again, if a file has changed meanwhile
        runner.execute(runs, checkout, cancellation)
    except CannotRunError as error:
        for run in runs:
            run.problems.append(f"{error.cause} {error.remedy}")
    except OSError as error:
        if error.errno not in DISK_FULL:
            raise
        for run in runs:
            run.problems.append(f"{error}. Make room, then run the rest with --resume.")


def _job(
    request: Request,
    runner: Runner,
    record: RunRecord,
    cpu_share: float,
    check: ReferenceCheck | None,
) -> Job:
    config, backend = request.config, runner.backend
    job = Job(
        backend=backend.name,
        platform=backend.platform,
        suite=[config.suite],
        out="",
        pytest_args=for_every_test(request.all_pytest_args) if check else request.all_pytest_args,
        command=request.command,
        locate_seconds=config.locate_seconds,
        has_known_operations=has_operation_entry(
            config.known_failures, backend.name, backend.platform
        ),
        inputs_digest=digest_inputs(record),
        mounts=[mount.name for mount in data_mounts(config)],
        artifacts=list(config.artifacts),
        seed=record.seed,
        workers=request.workers or backend.workers,
        cpu_share=cpu_share,
        timeout=request.timeout or config.timeout,
        durations=str(config.durations) if config.durations.is_file() else None,
        only=check.tests if check else None,
        chosen=[] if check else [list(each) for c in request.causes for each in c.sequences],
    )
    if fuzzing := request.fuzzing:
        job = replace(
            job,
            fuzz_seed=fuzzing.seed,
            fuzz_seconds=fuzzing.seconds,
            fuzz_programs=fuzzing.programs,
            durations=None,
        )
    return runner.job_on(job, runner.gpus, request.skip_known)


def _seed(request: Request, checkout: Checkout) -> int:
    """Every machine that tests this commit agrees on it, and so does a rerun after an edit.

    Results that are still current keep theirs, though the code has been committed since.
    """
    current = [run.seed for _, run in runs_in(request.out) if run.seed and not run.outdated]
    if current and not request.shard:
        return current[0]
    return int(digest(checkout.commit), 16) % 2**32


def _to_resume(out: Path, record: RunRecord, task: Task) -> Path | None:
    candidates = [
        (earlier.pytest_args == record.pytest_args, earlier.sequence, path, earlier)
        for path, earlier in runs_in(out)
        if (earlier.backend, earlier.shard, earlier.check_of) == (record.backend, record.shard, "")
        if (path / folder.JOURNAL).exists()
    ]
    if not candidates:
        task.status("nothing to resume, so starting from the beginning")
        return None
    same_arguments, _, path, earlier = max(candidates)
    what = difference(earlier, record) if same_arguments else "pytest arguments"
    if what:
        raise UsageError(
            f"The run in {path} cannot be resumed: it had other {what}.",
            "Repeat it exactly, or leave out --resume to start again.",
        )
    return path


def _finish(run: HarnessRun, record: RunRecord, cancellation: Cancellation) -> State:
    journal_path, junit_path = run.folder / folder.JOURNAL, run.folder / folder.JUNIT
    journal = read_journal(journal_path)
    problems = run.problems
    if journal_path.exists():
        problems = list(dict.fromkeys([*problems, *journal.problems]))
        if not junit_path.exists():
            # On a full disk triage reads the journal instead.
            with contextlib.suppress(OSError):
                write_atomically(junit_path, junit_from_state(journal))
    elif cancellation.requested.is_set():
        problems = ["The run was cancelled before its first test. Run it again."]
    elif not problems:
        problems = ["The harness did not start. See the output above."]
    host, gpus = run.host or record.host, [asdict(gpu) for gpu in run.gpus] or record.gpus
    finished = replace(record, finished=now(), problems=problems, host=host, gpus=gpus)
    _log.debug("%s ended with %d results: %s", run.folder, len(journal.results), problems)
    try:
        finished.write(run.folder / folder.RUN_RECORD)
    except OSError as error:  # the record goes on saying that the run never finished
        run.task.status(f"{run.folder} cannot be written: {error.strerror}.")
    return journal

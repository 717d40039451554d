"""The generated workflow's steps. They read GitHub Actions' variables and write its outputs."""

import contextlib
import os
import shlex
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from oddout.cli import options
from oddout.core.errors import CannotRunError, ExitCode, UsageError
from oddout.core.test_ids import listed
from oddout.core.text import for_log
from oddout.run.config import find_config, load_config

if TYPE_CHECKING:
    from oddout.publish.github.api import Api
    from oddout.run.workflow.planning import MatrixJob

HISTORY = Path(".oddout-history.json")


@click.group()
def command() -> None:
    """The steps of the generated workflow. Only for use in GitHub Actions."""


@command.command()
def plan() -> None:
    """Choose the test jobs for this event."""
    from oddout.analysis.history.origin import read_event, read_origin
    from oddout.publish.github.repository import Repository
    from oddout.publish.github.tracker import Tracker
    from oddout.run.workflow.generation import WORKFLOW, is_out_of_date
    from oddout.run.workflow.planning import RunPlanner
    from oddout.run.workflow.repository_checks import find_repository_warning
    from oddout.run.workflow.settings import read_settings

    config, name = load_config(), _variable("GITHUB_REPOSITORY")
    settings = read_settings(config)
    with _api() as api:
        tracker, repository = Tracker(api, name, settings.authors), Repository(api, name)
        planner = RunPlanner(config, settings, read_origin(os.environ), tracker, repository)
        event_name, ref_name = _variable("GITHUB_EVENT_NAME"), _variable("GITHUB_REF_NAME")
        event = read_event(os.environ)
        planned = planner.plan(event_name, event, ref_name)
        warning = find_repository_warning(
            repository, settings, event_name, event, datetime.now(UTC)
        )
    if warning:
        print(f"::warning::{warning}")
    if is_out_of_date(config):
        print(f"::warning::{WORKFLOW} does not match the configuration. Run `oddout workflow`.")
    print(f"Jobs: {', '.join(job.name for job in planned.jobs)}.")
    _output(
        jobs=msgspec.json.encode(planned.jobs).decode(),
        backends=" ".join(planned.expected),
        purpose=msgspec.json.encode(planned.purpose).decode(),
        commit=planned.purpose.commit,
        cache_scope=planned.cache_scope,
        may_wait=str(planned.may_wait).lower(),
    )


@command.command()
@click.argument("folder", type=options.PATH)
def test(folder: Path) -> None:
    """Become the `oddout run` or `oddout fuzz` of this job, with results in FOLDER."""
    from oddout.run.workflow.artifacts import job_folder
    from oddout.run.workflow.planning import command_of

    job = _job()
    out = job_folder(folder, job.name, _variable("GITHUB_RUN_ATTEMPT"), job.kind)
    arguments = ["--verbose"] * ("RUNNER_DEBUG" in os.environ)
    arguments += command_of(job, load_config(), str(out))
    print(for_log(shlex.join(["oddout", *arguments])), flush=True)
    os.execv(sys.executable, [sys.executable, "-P", "-m", "oddout", *arguments])


@command.command()
def wait() -> int:
    """Cancel the run if a job has no runner by the deadline, so that the rest is reported."""
    from oddout.publish.github.repository import Repository
    from oddout.run.workflow import deadline
    from oddout.run.workflow.settings import read_settings

    minutes, run = read_settings(load_config()).deadline_minutes, int(_variable("GITHUB_RUN_ID"))
    with _api() as api:
        repository = Repository(api, _variable("GITHUB_REPOSITORY"))
        result = deadline.watch_jobs(lambda: repository.jobs(run), 60 * minutes)
        if result.stranded:
            # First, since the cancellation ends this job too. The runner keeps its outputs.
            _output(missed="true")
            repository.cancel(run)
            raise CannotRunError(
                f"No runner took {listed(result.stranded)} in {minutes} minutes, "
                "so the report goes on without.",
                "Bring the runner online, or raise `deadline-minutes`. Then re-run failed jobs.",
            )
    if not result.failed:
        print("Every test job has succeeded.")
        return ExitCode.OK
    print(f"{listed(result.failed)} failed. This job fails too, so that a re-run has a deadline.")
    return ExitCode.NEW_FAILURES


@command.command()
def find_history() -> None:
    """Give the artifact with the latest history, and say whether this run may upload one."""
    from oddout.analysis.history.origin import read_origin
    from oddout.publish.github.repository import Repository
    from oddout.run.workflow.history_artifact import find_history_artifact

    _output(is_default_branch=str(read_origin(os.environ).main_branch).lower())
    with _api() as api:
        artifact = find_history_artifact(Repository(api, _variable("GITHUB_REPOSITORY")))
    if artifact and artifact.workflow_run:
        print(f"The history is that of run {artifact.workflow_run.id}.")
        _output(artifact_id=str(artifact.id), run_id=str(artifact.workflow_run.id))
    else:
        print("No run has uploaded a history yet.")


@command.command()
@click.argument("downloads", type=options.PATH)
@click.argument("out", type=options.PATH)
@click.argument("backends")
def triage(downloads: Path, out: Path, backends: str) -> None:
    """Triage each job's latest attempt into OUT/suite and OUT/fuzz. Failures do not fail it."""
    from oddout.formats.folder import run_folders
    from oddout.publish.reports.publish import publish
    from oddout.run.workflow.artifacts import collect

    print(for_log(f"Results: {'; '.join(collect(downloads, out)) or 'none'}."))
    known = options.known_file(None, find_config())
    for kind, expected in {"suite": backends.split(), "fuzz": []}.items():
        if expected or run_folders(out / kind):
            (out / kind).mkdir(parents=True, exist_ok=True)
            publish([str(out / kind)], out / kind, known=known, expect=expected, history=HISTORY)
            _output(**{kind: "true"})


@command.command()
def cache_names() -> None:
    """Give the starts of this job's keys in the Actions cache."""
    from oddout.run.workflow.caches import key_prefixes

    _output(**key_prefixes(load_config(), _job()))


@command.command()
@click.argument("folder", type=options.PATH)
def load_caches(folder: Path) -> None:
    """Put what the Actions cache restored in FOLDER where a run finds it."""
    from oddout.run.workflow.caches import load

    for line in load(load_config(), _job(), folder):
        print(line)


@command.command()
@click.argument("results", type=options.PATH)
@click.argument("folder", type=options.PATH)
@click.option("--restored", default="", metavar="KEY", help="The environment that needs no saving.")
def pack_caches(results: Path, folder: Path, restored: str) -> None:
    """Put the environment and the programs of the run in RESULTS in FOLDER, and give their keys."""
    from oddout.run.workflow.caches import pack

    run = f"{_variable('GITHUB_RUN_ID')}-{_variable('GITHUB_RUN_ATTEMPT')}"
    _output(**pack(load_config(), _job(), results, folder, restored, run))


def _variable(name: str) -> str:
    if value := os.environ.get(name):
        return value
    raise UsageError(
        f"{name} is not set.", "`oddout ci` is for the workflow that `oddout workflow` writes."
    )


def _job() -> "MatrixJob":
    from oddout.run.workflow.planning import MatrixJob

    try:
        return msgspec.json.decode(_variable("ODDOUT_JOB"), type=MatrixJob)
    except msgspec.DecodeError as error:
        raise UsageError(
            f"ODDOUT_JOB is not as `oddout ci plan` wrote it: {error}", "Re-run all jobs."
        ) from None


@contextlib.contextmanager
def _api() -> Iterator["Api"]:
    from oddout.publish.github.api import Api

    with contextlib.closing(Api(_variable("GITHUB_API_URL"), _variable("GITHUB_TOKEN"))) as api:
        yield api


def _output(**values: str) -> None:
    """No value has a line break: each is JSON, or a name that git or oddout has checked."""
    with Path(_variable("GITHUB_OUTPUT")).open("a", encoding="utf-8") as file:
        file.writelines(f"{name.replace('_', '-')}={value}\n" for name, value in values.items())

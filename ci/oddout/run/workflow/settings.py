"""`[tool.oddout.workflow]`: what the generated workflow and `oddout post` do."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

from oddout.analysis.toml_files import convert, suggestion
from oddout.core.errors import UsageError
from oddout.publish.github.owners import OWNER
from oddout.run.config import Backend, Config

TABLE = "[tool.oddout.workflow]"
HOSTED_RUNNER = "ubuntu-24.04"
_CRON = re.compile(r"[\w*/,-]+( [\w*/,-]+){4}", re.ASCII)
_SECRET = re.compile(r"(?!GITHUB_)[A-Z_][A-Z0-9_]*", re.IGNORECASE)


class WorkflowSettings(Struct, frozen=True, rename="kebab", kw_only=True):
    """docs/workflow.md explains each key."""

    schedule: str = "23 2 * * *"
    pull_requests: bool = True
    merge_queue: bool = True
    push_branches: tuple[str, ...] = ()
    gpus_for_drafts: bool = False
    cpu_only_paths: tuple[str, ...] = ("*.md", "*.rst", "/docs/")
    runs_on: Annotated[tuple[str, ...], Meta(min_length=1)] = (HOSTED_RUNNER,)
    timeout_minutes: Annotated[int, Meta(ge=1, le=7200)] = 180
    deadline_minutes: Annotated[int, Meta(ge=0, le=330)] = 120  # a hosted job may last 360
    fuzz_seconds: Annotated[int, Meta(ge=0, le=86_400)] = 0
    cache: Literal["hosted", "always", "never"] = "hosted"
    install_secret: str = ""
    post_secret: str = ""
    max_new: Annotated[int, Meta(ge=0)] = 5
    close_after: Annotated[int, Meta(ge=1)] = 3
    authors: tuple[str, ...] = ()
    owners: dict[str, tuple[str, ...]] = {}

    def owners_by_backend(self, config: Config) -> dict[str, tuple[str, ...]]:
        return {
            name: self.owners.get(name) or self.owners.get(backend.stem, ())
            for name, backend in config.backends.items()
        }


def read_settings(config: Config) -> WorkflowSettings:
    settings = convert(config.workflow, WorkflowSettings, TABLE)
    if settings.schedule and not _CRON.fullmatch(settings.schedule):
        raise UsageError(
            f"schedule = {settings.schedule!r} in {TABLE} is not a cron line of five fields.",
            'Write it like "23 2 * * *", in UTC, or "" for no schedule.',
        )
    _check_secrets(settings)
    if settings.fuzz_seconds >= 60 * settings.timeout_minutes:
        raise UsageError(
            f"`fuzz-seconds` in {TABLE} is longer than a job may take.", "Raise `timeout-minutes`."
        )
    _check_owners(settings, config)
    _check_runners(settings, config)
    return settings


def runner_labels(backend: Backend) -> tuple[str, ...]:
    if backend.runs_on:
        return backend.runs_on
    if backend.platform == "cpu":
        return (HOSTED_RUNNER,)
    return ("self-hosted", "linux", backend.platform)


def _check_secrets(settings: WorkflowSettings) -> None:
    names = {"install-secret": settings.install_secret, "post-secret": settings.post_secret}
    for key, name in names.items():
        if name and not _SECRET.fullmatch(name):
            raise UsageError(
                f"`{key}` in {TABLE} is not the name of a secret.",
                'Give its name, like "ODDOUT_TOKEN", and never the token itself.',
            )
    if settings.post_secret and not settings.authors:
        raise UsageError(
            f"With `post-secret` in {TABLE}, the other jobs would not trust the issues it opens.",
            'Add the login of the token\'s account, like authors = ["my-bot"].',
        )


def _check_owners(settings: WorkflowSettings, config: Config) -> None:
    names = {name for backend in config.backends.values() for name in (backend.name, backend.stem)}
    for name, owners in settings.owners.items():
        if name not in names:
            raise UsageError(
                f"`owners` in {TABLE} names {name!r}, which is no backend.",
                suggestion(name, config.backends),
            )
        if wrong := [owner for owner in owners if not OWNER.fullmatch(owner)]:
            raise UsageError(
                f"The owner {wrong[0]!r} in {TABLE} is no user or team.",
                'Write it like "@login" or "@organisation/team".',
            )


def _check_runners(settings: WorkflowSettings, config: Config) -> None:
    own = set(settings.runs_on)
    for backend in config.backends.values() if settings.deadline_minutes else ():
        if "self-hosted" in own and own <= set(runner_labels(backend)):
            raise UsageError(
                f"With this `runs-on` in {TABLE}, the job that watches the deadline could take "
                f"the runner that {backend.name} is waiting for.",
                "Add a label that the test runners lack, or set deadline-minutes = 0.",
            )

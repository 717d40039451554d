"""Warnings about settings and states of the repository that would stop or discard runs."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from oddout.publish.github.api import RefusedError
from oddout.publish.github.repository import Repository
from oddout.run.workflow.settings import TABLE, WorkflowSettings

_MAX_IDLE_DAYS = 60  # then GitHub disables the scheduled workflows of a public repository
_IDLE_WARNING_DAYS = 45


def find_repository_warning(
    repository: Repository,
    settings: WorkflowSettings,
    event_name: str,
    event: Mapping[str, Any],
    now: datetime,
) -> str | None:
    """Return the warning for a run that the event `event_name` has started, or None."""
    try:
        if event_name == "schedule":
            return _check_activity(repository, now)
        if event_name in ("merge_group", "pull_request") and settings.merge_queue:
            branch = event.get("merge_group", {}).get("base_ref", "").removeprefix("refs/heads/")
            branch = branch or event.get("pull_request", {}).get("base", {}).get("ref")
            return _check_merge_queue(repository, settings, branch) if branch else None
    except RefusedError as error:
        if error.status not in (403, 404):  # some plans have no rulesets in private repositories
            raise
    return None


def _check_activity(repository: Repository, now: datetime) -> str | None:
    metadata = repository.get_metadata()
    if metadata.private or metadata.pushed_at is None:
        return None
    idle_days = (now - metadata.pushed_at).days
    if idle_days < _IDLE_WARNING_DAYS:
        return None
    return (
        f"The last push was {idle_days} days ago. After {_MAX_IDLE_DAYS} days without activity, "
        "GitHub disables this workflow. Push a commit, or later run `gh workflow enable oddout`."
    )


def _check_merge_queue(
    repository: Repository, settings: WorkflowSettings, branch: str
) -> str | None:
    queue_minutes = repository.get_merge_queue_timeout(branch)
    required_minutes = settings.deadline_minutes + settings.timeout_minutes
    if queue_minutes is None or queue_minutes > required_minutes:
        return None
    return (
        f"The merge queue drops a change whose status takes over {queue_minutes} minutes, but "
        f"`deadline-minutes` and `timeout-minutes` in {TABLE} allow {required_minutes}. "
        "Raise the ruleset's status check timeout above that, or lower those settings."
    )

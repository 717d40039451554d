"""Finds the artifact that holds the latest history.

The Actions cache alone would lose the history. It evicts an entry when the repository's entries
exceed 10 GB, or after 7 days without access, and `workflow_run` events cannot write it.
"""

from oddout.publish.github.repository import Artifact, Repository
from oddout.run.workflow.generation import HISTORY_ARTIFACT, REVIEWED_JOB_SUFFIX


def find_history_artifact(repository: Repository) -> Artifact | None:
    """Return the newest history that a run of the default branch's own code has uploaded."""
    default_branch = repository.get_metadata().default_branch
    artifacts = repository.list_artifacts(HISTORY_ARTIFACT)
    for artifact in sorted(artifacts, key=lambda a: (a.created_at or "", a.id), reverse=True):
        run = artifact.workflow_run
        if artifact.expired or run is None or run.head_branch != default_branch:
            continue
        # A fork's branch may have the default branch's name.
        if run.head_repository_id != run.repository_id:
            continue
        if not _ran_reviewed_commit(repository, run.id):
            return artifact
    return None


def _ran_reviewed_commit(repository: Repository, run_id: int) -> bool:
    return any(
        job.name.endswith(REVIEWED_JOB_SUFFIX) and job.conclusion != "skipped"
        for job in repository.jobs(run_id)
    )

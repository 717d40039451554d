"""What oddout asks GitHub about a repository's commits, pull requests and workflow runs."""

from collections.abc import Collection, Sequence
from datetime import datetime
from itertools import count, islice
from urllib.parse import quote

from msgspec import Struct

from oddout.core.text import shorten
from oddout.publish.github.api import Api, RefusedError

STATUS = "oddout"  # the name that a branch rule requires
_PAGE = 100
_MOST_ANCESTORS = 1_000
_MOST_FILES = 300  # GitHub lists no more of one comparison
_CONTENTS = "contents: read"


class _Commit(Struct):
    sha: str


class _File(Struct):
    filename: str
    previous_filename: str = ""


class _Comparison(Struct):
    files: list[_File] = []


class _PullRequest(Struct):
    number: int
    head: _Commit


class Job(Struct):
    name: str
    status: str
    conclusion: str | None = None


class _Jobs(Struct):
    jobs: list[Job]


class RepositoryMetadata(Struct):
    default_branch: str
    private: bool
    pushed_at: datetime | None = None


class ArtifactRun(Struct):
    """The workflow run that uploaded an artifact."""

    id: int = 0
    repository_id: int = 0
    head_repository_id: int | None = None
    head_branch: str | None = None


class Artifact(Struct):
    id: int
    expired: bool
    created_at: str | None  # ISO 8601 in UTC, which sorts as text
    workflow_run: ArtifactRun | None = None


class _Artifacts(Struct):
    artifacts: list[Artifact]


class _RuleParameters(Struct):
    check_response_timeout_minutes: int | None = None


class _Rule(Struct):
    type: str
    parameters: _RuleParameters | None = None


class Repository:
    """One repository, apart from its issues."""

    def __init__(self, api: Api, name: str) -> None:
        self._api, self._path = api, f"/repos/{name}"

    def get_metadata(self) -> RepositoryMetadata:
        return self._api.get(self._path, RepositoryMetadata, "metadata: read")

    def get_merge_queue_timeout(self, branch: str) -> int | None:
        """Return the minutes that the merge queue of `branch` waits, if a ruleset defines one."""
        path = f"{self._path}/rules/branches/{quote(branch, safe='')}?per_page={_PAGE}"
        for rule in self._api.pages(path, list[_Rule], "metadata: read"):
            if rule.type == "merge_queue" and rule.parameters:
                return rule.parameters.check_response_timeout_minutes
        return None

    def list_artifacts(self, name: str) -> list[Artifact]:
        """Return the artifacts called `name` of all workflow runs, in no documented order."""
        artifacts: list[Artifact] = []
        for page in count(1):
            path = f"{self._path}/actions/artifacts?name={quote(name)}&per_page={_PAGE}&page={page}"
            page_artifacts = self._api.get(path, _Artifacts, "actions: read").artifacts
            artifacts += page_artifacts
            if len(page_artifacts) < _PAGE:
                break
        return artifacts

    def ancestors(self, commit: str, wanted: Sequence[Collection[str]]) -> set[str]:
        """The commit's history, back to one of each set in `wanted`. Empty if GitHub cannot say."""
        path = f"{self._path}/commits?sha={quote(commit)}&per_page={_PAGE}"
        found: set[str] = set()
        try:
            for each in islice(self._api.pages(path, list[_Commit], _CONTENTS), _MOST_ANCESTORS):
                found.add(each.sha)
                if not (wanted := [some for some in wanted if each.sha not in some]):
                    break
        except RefusedError as refusal:
            if refusal.status == 401:
                raise
            return set()  # a commit that was never pushed, or a token that is only for issues
        return found

    def changed_files(self, base: str, head: str) -> list[str] | None:
        """Since the merge base, under their old and new names. None if they are too many."""
        path = f"{self._path}/compare/{quote(base)}...{quote(head)}?per_page=1"
        files = self._api.get(path, _Comparison, _CONTENTS).files
        names = [name for file in files for name in (file.filename, file.previous_filename) if name]
        return names if len(files) < _MOST_FILES else None

    def pull_request_at(self, commit: str) -> int | None:
        """The open pull request whose newest commit this is."""
        path = f"{self._path}/pulls?state=open&sort=updated&direction=desc&per_page={_PAGE}"
        listed = self._api.pages(path, list[_PullRequest], "pull-requests: read")
        return next((each.number for each in listed if each.head.sha == commit), None)

    def set_status(self, commit: str, state: str, description: str, url: str) -> None:
        fields = {"context": STATUS, "state": state, "description": shorten(description, 140)}
        fields |= {"target_url": url} if url else {}
        self._api.post(f"{self._path}/statuses/{quote(commit)}", fields, "statuses: write")

    def jobs(self, run: int) -> list[Job]:
        """Those of the workflow run's latest attempt."""
        jobs: list[Job] = []
        for page in count(1):
            path = f"{self._path}/actions/runs/{run}/jobs?per_page={_PAGE}&page={page}"
            jobs += (found := self._api.get(path, _Jobs, "actions: read").jobs)
            if len(found) < _PAGE:
                break
        return jobs

    def cancel(self, run: int) -> None:
        self._api.post(f"{self._path}/actions/runs/{run}/cancel", {}, "actions: write")

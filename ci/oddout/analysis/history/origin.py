"""Where a set of results comes from, and what tells one run from another."""

import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from oddout.analysis.model import BackendResults, Triage
from oddout.core.digest import text_digest
from oddout.core.errors import UsageError

PURPOSE_VARIABLE = "ODDOUT_PURPOSE"
# A pass on another machine, or with other random inputs, is no sign that anything was fixed.
_INCIDENTAL = frozenset({"host", "runner note", "seeds"})


class Purpose(Struct, frozen=True, omit_defaults=True):
    """What the generated workflow's first job decided, and the event does not say."""

    commit: str = ""  # a pull request's, which a maintainer asked for
    pull_request: int | None = None
    selection: bool = False  # only some backends or tests were asked for
    without_gpus: Literal["", "draft", "paths"] = ""  # why only the CPU backends ran


class Origin(Struct, frozen=True):
    """The workflow run behind results. Outside GitHub Actions, they are the main branch's."""

    number: int = 0  # of the workflow run; later runs have higher numbers
    repository_url: str = ""
    commit: str = ""
    pull_request: int | None = None
    main_branch: bool = True  # only such runs may change the history or the issues
    head: str = ""  # the commit that a pull request or a merge queue wants a status for
    repeated: bool = False  # a re-run, which tests the first attempt's commit again
    selection: bool = False  # these two as in Purpose
    without_gpus: str = ""

    @property
    def url(self) -> str:
        known = self.repository_url and self.number
        return f"{self.repository_url}/actions/runs/{self.number}" if known else ""


class RunIdentity(Struct, frozen=True):
    """What tells one run of a backend from its others."""

    id: str  # the same whenever these results are posted
    number: int
    started: float  # seconds since the epoch; 0 if the results do not say
    date: str
    commit: str

    @property
    def base_commit(self) -> str:
        """The hash alone, even if a job changed files in its checkout."""
        return self.commit.removesuffix("+changes")

    def older_than(self, number: int, started: float) -> bool:
        return 0 < self.number < number or 0 < self.started < started


def read_origin(environ: Mapping[str, str]) -> Origin:
    event = read_event(environ)
    ref = environ.get("GITHUB_REF", "")
    merge_ref = re.fullmatch(r"refs/pull/(\d+)/\w+", ref)
    pull_request = event.get("pull_request", {}).get("number") or (merge_ref and int(merge_ref[1]))
    if "pull_request" in event.get("issue", {}):
        pull_request = event["issue"]["number"]
    purpose = _read_purpose(environ.get(PURPOSE_VARIABLE) or "{}")
    run_id = environ.get("GITHUB_RUN_ID", "")
    server = environ.get("GITHUB_SERVER_URL", "https://github.com")
    repository = environ.get("GITHUB_REPOSITORY")
    return Origin(
        number=int(run_id) if run_id.isdecimal() else 0,
        repository_url=f"{server}/{repository}" if repository else "",
        commit=purpose.commit or environ.get("GITHUB_SHA", ""),
        pull_request=purpose.pull_request or pull_request,
        main_branch=not (pull_request or purpose.commit)
        and _on_main_branch(environ.get("GITHUB_EVENT_NAME", ""), ref, event),
        head=purpose.commit
        or event.get("pull_request", {}).get("head", {}).get("sha")
        or event.get("merge_group", {}).get("head_sha", ""),
        repeated=environ.get("GITHUB_RUN_ATTEMPT", "1") != "1",
        selection=purpose.selection,
        without_gpus=purpose.without_gpus,
    )


def _read_purpose(text: str) -> Purpose:
    try:
        return msgspec.json.decode(text, type=Purpose)
    except msgspec.DecodeError as error:
        raise UsageError(
            f"{PURPOSE_VARIABLE} is not as `oddout ci plan` wrote it: {error}",
            "Unset it, or run `oddout workflow` again.",
        ) from None


def read_event(environ: Mapping[str, str]) -> dict[str, Any]:
    path = environ.get("GITHUB_EVENT_PATH")
    try:
        return dict(json.loads(Path(path).read_bytes())) if path else {}
    except (OSError, ValueError, TypeError) as error:
        raise UsageError(
            f"Cannot read the event in GITHUB_EVENT_PATH={path}: {error}",
            "Inside a container, mount that file. Outside GitHub Actions, unset the variable.",
        ) from None


def _on_main_branch(event_name: str, ref: str, event: dict[str, Any]) -> bool:
    # These events carry the default branch's ref, whatever code was tested.
    if upstream := event.get("workflow_run"):
        event_name, ref = upstream["event"], f"refs/heads/{upstream['head_branch']}"
    if event_name.startswith("pull_request"):
        return False
    default = event.get("repository", {}).get("default_branch")
    names = [default] if default else ["main", "master"]
    return event_name == "schedule" or not ref or ref.removeprefix("refs/heads/") in names


def identify_runs(triage: Triage, origin: Origin) -> dict[str, RunIdentity]:
    """Each backend's run, by the backend's name."""
    ids = {backend.name: _fingerprint(backend, origin) for backend in triage.backends}
    runs = {}
    for backend in triage.backends:
        started = _start_time(backend)
        runs[backend.name] = RunIdentity(
            # A backend that left nothing can only be told apart by the runs beside it.
            id=ids[backend.name] if backend.results else json_digest(sorted(ids.values())),
            number=origin.number,
            started=started.timestamp() if started else 0.0,
            date=(started or datetime.now(UTC)).date().isoformat(),
            commit=backend.environment.commit or origin.commit,
        )
    return runs


def state_of(run: RunIdentity, environment: Mapping[str, str]) -> str:
    """The same for runs of one commit in one environment. Empty if the commit is not known."""
    facts = sorted(pair for pair in environment.items() if pair[0] not in _INCIDENTAL)
    return run.commit and json_digest([run.commit, facts])


def json_digest(value: object) -> str:
    return text_digest(json.dumps(value))


def _fingerprint(backend: BackendResults, origin: Origin) -> str:
    results = sorted(
        (test, result.outcome, round(result.seconds * 1000))
        for test, result in backend.results.items()
    )
    # Two real runs never share a start time and all durations. Results with neither may be equal.
    distinctive = backend.started or len({duration for *_, duration in results}) > 1
    return json_digest(
        [backend.name, backend.started, results, 0 if distinctive else origin.number]
    )


def _start_time(backend: BackendResults) -> datetime | None:
    try:
        started = datetime.fromisoformat(backend.started)
    except ValueError:
        return None
    return started.astimezone(UTC) if started.tzinfo else None  # local time cannot order runs

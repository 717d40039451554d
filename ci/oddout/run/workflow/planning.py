"""The workflow's first job: from the event to the test jobs that it needs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, Literal

from msgspec import Struct

from oddout.analysis.history.origin import Origin, Purpose
from oddout.analysis.toml_files import suggestion
from oddout.core.errors import UsageError
from oddout.core.test_ids import program_name
from oddout.publish.github.issue import Issue
from oddout.publish.github.owners import path_pattern
from oddout.publish.github.repository import Repository
from oddout.publish.github.selection import is_selector
from oddout.publish.github.tracker import Tracker
from oddout.run.config import Backend, Config
from oddout.run.workflow.generation import repository_root
from oddout.run.workflow.settings import HOSTED_RUNNER, WorkflowSettings, runner_labels

MAX_JOBS = 256  # GitHub's limit for one matrix


class MatrixJob(Struct, frozen=True):
    """One entry of the matrix."""

    name: str
    backend: str
    runner: tuple[str, ...]  # its labels
    kind: Literal["suite", "fuzz"]
    options: tuple[str, ...] = ()  # of `oddout run` or `oddout fuzz`
    pytest_args: tuple[str, ...] = ()


class RunPlan(Struct, frozen=True):
    """What one workflow run does."""

    jobs: tuple[MatrixJob, ...]
    purpose: Purpose
    cache_scope: str  # empty on the default branch, whose programs the others may only read

    @property
    def expected(self) -> list[str]:
        return list(dict.fromkeys(job.backend for job in self.jobs if job.kind == "suite"))

    @property
    def may_wait(self) -> bool:
        """Whether a job needs a runner that could be offline."""
        return any(job.runner != (HOSTED_RUNNER,) for job in self.jobs)


@dataclass(frozen=True)
class RunPlanner:
    """Decides for one event. It reads only code that people who may push have written."""

    config: Config
    settings: WorkflowSettings
    origin: Origin
    tracker: Tracker
    repository: Repository

    def plan(self, event_name: str, event: Mapping[str, Any], ref_name: str) -> RunPlan:
        purpose = Purpose()
        backends = matrix_backends(self.config)
        if event_name == "workflow_dispatch":
            inputs = {key: str(value or "").strip() for key, value in _inputs(event)}
            purpose, jobs = self._on_demand(defaultdict(str, inputs), backends)
        elif event_name == "schedule":
            jobs = [*_suite_jobs(backends), *self._fuzz_jobs(backends)]
        else:
            cpus = [backend for backend in backends if backend.platform == "cpu"]
            if cpus and cpus != backends:
                purpose = Purpose(without_gpus=self._reason_to_spare_gpus(event))
            jobs = list(_suite_jobs(cpus if purpose.without_gpus else backends))
        if not 0 < len(jobs) <= MAX_JOBS:
            raise UsageError(
                f"This run would have {len(jobs)} test jobs; GitHub runs 1 to {MAX_JOBS}.",
                "Change `default` or `shards` of some backends, or what you asked for.",
            )
        scope = "" if self.origin.main_branch else ref_name
        if purpose.commit or event_name == "merge_group":  # a queue's branch is used only once
            scope = f"{purpose.pull_request}/merge" if purpose.commit else "merge queue"
        return RunPlan(tuple(jobs), purpose, scope)

    def _on_demand(
        self, inputs: Mapping[str, str], backends: list[Backend]
    ) -> tuple[Purpose, list[MatrixJob]]:
        commit, keyword = inputs["commit"].lower(), ("-k", inputs["k"]) if inputs["k"] else ()
        purpose = Purpose(
            commit=commit,
            pull_request=self._pull_request_at(commit) if commit else None,
            selection=any(inputs[name] for name in ("backend", "cause", "k")),
        )
        named = self.config.select(inputs["backend"].split()) if inputs["backend"] else []
        if not inputs["cause"]:
            return purpose, list(_suite_jobs(named or backends, keyword))
        issue = self._issue_of(inputs["cause"])
        tests = (*filter(is_selector, issue.marker.selectors), *keyword)
        in_suite = not all(place.generated for place in issue.marker.places)
        backends = named or self._failing([issue], generated=False)
        return purpose, [
            *_suite_jobs(backends if in_suite else [], tests),
            *self._program_jobs([issue], named or self._failing([issue], generated=True)),
        ]

    def _pull_request_at(self, commit: str) -> int:
        # A short hash could be made to match another commit than the one that was reviewed.
        if not re.fullmatch("[0-9a-f]{40}", commit):
            raise UsageError(
                f"{commit!r} is not the full hash of a commit.", "Give all 40 characters."
            )
        if number := self.repository.pull_request_at(commit):
            return number
        raise UsageError(
            f"{commit} is not the newest commit of an open pull request.",
            "If more was pushed since your review, review that too, and give its hash.",
        )

    def _issue_of(self, cause: str) -> Issue:
        issues = [issue for issue in self.tracker.issues() if issue.marker.places]
        by_cause = {i.marker.cause: i for i in sorted(issues, key=lambda i: (i.open, i.number))}
        if cause not in by_cause:
            remedy = suggestion(cause, filter(None, by_cause))
            raise UsageError(
                f"No issue is about the cause {cause!r}.", f"{remedy} Or select its tests with `k`."
            )
        return by_cause[cause]

    def _fuzz_jobs(self, backends: Sequence[Backend]) -> Iterator[MatrixJob]:
        standing = [issue for issue in self.tracker.issues() if issue.standing]
        # On every backend, or triage could not say where the programs pass.
        failing = [b for b in self._failing(standing, generated=True) if b not in backends]
        yield from self._program_jobs(standing, [*backends, *failing])
        search = ("--seconds", str(self.settings.fuzz_seconds), *self._seed)
        for backend in backends if self.settings.fuzz_seconds else ():
            yield _job(backend, "fuzz", "fuzz", search)

    def _program_jobs(
        self, issues: Sequence[Issue], backends: Sequence[Backend]
    ) -> Iterator[MatrixJob]:
        """Only its own programs can show that an issue is fixed, and no later seed repeats them."""
        tests = {test for i in issues for place in i.marker.places for test in place.programs}
        programs = sorted(f"--program={program_name(test)}" for test in tests)
        for backend in backends if programs else ():
            yield _job(backend, "programs", "fuzz", [*self._seed, *programs])

    @property
    def _seed(self) -> tuple[str, str]:
        """One for all jobs, since triage does not compare runs whose arguments differ."""
        return "--seed", str(self.origin.number)

    def _failing(self, issues: Sequence[Issue], *, generated: bool) -> list[Backend]:
        names = {p.backend for i in issues for p in i.marker.places if p.generated == generated}
        return [backend for backend in self.config.backends.values() if backend.name in names]

    def _reason_to_spare_gpus(self, event: Mapping[str, Any]) -> Literal["", "draft", "paths"]:
        if change := event.get("pull_request"):
            head = change["head"]["sha"]
        elif change := event.get("merge_group"):
            head = change["head_sha"]
        else:
            return ""
        # Not the event's base. A status stays with its commit when a stacked pull request is
        # pointed at the default branch, and a queue may merge all that is ahead of a green entry.
        base = event["repository"]["default_branch"]
        changed = self.settings.cpu_only_paths and self.repository.changed_files(base, head)
        if changed and all(map(self._needs_no_gpu, changed)):
            return "paths"
        return "draft" if change.get("draft") and not self.settings.gpus_for_drafts else ""

    def _needs_no_gpu(self, file: str) -> bool:
        root = repository_root(self.config)
        suite = (self.config.root / self.config.suite).resolve()
        if suite != self.config.root and (root / file).is_relative_to(suite):
            return False
        # Tests and their requirements may be anywhere, whatever the patterns say.
        name = PurePosixPath(file).name
        if re.fullmatch(r"conftest\.py|test_.*\.py|.*_test\.py|pyproject\.toml", name):
            return False
        return any(re.fullmatch(path_pattern(each), file) for each in self.settings.cpu_only_paths)


def matrix_backends(config: Config) -> list[Backend]:
    return [b for b in config.backends.values() if b.default or b in config.reference_backends]


def command_of(job: MatrixJob, config: Config, out: str) -> list[str]:
    """The arguments of `oddout` that do the job."""
    # Falling back to a venv would put the tests on a shared machine without a container.
    runner = "container" if config.runner == "auto" else config.runner
    command = ["run" if job.kind == "suite" else "fuzz", job.backend, *job.options]
    command += ["--runner", runner, "--no-reference", "--out", out]
    return [*command, "--", *job.pytest_args] if job.pytest_args else command


def _suite_jobs(backends: Iterable[Backend], selected: Sequence[str] = ()) -> Iterator[MatrixJob]:
    for backend in backends:
        if selected or backend.shards == 1:
            yield MatrixJob(
                backend.name, backend.name, runner_labels(backend), "suite", (), (*selected,)
            )
            continue
        for at in range(1, backend.shards + 1):
            shard = ["--shard", f"{at}/{backend.shards}"]
            yield _job(backend, f"{at} of {backend.shards}", "suite", shard)


def _job(
    backend: Backend, part: str, kind: Literal["suite", "fuzz"], options: Sequence[str]
) -> MatrixJob:
    return MatrixJob(
        f"{backend.name} {part}", backend.name, runner_labels(backend), kind, (*options,)
    )


def _inputs(event: Mapping[str, Any]) -> Iterable[tuple[str, object]]:
    return (event.get("inputs") or {}).items()

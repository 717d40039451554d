"""The steps of `oddout post`, from a triage to the issues or to a change's comment and status."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from oddout.analysis.history.origin import PURPOSE_VARIABLE, Origin, read_origin
from oddout.analysis.history.store import History, load_history, save_history
from oddout.analysis.history.trends import with_history
from oddout.analysis.model import Triage
from oddout.analysis.triage.verdicts import exit_code
from oddout.core.errors import ExitCode
from oddout.core.text import for_log
from oddout.publish.github import api, job_output, pull_request
from oddout.publish.github.owners import Owners
from oddout.publish.github.pages import Pages
from oddout.publish.github.plan import Rules
from oddout.publish.github.post import Posting
from oddout.publish.github.repository import Repository
from oddout.publish.github.reproduction import Reproduction
from oddout.publish.github.secrecy import hider, without_secret
from oddout.publish.github.tracker import Tracker
from oddout.publish.reports.links import Links
from oddout.run.config import Config
from oddout.run.workflow.generation import WORKFLOW, repository_root
from oddout.run.workflow.settings import TABLE, WorkflowSettings, runner_labels


@dataclass(frozen=True)
class PostRequest:
    """The command's options."""

    config: Config | None
    settings: WorkflowSettings
    token: str
    repository: str
    pull_request: int | None
    history: Path | None
    artifact: str
    status: bool
    fuzz: bool
    dry_run: bool

    @property
    def project(self) -> Path:
        return self.config.root if self.config else Path.cwd()


def post(triage: Triage, request: PostRequest) -> ExitCode:
    """Gives the verdict: on the default branch that of triage, elsewhere that on the change."""
    origin = read_origin({**os.environ, "GITHUB_REPOSITORY": request.repository})
    if request.pull_request:
        origin = replace(origin, pull_request=request.pull_request, main_branch=False)
    triage = without_secret(triage, hider(request.token))
    earlier = load_history(request.history)
    saved = None if request.dry_run else request.history
    if request.history:
        triage = with_history(triage, earlier, origin, saved)
    pages = _pages(triage, earlier, origin, request)
    with _connected(request) as (tracker, repository):
        posting = Posting(pages, origin, _rules(request), tracker, repository, request.dry_run)
        if not origin.main_branch:
            return _post_change(posting, request)
        if not request.dry_run:
            job_output.report(triage, request.project, os.environ)
        try:
            _say(posting.update_issues(), request)
        finally:
            if saved:
                copies = tuple(posting.copies[number] for number in sorted(posting.copies))
                save_history(replace(load_history(saved), issues=copies), saved)
        if tracker and tracker.unnotified_teams:
            print(
                f"::warning::{', '.join(sorted(tracker.unnotified_teams))} got no notification, "
                f"since GITHUB_TOKEN cannot mention a team. Set `post-secret` in {TABLE}."
            )
    return exit_code(triage)


def _post_change(posting: Posting, request: PostRequest) -> ExitCode:
    check, origin = posting.check(), posting.origin
    summary = pull_request.summary(check, posting.pages.links)
    if not request.dry_run:
        job_output.append(f"{summary}\n\n", os.environ)
        job_output.report(check.triage, request.project, os.environ, check.old)

    def steps() -> Iterator[str]:
        if request.status:  # first, since merging waits for it and a comment may be refused
            yield from posting.set_status(check)
        if origin.pull_request:
            yield from posting.comment(summary, origin.pull_request)

    if origin.pull_request or origin.head:
        _say(steps(), request)
    else:
        print("This run is of neither the default branch nor a pull request: nothing is posted.")
    return check.exit_code


@contextlib.contextmanager
def _connected(request: PostRequest) -> Iterator[tuple[Tracker | None, Repository | None]]:
    if not (request.token and request.repository):
        print("Without a token and a repository, this assumes that there are no issues yet.")
        yield None, None
        return
    url, name = os.environ.get("GITHUB_API_URL") or api.DEFAULT_URL, request.repository
    with contextlib.closing(api.Api(url, request.token)) as session:
        yield Tracker(session, name, request.settings.authors), Repository(session, name)


def _rules(request: PostRequest) -> Rules:
    config, settings = request.config, request.settings
    backends = config.backends.values() if config else ()
    return Rules(
        settings.max_new,
        settings.close_after,
        {backend.name: " ".join(runner_labels(backend)) for backend in backends},
        config.pytest_args if config else (),
        request.fuzz,
    )


def _pages(triage: Triage, history: History, origin: Origin, request: PostRequest) -> Pages:
    config = request.config
    root = repository_root(config) if config else request.project
    commits = {b.environment.commit.removesuffix("+changes") for b in triage.backends} - {""}
    commit = commits.pop() if len(commits) == 1 else origin.commit
    reproduction = Reproduction(
        origin,
        request.artifact,
        os.environ.get("GITHUB_RETENTION_DAYS", ""),
        WORKFLOW.name if PURPOSE_VARIABLE in os.environ else "",  # only that workflow sets it
        hider(request.token),
    )
    owners = Owners(request.settings.owners_by_backend(config) if config else {}, root)
    links = Links(origin.repository_url, commit, root, request.project)
    return Pages(triage, history, links, owners, reproduction)


def _say(lines: Iterable[str], request: PostRequest) -> None:
    done = []
    for line in lines:
        print(for_log(line), flush=True)
        done.append(line)
    if not done:
        print("Nothing to change.")
    elif not request.dry_run:
        job_output.add_to_summary(done, os.environ)

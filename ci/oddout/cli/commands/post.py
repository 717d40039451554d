import os
import re
from pathlib import Path

import click

from oddout.cli import options
from oddout.core.errors import UsageError


@click.command()
@options.sources
@options.known
@options.expect
@options.history
@click.option(
    "--repo", default="", metavar="OWNER/NAME", envvar="GITHUB_REPOSITORY", show_envvar=True
)
@click.option(
    "--pr",
    type=click.IntRange(1),
    help="Comment on this pull request. Default: the workflow's, if any.",
)
@click.option(
    "--max-new",
    type=click.IntRange(0),
    help="New issues for causes in one run. Default: as configured, or 5.",
)
@click.option(
    "--close-after",
    type=click.IntRange(1),
    help="Consecutive good runs that close an issue. Default: as configured, or 3.",
)
@click.option(
    "--author",
    multiple=True,
    metavar="LOGIN",
    help="Another account that posts for oddout. May repeat.",
)
@click.option(
    "--check", is_flag=True, help="Exit with the verdict. A change fails only on what it broke."
)
@click.option("--status", is_flag=True, help="Set the status `oddout` of the change's commit.")
@click.option("--artifact", default="", metavar="NAME", help="The one that holds these results.")
@click.option("--fuzz", is_flag=True, help="These are results of `oddout fuzz`, even if none ran.")
@options.dry_run
def command(
    sources: tuple[str, ...],
    known: Path | None,
    expect: tuple[str, ...],
    history: Path | None,
    repo: str,
    pr: int | None,
    max_new: int | None,
    close_after: int | None,
    author: tuple[str, ...],
    check: bool,
    status: bool,
    artifact: str,
    fuzz: bool,
    dry_run: bool,
) -> int:
    """Keep one GitHub issue for each cause, or one comment on a pull request."""
    from msgspec.structs import replace

    from oddout.analysis.analyse import analyse
    from oddout.cli.posting import PostRequest, post
    from oddout.run.config import find_config
    from oddout.run.workflow.settings import WorkflowSettings, read_settings

    token = (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip()
    _check_access(token, repo, dry_run)
    config = find_config()
    settings = read_settings(config) if config else WorkflowSettings()
    settings = replace(
        settings,
        max_new=settings.max_new if max_new is None else max_new,
        close_after=close_after or settings.close_after,
        authors=(*author, *settings.authors),
    )
    triage = analyse(
        sources or [str(options.default_results(config))],
        known=options.known_file(known, config),
        expect=expect,
    )
    request = PostRequest(
        config, settings, token, repo, pr, history, artifact, status, fuzz, dry_run
    )
    verdict = post(triage, request)
    return verdict if check else 0


def _check_access(token: str, repo: str, dry_run: bool) -> None:
    if not (token or dry_run):
        raise UsageError(
            "No token in GITHUB_TOKEN or GH_TOKEN.",
            "Set one with the permission `issues: write`, or look first with --dry-run.",
        )
    if not re.fullmatch(r"[\w-]+/[\w.-]+", repo) and (repo or not dry_run):
        raise UsageError(
            "The repository is not named as OWNER/NAME.", "Give --repo, or set GITHUB_REPOSITORY."
        )

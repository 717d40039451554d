import re
from pathlib import Path

import click

from oddout.cli import options
from oddout.core.errors import UsageError
from oddout.core.text import for_log
from oddout.run.config import find_config


@click.command()
@options.sources
@click.option("--cause", multiple=True, metavar="ID", help="Only this cause. May repeat.")
@click.option("--backend", multiple=True, metavar="NAME", help="Only on this backend. May repeat.")
@click.option("--reason", default="", help="Why they fail. Default: the diagnosis.")
@click.option("--link", default="", help="The address of the bug report.")
@click.option("--skip", is_flag=True, help="Do not run them any more: for crashes and hangs.")
@options.known
@options.dry_run
def command(
    sources: tuple[str, ...],
    cause: tuple[str, ...],
    backend: tuple[str, ...],
    reason: str,
    link: str,
    skip: bool,
    known: Path | None,
    dry_run: bool,
) -> None:
    """Record the new failures in a results folder as known."""
    from oddout.analysis.analyse import analyse
    from oddout.analysis.known.entries import append_entries, new_entries
    from oddout.analysis.toml_files import suggestion
    from oddout.publish.reports.terminal import echo

    for source in sources:
        if re.fullmatch("[0-9a-f]{8}", source) and not Path(source).exists():
            raise UsageError(
                f"{source} is not a results directory.",
                f"To accept the cause with this id, run `oddout accept --cause {source}`.",
            )
    config = None if known and sources else find_config()
    if known is None:
        if not config:
            raise UsageError(
                "No project with a [tool.oddout] table here, so no known-failures.toml to add to.",
                "Run this inside your project, or name the file with --known.",
            )
        known = config.known_failures
    triage = analyse(sources or [str(options.default_results(config))], known=known)
    for kind, asked, present in (
        ("cause", cause, [found.id for found in triage.causes]),
        ("backend", backend, [found.name for found in triage.backends]),
    ):
        for name in set(asked).difference(present):
            remedy = suggestion(name, present) if present else "Nothing fails in them."
            raise UsageError(f"There is no {kind} {name!r} in these results.", remedy)

    entries = new_entries(triage, cause, backend, reason=reason, link=link, skip=skip)
    for incomplete in (found.name for found in triage.backends if not found.complete):
        click.echo(for_log(f"{incomplete} is incomplete, so it may have more failures."), err=True)
    if not entries:
        print("No new failure to accept.")
        return
    echo("\n".join(entries))
    if not dry_run:
        append_entries(known, entries)
        echo(f"Added to {known}.")

from pathlib import Path

import click

from oddout.cli import options
from oddout.run.config import load_config


@click.command()
@click.argument("cause")
@click.option(
    "--from",
    "source",
    type=options.PATH,
    metavar="DIR",
    help="The results folder. Default: fuzz-results/, then results/.",
)
def command(cause: str, source: Path | None) -> None:
    """Turn a cause's script into a test of the suite."""
    from oddout.run.project.new_case import add_case

    config = load_config()
    folders = [source] if source else [config.root / "fuzz-results", config.root / "results"]
    path = add_case(cause, folders, config)
    print(f"Wrote {path}. It fails while the fault is there; `oddout accept` records that.")

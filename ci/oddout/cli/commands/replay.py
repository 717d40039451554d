from pathlib import Path

import click

from oddout.cli import options
from oddout.core.text import for_log
from oddout.run.config import find_config


@click.command()
@click.argument("target")
@click.argument("results", type=options.PATH, required=False)
@click.option("--backend", metavar="NAME", help="Take this backend's bundle.")
@click.option("--rows", type=click.IntRange(1, 10_000), default=8, help="Elements to show.")
@click.option("--timeout", type=click.FloatRange(0), default=120, help="Seconds that it may take.")
def command(
    target: str, results: Path | None, backend: str | None, rows: int, timeout: float
) -> int:
    """Run a failure's program here, and show recorded, local and reference values.

    TARGET is a bundle's folder, or its name, a cause's id or a test's name in the RESULTS folder.
    """
    from oddout.run.replay.bundles import locate
    from oddout.run.replay.replay import replay

    folder = locate(target, results or options.default_results(find_config()), backend)
    return replay(folder, rows, timeout, lambda text: print(for_log(text), flush=True))

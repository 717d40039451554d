from pathlib import Path

import click

from oddout.cli import options
from oddout.core.errors import CannotRunError
from oddout.run.config import find_config


@click.command()
@click.option("--containers", is_flag=True, help="Containers of this CI job, or of a dead oddout.")
@click.option("--images", is_flag=True, help="Images that oddout built, but not the base image.")
@click.option("--cache", is_flag=True, help="Caches, built projects and virtual environments.")
@click.option("--results", is_flag=True, help="What oddout wrote in the results folder.")
@options.out
def command(containers: bool, images: bool, cache: bool, results: bool, out: Path | None) -> None:
    """Remove what oddout made. With no option, only leftover containers."""
    from oddout.run import cleaning
    from oddout.run.images.engine import Engine, engine_errors

    removed = []
    if results:
        removed += cleaning.remove_results(
            options.results_folder(out, None if out else find_config())
        )
    if cache:
        removed += cleaning.remove_local_caches()
    containers = containers or not (images or cache or results)
    if containers or images or cache:
        try:
            engine = Engine()
        except CannotRunError as no_engine:
            print(no_engine.cause)
        else:
            with engine_errors("The engine cannot clean up"):
                removed += cleaning.remove_leftover_containers(engine) if containers else []
                removed += cleaning.remove_images(engine) if images else []
                removed += cleaning.remove_cache_volumes(engine) if cache else []
    print("\n".join(f"removed {what}" for what in removed) or "Nothing to remove.")

"""Command-line options that several commands share."""

import re
from pathlib import Path

import click

from oddout.core.errors import UsageError
from oddout.run.config import Config

# Not click.Path's own checks: each command says what is wrong with a path, and the remedy.
PATH = click.Path(path_type=Path, readable=False)

backends = click.argument("backends", nargs=-1, metavar="[BACKEND]...")
sources = click.argument("sources", nargs=-1, metavar="[DIR | NAME=PATH]...")
runner = click.option("--runner", metavar="NAME", help="auto, container, venv, host or kubernetes.")
out = click.option("--out", type=PATH, metavar="DIR", help="The results folder. Default: results/.")
workers = click.option("--workers", type=click.IntRange(1), help="Test processes for each backend.")
timeout = click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="The limit for one test.",
)
shard = click.option("--shard", metavar="I/N", help="Run part I of N, counting from 1.")
resume = click.option("--resume", is_flag=True, help="Run only what an interrupted run left.")
no_reference = click.option(
    "--no-reference", is_flag=True, help="Do not try failed tests on the reference."
)
env = click.option(
    "--env", multiple=True, metavar="NAME=VALUE", help="A variable, for this once. May repeat."
)
jax = click.option("--jax", metavar="VERSION", help="Another release of JAX, for this once.")
known = click.option("--known", type=PATH, help="Known failures. Default: the project's.")
expect = click.option(
    "--expect",
    multiple=True,
    metavar="NAME",
    help="A backend that is incomplete if absent. May repeat.",
)
history = click.option(
    "--history", type=PATH, help="A file of earlier runs, to say when each cause began."
)
dry_run = click.option(
    "--dry-run", is_flag=True, help="Show what would be written, and write nothing."
)


def parse_shard(text: str | None) -> tuple[int, int] | None:
    if not text:
        return None
    numbers = re.fullmatch(r"(\d{1,4})/(\d{1,4})", text)
    if not numbers or not 1 <= int(numbers[1]) <= int(numbers[2]):
        raise UsageError(
            f"--shard {text} is not a shard.", "Write I/N with I from 1 to N, like --shard 1/8."
        )
    return int(numbers[1]), int(numbers[2])


def default_results(config: Config | None) -> Path:
    """The project's results folder, also from one of its subfolders."""
    return config.root / "results" if config and config.root != Path.cwd() else Path("results")


def results_folder(given: Path | None, config: Config | None) -> Path:
    folder = (given or default_results(config)).resolve()
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file, not a folder.", "Choose another with --out.")
    return folder


def known_file(given: Path | None, config: Config | None) -> Path | None:
    if given and not given.is_file():
        raise UsageError(f"{given} is not a file.", "Give --known a known-failures.toml.")
    return given or (config.known_failures if config else None)

from pathlib import Path

import click

from oddout.cli import options
from oddout.core.errors import UsageError
from oddout.run.cancellation import interrupt_once
from oddout.run.config import load_config


@click.command()
@click.argument("backend")
@options.runner
@click.option("--out", type=options.PATH, help="The results folder (compare-results).")
@options.env
@options.jax
@click.pass_obj
def command(
    words: list[str],
    backend: str,
    runner: str | None,
    out: Path | None,
    env: tuple[str, ...],
    jax: str | None,
) -> int:
    """Run the command after --, and judge each of its JAX computations against the CPU.

    For example: oddout compare rocm -- python train.py
    """
    from oddout.cli.running import run_and_publish
    from oddout.run.matrix.request import Request
    from oddout.run.matrix.results import runs_in
    from oddout.run.one_off import OneOff
    from oddout.run.runners.choice import runner_name

    interrupt_once()
    config = load_config()
    if not words:
        raise UsageError(
            "No command was given.", f"Try: oddout compare {backend} -- python train.py"
        )
    out = options.results_folder(out or config.root / "compare-results", config)
    if any(not record.command for _, record in runs_in(out)):
        raise UsageError(f"{out} holds the results of tests.", "Name another folder with --out.")
    one_off = OneOff.parse(env, jax)
    request = Request(
        one_off.applied_to(config, [backend]),
        out,
        [backend],
        runner_name(runner, config),
        check_on_reference=False,
        command=words,
        one_off=one_off.recorded(config),
    )
    return run_and_publish(request)

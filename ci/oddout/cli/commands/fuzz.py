import random
import re
from pathlib import Path

import click

from oddout.cli import options
from oddout.core.errors import UsageError
from oddout.formats.folder import FUZZ_OPTION
from oddout.run.cancellation import interrupt_once
from oddout.run.config import load_config
from oddout.run.progress import say

_SECONDS_FOR_ONE = 120.0


@click.command()
@options.backends
@click.option(
    "--seconds",
    type=click.IntRange(1, 86_400),
    default=60,
    metavar="N",
    help="How long to search on each backend. Default: 60.",
)
@click.option("--seed", type=click.IntRange(0, 10**18), metavar="S", help="Default: a new one.")
@click.option(
    "--program",
    "programs",
    multiple=True,
    metavar="SEED-NUMBER",
    help="Run only this program. May repeat.",
)
@options.runner
@click.option("--out", type=options.PATH, metavar="DIR", help="Default: fuzz-results/.")
@options.workers
@options.timeout
@options.shard
@options.resume
@options.no_reference
@options.env
@options.jax
def command(
    backends: tuple[str, ...],
    seconds: int,
    seed: int | None,
    programs: tuple[str, ...],
    runner: str | None,
    out: Path | None,
    workers: int | None,
    timeout: float | None,
    shard: str | None,
    resume: bool,
    no_reference: bool,
    env: tuple[str, ...],
    jax: str | None,
) -> int:
    """Run generated programs, and name the operations that give wrong results.

    With no BACKEND, runs every default one that this machine has. Needs no suite.
    """
    from oddout.cli.running import run_and_publish
    from oddout.run.matrix.request import Fuzzing, Request
    from oddout.run.matrix.results import runs_in
    from oddout.run.one_off import OneOff
    from oddout.run.runners.choice import runner_name

    interrupt_once()
    config, one_off = load_config(), OneOff.parse(env, jax)
    for program in programs:
        if not re.fullmatch(r"[0-9]{1,19}-[0-9]{1,12}", program):
            remedy = "Give what is in the brackets of its test's name, like --program 7-1024."
            raise UsageError(f"{program!r} is not the name of a generated program.", remedy)
    if programs and shard:
        raise UsageError("--program names the programs itself.", "Leave out --shard.")
    if seed is None and (shard or resume):
        option = "--shard" if shard else "--resume"
        raise UsageError(f"{option} needs the seed of the run's other parts.", "Add --seed.")
    out = options.results_folder(out or config.root / "fuzz-results", config)
    if not all("".join(run.pytest_args).startswith(FUZZ_OPTION) for _, run in runs_in(out)):
        raise UsageError(f"{out} holds the results of tests.", "Name another folder with --out.")
    seed = random.randrange(10**6) if seed is None else seed
    if not programs:
        say(f"Generating programs from --seed {seed}, for {seconds:,} s on each backend")
    request = Request(
        one_off.applied_to(config, backends),
        out,
        backends=list(backends),
        one_off=one_off.recorded(config),
        runner=runner_name(runner, config),
        workers=workers,
        timeout=timeout or min(config.timeout, _SECONDS_FOR_ONE),
        shard=options.parse_shard(shard),
        resume=resume,
        check_on_reference=not no_reference,
        fuzzing=Fuzzing(seed, seconds, list(dict.fromkeys(programs))),
    )
    return run_and_publish(request)

import click

from oddout.cli import options
from oddout.core.errors import UsageError
from oddout.formats.job import Job
from oddout.run.cancellation import interrupt_once
from oddout.run.config import load_config


@click.command()
@click.argument("backend")
@options.runner
@options.env
@options.jax
@click.pass_obj
def command(
    words: list[str], backend: str, runner: str | None, env: tuple[str, ...], jax: str | None
) -> int:
    """Run the command after --, or a shell, where the backend's tests run.

    For example: oddout exec rocm -- python repro.py
    """
    from oddout.core.platforms.base import Machine
    from oddout.run.logs import keep_secret
    from oddout.run.one_off import OneOff
    from oddout.run.progress import open_display
    from oddout.run.project.checkout import inspect_checkout
    from oddout.run.runners.choice import open_runner, prepared, runner_name

    interrupt_once()
    config = OneOff.parse(env, jax).applied_to(load_config(), [backend])
    chosen, *others = config.select([backend])
    if others and backend not in config.backends:
        names = ", ".join(each.name for each in (chosen, *others))
        raise UsageError(f"{backend} stands for several backends.", f"Name one of {names}.")
    chosen = config.backends.get(backend, chosen)
    keep_secret(chosen.env)
    name = runner_name(runner, config)
    if name == "kubernetes":
        raise UsageError(
            "oddout exec cannot run in a pod.",
            "Use --runner container on a node, or with DOCKER_HOST=ssh://NODE.",
        )
    with open_display() as display, display.task(chosen.name) as task:
        ready = prepared(open_runner(name, config, chosen, Machine.this()), task)
        checkout = inspect_checkout(config, options.results_folder(None, config))
        ready.build_project(checkout, task)
    job = Job(
        chosen.name,
        chosen.platform,
        [config.suite],
        out="",
        cache_key=ready.cache_key(ready.gpus),
        command=words,
        gpu_ids=[gpu.id for gpu in ready.gpus],
    )
    return ready.run_command(job, checkout)

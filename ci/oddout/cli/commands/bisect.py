import re
from pathlib import Path

import click
from msgspec.structs import replace

from oddout.cli import options
from oddout.core.errors import CannotRunError, ExitCode, UsageError
from oddout.core.text import for_log
from oddout.run.bisection.search import OutcomeChange, find_changes
from oddout.run.cancellation import interrupt_once
from oddout.run.config import Backend, load_config


@click.command()
@click.argument("target", metavar="TEST|CAUSE")
@click.option("--backend", metavar="NAME", help="Default: the cause's, or the reference.")
@click.option("--from", "first", metavar="VERSION", help="Default: 12 releases back.")
@click.option("--to", "last", metavar="VERSION", help="Default: the newest.")
@click.option(
    "--jax", multiple=True, metavar="VERSION", help="A release to try. Repeat, oldest first."
)
@click.option(
    "--image", multiple=True, metavar="NAME", help="An image to try. Repeat, oldest first."
)
@options.env
@options.runner
@options.out
@click.pass_obj
def command(
    pytest_args: list[str],
    target: str,
    backend: str | None,
    first: str | None,
    last: str | None,
    jax: tuple[str, ...],
    image: tuple[str, ...],
    env: tuple[str, ...],
    runner: str | None,
    out: Path | None,
) -> int:
    """Find the JAX release, or the image, at which a test's outcome changes."""
    from oddout.run.bisection.releases import jax_releases
    from oddout.run.bisection.trial import find_target, trial
    from oddout.run.images.recipe import locked_jax_versions
    from oddout.run.matrix.request import Request
    from oddout.run.one_off import OneOff, with_jax
    from oddout.run.progress import open_display
    from oddout.run.runners.choice import open_runner, runner_name

    interrupt_once()
    config = load_config()
    config.require_suite()
    config = OneOff.parse(env, None).applied_to(config, [])
    results = options.results_folder(out, config)
    wanted = find_target(target, config, results)
    base = config.select([backend or wanted.backend or config.reference])[-1]
    request = Request(
        config,
        results / ".bisect",
        runner=runner_name(runner or _like(wanted.runner, bool(image)), config),
        pytest_args=pytest_args,
        skip_known=False,
    )
    if request.runner == "host" or (image and request.runner == "venv"):
        raise UsageError(
            f"The {request.runner} runner cannot change what is installed in this way.",
            "Use --runner container, or --runner venv for releases.",
        )
    if sum(map(bool, [image, jax, first or last])) > 1:
        raise UsageError("--image, --jax and --from/--to are alternatives.", "Give one of them.")
    open_runner(request.runner, config, base, request.machine)  # no GPU: say so once, not per trial
    entries = list(image or jax or jax_releases(first, last))
    if len(entries) < 2:
        raise UsageError(f"There is nothing to bisect in {entries}.", "Give two or more to try.")
    labels = entries if image else [f"jax {entry}" for entry in entries]
    answered = []
    with open_display() as display:

        def probe(at: int) -> bool | None:
            variant = with_jax(config, base, "" if image else entries[at])
            fails, words = trial(
                request, _named(variant, entries[at], bool(image)), wanted, display
            )
            print(for_log(f"{labels[at]}: {words}"), flush=True)
            answered.append(fails is not None)
            return fails

        in_use = [base.image or base.jax or locked_jax_versions()[-1]]
        changes = find_changes(
            len(entries), probe, [entries.index(e) for e in in_use if e in entries]
        )
    if sum(answered) < 2:
        raise CannotRunError(
            "Fewer than two entries could be tried.", f"See the logs in {request.out}."
        )
    lines = [_describe(change, labels) for change in changes]
    none = f"No change: the same outcome in the {sum(answered)} of {len(entries)} tried."
    print(for_log("\n".join(["", *(lines or [none])])))
    return ExitCode.OK if changes else ExitCode.NEW_FAILURES


def _like(runner: str, of_images: bool) -> str:
    """The runner that is nearest to the cause's, of those that can change what is installed."""
    if runner not in ("host", "venv"):
        return runner
    return "container" if of_images else "venv"


def _named(base: Backend, entry: str, is_image: bool) -> Backend:
    name = f"{base.name}-{re.sub(r'[^A-Za-z0-9._-]', '-', entry)[-100:]}"
    plain = replace(base, name=name, image="", dockerfile="", shards=1)
    return replace(plain, image=entry, base_image="") if is_image else plain


def _describe(change: OutcomeChange, labels: list[str]) -> str:
    verb, before = ("Breaks", "passes") if change.starts_failing else ("Fixed", "fails")
    untried = labels[change.before + 1 : change.after]
    doubt = f", or in {' or '.join(untried)}, which could not be tried" if untried else ""
    return f"{verb} in {labels[change.after]}{doubt} ({labels[change.before]} {before})."

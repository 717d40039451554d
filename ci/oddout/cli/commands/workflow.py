import difflib

import click

from oddout.core.errors import UsageError
from oddout.core.text import for_log
from oddout.run.config import load_config


@click.command()
@click.option(
    "--install",
    metavar="REQUIREMENT",
    help="What pip installs oddout from: a git URL, a wheel or a folder. "
    "Default: what the workflow already has.",
)
@click.option("--check", is_flag=True, help="Write nothing; fail if the file is out of date.")
@click.option("--force", is_flag=True, help="Replace a file that was edited by hand.")
def command(install: str | None, check: bool, force: bool) -> None:
    """Write the GitHub Actions workflow that runs the matrix and posts its results."""
    from oddout.run.workflow.generation import (
        is_untouched,
        recorded_requirement,
        render_workflow,
        workflow_path,
    )

    config = load_config()
    path = workflow_path(config)
    present = path.read_text(encoding="utf-8-sig", errors="replace") if path.exists() else ""
    recorded = recorded_requirement(present)
    if present and recorded is None:
        raise UsageError(f"{path} was not written by oddout.", "Rename it, then try again.")
    if not (requirement := install or recorded):
        raise UsageError(
            f"There is no {path} yet that says how to install oddout.",
            "Run `oddout workflow --install REQUIREMENT` with oddout's git URL or a wheel's path.",
        )
    wanted = render_workflow(config, requirement)
    if wanted == present:
        print(f"{path} is up to date.")
    elif present and not (is_untouched(present) or force):
        changes = difflib.unified_diff(present.splitlines(), wanted.splitlines(), lineterm="", n=0)
        print(for_log("\n".join(list(changes)[2:])))
        raise UsageError(
            f"{path} was edited by hand, or written by a release that could not tell. "
            "The lines above that start with - would be lost.",
            "Put your settings in [tool.oddout.workflow], then run `oddout workflow --force`.",
        )
    elif check:
        raise UsageError(f"{path} does not match the configuration.", "Run `oddout workflow`.")
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(wanted, encoding="utf-8")
        print(f"Wrote {path}.")

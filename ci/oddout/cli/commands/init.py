import os
import sys
import tomllib
from pathlib import Path

import click

from oddout.analysis.toml_files import read_toml, suggestion
from oddout.core.errors import UsageError
from oddout.run.config import load_config


@click.command()
@click.option("--suite", metavar="DIR", help="The folder of tests. Default: it is found.")
@click.option(
    "--install", metavar="REQUIREMENT", help="How nox and CI get oddout. Default: as you did."
)
@click.option(
    "--gpus",
    metavar="PLATFORMS",
    help="Those that your runners have: rocm, cuda, rocm,cuda or none. Default: it asks.",
)
def command(suite: str | None, install: str | None, gpus: str | None) -> None:
    """Add the configuration, a noxfile and a workflow to this project. Overwrites nothing."""
    from oddout.run.project import adoption
    from oddout.run.workflow.generation import render_workflow, workflow_path
    from oddout.run.workflow.requirement import named, normalised

    root = Path.cwd()
    if suite and not (root / suite).exists():
        raise UsageError(
            f"The suite {suite} does not exist.", "Give a path from the project's root."
        )
    requirement = normalised(install or adoption.own_requirement())
    _configure(root / "pyproject.toml", suite, gpus)
    config = load_config()
    noxfile = root / "noxfile.py"
    if (
        not _create(noxfile, adoption.noxfile(named(requirement)))
        and b"oddout" not in noxfile.read_bytes()
    ):
        print("  For `nox -s rocm`, install oddout beside nox and add these lines to it:\n")
        print("".join(f"    {line}\n" for line in adoption.NOX_LINES.splitlines()))
    workflow = workflow_path(config)
    is_private = "file://" in requirement or "ssh://" in requirement or requirement[0] == "/"
    if _create(workflow, render_workflow(config, requirement)) and is_private:
        print(
            f"  It installs {requirement}, which GitHub's runners cannot reach.\n"
            "  Before you push, put a git URL over HTTPS in noxfile.py, and give it to "
            "`oddout workflow --install`."
        )
    declares = "dependencies" in config.pyproject.get("project", {}) or config.requirements
    if (root / "setup.py").exists() and not declares:
        print("\nsetup.py is not read: list what the project and its tests need in `requirements`.")
    print(f"\nThe tests are in {config.suite}. Next: `oddout doctor`, then `oddout run cpu`.")
    print(
        "To merge on it, commit these files and require the status `oddout` in the branch's rules."
    )


def _configure(path: Path, suite: str | None, gpus: str | None) -> None:
    from oddout.run.project.adoption import configuration

    pyproject = read_toml(path) if path.exists() else {}
    if "oddout" in pyproject.get("tool", {}):
        print(f"kept {path.name}, which has [tool.oddout]")
        return
    before = path.read_bytes() if path.exists() else b""
    table = configuration(path.parent, pyproject, suite, _owned_gpus(gpus))
    gap = "" if not before else "\n" if before.endswith(b"\n") else "\n\n"
    added = (gap + table).replace("\n", "\r\n" if b"\r\n" in before else "\n").encode()
    try:
        tomllib.loads((before + added).decode("utf-8-sig"))
    except tomllib.TOMLDecodeError:  # as when `tool` is an inline table
        raise UsageError(
            f"A table cannot be appended to {path}.", f"Add these settings yourself:\n{table}"
        ) from None
    with path.open("ab") as file:
        file.write(added)
    print(f"added [tool.oddout] to {path.name}")


def _owned_gpus(given: str | None) -> list[str]:
    """A job for a GPU that nobody has would wait for a runner in every run."""
    from oddout.run.project.adoption import gpu_platforms, gpus_here

    choices = [*gpu_platforms(), "none"]
    if given is None:
        given = ",".join(gpus_here()) or "none"
        if sys.stdin.isatty():
            question = f"Which GPUs do your CI runners have ({', '.join(choices)})?"
            given = str(click.prompt(question, default=given, prompt_suffix=" "))
        else:
            print(f"assuming --gpus {given}, as on this machine")
    names = given.replace(",", " ").lower().split()
    for name in set(names).difference(choices):
        raise UsageError(f"{name!r} is no platform with GPUs.", suggestion(name, choices))
    return names


def _create(path: Path, text: str) -> bool:
    name = os.path.relpath(path)
    if path.exists() or path.is_symlink():
        print(f"kept {name}")
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    print(f"wrote {name}")
    return True

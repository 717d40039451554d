"""The workflow's file, generated from the configuration."""

import json
import re
from importlib.resources import files
from pathlib import Path, PurePosixPath

import jinja2

from oddout.core.digest import text_digest
from oddout.core.errors import UsageError
from oddout.core.secret_variables import VARIABLE_NAME
from oddout.run.config import Config
from oddout.run.workflow.requirement import git_server, normalised
from oddout.run.workflow.settings import TABLE, read_settings

WORKFLOW = Path(".github/workflows/oddout.yml")
PLAN_JOB, DEADLINE_JOB, REPORT_JOB = OWN_JOBS = (
    "Plan the run",
    "Watch the deadline",
    "Triage and post",
)
REVIEWED_JOB_SUFFIX = " (reviewed commit)"
HISTORY_ARTIFACT = "oddout-history"
ACTIONS = {
    "actions/checkout": "3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1",
    "actions/upload-artifact": "bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0",
    "actions/download-artifact": "3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1",
    "actions/cache": "27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5",
    "astral-sh/setup-uv": "20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1",
}
_REQUIREMENT = re.compile(r'^  ODDOUT_REQUIREMENT: (".*")\s*$', re.MULTILINE)
_HEADER = (
    "# Written by `oddout workflow` from [tool.oddout] in pyproject.toml: edit that, "
    "and run it again.\n"
    "# The checksum of the rest, by which it notices an edit made here: {}\n"
)


def repository_root(config: Config) -> Path:
    folders = (config.root, *config.root.parents)
    return next((folder for folder in folders if (folder / ".git").exists()), config.root)


def workflow_path(config: Config) -> Path:
    return repository_root(config) / WORKFLOW


def recorded_requirement(workflow: str) -> str | None:
    """How a generated workflow installs oddout; None for any other text."""
    found = _REQUIREMENT.search(workflow)
    try:
        return str(json.loads(found[1])) if found else None
    except ValueError:
        return None


def is_untouched(workflow: str) -> bool:
    """Whether it is just as some release of oddout with checksums wrote it."""
    return workflow == _with_header(workflow.split("\n", 2)[-1])


def is_out_of_date(config: Config) -> bool:
    """Whether the generated file lacks a setting. One that was edited is its owner's business."""
    path = workflow_path(config)
    present = path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
    requirement = recorded_requirement(present)
    if not (requirement and is_untouched(present)):
        return False
    return present != render_workflow(config, requirement)


def pins() -> list[str]:
    """The locked versions of oddout's dependencies, and of what builds it."""
    lines = files(__package__).joinpath("constraints.txt").read_text("utf-8").splitlines()
    return [line for line in lines if not line.startswith("#")]


def render_workflow(config: Config, install_requirement: str) -> str:
    """`install_requirement` is what pip is given in the project's root to install oddout."""
    settings, requirement = read_settings(config), normalised(install_requirement)
    if settings.install_secret and not git_server(requirement):
        raise UsageError(
            f"`install-secret` in {TABLE} is for a git URL over HTTPS, unlike {requirement}.",
            "Run `oddout workflow --install git+https://HOST/OWNER/oddout@COMMIT`, or remove it.",
        )
    template = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        variable_start_string="<<",  # braces belong to GitHub
        variable_end_string=">>",
        comment_start_string="<#",
        comment_end_string="#>",
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    template.filters |= {"quoted": _quoted, "pinned": _pinned}
    body = template.get_template("workflow.yml.jinja").render(
        settings=settings,
        requirement=requirement,
        git_server=git_server(requirement),
        pins=pins(),
        secrets=list(filter(VARIABLE_NAME.fullmatch, config.secrets)),
        uv=next(pin.partition("==")[2] for pin in pins() if pin.startswith("uv==")),
        project=PurePosixPath(config.root.relative_to(repository_root(config))),
        names={"plan": PLAN_JOB, "deadline": DEADLINE_JOB, "report": REPORT_JOB},
        reviewed_suffix=REVIEWED_JOB_SUFFIX,
        history_artifact=HISTORY_ARTIFACT,
        in_containers=config.runner in ("auto", "container"),
        caches=settings.cache != "never" and config.runner != "kubernetes",
    )
    return _with_header(body)


def _with_header(body: str) -> str:
    return _HEADER.format(text_digest(body)) + body


def _quoted(value: object) -> str:
    """JSON, which is also YAML."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    if "${{" in text:
        raise UsageError(
            f"GitHub would evaluate {text} as an expression.", "Write the value without ${{."
        )
    return text


def _pinned(action: str) -> str:
    return f"{action}@{ACTIONS['/'.join(action.split('/')[:2])]}"

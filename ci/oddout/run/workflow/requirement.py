"""The requirement that installs oddout, as a workflow and a noxfile need it spelled."""

import re

from packaging.requirements import InvalidRequirement, Requirement

from oddout.core.errors import UsageError

_EXTRAS = re.compile(r"(.*?)(\[[\w, -]*\])?", re.DOTALL)
_ARCHIVES = (".whl", ".tar.gz", ".zip")


def normalised(text: str) -> str:
    """A named requirement, or a path that starts with a dot or a slash."""
    text = text.strip()
    if re.search(r"https?://[^/@\s]+@", text):
        raise UsageError(
            "The requirement that installs oddout holds credentials, and would be committed.",
            "Remove them from its address, and see `install-secret` in docs/workflow.md.",
        )
    if scp_style := re.fullmatch(r"(\w+@[\w.-]+):([^/].*)", text):
        text = f"ssh://{scp_style[1]}/{scp_style[2]}"
    if re.match(r"[\w+]+://", text):
        is_git = text.startswith(("http", "ssh:")) and not text.split("#")[0].endswith(_ARCHIVES)
        return f"oddout @ {'git+' * is_git}{text}"
    if text.startswith((".", "/")):
        return text
    if "@" not in text and ("/" in text or text.endswith(_ARCHIVES)):
        return f"./{text}"
    try:
        if Requirement(text).name == "oddout":
            return text
    except InvalidRequirement:
        pass
    raise UsageError(
        f"{text!r} does not say where to get oddout.",
        "Give a git URL, or the path of a wheel or a folder, like ./vendor/oddout.",
    )


def named(requirement: str) -> str:
    """With a name even if it is a path, since nox reads its dependencies as PEP 508."""
    found = _EXTRAS.fullmatch(requirement)
    if not (found and requirement.startswith((".", "/"))):
        return requirement
    path = found[1].replace("%", "%25").replace(" ", "%20")
    return f"oddout{found[2] or ''} @ file:{'//' * path.startswith('/')}{path}"


def git_server(requirement: str) -> str:
    """Such as https://github.com; empty unless it is fetched by git over HTTPS."""
    found = re.search(r"git\+(https://[\w.:-]+)/", requirement)
    return found[1] if found else ""

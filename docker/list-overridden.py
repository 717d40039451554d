"""Prints each requirement, of the project or of what it needs, that the environment does not meet.

install.sh keeps one JAX whatever the requirements say, and the installer does not mention it.
Usage: python list-overridden.py RECIPE_DIRECTORY
"""

import sys
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name


def shortfall(requirement: Requirement) -> str:
    """What the environment has instead, or nothing if it meets the requirement."""
    try:
        installed = metadata.distribution(requirement.name)
    except metadata.PackageNotFoundError:
        return "it is not installed"
    other_source = requirement.url and not installed.read_text("direct_url.json")
    bounds = requirement.specifier
    if other_source or (bounds and not bounds.contains(installed.version, prereleases=True)):
        return f"{requirement.name} {installed.version} is installed"
    return ""


def applying(lines: Iterable[str], extras: Iterable[str]) -> Iterator[Requirement]:
    for line in lines:
        try:
            requirement = Requirement(line)
        except InvalidRequirement:  # an option or a bare URL
            continue
        marker = requirement.marker
        if not marker or any(marker.evaluate({"extra": extra}) for extra in ["", *extras]):
            yield requirement


def label(requirement: Requirement) -> str:
    extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
    return requirement.name + extras


def find_unmet(pending: list[tuple[str, Requirement]], built_names: list[str]) -> Iterator[str]:
    """Describe each unmet requirement in `pending`, or reachable from it, with its requirer."""
    followed: set[str] = set()
    for requirer, requirement in pending:
        name = label(requirement)
        if canonicalize_name(requirement.name) in built_names:  # installed later, from its source
            continue
        if instead := shortfall(requirement):
            # Not the URL itself, which may hold a login.
            version = " from a URL" if requirement.url else requirement.specifier
            yield f"{requirer} requires {name}{version}, but {instead}"
        elif name not in followed:
            followed.add(name)
            needs = metadata.requires(requirement.name) or []
            pending += [(name, need) for need in applying(needs, requirement.extras)]


def read_lines(name: str) -> list[str]:
    return (recipe_directory / name).read_text(encoding="utf-8").splitlines()


recipe_directory = Path(sys.argv[1])
wheel_names = [wheel.name.partition("-")[0] for wheel in recipe_directory.glob("wheels/*.whl")]
roots = [
    *(("the project", entry) for entry in applying(read_lines("declared.txt") + wheel_names, [])),
    *(("uv.lock", entry) for entry in applying(read_lines("uv-lock.txt"), [])),
]
for sentence in sorted(set(find_unmet(roots, read_lines("built.txt")))):
    print(sentence)

"""What pytest's arguments say about which tests run."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from oddout.formats.folder import CAUSE_OPTION

# Any other argument may select tests, if only through a plugin.
_SELECTS_NOTHING = re.compile(
    r"-[vqsl]+|-r\w+|-W.+|-n\w+|--(verbose|quiet|showlocals|full-trace|disable-warnings|cov)"
    r"|--(tb|color|capture|durations|junit-?xml|cov|cov-report|log-[\w-]+)=.*"
)
_FOLLOWS_THE_LAST_RUN = (
    "--lf",
    "--last-failed",
    "--sw",
    "--stepwise",
    "--sw-skip",
    "--stepwise-skip",
)
_STOPS_EARLY = re.compile(r"--exitfirst|--maxfail(=.*)?|-x")


def may_select(arguments: Sequence[str]) -> bool:
    return not all(map(_SELECTS_NOTHING.fullmatch, arguments))


def follows_the_last_run(arguments: Sequence[str]) -> bool:
    return any(
        argument in _FOLLOWS_THE_LAST_RUN or argument.startswith(CAUSE_OPTION)
        for argument in arguments
    )


def for_every_test(arguments: Sequence[str]) -> list[str]:
    """Without those that make the tests that run depend on which ones fail, or failed before."""
    kept = []
    for before, argument in zip(["", *arguments], arguments, strict=False):
        dropped = follows_the_last_run([argument]) or _STOPS_EARLY.fullmatch(argument)
        if not dropped and before != "--maxfail":
            kept.append(re.sub(r"^(-[vqsl]*)x([vqsl]*)$", r"\1\2", argument))
    return kept


def names_paths(arguments: Sequence[str], root: Path) -> bool:
    """Whether pytest is given a file, a folder or a test's id."""
    paths = (word.partition("::")[0] for word in arguments if not word.startswith("-"))
    return any(os.path.exists(root / path) for path in paths)  # noqa: PTH110 (any length)

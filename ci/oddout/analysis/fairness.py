"""Only the backend may differ: what else does, and whether that makes a comparison unfair."""

import re
from collections.abc import Sequence

from oddout.analysis.model import BackendResults

# pytest's options that choose tests or change what is printed, and so change no test's outcome.
_HARMLESS = re.compile(
    r"-[vqxsl]+$|-[kmnr]|--(?:deselect|ignore|lf|last-failed|ff|failed-first|nf|new-first|sw"
    r"|stepwise|maxfail|exitfirst|verbos|quiet|tb|showlocals|full-trace|durations|color|capture"
    r"|show-capture|no-header|no-summary|disable-warnings|junit|log-|cov|no-cov|numprocesses|dist"
    r"|pdb|trace|basetemp|cache-clear|cause=|fuzz-seed=)"
)
_TAKES_A_WORD = frozenset({"-W", "-o", "-p", "-c", "--override-ini", "--pythonwarnings"})


def why_unfair(one: BackendResults, other: BackendResults) -> str:
    """Empty if a failure on one may be set against a pass on the other.

    Packages, flags and devices are what a backend is, so they may differ. The hash of the code
    overrules the commit, which changes without the code when it is committed.
    """
    ours, theirs = one.environment, other.environment
    pairs = [(ours.source, theirs.source), (ours.commit, theirs.commit)]
    if next((one != other for one, other in pairs if one and other), False):
        return "it passes only with other code"
    if seeds_differ(ours.seeds, theirs.seeds):
        return "it passes only with another random seed"
    are_whole = all(b.producer == "oddout" and not b.partial for b in (one, other))
    if are_whole and telling_options(one.pytest_args) != telling_options(other.pytest_args):
        return "it passes only with other pytest options"
    return ""


def seeds_differ(ours: str, theirs: str) -> bool:
    """A run names only the seeds that its tests used, and those of each of its shards."""
    one, other = (set(re.findall(r"(--[\w-]+)=([^\s,]+)", seeds)) for seeds in (ours, theirs))
    shared = dict(one).keys() & dict(other).keys()
    return any(option in shared for option, _ in one ^ other)


def telling_options(words: Sequence[str]) -> set[str]:
    """With their values. What looks like a path is taken for a test."""
    options = set()
    for word, following in zip(words, (*words[1:], ""), strict=False):
        if word.startswith("-") and not _HARMLESS.match(word):
            has_value = word in _TAKES_A_WORD or not re.search(r"^-|/|\.py\b", following)
            options.add(f"{word}={following}" if has_value and "=" not in word else word)
    return {option.removesuffix("=") for option in options}

"""What to give pytest so that it runs an issue's tests, on a machine that has no results."""

from collections.abc import Iterable, Sequence

from oddout.analysis.model import Cause
from oddout.core.test_ids import is_generated, node_id, without_parameters
from oddout.publish.github.observation import Observation

_ROOM = 2_000  # characters in a marker


def selectors_for(
    cause: Cause, failed_in: Iterable[Observation], earlier: Sequence[str]
) -> tuple[str, ...]:
    """The test functions, or their files if those are too many; none if the files are too."""
    functions: set[str] = set()
    for seen in failed_in:
        results = seen.backend.results
        own = (test for test in cause.tests if test in results and not is_generated(test))
        functions.update(_function(t) for test in own for t in results[test].after or [test])
        if kept := set(earlier) - functions:  # pytest refuses one that has been removed
            present = set(map(_function, seen.backend.parametrized))
            functions |= kept & (present | set(map(_file, present))) if seen.whole else kept
    for chosen in (functions, set(map(_file, functions))):
        if sum(map(len, chosen)) <= _ROOM and all(map(is_selector, chosen)):
            return tuple(sorted(chosen))
    return ()


def is_selector(text: str) -> bool:
    """False for what pytest would take for an option or a file of options."""
    return text.isprintable() and not text.startswith(("-", "@"))


def _function(test: str) -> str:
    return node_id(without_parameters(test))


def _file(function: str) -> str:
    return function.partition("::")[0]

"""Collects the source lines at which a cause's operation differed."""

import re
from collections.abc import Iterable, Iterator, Sequence

from oddout.analysis.model import BackendResults
from oddout.core.test_ids import natural_order
from oddout.core.tracebacks import is_oddout_file
from oddout.formats.operations import SourceLine

_TEST_PATH = re.compile(r"(?:^|/)(?:tests?/|test_[^/]*$|[^/]*_test\.py$|conftest\.py$)")


def collect_source_lines(
    operation_id: str, tests: Sequence[str], backends: Sequence[BackendResults]
) -> tuple[SourceLine, ...]:
    """Return the operation's distinct lines in `tests`: those of libraries first, then by path."""
    lines: dict[str, SourceLine] = {}
    for line in _iter_source_lines(operation_id, tests, backends):
        if line.source and not is_oddout_file(_get_path(line)):
            lines.setdefault(line.source, line)
    test_files = {test.partition("::")[0] for test in tests}

    def is_in_test_code(line: SourceLine) -> bool:
        path = _get_path(line)
        return path in test_files or _TEST_PATH.search(path) is not None

    return tuple(
        sorted(lines.values(), key=lambda line: (is_in_test_code(line), natural_order(line.source)))
    )


def _iter_source_lines(
    operation_id: str, tests: Iterable[str], backends: Sequence[BackendResults]
) -> Iterator[SourceLine]:
    for result in (backend.results[test] for test in tests for backend in backends):
        for operation in result.operations:
            if operation.confirmed and operation.id == operation_id:
                yield SourceLine(operation.source, operation.function, operation.code)
                yield from operation.other_sources


def _get_path(line: SourceLine) -> str:
    return line.source.rpartition(":")[0]

"""Decides where a placeholder passes, since a producer writes one only when it fails."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from oddout.analysis.junit.bazel import Shard, parse_generated_name, parse_log_path
from oddout.analysis.junit.files import JUnitFile, Placeholder
from oddout.analysis.junit.googletest import ENVIRONMENT_TEST
from oddout.analysis.model import FAILING, BackendResults
from oddout.core.text import printable


class FileIndex:
    """The passed tests and the Bazel shards of some files."""

    def __init__(self, files: Sequence[JUnitFile]) -> None:
        self.passed_tests = {
            test
            for file in files
            for test, result in file.iter_cases()
            if result.outcome == "passed"
        }
        self._passed_classes = {test.partition("::")[0] for test in self.passed_tests}
        self._shards: dict[tuple[str, Shard], list[tuple[tuple[str, ...], JUnitFile]]] = {}
        for file in files:
            target = parse_log_path(file.path)
            if target and not file.is_generated_by_bazel:
                key = (target.path[-1], target.shard)
                self._shards.setdefault(key, []).append((target.path, file))

    def get_shard_files(self, placeholder: Placeholder) -> list[JUnitFile]:
        """Return the files in which the shard of Bazel's `placeholder` wrote its own results."""
        target = parse_generated_name(placeholder.test)
        candidates = self._shards.get((target.path[-1], target.shard), [])
        return [file for path, file in candidates if path[-len(target.path) :] == target.path]

    def has_passed(self, placeholder: Placeholder) -> bool:
        """Return True if the code whose failure `placeholder` records ran without a failure."""
        if placeholder.related_class:
            return placeholder.related_class in self._passed_classes
        if placeholder.related_tests or not placeholder.is_bazel_shard:
            return not self.passed_tests.isdisjoint(placeholder.related_tests)
        for file in self.get_shard_files(placeholder):
            outcomes = {result.outcome for _, result in file.iter_cases()}
            if "passed" in outcomes and outcomes.isdisjoint(FAILING) and not file.problems:
                return True
        return False


def resolve_placeholders(
    backends: Mapping[str, BackendResults], files: Mapping[str, Sequence[JUnitFile]]
) -> dict[str, BackendResults]:
    """Return `backends` with the placeholders that pass on each, and the results that were lost."""
    placeholders = [
        (name, file, placeholder)
        for name, backend_files in files.items()
        for file in backend_files
        for placeholder in file.placeholders
    ]
    if not placeholders:
        return dict(backends)
    indexes = {name: FileIndex(backend_files) for name, backend_files in files.items()}
    passed: dict[str, set[str]] = defaultdict(set)
    problems: dict[str, set[str]] = defaultdict(set)
    for name, file, placeholder in placeholders:
        for other_name, index in indexes.items():
            is_absent = placeholder.test not in backends[other_name].results
            if is_absent and index.has_passed(placeholder):
                passed[other_name].add(placeholder.test)
        if problem := _describe_lost_results(placeholder, file, name, indexes):
            problems[name].add(printable(problem))
    return {
        name: replace(
            backend,
            passed_placeholders=frozenset(passed[name]),
            problems=tuple(sorted({*backend.problems, *problems[name]})),
        )
        for name, backend in backends.items()
    }


def _describe_lost_results(
    placeholder: Placeholder, file: JUnitFile, backend_name: str, indexes: Mapping[str, FileIndex]
) -> str | None:
    """Return a problem if the failure kept a whole test program from giving results."""
    if placeholder.was_retried:
        return None
    if placeholder.test == ENVIRONMENT_TEST:
        tests = (result for test, result in file.iter_cases() if test != ENVIRONMENT_TEST)
        if any(result.outcome != "skipped" for result in tests):
            return None
        return f"No test in {file.path} ran: its global Environment failed. Fix that failure."
    if not placeholder.is_bazel_shard or indexes[backend_name].get_shard_files(placeholder):
        return None
    # For a program that never writes XML, such as a shell script, Bazel's file is the result.
    has_results_elsewhere = any(index.get_shard_files(placeholder) for index in indexes.values())
    if not (placeholder.has_started_tests or has_results_elsewhere):
        return None
    during = f" during {placeholder.running_test}" if placeholder.running_test else ""
    return (
        f"{placeholder.test} exited{during}, so {file.path} lacks the results of its tests. "
        "Fix or exclude the test that ends the process, and run the target again."
    )

"""Separates tests that only their `file` attribute tells apart, as in PyTorch's reports."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from oddout.analysis.junit.elements import renamed
from oddout.analysis.junit.files import JUnitFile
from oddout.analysis.model import Result


def qualify_ambiguous_ids(files_by_backend: Iterable[Sequence[JUnitFile]]) -> None:
    """Prefix an id with `file::`, on every backend, if it names tests in several source files."""
    backends = [[file for file in files if file.has_file_attributes] for files in files_by_backend]
    first_paths: dict[str, str] = {}
    candidates = {
        test
        for files in backends
        for file in files
        for test, result in file.iter_cases()
        if result.file and first_paths.setdefault(test, result.file) != result.file
    }
    if not candidates:
        return
    paths_by_backend = [_collect_paths(files, candidates) for files in backends]
    prefixes: dict[str, dict[str, str]] = {}
    for test in candidates:
        if test_prefixes := _choose_prefixes([paths[test] for paths in paths_by_backend]):
            prefixes[test] = test_prefixes
    for suite in (suite for files in backends for file in files for suite in file.suites):
        suite.cases = [_qualify_case(test, result, prefixes) for test, result in suite.cases]


def _collect_paths(files: Sequence[JUnitFile], tests: set[str]) -> dict[str, set[str]]:
    paths: dict[str, set[str]] = defaultdict(set)
    for file in files:
        for test, result in file.iter_cases():
            if result.file and test in tests:
                paths[test].add(result.file)
    return paths


def _choose_prefixes(path_sets: Sequence[set[str]]) -> dict[str, str]:
    """Return the id prefix for each path, or nothing if all paths are one file.

    `path_sets` has one test id's paths on each backend. Backends may have different checkout
    directories, so only the trailing components that tell one backend's paths apart are compared.
    """
    components = {path: path.replace("\\", "/").split("/") for paths in path_sets for path in paths}
    # HIP sources are often renamed copies of CUDA's, so only Python's names count across backends.
    if max(map(len, path_sets)) == 1 and not all(path.endswith(".py") for path in components):
        return {}
    suffixes: dict[str, str] = {}
    for depth in range(1, max(map(len, components.values())) + 1):
        suffixes = {path: "/".join(parts[-depth:]) for path, parts in components.items()}
        if all(len({suffixes[path] for path in paths}) == len(paths) for paths in path_sets):
            break
    suffix_count = len(set(suffixes.values()))
    if suffix_count == 1:
        return {}
    # Where the backends agree on the whole paths, the id is then also pytest's node id.
    return {path: path for path in components} if suffix_count == len(components) else suffixes


def _qualify_case(
    test: str, result: Result, prefixes: dict[str, dict[str, str]]
) -> tuple[str, Result]:
    if not (result.file and test in prefixes):
        return test, result
    qualified = f"{prefixes[test][result.file]}::{test}"
    return qualified, renamed(qualified, result)

"""Finds the tests that failed in one attempt and passed in another, across a backend's files."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path

from oddout.analysis.junit.bazel import parse_log_path
from oddout.analysis.junit.cases import read_case
from oddout.analysis.junit.elements import element_of
from oddout.analysis.junit.files import JUnitFile
from oddout.analysis.junit.placeholders import FileIndex
from oddout.analysis.model import Result

# PyTorch's run_test.py retries a test in a new process. Each process writes NAME/NAME-HEX.xml:
# see `get_report_path` in torch.testing._internal.common_utils.
_PYTORCH_REPORT = re.compile(r"(.+)-[0-9a-f]{16}\.xml")
_FLAKY_TAGS = {"failure": "flakyFailure", "error": "flakyError"}


def merge_attempts(files: Sequence[JUnitFile]) -> None:
    """Turn a failure into a flaky result if another attempt of the same test program passed it.

    Files of different programs or configurations are no attempts of each other.
    """
    attempts: dict[Hashable, list[JUnitFile]] = defaultdict(list)
    programs: dict[Hashable, list[JUnitFile]] = defaultdict(list)
    for file in files:
        if target := parse_log_path(file.path):
            attempts[target].append(file)
            programs[target.path].append(file)
        elif (match := _PYTORCH_REPORT.fullmatch(file.path.name)) and (
            match[1] == file.path.parent.name
        ):
            attempts[file.path.parent].append(file)
            programs[file.path.parent].append(file)
    for program_files in programs.values():
        # A target may have more shards than tests, and PyTorch resumes even after the last test.
        if any(file.has_cases for file in program_files):
            for file in program_files:
                if file.is_empty_run:
                    file.problems.clear()
    for attempt_files in attempts.values():
        if len(attempt_files) > 1:
            _mark_flaky_tests(attempt_files)


def _mark_flaky_tests(files: Sequence[JUnitFile]) -> None:
    # Within one file, a testcase that passes beside one that fails is another part of the test.
    passed_tests: set[str] = set()
    for file in files:
        failed = {test for test, result in file.iter_cases() if result.outcome == "failed"}
        passed_tests.update(
            test
            for test, result in file.iter_cases()
            if result.outcome in ("passed", "flaky") and test not in failed
        )
    placeholders = [placeholder for file in files for placeholder in file.placeholders]
    if placeholders:
        attempts = [(FileIndex([file]), file.get_placeholder_tests()) for file in files]
        for placeholder in placeholders:
            if any(
                placeholder.test not in failed and index.has_passed(placeholder)
                for index, failed in attempts
            ):
                placeholder.was_retried = True
                passed_tests.add(placeholder.test)
    for file in files:
        for suite in file.suites:
            suite.cases = [
                _convert_to_flaky(test, result, file.path.parent)
                if result.outcome == "failed" and test in passed_tests
                else (test, result)
                for test, result in suite.cases
            ]


def _convert_to_flaky(test: str, result: Result, directory: Path) -> tuple[str, Result]:
    case = element_of(test, result)
    for child in case:
        if child.tag in ("rerunFailure", "rerunError"):
            child.tag = child.tag.replace("rerun", "flaky")
        child.tag = _FLAKY_TAGS.get(child.tag, child.tag)
    return test, read_case(case, directory)[1]

"""Reads one JUnit file as a stream, keeping what comes before any damage.

This goes through lxml directly: junitparser's wrappers cost several times the parse itself, and
it cannot read part of a cut-off file.
"""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from lxml import etree
from lxml.etree import _Element as Element

from oddout.analysis.junit import bazel, googletest
from oddout.analysis.junit.cases import properties_of, read_any_case, read_case, read_plain_case
from oddout.analysis.junit.elements import element_of
from oddout.analysis.junit.pytest_reruns import restore_failed_attempts
from oddout.analysis.model import Result

MERGED_NAME = "oddout merged results"  # of the root element, which is how we know our own file
_NOT_TESTS = frozenset({"(unnamed)", "pytest::internal"})  # what pytest writes when it stops early
_OF_THE_SUITE = [
    f"{{*}}{tag}" for tag in ("properties", "system-out", "system-err", "error", "failure")
]
_BATCH = 256  # testcases freed at once, which is quicker than one by one
# Producers copy terminal colour codes into their files, raw or as references. XML forbids both.
_FORBIDDEN = re.compile(
    rb"(?:\x1b|&#0*27;|&#x0*1[bB];)\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b\x0c\x0e-\x1f]"
    rb"|&#0*(?:[0-8]|1[124-9]|2[0-9]|3[01]);|&#x0*(?:[0-8bcefBCEF]|1[0-9a-fA-F]);"
)


@dataclass
class Suite:
    """One testsuite element."""

    name: str = ""
    started: str = ""
    declared_count: str = ""  # its `tests` attribute
    cases: list[tuple[str, Result]] = field(default_factory=list)
    properties: list[tuple[str, str]] = field(default_factory=list)
    output: list[tuple[str, str]] = field(default_factory=list)


@dataclass
class Placeholder:
    """A failed testcase that is no test: a Bazel shard without results, or a shared fixture."""

    test: str
    related_tests: tuple[str, ...]  # ids whose pass shows that the code which failed works
    related_class: str = ""  # the same, for any test with this classname
    is_bazel_shard: bool = False
    has_started_tests: bool = False  # this and the next: according to the shard's log
    running_test: str = ""
    was_retried: bool = False  # and passed in that attempt


@dataclass
class JUnitFile:
    """What could be read of one file, and why not more."""

    path: Path
    suites: list[Suite] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    root_tag: str = ""
    root_name: str = ""
    placeholders: list[Placeholder] = field(default_factory=list)
    has_file_attributes: bool = False
    is_empty_run: bool = False  # valid JUnit without a testcase

    def iter_cases(self) -> Iterator[tuple[str, Result]]:
        return chain.from_iterable(suite.cases for suite in self.suites)

    def get_placeholder_tests(self) -> set[str]:
        return {placeholder.test for placeholder in self.placeholders}

    @property
    def has_cases(self) -> bool:
        return any(suite.cases for suite in self.suites)

    @property
    def is_generated_by_bazel(self) -> bool:
        return all(_is_bazel_suite(suite) for suite in self.suites if suite.cases)

    @property
    def is_junit(self) -> bool:
        return self.root_tag in ("", "testsuites", "testsuite")

    @property
    def is_merged(self) -> bool:
        return self.root_name == MERGED_NAME

    @property
    def by_pytest(self) -> bool:
        return self.root_name == "pytest tests" or any(s.name == "pytest" for s in self.suites)


def is_merged(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return f'<testsuites name="{MERGED_NAME}"'.encode() in stream.read(200)


def read_file(path: Path, content: bytes | None = None) -> JUnitFile:
    """`content` stands in for the file, if given. Nothing is raised: see `problems`."""
    file = JUnitFile(path)
    try:
        with path.open("rb") if content is None else io.BytesIO(content) as stream:
            _parse(stream, file)
    except OSError as error:
        file.problems.append(f"{path} cannot be read: {error.strerror}. Check that path.")
    except etree.XMLSyntaxError as error:
        forbidden = error.code == etree.ErrorTypes.ERR_INVALID_CHAR  # type: ignore[attr-defined]
        if forbidden and content is None and path.is_file():
            return read_file(path, _FORBIDDEN.sub(b"", path.read_bytes()))
        damage = f"is cut off or is not valid XML: {error.msg}" if error.lineno else "is empty"
        file.problems.append(f"{path} {damage}. Run those tests again, or correct the file.")
    else:
        if not file.has_cases and not file.is_merged:
            file.is_empty_run = file.is_junit and not file.problems
            what = "no test" if file.is_junit else f"<{file.root_tag}>, not JUnit"
            file.problems.append(f"{path} holds {what}. Check the command that wrote it.")
    for suite in file.suites:
        # Older releases of pytest name only the suite, whose header always has a count.
        is_older_pytest = suite.name == "pytest" and suite.declared_count and not file.is_merged
        if file.root_name == "pytest tests" or is_older_pytest:
            suite.cases = restore_failed_attempts(suite.cases, suite.declared_count, path.parent)
    return file


def _parse(stream: BinaryIO, file: JUnitFile) -> None:
    events = etree.iterparse(
        stream,
        tag=("{*}testcase", "{*}testsuite"),
        huge_tree=True,
        resolve_entities="internal",
        remove_comments=True,
        remove_pis=True,
        collect_ids=False,
    )
    folder, suite = file.path.parent, Suite()
    file.suites.append(suite)
    read = 0  # testcases since the last batch was freed
    for _, element in events:
        if not suite.cases:  # now, since a cut-off suite never closes
            _note_root(element.getroottree().getroot(), file)
            _describe(suite, element.getparent())
        if element.tag != "testcase" and _without_namespace(element) == "testsuite":
            _close(suite, element, folder)
            if _is_bazel_suite(suite) and suite.cases[0][1].outcome == "failed":
                file.placeholders.append(_create_bazel_placeholder(suite))
            element.clear()
            file.suites.append(suite := Suite())
            continue
        case = read_plain_case(element, folder) or _read_other_case(element, folder, file)
        if case[0] not in _NOT_TESTS or _is_a_test(*case, file):
            suite.cases.append(case)
        if (read := read + 1) == _BATCH:
            _free_cases_before(element)
            read = 0
    _note_root(events.root, file)


def _read_other_case(element: Element, directory: Path, file: JUnitFile) -> tuple[str, Result]:
    """Read a testcase that is not plain, and record what later steps need to know about `file`."""
    test, result = read_any_case(element, directory)
    if result.file:
        file.has_file_attributes = True
    if result.outcome != "failed":
        return test, result
    if test.endswith(("::setUpClass", "::tearDownClass")):  # as absltest names their errors
        file.placeholders.append(Placeholder(test, (), related_class=test.rpartition("::")[0]))
    elif test.startswith(googletest.FIXTURE_PREFIX):
        # googletest writes it after the tests that the fixture served.
        is_global = test == googletest.ENVIRONMENT_TEST
        cases = file.iter_cases() if is_global else file.suites[-1].cases
        file.placeholders.append(Placeholder(test, tuple(name for name, _ in cases)))
    return test, result


def _is_bazel_suite(suite: Suite) -> bool:
    """Return True for the suite that Bazel generates: one testcase of its name, with `duration`."""
    if len(suite.cases) != 1:
        return False
    test, result = suite.cases[0]
    return test == suite.name and b' duration="' in result.xml.partition(b">")[0]


def _create_bazel_placeholder(suite: Suite) -> Placeholder:
    log = suite.output[0][1] if suite.output else ""
    running_test = bazel.find_running_test(log)
    test_id = running_test.replace(".", "::", 1)
    return Placeholder(
        suite.name,
        (test_id, f"__main__.{test_id}") if running_test else (),  # googletest's id, and absltest's
        is_bazel_shard=True,
        has_started_tests=bazel.has_progress_lines(log),
        running_test=running_test,
    )


def _free_cases_before(case: Element) -> None:
    parent = case.getparent()
    if parent is not None:
        kept = next(case.itersiblings(*_OF_THE_SUITE, preceding=True), None)
        del parent[0 if kept is None else parent.index(kept) + 1 : parent.index(case)]


def _is_a_test(test: str, result: Result, file: JUnitFile) -> bool:
    if test == "pytest::internal":
        file.problems.append(f"{file.path}: pytest itself crashed. Read its log.")
    elif result.outcome == "passed" and file.by_pytest:
        file.problems.append(f"{file.path} is from an interrupted run. Run those tests again.")
        return False
    return True


def _note_root(root: Element, file: JUnitFile) -> None:
    file.root_tag, file.root_name = etree.QName(root).localname, root.get("name", "")


def _without_namespace(element: Element) -> str:
    if element.tag.startswith("{"):
        for inner in element.iter():
            inner.tag = etree.QName(inner).localname
    return element.tag


def _describe(suite: Suite, element: Element | None) -> None:
    if element is not None:
        suite.name, suite.started = element.get("name", ""), element.get("timestamp", "")
        suite.declared_count = element.get("tests", "")
        suite.properties = properties_of(element)


def _close(suite: Suite, element: Element, folder: Path) -> None:
    _describe(suite, element)
    streams = element.iterchildren("system-out", "system-err")
    suite.output = [(out.tag, out.text) for out in streams if out.text and out.text.strip()]
    if own_failures := list(element.iterchildren("error", "failure")):
        case = etree.Element("testcase", name=suite.name)
        case.extend(own_failures)
        suite.cases.append(read_case(case, folder))
    if len(suite.cases) == 1 and suite.output:
        # Bazel stands one testcase in for a target, and keeps its traceback in the suite.
        test, result = suite.cases[0]
        if result.outcome == "failed" and not result.text:
            case = element_of(test, result)
            next(case.iterchildren("failure", "error")).text = suite.output[0][1]
            suite.cases[0] = read_case(case, folder)

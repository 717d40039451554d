"""What googletest's XML means, as `XmlUnitTestResultPrinter` in its gtest.cc writes it."""

import re

from lxml import etree
from lxml.etree import _Element as Element

FIXTURE_PREFIX = "<fixture "
ENVIRONMENT_TEST = f"{FIXTURE_PREFIX}global environment>"
_ENVIRONMENT_SUITE = "NonTestSuiteFailure"
# A start time of 0, in the machine's time zone.
_EPOCH = re.compile(r"(?:1970-01-01|1969-12-31)T\d\d:(?:00|15|30|45):00(?:\.000)?\Z")
_NOT_STARTED = (
    "googletest did not start this test: SetUp of a global Environment skipped or failed. "
    "The reason is in the program's output."
)


def normalize_completed_case(case: Element, attributes: dict[str, str]) -> None:
    """Correct a testcase with result="completed" that is no completed test.

    A failure outside any test is a nameless testcase: in its suite if it comes from
    SetUpTestSuite or TearDownTestSuite, and in a suite of its own if it comes from an Environment.
    After GTEST_SKIP in an Environment, every test is "completed" but has no start time.
    """
    if attributes.get("name") == "":
        suite = case.getparent()
        suite_name = _ENVIRONMENT_SUITE if suite is None else suite.get("name", "")
        is_environment = suite_name == _ENVIRONMENT_SUITE
        attributes["name"] = (
            ENVIRONMENT_TEST if is_environment else f"{FIXTURE_PREFIX}{suite_name}>"
        )
    elif _EPOCH.match(attributes.get("timestamp", "")) and len(case) == 0:
        etree.SubElement(case, "skipped", message=_NOT_STARTED)

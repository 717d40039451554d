"""From a Result back to its testcase element, and several testcases of one test as one."""

from collections.abc import Sequence

from lxml import etree
from lxml.etree import _Element as Element
from msgspec.structs import replace

from oddout.analysis.model import FAILING, Result

FAILURE_TAGS = frozenset(
    {"failure", "error", "rerunFailure", "rerunError", "flakyFailure", "flakyError"}
)
_RANK = {"failed": 0, "flaky": 1, "passed": 2, "xfailed": 3, "skipped": 4}
_OUTPUT = ("system-out", "system-err")
_PARSER = etree.XMLParser(huge_tree=True)


def element_of(test: str, result: Result) -> Element:
    if result.xml:
        return etree.fromstring(result.xml, _PARSER)
    case = etree.Element("testcase", _names(test), time=str(result.seconds))
    if result.outcome == "failed":
        etree.SubElement(case, "failure", message=result.message).text = result.text
    return case


def serialised(case: Element) -> bytes:
    return etree.tostring(case, encoding="utf-8", with_tail=False)


def output_of(case: Element) -> list[Element]:
    return [child for child in case if child.tag in _OUTPUT]


def renamed(test: str, result: Result) -> Result:
    """The result of a test that now has this id, as the merged file must say too."""
    if not result.xml:
        return result
    case = element_of(test, result)
    for key, value in _names(test).items():
        case.set(key, value)
    return replace(result, xml=serialised(case))


def _names(test: str) -> dict[str, str]:
    classname, colons, name = test.partition("::")
    return {"classname": classname, "name": name} if colons else {"classname": "", "name": test}


def fold(test: str, attempts: Sequence[Result]) -> Result:
    """The same whatever the attempts' order. No pass erases a failure."""
    first, *others = sorted(
        {replace(each, xml=each.xml or serialised(element_of(test, each))) for each in attempts},
        key=lambda r: (
            _RANK[r.outcome],
            b"<failure" not in r.xml,
            not r.operations,
            not r.evidence,
            r.xml,
            r.seconds,
        ),
    )
    case = element_of(test, first)
    for other in others:
        for child in element_of(test, other):
            if child.tag in (*_OUTPUT, "properties"):
                _keep_beside(case, child)
            elif other.outcome in FAILING:
                case.insert(len(case) - len(output_of(case)), child)
    further = [each for other in others if other.outcome in FAILING for each in other.failures]
    further = [_as_further(failure, first) for failure in further]
    return replace(first, others=(*first.others, *further), xml=serialised(case))


def _as_further(failure: Result, first: Result) -> Result:
    # pytest repeats a test's properties in the testcase that it adds for the teardown.
    if failure.detail == first.detail and failure.phase != first.phase:
        failure = replace(failure, diagnosis="", detail="", evidence=None, error=None, share=None)
    return replace(failure, others=(), xml=b"")


def _keep_beside(case: Element, child: Element) -> None:
    own = case.find(child.tag)
    if own is None:
        case.insert(0 if child.tag == "properties" else len(case), child)
    elif child.tag == "properties":
        names = {entry.get("name") for entry in own}
        own.extend([entry for entry in child if entry.get("name") not in names])
    elif child.text and child.text != own.text:
        own.text = f"{own.text or ''}\n{child.text}"

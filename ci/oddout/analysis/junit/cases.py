"""One testcase element, in any producer's dialect, as a Result."""

import math
import re
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import cast

from lxml import etree
from lxml.etree import _Element as Element
from msgspec.structs import replace

from oddout.analysis.error_lines import find_error_line, hides_error
from oddout.analysis.junit.elements import FAILURE_TAGS, output_of, serialised
from oddout.analysis.junit.googletest import normalize_completed_case
from oddout.analysis.junit.operations import bundle_in, one_line, read_operation
from oddout.analysis.model import FAILING, Outcome, Result
from oddout.core.text import shorten
from oddout.core.tracebacks import error_in, shared_teardown_in, statement_in
from oddout.formats.folder import Property
from oddout.formats.journal import Kind, Retry
from oddout.formats.junit import FACT, SUBTEST_SUMMARY
from oddout.formats.operations import LAST_PROGRAM, NO_OPERATION, OPERATION

TEXT_LIMIT = 4_000
_FAILED_STATUSES = frozenset({"fail", "failed", "failure", "error", "errored"})
_SKIPPED_STATUSES = frozenset({"notrun", "disabled", "skipped", "skip", "suppressed", "ignored"})
# ctest writes these as skips, yet counts them as failed.
_CTEST_FAILURES = ("Unable to find executable", "Fixture dependency failed", "Required Files Miss")
_PYTEST_PHASE = re.compile(r"failed on (setup|teardown) with ")
# Where one traceback ends and another begins, in the single text of an earlier release.
_NEXT_TRACEBACK = re.compile(r"(?m)^\S+\.py:\d+: \w+\n\n(?!During handling|The above exception)")
_BESIDES: dict[str, Outcome] = {"skipped": "skipped", "xfailed": "xfailed"}
_PHASE = f"{FACT}phase"  # only where oddout has described the failure
_KINDS = {kind.value: kind for kind in Kind}
_RETRIES = {retry.value: retry for retry in Retry}
_PLAIN = ["classname", "name", "time"]


def read_case(case: Element, folder: Path) -> tuple[str, Result]:
    """The test's id and result. The element is put into the form that CI viewers understand."""
    return read_plain_case(case, folder) or read_any_case(case, folder)


def read_plain_case(case: Element, folder: Path) -> tuple[str, Result] | None:
    """The fast path of `read_case`. Return None unless `case` is a plain pass or failure."""
    if case.keys() == _PLAIN and (children := len(case)) < 2:  # as nearly every testcase is
        values: list[str] = case.values()  # type: ignore[assignment]
        classname, name, time = values
        if classname and name and classname != name and "::" not in classname:
            if not children:
                return f"{classname}::{name}", _plain_pass(time)
            reason = case[0]
            if reason.tag == "failure" and reason.keys() == ["message"]:
                return f"{classname}::{name}", _plain_failure(case, reason, time, folder)
    return None


@lru_cache(maxsize=1 << 14)  # times are rounded, so many tests can share one Result
def _plain_pass(time: str) -> Result:
    return Result("passed", _seconds(time))


def _plain_failure(case: Element, reason: Element, time: str, folder: Path) -> Result:
    seconds = _plain_pass(time).seconds
    bare = Result("failed", seconds, reason.get("message", ""), reason.text or "")
    if _is_all_there_is(bare.message, bare.text) and not len(reason):
        return bare
    case.set("time", str(seconds))
    return _with_reason(Result("failed", seconds, xml=serialised(case)), case, reason, {}, folder)


def _is_all_there_is(message: str, text: str) -> bool:
    """Whether `_with_reason` would leave them as they are, and find nothing more in them."""
    return (
        0 < len(message) <= TEXT_LIMIT
        and 0 < len(text) <= TEXT_LIMIT
        and (message.strip(), text.strip()) == (message, text)
        and not message.startswith(("failed on ", "collection "))
        and not shared_teardown_in(text)
        and not hides_error(message)
    )


def read_any_case(case: Element, folder: Path) -> tuple[str, Result]:
    """The general path of `read_case`."""
    attributes = cast("dict[str, str]", dict(case.items()))
    if attributes.get("result") == "completed":
        normalize_completed_case(case, attributes)
    name, classname = attributes.get("name") or "(unnamed)", attributes.get("classname")
    test = f"{classname}::{name}" if classname and classname != name else name
    seconds = _seconds(attributes.get("time", ""))
    case.set("time", str(seconds))
    case.set("name", name)
    case.set("classname", classname or "")
    outcome, reason = _outcome(case, attributes)
    parameters, set_up_by, operations = [], [], []
    recorded: dict[str, str] = {}
    for key, value in properties_of(case):
        if key.startswith(Property.PARAMETER):
            parameters.append(_parameter(key, value))
        elif key == Property.SET_UP_BY:
            set_up_by.append(value)
        elif key == OPERATION:
            operations.append(read_operation(value, folder))
        else:
            recorded.setdefault(key, value)
    for key in ("type_param", "value_param"):  # googletest
        if key in attributes:
            parameters.append((key.removesuffix("_param"), attributes[key]))
    test = recorded.get(Property.NODEID) or test
    whole = Result(
        outcome,
        seconds,
        parameters=tuple(parameters),
        retry=_RETRIES.get(recorded.get(Property.RETRY, "")),
        set_up_by=tuple(set_up_by),
        unfair=shorten(recorded.get(Property.UNFAIR, ""), TEXT_LIMIT),
        device_warning=shorten(recorded.get(Property.DEVICE_WARNING, "").strip(), 300),
        needs_order=Property.NEEDS_ORDER in recorded,
        file=attributes.get("file", ""),
    )
    if reason is None:
        return test, replace(whole, xml=serialised(case))
    if outcome == "failed" and (operations or NO_OPERATION in recorded or LAST_PROGRAM in recorded):
        whole = replace(
            whole,
            # With one of them damaged, the others would pass for all that the test needs.
            operations=tuple(filter(None, operations)) if all(operations) else (),
            no_operation=one_line(recorded.get(NO_OPERATION, "")),
            last_program=one_line(recorded.get(LAST_PROGRAM, "")),
        )
    others = []
    if outcome in FAILING and len(case) > 1:
        others = [
            _with_reason(whole, case, child, {}, folder)
            for child in case
            if child.tag in FAILURE_TAGS and child is not reason
            if not SUBTEST_SUMMARY.fullmatch(child.get("message", ""))
        ]
    first = _with_reason(whole, case, reason, recorded, folder)
    if outcome in FAILING and Property.NODEID in recorded and not reason.get(_PHASE):
        first, *others = [*_split(first, whole), *others]
    besides = _BESIDES.get(reason.get(f"{FACT}besides", ""), "passed")
    return test, replace(first, others=tuple(others), besides=besides, xml=serialised(case))


def _split(joined: Result, whole: Result) -> list[Result]:
    """Earlier releases wrote all of a test's tracebacks into one element."""
    starts = [found.end() for found in _NEXT_TRACEBACK.finditer(joined.text)]
    texts = [joined.text[start:end] for start, end in pairwise([*starts, None])]
    later = [replace(whole, message=error_in(text), text=text) for text in texts if "\nE " in text]
    for at, failure in enumerate(later):
        if fixture := shared_teardown_in(failure.text):
            later[at] = replace(failure, phase="teardown", fixture=fixture)
    return [replace(joined, text=joined.text[: starts[0]]), *later] if later else [joined]


def _with_reason(
    whole: Result, case: Element, reason: Element, properties: dict[str, str], folder: Path
) -> Result:
    """The result with one failure or skip. `properties` stand in for facts that it lacks."""
    message, text = _message_and_text(case, reason)
    if reason.get(_PHASE):
        attributes = cast("list[tuple[str, str]]", reason.items())
        facts = {k.removeprefix(FACT): value for k, value in attributes if k.startswith(FACT)}
    else:
        facts = {key.removeprefix("oddout."): value for key, value in properties.items()}
        if fixture := shared_teardown_in(text):
            facts |= {"phase": "teardown", "fixture": fixture}
        elif in_fixture := _PYTEST_PHASE.match(message):
            facts["phase"] = in_fixture[1]
        if len(text) > TEXT_LIMIT:
            facts["statement"] = statement_in(text)
        if message in ("collection failure", "collection skipped"):
            facts.setdefault("kind", Kind.COLLECTION)
        # Without a message or a text of its own, `message` is the test's whole output.
        is_output = message == text and not (reason.text or "").strip() and not len(reason)
        if reason.tag != "skipped" and (is_output or hides_error(message)):
            facts["error_line"] = find_error_line(message, text)
    message, text = shorten(message, TEXT_LIMIT), shorten(text, TEXT_LIMIT)
    if not facts:
        return replace(whole, message=message, text=text)
    words = ("diagnosis", "detail", "phase", "subtest", "statement", "fixture", "error_line")
    return replace(
        whole,
        message=message,
        text=text,
        kind=_KINDS.get(facts.get("kind", "")),
        evidence=bundle_in(folder, facts["evidence"]) if "evidence" in facts else None,
        error=_size(facts.get("error", "")),
        share=_size(facts.get("share", "")),
        **{key: shorten(facts[key], TEXT_LIMIT) for key in words if key in facts},
    )


def _size(text: str) -> float | None:
    try:
        return float(text) if float(text) >= 0 else None
    except ValueError:
        return None


def properties_of(element: Element) -> list[tuple[str, str]]:
    return [
        (entry.get("name", ""), entry.get("value") or entry.text or "")
        for group in element.iterchildren("properties")
        for entry in group
    ]


def _outcome(case: Element, attributes: dict[str, str]) -> tuple[Outcome, Element | None]:
    """The outcome, and the child that gives its reason."""
    children = {child.tag: child for child in reversed(case)}
    if "rerun" in children:  # a failed attempt, as PyTorch's test/conftest.py writes it
        tag = "rerunFailure" if "failure" in children or "error" in children else "flakyFailure"
        for rerun in case.findall("rerun"):
            rerun.tag = tag
        children.setdefault(tag, children.pop("rerun"))
    statuses = {attributes.get("status", "").lower(), attributes.get("result", "").lower()}
    skip = children.get("skipped")
    if skip is not None and skip.get("message", "").startswith(_CTEST_FAILURES):
        skip.tag = "error"
        return "failed", skip
    for tag in ("failure", "error", "rerunFailure", "rerunError"):
        if tag in children:
            if skip is not None:
                children[tag].set(f"{FACT}besides", "skipped")
            etree.strip_elements(case, "skipped")
            children[tag].tag = "error" if "rror" in tag else "failure"
            return "failed", children[tag]
    if statuses & _FAILED_STATUSES:
        etree.strip_elements(case, "skipped")
        return "failed", _add(case, "failure")
    for tag in ("flakyFailure", "flakyError"):
        if tag in children:
            if skip is not None:
                children[tag].set(f"{FACT}besides", "skipped")
            return "flaky", children[tag]
    if skip is not None:
        return "xfailed" if "xfail" in skip.get("type", "").lower() else "skipped", skip
    if statuses & _SKIPPED_STATUSES:
        return "skipped", _add(case, "skipped")
    return "passed", None


def _add(case: Element, tag: str) -> Element:
    child = etree.Element(tag)
    case.insert(int(case.find("properties") is not None), child)
    return child


def _message_and_text(case: Element, reason: Element) -> tuple[str, str]:
    text = (reason.text or "").strip() or reason.findtext("stackTrace", "").strip()
    if not (text or reason.tag == "skipped" or reason.get(_PHASE)):
        # ctest keeps it in the test's output
        text = "\n".join(stream.text or "" for stream in output_of(case)).strip()
    message = reason.get("message", "").strip()
    kind = reason.get("type", "").rpartition(".")[2].rstrip("'>")
    if message and kind.endswith(("Error", "Exception")) and kind not in message[:200]:
        message = f"{kind}: {message}"
    return message or text, text


def _seconds(time: str) -> float:
    """Surefire writes 1,024.12, and in some locales 0,160 or 1.024,12."""
    if time.rfind(",") > time.rfind("."):
        time = time.replace(".", "").replace(",", ".")
    try:
        seconds = float(time.replace(",", ""))
    except ValueError:
        return 0.0
    return seconds if 0 <= seconds < math.inf else 0.0


@lru_cache(maxsize=8192)  # so that a grid's cases share their pairs in memory
def _parameter(key: str, value: str) -> tuple[str, str]:
    return key.removeprefix(Property.PARAMETER), value

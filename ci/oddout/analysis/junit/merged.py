"""The merged junit.xml: one testsuite per backend, which can be triaged again."""

import html
import json
import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import BinaryIO

import msgspec
from junitparser import JUnitXml, TestSuite
from lxml import etree
from msgspec.structs import replace

from oddout.analysis.environment import BackendEnvironment
from oddout.analysis.junit.backend import results_of
from oddout.analysis.junit.elements import element_of, serialised
from oddout.analysis.junit.files import MERGED_NAME, JUnitFile
from oddout.analysis.model import BackendResults, Result
from oddout.core.text import printable
from oddout.formats.folder import SCHEMA
from oddout.formats.versions import refuse_newer

_BACKEND = "oddout.backend"  # a suite's property: the BackendResults without its tests, as JSON
_SCHEMA = "oddout.schema"
_time = lru_cache(maxsize=1 << 14)(str)  # few times are distinct, and floats print slowly
_BATCH = 500  # testcases to a write


def write_merged(backends: Sequence[BackendResults], stream: BinaryIO) -> None:
    totals = [_totals(backend) for backend in backends]
    overall = {key: sum(total[key] for total in totals) for key in _totals(BackendResults("", {}))}
    stream.write(b'<?xml version="1.0" encoding="utf-8"?>\n')
    stream.write(_left_open(JUnitXml(MERGED_NAME), overall))
    for backend, total in zip(backends, totals, strict=True):
        stream.write(_left_open(_suite(backend), total))
        tests = sorted(backend.results)
        for fixture in _fixtures(backend):
            tests.remove(fixture)
        for start in range(0, len(tests), _BATCH):
            stream.write(_testcases(tests[start : start + _BATCH], backend.results))
        for tag in ("system-out", "system-err"):
            if texts := [text for kind, text in backend.output if kind == tag]:
                output = etree.Element(tag)
                output.text = "\n".join(texts)
                stream.write(etree.tostring(output))
        stream.write(b"</testsuite>\n")
    stream.write(b"</testsuites>\n")


def read_merged(file: JUnitFile) -> list[BackendResults]:
    backends = []
    for suite in file.suites:
        recorded = dict(suite.properties)
        if not (suite.name or suite.cases):
            continue
        try:
            refuse_newer(int(recorded.get(_SCHEMA, SCHEMA)), SCHEMA, file.path)
            facts = msgspec.json.decode(recorded.get(_BACKEND, ""), type=dict)
            flat = msgspec.convert(facts.pop("environment", {}), dict[str, str])
            backend = msgspec.convert(facts, BackendResults)
            backend = replace(backend, environment=BackendEnvironment.from_flat(flat))
        except (ValueError, msgspec.DecodeError):
            damaged = f"{file.path} has lost oddout's properties. Triage the original files."
            backend = BackendResults(suite.name, {}, (damaged,))
        backends.append(
            replace(
                backend,
                results=results_of([suite]),
                problems=(*backend.problems, *file.problems),
                properties=tuple(p for p in suite.properties if p[0] not in (_BACKEND, _SCHEMA)),
                output=tuple(suite.output),
            )
        )
    return backends


def _testcases(tests: list[str], results: Mapping[str, Result]) -> bytes:
    """A bare pass or failure is written as text, in a fraction of the time that lxml takes."""
    ids = "".join(tests)
    if any(needs_escaping in ids for needs_escaping in '"&<\n\t\r'):
        starts = [""] * len(tests)
    else:
        starts = [test.replace("::", '" name="', 1) if "::" in test else "" for test in tests]
    lines = [
        f'<testcase classname="{start}" time="{_time(result.seconds)}"'
        + (_failure(result) if result.outcome == "failed" else "/>")
        if start and not result.xml
        else (result.xml or serialised(element_of(test, result))).decode()
        for test, start, result in zip(tests, starts, map(results.__getitem__, tests), strict=True)
    ]
    return "\n".join([*lines, ""]).encode()


def _failure(result: Result) -> str:
    """A parser would turn a line end or a tab in an attribute into a space."""
    message = html.escape(result.message).replace("\n", "&#10;").replace("\t", "&#9;")
    element = f'><failure message="{message}">{html.escape(result.text, False)}</failure>'
    return element.replace("\r", "&#13;") + "</testcase>"


def _fixtures(backend: BackendResults) -> dict[str, Result]:
    """They get no testcase: their failures stay in those of the tests, as pytest writes them."""
    return {name: result for name, result in backend.failures.items() if result.after}


def _totals(backend: BackendResults) -> dict[str, float]:
    fixtures = _fixtures(backend)
    by_test = {
        test: result for test, result in backend.failures.items() if result.outcome == "failed"
    }
    for fixture in fixtures.values():
        if fixture.outcome == "failed":
            by_test |= {test: backend.results[test] for test in fixture.after}
    failed = [result for test, result in by_test.items() if test not in fixtures]
    failures = sum([not result.xml or b"<failure" in result.xml for result in failed])
    return {
        "tests": len(backend.results) - len(fixtures),
        "failures": failures,
        "errors": len(failed) - failures,
        "skipped": backend.counts["skipped"]
        - sum(r.outcome in ("skipped", "xfailed") for r in failed),
        "time": math.fsum(map(attrgetter("seconds"), backend.results.values())),
    }


def _suite(backend: BackendResults) -> TestSuite:
    """Without its testcases, which are streamed."""
    suite = TestSuite(printable(backend.name))
    if backend.started:
        suite.timestamp = printable(backend.started)
    facts = msgspec.to_builtins(replace(backend, results={}, properties=(), output=()))
    facts["environment"] = backend.environment.flat()
    for name, value in [(_SCHEMA, str(SCHEMA)), (_BACKEND, json.dumps(facts)), *backend.properties]:
        suite.add_property(name, value)
    return suite


def _left_open(element: JUnitXml | TestSuite, totals: Mapping[str, float]) -> bytes:
    for name, total in totals.items():
        setattr(element, name, round(total, 3))
    written: bytes = element.tostring()  # type: ignore[no-untyped-call]
    if written.endswith(b"/>"):
        return written.removesuffix(b"/>") + b">\n"
    return written.rpartition(b"</")[0] + b"\n"

"""What triage concludes. Reports, history and the issue tracker read nothing else."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from oddout.analysis.environment import BackendEnvironment
from oddout.core.diagnosis_rules import Diagnosis
from oddout.core.test_ids import without_parameters
from oddout.formats.folder import CAUSE_OPTION, FUZZ_OPTION
from oddout.formats.journal import Kind, Retry
from oddout.formats.operations import Severity, SourceLine
from oddout.formats.triage import Fixed

Outcome = Literal["passed", "failed", "flaky", "skipped", "xfailed"]
Verdict = Literal[
    "backend-only", "some-backends", "everywhere", "inconclusive", "flaky", "skip-gap"
]
FAILING = frozenset({"failed", "flaky"})


class Located(Struct, frozen=True):
    """An operation that differs in one test: formats.operations.Operation, checked and bounded."""

    id: str
    title: str
    primitives: tuple[str, ...]
    operands: tuple[str, ...]
    severity: Severity
    summary: str
    confirmed: bool
    source: str
    function: str
    code: str
    context: str
    limit: str
    workaround: str
    errors: tuple[tuple[str, float], ...]
    position: int
    bundle: Path | None = None
    has_script: bool = False
    other_sources: tuple[SourceLine, ...] = ()
    permitted: str = ""
    shared_by_cpu: bool = False


class Result(Struct, frozen=True, gc=False):
    """One test on one backend, all attempts together. It describes the first of its failures."""

    outcome: Outcome
    seconds: float = 0.0
    message: str = ""  # of the failure, or the reason for the skip
    text: str = ""  # the failure's traceback, shortened
    parameters: tuple[tuple[str, str], ...] = ()  # by name, where the harness recorded them
    kind: Kind | None = None  # this and the following: see folder.Property
    retry: Retry | None = None
    set_up_by: tuple[str, ...] = ()
    diagnosis: str = ""
    detail: str = ""
    evidence: Path | None = None
    xml: bytes = b""  # its testcase element, for the merged file; empty if it has no more to say
    phase: str = ""  # setup, call or teardown, where known
    subtest: str = ""
    statement: str = ""  # see tracebacks.statement_in; if empty, the text may still show it
    fixture: str = ""  # the fixture that failed, if several tests share it
    error: float | None = None  # of a comparison: the largest, relative to the reference
    share: float | None = None  # of a comparison: how much of the result is wrong, from 0 to 1
    others: tuple["Result", ...] = ()  # its further failures
    besides: Outcome = "passed"  # how the test went, apart from its failures
    unfair: str = ""  # this and the next two: see folder.Property
    device_warning: str = ""
    needs_order: bool = False
    after: tuple[str, ...] = ()  # of a shared fixture: the tests after which its teardown failed
    operations: tuple[Located, ...] = ()  # this and the next two: see formats.operations
    no_operation: str = ""
    last_program: str = ""
    file: str = ""  # the testcase's `file` attribute
    error_line: str = ""  # what went wrong, if the message's first line does not say it
    joined: bool = False  # its operation was not located in it, but in cases that fail alike

    @property
    def confirmed(self) -> list[Located]:
        """The operations that make it fail. The first is the one that it is put down to."""
        found = {each.id: each for each in self.operations if each.confirmed}
        return sorted(found.values(), key=lambda each: (each.severity != "wrong", each.id))

    @property
    def was_searched(self) -> bool:
        return bool(self.operations or self.no_operation) and not self.joined

    @property
    def failures(self) -> tuple["Result", ...]:
        return (self, *self.others)


class BackendResults(Struct, frozen=True, dict=True):
    """All that one backend ran, from all its shards and reruns."""

    name: str
    results: dict[str, Result]  # by test id, which is the same on every backend
    problems: tuple[str, ...] = ()  # why the backend is incomplete
    environment: BackendEnvironment = field(default_factory=BackendEnvironment)
    partial: bool = False  # only other backends' failures ran, so absence means nothing
    started: str = ""  # ISO 8601, of its latest run
    producer: str = ""  # "oddout" or "pytest" where known, which says how to rerun a test
    pytest_args: tuple[str, ...] = ()
    missing_shards: str = ""  # the one of `problems` that a single shard's job cannot help
    properties: tuple[tuple[str, str], ...] = ()  # of its testsuite elements
    output: tuple[tuple[str, str], ...] = ()  # their system-out and system-err
    command: tuple[str, ...] = ()  # of `oddout compare`, whose failures are operations
    one_off: tuple[str, ...] = ()  # see RunRecord
    runner_option: str = ""  # see RunRecord
    # Ids that other backends report failures under, and that have no testcase when they pass.
    passed_placeholders: frozenset[str] = frozenset()

    @property
    def complete(self) -> bool:
        return not self.problems

    @property
    def ran_every_case(self) -> bool:
        """False if it may have run some cases of a test function and not others."""
        options = ("-k", "-m", "--deselect", "--lf", "--last-failed", CAUSE_OPTION, FUZZ_OPTION)
        selects = any(arg.startswith(options) or "::" in arg for arg in self.pytest_args)
        return self.complete and not (self.partial or selects)

    @cached_property
    def counts(self) -> dict[str, int]:
        """Each test is in exactly one count; an expected failure is a kind of skip."""
        seen = Counter(map(attrgetter("outcome"), self.results.values()))
        seen["skipped"] += seen["xfailed"]
        return {outcome: seen[outcome] for outcome in ("passed", "failed", "flaky", "skipped")}

    @cached_property
    def parametrized(self) -> dict[str, list[str]]:
        """Its tests, by their ids without `[parameters]`."""
        tests: dict[str, list[str]] = {}
        for test in self.results:
            tests.setdefault(without_parameters(test), []).append(test)
        return tests

    @cached_property
    def failures(self) -> dict[str, Result]:
        return {test: result for test, result in self.results.items() if result.outcome in FAILING}


class Finding(Struct, frozen=True):
    """A test that did not simply pass."""

    test: str
    verdict: Verdict
    backends: tuple[str, ...]
    cause: str | None = None  # a skip gap has none
    known: bool = False
    reason: str = ""  # of the known failure, or of the skip
    new_on: tuple[str, ...] = ()  # the backends where it fails and no known failure covers that
    # A failure is named by its backend and its place in Result.failures.
    covered: tuple[tuple[str, int], ...] = ()  # known ones, on backends that also have new ones
    shown: tuple[str, int] | None = None  # the one that the verdict and the cause are about
    part_passes_on: tuple[str, ...] = ()  # where that one's subtest or phase passes
    doubt: str = ""  # why it is inconclusive, if not for lack of another backend
    # Why a known failure with an `operation` does not cover it; `reason` has the particulars.
    not_known_because: Literal["", "unconfirmed", "outside-bounds"] = ""

    def new_failures(self, backends: Mapping[str, BackendResults]) -> list[tuple[str, int]]:
        return [
            (name, at)
            for name in self.new_on
            for at in range(len(backends[name].results[self.test].failures))
            if (name, at) not in self.covered
        ]


class Condition(Struct, frozen=True):
    """The simplest rule that separates a test's failing cases from its passing ones."""

    when: dict[str, tuple[str, ...]]  # only the parameters that matter
    sentence: str  # "fails when format is CSC and dtype is complex64 (12 of 12); shape makes…"
    exact: bool  # no case contradicts it
    any_of: tuple[dict[str, tuple[str, ...]], ...] = ()  # alternatives, which `when` only encloses


class Cause(Struct, frozen=True):
    """Failures that have one explanation. It gets one block in a report, and one issue."""

    id: str
    verdict: Verdict
    backends: tuple[str, ...]
    passes_on: tuple[str, ...]
    tests: tuple[str, ...]
    title: str  # one short line
    diagnosis: Diagnosis
    explanation: str  # "NaN where the reference is finite"
    advice: str  # what to try next
    example: str  # the id of the smallest failing case
    message: str  # the example's failure
    command: str  # reruns the example
    condition: Condition | None = None
    evidence: Path | None = None  # the operation's bundle, or else the example's
    script: str = ""  # from that bundle
    known: bool = False
    reason: str = ""  # from known-failures.toml
    notes: tuple[str, ...] = ()  # order dependence, cases not confirmed by a retry
    history: tuple[str, ...] = ()  # sentences from earlier runs
    family: str = ""  # shared by causes that differ only in their backends
    doubt: str = ""  # as in Finding
    operation: Located | None = None  # what makes its tests fail, on each of its backends
    source_lines: tuple[SourceLine, ...] = ()  # of its operation; the library's before the tests'
    functions: int = 1  # how many test functions its tests are cases of
    tolerance: str = ""  # "rtol=0.002", if that would pass every one of its failures
    failing_line: str = ""  # of the example: its place and its statement
    traceback: str = ""  # of the example
    families_by_symptom: frozenset[str] = frozenset()  # its families where nothing is located
    trial_command: str = ""  # reruns the example with the workaround or the variable advised
    after: dict[str, tuple[str, ...]] = {}  # for a test or fixture, the tests that it fails after


class Triage(Struct, frozen=True):
    """The results of all backends, and all that was concluded from them."""

    backends: tuple[BackendResults, ...]
    findings: tuple[Finding, ...]
    causes: tuple[Cause, ...]  # most urgent first: new before known
    warnings: tuple[str, ...] = ()  # what makes the comparison unfair; reports say these first
    fixed: tuple[Fixed, ...] = ()
    numbered: frozenset[str] = frozenset()  # test functions whose cases are testFoo0, testFoo1…

    def backend(self, name: str) -> BackendResults:
        return next(backend for backend in self.backends if backend.name == name)

"""triage.json, for scripts. Its keys are a contract: add to them, and rename none."""

from dataclasses import dataclass, field

from oddout.formats.operations import SourceLine

SCHEMA = 1
Rule = dict[str, tuple[str, ...]]  # the failing values of each parameter that matters


@dataclass(frozen=True)
class BackendRecord:
    complete: bool
    passed: int
    failed: int
    flaky: int
    skipped: int
    checked_only: bool
    problems: tuple[str, ...]
    environment: dict[str, str]


@dataclass(frozen=True)
class FindingRecord:
    test: str
    verdict: str
    backends: tuple[str, ...]
    cause: str | None
    known: bool
    reason: str


@dataclass(frozen=True)
class OperationRecord:
    id: str
    primitives: tuple[str, ...]
    operands: tuple[str, ...]
    severity: str
    summary: str
    source: str
    function: str
    code: str
    context: str
    limit: str
    workaround: str
    permitted: str = ""  # an earlier release wrote neither of these
    shared_by_cpu: bool = False


@dataclass(frozen=True)
class CauseRecord:
    id: str
    family: str
    title: str
    verdict: str
    backends: tuple[str, ...]
    passes_on: tuple[str, ...]
    tests: int
    diagnosis: str
    explanation: str
    when: Rule
    any_of: tuple[Rule, ...]
    condition: str
    exact: bool
    advice: str
    example: str
    message: str
    command: str
    evidence: str | None  # relative to the file
    known: bool
    reason: str
    notes: tuple[str, ...]
    history: tuple[str, ...]
    operation: OperationRecord | None = None  # an earlier release wrote none of these
    functions: int = 0
    tolerance: str = ""
    failing_line: str = ""
    trial_command: str = ""
    after: dict[str, tuple[str, ...]] = field(default_factory=dict)
    source_lines: tuple[SourceLine, ...] = ()


@dataclass(frozen=True)
class Fixed:
    """A known failure whose tests now pass."""

    pattern: str
    backend: str
    tests: int


@dataclass(frozen=True)
class TriageRecord:
    """The whole file. docs/formats.md explains each key."""

    schema: int
    generator: str
    warnings: tuple[str, ...]
    backends: dict[str, BackendRecord]
    causes: tuple[CauseRecord, ...]
    fixed: tuple[Fixed, ...]
    findings: tuple[FindingRecord, ...]

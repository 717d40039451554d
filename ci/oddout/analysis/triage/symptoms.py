"""What went wrong in one result, apart from addresses, paths and the particular numbers."""

import re
from functools import lru_cache
from typing import NamedTuple, cast, get_args

from oddout.analysis.model import Result
from oddout.analysis.triage.comparisons import read_comparison
from oddout.analysis.triage.parameters import parameters_of
from oddout.core.diagnosis_rules import Diagnosis
from oddout.core.test_ids import function_of, is_generated, short_name
from oddout.core.text import shorten
from oddout.core.tracebacks import error_in, statement_in
from oddout.formats.journal import Kind

DIAGNOSES = frozenset(get_args(Diagnosis))
# One fault gives several of these from case to case, so they count as one way of failing.
_WAYS: dict[str, str] = {
    "reduced-precision": "rounding",
    **dict.fromkeys(("conjugated", "transposed", "scaled", "partly-wrong"), "wrong-values"),
}
_KINDS: dict[Kind | None, Diagnosis] = {
    Kind.CRASH: "crash",
    Kind.DEVICE_ERROR: "crash",
    Kind.HANG: "hang",
    Kind.OUT_OF_MEMORY: "out-of-memory",
}
_SIGNS: dict[Diagnosis, str] = {
    "out-of-memory": r"resource_exhausted|out.?of.?memory|memoryerror|bad_alloc|alloc_failed"
    r"|(?:failed|unable) to allocate|cannot allocate memory",
    "hang": r"^(?:failed: )?timeout\b|timed out|timeoutexpired|timeouterror|launch_timeout"
    r"|^exited with error code 142\b",  # Bazel's timeout: 128 + SIGALRM
    "crash": r"worker \S+ crashed|segmentation fault|segfault|sig(?:segv|abrt|bus|ill|kill)\b"
    r"|fatal python error|core dumped|memory access fault|hw exception|illegal.?(?:address|"
    r"memory access|instruction)|misaligned.address|launch.fail|error code 13[49]\b",
    "broken-environment": r"modulenotfounderror|importerror|no module named|undefined symbol"
    r"|cannot open shared object|unable to initialize backend|unable to find executable"
    r"|error.?no.?device|insufficient.?driver|no kernel image|nobinaryforgpu|no.binary.for.gpu"
    r"|library (?:was )?not found|library initialization failed|unable to load|/dev/kfd"
    r"|no space left on device|status_not_initialized",
    "unsupported": r"notimplementederror|unimplemented|not.(?:implemented|supported)"
    r"|unsupported(?! operand)|no (?:ffi handler|registered implementation)|translation rule",
}
_SIGN_PATTERNS = {diagnosis: re.compile(signs) for diagnosis, signs in _SIGNS.items()}
_PHASE = re.compile(r'failed on (?:setup|teardown) with "(.*)"\Z', re.DOTALL)
_UNINFORMATIVE = re.compile(r"collection failure|exited with error code|(?:test )?failed\Z", re.I)
_EXCEPTION = re.compile(r"^(?:E +)?((?:\w+\.)*\w*(?:Error|Exception)\b.*)", re.MULTILINE)
_ASSERTION = re.compile(
    r"(?:\w+\.)*(?:Assertion\w*|ComparisonFailure|Failed)\b:? ?"
    r"|(?=assert\b|(?:Error: )?expect\(|Expected\b|Value of|REQUIRE|CHECK|\[XPASS)"
)
_CUT_BY_PYTEST = "full report in element text]"
_VALUE = r"(?:[\w.]+\()?(-?\d+(?:\.\d*)?(?:e[-+]?\d+)?)(?:(?:, dtype=\w+)?\))?"
_TWO_VALUES = re.compile(rf"(?:^|assert |Error: ){_VALUE} (==|!=|<=?|not less than) {_VALUE}(?!\S)")
_MISSING = re.compile(r"\blib[\w+-]+\.so\b|No module named '[^']+'")
_ADDRESS = re.compile("0x[0-9a-fA-F]+")
_PROSE = re.compile(r"(?!assert\b)[A-Za-z_*]+(?:,? [A-Za-z_*]+\b| \*)+")
_PARTICULARS = [
    (re.compile(pattern), stand_in)
    for pattern, stand_in in (
        (r"(?<![\w/\\.~:-])(?:[A-Za-z]:)?[\w.~-]*(?:[/\\][\w.+@=~-]+)+(?::\d+)*", "<path>"),
        (r"\b0x[0-9a-fA-F]+|\b[0-9a-f]{8}[0-9a-f-]*\b", "#"),
        (r"\b(?:b?float|complex|u?int|bf|[fcsu])(?:8|16|32|64|128)\b", "<dtype>"),
        (r"-?\d+(?:\.\d+)*(?:e[-+]?\d+)?", "#"),
        (r"#(?:(?:, ?|x| +)#)+,?|#,(?=\))", "#"),
    )
]


class Symptom(NamedTuple):
    """How one result failed, in the terms that failures are grouped and matched by."""

    diagnosis: Diagnosis
    detail: str  # one sentence about this case
    gist: str = ""  # an error's first line without its particulars; empty for wrong numbers
    spreads: bool = False  # whether the same gist in another test function is the same cause
    compares: bool = False  # whether it is a comparison of arrays
    error: float | None = None  # these two as in Result
    share: float | None = None
    message_gist: str | None = None  # the gist without the error line, where it has one

    @property
    def family_gist(self) -> str:
        """The part of the gist that a cause's id is made from."""
        return self.gist if self.message_gist is None else self.message_gist

    @property
    def way(self) -> str:
        return way_of(self.diagnosis)


def way_of(diagnosis: str) -> str:
    return _WAYS.get(diagnosis, diagnosis)


def symptom_of(test: str, result: Result) -> Symptom:
    symptom = _read_symptom(test, result)
    error_line = result.error_line
    if not error_line or symptom.compares or symptom.detail.startswith(error_line):
        return symptom
    # The gist includes the line, so that a known failure does not cover every error of its test.
    gist = f"{symptom.gist} {without_particulars(error_line)}".strip()
    return symptom._replace(detail=error_line, gist=gist, message_gist=symptom.gist)


def _read_symptom(test: str, result: Result) -> Symptom:
    if diagnosis := _KINDS.get(result.kind):
        line = _first_line(result.message)
        # All generated programs are one function, so only its last words tell a crash from another.
        gist = without_particulars(line) if diagnosis == "crash" and is_generated(test) else ""
        return Symptom(diagnosis, line, gist, spreads=diagnosis == "out-of-memory")
    if result.diagnosis in DIAGNOSES and result.diagnosis != "error":
        error, share = result.error, result.share
        if error is None and (told := read_comparison(result.message)):  # an earlier release's
            error, share = told.error, told.share
        diagnosis = cast(Diagnosis, result.diagnosis)
        return Symptom(diagnosis, result.detail, compares=True, error=error, share=share)
    # A generated program reports XLA's error through pytest.fail, but it is no assertion.
    message = result.message.removeprefix("Failed: ") if is_generated(test) else result.message
    if in_fixture := _PHASE.match(message):
        message = in_fixture[1]
    if message == result.text or not message or _UNINFORMATIVE.match(message):
        raised = list(_EXCEPTION.finditer(result.text))
        if raised and ("Traceback" in result.text or result.kind == Kind.COLLECTION):
            message = re.sub(r"(?m)^E +", "", result.text[raised[-1].start() :])
    whole = error_in(result.text) if result.message.endswith(_CUT_BY_PYTEST) else ""
    if told := read_comparison(whole or message):
        return Symptom(*told[:2], compares=True, error=told.error, share=told.share)
    line = _first_line(message)
    # One fixture serves many tests, so even its assertions are one cause.
    assertion = None if in_fixture else _ASSERTION.match(line)
    if assertion and _sign_in(line) not in ("out-of-memory", "hang", "broken-environment"):
        failure = _assertion(line, line[assertion.end() :], parameters_of(test, result))
        return failure._replace(error=_error_between_numbers(message))
    return _error(test, line, _sign_in(_ADDRESS.sub("0", message[:600])))


def statement_of(result: Result) -> str:
    return result.statement or statement_in(result.text)


def _error_between_numbers(message: str) -> float | None:
    """Of `assert 1.1 == 1.0` it is 0.1, and of `assert 3e-6 < 1e-6` it is 3."""
    if not (found := _TWO_VALUES.search(message[:600])):
        return None
    value, limit = float(found[1]), float(found[3])
    return abs(value - limit if found[2] in ("==", "!=") else value) / (abs(limit) or 1.0)


def _assertion(line: str, claim: str, parameters: dict[str, str]) -> Symptom:
    """Only its opening words tell one assertion from another: its values are particulars."""
    if re.search(r"\b(?:nans?|inf)\b|is(?:finite|nan)", claim, re.IGNORECASE):
        return Symptom("non-finite", line)
    values = set(parameters.values())
    prose = _PROSE.match(re.sub(r"\w+", lambda word: "*" if word[0] in values else word[0], claim))
    compares = not prose or re.search("differ|match|wrong|equal|close|expected", claim.lower())
    return Symptom("wrong-values" if compares else "error", line, prose[0] if prose else "")


@lru_cache(maxsize=4096)
def _sign_in(text: str) -> Diagnosis:
    text = text.lower()
    return next((found for found, signs in _SIGN_PATTERNS.items() if signs.search(text)), "error")


def _error(test: str, line: str, diagnosis: Diagnosis) -> Symptom:
    if diagnosis == "out-of-memory":
        return Symptom(diagnosis, line, spreads=True)
    # After a device error every later test in the process raises it, so that one spreads.
    if diagnosis == "hang" or (diagnosis == "crash" and "Error" not in line):
        return Symptom(diagnosis, line)
    if diagnosis == "broken-environment" and (missing := _MISSING.search(line)):
        return Symptom(diagnosis, line, missing[0], spreads=True)  # whoever asked for it
    general = _ADDRESS.sub("#", line)
    if (name := short_name(function_of(test))).startswith("test") and name in general:
        general = re.sub(rf"\b{re.escape(name)}\b(?:\[.*?\])?", "<test>", general)
    names_an_error = diagnosis != "error" or bool(re.match(r"[\w.$]+: \S", line))
    return Symptom(diagnosis, line, without_particulars(general), names_an_error)


@lru_cache(maxsize=4096)
def without_particulars(line: str) -> str:
    line = re.sub(r"^(?:\w+\.)+(?=\w+:)", "", line)  # the exception's module moves with releases
    for pattern, stand_in in _PARTICULARS:
        line = pattern.sub(stand_in, line)
    return line


def _first_line(message: str) -> str:
    lines = [line.strip() for line in message.strip().split("\n", 3)[:3] if line.strip()]
    if len(lines) > 1 and lines[0].endswith(":"):
        return shorten(f"{lines[0]} {lines[1]}", 400)
    return shorten(lines[0], 400) if lines else "failed without a message"

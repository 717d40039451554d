"""What each diagnosis means, and what to try next.

Advice names an oddout option or setting only if oddout ran the tests, and a JAX setting only if
they may use JAX.
"""

import re
from collections.abc import Sequence

from oddout.analysis.model import BackendResults, Located, Verdict
from oddout.analysis.triage.members import Member
from oddout.core.diagnosis_rules import Diagnosis
from oddout.core.test_ids import is_generated
from oddout.formats.operations import LESS_PRECISE

LABELS: dict[Diagnosis, str] = {
    "non-finite": "NaN or infinity differs from the reference",
    "reduced-precision": "reduced precision",
    "rounding": "rounding past the tolerance",
    "conjugated": "conjugated result",
    "transposed": "transposed result",
    "scaled": "result off by a constant factor",
    "partly-wrong": "part of the result is wrong",
    "wrong-values": "wrong values",
    "crash": "crash",
    "hang": "hang",
    "out-of-memory": "out of memory",
    "unsupported": "unsupported operation",
    "broken-environment": "broken environment",
    "error": "error",
}
_PRECISION_VARIABLE = "JAX_DEFAULT_MATMUL_PRECISION"
_HIGHEST_PRECISION = f"{_PRECISION_VARIABLE}=highest"
_PRIMITIVES_WITH_PRECISION = frozenset(
    {"dot_general", "conv_general_dilated", "ragged_dot_general"}
)
_FAST_MATH_FLAG = re.compile(r"--xla_\w+_(?:fast_math|fast_min_max|ftz)")
_PYTORCH_FAILURE = re.compile(r"\btorch\b|Tensor-likes are not")
_VERDICT_ADVICE: dict[Verdict, str] = {
    "everywhere": "It fails on every backend that ran it, so check the test and the libraries "
    "that they share first.",
    "inconclusive": "No other backend ran these cases, so run them on one first.",
    "flaky": "Its result changes between attempts, so check for unseeded random numbers, "
    "uninitialized memory and state left by earlier tests.",
}
_SUBNORMAL_ADVICE = (
    "A backend may flush subnormals to zero. Keep the test's values in the normal range, or "
    "record a known failure."
)


def get_symptom_advice(
    diagnosis: Diagnosis, verdict: Verdict, explanation: str, doubt: str, example: Member
) -> str:
    """Return the next step for a cause that has no confirmed operation."""
    if diagnosis == "broken-environment":  # no verdict on the backend follows from it
        return _get_environment_advice(explanation, example.backend)
    sentences = [
        _get_doubt_advice(doubt) if doubt else _VERDICT_ADVICE.get(verdict, ""),
        _get_diagnosis_advice(diagnosis, verdict, explanation, example),
        _get_locating_advice(example),
    ]
    return " ".join(filter(None, sentences))


def get_trial_assignment(diagnosis: Diagnosis, example: Member) -> str:
    """Return the assignment of a variable that may make `example` pass, or an empty string."""
    is_already_set = example.backend.environment.variables.get(_PRECISION_VARIABLE) in (
        "highest",
        "float32",
    )
    # The locator would have found a matrix product that loses digits.
    if diagnosis != "reduced-precision" or example.result.was_searched or is_already_set:
        return ""
    return _HIGHEST_PRECISION if _may_use_jax(example) else ""


def _may_use_jax(example: Member) -> bool:
    """Return False if the environment, the producer or the traceback rules JAX out."""
    backend, result = example.backend, example.result
    if _lacks_jax(backend) or not backend.producer:
        return False
    return "jax" in result.text or not _PYTORCH_FAILURE.search(result.message + result.text)


def _lacks_jax(backend: BackendResults) -> bool:
    return bool(backend.environment.python) and not backend.environment.jax


def _get_doubt_advice(doubt: str) -> str:
    if doubt.startswith("it passes only with"):
        return "Run the backends with the same code, seed and pytest options before blaming one."
    return f"Before blaming a backend, note that {doubt}."


def _get_diagnosis_advice(
    diagnosis: Diagnosis, verdict: Verdict, explanation: str, example: Member
) -> str:
    """Return only what follows from the diagnosis; a pattern of wrong values implies nothing."""
    backend = example.backend
    ran_suite = backend.producer == "oddout" and not backend.command
    skip = " To keep it from running, run `oddout accept --cause ID --skip`." if ran_suite else ""
    match diagnosis:
        case "reduced-precision":
            return _get_precision_advice(example)
        case "rounding" if "subnormal" in explanation:
            return _SUBNORMAL_ADVICE
        case "rounding":
            return (
                "Check the tolerance against the operation's error bound: backends may sum in "
                "any order."
            )
        case "crash" if backend.producer == "oddout":
            return f"Read the last lines of {backend.name}'s log.txt.{skip}"
        case "crash":
            return "Read the last lines of the test's output, and run it alone under a debugger."
        case "hang":
            option = " (`--timeout`)" if ran_suite else ""
            return (
                f"Run the example alone with a longer timeout{option}, to tell slow from stuck."
                f"{skip}"
            )
        case "out-of-memory":
            fewer = "with `--workers 1`" if ran_suite else "one test at a time"
            return (
                f"Run {fewer}, and check that no other process holds the memory. If the example "
                "fails alone too, it needs smaller inputs or more memory."
            )
        case "unsupported" if verdict == "everywhere":
            return "Use an operation, dtype or setting that the backends support."
        case "unsupported":
            return (
                "The backend does not support this operation with these dtypes or settings. "
                "Avoid it there, or record a known failure until it does."
            )
    return ""


def _get_precision_advice(example: Member) -> str:
    if get_trial_assignment("reduced-precision", example):
        # A container gets none of the shell's variables.
        is_oddout = example.backend.producer == "oddout"
        rerun = "Rerun with --env" if is_oddout else "If the tests use JAX, rerun with"
        return (
            f"{rerun} {_HIGHEST_PRECISION}. If that passes, a matrix product loses the digits: "
            "request more precision for it, or raise the tolerance."
        )
    if example.result.was_searched and not _lacks_jax(example.backend):
        return ""
    return (
        "Check whether the backend computes in TF32 or 16 bits, as GPUs may for matrix products "
        "and convolutions. If so, turn that off, or raise the tolerance."
    )


def _get_environment_advice(explanation: str, backend: BackendResults) -> str:
    is_oddout = backend.producer == "oddout"
    installs_packages = is_oddout and backend.environment.runner != "host"
    if re.search(r"No module named '(jax|jaxlib)\.|cannot import name", explanation):
        remedy = "Ask for another in `requirements`" if installs_packages else "Install another"
        if is_oddout and re.search(r"'jax(lib)?[.']", explanation):
            remedy += "; `oddout bisect` finds the JAX release that changed it"
        return f"The installed release of that package lacks what is imported. {remedy}."
    if re.search(r"No module named '(?!jax_(cuda|rocm|plugins))", explanation):
        if not installs_packages:
            path_hint = " If it is the project's own, check `python-path`." if is_oddout else ""
            return f"Install that module's package into the Python that runs the tests.{path_hint}"
        return (
            "If the project needs this module, add its package to `requirements`, `extras` or "
            "`groups` in [tool.oddout]. If it is the project's own, check `python-path` and "
            "`build-project`."
        )
    if "no space left on device" in explanation.lower():
        return "Free disk space or shared memory where the tests run, and run them again."
    if "Unable to find executable" in explanation:
        return "Build that test program before running ctest."
    doctor = " `oddout doctor` checks the machine." if is_oddout else ""
    return f"Repair the libraries or the driver: these tests failed before they computed.{doctor}"


def _get_locating_advice(example: Member) -> str:
    """Say how to locate an operation, where the cause may be only a part of one fault."""
    result, backend = example.result, example.backend
    if result.was_searched or example.failure.spreads or not backend.producer:
        return ""
    # The locator takes no flaky test, crash, hang, fixture or failure to compile.
    if result.outcome != "failed" or result.kind or result.after:
        return ""
    if result.last_program.startswith("compiling") or example.failure.way in ("crash", "hang"):
        return ""
    if example.finding.not_known_because:  # get_known_failure_advice says it
        return ""
    grouping = "No operation was sought, so the failures are grouped by test function"
    if _lacks_jax(backend):
        return f"{grouping}: locating one needs JAX, which {backend.name} does not have."
    if not _may_use_jax(example):
        return ""
    if backend.producer == "oddout":
        return (
            f"{grouping}. If the test uses JAX, the command shown locates one, unless "
            "`locate-seconds` is 0."
        )
    return f"{grouping}. If the tests use JAX, `oddout run` locates one."


def get_operation_advice(operation: Located, verdict: Verdict, example: Member) -> str:
    """Return the next step for a cause whose `operation` is confirmed."""
    backend = example.backend
    is_imprecise = operation.severity in LESS_PRECISE
    if flag := _find_responsible_flag(operation, backend):
        return (
            f"{backend.name}'s own {flag} causes this. Remove it from XLA_FLAGS, or keep the code "
            "from relying on what it changes."
        )
    # A generated program has no code or tolerance that the user could change.
    if is_imprecise and not is_generated(example.finding.test):
        if operation.shared_by_cpu:
            return (
                "Compiling changes the rounding on the CPU too, which XLA may do. Rewrite the "
                "expression so that rounding cannot change its result this much."
            )
        if _PRIMITIVES_WITH_PRECISION.intersection(operation.primitives):
            return 'Pass precision="highest" to those calls, or raise the tests\' tolerance.'
        if not operation.permitted:
            return "Compute those calls in a wider dtype, or raise the tests' tolerance."
    if operation.permitted:
        return (
            f"{operation.permitted.rstrip('.')}. That is no bug of the backend's: change the code "
            "or the test so that it does not depend on it."
        )
    is_in_jax = (
        operation.shared_by_cpu or verdict == "everywhere" or backend.environment.platform == "cpu"
    )
    recipient = "JAX" if is_in_jax else "the GPU's vendor"
    attachment = "attach repro.py" if operation.has_script else "name the operation and operands"
    reason = "The CPU has this fault too. " if operation.shared_by_cpu else ""
    return f"{reason}File a bug with {recipient} and {attachment}."


def _find_responsible_flag(operation: Located, backend: BackendResults) -> str | None:
    """Return the backend's fast-math flag that the workaround turns off, if there is one.

    Such a flag asks XLA to depart from IEEE 754, so its effects are no bug to report.
    """
    variable, _, value = operation.workaround.partition("=")
    names = {flag.partition("=")[0] for flag in value.split() if _FAST_MATH_FLAG.match(flag)}
    flags = backend.environment.variables.get(variable, "").split()
    return next((flag for flag in flags if flag.partition("=")[0] in names), None)


def get_known_failure_advice(members: Sequence[Member], cause_id: str) -> str:
    """Return the next step if a known operation would cover `members` but for one condition."""
    reasons = {
        member.finding.not_known_because
        for member in members
        if member.result.outcome == "failed" and not member.result.kind  # or it is never located
    }
    sentences = []
    if "unconfirmed" in reasons:
        sentences.append(
            "A known operation covers a failure only once it is confirmed in that test. Run "
            "again, which reuses the stored confirmations, or raise `locate-seconds` in "
            "[tool.oddout]."
        )
    if "outside-bounds" in reasons:
        sentences.append(
            "These failures exceed what was accepted for this operation. If they are the same "
            f"bug, record them with `oddout accept --cause {cause_id}`."
        )
    return " ".join(sentences)

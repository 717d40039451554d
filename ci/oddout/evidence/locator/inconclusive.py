"""States what a search showed when it confirmed no operation."""

import os
import re
import resource

from oddout.evidence.locator.computation import JUDGE_OPTIONS
from oddout.evidence.locator.recording import Recorder
from oddout.evidence.locator.suspects import Search

_NO_OPERATION = "No operation was shown to be at fault"
# These change the programs that JAX traces, and the judge runs the same programs.
_TRACING_VARIABLES = (
    "JAX_DISABLE_JIT",
    "JAX_ENABLE_X64",
    "JAX_DEFAULT_PRNG_IMPL",
    "JAX_THREEFRY_PARTITIONABLE",
)
_FLAGS_WITHOUT_EFFECT_ON_JUDGE = ("xla_gpu", "xla_force_host", "xla_cpu_fast_math")


class ChildProcessCheck:
    """Detects child processes that ended since its creation, or that are still running."""

    def __init__(self) -> None:
        self._usage = resource.getrusage(resource.RUSAGE_CHILDREN)

    def has_seen_child(self) -> bool:
        try:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return resource.getrusage(resource.RUSAGE_CHILDREN) != self._usage
        return True


def find_disagreement(recorder: Recorder, search: Search) -> str | None:
    """Return why the recorded calls are not all shown to agree with the CPU's, if they are not."""
    unjudged_count = search.unjudged + recorder.left_out
    if recorder.overwrote:
        return f"the program {recorder.overwrote} overwrote one of its inputs"
    if recorder.refused:
        return f"JAX could not compile {recorder.refused}"
    if search.differing:
        return "some of the test's calls of JAX differ from the CPU's"
    if search.differing_from_uncompiled:
        return (
            "some of the test's calls of JAX give other results when they are run "
            "operation by operation, on the CPU too"
        )
    if unjudged_count:
        return f"{unjudged_count} of the test's calls of JAX could not be judged"
    if any(call.outputs is None for call in recorder.calls):
        return "one of the test's programs raised an error"
    if search.judged < recorder.total:
        return f"only {search.judged} of the test's {recorder.total} calls of JAX were judged"
    return None


def describe_search(
    recorder: Recorder,
    search: Search,
    *,
    timed_out: bool,
    has_child: bool,
    previous_calls_agree: bool,
) -> str:
    """Return one sentence on a search that confirmed no operation."""
    if timed_out:
        return f"{_NO_OPERATION} before the time for that ran out."
    disagreement = find_disagreement(recorder, search)
    if disagreement is not None:
        return f"{_NO_OPERATION}, but {disagreement}."
    if recorder.total:
        agreement = (
            f"the test's {recorder.total} calls of JAX give exactly the CPU's results, "
            "compiled and operation by operation"
        )
        shared_setting = _find_setting_shared_by_judge()
    else:
        agreement, shared_setting = "the test makes no call of JAX", None
    if has_child:
        return (
            f"{_NO_OPERATION}: {agreement}, but it or JAX starts a process, which was not watched."
        )
    if shared_setting is not None:
        return f"{_NO_OPERATION}: {agreement}, but the CPU was also under {shared_setting}."
    if not previous_calls_agree:
        return f"{_NO_OPERATION}: {agreement}, but it may use results from before it began."
    return f"Any difference from the CPU is outside JAX's computations: {agreement}."


def _find_setting_shared_by_judge() -> str | None:
    """The judge runs in this process, so it is under each setting that it does not override."""
    for flag in re.findall(r"--(xla_\w+)", os.environ.get("XLA_FLAGS", "")):
        if flag not in JUDGE_OPTIONS and not flag.startswith(_FLAGS_WITHOUT_EFFECT_ON_JUDGE):
            return f"--{flag}"
    return next((name for name in _TRACING_VARIABLES if name in os.environ), None)

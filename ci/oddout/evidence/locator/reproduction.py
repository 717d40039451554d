"""Writes an operation's bundle, with a script that has been run, and finds a workaround."""

import contextlib
import dataclasses
import logging
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from oddout.evidence import program
from oddout.evidence.arrays import Array, save_arrays
from oddout.evidence.diagnosis import diagnose
from oddout.evidence.difference import Difference
from oddout.evidence.locator.computation import Computation, judge_options
from oddout.evidence.locator.derivatives import WrongDerivative
from oddout.evidence.locator.grading import Level, grade_of
from oddout.evidence.locator.interpreter import Side, is_refused_by_cpu
from oddout.evidence.locator.script import VARIABLES, Check, check_for, script_text
from oddout.evidence.locator.shrinking import Shrinker
from oddout.evidence.locator.spelling import UnspeakableError
from oddout.evidence.locator.suspects import Suspect
from oddout.evidence.locator.workarounds import PRECISION, as_flag, with_workaround, workarounds
from oddout.formats import bundle
from oddout.formats.operations import Operation
from oddout.testing.permitted import PermittedDifference

_SCRIPT_SECONDS = 120
_log = logging.getLogger(__name__)


@np.errstate(all="ignore")
def with_evidence(suspect: Suspect | WrongDerivative, root: Path, test: str) -> Operation:
    """The operation with its bundle in `root`. Of one fault's tests, the first writes it."""
    operation = suspect.operation
    # A permitted difference has the same id as a loss of precision in that primitive.
    suffix = "-permitted" if operation.permitted else ""
    folder = root / f"operation-{operation.id}{suffix}"
    operation = dataclasses.replace(operation, evidence=f"{root.name}/{folder.name}")
    if folder.exists():
        return operation
    root.mkdir(parents=True, exist_ok=True)
    limit = workaround = ""
    with TemporaryDirectory(prefix=".draft-", dir=root) as scratch:
        draft = Path(scratch, folder.name)
        draft.mkdir()
        if isinstance(suspect, WrongDerivative):
            _write(draft, suspect.forward, suspect.check, [], operation.title, test)
        else:
            limit, workaround = _shrink_and_write(draft, suspect, test)
        with contextlib.suppress(OSError):  # another worker was quicker
            draft.rename(folder)
    return dataclasses.replace(operation, limit=limit, workaround=workaround)


def _shrink_and_write(folder: Path, suspect: Suspect, test: str) -> tuple[str, str]:
    """Returns the size below which it is right, and the workaround."""
    shrinker = Shrinker(suspect.computation, suspect.grade)
    shrinker.shrink()
    smallest = shrinker.computation
    if suspect.grade.permitted:  # no compiler option is expected to remove the difference
        cure = PRECISION if suspect.grade.permitted == PermittedDifference.TF32.value else ""
    else:
        cure = next(workarounds([smallest, suspect.computation], suspect.grade.level), "")
    verdict = grade_of(smallest)
    found = smallest.run(Side.JUDGE if verdict.level == Level.ERROR else Side.DEVICE)
    operation = Suspect(smallest, verdict).operation
    check = check_for(smallest, found, verdict)._replace(is_shared_by_cpu=operation.shared_by_cpu)
    title = operation.title
    return shrinker.limit, _write(folder, smallest, check, found, title, test, cure)


def _write(
    folder: Path,
    computation: Computation,
    check: Check,
    found: list[Array],
    title: str,
    test: str,
    workaround: str = "",
) -> str:
    """Returns the workaround, if the script has passed under it."""
    arrays = _arrays(computation, check, found)
    notes = []
    if sum(array.nbytes for array in arrays.values()) > bundle.MAX_ARRAY_BYTES:
        arrays = {}
        notes.append(
            f"The arrays were left out: a bundle holds {bundle.MAX_ARRAY_BYTES >> 20} MiB."
        )
    save_arrays(folder, arrays)
    _write_programs(folder, computation)
    try:
        (folder / bundle.SCRIPT).write_text(
            script_text(computation, check, title), encoding="utf-8"
        )
        workaround = _verify(folder / bundle.SCRIPT, workaround, computation, check)
    except UnspeakableError as why:
        (folder / bundle.SCRIPT).unlink(missing_ok=True)
        notes.append(f"There is no {bundle.SCRIPT}: {why}.")
        workaround = ""
    difference = Difference(check.actual, check.expected, check.rtol, check.atol)
    diagnosis = (
        diagnose(difference)[0] if difference.wrong else "error" if check.raises else "rounding"
    )
    record = bundle.Record(
        test=test,
        diagnosis=diagnosis,
        detail=title,
        backend=os.environ.get("ODDOUT_BACKEND", ""),
        shape=list(difference.shape),
        dtype=check.actual.dtype.name,
        wrong=difference.wrong,
        error_map=difference.error_map(),
        worst=[" | ".join(difference.row(at)) for at in difference.worst(5)],
        dtypes={name: array.dtype.name for name, array in arrays.items()},
        inputs=len(computation.inputs) if arrays and not check.gradient else -1,
        output_index=-1 if check.invariant else check.output,
        mode="jit",
        environment=program.environment(),
        notes=notes,
    )
    record.write(folder)
    return workaround


def _arrays(computation: Computation, check: Check, found: list[Array]) -> dict[str, Array]:
    arrays = {
        name: np.asarray(getattr(check, name)) for name in ("actual", "expected", "rtol", "atol")
    }
    arrays |= {f"input{at}": array for at, array in enumerate(computation.arrays)}
    arrays |= {"cotangent": check.gradient[1]} if check.gradient else {}
    return arrays | {f"output{at}": array for at, array in enumerate(found) if check.invariant}


def _write_programs(folder: Path, computation: Computation) -> None:
    """The device's program, and the same for the CPU where that is another."""

    own = computation.lower_to_text()
    portable_side = Side.JUDGE if _is_refused_by_cpu(computation) else Side.DEVICE
    portable = computation.lower_to_text(portable_side, ("cpu",))
    (folder / bundle.PROGRAM).write_text(own, encoding="utf-8")
    if portable != own:
        (folder / bundle.PORTABLE_PROGRAM).write_text(portable, encoding="utf-8")


def _is_refused_by_cpu(computation: Computation) -> bool:
    return any(is_refused_by_cpu(step.params.get("precision")) for step in computation.steps)


def _verify(script: Path, workaround: str, computation: Computation, check: Check) -> str:
    """Raises unless it fails here and passes on the judge. Returns the workaround if that works.

    The CPU is not asked where it is no judge: against NumPy, of a gradient, and of a dot algorithm
    that it refuses. Where its compiler shares the fault, it runs the script without jit.
    """
    environments = {"here": dict(os.environ)}
    if not (computation.settings.by_numpy or check.gradient or _is_refused_by_cpu(computation)):
        flags = " ".join(as_flag(*option) for option in judge_options().items())
        others = {name: value for name, value in os.environ.items() if name not in VARIABLES}
        environments["judge"] = others | {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": flags}
        if check.is_shared_by_cpu:
            environments["judge"]["JAX_DISABLE_JIT"] = "1"
    if workaround:
        environments["cured"] = with_workaround(workaround)
    command = [sys.executable, "-P", str(script)]
    started = {
        name: subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        for name, env in environments.items()
    }
    outcomes = {name: _outcome(process) for name, process in started.items()}
    if outcomes["here"] != ("raises in XLA" if check.raises else "fails"):
        raise UnspeakableError(f"by itself it {outcomes['here']} on the backend")
    if outcomes.get("judge", "passes") != "passes":
        raise UnspeakableError(f"by itself it {outcomes['judge']} on the CPU")
    return workaround if outcomes.get("cured") == "passes" else ""


def _outcome(process: "subprocess.Popen[bytes]") -> str:
    with process:
        try:
            _, errors = process.communicate(timeout=_SCRIPT_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            return "hangs"
    if process.returncode and b"AssertionError" not in errors:
        _log.debug("the script raised: %s", errors.decode(errors="replace"))
        return "raises in XLA" if b"JaxRuntimeError" in errors else "raises"
    return "fails" if process.returncode else "passes"

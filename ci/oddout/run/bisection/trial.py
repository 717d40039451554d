"""What to bisect, and one trial of it in one environment."""

from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from oddout.analysis.analyse import analyse
from oddout.analysis.model import FAILING, Triage
from oddout.core.errors import CannotRunError, UsageError
from oddout.core.text import shorten
from oddout.formats.folder import run_folders
from oddout.formats.journal import Kind
from oddout.run.config import Backend, Config
from oddout.run.matrix.causes import find_cause
from oddout.run.matrix.flow import MatrixRun
from oddout.run.matrix.request import Request
from oddout.run.matrix.run_files import remove_run
from oddout.run.progress import Display


@dataclass(frozen=True)
class Target:
    """A test or a file, and which of its failures count."""

    test: str  # a node id
    after: tuple[str, ...] = ()  # tests that must run before it
    backend: str = ""
    runner: str = ""
    diagnosis: str = ""  # of a cause; a failure of another kind is then not this one
    only_import: bool = False  # the cause is that this file cannot be imported

    @property
    def import_counts(self) -> bool:
        """Whether failing to import is a failure. Of one test, it leaves the outcome unknown."""
        return "::" not in self.test


def find_target(name: str, config: Config, results: Path) -> Target:
    if (config.root / name.partition("::")[0]).exists():
        return Target(name)
    try:
        cause = find_cause(name, [results])
    except UsageError as error:
        raise UsageError(
            f"{name!r} is not a test. {error.cause}",
            "Give a node id from the root, like suite/test_x.py::test_y, or the id of a cause.",
        ) from None
    *after, test = cause.sequences[0]
    # A loss of precision is told from the operation, which a trial may not locate.
    diagnosis = "" if cause.less_precise else cause.diagnosis
    return Target(test, tuple(after), cause.backends[0], cause.runner, diagnosis, "::" not in test)


def trial(
    request: Request, backend: Backend, target: Target, display: Display
) -> tuple[bool | None, str]:
    """Whether the test fails, or None if that cannot be told, and the same in words."""
    config = msgspec.structs.replace(
        request.config, backends={backend.name: backend}, reference="", locate_seconds=0
    )
    own = replace(
        request,
        config=config,
        out=request.out / backend.name,
        backends=[backend.name],
        pytest_args=[*request.pytest_args, *target.after, target.test],
        workers=1 if target.after else None,
    )
    for earlier in run_folders(own.out):  # of another bisection, whose test would be kept
        remove_run(earlier)
    matrix = MatrixRun(own, display)
    try:
        matrix.run()
    except UsageError as error:  # as when a conftest cannot be imported with this JAX
        return None, f"stepped over: {shorten(error.cause, 160)}"
    if matrix.cancellation.requested.is_set():
        raise CannotRunError(
            "The bisection was cancelled.", "Run it again: what was built is kept."
        )
    return _outcome(analyse([str(own.out)]), target)


def _outcome(triage: Triage, target: Target) -> tuple[bool | None, str]:
    (results,) = triage.backends
    if results.problems:
        said = shorten(results.problems[0].splitlines()[0], 160)
        if target.import_counts and not target.only_import and "while loading conftest" in said:
            return True, "cannot be imported: its conftest fails"
        return None, f"stepped over: {said}"
    own = {test: result for test, result in results.results.items() if test not in target.after}
    broken = [test for test, result in own.items() if result.kind == Kind.COLLECTION]
    if broken and not target.import_counts:
        return None, f"stepped over: cannot be imported. To bisect that, name only {broken[0]}"
    if target.only_import and not broken and own.keys() - {target.test}:
        return False, "is imported"
    if not any(result.outcome in ("passed", *FAILING) for result in own.values()):
        return None, "stepped over: the test is skipped"
    causes = [cause for cause in triage.causes if not own.keys().isdisjoint(cause.tests)]
    diagnoses = sorted({cause.diagnosis for cause in causes})
    if diagnoses and target.diagnosis and target.diagnosis not in diagnoses:
        return None, f"stepped over: fails in another way ({', '.join(diagnoses)})"
    if broken:
        why = next(cause.explanation for cause in causes if broken[0] in cause.tests)
        return True, f"cannot be imported ({shorten(why, 160)})"
    return (True, f"fails ({', '.join(diagnoses)})") if diagnoses else (False, "passes")

"""Finds the bundle that a path, its name, a cause's id or a test's name stands for.

Results may lie at any depth, as they do in downloaded artifacts.
"""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from oddout.analysis.analyse import analyse
from oddout.core.errors import UsageError
from oddout.core.test_ids import dotted
from oddout.formats.bundle import RECORD, Record, read_record
from oddout.formats.folder import EVIDENCE, RUN_RECORD, RunRecord, run_folders
from oddout.publish.reports.destination import JSON
from oddout.publish.reports.triage_json import read_cause


def locate(target: str, results: Path, backend: str | None = None) -> Path:
    path = Path(target)
    if os.path.exists(path):  # noqa: PTH110 - Path.exists raises on a long test name
        folder = path if path.is_dir() else path.parent
        if (folder / RECORD).exists():
            return folder
        raise UsageError(
            f"{target} is not a bundle: there is no {RECORD}.",
            "Give a folder in <backend>/evidence/, or a cause's id and then the results folder.",
        )
    if not results.is_dir():
        raise UsageError(
            f"There is no bundle '{target}', and no results folder '{results}' to look in.",
            "Name the results folder too: oddout replay CAUSE RESULTS",
        )
    bundles = _bundles(results, backend)
    if same_name := [folder for folder in bundles if folder.name == target]:
        return min(same_name, key=_age)
    return _of_cause(target, results, bundles, backend) or _of_test(target, results, bundles)


def _bundles(results: Path, backend: str | None) -> dict[Path, Record]:
    bundles = {}
    for path in sorted(results.rglob(f"{EVIDENCE}/*/{RECORD}")):
        parts = path.relative_to(results).parts[:-3]
        with suppress(UsageError):  # one damaged bundle must not hide the others
            record = read_record(path.parent)
            is_hidden = any(part.startswith(".") for part in parts)  # as bisections are
            if backend in (None, record.backend, *parts) and not is_hidden:
                bundles[path.parent] = record
    return bundles


def _of_cause(
    target: str, results: Path, bundles: dict[Path, Record], backend: str | None
) -> Path | None:
    found = next(_causes(target, results), None) if re.fullmatch("[0-9a-f]{8}", target) else None
    if found is None:
        return None
    evidence, example = found
    if not evidence:
        raise UsageError(
            f"Cause {target} has no evidence: only a failed comparison leaves some.",
            "report.html has its message and the command that reruns it.",
        )
    # It need not be among `bundles`: a report that was written elsewhere points out of its folder.
    if backend in (None, *evidence.parts[-4:-2]) and (evidence / RECORD).exists():
        return evidence
    # Where another backend was asked for, its bundle of the same operation or test will do.
    alike = [folder for folder in bundles if folder.name == evidence.name]
    same = [folder for folder in alike if folder.resolve() == evidence.resolve()]
    return next(iter(same or alike), None) or _of_test(example, results, bundles)


def _causes(target: str, results: Path) -> Iterator[tuple[Path | None, str]]:
    """The evidence and the example of that cause, in each triage here or else in a new one."""
    reports = sorted(results.rglob(JSON), key=lambda path: (len(path.parts), path))
    for report in reports:
        if cause := read_cause(report.parent, target):
            yield report.parent / cause.evidence if cause.evidence else None, cause.example
    if results / JSON not in reports and run_folders(results):
        causes = analyse([str(results)]).causes
        yield from ((each.evidence, each.example) for each in causes if each.id == target)


def _of_test(target: str, results: Path, bundles: dict[Path, Record]) -> Path:
    wanted = dotted(target)
    names = {folder: dotted(record.test) for folder, record in bundles.items()}
    matches = [folder for folder, name in names.items() if f".{name}".endswith(f".{wanted}")]
    matches = matches or [folder for folder, name in names.items() if wanted in name]
    if not matches:
        raise UsageError(
            f"'{target}' is no cause in {results}, and no test among its {len(bundles)} bundles.",
            "Only a test's smallest failing cases are kept: try its name without the [parameters].",
        )
    functions = sorted({bundles[folder].test.partition("[")[0] for folder in matches})
    if len(functions) > 1:
        listed = "".join(f"\n  {function}" for function in functions[:10])
        raise UsageError(f"'{target}' matches {len(functions)} tests:{listed}", "Name one of them.")
    return min(matches, key=lambda folder: (_age(folder), math.prod(bundles[folder].shape)))


def _age(bundle: Path) -> tuple[bool, int, int]:
    """A test that was run again has a bundle in each run, and in each attempt of a CI job."""
    attempt = -max(map(int, re.findall(r"/attempt-([0-9]{1,4})/", bundle.as_posix())), default=0)
    try:
        run = RunRecord.read(bundle.parents[1] / RUN_RECORD)
    except (OSError, UsageError):
        return False, attempt, 0
    return run.outdated, attempt, -run.sequence

"""Gathers one backend's files and run folders into its results."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import msgspec

from oddout.analysis.environment import BackendEnvironment
from oddout.analysis.fairness import telling_options
from oddout.analysis.junit.elements import fold
from oddout.analysis.junit.files import JUnitFile, Suite, read_file
from oddout.analysis.junit.latest import StoredRun, groups_of_shards, keep_latest, stale_problem
from oddout.analysis.junit.shards import find_missing_file_shards, missing_shards, shard_problems
from oddout.analysis.model import BackendResults, Result
from oddout.core.errors import UsageError
from oddout.core.secret_variables import without_secret_values
from oddout.core.text import printable
from oddout.formats import folder
from oddout.formats.folder import Environment, RunRecord
from oddout.formats.junit import junit_from_journal

_log = logging.getLogger(__name__)
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\dT[0-9:.+Z-]+")
_RECORDED_BY_HOST = ("platform", "runner", "runner_note", "source", "image", "host")
_RECORDED_BY_HARNESS = ("device", "platform_version", "python", "seeds", "turned_off")


@dataclass
class BackendInputs:
    """The files and run folders that were found for one backend."""

    name: str
    files: list[JUnitFile] = field(default_factory=list)
    runs: list[tuple[Path, RunRecord]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    outdated: list[tuple[Path, RunRecord]] = field(default_factory=list)


def gather(inputs: BackendInputs, warnings: list[str]) -> BackendResults:
    problems = [*inputs.problems, *(problem for file in inputs.files for problem in file.problems)]
    suites = [suite for file in inputs.files for suite in file.suites]
    runs = [_read_run(*run) for run in sorted(inputs.runs, key=lambda run: run[0])]
    keep_latest(runs)
    full_runs = [run for run in runs if not run.record.check_of]
    for run in runs:
        suites += run.suites
        if run.record.check_of:
            warnings += [
                f"The failures of {run.record.check_of} were not all tried on {inputs.name}: {why}"
                for why in run.problems
            ]
        else:
            problems += run.problems

    partial = bool(runs) and not (full_runs or inputs.files or inputs.problems)
    results = results_of(suites)
    groups = groups_of_shards(full_runs)
    problems += [problem for group in groups for problem in shard_problems(group)]
    if not (problems or partial) and all(r.outcome == "skipped" for r in results.values()):
        paths = [*(file.path for file in inputs.files), *(run.path for run in runs)]
        where = ", ".join(sorted(map(str, paths))[:3])
        problems.append(f"No test ran: all in {where} were skipped. Read the reasons there.")
    places = [{run.place for run in group} for group in groups]
    missing = missing_shards(places[0])
    if not places[0]:
        problems += find_missing_file_shards(file.path for file in inputs.files)
    problems += [*map(missing_shards, places[1:]), stale_problem(full_runs, inputs.outdated)]
    # Not a later run of some tests: the history would count the others as having run again.
    starts: Sequence[RunRecord | Suite] = [run.record for run in groups[0] or runs] or suites
    by_pytest = any(file.by_pytest for file in inputs.files)
    return BackendResults(
        inputs.name,
        results,
        tuple(sorted({*map(printable, problems), missing} - {""})),
        _environment(full_runs or runs),
        partial,
        max(filter(_ISO_TIME.fullmatch, (each.started for each in starts)), default=""),
        "oddout" if runs else "pytest" if by_pytest else "",
        tuple(map(printable, _arguments([run.record for run in full_runs]))),
        missing,
        tuple(sorted({pair for suite in suites for pair in suite.properties})),
        tuple(sorted({pair for suite in suites for pair in suite.output})),
        tuple(map(printable, runs[-1].record.command if runs else ())),
        tuple(map(printable, runs[-1].record.one_off if runs else ())),
        runner_option=printable(runs[-1].record.runner_option) if runs else "",
    )


def results_of(suites: Iterable[Suite]) -> dict[str, Result]:
    cases = list(chain.from_iterable(suite.cases for suite in suites))
    results = dict(cases)
    if len(results) < len(cases):
        repeated: dict[str, list[Result]] = {}
        for test, result in cases:
            if (last := results[test]) is not result:
                repeated.setdefault(test, [last]).append(result)
        results.update((test, fold(test, attempts)) for test, attempts in repeated.items())
    return results


def _read_run(path: Path, record: RunRecord) -> StoredRun:
    run = StoredRun.read(path, record)
    junit, journal = path / folder.JUNIT, path / folder.JOURNAL
    file = read_file(junit)
    cases = sum(len(suite.cases) for suite in file.suites)
    if journal.is_file() and (file.problems or cases < len(run.tests)):
        from_journal = read_file(junit, junit_from_journal(journal))
        if sum(len(suite.cases) for suite in from_journal.suites) >= cases:
            file = from_journal
    _log.debug("read %s: %d results in its journal, %d in junit.xml", path, len(run.tests), cases)
    run.suites = file.suites
    run.tests |= {test for suite in file.suites for test, _ in suite.cases}
    # A run that says why it failed need not add that its file is missing or empty.
    run.problems = run.problems or file.problems
    return run


def _arguments(records: list[RunRecord]) -> list[str]:
    """Those of a whole run, and of any run with options that can change a test's outcome."""
    whole = next((record.pytest_args for record in records if not record.selection), None)
    given = [record.pytest_args for record in records]
    if whole is not None:
        given = [
            whole,
            *(each for each in given if telling_options(each) != telling_options(whole)),
        ]
    distinct = dict.fromkeys(map(tuple, given))
    return list(chain.from_iterable(distinct))


def _environment(runs: list[StoredRun]) -> BackendEnvironment:
    facts: list[tuple[str, str]] = []
    packages: list[tuple[str, str]] = []
    variables: list[tuple[str, str]] = []
    gpus = [gpu for run in runs for gpu in run.record.gpus]
    for run in runs:
        record = run.record
        try:
            found = Environment.read(run.path / folder.ENVIRONMENT)
            found = msgspec.convert(vars(found), Environment)
        except (OSError, UsageError, msgspec.ValidationError):  # absent if the run never started
            found = Environment()
        facts += [(name, getattr(record, name)) for name in _RECORDED_BY_HOST]
        facts += [(name, getattr(found, name)) for name in _RECORDED_BY_HARNESS]
        facts.append(("overridden", "; ".join(found.overridden)))
        facts.append(("commit", record.commit and record.commit + "+changes" * record.dirty))
        packages += found.packages.items()
        variables += without_secret_values(record.env | found.flags).items()  # of older runs too
    facts += [("driver", gpu.get("driver", "")) for gpu in gpus]
    architectures = {printable(str(gpu.get("architecture") or "")) for gpu in gpus}
    return BackendEnvironment(
        **_joined(facts),
        architectures=tuple(sorted(architectures - {""})),
        packages=_joined(packages),
        variables=_joined(variables),
    )


def _joined(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    values: dict[str, set[str]] = {}
    for name, value in pairs:
        if value:
            values.setdefault(printable(name), set()).add(printable(str(value)))
    return {name: ", ".join(sorted(seen)) for name, seen in values.items()}

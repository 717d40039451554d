"""The whole of triage, step by step. What the steps need from files is read here."""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from msgspec.structs import replace

from oddout.analysis.junit.sources import Sources
from oddout.analysis.model import Triage
from oddout.analysis.triage.alignment import align
from oddout.analysis.triage.causes import find_causes
from oddout.analysis.triage.fixtures import with_fixtures_apart
from oddout.analysis.triage.matrix import ResultMatrix
from oddout.analysis.triage.operations import with_joined
from oddout.analysis.triage.parts import by_parts
from oddout.analysis.triage.rerun import NOX
from oddout.analysis.triage.verdicts import failures, skip_gaps
from oddout.analysis.triage.warnings import remarks, unfairness
from oddout.core.text import printable
from oddout.formats.bundle import read_script
from oddout.formats.triage import Fixed


def analyse(
    sources: Sequence[str], *, known: Path | None = None, expect: Sequence[str] = ()
) -> Triage:
    """Triage `DIR` and `NAME=PATH` sources. A `known` file that does not exist lists nothing."""
    with collector_paused():
        return judge(*side_by_side(Sources(sources, expect)), known)


def side_by_side(sources: Sources) -> tuple[ResultMatrix, list[str]]:
    """The results as every output has them, and the warnings so far."""
    warnings = list(sources.warnings)
    backends = [*map(with_fixtures_apart, align(sources.backends, warnings))]
    return ResultMatrix(with_joined(backends)), warnings


def judge(matrix: ResultMatrix, warnings: list[str], known: Path | None) -> Triage:
    warnings = [*warnings, *chain.from_iterable(map(remarks, matrix.backends.values()))]
    failing, gaps = list(failures(matrix)), list(skip_gaps(matrix))
    fixed: list[Fixed] = []
    if known and known.exists():
        from oddout.analysis.known.file import read_entries
        from oddout.analysis.known.matching import KnownFailures

        listed = KnownFailures(read_entries(known), matrix.backends)
        failing, gaps = [*map(listed.mark, failing)], [*map(listed.mark_skip, gaps)]
        fixed += listed.fixed()
        warnings += listed.list_warnings()
    run = NOX if os.environ.get("ODDOUT_VIA_NOX") else "oddout run"
    causes, failing = find_causes(by_parts(failing, matrix), matrix, run)
    return Triage(
        tuple(matrix.backends.values()),
        (*failing, *gaps),
        tuple(replace(c, script=read_script(c.evidence)) if c.evidence else c for c in causes),
        (*unfairness(matrix), *sorted(set(map(printable, warnings)))),
        tuple(fixed),
        matrix.numbered,
    )


@contextmanager
def collector_paused() -> Iterator[None]:
    """Triage makes millions of objects and no cycles, so collecting would only take time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()

"""Triages results, writes the four outputs, and prints the summary."""

import functools
import logging
import os
import shlex
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from oddout.analysis.analyse import collector_paused, judge, side_by_side
from oddout.analysis.forking import MANY_FINDINGS, Writer, forked_map, written_ahead
from oddout.analysis.history.origin import read_origin
from oddout.analysis.history.store import load_history
from oddout.analysis.history.trends import with_history
from oddout.analysis.junit.merged import write_merged
from oddout.analysis.junit.sources import Sources
from oddout.analysis.model import Triage
from oddout.analysis.triage.verdicts import exit_code
from oddout.core.errors import DISK_FULL, CannotRunError, ExitCode, UsageError
from oddout.core.files import replacing
from oddout.core.test_ids import listed
from oddout.publish.reports import destination
from oddout.publish.reports.html import write_html
from oddout.publish.reports.markdown import render_markdown
from oddout.publish.reports.terminal import echo, print_summary
from oddout.publish.reports.triage_json import render_json
from oddout.publish.reports.wording import counted

_log = logging.getLogger(__name__)


@collector_paused()
def publish(
    sources: Sequence[str],
    out: Path,
    *,
    known: Path | None = None,
    expect: Sequence[str] = (),
    asked: Collection[str] | None = None,
    history: Path | None = None,
    one_shard: bool = False,
    own_runs: Collection[Path] = (),
) -> ExitCode:
    """`expect` names backends that are incomplete if absent.

    With `own_runs`, those run folders alone decide the exit code. See `exit_code` for the rest.
    """
    destination.check_destination(out)
    read = Sources(sources, [*expect, *(asked or ())])
    merged = out / destination.JUNIT
    triaged_again = merged.exists() and any(f.exists() and merged.samefile(f) for f in read.files)
    if triaged_again and len(read.files) > 1:
        raise UsageError(f"{merged} is an input.", "Choose another folder with --out.")
    matrix, warnings = side_by_side(read)
    backends = [*matrix.backends.values()]
    is_large = sum(len(backend.failures) for backend in backends) >= MANY_FINDINGS
    merge = functools.partial(write_merged, backends)
    with written_ahead(merge, is_large=is_large and not triaged_again) as write_junit:
        triage = judge(matrix, warnings, known)
        if history:
            triage = with_history(triage, load_history(history), read_origin(os.environ), history)
        unwritten = _write_outputs(triage, out, None if triaged_again else write_junit)
    print_summary(triage, None if unwritten else out / destination.HTML)
    own = read.only(own_runs) if own_runs else read
    code = exit_code(triage if own is read else judge(*side_by_side(own), known), asked, one_shard)
    if asked and code != exit_code(triage, None, one_shard):
        tests = counted(len({test for backend in own.backends for test in backend.results}), "test")
        what = listed(sorted(asked)) if own is read else f"the {tests} that it ran"
        echo(f"That includes earlier runs. This one is judged by {what} alone.")
    if unwritten:
        raise CannotRunError(
            f"The disk of {out} is full, so {listed(unwritten)} could not be written.",
            f"The results are kept. Make room, then: oddout triage {shlex.quote(str(out))}",
        )
    return code


def _write_outputs(triage: Triage, out: Path, merge: Writer | None) -> list[str]:
    """The names of those that there was no room for."""

    def write_junit(path: Path) -> None:
        assert merge
        with path.open("wb") as stream:
            merge(stream)

    writers: dict[str, Callable[[Path], object]] = {
        **({destination.JUNIT: write_junit} if merge else {}),
        destination.JSON: lambda path: path.write_bytes(render_json(triage, out)),
        destination.MARKDOWN: lambda path: path.write_text(
            f"{destination.MARKDOWN_MARK}\n{render_markdown(triage)}", encoding="utf-8"
        ),
        destination.HTML: lambda path: write_html(triage, path),
    }

    def has_room(name: str) -> bool:
        _log.debug("writing %s", out / name)
        try:
            with replacing(out / name) as draft:
                writers[name](draft)
        except OSError as error:
            if error.errno not in DISK_FULL:
                raise
            (out / name).unlink(missing_ok=True)  # an earlier run's would pass for this one's
            return False
        return True

    # This process takes the first, as it must: only it can wait for the child that merges.
    written = forked_map(has_room, [*writers], is_large=len(triage.findings) >= MANY_FINDINGS)
    return [name for name, is_written in zip(writers, written, strict=True) if not is_written]

"""What earlier runs of this suite and backend showed. It affects only scheduling and retries."""

import contextlib
import functools
import json
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from oddout.core.digest import digest, file_digest
from oddout.core.errors import UsageError
from oddout.core.files import write_atomically
from oddout.core.patterns import Patterns
from oddout.formats.durations import read_durations, write_durations
from oddout.formats.job import Job
from oddout.formats.journal import Attempt, Retry
from oddout.harness import variables

_DURATIONS, _OUTCOMES = "durations.json", "last-run.json"


class LastRun:
    """Each test's time, which tests failed, which did alone too, and what each test file held.

    A scope's first run starts from the main branch's, and so finds the files that it has changed.
    """

    def __init__(self, job: Job, scratch: Path) -> None:
        self._known = Patterns(job.known)
        self._folder = variables.suite_folder(job, scratch)
        main = variables.in_main_cache(job, self._folder)
        source = main if main and not (self._folder / _OUTCOMES).exists() else self._folder
        self.seconds: dict[str, float] = {}
        self._failed: set[str] = set()
        self._files: dict[str, str] = {}
        self._repeated: dict[str, str] = {}  # how each test failed when a retry confirmed it
        self.set_up_by: dict[str, list[str]] = {}  # the tests whose leaked state made each fail
        with contextlib.suppress(UsageError, OSError):
            self.seconds = read_durations(source / _DURATIONS)
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            stored = json.loads((source / _OUTCOMES).read_bytes())
            self._failed, self._files = set(stored["failed"]), dict(stored["files"])
            self._repeated = dict(stored["repeated"])
            self.set_up_by = dict(stored["set_up_by"])

    def likely_to_fail(self, tests: Iterable[str]) -> list[set[str]]:
        """Those that failed, then those of the files that are new or have changed."""
        changed = {test for test in tests if self._files.get(_file(test)) != _content(_file(test))}
        return [self._failed, changed]

    def has_repeated(self, failure: Attempt) -> bool:
        """Whether an earlier run saw this test fail in the same words, and again alone."""
        return self._repeated.get(failure.nodeid) == _way(failure)

    def note_retries(self, results: Collection[Attempt]) -> None:
        """Store which failures repeated alone, and which were caused by earlier tests."""
        previous = dict(self._repeated), dict(self.set_up_by)
        nodeids = {result.nodeid for result in results}
        for result in results:
            culprits = self.set_up_by.get(result.nodeid, [])
            if result.set_up_by:
                self.set_up_by[result.nodeid] = result.set_up_by
            elif culprits and result.outcome == "passed" and nodeids.issuperset(culprits):
                del self.set_up_by[result.nodeid]
            # Triage needs the retry of a crash, and of a fixture's failure, in every run.
            if result.retry == Retry.REPRODUCED and result.phase == "call" and not result.kind:
                self._repeated[result.nodeid] = _way(result)
            elif result.nodeid in self._repeated and (
                result.retry == Retry.PASSED or not self.has_repeated(result)
            ):
                del self._repeated[result.nodeid]
        if (self._repeated, self.set_up_by) != previous:
            self._save_outcomes()

    def update(self, results: Sequence[Attempt]) -> None:
        ran = [result for result in results if result.worker]
        self.seconds |= {result.nodeid: result.seconds for result in ran}
        self._files |= {_file(result.nodeid): _content(_file(result.nodeid)) for result in ran}
        failed = (result.nodeid for result in ran if result.failed)
        new = {test for test in failed if test not in self._known}
        self._failed = self._failed - {result.nodeid for result in ran} | new
        with contextlib.suppress(OSError):
            write_durations(self._folder / _DURATIONS, self.seconds)
        self._save_outcomes()

    def _save_outcomes(self) -> None:
        stored = {
            "failed": sorted(self._failed),
            "files": self._files,
            "repeated": self._repeated,
            "set_up_by": self.set_up_by,
        }
        with contextlib.suppress(OSError):
            write_atomically(self._folder / _OUTCOMES, json.dumps(stored))


def _way(result: Attempt) -> str:
    """With any failure that its retry has added, so that such a test is always retried."""
    messages = [failure.message for failure in result.failures]
    return digest(messages, _content(_file(result.nodeid)))


def _file(nodeid: str) -> str:
    return nodeid.partition("::")[0]


@functools.cache
def _content(file: str) -> str:
    with contextlib.suppress(OSError):
        return file_digest(Path(file))[:16]
    return ""

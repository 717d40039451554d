"""What a change did: the failures that it added, and the tests it fixed, removed or skipped."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Literal

from msgspec import Struct

from oddout.analysis.history.origin import Origin
from oddout.analysis.model import Triage
from oddout.core.errors import ExitCode
from oddout.core.test_ids import listed
from oddout.publish.github.baseline import Baseline, RecordedBaseline
from oddout.publish.github.issue import Issue
from oddout.publish.github.marker import key_of
from oddout.publish.github.observation import Observation, seen_at
from oddout.publish.reports.wording import counted

BackendsByTest = dict[str, list[str]]


class Recovery(Struct, frozen=True):
    """An issue of which the change makes failures pass."""

    number: int
    passing: int
    total: int  # a test counts once on each backend


class Check:
    """Sets a change's results against the main branch's."""

    def __init__(
        self,
        triage: Triage,
        baselines: Mapping[str, Baseline],
        issues: Sequence[Issue],
        observations: Sequence[Observation],
        origin: Origin,
        main_backends: Sequence[str],
    ) -> None:
        self.triage, self.baselines, self.origin = triage, baselines, origin
        self.issues = [issue for issue in issues if issue.marker.kind == "cause"]
        self.observations = observations
        self.incomplete = [backend for backend in triage.backends if not backend.complete]
        is_partial = origin.selection or origin.without_gpus
        self.dropped = [name for name in main_backends if not (is_partial or name in baselines)]
        self.broken: BackendsByTest = defaultdict(list)  # with a failure that main does not have
        self.worsened: set[str] = set()  # those of them that fail on main too
        self.old: set[str] = set()  # all of whose failures are main's
        self.accepted: BackendsByTest = defaultdict(list)  # as `broken`, but known failures
        self.passing: BackendsByTest = defaultdict(list)  # that fail on main
        self.removed: BackendsByTest = defaultdict(list)
        self.skipped: BackendsByTest = defaultdict(list)
        self._compare_failures()
        for seen in observations:
            baseline = baselines[seen.backend.name]
            if isinstance(baseline, RecordedBaseline) and seen.backend.complete:
                self._compare_tests(seen, baseline)
                self._compare_known(seen, baseline)

    def _compare_failures(self) -> None:
        backends = {backend.name: backend for backend in self.triage.backends}
        for finding in self.triage.findings:
            test, failures = finding.test, finding.new_failures(backends)
            for name in finding.new_on:
                which = [at for backend, at in failures if backend == name]
                if not self.baselines[name].covers(test, backends[name].results[test], which):
                    self.broken[test].append(name)
                    if self.baselines[name].has(test):
                        self.worsened.add(test)
            if finding.new_on and test not in self.broken:
                self.old.add(test)

    def _compare_tests(self, seen: Observation, baseline: RecordedBaseline) -> None:
        name, results = seen.backend.name, seen.backend.results
        unloaded = tuple(test for test in results if "::" not in test)
        for test in sorted(baseline.tests) if not seen.generated else ():
            failed = baseline.failures.get(test)
            if result := results.get(test):
                if result.outcome in ("skipped", "xfailed"):
                    self.skipped[test].append(name)
                elif result.outcome == "passed" and failed and not failed[0].flaky:
                    self.passing[test].append(name)
            elif module := next(filter(test.startswith, unloaded), None):
                if results[module].outcome == "skipped":
                    self.skipped[test].append(name)
            elif seen.whole:
                # A file or a fixture has a result only while it fails.
                stands_in = failed and "::" not in test
                works = stands_in and (test.startswith("<fixture") or seen.has_any([test]))
                (self.passing if works else self.removed)[test].append(name)

    def _compare_known(self, seen: Observation, baseline: RecordedBaseline) -> None:
        """An entry that is new, or wider than it need be, can cover what the change broke."""
        for test, result in seen.backend.failures.items() if not seen.generated else ():
            is_known = result.outcome == "failed" and key_of(test) not in seen.new
            if is_known and not baseline.covers(test, result, range(len(result.failures))):
                self.accepted[test].append(seen.backend.name)

    def fails_on_main(self, test: str) -> bool:
        return any(baseline.has(test) for baseline in self.baselines.values())

    def recoveries(self) -> Iterator[Recovery]:
        """One pass says nothing of a flaky issue, or of one that the main branch passes too."""
        for issue in self.issues:
            places = [place for place in issue.marker.places if not place.passes]
            if not issue.open or issue.marker.flaky or any(place.unsteady for place in places):
                continue
            passing = 0
            for place in places:
                seen = seen_at(place, self.observations)
                if seen and seen.backend.complete:
                    loads = seen.working(place, issue.marker.selectors)
                    passing += len(place.keys & (seen.passed | loads))
            if passing and self._is_the_changes_doing(issue):
                yield Recovery(issue.number, passing, sum(len(place.keys) for place in places))

    def _is_the_changes_doing(self, issue: Issue) -> bool:
        """False if the change merely began before the main branch broke."""
        for place in issue.marker.places:
            seen, baseline = seen_at(place, self.observations), self.baselines.get(place.backend)
            if seen and (place.generated or not isinstance(baseline, RecordedBaseline)):
                return True
        return any(not self._fixed_keys.isdisjoint(place.keys) for place in issue.marker.places)

    @cached_property
    def _fixed_keys(self) -> set[bytes]:
        return set(map(key_of, self.passing))

    @property
    def exit_code(self) -> ExitCode:
        if self.incomplete or all(backend.partial for backend in self.triage.backends):
            return ExitCode.INCOMPLETE
        return ExitCode.NEW_FAILURES if self.broken else ExitCode.OK

    @property
    def state(self) -> Literal["success", "failure", "pending"]:
        """Of the commit's status."""
        if self.exit_code != ExitCode.OK:
            return "failure"
        return "pending" if self.origin.without_gpus == "draft" else "success"

    @property
    def verdict(self) -> str:
        said = "no test newly fails"
        if self.broken:
            said = f"{counted(len(self.broken), 'test')} newly failing"
        elif self.old:
            said += f"; {len(self.old):,} fail{'s' * (len(self.old) == 1)} as on the main branch"
        # Each of these can turn a check green, so a reviewer who reads only the status must know.
        if self.accepted:
            said += f"; {len(self.accepted):,} newly accepted as known"
        if lost := len(self.removed.keys() | self.skipped.keys()):
            said += f"; {lost:,} removed or skipped"
        if self.dropped:
            said += f"; {listed(self.dropped)} did not run"
        if self.exit_code == ExitCode.INCOMPLETE:
            names = listed([backend.name for backend in self.incomplete or self.triage.backends])
            return f"incomplete ({names}); of those that ran, {said}"
        if self.origin.selection:
            return f"{said} (only a selection ran)"
        return f"{said} (no GPU ran)" if self.origin.without_gpus else said

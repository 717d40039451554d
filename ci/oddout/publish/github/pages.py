"""What each kind of issue says. Totals come first, so that no limit can cut them off."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from oddout.analysis.history.store import History
from oddout.analysis.known.entries import entry_for
from oddout.analysis.model import BackendResults, Cause, Triage
from oddout.core.test_ids import is_generated, listed
from oddout.core.text import printable, shorten
from oddout.publish.github.issue import Page
from oddout.publish.github.notices import run_link
from oddout.publish.github.observation import Observation
from oddout.publish.github.owners import Owners
from oddout.publish.github.reproduction import Reproduction
from oddout.publish.reports.links import Links, file_of
from oddout.publish.reports.markdown import CELL_WIDTH, bullets, cause_facts, cause_section, table
from oddout.publish.reports.markup import block, code, plain
from oddout.publish.reports.wording import counted, where

LABEL = "oddout"
_LONGEST_BLOCK = 8_000  # an entry is of no use once cut, so a longer one is left out
_MOST_TESTS, _MOST_CAUSES, _MOST_BACKENDS = 25, 60, 8
_MAIN_FACTS = ("device", "architecture", "driver", "platform version", "jax", "jaxlib", "python")
_RUN_FACTS = ("image", "host", "commit")
# What the harness says when pytest stops before the first test, whatever the machine.
_OF_THE_CODE = re.compile(r"conftest\.py|^pytest: |^pytest, or a plugin, failed|^No test ran")


@dataclass(frozen=True)
class Pages:
    """Writes the issues of one run."""

    triage: Triage
    history: History
    links: Links
    owners: Owners
    reproduction: Reproduction

    @property
    def _link(self) -> str:
        tested = self.links.repository_url and self.links.commit
        commit = f"Tested {self.links.to_commit(tested)}. " if tested else ""
        return commit + run_link(self.reproduction.origin)

    def cause(self, cause: Cause) -> Page:
        labels = [f"verdict:{cause.verdict}", *(["known-failure"] if cause.known else [])]
        places = [*(line.source for line in cause.source_lines), file_of(cause.example)]
        owners = self.owners.of(cause.backends, map(self.links.file, places))
        return _page(cause.backends, cause.title, labels, self._cause_sections(cause), owners)

    def _cause_sections(self, cause: Cause) -> Iterator[str]:
        generated = all(map(is_generated, cause.tests))
        total = counted(len(cause.tests), "failing program" if generated else "failing test")
        yield f"**{total}**, cause {code(cause.id)}. {self._link}"
        if cause.known:
            yield f"This is a known failure, so it fails no job: {plain(cause.reason)}"
        if self.triage.warnings:
            yield bullets([f"**Warning:** {plain(text)}" for text in self.triage.warnings[:3]])
        yield cause_facts(cause, self.triage, self.links)
        yield from self.reproduction.sections(cause)
        compared = [*cause.backends, *cause.passes_on]
        yield _environment([self.triage.backend(name) for name in compared])
        yield from self.reproduction.recorded(cause)
        if not cause.known:
            yield f"### Accept it\n\n{_entry(cause, self.triage)}"
        tests = bullets([code(test, 200) for test in cause.tests[:_MOST_TESTS]], len(cause.tests))
        yield f"<details><summary>The failing tests</summary>\n\n{tests}\n\n</details>"

    def runner(self, failed_in: Sequence[Observation]) -> Page:
        backends = [seen.backend for seen in failed_in]
        names = [backend.name for backend in backends]
        # A machine that is down says nothing, so it does not speak against the others.
        spoke = [backend for backend in backends if backend.environment.host]
        of_the_code = bool(spoke) and all(any(map(_OF_THE_CODE.search, b.problems)) for b in spoke)
        finished = {backend.name for backend in self.triage.backends if backend.complete}
        held = [
            cause
            for cause in self.triage.causes
            if not cause.known and finished.isdisjoint(cause.backends)
            if not set(names).isdisjoint(cause.backends)
        ]
        sections = [
            f"**{plain(listed(names))} did not finish**, so nothing there counts as passed. "
            + self._link,
            *(
                f"### {plain(backend.name)}\n\n{_counts(backend)}\n\n"
                + block("\n".join(backend.problems), limit=2_000)
                for backend in backends
            ),
            "pytest stopped at the project's own code or settings, so look at those first."
            if of_the_code
            else "Check that the runner is online, then run `oddout doctor` on it.",
            self._last_finished(names),
            _environment(backends),
        ]
        if held:
            sections += [
                f"### Failures there\n\n{totals(held)}. The machine may be to blame, so they get "
                "no issues until a run finishes.",
                cause_list(held, self.triage, most=10),
            ]
        if of_the_code:
            return _page(names, "pytest cannot run the suite", ["broken-suite"], sections)
        subject = "The runner did not finish the suite"
        return _page(names, subject, ["runner"], sections, self.owners.of(names))

    def _last_finished(self, names: Sequence[str]) -> str:
        finished = [e.run for e in self.history.entries if e.complete and e.backend in names]
        if not (finished and finished[-1].commit):
            return ""
        run = finished[-1]
        commit = self.links.to_commit(run.base_commit)
        changes = self.links.to_comparison(run.base_commit, self.links.commit)
        return f"It last finished on {run.date} at {commit}. {changes}"

    def overflow(
        self, causes: Sequence[Cause], floods: Sequence[Sequence[Cause]], max_new: int
    ) -> Page:
        backends = sorted({name for cause in causes for name in cause.backends})
        sections = [
            f"**{totals(causes)}** had to wait, since one run opens at most "
            f"{counted(max_new, 'issue')}. Later runs open theirs in this order. {self._link}",
            *(
                f"{totals(flood)} began together on {plain(listed(flood[0].backends))} with one "
                f"diagnosis, {code(flood[0].diagnosis)}. They are probably one fault, so they stay "
                "here until an operation is located or few are left. The first of them:\n\n"
                + cause_section(flood[0], self.triage, self.links)
                for flood in floods[:2]
            ),
            *(
                cause_list(causes[at : at + 10], self.triage)
                for at in range(0, min(len(causes), _MOST_CAUSES), 10)
            ),
        ]
        if rest := causes[_MOST_CAUSES:]:
            sections.append(f"And {totals(rest)} more, in the run's report.")
        subject = f"{totals(causes)} beyond the limit"
        return _page(backends, subject, ["overflow"], sections, self.owners.of(backends))


def totals(causes: Sequence[Cause]) -> str:
    tests = sum(len(cause.tests) for cause in causes)
    return f"{counted(len(causes), 'cause')} with {counted(tests, 'failing test')}"


def cause_list(causes: Sequence[Cause], triage: Triage, most: int = 10) -> str:
    return bullets([cause_line(cause, triage) for cause in causes[:most]], len(causes))


def cause_line(cause: Cause, triage: Triage) -> str:
    tests = counted(len(cause.tests), "test")
    return f"{code(cause.id)} {plain(cause.title)} ({tests}): {plain(where(cause, triage), 200)}"


def _counts(backend: BackendResults) -> str:
    counts = ", ".join(f"{count:,} {outcome}" for outcome, count in backend.counts.items() if count)
    return f"Results that arrived: {counts or 'none'}."


def _entry(cause: Cause, triage: Triage) -> str:
    entry = entry_for(cause, triage)
    if len(entry) > _LONGEST_BLOCK:
        return f"Download the run's results, then {code(f'oddout accept DIR --cause {cause.id}')}."
    return f"For `known-failures.toml`:\n\n{block(entry, 'toml', _LONGEST_BLOCK)}"


def _environment(backends: Sequence[BackendResults]) -> str:
    backends = backends[:_MOST_BACKENDS]
    tables = [backend.environment.flat() for backend in backends]
    packages = {name for backend in backends for name in backend.environment.packages}
    plugins = sorted(name for name in packages if re.fullmatch(r"jax[-_].*plugin", name))
    flags = sorted({name for backend in backends for name in backend.environment.variables})[:12]
    facts = (*_MAIN_FACTS, *plugins, *_RUN_FACTS, *flags)
    rows = [[fact, *(each.get(fact, "") for each in tables)] for fact in facts]
    rows = [row for row in rows if any(row[1:])]
    header = ["", *(backend.name for backend in backends)]
    # A vendor needs every flag, and a cell has no room for them.
    long = [
        f"{code(name)} on {plain(backend.name)}, in full:\n\n{block(value, limit=1_500)}"
        for backend in backends[:1]
        for name in flags
        if len(value := backend.environment.variables.get(name, "")) > CELL_WIDTH
    ]
    return "\n\n".join(["### Environment", table(header, rows), *long[:2]]) if rows else ""


def _page(
    backends: Sequence[str],
    subject: str,
    labels: Iterable[str],
    sections: Iterable[str],
    owners: tuple[str, ...] = (),
) -> Page:
    first, *rest = sections
    sections = [first, f"Owner: {', '.join(owners)}" if owners else "", *rest]
    title = " ".join(printable(f"[{shorten(', '.join(backends), 60)}] {subject}").split())
    # A title has no code spans, so an invisible joiner keeps @name and #1 from being links.
    title = re.sub(r"(?i)@(?=\w)|#(?=\d)|GH-(?=\d)|:(?=//)", "\\g<0>\u2060", title)
    by_backend = [re.sub(r"[^\w.:+-]", "-", f"backend:{name}")[:50] for name in backends[:20]]
    return Page(
        shorten(title, 250),
        tuple(dict.fromkeys([LABEL, *by_backend, *labels])),
        tuple(section.strip() for section in sections if section),
        owners,
    )

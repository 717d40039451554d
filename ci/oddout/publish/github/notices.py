"""The comments on an issue, and the status at its foot."""

from collections.abc import Iterator, Sequence

from oddout.analysis.history.origin import Origin
from oddout.analysis.model import Cause
from oddout.analysis.triage.symptoms import symptom_of
from oddout.core.test_ids import listed, program_name
from oddout.publish.github.issue import Issue
from oddout.publish.github.marker import KEY_BYTES, Marker, Place
from oddout.publish.github.matching import Matching
from oddout.publish.github.observation import Observation
from oddout.publish.reports.markup import code, plain
from oddout.publish.reports.wording import counted, reach

PLACES_SHOWN = 20
_GRAVE = ("crash", "hang")
_UNLESS = "unless it spreads to another backend or GPU model, starts to crash, or returns"


def run_link(origin: Origin) -> str:
    return f"See [the run]({origin.url})." if origin.url else ""


def status(marker: Marker, needed: int) -> str:
    good = "complete runs" if marker.kind == "runner" else "complete runs in which these tests pass"
    rule = (
        "oddout has closed this once, and leaves it as it is until it fails again."
        if marker.closed
        else f"oddout closes this after {needed} consecutive {good}."
    )
    rows = [f"- {_place(p)}: {_progress(p, needed)}" for p in marker.places[:PLACES_SHOWN]]
    if (more := len(marker.places) - PLACES_SHOWN) > 0:
        rows.append(f"- and {more} more")
    until = "until the next outage" if marker.kind == "runner" else f"{_UNLESS} after a recovery"
    parts = [
        "### Status",
        f"First reported on {marker.first_seen}. {rule}",
        "\n".join(rows),
        f"Close it as not planned to hear no more {until}. Text and labels that you add are kept.",
    ]
    return "\n\n".join(filter(None, parts))


def declined_status(marker: Marker) -> str:
    rule = (
        "It has recovered since it was declined, so oddout reopens it if it fails again."
        if marker.closed
        else f"It was declined, so oddout leaves it closed {_UNLESS} after a recovery."
    )
    return f"### Status\n\nFirst reported on {marker.first_seen}. {rule}"


def _progress(place: Place, needed: int) -> str:
    parts = [f"{min(place.passes, needed)} of {needed} good runs" if place.passes else ""]
    parts = [parts[0] or place.note or "failing"]
    if place.gone:
        parts.append(f"{place.gone:,} of its tests no longer exist")
    if place.unsteady:
        parts.append("flaky, since it has passed with a commit and environment that also failed")
    if place.programs:
        programs = (code(f"--program {program_name(each)}", 100) for each in place.programs)
        parts.append(f"only a run of `oddout fuzz` with {listed(list(programs))} counts")
    return "; ".join(parts)


def news(issue: Issue, cause: Cause, failed_in: Sequence[Observation], matching: Matching) -> str:
    """What this run shows that the issue has never said; usually nothing."""
    if cause.operation and not issue.marker.located:
        return (
            f"These failures are now put down to one operation: {plain(cause.title)}. "
            f"It {plain(reach(cause))}, and this issue follows it from now on."
        )
    if issue.number in matching.renamed:
        return (
            f"Its tests are gone, and new ones such as {code(cause.example, 200)} fail in the same "
            "way. They seem to have been renamed, so this issue follows the new names."
        )
    sentences = [spread(issue, failed_in)]
    joined = [
        seen.names[key]
        for seen in failed_in
        for place in filter(seen.is_at, issue.marker.places)
        for keys in [_unlisted(place, seen.failures_of([cause]) & seen.new)]
        # As many as have gone are more likely renamed than new.
        if not seen.generated and len(keys) > len(seen.gone(place.keys, issue.marker.selectors))
        for key in keys
        if not matching.is_tracked(place.backend, key)
    ]
    if joined and cause.verdict != "flaky":  # a flaky cause strikes other cases every night
        example = code(joined[0], 200)
        sentences.append(f"More tests fail now, {len(cause.tests):,} in all. New: {example}.")
    # An operation's diagnosis is only that of most of its tests.
    fresh = [each for each in diagnoses(cause, failed_in) if each not in issue.marker.diagnoses]
    if fresh := [each for each in fresh if each in _GRAVE or not cause.operation]:
        sentences.append(f"The diagnosis is now {code(fresh[-1])}.")
    return " ".join(filter(None, sentences))


def alarm(issue: Issue, cause: Cause, failed_in: Sequence[Observation]) -> str:
    """What reopens a declined issue; usually nothing."""
    grave = set(diagnoses(cause, failed_in)).intersection(_GRAVE) - set(issue.marker.diagnoses)
    sentences = [
        spread(issue, failed_in),
        f"The diagnosis is now {code(min(grave))}." if grave else "",
        "It was flaky, and now fails in its retry too."
        * (issue.marker.flaky and cause.verdict != "flaky"),
    ]
    return " ".join(filter(None, sentences))


def diagnoses(cause: Cause, failed_in: Sequence[Observation]) -> Iterator[str]:
    """The cause's own, which is that of one backend, and any crash or hang on the others."""
    yield cause.diagnosis
    for seen in failed_in:
        tests = map(seen.names.__getitem__, seen.failures_of([cause]) & seen.new)
        failures = ((test, f) for test in tests for f in seen.backend.results[test].failures)
        yield from sorted({symptom_of(*failure).diagnosis for failure in failures} & {*_GRAVE})


def spread(issue: Issue, failed_in: Sequence[Observation]) -> str:
    reached = [seen for seen in failed_in if not any(map(seen.is_on, issue.marker.places))]
    return f"Now also fails on {_where(reached)}." if reached else ""


def outage(down: Sequence[Observation]) -> str:
    return f"{_where(down)} did not finish." if down else ""


def more_waiting(issue: Issue, causes: Sequence[Cause], failed_in: Sequence[Observation]) -> str:
    grown = any(
        _unlisted(place, seen.failures_of(causes) & seen.new)
        for seen in failed_in
        for place in filter(seen.is_at, issue.marker.places)
    )
    return spread(issue, failed_in) or "Other tests fail now too." * grown


def _unlisted(place: Place, failures: set[bytes]) -> list[bytes]:
    # A sample says nothing about the keys above its last.
    last = place.tests[-KEY_BYTES:]
    return sorted(key for key in failures - place.keys if not (place.sampled and key > last))


def reopening(issue: Issue, failed_in: Sequence[Observation]) -> str:
    if issue.marker.kind == "runner":
        return f"Reopening: {outage(failed_in)}"
    if issue.marker.kind == "overflow":
        return "Reopening: there are again more new causes than one run opens issues for."
    relapse = " It had stopped failing since it was closed." * issue.declined
    return f"Reopening: this fails on {_where(failed_in)}.{relapse}"


def pointer(successors: Sequence[int]) -> str:
    links = listed([f"#{number}" for number in successors])
    return f"Closed: the operation behind these failures was located, and is followed in {links}."


def closing(marker: Marker, needed: int) -> str:
    if not marker.places:
        return "Closing: each of these causes now has its own issue, or is a known failure."
    where = ", ".join(map(_place, marker.places[:PLACES_SHOWN]))
    if marker.kind == "runner":
        return f"Closing: {where} finished {needed} consecutive runs."
    if marker.is_untested:
        return "Closing: these tests no longer exist. Nothing shows that the fault was fixed."
    gone = max(place.gone for place in marker.places)
    rest = f" That leaves out {counted(gone, 'test')} removed or renamed since." * bool(gone)
    return f"Closing: these tests passed in {needed} consecutive complete runs on {where}.{rest}"


def _where(failed_in: Sequence[Observation]) -> str:
    names = (_named(seen.backend.name, seen.architecture) for seen in failed_in[:PLACES_SHOWN])
    return ", ".join(dict.fromkeys(names))


def _place(place: Place) -> str:
    return _named(place.backend, place.architecture) + " in generated programs" * place.generated


def _named(backend: str, architecture: str) -> str:
    return code(f"{backend} ({architecture})" if architecture else backend, 100)

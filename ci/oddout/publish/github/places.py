"""Following an issue's tests from run to run, on each backend and architecture."""

from collections.abc import Callable, Collection, Iterable, Sequence

from msgspec.structs import replace

from oddout.analysis.model import Cause
from oddout.publish.github.marker import Place, join, key_of, split
from oddout.publish.github.observation import Observation, is_stand_in

RUNS_REMEMBERED = 16
PROGRAMS_KEPT = 3  # of a place's generated programs; each is run again every night
WAYS_KEPT = 32


def counted(place: Place, seen: Observation, passes: int, note: str = "") -> Place:
    remembered = 6 if seen.run.started else RUNS_REMEMBERED  # a start time tells older ones
    return replace(
        place,
        passes=passes,
        note=note,
        gone=0,
        runs=(*place.runs, seen.run.id)[-remembered:],
        number=max(place.number, seen.run.number),
        started=max(place.started, seen.run.started),
    )


def failing(place: Place, seen: Observation, failures: set[bytes], gone: set[bytes]) -> Place:
    """The place after a run in which the issue's cause occurred there."""
    keys, programs = (place.keys - gone) | failures, place.programs
    if seen.generated:
        unfixed = [program for program in programs if key_of(program) not in seen.passed]
        found = sorted(seen.names[key] for key in failures)
        programs = tuple(dict.fromkeys([*unfixed, *found]))[:PROGRAMS_KEPT]
        keys = set(map(key_of, programs))
    stand_ins = {key for key in failures if is_stand_in(seen.names[key], seen.backend)}
    place = replace(
        place,
        tests=join(keys),
        programs=programs,
        stand_ins=join(sorted(stand_ins.union(split(place.stand_ins)) & keys)[:WAYS_KEPT]),
        ways=join(sorted(seen.ways_of(failures))[:WAYS_KEPT]),
        expected=len(seen.passed) + len(failures),
        state=seen.state,
    )
    return counted(place, seen, 0)


def quiet(place: Place, seen: Observation, gone: set[bytes], selectors: Sequence[str]) -> Place:
    """The place after a run in which the issue's cause was not reported there."""
    keys = place.keys
    if failed := len(keys & seen.failed):
        return counted(place, seen, 0, f"{failed:,} of its tests failed in the latest run")
    if not seen.backend.complete or seen.backend.partial or seen.backend.one_off:
        return place  # a pass with a workaround's variable, say, is no recovery
    if not seen.whole and (place.sampled or keys - seen.names.keys()):
        return place  # it was not asked to run them all
    not_run = len(keys - seen.passed - gone)
    if place.sampled and not gone:  # the tests outside the sample can only be counted
        not_run = max(not_run, place.expected - len(seen.passed))
    if not_run:
        note = f"{not_run:,} of its tests were skipped, missing or failing in the latest run"
        return counted(place, seen, 0, note)
    return replace(
        counted(place, seen, place.passes + 1),
        gone=len(gone - seen.working(place, selectors)),
        unsteady=place.unsteady or (bool(seen.state) and seen.state == place.state),
    )


def follow(
    places: Iterable[Place],
    observations: Collection[Observation],
    causes: Collection[Cause],
    is_tracked: Callable[[str, bytes], bool] = lambda backend, key: False,
    selectors: Sequence[str] = (),
) -> tuple[tuple[Place, ...], list[Observation]]:
    """The places after this run, and the observations in which `causes` are fresh failures.

    Known failures, and those that another issue tracks, never join: they would keep it open.
    """
    followed = list(places)
    failed_in = []
    for seen in observations:
        # What fails on a broken machine may keep an issue open, but nothing more.
        failures = seen.failures_of(causes) if seen.backend.complete else set()
        new = failures & seen.new
        if new and not any(map(seen.is_at, followed)):
            followed.append(Place(seen.backend.name, seen.architecture, generated=seen.generated))
        for at, place in enumerate(followed):
            if seen.is_at(place) and seen.is_news_to(place):
                gone = seen.gone(place.keys, selectors)
                joining = {key for key in new if not is_tracked(place.backend, key)}
                if ours := (joining | (failures & place.keys)) or new:
                    followed[at] = failing(place, seen, ours, gone)
                    failed_in.append(seen)
                else:
                    followed[at] = quiet(place, seen, gone, selectors)
    return tuple(followed), failed_in


def follow_runner(
    places: Iterable[Place], observations: dict[str, Observation]
) -> tuple[tuple[Place, ...], list[Observation]]:
    """As `follow`, for backends that did not finish, whose architecture may be unknown."""
    followed, failed_in = [], []
    for place in places:
        seen = observations.get(place.backend)
        if seen is None or not seen.is_news_to(place):
            followed.append(place)
        elif not seen.backend.complete:
            followed.append(counted(place, seen, 0))
            failed_in.append(seen)
        else:
            followed.append(
                place if seen.backend.partial else counted(place, seen, place.passes + 1)
            )
    return tuple(followed), failed_in

"""Which new causes get an issue in this run, and which wait in the overflow issue."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from oddout.analysis.model import Cause
from oddout.publish.github.marker import key_of

FLOOD_FACTOR = 4  # times --max-new: more alike causes than that are taken for one fault


def choose(
    causes: Sequence[Cause], waiting: Collection[bytes], max_new: int, room: int
) -> tuple[list[Cause], list[Cause], list[list[Cause]]]:
    """Those to open, those that wait, and the floods among the latter.

    Causes that have not waited yet go first, and of those the ones least like the others.
    """
    alike: dict[tuple[object, ...], list[Cause]] = defaultdict(list)
    for cause in causes:
        has_waited = any(key_of(test) in waiting for test in cause.tests)
        kind = cause.id if cause.operation else cause.diagnosis
        alike[has_waited, cause.backends, kind].append(cause)
    groups = [alike[key] for key in sorted(alike, key=lambda key: (key[0], len(alike[key])))]
    limit = FLOOD_FACTOR * max(max_new, 1)
    floods = [group for group in groups if len(group) > limit]
    queue = [cause for group in groups if len(group) <= limit for cause in group]
    if len(queue) <= room:  # nobody is passed over, so they keep the report's order
        chosen = {cause.id for cause in queue}
        queue = [cause for cause in causes if cause.id in chosen]
    return queue[:room], [*queue[room:], *(cause for group in floods for cause in group)], floods

"""The hidden line in each of our issues. It holds all that decides the issue's future.

Nothing else is needed to close or reopen it, so it survives a lost history file.
"""

import base64
import hashlib
import re
from collections.abc import Iterable
from typing import Literal

import msgspec
from msgspec import Struct

from oddout.formats.versions import refuse_newer

FORMAT = 1
TESTS_KEPT = 4000  # in one marker; of more, a sample is kept
KEY_BYTES = 5
_MARKER = re.compile(r"<!-- oddout:issue (\d{1,9}) (\S*) -->")

IssueKind = Literal["cause", "runner", "overflow"]


class Place(Struct, frozen=True, omit_defaults=True):
    """A backend and architecture on which the issue's tests failed."""

    backend: str
    architecture: str = ""
    tests: bytes = b""  # their keys, sorted and joined
    sampled: bool = False  # `tests` holds only some of them
    expected: int = 0  # tests of the backend that would have passed but for this issue
    passes: int = 0  # complete runs in a row in which they all passed
    note: str = ""  # why the latest run did not count
    runs: tuple[str, ...] = ()  # the latest runs that were counted, either way
    number: int = 0  # this and `started`: of the newest of them
    started: float = 0.0
    generated: bool = False  # its tests are programs of `oddout fuzz`
    programs: tuple[str, ...] = ()  # the ids of those
    stand_ins: bytes = b""  # the keys of files and fixtures, which have no result once they pass
    gone: int = 0  # of its tests, those that no longer exist
    ways: bytes = b""  # this and `state`: of its latest failures; see history.signatures
    state: str = ""  # their commit and environment
    unsteady: bool = False  # it has passed in a state in which it also failed

    @property
    def keys(self) -> set[bytes]:
        return set(split(self.tests))


class Marker(Struct, frozen=True, omit_defaults=True):
    """What an issue is about, and how its tests have done since."""

    kind: IssueKind
    cause: str = ""
    family: str = ""
    located: bool = False  # the cause is an operation, which `family` stands for
    machine: str = ""  # of a runner's issue; "generated" for the overflow of `oddout fuzz`
    selectors: tuple[str, ...] = ()  # see selection.py
    diagnoses: tuple[str, ...] = ()  # each that was ever reported here
    flaky: bool = False
    places: tuple[Place, ...] = ()
    opened_by: str = ""  # the run
    follows: int = 0  # the number of the transferred issue that it takes over from
    first_seen: str = ""
    closed: bool = False  # by oddout, or recovered while declined; and no failure since
    revision: int = 0
    # What oddout last wrote, to tell it from what people added.
    title: bytes = b""
    labels: tuple[str, ...] = ()
    lines: bytes = b""
    status_lines: int = 0  # the last of `lines`, rewritten by a run in which nothing failed

    @property
    def is_untested(self) -> bool:
        """Whether all its tests are gone."""
        return bool(self.places) and all(0 < len(p.keys) == p.gone for p in self.places)


def key_of(text: str) -> bytes:
    encoded = text.encode(errors="surrogatepass")
    return hashlib.blake2b(encoded, digest_size=KEY_BYTES).digest()


def join(keys: Iterable[bytes]) -> bytes:
    return b"".join(sorted(keys))


def split(keys: bytes) -> list[bytes]:
    return [keys[at : at + KEY_BYTES] for at in range(0, len(keys), KEY_BYTES)]


def write_marker(marker: Marker, room: int) -> str:
    """The marker as an HTML comment, with as many of its tests as fit in `room` characters."""
    allowed = TESTS_KEPT
    while True:
        share = _share([len(place.tests) // KEY_BYTES for place in marker.places], allowed)
        places = tuple(_sample(place, share) for place in marker.places)
        packed = msgspec.msgpack.encode(msgspec.structs.replace(marker, places=places))
        text = f"<!-- oddout:issue {FORMAT} {base64.b64encode(packed).decode()} -->"
        if len(text) <= room or allowed <= 1:
            return text
        allowed //= 2


def _share(sizes: list[int], allowed: int) -> int:
    """The most tests that any one place may keep; small places leave their rest to the others."""
    for at, size in enumerate(sorted(sizes)):
        if size > (share := allowed // (len(sizes) - at)):
            return max(share, 1)
        allowed -= size
    return TESTS_KEPT


def _sample(place: Place, size: int) -> Place:
    if len(place.tests) <= size * KEY_BYTES:
        return place
    # Keys are hashes, so the lowest are a fair sample, and the same one in every run.
    return msgspec.structs.replace(place, tests=place.tests[: size * KEY_BYTES], sampled=True)


def read_marker(body: str, where: str) -> Marker | None:
    """The body's marker, or None if it has none that can be read."""
    found = _MARKER.search(body)
    if not found:
        return None
    refuse_newer(int(found[1]), FORMAT, where)
    try:
        return msgspec.msgpack.decode(base64.b64decode(found[2]), type=Marker)
    except (ValueError, msgspec.DecodeError):
        return None


def without_marker(body: str) -> str:
    return _MARKER.sub("", body)


def escape_markers(text: str) -> str:
    """Text in which nothing can be mistaken for a marker."""
    return text.replace("<!-- oddout", "<!- - oddout")

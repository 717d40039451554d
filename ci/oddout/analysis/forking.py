"""Spreads a step of a large triage over the cores.

The processes are forked, so that they have the results already and send back only what they find.
If a child fails, this process does its work, and so raises any error itself.
"""

import contextlib
import functools
import multiprocessing
import os
import pickle
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import BinaryIO, TypeVar

Item = TypeVar("Item")
Found = TypeVar("Found")
Writer = Callable[[BinaryIO], object]
MANY_FINDINGS = 5_000  # with fewer, a step takes about as long as a fork
_MOST_PROCESSES = 4  # each comes to hold a copy of the memory that it reads


def forked_map(
    function: Callable[[Item], Found], items: Sequence[Item], *, is_large: bool
) -> list[Found]:
    """As `map`."""
    cores = _cores() if is_large else 1
    if cores < 2 or len(items) < 2:
        return [*map(function, items)]

    def write(share: Sequence[Item], answer: BinaryIO) -> None:
        pickle.dump([*map(function, share)], answer, pickle.HIGHEST_PROTOCOL)

    # With few items each gets a process, since three would not divide evenly between two.
    count = len(items) if len(items) <= _MOST_PROCESSES else min(cores, _MOST_PROCESSES)
    edges = [len(items) * at // count for at in range(count + 1)]
    own, *shares = [items[start:end] for start, end in pairwise(edges)]
    with contextlib.ExitStack() as cleanup:
        children = [_start(functools.partial(write, share), cleanup) for share in shares]
        found = [*map(function, own)]
        for share, wait in zip(shares, children, strict=True):
            found += pickle.load(answer) if (answer := wait()) else map(function, share)
    return found


@contextlib.contextmanager
def written_ahead(write: Writer, *, is_large: bool) -> Iterator[Writer]:
    """Gives a quicker `write`, whose work a child does meanwhile."""
    with contextlib.ExitStack() as cleanup:
        wait = _start(write, cleanup) if is_large and _cores() > 1 else lambda: None
        yield lambda to: shutil.copyfileobj(answer, to) if (answer := wait()) else write(to)


def _cores() -> int:
    can_fork = sys.platform == "linux" and threading.active_count() == 1
    return len(os.sched_getaffinity(0)) if can_fork else 1


def _start(write: Writer, cleanup: contextlib.ExitStack) -> Callable[[], BinaryIO | None]:
    """Returns what waits for the child, and gives what that wrote unless it has failed."""

    def work() -> None:
        try:
            write(answer)
            answer.flush()
        except BaseException:
            os._exit(1)

    def wait() -> BinaryIO | None:
        child.join()
        answer.seek(0)
        return None if child.exitcode else answer

    child = multiprocessing.get_context("fork").Process(target=work)
    try:
        # A file, since a pipe would pass a large answer in thousands of turns.
        answer = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        child.start()
    except OSError:
        return lambda: None
    cleanup.callback(child.join)
    cleanup.callback(child.kill)
    return wait

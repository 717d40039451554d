"""Which worker runs which test next."""

from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Mapping, Sequence

from oddout.harness.plan import CollectedTest, pieces

_PIECES_PER_WORKER = 6
# A test is long if it takes this part of a worker's time, and at least this many seconds. The
# others keep the suite's order.
_LONG_PART, _LONG_SECONDS = 1 / 50, 0.5


class Schedule:
    """Long tests first, a family on one worker, and idle workers take over the others' tests.

    Before all that come the tests in the first set of `first`, then those in the next, and so on.
    A worker that is alone gets the tests in the suite's own order.
    """

    def __init__(
        self,
        tests: Sequence[CollectedTest],
        seconds: Mapping[str, float],
        workers: int,
        first: Sequence[Collection[str]] = (),
    ) -> None:
        self._seconds, self._first = seconds, first
        self._grouped = {test.nodeid for test in tests if test.group}
        self._place = {test.nodeid: at for at, test in enumerate(tests)}
        self._held: dict[Hashable, deque[str]] = {}
        self.waiting = len(tests)
        self.seconds_waiting = sum(seconds[test.nodeid] for test in tests)
        share = self.seconds_waiting / workers
        self._piece_limit = share / _PIECES_PER_WORKER

        def urgency(nodeids: Sequence[str]) -> float:
            times = [seconds[nodeid] for nodeid in nodeids]
            longest = sum(times) if nodeids[0] in self._grouped else max(times)
            return -longest if longest > max(share * _LONG_PART, _LONG_SECONDS) else 0

        self._urgency = urgency
        self._free = deque(deque(piece) for piece in pieces(tests, seconds, self._piece_limit))
        self._in_order = True

    def take(self, worker: Hashable, seconds_ahead: float = 0, alone: bool = False) -> str | None:
        """`seconds_ahead` is what the worker must finish first.

        An xdist worker starts a test only once it has the one after it too, so a long test is
        followed by a short one, and the next long one stays free for another worker.
        """
        if self._in_order and not alone:
            self._leave_the_suites_order()
        if self._in_order:
            self._hold_next_in_order(worker)
        elif not self._held.get(worker):
            behind_long = seconds_ahead > max(self._piece_limit / 2, _LONG_SECONDS)
            pick = self._free.pop if behind_long else self._free.popleft
            self._held[worker] = pick() if self._free else self._steal()
        if not self._held[worker]:
            return None
        nodeid = self._held[worker].popleft()
        self.waiting -= 1
        self.seconds_waiting -= self._seconds[nodeid]
        return nodeid

    def holds_group(self, worker: Hashable) -> bool:
        """Whether it has begun a group that only it may finish."""
        return not self._grouped.isdisjoint(self._held.get(worker, ()))

    def give_back(self, worker: Hashable, unstarted: Sequence[str]) -> None:
        """A worker is gone: what it had taken or held is next in line."""
        self.waiting += len(unstarted)
        self.seconds_waiting += sum(self._seconds[nodeid] for nodeid in unstarted)
        if piece := deque([*unstarted, *self._held.pop(worker, ())]):
            self._free.appendleft(piece)

    def _leave_the_suites_order(self) -> None:
        """A piece is split by rank, so that one failure does not wait for its whole family."""
        ranked: list[tuple[int, deque[str]]] = []
        for piece in self._free:
            parts: dict[int, deque[str]] = defaultdict(deque)
            if not self._grouped.isdisjoint(piece):
                parts[min(map(self._rank, piece))] = piece
            else:
                for nodeid in piece:
                    parts[self._rank(nodeid)].append(nodeid)
            ranked += parts.items()
        ranked.sort(key=lambda entry: (entry[0], self._urgency(entry[1])))
        self._free, self._in_order = deque(piece for _, piece in ranked), False

    def _rank(self, nodeid: str) -> int:
        ranks = (rank for rank, tests in enumerate(self._first) if nodeid in tests)
        return next(ranks, len(self._first))

    def _hold_next_in_order(self, worker: Hashable) -> None:
        """A group is held whole, so the tests that lie between its members are merged in."""
        held = self._held.setdefault(worker, deque())
        if self._free and not (held and self._place[held[0]] < self._place[self._free[0][0]]):
            piece = self._free.popleft()
            if held and self._place[held[0]] < self._place[piece[-1]]:
                self._held[worker] = deque(sorted([*piece, *held], key=self._place.__getitem__))
            else:
                held.extendleft(reversed(piece))

    def _steal(self) -> deque[str]:
        divisible = [held for held in self._held.values() if self._grouped.isdisjoint(held)]
        heaviest = max(
            divisible, key=lambda held: sum(map(self._seconds.__getitem__, held)), default=deque()
        )
        return deque(reversed([heaviest.pop() for _ in range((len(heaviest) + 1) // 2)]))

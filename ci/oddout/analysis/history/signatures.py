"""How a test fails, in a form that can be stored and compared with a later run's."""

import hashlib
from collections.abc import Iterable, Sequence

from msgspec import Struct

from oddout.analysis.known.coverage import phase_of
from oddout.analysis.known.reasons import ERROR_MARGIN, SHARE_MARGIN
from oddout.analysis.model import Result
from oddout.analysis.triage.symptoms import statement_of, symptom_of

_FORMATTING = str.maketrans("", "", " '\"()")


class Signature(Struct, frozen=True, array_like=True):
    """One failure of one test. It holds none of the test's text."""

    key: bytes  # of its phase, subtest, statement, kind of failure and message
    error: float | None = None  # these two as in Result
    share: float | None = None
    operations: tuple[str, ...] = ()  # the ids of those that make its test fail
    flaky: bool = False  # the test passed when it was retried

    def covers(self, later: "Signature") -> bool:
        """Whether the later failure is this one, and no worse than a known failure may become."""
        return (
            self.key == later.key
            and _within(later.error, self.error, ERROR_MARGIN)
            and _within(later.share, self.share, SHARE_MARGIN)
            and (not self.operations or set(later.operations) <= set(self.operations))
            and (later.flaky or not self.flaky)
        )


def signatures_of(test: str, result: Result) -> list[Signature]:
    """One for each of the result's failures, in their order."""
    operations = tuple(found.id for found in result.confirmed)
    signatures = []
    for failure in result.failures:
        symptom = symptom_of(test, failure)
        statement = "" if failure.kind else statement_of(failure).translate(_FORMATTING)
        parts = (phase_of(test, failure), failure.subtest, statement, symptom.way, symptom.gist)
        key = hashlib.blake2b("\0".join(parts).encode(errors="replace"), digest_size=5).digest()
        flaky = result.outcome == "flaky"
        signatures.append(Signature(key, symptom.error, symptom.share, operations, flaky))
    return signatures


def all_covered(later: Iterable[Signature], earlier: Sequence[Signature]) -> bool:
    """Each earlier failure accounts for one later failure at most."""
    left = sorted(earlier, key=_size)
    for failure in sorted(later, key=_size):
        match = next((each for each in left if each.covers(failure)), None)
        if match is None:
            return False
        left.remove(match)
    return True


def _size(signature: Signature) -> tuple[float, float]:
    return signature.error or 0.0, signature.share or 0.0


def _within(size: float | None, baseline_size: float | None, margin: float) -> bool:
    """Return True if `size` is at most `margin` times `baseline_size`, or that sets no limit."""
    if not baseline_size:
        return True
    return size is not None and size <= margin * baseline_size

"""A fault is a wrong implementation of some JAX primitives. Most model a public report."""

from collections.abc import Callable
from dataclasses import dataclass

FAULTS = {}


@dataclass(frozen=True)
class Fault:
    primitives: tuple[str, ...]
    implementation: Callable  # called with the real primitive, its operands and its parameters
    report: str | None
    caught_by: str
    symptom: str  # the start of what the failing test says, or "crash"


def fault(primitives, report, caught_by, symptom="oddout.testing.comparison.Mismatch"):
    def register(implementation):
        FAULTS[implementation.__name__] = Fault(
            tuple(primitives.split()),
            implementation,
            report and f"https://github.com/{report}",
            caught_by,
            symptom,
        )
        return implementation

    return register

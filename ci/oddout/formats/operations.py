"""What the locator says of a failure, as it is stored in JUnit. Standard library only."""

import json
from dataclasses import asdict, dataclass, field
from typing import Literal

from oddout.core.digest import text_digest

# wrong: no rounding explains it. imprecise: as if computed with fewer bits. rounding: within what
# another order of summation gives. error: the backend raises instead of giving a result.
# derivative: its backward pass is wrong.
Severity = Literal["error", "wrong", "derivative", "imprecise", "rounding"]
LESS_PRECISE = ("imprecise", "rounding")

# JUnit properties of a failing testcase. It has none of them if nothing was tried.
OPERATION = "oddout.operation"  # an Operation as JSON; may repeat
NO_OPERATION = "oddout.no-operation"  # one sentence on why no operation is confirmed
LAST_PROGRAM = (
    "oddout.last-program"  # at a crash, hang or compile error: "compiling step at a.py:3"
)


@dataclass(frozen=True)
class SourceLine:
    """A line of the user's code that calls an operation."""

    source: str  # "lib/optim.py:12"
    function: str = ""
    code: str = ""  # the text of that line


@dataclass(frozen=True)
class Operation:
    """One primitive, or the fewest that differ only when compiled together."""

    primitives: list[str]  # JAX's names
    operands: list[str]  # as the test had them, such as "float32[4096]"
    severity: Severity
    summary: str  # completes "reduce_max on float32[4096] …", such as "loses NaN"
    confirmed: bool = False  # with it judged right, the test passes; if not, it only also differs
    source: str = ""  # "lib/optim.py:12"
    function: str = ""
    code: str = ""  # the text of that line
    context: str = ""  # such as "step 2 of a scan"
    limit: str = ""  # such as "right up to 4,095 elements"
    workaround: str = ""  # a variable's assignment, under which the script passes
    evidence: str = ""  # a bundle's folder, relative to the run folder
    # The operations around it, in order, each with the relative error that it adds; 1 at most.
    errors: list[tuple[str, float]] = field(default_factory=list)
    position: int = -1  # its place among those
    # The lines besides `source` at which the same operation differed in this test.
    other_sources: list[SourceLine] = field(default_factory=list)
    # Why a correct backend may give this result, as a sentence; empty if it may not.
    permitted: str = ""
    shared_by_cpu: bool = False  # the CPU's compiled result is wrong too, so JAX or XLA is at fault

    @property
    def id(self) -> str:
        """The same for one fault whatever the shapes, the line and the test."""
        classes = number_class(self.operands), severity_class(self.severity)
        return text_digest(" ".join([*sorted(set(self.primitives)), *classes]), 8)

    @property
    def title(self) -> str:
        names = " + ".join(self.primitives) + ", compiled together," * (len(self.primitives) > 1)
        operands = f" on {' and '.join(self.operands[:3])}" if self.operands else ""
        return f"{names}{operands} {self.summary}"

    def to_json(self) -> str:
        return json.dumps({name: value for name, value in asdict(self).items() if value != ""})


def number_class(operands: list[str]) -> str:
    """A kernel for integers or for complex numbers is another one than that for floats."""
    kinds = [kind for kind in ("complex", "float") if any(kind in each for each in operands)]
    return kinds[0] if kinds else "integer"


def severity_class(severity: Severity) -> str:
    """One fault may read as rounding in one test and as imprecise in the next."""
    return "imprecise" if severity == "rounding" else severity

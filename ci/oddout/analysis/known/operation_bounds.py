"""The dtypes, sizes, effects and error that an `operation` entry accepts."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from oddout.analysis.known.file import KnownFailure
from oddout.analysis.known.reasons import ERROR_MARGIN
from oddout.analysis.model import Located
from oddout.core.patterns import fits
from oddout.formats.operations import LESS_PRECISE

_MIN_ERROR_BOUND = 1e-15  # for a difference that has no magnitude, such as the sign of a zero
_OPERAND = r"([\w<>]+)\[([\d,]{0,200})\]"
_TITLE = re.compile(
    rf"[\w-]+(?: \+ [\w-]+)*(?:, compiled together,)? "
    rf"on (?P<operands>{_OPERAND}(?: and {_OPERAND})*) (?P<summary>.+)"
)
_OPERANDS_IN_TITLE = 3
_RELATIVE_ERROR = re.compile(r"\bby (\d+(?:\.\d+)?e[-+]\d+)")
_SPECIAL_VALUE_EFFECT = re.compile(r"(loses|misses|gives) (NaN|infinity)")
_SIZE_THRESHOLD = re.compile(r"up to (\d[\d,]{0,24}) elements")


class OperationBounds(NamedTuple):
    """Keys of an entry, under the same names. None or an empty tuple sets no bound."""

    dtypes: tuple[str, ...] = ()
    min_size: int | None = None
    max_size: int | None = None
    effect: tuple[str, ...] = ()
    max_operation_error: float | None = None


def find_violation(entry: KnownFailure, operation: Located) -> str | None:
    """Return how `operation` exceeds the bounds of `entry`, or None if it is within them."""
    bounds = _get_bounds(entry)
    for dtype in get_dtypes(operation.operands) if bounds.dtypes else ():
        if not any(fits(pattern, dtype) for pattern in bounds.dtypes):
            return f"{dtype} is not among the accepted dtypes"
    size = _get_size(operation.operands)
    if bounds.min_size is not None and size < bounds.min_size:
        return f"its size of {size:,} is below the accepted minimum of {bounds.min_size:,}"
    if bounds.max_size is not None and size > bounds.max_size:
        return f"its size of {size:,} is above the accepted maximum of {bounds.max_size:,}"
    if bounds.effect and get_effect(operation.summary) not in bounds.effect:
        return f"the accepted effect is {' or '.join(map(repr, bounds.effect))}"
    max_error = bounds.max_operation_error
    if max_error is not None and _get_error(operation) > max_error:
        return f"its error is above the accepted maximum of {max_error:g}"
    return None


def has_bounds(entry: KnownFailure) -> bool:
    return _get_bounds(entry) != OperationBounds()


def compute_bounds(operations: Sequence[Located], *, has_threshold: bool) -> OperationBounds:
    """Return the bounds that enclose `operations`, which share an id, dtypes and an effect.

    `has_threshold` says that the fault was measured to start at some size, so it has no maximum.
    """
    sizes = [_get_size(operation.operands) for operation in operations]
    smallest_faulty_sizes = [
        int(match[1].replace(",", "")) + 1
        for operation in operations
        if (match := _SIZE_THRESHOLD.search(operation.limit))
    ]
    first = operations[0]
    is_imprecise = first.severity in LESS_PRECISE
    return OperationBounds(
        dtypes=get_dtypes(first.operands),
        min_size=min(sizes + smallest_faulty_sizes),
        max_size=None if has_threshold else max(sizes),
        effect=(get_effect(first.summary),) if first.severity == "wrong" else (),
        max_operation_error=_add_margin(max(map(_get_error, operations))) if is_imprecise else None,
    )


def get_dtypes(operands: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({operand.partition("[")[0] for operand in operands}))


def get_effect(summary: str) -> str:
    """Return the value of the `effect` key that describes an operation's `summary`."""
    match = _SPECIAL_VALUE_EFFECT.match(summary)
    return match[0].replace("misses", "loses") if match else "wrong values"


@lru_cache(maxsize=1024)
def _get_bounds(entry: KnownFailure) -> OperationBounds:
    bounds = OperationBounds(*(getattr(entry, key) for key in OperationBounds._fields))
    return _parse_title(entry) if bounds == OperationBounds() else bounds


def _parse_title(entry: KnownFailure) -> OperationBounds:
    """Return the bounds of an entry whose only record of the accepted case is its default reason.

    That reason is the operation's title, such as "reduce_max on float32[4096] loses NaN".
    """
    title = _TITLE.fullmatch(entry.reason)
    if not title:
        return OperationBounds()
    operands = title["operands"].split(" and ")
    error = _RELATIVE_ERROR.search(title["summary"])
    return OperationBounds(
        dtypes=get_dtypes(operands) if len(operands) < _OPERANDS_IN_TITLE else (),
        min_size=_get_size(operands),
        effect=(get_effect(title["summary"]),) if entry.severity == "wrong" else (),
        max_operation_error=_add_margin(float(error[1])) if error else None,
    )


def _get_size(operands: Iterable[str]) -> int:
    """Return the element count of the largest operand, or 0 if there is none."""
    matches = filter(None, (re.fullmatch(_OPERAND, operand) for operand in operands))
    shapes = (map(int, re.findall(r"\d+", match[2])) for match in matches)
    return max(map(math.prod, shapes), default=0)


def _get_error(operation: Located) -> float:
    """Return the relative error. One that was not measured is infinite, except for rounding."""
    if match := _RELATIVE_ERROR.search(operation.summary):
        return float(match[1])
    return 0.0 if operation.severity == "rounding" else math.inf


def _add_margin(error: float) -> float | None:
    bound = float(f"{max(ERROR_MARGIN * error, _MIN_ERROR_BOUND):.2g}")
    return bound if bound < math.inf else None

"""Diagnoses a failed array comparison from its message, where no evidence was kept.

The rules are those for arrays, applied to the few elements that a message shows.
"""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

from oddout.core.diagnosis_rules import JUST_PAST, Diagnosis, Element, Errors, Precision, bulk_of

_COMPARISON = re.compile(
    r"Not equal to tolerance|(?:Arrays|Items) are not (?:almost )?equal|Mismatched elements"
    r"|-likes are not (?:close|equal)"
)
_NON_FINITE = re.compile(r"(nan|inf) location mismatch|\b(nan|inf)\b", re.IGNORECASE)
_PAIR = re.compile(r"\]: (\S+) \(ACTUAL\), (\S+) \(DESIRED\)")
_ARRAY = re.compile(
    r"\n ?(?:ACTUAL|DESIRED|x|y): (?:[aA]rray\()?([^)\n]*(?:\n(?! ?(?:DESIRED|y): )[^)\n]*)*)"
)
_FLOAT = r"\d++(?:\.\d*+(?:e[-+]?\d+)?|e[-+]\d+)"
_REAL = re.compile(rf"(?<![\w.])-?{_FLOAT}")
_NUMBER = re.compile(rf"{_REAL.pattern}(?: *[-+]{_FLOAT} *j)?")
# These two start with fixed text and then look behind, which is several times quicker.
_DIFFERENCE = re.compile(r" difference(?<=(absolute|relative) difference)[a-z ]*: ([\d.e+-]+)")
_TOLERANCE = re.compile(r"tol=(?<=([ra])tol=)([\d.e+-]*\d)")
_EXPONENT = re.compile("e[-+]")
_DECIMALS = re.compile(r"equal to (\d{1,2}) decimals")
_SHARE = re.compile(r"Mismatched elements: (\d{1,18}) / (\d{1,18})")
_OWN_VALUES = re.compile(
    r": (\d{1,18}) of ([1-9]\d{0,18}) elements.*; worst at .*: got (\S+), expected (\S+); "
    r"absolute error (\S+) \(allowed (\S+)\), relative error \S+, (\S+) ulp"
)
_OWN_RATIO = re.compile(r"is too large in .*: (\S+) \(allowed (\S+)\)")
_HALF, _BRAIN = Precision(2.0**-10, 2.0**-14), Precision(2.0**-7, 2.0**-126)
_SINGLE, _DOUBLE = Precision(2.0**-23, 2.0**-126), Precision(2.0**-52, 2.0**-1022)
_DTYPES = {"bfloat16": _BRAIN, "float16": _HALF, "float32": _SINGLE, "complex64": _SINGLE}
_PRINTED = 1e-6  # NumPy shows six decimals of the arrays, and every digit of a mismatch


class Compared(NamedTuple):
    diagnosis: Diagnosis
    detail: str
    error: float | None = None  # these two as in Result
    share: float | None = None


def read_comparison(message: str) -> Compared | None:
    """None if this is no array comparison."""
    if "Mismatch: " in message[:60]:
        return _own_comparison(message)
    if not _COMPARISON.search(message):
        return None
    differences = _floats(_DIFFERENCE.findall(message))
    # With a finite difference to report, any NaN that is shown is in both arrays.
    if "location mismatch" in message or (not differences and _NON_FINITE.search(message)):
        return Compared("non-finite", _non_finite(message))
    if "(shapes " in message:
        return Compared("wrong-values", "the result has the wrong shape", math.inf)
    return _NumpyMessage(message, differences).read()


class _NumpyMessage:
    """It has the start of both arrays, up to five mismatches, and the largest differences."""

    def __init__(self, message: str, differences: dict[str, float]) -> None:
        self.message = message
        self.absolute = differences.get("absolute", 0.0)
        self.relative = differences.get("relative", 0.0)
        tolerances = _floats(_TOLERANCE.findall(message))
        self.rtol, self.atol = tolerances.get("r", 0.0), tolerances.get("a", 0.0)
        if not tolerances and (decimals := _DECIMALS.search(message)):
            self.atol = 1.5 * 10.0 ** -int(decimals[1])
        counts = _SHARE.search(message)
        self.wrong, self.total = (int(counts[1]), int(counts[2])) if counts else (0, 0)
        self.arrays = [*_ARRAY.findall(message), "", ""][:2]
        actual, self.expected = map(_numbers_in, self.arrays)
        if len(self.expected) == 1 and "[" not in self.arrays[1]:
            self.expected *= max(len(actual), 1)
        self.blur = _PRINTED
        if all(map(_EXPONENT.search, self.arrays)):
            self.blur *= max(map(abs, actual + self.expected), default=0.0)
        is_cut = self.arrays[0].endswith("...")
        in_step = is_cut or len(actual) == len(self.expected)
        self.shown = self._elements(actual) if in_step else []
        self.mismatches = []
        if "(ACTUAL)" in message:
            pairs = filter(None, map(_numbers, _PAIR.findall(message)))
            self.mismatches = [Element(a, b, self._allowed(b), True) for a, b in pairs]

    def read(self) -> Compared:
        errors, share = self._errors(), self.wrong / self.total if self.total else None
        if errors and (reading := _apply_rules(errors)):
            diagnosis, detail = reading
            if diagnosis in ("rounding", "reduced-precision") and self.absolute:
                by_rtol = 0 < self.relative < min(1, 10 * max(errors.largest, self.rtol))
                key, size = ("rtol", self.relative) if by_rtol else ("atol", self.absolute)
                detail += f"; {key}={1.1 * size:.2g} would pass"
            return Compared(diagnosis, detail, errors.largest, share)
        count = f"{self.wrong} of {self.total} values differ" if self.total else "the values differ"
        size_text = f", by up to {self.absolute:.3g}" if self.absolute else ""
        is_partly = share and share <= 0.5 and (self._shows_a_right_one() or not self.shown)
        return Compared(
            "partly-wrong" if is_partly else "wrong-values",
            f"{count} from the reference{size_text}",
            errors.largest if errors else None,
            share,
        )

    def _shows_a_right_one(self) -> bool:
        close = self.absolute / 100
        return any(each.size and not each.wrong and each.error <= close for each in self.shown)

    def _allowed(self, expected: complex) -> float:
        return self.atol + self.rtol * abs(expected)

    def _elements(self, actual: list[complex]) -> list[Element]:
        return [
            Element(a, b, (allowed := self._allowed(b)), abs(a - b) > allowed + self.blur)
            for a, b in zip(actual, self.expected, strict=False)
        ]

    def _errors(self) -> Errors | None:
        sizes = [*map(abs, self.expected or [m.expected for m in self.mismatches])]
        is_blurred = 0 < self.absolute < 10 * self.blur
        shown = [] if is_blurred else self.shown
        found = max(len(self.mismatches), sum([element.wrong for element in shown]))
        unseen = []
        if self.absolute and found < max(self.wrong, 1):
            # With both of the largest differences, which need not be one element's.
            size = self.absolute / self.relative if self.relative else 0.0
            unseen = [Element(size - self.absolute, size, self._allowed(size), True)]
        if not (found or unseen):
            return None
        sample = shown or _with_right_ones(self.mismatches or unseen, self.wrong, self.total)
        return Errors(
            sample,
            self.mismatches,
            total=self.total or len(sample),
            bulk=bulk_of(sizes),
            precision=self._precision(),
            unseen=unseen,
            blur=self.blur if shown else 0.0,
        )

    def _precision(self) -> Precision:
        if any(self.arrays) and not self.shown and not _NUMBER.search(self.arrays[0]):
            return Precision()
        for name, precision in _DTYPES.items():
            if name in self.message:
                return precision
        if self.arrays[0] and not self.arrays[0].endswith("..."):
            return _DOUBLE
        # NumPy cuts a long array short before its dtype. The digits tell it, or the tolerance.
        if not self.mismatches:
            return _DOUBLE if 0 < self.rtol + self.atol < 1e-9 else _SINGLE
        sides = [m.actual for m in self.mismatches], [m.expected for m in self.mismatches]
        bits = min(max(_bits(value.real) for value in side) for side in sides)
        is_half = 8 < bits <= 11 and self.rtol + self.atol >= 1e-4
        return _DOUBLE if bits > 24 else _HALF if is_half else _SINGLE


def _bits(value: float) -> int:
    """How long a mantissa it needs."""
    return math.frexp(value)[0].as_integer_ratio()[0].bit_length()


def _with_right_ones(mismatches: list[Element], wrong: int, total: int) -> list[Element]:
    """A sample in which most elements are right if most of the array's are."""
    right = [Element(each.expected, each.expected, each.allowed, False) for each in mismatches]
    return mismatches + 2 * right if 2 * wrong < total else mismatches


def _apply_rules(errors: Errors) -> tuple[Diagnosis, str] | None:
    return (
        errors.rounding()
        or errors.conjugated()
        or errors.scaled()
        or errors.reduced_precision()
        or errors.just_past()
    )


def _own_comparison(message: str) -> Compared:
    """oddout.testing's message, from a run by plain pytest. It shows the worst element."""
    detail = "; ".join(message.partition("Mismatch: ")[2].splitlines()[:3])
    if "NaN or infinit" in detail:
        return Compared("non-finite", detail)
    values, ratio = _OWN_VALUES.search(detail), _OWN_RATIO.search(detail)
    if ratio and (numbers := _numbers(ratio.groups())) and numbers[1]:
        excess = abs(numbers[0] / numbers[1])
        return Compared("rounding" if excess <= JUST_PAST else "wrong-values", detail, excess)
    if not (values and (numbers := _numbers(values.groups()))):
        return Compared("wrong-values", detail, math.inf)
    wrong, total, actual, expected, error, allowed, ulps = (number.real for number in numbers)
    worst = Element(actual and expected + error, expected, allowed, True)
    gap = error / ulps if ulps else 0.0
    # A unit in the last place is under eps times the value, or that of the smallest normal one.
    fitting = (
        each
        for each in (_DOUBLE, _SINGLE, _HALF, _BRAIN)
        if 0.4 < gap / (each.eps * max(abs(expected), each.smallest_normal) or math.inf) < 1.1
    )
    precision = Precision() if values[3].lstrip("-").isdecimal() else next(fitting, _DOUBLE)
    sample = _with_right_ones([worst], int(wrong), int(total))
    errors = Errors(sample, [], total=int(total), bulk=0.0, precision=precision)
    reading = errors.rounding() or errors.reduced_precision() or errors.just_past()
    return Compared(
        reading[0] if reading else "wrong-values", detail, errors.largest, wrong / total
    )


def _non_finite(message: str) -> str:
    actual, reference = [*_ARRAY.findall(message), "", ""][:2]
    found = _NON_FINITE.search(message)
    word = "infinity" if found and "inf" in found[0].lower() else "NaN"
    in_actual, in_reference = (bool(_NON_FINITE.search(array)) for array in (actual, reference))
    if in_actual == in_reference:
        return f"{word} in other places than in the reference"
    if in_actual:
        return f"{word} where the reference is finite"
    return f"a finite value where the reference is {word}"


def _floats(pairs: list[tuple[str, str]]) -> dict[str, float]:
    try:
        return {key: min(abs(float(text)), 1e150) for key, text in pairs}
    except ValueError:
        return {}


def _numbers_in(array: str) -> list[complex]:
    if "j" in array:
        return _numbers(_NUMBER.findall(array))
    return _bounded([*map(float, _REAL.findall(array))])


def _numbers(texts: Iterable[str]) -> list[complex]:
    try:
        return _bounded([complex(text.replace(" ", "")) for text in texts])
    except (ValueError, OverflowError):
        return []


def _bounded(numbers: list[complex]) -> list[complex]:
    return numbers if sum(map(abs, numbers)) < 1e150 else []  # so that nothing overflows later

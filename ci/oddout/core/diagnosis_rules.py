"""The rules that tell rounding from a wrong result, for arrays and for a message about them.

They rest on the size of the errors against the dtype's precision, which one fault keeps from case
to case, and as little as possible on the tolerance. Standard library only: triage uses them too.
"""

import math
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Literal, NamedTuple

Diagnosis = Literal[
    "non-finite",
    "reduced-precision",
    "rounding",
    "conjugated",
    "transposed",
    "scaled",
    "partly-wrong",
    "wrong-values",
    "crash",
    "hang",
    "out-of-memory",
    "unsupported",
    "broken-environment",
    "error",
]
Reading = tuple[Diagnosis, str]

JUST_PAST = 4  # times the tolerance
_REDUCED_AT_MOST = 2.0**-6  # relative error: a few roundings to bfloat16
_SLIGHT, _GROSS = 0.01, 0.25  # errors relative to the element itself
_RESIDUE = 1e-14  # of the largest value: what a float64 reference has where zero is right
_CROWD = 16  # elements, among which one may well have lost every digit to cancellation
_SPREAD = 16  # how far one rounding error may exceed those of its neighbours
_ACTUAL, _ERROR, _SIZE = map(attrgetter, ("actual", "error", "size"))


class Element:
    """One value of the result beside its reference. `allowed` is the tolerance there."""

    __slots__ = ("actual", "allowed", "error", "expected", "size", "wrong")

    def __init__(self, actual: complex, expected: complex, allowed: float, wrong: bool) -> None:
        self.actual, self.expected, self.allowed, self.wrong = actual, expected, allowed, wrong
        self.error, self.size = abs(actual - expected), abs(expected)


class Precision(NamedTuple):
    """Of the less precise side, since many tests name their reference first. Zero for integers."""

    eps: float = 0.0
    smallest_normal: float = 0.0

    @property
    def noise(self) -> float:
        """What honest arithmetic loses. Half precisions accumulate in float32."""
        return self.eps * (4 if self.eps > 1e-4 else 128)


def bulk_of(sizes: Sequence[float]) -> float:
    """The size of the larger elements; zero in a sweep over many magnitudes, which has no bulk."""
    residue = _RESIDUE * max(sizes, default=0.0)
    sizes = sorted([size for size in sizes if size > residue])
    high = _quantile(sizes, 0.75)
    return 0.0 if _quantile(sizes, 0.25) < high / 1000 else high


class Errors:
    """Finite elements of a failed comparison. Each rule recognises one fault, or returns None.

    `sample` stands for all `total` elements, and `worst` adds wrong ones that it may have missed.
    Of a message, `unseen` is as wrong as any element that is not shown can be, and `blur` is the
    absolute error that printing may have added.
    """

    def __init__(
        self,
        sample: Sequence[Element],
        worst: Sequence[Element],
        *,
        total: int,
        bulk: float,
        precision: Precision,
        unseen: Sequence[Element] = (),
        blur: float = 0.0,
    ) -> None:
        self._sample, self._seen = sample, [*sample, *worst]
        self._all = [*self._seen, *unseen]
        self._wrong = [element for element in self._all if element.wrong]
        self._total, self._bulk, self._precision, self._blur = total, bulk, precision, blur
        self._noise = precision.noise
        self._slight = max(_SLIGHT, 2 * self._noise)
        sound = [each.error for each in sample if each.error < self._slight * each.size]
        self._neighbours_error = _quantile(sorted(sound), 0.9) if sound else 0.0
        self._most_error = max(map(_ERROR, self._all), default=0.0)
        # The largest error, relative to its element or to the bulk that it cancelled from.
        self.largest = max([_ratio(e.error, self._scale(e)) for e in self._wrong], default=0.0)

    def rounding(self) -> Reading | None:
        if not (self._noise and self._wrong):
            return None
        tiny = self._precision.smallest_normal
        if not any(map(_ACTUAL, self._wrong)) and max(map(_ERROR, self._wrong)) < tiny:
            return "rounding", "subnormal values are flushed to zero"
        if all(map(self._is_rounded, self._wrong)):
            return "rounding", "errors are at the level of rounding"
        return None

    def conjugated(self) -> Reading | None:
        if self._explains(lambda actual: actual.conjugate()):
            return "conjugated", "the result is the complex conjugate of the reference"
        return None

    def scaled(self) -> Reading | None:
        top = max(self._sample, key=_SIZE, default=None)
        if not (top and top.expected):
            return None
        factor = top.actual / top.expected
        if not (1e-150 < abs(factor) < 1e150 and self._explains(lambda actual: actual / factor)):
            return None
        # Any two numbers have a ratio. It takes a third, or a round ratio, to mean something.
        distinct = len({each.expected for each in self._sample} - {0})
        noise = max(self._noise, 2 * self._blur / min(abs(top.actual), top.size))
        ratio = max(abs(factor), 1 / abs(factor))
        is_round = abs(ratio - round(ratio)) <= noise * ratio < 0.01
        is_round &= abs(factor.imag) <= noise and top.expected.real % 1 != 0
        near_one = abs(factor - 1) <= _REDUCED_AT_MOST
        enough = 3 if not near_one else 8 if len(self._sample) == self._total else 5
        if distinct >= enough or (is_round and not near_one):
            factor = factor if abs(factor.imag) > noise * abs(factor) else factor.real
            shown = f"1{factor - 1:+.2g}" if near_one else f"{factor:.5g}"
            return "scaled", f"the result is {shown} times the reference"
        return None

    def reduced_precision(self) -> Reading | None:
        if not 0 < self._noise < 1e-4:
            return None
        limit = 4 * _REDUCED_AT_MOST
        if self._most_error > limit * max(map(_SIZE, self._all)):
            return None
        # An element that is zero on both sides is right under most faults, so it shows nothing.
        telling = [each for each in self._sample if each.wrong or each.expected]
        relative = sorted(_ratio(each.error, self._scale(each)) for each in telling)
        typical = _quantile(relative, 0.5)
        if not max(self._noise / 8, 2.0**-32) < typical < _REDUCED_AT_MOST / 2:
            return None
        if self.largest > limit:
            # Only cancellation excuses that, and it leaves more middling errors than large ones.
            large = sum(error > limit for error in relative)
            middling = sum(_SLIGHT < error <= limit for error in relative)
            if self._bulk or large > len(relative) / 10 or middling < max(large, 2):
                return None
        level = "float32" if typical < 4e-6 else "TF32 or float16" if typical < 7e-4 else "bfloat16"
        return "reduced-precision", f"relative errors near {typical:.0e}, as if computed in {level}"

    def just_past(self) -> Reading | None:
        if not (self._noise and self._wrong):
            return None
        excess = 0.0
        for each in self._wrong:
            excess = max(excess, _ratio(each.error, each.allowed))
            if excess > JUST_PAST:
                return None
        return "rounding", f"at most {excess:.2g} times the tolerance"

    def _scale(self, element: Element) -> float:
        """What an element's error is relative to.

        A small element among large ones may come from cancellation, and carry their absolute
        error. That is believed only where they show such an error themselves.
        """
        size, error = element.size, element.error
        if size >= self._bulk:
            return size
        is_noise = error >= 4 * size or (element.actual == 0 and size > 1e-20 * self._bulk)
        if is_noise and size <= _RESIDUE * self._bulk:
            return self._bulk
        is_plausible = error < _GROSS * size or self._total >= _CROWD
        is_shown = error <= _SPREAD * self._neighbours_error
        return self._bulk if is_plausible and is_shown else size

    def _is_rounded(self, element: Element) -> bool:
        is_slight = element.error <= self._slight * element.size
        scale = max(self._scale(element), self._bulk if is_slight else 0.0)
        return element.error <= self._noise * scale

    def _explains(self, correct: Callable[[complex], complex]) -> bool:
        """Whether a correction removes nearly all of the error, and does more than rounding."""
        most_left = 0.0
        for each in self._seen:
            left = abs(correct(each.actual) - each.expected)
            noise = self._noise * max(each.size, self._bulk) + 4 * self._blur
            if not left <= max(each.allowed, noise):
                return False
            most_left = max(most_left, left)
        return most_left < max(map(_ERROR, self._seen), default=0.0) / 8


def _ratio(error: float, scale: float) -> float:
    return error / scale if scale else math.inf if error else 0.0


def _quantile(ordered: Sequence[float], share: float) -> float:
    if not ordered:
        return 0.0
    below, part = divmod(share * (len(ordered) - 1), 1)
    return (1 - part) * ordered[int(below)] + part * ordered[math.ceil(below + part)]

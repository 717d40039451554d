"""Statements about parameters, and the cases that satisfy them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from oddout.core.test_ids import listed, natural_order

UNSET = "(none)"
_AMOUNT = re.compile(
    r"((?!(?:b?float|complex|u?int|bf|[fcsu])\d)[A-Za-z_=]*)(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)"
)


class Term(NamedTuple):
    parameter: str
    values: frozenset[str]  # all that satisfy it
    bound: str = ""  # "≥ 4096", if it is a threshold


Case = Mapping[str, str]
Clause = tuple[Term, ...]  # holds if all its terms do


class Cases:
    """A table of cases. A subset is an integer with a bit for each, so `&` intersects two."""

    def __init__(self, cases: Sequence[Case]) -> None:
        self.cases = cases
        self.all = int.from_bytes(b"\1" * len(cases))
        self._columns: dict[str, list[str]] = {}
        self._values: dict[str, frozenset[str]] = {}
        self._subsets: dict[Term, int] = {}
        self._by_value: dict[str, dict[str, int]] = {}

    def values(self, parameter: str) -> frozenset[str]:
        if parameter not in self._values:
            self._columns[parameter] = [case.get(parameter, UNSET) for case in self.cases]
            self._values[parameter] = frozenset(self._columns[parameter])
        return self._values[parameter]

    def by_value(self, parameter: str) -> dict[str, int]:
        """The subset that has each value. For a parameter with few of them."""
        if parameter not in self._by_value:
            flags = {value: bytearray(len(self.cases)) for value in self.values(parameter)}
            for at, value in enumerate(self._columns[parameter]):
                flags[value][at] = 1
            self._by_value[parameter] = {v: int.from_bytes(own) for v, own in flags.items()}
        return self._by_value[parameter]

    def satisfying(self, clause: Iterable[Term]) -> int:
        subset = self.all
        for term in clause:
            if (own := self._subsets.get(term)) is None:
                own = self._subsets[term] = self._having(term.parameter, term.values)
            subset &= own
        return subset

    def _having(self, parameter: str, values: frozenset[str]) -> int:
        values &= self.values(parameter)
        if parameter in self._by_value:
            return sum(map(self._by_value[parameter].__getitem__, values))
        return int.from_bytes(bytes(map(values.__contains__, self._columns[parameter])))

    def values_in(self, subset: int, term: Term) -> frozenset[str]:
        """Those of the term's values that occur in the subset."""
        having = self.by_value(term.parameter)
        return frozenset(value for value in term.values if having.get(value, 0) & subset)

    def some(self, subset: int, most: int) -> Iterator[Case]:
        for _ in range(min(most, subset.bit_count())):
            yield self.first(subset)
            subset ^= 1 << (subset.bit_length() - 1)

    def first(self, subset: int) -> Case:
        return self.cases[len(self.cases) - 1 - subset.bit_length() // 8]


@lru_cache(maxsize=4096)
def term_for(name: str, values: frozenset[str], domain: frozenset[str]) -> Term:
    """The term that holds for just these values: a bound, if there is one."""
    bounds = thresholds(name, values, domain)
    return next((bound for bound in bounds if bound.values == values), Term(name, values))


def thresholds(name: str, values: frozenset[str], domain: frozenset[str]) -> Iterator[Term]:
    """Bounds that hold for all `values` and rule out others, if the parameter is an amount."""
    if len(values) > 1 and (amounts := _amounts(name, domain)):
        for sign, direction in (("≥", 1), ("≤", -1)):
            edge = min(values, key=lambda value: (direction * amounts[value], value))
            within = [v for v in domain if direction * amounts[v] >= direction * amounts[edge]]
            if len(within) < len(domain):
                yield Term(name, frozenset(within), f"{sign} {edge.rpartition('=')[2]}")


@lru_cache(maxsize=256)
def _amounts(name: str, domain: frozenset[str]) -> dict[str, float]:
    found = [amount for value in domain if (amount := _AMOUNT.fullmatch(value))]
    units = {amount[1].removesuffix("=") for amount in found}
    # Seeds are labels, as are the numbers that pytest gives to values it cannot print: shape3.
    labels = "seed" in name or "seed" in units or any(a[1] in ("shape", "dtype") for a in found)
    if len(found) < len(domain) or len(units) > 1 or labels:
        return {}
    return {amount[0]: float(amount[2]) for amount in found}


def label(parameter: str) -> str:
    return f"parameter {parameter}" if parameter.isdecimal() else parameter


def in_words(clauses: Sequence[Clause]) -> str:
    def statement(term: Term) -> str:
        values = sorted(term.values, key=natural_order)
        if term.bound:
            return term.bound
        if values[1:] and clauses[1:]:  # "or" is taken by the alternatives
            return f"is one of {listed(values, '')}"
        return f"is {listed(values, 'or')}"

    return "; or when ".join(
        " and ".join(f"{label(term.parameter)} {statement(term)}" for term in clause)
        for clause in clauses
    )

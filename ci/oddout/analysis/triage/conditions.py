"""Finds the simplest condition on the parameters that separates failing from passing cases.

A condition is one clause, or a few alternatives. "Simplest" is the fewest terms, then the shortest
to state. A rule that takes as long to state as the list of failing cases explains nothing.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, reduce
from itertools import chain, combinations
from operator import and_, itemgetter, or_

from oddout.analysis.model import Condition
from oddout.analysis.triage.clauses import (
    UNSET,
    Case,
    Cases,
    Clause,
    Term,
    in_words,
    label,
    term_for,
    thresholds,
)
from oddout.core.test_ids import listed, natural_order

_MOST_TERMS, _MOST_CANDIDATES, _MOST_ALTERNATIVES, _MOST_STRAYS = 5, 12, 3, 3
_MOST_CASES_FOR_ALTERNATIVES = 5_000
_NEARLY_ALL, _EXCEPTIONS_NAMED = 0.8, 3
_BITS_AGAINST_CHANCE = 7  # random failures save this many about once in 2**7
_Column = dict[str, tuple[int, int]]  # for each value, the failing and passing cases that have it
_Widened = tuple[int, dict[str, list[str]]]  # a clause's failing cases, and its values


def find_condition(failing: Sequence[Case], passing: Cases) -> Condition | None:
    """None where the cases show nothing: no parameters, or failures that follow no rule."""
    search = _Search(Cases(failing), passing)
    if not search.domains:
        return None
    if not passing.cases:
        total = len(failing)
        return (
            Condition({}, f"fails in every case ({total} of {total})", True) if total > 1 else None
        )
    clauses = search.enclosing_clauses()
    if exact := [clause for clause in clauses if not passing.satisfying(clause)]:
        simplest, *rivals = sorted(exact, key=search.length)
        return search.describe([simplest], rivals)
    alternatives = search.alternatives()
    if search.satisfied(alternatives) == len(failing) and search.saving(alternatives) > -2:
        return search.describe(alternatives)
    # An inexact rule must be far shorter to state than a list of the failing cases.
    inexact = ([clause] for clause in (*clauses, *search.likely_clauses()))
    savings = [(search.saving(rule), rule) for rule in (alternatives, *inexact)]
    saving, best = max(savings, key=itemgetter(0))
    return search.describe(best) if saving > _BITS_AGAINST_CHANCE else None


class _Search:
    """The candidate rules for one set of failing and passing cases, and their costs."""

    def __init__(self, failing: Cases, passing: Cases) -> None:
        self.failing, self.passing = failing, passing
        parameters = dict.fromkeys(chain.from_iterable(failing.cases))
        self.domains = {name: failing.values(name) | passing.values(name) for name in parameters}

    def enclosing_clauses(self) -> list[Clause]:
        """Clauses that every failing case satisfies, up to the size of the first that fits best."""
        terms = [term for name in self.domains for term in self._enclosing_terms(name)]
        terms = sorted(terms, key=lambda term: self._passes([term]))[:_MOST_CANDIDATES]
        terms.sort(key=lambda term: list(self.domains).index(term.parameter))
        fewest = self._passes(terms)
        clauses: list[Clause] = []
        for size in range(1, _MOST_TERMS + 1):
            clauses += (found := list(combinations(terms, size)))
            if fewest in map(self._passes, found):
                break
        return clauses

    def _enclosing_terms(self, name: str) -> Iterator[Term]:
        values, domain = self.failing.values(name), self.domains[name]
        if len(values) == len(domain):
            return
        bounds = list(thresholds(name, values, domain))
        yield from bounds
        # Naming a value for nearly every failing case, as with seeds, explains nothing.
        most = 8 if min(values)[:1].isalpha() else 3
        lists_the_cases = len(values) > most and 2 * len(values) > len(self.failing.cases)
        if not lists_the_cases and all(bound.values != values for bound in bounds):
            yield Term(name, values)

    def likely_clauses(self) -> list[Clause]:
        """Clauses of the values that fail most often, which may have exceptions on both sides."""
        terms = []
        for name, domain in list(self.domains.items())[:8]:
            if not 1 < len(domain) <= 32:
                continue
            failing, passing = self.failing.by_value(name), self.passing.by_value(name)
            rates = {v: _failure_rate(own, passing.get(v, 0)) for v, own in failing.items()}
            highest = max(rates.values())
            values = frozenset(value for value, rate in rates.items() if 2 * rate > highest)
            if values != domain:
                terms.append(term_for(name, values, domain))
        clauses = (clause for size in (1, 2, 3) for clause in combinations(terms, size))
        nearly_all = _NEARLY_ALL * len(self.failing.cases)
        return [
            clause
            for clause in clauses
            if (inside := self.failing.satisfying(clause)).bit_count() >= nearly_all
            if _failure_rate(inside, self.passing.satisfying(clause)) >= _NEARLY_ALL
        ]

    def alternatives(self) -> list[Clause]:
        """A few clauses that between them match most failing cases, and no passing one."""
        failing = len(self.failing.cases)
        if failing < 4 or failing + len(self.passing.cases) > _MOST_CASES_FOR_ALTERNATIVES:
            return []
        names = [name for name, domain in self.domains.items() if 1 < len(domain) <= 32][:8]
        columns = {name: self._column(name) for name in names}
        clauses: list[Clause] = []
        left, strays = self.failing.all, 0
        while left and len(clauses) < _MOST_ALTERNATIVES:
            around = self._clauses_around(self.failing.first(left), columns)
            matched, terms = max(around, key=lambda c: (c[0] & left).bit_count(), default=(0, {}))
            if matched.bit_count() > 1:
                clauses.append(
                    tuple(term_for(n, frozenset(own), self.domains[n]) for n, own in terms.items())
                )
                left &= ~matched
            else:  # a stray failure, which no rule shares with another
                left ^= 1 << (left.bit_length() - 1)
                if (strays := strays + 1) > min(_MOST_STRAYS, failing // 5):
                    break
        return self._without_repeats(clauses)

    def _without_repeats(self, clauses: list[Clause]) -> list[Clause]:
        """Drop the values, and whole clauses, that add no case to the other alternatives."""
        for at in reversed(range(len(clauses))):
            others = reduce(or_, map(self.failing.satisfying, clauses[:at] + clauses[at + 1 :]), 0)
            own = self.failing.satisfying(clauses[at]) & ~others
            if not own:
                del clauses[at]
                continue
            clauses[at] = tuple(
                term if term.bound else Term(term.parameter, self.failing.values_in(own, term))
                for term in clauses[at]
            )
        return clauses

    def _column(self, name: str) -> _Column:
        failing, passing = self.failing.by_value(name), self.passing.by_value(name)
        return {value: (own, passing.get(value, 0)) for value, own in failing.items()}

    def _clauses_around(self, seed: Case, columns: dict[str, _Column]) -> Iterator[_Widened]:
        """The widest clauses that hold for `seed` and for no passing case."""
        alike = {name: column[seed.get(name, UNSET)] for name, column in columns.items()}
        passing = {name: subsets[1] for name, subsets in alike.items()}
        found: list[set[str]] = []
        for size in (1, 2, 3):
            for narrow in combinations(columns, size):
                if reduce(and_, map(passing.__getitem__, narrow)):
                    continue
                if not any(each.issubset(narrow) for each in found):
                    found.append(set(narrow))
                    yield self._widened({name: alike[name] for name in narrow}, columns)

    def _widened(
        self, subsets: dict[str, tuple[int, int]], columns: dict[str, _Column]
    ) -> _Widened:
        """Each parameter in turn gains the values that add failing cases and no passing one."""
        terms: dict[str, list[str]] = {}
        for name in subsets:
            failing, passing = self.failing.all, self.passing.all
            for other, (fails, passes) in subsets.items():
                if other != name:
                    failing, passing = failing & fails, passing & passes
            terms[name], own_failing, own_passing = [], 0, 0
            for value, (fails, passes) in columns[name].items():
                if fails & failing and not passes & passing:
                    terms[name].append(value)
                    own_failing, own_passing = own_failing | fails, own_passing | passes
            subsets[name] = own_failing, own_passing
        return failing & own_failing, terms

    def _passes(self, clause: Iterable[Term]) -> int:
        return self.passing.satisfying(clause).bit_count()

    def length(self, clause: Clause) -> float:
        """Roughly, the bits that it takes to state the clause."""
        return sum(
            1 + _bits(len(self.domains[term.parameter]), 1 if term.bound else len(term.values))
            for term in clause
        )

    def satisfied(self, clauses: Sequence[Clause]) -> int:
        """How many of the failing cases the rule accounts for."""
        return reduce(or_, map(self.failing.satisfying, clauses), 0).bit_count()

    def saving(self, clauses: Sequence[Clause]) -> float:
        """The bits saved by stating the rule and its exceptions, against listing the failures."""
        failing, total = len(self.failing.cases), len(self.failing.cases) + len(self.passing.cases)
        inside = self.satisfied(clauses)
        matched = inside + sum(map(self._passes, clauses))
        exceptions = _bits(matched, inside) + _bits(total - matched, failing - inside)
        return _bits(total, failing) - exceptions - sum(map(self.length, clauses))

    def _named(self, cases: Cases, subset: int) -> str:
        """A few cases, by their values as in pytest's ids."""
        some = cases.some(subset, _EXCEPTIONS_NAMED)
        return listed([f"[{'-'.join(c.get(n, UNSET) for n in self.domains)}]" for c in some])

    def describe(self, clauses: list[Clause], rivals: Sequence[Clause] = ()) -> Condition:
        def seen(name: str, among: Iterable[str]) -> tuple[str, ...]:
            return tuple(sorted(self.failing.values(name).intersection(among), key=natural_order))

        used = dict.fromkeys(term.parameter for clause in clauses for term in clause)
        failing, exceptions = self.satisfied(clauses), self._passes(clauses[0])
        strays = len(self.failing.cases) - failing
        opening = "fails when"
        if exceptions:
            opening = "fails mostly when" if strays else "fails only, but not always, when"
        rule = in_words(clauses)
        parts = [f"{opening} {rule} ({failing} of {failing + exceptions})"]
        if 0 < exceptions <= _EXCEPTIONS_NAMED:
            passes = self._named(self.passing, self.passing.satisfying(clauses[0]))
            parts.append(f"it passes with {passes}")
        if strays:
            inside = reduce(or_, map(self.failing.satisfying, clauses))
            named = f": {self._named(self.failing, self.failing.all & ~inside)}"
            which = named if strays <= _EXCEPTIONS_NAMED else ""
            parts.append(f"no rule accounts for the other {strays} that fail{which}")
        if rival := next((r for r in rivals if {t.parameter for t in r} - used.keys()), None):
            parts.append(f"the cases fit {in_words([rival])} equally well")
        # Only where the failing cases show every value that the parameter takes.
        idle = [
            label(name)
            for name, domain in self.domains.items()
            if name not in used and 1 < len(domain) == len(self.failing.values(name))
        ]
        if idle and not (exceptions or strays):
            parts.append(f"{listed(idle, 'and')} {'make' if idle[1:] else 'makes'} no difference")
        any_of = tuple({t.parameter: seen(t.parameter, t.values) for t in c} for c in clauses)
        enclosing = {name: seen(name, self.domains[name]) for name in used}
        return Condition(
            enclosing if any_of[1:] else any_of[0],
            "; ".join(parts),
            not (exceptions or strays),
            any_of if any_of[1:] else (),
        )


def _failure_rate(failing: int, passing: int) -> float:
    return failing.bit_count() / (failing.bit_count() + passing.bit_count())


@lru_cache(maxsize=4096)
def _bits(total: int, chosen: int) -> float:
    ways = math.lgamma(total + 1) - math.lgamma(chosen + 1) - math.lgamma(total - chosen + 1)
    return round(ways / math.log(2), 6)

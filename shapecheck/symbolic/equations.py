"""Equations that `Constraints` leave unsolved: those with products, squares or several unknowns.

Each step splits the integer solutions into finitely many cases, and misses none. sympy eliminates unknowns and finds
roots and divisors; `Constraints` carry each case on. What holds in all the cases that survive is the answer.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from functools import reduce
from math import inf, isqrt, prod
from operator import or_
from typing import TYPE_CHECKING, TypeAlias

from shapecheck.symbolic.conditions import Condition, Truth, Zero, all_of, any_of, conjuncts, eq
from shapecheck.symbolic.constraints import Constraints
from shapecheck.symbolic.expr import Atom, Dim, Expr, FormulaTooLarge, Symbol, by_order, symbols_of
from shapecheck.symbolic.integer_sets import IntegerSet
from shapecheck.symbolic.parsing import FormulaError
from shapecheck.symbolic.redundancy import reduce_conditions
from shapecheck.symbolic.remainders import Unsolvable

if TYPE_CHECKING:
    import sympy

MAX_WORK = 1000  # in one call: a simple case counts 1, and so does each term that sympy factors
MAX_SPLITS = 12  # of one case after another
MAX_LISTED = 8  # solutions that are given one by one; more are given as bounds
# Of one equation. sympy finds the divisors of a number of so many bits in milliseconds.
MAX_TERMS, MAX_DEGREE, MAX_BITS = 24, 6, 56
# Of a system to eliminate unknowns from: its unknowns, its terms, and the product of its degrees.
MAX_UNKNOWNS, MAX_SYSTEM_TERMS, MAX_ROOTS = 4, 12, 8
_ELIMINATION_COST = 20
_LIGHT_FACTS = 12  # symbols and operations; a case costs more where the facts have more

Split: TypeAlias = list[tuple[Dim, int]]  # at every solution, one of these formulas has its value


def solve_equations(conditions: Iterable[Truth], known: Constraints | None = None) -> list[Truth]:
    """What follows from the equations among these conditions and `known`, and is news to `known`.

    That is the value of each size that has one solution, and bounds or a short list of solutions for other sizes in
    equations. It is `[False]` if there is no solution, and `[]` if nothing was found. `known` is left as it is.
    """
    known, conditions = known or Constraints(), list(conditions)
    solved = known.fork()
    if not all(map(solved.learn, conditions)):
        return [False]
    search = _Search()
    found: list[Truth] = []
    for symbols in _linked_symbols(solved):
        with suppress(FormulaTooLarge):
            outcomes = search.outcomes(solved, symbols)
            if not outcomes:
                return [False]
            found += _common_to(outcomes, symbols) if outcomes != [solved] else []
    if not all(map(solved.learn, found)):
        return [False]
    pins = [eq(symbol, value) for symbol, value in solved.pins().items()]
    equated = {s for c in conditions for part in conjuncts(c) if isinstance(part, Zero) for s in part.symbols}
    bounds = [c for symbol in sorted(equated, key=by_order) for c in _values_of(symbol, solved).conditions(symbol)]
    return [condition for condition in dict.fromkeys([*pins, *found, *bounds]) if known.decide(condition) is not True]


def solve(*conditions: sympy.Basic) -> sympy.Basic:
    """sympy conditions solved over sizes, which are integers from 0: one sympy condition that means the same."""
    from shapecheck.symbolic.sympy_bridge import from_sympy, to_sympy

    given = [from_sympy(condition) for condition in conditions]
    if not all(isinstance(condition, (bool, Condition)) for condition in given):
        raise FormulaError("solve takes conditions, such as sympy.Eq(size, 7)")
    found = solve_equations(given)
    if found and found[0] is False:
        return to_sympy(False)
    kept = [part for part in dict.fromkeys([*conjuncts(all_of(given)), *found]) if isinstance(part, Condition)]
    for part in list(kept):  # what was given goes first, so that what was found stands in for it
        if Constraints([other for other in kept if other is not part]).entails(part):
            kept.remove(part)
    return to_sympy(all_of([condition for condition, _ in reduce_conditions([(part, None) for part in kept])]))


def _equations(known: Constraints) -> list[Expr]:
    """The formulas that are known to be 0, if they are small enough to work on."""
    zeros = [part.args[0] for fact in known.relations() for part in conjuncts(fact) if isinstance(part, Zero)]
    return [x for x in zeros if _is_small(x)]


def _is_small(x: Expr) -> bool:
    largest = max(map(abs, x.terms.values()))
    return len(x.terms) <= MAX_TERMS and x.degree <= MAX_DEGREE and largest.bit_length() <= MAX_BITS


def _linked_symbols(known: Constraints) -> list[frozenset[Symbol]]:
    """The unknowns of each system of equations that shares none with another."""
    groups: list[frozenset[Symbol]] = []
    for x in _equations(known):
        linked = [group for group in groups if group & x.symbols]
        groups = [group for group in groups if group not in linked] + [x.symbols.union(*linked)]
    return groups


class _Search:
    def __init__(self) -> None:
        self.budget = MAX_WORK

    def outcomes(self, known: Constraints, symbols: frozenset[Symbol], splits: int = MAX_SPLITS) -> list[Constraints]:
        """Refinements of `known` that between them have all its solutions."""
        if splits == 0 or self.budget <= 0:
            return [known]
        unknowns = symbols.union(*[symbols_of(known.simplify(symbol)) for symbol in symbols])
        # Trying a case means proving again each fact about these unknowns.
        cost = 1 + (sum([fact.size for fact in known.facts if fact.symbols & unknowns]) // _LIGHT_FACTS) ** 2
        cases = self._fewest_cases([x for x in _equations(known) if x.symbols & unknowns], known, cost)
        if cases is None:
            return [known]
        self.budget -= len(cases) * cost
        found = []
        for case in cases:
            trial = known.fork()
            if trial.learn(case):
                found += self.outcomes(trial, symbols, splits - 1)
        return found

    def _fewest_cases(self, equations: list[Expr], known: Constraints, cost: int) -> list[Truth] | None:
        splits = self._splits(equations, known)
        if len(equations) > 1 and all(len(split) > MAX_ROOTS for split in splits):
            self.budget -= _ELIMINATION_COST
            splits += self._splits(_eliminated(equations), known)
        for split in sorted(splits, key=len):
            is_news = all(known.prover.bounds(part) != (value, value) for part, value in split)
            if is_news and len(split) * cost <= max(self.budget, 0):
                return [eq(part, value) for part, value in split]
        return None

    def _splits(self, equations: list[Expr], known: Constraints) -> list[Split]:
        """By the values that an atom has room for; and by sympy's factors and divisors, unless that is few."""
        splits: list[Split] = []
        for x in equations:
            for atom in x.atoms:
                low, high = _range_of(atom, x, known)
                if isinstance(low, int) and isinstance(high, int) and high - low < self.budget:
                    splits.append([(atom, value) for value in range(low, high + 1)])
        for x in equations:
            has_work = x.degree > 1 and (x.constant or len(x.atoms) <= 2)  # `a * b == c * d` has none
            if has_work and self.budget > 0 and all(len(split) > MAX_ROOTS for split in splits):
                from shapecheck.symbolic.polynomials import factor_cases

                self.budget -= len(x.terms)
                splits += [[case for case in split if _can_be(*case, known)] for split in factor_cases(x)]
        return splits


def _can_be(x: Dim, value: int, known: Constraints) -> bool:
    low, high = known.prover.bounds(x)
    return low <= value <= high


def _range_of(atom: Atom, x: Expr, known: Constraints) -> tuple[float, float]:
    """Bounds on an atom where x == 0, from those of the rest: `3 * a + 5 * b == 16` keeps b under 4."""
    low, high = known.bounds(atom)
    for power in range(1, x.degree + 1):
        if (coefficient := x.terms.get((atom,) * power)) and low >= 0:
            rest = (x - coefficient * atom**power) * (1 if coefficient > 0 else -1)
            if isinstance(least := known.prover.bounds(rest)[0], int):
                room = -least // abs(coefficient)
                high = min(high, room if power == 1 or room < 0 else isqrt(room))
    return low, high


def _eliminated(equations: list[Expr]) -> list[Expr]:
    """Equations that follow from these and have fewer unknowns."""
    system = sorted(equations, key=by_order)[:MAX_UNKNOWNS]
    while len(system) > 1 and not _is_easy(system):
        system.pop()
    if len(system) < 2:
        return []
    from shapecheck.symbolic import polynomials

    return [x for x in polynomials.groebner_basis(system) if isinstance(x, Expr) and _is_small(x)]


def _is_easy(system: list[Expr]) -> bool:
    unknowns = {atom for x in system for atom in x.atoms}
    terms = sum(len(x.terms) for x in system)
    return len(unknowns) <= MAX_UNKNOWNS and prod([x.degree for x in system]) <= MAX_ROOTS and terms <= MAX_SYSTEM_TERMS


def _common_to(outcomes: list[Constraints], symbols: frozenset[Symbol]) -> list[Truth]:
    ordered = sorted(symbols, key=by_order)
    values = {symbol: [_values_of(symbol, outcome) for outcome in outcomes] for symbol in ordered}
    found = [condition for symbol in ordered for condition in _union(values[symbol]).conditions(symbol)]
    varying = [symbol for symbol in ordered if len({(v.low, v.high) for v in values[symbol]}) > 1]
    if len(varying) > 1 and len(outcomes) <= MAX_LISTED:
        cases = [[c for s in varying for c in values[s][index].conditions(s)] for index in range(len(outcomes))]
        found.append(Constraints().simplify(any_of(map(all_of, cases))))
    return found


def _values_of(symbol: Symbol, known: Constraints) -> IntegerSet:
    with suppress(Unsolvable):
        return known.prover.domain(symbol) & IntegerSet.between(*known.bounds(symbol))
    return IntegerSet.between(-inf, inf)


def _union(sets: list[IntegerSet]) -> IntegerSet:
    """The members of all the sets, or everything between their ends if those are too scattered to read."""
    if len({(members.low, members.high) for members in sets}) <= MAX_LISTED:
        with suppress(Unsolvable):
            return reduce(or_, sets)
    return IntegerSet.between(min(members.low for members in sets), max(members.high for members in sets))

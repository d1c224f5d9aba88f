"""The exact solutions of a condition in one symbol."""

from __future__ import annotations

import operator
from functools import lru_cache, reduce
from math import inf

from shapecheck.symbolic.arithmetic import Extremum, Select
from shapecheck.symbolic.conditions import And, Condition, Junction, NonNegative, NonZero, Truth, negate
from shapecheck.symbolic.expr import CACHE_SIZE, Term, substitute
from shapecheck.symbolic.integer_sets import INTEGERS, IntegerSet
from shapecheck.symbolic.monotone import solve_monotone
from shapecheck.symbolic.remainders import NONE, Unsolvable
from shapecheck.symbolic.staircases import solve_staircase

MAX_CASES = 8  # minima, maxima and selections in one comparison; each doubles the work


def solutions(condition: Truth) -> IntegerSet:
    """The values of its one symbol at which a condition holds. Raises Unsolvable."""
    if isinstance(condition, bool):
        return INTEGERS if condition else IntegerSet.between(-inf, inf, NONE)
    if (found := _attempt(condition)) is None:
        raise Unsolvable
    return found


@lru_cache(CACHE_SIZE)
def _attempt(condition: Condition) -> IntegerSet | None:
    """A failure is remembered too: it has taken the longest."""
    try:
        return _solve(condition)
    except (Unsolvable, ZeroDivisionError):  # one case may be a divisor of 0, which some other condition excludes
        return None


def _solve(condition: Condition) -> IntegerSet:
    if isinstance(condition, Junction):
        return reduce(operator.and_ if isinstance(condition, And) else operator.or_, map(solutions, condition.args))
    if isinstance(condition, NonZero):
        return INTEGERS - solutions(negate(condition))
    if condition.has_cases:
        return _solve_by_cases(condition)
    x, is_inequality = condition.args[0], isinstance(condition, NonNegative)
    found = solve_monotone(x, is_inequality=is_inequality)
    return solve_staircase(x, is_inequality=is_inequality) if found is None else found


def _solve_by_cases(condition: Condition) -> IntegerSet:
    atom = next(iter(_cases(condition, {})))
    if isinstance(atom, Extremum):
        then, otherwise = atom.args[0], atom.rebuild(list(atom.args[1:]))
        guard = (then - otherwise) * atom.sign >= 0
    else:
        guard, then, otherwise = atom.args
    taken, other = (solutions(substitute(condition, {atom: value})) for value in (then, otherwise))
    return (taken & solutions(guard)) | (other - solutions(guard))


def _cases(x: Term, found: dict[Extremum | Select, None]) -> dict[Extremum | Select, None]:
    """Innermost first."""
    for arg in x.args:
        if isinstance(arg, Term) and arg.has_cases and arg not in found:
            _cases(arg, found)
    if isinstance(x, (Extremum, Select)):
        found[x] = None
    if len(found) > MAX_CASES:
        raise Unsolvable
    return found

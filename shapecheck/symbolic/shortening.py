"""Rewrites that hold for all integers, but are worth making only where they shorten a formula."""

from __future__ import annotations

from functools import lru_cache

from shapecheck.symbolic.arithmetic import Extremum, FloorDiv, Select, maximum, minimum, select
from shapecheck.symbolic.conditions import negate
from shapecheck.symbolic.expr import CACHE_SIZE, Dim, Expr, terms_of

MAX_PAIRED = 12  # atoms of one sum that are held against each other


def flattened(x: Extremum) -> list[Dim]:
    """Its arguments, with sums opened: those of min(n + min(m, 5), 5) are n + m, n + 5 and 5."""
    found: list[Dim] = []
    for arg in x.args:
        atoms = arg.atoms if type(arg) is Expr and arg.has_cases else ()
        inner = next((atom for atom in atoms if type(atom) is type(x) and terms_of(arg).get((atom,)) == 1), None)
        found += [arg] if inner is None else [arg - inner + case for case in inner.args]
    return found


@lru_cache(CACHE_SIZE)
def absorbed(x: Expr) -> Dim:
    """x with its other terms moved inside its min or max, if that is shorter: n - max(n - 5, 0) is min(n, 5)."""
    for monomial, sign in x.terms.items():
        if abs(sign) == 1 and len(monomial) == 1 and isinstance(atom := monomial[0], Extremum):
            if not any([term in x.terms for arg in atom.args for term in terms_of(arg)]):
                continue  # nothing would cancel
            rest = x - sign * atom
            inside = (maximum if sign * atom.sign > 0 else minimum)(*[sign * arg + rest for arg in atom.args])
            if not isinstance(inside, Expr) or inside.size < x.size - 1:
                return inside
    return x


@lru_cache(CACHE_SIZE)
def joined_halves(x: Expr) -> Dim:
    """n - n // 2 is (n + 1) // 2, and n // 2 + (n + 1) // 2 is n. Otherwise each halving would double a formula."""
    for half in x.atoms if len(x.atoms) <= MAX_PAIRED else ():
        if isinstance(half, FloorDiv) and isinstance(divisor := half.args[1], int) and _has_partner(x, half, divisor):
            whole = half.args[0] // (divisor // 2)
            joined = x.rebuild([whole - (whole + 1) // 2 if atom is half else atom for atom in x.atoms])
            if len(terms_of(joined).keys() - {()}) < len(x.terms.keys() - {()}):
                return joined
    return x


def _has_partner(x: Expr, half: FloorDiv, divisor: int) -> bool:
    """Whether x may hold the whole, or the other half, as many times as it holds this half."""
    others = [atom for atom in x.atoms if atom is not half and atom.symbols <= half.symbols]
    if divisor % 2 or divisor == 2:
        return divisor == 2 and bool(others)
    others = [atom for atom in others if isinstance(atom, FloorDiv) and atom.args[1] in (divisor, divisor // 2)]
    return any(x.split(atom)[0] in (times := x.split(half)[0], -times) for atom in others)


def merged_cases(x: Expr) -> Dim:
    """`a * (1 if c else 0) + b * (0 if c else 1)` as `a if c else b`: exporters without a Where choose this way."""
    if type(x) is not Expr or x.size < 4:
        return x
    choices = [atom for atom in x.atoms if isinstance(atom, Select)]
    switch = next((atom for atom in choices if all([isinstance(case, int) for case in atom.args[1:]])), None)
    if switch is None:
        return x
    condition = switch.args[0]
    sides = {condition: (1, 2), negate(condition): (2, 1)}
    cases = [
        {atom: atom.args[sides[atom.args[0]][side]] for atom in choices if atom.args[0] in sides} for side in (0, 1)
    ]
    if len(cases[0]) < len(choices):  # each further condition would double it
        return x
    then, otherwise = (x.rebuild([case.get(atom, atom) for atom in x.args]) for case in cases)
    merged = select(condition, then, otherwise)
    return merged if not isinstance(merged, Expr) or merged.size <= x.size else x

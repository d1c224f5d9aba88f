"""Rewrites that hold for all integers, but are worth making only where they shorten a formula."""

from __future__ import annotations

from functools import lru_cache

from shapecheck.symbolic.arithmetic import Extremum, FloorDiv, maximum, minimum
from shapecheck.symbolic.expr import CACHE_SIZE, Dim, Expr, terms_of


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
            rest = x - sign * atom
            inside = (maximum if sign * atom.sign > 0 else minimum)(*[sign * arg + rest for arg in atom.args])
            if not isinstance(inside, Expr) or inside.size < x.size - 1:
                return inside
    return x


@lru_cache(CACHE_SIZE)
def joined_halves(x: Expr) -> Dim:
    """n - n // 2 is (n + 1) // 2, and n // 2 + (n + 1) // 2 is n. Otherwise each halving would double a formula."""
    for half in x.atoms:
        if isinstance(half, FloorDiv) and isinstance(divisor := half.args[1], int) and divisor % 2 == 0:
            if not any([atom is not half and atom.symbols <= half.symbols for atom in x.atoms]):
                continue
            whole = half.args[0] // (divisor // 2)
            other_half = (whole + 1) // 2
            if any([isinstance(part, Expr) and {*part.atoms} <= {*x.atoms} for part in (whole, other_half)]):
                joined = x.rebuild([whole - other_half if atom is half else atom for atom in x.atoms])
                if len(terms_of(joined).keys() - {()}) < len(x.terms.keys() - {()}):
                    return joined
    return x

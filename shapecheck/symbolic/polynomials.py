"""sympy's algebra of polynomials, on formulas. Each atom is one unknown, whatever is inside it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod
from typing import cast

import sympy
from sympy.polys.groebnertools import groebner
from sympy.polys.rings import PolyElement, ring

from shapecheck.symbolic.expr import Dim, Expr, by_order, terms_of


class _Ring:
    """The polynomials with rational coefficients in the atoms of some formulas."""

    def __init__(self, formulas: Sequence[Expr]) -> None:
        self.atoms = sorted({atom for x in formulas for atom in x.atoms}, key=by_order)
        self.ring = ring([f"x{index}" for index in range(len(self.atoms))], sympy.QQ)[0]

    def element(self, x: Dim) -> PolyElement:
        return self.ring({tuple(map(monomial.count, self.atoms)): c for monomial, c in terms_of(x).items()})

    def formula(self, element: PolyElement) -> Dim:
        """The least whole multiple of an element, which is itself if its coefficients are integers."""
        total: Dim = 0
        for powers, coefficient in element.clear_denoms()[1].items():
            total = total + prod([atom**power for atom, power in zip(self.atoms, powers)], start=int(coefficient))
        return total


def factors(x: Expr) -> tuple[int, list[Expr]]:
    """An integer and irreducible polynomials, each as often as it occurs, whose product is x."""
    polynomials = _Ring([x])
    number, found = polynomials.element(x).set_ring(polynomials.ring.clone(domain=sympy.ZZ)).factor_list()
    return int(number), [cast(Expr, polynomials.formula(factor)) for factor, power in found for _ in range(power)]


def groebner_basis(system: Sequence[Expr]) -> list[Dim]:
    """Formulas that are 0 wherever all of these are, with one unknown after another eliminated."""
    polynomials = _Ring(system)
    return [polynomials.formula(x) for x in groebner([polynomials.element(x) for x in system], polynomials.ring)]


def factor_cases(x: Expr) -> Iterator[list[tuple[Dim, int]]]:
    """Lists of (formula, value), such that one formula of each list has its value at every integer root of x."""
    parts = factors(x)[1]
    if len(parts) > 1 or len(x.atoms) == 1:
        # An irreducible polynomial in one unknown has no rational root unless it is linear.
        yield [(part, 0) for part in dict.fromkeys(parts) if len(part.atoms) > 1 or part.degree == 1]
        return
    if x.constant and len(parts := factors(cast(Expr, x - x.constant))[1]) > 1:
        yield from [_dividing(part, x.constant) for part in dict.fromkeys(parts)]
    for atom in x.atoms:
        factor, rest = x.split(atom)
        if isinstance(factor, Expr) and isinstance(rest, Expr) and (remainder := _constant_remainder(rest, factor)):
            yield _dividing(factor, remainder)


def _constant_remainder(x: Expr, divisor: Expr) -> int | None:
    """A number that the divisor divides wherever it divides x: `h * (w + 1) + w == 49` makes w + 1 divide 50."""
    polynomials = _Ring([x, divisor])
    quotient, remainder = polynomials.element(x).div(polynomials.element(divisor))
    number = remainder * quotient.clear_denoms()[0]
    return int(number.LC) if number.is_ground and abs(number.LC) < 2**64 else None


def _dividing(x: Dim, number: int) -> list[tuple[Dim, int]]:
    return [(x, sign * divisor) for divisor in sympy.divisors(number) for sign in (1, -1)]

"""The shortest text of a long formula, found by factoring it."""

from __future__ import annotations

from collections.abc import Iterator
from operator import attrgetter

from shapecheck.symbolic.arithmetic import cancel, common_factor, exact_quotient
from shapecheck.symbolic.expr import Dim, Expr, order_of, polynomial, terms_of
from shapecheck.symbolic.printing import MAX_TRIED_ATOMS, Printer, Summand, product_text, sum_text, to_text

SHORT = 48  # characters; a shorter text is left as it is
MAX_FACTORED = 60  # polynomials for one formula, each of at most
MAX_TERMS = 40
MAX_ATOMS = 8
MAX_DEGREE = 6
MIN_TERMS_FOR_SYMPY = 6  # factoring fewer saves little, and importing it takes as long as the whole command


def readable(x: Dim) -> str:
    """Python source for a formula, as `to_text` gives, but factored where it is long and that makes it shorter."""
    plain = to_text(x)
    return plain if len(plain) <= SHORT else min(plain, _Factorer().text(x).text, key=len)


class _Factorer(Printer):
    def __init__(self) -> None:
        super().__init__(attrgetter("name"))
        self._shortest: dict[Expr, list[Summand]] = {}

    def summands(self, x: Dim, merge_constant: bool = True) -> list[Summand]:
        if isinstance(x, int) or len(x.terms) == 1 or len(x.atoms) > MAX_TRIED_ATOMS or not merge_constant:
            return super().summands(x, merge_constant)
        if x not in self._shortest:
            forms = [super().summands(x)]
            if len(self._shortest) < MAX_FACTORED:
                self._shortest[x] = forms[0]
                forms += [*self._products(x), *self._collected(x)]
            self._shortest[x] = min(forms, key=lambda form: len(sum_text(form).text))
        return self._shortest[x]

    def _products(self, x: Expr) -> Iterator[list[Summand]]:
        if len(x.terms) > MAX_TERMS or len(x.atoms) > MAX_ATOMS or x.degree > MAX_DEGREE:
            return
        number, found = _factors(x)
        if abs(number) > 1 or len(found) > 1:
            yield [(number, product_text([self.text(factor) for factor in sorted(found, key=order_of)]))]

    def _collected(self, x: Expr) -> Iterator[list[Summand]]:
        """The terms that have the commonest atom, or the rarest, apart from the others; each part at its shortest."""
        atoms = sorted(x.atoms, key=lambda atom: sum(atom in monomial for monomial in x.terms))
        for atom in dict.fromkeys([atoms[-1], atoms[0]]):
            having = polynomial({monomial: c for monomial, c in x.terms.items() if atom in monomial})
            if having is not x:
                yield [*self.summands(having), *self.summands(x - having)]


def _factors(x: Expr) -> tuple[int, list[Expr]]:
    """All factors of `a * atom + b` but one are factors of `a`. So sympy is needed only where each atom is squared."""
    number, shared = common_factor(x)
    rest, found = cancel(x, polynomial({shared: number})), list[Expr](shared)
    if isinstance(rest, int):
        return number * rest, found
    linear = [atom for atom in rest.atoms if all([monomial.count(atom) < 2 for monomial in rest.terms])]
    if not linear and len(rest.terms) < MIN_TERMS_FOR_SYMPY:
        return number, [*found, rest]
    if not linear:
        from shapecheck.symbolic.polynomials import factors

        return factors(x)
    slope = min([rest.split(atom)[0] for atom in linear], key=lambda slope: len(terms_of(slope)))
    for factor in _factors(slope)[1] if isinstance(slope, Expr) else ():
        if isinstance(quotient := exact_quotient(rest, factor), Expr):
            rest, found = quotient, [*found, factor]
    return number, [*found, rest]

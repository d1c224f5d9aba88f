"""Formulas and conditions as Python source."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from operator import attrgetter
from typing import cast

import attrs

from shapecheck.symbolic import arithmetic, conditions, floats
from shapecheck.symbolic.division import divisors, may_be_zero
from shapecheck.symbolic.expr import Atom, Dim, Expr, Operand, Symbol, polynomial

TERNARY, OR, AND, COMPARISON, SUM, QUOTIENT, PRODUCT, ATOM = range(8)
MAX_TRIED_ATOMS = 32  # each is tried as a factor, at the cost of the whole sum


@attrs.frozen
class Text:
    text: str
    precedence: int

    def within(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


Summand = tuple[int, Text | None]  # a coefficient and what it multiplies; None for the constant


def to_text(x: Operand, name: Callable[[Symbol], str] = attrgetter("name")) -> str:
    """Source that needs only `min`, `max`, `floor`, `ceil` and `float32` beside the symbols."""
    return Printer(name).text(x).text


class Printer:
    def __init__(self, name: Callable[[Symbol], str]) -> None:
        self.name = name

    def text(self, x: floats.Number | conditions.Truth) -> Text:
        if isinstance(x, Atom):
            return self.atom(x)
        if isinstance(x, Expr):
            return sum_text(self.summands(x))
        if isinstance(x, conditions.Condition):
            return self.condition(x)
        if isinstance(x, floats.Real):
            return self.real(*x.args)
        if isinstance(x, Fraction) and x.denominator > 1:
            return _fraction(x)
        return Text(str(x), ATOM if x >= 0 else SUM)

    def call(self, function: str, *args: floats.Number) -> Text:
        return Text(f"{function}({', '.join([self.text(arg).text for arg in args])})", ATOM)

    def division(self, a: Dim, operator: str, b: Dim) -> Text:
        return Text(f"{self.text(a).within(PRODUCT)} {operator} {self.text(b).within(ATOM)}", QUOTIENT)

    def atom(self, x: Atom) -> Text:
        if isinstance(x, Symbol):
            return Text(self.name(x), ATOM)
        if isinstance(x, arithmetic.FloorDiv):
            return self.division(x.args[0], "//", x.args[1])
        if isinstance(x, arithmetic.Select):
            condition, then, otherwise = map(self.text, x.args)
            return Text(f"{then.within(OR)} if {condition.text} else {otherwise.text}", TERNARY)
        return self.call(type(x).__name__.lower(), *sorted(x.args, key=lambda arg: isinstance(arg, int)))

    def real(self, operation: str, *operands: floats.Number) -> Text:
        if operation.isalnum():
            return self.call(operation, *operands)
        level = SUM if operation in "+-" else PRODUCT
        left, right = self.text(operands[0]).within(level), self.text(operands[1]).within(ATOM)
        return Text(f"{left} {operation} {right}", min(level, QUOTIENT))

    def summands(self, x: Dim, merge_constant: bool = True) -> list[Summand]:
        if isinstance(x, int):
            return [(x, None)] if x else []
        if remainder := arithmetic.split_remainder(x):
            times, division, rest = remainder
            return [(times, self.division(division.args[0], "%", division.args[1])), *self.summands(rest)]
        if len(x.terms) > 1 and (merge_constant or not x.constant) and (product := self.factored(x)):
            return [product]
        found: list[Summand] = []
        constant = x.constant
        for monomial, coefficient in x.terms.items():
            first = monomial[0] if len(monomial) == 1 else None
            if merge_constant and constant and coefficient == 1 and isinstance(first, arithmetic.FloorDiv):
                top, divisor = first.args
                if isinstance(divisor, int) and isinstance(top, Expr) and top.constant:
                    found.append((1, self.division(top + constant * divisor, "//", divisor)))
                    constant = 0
                    continue
            if monomial:
                found.append((coefficient, product_text([self.text(atom) for atom in monomial])))
        return found + self.summands(constant)

    def factored(self, x: Expr) -> Summand | None:
        """x as a product, where it has a common factor or one of the form `atom + k`."""
        if x.degree < 2 or len(x.atoms) > MAX_TRIED_ATOMS:
            return None
        number, shared = arithmetic.common_factor(x)
        number *= 1 if next(iter(x.terms.values())) > 0 else -1
        rest = arithmetic.cancel(x, polynomial({shared: number}))
        factors: list[Dim] = list(shared)
        for atom in rest.atoms if isinstance(rest, Expr) else ():
            if isinstance(rest, Expr):
                factor, remainder = rest.split(atom)
                offset = arithmetic.exact_quotient(remainder, factor) if isinstance(factor, Expr) else None
                if offset is not None:
                    factors.append(atom + offset)
                    rest = factor
        return (number, product_text([self.text(factor) for factor in [*factors, rest]])) if factors else None

    def condition(self, x: conditions.Condition) -> Text:
        if isinstance(x, conditions.Junction):
            return self.junction(x, frozenset())
        (formula,) = x.args
        summands = self.summands(formula, merge_constant=False)
        if len(summands) > 2 and formula.constant and (shorter := self.offset_product(formula)):
            summands = shorter
        constant = sum([coefficient for coefficient, text in summands if text is None])
        left = [(c, text) for c, text in summands if text and c > 0]
        right = [(-c, text) for c, text in summands if text and c < 0]
        operator = ">=" if isinstance(x, conditions.NonNegative) else "==" if isinstance(x, conditions.Zero) else "!="
        subject = max(formula.symbols, key=lambda symbol: symbol.kind)  # a size that depends on the data
        limits_data = not subject.is_input and formula.terms.get((subject,), 0) < 0
        if not left or limits_data or 0 < len(right) < len(left):
            left, right, constant, operator = right, left, -constant, operator.replace(">", "<")
        other: list[Summand] = [*right, (-constant, None)] if constant else [*right]
        return Text(f"{sum_text([*left]).within(SUM)} {operator} {sum_text(other).within(SUM)}", COMPARISON)

    def junction(self, x: conditions.Junction, risks: frozenset[floats.Number]) -> Text:
        """Python stops at a division by zero, though a later alternative may hold. `risks` are tested first."""
        is_and = isinstance(x, conditions.And)
        if is_and and risks.isdisjoint(divisors(x)) and (chain := self.between(*x.args)):
            return chain
        parts, texts = sorted(x.args, key=lambda part: bool(divisors(part))), []
        for position, part in enumerate(parts, 1):
            own = set() if is_and else {d for d in divisors(part) if may_be_zero(d) not in parts}
            shared = {d for d in own if all([d in divisors(later, always=True) for later in parts[position:]])}
            texts.append(self.guarded(part, risks | (own - shared)).within(COMPARISON))
        return Text((" and " if is_and else " or ").join(texts), AND if is_and else OR)

    def guarded(self, x: conditions.Condition, risks: frozenset[floats.Number]) -> Text:
        if isinstance(x, conditions.Junction):
            return self.junction(x, risks)
        tests = [f"{self.text(d).within(SUM)} != 0" for d in divisors(x, always=True) if d in risks]
        return Text(" and ".join([*tests, self.text(x).text]), AND) if tests else self.text(x)

    def between(self, *parts: conditions.Condition) -> Text | None:
        """Two bounds on one formula, as `low <= x <= high`."""
        if len(parts) != 2 or not all(isinstance(part, conditions.NonNegative) for part in parts):
            return None
        below, above = sorted((part.args[0] for part in parts), key=lambda x: next(iter(x.terms.values())) < 0)
        if not isinstance(below + above, int):
            return None
        middle = self.text(below - below.constant).within(SUM)
        return Text(f"{-below.constant} <= {middle} <= {above.constant}", COMPARISON)

    def offset_product(self, x: Expr) -> list[Summand] | None:
        """x as `(a + j) * (b + k) + constant`."""
        lead, coefficient = next(iter(x.terms.items()))
        if len(lead) != 2 or abs(coefficient) != 1:
            return None
        constant = x.terms.get(lead[:1], 0) * x.terms.get(lead[1:], 0) * coefficient
        product = self.factored(cast(Expr, x - x.constant + constant))
        return product and [product, *self.summands(x.constant - constant)]


def _fraction(x: Fraction) -> Text:
    if x.denominator <= 1024 or floats.round_to_float32(x) != x:
        return Text(f"{x.numerator} / {x.denominator}", QUOTIENT if x > 0 else SUM)
    digits = next(text for n in range(1, 18) if floats.round_to_float32(text := f"{float(x):.{n}g}") == x)
    return Text(f"float32({digits})", ATOM)


def product_text(factors: list[Text]) -> Text:
    return factors[0] if len(factors) == 1 else Text(" * ".join([f.within(PRODUCT) for f in factors]), PRODUCT)


def sum_text(summands: list[Summand]) -> Text:
    if len(summands) == 1 and summands[0][0] == 1 and summands[0][1]:
        return summands[0][1]
    text = ""
    for coefficient, factor in sorted(summands, key=lambda summand: summand[0] < 0):
        if factor is None:
            term = str(abs(coefficient))
        elif abs(coefficient) > 1:
            term = f"{abs(coefficient)} * {factor.within(PRODUCT)}"
        else:
            term = factor.within(QUOTIENT if text or coefficient > 0 else PRODUCT)
        text += (" - " if coefficient < 0 else " + ") + term if text else "-" * (coefficient < 0) + term
    single = len(summands) == 1 and summands[0][0] > 0
    return Text(text or "0", PRODUCT if single else SUM)

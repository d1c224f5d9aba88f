"""Formulas as data for the page's script, which evaluates them in formulas.js."""

from __future__ import annotations

from fractions import Fraction
from string import Formatter
from typing import TypeAlias

from shapecheck.report.wording.escaping import printable
from shapecheck.report.wording.spelling import Spelling
from shapecheck.symbolic import Dim, Expr, Symbol, Term, Truth
from shapecheck.symbolic.expr import Monomial
from shapecheck.symbolic.floats import Real
from shapecheck.typed.diagnostics import Phrase

Formula: TypeAlias = "Term | Dim | Truth | Fraction"
Template: TypeAlias = list[str | int]  # text, and the entries whose values stand in it


class Formulas:
    """Each of the `entries` is an operation and the indices of its operands; what formulas share is there once.

    Numbers are text, since JavaScript reads those of JSON as floats. `texts` spell the entries that templates use.
    """

    def __init__(self, spell: Spelling) -> None:
        self.entries: list[Template] = [["false"], ["true"]]
        self.texts: dict[int, str] = {}
        self.symbols: dict[Symbol, int] = {}
        self.spell = spell
        self._indices: dict[Formula | tuple[Monomial, int], int] = {}

    def add(self, formula: Formula) -> int:
        if isinstance(formula, bool):
            return int(formula)
        index = self._indices.get(formula)
        if index is None:
            index = self._append(formula, self._entry(formula))
            if isinstance(formula, Symbol):
                self.symbols[formula] = index
        return index

    def _append(self, key: Formula | tuple[Monomial, int], entry: Template) -> int:
        index = self._indices[key] = len(self.entries)
        self.entries.append(entry)
        return index

    def _entry(self, formula: Formula) -> Template:
        if not isinstance(formula, Term):
            return ["number", *map(str, formula.as_integer_ratio())]
        if isinstance(formula, Real):
            operation, *operands = formula.args
            return [operation, *map(self.add, operands)]
        if type(formula) is Expr:
            return ["Sum", *map(self._product, formula.terms.items())]
        return [type(formula).__name__, *map(self.add, formula.args)]

    def _product(self, term: tuple[Monomial, int]) -> int:
        monomial, coefficient = term
        return self._indices.get(term) or self._append(
            term, ["Product", self.add(coefficient), *map(self.add, monomial)]
        )

    def size(self, size: Dim | None) -> str | int:
        """As a part of a template."""
        if not isinstance(size, Expr):
            return self.spell(size)
        index = self.add(size)
        if index not in self.texts:
            self.texts[index] = printable(self.spell(size))
        return index

    def template(self, words: object) -> Template:
        """Of a phrase, or of one of its arguments."""
        if isinstance(words, Expr):
            return [self.size(words)]
        if isinstance(words, Phrase) and words.args:
            parts: Template = []
            arguments = iter(words.args)
            for text, field, _, _ in Formatter().parse(words.template):
                parts.append(printable(text))
                if field is not None:
                    parts += self.template(words.args[int(field)] if field else next(arguments))
            return parts
        if isinstance(words, (list, tuple)):
            return ["[", *[part for item in words for part in (", ", *self.template(item))][1:], "]"]
        return [printable(str(words))]

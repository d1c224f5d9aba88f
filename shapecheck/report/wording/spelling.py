"""One spelling for each dim of a report, and the meaning of each symbol that a reader has not chosen."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress

import attrs

from shapecheck.analysis.meanings import meaning
from shapecheck.report.wording.pages import Rows
from shapecheck.solver.tensors import Shape
from shapecheck.symbolic import Condition, Dim, Expr, Kind, Symbol, in_order, substitute, to_text
from shapecheck.symbolic.conditions import Zero
from shapecheck.typed.diagnostics import Operand, Phrase
from shapecheck.typed.model import TypedModel
from shapecheck.typed.symbols import is_obscure

_NAMES_IN_A_ROW = 4
_MADE_UP = re.compile(r"(unk__|s)\d+")  # by tf2onnx and onnx's own inference, and by torch


class Spelling:
    """A dim name that is no identifier cannot stand in a formula. If one needs it, the identifier is used throughout.

    A dim that is assumed to be the formula that it is named as goes by that formula.
    """

    def __init__(self, typed: TypedModel) -> None:
        self._typed = typed
        self.in_formulas: set[Symbol] = set()
        self.named_formulas: dict[Condition, tuple[Symbol, Dim]] = {}  # by the assumption
        for assumed in [a.formula for a in typed.conditions.assumptions if isinstance(a.formula, Zero)]:
            for symbol in [x for x in assumed.symbols if x.kind is Kind.SIZE and x.label != x.name]:
                sign, rest = assumed.args[0].split(symbol)
                if sign in (1, -1) and re.search(r"[-+*/]", symbol.label):
                    self.named_formulas[assumed] = symbol, -sign * rest
        self.replacements = dict(self.named_formulas.values())

    def __call__(self, dim: Dim | None) -> str:
        if not isinstance(dim, Expr):
            return "?" if dim is None else to_text(dim)
        origins = self._typed.symbols.origins
        if not self._typed.runs and any([origins[symbol].is_lost for symbol in dim.symbols]):
            return "?"  # past an error
        dim = self.in_named_formulas(dim)
        return dim.label if isinstance(dim, Symbol) and dim not in self.in_formulas else to_text(dim)

    def naming(self, assumed: Condition) -> str | None:
        """The assumption that a dim is the formula that it is named as, in words."""
        if assumed not in self.named_formulas:
            return None
        symbol, formula = self.named_formulas[assumed]
        origin = self._typed.symbols.origins[symbol]
        return f"axis {origin.axis} of {origin.tensor!r} is {to_text(formula)}"

    def in_phrase(self, arg: object) -> object:
        """A phrase, or one of its arguments, with its sizes in the named formulas."""
        if isinstance(arg, Phrase):
            return Phrase(arg.template, tuple(map(self.in_phrase, arg.args)))
        if isinstance(arg, (list, tuple)) or (isinstance(arg, Shape) and arg.known):
            return list(map(self.in_phrase, arg))
        return self.in_named_formulas(arg) if isinstance(arg, Expr) else arg

    def in_named_formulas(self, size: Expr) -> Dim:
        with suppress(ZeroDivisionError):
            return substitute(size, self.replacements) if self.replacements else size
        return size

    def in_operand(self, operand: Operand) -> Operand:
        """Its type was worded with the model's own dim names."""
        type_text = operand.type
        for symbol in self.replacements:
            type_text = re.sub(rf"(\[|, )\(({re.escape(symbol.label)})\)(?=[],])", r"\1\2", type_text)
        for symbol in [x for x in self.in_formulas if x.label != x.name and x not in self.replacements]:
            type_text = re.sub(rf"(\[|, ){re.escape(symbol.label)}(?=[],])", rf"\g<1>{symbol.name}", type_text)
        return attrs.evolve(operand, type=type_text)

    def meanings(self, symbols: Iterable[Symbol]) -> Rows:
        """Symbols that mean the same share a row."""
        alike: dict[str, list[str]] = {}
        for symbol in in_order(set(symbols) - self.replacements.keys()):
            if words := self._meaning(symbol):
                alike.setdefault(words, []).append(symbol.name)
        return [(_listed(names), "each " * bool(names[1:]) + words) for words, names in alike.items()]

    def _meaning(self, symbol: Symbol) -> str:
        if symbol in self._typed.pins and is_obscure(symbol):  # the inputs no longer show where it stands
            return meaning(self._typed, symbol)
        if symbol.kind is Kind.ANONYMOUS:
            return "is an input's axis that the model leaves unnamed"
        if symbol.is_input and _MADE_UP.fullmatch(symbol.label) and not self._typed.given.has_sizes:
            return "is an input's axis, with a name that the exporter made up"
        if symbol.is_input:
            is_respelt = symbol in self.in_formulas and symbol.label != symbol.name
            return f"is the model's {symbol.label!r}" if is_respelt else ""
        return meaning(self._typed, symbol)


def _listed(names: list[str]) -> str:
    hidden = len(names) - _NAMES_IN_A_ROW
    return ", ".join(names) if hidden < 2 else f"{', '.join(names[:_NAMES_IN_A_ROW])} and {hidden:,} more"

"""The fields in which sizes are typed, and the sizes that they start with."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Mapping
from contextlib import suppress
from xml.etree.ElementTree import Element

from shapecheck.analysis.meanings import meaning
from shapecheck.contract.samples import input_conditions, input_symbols
from shapecheck.graph import dtypes
from shapecheck.report.formats.html.formulas import Formulas
from shapecheck.report.formats.html.markup import tag
from shapecheck.symbolic import Condition, Dim, Evaluator, Expr, Kind, Symbol, substitute, symbols_of
from shapecheck.symbolic.conditions import Zero
from shapecheck.symbolic.expr import terms_of
from shapecheck.symbolic.search import find_sizes
from shapecheck.typed.facts import innermost
from shapecheck.typed.model import TypedModel

_MAX_TRIES = 200  # a page should come quickly, with or without sizes that work


class Fields:
    """`inputs` are the sizes and small values of the inputs. `guesses` are the other symbols that the cost rests on.

    One of the `followers`, like a mask's length, is worked out from the others unless it is typed.
    """

    def __init__(self, typed: TypedModel, formulas: Formulas, example: Mapping[Symbol, int]) -> None:
        """`example` has a size for each symbol of the cost."""
        self._typed, self._formulas = typed, formulas
        origins = typed.symbols.origins
        self.inputs = [symbol for symbol in input_symbols(typed) if symbol.is_input or origins[symbol].place is None]
        self.guesses = [symbol for symbol in example if symbol not in self.inputs]
        listed, symbols = typed.conditions, {*self.inputs, *self.guesses}
        conditions = [*listed.definitions, *listed.assumed, *[r.formula for r in listed.requirements]]
        self.on_guesses = [c for c in conditions if c.symbols <= symbols and not c.symbols.isdisjoint(self.guesses)]
        needed = [c for c in input_conditions(typed) if isinstance(c, Condition)]
        self.followers = _followers([c for c in needed if c.symbols.isdisjoint(self.guesses)])
        wishes = dict.fromkeys(self.inputs, 1) | dict(example) | self._expected_values()
        self._start = self._sizes_near(wishes, [*needed, *self.on_guesses])

    def _expected_values(self) -> dict[Symbol, int]:
        """Those that a branch compares an input with, such as a sample rate."""
        guards = [body.guard for _, body in self._typed.bodies if isinstance(body.guard, Zero)]
        values = {x: x - guard.args[0] for guard in guards for x in guard.symbols if x in self.inputs}
        return {x: value for x, value in values.items() if x.kind is Kind.VALUE and isinstance(value, int)}

    def _sizes_near(self, wishes: dict[Symbol, int], needed: list[Condition]) -> dict[Symbol, int]:
        """If it can be, where no input is empty and the provisos hold for all data."""
        for symbol, formula in self.followers.items():
            wishes[symbol] = Evaluator(wishes)(formula) or 0
        safe = self._typed.conditions.safe
        nonempty = [symbol >= 1 for symbol in self.inputs if symbol in self._typed.nonzero]
        for conditions in dict.fromkeys([(*needed, *nonempty, *safe), (*needed, *nonempty), (*needed,)]):
            if all(map(Evaluator(wishes), conditions)):
                break
            if found := find_sizes(conditions, wishes, budget=_MAX_TRIES):
                return found
        return wishes

    def of_inputs(self) -> list[Element]:
        return [self._input(symbol) for symbol in self.inputs]

    def of_guesses(self, loops: Mapping[Symbol, str]) -> list[Element]:
        """`loops` name the node whose turns a symbol counts."""
        hints = {x: f"is how often {loops[x]} runs" if x in loops else meaning(self._typed, x) for x in self.guesses}
        return [self._field(x, self._number(x, 2**63, signed=x.kind is Kind.VALUE), hints[x]) for x in self.guesses]

    def _input(self, symbol: Symbol) -> Element:
        typed, hint = self._typed, meaning(self._typed, symbol)
        if symbol.is_input:
            control, option = self._number(symbol, 2**63, signed=False), f"--dim {symbol.name}"
        else:
            tensor = typed.symbols.origins[symbol].tensor
            dtype, option = innermost(typed.graph.facts[tensor]).dtype, f"--value {shlex.quote(tensor)}"
            limit = 2**31 if dtype == dtypes.INT32 else 2**63
            control = self._flag(symbol) if dtype == dtypes.BOOL else self._number(symbol, limit, signed=True)
        control.attrib |= tag("input", data_option=option).attrib
        if symbol in self.followers:
            control.attrib |= {"value": "", "data-follows": str(self._formulas.add(self.followers[symbol]))}
            hint += "; worked out if left empty"
        return self._field(symbol, control, hint)

    def _number(self, symbol: Symbol, limit: int, *, signed: bool) -> Element:
        return tag("input", type="number", min=-limit * signed, max=limit - 1, value=self._start[symbol])

    def _flag(self, symbol: Symbol) -> Element:
        options = [tag("option", "false", value=0), tag("option", "true", value=1)]
        options[self._start[symbol] != 0].set("selected", "")
        return tag("select", *options)

    def _field(self, symbol: Symbol, control: Element, hint: str) -> Element:
        # The address holds the sizes, so the browser is not to bring back others.
        control.attrib |= {"name": symbol.name, "data-symbol": str(self._formulas.add(symbol)), "autocomplete": "off"}
        name = tag("code", self._formulas.spell(symbol))
        return tag("label.field", name, control, tag("span.muted", hint.removeprefix("is ")))


def _followers(conditions: Iterable[Condition]) -> dict[Symbol, Dim]:
    """The sizes that equations make sums of the others."""
    found: dict[Symbol, Dim] = {}
    for condition in conditions:
        with suppress(ZeroDivisionError):
            equation = substitute(condition, found)
            if isinstance(equation, Zero) and (follower := _as_sum(equation.args[0])):
                found = {symbol: substitute(formula, follower) for symbol, formula in found.items()} | follower
    return found


def _as_sum(gap: Expr) -> dict[Symbol, Dim] | None:
    """`gap == 0`, solved for the latest size that this makes a sum."""
    for symbol in sorted(gap.symbols, key=lambda symbol: -symbol.serial):
        sign = gap.terms.get((symbol,), 0)
        formula = symbol - sign * gap
        is_sum = symbol not in symbols_of(formula) and min(terms_of(formula).values(), default=0) >= 0
        if symbol.is_input and abs(sign) == 1 and is_sum:
            return {symbol: formula}
    return None

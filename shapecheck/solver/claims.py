"""What a declared type claims, and how that compares with what is inferred."""

from __future__ import annotations

import enum
import re
from collections.abc import Mapping
from functools import cached_property

import attrs

from shapecheck.solver.scopes import ConditionScope
from shapecheck.solver.symbol_maker import SymbolMaker
from shapecheck.solver.witnesses import Witnesses
from shapecheck.symbolic import (
    Constraints,
    Dim,
    FormulaError,
    Kind,
    Symbol,
    Truth,
    eq,
    in_order,
    is_on_inputs,
    parse_formula,
    substitute,
)
from shapecheck.symbolic.arithmetic import Select
from shapecheck.typed.facts import (
    AnyFact,
    Fact,
    OptionalFact,
    describe_dtypes,
    dim_text,
    innermost,
    schema_type,
    symbols_in,
)
from shapecheck.typed.type_protos import DeclaredDim

_MACHINE_MADE = re.compile(r"^unk__|_dim_\d+$|^u\d+$|\W")
_DECIMAL = re.compile(r"\d\.\d")


class Gravity(enum.IntEnum):
    """Runtimes act on element types, ranks, numbers and the inputs' dim names, but evaluate no formula."""

    FALSE = 0  # at no size does it hold
    NARROW = 1  # only at some
    HARMLESS_FALSE = 2
    HARMLESS_NARROW = 3
    OPEN = 4  # it states a rank or a number that is not known


@attrs.frozen
class Clash:
    gravity: Gravity
    reason: str


_OPEN = Clash(Gravity.OPEN, "")


def other_kind(fact: AnyFact, declared: AnyFact) -> str | None:
    """How a declaration differs in its element type or its kind of value, if it does."""
    if isinstance(declared, OptionalFact) and not isinstance(fact, OptionalFact):
        declared = declared.element
    if isinstance(fact, Fact) and isinstance(declared, Fact) and fact.dtype == declared.dtype:
        return None
    if len({schema_type(declared), schema_type(fact)} - {None}) < 2:
        return None
    found, claimed = (describe_dtypes(f) for f in (fact, declared))
    return f"its element type is {found}, not {claimed}"


def other_shape(fact: AnyFact, declared: AnyFact, *, numbers: bool = True) -> str | None:
    """How it differs in its rank, or in a size that both give as a number."""
    shape, claimed = innermost(fact).shape, innermost(declared).shape
    if shape is None or claimed is None or (not isinstance(fact, Fact) and "map(" in (schema_type(fact) or "")):
        return None
    if len(shape) != len(claimed):
        return f"its rank is {len(shape)}, not {len(claimed)}"
    pairs = [(a, b) for a, b in zip(shape, claimed) if isinstance(a, int) and isinstance(b, int)] if numbers else []
    return next((f"the size is {a}, never {b}" for a, b in pairs if a != b), None)


class Labels:
    """The meanings of a model's dim names."""

    def __init__(self, symbols: SymbolMaker, pins: Mapping[Symbol, Dim]) -> None:
        self._symbols, self._pins = symbols, pins
        self._meanings: dict[str, Dim | str | None] = {}
        self.names: dict[Symbol, str] = {}  # what the model calls a data-dependent size

    def meaning(self, label: str) -> Dim | str | None:
        """The size that a dim_param stands for; the text itself where it is a made-up name."""
        if label not in self._meanings:
            self._meanings[label] = self._read(label)
        return self._meanings[label]

    def is_formula(self, label: str) -> bool:
        return not label.isidentifier() and self._symbols.find(label) is None

    def _read(self, label: str) -> Dim | str | None:
        if not self.is_formula(label):
            symbol = self._symbols.find(label)
            return self._pins.get(symbol, symbol) if symbol and symbol.is_input else label
        try:
            size = substitute(parse_formula(label, self._input_size), self._pins)
        except (FormulaError, ZeroDivisionError):
            return label
        # We write a size that holds only under assumptions as `size if assumed else -1`, which claims nothing outside.
        if isinstance(size, Select) and isinstance(size.args[2], int) and size.args[2] < 0:
            return size.args[1]
        return None if isinstance(size, int) and size < 0 else size

    def _input_size(self, name: str) -> Symbol:
        symbol = self._symbols.find(name)
        if symbol is None or not symbol.is_input:
            raise FormulaError(name)
        return symbol


class Judge:
    """Compares types in one scope. A declared type has numbers and dim names for its sizes."""

    def __init__(self, scope: ConditionScope, labels: Labels, outer: Judge | None = None, guard: Truth = True) -> None:
        """That of a subgraph is entered from `outer` where `guard` holds."""
        self.scope, self._labels, self._outer, self._guard = scope, labels, outer, guard
        self._made_up: dict[str, Dim] = {}
        self._verdicts: dict[tuple[Dim, int | str, bool], Clash | None] = {}

    @cached_property
    def _holding(self) -> list[Truth]:
        scope, outer = self.scope, self._outer._holding if self._outer else []
        return [*outer, self._guard, *scope.requirements, *scope.assumptions, *scope.definitions]

    @cached_property
    def _nonempty(self) -> Constraints:
        """With what the enclosing graphs have come to require since they entered this one."""
        known = self.scope.nonempty()
        for condition in self._outer._holding if self._outer else ():
            if (trial := known.fork()).learn(condition):
                known = trial
        return known

    @cached_property
    def _witnesses(self) -> Witnesses:
        involved = in_order(symbols_in(tuple(self._holding)))
        positive = [symbol >= 1 for symbol in involved if self._nonempty.bounds(symbol)[0] >= 1]
        return Witnesses([*positive, *self._holding], self._nonempty)

    def text(self, size: Dim | None) -> str:
        return dim_text(self.scope.constraints.compact(size))

    def compare(self, fact: AnyFact, declared: AnyFact, *, on_interface: bool) -> Clash | None:
        """The gravest way in which a declaration fails."""
        if reason := other_kind(fact, declared) or other_shape(fact, declared, numbers=not isinstance(fact, Fact)):
            return Clash(Gravity.FALSE, reason)
        if not isinstance(fact, Fact) or not isinstance(declared, Fact) or declared.shape is None:
            return None
        clashes = [_OPEN if fact.shape is None else None]
        for size, claim in zip(fact.shape or (), declared.shape):
            if size is None:
                clashes.append(None if claim is None else _OPEN)
            elif claim is not None and size != claim:
                key: tuple[Dim, DeclaredDim, bool] = size, claim, on_interface
                if key not in self._verdicts:
                    self._verdicts[key] = self._compare_dim(*key)
                clashes.append(self._verdicts[key])
        return min(filter(None, clashes), key=lambda clash: clash.gravity, default=None)

    def _compare_dim(self, size: Dim, declared: int | str, on_interface: bool) -> Clash | None:
        claim = self._labels.meaning(declared) if isinstance(declared, str) else declared
        if claim is None or claim == size:
            return None
        if isinstance(claim, str):
            return None if self._outer else self._compare_made_up(size, claim)
        if isinstance(declared, int):
            return self._prove(size, claim, Gravity.NARROW)
        if on_interface and self._holds_for_a_flag(size, claim):
            return None
        if not self._labels.is_formula(declared):
            # Tensors with equal dim names share buffers, but not those that are handed to the caller.
            return self._prove(size, claim, Gravity.HARMLESS_NARROW if on_interface else Gravity.NARROW)
        # A name that computes in floats is an exporter's trace of a Resize, not a size that a caller is promised.
        return self._compare_formula(size, claim, is_promise=on_interface and not _DECIMAL.search(declared))

    def _compare_made_up(self, size: Dim, label: str) -> Clash | None:
        if isinstance(size, Symbol) and not size.is_input and not _MACHINE_MADE.search(label):
            self._labels.names.setdefault(size, label)
        first = self._made_up.setdefault(label, size)
        if first == size or not (is_on_inputs(first) and is_on_inputs(size)):
            return None
        if self.scope.constraints.are_equal(first, size):
            return None
        return Clash(Gravity.NARROW, f"{label!r} names both {dim_text(first)} and {self.text(size)}")

    def _holds_for_a_flag(self, size: Dim, claim: Dim) -> bool:
        """Two models that are merged under a flag have one interface, which can describe only one of them."""
        if not isinstance(size, Select) or any([s.kind is not Kind.VALUE for s in symbols_in(size.args[0])]):
            return False
        origins = self.scope.symbols.origins
        is_flag = all([origins[symbol].place is None for symbol in symbols_in(size.args[0])])
        return is_flag and any([self.scope.simplify(eq(case, claim)) is True for case in size.args[1:]])

    def _prove(self, size: Dim, claim: Dim, if_narrow: Gravity) -> Clash | None:
        same = self.scope.simplify(eq(size, claim))
        if same is True:
            return None
        if self._nonempty.refutes(same):
            return self._never(size, claim, Gravity.FALSE)
        if self._nonempty.entails(same):
            return None
        if not self._outer or is_on_inputs(size):
            return self._sometimes(size, claim, if_narrow)
        return self._in_last_turn(size, claim) or _OPEN

    def _in_last_turn(self, size: Dim, claim: Dim) -> Clash | None:
        """Of a size that follows the counters of loops, such as that of a last, shorter chunk."""
        symbols, known = self.scope.symbols, self._nonempty.fork()
        for counter in in_order(symbols.counters & symbols_in(size)):
            last = symbols.ends.get(counter, (None, None))[1]
            if not isinstance(last, int) or not known.learn(eq(counter, last)):
                return None
        if known.decide(eq(size, claim)) is not False:
            return None
        found = dim_text(known.simplify(size))
        return Clash(Gravity.FALSE, f"in the last turn, the size is {found}, not {dim_text(claim)}")

    def _compare_formula(self, size: Dim, claim: Dim, *, is_promise: bool) -> Clash | None:
        """Formulas that agree at the witnesses pass: a proof may be long, and nothing rests on it."""
        if any([self.scope.symbols.origins[symbol].is_lost for symbol in symbols_in(size)]):
            return None
        if self._outer and not is_on_inputs(size):
            return None
        if isinstance(size, int) and isinstance(claim, int):
            values = [(size, claim)]
        else:
            values = list(self._witnesses.values(size, claim))
        agreements = [a == b for a, b in values]
        if any(agreements):
            return None if all(agreements) else self._sometimes(size, claim, Gravity.HARMLESS_NARROW)
        if is_promise and self._nonempty.refutes(self.scope.simplify(eq(size, claim))):
            return self._never(size, claim, Gravity.FALSE)
        if not values:
            return None
        return Clash(Gravity.HARMLESS_FALSE, f"the size is {self.text(size)}, not {dim_text(claim)}")

    def _never(self, size: Dim, claim: Dim, gravity: Gravity) -> Clash:
        return Clash(gravity, f"the size is {self.text(size)}, never {dim_text(claim)}")

    def _sometimes(self, size: Dim, claim: Dim, gravity: Gravity) -> Clash:
        return Clash(gravity, f"the size is {self.text(size)}, which is {dim_text(claim)} only at some sizes")

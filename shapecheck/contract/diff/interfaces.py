"""What a caller can know of a model, and one model's formulas in the other's symbols."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, repeat

import attrs

from shapecheck.graph import dtypes
from shapecheck.graph.weights import Array
from shapecheck.symbolic import Condition, Dim, Evaluator, Symbol, Term, Truth, in_order, maximum, minimum, substitute
from shapecheck.symbolic.boxes import at
from shapecheck.typed.conditions import Conditions
from shapecheck.typed.facts import AnyFact, Element, Fact, OptionalFact, map_terms, symbols_in
from shapecheck.typed.model import TypedModel
from shapecheck.typed.symbols import Origin

_FOREIGN = 10**6  # added to the serial of a symbol that the other model has no match for


@attrs.frozen(slots=False, eq=False)
class Interface:
    """Of a model, solved for some requests; or of a stored report, which has no `typed` model."""

    inputs: Mapping[str, AnyFact]  # those that these requests feed
    outputs: Mapping[str, AnyFact]
    conditions: Conditions
    origins: Mapping[Symbol, Origin]
    extremes: Mapping[str, tuple[Symbol, Symbol]]
    values: Mapping[str, Array]
    nonzero: frozenset[Symbol]
    runs: bool
    typed: TypedModel | None = None

    @classmethod
    def of(cls, typed: TypedModel) -> Interface:
        facts, symbols = typed.graph.facts, typed.symbols
        inputs, outputs = ({name: facts.get(name, Fact()) for name in names} for names in (typed.inputs, typed.outputs))
        return cls(
            inputs,
            outputs,
            typed.conditions,
            symbols.origins,
            symbols.extremes,
            typed.values,
            typed.nonzero,
            typed.runs,
            typed,
        )

    def runs_on(self, elements: Mapping[str, Sequence[int]]) -> bool:
        """Whether it runs, and no condition is sure to refuse inputs that hold these elements."""
        numbers: dict[Symbol, int] = {}
        for name, held in elements.items():
            numbers.update(zip(self.extremes.get(name, ()), (min(held), max(held))))
            own = zip(_elements(self.inputs.get(name)), chain(held, repeat(held[-1])))
            numbers.update([(symbol, number) for symbol, number in own if isinstance(symbol, Symbol)])
        value_of = Evaluator(numbers)
        needs: list[Truth] = [proviso.enough for proviso in self.conditions.provisos if proviso.is_exact]
        return self.runs and False not in map(value_of, [*needs, *[r.formula for r in self.conditions.required]])

    @cached_property
    def arguments(self) -> list[Symbol]:
        """The symbols for the inputs' sizes, and for the elements of the small ones."""
        return in_order(symbols_in(tuple(self.inputs.values())))

    @cached_property
    def flags(self) -> list[Symbol]:
        booleans = [fact for fact in self.inputs.values() if isinstance(fact, Fact) and fact.dtype == dtypes.BOOL]
        return [symbol for fact in booleans for symbol in symbols_in(fact.value)]

    @cached_property
    def assumed(self) -> list[Condition]:
        return [assumption.formula for assumption in self.conditions.assumptions if assumption.formula is not None]


def tensor_in(fact: AnyFact | None) -> Fact:
    """The tensor that is fed to an input, optional or not; of any other input, nothing."""
    fact = fact.element if isinstance(fact, OptionalFact) else fact
    return fact if isinstance(fact, Fact) else Fact()


def paired_sizes(a: AnyFact | None, b: AnyFact | None) -> Iterator[tuple[int, Dim, Dim]]:
    """Each axis on which both inputs have a size."""
    first, second = tensor_in(a).shape or (), tensor_in(b).shape or ()
    if len(first) == len(second):
        yield from ((i, x, y) for i, (x, y) in enumerate(zip(first, second)) if x is not None and y is not None)


def _elements(fact: AnyFact | None) -> list[Dim]:
    """Of a small integer input or a flag, which stands in its fact as `symbol != 0`."""
    tensor = tensor_in(fact)
    if tensor.dtype not in dtypes.INTEGERS | {dtypes.BOOL} or None in (elements := tensor.value or ()):
        return []
    return [min(x.symbols, key=id) if isinstance(x, Condition) else x + 0 for x in elements]


class Translation:
    """Puts the formulas of a `source` in the symbols of a `target`, matched by the axes that they stand on."""

    def __init__(self, source: Interface, target: Interface) -> None:
        self.matched: dict[Symbol, Dim] = {}
        for name, fact in source.inputs.items():
            other = target.inputs.get(name)
            pairs = [(a, b) for _, a, b in paired_sizes(fact, other)]
            pairs += zip(_elements(fact), elements := _elements(other))
            if name in source.extremes:
                array = target.values.get(name)
                elements = [int(array.min()), int(array.max())] if array is not None and array.size else elements
                ends = (minimum(*elements), maximum(*elements)) if elements else target.extremes.get(name, ())
                pairs += zip(source.extremes[name], ends)
            for own, theirs in pairs:
                if isinstance(own, Symbol):
                    self.matched.setdefault(own, theirs)
        self._source = source
        self.foreign = {x: Symbol(x.name, x.kind, x.label, x.serial + _FOREIGN) for x in source.origins}

    @cached_property
    def _replacements(self) -> dict[Symbol, Dim]:
        return {**self.foreign, **self.matched}

    @cached_property
    def extremes(self) -> dict[str, tuple[Symbol, Symbol]]:
        """Those of the source that the target has no use for."""
        unmatched = {name: ends for name, ends in self._source.extremes.items() if ends[0] not in self.matched}
        return {name: (self.foreign[low], self.foreign[high]) for name, (low, high) in unmatched.items()}

    def condition(self, condition: Truth) -> Truth:
        return at(condition, self._replacements)

    def fact(self, fact: AnyFact) -> AnyFact:
        return map_terms(fact, self._size)

    def _size(self, size: Term) -> Element:
        try:
            return substitute(size, self._replacements)
        except ZeroDivisionError:
            return None

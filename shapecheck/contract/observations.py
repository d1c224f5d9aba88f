"""What a typed model says of its tensors, against a real run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias

import attrs

from shapecheck.graph import dtypes
from shapecheck.graph.weights import Array
from shapecheck.symbolic import Evaluator, Expr, Symbol, Term, eq, in_order, substitute, symbols_of, to_text
from shapecheck.symbolic.search import find_sizes
from shapecheck.typed.facts import AnyFact, Fact, MapFact, OptionalFact, SequenceFact, describe, is_resolved
from shapecheck.typed.model import TypedModel


@attrs.frozen(eq=False)
class Observed:
    """A tensor of a real run. Only integers and booleans keep their `data`."""

    dtype: int
    shape: tuple[int, ...]
    data: Array | None = None


Seen: TypeAlias = "Observed | list[Seen] | dict[object, object] | None"


def is_discrete(dtype: int) -> bool:
    return dtype in dtypes.INTEGERS or dtype == dtypes.BOOL


@attrs.frozen
class Claim:
    """A number or formula of a type, and what the run shows in its place."""

    what: str
    stated: Term | int | str | None
    actual: int | str
    is_size: bool = False


def claims(fact: AnyFact, value: Seen) -> Iterator[Claim]:
    match fact, value:
        case OptionalFact(element, present), _:
            yield Claim("its presence", present, value is not None)
            yield from claims(element, value) if value is not None else ()
        case SequenceFact(element, length, items), list(seen):
            yield Claim("its length", length, len(seen), True)
            for pair in (*[(element, item) for item in seen], *zip(items or (), seen)):
                yield from claims(*pair)
        case Fact() as claimed, Observed() as tensor:
            yield from _tensor_claims(claimed, tensor)
        case (MapFact(), dict()) | (Fact(dtype=0), _) | (_, None):
            pass
        case _:
            yield Claim("its kind", describe(fact), type(value).__name__)


def _tensor_claims(fact: Fact, tensor: Observed) -> Iterator[Claim]:
    yield Claim("its element type", dtypes.NAMES.get(fact.dtype), dtypes.name(tensor.dtype))
    if fact.shape is None:
        return
    yield Claim("its rank", len(fact.shape), len(tensor.shape))
    for axis, (stated, actual) in enumerate(zip(fact.shape, tensor.shape)):
        yield Claim(f"axis {axis}", stated, actual, True)
    if tensor.data is not None and isinstance(fact.value, tuple):
        for position, (stated, actual) in enumerate(zip(fact.value, tensor.data.ravel().tolist())):
            yield Claim(f"element {position}", stated, actual)
    if tensor.data is not None and tensor.data.size and fact.span:
        yield Claim("its least element", fact.span.low, int(tensor.data.min()))
        yield Claim("its greatest element", fact.span.high, int(tensor.data.max()))


class Witness:
    """The sizes of one run. A symbol takes its value where it first stands alone, and must keep it from there on."""

    def __init__(self, sizes: Mapping[Symbol, int]) -> None:
        self.sizes = dict(sizes)
        self.evaluate = Evaluator(self.sizes)

    def bind(self, listed: Iterable[Claim]) -> None:
        for claim in listed:
            if isinstance(claim.stated, Symbol) and isinstance(claim.actual, int):
                self.sizes.setdefault(claim.stated, claim.actual)

    def is_open(self, claim: Claim) -> bool:
        """Whether it names a symbol that the run has not shown."""
        stated = claim.stated
        return isinstance(stated, Term) and not stated.symbols <= self.sizes.keys() and self.evaluate(stated) is None

    def fault(self, listed: Iterable[Claim]) -> str | None:
        """What is wrong with the first false claim."""
        for claim in listed:
            if claim.stated is None or self.is_open(claim):
                continue
            stated = self.evaluate(claim.stated) if isinstance(claim.stated, Term) else claim.stated
            if stated != claim.actual:
                said = "a division by zero" if stated is None else stated
                return f"{claim.what} is {claim.actual}, not {said}{self.where(claim.stated)}"
        return None

    def where(self, formula: object) -> str:
        symbols = in_order(symbols_of(formula) & self.sizes.keys())
        return " at " * bool(symbols) + ", ".join(f"{symbol.label} = {self.sizes[symbol]}" for symbol in symbols)


class Comparison(Witness):
    """Of a run that is over. `values` go by the names in `typed.facts`."""

    def __init__(self, typed: TypedModel, sizes: Mapping[Symbol, int], values: Mapping[str, Seen]) -> None:
        super().__init__(sizes)
        by_tensor = {name: list(claims(typed.facts[name], value)) for name, value in values.items()}
        self.bind(everything := [claim for listed in by_tensor.values() for claim in listed])
        self.shown = dict(self.sizes)  # the others are only some values that fit
        self._solve_for_the_rest([claim for claim in everything if claim.is_size and self.is_open(claim)])
        self.wrong: dict[str, str] = {}
        self.confirmed: set[str] = set()
        for name, listed in by_tensor.items():
            is_open = any([claim.is_size and self.is_open(claim) for claim in listed])
            if fault := self.fault(listed):
                self.wrong[name] = f"{typed.types[name]}: {fault}"
            elif is_resolved(typed.facts[name]) and values[name] is not None and not is_open:
                self.confirmed.add(name)
        self._check_bounds(typed)
        assumed = [item for item in typed.conditions.assumptions if item.formula is not None]
        broken = [item.condition for item in assumed if self.evaluate(item.formula) is False]
        self.broken_assumption = broken[0] if broken else None

    def _solve_for_the_rest(self, open_claims: list[Claim]) -> None:
        """A symbol from inside a subgraph or function may show only within formulas."""
        pairs = {(claim.stated, claim.actual) for claim in open_claims}
        try:
            equations = [eq(substitute(size, self.sizes), n) for size, n in pairs if isinstance(size, Expr)]
        except ZeroDivisionError:
            return
        self.sizes.update(find_sizes(equations) or {})

    def _check_bounds(self, typed: TypedModel) -> None:
        """What the rules stated of their own symbols."""
        origins = typed.symbols.origins
        for bound in typed.conditions.definitions:
            if self.evaluate(bound) is False:
                name = origins[max(bound.symbols, key=lambda symbol: symbol.serial)].tensor
                self.wrong.setdefault(name, f"{to_text(bound)} does not hold{self.where(bound)}")

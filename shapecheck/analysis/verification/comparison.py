"""What a report says of each tensor, against one real run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from shapecheck.analysis.verification.runtime import Observed
from shapecheck.graph import dtypes
from shapecheck.symbolic import Expr, Symbol, Term, eq, substitute, symbols_of, to_text
from shapecheck.symbolic.search import find_sizes
from shapecheck.typed.facts import AnyFact, Fact, MapFact, OptionalFact, SequenceFact, describe, is_resolved

if TYPE_CHECKING:
    from shapecheck.typed.model import TypedModel


class Claim(NamedTuple):
    """A number or formula of the report, and what the run shows in its place."""

    what: str
    stated: Any
    actual: Any
    is_size: bool = False


def _claims(fact: AnyFact, value: Any) -> Iterator[Claim]:
    match fact, value:
        case OptionalFact(element, present), _:
            yield Claim("its presence", present, value is not None)
            yield from _claims(element, value) if value is not None else ()
        case SequenceFact(element, length, items), list():
            yield Claim("its length", length, len(value), True)
            for pair in (*[(element, item) for item in value], *zip(items or (), value)):
                yield from _claims(*pair)
        case Fact(), Observed():
            yield from _tensor_claims(fact, value)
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


class Comparison:
    """A data-dependent symbol takes its value where it first stands alone, and must keep it from there on."""

    def __init__(self, typed: TypedModel, sizes: Mapping[Symbol, int], values: Mapping[str, Any]) -> None:
        self.sizes, self._evaluated = dict(sizes), dict[Any, Any]()
        claims = {name: list(_claims(typed.facts[name], value)) for name, value in values.items()}
        self._bind([claim for listed in claims.values() for claim in listed])
        self.wrong: dict[str, str] = {}
        self.confirmed: set[str] = set()
        for name, listed in claims.items():
            if fault := next(filter(None, map(self._fault, listed)), None):
                self.wrong[name] = f"{typed.types[name]}: {fault}"
            elif is_resolved(typed.facts[name]) and values[name] is not None and not any(map(self._is_open, listed)):
                self.confirmed.add(name)
        self._check_bounds(typed)
        assumed = [item for item in typed.conditions.assumptions if self.evaluate(item.formula) is False]
        self.broken_assumption = assumed[0].condition if assumed else None

    def _bind(self, claims: list[Claim]) -> None:
        for claim in claims:
            if isinstance(claim.stated, Symbol):
                self.sizes.setdefault(claim.stated, claim.actual)
        # A symbol from inside a subgraph or function may show only within formulas.
        open_sizes = {(self.evaluate(claim.stated), claim.actual) for claim in claims if claim.is_size}
        if equations := [eq(size, actual) for size, actual in open_sizes if isinstance(size, Expr)]:
            self.sizes |= find_sizes(equations) or {}
            self._evaluated.clear()

    def evaluate(self, stated: Any) -> Any:
        if not isinstance(stated, Term):
            return stated
        if stated not in self._evaluated:
            try:
                self._evaluated[stated] = substitute(stated, self.sizes)
            except ZeroDivisionError:
                self._evaluated[stated] = "a division by zero"
        return self._evaluated[stated]

    def _is_open(self, claim: Claim) -> bool:
        return claim.is_size and isinstance(self.evaluate(claim.stated), Term)

    def _fault(self, claim: Claim) -> str | None:
        stated = self.evaluate(claim.stated)
        if stated is None or isinstance(stated, Term) or stated == claim.actual:
            return None
        return f"{claim.what} is {claim.actual}, not {stated}{self._where(claim.stated)}"

    def _where(self, formula: Any) -> str:
        symbols = sorted(symbols_of(formula) & self.sizes.keys(), key=lambda symbol: symbol.serial)
        return " at " * bool(symbols) + ", ".join(f"{symbol.label} = {self.sizes[symbol]}" for symbol in symbols)

    def _check_bounds(self, typed: TypedModel) -> None:
        """What the rules stated of their own symbols."""
        origins = typed.symbols.origins
        for bound in typed.conditions.definitions:
            if isinstance(bound, Term) and self.evaluate(bound) is False:
                name = origins[max(bound.symbols, key=lambda symbol: symbol.serial)].tensor
                self.wrong.setdefault(name, f"{to_text(bound)} does not hold{self._where(bound)}")

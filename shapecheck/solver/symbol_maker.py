"""Making the symbols of one check, each with a name of its own."""

from __future__ import annotations

from collections.abc import Iterable

from shapecheck.symbolic import Kind, Symbol, identifier
from shapecheck.symbolic.quantifiers import Ends
from shapecheck.typed.symbols import Cause, Origin, Symbols

MAX_NAME = 40  # of a name that we make up


class SymbolMaker:
    def __init__(self, reserved: Iterable[str] = (), existing: Symbols | None = None) -> None:
        """`reserved` are the model's dim names; those that are identifiers keep their spelling."""
        self.origins: dict[Symbol, Origin] = dict(existing.origins) if existing else {}
        self.by_label: dict[str, Symbol] = dict(existing.by_label) if existing else {}
        self._by_name: dict[str, Symbol] = dict(existing.by_name) if existing else {}
        self.extremes: dict[str, tuple[Symbol, Symbol]] = dict(existing.extremes) if existing else {}
        self.made = Symbols(self.origins, self.by_label, self._by_name, self.extremes)
        self.ends: dict[Symbol, Ends] = {}  # of those that stand for computed numbers, as their rules state them
        self.counters: set[Symbol] = set()  # of loops
        self.find = self.made.find
        self.preferred: dict[int, str] = {}  # names for the symbols with these serials
        self._reserved = set(reserved)
        self._suffixes: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self.origins)

    def named(self, label: str, origin: Origin) -> Symbol:
        """The input size with this name."""
        if label not in self.by_label:
            name = identifier(label)
            is_free = name == label and name not in self._by_name
            self._add(name if is_free else self._unused(name), Kind.SIZE, label, origin)
        return self.by_label[label]

    def fresh(self, hint: str, kind: Kind, origin: Origin) -> Symbol:
        hint = self.preferred.get(len(self.origins), hint)
        stem = hint.rpartition("/")[2].removesuffix("_output_0")  # of "/layer/ReduceMax_output_0", the operator
        name = self._unused(identifier(identifier(stem)[-MAX_NAME:].strip("_") or "size"))
        return self._add(name, kind, name, origin)

    def extremes_of(self, tensor: str) -> tuple[Symbol, Symbol]:
        """The least and the greatest element of an input."""
        if tensor not in self.extremes:
            origin = Origin(tensor, cause=Cause.INPUTS)
            low, high = (self.fresh(f"{end}_{tensor}", Kind.VALUE, origin) for end in ("least", "greatest"))
            self.extremes[tensor] = low, high
        return self.extremes[tensor]

    def is_extreme(self, symbol: Symbol) -> bool:
        return symbol in self.extremes.get(self.origins[symbol].tensor, ())

    def cause_of(self, symbols: Iterable[Symbol]) -> Cause:
        """What decides a formula in these symbols. With a size that we lost track of, the data is not to blame."""
        origins = [self.origins[symbol] for symbol in symbols if symbol not in self.counters]
        if any([origin.is_lost for origin in origins]):
            return Cause.SIZES
        return max([origin.cause for origin in origins], default=Cause.SIZES)

    def _unused(self, stem: str) -> str:
        name = stem
        while name in self._by_name or name in self._reserved:
            self._suffixes[stem] = self._suffixes.get(stem, 1) + 1
            name = f"{stem}_{self._suffixes[stem]}"
        return name

    def _add(self, name: str, kind: Kind, label: str, origin: Origin) -> Symbol:
        symbol = self.by_label[label] = self._by_name[name] = Symbol(name, kind, label, len(self.origins))
        self.origins[symbol] = origin
        return symbol

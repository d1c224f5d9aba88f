"""The symbols of one check, each with a name of its own."""

from __future__ import annotations

from typing import NamedTuple

from shapecheck.symbolic import Kind, Symbol, identifier
from shapecheck.typed.diagnostics import Place

PLACEHOLDERS = frozenset({"", "?", "*", "None", "-1"})  # dim names that say "any size", not "the same size"
MAX_NAME = 40  # of a name that we make up


class Origin(NamedTuple):
    """Where a symbol first appears: an axis (or, for a value, an element) of a tensor."""

    tensor: str
    axis: int | None = None
    place: Place | None = None


class SymbolTable:
    def __init__(self, reserved: list[str]) -> None:
        """`reserved` are the model's dim names; those that are identifiers keep their spelling."""
        self.by_label: dict[str, Symbol] = {}
        self.by_name: dict[str, Symbol] = {}
        self.origins: dict[Symbol, Origin] = {}
        self.preferred: dict[int, str] = {}  # names for the symbols with these serials
        self._reserved = set(reserved)
        self._suffixes: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self.origins)

    def find(self, text: str) -> Symbol | None:
        return self.by_label.get(text) or self.by_name.get(text)

    def named(self, label: str, origin: Origin) -> Symbol:
        """The input size with this name."""
        if label not in self.by_label:
            name = identifier(label)
            self._add(
                name if name == label and name not in self.by_name else self._unused(name), Kind.SIZE, label, origin
            )
        return self.by_label[label]

    def fresh(self, hint: str, kind: Kind, origin: Origin) -> Symbol:
        hint = self.preferred.get(len(self.origins), hint)
        stem = hint.rpartition("/")[2].removesuffix("_output_0")  # of "/layer/ReduceMax_output_0", the operator
        name = self._unused(identifier(identifier(stem)[-MAX_NAME:].strip("_") or "size"))
        return self._add(name, kind, name, origin)

    def _unused(self, stem: str) -> str:
        name = stem
        while name in self.by_name or name in self._reserved:
            self._suffixes[stem] = self._suffixes.get(stem, 1) + 1
            name = f"{stem}_{self._suffixes[stem]}"
        return name

    def _add(self, name: str, kind: Kind, label: str, origin: Origin) -> Symbol:
        symbol = self.by_label[label] = self.by_name[name] = Symbol(name, kind, label, len(self.origins))
        self.origins[symbol] = origin
        return symbol

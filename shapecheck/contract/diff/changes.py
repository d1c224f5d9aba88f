"""The differences that are found, and how those of one cause become one diagnostic."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import attrs

from shapecheck.graph.operations import text
from shapecheck.typed.codes import Code
from shapecheck.typed.diagnostics import Diagnostic, Place

_LONGEST_FORMULA = 120


@attrs.frozen
class Example:
    """A request that shows a change: its sizes by the old model's names, each input's shape, and given elements."""

    sizes: dict[str, int]
    shapes: dict[str, tuple[int, ...]]
    values: dict[str, list[int]]  # of a large input, its least and greatest

    def __str__(self) -> str:
        parts = [f"{name} = {size}" for name, size in self.sizes.items()]
        parts += [f"{text(name)} holds {', '.join(map(str, elements))}" for name, elements in self.values.items()]
        return ", ".join(parts) or "the model's fixed sizes"


@attrs.frozen
class Change:
    """`summary` reads the same for one tensor and for several. Their `role` is "input" or "output"."""

    code: Code
    summary: str
    role: str = ""
    tensors: tuple[str, ...] = ()
    place: Place | None = None  # in the new model
    notes: tuple[str, ...] = ()
    example: Example | None = None
    is_on_data: bool = False  # it comes from a proviso
    is_unusual: bool = False  # it shows only outside the assumptions, such as on empty inputs

    def shown_by(self, example: Example) -> Change:
        """A change that was found by solving at one request."""
        own = self.example or example
        whole = Example(example.sizes | own.sizes, own.shapes, example.values | own.values)
        return attrs.evolve(self, summary=self.summary.replace(str(own), str(whole)), example=whole)

    @property
    def message(self) -> str:
        if not self.tensors:
            return self.summary
        return f"{self.role}{'s' * (len(self.tensors) > 1)} {listed(self.tensors)}: {self.summary}"

    @property
    def diagnostic(self) -> Diagnostic:
        example = [f"for example at {self.example}"] if self.example and str(self.example) not in self.summary else []
        notes = (*example, *self.notes)
        return Diagnostic(self.code, self.message, self.place, (), notes, next(iter(self.tensors), None))

    def __str__(self) -> str:
        return self.message


def listed(names: Sequence[str]) -> str:
    shown = [repr(text(name)) for name in names[:3]]
    return f"{', '.join(shown[:2])} and {len(names) - 2} more" if len(names) > 3 else ", ".join(shown)


def clipped(formula: object) -> str:
    whole = str(formula)
    return whole if len(whole) <= _LONGEST_FORMULA else f"{whole[:_LONGEST_FORMULA]}..."


def without_repeats(changes: Iterable[Change]) -> list[Change]:
    """Errors first. Of those that say the same, the first stands for all their tensors."""
    first: dict[tuple[str, str, str], Change] = {}
    tensors: dict[tuple[str, str, str], dict[str, None]] = {}
    for change in changes:
        first.setdefault(key := (change.code, change.role, change.summary), change)
        tensors.setdefault(key, {}).update(dict.fromkeys(change.tensors))
    merged = [attrs.evolve(change, tensors=tuple(tensors[key])) for key, change in first.items()]
    return sorted(merged, key=lambda change: change.code.severity != "error")

"""Clashes that come from a dim name: axes of one name are one size, whether or not the exporter meant that."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import attrs

from shapecheck.solver.given_shapes import split_dims
from shapecheck.solver.inputs import read_size
from shapecheck.solver.mode import Mode
from shapecheck.solver.solving import solve
from shapecheck.symbolic import Dim, eq, in_order, to_text
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Diagnostic
from shapecheck.typed.facts import Fact, symbols_in
from shapecheck.typed.model import TypedModel
from shapecheck.typed.type_protos import read_type

Axis = tuple[str, int]  # of an input

_ADVICE = "axes of one name are one size; if these may differ, give them different names"
_MAX_TRIED = 4  # names, each of which takes a solve


def blame_names(typed: TypedModel, mode: Mode) -> list[Diagnostic]:
    """The diagnostics, where each error that a shared name causes says so."""
    declared = {value.name: read_type(value.type, str) for value in typed.source.graph.proto.input}
    shapes: dict[str, tuple[object, ...]] = {
        name: fact.shape or () for name in typed.inputs if isinstance(fact := declared[name], Fact)
    }
    axes: dict[str, list[Axis]] = {}
    for name, shape in shapes.items():
        for position, label in enumerate(shape):
            if isinstance(label, str):
                axes.setdefault(label, []).append((name, position))
    failing_apart: dict[str, set[object]] = {}

    def ends_apart(error: Diagnostic, label: str) -> bool:
        """Whether the node is sound once each axis of that name has a name of its own."""
        if label not in failing_apart and len(failing_apart) < _MAX_TRIED:
            stem = typed.symbols.by_label[label].name
            apart = {
                name: [f"{stem}_{i}_{j}" if x == label else x for j, x in enumerate(shape)]
                for i, (name, shape) in enumerate(shapes.items())
                if label in shape
            }
            given = attrs.evolve(typed.given, shapes=apart)
            relaxed = solve(typed.source, given, attrs.evolve(mode, shares_names=False))
            failing_apart[label] = {found.place for found in relaxed.errors}
        return error.place not in failing_apart.get(label, {error.place})

    def blamed(found: Diagnostic) -> Diagnostic:
        if found.code == codes.GIVEN_SHAPE_MISMATCH and found.tensor in shapes:
            reason = next(_given_clashes(typed, found.tensor, axes), None)
            return attrs.evolve(found, message=f"{found.message}: {reason}", notes=(_ADVICE,)) if reason else found
        shared: Iterator[str] = iter(())
        if found.code == codes.FALSE_DECLARATION:
            shared = _declared_clashes(typed, found.tensor or "", axes)
        elif found.severity == "error" and found.code.stage is codes.Stage.RUN and not typed.given.has_sizes:
            labels = [x for x in _names_at(typed, found) if len(axes.get(x, ())) > 1]
            shared = (_sharing(label, *axes[label][:2]) for label in labels if ends_apart(found, label))
        reason = next(shared, None)
        return attrs.evolve(found, notes=(*found.notes, reason, _ADVICE)) if reason else found

    return list(map(blamed, typed.diagnostics))


def _names_at(typed: TypedModel, error: Diagnostic) -> list[str]:
    """The dim names in what the failing node is given."""
    if error.place is None or (graph := typed.graph_at(error.place)) is None:
        return []
    return [x.label for x in in_order(symbols_in(tuple(map(graph.facts.get, error.place.node.inputs))))]


def _sharing(label: str, one: Axis, other: Axis) -> str:
    return f"axis {one[1]} of {one[0]!r} and axis {other[1]} of {other[0]!r} share the dim name {label!r}"


def _given_clashes(typed: TypedModel, tensor: str, axes: Mapping[str, list[Axis]]) -> Iterator[str]:
    def given(name: str, position: int) -> Dim | None:
        shape = typed.given.shapes.get(name, getattr(typed.values.get(name), "shape", ()))
        sizes = split_dims(shape) if isinstance(shape, str) else list(shape)
        is_same_rank = len(sizes) == len(getattr(typed.graph.facts[name], "shape", None) or ())
        return read_size(sizes[position], typed.symbols) if is_same_rank else None

    for label, named in axes.items():
        sizes = {axis: size for axis in named if (size := given(*axis)) is not None}
        for here in [axis for axis in sizes if axis[0] == tensor]:
            for there in [axis for axis in sizes if isinstance(gap := sizes[axis] - sizes[here], int) and gap]:
                one, other = sorted([here, there], key=named.index)
                yield f"{_sharing(label, one, other)}, but are given {to_text(sizes[one])} and {to_text(sizes[other])}"


def _declared_clashes(typed: TypedModel, tensor: str, axes: Mapping[str, list[Axis]]) -> Iterator[str]:
    graph, fact = typed.source.graph.proto, typed.graph.facts.get(tensor)
    known = typed.nonempty()
    for claim in [read_type(value.type, str) for value in [*graph.output, *graph.value_info] if value.name == tensor]:
        if isinstance(claim, Fact) and isinstance(fact, Fact) and len(claim.shape or ()) == len(fact.shape or ()):
            for position, (label, size) in enumerate(zip(claim.shape or (), fact.shape or ())):
                if isinstance(label, str) and label in axes and size is not None:
                    symbol = typed.symbols.by_label[label]
                    if known.refutes(eq(size, typed.pins.get(symbol, symbol))):
                        yield _sharing(label, axes[label][0], (tensor, position))

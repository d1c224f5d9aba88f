"""Which axes of the inputs are the batch, and at what size it is frozen."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TypeAlias

import attrs

from shapecheck.errors import CannotUnfreeze, UsageError, unknown_name
from shapecheck.solver.given_shapes import split_dims, with_tensors_named
from shapecheck.symbolic import Dim, Symbol
from shapecheck.typed.facts import Fact
from shapecheck.typed.given import Given
from shapecheck.typed.model import TypedModel

Shapes: TypeAlias = Mapping[str, Iterable[object] | str]
Declared: TypeAlias = "Mapping[str, tuple[Dim | None, ...]]"


@attrs.frozen
class Batch:
    """`axes` go by input. `given` is what else the caller stated: it leaves those axes open."""

    name: str
    frozen: int
    axes: Mapping[str, int]
    given: Given


@attrs.frozen
class _Mark:
    """A name on an axis of an input."""

    input: str
    axis: int
    label: str


def find_batch(typed: TypedModel, shapes: Shapes) -> Batch:
    """A name that `shapes` put on a fixed axis is the batch; else a dynamic axis that is frozen; else each first."""
    known, facts = typed.graph.known(), typed.graph.facts
    fed = {name: fact.shape for name in typed.inputs if isinstance(fact := facts[name], Fact) and fact.shape}
    stated = _stated(typed, shapes, fed)
    sizes = {name: [None if size is None else known.simplify(size) for size in shape] for name, shape in fed.items()}
    named = []
    for name in [name for name in stated if name in fed]:
        for axis, size in enumerate(stated[name]):
            is_fixed = isinstance(sizes[name][axis], int)
            if is_fixed and size is not None and str(size).isidentifier():
                named.append(_Mark(name, axis, str(size)))
            elif not is_fixed and str(size).isdecimal():
                sizes[name][axis] = int(str(size))
            elif str(size).isdecimal() and int(str(size)) != sizes[name][axis]:
                fixed = f"axis {axis} of {name!r} is fixed at {sizes[name][axis]}, not {size}"
                raise UsageError(f"{fixed}; to free it, give it a name such as `batch`")
    if len(names := {mark.label for mark in named}) > 1:
        raise UsageError(f"only the batch can be freed, but fixed axes are named {' and '.join(sorted(names))}")
    marks = named or _frozen_axes(typed, fed)
    if len(marks) > len({mark.input for mark in marks}):
        raise UsageError("an input can have the batch on only one axis")
    axes = {name: 0 for name in fed if name not in typed.values and not (named and name in stated)}
    axes |= {mark.input: mark.axis for mark in marks}
    frozen = _common_size({name: sizes[name][axis] for name, axis in axes.items()}, axes)
    rest = {name: [None if axes.get(name) == i else x for i, x in enumerate(shape)] for name, shape in stated.items()}
    freed = {
        x
        for symbol, at in typed.symbols.origins.items()
        if axes.get(at.tensor, -1) == at.axis
        for x in (symbol.label, symbol.name)
    }
    dims = {name: size for name, size in typed.given.dims.items() if name not in freed}
    return Batch(_label(typed, axes, names), frozen, axes, attrs.evolve(typed.given, shapes=rest, dims=dims))


def _stated(typed: TypedModel, shapes: Shapes, fed: Declared) -> dict[str, list[object]]:
    stated = {}
    for name, shape in with_tensors_named(Given(shapes), typed.source.graph).shapes.items():
        stated[name] = sizes = list[object](split_dims(shape) if isinstance(shape, str) else shape)
        if name not in typed.inputs:
            raise unknown_name("input", name, typed.inputs)
        if name in fed and len(sizes) != len(fed[name]):
            raise UsageError(f"{name!r} has {len(fed[name])} axes, but the shape given for it has {len(sizes)}")
    return stated


def _frozen_axes(typed: TypedModel, fed: Declared) -> list[_Mark]:
    """Those that are declared dynamic but have one size. First axes are taken, or else one that could be a batch."""
    known = typed.graph.known()
    marks = [
        _Mark(name, axis, size.label)
        for name, shape in fed.items()
        for axis, size in enumerate(shape)
        if isinstance(size, Symbol) and isinstance(known.simplify(size), int)
    ]
    uses = Counter([mark.label for mark in marks])
    likely = [label for label in uses if "batch" in label.lower()] or [x for x in uses if uses[x] == len(fed)]
    labels = {mark.label for mark in marks if mark.axis == 0} or {*likely[:1]}
    return [mark for mark in marks if mark.label in labels]


def _label(typed: TypedModel, axes: Mapping[str, int], given: set[str]) -> str:
    """The caller's name for the batch, or else the model's, or else a new one."""
    own, others = set[str](), set[str]()
    for value in typed.source.graph.proto.input:
        dims = value.type.tensor_type.shape.dim
        if value.name in axes and not dims:
            raise CannotUnfreeze(f"the input {value.name!r} has no declared shape")
        for axis, dim in enumerate(dims):
            if dim.dim_param in typed.symbols.by_label:
                (own if axes.get(value.name) == axis else others).add(dim.dim_param)
    if clash := (given | own) & others:
        raise CannotUnfreeze(f"the inputs have {min(clash)!r} on other axes than the batch's too")
    label = min(given or own, default="batch")
    while label in others:
        label += "_size"
    return label


def _common_size(sizes: Mapping[str, object], axes: Mapping[str, int]) -> int:
    if not sizes:
        raise CannotUnfreeze("no input has an axis that could be the batch")
    (first, size), *_ = sizes.items()
    for name, other in sizes.items():
        if not isinstance(other, int):
            advice = f"if the model is right at one size only, give it: --dim {other}=1"
            raise CannotUnfreeze(f"axis {axes[name]} of {name!r} is not frozen; {advice}")
        if other != size:
            advice = "give each input's shape with --shape, with `batch` on the axis that is the batch, if it has one"
            raise CannotUnfreeze(f"the batch would be {size} in {first!r} but {other} in {name!r}; {advice}")
    if not isinstance(size, int) or size < 1:
        raise CannotUnfreeze(f"{first!r} has no sample")
    return size

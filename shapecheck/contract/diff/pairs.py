"""Both models, solved for the same requests, with the new one's formulas in the old one's symbols."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from math import prod

import attrs
import numpy as np

from shapecheck.contract.diff.changes import Example
from shapecheck.contract.diff.interfaces import Interface, Translation, paired_sizes, tensor_in
from shapecheck.contract.diff.output_names import counterparts
from shapecheck.contract.diff.plain_changes import declared_types, narrowing
from shapecheck.contract.diff.versions import USUAL, Landmarks, ModelVersion, Version
from shapecheck.graph import dtypes
from shapecheck.graph.weights import Array
from shapecheck.solver.mode import Assuming
from shapecheck.symbolic import Constraints, Evaluator, Kind, Symbol, Truth, eq, symbols_of
from shapecheck.symbolic.boxes import Point
from shapecheck.symbolic.search import find_sizes
from shapecheck.typed.diagnostics import Place
from shapecheck.typed.facts import AnyFact, Fact, symbols_in
from shapecheck.typed.given import Given

_TRIES = 600  # of one search for sizes


@attrs.frozen
class Case:
    """Some requests, in the old model's terms. Those that are not `within` are left to other cases."""

    given: Given
    assuming: Assuming = USUAL
    within: tuple[Truth, ...] = ()
    is_unusual: bool = False  # outside the assumptions
    is_vast: bool = False  # they have a size of many millions


def open_shape(name: str, rank: int) -> list[object]:
    """Sizes that say nothing but the rank."""
    return [f"size_{axis}_of_{name.encode(errors='replace').hex()}" for axis in range(rank)]


def consistent(conditions: Iterable[Truth]) -> Constraints | None:
    """None if they contradict each other."""
    known = Constraints()
    return known if all(map(known.learn, conditions)) else None


class Pair:
    def __init__(self, before: Version, after: Version, case: Case) -> None:
        self.before, self.after, self.case = before, after, case
        self.old = before.solved(case.given, case.assuming)

    @cached_property
    def shared_inputs(self) -> dict[str, AnyFact]:
        """The new declarations of the inputs that are fed, but for those that differ at every size."""
        defaults = self.after.defaults if self.after.plain.typed else {}  # a report has no types for feeding them
        declared = {**defaults, **self.after.plain.inputs}
        fed = declared_types(self.before, self.old)
        return {x: declared[x] for x, fact in fed.items() if x in declared and not narrowing(fact, declared[x])}

    @cached_property
    def new(self) -> Interface:
        """Solved with the sizes that the old model has fixed."""
        shapes: dict[str, list[object]] = {}
        for name, own in self.shared_inputs.items():
            sizes = tensor_in(self.old.inputs[name]).shape
            if isinstance(own, Fact) and sizes is not None:
                is_narrower = any([isinstance(a, int) and a != b for a, b in zip(sizes, own.shape or ())])
                if is_narrower or own.shape is None or name in self.after.defaults:
                    rest = open_shape(name, len(sizes)) if own.shape is None else [None] * len(sizes)
                    shapes[name] = [size if isinstance(size, int) else other for size, other in zip(sizes, rest)]
        values = {x: array for x, array in self.old.values.items() if isinstance(self.shared_inputs.get(x), Fact)}
        return self.after.solved(Given(shapes, values=values), self.case.assuming)

    @cached_property
    def translation(self) -> Translation:
        translation, old, new = Translation(self.new, self.old), self.old.typed, self.new.typed
        before, after = self.before, self.after
        computed = {symbol for symbol, origin in self.new.origins.items() if origin.place}
        if computed and old and new and isinstance(before, ModelVersion) and isinstance(after, ModelVersion):
            # A computed size is the same in both if a tensor that shows it is.
            theirs, ours = before.fingerprints(old.inputs), after.fingerprints(new.inputs)
            twins = {theirs.of_tensor(name): fact for name, fact in old.graph.facts.items()}
            for name, fact in new.graph.facts.items():
                for _, own, other in paired_sizes(fact, twins.get(ours.of_tensor(name))):
                    if isinstance(own, Symbol) and own in computed:
                        translation.matched.setdefault(own, other)
        return translation

    @cached_property
    def outputs(self) -> dict[str, str]:
        """The new name of each old output that is still there."""
        return counterparts(self.old.outputs, self.new.outputs, self.before.made_up)

    # What is the same computation in both

    @cached_property
    def _landmarks(self) -> tuple[Landmarks, Landmarks]:
        return self.before.landmarks(self.old.inputs), self.after.landmarks(self.new.inputs)

    @property
    def is_same_graph(self) -> bool:
        old, new = self._landmarks
        is_in_order = list(self.outputs.values()) == list(self.new.outputs)
        return old.whole == new.whole and is_in_order

    def has_twin(self, place: Place | None) -> bool:
        """Whether the old model has this node of the new one."""
        assert isinstance(self.after, ModelVersion)  # only a model has places
        own = self.after.fingerprints(self.new.inputs).of_place(place)
        return self.is_same_graph or own in self._landmarks[0].nodes

    def is_twin(self, output: str) -> bool:
        old, new = self._landmarks
        return self.is_same_graph or old.outputs.get(output) == new.outputs[self.outputs[output]]

    # The requests that the old model accepts

    @cached_property
    def extremes(self) -> Mapping[str, tuple[Symbol, Symbol]]:
        theirs = self.translation.extremes if self.old.runs and self.new.runs else {}
        return {name: ends for name, ends in {**theirs, **self.old.extremes}.items() if name in self.old.inputs}

    @cached_property
    def request_symbols(self) -> frozenset[Symbol]:
        return frozenset([*self.old.arguments, *[end for ends in self.extremes.values() for end in ends]])

    @cached_property
    def wanted(self) -> list[Truth]:
        """What holds of these requests, whether or not they run."""
        return [*self.old.conditions.stated, *self.case.within, *self._value_ranges()]

    @cached_property
    def accepted(self) -> list[Truth]:
        """What holds of those that the old model runs, inside its assumptions."""
        listed = self.old.conditions
        needs: list[Truth] = [r.formula for r in listed.requirements]
        needs += [r.formula for r in listed.required if not r.on_inputs]
        needs += [p.enough for p in listed.provisos if p.is_exact]
        return list(dict.fromkeys([*self.wanted, *self.old.assumed, *needs, *listed.definitions]))

    @cached_property
    def covered(self) -> list[Truth]:
        """The same, inside the new model's assumptions too."""
        assumed = [self.translation.condition(c) for c in self.new.assumed] if self.new.runs else []
        return [*self.accepted, *assumed]

    @cached_property
    def known(self) -> Constraints | None:
        """None if there is no such request."""
        return consistent(self.covered)

    def proves(self, claim: Truth, *premises: Truth) -> bool:
        if claim is True or self.known is None or claim in premises or claim in self.covered:
            return True
        known = self.known.fork() if premises else self.known
        return not all(map(known.learn, premises)) or known.entails(claim)

    def _value_ranges(self) -> Iterator[Truth]:
        for name, fact in self.old.inputs.items():
            tensor, ends = tensor_in(fact), self.extremes.get(name, ())
            if ends:
                yield ends[0] <= ends[1]
            for symbol in (*symbols_in(tensor.value), *ends):
                if tensor.dtype == dtypes.BOOL:
                    yield from (symbol >= 0, symbol <= 1)
                elif tensor.dtype in dtypes.INTEGERS and tensor.dtype not in dtypes.INDICES:
                    least, most = dtypes.integer_range(tensor.dtype)
                    yield from (symbol >= least, symbol <= most)

    # Single requests

    def on_request(self, conditions: Sequence[Truth]) -> list[Truth]:
        return [condition for condition in conditions if symbols_of(condition) <= self.request_symbols]

    def points(self, conditions: Sequence[Truth], near: Sequence[int] = (1, 3, 8)) -> Iterator[Point]:
        """A few requests among those covered at which these hold. Ordinary ones come first, with no size 0."""
        needs, seen = [*self.on_request(self.covered), *conditions], []
        ordinary: list[Truth] = [x >= 1 for x in self.old.arguments if x.kind is not Kind.VALUE]
        ordinary += [eq(*ends) for ends in self.extremes.values()]
        for extra in ordinary, []:
            for size in near:
                wishes = {x: min(size, 2) if x.kind is Kind.VALUE else size for x in self.request_symbols}
                if (point := find_sizes([*needs, *extra], wishes, budget=_TRIES)) is None:
                    break
                if point not in seen:
                    seen.append(point)
                    yield point

    def at(self, point: Point, shown: Collection[Symbol] = ()) -> tuple[Pair, Example]:
        """Both models at one request. Its example has those extremes of inputs that are to be `shown`."""
        value_of = Evaluator(point)
        shapes: dict[str, tuple[int, ...]] = {}
        arrays: dict[str, Array] = dict(self.old.values)
        values: dict[str, list[int]] = {}
        for name, fact in self.old.inputs.items():
            if not isinstance(fact, Fact) or fact.shape is None:
                continue
            shapes[name] = shape = tuple([(1 if dim is None else value_of(dim)) or 0 for dim in fact.shape])
            ends = self.extremes.get(name, ())
            if (own := symbols_in(fact.value)) and own <= point.keys():
                values[name] = [int(value_of(element) or 0) for element in fact.value or ()]
                arrays[name] = np.array(values[name]).astype(dtypes.to_numpy(fact.dtype)).reshape(shape)
            elif any([end in shown for end in ends]) and 0 not in shape:
                values[name] = sorted({point[end] for end in ends})[: prod(shape)]
        sizes = {x.label: point[x] for x in self.old.arguments if x.kind is not Kind.VALUE and x in point}
        pinned = {name: size for name, size in self.case.given.dims.items() if isinstance(size, int)}
        example = Example(pinned | sizes, shapes, values)
        return Pair(self.before, self.after, Case(Given(shapes, values=arrays))), example

    def only_old_runs(self, example: Example) -> bool:
        """Of a pair at one request."""
        return self.old.runs_on(example.values) and not self.new.runs_on(example.values)

"""Where a tensor's elements come from, worked out backwards when a rule lacks them.

The sweep carries only a few elements of each tensor. Whether the rest depend on the data, and what they are once the
sizes are given, matters at a handful of nodes, so those ask.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from typing import TYPE_CHECKING, TypeAlias

import attrs
import numpy as np

from shapecheck.graph import dtypes
from shapecheck.graph.weights import Array
from shapecheck.solver import computing, constants
from shapecheck.solver.tensors import UNREAD
from shapecheck.typed.facts import Fact, is_plain, symbols_in, type_only
from shapecheck.typed.graphs import CALLED
from shapecheck.typed.symbols import Cause

if TYPE_CHECKING:
    from shapecheck.solver.extents import Extent
    from shapecheck.solver.graph_solver import GraphSolver

Spot: TypeAlias = "tuple[GraphSolver, str]"  # a tensor of some graph

LARGE_WEIGHT = 1024  # elements of a float constant; what passes through one is the network's work
MAX_COMPUTED = 2**22  # elements of a tensor that is computed to settle a condition
_RANDOM = frozenset(
    {"Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
)
_ELEMENTS_READ = {"Shape": 0, "Size": 0, "EyeLike": 0, "SequenceLength": 0, "CastLike": 1}  # of how many inputs
_COPIES = ("Identity", "Cast", "Expand", "Reshape")  # where they keep the type and shape
_DATA, _WEIGHTS, _BOTH = 1, 2, 3


@attrs.frozen
class Link:
    """A tensor that `is_same` as its one source, or else holds some elements of its sources. `chosen_by` picks.

    One that is `stacked_on` an axis holds them all, in order.
    """

    sources: tuple[Spot, ...]
    is_same: bool = True
    chosen_by: tuple[Spot, ...] = ()
    stacked_on: int | None = None


def _pass_to_readers(reaches: dict[Spot, int], readers: dict[Spot, list[Spot]]) -> None:
    changed = [spot for spot, reached in reaches.items() if reached]
    while changed:
        reached = reaches[spot := changed.pop()]
        for reader in readers[spot]:
            if reached & ~reaches[reader]:
                reaches[reader] |= reached
                changed.append(reader)


class Provenance:
    """Of the tensors of one graph."""

    def __init__(self, host: GraphSolver) -> None:
        self._host = host
        self.extents: dict[str, Extent] = {}
        self._reaches: dict[str, int] = {}
        self._arrays: dict[str, Array | None] = {}

    def link(self, name: str) -> Link | None:
        """Where in another graph the elements are."""
        host = self._host
        index = host.graph.producers.get(name)
        if name not in host.links and index is not None and (body := host.bodies.get(index, {}).get(CALLED)):
            operation, inputs, outputs = host.graph.steps[index]
            if not operation.graphs:
                if body.path[-1].index != index or body.path[:-1] != host.path:  # it was solved for a like call
                    body = body.fork(body.scope)
                    body.links = {formal: Link(((host, given),)) for formal, given in zip(body.graph.inputs, inputs)}
                    body.path = host.place(index).nodes
                host.links |= {outer: Link(((body, inner),)) for outer, inner in zip(outputs, body.graph.outputs)}
        return host.links.get(name)

    def cause(self, name: str) -> Cause:
        """What decides the tensor's elements."""
        if name not in self._reaches:
            self._walk_back(name)
        found = self._reaches[name]
        return Cause.SIZES if not found & _DATA else Cause.RUN if found & _WEIGHTS else Cause.INPUTS

    def _walk_back(self, name: str) -> None:
        """Notes what the tensor reaches, and what each one on the way does if that is final, for later walks."""
        pending: list[Spot] = [(self._host, name)]
        readers: dict[Spot, list[Spot]] = {pending[0]: []}
        reaches: dict[Spot, int] = {}
        found, is_solved = 0, True
        while pending and found != _BOTH:
            host, tensor = spot = pending.pop()
            reaches[spot], earlier = host.provenance._step_back(tensor)
            found |= reaches[spot]
            # A loop's state leads to nodes that are yet to be visited, and may then turn out to need less.
            is_solved = is_solved and (tensor in host.ids or len(reaches) == 1)
            for source in earlier:
                if source not in readers:
                    readers[source] = []
                    pending.append(source)
                readers[source].append(spot)
        if is_solved:
            _pass_to_readers(reaches, readers)
            for (host, tensor), reached in reaches.items():
                if reached == _BOTH or not pending:
                    host.provenance._reaches[tensor] = reached
        self._reaches[name] = found

    def _step_back(self, name: str) -> tuple[int, list[Spot]]:
        """What the tensor is by itself, and the tensors that it is made from."""
        host = self._host
        if name in self._reaches or not name:
            return self._reaches.get(name, 0), []
        fact = host.fact(name)
        if isinstance(fact, Fact) and fact.value is not None and (fact.value is UNREAD or None not in fact.value):
            origins = host.shared.symbols.origins
            causes = [origins[symbol].cause for symbol in symbols_in(fact.value)]
            return (0, _DATA, _BOTH)[max(causes, default=0)], []
        if link := self.link(name):
            return 0, [*link.sources, *link.chosen_by]
        if (weight := host.weight(name)) is not None:
            is_large = isinstance(fact, Fact) and fact.dtype != dtypes.INT64 and prod(weight.dims) > LARGE_WEIGHT
            return _WEIGHTS * is_large, []
        if (index := host.graph.producers.get(name)) is None:
            return _DATA * (host.caller is None), []
        operation, inputs, _ = host.graph.steps[index]
        if operation.qualified_name in _RANDOM or (operation.qualified_name == "Dropout" and len(inputs) > 2):
            return _BOTH, []
        return 0, [(host, x) for x in inputs[: _ELEMENTS_READ.get(operation.qualified_name)]]

    def cause_of_shapes(self, name: str) -> Cause:
        """What decides the sizes of a container's elements that have no formula: the caller, if an input holds them."""
        host, pending, seen = self._host, [name], {name}
        while pending:
            if (index := host.graph.producers.get(name := pending.pop())) is None:
                link = host.links.get(name, Link(()))
                outer = [source.provenance.cause_of_shapes(x) for source, x in link.sources if source is not host]
                if host.caller is None or any(outer):
                    return Cause.INPUTS
                continue
            held = [x for x in host.graph.steps[index][1] if x not in seen and not isinstance(host.fact(x), Fact)]
            seen.update(held)
            pending += held
        return Cause.SIZES

    def source_of(self, name: str) -> str:
        """The earliest tensor that is sure to hold the same data."""
        host = self._host
        while (node := host.graph.producer(name)) and node.operation.qualified_name in _COPIES:
            if host.graph.faults or not host.shared.resolved[host.ids[name]]:
                break
            if type_only(host.current(name)) != type_only(host.current(node.inputs[0])):
                break
            name = node.inputs[0]
        return name

    def array(self, name: str) -> Array | None:
        """The tensor's elements, if constants and the given sizes and values decide them, and that is affordable."""
        if name not in self._arrays and self.is_affordable(self.cause(name)):
            pending: list[Spot] = [(self._host, name)]
            while pending:
                host, tensor = pending[-1]
                missing = next(host.provenance._compute(tensor), None)
                if missing is None or len(pending) > 10_000:  # a faulty graph may have a cycle
                    host.provenance._arrays.setdefault(tensor, None)
                    pending.pop()
                else:
                    pending.append(missing)
        return self._arrays.get(name)

    def is_affordable(self, cause: Cause) -> bool:
        shared = self._host.shared
        return cause is Cause.SIZES or (bool(shared.arrays) and (cause is Cause.INPUTS or shared.mode.runs_weights))

    def _compute(self, name: str) -> Iterator[Spot]:
        """Keeps the tensor's array, or yields what is needed first."""
        host, arrays = self._host, self._arrays
        fact = host.current(name)
        if name in arrays or not isinstance(fact, Fact) or fact.shape is None or host.graph.faults:
            return
        shape = [size for size in fact.shape if isinstance(size, int)]
        if len(shape) < len(fact.shape) or (prod(shape) > MAX_COMPUTED and name in host.graph.producers):
            return
        if fact.value is not None and is_plain(fact.value) and None not in fact.value:
            arrays[name] = np.array(fact.value, dtypes.to_numpy(fact.dtype)).reshape(shape)
        elif host.caller is None and name in host.shared.arrays:
            arrays[name] = host.shared.arrays[name]
        elif (weight := host.weight(name)) is not None:
            arrays[name] = constants.data_of(host.shared.model, weight)
        elif link := self.link(name):
            parts = []
            for source, inner in link.sources if link.is_same or link.stacked_on is not None else ():
                if inner not in source.provenance._arrays:
                    yield source, inner
                if (part := source.provenance._arrays[inner]) is None:
                    return
                parts.append(part)
            if parts:
                arrays[name] = parts[0] if link.stacked_on is None else np.stack(parts, link.stacked_on)
        elif (index := host.graph.producers.get(name)) is not None:
            operation, inputs, outputs = host.graph.steps[index]
            for operand in filter(None, inputs):
                if operand not in arrays:
                    yield host, operand
                if arrays[operand] is None:
                    return
            results = computing.evaluate(host.shared.model, operation, [arrays.get(x) for x in inputs], len(outputs))
            arrays.update(zip(outputs, results or ()))
            arrays.pop("", None)

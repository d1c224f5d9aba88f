"""The tests that generated code makes of a request: the fast pre-flight check's, and every program's."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping

from shapecheck.contract.binding import Bindings
from shapecheck.symbolic import Condition, Dim, Symbol, Term, Truth, all_of, any_of, floats, in_order, symbols_of
from shapecheck.symbolic.conditions import conjuncts
from shapecheck.typed.facts import symbols_in
from shapecheck.typed.graphs import TypedGraph
from shapecheck.typed.model import TypedModel

# What a formula may call once it is text, beside Python's own functions.
FORMULA_FUNCTIONS = {"ceil": math.ceil, "floor": math.floor, "float32": floats.round_to_float32}


class Admission:
    """A request must meet what is `stated`. If it meets the `premises` too, it must meet the `requirements`.

    Beside sizes, these may name the elements of small inputs, such as a flag.
    """

    def __init__(self, typed: TypedModel) -> None:
        self.typed, self.bindings = typed, Bindings(typed)
        self.readable = frozenset({*self.bindings.axes, *self.bindings.elements})
        listed = typed.conditions
        self.stated = list(filter(self.can_test, listed.stated))
        parts = [part for condition in filter(self.can_test, listed.assumed) for part in conjuncts(condition)]
        self.premises = list(dict.fromkeys(parts))
        on_elements = [r for r in listed.required if not self.bindings.can_evaluate(r.formula)]
        unique = {r.formula: r for r in (*listed.requirements, *on_elements) if self.can_test(r.formula)}
        self.requirements = list(unique.values())

    def can_test(self, x: Term | int) -> bool:
        return symbols_of(x) <= self.readable

    def fixed_axes(self, name: str) -> dict[int, Dim]:
        """What an input's axes must be, but for those that first show a size and those that are unknown."""
        axes, dims = self.bindings.axes, enumerate(self.bindings.tensors[name].shape or ())
        known = [(axis, dim) for axis, dim in dims if dim is not None and self.bindings.can_evaluate(dim)]
        return {axis: dim for axis, dim in known if not isinstance(dim, Symbol) or axes[dim] != (name, axis)}

    def element_reads(self, formulas: Iterable[object], feeds: Mapping[str, str]) -> dict[Symbol, tuple[str, str]]:
        """For each element that these name, its input and the expression that reads it. `feeds` are the variables."""
        reads = {x: (name, f"reshape(-1)[{position}]") for x, (name, position) in self.bindings.elements.items()}
        for name, (least, greatest) in self.typed.symbols.extremes.items():
            reads |= {least: (name, "min()"), greatest: (name, "max()")}
        used = in_order(symbols_in(tuple(formulas)) & reads.keys())
        return {x: (reads[x][0], f"int({feeds[reads[x][0]]}.{reads[x][1]})") for x in used}

    def when_read(self) -> dict[str, Truth]:
        """Where each input is held to its dim names. Callers send a dummy for one that the taken branch never reads."""
        graph, tensors = self.typed.graph, self.bindings.tensors
        if not any([node.op == "If" for node, _, _ in graph.bodies]):
            return dict.fromkeys(tensors, True)
        guards: dict[str, dict[Truth, None]] = {name: {} for name in tensors}
        for name, guard in guarded_reads(graph):
            guards.get(name, {})[guard] = None
        # A guard has to be told from inputs that are no dummies.
        always = [tensors[name].shape or () for name in tensors if True in guards[name]]
        sure = {*[dim for shape in always for dim in shape if isinstance(dim, Symbol)], *self.bindings.elements}
        return {name: any_of([not symbols_of(x) <= sure or x for x in found]) for name, found in guards.items()}


def guarded_reads(graph: TypedGraph, guard: Truth = True) -> Iterator[tuple[str, Truth]]:
    """Each use of a tensor, with the condition under which the branch that uses it is taken."""
    yield from [(name, guard) for name in graph.outputs]
    for node in graph.nodes:
        yield from [(name, guard) for name in (node.inputs if node.bodies else node.reads)]
    for node, _, body in graph.bodies:
        if not node.is_call:
            inner = all_of([guard, body.guard]) if node.op == "If" and isinstance(body.guard, Condition) else guard
            yield from guarded_reads(body, inner)

"""Computing each size that a node needs once, in the fewest nodes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache

import attrs

from shapecheck.passes.editor import Editor, Outcome, rewrite
from shapecheck.passes.for_onnx.reshapes import can_infer
from shapecheck.passes.for_onnx.size_plans import Planner, cheapest, key_of, vector
from shapecheck.passes.opsets import takes_new_nodes
from shapecheck.passes.patterns import is_quantizer
from shapecheck.symbolic import Dim
from shapecheck.typed.graphs import TypedNode
from shapecheck.typed.model import TypedModel


def compute_sizes_once(typed: TypedModel) -> TypedModel:
    """The model's own arithmetic stays in the graph as one way to get a size. What no reader chooses is then dead."""

    @cache
    def sweep_of(edit: Editor) -> _Sweep:
        return _Sweep(edit, sweep_of(edit.outer).planner if isinstance(edit.outer, Editor) else None)

    def rule(edit: Editor, node: TypedNode) -> Outcome:
        return sweep_of(edit).visit(node)

    return rewrite(typed, rule) if takes_new_nodes(typed.source) else typed


class _Sweep:
    def __init__(self, edit: Editor, outer: Planner | None) -> None:
        self._edit, self.planner = edit, Planner(edit, outer)
        graph = edit.old
        # These readers are not shown to a rule, so what they read is chosen where it is made.
        unseen = [node for node in graph.nodes if node.must_run or node.bodies]
        self._wanted = {*graph.outputs, *[name for node in unseen for name in node.reads]}
        self._needed = {*graph.outputs, *[x for node in graph.nodes if node.op != "Shape" for x in node.reads]}
        quantizers = [node for node in graph.nodes if is_quantizer(node)]
        self._quantized = {(x.outputs if x.op.endswith("DequantizeLinear") else x.inputs)[0] for x in quantizers}
        self._unvisited = iter(graph.nodes)
        self._unnoted = [*graph.inputs, *graph.captures]  # a node's results are no source for it or for its bodies

    def visit(self, node: TypedNode) -> Outcome:
        edit = self._edit
        skipped = iter(self._unvisited.__next__, edit.old_node)
        for name in filter(None, [*self._unnoted, *[name for earlier in skipped for name in earlier.outputs]]):
            self._take_note(name)
        key = key_of(edit.fact(node.outputs[0])) if len(node.outputs) == 1 and not node.bodies else None
        self._unnoted = [] if key else [*edit.old_node.outputs]
        if not key:
            return None if node.bodies else self._with_chosen_inputs(node)
        self.planner.offer(key, node)
        return self.planner.in_place_of(node, key) if edit.old_node.outputs[0] in self._wanted else None

    def _take_note(self, old: str) -> None:
        name = self._edit.new_name(old)
        if key := key_of(self._edit.fact(name)):
            self.planner.have(key, name)
        elif old not in self._quantized:
            self.planner.offer_shape(name, is_needed=old in self._needed or old not in self._edit.old.producers)

    def _with_chosen_inputs(self, node: TypedNode) -> TypedNode | None:
        edit, inputs, operation = self._edit, list(node.inputs), node.operation
        for position, name in enumerate(node.inputs):
            if edit.is_constant(name) or not (key := key_of(edit.fact(name))):
                continue
            others = _other_targets(edit, node, key.value or ()) if position == 1 else ()
            if plan := cheapest(self.planner.plans([key, *map(vector, others)])):
                inputs[position] = self.planner.build(plan)
                if node.op == "Reshape" and plan.key != key:
                    operation = edit.standard("Reshape")
        return None if tuple(inputs) == node.inputs else attrs.evolve(node, operation=operation, inputs=tuple(inputs))


def _other_targets(edit: Editor, node: TypedNode, target: Sequence[Dim]) -> Iterator[list[Dim]]:
    """Those that give the same result, with fewer sizes to compute."""
    source = edit.shape(node.inputs[0]) or ()
    if node.op == "Expand":
        aligned = [None] * len(target) + [*source]
        yield [1 if size == own else size for size, own in zip(target, aligned[len(source) :])]
    if node.op != "Reshape":
        return
    copying = [
        0 if size in source[axis : axis + 1] and not isinstance(size, int) else size for axis, size in enumerate(target)
    ]
    stated = [size for axis, size in enumerate(target) if size != -1 and size not in source[axis : axis + 1]]
    if -1 in target:  # beside it, a runtime may take a 0 that is stated but not one that is copied
        stated = [size for size in target if size != -1]
    if node.attributes.get("allowzero") and not all([edit.is_at_least(size, 1) for size in stated]):
        return
    formulas = [axis for axis, size in enumerate(copying) if not isinstance(size, int)]
    if len(formulas) != 1 or -1 in target:  # ONNX Runtime turns a lone formula into -1, which fails beside a copied 0
        yield copying
    if -1 not in target and all([edit.is_at_least(copying[axis], 0) for axis in formulas]):
        shape = edit.shape(node.outputs[0])
        for axis in formulas:
            if shape and can_infer(edit, shape, axis):
                yield [*copying[:axis], -1, *copying[axis + 1 :]]

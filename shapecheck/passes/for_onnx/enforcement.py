"""Keeping the nodes that refuse a request.

Types hold only in runs that succeed. By them a Reshape may change nothing, though it is what refuses all other sizes.
"""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Mapping
from functools import cache

import attrs

from shapecheck.contract.samples import input_symbols
from shapecheck.graph import Node, dtypes
from shapecheck.passes.editor import Editor, Outcome, rewrite
from shapecheck.passes.opsets import takes_new_nodes
from shapecheck.symbolic import Condition, Constraints, negate
from shapecheck.symbolic.conditions import Zero
from shapecheck.symbolic.search import find_sizes
from shapecheck.typed.conditions import Requirement
from shapecheck.typed.diagnostics import Place
from shapecheck.typed.facts import Fact
from shapecheck.typed.graphs import TypedGraph, TypedNode
from shapecheck.typed.model import TypedModel

_MANY_NODES = 2000
_SHORT = 30  # symbols and operations of a condition that is worth a proof by cases
_TRIES = 150  # in a search for sizes that the result takes and the model does not


class Keep(enum.IntEnum):
    """How much is left as it is."""

    NOTHING = 0
    NODE = 1
    SIZES = 2  # and what is known of the arithmetic that gives it its sizes is not used
    NEARBY = 6  # and so for the nodes before it, each a step less
    EVERYTHING = 7  # with all that leads up to it, so that it is sure to fail wherever it did


def before_hindsight(typed: TypedModel) -> TypedModel:
    """With each type as the solver first found it.

    A size that a later requirement has simplified would be computed in that form, and then meet the requirement
    wherever it is asked. What the caller says of a computed tensor comes last too, but may be relied on.
    """

    @cache  # like calls share a body
    def as_found(graph: TypedGraph) -> TypedGraph:
        nodes = graph.nodes if graph.is_flat else tuple(map(with_bodies_as_found, graph.nodes))
        return attrs.evolve(graph, nodes=nodes, facts=graph.as_found or graph.facts)

    def with_bodies_as_found(node: TypedNode) -> TypedNode:
        bodies = {key: as_found(body) for key, body in node.bodies.items()}
        return attrs.evolve(node, bodies=bodies) if bodies else node

    return attrs.evolve(typed, graph=as_found(typed.graph)) if typed.given.shapes.keys() <= {*typed.inputs} else typed


def hidden_requirements(typed: TypedModel) -> list[Requirement]:
    """Those that are not in the inputs' symbols, so that a result which has lost them would not be noticed."""
    comparable = set(input_symbols(typed))
    return [requirement for requirement in typed.conditions.required if requirement.formula.symbols - comparable]


def always_kept(typed: TypedModel) -> dict[Node, Keep]:
    """The nodes whose conditions are not in the inputs' symbols, so that we could not look for them in a result."""
    listed = typed.conditions
    kept = {doubt.place.node: Keep.NODE for doubt in (*listed.provisos, *listed.unchecked) if doubt.place}
    if len(typed.graph.nodes) > _MANY_NODES:  # these are the likeliest to be lost, and a second attempt is slow
        equations = [r.place.node for r in listed.required if r.place and isinstance(r.formula, Zero)]
        kept |= {node: Keep.SIZES for node in equations if node.operation.op_type == "Reshape"}
    kept |= {r.place.node: Keep.SIZES for r in hidden_requirements(typed) if r.place}
    return kept | dict.fromkeys(_with_failing_bodies(typed), Keep.SIZES)


def _with_failing_bodies(typed: TypedModel) -> set[Node]:
    """The outermost nodes of which it is required that they stay out of a body."""
    found = set()
    for nodes in [r.place.nodes for r in typed.conditions.required if r.place]:
        bodies = [typed.graph_at(Place(nodes[:depth])) for depth in range(2, len(nodes) + 1)]
        found.update([holder for holder, body in zip(nodes, bodies) if body and not body.completes][:1])
    return found


def without_failing_branches(typed: TypedModel, solved: TypedModel) -> TypedModel:
    """The other branch takes the If's place, after an index that is out of range where the failing one was taken.

    A runtime may not even load such a branch, once it knows more of the sizes. `solved` is the model before any pass.
    """
    holders = _with_failing_bodies(solved)

    def rule(edit: Editor, node: TypedNode) -> Outcome:
        sound = [key for key, body in node.bodies.items() if body.completes]
        if node.op != "If" or node.source not in holders or len(sound) != 1:
            return None
        fails, shape = node.inputs[0], edit.shape(node.inputs[0])
        if sound == ["then_branch"]:
            fails = edit.add(edit.standard("Not"), [fails], Fact(dtypes.BOOL, shape))
        index = edit.add(edit.standard("Cast", to=dtypes.INT64), [fails], Fact(dtypes.INT64, shape))
        edit.add(edit.standard("Gather"), [edit.add_integers([0], "only_item"), index], Fact(dtypes.INT64, shape))
        return edit.splice(node.bodies[sound[0]])

    return rewrite(typed, rule) if holders and takes_new_nodes(typed.source) else typed


def every_condition_kept(typed: TypedModel) -> dict[Node, Keep]:
    listed = typed.conditions
    places = [condition.place for condition in (*listed.required, *listed.provisos, *listed.unchecked)]
    return {node: Keep.EVERYTHING for place in places if place for node in place.nodes}


def keeping_more(typed: TypedModel, kept: Mapping[Node, Keep], result: TypedModel) -> dict[Node, Keep]:
    """What to keep in another attempt, for the result to require all that the model does. The same if it does."""
    comparable, known = set(input_symbols(typed)), result.graph.known()
    held = [requirement.formula for requirement in result.conditions.required]
    on_inputs = [condition for condition in (*held, *result.conditions.stated) if condition.symbols <= comparable]
    more = dict(kept)
    for requirement in typed.conditions.required:
        condition, place = requirement.formula, requirement.place
        if not place or condition.symbols - comparable or condition in held:
            continue
        if (level := kept.get(place.node, Keep.NOTHING)) is Keep.EVERYTHING or _follows(known, condition):
            continue
        if level < Keep.SIZES:
            more[place.node] = max(more.get(place.node, level), Keep.SIZES)
        elif find_sizes([*on_inputs, negate(condition)], default=1, budget=_TRIES) is None:
            continue  # the node is there, and only the proof is missing
        elif level < Keep.NEARBY:
            more[place.node] = max(more[place.node], Keep.NEARBY)
        else:
            more |= dict.fromkeys(place.nodes, Keep.EVERYTHING)
    return more


def _follows(known: Constraints, condition: Condition) -> bool:
    return known.entails(condition) if condition.size <= _SHORT else known.decide(condition) is True


def with_kept_nodes(typed: TypedModel, kept: Mapping[Node, Keep]) -> TypedModel:
    return attrs.evolve(typed, graph=_marked(typed.graph, kept, Keep.NOTHING, Counter())) if kept else typed


def _marked(graph: TypedGraph, kept: Mapping[Node, Keep], of_outputs: int, outer: Counter[str]) -> TypedGraph:
    """From the outputs back, `wanted` says how much is to be kept of what leads up to each tensor.

    That of the tensors which the graph captures is added to `outer`.
    """
    fixed, facts = _same_in_every_run(graph), dict(graph.facts)
    wanted = Counter(dict.fromkeys(graph.facts if of_outputs == Keep.EVERYTHING else graph.outputs, of_outputs))
    nodes: list[TypedNode] = []
    for node in reversed(list(graph.nodes)):
        own = kept.get(node.source, Keep.NOTHING)
        if not own and not node.bodies and wanted.keys().isdisjoint(node.outputs):
            nodes.append(node)
            continue
        level = max([own, *[_for_maker(graph, x, wanted[x]) for x in node.outputs if x in wanted and x not in fixed]])
        if node.bodies:
            bodies = {key: _marked(body, kept, level, wanted) for key, body in node.bodies.items()}
            holds_some = any([inner.must_run for body in bodies.values() for inner in body.nodes])
            node = attrs.evolve(node, bodies=bodies, must_run=holds_some)
            level = level if level == Keep.EVERYTHING else own  # a decided branch may still be taken
        for name in filter(None, node.inputs) if level >= Keep.SIZES else ():
            wanted[name] = max(wanted[name], level if level in (Keep.SIZES, Keep.EVERYTHING) else level - 1)
            if name not in fixed and _carries_elements(graph, name):
                facts[name] = _without_elements(graph, name)
        nodes.append(attrs.evolve(node, must_run=True) if own or level > Keep.SIZES else node)
    outer |= Counter({name: wanted[name] for name in graph.captures})
    return attrs.evolve(graph, nodes=tuple(reversed(nodes)), facts=facts)


def _for_maker(graph: TypedGraph, name: str, wanted: int) -> int:
    """What a wish for a tensor means for its node. SIZES goes back only through the arithmetic of sizes."""
    if wanted != Keep.EVERYTHING and _carries_elements(graph, name):
        return min(wanted, Keep.SIZES)
    return wanted if wanted > Keep.SIZES else Keep.NOTHING


def _same_in_every_run(graph: TypedGraph) -> set[str]:
    fixed = set(graph.constants)
    for node in graph.nodes:
        if fixed.issuperset(node.reads):
            fixed.update(node.outputs)
    return fixed


def _carries_elements(graph: TypedGraph, name: str) -> bool:
    fact = graph.facts.get(name)
    return isinstance(fact, Fact) and fact.value is not None


def _without_elements(graph: TypedGraph, name: str) -> Fact:
    fact = graph.facts.get(name)
    return Fact(fact.dtype, fact.shape) if isinstance(fact, Fact) else Fact()

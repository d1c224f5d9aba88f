"""A Loop's first turns, one by one, to see whether what its body declares holds in each."""

from __future__ import annotations

from collections.abc import Iterator

from shapecheck.solver.api import Solver
from shapecheck.solver.graph_solver import GraphSolver
from shapecheck.solver.tensors import Tensor
from shapecheck.symbolic import Truth, all_of
from shapecheck.typed.facts import Element, Fact, is_resolved, symbols_in, type_only

_MAX_TURNS = 16
_MAX_UNSURE_TURNS = 3  # of those that may not be reached


def first_turns(host: GraphSolver, index: int, general: GraphSolver) -> Iterator[GraphSolver]:
    """Each that may be reached, given the body as it was solved for all turns. They leave no mark on the host."""
    if general.parts and _stands_for_the_second_turn(general.parts[1], general):
        yield from general.parts
        return
    s = Solver(host.scratch(), index)
    count, go, *initial = [*s.inputs, None, None][: max(2, len(s.inputs))]
    body, limit = general.graph, _element(count)
    counter, flag = (general.fact(name) for name in body.inputs[:2])
    if not isinstance(counter, Fact) or not isinstance(flag, Fact):
        return
    state, going_on = [tensor.fact if tensor else Fact() for tensor in initial], _element(go) if go else True
    is_steady = not _sizes_vary(general)
    reached: Truth = True
    is_sure, unsure = count is None or limit is not None, 0
    for turn in range(_MAX_TURNS):
        reached = s.simplify(all_of([reached, going_on is None or going_on, limit is None or limit > turn]))
        is_sure = is_sure and going_on is not None and reached is True
        unsure += not is_sure
        if reached is False or unsure > _MAX_UNSURE_TURNS or not s.afford_turns(body, 1):
            return
        inputs = [Fact(counter.dtype, counter.shape, (turn,)), flag, *state]
        trial = s.subgraph(body, inputs, reached, turn=True)
        if trial.fails:
            return
        yield trial.solver
        before, state, going_on = state, trial.outputs[1 : 1 + len(state)], _element(trial.output(0))
        if is_steady and not is_sure and list(map(type_only, state)) == list(map(type_only, before)):
            return  # the next would show the same


def _stands_for_the_second_turn(later: GraphSolver, general: GraphSolver) -> bool:
    """Whether there may be one, and it would show no more than all later turns do together."""
    is_reached = general.trips is not None and later.scope.constraints.decide(general.trips.count >= 2) is not False
    is_whole = all([is_resolved(later.fact(name)) for name in later.graph.inputs])
    return is_reached and is_whole and not _sizes_vary(later)


def _sizes_vary(body: GraphSolver) -> bool:
    """Whether the shape of a declared tensor in it, at any depth, names a number that a node computes."""
    origins, proto = body.scope.symbols.origins, body.graph.proto
    declared = (*proto.input, *proto.value_info, *proto.output)
    named = symbols_in(tuple([type_only(body.fact(value.name)) for value in declared]))
    nested = [inner for bodies in body.bodies.values() for inner in bodies.values()]
    return any([origins[symbol].place for symbol in named]) or any(map(_sizes_vary, nested))


def _element(tensor: Tensor | None) -> Element:
    """A number or a condition, if it is known."""
    fact = tensor.host.current(tensor.name) if tensor and tensor.host else None
    return fact.value[0] if isinstance(fact, Fact) and fact.value else None

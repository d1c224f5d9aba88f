"""What solving a model again costs. It is counted in nodes, so that a verdict does not depend on the machine."""

from __future__ import annotations

from shapecheck.typed.model import TypedModel

_MAX_WORK = 500_000  # for one question
_WORK_PER_SOLVE = 200  # beside its nodes


def solving_cost(typed: TypedModel) -> int:
    return _WORK_PER_SOLVE + typed.count(lambda graph: len(graph.nodes))


def affordable_solves(typed: TypedModel) -> int:
    return _MAX_WORK // solving_cost(typed)

"""If."""

from __future__ import annotations

from functools import cache
from typing import Any

from shapecheck.solver import Graph, Solver, Tensor, Trial, Unknown, codes, join, rule
from shapecheck.symbolic import Kind, eq, maximum, minimum, negate, select, symbols_of


def truth_of(s: Solver, condition: Tensor) -> Any:
    """A one-element boolean tensor as a condition; on a new symbol if only the run can tell."""
    truth = s.scalar(condition)
    return s.fresh("condition", None, None, Kind.VALUE) >= 1 if isinstance(truth, Unknown) else truth


def _has_wrong_rank(s: Solver, branch: Trial) -> bool:
    """Exporters write `squeeze(axis)` of a dynamic size as an If, and what follows often fixes the rank."""
    shapes = [getattr(fact, "shape", None) for fact in branch.outputs]
    return any(shape is not None and y.shape.known and len(shape) != y.rank for shape, y in zip(shapes, s.outputs))


@rule("If")
def if_(s: Solver, condition: Tensor, *, then_branch: Graph, else_branch: Graph) -> None:
    for branch in (then_branch, else_branch):
        count = len(branch.outputs)
        s.require(
            count == len(s.outputs), "{} outputs of each branch, not {}", len(s.outputs), count, code=codes.BAD_ARITY
        )
    truth = s.simplify(truth_of(s, condition))
    then, otherwise = s.subgraph(then_branch, when=truth), s.subgraph(else_branch, when=negate(truth))
    for trial, avoided in (then, negate(truth)), (otherwise, truth):
        if not then.fails and not otherwise.fails and _has_wrong_rank(s, trial):
            s.require(avoided, "the branch whose result has the rank that later nodes take")
            then, otherwise = s.subgraph(then_branch, when=truth), s.subgraph(else_branch, when=negate(truth))
    if then.fails and otherwise.fails:
        for trial in (then, otherwise):
            trial.accept(True)
        return
    then.accept()
    otherwise.accept()
    # What both branches require holds whichever is taken.
    if not then.fails and not otherwise.fails:
        then.accept(True, lambda condition: [condition] if otherwise.requires(condition) else [])

    @cache
    def choose(a: Any, b: Any) -> Any:
        if then.decide(eq(a, b)) or otherwise.decide(eq(a, b)):
            return b if then.decide(eq(a, b)) else a
        for pick in (maximum, minimum):
            if then.decide(eq(pick(a, b), a)) and otherwise.decide(eq(pick(a, b), b)):
                return pick(a, b)
        if all(symbol.kind is not Kind.VALUE for symbol in symbols_of(truth)):
            return select(truth, a, b)
        is_size = s.decide(minimum(a, b) >= 0)
        return s.fresh("if_size", minimum(a, b), maximum(a, b), Kind.DATA if is_size else Kind.VALUE)

    for output, a, b in zip(s.outputs, map(then.forget, then.outputs), map(otherwise.forget, otherwise.outputs)):
        s.same_type(a, b)
        s.assign(output, b if then.fails else a if otherwise.fails else join(a, b, choose))

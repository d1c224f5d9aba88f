"""If."""

from __future__ import annotations

from shapecheck.solver import AnyFact, Fact, Graph, Solver, Tensor, Unknown, codes, dtypes, join, rule
from shapecheck.symbolic import Kind, Truth, either, negate


def truth_of(s: Solver, condition: Tensor) -> Truth:
    """A one-element boolean tensor as a condition; on a new symbol if no formula states it."""
    truth = s.scalar(condition)
    if isinstance(truth, Unknown):
        truth = s.symbol("condition", s.cause(condition), None, None, Kind.VALUE, key=("truth", condition.name)) >= 1
    return s.simplify(truth)


def _ranks_differ(a: AnyFact, b: AnyFact) -> bool:
    """Exporters write `squeeze(axis)` of a dynamic size as an If."""
    ranks = [len(fact.shape) for fact in (a, b) if isinstance(fact, Fact) and fact.shape is not None]
    return len(set(ranks)) > 1


@rule("If")
def if_(s: Solver, condition: Tensor, *, then_branch: Graph, else_branch: Graph) -> None:
    for count in len(then_branch.outputs), len(else_branch.outputs):
        s.require(
            count == len(s.outputs), "{} outputs of each branch, not {}", len(s.outputs), count, code=codes.BAD_ARITY
        )
    truth = truth_of(s, condition)
    then, otherwise = s.subgraph(then_branch, when=truth), s.subgraph(else_branch, when=negate(truth))
    live = [trial for trial in (then, otherwise) if not trial.fails]
    if len(live) == 2 and any(map(_ranks_differ, then.outputs, otherwise.outputs)):
        s.split_on(truth)
    for trial in live:
        s.split_as(trial.solver)
    for trial in (then, otherwise):
        trial.accept(None if live else True)
    if not live:
        s.give_up()
    choose = then.either(otherwise) if len(live) == 2 else None
    for position, (output, a, b) in enumerate(zip(s.outputs, then.outputs, otherwise.outputs)):
        s.same_type(a, b)
        s.assign(output, join(a, b, choose) if choose else live[0].outputs[position])
        s.pass_on(output, [trial.output(position) for trial in live], by=[condition] * (len(live) - 1), same=not choose)
        if choose and output.dtype == dtypes.BOOL and output.is_small:
            pairs = zip(then.output(position).value or (), otherwise.output(position).value or ())
            output.value = [None if x is None or y is None else either(truth, x, y) for x, y in pairs] or None

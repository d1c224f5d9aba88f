"""The conditions of a solved model, as they are reported."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from math import inf

import attrs

from shapecheck.graph import Graph
from shapecheck.solver.doubts import Doubt
from shapecheck.solver.limits import within_reach
from shapecheck.solver.scopes import ConditionScope
from shapecheck.symbolic import (
    Condition,
    Constraints,
    Kind,
    Symbol,
    Truth,
    any_of,
    conditions,
    identifier,
    implies,
    in_order,
    is_on_inputs,
    to_text,
)
from shapecheck.symbolic.redundancy import reduce_conditions
from shapecheck.typed import codes
from shapecheck.typed.conditions import Assumption, Conditions, Demand, Proviso, Requirement, Unchecked
from shapecheck.typed.diagnostics import Diagnostic, Phrase
from shapecheck.typed.symbols import Cause, Symbols

MAX_DATA_CONDITION = 24  # symbols and operations; nobody can act on a longer condition on the data
_FROZEN_ADVICE = (
    "if a size was traced as a constant, export again with it computed from the input, or declare the axis fixed",
    "if these sizes should never meet, look for a wrong Transpose or Reshape on their way here",
)


def summarise(
    scope: ConditionScope, stated: Sequence[Truth], visible: Callable[[], frozenset[Symbol]], defaults: Sequence[str]
) -> Conditions:
    """`visible` gives the symbols in tensors' shapes; a requirement on any other computed size helps nobody."""
    origins, visible = scope.symbols.origins, cache(visible)

    def is_shown(condition: Condition) -> bool:
        on_data = [symbol for symbol in condition.symbols if not symbol.is_input]
        if any([origins[x].is_lost or ((x >= 0) is condition and origins[x].place) for x in on_data]):
            return False
        is_short = not on_data or condition.size <= MAX_DATA_CONDITION
        return is_short and all([origins[symbol].place is None or symbol in visible() for symbol in on_data])

    # Types and requirements rest on these, so no requirement makes one needless.
    relied_on = [condition for condition in scope.assumptions if condition not in scope.limits]
    given = [*filter(_is_nonzero, relied_on), *stated]
    shown = [item for item in scope.requirements.items() if is_shown(item[0])]
    shown = reduce_conditions(shown, given) if scope.mode.tidies else shown
    requirements = [Requirement(demand, condition) for condition, demand in shown]
    requirements += _limits_through_other_sizes(requirements, given)
    if not all(map(_is_nonzero, relied_on)):
        relied_on = [condition for condition, _ in reduce_conditions([(c, None) for c in relied_on])]
    relied_on.sort(key=lambda condition: min((symbol.kind, symbol.serial) for symbol in condition.symbols))
    held = [*given, *[requirement.formula for requirement in requirements if requirement.on_inputs]]
    limits = [c for c in scope.assumptions if c in scope.limits]
    # Past a limit a size wraps around, and may then meet a requirement. That matters unless the size is huge.
    near = within_reach(limits) if requirements else []
    limits = [*_beyond(near, given), *_beyond(limits, [*held, *near])]
    doubts = _still_open(scope, held) if scope.doubts else []
    masks = dict.fromkeys([name for doubt in doubts for name in doubt.masks])
    assumptions = [*map(Assumption, relied_on), *[Assumption(limit, is_limit=True) for limit in limits]]
    assumptions += [Assumption(None, f"0 <= {identifier(name)} <= 1") for name in masks]
    if defaults:
        others = f" and {len(defaults) - 1} more inputs keep their defaults"
        assumptions.append(Assumption(None, repr(defaults[0]) + (others if defaults[1:] else " keeps its default")))
    return Conditions(
        requirements=tuple(requirements),
        provisos=tuple(_provisos([doubt for doubt in doubts if doubt.cause is not Cause.SIZES])),
        unchecked=tuple(_unchecked([doubt for doubt in doubts if doubt.cause is Cause.SIZES])),
        assumptions=tuple(assumptions),
        required=tuple([Requirement(demand, condition) for condition, demand in scope.requirements.items()]),
        assumed=tuple(scope.assumptions),
        stated=tuple([condition for condition in stated if isinstance(condition, Condition)]),
        definitions=tuple(scope.definitions),
    )


def _is_nonzero(condition: Condition) -> bool:
    return len(condition.symbols) == 1 and (min(condition.symbols, key=id) >= 1) is condition


def _is_about_remainders(condition: Truth) -> bool:
    return isinstance(condition, conditions.Zero) and len(condition.symbols) == 1 and len(condition.args[0].atoms) > 1


def _beyond(listed: list[Condition], held: list[Truth]) -> list[Condition]:
    """What these conditions add to those that are held already."""
    if not listed:
        return []
    held = [c for c in held if not _is_about_remainders(c)]  # they bound no size, and are slow to reason with
    holding, simpler = Constraints(held), list[Condition]()
    so_far = holding.fork()
    for condition in listed:
        # Most follow from the first few by their bounds alone, which is far cheaper than solving them.
        is_implied = isinstance(condition, conditions.NonNegative) and so_far.prover.bounds(condition.args[0])[0] >= 0
        simple = is_implied or holding.compact(holding.simplify(condition))
        if simple is False:  # then the types hold nowhere, which must not go unsaid
            return [condition]
        if isinstance(simple, Condition):
            simpler.append(simple)
            if len(simple.symbols) == 1 and not so_far.learn(simple):
                so_far = holding.fork()
    return [condition for condition, _ in reduce_conditions([(c, None) for c in simpler], held)]


def _limits_through_other_sizes(requirements: list[Requirement], given: list[Truth]) -> list[Requirement]:
    """`seq <= total` and `total <= 8192` are worth saying as `seq <= 8192` too."""
    plain = [r for r in requirements if r.on_inputs]
    related = [
        r
        for r in plain
        if len(r.formula.symbols) > 1 and isinstance(r.formula, (conditions.NonNegative, conditions.Zero))
    ]
    if not related or len(related) == len(plain):
        return []
    known, found = Constraints([*given, *[r.formula for r in plain if len(r.formula.symbols) == 1]]), []
    for requirement in related * 2:  # twice, for a limit that passes through two sizes
        (gap,) = requirement.formula.args
        for slack in [gap, -gap] if isinstance(requirement.formula, conditions.Zero) else [gap]:
            room = sum([c * m[0] for m, c in slack.terms.items() if len(m) == 1 and c > 0])
            if room and (most := known.prover.bounds(room)[1]) < inf:
                limit = slack - room + int(most) >= 0
                if isinstance(limit, Condition) and known.decide(limit) is None and known.learn(limit):
                    phrase = Phrase("{}, and {} can be at most {}", (requirement.demand.phrase, room, int(most)))
                    found.append(Requirement(Demand(requirement.place, phrase), limit))
    return found


def _still_open(scope: ConditionScope, held: list[Truth]) -> list[Doubt]:
    """Without those that the requirements settle, or whose branch they close."""
    known: Constraints | None = None
    found = []
    for doubt in filter(None, [_unless_closed(scope, doubt) for doubt in scope.doubts]):
        safe = doubt.safe
        if isinstance(safe, Condition):
            known = known or Constraints([*held, *filter(is_on_inputs, scope.requirements)])
            safe = known.compact(known.simplify(safe))
            if (
                isinstance(safe, Condition)
                and doubt.cause is not Cause.SIZES
                and _needs_empty_inputs(scope, known, safe)
            ):
                safe = False
        if safe is not True or doubt.masks:
            found.append(doubt if safe is doubt.safe else attrs.evolve(doubt, safe=safe))
    return found


def _unless_closed(scope: ConditionScope, doubt: Doubt) -> Doubt | None:
    """Where only requirements on the data keep its branch from being entered, that is what the data has to meet."""
    if scope.constraints.decide(doubt.guard) is not False:
        return doubt
    avoided = conditions.negate(doubt.guard)
    if not isinstance(avoided, Condition):
        return None
    on_data = {symbol for symbol in avoided.symbols if not symbol.is_input}
    if all([on_data.isdisjoint(required.symbols) for required in scope.requirements]):
        return None
    safe = scope.eliminator.for_all(avoided)
    return Doubt(doubt.demand, scope.symbols.cause_of(avoided.symbols), avoided, False if safe is None else safe)


def _needs_empty_inputs(scope: ConditionScope, known: Constraints, safe: Condition) -> bool:
    nonempty = known.with_positive(in_order(scope.presumable & safe.symbols))
    return nonempty is not None and nonempty.decide(safe) is False


def _provisos(doubts: Iterable[Doubt]) -> Iterator[Proviso]:
    """What several nodes or branches need is listed once."""
    alike: dict[object, list[Doubt]] = {}
    for doubt in doubts:
        alike.setdefault((doubt.text, doubt.enough, doubt.safe), []).append(doubt)
    for group in alike.values():
        first, guard = group[0], any_of([doubt.guard for doubt in group])
        enough = implies(guard, first.enough)
        if first.text is None:
            text = to_text(enough)
        else:
            text = first.text if guard is True else f"{to_text(conditions.negate(guard))} or {first.text}"
        if first.safe is not None and not first.masks:
            enough = any_of([enough, first.safe])
        is_exact = first.text is None or first.is_tight
        yield Proviso(first.demand, text, enough, first.safe, max(doubt.cause for doubt in group), is_exact)


def _unchecked(doubts: Iterable[Doubt]) -> Iterator[Unchecked]:
    """One for each node."""
    by_place: dict[object, list[Doubt]] = {}
    for doubt in doubts:
        by_place.setdefault(doubt.demand.place, []).append(doubt)
    for group in by_place.values():
        yield Unchecked(
            group[0].demand, conditions.all_of([d.safe is not None and not d.masks and d.safe for d in group])
        )


def _is_declared_fixed(graph: Graph, tensor: str, axis: int | None) -> bool:
    shapes = [value.type.tensor_type.shape.dim for value in graph.proto.input if value.name == tensor]
    dims = [dim for shape in shapes for position, dim in enumerate(shape) if position == axis]
    return any([dim.HasField("dim_value") and dim.dim_value >= 0 for dim in dims])


def frozen_axes(requirements: Iterable[Requirement], symbols: Symbols, graph: Graph) -> list[Diagnostic]:
    """A warning for each axis that is declared dynamic, or that the caller named, but can have only one size."""
    found = []
    for requirement in requirements:
        formula = requirement.formula
        if isinstance(formula, conditions.Zero) and len(formula.symbols) == 1:
            (symbol,) = formula.symbols
            size = symbol - formula.args[0]
            if isinstance(size, int) and symbol.kind <= Kind.ANONYMOUS:
                tensor, axis = symbols.origins[symbol].tensor, symbols.origins[symbol].axis
                message = f"{symbol.label!r} (axis {axis} of {tensor!r}) is declared dynamic, but only {size} works"
                notes: tuple[str, ...] = requirement.reason, *_FROZEN_ADVICE
                if _is_declared_fixed(graph, tensor, axis):
                    message = (
                        f"the input {tensor!r} is fixed at {size} on axis {axis}, which was given as {symbol.label!r}"
                    )
                    notes = ()
                found.append(Diagnostic(codes.FROZEN_AXIS, message, requirement.place, (), notes, tensor, axis=axis))
    return found

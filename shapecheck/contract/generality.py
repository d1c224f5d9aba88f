"""Types that hold at every size at which a model runs: outside our assumptions too, and with defaults overridden."""

from __future__ import annotations

from math import prod
from weakref import WeakKeyDictionary

from shapecheck.graph import dtypes
from shapecheck.solver.mode import FOR_ALL_DATA, Assuming, Mode
from shapecheck.solver.solving import solve
from shapecheck.symbolic import Condition, Constraints, Evaluator, Truth, negate
from shapecheck.symbolic.expr import walk
from shapecheck.symbolic.floats import Floor
from shapecheck.symbolic.search import find_sizes
from shapecheck.typed.facts import Fact
from shapecheck.typed.model import TypedModel

# That a size fits a type is still relied on where only so large a tensor can break it.
HUGE_ELEMENTS, HUGE_BYTES = 2**31, 2**32
_TRIES = 500  # in the search for sizes that break a limit; most searches that take more find none
_STEPS = Assuming.EXACT_FLOATS | Assuming.NO_OVERFLOW, Assuming.NO_OVERFLOW, Assuming.NOTHING
_solved: WeakKeyDictionary[TypedModel, TypedModel] = WeakKeyDictionary()
_steps_passed: WeakKeyDictionary[TypedModel, int] = WeakKeyDictionary()  # on the way to each of those results


def without_assumptions(typed: TypedModel, like: TypedModel | None = None) -> TypedModel:
    """What the caller has stated is still relied on. ONNX Runtime may run a Reshape with a -1 beside a 0.

    `like` is the result for a model with the same arithmetic: the limits that it had to give up are not tried.
    """
    listed = typed.conditions
    is_strict = any([r.place.node.operation.attributes.get("allowzero") for r in listed.required if r.place])
    if not listed.assumptions and not listed.assumed and not is_strict:
        return typed
    if typed not in _solved:
        _solved[typed] = _solved_again(typed, _steps_passed.get(like, 0) if like else 0)
    return _solved[typed]


def _solved_again(typed: TypedModel, first_step: int) -> TypedModel:
    if any([a.is_limit and a.formula is not None and _is_rounded(a.formula) for a in typed.conditions.assumptions]):
        first_step = max(first_step, 1)  # the first would come to the same limit
    for step in range(first_step, len(_STEPS)):
        general = solve(typed.source, typed.given, Mode(_STEPS[step], tidies=False, is_lenient=True), typed.name)
        limits = [a.formula for a in general.conditions.assumptions if a.formula is not None]
        limits.sort(key=lambda limit: -limit.size)  # the likeliest to be within reach spares the search for the others
        if not any(map(_is_rounded, limits)) and all(is_out_of_reach(general, limit) for limit in limits):
            break
    _steps_passed[general] = step
    return general


def _is_rounded(limit: Condition) -> bool:
    """Whether it is on a size that was computed in floats. The search for sizes that break one is slow, and fails."""
    return Floor in map(type, walk(limit))


def for_all_data(typed: TypedModel) -> TypedModel:
    """Without the assumptions that a size which the data decides is not 0."""
    if all([symbol.is_input for condition in typed.conditions.assumed for symbol in condition.symbols]):
        return typed
    return solve(typed.source, typed.given, FOR_ALL_DATA, typed.name) if typed.runs else typed


def is_out_of_reach(typed: TypedModel, limit: Condition) -> bool:
    """Whether some tensor is huge at the least sizes that break the limit."""
    facts = {fact for _, graph in typed.graph.walk() for fact in graph.facts.values() if isinstance(fact, Fact)}
    types = {(fact.dtype, fact.shape) for fact in facts if fact.shape}
    whole = {dim for _, shape in types if 0 not in shape for dim in shape}
    if Constraints([x < HUGE_ELEMENTS for x in limit.symbols if x in whole]).decide(limit):
        return True
    symbols = {x for _, shape in types for dim in shape for x in getattr(dim, "symbols", ())} | limit.symbols
    held: list[Truth] = [*typed.conditions.on_sizes, *[symbol >= 1 for symbol in typed.nonzero]]
    sizes = find_sizes([*held, negate(limit)], dict.fromkeys(symbols, 1), default=1, budget=_TRIES)
    if sizes is None:
        return False
    size_of = Evaluator(sizes)
    counts = [(dtype, prod([0 if dim is None else size_of(dim) or 0 for dim in shape])) for dtype, shape in types]
    return any([n >= HUGE_ELEMENTS or (dtype and dtypes.byte_size(dtype, n) >= HUGE_BYTES) for dtype, n in counts])

"""How far the elements that arithmetic gives can reach. A node that takes indices asks; nothing else does."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import reduce
from math import inf, prod

from shapecheck.solver import Extent, Solver, Tensor, dtypes, extent_rule
from shapecheck.solver.extents import BOTH, HIGH, LOW, NEITHER, End, is_open, numeric, pick, union
from shapecheck.symbolic import Expr, floats, is_on_inputs, symbols_of
from shapecheck.typed.symbols import Cause
from shapecheck_rules import scalars
from shapecheck_rules.extents.spelt_choices import as_choice, tested_for_sign

_OPERATORS: dict[str, Callable[[End, End], End]] = {"+": operator.add, "*": operator.mul, "/": operator.truediv}
_RISING: dict[str, Callable[[float], float]] = {
    "Sqrt": lambda x: math.sqrt(x) if x >= 0 else -inf,
    "Log": lambda x: math.log(x) if x > 0 else -inf,
    "Exp": lambda x: math.exp(x) if x < 700 else inf,
}
# Relative, with room for a library's last digits.
_ROUNDING: dict[int, float] = {dtypes.DOUBLE: 2**-48, dtypes.FLOAT: 2**-20}
_HALF_ROUNDING = 2**-6
_BELOW = {"Less": 1, "LessOrEqual": 0}  # by how much, among integers
_ABOVE = {"Greater": 1, "GreaterOrEqual": 0}
_PLAIN = "Abs Add And Cast Ceil Clip Div Equal Floor Identity Max Min Mod Mul Neg Not Or Pow Relu Round Sub Where"
_ELEMENTWISE = frozenset({*_RISING, *_BELOW, *_ABOVE, *_PLAIN.split()})


def _is_integer(s: Solver) -> bool:
    return s.output.dtype not in dtypes.FLOATS


def _outward(s: Solver, x: float, side: int) -> float:
    """Past any rounding of the output's type."""
    if math.isnan(x):
        return (-inf, inf)[side]
    slack = 0 if _is_integer(s) or is_open(x) else abs(x) * _ROUNDING.get(s.output.dtype, _HALF_ROUNDING)
    return x + slack if side == HIGH else x - slack


def _operate(s: Solver, sign: str, a: End, b: End, side: int) -> End:
    """One end of a result from one end of each operand. Rounding never swaps two numbers, so it keeps the ends."""
    if sign == "*" and (a == 0 or b == 0):
        return 0
    if not is_open(a) and not is_open(b):
        exact = _OPERATORS[sign](a, b) if _is_integer(s) else scalars.float_operation(s, sign, a, b, s.output.dtype)
        if exact is not None:
            return exact
    if sign == "+" and (is_open(a) or is_open(b)):
        return (-inf, inf)[side]
    corners = [
        _OPERATORS[sign](float(numeric(s, a, i)), float(numeric(s, b, j))) for i in (LOW, HIGH) for j in (LOW, HIGH)
    ]
    loose = _outward(s, (min, max)[side](0.0 if math.isnan(x) else x for x in corners), side)
    return loose if is_open(loose) or not _is_integer(s) else int(loose)


def _independent(a: Tensor, b: Tensor) -> bool:
    """Whether broadcasting pairs every element of one with every element of the other."""
    return all([x == 1 or y == 1 for x, y in zip(reversed(a.shape[:]), reversed(b.shape[:]))])


def _attained(x: Extent, y: Extent, are_paired: bool) -> tuple[bool, bool]:
    meet = are_paired or x.is_point or y.is_point
    return meet and x.attained[LOW] and y.attained[LOW], meet and x.attained[HIGH] and y.attained[HIGH]


def _result(s: Solver, low: End, high: End, attained: tuple[bool, bool]) -> Extent:
    """In the output's type. A number that is not a formula may come from an estimate, and so may not occur."""
    dtype = s.output.dtype
    if dtype in dtypes.FLOATS:
        is_estimate = [isinstance(end, float) and not end.is_integer() for end in (low, high)]
        at_low, at_high = (at and not estimate for at, estimate in zip(attained, is_estimate))
        return Extent(low, high, (at_low, at_high))
    least, most = dtypes.integer_range(dtype) if dtype in dtypes.INTEGERS else (0, 1)
    if dtype in dtypes.INDICES:
        fits = all([is_open(end) or _fits(s, end, is_point=low == high) for end in (low, high)])
        return Extent(low, high, attained) if fits else Extent()
    is_held = not is_open(low) and not is_open(high) and s.decide(low >= least) and s.decide(high <= most)
    return Extent(low, high, attained) if is_held else Extent(least, most)


def _fits(s: Solver, end: End, *, is_point: bool) -> bool:
    """In the output's index type. A bound that the data can make anything is not worth an assumption."""
    ends, dtype = s.scope.symbols.ends, s.output.dtype
    if is_point or all([x.is_input or None not in ends.get(x, (None,)) for x in symbols_of(end)]):
        return bool(scalars.fit_integer(s, end, dtype) == end)
    return not scalars.may_overflow(end, dtype)


def _negated(x: Extent) -> Extent:
    return Extent(floats.opposite(x.high), floats.opposite(x.low), (x.attained[HIGH], x.attained[LOW]))


def _sum(s: Solver, x: Extent, y: Extent, are_paired: bool) -> Extent:
    ends = [_operate(s, "+", x.ends[side], y.ends[side], side) for side in (LOW, HIGH)]
    return _result(s, ends[LOW], ends[HIGH], _attained(x, y, are_paired))


def _is_nonnegative(s: Solver, end: End) -> bool:
    return numeric(s, end, LOW) >= 0 or (isinstance(end, Expr) and s.decide(end >= 0) is True)


def _product(s: Solver, x: Extent, y: Extent, are_paired: bool) -> Extent:
    if _is_nonnegative(s, x.low) and not (y.is_point and _is_nonnegative(s, y.low)):
        x, y = y, x
    if numeric(s, y.high, HIGH) <= 0 and not _is_nonnegative(s, y.low):
        x, y = _negated(x), _negated(y)
    if _is_nonnegative(s, y.low) and (y.is_point or _is_nonnegative(s, x.low)):
        low, high = (_operate(s, "*", x.ends[side], y.ends[side], side) for side in (LOW, HIGH))
        return _result(s, low, high, _attained(x, y, are_paired))
    ends = [[x.low], [x.high]] if _is_nonnegative(s, y.low) else [[*x.ends]] * 2
    corners = [[_operate(s, "*", a, b, side) for a in ends[side] for b in y.ends] for side in (LOW, HIGH)]
    return _result(s, pick(s, corners[LOW], LOW, greatest=False), pick(s, corners[HIGH], HIGH, greatest=True), NEITHER)


def _clamped(s: Solver, x: Extent, y: Extent, are_paired: bool, *, greatest: bool) -> Extent:
    low, high = (pick(s, [x.ends[side], y.ends[side]], side, greatest=greatest) for side in (LOW, HIGH))
    is_formula = not any([isinstance(end, floats.Real) for end in (*x.ends, *y.ends)])
    return Extent(low, high, _attained(x, y, are_paired) if is_formula else NEITHER)


# Arithmetic


@extent_rule("Add", "Sum", "Sub")
def add(s: Solver, a: Tensor, *others: Tensor) -> Extent:
    if s.op_type == "Sub" and _is_integer(s) and a.name == others[0].name:
        return Extent(0, 0, BOTH)
    if s.op_type == "Add" and s.output.dtype in dtypes.INDICES and (choice := as_choice(s, a, others[0])):
        return where(s, *choice)
    total = s.extent(a)
    for b in others:
        term = _negated(s.extent(b)) if s.op_type == "Sub" else s.extent(b)
        total = _sum(s, total, term, len(others) == 1 and _independent(a, b))
    return total


@extent_rule("Neg")
def negative(s: Solver, x: Tensor) -> Extent:
    found = _negated(s.extent(x))
    return _result(s, found.low, found.high, found.attained)


@extent_rule("Mul")
def multiply(s: Solver, a: Tensor, b: Tensor) -> Extent:
    return _product(s, s.extent(a), s.extent(b), _independent(a, b))


@extent_rule("Pow")
def power(s: Solver, x: Tensor, exponent: Tensor) -> Extent | None:
    base, times = s.extent(x), s.extent(exponent)
    if not times.is_point or times.low not in (1, 2, 3, 4) or not _is_integer(s):
        return None
    return reduce(lambda a, b: _product(s, a, b, True), [base] * int(times.low))


@extent_rule("Div")
def divide(s: Solver, a: Tensor, b: Tensor) -> Extent | None:
    x, y = s.extent(a), s.extent(b)
    if numeric(s, y.high, HIGH) < 0:
        x, y = _negated(x), _negated(y)
    if not _is_integer(s):
        if y.is_point and numeric(s, y.low, LOW) > 0:
            low, high = (_operate(s, "/", x.ends[side], y.low, side) for side in (LOW, HIGH))
            return _result(s, low, high, x.attained)
        return None
    if y.is_point and _is_nonnegative(s, y.low) and y.low != 0:  # a divisor of 0 fails by itself
        low, high = (end if is_open(end) else scalars.toward_zero(s, end, y.low) for end in x.ends)
        return Extent(low, high, x.attained)
    size = _magnitude(s, x).high
    return Extent(0 if _is_nonnegative(s, x.low) and _is_nonnegative(s, y.low) else floats.opposite(size), size)


@extent_rule("Mod")
def remainder(s: Solver, a: Tensor, b: Tensor) -> Extent | None:
    x, y = s.extent(a), s.extent(b)
    most = _operate(s, "+", _magnitude(s, y).high, -int(_is_integer(s)), HIGH)
    if _is_nonnegative(s, x.low) and _is_nonnegative(s, y.low):
        counts_up = y.is_point and a.span is not None and a.span.step == 1 and a.span.low == 0
        return Extent(0, pick(s, [x.high, most], HIGH, greatest=False), (counts_up, counts_up))
    is_signed = not _is_nonnegative(s, x.low if s.attributes.get("fmod") else y.low)
    return Extent(floats.opposite(most) if is_signed else 0, most)


def _magnitude(s: Solver, x: Extent) -> Extent:
    if _is_nonnegative(s, x.low):
        return x
    mirror = _negated(x)
    is_formula = not any([isinstance(end, floats.Real) for end in x.ends])
    return Extent(0, pick(s, [x.high, mirror.high], HIGH, greatest=True), (False, is_formula and x.attained == BOTH))


@extent_rule("Abs")
def absolute(s: Solver, x: Tensor) -> Extent:
    return _magnitude(s, s.extent(x))


@extent_rule("Max", "Min")
def extremum(s: Solver, a: Tensor, *others: Tensor) -> Extent:
    found = s.extent(a)
    for b in others:
        found = _clamped(s, found, s.extent(b), len(others) == 1 and _independent(a, b), greatest=s.op_type == "Max")
    return found


@extent_rule("Clip", "Relu")
def clip(s: Solver, x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Extent:
    limits = {"min": 0} if s.op_type == "Relu" else s.attributes
    found = Extent() if low and high and s.walk.takes_shortcut(s) else s.extent(x)
    for name, tensor in ("min", low), ("max", high):
        if tensor or name in limits:
            limit = s.extent(tensor) if tensor else Extent(limits[name], limits[name], BOTH)
            found = _clamped(s, found, limit, True, greatest=name == "min")
    return found


@extent_rule("BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitShift")
def bitwise(s: Solver, a: Tensor, b: Tensor) -> Extent | None:
    natural = [x for x in (s.extent(a), s.extent(b)) if _is_nonnegative(s, x.low)]
    if s.op_type == "BitShift":
        return Extent(0, s.extent(a).high) if s.attributes["direction"] == "RIGHT" and len(natural) == 2 else None
    if s.op_type == "BitwiseAnd" and natural:
        return Extent(0, pick(s, [x.high for x in natural], HIGH, greatest=False))
    return _result(s, 0, _sum(s, natural[0], natural[1], False).high, NEITHER) if len(natural) == 2 else None


@extent_rule("Floor", "Ceil", "Round")
def rounded(s: Solver, x: Tensor) -> Extent:
    found, modes = s.extent(x), ("floor", "ceil") if s.op_type == "Round" else (s.op_type.lower(),) * 2
    low, high = (end if is_open(end) else scalars.to_integer(s, end, mode) for end, mode in zip(found.ends, modes))
    return Extent(low, high, NEITHER if s.op_type == "Round" else found.attained)


@extent_rule(*_RISING)
def rising(s: Solver, x: Tensor) -> Extent:
    ends = [float(numeric(s, end, side)) for side, end in enumerate(s.extent(x).ends)]
    low, high = (_outward(s, _RISING[s.op_type](end), side) for side, end in enumerate(ends))
    return Extent(low, high)


@extent_rule("Sigmoid", "HardSigmoid", "Softmax", "Hardmax", "EyeLike", "Bernoulli")
def unit(s: Solver, *operands: Tensor) -> Extent:
    return Extent(0, 1)


@extent_rule("Tanh", "Sin", "Cos", "Erf", "Softsign", "Sign")
def signed_unit(s: Solver, x: Tensor) -> Extent:
    return Extent(0 if s.op_type == "Sign" and _is_nonnegative(s, s.extent(x).low) else -1, 1)


@extent_rule("Cast", "CastLike")
def cast(s: Solver, x: Tensor, like: Tensor | None = None) -> Extent | None:
    found, target = s.extent(x), s.output.dtype
    if target == dtypes.BOOL:
        return None
    if x.dtype not in dtypes.FLOATS and target not in dtypes.FLOATS:
        return _result(s, found.low, found.high, found.attained)
    ends, attained = list(found.ends), list(found.attained)
    for side, end in enumerate(ends):
        is_sized = not is_open(end) and is_on_inputs(end)
        if target in dtypes.FLOATS and is_sized and (converted := scalars.convert(s, end, x.dtype, target)) is not None:
            ends[side] = converted
        elif target in dtypes.FLOATS:
            ends[side], attained[side] = _outward(s, float(numeric(s, end, side)), side), False
        elif not is_open(end):
            ends[side] = scalars.to_integer(s, end, "trunc")
    return _result(s, ends[LOW], ends[HIGH], (attained[LOW], attained[HIGH]))


@extent_rule(*_BELOW, *_ABOVE)
def comparison(s: Solver, a: Tensor, b: Tensor) -> Extent | None:
    """One that holds everywhere or nowhere, as where Keras wraps the negative indices of a Range that has none."""
    if Cause.RUN in (s.cause(a), s.cause(b)):
        return None
    lesser, greater = (s.extent(x) for x in ((a, b) if s.op_type in _BELOW else (b, a)))
    below = operator.lt if (_BELOW | _ABOVE)[s.op_type] else operator.le
    may_be_nan = a.dtype in dtypes.FLOATS  # which makes any comparison false
    if may_be_nan and not (lesser.is_bounded and greater.is_bounded):
        return None
    if not may_be_nan and below(numeric(s, lesser.high, HIGH), numeric(s, greater.low, LOW)):
        return Extent(1, 1, BOTH)
    return None if below(numeric(s, lesser.low, LOW), numeric(s, greater.high, HIGH)) else Extent(0, 0, BOTH)


@extent_rule("Not")
def negation(s: Solver, x: Tensor) -> Extent | None:
    found = s.extent(x)
    return Extent(1 - found.low, 1 - found.low, BOTH) if found.is_point else None


@extent_rule("Where")
def where(s: Solver, condition: Tensor, x: Tensor, y: Tensor) -> Extent:
    """Each case is followed with what the comparison says there, as T5's buckets need."""
    cases = [(x, _compared(s, condition, holds=True)), (y, _compared(s, condition, holds=False))]
    possible = [case for case in cases if not any([_is_void(s, extent) for extent in case[1].values()])]
    if len(possible) == 1:
        return s.extent(possible[0][0])
    return union(s, [s.extent(tensor, given) for tensor, given in cases])


def _is_void(s: Solver, x: Extent) -> bool:
    return x.is_bounded and s.scope.simplify(x.low > x.high) is True


def _compared(s: Solver, condition: Tensor, *, holds: bool) -> dict[str, Extent]:
    """The operands of a comparison, at the positions where it gives this answer."""
    test = s.producer(condition)
    if test is None or test.operation.domain or test.op_type not in (*_BELOW, *_ABOVE):
        return {}
    a, b = filter(None, test.inputs)
    gap = (_BELOW | _ABOVE)[test.op_type]
    is_below, gap = (test.op_type in _BELOW) == holds, gap if holds else 1 - gap
    if (signed := tested_for_sign(s, a, b)) and _keeps_positions(s, signed):
        return {signed.name: _beside(s, s.extent(signed), Extent(0, 0), gap, is_below=is_below)}
    if a.dtype not in dtypes.INDICES or not _keeps_positions(s, a, b):
        return {}
    lesser, greater = (a, b) if is_below else (b, a)
    x, y = s.extent(lesser), s.extent(greater)
    return {lesser.name: _beside(s, x, y, gap, is_below=True), greater.name: _beside(s, y, x, gap, is_below=False)}


def _beside(s: Solver, x: Extent, other: Extent, gap: int, *, is_below: bool) -> Extent:
    """The part of x that can lie at least `gap` below the other, or else above it."""
    if is_below:
        return Extent(x.low, pick(s, [x.high, other.high - gap], HIGH, greatest=False))
    return Extent(pick(s, [x.low, other.low + gap], LOW, greatest=True), x.high)


def _keeps_positions(s: Solver, *operands: Tensor) -> bool:
    """Whether every way from the compared tensors to this node's operands goes element by element."""
    graph = s.host.graph
    compared = {x.name for x in operands if x.size != 1}  # one number has no position
    first = min([graph.producers.get(name, -1) for name in compared], default=s.index)
    pending = [(tensor.name, True) for tensor in s.inputs if tensor]  # each with whether the way from it is in place
    seen = set(pending)
    while pending:
        name, is_in_place = pending.pop()
        if name in compared and not is_in_place:
            return False
        if (index := graph.producers.get(name, -1)) > first:
            operation, inputs, _ = graph.steps[index]
            if operation.qualified_name not in ("Shape", "Size"):
                earlier = {(x, is_in_place and operation.qualified_name in _ELEMENTWISE) for x in inputs} - seen
                pending += earlier
                seen |= earlier
    return True


# Sums


def _times(s: Solver, x: Extent, count: End) -> Extent:
    """Of sums of this many elements. Float sums round along the way, so they have no bounds here."""
    return (
        _product(s, x.loosened(), Extent(count, count, BOTH), True) if _is_integer(s) or x == Extent(0, 1) else Extent()
    )


@extent_rule("CumSum")
def running_sum(s: Solver, x: Tensor, axis: Tensor) -> Extent | None:
    along, found = s.scalar(axis), s.extent(x)
    if not isinstance(along, int):
        return None
    least = 0 if s.attributes.get("exclusive") else 1
    return union(s, [_times(s, found, least), _times(s, found, x.shape[along] - 1 + least)], is_whole=found.is_point)


@extent_rule("ReduceSum")
def total(s: Solver, x: Tensor, axes: Tensor | None = None) -> Extent | None:
    listed = s.ints(axes) if axes else s.attributes.get("axes", ())
    if listed is None:
        return None
    if not listed and s.attributes.get("noop_with_empty_axes"):
        return s.extent(x)
    return _times(s, s.extent(x), prod([x.shape[axis] for axis in {a % x.rank for a in listed}] if listed else x.shape))


@extent_rule("MatMul")
def inner_products(s: Solver, a: Tensor, b: Tensor) -> Extent | None:
    return _times(s, _product(s, s.extent(a), s.extent(b), False), a.shape[-1]) if _is_integer(s) else None


@extent_rule("ReduceMax", "ReduceMin", "ReduceMean")
def among(s: Solver, x: Tensor, axes: Tensor | None = None) -> Extent | None:
    if s.simplify(x.size >= 1) is not True or (s.op_type == "ReduceMean" and not _is_integer(s)):
        return None  # of no elements, it is the type's limit
    found, side = s.extent(x), HIGH if s.op_type == "ReduceMax" else LOW
    if s.op_type != "ReduceMean" and found.attained[side]:
        end = found.ends[side]
        return Extent(end, end, BOTH) if s.output.size == 1 else Extent(*found.ends, (side == LOW, side == HIGH))
    return found.loosened()

"""How far the elements can reach that operators move, choose or count."""

from __future__ import annotations

from fractions import Fraction

from shapecheck.solver import Extent, Size, Solver, Tensor, dtypes, extent_rule
from shapecheck.solver.extents import BOTH, End, union
from shapecheck.symbolic import Dim, Expr, floats, maximum
from shapecheck_rules import scalars

MAX_UNITS = 16  # into which a Range of floats divides 1; finer ones would leave too few sizes exact
ZERO = Extent(0, 0, BOTH)


def _below(size: Size) -> Extent:
    return Extent(0, size - 1)


@extent_rule("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile")
@extent_rule("ReverseSequence", "DepthToSpace", "SpaceToDepth")
def all_elements(s: Solver, x: Tensor, *others: Tensor | None) -> Extent:
    return s.extent(x)


@extent_rule("Split", "Compress", "GatherElements", "GatherND", "SplitToSequence", "ConcatFromSequence")
@extent_rule("SequenceAt", "SequenceErase", "Optional", "OptionalGetElement")
def some_elements(s: Solver, x: Tensor | None = None, *others: Tensor | None) -> Extent | None:
    return s.extent(x).loosened() if x else None


@extent_rule("Gather")
def gathered(s: Solver, x: Tensor, indices: Tensor) -> Extent:
    """One column of a list of index tuples is bounded by its own axis."""
    axis, position = s.attributes.get("axis", 0) % x.rank, s.scalar(indices) if indices.size == 1 else None
    if isinstance(position, int) and isinstance(count := x.shape[axis], int) and count:
        maker = s.producer(x)
        if axis == 0 and maker and maker.operation.qualified_name == "NonZero":
            return _below(next(filter(None, maker.inputs)).shape[position])
        if axis == x.rank - 1 > 0:
            return s.extent(x, column=position % count)
    return s.extent(x).loosened()


@extent_rule("Slice")
def sliced(s: Solver, x: Tensor, starts: Tensor | None = None, *others: Tensor | None) -> Extent:
    axes = s.ints(others[1]) if others[1:] and others[1] else range(starts.concrete_size) if starts else None
    firsts = s.ints(starts) if starts else None
    if axes is not None and firsts and x.rank > 1 and s.output.shape[-1] == 1 and isinstance(count := x.shape[-1], int):
        first = dict(zip([axis % x.rank for axis in axes], firsts)).get(x.rank - 1)
        if first is not None and -count <= first < count:
            return s.extent(x, column=first % count).loosened()
    return s.extent(x).loosened()


@extent_rule("Concat", "SequenceConstruct", "SequenceInsert")
def joined(s: Solver, *parts: Tensor) -> Extent:
    if s.op_type != "Concat":
        return union(s, [s.extent(part) for part in parts[: 2 if s.op_type == "SequenceInsert" else None]])
    lengths = [part.shape[s.attributes.get("axis", 1)] for part in parts]
    filled = [part for part, length in zip(parts, lengths) if length != 0] or parts
    is_whole = all([length == 0 or s.simplify(length >= 1) is True for length in lengths])
    return union(s, [s.extent(part) for part in filled], is_whole=is_whole)


@extent_rule("Pad")
def padded(s: Solver, x: Tensor, pads: Tensor | None = None, value: Tensor | None = None, *axes: Tensor) -> Extent:
    filler = s.attributes.get("value", 0)
    is_constant = s.attributes.get("mode", "constant") == "constant"
    return union(s, [s.extent(x), *[s.extent(value) if value else Extent(filler, filler)] * is_constant])


@extent_rule("Trilu")
def triangle(s: Solver, x: Tensor, k: Tensor | None = None) -> Extent:
    return union(s, [s.extent(x), ZERO])


@extent_rule("Scatter", "ScatterElements", "ScatterND")
def scattered(s: Solver, data: Tensor, indices: Tensor, updates: Tensor) -> Extent | None:
    is_choice = s.attributes.get("reduction", "none") in ("none", "max", "min")
    return union(s, [s.extent(data), s.extent(updates)]) if is_choice else None


@extent_rule("OneHot")
def one_hot(s: Solver, indices: Tensor, depth: Tensor, values: Tensor) -> Extent:
    return s.extent(values).loosened()


@extent_rule("ConstantOfShape")
def filled(s: Solver, shape: Tensor) -> Extent | None:
    value = s.fact_of(s.attributes["value"]).value if "value" in s.attributes else (0,)
    return Extent(+value[0], +value[0], BOTH) if value else None


@extent_rule("Range")
def counted(s: Solver, start: Tensor, limit: Tensor, delta: Tensor) -> Extent:
    first, step, (count,) = scalars.exact(s.scalar(start)), scalars.exact(s.scalar(delta)), s.output.shape
    rises = s.decide(step >= 0) if isinstance(step, (int, Fraction, Expr)) else None
    if rises is None:
        return union(s, [s.extent(start), s.extent(limit)])
    if isinstance(first, (int, Fraction, Expr)) and isinstance(count, (int, Expr)):
        # In units of the finest fraction all elements are whole, so that no sum rounds as long as the last one fits.
        units = max([x.denominator for x in (first, step) if isinstance(x, Fraction)], default=1)
        origin, stride = (int(x * units) if isinstance(x, Fraction) else x * units for x in (first, step))
        last = origin + stride * (count - 1)
        if units <= MAX_UNITS and (start.dtype not in dtypes.FLOATS or s.assume_exact(last)):
            ends = [_in_units(origin, units), _in_units(last, units)]
            low, high = ends if rises else ends[::-1]
            return Extent(low, high, BOTH)
    least, greatest = (start, limit) if rises else (limit, start)
    return Extent(s.extent(least).low, s.extent(greatest).high)


def _in_units(x: Dim, units: int) -> End:
    return x if units == 1 else x / units if isinstance(x, int) else floats.real("/", x, units)


@extent_rule("ArgMax", "ArgMin")
def position(s: Solver, x: Tensor) -> Extent:
    return _below(x.shape[s.attributes.get("axis", 0)])


@extent_rule("TopK")
def top_k(s: Solver, x: Tensor, k: Tensor | None = None) -> Extent:
    return s.extent(x).loosened() if s.output is s.outputs[0] else _below(x.shape[s.attributes.get("axis", -1)])


@extent_rule("MaxPool")
def pooled(s: Solver, x: Tensor) -> Extent:
    return s.extent(x).loosened() if s.output is s.outputs[0] else _below(x.size)


@extent_rule("Unique")
def unique(s: Solver, x: Tensor) -> Extent:
    size = x.shape[s.attributes["axis"]] if "axis" in s.attributes else x.size
    which = [tensor is s.output for tensor in s.outputs].index(True)
    return (s.extent(x), _below(size), _below(s.outputs[0].shape[s.attributes.get("axis", 0)]), Extent(1, size))[which]


@extent_rule("NonZero")
def non_zero(s: Solver, x: Tensor) -> Extent:
    return _below(maximum(*x.shape)) if x.rank else ZERO


@extent_rule("Multinomial")
def drawn(s: Solver, x: Tensor) -> Extent:
    return _below(x.shape[1])


@extent_rule("RandomUniform", "RandomUniformLike")
def uniform(s: Solver, *like: Tensor) -> Extent:
    return Extent(s.attributes.get("low", 0.0), s.attributes.get("high", 1.0))


@extent_rule("NonMaxSuppression")
def selected(s: Solver, boxes: Tensor, scores: Tensor, *limits: Tensor | None) -> Extent:
    return _below(maximum(*scores.shape))


# Lists of index tuples, in which each position on the last axis indexes an axis of its own


@extent_rule("NonMaxSuppression", column=True)
def selected_column(s: Solver, column: int, boxes: Tensor, scores: Tensor, *limits: Tensor | None) -> Extent:
    return _below(scores.shape[column])


@extent_rule("Transpose", column=True)
def coordinates(s: Solver, column: int, x: Tensor) -> Extent | None:
    maker = s.producer(x)
    if maker is None or maker.operation.qualified_name != "NonZero" or s.attributes.get("perm") == (0, 1):
        return None
    return _below(next(filter(None, maker.inputs)).shape[column])


@extent_rule("Concat", column=True)
def joined_column(s: Solver, column: int, *parts: Tensor) -> Extent | None:
    if s.attributes.get("axis", 1) not in (-1, s.output.rank - 1):
        return union(s, [s.extent(part, column=column) for part in parts])
    for part in parts:
        if not isinstance(width := part.shape[-1], int):
            break
        if column < width:
            return s.extent(part, column=column)
        column -= width
    return None


@extent_rule("Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Expand", column=True)
def kept_column(s: Solver, column: int, x: Tensor, *others: Tensor | None) -> Extent | None:
    is_kept = x.rank > 0 and x.shape[-1] == s.output.shape[-1] and {x.dtype, s.output.dtype} <= {*dtypes.INDICES}
    return s.extent(x, column=column) if is_kept else None

"""Sequences and optionals."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from onnx import TypeProto

from shapecheck.solver import (
    AnyFact,
    Fact,
    Graph,
    OptionalFact,
    Pending,
    SequenceFact,
    Size,
    Solver,
    Tensor,
    Trial,
    Turns,
    Unknown,
    codes,
    dtypes,
    join,
    rule,
)
from shapecheck.symbolic import Dim, Expr, all_of, ceil_divide, eq, minimum
from shapecheck.typed.facts import is_resolved

MAX_ITEMS = 256  # of a sequence whose elements are followed one by one
MAX_APART = 8  # of more, SequenceMap solves its body once for each type


def _sequence(s: Solver, x: Tensor) -> SequenceFact:
    if x.container is None:
        raise Pending
    if not isinstance(x.container, SequenceFact):
        s.fail("{} to be a sequence", repr(x.name), code=codes.DTYPE_MISMATCH)
    return x.container


def _length(sequence: SequenceFact) -> Size:
    return Unknown() if sequence.length is None else sequence.length


def _known(size: Size | None) -> Dim | None:
    return size if isinstance(size, (int, Expr)) else None


def _of_items(items: Sequence[AnyFact], element: AnyFact) -> SequenceFact:
    """`element` serves where there are no items."""
    shared = reduce(join, items) if items else element
    return SequenceFact(shared, len(items), tuple(items) if len(items) <= MAX_ITEMS else None)


def _position(s: Solver, position: Tensor | None, length: Size, room: int = 0) -> Size:
    """Without one, the last."""
    index = s.scalar(position) if position else -1
    fits = all_of([index >= -length, index < length + room])
    s.require(fits, "the position {} to lie in a sequence of length {}", index, length, code=codes.INDEX_OUT_OF_RANGE)
    return index


@rule("SequenceEmpty")
def sequence_empty(s: Solver, *, dtype: int = dtypes.FLOAT) -> None:
    s.valid(dtype in dtypes.NAMES, "an element type that ONNX defines, not {}", dtype)
    s.assign(s.output, _of_items([], Fact(dtype)))


@rule("SequenceConstruct")
def sequence_construct(s: Solver, *items: Tensor) -> None:
    s.assign(s.output, _of_items([item.fact for item in items], Fact()))


@rule("SequenceInsert")
def sequence_insert(s: Solver, x: Tensor, item: Tensor, position: Tensor | None = None) -> None:
    sequence, new = _sequence(s, x), item.fact
    s.same_type(sequence.element, new)
    index = _position(s, position, _length(sequence), room=1) if position else _length(sequence)
    items, length = sequence.items, sequence.length
    if items is None and isinstance(length, int) and length < MAX_ITEMS and is_resolved(sequence.element):
        items = (sequence.element,) * length  # so that a new one of another shape is not merged with them
    if items is not None and isinstance(index, int):
        s.assign(s.output, _of_items([*items[:index], new, *items[index:]], new))
    else:
        element = new if sequence.length == 0 else join(sequence.element, new)
        s.assign(s.output, SequenceFact(element, _known(_length(sequence) + 1)))


@rule("SequenceErase")
def sequence_erase(s: Solver, x: Tensor, position: Tensor | None = None) -> None:
    sequence = _sequence(s, x)
    index = _position(s, position, _length(sequence))
    if sequence.items is not None and isinstance(index, int):
        items = list(sequence.items)
        del items[index]
        s.assign(s.output, _of_items(items, sequence.element))
    else:
        s.assign(s.output, SequenceFact(sequence.element, _known(_length(sequence) - 1)))


@rule("SequenceAt")
def sequence_at(s: Solver, x: Tensor, position: Tensor) -> None:
    sequence = _sequence(s, x)
    index = _position(s, position, _length(sequence))
    s.assign(s.output, sequence.items[index] if sequence.items and isinstance(index, int) else sequence.element)


@rule("SequenceLength")
def sequence_length(s: Solver, x: Tensor) -> None:
    s.rank(s.output, 0)
    length = _sequence(s, x).length
    s.output.value = [s.unknown_size("sequence_length") if length is None else length]


@rule("ConcatFromSequence")
def concat_from_sequence(s: Solver, x: Tensor, *, axis: int, new_axis: int = 0) -> None:
    sequence = _sequence(s, x)
    length = _length(sequence)
    s.require(length >= 1, "a sequence that is not empty")
    parts = [Tensor(x.name, item) for item in sequence.items or [sequence.element]]
    s.same_dtype(s.output, *parts)
    axis = s.axis(axis, s.same_rank(*parts) + bool(new_axis))
    dims = parts[0].shape[:]
    for part in parts[1:]:
        s.equal(dims, part.shape) if new_axis else s.equal_except(axis, parts[0].shape, part.shape)
    shared = dims if new_axis else [*dims[:axis], *dims[axis + 1 :]]
    if not sequence.items and Unknown in map(type, shared) and not s.decide(length <= 1):
        s.doubt("elements of one shape" + " but for its axis" * (not new_axis))
    total = sum([part.shape[axis] for part in parts]) * (1 if sequence.items else length) if not new_axis else length
    s.equal(s.output.shape, [*dims[:axis], total, *dims[axis + (not new_axis) :]])


@rule("SplitToSequence")
def split_to_sequence(s: Solver, x: Tensor, split: Tensor | None = None, *, axis: int = 0, keepdims: int = 1) -> None:
    s.output.container = SequenceFact(Fact(x.dtype))
    axis = s.axis(axis, x.rank)
    total = x.shape[axis]

    def piece(*size: Size | None) -> Fact:
        return Fact(x.dtype, tuple(map(_known, [*x.shape[:axis], *size, *x.shape[axis + 1 :]])))

    if split and split.rank > 0:
        (count,) = s.rank(split, 1)
        s.output.container = SequenceFact(piece(None), _known(count))
        sizes = s.values(split)
        s.require(all_of([size >= 0 for size in sizes]), "sizes that are not negative, not {}", sizes)
        s.equal(sum(sizes), total, "totals")
        s.output.container = _of_items([piece(size) for size in sizes], piece(None))
        return
    chunk = s.scalar(split) if split else 1
    s.require(chunk >= 1, "a split of 1 or more, not {}", chunk)
    count = s.simplify(ceil_divide(total, chunk))
    if split and not keepdims:
        s.warn("SplitToSequence keeps the axis by the spec when it has a split input, but ONNX Runtime drops it")
    if not split and not keepdims:
        s.output.container = SequenceFact(piece(), _known(count))
    elif isinstance(count, int) and 0 < count <= MAX_ITEMS:
        s.output.container = _of_items([piece(minimum(chunk, total - chunk * i)) for i in range(count)], Fact())
    else:
        s.output.container = SequenceFact(piece(chunk if s.decide(eq(total % chunk, 0)) else None), _known(count))


@rule("SequenceMap")
def sequence_map(s: Solver, *operands: Tensor, body: Graph) -> None:
    s.require(len(body.outputs) == len(s.outputs), "a body with {} outputs", len(s.outputs), code=codes.BAD_ARITY)
    length = _length(_sequence(s, operands[0]))
    sequences = [_sequence(s, x) for x in operands if x.container]
    for sequence in sequences:
        s.equal(length, _length(sequence), "lengths")

    def solve(position: int | None) -> Trial:
        def item(x: Tensor) -> AnyFact:
            if not isinstance(x.container, SequenceFact):
                return x.fact
            return x.container.element if position is None else (x.container.items or ())[position]

        inputs, is_turn = [item(x) for x in operands], position is not None
        return s.subgraph(body, inputs, sources=operands, sliced=len(operands), repeats=not is_turn, turn=is_turn)

    trial = solve(None)
    if all([sequence.items for sequence in sequences]):
        trial.accept_types()
        rows = list(zip(*[sequence.items or () for sequence in sequences]))
        firsts = [rows.index(row) if len(rows) > MAX_APART else position for position, row in enumerate(rows)]
        turns = {position: solve(position) for position in dict.fromkeys(firsts)}
        for turn in turns.values():
            turn.accept()
        results = [
            turns[first].outputs if firsts.count(first) == 1 else map(turns[first].forget, turns[first].outputs)
            for first in firsts
        ]
        for output, items in zip(s.outputs, zip(*results)):
            s.assign(output, _of_items(items, Fact()))
    else:
        entered = length >= 1 if isinstance(length, (int, Expr)) else s.unknown_size("sequence_length") >= 1
        trial.accept(s.simplify(entered), Turns(trial.is_local, lambda condition: ([], False)))
        for output, element in zip(s.outputs, trial.outputs):
            s.assign(output, SequenceFact(trial.forget(element), _known(s.simplify(length))))
    for position, output in enumerate(s.outputs):
        s.pass_on(output, [trial.output(position)], same=False)


@rule("Optional")
def optional(s: Solver, x: Tensor | None = None, *, type: TypeProto | None = None) -> None:
    if x:
        s.assign(s.output, OptionalFact(x.fact, True))
    elif type is not None:
        s.assign(s.output, OptionalFact(s.read_type(type), False))
    else:
        s.fail("an input or a type", code=codes.BAD_ATTRIBUTE)


@rule("OptionalHasElement")
def optional_has_element(s: Solver, x: Tensor | None = None) -> None:
    s.rank(s.output, 0)
    if x and isinstance(x.container, OptionalFact):
        s.output.value = [x.container.present]
    elif x is None or x.dtype or x.container:
        s.output.value = [x is not None]


@rule("OptionalGetElement")
def optional_get_element(s: Solver, x: Tensor) -> None:
    if isinstance(x.container, OptionalFact):
        present = x.container.present
        s.require(Unknown() if present is None else present, "an optional that has an element")
    s.assign(s.output, x.container.element if isinstance(x.container, OptionalFact) else x.fact)

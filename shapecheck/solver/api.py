"""What a rule can ask and state about its node."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NoReturn, overload

import numpy as np

from shapecheck.errors import LimitExceeded
from shapecheck.graph import Graph, Operation, dtypes
from shapecheck.solver import (
    broadcasting,
    cases,
    causes,
    computing,
    constants,
    equating,
    extents,
    fresh_symbols,
    indices,
    subgraphs,
)
from shapecheck.solver.doubts import Doubt
from shapecheck.solver.extents import Extent, Walk
from shapecheck.solver.mode import Assuming
from shapecheck.solver.model_solver import ABSENT
from shapecheck.solver.provenance import Link
from shapecheck.solver.rule_exits import Mismatch, Pending, Undecided
from shapecheck.solver.tensors import OpenShape, Shape, Size, Sizes, SizeTruth, Tensor, Unknown, resolve, view_of
from shapecheck.symbolic import Condition, Dim, Expr, Kind, Symbol, Term, Truth, as_term, eq, to_text
from shapecheck.symbolic.arithmetic import Select
from shapecheck.symbolic.expr import Operand
from shapecheck.symbolic.floats import FLOAT32_EXACT
from shapecheck.typed import codes, type_protos
from shapecheck.typed.conditions import Demand
from shapecheck.typed.diagnostics import Diagnostic, Phrase, Place
from shapecheck.typed.facts import (
    MAX_RANK,
    NOTHING,
    AnyFact,
    Element,
    Fact,
    describe,
    fill,
    is_concrete,
    is_plain,
    schema_type,
)
from shapecheck.typed.symbols import Cause

if TYPE_CHECKING:
    from onnx import TypeProto

    from shapecheck.graph.weights import Array, Weight
    from shapecheck.solver.graph_solver import GraphSolver

_SHAPES = (OpenShape, list, tuple)
_OWN = frozenset(
    {int, bool, float, type(None), Unknown}
)  # with terms, all that a size or condition is unless it comes from sympy
_STEPS_TO_ENTER = 4  # what entering a subgraph costs, in nodes


class Solver:
    """Every `what` completes the sentence "<operator> needs ...", with `{}` for each size or shape that follows it.

    A rule has no way to drop a condition: one on an unknown size is put on record, and so is a rule that has to wait.
    """

    is_pure = True  # whether the node's outputs follow from its input facts alone, so that like nodes can share them
    is_finished = True  # whether the rule got to its end
    has_lost = False  # whether knowing more of the symbols might give a better result
    walk = Walk()
    symbol_count = 0  # of those that the rule has asked for
    asked: tuple[Tensor, ...] = ()  # inputs whose elements the rule wanted

    def __init__(self, host: GraphSolver, index: int, *, may_split: bool = False) -> None:
        self.host, self.index, self.scope, self.may_split = host, index, host.scope, may_split
        operation, input_names, output_names = host.graph.steps[index]
        self.operation: Operation = operation
        self.op_type, self.attributes = operation.op_type, operation.attributes
        self.undecided: list[Condition] = []
        self.open_inputs: list[Tensor] = []  # those whose type is incomplete
        self.inputs: list[Tensor | None] = []
        self.captures: list[Tensor | None] = []
        ids, views = host.ids, host.scope.views
        for name in input_names:
            view = views.get(ids[name])
            self.inputs.append(Tensor(name, view[0], host, view[1]) if view else self._first_view(name))
        if count := len(operation.captures):
            self.inputs, self.captures = self.inputs[:-count], self.inputs[-count:]
        self.output = Tensor(output_names[0] if output_names else "", NOTHING)
        self.outputs = [self.output] if output_names else []
        for name in output_names[1:]:
            self.outputs.append(Tensor(name, NOTHING))

    def _first_view(self, name: str) -> Tensor | None:
        host = self.host
        if (number := host.ids[name]) == ABSENT:
            return None
        if not is_concrete(fact := host.shared.facts[number]):
            fact = self.scope.simplify_fact(fact)
        if host.shared.resolved[number]:
            _, shape = self.scope.views[number] = view_of(fact)
            return Tensor(name, fact, host, shape)
        self.open_inputs.append(tensor := Tensor(name, fact, host))
        return tensor

    def start_from(self, facts: Sequence[AnyFact]) -> None:
        """Let the rule see what is known of the outputs already."""
        self.outputs = [Tensor(tensor.name, fact) for tensor, fact in zip(self.outputs, facts)]
        self.output = self.outputs[0] if self.outputs else self.output

    @property
    def version(self) -> int:
        """The opset that the model imports for this operator's domain."""
        return self.operation.version or 1

    @property
    def place(self) -> Place:
        return self.host.place(self.index)

    # Stating what must hold

    def fail(self, what: str, *args: object, code: str = codes.SHAPE_MISMATCH) -> NoReturn:
        raise Mismatch(codes.named(code, "error"), Phrase("needs " + what, args))

    def warn(self, message: str, *args: object, code: str = codes.RUNTIME_DIFFERS) -> None:
        self.host.report(Diagnostic(codes.named(code, "warning"), str(Phrase(message, args)), self.place))

    def runtime_refuses(
        self, what: str, *args: object, unless: SizeTruth = False, on_load: bool = False, is_likely: bool = False
    ) -> None:
        """ONNX Runtime refuses `what`, which is valid: a condition if the user names that runtime, or else a warning.

        Where the sizes decide `unless`, there is a warning only if a refusal `is_likely`.
        """
        if unless is True:
            return
        if self.host.shared.is_for_runtime:
            code = codes.RUNTIME_REFUSES if on_load else codes.RUNTIME_REFUSES.at_run_time()
            self.require(unless, "to suit ONNX Runtime, which refuses " + what, *args, code=code)
        elif (holds := self.scope.simplify(unless)) is False or (is_likely and isinstance(holds, Condition)):
            where = "" if holds is False else f"; it runs only where {to_text(holds)}"
            self.warn("this {} is valid, but ONNX Runtime refuses {}{}", self.op_type, Phrase(what, args), where)

    def require(
        self, condition: SizeTruth, what: str = "its sizes to fit", *args: object, code: str = codes.SHAPE_MISMATCH
    ) -> None:
        """Fail if the condition is false; keep it if it cannot be decided."""
        if condition is True:
            return
        condition = self.as_term(condition)
        if isinstance(condition, Condition):
            if self.scope.simplify(condition) is True and self.scope.is_firm(condition):
                return
            condition = self.scope.require(condition, self.demand(what, args))
        if type(condition) is Unknown:
            self.doubt(what, *args)
        elif not condition:
            self.fail(what, *args, code=code)

    def require_indices(self, tensor: Tensor, size: Size, *, from_end: bool = True, column: int | None = None) -> None:
        """Each element, or each at this position of the last axis, indexes an axis of this size."""
        what = "the index {} to fall on an axis of size {}"
        self.require_within(tensor, -size if from_end else 0, size, what, column=column)

    def require_within(self, tensor: Tensor, least: Size, size: Size, what: str, *, column: int | None = None) -> None:
        """Each element is at least `least`, and below `size`. `what` has a `{}` for the element, and one for `size`."""
        indices.require_within(self, tensor, least, size, what, column)

    def doubt(self, what: str, *args: object, of: Sequence[Tensor] = (), cause: Cause | None = None) -> None:
        """A condition that no formula states: a proviso if the data decides it, and otherwise unchecked.

        It is about the elements `of` these tensors, or else of those that the rule has asked for.
        """
        if not self.open_inputs:  # else the node is on record as unfinished
            self.asked += tuple(of)
            demand = self.demand(what, args)
            cause = causes.of_what_is_lacking(self) if cause is None else cause
            self.record(Doubt(demand, cause, text=str(demand.phrase).removeprefix("needs ")))

    def record(self, doubt: Doubt) -> None:
        self.scope.doubts.append(doubt)
        self.is_pure = False
        self.has_lost |= doubt.cause is Cause.SIZES

    def demand(self, what: str, args: tuple[object, ...]) -> Demand:
        return Demand(self.place, Phrase("needs " + what, args))

    def as_term(self, x: Operand) -> Operand:
        """A size or condition in our terms, if the rule has stated it in sympy."""
        return x if type(x) in _OWN or isinstance(x, Term) else as_term(x, self._symbol_named)

    def _symbol_named(self, name: str) -> Symbol:
        if (symbol := self.scope.symbols.find(name)) is None:
            raise ValueError(f"the model has no size {name!r}")
        return symbol

    def valid(self, condition: bool, what: str, *args: object) -> None:
        """A condition on attributes."""
        if not condition:
            self.fail(what, *args, code=codes.BAD_ATTRIBUTE)

    @overload
    def equal(self, a: Size, b: Size, what: str = ..., code: str = ...) -> None: ...
    @overload
    def equal(self, a: Sizes, b: Sizes, what: str = ..., code: str = ...) -> None: ...
    def equal(self, a: Operand, b: Operand, what: str = "sizes", code: str = codes.SHAPE_MISMATCH) -> None:
        """Two sizes or two shapes are equal; what is known of either flows to the other. `what` names them."""
        if a is b or (type(a) is int and type(b) is int and a == b):
            return
        if isinstance(a, _SHAPES):
            equating.shapes(self, a, b, what, code)
        elif type(a) is Unknown and a.is_blank and a.target is None and (type(b) is int or isinstance(b, Expr)):
            a.target = b
        else:
            equating.sizes(self, self.as_term(resolve(a)), self.as_term(resolve(b)), what, code)

    def equal_except(self, axis: int, a: Shape, b: Shape, what: str = "sizes") -> None:
        ours, theirs = [*a], [*b]
        del ours[axis : axis + 1], theirs[axis : axis + 1]
        if ours != theirs:
            self.equal(ours, theirs, what)

    def assign(self, tensor: Tensor, fact: AnyFact) -> None:
        """The tensor, sequence, optional or map is as `fact` describes it."""
        known = tensor.snapshot(None)
        self.same_type(known, fact)
        if not isinstance(fact, Fact):
            tensor.container = fill(fact, known)  # type: ignore[assignment]
        elif tensor.container is None:
            tensor.dtype = tensor.dtype or fact.dtype
            self.equal(tensor.shape, Tensor("", fact).shape)
            tensor.value, tensor.span = fact.value, fact.span

    def pass_on(
        self, output: Tensor, sources: Sequence[Tensor], *, by: Sequence[Tensor] = (), same: bool = True
    ) -> None:
        """An output is the `same` as a subgraph's result, or has elements of several, chosen `by` other tensors."""
        spots, choosers = (tuple([(x.host, x.name) for x in tensors if x.host]) for tensors in (sources, by))
        self.host.links[output.name] = Link(spots, same and len(spots) == 1, choosers)

    def pass_on_stacked(self, output: Tensor, items: Sequence[Tensor], axis: int) -> None:
        """An output lists these results of subgraphs along a new axis."""
        self.host.links[output.name] = Link(tuple([(x.host, x.name) for x in items if x.host]), False, (), axis)
        if output.is_small and all([x.has_value for x in items]):
            output.value = np.stack([x.array for x in items], axis)

    def give_up(self) -> NoReturn:
        """End a rule whose subgraph has reported an error."""
        self.host.failed.add(self.index)
        raise Pending

    def broadcast(self, *shapes: Iterable[Size]) -> list[Size]:
        """The shape that these broadcast to."""
        return broadcasting.multidirectional(self, [*map(list, shapes)])

    def broadcast_to(self, shape: Iterable[Size], target: Iterable[Size]) -> None:
        """`shape` broadcasts to `target`, which stays as it is."""
        broadcasting.unidirectional(self, list(shape), list(target))

    # Ranks, axes and element types

    def rank(self, tensor: Tensor, rank: int) -> list[Size]:
        """The dims of a tensor that has exactly this rank."""
        shape = tensor.shape
        if shape.dims is None:
            shape.dims = self.unknown_dims(rank)
            return shape.dims[:]
        if len(shape.dims) != rank:
            self.fail("{} to have rank {}, not {}", repr(tensor.name), rank, tensor.rank, code=codes.RANK_MISMATCH)
        return shape[:]

    def min_rank(self, tensor: Tensor, least: int) -> int:
        if tensor.rank < least:
            self.fail(
                "{} to have rank {} or more, not {}", repr(tensor.name), least, tensor.rank, code=codes.RANK_MISMATCH
            )
        return tensor.rank

    def same_rank(self, *tensors: Tensor) -> int:
        """The rank that these share; waits until one of them has one."""
        for first in tensors:
            if first.shape.dims is not None:
                rank = len(first.shape.dims)
                for tensor in tensors:
                    if tensor.shape.dims is None or len(tensor.shape.dims) != rank:
                        self.rank(tensor, rank)
                return rank
        raise Pending

    def unknown_dims(self, count: int) -> list[Size]:
        if count > MAX_RANK:
            raise self.rank_too_high(count)
        return [Unknown() for _ in range(count)]

    def rank_too_high(self, rank: int) -> LimitExceeded:
        return LimitExceeded(f"{self.place} makes a tensor of rank {rank}; the limit is {MAX_RANK}")

    def axis(self, axis: int, rank: int) -> int:
        """An axis counted from 0."""
        if not -rank <= axis < rank:
            self.fail("an axis that a tensor of rank {} has, not {}", rank, axis, code=codes.BAD_ARGUMENT)
        return axis % rank

    def axes(self, axes: Iterable[int], rank: int) -> list[int]:
        """Distinct axes counted from 0."""
        found = [self.axis(axis, rank) for axis in axes]
        if len(set(found)) < len(found):
            self.fail("distinct axes, not {}", found, code=codes.BAD_ARGUMENT)
        return found

    def dtype(self, tensor: Tensor | None, *allowed: int) -> None:
        """The tensor has one of these element types."""
        for dtype in allowed:
            self.valid(dtype in dtypes.NAMES, "an element type that ONNX defines, not {}", dtype)
        if tensor is not None and tensor.dtype not in allowed:
            if tensor.dtype:
                names = " or ".join(map(dtypes.name, allowed)), dtypes.name(tensor.dtype)
                self.fail("{} to be {}, not {}", repr(tensor.name), *names, code=codes.DTYPE_MISMATCH)
            tensor.dtype = allowed[0] if len(allowed) == 1 else 0

    def same_dtype(self, *tensors: Tensor | None) -> None:
        if dtype := next((tensor.dtype for tensor in tensors if tensor is not None and tensor.dtype), 0):
            for tensor in tensors:
                self.dtype(tensor, dtype)

    def same_type(self, a: AnyFact, b: AnyFact) -> None:
        """Two facts agree in all but their sizes."""
        if len({schema_type(a), schema_type(b)} - {None}) > 1:
            self.fail("{} and {} to be of one type", describe(a), describe(b), code=codes.DTYPE_MISMATCH)

    # Values

    def values(self, tensor: Tensor) -> list[Element]:
        """A small tensor's elements, each a number, a formula or unknown; waits until their count is known."""
        self.asked += (tensor,)
        value = tensor.value
        if value is None or None in value:
            count = tensor.concrete_size
            if (array := self.constant(tensor)) is not None:
                return list(array.ravel().tolist())
            if count > constants.MAX_FOLDED:
                raise Pending
            return [Unknown(is_blank=False) if element is None else element for element in value or (None,) * count]
        return [*value]

    def scalar(self, tensor: Tensor) -> Element:
        """The one element of a tensor, as `values` gives it."""
        if tensor.shape.known:
            self.require(eq(tensor.size, 1), "{} to hold one element, not {}", repr(tensor.name), tensor.shape)
            if tensor.size == 1:
                return self.values(tensor)[0]
        self.asked += (tensor,)
        return Unknown(is_blank=False)

    def ints(self, tensor: Tensor) -> list[int] | None:
        """The elements, if all are known integers."""
        if not tensor.has_value and not (tensor.shape.known and isinstance(tensor.size, int)):
            self.asked += (tensor,)
            return None
        found = self.values(tensor)
        return found if all([isinstance(element, int) for element in found]) else None

    def constant(self, tensor: Tensor) -> Array | None:
        """The data of a constant of up to 4,096 elements."""
        is_small = tensor.shape.known and isinstance(count := tensor.size, int) and count <= constants.MAX_FOLDED
        return self.computed(tensor) if is_small else None

    def computed(self, tensor: Tensor) -> Array | None:
        """The elements, where constants and the given sizes and values decide them."""
        if not tensor.shape.known or not is_plain(tuple(tensor.shape)):
            return None
        if (value := tensor.value) is not None and None not in value and is_plain(value):
            return np.array(value, dtypes.to_numpy(tensor.dtype)).reshape(tensor.concrete_shape)
        self.is_pure = False
        return tensor.host.provenance.array(tensor.name) if tensor.host else None

    def fact_of(self, attribute: Weight) -> Fact:
        """The fact of a tensor attribute."""
        return constants.fact_of(self.host.shared.model, attribute)

    def read_type(self, attribute: TypeProto) -> AnyFact:
        """The fact of a type attribute."""
        return type_protos.read_type(attribute)

    def fold(self) -> bool:
        """If every input is constant, compute the outputs, and say whether that was done."""
        return computing.fold(self)

    # What is known of elements that are not carried

    def cause(self, tensor: Tensor) -> Cause:
        """What decides a tensor's elements."""
        return causes.of_elements(self, tensor)

    def extent(self, tensor: Tensor, given: Mapping[str, Extent] | None = None, *, column: int | None = None) -> Extent:
        """Bounds on its elements, or on those at one position of its last axis, if other tensors are as `given`."""
        self.is_pure = False
        return extents.extent_of(self, tensor, given, column)

    def producer(self, tensor: Tensor) -> Solver | None:
        """The view of the node that makes a tensor, if that is in this graph."""
        index = self.host.graph.producers.get(tensor.name)
        return None if index is None else self.at(self.host, index, self.walk)

    def at(self, host: GraphSolver, index: int, walk: Walk) -> Solver:
        """The view of a node that has been solved."""
        other = Solver(host, index)
        other.start_from([host.current(tensor.name) for tensor in other.outputs])
        other.walk = walk
        return other

    # Symbols

    def decide(self, condition: SizeTruth) -> bool | None:
        """True, False, or None for "cannot tell"."""
        simple = self.scope.simplify(self.as_term(condition))
        if isinstance(simple, Condition):
            self.undecided.append(simple)
        return simple if isinstance(simple, bool) else None

    @overload
    def simplify(self, x: Truth) -> Truth: ...  # type: ignore[overload-overlap]  # a bool is an int
    @overload
    def simplify(self, x: Dim) -> Dim: ...
    @overload
    def simplify(self, x: Size) -> Size: ...
    @overload
    def simplify(self, x: Operand) -> Operand: ...
    def simplify(self, x: Operand) -> Operand:
        """A size or condition in its simplest form, if need be by assuming that input sizes are not 0."""
        if type(x) is int or type(x) is bool:
            return x
        simple = self.scope.settle(x if isinstance(x, Term) else self.as_term(resolve(x)))
        if isinstance(simple, Condition):
            self.undecided.append(simple)
        return simple

    def by_cases(self, choice: Select, size_for: Callable[[Dim], Size]) -> Size:
        """A size that is worked out for each case of a conditional formula, with what is known in that case."""
        return cases.size_by_cases(self, choice, size_for)

    def split_on(self, condition: SizeTruth | None) -> None:
        """An output's rank depends on this condition: have the rule run for each answer. Returns if that cannot be."""
        if isinstance(condition, Condition) and self.may_split and cases.can_split(self.host, self.index, condition):
            raise Undecided(condition)

    def split_as(self, inner: GraphSolver) -> None:
        """A body's results may have no rank because of a condition that this graph's later nodes decide."""
        self.split_on(cases.open_question(inner))

    @property
    def is_lenient(self) -> bool:
        """Whether the types have to hold too where ONNX Runtime runs what the specification forbids."""
        return self.host.shared.mode.is_lenient

    def assume_nonzero(self, size: Dim, *, is_moot: bool = False) -> bool:
        """List the assumption that a size is not 0. False if it is, or if that may not be assumed.

        It `is_moot` if the real size is 1 where this formula gives 0, so that no node can fail for its being empty.
        """
        return self.scope.assume_nonzero(size, is_moot=is_moot)

    def assume_exact(self, size: Dim, limit: int = FLOAT32_EXACT - 1) -> bool:
        """List the assumption that a float type holds a size exactly. False if that may not be assumed."""
        return self.scope.assume_within(size, -limit, limit, Assuming.EXACT_FLOATS)

    def assume_fits(self, x: Dim, dtype: int) -> bool:
        """The same for an integer type."""
        return self.scope.assume_within(x, *dtypes.integer_range(dtype), Assuming.NO_OVERFLOW)

    def fresh(
        self,
        hint: str,
        low: Size | None = 0,
        high: Size | None = None,
        kind: Kind = Kind.DATA,
        of: Tensor | None = None,
        *,
        by: Sequence[Tensor] = (),
    ) -> Symbol:
        """A new symbol for a size that the elements of the inputs, or of those that it is decided `by`, decide.

        With `of`, it is decided by that tensor's data alone, and such nodes on the same data share the symbol.
        """
        deciders = [of] if of else by
        cause = max(map(self.cause, deciders)) if deciders else causes.of_inputs(self)
        key = (self.operation, self.host.provenance.source_of(of.name), hint) if of else None
        return self.symbol(hint, cause, low, high, kind, key)

    def unknown_size(self, hint: str, low: Size | None = 0, high: Size | None = None, kind: Kind = Kind.DATA) -> Symbol:
        """A new symbol for what the rule would know if it had a formula for each element that it has asked for."""
        return self.symbol(hint, causes.of_what_is_lacking(self), low, high, kind)

    def symbol(
        self,
        hint: str,
        cause: Cause,
        low: Size | None = 0,
        high: Size | None = None,
        kind: Kind = Kind.DATA,
        key: object = None,
    ) -> Symbol:
        return fresh_symbols.make(self, hint, cause, low, high, kind, key)

    def counter(self, hint: str) -> Symbol:
        """A new symbol for the number of a loop's turn."""
        symbol = self.symbol(hint, Cause.SIZES)
        self.scope.symbols.counters.add(symbol)
        return symbol

    def afford_turns(self, body: Graph, count: int, *, may_not_end: bool = False, on_numbers: bool = False) -> bool:
        """Whether there is room to solve a body this many times more. On formulas, a nest multiplies such work."""
        host = self.host
        is_multiplied = host.is_deep or (may_not_end and host.loop_depth > 0)
        has_room = on_numbers or host.shared.afford_in_nest(count * is_multiplied)
        return has_room and host.shared.afford(count * (len(body.steps) + _STEPS_TO_ENTER))

    def subgraph(
        self,
        graph: Graph,
        inputs: Sequence[AnyFact] = (),
        when: Truth = True,
        *,
        sources: Sequence[Tensor | None] = (),
        carried: Mapping[int, int] | None = None,
        sliced: int = 0,
        repeats: bool = False,
        turn: bool = False,
    ) -> subgraphs.Trial:
        """Solve a subgraph where `when` holds. Nothing leaves the trial until its `accept` is called."""
        return subgraphs.Trial(self, graph, inputs, when, sources, carried or {}, sliced, repeats=repeats, turn=turn)

"""What a rule can ask and state about its node."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from shapecheck.errors import LimitExceeded
from shapecheck.graph import Graph, Operation, dtypes
from shapecheck.solver import broadcasting, constants, subgraphs
from shapecheck.solver.scopes import Demand
from shapecheck.solver.tensors import Pending, Shape, Tensor, Unknown, resolve
from shapecheck.symbolic import Condition, Dim, Expr, Kind, Symbol, Truth, all_of, eq
from shapecheck.typed import codes, type_protos
from shapecheck.typed.diagnostics import Diagnostic, Mismatch, Phrase, Place
from shapecheck.typed.facts import MAX_RANK, AnyFact, Fact, describe, fill, schema_type
from shapecheck.typed.symbols import Origin

if TYPE_CHECKING:
    from onnx import TypeProto

    from shapecheck.graph.weights import Array, Weight
    from shapecheck.solver.graph_solver import GraphSolver

_SHAPES = (Shape, list, tuple)


class Solver:
    """Every `what` completes the sentence "<operator> needs ...", with `{}` for each size or shape that follows it."""

    def __init__(self, frame: GraphSolver, index: int, inputs: list[Tensor | None], outputs: list[Tensor]) -> None:
        self.frame, self.index, self.knowledge = frame, index, frame.knowledge
        self.operation: Operation = frame.graph.steps[index][0]
        explicit = len(inputs) - len(self.operation.captures)
        self.inputs, self.captures, self.outputs = inputs[:explicit], inputs[explicit:], outputs
        self.output, self.op_type, self.attributes = (
            outputs[0] if outputs else Tensor("", Fact()),
            self.operation.op_type,
            self.operation.attributes,
        )
        self.fresh_count = 0

    @property
    def version(self) -> int:
        """The opset that the model imports for this operator's domain."""
        return self.operation.version or 1

    @property
    def place(self) -> Place:
        return self.frame.place(self.index)

    # Stating what must hold

    def fail(self, what: str, *args: Any, code: str = codes.SHAPE_MISMATCH) -> NoReturn:
        raise Mismatch(codes.named(code, "error"), Phrase("needs " + what, args))

    def warn(self, message: str, *args: Any, code: str = codes.RUNTIME_DIFFERS) -> None:
        self.frame.session.warn(Diagnostic(codes.named(code, "warning"), str(Phrase(message, args)), self.place))

    def require(
        self, condition: Any, what: str = "its sizes to fit", *args: Any, code: str = codes.SHAPE_MISMATCH
    ) -> None:
        """Fail if the condition is false; keep it as a requirement if it cannot be decided."""
        if condition is True:
            return
        if isinstance(condition, Condition):
            if self.knowledge.simplify(condition) is True and self.knowledge.is_firm(condition):
                return
            condition = self.knowledge.require(condition, Demand(self.place, Phrase("needs " + what, args)))
        if type(condition) is not Unknown and not condition:
            self.fail(what, *args, code=code)

    def valid(self, condition: bool, what: str, *args: Any) -> None:
        """A condition on attributes."""
        if not condition:
            self.fail(what, *args, code=codes.BAD_ATTRIBUTE)

    def equal(self, a: Any, b: Any, what: str = "sizes", code: str = codes.SHAPE_MISMATCH) -> None:
        """Two sizes or two shapes are equal; what is known of either flows to the other. `what` names them."""
        if isinstance(a, _SHAPES):
            self._equal_shapes(a, b, what, code)
        elif a is not b:
            a, b = resolve(a), resolve(b)
            if type(a) is Unknown:
                a.target = None if a is b else b
            elif type(b) is Unknown:
                b.target = a
            elif a != b:
                self.require(eq(a, b), "equal " + what + " ({} and {})", a, b, code=code)

    def _equal_shapes(self, a: Any, b: Any, what: str, code: str) -> None:
        if type(b) is Shape and b.dims is None:
            a, b = b, a
        if type(b) is Shape and b.dims is None:
            return
        if type(a) is Shape and a.dims is None:
            a.dims = b.current()[:] if type(b) is Shape else list(b)
        elif len(a) != len(b):
            self.fail("shapes of one rank ({} and {})", a, b, code=codes.RANK_MISMATCH)
        else:
            for x, y in zip(a, b):
                if x is not y:
                    self.equal(x, y, what, code)

    def equal_except(self, axis: int, a: Shape, b: Shape, what: str = "sizes") -> None:
        self.equal([*a[:axis], *a[axis + 1 :]], [*b[:axis], *b[axis + 1 :]], what)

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

    def broadcast(self, *shapes: Iterable[Any]) -> list[Any]:
        """The shape that these broadcast to."""
        return broadcasting.multidirectional(self, [list(shape) for shape in shapes])

    def broadcast_to(self, shape: Iterable[Any], target: Iterable[Any]) -> None:
        """`shape` broadcasts to `target`, which stays as it is."""
        broadcasting.unidirectional(self, list(shape), list(target))

    # Ranks, axes and element types

    def rank(self, tensor: Tensor, rank: int) -> list[Any]:
        """The dims of a tensor that has exactly this rank."""
        if tensor.shape.dims is None:
            tensor.shape.dims = self.unknown_dims(rank)
        elif len(tensor.shape.dims) != rank:
            self.fail("{} to have rank {}, not {}", repr(tensor.name), rank, tensor.rank, code=codes.RANK_MISMATCH)
        return tensor.shape[:]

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

    def unknown_dims(self, count: int) -> list[Any]:
        if count > MAX_RANK:
            raise LimitExceeded(f"{self.place} makes a tensor of rank {count}; the limit is {MAX_RANK}")
        return [Unknown() for _ in range(count)]

    def axis(self, axis: int, rank: int) -> int:
        """An axis counted from 0."""
        if not -rank <= axis < rank:
            self.fail("an axis that a tensor of rank {} has, not {}", rank, axis, code=codes.BAD_ARGUMENT)
        return axis % rank

    def axes(self, axes: Iterable[int], rank: int) -> list[int]:
        """Distinct axes counted from 0."""
        found = [self.axis(axis, rank) for axis in axes]
        self.require(len(set(found)) == len(found), "distinct axes, not {}", found, code=codes.BAD_ARGUMENT)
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

    def values(self, tensor: Tensor) -> list[Any]:
        """A small tensor's elements, each a number, a formula or unknown; waits until their count is known."""
        value = tensor.value
        if value is None:
            if not isinstance(count := tensor.size, int):
                raise Pending
            if (array := self.constant(tensor)) is not None:
                return array.ravel().tolist()
            if count > constants.MAX_FOLDED:
                raise Pending
            value = (None,) * count
        return [Unknown() if element is None else element for element in value]

    def scalar(self, tensor: Tensor) -> Any:
        """The one element of a tensor, as `values` gives it."""
        if not tensor.shape.known:
            return Unknown()
        self.require(eq(tensor.size, 1), "{} to hold one element, not {}", repr(tensor.name), tensor.shape)
        return self.values(tensor)[0] if tensor.has_value else Unknown()

    def ints(self, tensor: Tensor) -> list[int] | None:
        """The elements, if all are known integers."""
        found = self.values(tensor) if tensor.shape.known and isinstance(tensor.size, int) else [None]
        return found if all([isinstance(element, int) for element in found]) else None  # type: ignore[return-value]

    def constant(self, tensor: Tensor) -> Array | None:
        """The data of a constant of up to 4,096 elements."""
        return constants.array_of(self.frame, tensor)

    def fact_of(self, attribute: Weight) -> Fact:
        """The fact of a tensor attribute."""
        return constants.fact_of(self.frame.session.model, attribute)

    def read_type(self, attribute: TypeProto) -> AnyFact:
        """The fact of a type attribute."""
        return type_protos.read_type(attribute)

    def fold(self) -> bool:
        """If every input is constant, compute the outputs, and say whether that was done."""
        return constants.fold(self)

    # Symbols

    def decide(self, condition: Any) -> bool | None:
        """True, False, or None for "cannot tell"."""
        return self.knowledge.environment.decide(condition)

    def simplify(self, x: Any) -> Any:
        """A size or condition in its simplest form, if need be by assuming that input sizes are not 0."""
        return self.knowledge.settle(resolve(x))

    def assume_nonzero(self, size: Dim) -> bool:
        """List the assumption that a size is not 0. False if it is."""
        return self.knowledge.assume_nonzero(size)

    def assume_exact(self, size: Dim) -> None:
        """List the assumption that a size survives float32."""
        self.knowledge.assume_exact(size)

    def fresh(
        self, hint: str, low: Any = 0, high: Any = None, kind: Kind = Kind.DATA, of: Tensor | None = None
    ) -> Symbol:
        """A new symbol for a size that depends on the data, between these bounds.

        With `of`, the size is decided by that tensor's data alone, and such nodes on the same data share the symbol.
        """
        self.fresh_count += 1
        key = (self.operation, self.frame.source_of(of.name), hint) if of else (self.index, self.fresh_count, hint)
        symbol = self.frame.fresh.get(key)  # a node that is visited again keeps its symbols
        if symbol is None:
            origin = Origin(self.output.name if self.outputs else "", None, self.place)
            symbol = self.frame.fresh[key] = self.frame.session.symbols.fresh(hint, kind, origin)
        self.frame.session.impurities += 1
        if isinstance(high, Expr):
            self.knowledge.ceilings[symbol] = high
        is_implied = low is None or (low == 0 and kind is Kind.DATA)
        bounds = [is_implied or symbol >= low, symbol <= high if high is not None else True]
        if (known := all_of([bound for bound in bounds if type(bound) is not Unknown])) is not True:
            self.knowledge.define(known)
        return symbol

    def subgraph(self, graph: Graph, inputs: Sequence[AnyFact] = (), when: Truth = True) -> subgraphs.Trial:
        """Solve a subgraph where `when` holds. Nothing leaves the trial until its `accept` is called."""
        return subgraphs.Trial(self, graph, inputs, when)

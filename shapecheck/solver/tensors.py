"""The views of a node's inputs and outputs that a rule reads and fills in."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from math import prod
from typing import TYPE_CHECKING, TypeAlias, final, overload

import numpy as np

from shapecheck.graph.elements import Array
from shapecheck.solver.rule_exits import Pending
from shapecheck.symbolic import Condition, Expr
from shapecheck.symbolic.expr import Operand
from shapecheck.typed.facts import MAX_VALUES, AnyFact, Container, Element, Fact, Span

if TYPE_CHECKING:
    from shapecheck.solver.graph_solver import GraphSolver


Arithmetic: TypeAlias = Callable[[Operand, Operand], Operand]


class _Unread(tuple[Element, ...]):
    """In place of a value: a small weight that no rule has asked for yet. It equals only itself."""

    __slots__ = ()
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        return self is other


UNREAD = _Unread()


def _absorbing(operation: Arithmetic) -> tuple[Arithmetic, Arithmetic]:
    """An operator of Unknown, and its reflection. One that has been filled meanwhile counts as what it holds."""

    def apply(a: Operand, b: Operand) -> Operand:
        a, b = resolve(a), resolve(b)
        return Unknown(is_blank=False) if Unknown in (type(a), type(b)) else operation(a, b)

    return apply, lambda a, b: apply(b, a)


@final
class Unknown:
    """A size that is not known yet. `Solver.equal` can fill it; arithmetic and comparisons on it stay unknown.

    One that `is_blank` is just a place to fill. Any other stands for a number that is what it is, so equating it with
    something is a condition.
    """

    __slots__ = ("is_blank", "target")

    def __init__(self, *, is_blank: bool = True) -> None:
        self.target: Size | None = None
        self.is_blank = is_blank

    __add__, __radd__ = _absorbing(operator.add)
    __sub__, __rsub__ = _absorbing(operator.sub)
    __mul__, __rmul__ = _absorbing(operator.mul)
    __floordiv__, __rfloordiv__ = _absorbing(operator.floordiv)
    __truediv__, __rtruediv__ = _absorbing(operator.truediv)
    __mod__, __rmod__ = _absorbing(operator.mod)
    __pow__, __rpow__ = _absorbing(operator.pow)
    __lt__, __gt__ = _absorbing(operator.lt)
    __le__, __ge__ = _absorbing(operator.le)

    def __neg__(self) -> Size:
        size = resolve(self)
        return Unknown(is_blank=False) if type(size) is Unknown else -size

    def __bool__(self) -> bool:
        raise Pending

    def __repr__(self) -> str:
        return "?" if self.target is None else str(self.target)


Size: TypeAlias = int | Expr | Unknown
SizeTruth: TypeAlias = bool | Condition | Unknown  # what comparing sizes gives


def resolve(dim: Size) -> Size:
    while type(dim) is Unknown and dim.target is not None:
        dim = dim.target
    return dim


@final
class WholeShape(list[Size]):
    """A shape with nothing to fill in, as nearly all inputs have. Rules share it, and read it as fast as a list."""

    __slots__ = ("dims",)
    known = True

    def __init__(self, dims: Iterable[Size]) -> None:
        self.dims = self[:] = list(dims)

    def __hash__(self) -> int:  # type: ignore[override]  # it never changes
        return hash(tuple(self))

    def current(self) -> list[Size]:
        return self.dims


@final
class OpenShape:
    """A shape that may yet be filled in. While the rank is unknown, using it as a sequence makes the rule wait."""

    __slots__ = ("dims",)

    def __init__(self, dims: list[Size] | None) -> None:
        self.dims = dims

    @property
    def known(self) -> bool:
        """Whether the rank is."""
        return self.dims is not None

    def current(self) -> list[Size]:
        dims = self.dims
        if dims is None:
            raise Pending
        if Unknown in map(type, dims):
            dims[:] = map(resolve, dims)
        return dims

    def __len__(self) -> int:
        if self.dims is None:
            raise Pending
        return len(self.dims)

    @overload
    def __getitem__(self, index: int) -> Size: ...
    @overload
    def __getitem__(self, index: slice) -> list[Size]: ...
    def __getitem__(self, index: int | slice) -> Size | list[Size]:
        if self.dims is None:
            raise Pending
        found = self.dims[index]
        if type(found) is Unknown or (type(found) is list and Unknown in map(type, found)):
            return self.current()[index]
        return found

    def __iter__(self) -> Iterator[Size]:
        return iter(self.current())

    def __repr__(self) -> str:
        return "[...]" if self.dims is None else str(self.current())


Shape: TypeAlias = WholeShape | OpenShape
Sizes: TypeAlias = Shape | Sequence[Size]
View: TypeAlias = tuple[AnyFact, WholeShape | None]


def view_of(fact: AnyFact) -> View:
    """What all readers of a resolved fact share."""
    return fact, WholeShape(fact.shape) if type(fact) is Fact else None  # type: ignore[arg-type]  # no size is None


class Tensor:
    """One input or output. A sequence, optional or map has its fact in `container`."""

    __slots__ = ("_value", "container", "dtype", "host", "name", "shape", "span", "was_read")
    container: Container | None
    dtype: int
    shape: Shape
    span: Span | None

    def __init__(self, name: str, fact: AnyFact, host: GraphSolver | None = None, shape: Shape | None = None) -> None:
        """`shape` is the fact's, if the caller has it at hand."""
        self.name, self.host = name, host
        self.was_read = False  # from the file: layers that differ only in such weights have the same facts
        if type(fact) is Fact:
            self.container = None
            self.dtype, dims, self._value, self.span = fact
        else:
            self.container, self.dtype, dims, self._value, self.span = fact, 0, None, None, None  # type: ignore[assignment]
        if shape is None:
            shape = OpenShape(None if dims is None else [Unknown() if dim is None else dim for dim in dims])
        self.shape = shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Size:
        """The number of elements."""
        return prod(self.shape.current())

    @property
    def concrete_shape(self) -> list[int]:
        """Waits unless each size is a number, as those of a small tensor are."""
        numbers = [dim for dim in self.shape.current() if isinstance(dim, int)]
        if len(numbers) != len(self.shape):
            raise Pending
        return numbers

    @property
    def concrete_size(self) -> int:
        """Waits unless the number of elements is a number."""
        if not isinstance(count := self.size, int):
            raise Pending
        return count

    @property
    def has_value(self) -> bool:
        return self._value is not None

    @property
    def is_small(self) -> bool:
        """Whether its shape is concrete and small enough for its values to be carried."""
        if (dims := self.shape.dims) is None:
            return False
        count = 1
        for dim in dims:
            if type(dim) is Unknown:
                dim = resolve(dim)
            if not isinstance(dim, int) or not 0 <= dim <= MAX_VALUES:
                return False
            count *= dim
        return count <= MAX_VALUES

    @property
    def value(self) -> tuple[Element, ...] | None:
        """The elements in row-major order, if known; one that is not is None. Set it from any iterable or array."""
        if self._value is UNREAD:
            fact = self.host.current(self.name) if self.host else None
            self._value, self.was_read = fact.value if isinstance(fact, Fact) else None, True
        return self._value

    @value.setter
    def value(self, elements: Iterable[Element] | None) -> None:
        if elements is not None:
            elements = tuple(elements.ravel().tolist() if isinstance(elements, np.ndarray) else elements)
            if Unknown in map(type, elements):
                elements = tuple([None if type(element) is Unknown else element for element in elements])
        self._value = elements

    @property
    def array(self) -> Array:
        """The known value as a NumPy array of objects."""
        if self.value is None:
            raise Pending
        return np.fromiter(self.value, object, len(self.value)).reshape(self.concrete_shape)

    @property
    def fact(self) -> AnyFact:
        return self.snapshot(self.value)

    def snapshot(self, value: tuple[Element, ...] | None) -> AnyFact:
        if self.container is not None:
            return self.container
        if self.shape.dims is None:
            return Fact(self.dtype)
        dims = [None if type(dim) is Unknown else dim for dim in self.shape.current()]
        return Fact(self.dtype, tuple(dims), value, self.span)

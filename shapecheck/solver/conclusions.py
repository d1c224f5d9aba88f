"""An output's fact, from what its rule has stated."""

from __future__ import annotations

from collections.abc import Sequence

from shapecheck.graph import dtypes
from shapecheck.solver import computing, extents
from shapecheck.solver.api import Solver
from shapecheck.solver.mode import Assuming
from shapecheck.solver.tensors import Size, Tensor, Unknown
from shapecheck.symbolic import Dim, Expr, Kind, Term
from shapecheck.symbolic.expr import walk
from shapecheck.symbolic.floats import Floor
from shapecheck.typed.facts import MAX_RANK, AnyFact, Element, Fact, is_plain, map_terms
from shapecheck.typed.symbols import Cause

MAX_FORMULA = 200  # symbols and operations; a longer size becomes a new symbol
MAX_RUNTIME_VALUES = 8


def runtime_value_count(dtype: int, shape: Sequence[Dim | None] | None) -> int:
    """How many elements get a symbol each where only the run can tell them: those of a short list of indices."""
    count = 0 if dtype not in dtypes.INDICES or shape is None or len(shape) > 1 else shape[0] if shape else 1
    return count if isinstance(count, int) and count <= MAX_RUNTIME_VALUES else 0


def conclude(s: Solver, tensor: Tensor, final: bool) -> AnyFact:
    """`final` means that the rule has said all it can, so that what is still unknown gets a symbol."""
    if tensor.container is not None or tensor.shape.dims is None:
        return map_terms(tensor.snapshot(None), s.simplify)
    sizes = tensor.shape.current()
    if len(sizes) > MAX_RANK:
        raise s.rank_too_high(len(sizes))
    dims = tuple(map(s.scope.output_sizes.get, sizes))
    if None in dims:
        dims = tuple([_size(s, sizes[axis], axis, final) if x is None else x for axis, x in enumerate(dims)])
    value, span = tensor.value, tensor.span
    if value and not is_plain(value):
        value = tuple([x if type(x) is int else _simple(s, s.as_term(x)) for x in value])
    if span and (span := map_terms(span, lambda x: _simple(s, x))) and span.step is not None and tensor.is_small:
        first = span.low if span.step >= 0 else span.high
        value, span = value or tuple([first + span.step * position for position in range(tensor.concrete_size)]), None
    lacks_values = tensor.dtype in dtypes.INDICES and not span and (value is None or None in value)
    if final and lacks_values and (count := runtime_value_count(tensor.dtype, dims)):
        value = _runtime_values(s, tensor, value or (None,) * count)
    return tuple.__new__(Fact, (tensor.dtype, dims, value, span))


def _runtime_values(s: Solver, tensor: Tensor, known: tuple[Element, ...]) -> tuple[Element, ...]:
    """The elements if they can be computed; else a symbol for each, within the bounds that its node gives."""
    cause, s.is_pure = s.host.provenance.cause(tensor.name), False
    if s.host.provenance.is_affordable(cause) and not s.operation.graphs and computing.fold(s) and tensor.value:
        return tensor.value
    extent = extents.extent_of_output(s, tensor)
    symbols = s.scope.symbols
    if extent.is_point and isinstance(extent.low, (int, Expr)):
        is_plain_data = not any(map(symbols.is_extreme, getattr(extent.low, "symbols", ())))
        if is_plain_data:
            return (extent.low,) * len(known)
    low, high = (
        end
        if isinstance(end, int) or (isinstance(end, Expr) and not any(map(symbols.is_extreme, end.symbols)))
        else None
        for end in (extent.low, extent.high)
    )
    cause = Cause.SIZES if extent.is_lost else cause
    return tuple([s.symbol(tensor.name, cause, low, high, Kind.VALUE) if x is None else x for x in known])


def _size(s: Solver, stated: Size, axis: int, final: bool) -> Dim | None:
    dim, scope = stated, s.scope
    if type(dim) is not int and isinstance(dim := s.as_term(dim), Expr) and isinstance(dim := scope.settle(dim), Expr):
        # Without the assumption that floats are exact, each Resize would nest the roundings one deeper.
        is_unwieldy = Assuming.EXACT_FLOATS not in scope.mode.assuming and Floor in map(type, walk(dim))
        if dim.size > MAX_FORMULA or is_unwieldy:
            return _abbreviation(s, dim) if final else None
        return scope.output_sizes.setdefault(stated, dim)
    if type(dim) is Unknown:
        if final and dim.target is None:
            dim.target = s.unknown_size(f"{s.op_type.lower()}_size")
            if not s.operation.graphs and not any([tensor and tensor.container for tensor in s.inputs]):
                s.doubt("values that give its output a valid size")
        return None if type(dim.target) is Unknown else dim.target
    if not 0 <= dim < 2**63:
        s.fail("a size from 0 to 2**63 - 1 on axis {} of its output, not {}", axis, dim)
    return scope.output_sizes.setdefault(stated, int(dim))


def _abbreviation(s: Solver, size: Expr) -> Dim:
    """Equal formulas get the same symbol, so that what is equal stays so."""
    known = s.host.shared.abbreviations
    if size not in known:
        known[size] = s.symbol("size", s.scope.symbols.cause_of(size.symbols))
    return known[size]


def _simple(s: Solver, x: Element) -> Element:
    simple = s.scope.simplify(x)
    return None if isinstance(simple, Term) and simple.size > MAX_FORMULA else simple

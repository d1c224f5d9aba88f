"""An output's fact, from what its rule has stated."""

from __future__ import annotations

from typing import Any

from shapecheck.graph import dtypes
from shapecheck.solver.api import Solver
from shapecheck.solver.tensors import Tensor, Unknown
from shapecheck.symbolic import Expr, Kind, Term
from shapecheck.typed.facts import MAX_RANK, AnyFact, Fact, is_plain, map_terms

MAX_FORMULA = 200  # symbols and operations; a longer size becomes a new symbol
MAX_RUNTIME_VALUES = 8


def runtime_value_count(dtype: int, shape: Any) -> int:
    """How many elements get a symbol each where only the run can tell them: those of a short list of indices."""
    count = 0 if dtype not in dtypes.INDICES or shape is None or len(shape) > 1 else shape[0] if shape else 1
    return count if isinstance(count, int) and count <= MAX_RUNTIME_VALUES else 0


def conclude(s: Solver, tensor: Tensor, final: bool) -> AnyFact:
    """`final` means that every input is resolved, so that what is still unknown depends on the data."""
    if tensor.container is not None or tensor.shape.dims is None:
        return map_terms(tensor.snapshot(None), s.simplify)
    dims = tensor.shape.current()[:]
    if len(dims) > MAX_RANK:
        s.unknown_dims(len(dims))
    for axis, dim in enumerate(dims):
        if type(dim) is not int or not 0 <= dim < 2**63:
            dims[axis] = _size(s, dim, axis, final)
    value, span = tensor.value, tensor.span
    if value and not is_plain(value):
        value = tuple([_simple(s, element) if isinstance(element, Term) else element for element in value])
    if span and (span := map_terms(span, lambda x: _simple(s, x))) and span.step is not None and tensor.is_small:
        first = span.low if span.step >= 0 else span.high
        value, span = value or tuple([first + span.step * position for position in range(tensor.size)]), None
    if final and not span and (value is None or None in value) and (count := runtime_value_count(tensor.dtype, dims)):
        known = value or (None,) * count
        value = tuple([s.fresh(tensor.name, None, None, Kind.VALUE) if x is None else x for x in known])
    return tuple.__new__(Fact, (tensor.dtype, tuple(dims), value, span))


def _size(s: Solver, dim: Any, axis: int, final: bool) -> Any:
    if isinstance(dim, Expr):
        dim = s.knowledge.settle(dim)
        if isinstance(dim, Expr):
            return dim if dim.size <= MAX_FORMULA else s.fresh("size") if final else None
    if type(dim) is Unknown:
        if final and dim.target is None:
            dim.target = s.fresh(f"{s.op_type.lower()}_size")
        return dim.target
    if not 0 <= dim < 2**63:
        s.fail("a size from 0 to 2**63 - 1 on axis {} of its output, not {}", axis, dim)
    return int(dim)


def _simple(s: Solver, x: Term) -> Any:
    simple = s.knowledge.simplify(x)
    return None if isinstance(simple, Term) and simple.size > MAX_FORMULA else simple

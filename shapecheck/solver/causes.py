"""Whether it is the data that decides what a rule does not know, or the sizes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from shapecheck.solver.tensors import Tensor
from shapecheck.typed.facts import symbols_in
from shapecheck.typed.symbols import Cause

if TYPE_CHECKING:
    from shapecheck.solver.api import Solver


def of_elements(s: Solver, tensor: Tensor) -> Cause:
    if (value := tensor.value) is not None and None not in value:
        return s.scope.symbols.cause_of(symbols_in(value))
    s.is_pure = False
    return tensor.host.provenance.cause(tensor.name) if tensor.host else Cause.SIZES


def of_inputs(s: Solver) -> Cause:
    return max([of_elements(s, tensor) for tensor in (*s.inputs, *s.captures) if tensor], default=Cause.SIZES)


def of_what_is_lacking(s: Solver) -> Cause:
    """Among the elements that the rule has asked for. If we lost track of any of them, the data is not to blame."""
    if found := [of_elements(s, tensor) for tensor in s.asked if _is_lacking(s, tensor)]:
        return Cause.SIZES if Cause.SIZES in found else max(found)
    # Then it is a formula that we lack, for sizes that the data may decide.
    inputs = list(filter(None, s.inputs))
    of_shapes = s.scope.symbols.cause_of(symbols_in(tuple([tensor.snapshot(None) for tensor in inputs])))
    return max([of_shapes, *[s.host.provenance.cause_of_shapes(x.name) for x in inputs if x.container]])


def _is_lacking(s: Solver, tensor: Tensor) -> bool:
    value = tensor.value
    return value is None or None in value or not all([symbol.is_input for symbol in symbols_in(value)])

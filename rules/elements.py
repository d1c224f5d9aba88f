"""Conditions on a tensor's elements that are more than a range, and on its being a constant."""

from __future__ import annotations

from collections.abc import Callable

from shapecheck.solver import Size, Solver, Tensor, codes
from shapecheck.symbolic import eq


def require_data(
    s: Solver,
    what: str,
    test: Callable[..., object],
    *operands: Tensor | Size,
    code: str = codes.BAD_ARGUMENT,
) -> None:
    """`test` takes each tensor as an array and each size as a number. While one is not known, this is in doubt."""
    tensors = [x for x in operands if isinstance(x, Tensor)]
    if any([s.decide(eq(tensor.size, 0)) for tensor in tensors]):
        return
    known = [s.computed(x) if isinstance(x, Tensor) else x if isinstance(x, int) else None for x in operands]
    if any([x is None for x in known]):
        s.doubt(what, of=tensors)
    else:
        s.require(bool(test(*known)), what, code=code)


def require_share(s: Solver, tensor: Tensor | None, name: str, *, below_one: bool = False) -> None:
    """The tensor, if it is given, is one number from 0 to 1."""
    if tensor:
        s.scalar(tensor)
        what = f"{name} from 0 to {'less than ' * below_one}1"
        require_data(s, what, lambda x: x.item() >= 0 and (x.item() < 1 if below_one else x.item() <= 1), tensor)


def expect_scalar(s: Solver, tensor: Tensor) -> None:
    """ONNX Runtime takes a vector of one element for a scalar, unless it is a constant."""
    if tensor.shape.known and tensor.rank > 0 and not s.operation.domain and is_stored(s, tensor):
        s.runtime_refuses("the constant {}, which is no scalar", repr(tensor.name), on_load=True)


def is_stored(s: Solver, tensor: Tensor) -> bool:
    """Whether it is an initializer or a Constant node's output, whose elements onnx's own inference sees."""
    s.is_pure = False  # its fact does not say
    return tensor.host is not None and tensor.host.weight(tensor.name) is not None

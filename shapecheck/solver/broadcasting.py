"""NumPy-style broadcasting of symbolic shapes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from shapecheck.solver.tensors import Size, Unknown
from shapecheck.symbolic import Dim, any_of, eq, maximum, select
from shapecheck.typed import codes

if TYPE_CHECKING:
    from shapecheck.solver.api import Solver

CODE = codes.BROADCAST_MISMATCH


def multidirectional(s: Solver, shapes: list[list[Size]]) -> list[Size]:
    result = max(shapes, key=len, default=[])[:]
    for shape in shapes:
        for axis in range(-len(shape), 0):
            if shape[axis] is not result[axis]:
                result[axis] = _pair(s, result[axis], shape[axis])
    return result


def unidirectional(s: Solver, shape: list[Size], target: list[Size]) -> None:
    if len(shape) > len(target):
        s.fail("{} to broadcast to {}, which has a lower rank", shape, target, code=CODE)
    for size, goal in zip(reversed(shape), reversed(target)):
        if size != goal and size != 1:
            s.require(any_of([eq(size, goal), eq(size, 1)]), "{} to broadcast to {}", size, goal, code=CODE)


def _pair(s: Solver, a: Size, b: Size) -> Size:
    if a == b or b == 1:
        return a
    if a == 1:
        return b
    if type(a) is Unknown or type(b) is Unknown:
        s.require(Unknown(), "sizes that broadcast ({} and {})", a, b)
        return a if isinstance(a, int) else b if isinstance(b, int) else Unknown()
    parts = s.scope.broadcasts
    of_a, of_b = parts.get(a, frozenset([a])), parts.get(b, frozenset([b]))
    if of_a >= of_b or of_a <= of_b:
        return a if of_a >= of_b else b
    s.require(any_of([eq(a, b), eq(a, 1), eq(b, 1)]), "sizes that broadcast ({} and {})", a, b, code=CODE)
    result = _result(s, s.simplify(a), s.simplify(b))
    if not isinstance(result, int):
        parts[result] = parts.get(result, frozenset([result])) | of_a | of_b
    return result


def _result(s: Solver, a: Dim, b: Dim) -> Dim:
    if a == b or b == 1 or s.decide(eq(a, 1)) is False:
        return a
    if a == 1 or s.decide(eq(b, 1)) is False:
        return b
    if s.simplify(a >= 1) is True and s.simplify(b >= 1) is True:
        return s.simplify(maximum(a, b))
    return select(eq(a, 1), b, a)  # 0 against 1 gives 0

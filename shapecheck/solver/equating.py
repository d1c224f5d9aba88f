"""Making two sizes or shapes equal: a blank is filled, and anything else is a condition."""

from __future__ import annotations

from typing import TYPE_CHECKING

from shapecheck.solver.tensors import OpenShape, Size, Sizes, Unknown
from shapecheck.symbolic import eq
from shapecheck.typed import codes

if TYPE_CHECKING:
    from shapecheck.solver.api import Solver


def sizes(s: Solver, a: Size, b: Size, what: str, code: str) -> None:
    if a is b:
        return
    if type(b) is Unknown and (type(a) is not Unknown or (b.is_blank and not a.is_blank)):
        a, b = b, a
    if type(a) is Unknown:
        if not a.is_blank:
            s.doubt("equal " + what)
        a.target = b
    elif a != b:
        s.require(eq(a, b), "equal " + what + " ({} and {})", a, b, code=code)


def shapes(s: Solver, a: Sizes, b: Sizes, what: str, code: str) -> None:
    if type(b) is OpenShape and b.dims is None:
        a, b = b, a
    if type(a) is OpenShape and a.dims is None:
        if type(b) is not OpenShape or b.dims is not None:
            a.dims = [*b]
    elif len(a) != len(b):
        s.fail("shapes of one rank ({} and {})", a, b, code=codes.RANK_MISMATCH)
    else:
        for x, y in zip(a, b):
            if x is not y:
                s.equal(x, y, what, code)

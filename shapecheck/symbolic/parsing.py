"""Formulas and conditions from text. The text is parsed, never evaluated."""

from __future__ import annotations

import ast
import keyword
import operator
import re
import threading
import unicodedata
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache, partial, reduce
from typing import TypeVar

from shapecheck.symbolic import floats
from shapecheck.symbolic.arithmetic import select
from shapecheck.symbolic.conditions import Condition, Truth, all_of, any_of, eq, ne, negate
from shapecheck.symbolic.expr import CACHE_SIZE, Dim, Expr, FormulaTooLarge, Symbol, Term, terms_of

MAX_LENGTH = 4000
MAX_EXPONENT = 16
MAX_BITS = 128
MAX_SIZE = 4000
MAX_DEPTH = 150  # of terms inside one another, so that recursion over them fits the stack
FUNCTION_NAMES = frozenset({"min", "max", "floor", "ceil", "float32"})

_INTEGER: dict[type, Callable[[Dim, Dim], Dim]] = {ast.Add: operator.add, ast.Sub: operator.sub}
_INTEGER |= {ast.Mult: operator.mul, ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod}
_REAL = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_COMPARISONS: dict[type, Callable[[Dim, Dim], Truth]] = {ast.Eq: eq, ast.NotEq: ne, ast.Lt: operator.lt}
_COMPARISONS |= {ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}

_NEVER_VALID = re.compile(r"""["'\\\0]|\b[0-9][\w.]*?(?:if|else|or|and|in|is|not)""")  # Python would warn of these
_parsing = threading.Lock()  # CPython 3.11 keeps one recursion counter for all parses

_NOT_WORD = re.compile(r"\W+")

Resolve = Callable[[str], Symbol]
T = TypeVar("T")


class FormulaError(ValueError):
    """Text that is no formula."""


def identifier(label: str) -> str:
    """How a dim name is spelt inside a formula."""
    name = _NOT_WORD.sub("_", label)
    if not name.isascii():  # Python reads identifiers in this form
        name = "".join([c if f"_{c}".isidentifier() else "_" for c in unicodedata.normalize("NFKC", name)])
    if keyword.iskeyword(name) or name in FUNCTION_NAMES or name == "__debug__":
        return name + "_"
    return name if name.isidentifier() else "_" + name


def parse_formula(text: str, resolve: Resolve = Symbol) -> Dim:
    return _parse(text, resolve, _Parser.integer)


def parse_condition(text: str, resolve: Resolve = Symbol) -> Truth:
    return _parse(text, resolve, _Parser.truth)


def within_limits(value: T) -> T:
    """Stops what a user wrote before it grows costly."""
    if isinstance(value, Term) and value.size > MAX_DEPTH and (value.size > MAX_SIZE or _depth(value) > MAX_DEPTH):
        raise FormulaTooLarge
    if isinstance(value, (int, Expr)) and any(c.bit_length() > MAX_BITS for c in terms_of(value).values()):
        raise FormulaTooLarge
    return value


@lru_cache(CACHE_SIZE)
def _depth(x: Term) -> int:
    return 1 + max([_depth(arg) for arg in x.args if isinstance(arg, Term)], default=0)


def power(base: Dim, exponent: int) -> Dim:
    if exponent > (MAX_BITS if isinstance(base, int) else MAX_EXPONENT):
        raise FormulaTooLarge
    return base**exponent


def _parse(text: str, resolve: Resolve, expected: Callable[[_Parser, ast.expr], T]) -> T:
    try:
        if len(text) > MAX_LENGTH:
            raise FormulaTooLarge
        if _NEVER_VALID.search(text):
            raise SyntaxError
        with _parsing:
            tree = ast.parse(text.strip(), mode="eval")
        return expected(_Parser(resolve), tree.body)
    except FormulaError as error:
        reason = str(error)
    except (SyntaxError, UnicodeError):
        reason = "it is not a Python expression"
    except ZeroDivisionError:
        reason = "it divides by zero"
    except (FormulaTooLarge, RecursionError, MemoryError, OverflowError):
        reason = "it is too large"
    raise FormulaError(f"cannot read the formula {text[:80]!r}: {reason}")


class _Parser:
    def __init__(self, resolve: Resolve) -> None:
        self.resolve = resolve

    def integer(self, node: ast.expr) -> Dim:
        value = self.value(node)
        if isinstance(value, bool) or not isinstance(value, (int, Expr)):
            raise FormulaError(f"{ast.unparse(node)!r} is not an integer")
        return within_limits(value)

    def number(self, node: ast.expr) -> floats.Number:
        value = self.value(node)
        if isinstance(value, bool) or not isinstance(value, (int, Expr, Fraction, floats.Real)):
            raise FormulaError(f"{ast.unparse(node)!r} is not a number")
        return within_limits(value)

    def truth(self, node: ast.expr) -> Truth:
        value = self.value(node)
        if not isinstance(value, (bool, Condition)):
            raise FormulaError(f"{ast.unparse(node)!r} is not a condition")
        return within_limits(value)

    def value(self, node: ast.expr) -> floats.Number | Truth:
        match node:
            case ast.Constant(value=int(number)):
                return number
            case ast.Constant(value=float(number)):
                return Fraction(number)
            case ast.Name(id=name):
                return self.resolve(name)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return floats.opposite(self.number(operand))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return negate(self.truth(operand))
            case ast.BinOp(left=left, op=ast.Pow(), right=right):
                exponent = self.integer(right)
                if not isinstance(exponent, int) or exponent < 0:
                    raise FormulaError("an exponent must be a constant, 0 or more")
                return power(self.integer(left), exponent)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _INTEGER or type(op) in _REAL:
                read = self.number if type(op) in _REAL else self.integer
                a, b = read(left), read(right)
                if type(op) in _INTEGER and isinstance(a, (int, Expr)) and isinstance(b, (int, Expr)):
                    return _INTEGER[type(op)](a, b)
                return floats.real(_REAL[type(op)], a, b)
            case ast.Compare(left=left, ops=ops, comparators=rest) if all(type(op) in _COMPARISONS for op in ops):
                sides = [self.integer(side) for side in (left, *rest)]
                return all_of([_COMPARISONS[type(op)](a, b) for op, a, b in zip(ops, sides, sides[1:])])
            case ast.BoolOp(op=op, values=values):
                parts = [self.truth(value) for value in values]
                return all_of(parts) if isinstance(op, ast.And) else any_of(parts)
            case ast.IfExp(test=test, body=body, orelse=orelse):
                return select(self.truth(test), self.integer(body), self.integer(orelse))
            case ast.Call(func=ast.Name(id="min" | "max" as name), args=[_, _, *_] as args, keywords=[]):
                return reduce(partial(floats.real, name), map(self.number, args))
            case ast.Call(func=ast.Name(id="floor" | "ceil" as name), args=[arg], keywords=[]):
                return (floats.floor if name == "floor" else floats.ceil)(self.number(arg))
            case ast.Call(func=ast.Name(id="float32"), args=[arg], keywords=[]):
                return floats.real("float32", self.number(arg))
        raise FormulaError(f"{ast.unparse(node)[:80]!r} is not part of the formula language")

"""Seeded random formulas as text, and what that text means to Python and to z3.

`SHAPECHECK_ROUNDS=50 pytest tests/symbolic` runs fifty times as many cases.
"""

import ast
import itertools
import math
import operator
import os
import random
from fractions import Fraction

import numpy as np
import z3

from shapecheck.symbolic import Kind, Symbol, parse_condition, parse_formula

ROUNDS = int(os.environ.get("SHAPECHECK_ROUNDS", "1"))
KINDS = {"a": Kind.SIZE, "b": Kind.SIZE, "u": Kind.ANONYMOUS, "d": Kind.DATA, "v": Kind.VALUE}
SYMBOLS = {name: Symbol(name, kind, serial=serial) for serial, (name, kind) in enumerate(KINDS.items())}


def formula(text):
    return parse_formula(text, SYMBOLS.__getitem__)


def condition(text):
    return parse_condition(text, SYMBOLS.__getitem__)


class Writer(random.Random):
    """Writes formulas in a few of the symbols. Divisors may be 0 or negative."""

    def __init__(self, seed, symbols=None, floats=False):
        super().__init__(seed)
        self.names = self.sample(list(SYMBOLS), symbols or self.choice([1, 2, 2, 3]))
        self.floats = floats

    def formula(self, depth=2):
        if depth == 0 or self.random() < 0.2:
            return self.choice([*self.names * (6 // len(self.names)), str(self.choice([0, 1, 1, 2, 3, 4, 7, 12]))])
        x, y = self.formula(depth - 1), self.formula(self.randrange(depth))
        constant = self.choice([2, 2, 3, 4, 6, -2, -3])
        forms = [f"({x} + {y})", f"({x} - {y})", f"({x} * {y})", f"({x} + {constant})", f"({x} * {constant})"]
        forms += [f"({x} // {constant})", f"({x} % {constant})", f"min({x}, {y})", f"max({x}, {y})"]
        divisor = self.choice(["{}", "{}", "({} + 1)", "({} - 2)"]).format(self.choice(self.names))
        forms += [f"({x} // {divisor})", f"({x} % {divisor})", f"({x} if {self.comparison(depth - 1)} else {y})"]
        if self.floats:
            scale = self.choice(["0.5", "float32(0.7)", "float32(-1.1)", "3", f"float32({divisor})"])
            real = f"float32(float32({x}) {self.choice('*/+-')} {scale})"
            forms += [f"floor({real})", f"ceil({real})", f"floor({real} + 0.5)"]
        return self.choice(forms)

    def comparison(self, depth=2):
        relation = self.choice(["==", "==", "!=", "<=", "<", ">="])
        other = self.formula(self.randrange(depth + 1)) if self.random() < 0.7 else self.randrange(7)
        return f"{self.formula(depth)} {relation} {other}"

    def condition(self, depth=2):
        x, y, name = self.comparison(depth), self.comparison(1), self.choice(self.names)
        return self.choice([x, x, x, y, y, f"({x} or {y})", f"({x} and {y})", f"({name} == 0 or {x})"])

    def points(self):
        sizes = [[*range(40), 97, 1001, 4096], [*range(9), 12, 17, 48], [0, 1, 2, 3, 4, 6, 13]][len(self.names) - 1]
        axes = [sizes + [-size for size in sizes[1::2]] * (name == "v") for name in self.names]
        return [dict(zip(self.names, values)) for values in itertools.product(*axes)]


def writers(count, **options):
    return (Writer(seed, **options) for seed in range(count * ROUNDS))


def sizes(point):
    return {SYMBOLS[name]: value for name, value in point.items()}


_FUNCTIONS = {"floor": math.floor, "ceil": math.ceil, "float32": lambda x: Fraction(float(np.float32(float(x))))}


def in_python(text):
    """A function from a point to the value that Python gives the text, or None if it divides by zero."""
    code = compile(text, "<formula>", "eval")

    def at(point):
        try:
            return eval(code, _FUNCTIONS, point)
        except ZeroDivisionError:
            return None

    return at


_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Eq: operator.eq}
_OPERATORS |= {ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le, ast.GtE: operator.ge}


def in_z3(text):
    """(value, the condition that it divides by no zero). Shares no code with the parser under test."""
    return _translate(ast.parse(text, mode="eval").body)


def _translate(node):
    if isinstance(node, ast.Constant):
        return (z3.BoolVal if isinstance(node.value, bool) else z3.IntVal)(node.value), z3.BoolVal(True)
    if isinstance(node, ast.Name):
        return z3.Int(node.id), z3.BoolVal(True)
    children = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
    values, defined = zip(*[_translate(child) for child in children if isinstance(child, ast.expr)])
    match node:
        case ast.UnaryOp():
            return -values[0], defined[0]
        case ast.BinOp(op=ast.FloorDiv() | ast.Mod() as op):
            x, y = values
            quotient = z3.If(y > 0, x / y, -x / -y)  # z3 keeps remainders positive; Python rounds down
            return (quotient if isinstance(op, ast.FloorDiv) else x - y * quotient), z3.And(*defined, y != 0)
        case ast.BinOp(op=op):
            return _OPERATORS[type(op)](*values), z3.And(defined)
        case ast.Compare(ops=ops):
            links = [_OPERATORS[type(op)](x, y) for op, x, y in zip(ops, values, values[1:])]
            return z3.And(links), z3.And(defined)
        case ast.BoolOp(op=op):
            is_or = isinstance(op, ast.Or)
            decided = [z3.And(ok, value == is_or) for value, ok in zip(values, defined)]
            return (z3.Or if is_or else z3.And)(values), z3.Or(z3.And(defined), *decided)
        case ast.IfExp():
            return z3.If(*values), z3.And(defined[0], z3.If(values[0], *defined[1:]))
        case ast.Call(func=ast.Name(id=name)):
            best = values[0]
            for value in values[1:]:
                best = z3.If(value > best if name == "max" else value < best, value, best)
            return best, z3.And(defined)


def holds_in_z3(text):
    return z3.And(in_z3(text))


def possible(*claims):
    """z3's answer: a model, False, or None if it gave up. Its limit counts steps, so the answer is repeatable."""
    solver = z3.SimpleSolver()
    solver.set(rlimit=60_000)
    solver.add(*claims, *[z3.Int(name) >= 0 for name, kind in KINDS.items() if kind is not Kind.VALUE])
    answer = solver.check()
    return str(solver.model()) if answer == z3.sat else False if answer == z3.unsat else None

"""The sympy functions that formulas need beyond sympy's own: exact under `subs`, and in every printer's code."""

from __future__ import annotations

import sympy
from sympy.printing.codeprinter import CodePrinter
from sympy.printing.latex import LatexPrinter
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.str import StrPrinter

from shapecheck.symbolic.floats import round_to_float32


def _operands(division: sympy.Function, printer: StrPrinter) -> list[str]:
    return [printer.parenthesize(arg, PRECEDENCE["Mul"]) for arg in division.args]


def _python_division(division: sympy.Function, operator: str, printer: CodePrinter) -> str:
    """sympy reorders alternatives, so the one that guards a divisor may come too late to stop an exception."""
    a, b = _operands(division, printer)
    guard = "" if division.args[1].is_Number else f" if {b} else {printer._print(sympy.nan)}"
    return f"({a} {operator} {b}{guard})"


def _numpy_call(function: str, call: sympy.Function, printer: CodePrinter) -> str:
    return f"{printer._module_format(f'numpy.{function}')}({', '.join(map(printer._print, call.args))})"


def _raised(text: str, exp: str | None) -> str:
    return text if exp is None else f"{text}^{{{exp}}}"


class FloorDiv(sympy.Function):  # type: ignore[misc]
    """Python's `a // b`. `floor(a / b)` would be spread into fractions, which generated code then rounds."""

    is_integer = True
    is_number = False  # on numbers it stays only where it divides by zero, and sympy must not try to evaluate that

    @classmethod
    def eval(cls, a: sympy.Expr, b: sympy.Expr) -> sympy.Expr | None:
        """Division by zero is left as it is, since it may be in an alternative that does not count."""
        return sympy.floor(a / b) if a.is_Number and b.is_Number and not b.is_zero else None

    def _eval_is_nonnegative(self) -> bool | None:
        return all(arg.is_nonnegative for arg in self.args) or None

    def _eval_rewrite_as_floor(self, a: sympy.Expr, b: sympy.Expr, **_: object) -> sympy.Expr:
        return sympy.floor(a / b)

    def _sympystr(self, printer: StrPrinter) -> str:
        return "({}//{})".format(*_operands(self, printer))

    def _latex(self, printer: LatexPrinter, exp: str | None = None) -> str:
        a, b = map(printer._print, self.args)
        return _raised(rf"\left\lfloor{{\frac{{{a}}}{{{b}}}}}\right\rfloor", exp)

    def _pythoncode(self, printer: CodePrinter) -> str:
        return _python_division(self, "//", printer)

    def _numpycode(self, printer: CodePrinter) -> str:
        return _numpy_call("floor_divide", self, printer)

    def _ccode(self, printer: CodePrinter) -> str:
        """C's own division rounds toward zero."""
        return "floor((double){} / {})".format(*_operands(self, printer))

    _lambdacode = _mpmathcode = _pythoncode
    _cxxcode = _ccode


class Mod(sympy.Mod):  # type: ignore[misc]
    """Python's `a % b` where sympy's own Mod would go wrong.

    In C that one is `fmod`, which differs for negative numbers, or `%`, which the double that `floor` gives cannot
    take. It also raises where an alternative that does not count divides by zero, and rewrites its operands.
    """

    is_number = False

    @classmethod
    def eval(cls, a: sympy.Expr, b: sympy.Expr) -> sympy.Expr | None:
        return a % b if a.is_Number and b.is_Number and not b.is_zero else None

    def _pythoncode(self, printer: CodePrinter) -> str:
        return _python_division(self, "%", printer)

    def _numpycode(self, printer: CodePrinter) -> str:
        return _numpy_call("mod", self, printer)

    def _ccode(self, printer: CodePrinter) -> str:
        a, b = self.args
        return f"({printer._print(a - b * FloorDiv(a, b))})"

    _lambdacode = _mpmathcode = _pythoncode
    _cxxcode = _ccode


class Float32(sympy.Function):  # type: ignore[misc]
    """The nearest float32, as an exact number."""

    is_real = True

    @classmethod
    def eval(cls, x: sympy.Expr) -> sympy.Expr | None:
        if not (x.is_Rational or x.is_Float):
            return None
        return sympy.sympify(round_to_float32(float(x)))

    def _sympystr(self, printer: StrPrinter) -> str:
        return f"float32({printer._print(self.args[0])})"

    def _latex(self, printer: LatexPrinter, exp: str | None = None) -> str:
        return _raised(rf"\operatorname{{float32}}\left({printer._print(self.args[0])}\right)", exp)

    def _pythoncode(self, printer: CodePrinter) -> str:
        return f"float({_numpy_call('float32', self, printer)})"

    def _numpycode(self, printer: CodePrinter) -> str:
        return f"{printer._module_format('numpy.float64')}({_numpy_call('float32', self, printer)})"

    def _ccode(self, printer: CodePrinter) -> str:
        (x,) = self.args  # sizes that the caller declares as integers must not be divided as integers
        in_doubles = x.xreplace({symbol: _Double(symbol) for symbol in x.free_symbols})
        return f"((double)(float)({printer._print(in_doubles)}))"

    _lambdacode = _mpmathcode = _pythoncode
    _cxxcode = _ccode


class _Double(sympy.Function):  # type: ignore[misc]
    def _ccode(self, printer: CodePrinter) -> str:
        return f"((double){printer._print(self.args[0])})"

    _cxxcode = _ccode

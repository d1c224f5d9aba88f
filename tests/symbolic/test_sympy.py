"""What users get from sympy is fit to compute with, and what they write in it is read right."""

import ctypes
import pickle
import shutil
import subprocess

import numpy as np
import pytest
import sympy
from oracles import SYMBOLS, condition, formula, in_python, sizes, writers

from shapecheck import symbolic
from shapecheck.symbolic import Evaluator, FormulaError, Term, as_term
from shapecheck.symbolic.sympy_bridge import from_sympy, to_sympy

a, b, v = sympy.symbols("a b v")


def read(x):
    return from_sympy(x, SYMBOLS.__getitem__)


@pytest.fixture(scope="module")
def cases():
    """Formulas and conditions of every kind: each with its symbols, in sympy, and with its values at some points."""
    found = []
    for writer in writers(45, floats=True):
        for x in (formula(writer.formula()), condition(writer.condition())):
            values = [
                (point, Evaluator(sizes(point))(x)) for point in writer.points()[:1] + writer.sample(writer.points(), 5)
            ]
            if isinstance(x, Term):
                found.append((x, writer.names, to_sympy(x), [item for item in values if item[1] is not None]))
    return found


def test_subs_by_name(cases):
    for x, _, expression, values in cases:
        assert all(
            type(symbol) is sympy.Symbol and symbol == sympy.Symbol(symbol.name) for symbol in expression.free_symbols
        )
        for point, value in values:
            assert expression.subs(point) == value, (x, point)


@pytest.mark.parametrize("module", ["math", "numpy"])
def test_lambdify(cases, module):
    for x, names, expression, values in cases:
        function = sympy.lambdify(names, expression, module)
        with np.errstate(all="ignore"):
            assert [function(*point.values()) for point, _ in values] == [value for _, value in values], x
            if module == "numpy" and values:
                columns = np.array([list(point.values()) for point, _ in values]).T
                assert np.all(function(*columns) == np.array([value for _, value in values])), x


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize("c_type", ["long long", "double"])
def test_ccode(cases, c_type, tmp_path):
    source = ["#include <math.h>", "#include <stdbool.h>"]
    for index, (_, names, expression, _) in enumerate(cases):
        sized = " ".join(f"{c_type} {name} = at[{position}];" for position, name in enumerate(names))
        source.append(f"double f{index}(double *at) {{ {sized} return {sympy.ccode(expression)}; }}")
    (tmp_path / "formulas.c").write_text("\n".join(source))
    subprocess.run(["cc", "-shared", "-fPIC", "formulas.c", "-o", "formulas.so", "-lm"], cwd=tmp_path, check=True)
    library = ctypes.CDLL(str(tmp_path / "formulas.so"))
    for index, (x, _, _, values) in enumerate(cases):
        function = library[f"f{index}"]
        function.restype = ctypes.c_double
        for point, value in values:
            assert function((ctypes.c_double * 3)(*point.values())) == value, (x, point)


def test_round_trips(cases):
    for x, names, expression, values in cases:
        unpickled = pickle.loads(pickle.dumps(expression))
        parsed = sympy.sympify(str(expression), {name: sympy.Symbol(name) for name in names})
        for again in map(read, (expression, unpickled, parsed)):
            assert [Evaluator(sizes(point))(again) for point, _ in values] == [value for _, value in values], x


def test_latex(cases):
    assert not any("FloorDiv" in sympy.latex(expression) for _, _, expression, _ in cases)
    assert sympy.latex(to_sympy(formula("(a // b) ** 2"))) == r"\left\lfloor{\frac{a}{b}}\right\rfloor^{2}"
    assert sympy.latex(to_sympy(formula("v % 3"))) == r"v \bmod 3"
    assert (
        sympy.latex(to_sympy(formula("floor(float32(a))")))
        == r"\left\lfloor{\operatorname{float32}\left(a\right)}\right\rfloor"
    )


def test_a_remainder_is_mod():
    assert to_sympy(condition("a % 16 == 0")) == sympy.Eq(sympy.Mod(a, 16), 0)
    assert to_sympy(condition("a % 16 <= 3")) == (sympy.Mod(a, 16) <= 3)
    assert to_sympy(formula("2 * (a % b) + 1")) == 2 * sympy.Mod(a, b) + 1
    assert isinstance(to_sympy(formula("v % 3")), sympy.Mod)


@pytest.mark.parametrize(
    "text", ["2 - 2 * (a % 2)", "-(a % 3)", "b - a % 3", "floor(float32(-1.5 * (a % 3)))", "-(a // 3)"]
)
def test_a_negative_multiple_keeps_its_brackets_in_code(text):
    function = sympy.lambdify([a, b], to_sympy(formula(text)), "math")
    assert [function(size, 1) for size in range(6)] == [in_python(text)({"a": size, "b": 1}) for size in range(6)]


def test_a_guarded_division_by_zero_does_not_count():
    in_floats = "b == 0 or floor(float32(0 - float32(a // b) / float32(0.7))) != -3"
    for text in (in_floats, "b == 0 or a // b > 1", "b == 0 or a % b == 0", "(a % b if b > 0 else 1) == 1"):
        expression = to_sympy(condition(text))
        assert expression.subs({"a": 6, "b": 0}) is sympy.true
        assert sympy.lambdify([a, b], expression, "math")(6, 0)


def test_solve():
    assert sympy.solve(sympy.Eq(to_sympy(formula("4 * a + 8")), 40), a) == [8]
    assert sympy.solve(to_sympy(condition("a * (b // 2) == 12")).subs(b, 7), a) == [4]
    assert sympy.solve(sympy.Eq(to_sympy(formula("a + b % 4")), 9), a) == [9 - sympy.Mod(b, 4)]


@pytest.mark.parametrize(
    ("written", "text"),
    [
        (sympy.floor(a / 2), "a // 2"),
        (a // b, "a // b"),
        (sympy.floor((a - 3) / 2) + 1, "(a - 1) // 2"),
        (sympy.ceiling(a / 3), "(a + 2) // 3"),
        (sympy.floor(1.5 * a), "3 * a // 2"),
        (sympy.floor(a / b**2), "a // (b * b)"),
        (a / 2, "a // 2"),
        (a * (a + 1) / 2, "a * (a + 1) // 2"),
        (sympy.Mod(2 * a, 6), "2 * a % 6"),
        (sympy.Abs(v), "max(v, -v)"),
        (sympy.floor(sympy.Min(a / 2, 3)), "min(a, 6) // 2"),
        (sympy.Piecewise((a, a > b), (7, b > 9), (0, True)), "a if a > b else 7 if b > 9 else 0"),
        (sympy.sign(v), "(0 if v >= 0 else -1) if v <= 0 else 1"),
    ],
    ids=str,
)
def test_sizes_as_people_write_them(written, text):
    assert read(written) == formula(text)


@pytest.mark.parametrize(
    "written",
    [
        a / 2 < b / 3,
        v / (b + 1) >= sympy.Rational(1, 2),
        sympy.Eq(a / 2, b),
        sympy.Ne(a / (b + 1), 2),
        sympy.Implies(a > 2, b <= a),
        sympy.Xor(a > 2, b > 2, v < 0),
        sympy.ITE(a > 2, b > 2, v < 0),
        sympy.Equivalent(a > 2, b > 2, v < 0),
        sympy.Nand(a > 2, sympy.Eq(sympy.Mod(v, 3), 1)),
    ],
    ids=str,
)
def test_conditions_as_people_write_them(written):
    for point in [{"a": x, "b": y, "v": z} for x in (0, 3, 4) for y in (1, 2, 7) for z in (-2, 1, 4)]:
        assert Evaluator(sizes(point))(read(written)) is bool(written.subs(point))


@pytest.mark.parametrize(
    "written",
    [
        sympy.sqrt(a),
        2**a,
        a**1000,
        sympy.Rational(1, 2),
        sympy.floor(0.7 * a),
        sympy.log(a),
        sympy.oo,
        sympy.nan,
        sympy.Piecewise((1, a > 3)),
        sympy.And(a, b > 2),
        sympy.Matrix([a]),
        sympy.Interval(0, 3),
        sympy.Function("Mod")(a),
    ],
    ids=str,
)
def test_what_is_no_formula_is_refused(written):
    with pytest.raises(FormulaError):
        read(written)


def test_formulas_mix_with_sympy():
    n, m = SYMBOLS["a"], SYMBOLS["b"]
    half = sympy.floor(n / 2)
    for mixed, expected in [
        (half + m, n // 2 + m),
        (m - half, m - n // 2),
        (m * half, m * (n // 2)),
        (m // half, m // (n // 2)),
        (m % half, m % (n // 2)),
        (sympy.ceiling(12 / n), -(-12 // n)),
        (sympy.floor(n / m), n // m),
        (sympy.Max(n, 3), symbolic.maximum(n, 3)),
        (m >= half, m >= n // 2),
        (sympy.And(n >= 2, b < 9), condition("a >= 2 and b < 9")),
        (symbolic.minimum(half, m, 5), symbolic.minimum(n // 2, m, 5)),
        (symbolic.select(n > 3, half, m), symbolic.select(n > 3, n // 2, m)),
        (symbolic.select(a > 3, 1, m), symbolic.select(n > 3, 1, m)),
        (symbolic.ceil_divide(half, 3), (n + 4) // 6),
        (symbolic.ne(half, m), symbolic.ne(n // 2, m)),
        (symbolic.implies(a > 3, m > 1), condition("a <= 3 or b > 1")),
    ]:
        assert as_term(mixed, SYMBOLS.__getitem__) == expected


def test_as_term_leaves_everything_else_alone():
    assert all(as_term(x) is x for x in (3, True, None, SYMBOLS["a"], SYMBOLS["a"] > 2))
    assert [as_term(sympy.Integer(3)), as_term(sympy.true)] == [3, True]

"""Equations that need sympy, and formulas that it factors."""

import subprocess
import sys

import pytest
import sympy
import z3
from oracles import SYMBOLS, condition, formula, holds_in_z3, in_python, possible, sizes, writers

from shapecheck.symbolic import Constraints, Evaluator, FormulaError, parse_condition, parse_formula, to_text
from shapecheck.symbolic.equations import solve, solve_equations
from shapecheck.symbolic.factoring import readable
from shapecheck.symbolic.sympy_bridge import from_sympy, to_sympy


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("h * w == 196 and h == w", "h == 14; w == 14"),
        ("h + w == 30 and h * w == 200 and h > w", "h == 20; w == 10"),
        ("(h // 2) * (w // 2) == 49 and h == w", "h <= 15; h >= 14; w <= 15; w >= 14"),
        ("a * b == 7 and a >= 2", "a == 7; b == 1"),
        ("3 * a + 5 * b == 16", "a == 2; b == 2"),
        ("(h + 1) * (w + 1) == 50 and h >= w >= 2", "h == 9; w == 4"),
        ("h * h - w * w == 15 and w >= 2", "h == 8; w == 7"),
        ("h * w == 12 and w * d == 20 and h * d == 15", "d == 5; h == 3; w == 4"),
        ("h * h + w * w == 1000000 and h * w == 480000 and h < w", "h == 600; w == 800"),
        ("min(h, 8) * w == 24 and w <= 3", "h >= 8; w == 3"),
        ("h * w == 196", "h <= 196; h >= 1; w <= 196; w >= 1"),
        ("h * h + w * w == 3", "False"),
        ("h * w == 1000003 and h > 1 and w > 1", "False"),
        ("h * w == a * b", ""),
        ("h * w == 2**100 + 1", ""),
    ],
)
def test_solutions(text, expected):
    assert "; ".join(sorted(map(to_text, solve_equations([parse_condition(text)])))) == expected


def test_a_few_solutions_are_listed():
    known = Constraints(solve_equations([condition("a * b == 7")]))
    assert known.entails(condition("a + b == 8"))


def test_what_is_known_is_used_and_neither_changed_nor_repeated():
    known = Constraints([condition("a * b == 35"), condition("u == 3")])
    assert solve_equations([condition("1 < a < b")], known) == [condition("a == 5"), condition("b == 7")]
    assert known.decide(condition("a == 5")) is None


def random_system(writer):
    """Polynomials in symbols and quotients, mostly set equal to their values at one point."""
    point = writer.choice(writer.points())

    def equation():
        atoms = [
            writer.choice(["{}", "{}", "{}", "({} // 2)", "({} + 1)", "min({}, 5)"]).format(n) for n in writer.names
        ]
        terms = [
            [str(writer.choice([1, 1, 1, -1, 2, -3])), *writer.choices(atoms, k=writer.randint(1, 2))]
            for _ in range(writer.randint(1, 3))
        ]
        text = " + ".join(map(" * ".join, terms))
        return f"{text} == {in_python(text)(point) + (writer.random() < 0.15)}"

    return [equation() for _ in range(writer.randint(1, 2))] + [writer.condition(1) for _ in range(writer.randrange(2))]


def test_no_solution_is_lost():
    informative = 0
    for writer in writers(70):
        texts = random_system(writer)
        found = solve_equations(map(condition, texts))
        informative += bool(found)
        tests = list(map(in_python, texts))
        for point in writer.points():
            if all(test(point) for test in tests):
                assert all(map(Evaluator(sizes(point)), found)), (texts, point)
        lost = z3.Not(z3.And([holds_in_z3(to_text(part)) for part in found]))
        assert not possible(*map(holds_in_z3, texts), lost), texts
    assert informative > 40


def test_sympy_conditions_are_solved_over_the_integers():
    h, w = sympy.symbols("h w")
    assert solve(sympy.Eq(sympy.ceiling(h / 32), 7)) == (h >= 193) & (h <= 224)
    assert solve(sympy.Eq(h * w, 196), sympy.Eq(h, w)) == sympy.Eq(h, 14) & sympy.Eq(w, 14)
    assert solve(sympy.Eq(h * w, 7)) == (sympy.Eq(h, 1) & sympy.Eq(w, 7)) | (sympy.Eq(h, 7) & sympy.Eq(w, 1))
    assert solve(sympy.Eq(sympy.Min(h, 5), 9)) is sympy.false
    with pytest.raises(FormulaError, match="takes conditions"):
        solve(h - 7)


def test_a_solved_condition_holds_at_the_same_sizes():
    for writer in writers(30, symbols=2):
        if "v" not in writer.names:  # sympy's symbols are all read as sizes
            text = " and ".join(random_system(writer))
            solved, expected = from_sympy(solve(to_sympy(condition(text))), SYMBOLS.__getitem__), in_python(text)
            assert all(expected(point) in (None, Evaluator(sizes(point))(solved)) for point in writer.points()), text


def test_sympy_is_imported_only_if_there_is_work_for_it():
    script = """
import sys
from shapecheck.symbolic import as_term, equations, factoring, parse_condition, parse_formula
assert equations.solve_equations([parse_condition("h * w == 196 and h == w and a * b == c * d and a < b")])
assert factoring.readable(as_term(parse_formula("a * b + a"))) == "a * (b + 1)"
product = "(3 * seq * seq + past + 1) * (5 * batch + 7)"
assert len(factoring.readable(as_term(parse_formula(product)))) == len(product)
assert factoring.readable(as_term(parse_formula("6 * batch * (phonemes * phonemes + 6924 * phonemes + 6152)")))
assert "sympy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    "text",
    [
        "(2 * height + 3 * width + 1) * (5 * batch + 7 * seq + 2)",
        "(3 * height * height + 2) * (width * width + 5 * height + 1)",
        "4 * seq * (512 * batch * (past + seq + 72) + 1)",
        "8 * (3 * (height // 4) + 2) * (3 * (width // 4) + 2) + 64 * seq",
    ],
)
def test_long_formulas_are_factored(text):
    x = parse_formula(text)
    assert parse_formula(readable(x)) is x
    assert len(readable(x)) <= len(text) < len(to_text(x))


def test_factored_text_means_the_same():
    for writer in writers(40, symbols=3):
        a, b, c, d = (writer.formula() for _ in range(4))
        text = f"({a} + 2 * {b}) * (3 * {c} - {d} + 1) + {writer.choice(['0', '5', a])}"
        short, expected = readable(formula(text)), in_python(text)
        assert len(short) <= len(to_text(formula(text)))
        for point in writer.sample(writer.points(), 20):
            assert expected(point) in (None, Evaluator(sizes(point))(formula(short))), (text, short)

"""Formulas at given sizes."""

import pytest

from shapecheck.symbolic import Evaluator, Symbol, parse_formula, substitute
from shapecheck.symbolic import parse_condition as condition
from shapecheck.symbolic import parse_formula as formula
from shapecheck.symbolic.one_symbol import solutions
from shapecheck.symbolic.search import find_sizes

k, m, n = map(Symbol, "kmn")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("n == 0 or m // n > 1", True),
        ("n != 0 and m // n > 1", False),
        ("n == 1 or m // n > 1", None),
        ("n == 0 and m % n == 0", None),
        ("m == 6 and (n == 0 or m % n == 0)", True),
        ("(m // n if n > 0 else 7) * m == 42", True),
    ],
)
def test_a_division_by_zero_counts_only_where_it_decides(text, value):
    assert Evaluator({m: 6, n: 0})(condition(text)) is value
    if value is None:
        with pytest.raises(ZeroDivisionError):
            substitute(condition(text), {m: 6, n: 0})
    else:
        assert substitute(condition(text), {m: 6, n: 0}) is value


def test_substituting_some_sizes_keeps_what_is_still_open():
    assert substitute(condition("k == n or m // n > 1"), {n: 0}) is condition("k == 0")
    assert substitute(condition("k != n and m // n > 1"), {n: 0}) is False
    assert substitute(formula("m // n if k > n else k"), {n: 0}) is k


def test_an_unbound_symbol_gives_none_until_it_is_bound():
    sizes = {m: 6}
    evaluate = Evaluator(sizes)
    assert [evaluate(m * n), evaluate(condition("m == 6 or n == 2")), evaluate(5)] == [None, True, 5]
    sizes[n] = 2
    assert evaluate(m * n) == 12


def test_a_float32_that_overflows_has_no_value():
    size = formula("floor(float32(float32(m) * 1e30))")
    assert Evaluator({m: 2**40})(size) is Evaluator({m: 10**400})(size) is None


def test_sizes_are_found_where_only_the_guard_holds():
    assert find_sizes([condition("n == 0 or m // n > 9"), condition("m <= 5")]) == {m: 2, n: 0}
    assert find_sizes([condition("(m // n if k > n else 1) == 1"), condition("n == 0"), condition("k >= 1")]) is None


def test_a_chain_of_float_scalings_is_solved_for_its_size():
    text = "n"
    for _ in range(12):
        text = f"floor(float32({text} * float32(0.9)))"
    size = parse_formula(text)
    (n,) = size.symbols
    least = next(value for value in range(1000) if substitute(size, {n: value}) >= 3)
    assert solutions(size >= 3).low == least
    assert [Evaluator({n: value})(size) for value in range(200)] == [substitute(size, {n: v}) for v in range(200)]

"""Every rewrite, held against Python's own integers."""

import copy
import itertools
import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
import sympy
from hypothesis import assume, example, given
from hypothesis import strategies as st

from shapecheck.symbolic import Constraints, FormulaError, Symbol, floats, substitute, to_text
from shapecheck.symbolic import parse_condition as condition
from shapecheck.symbolic import parse_formula as formula
from shapecheck.symbolic.one_symbol import solutions
from shapecheck.symbolic.redundancy import reduce_conditions
from shapecheck.symbolic.remainders import Unsolvable
from shapecheck.symbolic.sympy_bridge import from_sympy, to_sympy

POINTS = [dict(zip("ab", point)) for point in itertools.product([0, 1, 2, 3, 4, 6, 7, 12, 17], repeat=2)]
COMPARE = st.sampled_from(["==", "!=", "<=", "<", ">="])


def formulas(names="ab"):
    def extend(inner):
        return st.one_of(
            st.builds("({} {} {})".format, inner, st.sampled_from("++--*"), inner),
            st.builds("({} {} {})".format, inner, st.sampled_from(["//", "%", "*"]), st.sampled_from([2, 3, 4, 6, -2])),
            st.builds("({} {} (1 + {}))".format, inner, st.sampled_from(["//", "%"]), st.sampled_from(names)),
            st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner),
            st.builds("({} if {} {} {} else {})".format, inner, inner, COMPARE, inner, inner),
        )

    return st.recursive(st.sampled_from(names * 4 + "012357"), extend, max_leaves=6)


def conditions(names="ab"):
    comparison = st.builds("{} {} {}".format, formulas(names), COMPARE, formulas(names))
    return comparison | st.builds("({} {} {})".format, comparison, st.sampled_from(["and", "or"]), comparison)


def at(x, point):
    return substitute(x, {Symbol(name): value for name, value in point.items()})


def python(text, point):
    return eval(text, dict(point))


@given(formulas().map(lambda t: (t, formula(t))) | conditions().map(lambda t: (t, condition(t))))
def test_normal_form_and_its_text_equal_the_source(case):
    text, parsed = case
    for point in POINTS:
        assert at(parsed, point) == python(text, point) == python(to_text(parsed), point)


@given(st.lists(conditions(), max_size=3), formulas(), conditions())
def test_environment_is_sound(known, text, question):
    points = [point for point in POINTS if all(python(fact, point) for fact in known)]
    environment = Constraints()
    if not all(environment.learn(condition(fact)) for fact in known):
        assert not points
        return
    simple = environment.simplify(formula(text))
    low, high = environment.bounds(formula(text))
    answer, entailed = environment.decide(condition(question)), environment.entails(condition(question))
    for point in points:
        assert low <= python(text, point) == at(simple, point) == at(environment.compact(simple), point) <= high
        assert answer in (None, python(question, point))
        assert python(question, point) or not entailed


@given(conditions("a"))
def test_conditions_in_one_symbol_are_solved_exactly(text):
    try:
        found = solutions(condition(text))
    except Unsolvable:
        assume(False)
    described = found.conditions(Symbol("a"))
    for a in [*range(80), 1001, 4096]:
        assert (a in found) == python(text, {"a": a}) == all(at(part, {"a": a}) for part in described)


@given(st.lists(conditions(), max_size=4))
def test_reduction_keeps_the_meaning(texts):
    assume(any(all(python(text, point) for text in texts) for point in POINTS))
    reduced = reduce_conditions([(c, None) for c in map(condition, texts) if c is not True])
    for point in POINTS:
        assert all(at(c, point) for c, _ in reduced) == all(python(text, point) for text in texts)


@example("max(min(a, b), min(b, 0))")
@given(formulas())
def test_sympy_expressions_agree(text):
    expression = sympy.sympify(to_sympy(formula(text)))
    for point in POINTS[::13]:
        assert expression.subs(point) == python(text, point)


@given(st.sampled_from([0.7, 0.5, 1.5, 3.0, 7.0, 0.1, 1 / 3]), st.sampled_from("*/"), st.integers(0, 4000))
def test_float32_sizes_round_as_float32_does(scale, operation, size):
    scale, unchecked = np.float32(scale), lambda _: None
    result = floats.float32(floats.real(operation, Symbol("a"), Fraction(float(scale))), unchecked)
    expected = np.float32(size) * scale if operation == "*" else np.float32(size) / scale
    for ours, theirs in [(floats.floor, math.floor), (floats.ceil, math.ceil)]:
        rounded = ours(result, unchecked)
        assert at(rounded, {"a": size}) == at(formula(to_text(rounded)), {"a": size}) == theirs(expected)


def test_strided_convolutions_collapse():
    size = Symbol("height")
    for _ in range(5):
        size = (size + 2 - 3) // 2 + 1
    assert to_text(size) == "(height + 31) // 32"
    assert from_sympy(to_sympy(size)) is size


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("h + (7 - h % 7) % 7", "7 * ((h + 6) // 7)"),
        ("(s - 400) // 320 + 1", "(s - 80) // 320"),
        ("(a + 1) * (b + 2) * c // (b + 2)", "c * (a + 1)"),
        ("h - 16 * (h // 16)", "h % 16"),
    ],
)
def test_formulas_read_well(text, printed):
    assert to_text(formula(text)) == printed


def test_reduction_writes_what_a_person_would():
    texts = [f"h // {2**n} == 2 * (h // {2 ** (n + 1)})" for n in range(4)] + ["min(s, 512) == s or s == 1", "s < 900"]
    reduced = reduce_conditions([(condition(text), index) for index, text in enumerate(texts)])
    assert [(to_text(c), source) for c, source in reduced] == [("h % 16 == 0", 3), ("s <= 512", 4)]


def test_a_divisor_that_is_always_zero_bounds_nothing():
    assert Constraints([condition("b <= 0")]).prover.bounds(formula("a // b")) == (-math.inf, math.inf)


def test_an_undecided_condition_is_no_bool():
    assert Constraints().decide(Symbol("a") >= 3) is None
    with pytest.raises(TypeError, match="cannot tell"):
        bool(Symbol("a") >= 3)


@pytest.mark.parametrize("text", ["9**9**9**9", "__import__('os')", "a.b", "1 // 0", "", "a <", "a / 2", "(" * 3000])
def test_text_that_is_no_formula_is_refused(text):
    with pytest.raises(FormulaError):
        formula(text)


@example(formula("floor(float32(float32(a) * 0.7)) + ceil(a / 3 + 0.25)"))
@given(formulas().map(formula) | conditions().map(condition))
def test_a_pickle_or_copy_is_the_live_term(x):
    for again in (pickle.loads(pickle.dumps(x)), copy.copy(x), copy.deepcopy(x)):
        assert again is x or (isinstance(x, int) and again == x)


def test_constraints_pickle_with_what_they_know():
    known = Constraints([condition("a + b <= 9"), condition("a % 4 == 0")])
    assert known.decide(condition("a * b >= 3")) is None
    assert pickle.loads(pickle.dumps(known)).decide(condition("a + b <= 10 and a % 2 == 0")) is True

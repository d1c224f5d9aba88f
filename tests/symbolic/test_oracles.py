"""The normal form and the prover, held against Python at many points, and against z3 and sympy at all of them."""

import math
from contextlib import suppress
from fractions import Fraction

import numpy as np
import pytest
import sympy
import z3
from oracles import SYMBOLS, condition, formula, holds_in_z3, in_python, in_z3, possible, sizes, writers

from shapecheck.symbolic import Constraints, Evaluator, Symbol, constraints, eq, floats, substitute, to_text
from shapecheck.symbolic.arithmetic import exact_quotient
from shapecheck.symbolic.conditions import nonnegative
from shapecheck.symbolic.one_symbol import solutions
from shapecheck.symbolic.redundancy import reduce_conditions
from shapecheck.symbolic.remainders import Unsolvable
from shapecheck.symbolic.sample_points import WISHES, SamplePoint
from shapecheck.symbolic.search import find_sizes
from shapecheck.symbolic.shortening import joined_halves
from shapecheck.symbolic.sympy_bridge import to_sympy


def where_all_hold(facts, points):
    tests = list(map(in_python, facts))
    return [point for point in points if all(test(point) for test in tests)]


def assert_z3_agrees(claims):
    """Each claim is a description and what must be impossible."""
    answers = [(possible(*parts), description) for description, *parts in claims]
    assert [item for item in answers if item[0]] == []
    assert sum(answer is False for answer, _ in answers) > 0.8 * len(answers)


def differs(text, ours):
    (expected, is_defined), (found, is_still_defined) = in_z3(text), in_z3(to_text(ours))
    return z3.And(is_defined, z3.Not(z3.And(is_still_defined, found == expected)))


def test_the_normal_form_is_what_python_computes():
    for writer in writers(150, floats=True):
        for text, parse in [(writer.formula(3), formula), (writer.condition(), condition)]:
            ours, expected = parse(text), in_python(text)
            printed = parse(to_text(ours))
            for point in writer.sample(writer.points(), 25):
                if (value := expected(point)) is not None:
                    evaluate = Evaluator(sizes(point))
                    assert evaluate(ours) == evaluate(printed) == substitute(ours, sizes(point)) == value, (text, point)


def test_z3_proves_the_normal_form():
    texts = [(writer.formula(), writer.condition()) for writer in writers(60)]
    claims = [(x, differs(x, formula(x))) for x, _ in texts] + [(c, differs(c, condition(c))) for _, c in texts]
    assert_z3_agrees(claims)


def test_polynomials_expand_and_divide_as_in_sympy():
    for writer in writers(40, symbols=3):
        x, y, z = (
            " + ".join(f"{writer.randint(-4, 4)} * {writer.choice(['1', *writer.names])}" for _ in "123") for _ in "xyz"
        )
        top, bottom = f"({x}) * ({y}) * ({z})", writer.choice([x, f"({y}) * ({z})", f"{x} + 1"])
        assert to_sympy(formula(top)) == sympy.expand(top)
        if formula(bottom) != 0:
            quotient, remainder = sympy.div(top, bottom, *sympy.symbols(writer.names), domain="QQ")
            is_exact = remainder == 0 and all(c.is_Integer for c in quotient.as_coefficients_dict().values())
            ours = exact_quotient(formula(top), formula(bottom))
            assert (ours is not None and to_sympy(ours) == quotient.expand()) if is_exact else ours is None


@pytest.mark.parametrize("max_facts", [constraints.MAX_FACTS, 1])
def test_what_constraints_conclude_is_true_at_every_point(max_facts, monkeypatch):
    monkeypatch.setattr(constraints, "MAX_FACTS", max_facts)
    for writer in writers(250, floats=True):
        facts = [writer.condition(writer.choice([1, 1, 2])) for _ in range(writer.randrange(5))]
        text, question = writer.formula(), writer.condition()
        points = where_all_hold(facts, writer.points())
        known = Constraints()
        if not all([known.learn(condition(fact)) for fact in facts]):  # going on after a contradiction does no harm
            assert not points, facts
        simple, (low, high) = known.simplify(formula(text)), known.bounds(formula(text))
        simple_question, compact = known.simplify(condition(question)), known.compact(simple)
        entailed, refuted = known.entails(condition(question)), known.refutes(condition(question))
        value_at, answer_at = in_python(text), in_python(question)
        for point in points:
            evaluate = Evaluator(sizes(point))
            if (value := value_at(point)) is not None:
                assert low <= value == evaluate(simple) == evaluate(compact) <= high, (facts, text, point)
            if (answer := answer_at(point)) is not None:
                assert evaluate(simple_question) is answer, (facts, question, point)
                assert not (refuted if answer else entailed), (facts, question, point)


def test_forks_and_earlier_questions_change_no_answer():
    """Conclusions outlive a new fact and are shared between forks, so each could reach where it does not hold."""
    for writer in writers(120):
        texts, questions = [writer.formula() for _ in range(2)], [writer.condition(1) for _ in range(2)]
        family = [(Constraints(), writer.points())]
        for _ in range(6):
            (parent, points), fact = writer.choice(family), writer.condition(1)
            if (child := parent.fork()).learn(condition(fact)):
                family.append((child, where_all_hold([fact], points)))
            for known, points in (family[-1], writer.choice(family)):
                for text, parse in [*[(x, formula) for x in texts], *[(x, condition) for x in questions]]:
                    simple, expected = known.simplify(parse(text)), in_python(text)
                    for point in writer.sample(points, min(len(points), 6)):
                        assert expected(point) in (None, Evaluator(sizes(point))(simple)), (text, point)


def test_positive_sizes_and_equal_formulas_are_so_at_every_point():
    for writer in writers(150):
        facts = [writer.condition(1) for _ in range(writer.randrange(3))]
        positive = writer.sample(writer.names, writer.randint(1, len(writer.names)))
        points = where_all_hold([*facts, *[f"{name} >= 1" for name in positive]], writer.points())
        known = Constraints(map(condition, facts)).with_positive([SYMBOLS[name] for name in positive])
        assert known or not points, (facts, positive)
        x, y, pick = writer.formula(1), writer.formula(1), writer.choice(["min", "max"])
        nested = f"{pick}({x} + {pick}({y}, {writer.formula(1)}), {writer.choice([x, y, '3'])})"
        is_equal = known and known.are_equal(formula(nested), formula(x))
        simple = known and known.simplify(formula(nested))
        for point in writer.sample(points, min(len(points), 30)):
            if (value := in_python(nested)(point)) is not None:
                assert Evaluator(sizes(point))(simple) == value, (facts, nested, point)
                assert not is_equal or in_python(x)(point) == value, (facts, nested, point)


def test_a_bound_on_a_chain_of_quotients_has_the_normal_form():
    for writer in writers(200, symbols=2):
        x, number = formula(writer.formula(1)), writer.randint(-9, 9)
        for _ in range(writer.randrange(3)):
            x = (writer.choice([1, 1, 3, -2]) * x + writer.randint(-3, 3)) // writer.choice([1, 2, 3, 8])
        x *= writer.choice([1, 4, -1, -3])
        assert (x >= number) is nonnegative(x - number), (x, number)
        assert (x < number) is nonnegative(number - 1 - x), (x, number)


def test_joined_halves_are_what_the_parts_were():
    joined = 0
    for writer in writers(150, symbols=2):
        whole, shift = f"({writer.formula(1)})", writer.randrange(3)
        parts = [whole, f"(({whole} + {shift}) // 2)", f"(({whole} + {shift + 1}) // 2)"]
        factor = writer.choice(["1", "2", writer.names[0]])
        text = f"{factor} * ({writer.choice([' - '.join(parts[:2]), ' + '.join(parts[1:])])})"
        simple = Constraints().simplify(formula(text))
        joined += not isinstance(formula(text), int) and joined_halves(formula(text)) is not formula(text)
        for point in writer.sample(writer.points(), 25):
            assert in_python(text)(point) in (None, Evaluator(sizes(point))(simple)), (text, point)
    assert joined > 50


def test_halving_again_and_again_keeps_a_formula_short():
    size, known = SYMBOLS["a"], Constraints()
    for _ in range(20):
        size = known.simplify(size - (size + 1) // 2)
    assert size is SYMBOLS["a"] // 2**20


def test_sizes_are_found_for_very_many_symbols():
    chain = [Symbol(f"s{index}", serial=index) for index in range(1100)]
    assert find_sizes([chain[-1] > chain[-2]], dict.fromkeys(chain, 2)) == dict.fromkeys(chain, 2) | {chain[-1]: 3}


def test_a_sliding_window_keeps_one_minimum():
    assert Constraints().simplify(formula("min(a + min(a + b, 512), 512)")) is formula("min(2 * a + b, 512)")


def test_a_sample_point_shows_nothing_that_the_facts_exclude():
    for writer in writers(200, symbols=3):
        known, least = Constraints(), None
        for _ in range(4):
            x, y = writer.sample(writer.names, 2)
            fact = writer.choice([f"{x} + {writer.randrange(9)} <= {y}", f"{x} * {y} >= 7", writer.comparison(1)])
            if not known.learn(condition(fact)):
                break
            least = (least or SamplePoint(writer.choice(WISHES))).within(known.prover.domains, known.prover.limits)
            ranges = {symbol: (domain.low, domain.high) for symbol, domain in known.prover.domains.items()}
            for part, (low, high) in [*known.prover.limits.items(), *ranges.items()]:
                assert not least.shows_less(part, low), (known.facts, part)
                assert not least.shows_less(high, part), (known.facts, part)


def test_z3_proves_what_constraints_conclude():
    claims = []
    for writer in writers(70):
        facts = [writer.condition(writer.choice([1, 1, 2])) for _ in range(writer.randint(1, 3))]
        text, question = writer.formula(), writer.condition()
        given, known = z3.And([holds_in_z3(fact) for fact in facts]), Constraints()
        if not all(known.learn(condition(fact)) for fact in facts):
            claims.append((facts, given))
            continue
        (value, is_defined), (answer, is_answered) = in_z3(text), in_z3(question)
        low, high = known.bounds(formula(text))
        outside = z3.Or(low > -math.inf and value < low, high < math.inf and value > high)
        claims.append(
            ((facts, text), given, z3.Or(z3.And(is_defined, outside), differs(text, known.simplify(formula(text)))))
        )
        claims.append(((facts, question), given, differs(question, known.simplify(condition(question)))))
        for is_claimed, excluded in [(known.entails, z3.Not(answer)), (known.refutes, answer)]:
            if is_claimed(condition(question)):
                claims.append(((facts, question), given, is_answered, excluded))
    assert_z3_agrees(claims)


def test_the_solutions_of_a_condition_are_exact():
    claims = []
    for writer in writers(120, symbols=1):
        text, (name,) = writer.condition(), writer.names
        with suppress(Unsolvable):
            found, expected = solutions(condition(text)), in_python(text)
            for point in writer.points():
                assert expected(point) in (None, point[name] in found), (text, point)
            described = " and ".join(f"({to_text(part)})" for part in found.conditions(SYMBOLS[name])) or "True"
            claims.append((text, differs(text, condition(described))))
    assert_z3_agrees(claims)


def test_reduced_conditions_hold_at_the_same_points():
    for writer in writers(250, floats=True):
        given = [writer.condition(1) for _ in range(writer.randrange(3))]
        texts = [
            text for _ in range(writer.randint(1, 4)) if not isinstance(condition(text := writer.condition()), bool)
        ]
        reduced = reduce_conditions([(condition(text), text) for text in texts], map(condition, given))
        tests = list(map(in_python, texts))
        for point in where_all_hold(given, writer.points()):
            if None not in (expected := [test(point) for test in tests]):
                evaluate = Evaluator(sizes(point))
                assert all(evaluate(part) for part, _ in reduced) == all(expected), (given, texts, point)


def test_z3_proves_that_reduced_conditions_mean_the_same():
    claims = []
    for writer in writers(50):
        texts = [text for _ in range(3) if not isinstance(condition(text := writer.condition(1)), bool)]
        reduced = reduce_conditions([(condition(text), text) for text in texts])
        before, after = (
            z3.And([holds_in_z3(text) for text in texts]),
            z3.And([holds_in_z3(to_text(c)) for c, _ in reduced]),
        )
        claims.append((texts, *[in_z3(text)[1] for text in texts], before != after))
    assert_z3_agrees(claims)


def test_a_guard_of_a_divisor_is_kept():
    guarded = condition("a == 0 or b % a >= 0")
    assert reduce_conditions([(guarded, None)]) == [(guarded, None)]


def test_periods_too_long_to_combine_are_left_apart():
    reduced = reduce_conditions(
        [(condition("a % 131 != 1"), 0), (condition("a >= 900"), 1)], [condition("a % 127 != 1 or a > 500")]
    )
    assert {(to_text(part), source) for part, source in reduced} == {("a % 131 != 1", 0), ("a >= 900", 1)}


@pytest.mark.parametrize(
    ("facts", "text", "bounds"),
    [
        (["a * a >= 2**126"], "a", (2**63, math.inf)),
        (["a <= 2**120"], "a**16 * b + u", (0, math.inf)),
        (["a >= 2**100"], "floor(float32(a * a)) - b", (-math.inf, math.inf)),
        (["a // 2 == b // 3", "a == 8"], "b", (12, 14)),
        (["a // 2 == b // 3", "b == 9"], "a", (6, 7)),
    ],
)
def test_bounds_at_the_edges(facts, text, bounds):
    assert Constraints(map(condition, facts)).bounds(formula(text)) == bounds


def test_a_float64_quotient_has_bounds_and_a_text():
    third = floats.float64_quotient(floats.real("/", SYMBOLS["a"], 3))
    assert Constraints([condition("20 <= a <= 40")]).bounds(third) == (6, 14)
    assert to_text(third) == "float64(a / 3)"


def test_a_float32_rounding_is_left_out_only_where_it_changes_nothing():
    for writer in writers(150):
        assumed, ours, exact = (
            [],
            SYMBOLS["v"],
            [writer.choice([1, -1]) * writer.getrandbits(writer.randint(1, 25)) for _ in range(20)],
        )
        ours, expected = floats.float32(ours, assumed.append), np.float32(exact)
        for _ in range(writer.randint(1, 3)):
            sign, scale = (
                writer.choice("+-*//"),
                np.float32(writer.choice([0.5, 2, 3, 7, 0.7, -4, 4096, 2.0**-100, 2.0**60])),
            )
            ours = floats.float32(floats.real(sign, ours, Fraction(float(scale))), assumed.append)
            with np.errstate(all="ignore"):
                expected = eval(f"x {sign} scale", {"x": expected, "scale": scale})
        below, above = floats.floor(ours, assumed.append), floats.ceil(ours, assumed.append)
        for size, value in zip(exact, expected):
            evaluate = Evaluator(sizes({"v": size}))
            if all(abs(evaluate(x)) < floats.FLOAT32_EXACT for x in assumed) and np.isfinite(value):
                assert (evaluate(below), evaluate(above)) == (math.floor(value), math.ceil(value)), (ours, size)


def test_a_quotient_that_underflows_is_zero():
    tiny = floats.float32(floats.real("/", SYMBOLS["a"], 2**160), assume_exact := lambda _: None)
    assert Evaluator(sizes({"a": 146}))(floats.ceil(tiny, assume_exact)) == 0


def test_forgetting_a_fact_keeps_the_limits_of_the_others(monkeypatch):
    monkeypatch.setattr(constraints, "MAX_FACTS", 2)
    known = Constraints(map(condition, ["a - b >= 2", "a - b <= 9", "u * v >= 4"]))
    assert known.bounds(formula("a - b")) == (-math.inf, 9)


def test_a_long_chain_of_equalities_fits_the_stack():
    chain = [Symbol(f"s{index}", serial=index) for index in range(400)]
    known = Constraints([eq(chain[index], chain[index - 1] + 1) for index in range(399, 0, -1)])
    assert known.simplify(chain[-1]) is chain[0] + 399


def test_sizes_that_are_found_meet_the_conditions():
    found = 0
    for writer in writers(60, floats=True):
        texts = [writer.condition() for _ in range(2)]
        wishes = {SYMBOLS[name]: 2 for name in writer.names}
        if point := find_sizes(map(condition, texts), wishes, budget=100):
            found += 1
            assert False not in [in_python(text)({s.name: size for s, size in point.items()}) for text in texts], texts
    assert found >= 20

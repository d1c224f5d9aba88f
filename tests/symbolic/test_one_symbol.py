"""Sets of integers and the solutions of conditions in one symbol, held against their members one by one."""

import math
import operator
import random

import pytest
from oracles import ROUNDS, SYMBOLS, condition, formula, in_python

from shapecheck.symbolic import Constraints, Evaluator, to_text
from shapecheck.symbolic.integer_sets import IntegerSet
from shapecheck.symbolic.one_symbol import solutions
from shapecheck.symbolic.remainders import Remainders, Unsolvable

SPAN = range(-130, 130)


def draws(count):
    return (random.Random(seed) for seed in range(count * ROUNDS))


def random_remainders(draw):
    period, share = draw.choice([1, 2, 3, 4, 6, 8, 12]), draw.random()
    members = {r for r in range(period) if draw.random() < share}
    repeats = draw.randint(1, 3)
    runs = [(r, r + 1) for r in range(period * repeats) if r % period in members]
    return Remainders.of(period * repeats, runs), {x for x in SPAN if x % period in members}


def test_periodic_sets_combine_as_their_members_do():
    for draw in draws(150):
        (a, of_a), (b, of_b) = random_remainders(draw), random_remainders(draw)
        for operation in operator.and_, operator.or_, operator.sub:
            found, expected = operation(a, b), operation(of_a, of_b)
            assert {x for x in SPAN if found.has(x)} == expected
            assert found.period == next(p for p in range(1, 99) if all(found.has(x) == found.has(x + p) for x in SPAN))
            assert len(set(found.edges)) == len(found.edges)


def test_a_stretched_set_has_a_block_for_each_member():
    for draw in draws(100):
        (members, listed), low, high = random_remainders(draw), draw.randint(-20, 5), draw.randint(-5, 20)
        length, start = draw.randint(1, 5), draw.randint(-9, 9)
        stretched = IntegerSet.between(low, high, members).stretched(length, start)
        expected = {length * x + start + k for x in listed if low <= x <= high for k in range(length)}
        assert {x for x in SPAN if x in stretched} == expected


def random_staircase(draw, unit):
    """Quotients of a size, most of them by multiples of the unit, as the levels of a network have them."""
    offset, terms = draw.choice([0, 0, 1, unit - 1]), []
    for _ in range(draw.randint(1, 3)):
        divisor, shift = unit * draw.choice([1, 2, 3, 8, 40]), offset + unit * draw.randrange(3)
        quotient = f"((v + {shift + (draw.random() < 0.1)}) // {divisor})"
        quotient = draw.choice([quotient, quotient, f"({quotient} % {draw.choice([2, 5, 32])})"])
        terms.append(f"{draw.choice([1, 1, -1, 2, -3, -8])} * {quotient}")
    terms += [draw.choice(["v", "-v", "3 * v // 2"])] * (draw.random() < 0.15)
    return f"{' + '.join(terms)} {draw.choice(['>=', '==', '<', '!='])} {draw.randint(-3, 6)}"


def test_quotients_are_solved_exactly_however_long_their_period():
    solved = 0
    for draw in draws(200):
        text = random_staircase(draw, unit := draw.choice([1, 2, 7, 2**20]))
        try:
            found = solutions(condition(text))
        except Unsolvable:
            continue
        solved += 1
        points = [unit * draw.randint(-reach, reach) + draw.randint(-2, 2) for reach in (12, 500) for _ in range(60)]
        points += [x + step for point in points[::6] for x in found.around(point) if x for step in (-1, 0, 1)]
        assert [x in found for x in points] == list(map(in_python(text), [{"v": x} for x in points])), text
    assert solved > 170 * ROUNDS


def test_the_bounds_of_quotients_hold_at_every_size():
    for draw in draws(200):
        text = random_staircase(draw, draw.choice([1, 2, 3])).rsplit(" ", 2)[0]
        first = draw.randint(-30, 30)
        known = Constraints([condition(draw.choice([f"v >= {first}", f"{first} <= v < {first + 150}"]))])
        (low, high), value_at = known.bounds(formula(text)), in_python(text)
        assert all(low <= value_at({"v": x}) <= high for x in range(first, first + 150)), text


@pytest.mark.parametrize(("text", "bounds"), [("a % 8", (0, 7)), ("(a // 4 - a // 8 + 3) // 4", (0, math.inf))])
def test_a_size_that_occurs_twice_has_bounds(text, bounds):
    assert Constraints().bounds(formula(text)) == bounds


def random_chain(draw):
    text = "v"
    for _ in range(draw.randint(1, 5)):
        scale = f"float32({draw.choice([0.9, 0.37, 1.1, 2.7])})"
        text = draw.choice(
            [
                f"floor(float32(float32({text}) {draw.choice('*/+')} {scale}))",
                f"floor(float32({text} * {scale}) + 0.5)",
                f"(({text} + {draw.randint(-5, 5)}) // {draw.randint(1, 3)})",
                f"({draw.randint(1, 3)} * {text} - {draw.randrange(4)})",
            ]
        )
    return text


def test_a_chain_of_scalings_is_undone_exactly():
    for draw in draws(80):
        chain, goal = random_chain(draw), draw.choice([-7, 0, 1, 3, 20, 2**25])
        text = f"{chain} {draw.choice(['>=', '<=', '=='])} {goal}"
        found = solutions(condition(text))
        points = [*range(-20, 40, 3), *[x + k for x in (found.low, found.high) if type(x) is int for k in (-1, 0, 1)]]
        assert [x in found for x in points] == list(map(in_python(text), [{"v": x} for x in points])), text


def test_the_bounds_of_a_chain_are_its_values_at_the_ends():
    for draw in draws(80):
        chain, ends = random_chain(draw), sorted(draw.sample(range(-50, 2 ** draw.choice([6, 30])), 2))
        known = Constraints([condition(f"{ends[0]} <= v <= {ends[1]}")])
        expected = tuple(Evaluator({SYMBOLS["v"]: end})(formula(chain)) for end in ends)
        assert known.bounds(formula(chain)) == expected, (chain, ends)


@pytest.mark.parametrize("rounding", ["", " + {} - 1"])
def test_the_skips_of_a_deep_network_come_to_one_remainder(rounding):
    def level(depth):
        return f"((a{rounding.format(2**depth)}) // {2**depth})"

    known = Constraints([condition(f"{level(i)} == {2 ** (40 - i)} * {level(40)}") for i in reversed(range(40))])
    assert list(map(to_text, known.prover.domain(SYMBOLS["a"]).conditions(SYMBOLS["a"])))[1:] == [f"a % {2**40} == 0"]


def test_a_set_of_too_many_runs_is_refused():
    with pytest.raises(Unsolvable):
        solutions(condition("a % 2 == 0 and a % 100003 >= 5"))

"""Searches and proofs stop after a number of steps, and then claim nothing."""

import itertools

from oracles import SYMBOLS, condition

from shapecheck.symbolic import Constraints, Kind, Symbol, any_of, boxes, constraints, eq, maximum, redundancy
from shapecheck.symbolic.quantifiers import GREATEST, Eliminator


def test_a_range_is_given_up_after_a_few_fruitless_searches(monkeypatch):
    """No square is twice another, but neither a search nor the prover can tell."""
    searches, find_sizes = [], boxes.find_sizes

    def counted(conditions, near):
        searches.append(conditions)
        return find_sizes(conditions, near, budget=30)

    monkeypatch.setattr(boxes, "find_sizes", counted)
    needs = [condition("b * b == 2 * u * u"), condition("u >= a")]
    assert boxes.unmeetable_point(needs, {SYMBOLS["a"]: (1, 1000)}, []) is False
    assert len(searches) == boxes.MAX_FRUITLESS


def test_a_refutation_that_runs_out_of_steps_refutes_nothing(monkeypatch):
    known = Constraints([condition("a == b + 1 or a == b + 2")])
    assert known.refutes(condition("a == b + 3 or a == b"))
    monkeypatch.setattr(constraints, "REFUTATION_STEPS", 0)
    assert not known.refutes(condition("a == b + 3 or a == b"))


def test_pruning_stops_and_keeps_what_it_has_not_tested():
    sizes = [Symbol(f"n{index}", serial=index) for index in range(20)]
    pairs = zip(itertools.accumulate(sizes, maximum), sizes[1:])
    needs = [(any_of([eq(a, b), eq(a, 1), eq(b, 1)]), None) for a, b in pairs]
    known = Constraints()
    assert redundancy._prune(needs, known) == needs
    assert (
        redundancy.PRUNING_STEPS <= known.prover.meter.steps < redundancy.PRUNING_STEPS + constraints.REFUTATION_STEPS
    )


def test_data_is_taken_out_of_a_bound_only_through_so_many_symbols():
    size = Symbol("n")
    counts = [Symbol(f"kept{index}", Kind.DATA, serial=index + 1) for index in range(2000)]
    ends = {count: (0, before + 1) for before, count in zip([size, *counts], counts)}
    eliminator = Eliminator(ends.__contains__, ends, Constraints())
    assert eliminator.bound(counts[99], GREATEST) == size + 100
    assert eliminator.bound(counts[-1], GREATEST) is None

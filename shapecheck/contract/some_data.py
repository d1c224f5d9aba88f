"""Whether some data runs at given sizes. Each proviso may be met by itself, and yet no data meet them all."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import accumulate, product
from math import prod
from operator import mul

import attrs
import numpy as np

from shapecheck.contract.budgets import affordable_solves
from shapecheck.contract.generality import for_all_data
from shapecheck.contract.refusals import all_text, sizes_text
from shapecheck.graph import dtypes
from shapecheck.graph.weights import Array
from shapecheck.solver.limits import is_within_reach
from shapecheck.solver.mode import FOR_ALL_DATA, Mode
from shapecheck.solver.solving import solve
from shapecheck.symbolic import Condition, Constraints, Evaluator, Truth, all_of, any_of, in_order, symbols_of
from shapecheck.symbolic.boxes import Point, at
from shapecheck.symbolic.conditions import Or
from shapecheck.symbolic.search import find_sizes
from shapecheck.typed import codes
from shapecheck.typed.conditions import Proviso, Requirement
from shapecheck.typed.diagnostics import Diagnostic
from shapecheck.typed.facts import Fact, symbols_in
from shapecheck.typed.model import TypedModel
from shapecheck.typed.symbols import Cause

MAX_BITS = 9  # elements of bool inputs whose every combination is tried
MAX_POINTS = 4096  # combinations of the numbers that the data decides
_EXAMPLE_SIZE, _EXAMPLE_TRIES = 64, 200
_MAX_CASE = 100  # symbols and operations; an example for a longer one takes longer than a trial
_SHOWN = 4  # conditions in a refusal


def with_data_refusal(typed: TypedModel) -> TypedModel:
    """With an error if no data runs at the sizes that the model was solved at."""
    found = DataSearch(typed).refusal({})
    if found and (general := for_all_data(typed)) is not typed:
        found = DataSearch(general).refusal({})
    return typed.with_more([found]) if found else typed


class DataSearch:
    """It refuses only with a proof: by all formulas together, or by trying each value of the bool inputs.

    Conditions on what has a later cause than `up_to` are left to the run.
    """

    def __init__(self, typed: TypedModel, mode: Mode = FOR_ALL_DATA, up_to: Cause = Cause.INPUTS) -> None:
        self.typed, self._mode, self._origins = typed, attrs.evolve(mode, explains_errors=False), typed.symbols.origins
        self.solves = 0
        listed, facts = typed.conditions, typed.graph.facts
        needs: list[tuple[Truth, Requirement | Proviso]] = [(r.formula, r) for r in listed.required if not r.on_inputs]
        needs += [(p.enough, p) for p in listed.provisos if p.is_exact]
        self._needs = {c: source for c, source in needs if isinstance(c, Condition) and self._cause(c) <= up_to}
        self._bools = {
            name: fact
            for name in typed.inputs
            if isinstance(fact := facts[name], Fact) and fact.dtype == dtypes.BOOL and name not in typed.values
        }

    def refusal(self, sizes: Point) -> Diagnostic | None:
        """`sizes` are of the inputs; those that it lacks may be anything."""
        if Evaluator(sizes)(self.is_easy):
            return None
        return self.by_formulas(sizes) or self._by_trial(sizes)

    def _cause(self, condition: Truth) -> Cause:
        return max([self._origins[symbol].cause for symbol in symbols_of(condition)], default=Cause.SIZES)

    def _with_bounds(self, needs: Iterable[Condition]) -> list[Condition]:
        """And what is known of the numbers in them."""
        found = dict.fromkeys(needs)
        known: list[Truth] = [low <= high for low, high in self.typed.symbols.extremes.values()]
        known += [all_of([x >= 0, x <= 1]) for fact in self._bools.values() for x in symbols_in(fact.value)]
        named = {x for condition in found for x in condition.symbols if not x.is_input}
        for bound in (*reversed(self.typed.conditions.definitions), *known):  # each names only earlier symbols
            if isinstance(bound, Condition) and not named.isdisjoint(bound.symbols):
                found[bound] = None
                named.update([x for x in bound.symbols if not x.is_input])
        return list(found)

    # One example mostly serves at all sizes

    @cached_property
    def _goal(self) -> list[Truth]:
        """Data that meets this runs, as far as any search here could tell."""
        return [*self._with_bounds(self._needs), *self._worth_no_trial]

    @cached_property
    def _worth_no_trial(self) -> list[Truth]:
        listed = self.typed.conditions
        doubted = [p.enough for p in listed.provisos if p.cause is Cause.INPUTS]
        doubted += [c for c in listed.assumed if self._cause(c) is Cause.INPUTS]
        doubted += [unchecked.enough for unchecked in listed.unchecked]
        return list(map(self._on_inputs_alone, doubted)) if self._bools else []

    def _on_inputs_alone(self, condition: Truth) -> Truth:
        """Its short cases that name no computed number, which may never take a value that its bounds allow."""
        cases = condition.args if isinstance(condition, Or) else [condition]
        short = [case for case in cases if isinstance(case, bool) or case.size <= _MAX_CASE]
        return any_of([case for case in short if not any([self._origins[x].place for x in symbols_of(case)])])

    @cached_property
    def _example(self) -> Point:
        goal = [condition for condition in self._goal if isinstance(condition, Condition)]
        near = {x: _EXAMPLE_SIZE if x.is_input else 0 for x in symbols_in(tuple(goal))}
        found = near if all(map(Evaluator(near), goal)) else find_sizes(goal, near, budget=_EXAMPLE_TRIES + len(near))
        return {symbol: value for symbol, value in (found or near).items() if not symbol.is_input}

    @cached_property
    def is_easy(self) -> Truth:
        """A condition on the sizes under which there is no refusal."""
        return all_of([at(condition, self._example) for condition in self._goal])

    @property
    def is_left_to_the_run(self) -> Truth:
        """A condition on the sizes and the inputs' elements under which a run may meet what only it decides."""
        computed = {symbol: value for symbol, value in self._example.items() if self._origins[symbol].place}
        needs = self._with_bounds([c for c in self._needs if self._cause(c) is Cause.RUN])
        return all_of([at(condition, computed) for condition in needs])

    # By formulas

    def by_formulas(self, sizes: Point) -> Diagnostic | None:
        """`sizes` may have the elements of inputs too."""
        value_of = Evaluator(sizes)
        if not self._needs or not all([self._may_rely_on(c, value_of(c)) for c in self.typed.conditions.assumed]):
            return None
        left = [at(condition, sizes) for condition in self._with_bounds(self._needs)]
        left += [x >= 1 for x in self.typed.nonzero & symbols_in(tuple(left))]  # as for any error
        if not Constraints().refutes(all_of(left)) and not _fails_everywhere(left):
            return None
        unmet = [condition for condition in self._needs if value_of(condition) is not True] or list(self._needs)
        source = self._needs[unmet[0]]
        message = f"{_no_data(sizes)}: the model requires {all_text(unmet[:_SHOWN])}"
        return Diagnostic(codes.UNMET_REQUIREMENT, message, source.place, (), (source.reason,))

    def _may_rely_on(self, assumption: Condition, holds: bool | None) -> bool:
        if holds is not None:
            return holds
        is_on_sizes = self._cause(assumption) is Cause.SIZES
        return not is_on_sizes or not is_within_reach(assumption) or assumption in [x >= 1 for x in self.typed.nonzero]

    # By trial

    def _by_trial(self, sizes: Point) -> Diagnostic | None:
        """Where bool inputs have too many elements, the flags alone are tried."""
        shapes, first = self._small_bools(sizes), None
        if not shapes:
            return None
        given = self.typed.given
        given = attrs.evolve(given, dims={**given.dims, **{symbol.label: size for symbol, size in sizes.items()}})
        for arrays in _every_value(shapes):
            self.solves += 1
            exact = solve(self.typed.source, attrs.evolve(given, values={**given.values, **arrays}), self._mode)
            errors = [error for error in exact.errors if error.code.stage is codes.Stage.RUN]
            if (error := errors[0] if errors else DataSearch(exact).by_formulas({})) is None:
                return None
            first = first or (arrays, error)
        assert first
        arrays, error = first
        tried = ", ".join([f"{name!r} = {array.astype(int).tolist()}" for name, array in arrays.items()])
        message = f"{_no_data(sizes)}: every value of {' and '.join(map(repr, arrays))} fails"
        notes = (f"with {tried}: {error.message}",)
        return Diagnostic(codes.UNMET_REQUIREMENT, message, error.place, error.operands, notes)

    def _small_bools(self, sizes: Point) -> dict[str, tuple[int, ...]]:
        if all(map(Evaluator(sizes | self._example), self._worth_no_trial)):
            return {}
        value_of, shapes = Evaluator(sizes), {}
        for name, fact in self._bools.items():
            dims = [None if dim is None else value_of(dim) for dim in fact.shape or ()]
            if fact.shape is not None and None not in dims:
                shapes[name] = tuple([dim for dim in dims if dim is not None])
        most = min(MAX_BITS, max(affordable_solves(self.typed), 2).bit_length() - 1)
        names = sorted(shapes, key=lambda name: prod(shapes[name]))
        totals = accumulate([prod(shapes[name]) for name in names])
        return {name: shapes[name] for name, total in zip(names, totals) if total <= most}


def _no_data(sizes: Point) -> str:
    own = {symbol: size for symbol, size in sizes.items() if symbol.is_input}
    return f"no data runs at {sizes_text(own) or 'these sizes'}"


def _fails_everywhere(conditions: list[Truth]) -> bool:
    """Of those conditions whose numbers have few values, at each combination."""
    known = Constraints(conditions)
    ends = {x: known.bounds(x) for x in in_order(symbols_in(tuple(conditions)))}
    values = {x: range(int(low), int(high) + 1) for x, (low, high) in ends.items() if high - low < MAX_POINTS}
    symbols = sorted(values, key=lambda symbol: len(values[symbol]))
    few = [x for x, count in zip(symbols, accumulate([len(values[x]) for x in symbols], mul)) if count <= MAX_POINTS]
    tested = [condition for condition in conditions if symbols_of(condition) <= set(few)]
    points = product(*[values[symbol] for symbol in few])
    return not any(all(map(Evaluator(dict(zip(few, point))), tested)) for point in points)


def _every_value(shapes: Mapping[str, tuple[int, ...]]) -> Iterator[dict[str, Array]]:
    """Masks that are true up to some position come first, since real ones are."""
    counts = [prod(shape) for shape in shapes.values()]
    usual = product(*[[(True,) * ones + (False,) * (n - ones) for ones in range(n, -1, -1)] for n in counts])
    every = product(*[product((True, False), repeat=count) for count in counts])
    for choice in dict.fromkeys([*usual, *every]):
        yield {name: np.array(bits, bool).reshape(shape) for (name, shape), bits in zip(shapes.items(), choice)}

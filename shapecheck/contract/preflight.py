"""Whether a request runs, and what it gives."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property, lru_cache
from math import prod
from typing import NamedTuple, Protocol, TypeAlias

import attrs
import numpy as np

from shapecheck.contract.admission import guarded_reads
from shapecheck.contract.binding import Bindings, NameClash, Shapes, Sizes
from shapecheck.contract.refusals import refusal
from shapecheck.contract.requests import Arrays, Feeds, shapes_of
from shapecheck.contract.some_data import DataSearch
from shapecheck.contract.verdicts import check_model, first_failure
from shapecheck.errors import ShapeError
from shapecheck.graph import dtypes
from shapecheck.graph.weights import Array
from shapecheck.solver.mode import FOR_ALL_DATA, Mode
from shapecheck.symbolic import Condition, Evaluator, Symbol, Truth, all_of
from shapecheck.typed.codes import Stage
from shapecheck.typed.conditions import Proviso
from shapecheck.typed.diagnostics import Diagnostic
from shapecheck.typed.facts import AnyFact, Fact, innermost, is_resolved, symbols_in
from shapecheck.typed.given import Given
from shapecheck.typed.model import TypedModel
from shapecheck.typed.symbols import Cause

REMEMBERED_SIZES = 256  # of those that have to be solved again
_MAX_SETTING = 8  # elements of an input such as a scale or an image's size, which many requests share


class ConcreteType(NamedTuple):  # callers unpack it, and generated code makes one for each output
    """A size that depends on the data is None, as is the shape of a sequence or of a tensor of unknown rank."""

    dtype: str | None
    shape: tuple[int | None, ...] | None


Types: TypeAlias = dict[str, ConcreteType]
ShapeItems: TypeAlias = tuple[tuple[str, tuple[int, ...]], ...]
ValueItems: TypeAlias = tuple[tuple[str, np.dtype[np.generic], bytes], ...]  # small arrays, in a form that hashes


class Check(Protocol):
    def __call__(self, feeds: Feeds, values: bool = True) -> Types: ...


def concrete(fact: AnyFact, value_of: Evaluator) -> ConcreteType:
    dims = fact.shape if isinstance(fact, Fact) else None
    shape = None if dims is None else tuple([None if dim is None else value_of(dim) for dim in dims])
    return ConcreteType(dtypes.NAMES.get(innermost(fact).dtype), shape)


class Preflight:
    """The thorough check, which also words every refusal. One that `is_exact` was solved at the request's shapes."""

    def __init__(self, typed: TypedModel, mode: Mode | None = None) -> None:
        self.typed, self.bindings = typed, Bindings(typed)
        self._is_exact, self._mode = mode is not None, mode or FOR_ALL_DATA
        self._at_shapes = lru_cache(REMEMBERED_SIZES)(self._solved_at)
        self.search = DataSearch(typed, self._mode, Cause.RUN)
        self._no_data_runs = lru_cache(REMEMBERED_SIZES)(self._refusal_of_all_data)
        conditions, origins = typed.conditions, typed.symbols.origins
        self.outputs = {name: typed.graph.facts[name] for name in typed.outputs}
        self.on_data = [r for r in conditions.required if not self.bindings.can_evaluate(r.formula)]
        self._assumed_of_inputs = [
            c for c in conditions.assumed if max([origins[x].cause for x in c.symbols]) is Cause.INPUTS
        ]
        self._settings = [name for name, fact in self.bindings.tensors.items() if _is_setting(fact)]
        shapes = tuple([fact.shape for fact in self.outputs.values() if isinstance(fact, Fact)])
        assumed = [symbol for condition in conditions.assumed for symbol in condition.symbols]
        has_lost = any([origins[symbol].is_lost for symbol in (*symbols_in(shapes), *assumed)])
        has_lost |= not all(map(is_resolved, self.outputs.values()))
        # Where these hold, the typed model has all that the sizes decide.
        self.suffices: Truth = all_of(
            [not has_lost, self.bindings.is_complete, *[u.enough for u in conditions.unchecked]]
        )

    def __call__(self, feeds: Feeds, values: bool = True) -> Types:
        typed = self.typed
        shapes = shapes_of(typed, feeds) if self._may_run else {}
        arrays = Arrays({name: feeds[name] for name in shapes} if values else {})
        keeps_defaults = shapes.keys() <= set(typed.inputs)
        if not typed.runs:
            # An error is about inputs that are not empty, and that keep their defaults.
            if self._is_exact or (keeps_defaults and not any([0 in shape for shape in shapes.values()])):
                raise _failure(typed, "the model cannot run: " * (not self._is_exact))
            return self._at_shapes(tuple(shapes.items()))(feeds, values)
        try:
            sizes = self.bindings.sizes(shapes)
        except NameClash:
            if self._is_exact or not (lenient := self._for_taken_branches(shapes, arrays)):
                raise
            return lenient(feeds, values)
        sizes |= self.bindings.values(arrays)
        value_of = Evaluator(sizes)
        is_covered = keeps_defaults and all([value_of(c) is not False for c in typed.conditions.assumed])
        if is_covered:
            self._require(sizes, value_of)
        if not self._is_exact and not (is_covered and value_of(self.suffices)):
            return self._at_shapes(tuple(shapes.items()))(feeds, values)
        doubted = [p for p in typed.conditions.provisos if _is_worth_computing(p) and not value_of(p.enough)]
        is_covered = is_covered and not (arrays and None in map(value_of, self._assumed_of_inputs))
        if (doubted or not is_covered or not value_of(self.suffices)) and arrays:
            # Most doubts end once the shapes and the settings are numbers, and that solve serves later requests too.
            exact = None if self._is_exact else self._at_shapes(tuple(shapes.items()), _items(arrays, self._settings))
            return exact(feeds, values) if exact and exact.typed.runs else self._at_values(shapes, arrays, doubted)
        if refused := self._no_data_runs(tuple(sizes.items()), bool(arrays)):
            raise ShapeError("; ".join([refused.message, *refused.notes]))
        return {name: concrete(fact, value_of) for name, fact in self.outputs.items()}

    @cached_property
    def _may_run(self) -> bool:
        return not any([error.code.stage in (Stage.LOAD, Stage.CHECK) for error in self.typed.errors])

    def _require(self, sizes: Sizes, value_of: Evaluator) -> None:
        requirements = self.typed.conditions.requirements
        for requirement in (*requirements, *self.on_data):
            holds = value_of(requirement.formula)
            if holds is False or (holds is None and requirement.formula.symbols <= sizes.keys()):
                message, notes = refusal(requirement, requirements, sizes)
                raise ShapeError("; ".join([message, *notes]))

    def _refusal_of_all_data(self, items: tuple[tuple[Symbol, int], ...], has_values: bool) -> Diagnostic | None:
        return self.search.by_formulas(dict(items)) if has_values else self.search.refusal(dict(items))

    def _solve(self, shapes: Shapes, arrays: Mapping[str, Array], mode: Mode) -> TypedModel:
        given = self.typed.given
        inner = {name: shape for name, shape in given.shapes.items() if name not in self.typed.graph.inputs}
        exact = Given({**inner, **shapes}, values={**given.values, **arrays}, runtime=given.runtime)
        return check_model(self.typed.source, exact, mode=mode)

    def _solved_at(self, items: ShapeItems, values: ValueItems = (), *, shares_names: bool = True) -> Preflight:
        shapes, mode = dict(items), attrs.evolve(FOR_ALL_DATA, shares_names=shares_names)
        arrays = {name: np.frombuffer(data, dtype).reshape(shapes[name]) for name, dtype, data in values}
        return Preflight(self._solve(shapes, arrays, mode), mode)

    def _at_values(self, shapes: Shapes, arrays: Arrays, doubted: list[Proviso]) -> Types:
        runs_weights = any([proviso.cause is Cause.RUN for proviso in doubted])
        exact = self._solve(shapes, arrays, attrs.evolve(self._mode, runs_weights=runs_weights))
        if not exact.runs:
            broken = [proviso for proviso in doubted if str(proviso.place) == str(exact.errors[0].place)]
            raise _failure(exact, "".join([f"the model requires {proviso}: " for proviso in broken[:1]]))
        return {name: concrete(exact.graph.facts[name], Evaluator({})) for name in exact.outputs}

    def _for_taken_branches(self, shapes: Shapes, arrays: Arrays) -> Preflight | None:
        """An input that the taken branch never reads is not held to its dim names: callers send a dummy for it."""
        if not any([node.operation.qualified_name == "If" for node, _, _ in self.typed.graph.bodies]):
            return None
        flags = [name for name, fact in self.bindings.tensors.items() if len(symbols_in(fact.value)) == 1]
        lenient = self._at_shapes(tuple(shapes.items()), _items(arrays, flags), shares_names=False)
        if not lenient.typed.runs:
            return None
        read = {name for name, _ in guarded_reads(lenient.typed.graph)}
        self.bindings.sizes({name: shape for name, shape in shapes.items() if name in read})
        return lenient


def _is_setting(fact: Fact) -> bool:
    sizes = [size for size in fact.shape or () if isinstance(size, int)]
    return fact.shape == tuple(sizes) and prod(sizes) <= _MAX_SETTING


def _items(arrays: Arrays, names: list[str]) -> ValueItems:
    return tuple([(name, arrays[name].dtype, arrays[name].tobytes()) for name in names if name in arrays])


def _is_worth_computing(proviso: Proviso) -> bool:
    """What passes through the model's weights is left to the run, unless these sizes are past a limit."""
    return proviso.cause is Cause.INPUTS or isinstance(proviso.safe_formula, Condition)


def _failure(typed: TypedModel, preface: str) -> ShapeError:
    error = first_failure(typed)
    return ShapeError("; ".join([f"{preface}{error.place or 'the model'}: {error.message}", *error.notes]))

"""Checking a request's inputs against a model, in microseconds."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs

from shapecheck.contract.refusals import at, refusal, unmet
from shapecheck.errors import ShapeError
from shapecheck.graph import dtypes
from shapecheck.solver.inputs import unknown_name
from shapecheck.symbolic import Expr, Symbol, floats, substitute, symbols_of, to_text
from shapecheck.typed.facts import AnyFact, Fact, OptionalFact, describe, innermost, symbols_in

if TYPE_CHECKING:
    from shapecheck.report.report import Report

REMEMBERED_SIZES = 256  # of those that have to be solved again


class ConcreteType(NamedTuple):
    """A size that depends on the data is None, as is the shape of a sequence or of a tensor of unknown rank."""

    dtype: str | None
    shape: tuple[int | None, ...] | None


Types = dict[str, ConcreteType]
Shapes = tuple[tuple[str, tuple[int, ...]], ...]


def _concrete(fact: AnyFact, sizes: Mapping[Symbol, int]) -> ConcreteType:
    dims = getattr(fact, "shape", None)
    shape = dims and tuple([size if isinstance(size := substitute(dim, sizes), int) else None for dim in dims])
    return ConcreteType(dtypes.NAMES.get(innermost(fact).dtype), shape)


def _dtype_name(dtype: Any) -> str:
    """NumPy's, ml_dtypes' or torch's name for a type, as ours."""
    if getattr(dtype, "kind", None) in ("O", "S", "T", "U"):
        return "string"
    return str(dtype).removeprefix("torch.").replace("_", "")


class _Preflight:
    """The thorough check, which also words every refusal. Generated code accepts the usual request before it."""

    def __init__(self, report: Report) -> None:
        self.report = report
        self.inputs = {name: report.facts[name] for name in report.inputs}
        self.outputs = {name: report.facts[name] for name in report.outputs}
        self.accepted: dict[str, set[Any]] = {name: {None} for name in self.inputs}  # dtype objects seen to fit
        self.stated = [c for c in report.solution.inputs.conditions if c is not True]
        self.assumed = report.assumed
        self.solve_at = lru_cache(REMEMBERED_SIZES)(self._solve_at)
        dims = {dim for fact in self.inputs.values() for dim in getattr(fact, "shape", None) or ()}
        self.bound = {dim for dim in dims if isinstance(dim, Symbol)}
        # Otherwise the requirements may be incomplete, or a symbol cannot be read off an axis.
        self.is_general = self.bound >= symbols_in(tuple(dims)) and not report.unresolved
        self.is_general &= all(not isinstance(f, Fact) or f.shape is not None for f in self.inputs.values())

    def __call__(self, feeds: Mapping[str, Any]) -> Types:
        report = self.report
        if not report.runs:
            error = report.errors[0]
            raise ShapeError(f"the model cannot run: {error.place or 'the graph'}: {error.message}")
        shapes = self._shapes(feeds)
        sizes = self._bind(shapes, feeds)
        for condition in self.stated:
            if at(condition, sizes) is False:
                raise ShapeError(f"the inputs break the stated assumption {to_text(condition)}")
        is_covered = all(at(c, sizes) is not False for c in self.assumed) and shapes.keys() <= self.inputs.keys()
        broken = unmet(report.requirements, sizes)
        if not is_covered or not (broken or self.is_general):
            return dict(self.solve_at(tuple(shapes.items())))
        if broken:
            message, notes = refusal(broken[0], report.requirements, sizes)
            raise ShapeError("; ".join([message, *notes]))
        return {name: _concrete(fact, sizes) for name, fact in self.outputs.items()}

    def _shapes(self, feeds: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
        for name in feeds:
            if name not in self.report.model.graph.inputs:
                raise ShapeError(str(unknown_name("input", name, self.inputs)))
        for name, fact in self.inputs.items():
            if name not in feeds and not isinstance(fact, OptionalFact):
                raise ShapeError(f"the input {name!r} is missing: {describe(fact)}")
        facts = {name: self.report.facts[name] for name in feeds}
        return {name: self._shape(name, fact, feeds[name]) for name, fact in facts.items() if isinstance(fact, Fact)}

    def _shape(self, name: str, fact: Fact, feed: Any) -> tuple[int, ...]:
        dtype = getattr(feed, "dtype", None)
        if dtype is not None and fact.dtype and _dtype_name(dtype) != dtypes.name(fact.dtype):
            raise ShapeError(f"the input {name!r} must be {dtypes.name(fact.dtype)}, not {_dtype_name(dtype)}")
        if name in self.accepted and fact.dtype != dtypes.STRING:
            self.accepted[name].add(dtype)
        try:
            shape = tuple(map(operator.index, getattr(feed, "shape", feed)))
        except TypeError:
            raise ShapeError(f"the input {name!r} must be an array or a shape, not {type(feed).__name__}") from None
        if min(shape, default=0) < 0:
            raise ShapeError(f"the input {name!r} has a negative size: {list(shape)}")
        return shape

    def _bind(self, shapes: dict[str, tuple[int, ...]], feeds: Mapping[str, Any]) -> dict[Symbol, int]:
        sizes: dict[Symbol, int] = {}
        first: dict[Symbol, str] = {}
        for name, fact in self.inputs.items():
            if not isinstance(fact, Fact) or fact.shape is None:
                continue
            shape = shapes[name]
            if len(shape) != len(fact.shape) or any(isinstance(d, int) and d != n for d, n in zip(fact.shape, shape)):
                raise ShapeError(f"the input {name!r} must be {describe(fact)}, not {list(shape)}")
            for axis, (dim, size) in enumerate(zip(fact.shape, shape)):
                if isinstance(dim, Symbol):
                    here = f"{size} on axis {axis} of {name!r}"
                    if sizes.setdefault(dim, size) != size:
                        raise ShapeError(f"{dim.label} is {first[dim]}, but {here}")
                    first.setdefault(dim, here)
            if fact.value and hasattr(feeds[name], "reshape"):
                sizes |= zip(fact.value, feeds[name].reshape(-1).tolist())
        return sizes

    def _solve_at(self, shapes: Shapes) -> Types:
        from shapecheck.report.checking import check_model

        given = self.report.given
        exact = check_model(
            self.report.model, attrs.evolve(given, shapes={**given.shapes, **dict(shapes)}, dims={}, assume=())
        )
        if not exact.runs:
            error = exact.errors[0]
            raise ShapeError("; ".join([f"{error.place or 'the model'}: {error.message}", *error.notes]))
        return {name: _concrete(exact.facts[name], {}) for name in exact.outputs}

    def uses_values(self) -> bool:
        """Whether an input's contents, such as TopK's k, decide a requirement or an output's shape."""
        values = symbols_in(tuple([getattr(fact, "value", None) for fact in self.inputs.values()]))
        shapes = [getattr(fact, "shape", None) for fact in self.outputs.values()]
        return not values.isdisjoint(symbols_in((*shapes, *[r.formula for r in self.report.requirements])))


def compile_preflight(report: Report) -> Callable[[Mapping[str, Any]], Types]:
    """No text from the model enters the source: names are passed as values, and symbols are numbered."""
    thorough = _Preflight(report)
    tensors = {name: fact for name, fact in thorough.inputs.items() if isinstance(fact, Fact)}
    if not (report.runs and thorough.is_general and len(tensors) == len(thorough.inputs)) or thorough.uses_values():
        return thorough
    scope: dict[str, Any] = {"thorough": thorough, "new": tuple.__new__, "ConcreteType": ConcreteType}
    scope |= {"floor": math.floor, "ceil": math.ceil, "float32": floats.round_to_float32}
    variables: dict[Symbol, str] = {}

    def value(x: Any) -> str:
        scope[key := f"v{len(scope)}"] = x
        return key

    def source(x: Any) -> str:
        return to_text(x, variables.__getitem__) if x is not None and symbols_of(x) <= thorough.bound else "None"

    lines, tests, formulas = [], [f"len(feeds) == {len(tensors)}"], []
    for i, (name, fact) in enumerate(tensors.items()):
        axes = [f"n{i}_{axis}" for axis in range(len(fact.shape or ()))]
        lines += [f"x{i} = feeds[{value(name)}]", f"[{', '.join(axes)}] = getattr(x{i}, 'shape', x{i})"]
        tests.append(f"getattr(x{i}, 'dtype', None) in {value(thorough.accepted[name])}")
        for axis, dim in zip(axes, fact.shape or ()):
            if isinstance(dim, Symbol) and variables.setdefault(dim, axis) == axis:
                tests.append(f"type({axis}) is int and {axis} >= 0")
            else:
                formulas.append((axis, dim))
    tests += [f"{axis} == {source(dim)}" for axis, dim in formulas]
    conditions = [*thorough.stated, *thorough.assumed, *[requirement.formula for requirement in report.requirements]]
    tests += [f"({to_text(c, variables.__getitem__)})" for c in conditions if symbols_of(c) <= thorough.bound]
    results = []
    for name, output in thorough.outputs.items():
        dtype, shape = _concrete(output, {})
        if any(isinstance(dim, Expr) for dim in getattr(output, "shape", None) or ()):
            dims = "".join(f"{source(dim)}, " for dim in output.shape)  # type: ignore[union-attr]
            results.append(f"{value(name)}: new(ConcreteType, ({value(dtype)}, ({dims})))")
        else:
            results.append(f"{value(name)}: {value(ConcreteType(dtype, shape))}")
    body = "".join(f"        {line}\n" for line in lines)
    code = f"""def preflight(feeds):
    try:
{body}        if {" and ".join(tests)}:
            return {{{", ".join(results)}}}
    except (KeyError, TypeError, ValueError, ZeroDivisionError):
        pass
    return thorough(feeds)
"""
    exec(code, scope)
    return scope["preflight"]

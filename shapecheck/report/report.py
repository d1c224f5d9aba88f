"""The result of a check."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import onnx

from shapecheck.graph import Model, writing
from shapecheck.passes import annotation
from shapecheck.solver.declarations import FALSE
from shapecheck.solver.inputs import Given
from shapecheck.solver.solving import Solution
from shapecheck.solver.summary import conditions_of, frozen_axes
from shapecheck.solver.tensors import UNREAD
from shapecheck.symbolic import Condition, Expr, Symbol, Term
from shapecheck.typed.diagnostics import Diagnostic
from shapecheck.typed.facts import AnyFact, Fact, dim_text, is_resolved, map_terms, symbols_in
from shapecheck.typed.types import ByName, Type

if TYPE_CHECKING:
    import networkx as nx

    from shapecheck.backends import Program

_WISHES = ("unexpected-type", "unsupported-range", "unproven-range")  # the model is sound, but not what was hoped for


class Report:
    """`types` and `facts` cover the main graph: its inputs, initializers and node outputs."""

    def __init__(self, model: Model, given: Given, solution: Solution, name: str) -> None:
        self.model, self.given, self.solution, self.name = model, given, solution, name
        self.inputs = list(solution.inputs.facts)  # those that must be fed
        self.outputs = list(model.graph.outputs)
        frame = solution.frame
        self._ids = frame.ids.copy()
        del self._ids[""]
        self._final: dict[Any, Any] = {}
        facts = [frame.session.facts[n] for n in set(self._ids.values()) if frame.session.symbolic[n]]
        dims = {dim for fact in facts for dim in (fact.shape or () if isinstance(fact, Fact) else symbols_in(fact))}
        visible = symbols_in(tuple([self._finish(dim) for dim in dims if isinstance(dim, Term)]))
        self.requirements, self.assumptions = conditions_of(solution, visible)
        self.diagnostics: list[Diagnostic] = [*solution.diagnostics, *frozen_axes(solution, self.requirements)]
        self.supported: dict[str, tuple[int, int]] = {}  # the ranges that were asked for and proved
        self.facts: Mapping[str, AnyFact] = ByName(self._ids, self._fact)
        self.types: Mapping[str, Type] = ByName(self._ids, self._type)

    def __repr__(self) -> str:
        from shapecheck.report.formats import View, outcome, text

        return text.render(outcome.Outcome(self.name, self), View()).rstrip("\n")

    def _repr_html_(self) -> str:
        from shapecheck.report.formats.html import fragment

        return fragment(self)

    @property
    def ok(self) -> bool:
        return not self.errors

    @property
    def errors(self) -> list[Diagnostic]:
        return [diagnostic for diagnostic in self.diagnostics if diagnostic.severity == "error"]

    @property
    def warnings(self) -> list[Diagnostic]:
        return [diagnostic for diagnostic in self.diagnostics if diagnostic.severity == "warning"]

    @property
    def runs(self) -> bool:
        """Whether the graph itself is sound. Its declared types may still be false, which `save` repairs."""
        return all(error.code in (FALSE, *_WISHES) for error in self.errors)

    @property
    def assumed(self) -> list[Condition]:
        """The formulas of the assumptions that are about sizes."""
        return [assumption.formula for assumption in self.assumptions if assumption.formula is not None]

    @property
    def computed(self) -> list[str]:
        """The names of all node outputs, in execution order."""
        return list(self.model.graph.producers)

    @property
    def unresolved(self) -> list[str]:
        return [name for name in self.computed if not is_resolved(self.facts[name])]

    def _finish(self, x: Term) -> Any:
        if x not in self._final:
            environment = self.solution.frame.knowledge.environment
            self._final[x] = environment.compact(environment.simplify(x))
        return self._final[x]

    def _fact(self, name: str) -> AnyFact:
        fact: Any = self.solution.frame.session.facts[self._ids[name]]
        if name in self.solution.inputs.facts:  # an input keeps its own symbols, so that a caller can bind them
            return fact
        number = self._ids[name]
        if number not in self._final:
            unread = getattr(fact, "value", None) is UNREAD
            self._final[number] = fact._replace(value=None) if unread else map_terms(fact, self._finish)
        return self._final[number]

    def _type(self, name: str) -> Type:
        return Type(self._fact(name), name in self.solution.declarations.filled, self.spell)

    def spell(self, dim: Any) -> str:
        """A size as text. A formula that reads like one of the model's dim names is set in parentheses."""
        if not isinstance(dim, Expr):
            return dim_text(dim)
        if (key := (dim,)) not in self._final:
            text = dim_text(dim)
            is_taken = not isinstance(dim, Symbol) and text in self.solution.inputs.symbols.by_label
            self._final[key] = f"({text})" if is_taken else text
        return self._final[key]

    @cached_property
    def graph(self) -> nx.MultiDiGraph:
        """Nodes and the tensors between them, typed."""
        from shapecheck.typed.network import typed_graph

        return typed_graph(self)

    def to_onnx(self) -> onnx.ModelProto:
        """A copy of the model with the inferred types in place of the declared ones."""
        return writing.with_weights(self.model.file, annotation.annotated(self))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write what `to_onnx` gives, atomically and without loading the weights."""
        writing.save(self.model.file, annotation.annotated(self), Path(path))

    @cached_property
    def preflight(self) -> Callable[[Mapping[str, Any]], dict[str, Any]]:
        """`preflight(feeds)` gives the concrete output types, or raises ShapeError."""
        from shapecheck.contract.preflight import compile_preflight

        return compile_preflight(self)

    def compile(self, backend: str = "numpy", **options: Any) -> Program:
        """A program that runs the model on "numpy" or "torch"."""
        from shapecheck.backends import compile_program

        return compile_program(self, backend, **options)

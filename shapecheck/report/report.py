"""The result of a check."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from shapecheck.typed.conditions import Assumption, Proviso, Requirement, Unchecked
from shapecheck.typed.diagnostics import Diagnostic
from shapecheck.typed.model import TypedModel
from shapecheck.typed.types import Type

if TYPE_CHECKING:
    import networkx as nx
    import onnx

    from shapecheck.backends import Program
    from shapecheck.contract.preflight import Check


@attrs.frozen(slots=False, eq=False, repr=False)
class Report:
    """A typed model, as users ask about it. Each job's code is imported when it is first needed."""

    typed: TypedModel

    def __repr__(self) -> str:
        from shapecheck.report.formats import text
        from shapecheck.report.outcome import Outcome
        from shapecheck.report.view import View

        return text.render(Outcome(self.typed.name, self.typed), View()).rstrip("\n")

    def _repr_html_(self) -> str:
        from shapecheck.report.formats.html import fragment

        return fragment(self.typed)

    @property
    def ok(self) -> bool:
        return not self.errors

    @property
    def runs(self) -> bool:
        """Whether the graph itself is sound. Its declared types may still be false, which `save` repairs."""
        return self.typed.runs

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return list(self.typed.diagnostics)

    @property
    def errors(self) -> list[Diagnostic]:
        return self.typed.errors

    @property
    def warnings(self) -> list[Diagnostic]:
        return [diagnostic for diagnostic in self.typed.diagnostics if diagnostic.severity == "warning"]

    @property
    def inputs(self) -> list[str]:
        """Those that must be fed."""
        return list(self.typed.inputs)

    @property
    def outputs(self) -> list[str]:
        return list(self.typed.outputs)

    @property
    def unresolved(self) -> list[str]:
        return list(self.typed.unresolved)

    @property
    def types(self) -> Mapping[str, Type]:
        """Of every tensor, those inside branches, bodies and calls too."""
        return self.typed.types

    @property
    def requirements(self) -> list[Requirement]:
        return list(self.typed.conditions.requirements)

    @property
    def provisos(self) -> list[Proviso]:
        return list(self.typed.conditions.provisos)

    @property
    def unchecked(self) -> list[Unchecked]:
        return list(self.typed.conditions.unchecked)

    @property
    def assumptions(self) -> list[Assumption]:
        return list(self.typed.conditions.assumptions)

    @property
    def supported(self) -> dict[str, tuple[int, int]]:
        """The ranges that were asked for and proved."""
        return dict(self.typed.supported)

    @property
    def graph(self) -> nx.MultiDiGraph:
        """Nodes and the tensors between them, typed."""
        return self.typed.graph.network

    def to_onnx(self) -> onnx.ModelProto:
        """A copy of the model with the inferred types in place of the declared ones."""
        from shapecheck.graph.writing import with_weights
        from shapecheck.passes.annotation import annotated

        return with_weights(self.typed.source.file, annotated(self.typed))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write what `to_onnx` gives, atomically and without loading the weights."""
        from shapecheck.graph.writing import save
        from shapecheck.passes.annotation import annotated

        save(self.typed.source.file, annotated(self.typed), Path(path))

    def simplify(self) -> Report:
        """The report on a model that computes the same in fewer nodes, to `save` or to take with `to_onnx`."""
        from shapecheck.passes.simplification import simplified

        return Report(simplified(self.typed))

    @cached_property
    def preflight(self) -> Check:
        """`preflight(feeds)` gives the concrete output types, or raises ShapeError."""
        from shapecheck.contract.fast_preflight import compile_preflight

        return compile_preflight(self.typed)

    def compile(self, backend: str = "numpy", *, device: object = None, checked: bool = False) -> Program:
        """A program that runs the model on "numpy" or "torch"."""
        from shapecheck.backends import compile_program

        return compile_program(self.typed, backend, device, checked=checked)

"""Facts, the rule API and the fixed point. What this module exports is all that a rule needs."""

from shapecheck.graph import Graph, dtypes
from shapecheck.solver.api import Solver
from shapecheck.solver.registry import rule
from shapecheck.solver.subgraphs import Trial
from shapecheck.solver.tensors import Pending, Shape, Tensor, Unknown
from shapecheck.typed import codes
from shapecheck.typed.facts import (
    AnyFact,
    Fact,
    MapFact,
    OptionalFact,
    SequenceFact,
    Span,
    join,
    map_terms,
    with_sizes,
)

__all__ = [
    "AnyFact",
    "Fact",
    "Graph",
    "MapFact",
    "OptionalFact",
    "Pending",
    "SequenceFact",
    "Shape",
    "Solver",
    "Span",
    "Tensor",
    "Trial",
    "Unknown",
    "codes",
    "dtypes",
    "join",
    "map_terms",
    "rule",
    "with_sizes",
]

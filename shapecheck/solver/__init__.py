"""Facts, the rule API and the fixed point. What this module exports is all that a rule needs."""

from shapecheck.graph import Graph, dtypes
from shapecheck.solver.api import Solver
from shapecheck.solver.attribute_choices import RUNS_ANYWAY, Choice, choices
from shapecheck.solver.extents import Extent, extent_rule
from shapecheck.solver.handover import Turns
from shapecheck.solver.moving import moves
from shapecheck.solver.registry import rule
from shapecheck.solver.rule_exits import Pending
from shapecheck.solver.subgraphs import Trial
from shapecheck.solver.tensors import Shape, Size, SizeTruth, Tensor, Unknown
from shapecheck.typed import codes
from shapecheck.typed.facts import (
    AnyFact,
    Element,
    Fact,
    MapFact,
    OptionalFact,
    SequenceFact,
    Span,
    join,
    map_terms,
    with_sizes,
)
from shapecheck.typed.symbols import Cause

__all__ = [
    "RUNS_ANYWAY",
    "AnyFact",
    "Cause",
    "Choice",
    "Element",
    "Extent",
    "Fact",
    "Graph",
    "MapFact",
    "OptionalFact",
    "Pending",
    "SequenceFact",
    "Shape",
    "Size",
    "SizeTruth",
    "Solver",
    "Span",
    "Tensor",
    "Trial",
    "Turns",
    "Unknown",
    "choices",
    "codes",
    "dtypes",
    "extent_rule",
    "join",
    "map_terms",
    "moves",
    "rule",
    "with_sizes",
]

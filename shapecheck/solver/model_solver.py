"""The state that all graphs of one check share."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

from shapecheck.errors import LimitExceeded
from shapecheck.graph import Graph, Model, Operation
from shapecheck.graph.weights import Array
from shapecheck.solver.mode import Mode
from shapecheck.solver.symbol_maker import SymbolMaker
from shapecheck.symbolic import Expr, Symbol
from shapecheck.typed.diagnostics import Place
from shapecheck.typed.facts import NOTHING, AnyFact, is_resolved
from shapecheck.typed.graphs import Widened

if TYPE_CHECKING:
    from shapecheck.solver.plans import Plan

MAX_NESTING = 64  # subgraphs and function calls inside one another
MAX_NESTED_STEPS = 2_000_000  # nodes visited inside them; every loop body is solved a few times
MAX_NESTED_GRAPHS = 10_000  # entered at a depth of 4 or more
# What is past these three stays unchecked.
MAX_SPLITS = 64  # of a graph into two cases
MAX_OPTIONAL_STEPS = 60_000  # nodes visited in such cases, and in the single turns of loops
MAX_NESTED_SOLVES = 150  # of the bodies of loops deep inside others

UNKNOWN, ABSENT = 0, 1  # the ids of the empty fact, and of an optional input that is left out


class ModelSolver:
    def __init__(self, model: Model, symbols: SymbolMaker, mode: Mode) -> None:
        self.model, self.symbols, self.mode = model, symbols, mode
        self.is_for_runtime = False  # whether what ONNX Runtime refuses is an error
        self.facts: list[AnyFact] = [NOTHING, NOTHING]  # by id: small ints hash fastest
        self.resolved = [False, True]
        self.arrays: dict[str, Array] = {}  # the elements that the caller gave to inputs
        self.unknown_operators: dict[str, Place] = {}
        self.plans: dict[Operation, Plan] = {}
        self.valid_constants: set[Hashable] = set()  # the kinds of Constant nodes that their rule has passed
        self.constants: dict[object, tuple[int]] = {}  # the results of the others, which hold in every scope
        self.abbreviations: dict[Expr, Symbol] = {}  # of formulas that grew too long
        self.widened: dict[Graph, Widened] = {}  # of loops deep inside others
        self.splits = self.nested_solves = 0
        self.loops_in_turns = 0  # that are being solved turn by turn, one inside the other
        self._ids: dict[AnyFact, int] = {NOTHING: UNKNOWN}
        self._nested_steps = self._nested_graphs = self._optional_steps = 0

    def intern(self, fact: AnyFact) -> int:
        number = self._ids.setdefault(fact, count := len(self.facts))
        if number == count:
            self.facts.append(fact)
            self.resolved.append(is_resolved(fact))
        return number

    def charge(self, steps: int, depth: int) -> None:
        """Account for entering a subgraph or function."""
        self._nested_steps += steps
        self._nested_graphs += depth >= 4
        if depth > MAX_NESTING:
            raise LimitExceeded(f"subgraphs and functions nest more than {MAX_NESTING} deep")
        if self._nested_steps > MAX_NESTED_STEPS or self._nested_graphs > MAX_NESTED_GRAPHS:
            raise LimitExceeded("the model's nested loops and functions take too many steps to solve")

    def afford_in_nest(self, solves: int) -> bool:
        """Once the solves that are needed have overspent this, no loop is solved turn by turn on formulas."""
        has_room = self.nested_solves + solves <= MAX_NESTED_SOLVES
        self.nested_solves += solves * has_room
        return has_room

    def afford(self, steps: int) -> bool:
        """Whether there is room for work that only adds precision. It never takes a check past its limits."""
        is_far_from_limits = self._nested_steps < MAX_NESTED_STEPS // 4 and self._nested_graphs < MAX_NESTED_GRAPHS // 4
        if not is_far_from_limits or self._optional_steps + steps > MAX_OPTIONAL_STEPS:
            return False
        self._optional_steps += steps
        return True

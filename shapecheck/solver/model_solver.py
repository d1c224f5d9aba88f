"""The state that all graphs of one check share."""

from __future__ import annotations

from typing import Any

from shapecheck.errors import LimitExceeded
from shapecheck.graph import Model, Operation
from shapecheck.typed.diagnostics import Diagnostic, Place
from shapecheck.typed.facts import NOTHING, AnyFact, is_concrete, is_resolved
from shapecheck.typed.symbols import SymbolTable

MAX_NESTING = 64  # subgraphs and function calls inside one another
MAX_NESTED_STEPS = 2_000_000  # nodes visited inside them; every loop body is solved a few times
MAX_NESTED_GRAPHS = 10_000  # entered at a depth of 4 or more
UNKNOWN, ABSENT = 0, 1  # the ids of the empty fact, and of an optional input that is left out


class ModelSolver:
    def __init__(self, model: Model, symbols: SymbolTable) -> None:
        self.model, self.symbols = model, symbols
        self.facts: list[AnyFact] = [NOTHING, NOTHING]  # by id: small ints hash fastest
        self.resolved = [False, True]
        self.symbolic = [False, False]
        self.crash: Exception | None = None  # the last fault inside a rule
        self.diagnostics: list[Diagnostic] = []
        self.unknown_operators: dict[str, Place] = {}
        self.plans: dict[Operation, Any] = {}
        self.impurities = 0  # grows whenever a rule's result is not a function of its input facts alone
        self._ids: dict[AnyFact, int] = {NOTHING: UNKNOWN}
        self._nested_steps = self._nested_graphs = 0

    def intern(self, fact: AnyFact) -> int:
        number = self._ids.setdefault(fact, len(self.facts))
        if number == len(self.facts):
            self.facts.append(fact)
            self.resolved.append(is_resolved(fact))
            self.symbolic.append(not is_concrete(fact))
        return number

    def error(self, diagnostic: Diagnostic) -> None:
        self.impurities += 1
        self.warn(diagnostic)

    def warn(self, diagnostic: Diagnostic) -> None:
        if diagnostic not in self.diagnostics[-8:]:
            self.diagnostics.append(diagnostic)

    def charge(self, steps: int, depth: int) -> None:
        """Account for entering a subgraph or function."""
        self._nested_steps += steps
        self._nested_graphs += depth >= 4
        if depth > MAX_NESTING:
            raise LimitExceeded(f"subgraphs and functions nest more than {MAX_NESTING} deep")
        if self._nested_steps > MAX_NESTED_STEPS or self._nested_graphs > MAX_NESTED_GRAPHS:
            raise LimitExceeded("the model's nested loops and functions take too many steps to solve")

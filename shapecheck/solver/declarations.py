"""Types that the model declares for computed tensors: claims to check, and a last resort after an unknown operator."""

from __future__ import annotations

import re
from typing import Any

from onnx import ValueInfoProto

from shapecheck.solver.graph_solver import GraphSolver
from shapecheck.symbolic import Condition, Expr, FormulaError, Kind, Symbol, eq, negate, parse_formula, substitute
from shapecheck.symbolic.arithmetic import Select
from shapecheck.symbolic.expr import Dim
from shapecheck.symbolic.search import find_sizes
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Diagnostic, Operand, Place
from shapecheck.typed.facts import (
    AnyFact,
    Fact,
    OptionalFact,
    describe,
    dim_text,
    fill,
    innermost,
    schema_type,
    symbols_in,
    type_only,
)
from shapecheck.typed.symbols import Cause, Origin
from shapecheck.typed.type_protos import read_type

_MACHINE_MADE = re.compile(r"^unk__|_dim_\d+$|^u\d+$|\W")


def _unconditional(claim: Dim) -> Dim | None:
    """We write a size that holds only under assumptions as `size if assumed else -1`, which claims nothing outside."""
    if isinstance(claim, Select) and isinstance(claim.args[2], int) and claim.args[2] < 0:
        return claim.args[1]
    return None if isinstance(claim, int) and claim < 0 else claim


class Declarations:
    def __init__(self, host: GraphSolver, pins: dict[Symbol, Any]) -> None:
        self.host, self.pins = host, pins
        self.values: list[ValueInfoProto] = [*host.graph.proto.value_info[:], *host.graph.proto.output[:]]
        self.filled: set[str] = set()  # tensors whose type rests on their declaration
        self.names: dict[Symbol, str] = {}  # what the model calls a data-dependent size
        self._claims: dict[str, Any] = {}
        self._made_up: dict[str, Any] = {}
        self._by_name: dict[str, ValueInfoProto] = {}
        self._gaps: set[str] = set()  # tensors left unresolved for want of a rule

    def _claim(self, label: str) -> Any:
        """The size that a dim_param stands for; the text itself where it is a made-up name."""
        if label not in self._claims:
            symbol = self.host.shared.symbols.find(label)
            try:
                if symbol is None and not label.isidentifier():
                    self._claims[label] = _unconditional(substitute(parse_formula(label, self._input_size), self.pins))
                else:
                    self._claims[label] = self.pins.get(symbol, symbol) if symbol and symbol.is_input else label
            except (FormulaError, ZeroDivisionError):
                self._claims[label] = label
        return self._claims[label]

    def _input_size(self, name: str) -> Symbol:
        symbol = self.host.shared.symbols.find(name)
        if symbol is None or not symbol.is_input:
            raise FormulaError(name)
        return symbol

    def fill_gaps(self, host: GraphSolver, index: int, result: tuple[int, ...]) -> tuple[int, ...]:
        """Carry on past an unknown operator with the declared types of what it, and the nodes after it, compute."""
        shared = host.shared
        _, inputs, outputs = host.graph.steps[index]
        if index not in host.unruled and self._gaps.isdisjoint(inputs):
            return result
        self._by_name = self._by_name or {value.name: value for value in self.values}
        numbers = list(result)
        for position, name in enumerate(outputs):
            if name in self._by_name and not shared.resolved[numbers[position]]:
                inferred = shared.facts[numbers[position]]
                fact = fill(inferred, read_type(self._by_name[name].type, self._claim))
                if fact != inferred:
                    self.filled.add(name)
                    numbers[position] = shared.intern(self._with_symbols(fact, name, host.place(index)))
        self._gaps.update(name for name, number in zip(outputs, numbers) if name and not shared.resolved[number])
        return tuple(numbers)

    def _with_symbols(self, fact: AnyFact, name: str, place: Place) -> AnyFact:
        """Each size without a formula gets a symbol of its own: exporters repeat made-up names."""
        if not isinstance(fact, Fact):
            inner = innermost(fact)
            return fact._replace(element=Fact(inner.dtype)) if isinstance(fact.element, Fact) else fact
        dims: list[Any] = list(fact.shape or ())
        for axis, dim in enumerate(dims):
            if dim is None or isinstance(dim, str) or (isinstance(dim, int) and dim < 0):
                hint = dim if isinstance(dim, str) else f"{name}_{axis}"
                dims[axis] = self.host.shared.symbols.fresh(hint, Kind.DATA, Origin(name, axis, place, Cause.RUN))
        return fact._replace(shape=fact.shape and tuple(dims))

    def check(self) -> list[Diagnostic]:
        """One diagnostic for each false claim, but none for those that only repeat an earlier one."""
        host, ids = self.host, self.host.ids
        verdicts: dict[Any, Any] = {}
        found: dict[Any, list[Any]] = {}
        for value in self.values:
            number = ids.get(value.name)
            if number:
                key = number, value.type.SerializeToString()
                verdict = verdicts.get(key)
                if verdict is None:
                    claim = read_type(value.type, self._claim)
                    verdict = verdicts[key] = (
                        claim,
                        self._compare(host.scope.simplify_fact(host.shared.facts[number]), claim),
                    )
                claim, clash = verdict
                if clash and value.name not in host.graph.inputs:
                    found.setdefault(clash, []).append((host.graph.producers.get(value.name, -1), value.name, claim))
        return [
            self._diagnostic(code, why, sorted(cases, key=lambda case: case[0])) for (code, why), cases in found.items()
        ]

    def _compare(self, fact: AnyFact, claim: AnyFact) -> tuple[codes.Code, str] | None:
        if type_only(fact) == claim:
            return None
        if isinstance(claim, OptionalFact) and not isinstance(fact, OptionalFact):
            claim = claim.element
        if len({schema_type(claim), schema_type(fact)} - {None}) > 1:
            return codes.FALSE_DECLARATION, "its element type is {1}, not {0}".format(
                *(describe(f).split("[")[0] for f in (claim, fact))
            )
        if not isinstance(fact, Fact) or not isinstance(claim, Fact) or fact.shape is None or claim.shape is None:
            return None
        if len(fact.shape) != len(claim.shape):
            return codes.FALSE_DECLARATION, f"its rank is {len(fact.shape)}, not {len(claim.shape)}"
        clashes = [
            c
            for pair in zip(fact.shape, claim.shape)
            if None not in pair and pair[0] != pair[1] and (c := self._compare_dim(*pair))
        ]
        return min(clashes, key=lambda clash: clash[0] != codes.FALSE_DECLARATION, default=None)

    def _compare_dim(self, size: Any, claim: Any) -> tuple[codes.Code, str] | None:
        scope = self.host.scope
        if isinstance(claim, str):
            if isinstance(size, Symbol) and not size.is_input and not _MACHINE_MADE.search(claim):
                self.names.setdefault(size, claim)
            first = self._made_up.setdefault(claim, size)
            if (
                first == size
                or any(not s.is_input for s in symbols_in((first, size)))
                or scope.constraints.decide(eq(first, size))
            ):
                return None
            return codes.NARROW_DECLARATION, f"{claim!r} names both {dim_text(first)} and {self._text(size)}"
        same = scope.simplify(eq(size, claim))
        if same is True:
            return None
        nonempty = scope.nonempty()
        if nonempty.refutes(same):
            return codes.FALSE_DECLARATION, f"the size is {self._text(size)}, never {dim_text(claim)}"
        if nonempty.entails(same):
            return None
        if isinstance(claim, Expr) and not isinstance(claim, Symbol) and isinstance(same, Condition):
            holding = [*scope.requirements, *scope.assumptions, *scope.definitions]
            if find_sizes([*holding, negate(same)]) is None:  # two formulas may agree although we cannot prove it
                return None
        return (
            codes.NARROW_DECLARATION,
            f"the size is {self._text(size)}, which is {dim_text(claim)} only at some sizes",
        )

    def _text(self, size: Any) -> str:
        return dim_text(self.host.scope.constraints.compact(size))

    def _diagnostic(self, code: codes.Code, reason: str, cases: list[tuple[int, str, AnyFact]]) -> Diagnostic:
        index, name, claim = cases[0]
        declared = describe(claim, lambda dim: dim if isinstance(dim, str) else dim_text(dim))
        operands = (
            Operand("declared", name, declared),
            Operand("inferred", name, describe(self.host.current(name), self._text)),
        )
        others = len({case[1] for case in cases}) - 1
        notes = [f"{others} later {'tensor is' if others == 1 else 'tensors are'} declared likewise"] * bool(others)
        notes.append("`shapecheck MODEL -o OUT` writes the model with the inferred types")
        place = self.host.place(index) if index >= 0 else None
        message = f"{name!r} is not what the model declares: {reason}"
        return Diagnostic(code, message, place, operands, tuple(notes), name)

"""Types that the model declares for computed tensors: claims to check, and a last resort after an unknown operator."""

from __future__ import annotations

import re
from typing import Any

from onnx import ValueInfoProto

from shapecheck.solver.graph_solver import GraphSolver
from shapecheck.symbolic import Condition, Expr, FormulaError, Kind, Symbol, eq, negate, parse_formula, substitute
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
)
from shapecheck.typed.symbols import Origin
from shapecheck.typed.type_protos import read_type

FALSE, NARROW = codes.FALSE_DECLARATION, codes.NARROW_DECLARATION
_MACHINE_MADE = re.compile(r"^unk__|_dim_\d+$|^u\d+$|\W")


class Declarations:
    def __init__(self, frame: GraphSolver, pins: dict[Symbol, Any]) -> None:
        self.frame, self.pins = frame, pins
        self.values: list[ValueInfoProto] = [*frame.graph.proto.value_info[:], *frame.graph.proto.output[:]]
        self.filled: set[str] = set()  # tensors whose type rests on their declaration
        self.names: dict[Symbol, str] = {}  # what the model calls a data-dependent size
        self._claims: dict[str, Any] = {}
        self._made_up: dict[str, Any] = {}
        self._by_name: dict[str, ValueInfoProto] = {}
        self._gaps: set[str] = set()  # tensors left unresolved for want of a rule

    def _claim(self, label: str) -> Any:
        """The size that a dim_param stands for; the text itself where it is a made-up name."""
        if label not in self._claims:
            symbol = self.frame.session.symbols.find(label)
            try:
                if symbol is None and not label.isidentifier():
                    self._claims[label] = substitute(parse_formula(label, self._input_size), self.pins)
                else:
                    self._claims[label] = self.pins.get(symbol, symbol) if symbol and symbol.is_input else label
            except (FormulaError, ZeroDivisionError):
                self._claims[label] = label
        return self._claims[label]

    def _input_size(self, name: str) -> Symbol:
        symbol = self.frame.session.symbols.find(name)
        if symbol is None or not symbol.is_input:
            raise FormulaError(name)
        return symbol

    def fill_gaps(self, index: int, result: tuple[int, ...]) -> tuple[int, ...]:
        """Carry on past an unknown operator with the declared types of what it, and the nodes after it, compute."""
        frame, session = self.frame, self.frame.session
        _, inputs, outputs = frame.graph.steps[index]
        if index not in frame.unruled and self._gaps.isdisjoint(inputs):
            return result
        self._by_name = self._by_name or {value.name: value for value in self.values}
        numbers = list(result)
        for position, name in enumerate(outputs):
            if name in self._by_name and not session.resolved[numbers[position]]:
                inferred = session.facts[numbers[position]]
                fact = fill(inferred, read_type(self._by_name[name].type, self._claim))
                if fact != inferred:
                    self.filled.add(name)
                    numbers[position] = session.intern(self._with_symbols(fact, name, frame.place(index)))
        self._gaps.update(name for name, number in zip(outputs, numbers) if name and not session.resolved[number])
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
                dims[axis] = self.frame.session.symbols.fresh(hint, Kind.DATA, Origin(name, axis, place))
        return fact._replace(shape=fact.shape and tuple(dims))

    def check(self) -> list[Diagnostic]:
        """One diagnostic for each false claim, but none for those that only repeat an earlier one."""
        frame, ids = self.frame, self.frame.ids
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
                        self._compare(frame.knowledge.simplify_fact(frame.session.facts[number]), claim),
                    )
                claim, clash = verdict
                if clash and value.name not in frame.graph.inputs:
                    found.setdefault(clash, []).append((frame.graph.producers.get(value.name, -1), value.name, claim))
        return [
            self._diagnostic(code, why, sorted(cases, key=lambda case: case[0])) for (code, why), cases in found.items()
        ]

    def _compare(self, fact: AnyFact, claim: AnyFact) -> tuple[codes.Code, str] | None:
        if fact[:2] == claim[:2]:
            return None
        if isinstance(claim, OptionalFact) and not isinstance(fact, OptionalFact):
            claim = claim.element
        if fact[0] != claim[0] and len({schema_type(claim), schema_type(fact)} - {None}) > 1:
            return FALSE, "its element type is {1}, not {0}".format(*(describe(f).split("[")[0] for f in (claim, fact)))
        if not isinstance(fact, Fact) or not isinstance(claim, Fact) or fact.shape is None or claim.shape is None:
            return None
        if len(fact.shape) != len(claim.shape):
            return FALSE, f"its rank is {len(fact.shape)}, not {len(claim.shape)}"
        clashes = [
            c
            for pair in zip(fact.shape, claim.shape)
            if None not in pair and pair[0] != pair[1] and (c := self._compare_dim(*pair))
        ]
        return min(clashes, key=lambda clash: clash[0] != FALSE, default=None)

    def _compare_dim(self, size: Any, claim: Any) -> tuple[codes.Code, str] | None:
        knowledge = self.frame.knowledge
        if isinstance(claim, str):
            if isinstance(size, Symbol) and not size.is_input and not _MACHINE_MADE.search(claim):
                self.names.setdefault(size, claim)
            first = self._made_up.setdefault(claim, size)
            if (
                first == size
                or any(not s.is_input for s in symbols_in((first, size)))
                or knowledge.environment.decide(eq(first, size))
            ):
                return None
            return NARROW, f"{claim!r} names both {dim_text(first)} and {self._text(size)}"
        same = knowledge.simplify(eq(size, claim))
        if same is True:
            return None
        nonempty = knowledge.nonempty()
        if nonempty.refutes(same):
            return FALSE, f"the size is {self._text(size)}, never {dim_text(claim)}"
        if nonempty.entails(same):
            return None
        if isinstance(claim, Expr) and not isinstance(claim, Symbol) and isinstance(same, Condition):
            holding = [*knowledge.requirements, *knowledge.assumptions, *knowledge.definitions]
            if find_sizes([*holding, negate(same)]) is None:  # two formulas may agree although we cannot prove it
                return None
        return NARROW, f"the size is {self._text(size)}, which is {dim_text(claim)} only at some sizes"

    def _text(self, size: Any) -> str:
        return dim_text(self.frame.knowledge.environment.compact(size))

    def _diagnostic(self, code: codes.Code, reason: str, cases: list[tuple[int, str, AnyFact]]) -> Diagnostic:
        index, name, claim = cases[0]
        declared = describe(claim, lambda dim: dim if isinstance(dim, str) else dim_text(dim))
        operands = (
            Operand("declared", name, declared),
            Operand("inferred", name, describe(self.frame.current(name), self._text)),
        )
        others = len({case[1] for case in cases}) - 1
        notes = [f"{others} later {'tensor is' if others == 1 else 'tensors are'} declared likewise"] * bool(others)
        notes.append("`shapecheck MODEL -o OUT` writes the model with the inferred types")
        place = self.frame.place(index) if index >= 0 else None
        message = f"{name!r} is not what the model declares: {reason}"
        return Diagnostic(code, message, place, operands, tuple(notes), name)

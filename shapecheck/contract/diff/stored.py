"""A stored JSON report as the old side of a comparison.

Its inputs become a model without nodes, which gives them their symbols and takes the caller's sizes as any model does.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache
from typing import Any, TypeAlias

import attrs
import onnx

from shapecheck.contract.diff.interfaces import Interface, Translation
from shapecheck.contract.diff.plain_changes import clash
from shapecheck.contract.diff.versions import Header, Landmarks, Version
from shapecheck.errors import ShapecheckError
from shapecheck.graph import Model, dtypes
from shapecheck.graph.operations import text
from shapecheck.solver.mode import Assuming
from shapecheck.solver.solving import solve
from shapecheck.symbolic import (
    Condition,
    Dim,
    FormulaError,
    Kind,
    Symbol,
    Truth,
    eq,
    parse_condition,
    parse_formula,
)
from shapecheck.symbolic.parsing import MAX_LENGTH
from shapecheck.typed import codes
from shapecheck.typed.conditions import Assumption, Conditions, Demand, Proviso, Requirement, Unchecked
from shapecheck.typed.diagnostics import Phrase, Place
from shapecheck.typed.facts import AnyFact, Fact, MapFact, OptionalFact, SequenceFact, innermost
from shapecheck.typed.given import Given
from shapecheck.typed.model import TypedModel
from shapecheck.typed.symbols import Cause, Origin
from shapecheck.typed.type_protos import Named, write_type

Json: TypeAlias = Mapping[str, Any]  # as it was read; a value of the wrong type ends as an error that names the file

_STORED = Demand(None, Phrase("is stored with this need"))


def _fact(entry: Json, size: Named) -> AnyFact:
    def dim(value: int | str | None) -> Dim | None:
        if value is None or (type(value) is int and value >= 0):
            return value
        if not isinstance(value, str):
            raise TypeError(f"{value!r} is no size")
        named: Dim | None = size(value)
        return named

    match entry.get("kind"):
        case "sequence":
            return SequenceFact(_fact(entry["element"], size), dim(entry["length"]))
        case "optional":
            return OptionalFact(_fact(entry["element"], size))
        case "map":
            return MapFact(dtypes.BY_NAME[entry["key"]] if entry.get("key") else 0, _fact(entry["element"], size))
    shape = entry["shape"]
    return Fact(dtypes.BY_NAME[entry["dtype"]] if entry["dtype"] else 0, None if shape is None else (*map(dim, shape),))


def _looks_like(stored: AnyFact | None, fact: AnyFact) -> bool:
    """Formulas aside, which each release may find and spell its own way."""
    if stored is None or clash(stored, fact):
        return False
    sizes = zip(innermost(stored).shape or (), innermost(fact).shape or ())
    return all([was == now for was, now in sizes if isinstance(was, int)])


class StoredVersion(Version):
    def __init__(self, report: Json, name: str) -> None:
        self.name = name
        try:
            self._read(report, report.get("contract") or {})
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ShapecheckError(f"{name}: cannot read the report: {cause}") from None

    def _read(self, report: Json, contract: Json) -> None:
        if report["schema_version"] != 1:
            raise ValueError(f"its schema_version is {report['schema_version']!r}, which needs a later shapecheck")
        if report["failure"]:
            raise ValueError(f"its model was not checked ({report['failure']})")
        digests = contract.get("fingerprints") or {}
        self._landmarks = Landmarks(digests.get("whole"), {*digests.get("nodes", ())}, {**digests.get("outputs", {})})
        self.header = None
        if contract:
            defaults = {name: _fact(entry, lambda _: None) for name, entry in contract["defaults"].items()}
            opsets = {domain: int(version) for domain, version in contract["opsets"].items()}
            self.header = Header(defaults, opsets, int(contract["ir_version"]), frozenset(contract["made_up"]))
        tensors = report["tensors"]
        self._tensors = {} if contract else {x: _fact(entry, lambda _: None) for x, entry in tensors.items()}
        self._model = _of_inputs_alone({name: _fact(tensors[name], str) for name in report["inputs"]})
        self._values = dict(contract.get("values", {}))
        bare = solve(self._model, Given(values=self._values))
        symbols = _Symbols(bare, contract.get("symbols", {}))
        outputs = {
            name: _fact(tensors[name], symbols.size) if name in tensors else Fact() for name in report["outputs"]
        }
        errors = [codes.CODES.get(x["code"]) for x in report["diagnostics"] if x["severity"] == "error"]
        self._whole = attrs.evolve(
            Interface.of(bare),
            outputs=outputs,
            conditions=_conditions(report, contract, symbols),
            origins=symbols.origins,
            extremes=symbols.extremes,
            runs=all([code and code.stage in (codes.Stage.DECLARATION, codes.Stage.WISH) for code in errors]),
        )

    def _solve(self, given: Given, assuming: Assuming) -> Interface:
        given = attrs.evolve(given, values={**given.values, **self._values})
        bare, whole = Interface.of(solve(self._model, given)), self._whole
        translation = Translation(whole, bare)
        listed, translate = whole.conditions, translation.condition
        provisos = [
            attrs.evolve(p, enough=translate(p.enough), safe_formula=_safe(p, translate)) for p in listed.provisos
        ]
        # Outside its assumptions a report says nothing, so such requests count as not accepted.
        needs, assumed = [translate(r.formula) for r in listed.requirements], list(map(translate, whole.assumed))
        stated = list(map(translate, listed.stated))
        is_refused = any([c is False for c in (*needs, *assumed, *stated, *[p.enough for p in provisos if p.is_exact])])
        conditions = Conditions(
            requirements=tuple([Requirement(_STORED, c) for c in _open(needs)]),
            provisos=tuple(provisos),
            unchecked=listed.unchecked,
            assumptions=tuple(map(Assumption, _open(assumed))),
            stated=(*bare.conditions.stated, *_open(stated), *[r.formula for r in bare.conditions.requirements]),
            definitions=_open(map(translate, listed.definitions)),
        )
        computed = {
            translation.foreign[x]: origin for x, origin in whole.origins.items() if x not in translation.matched
        }
        return attrs.evolve(
            bare,
            outputs={name: translation.fact(fact) for name, fact in whole.outputs.items()},
            conditions=conditions,
            origins={**bare.origins, **computed},
            extremes=translation.extremes,
            runs=bare.runs and whole.runs and not is_refused,
            typed=None,
        )

    def landmarks(self, fed: Collection[str]) -> Landmarks:
        return self._landmarks

    def resembles(self, typed: TypedModel, place: Place | None) -> bool:
        """In a report of the first release, the tensors of the node have the same names and fixed sizes."""
        if place is None or self.header:
            return False
        node = place.nodes[0]
        names = [name for name in (*node.inputs, *node.operation.captures, *node.outputs) if name]
        return all([_looks_like(self._tensors.get(text(name)), typed.graph.facts.get(name, Fact())) for name in names])


def _open(conditions: Iterable[Truth]) -> tuple[Condition, ...]:
    return tuple([condition for condition in conditions if isinstance(condition, Condition)])


def _safe(proviso: Proviso, translate: Callable[[Truth], Truth]) -> Truth | None:
    return None if proviso.safe_formula is None else translate(proviso.safe_formula)


def _of_inputs_alone(inputs: Mapping[str, AnyFact]) -> Model:
    proto = onnx.ModelProto(ir_version=10, opset_import=[onnx.OperatorSetIdProto(version=21)])
    proto.graph.name = "inputs"
    for name, fact in inputs.items():
        write_type(fact, proto.graph.input.add(name=name).type, str)
    return Model(proto)


class _Symbols:
    """A report's symbols: those of its inputs, and one for each other name as it is met."""

    def __init__(self, bare: TypedModel, listed: Json) -> None:
        self.origins = dict(bare.symbols.origins)
        self.inputs = bare.symbols
        self._listed = listed
        self._by_label = {entry["label"]: name for name, entry in listed.items()}
        self._ends: dict[str, dict[str, Symbol]] = {}
        self._elements = {(o.tensor, o.axis): x for x, o in self.origins.items() if x.kind is Kind.VALUE}
        self.named = cache(self._named)
        for name, entry in listed.items():
            if entry["kind"] in ("least", "greatest"):
                self._ends.setdefault(entry["tensor"], {})[entry["kind"]] = self.named(name)

    @property
    def extremes(self) -> dict[str, tuple[Symbol, Symbol]]:
        return {name: (ends["least"], ends["greatest"]) for name, ends in self._ends.items()}

    def _named(self, name: str) -> Symbol:
        entry = self._listed.get(name, {})
        kind = entry.get("kind")
        if kind == "element" and (found := self._elements.get((entry["tensor"], entry["position"]))):
            return found
        if kind in (None, "size") and (found := self.inputs.find(entry.get("label", name))):
            return found
        is_size = kind in (None, "size", "count", "lost")
        symbol = Symbol(name, Kind.DATA if is_size else Kind.VALUE, serial=len(self.origins))
        self.origins[symbol] = Origin("", place=Place(()), cause=Cause.SIZES if kind in (None, "lost") else Cause.RUN)
        return symbol

    def size(self, spelling: str) -> Dim | None:
        if spelling in self._by_label or self.inputs.find(spelling):
            return self.named(self._by_label.get(spelling, spelling))
        try:
            return parse_formula(spelling, self.named)
        except FormulaError:  # a name of the model's own for a size that the data decides, or a formula past our limits
            return None

    def condition(self, spelling: str) -> Truth | None:
        """None for one past our limits; leaving it out only makes the old model seem to accept more."""
        return None if len(spelling) > MAX_LENGTH else parse_condition(spelling, self.named)

    def assumption(self, spelling: str) -> Truth | None:
        """None for words, such as "'k' keeps its default"."""
        try:
            return self.condition(spelling)
        except FormulaError:
            return None

    def tied(self) -> list[Truth]:
        """What an input size was stated to be, where that is a formula."""
        labels = [x for x in self.inputs.origins if x.is_input and self._listed and x.label not in self._by_label]
        formulas = {x: self.size(f"({x.label})") for x in labels}
        return [eq(x, size) for x, size in formulas.items() if size is not None and not isinstance(size, Symbol)]


def _conditions(report: Json, contract: Json, symbols: _Symbols) -> Conditions:
    def parsed(texts: Iterable[str], read: Callable[[str], Truth | None] = symbols.condition) -> tuple[Condition, ...]:
        return _open([condition for condition in map(read, texts) if condition is not None])

    provisos = []
    for entry in report.get("provisos", ()):
        enough, safe = (symbols.condition(x) if x else None for x in (entry.get("enough"), entry["safe"]))
        is_exact = enough is not None and entry["exact"] is True
        provisos.append(
            Proviso(_STORED, entry["condition"], False if enough is None else enough, safe, is_exact=is_exact)
        )
    assumed = parsed([entry["condition"] for entry in report["assumptions"]], symbols.assumption)
    return Conditions(
        requirements=tuple([Requirement(_STORED, c) for c in parsed([x["condition"] for x in report["requirements"]])]),
        provisos=tuple(provisos),
        unchecked=tuple([Unchecked(_STORED) for _ in report.get("unchecked", ())]),
        assumptions=tuple([Assumption(c) for c in assumed if c.symbols <= symbols.inputs.origins.keys()]),
        stated=(*parsed(contract.get("stated", ())), *_open(symbols.tied())),
        definitions=parsed(contract.get("bounds", ())),
    )

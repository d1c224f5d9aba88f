"""The two sides of a comparison: a model that can be solved again, or what a report has kept of one."""

from __future__ import annotations

import abc
from collections.abc import Collection, Mapping
from functools import cached_property

import attrs

from shapecheck.contract.budgets import solving_cost
from shapecheck.contract.diff.fingerprints import Fingerprints
from shapecheck.contract.diff.interfaces import Interface
from shapecheck.contract.diff.output_names import made_up_outputs, numbered
from shapecheck.errors import ShapecheckError
from shapecheck.graph import Model
from shapecheck.graph.format_rules import FIRST_IR_WITH_DEFAULTS
from shapecheck.solver.mode import FOR_ALL_DATA, Assuming, Mode
from shapecheck.solver.solving import solve
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Place
from shapecheck.typed.facts import AnyFact
from shapecheck.typed.given import Given
from shapecheck.typed.model import TypedModel
from shapecheck.typed.type_protos import read_type

# A mask that is named `past + seq` may be sent longer, and such requests count.
USUAL = FOR_ALL_DATA.assuming & ~Assuming.NAMED_FORMULAS


@attrs.frozen
class Header:
    """What a file says of itself, beside its types."""

    defaults: Mapping[str, AnyFact]  # the inputs that may be fed, with their fixed sizes
    opsets: Mapping[str, int]  # without the domains of its own functions
    ir_version: int
    made_up: frozenset[str]  # the outputs that nobody named

    @classmethod
    def of(cls, model: Model) -> Header:
        proto, graph = model.file.proto, model.graph
        may_be_fed = graph.proto.input if proto.ir_version >= FIRST_IR_WITH_DEFAULTS else ()
        own = {domain for domain, _, _ in model.functions} - {""}
        return cls(
            {value.name: read_type(value.type) for value in may_be_fed if value.name in graph.initializers},
            {domain: version for domain, version in model.opsets.items() if domain not in own},
            proto.ir_version,
            made_up_outputs(model),
        )


@attrs.frozen
class Landmarks:
    """Fingerprints that a model is known to have."""

    whole: str | None = None
    nodes: Collection[str] = ()
    outputs: Mapping[str, str] = attrs.Factory(dict)


class Version(abc.ABC):
    name: str
    header: Header | None  # the first release's reports have none
    work = 0  # what solving it has cost so far, in nodes
    cost = 0  # of the latest solve

    def solved(self, given: Given, assuming: Assuming = USUAL) -> Interface:
        return self.plain if given == Given() and assuming == USUAL else self._solve(given, assuming)

    @abc.abstractmethod
    def _solve(self, given: Given, assuming: Assuming) -> Interface: ...

    @abc.abstractmethod
    def landmarks(self, fed: Collection[str]) -> Landmarks: ...

    def resembles(self, typed: TypedModel, place: Place | None) -> bool:
        """Whether another model's node is one of its own, as far as can be told without fingerprints."""
        return False

    @property
    def defaults(self) -> Mapping[str, AnyFact]:
        return self.header.defaults if self.header else {}

    @property
    def made_up(self) -> frozenset[str]:
        return self.header.made_up if self.header else numbered(self.plain.outputs)

    @cached_property
    def plain(self) -> Interface:
        """For any request."""
        return self._solve(Given(), USUAL)


class ModelVersion(Version):
    header: Header

    def __init__(self, model: Model, name: str, runtime: str | None) -> None:
        self.model, self.name, self.header, self.runtime = model, name, Header.of(model), runtime
        self._fingerprints: dict[frozenset[str], Fingerprints] = {}

    @property
    def typed(self) -> TypedModel:
        """For any request."""
        assert self.plain.typed is not None  # only a stored report has none
        return self.plain.typed

    def _solve(self, given: Given, assuming: Assuming) -> Interface:
        mode = Mode(assuming, explains_errors=False)
        typed = solve(self.model, attrs.evolve(given, runtime=self.runtime), mode, self.name)
        self.cost = solving_cost(typed)
        self.work += self.cost
        for error in typed.errors:
            if error.code == codes.INTERNAL_ERROR:
                where = error.place or "no node"
                raise ShapecheckError(f"{self.name}: a fault in shapecheck or a rule, at {where}: {error.message}")
        return Interface.of(typed)

    def fingerprints(self, fed: Collection[str]) -> Fingerprints:
        if (key := frozenset(fed)) not in self._fingerprints:
            self._fingerprints[key] = Fingerprints(self.model, key)
        return self._fingerprints[key]

    def landmarks(self, fed: Collection[str]) -> Landmarks:
        found = self.fingerprints(fed)
        return Landmarks(found.whole, found.nodes, found.outputs)

"""Types that the model declares for computed tensors: claims to check, and a last resort after an unknown operator."""

from __future__ import annotations

from collections.abc import Mapping

from onnx import ValueInfoProto

from shapecheck.solver.audit import Audit, Finding
from shapecheck.solver.claims import Clash, Gravity, Labels
from shapecheck.solver.graph_solver import GraphSolver
from shapecheck.symbolic import Dim, Kind, Symbol
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Diagnostic, Operand, Place
from shapecheck.typed.facts import AnyFact, Fact, describe, dim_text, fill, innermost
from shapecheck.typed.given import Given
from shapecheck.typed.misdeclared import Misdeclared
from shapecheck.typed.symbols import Cause, Origin
from shapecheck.typed.type_protos import read_type

_CODES = {
    Gravity.FALSE: codes.FALSE_DECLARATION,
    Gravity.NARROW: codes.NARROW_DECLARATION,
    Gravity.HARMLESS_FALSE: codes.HARMLESS_DECLARATION,
    Gravity.HARMLESS_NARROW: codes.NARROW_DECLARATION,
}


class Declarations:
    def __init__(self, host: GraphSolver, pins: Mapping[Symbol, Dim]) -> None:
        self.host, self.labels = host, Labels(host.shared.symbols, pins)
        self.misdeclared: list[Misdeclared] = []
        self.filled: set[str] = set()  # tensors whose type rests on their declaration
        self._by_name: dict[str, ValueInfoProto] = {}
        self._gaps: set[str] = set()  # tensors left unresolved for want of a rule

    def fill_gaps(self, host: GraphSolver, index: int, result: tuple[int, ...]) -> tuple[int, ...]:
        """Carry on past an unknown operator with the declared types of what it, and the nodes after it, compute."""
        shared = host.shared
        _, inputs, outputs = host.graph.steps[index]
        if index not in host.unruled and self._gaps.isdisjoint(inputs):
            return result
        proto = host.graph.proto
        self._by_name = self._by_name or {value.name: value for value in (*proto.value_info, *proto.output)}
        numbers = list(result)
        for position, name in enumerate(outputs):
            if name in self._by_name and not shared.resolved[numbers[position]]:
                inferred = shared.facts[numbers[position]]
                fact = fill(inferred, read_type(self._by_name[name].type, self.labels.meaning))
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
        dims = list(fact.shape or ())
        for axis, dim in enumerate(dims):
            if dim is None or isinstance(dim, str) or (isinstance(dim, int) and dim < 0):
                hint = dim if isinstance(dim, str) else f"{name}_{axis}"
                dims[axis] = self.host.shared.symbols.fresh(hint, Kind.DATA, Origin(name, axis, place, Cause.RUN))
        return fact._replace(shape=fact.shape and tuple(dims))

    def check(self, given: Given) -> list[Diagnostic]:
        """One diagnostic for each way in which claims fail, and one for all those that no runtime acts on."""
        audit = Audit(self.host, self.labels, given)
        groups: dict[Clash | None, list[Finding]] = {}
        for finding in audit.findings:
            host, name = finding.host, finding.value.name
            if host is not self.host:
                self.misdeclared.append(Misdeclared.at(host.path, host.graph, name, host.fact(name)))
            is_harmless = finding.clash.gravity >= Gravity.HARMLESS_FALSE
            groups.setdefault(None if is_harmless else finding.clash, []).append(finding)
        return [*audit.faults, *[self._diagnostic(group) for group in groups.values()]]

    def _diagnostic(self, group: list[Finding]) -> Diagnostic:
        first = min(group, key=_precedence)
        host, name = first.host, first.value.name
        claim = read_type(first.value.type, self.labels.meaning)
        operands = (
            Operand("declared", name, describe(claim, lambda dim: dim if isinstance(dim, str) else dim_text(dim))),
            Operand("inferred", name, describe(host.current(name), first.judge.text)),
        )
        others = len({(finding.host.graph, finding.value.name) for finding in group}) - 1
        are = "tensor is" if others == 1 else "tensors are"
        is_alike = all([finding.clash == first.clash for finding in group])
        how = f"later {are} declared likewise" if is_alike else f"more {are} declared wrongly, and as harmlessly"
        notes = [f"{others} {how}"] * bool(others)
        place = host.place_or_own(host.graph.producers.get(name))
        message = f"{name!r} is not what the model declares: {first.clash.reason}"
        return Diagnostic(_CODES[first.clash.gravity], message, place, operands, tuple(notes), name)


def _precedence(finding: Finding) -> tuple[int, int, int]:
    """The gravest comes first, then the outermost, then the earliest."""
    return finding.clash.gravity, len(finding.host.path), finding.host.graph.producers.get(finding.value.name, -1)

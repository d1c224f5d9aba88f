"""Every declared type, at any depth, held against what was inferred."""

from __future__ import annotations

from collections.abc import Iterator

import attrs
from onnx import ValueInfoProto

from shapecheck.graph.format_rules import element_type_fault, element_types
from shapecheck.graph.operations import text
from shapecheck.solver.claims import Clash, Gravity, Judge, Labels, other_kind, other_shape
from shapecheck.solver.first_turns import first_turns
from shapecheck.solver.graph_solver import GraphSolver
from shapecheck.solver.model_solver import ABSENT
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Diagnostic
from shapecheck.typed.facts import AnyFact, Fact, describe, innermost, type_only
from shapecheck.typed.given import Given
from shapecheck.typed.type_protos import read_type

_NEVER = (Gravity.FALSE, Gravity.HARMLESS_FALSE)


@attrs.frozen
class Finding:
    clash: Clash
    host: GraphSolver
    judge: Judge
    value: ValueInfoProto


class Audit:
    """`faults` are those of declarations that are invalid whatever the graph computes."""

    def __init__(self, main: GraphSolver, labels: Labels, given: Given) -> None:
        self._main, self._labels = main, labels
        self._ir_version = main.shared.model.ir_version
        self._knows_more_than_runtime = given.has_sizes or bool(given.assume)
        self._seen: set[GraphSolver] = set()  # like calls share a body
        self._declared: dict[bytes, AnyFact] = {}
        self._checked_dtypes: set[int] = set()
        self._inputs = {value.name: value for value in main.graph.proto.input}
        self._restated: list[ValueInfoProto] = []  # entries that give an input another type than its own
        self.faults: list[Diagnostic] = []
        judge = Judge(main.scope, labels)
        found = self._walk(main, judge, is_live=True, by_turns=True)
        found += self._restated_inputs(judge)
        self.findings = [finding for finding in found if finding.clash.gravity is not Gravity.OPEN]

    def _walk(self, host: GraphSolver, judge: Judge, *, is_live: bool, by_turns: bool) -> list[Finding]:
        self._seen.add(host)
        weights = set(map(host.ids.__getitem__, host.graph.initializers))
        for dtype in sorted({innermost(host.shared.facts[number]).dtype for number in weights} - self._checked_dtypes):
            self._check_element_type(host, "an initializer", dtype)
        found = list(self._own(host, judge, is_live=is_live))
        for index, bodies in host.bodies.items():
            is_loop = host.graph.steps[index][0].qualified_name == "Loop"
            for body in [body for body in bodies.values() if body not in self._seen]:
                runs = is_live and body.completes
                inner = self._walk(body, self._judge_of(body, judge), is_live=runs, by_turns=by_turns)
                if is_loop:
                    self._check_condition(host, index, body)
                if is_loop and runs and by_turns and any([f.clash.gravity not in _NEVER for f in inner]):
                    inner += self._by_turns(host, index, body, judge, inner)
                found += inner
        return found

    def _judge_of(self, body: GraphSolver, outer: Judge) -> Judge:
        return Judge(body.scope, self._labels, outer, body.guard)

    def _by_turns(
        self, host: GraphSolver, index: int, body: GraphSolver, judge: Judge, general: list[Finding]
    ) -> list[Finding]:
        """A runtime takes what a body declares to hold in every turn, and folds it into constants."""
        known = {(f.host.graph, f.value.name) for f in general if f.clash.gravity in _NEVER}
        found = []
        for number, turn in enumerate(first_turns(host, index, body), 1):
            for finding in self._walk(turn, self._judge_of(turn, judge), is_live=True, by_turns=False):
                key = finding.host.graph, finding.value.name
                if finding.clash.gravity in _NEVER and key not in known:
                    known.add(key)
                    reason = f"in turn {number}, {finding.clash.reason.replace('never', 'not')}"
                    found.append(attrs.evolve(finding, clash=attrs.evolve(finding.clash, reason=reason)))
        return found

    def _own(self, host: GraphSolver, judge: Judge, *, is_live: bool) -> Iterator[Finding]:
        proto, ids = host.graph.proto, host.ids
        interface, inputs = self._interface(host), self._inputs if host is self._main else {}
        verdicts: dict[object, Clash | None] = {}
        for value in (*proto.input[:], *proto.value_info[:], *proto.output[:]):
            name, claim = value.name, value.type.SerializeToString()
            if name not in inputs:
                key = ids.get(name, ABSENT), claim, name in interface
            else:
                key = ABSENT, claim, False
                if value is not inputs[name] and value.type != inputs[name].type:
                    self._restated.append(value)
            if key not in verdicts:
                declared = self._read(host, value, claim)
                is_judged = key[0] != ABSENT
                verdicts[key] = self._judge(host, judge, value, declared, key[2], is_live) if is_judged else None
            clash = verdicts[key]
            if clash is None and is_live:
                continue
            if clash is None:
                clash = self._shape_in_dead_body(host, value)
            elif clash.gravity is Gravity.FALSE and name not in interface and _is_ignored(host, value):
                clash = attrs.evolve(clash, gravity=Gravity.HARMLESS_FALSE)
            if clash:
                yield Finding(clash, host, judge, value)

    def _judge(
        self, host: GraphSolver, judge: Judge, value: ValueInfoProto, declared: AnyFact, is_output: bool, is_live: bool
    ) -> Clash | None:
        fact = host.fact(value.name)
        if type(fact) is Fact and type(declared) is Fact and fact.dtype == declared.dtype:
            if fact.shape == declared.shape and fact.shape is not None and None not in fact.shape:
                return None  # as for every weight
        elif clash := _blank_element_type(fact, value, declared):
            return clash
        if not is_live:
            reason = other_kind(fact, declared)
            return Clash(Gravity.FALSE, reason) if reason else None
        if is_output and host is not self._main:
            declared = read_type(value.type)
        return judge.compare(host.scope.simplify_fact(type_only(fact)), declared, on_interface=is_output)

    def _restated_inputs(self, judge: Judge) -> Iterator[Finding]:
        """Runtimes go by an input's own type, and callers also by that of an output."""
        for value in self._restated:
            own, declared = read_type(self._inputs[value.name].type), read_type(value.type)
            if reason := other_kind(own, declared) or other_shape(own, declared):
                gravity = Gravity.FALSE if value in self._main.graph.proto.output else Gravity.HARMLESS_FALSE
                yield Finding(Clash(gravity, reason), self._main, judge, value)

    def _interface(self, host: GraphSolver) -> set[str]:
        """The tensors that are outputs of the model. A branch repeats their dim names, which are checked outside."""
        outputs = self._main.graph.outputs
        if host is self._main:
            return set(outputs)
        if len(host.path) > 1 or host.path[0].operation.qualified_name != "If":
            return set()
        return {inner for inner, outer in zip(host.graph.outputs, host.path[0].outputs) if outer in outputs}

    def _read(self, host: GraphSolver, value: ValueInfoProto, serialized: bytes) -> AnyFact:
        declared = self._declared.get(serialized)
        if declared is None:
            declared = self._declared[serialized] = read_type(value.type, str)
            for dtype in [declared.dtype] if type(declared) is Fact and declared.dtype else element_types(value.type):
                if dtype not in self._checked_dtypes:
                    self._check_element_type(host, repr(text(value.name)), dtype)
        return declared

    def _check_element_type(self, host: GraphSolver, what: str, dtype: int) -> None:
        self._checked_dtypes.add(dtype)
        if fault := element_type_fault(dtype, self._ir_version):
            self.faults.append(Diagnostic(codes.MALFORMED_MODEL, f"{what} has {fault}", host.place_or_own()))

    def _shape_in_dead_body(self, host: GraphSolver, value: ValueInfoProto) -> Clash | None:
        """A runtime refuses one that contradicts an outer tensor. Others may be meant for other sizes than ours."""
        if self._knows_more_than_runtime or not (reason := other_shape(host.fact(value.name), read_type(value.type))):
            return None
        if value.name in host.graph.captures:
            return Clash(Gravity.FALSE, reason)
        main = self._main
        is_assumed = main.scope.assumptions or len(main.fed) < len(main.graph.inputs)
        return None if is_assumed else Clash(Gravity.HARMLESS_FALSE, reason)

    def _check_condition(self, host: GraphSolver, index: int, body: GraphSolver) -> None:
        """The body's condition is declared as the node's is, for a runtime merges the two types."""
        inputs, formals = host.graph.node(index).inputs, body.graph.proto.input
        if inputs[1:] and inputs[1] and formals[1:]:
            given, declared = host.fact(inputs[1]), read_type(formals[1].type)
            if other_shape(given, declared):
                message = f"Loop has the condition {describe(given)}, but its body takes {describe(declared)}"
                if (fault := Diagnostic(codes.MALFORMED_MODEL, message, host.place(index))) not in self.faults:
                    self.faults.append(fault)


def _blank_element_type(fact: AnyFact, value: ValueInfoProto, declared: AnyFact) -> Clash | None:
    """A type may be left out, but runtimes refuse one that is set to UNDEFINED."""
    if innermost(declared).dtype or not innermost(fact).dtype or not value.type.tensor_type.HasField("elem_type"):
        return None
    return None if value.type.tensor_type.elem_type else Clash(Gravity.FALSE, "its element type is set to UNDEFINED")


def _is_ignored(host: GraphSolver, value: ValueInfoProto) -> bool:
    """Whether runtimes pass over a false shape: the rank of a single number, or a loop's state that nothing reads."""
    name, graph = value.name, host.graph
    fact, declared = host.fact(name), read_type(value.type, str)
    if not isinstance(fact, Fact) or not isinstance(declared, Fact) or fact.dtype != declared.dtype:
        return False
    is_single = {*(fact.shape or ()), *(declared.shape or ())} == {1}
    if name not in graph.captures and any([node.operation.qualified_name == "Loop" for node in host.path]):
        readers = [graph.steps[index][0].op_type for index in graph.consumers.get(name, ())]
        is_unread = name in graph.inputs and not readers and name not in graph.outputs
        if is_unread or (is_single and "Shape" not in readers):  # Paddle's counters start as scalars, and become [1]
            return True
    node = graph.producer(name)
    return is_single and (node.operation.qualified_name == "Constant" if node else host.weight(name) is not None)

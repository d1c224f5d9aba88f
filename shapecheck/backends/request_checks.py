"""The lines with which a program binds its sizes and refuses a request."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from shapecheck.backends.expressions import Expressions
from shapecheck.backends.names import literal, tuple_of
from shapecheck.contract.admission import Admission
from shapecheck.symbolic import Symbol, Truth, to_text
from shapecheck.typed.facts import describe
from shapecheck.typed.model import TypedModel


class RequestChecks:
    """One that `relies` on the types hands over to the general program where they may not hold."""

    def __init__(self, typed: TypedModel, expressions: Expressions, parameters: Mapping[str, str]) -> None:
        self._admission, self._expressions, self._parameters = Admission(typed), expressions, parameters
        self._typed, self._bindings, self._formula = typed, self._admission.bindings, expressions.formula
        self._when_read = self._admission.when_read()
        self._hand_over = f"    return self.general().compute({', '.join(parameters.values())})"

    def lines(self, *, relies: bool, requires: bool) -> Iterator[str]:
        admission = self._admission
        requirements = admission.requirements if requires else []
        premises = admission.premises if relies or requirements else []
        when_read = dict.fromkeys(self._when_read, True) if relies else self._when_read
        is_lenient = any([when is not True for when in self._when_read.values()])
        tested = [*admission.stated, *premises, *[r.formula for r in requirements], *when_read.values()]
        elements = admission.element_reads(tested, self._parameters)
        self._expressions.symbols |= {x: self._expressions.names.fresh(x.name) for x in elements}
        if elements and relies and self._expressions.backend == "torch":
            yield from ('if self.device.type == "meta":  # it has no elements to test', self._hand_over)

        yield from self._bound_sizes(when_read, [x for x in self._bindings.axes if self._is_sure(x, when_read)])
        holders: dict[str, Truth] = dict.fromkeys([name for name, _ in elements.values()], True)
        yield from self._misfits(holders)
        yield from [f"{self._formula(symbol)} = {read}" for symbol, (_, read) in elements.items()]
        yield from self._bound_sizes(when_read, [x for x in self._bindings.axes if not self._is_sure(x, when_read)])
        others = {name: when for name, when in when_read.items() if name not in holders}
        if not (relies and is_lenient):
            yield from self._misfits(others)
        elif shapes := self._shapes(others):
            differences = [f"{self._parameters[name]}.shape != {shape}" for name, shape in shapes.items()]
            yield "if (  # an input may be a dummy for a branch that is not taken"
            yield from [f"    {'or ' * bool(position)}{test}" for position, test in enumerate(differences)]
            yield from ("):", self._hand_over)

        for condition in admission.stated:
            yield from self._refusal(condition, f"self.broken({literal(to_text(condition))}")
        for name, array in self._typed.values.items():
            expected = self._expressions.weight(array, name).replace("w.", "self.weights.", 1)
            yield f"self.require_value({literal(name)}, {self._parameters[name]}, {expected})"
        within = " and ".join([f"({text})" if " or " in text else text for text in map(self._formula, premises)])
        if premises and relies:
            yield from (f"if not ({within}):  # what the types below assume", self._hand_over)
        is_nested = bool(premises) and not relies
        yield from [f"if {within}:"] * is_nested
        for r in requirements:
            refusal = self._refusal(r.formula, f"self.unmet({literal(r.condition)}, {literal(r.reason)}")
            yield from ["    " * is_nested + line for line in refusal]

    def _axes(self, symbol: Symbol, when_read: Mapping[str, Truth]) -> dict[Truth, str]:
        """For each condition under which an input with this size is read, the first such axis."""
        found: dict[Truth, str] = {}
        for name, fact in self._bindings.tensors.items():
            if symbol in (fact.shape or ()):
                found.setdefault(when_read[name], f"{self._parameters[name]}.shape[{(fact.shape or ()).index(symbol)}]")
        return found

    def _is_sure(self, symbol: Symbol, when_read: Mapping[str, Truth]) -> bool:
        return True in self._axes(symbol, when_read)

    def _bound_sizes(self, when_read: Mapping[str, Truth], symbols: list[Symbol]) -> Iterator[str]:
        for symbol in symbols:
            axes = self._axes(symbol, when_read)
            *others, (_, last) = [(True, axes[True])] if True in axes else axes.items()
            cases = [f"{axis} if ({self._formula(when)}) else " for when, axis in others if when is not False]
            yield f"{self._formula(symbol)} = {''.join(cases)}{last}"

    def _misfits(self, when_read: Mapping[str, Truth]) -> Iterator[str]:
        for name, shape in self._shapes(when_read).items():
            given, declared = self._parameters[name], describe(self._bindings.tensors[name])
            yield f"if {given}.shape != {shape}:"
            yield f"    raise self.misfit({literal(name)}, {given}, {literal(declared)}, {shape})"

    def _shapes(self, when_read: Mapping[str, Truth]) -> dict[str, str]:
        return {name: shape for name, when in when_read.items() if (shape := self._shape(name, when))}

    def _shape(self, name: str, when: Truth) -> str:
        """What an input's shape must be, or "" if anything. A dummy is held only to the sizes that are numbers."""
        dims, given = self._bindings.tensors[name].shape or (), self._parameters[name]
        own = [f"{given}.shape[{axis}]" for axis in range(len(dims))]
        if not self._admission.fixed_axes(name) and (when is True or not dims):
            return ""
        sizes = [self._formula(d) if d is not None and self._bindings.can_evaluate(d) else x for d, x in zip(dims, own)]
        shape, numbers = tuple_of(sizes), tuple_of([str(d) if type(d) is int else x for d, x in zip(dims, own)])
        if when is not True and shape != numbers:
            shape = numbers if when is False else f"({shape} if ({self._formula(when)}) else {numbers})"
        return shape

    def _refusal(self, condition: Truth, call: str) -> Iterator[str]:
        symbols = sorted(getattr(condition, "symbols", ()), key=lambda symbol: symbol.serial)
        sizes = ", ".join([f"{literal(symbol.name)}: {self._formula(symbol)}" for symbol in symbols])
        yield f"if not ({self._formula(condition)}):"
        yield f"    raise {call}, {{{sizes}}})"

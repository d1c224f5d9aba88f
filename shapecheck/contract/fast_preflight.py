"""The pre-flight check as generated code, which accepts the usual request in about a microsecond."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Protocol

from shapecheck.contract.admission import FORMULA_FUNCTIONS, Admission
from shapecheck.contract.generality import for_all_data
from shapecheck.contract.preflight import ConcreteType, Preflight, Types, concrete
from shapecheck.contract.requests import Feeds, dtype_name
from shapecheck.graph import dtypes
from shapecheck.symbolic import Condition, Dim, Evaluator, Expr, Symbol, Truth, conditions, symbols_of, to_text
from shapecheck.typed.facts import AnyFact, Fact
from shapecheck.typed.model import TypedModel
from shapecheck.typed.symbols import Cause

_TEMPLATE = """def preflight(feeds, values=True):
    try:
        {unpack}
        if {fits}:
            if not values or {are_shapes}:
                {on_shapes}
            else:
                {on_arrays}
    except (KeyError, TypeError, ValueError, AttributeError, RuntimeError, ZeroDivisionError):
        pass
    return slowly(feeds, values)
"""


class Check(Protocol):
    def __call__(self, feeds: Feeds, values: bool = True) -> Types: ...


def compile_preflight(typed: TypedModel) -> Check:
    """Whatever the generated code does not accept goes to the thorough check."""
    thorough = Preflight(typed := for_all_data(typed))
    is_plain = len(thorough.bindings.tensors) == len(typed.inputs) and not typed.values
    if not (typed.runs and is_plain) or thorough.suffices is False:
        return thorough
    return _Writer(thorough).compiled()


class _Writer:
    """No text from the model enters the source: names are passed as values, and symbols are numbered."""

    def __init__(self, thorough: Preflight) -> None:
        self.thorough, self.typed, self.bindings = thorough, thorough.typed, thorough.bindings
        self.feeds = {name: f"x{position}" for position, name in enumerate(self.bindings.tensors)}
        self.variables = {x: f"{self.feeds[name]}_{axis}" for x, (name, axis) in self.bindings.axes.items()}
        self.accepted: dict[str, set[object]] = {name: {None} for name in self.feeds}  # dtype objects seen to fit
        self.scope: dict[str, object] = {"slowly": self._slowly, "new": tuple.__new__, "ConcreteType": ConcreteType}
        self.scope |= FORMULA_FUNCTIONS

    def _slowly(self, feeds: Feeds, values: bool) -> Types:
        found = self.thorough(feeds, values)
        for name, seen in self.accepted.items():
            if dtype_name(dtype := getattr(feeds[name], "dtype", None)) != "string":  # each length is a dtype
                seen.add(dtype)
        return found

    def compiled(self) -> Check:
        unpack, fits = self._interface()
        bindings = self.bindings
        required = [requirement.formula for requirement in bindings.requirements]
        fits += self._tests([*bindings.stated, *bindings.premises, *required, self.thorough.suffices])
        on_shapes = self._accepted([self.thorough.search.is_easy])
        needs, on_arrays = self._on_arrays()
        source = _TEMPLATE.format(
            unpack="; ".join(unpack) or "pass",
            fits=" and ".join(fits),
            are_shapes=" and ".join([f"type({self.feeds[name]}) in (tuple, list)" for name in needs or self.feeds])
            or "True",
            on_shapes=on_shapes,
            on_arrays=f"\n{' ' * 16}".join(on_arrays),
        )
        exec(source, self.scope)
        return self.scope["preflight"]  # type: ignore[return-value]

    def _value(self, x: object) -> str:
        self.scope[key := f"v{len(self.scope)}"] = x
        return key

    def _source(self, x: Dim | Truth | None) -> str:
        is_bound = x is not None and symbols_of(x) <= self.variables.keys()
        return (
            to_text(x, self.variables.__getitem__)
            if is_bound and not isinstance(x, bool)
            else str(x if is_bound else None)
        )

    def _tests(self, listed: Iterable[Truth]) -> list[str]:
        return [f"({self._source(condition)})" for condition in listed if condition is not True]

    def _interface(self) -> tuple[list[str], list[str]]:
        """Statements that take the request apart, and the tests of its names, element types and shapes."""
        lines, tests, later = [], [f"len(feeds) == {len(self.feeds)}"], []
        for name, fact in self.bindings.tensors.items():
            feed = self.feeds[name]
            axes = [f"{feed}_{axis}" for axis in range(len(fact.shape or ()))]
            lines += [f"{feed} = feeds[{self._value(name)}]", f"[{', '.join(axes)}] = getattr({feed}, 'shape', {feed})"]
            tests.append(f"getattr({feed}, 'dtype', None) in {self._value(self.accepted[name])}")
            for axis, dim in zip(axes, fact.shape or ()):
                if isinstance(dim, Symbol) and self.variables[dim] == axis:
                    tests.append(f"type({axis}) is int and {axis} >= 0")
                else:
                    later.append(f"{axis} == ({self._source(dim)})")
        return lines, tests + later

    def _on_arrays(self) -> tuple[list[str], list[str]]:
        """The inputs whose elements matter, and the statements that test those."""
        listed = self.typed.conditions
        doubted = [p.enough for p in listed.provisos if p.cause is Cause.INPUTS or p.safe is not None]
        assumed = [c for c in listed.assumed if not self._is_left_to_the_run(c)]
        tested = [
            *doubted,
            *[r.formula for r in self.thorough.on_data if not self._is_left_to_the_run(r.formula)],
            self.thorough.search.is_left_to_the_run,
            *[c for c in assumed if c not in self.bindings.premises],
        ]
        shapes = [fact.shape for fact in self.thorough.outputs.values() if isinstance(fact, Fact)]
        reads = Admission(self.typed).element_reads([*tested, *shapes], self.feeds)
        self.variables |= {symbol: f"e{symbol.serial}" for symbol in reads}
        lines = [f"{self.variables[symbol]} = {read}" for symbol, (_, read) in reads.items()]
        lines.append(self._accepted(tested))
        is_direct = all(
            [symbols_of(condition) <= self.variables.keys() for condition in doubted if condition is not False]
        )
        return [name for name, _ in reads.values()] if is_direct and False not in doubted else [], lines

    def _is_left_to_the_run(self, condition: Condition) -> bool:
        """As is what passes through the weights."""
        return any([self.typed.symbols.origins[symbol].cause is Cause.RUN for symbol in condition.symbols])

    def _accepted(self, tested: Iterable[Truth]) -> str:
        tests = self._tests(map(self._bound_part, tested))
        return f"if {' and '.join(tests)}: {self._result()}" if tests else self._result()

    def _bound_part(self, condition: Truth) -> Truth:
        """Those of a condition's cases that the request decides."""
        cases = condition.args if isinstance(condition, conditions.Or) else [condition]
        return conditions.any_of([case for case in cases if symbols_of(case) <= self.variables.keys()])

    def _result(self) -> str:
        items = [f"{self._value(name)}: {self._type(fact)}" for name, fact in self.thorough.outputs.items()]
        return f"return {{{', '.join(items)}}}"

    def _type(self, fact: AnyFact) -> str:
        dims = fact.shape or () if isinstance(fact, Fact) else ()
        if not isinstance(fact, Fact) or not any([isinstance(dim, Expr) for dim in dims]):
            return self._value(concrete(fact, Evaluator({})))
        shape = "".join([f"{self._source(dim)}, " for dim in dims])
        return f"new(ConcreteType, ({self._value(dtypes.NAMES.get(fact.dtype))}, ({shape})))"

"""The pre-flight check as generated code, which accepts the usual request in about a microsecond."""

from __future__ import annotations

from collections.abc import Iterable

from shapecheck.contract.admission import FORMULA_FUNCTIONS, Admission
from shapecheck.contract.containers import Unpacking, container_inputs
from shapecheck.contract.generality import for_all_data
from shapecheck.contract.preflight import Check, ConcreteType, Preflight, Types, concrete
from shapecheck.contract.requests import Feeds
from shapecheck.graph import dtypes
from shapecheck.symbolic import Condition, Dim, Evaluator, Expr, Truth, conditions, symbols_of, to_text
from shapecheck.typed.facts import AnyFact, Fact
from shapecheck.typed.model import TypedModel
from shapecheck.typed.symbols import Cause

_TEMPLATE = """def preflight(feeds, values=True):
    try:
        {take}
        if {are_shapes}:
            {unpack_shapes}
            if {fits}:
                {on_shapes}
        elif {have_dtypes}:
            {unpack_arrays}
            if {fits}:
                if not values:
                    {on_shapes}
                else:
                    {on_arrays}
    except (LookupError, TypeError, ValueError, AttributeError, RuntimeError, ZeroDivisionError):
        pass
    return slowly(feeds, values)
"""


def compile_preflight(typed: TypedModel) -> Check:
    """Whatever the generated code does not accept goes to the thorough check."""
    if typed.runs and (containers := container_inputs(typed)):
        return Unpacking(typed, containers, compile_preflight)
    thorough = Preflight(typed := for_all_data(typed))
    is_plain = len(thorough.bindings.tensors) == len(typed.inputs) and not typed.values
    if not (typed.runs and is_plain) or thorough.suffices is False:
        return thorough
    return _Writer(thorough).compiled()


class _Writer:
    """No text from the model enters the source: names are passed as values, and symbols are numbered."""

    def __init__(self, thorough: Preflight) -> None:
        self.thorough, self.typed, self.bindings = thorough, thorough.typed, thorough.bindings
        self.admission = Admission(self.typed)
        self.feeds = {name: f"x{position}" for position, name in enumerate(self.bindings.tensors)}
        self.variables = {x: f"{self.feeds[name]}_{axis}" for x, (name, axis) in self.bindings.axes.items()}
        self.accepted: dict[str, set[object]] = {name: set() for name in self.feeds}  # dtype objects seen to fit
        self.scope: dict[str, object] = {"slowly": self._slowly, "new": tuple.__new__, "ConcreteType": ConcreteType}
        self.shape_types: set[type] = {tuple, list}
        self.scope |= {**FORMULA_FUNCTIONS, "shape_types": self.shape_types}

    def _slowly(self, feeds: Feeds, values: bool) -> Types:
        found = self.thorough(feeds, values)
        for name, seen in self.accepted.items():
            if isinstance(feed := feeds[name], tuple) and not hasattr(feed, "shape"):  # such as torch.Size
                self.shape_types.add(type(feed))
            elif getattr(dtype := getattr(feed, "dtype", None), "kind", None) not in ("S", "U"):  # one for each length
                seen.add(dtype)
        return found

    def compiled(self) -> Check:
        admission, feeds = self.admission, self.feeds
        listed = [*admission.stated, *admission.premises, *[r.formula for r in admission.requirements]]
        on_sizes = [condition for condition in listed if self.bindings.can_evaluate(condition)]
        fits = [f"len(feeds) == {len(feeds)}", *self._shape_tests(), *self._tests([*on_sizes, self.thorough.suffices])]
        on_shapes = self._accepted([self.thorough.search.is_easy])
        dtypes_fit = [f"{x}.dtype in {self._value(self.accepted[name])}" for name, x in feeds.items()]
        source = _TEMPLATE.format(
            take="; ".join([f"{x} = feeds[{self._value(name)}]" for name, x in feeds.items()]) or "pass",
            are_shapes=(" is ".join([f"type({x})" for x in feeds.values()]) or "tuple") + " in shape_types",
            unpack_shapes=self._unpacked(""),
            have_dtypes=" and ".join(dtypes_fit) or "True",
            unpack_arrays=self._unpacked(".shape"),
            fits=" and ".join(fits),
            on_shapes=on_shapes,
            on_arrays=f"\n{' ' * 20}".join(self._on_arrays()),
        )
        exec(source, self.scope)
        return self.scope["preflight"]  # type: ignore[return-value]

    def _value(self, x: object) -> str:
        self.scope[key := f"v{len(self.scope)}"] = x
        return key

    def _source(self, x: Dim | Truth | None) -> str:
        """What the request does not decide becomes None."""
        if x is None or not symbols_of(x) <= self.variables.keys():
            return "None"
        return str(x) if isinstance(x, bool) else to_text(x, self.variables.__getitem__)

    def _tests(self, listed: Iterable[Truth]) -> list[str]:
        return [f"({self._source(condition)})" for condition in listed if condition is not True]

    def _unpacked(self, attribute: str) -> str:
        """Statements that give each axis its variable, and fail at another rank."""
        ranks = {self.feeds[name]: len(fact.shape or ()) for name, fact in self.bindings.tensors.items()}
        axes = {feed: ", ".join([f"{feed}_{axis}" for axis in range(rank)]) for feed, rank in ranks.items()}
        return "; ".join([f"[{names}] = {feed}{attribute}" for feed, names in axes.items()]) or "pass"

    def _shape_tests(self) -> list[str]:
        tests = [f"type({size}) is int and {size} >= 0" for size in self.variables.values()]
        for name, feed in self.feeds.items():
            tests += [f"{feed}_{axis} == ({self._source(x)})" for axis, x in self.admission.fixed_axes(name).items()]
        return tests

    def _on_arrays(self) -> list[str]:
        """The statements that test the elements which matter."""
        listed = self.typed.conditions
        doubted = [p.enough for p in listed.provisos if p.cause is Cause.INPUTS or p.safe is not None]
        assumed = [c for c in listed.assumed if not self._is_left_to_the_run(c)]
        tested = [
            *doubted,
            *[r.formula for r in self.thorough.on_data if not self._is_left_to_the_run(r.formula)],
            self.thorough.search.is_left_to_the_run,
            *[c for c in assumed if not self.bindings.can_evaluate(c)],
        ]
        shapes = [fact.shape for fact in self.thorough.outputs.values() if isinstance(fact, Fact)]
        reads = self.admission.element_reads([*tested, *shapes], self.feeds)
        self.variables |= {symbol: f"e{symbol.serial}" for symbol in reads}
        lines = [f"{self.variables[symbol]} = {read}" for symbol, (_, read) in reads.items()]
        return [*lines, self._accepted(tested)]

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

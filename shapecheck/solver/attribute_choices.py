"""The values that an attribute may have, which no schema states."""

from __future__ import annotations

from collections.abc import Collection

import attrs

from shapecheck.graph import Operation
from shapecheck.solver.rule_exits import Mismatch
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Phrase

RUNS_ANYWAY = " (ONNX Runtime runs it all the same)"  # ends an error that the runtime is known to overlook


@attrs.frozen
class Choice:
    """The values of an attribute, or of each entry of a list. ONNX Runtime takes the `overlooked` ones too."""

    allowed: Collection[object]
    overlooked: Collection[object] = ()
    is_enforced: bool = True  # if not, ONNX Runtime takes any

    def __str__(self) -> str:
        if isinstance(self.allowed, range):
            return f"from {self.allowed[0]} to {self.allowed[-1]}"
        *others, last = [repr(value) for value in self.allowed if value != ""]
        return f"{', '.join(others)} or {last}" if others else last


_choices: dict[tuple[str, str], dict[str, dict[int, Choice]]] = {}  # by operator, attribute and first opset


def choices(*op_types: str, domain: str = "", since: int = 1, **attributes: Choice | Collection[object]) -> None:
    """From opset `since` on, these operators' attributes have one of these values."""
    for op_type in op_types:
        for name, choice in attributes.items():
            by_opset = _choices.setdefault((domain, op_type), {}).setdefault(name, {})
            by_opset[since] = choice if isinstance(choice, Choice) else Choice(choice)


def check_choices(operation: Operation) -> None:
    for name, by_opset in _choices.get((operation.domain, operation.op_type), {}).items():
        given = operation.attributes.get(name)
        opsets = [since for since in by_opset if since <= (operation.version or since)]
        if given is None or not opsets:
            continue
        choice = by_opset[max(opsets)]
        for value in dict.fromkeys(given) if isinstance(given, tuple) else [given]:
            if value not in choice.allowed:
                wanted = str(choice) + (f" in opset {operation.version}" if len(by_opset) > 1 else "")
                runs = value in choice.overlooked or not choice.is_enforced
                what = "needs {} to be {}, not {}" + RUNS_ANYWAY * runs
                raise Mismatch(codes.BAD_ATTRIBUTE, Phrase(what, (name, wanted, repr(value))))

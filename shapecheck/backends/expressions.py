"""A step as a Python expression."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from shapecheck.backends.ir import Step, Value
from shapecheck.backends.names import Names, literal, snake_case, tuple_of
from shapecheck.backends.simplify import value_key
from shapecheck.kernels.arrays import as_floats, as_ints
from shapecheck.kernels.registry import without_absent_tail
from shapecheck.symbolic import Symbol, to_text

# What generated code may refer to, beside Python's own names and what it imports.
RESERVED = ("self", "w", "Model", "runtime", "floor", "ceil", "float32", "check")

_INFIX = {
    **{"Add": "+", "Sub": "-", "Mul": "*", "Div": "/", "And": "&", "Or": "|", "Xor": "^"},
    **{"Equal": "==", "Less": "<", "LessOrEqual": "<=", "Greater": ">", "GreaterOrEqual": ">="},
}
_PREFIX = {"Neg": "-", "Not": "~"}
# Both libraries give a Python number the type of a tensor of these types that it meets.
_LITERAL_TYPES = ("float32", "float64", "int32", "int64")
_TO_THE_END = 2**63 - 1


class Expressions:
    """Names values and gathers the imports and weights that the expressions use."""

    def __init__(self, backend: str) -> None:
        self.backend = backend
        self.names = Names(RESERVED)
        self.imports: dict[Callable[..., Any], str] = {}
        self.weights: dict[str, np.ndarray] = {}
        self.variables: dict[Value, str] = {}
        self.symbols: dict[Symbol, str] = {}
        self._weight_names: dict[object, str] = {}
        self._weight_namer = Names()

    def define(self, value: Value, hint: str, *, numbered: bool = True) -> str:
        self.variables[value] = self.names.fresh(snake_case(hint) if numbered else hint, numbered=numbered)
        return self.variables[value]

    def function(self, function: Callable[..., Any]) -> str:
        if function not in self.imports:
            self.imports[function] = self.names.fresh(function.__name__)
        return self.imports[function]

    def formula(self, formula: Any) -> str:
        return to_text(formula, self.symbols.__getitem__)

    def tensor(self, value: Value | None) -> str:
        if value is None:
            return "None"
        if value.constant is not None:
            return self._weight(value)
        if value.formula is not None:
            return f"self.tensor({self._nested(value.formula.tolist())}, {literal(str(value.dtype))})"
        return self.variables[value]

    def _weight(self, value: Value) -> str:
        assert value.constant is not None
        key = value_key(value)
        if key not in self._weight_names:
            # The number keeps the name clear of a torch module's own attributes.
            self._weight_names[key] = self._weight_namer.fresh(value.name or "constant", numbered=True)
            self.weights[self._weight_names[key]] = value.constant
        return f"w.{self._weight_names[key]}"

    def _nested(self, elements: Any) -> str:
        return tuple_of(map(self._nested, elements)) if isinstance(elements, list) else self.formula(elements)

    def keywords(self, attributes: dict[str, Any]) -> list[str]:
        return [
            f"{name}={self.tensor(Value.of(given, name)) if isinstance(given, np.ndarray) else literal(given)}"
            for name, given in attributes.items()
        ]

    def step(self, step: Step, *, on_host: bool) -> str:
        assert step.kernel
        if not on_host and (inline := self._inline(step)):
            return inline
        inputs = enumerate(without_absent_tail(step.inputs))
        arguments = [self._argument(value, step.kernel.reader(position)) for position, value in inputs]
        arguments += self.keywords(step.kernel.keywords(step.attributes, len(step.outputs)))
        function = self.function(step.kernel.function)
        return (
            f"self.on_host({', '.join([function, *arguments])})" if on_host else f"{function}({', '.join(arguments)})"
        )

    def _argument(self, value: Value | None, read: Callable[[Any], Any] | None) -> str:
        if value is None or read is None:
            return self.tensor(value)
        many = read in (as_ints, as_floats)
        if value.constant is not None and (many or value.constant.size == 1):
            return literal(read(value.constant))
        if value.formula is not None and (many or value.formula.size == 1):
            return self._nested(value.formula.reshape(-1).tolist() if many else value.formula.item())
        return f"{self.function(read)}({self.tensor(value)})"

    def _inline(self, step: Step) -> str:
        """The step in Python's own notation, where both libraries agree with ONNX on its meaning; else ""."""
        inputs = [value for value in step.inputs if value]
        if step.op in _INFIX and not step.attributes and (step.op != "Div" or str(inputs[0].dtype).startswith("float")):
            left, right = inputs
            number = self._number(right)
            first = "" if number or step.op == "Div" else self._number(left)
            return f"{first or self.tensor(left)} {_INFIX[step.op]} {number or self.tensor(right)}"
        if step.op in _PREFIX:
            return _PREFIX[step.op] + self.tensor(inputs[0])
        if step.op == "Reshape" and step.attributes.get("allowzero"):
            return f"{self.tensor(inputs[0])}.reshape({self._argument(inputs[1], as_ints)})"
        if step.op == "Transpose" and step.attributes.get("perm"):
            method = "permute" if self.backend == "torch" else "transpose"
            return f"{self.tensor(inputs[0])}.{method}({literal(step.attributes['perm'])})"
        if step.op == "Slice" and len(inputs) == len(step.inputs) > 2 and (subscript := self._subscript(inputs)):
            return f"{self.tensor(inputs[0])}[{subscript}]"
        return ""

    def _number(self, value: Value) -> str:
        if value.elements is None or value.elements.ndim or str(value.dtype) not in _LITERAL_TYPES:
            return ""
        if value.constant is not None:
            return literal(value.constant.item())
        text = self.formula(value.elements.item())
        return text if text.isidentifier() else f"({text})"

    def _subscript(self, inputs: Sequence[Value]) -> str:
        """Going forward, Python clamps the bounds of a slice as ONNX does."""
        rank, given = inputs[0].rank, [value.elements for value in inputs[1:]]
        bounds = [elements.reshape(-1).tolist() for elements in given if elements is not None]
        if not rank or len(bounds) < len(given):
            return ""
        starts, ends, axes, steps = bounds + [list(range(len(bounds[0]))), [1] * len(bounds[0])][len(bounds) - 2 :]
        if not all(type(n) is int for n in (*axes, *steps)) or not all(0 < step < 2**31 for step in steps):
            return ""
        parts = [":"] * rank
        for start, end, axis, step in zip(starts, ends, axes, steps):
            first = "" if start == 0 else self.formula(start)
            last = "" if end == _TO_THE_END else self.formula(end)
            parts[axis] = f"{first}:{last}" + f":{step}" * (step > 1)
        return ", ".join(parts)

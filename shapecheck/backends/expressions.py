"""A node as a Python expression."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np

from shapecheck.backends.choice import Choice
from shapecheck.backends.names import Names, literal, tuple_of
from shapecheck.contract.admission import FORMULA_FUNCTIONS
from shapecheck.graph import dtypes
from shapecheck.graph.weights import Array
from shapecheck.kernels.arrays import as_floats, as_ints
from shapecheck.passes.dispatch import inputs_of
from shapecheck.passes.for_programs.size_formulas import formula_of
from shapecheck.passes.scope import Scope
from shapecheck.passes.sharing import content_key
from shapecheck.symbolic import Dim, Symbol, Truth, to_text
from shapecheck.typed.graphs import TypedNode

# What generated code may refer to, beside Python's own names and what it imports.
RESERVED = ("self", "w", "Model", "runtime", "checker", *FORMULA_FUNCTIONS)

_INFIX = {
    **{"Add": "+", "Sub": "-", "Mul": "*", "Div": "/", "And": "&", "Or": "|", "Xor": "^"},
    **{"Equal": "==", "Less": "<", "LessOrEqual": "<=", "Greater": ">", "GreaterOrEqual": ">="},
}
_PREFIX = {"Neg": "-", "Not": "~"}
# Both libraries give a Python number the type of a tensor of these types that it meets.
_LITERAL_TYPES = (dtypes.FLOAT, dtypes.DOUBLE, dtypes.INT32, dtypes.INT64)
_DIVISIBLE = (dtypes.FLOAT, dtypes.DOUBLE, dtypes.FLOAT16)


class Expressions:
    """Gathers the names, imports and weights of one module."""

    def __init__(self, backend: str) -> None:
        self.backend = backend
        self.names = Names(RESERVED)
        self.imports: dict[Callable[..., object], str] = {}
        self.weights: dict[str, Array] = {}
        self.symbols: dict[Symbol, str] = {}
        self._weight_names: dict[Hashable, str] = {}
        self._weight_namer = Names()
        self._texts: dict[tuple[type, Dim | Truth], str] = {}

    def function(self, function: Callable[..., object]) -> str:
        if function not in self.imports:
            self.imports[function] = self.names.fresh(function.__name__)
        return self.imports[function]

    def formula(self, formula: Dim | Truth) -> str:
        if (key := (type(formula), formula)) not in self._texts:
            self._texts[key] = to_text(formula, self.symbols.__getitem__)
        return self._texts[key]

    def formulas(self, elements: Array) -> str:
        """As nested tuples."""
        if not elements.ndim:
            return self.formula(elements.item())
        return tuple_of(map(self.formula if elements.ndim == 1 else self.formulas, elements))

    def weight(self, array: Array, hint: str) -> str:
        key = content_key(array) or id(array)
        if key not in self._weight_names:
            # The number keeps the name clear of a torch module's own attributes.
            self._weight_names[key] = self._weight_namer.fresh(hint, numbered=True)
            self.weights[self._weight_names[key]] = array
        return f"w.{self._weight_names[key]}"

    def keywords(self, attributes: Mapping[str, object]) -> list[str]:
        return [
            f"{name}={self.weight(given, name) if isinstance(given, np.ndarray) else literal(given)}"
            for name, given in attributes.items()
        ]


class Operands:
    """The expressions of one graph. `variables` hold the tensors that it can see, but for constants and formulas."""

    def __init__(self, expressions: Expressions, scope: Scope, variables: Mapping[str, str]) -> None:
        self.expressions, self.scope, self.variables = expressions, scope, dict(variables)

    def tensor(self, name: str) -> str:
        if not name:
            return "None"
        if (constant := self.scope.constant(name)) is not None:
            return self.expressions.weight(constant, name)
        if (formula := formula_of(self.scope, name)) is not None:
            return f"self.tensor({self.expressions.formulas(formula)}, {literal(dtypes.name(self.scope.dtype(name)))})"
        return self.variables[name]

    def call(self, node: TypedNode, choice: Choice, *, on_host: bool) -> str:
        if node.op == "SequenceLength":  # its kernel would have every item brought to the host
            return f"self.tensor(len({self.tensor(node.inputs[0])}), 'int64')"
        if not on_host and (inline := self._inline(node)):
            return inline
        expressions, kernel = self.expressions, choice.kernel
        arguments = [] if choice.model is None else [expressions.weight(choice.model, "node")]
        arguments += [self._argument(name, kernel.reader(position)) for position, name in enumerate(inputs_of(node))]
        arguments += expressions.keywords(choice.keywords)
        function = expressions.function(kernel.function)
        if on_host:
            return f"self.on_host({', '.join([function, *arguments])})"
        return f"{function}({', '.join(arguments)})"

    def _elements(self, name: str) -> Array | None:
        constant = self.scope.constant(name)
        return formula_of(self.scope, name) if constant is None else constant

    def _argument(self, name: str, read: Callable[[Array], object] | None) -> str:
        if not name or read is None:
            return self.tensor(name)
        many, elements = read in (as_ints, as_floats), self._elements(name)
        if elements is None or not (many or elements.size == 1):
            return f"{self.expressions.function(read)}({self.tensor(name)})"
        if self.scope.is_constant(name):
            return literal(read(elements))
        return self.expressions.formulas(elements.reshape(-1 if many else ()))

    def _inline(self, node: TypedNode) -> str:
        """The node in Python's own notation, where both libraries agree with ONNX on its meaning; else ""."""
        op, inputs, attributes = node.op, inputs_of(node), node.attributes
        if op in _INFIX and not attributes and (op != "Div" or self.scope.dtype(inputs[0]) in _DIVISIBLE):
            left, right = inputs
            number = self._number(right, left) if op != "Div" or self._divides_as_a_number(right) else ""
            first = "" if number or op == "Div" else self._number(left, right)
            return f"{first or self.tensor(left)} {_INFIX[op]} {number or self.tensor(right)}"
        if op in _PREFIX:
            return _PREFIX[op] + self.tensor(inputs[0])
        if op == "Reshape" and attributes.get("allowzero"):
            return f"{self.tensor(inputs[0])}.reshape({self._argument(inputs[1], as_ints)})"
        if op == "Transpose" and attributes.get("perm"):
            method = "permute" if self.expressions.backend == "torch" else "transpose"
            return f"{self.tensor(inputs[0])}.{method}({literal(attributes['perm'])})"
        if op == "Gather" and (index := self._number(inputs[1], inputs[0])) and (rank := self.scope.rank(inputs[0])):
            return f"{self.tensor(inputs[0])}[{':, ' * (attributes.get('axis', 0) % rank)}{index}, ...]"
        if op == "Slice" and all(inputs) and len(inputs) > 2 and (subscript := self._subscript(inputs)):
            return f"{self.tensor(inputs[0])}[{subscript}]"
        return ""

    def _number(self, name: str, partner: str) -> str:
        if not self.scope.rank(partner) and self.scope.dtype(name) in (dtypes.FLOAT, dtypes.INT32):
            return ""  # NumPy 1 widens a scalar that meets a Python number
        if self.scope.dtype(name) not in _LITERAL_TYPES or (elements := self._elements(name)) is None or elements.ndim:
            return ""
        if self.scope.is_constant(name):
            return literal(elements.item())
        text = self.expressions.formula(elements.item())
        return text if text.isidentifier() else f"({text})"

    def _divides_as_a_number(self, name: str) -> bool:
        """On a GPU, torch multiplies by the reciprocal of a Python number. That is the same for a power of two."""
        if self.expressions.backend != "torch":
            return True
        divisor = self.scope.constant(name)
        return divisor is not None and divisor.size == 1 and abs(math.frexp(divisor.item())[0]) == 0.5

    def _subscript(self, inputs: Sequence[str]) -> str:
        """Going forward, Python clamps the bounds of a slice as ONNX does."""
        rank, given = self.scope.rank(inputs[0]), list(map(self._elements, inputs[1:]))
        bounds = [elements.reshape(-1).tolist() for elements in given if elements is not None]
        if not rank or len(bounds) < len(given):
            return ""
        starts, ends, axes, steps = bounds + [list(range(len(bounds[0]))), [1] * len(bounds[0])][len(bounds) - 2 :]
        if not all(type(n) is int for n in (*axes, *steps)) or not all(0 < step < 2**31 for step in steps):
            return ""
        parts = [":"] * rank
        for start, end, axis, step in zip(starts, ends, axes, steps):
            first = "" if start == 0 else self.expressions.formula(start)
            last = "" if end == dtypes.MAX_INT64 else self.expressions.formula(end)
            parts[axis] = f"{first}:{last}" + f":{step}" * (step > 1)
        return ", ".join(parts)

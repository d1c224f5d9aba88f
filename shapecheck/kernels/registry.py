"""Kernels by domain, operator and opset version.

A kernel is a plain function. Its positional parameters are the node's inputs and its keywords are the attributes, so
an attribute that later became an input (Squeeze's axes) is one parameter. An input annotated `Ints`, `Floats`, `int`
or `float` arrives as that Python value, which lets a compiled program pass `(batch, seq, 384)` in place of a tensor.
A kernel with optional outputs takes their number as `outputs`. One output is returned bare, and more as a tuple.

A kernel obeys a node or refuses it, and its signature says which. It refuses an input or an attribute that it has no
parameter for, an input annotated `None`, and a value outside a `Literal` annotation, that of `outputs` included.
An attribute annotated `Table` arrives as an array, and is stored with the weights. `result_type` is given the name of
the first output's element type.
"""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, get_args, get_origin, get_type_hints

import attrs
import numpy as np

from shapecheck.kernels.arrays import Array, Function, Setting, Value, as_float, as_floats, as_int, as_ints

Table: TypeAlias = Any  # a NumPy array, or None for an attribute that is left out

MICROSOFT = "com.microsoft"
ML = "ai.onnx.ml"

# These take graphs, so the backends write them as Python statements.
CONTROL_FLOW = frozenset(("", op_type) for op_type in ("If", "Loop", "Scan", "SequenceMap"))

_FAMILIES = {
    "": "elementwise casting movement creation indexing reduction ordering scatter activation attention convolution "
    "linear loss normalization pooling quantization random recurrent resize sampling sequence signal text",
    MICROSOFT: "microsoft.attention microsoft.fused microsoft.normalization microsoft.quantized microsoft.text",
    ML: "ml.features ml.maps ml.trees ml.vector_machines",
}
_READERS: dict[str, Callable[[Array], object]] = {
    "Ints": as_ints,
    "Floats": as_floats,
    "int": as_int,
    "float": as_float,
}
# Old opsets used these as hints to the runtime; they do not change a result.
_IGNORED_ATTRIBUTES = frozenset({"consumed_inputs", "output_sequence"})


@attrs.define(eq=False, slots=False)
class Kernel:
    """One operator's function, from the opset version `since` until the next kernel's."""

    function: Callable[..., Any]
    since: int = 1
    host: bool = False
    foldable: bool = True
    only: Mapping[str, object] = attrs.Factory(dict)
    passes_to: Callable[..., Any] | None = None
    prepare: Callable[..., dict[str, Setting]] | None = None

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @functools.cached_property
    def _positional(self) -> list[inspect.Parameter]:
        return [p for p in self._signature.parameters.values() if p.kind == p.POSITIONAL_OR_KEYWORD]

    @property
    def takers(self) -> list[Callable[..., Any]]:
        """The functions whose parameters take the attributes."""
        return list(filter(None, (self.prepare or self.function, self.passes_to)))

    @functools.cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        """Those that can be given by name."""
        found = (p for taker in reversed(self.takers) for p in inspect.signature(taker).parameters.values())
        return {p.name: p for p in found if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}

    @functools.cached_property
    def choices(self) -> dict[str, tuple[object, ...]]:
        """For each attribute that takes one of a few values, these."""
        hints = {name: hint for taker in reversed(self.takers) for name, hint in get_type_hints(taker).items()}
        listed = {name: get_args(hint) for name, hint in hints.items() if get_origin(hint) is Literal}
        return listed | {name: (value,) for name, value in self.only.items()}

    def reader(self, position: int) -> Callable[[Array], object] | None:
        """What turns this input into the Python value that the kernel takes; None if it takes the tensor."""
        if position >= len(self._positional):
            return None
        return _READERS.get(self._positional[position].annotation.removesuffix(" | None"))

    def _given(self, attributes: Mapping[str, Setting], output_count: int) -> dict[str, Setting]:
        given = {name: value for name, value in attributes.items() if name not in _IGNORED_ATTRIBUTES}
        if output_count > 1 and "outputs" in self.parameters:
            given["outputs"] = output_count
        return given

    def keywords(self, attributes: Mapping[str, Setting], output_count: int) -> dict[str, Setting]:
        """What the function is called with, for a node that it does not refuse."""
        keywords = {
            name: _table(value) if self.parameters[name].annotation == "Table" else value
            for name, value in self._given(attributes, output_count).items()
            if name not in self.only
        }
        return self.prepare(**keywords) if self.prepare else keywords

    def refusal(self, inputs: Sequence[object], attributes: Mapping[str, Setting], output_count: int) -> str:
        """Why the kernel cannot take this node, or "" if it can."""
        for name, value in self._given(attributes, output_count).items():
            if name not in self.parameters and name not in self.only:
                return f"it takes no attribute {name!r}"
            if name in self.choices and (isinstance(value, np.ndarray) or value not in self.choices[name]):
                return f"{name} is {value!r}, and it takes {' or '.join(map(repr, self.choices[name]))}"
        for value, parameter in zip(inputs, self._positional):
            if value is not None and parameter.annotation == "None":
                return f"it takes no input {parameter.name!r}"
        try:
            self._signature.bind(*_without_absent_tail(inputs), **self.keywords(attributes, output_count))
        except (LookupError, TypeError, ValueError) as error:
            return str(error).replace("keyword argument", "attribute")
        return ""

    def call(self, inputs: Sequence[Value], attributes: Mapping[str, Setting], output_count: int) -> list[Value]:
        arguments = [
            read(value) if value is not None and (read := self.reader(position)) else value
            for position, value in enumerate(_without_absent_tail(inputs))
        ]
        results = self.function(*arguments, **self.keywords(attributes, output_count))
        return [results] if output_count == 1 else list(results)


def _table(values: Setting) -> np.ndarray:
    if isinstance(values, np.ndarray):
        return values
    return np.array(values, {str: object, int: np.int64}.get(type(next(iter(values), 0)), np.float32))


_kernels: dict[tuple[str, str], list[Kernel]] = {}


def kernel(
    *op_types: str,
    domain: str = "",
    since: int = 1,
    host: bool = False,
    foldable: bool = True,
    only: Mapping[str, object] | None = None,
    passes_to: Callable[..., Any] | None = None,
    prepare: Callable[..., dict[str, Setting]] | None = None,
) -> Callable[[Function], Function]:
    """Register a kernel. With `host` it takes and gives NumPy arrays on every backend.

    It is not `foldable` if it is random, or gives something other than tensors. It accepts the attributes in
    `only` at those values alone. It `passes_to` another function the attributes that it does not name. `prepare` takes
    the attributes in its place, once, and gives its keywords.
    """

    def register(function: Function) -> Function:
        for op_type in op_types:
            versions = _kernels.setdefault((domain, op_type), [])
            versions.append(Kernel(function, since, host, foldable, only or {}, passes_to, prepare))
            versions.sort(key=lambda version: -version.since)
        return function

    return register


def find(domain: str, op_type: str, version: int) -> Kernel | None:
    """The kernel for an operator in a model that imports this version of its domain."""
    return next((kernel for kernel in _versions(domain, op_type) if kernel.since <= version), None)


def has_kernel(domain: str, op_type: str) -> bool:
    return bool(_versions(domain, op_type))


def _without_absent_tail(inputs: Sequence[Value]) -> list[Value]:
    present = list(inputs)
    while present and present[-1] is None:
        present.pop()
    return present


@functools.lru_cache(1024)
def _versions(domain: str, op_type: str) -> Sequence[Kernel]:
    """A check that folds a few constants imports only the first families. All versions of an operator are in one."""
    for family in _FAMILIES.get(domain, "").split():
        module = importlib.import_module(f"shapecheck.kernels.{family}")
        if any([found.function.__module__ == module.__name__ for found in _kernels.get((domain, op_type), ())]):
            break
    return _kernels.get((domain, op_type), ())

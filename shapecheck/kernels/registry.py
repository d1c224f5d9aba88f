"""Kernels by domain, operator and opset version.

A kernel is a plain function. Its positional parameters are the node's inputs and its keywords are the attributes, so
an attribute that later became an input (Squeeze's axes) is one parameter. An input annotated `Ints`, `Floats`, `int`
or `float` arrives as that Python value, which lets a compiled program pass `(batch, seq, 384)` in place of a tensor.
A kernel with optional outputs takes their number as `outputs`. One output is returned bare, and more as a tuple.
"""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from shapecheck.kernels.arrays import as_float, as_floats, as_int, as_ints

Function = TypeVar("Function", bound=Callable[..., Any])

MICROSOFT = "com.microsoft"
ML = "ai.onnx.ml"

# These take graphs, so the backends write them as Python statements.
CONTROL_FLOW = frozenset(("", op_type) for op_type in ("If", "Loop", "Scan", "SequenceMap"))

_FAMILIES = {
    "": "activation attention casting convolution creation elementwise indexing linear loss movement normalization "
    "ordering pooling quantization random recurrent reduction resize sampling scatter sequence signal",
    MICROSOFT: "microsoft.attention microsoft.fused microsoft.normalization microsoft.quantized",
    ML: "ml",
}
_READERS: dict[str, Callable[[Any], Any]] = {"Ints": as_ints, "Floats": as_floats, "int": as_int, "float": as_float}
# Old opsets used these as hints to the runtime; they do not change a result.
_IGNORED_ATTRIBUTES = frozenset({"consumed_inputs", "output_sequence"})


@dataclass(eq=False)
class Kernel:
    """One operator's function, from the opset version `since` until the next kernel's."""

    function: Callable[..., Any]
    since: int = 1
    host: bool = False
    foldable: bool = True
    switches: Collection[str] = ()

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @functools.cached_property
    def _positional(self) -> list[inspect.Parameter]:
        return [p for p in self._signature.parameters.values() if p.kind == p.POSITIONAL_OR_KEYWORD]

    def reader(self, position: int) -> Callable[[Any], Any] | None:
        """What turns this input into the Python value that the kernel takes; None if it takes the tensor."""
        if position >= len(self._positional):
            return None
        return _READERS.get(self._positional[position].annotation.removesuffix(" | None"))

    def keywords(self, attributes: Mapping[str, Any], output_count: int) -> dict[str, Any]:
        keywords = {
            name: value
            for name, value in attributes.items()
            if name not in _IGNORED_ATTRIBUTES and not (name in self.switches and value in (0, "NONE"))
        }
        if output_count > 1 and "outputs" in self._signature.parameters:
            keywords["outputs"] = output_count
        return keywords

    def refusal(self, inputs: Sequence[object], attributes: Mapping[str, Any], output_count: int) -> str:
        """Why the kernel cannot take this node, or "" if it can."""
        try:
            self._signature.bind(*without_absent_tail(inputs), **self.keywords(attributes, output_count))
        except TypeError as error:
            return str(error).replace("keyword argument", "attribute")
        return ""

    def call(self, inputs: Sequence[Any], attributes: Mapping[str, Any], output_count: int) -> list[Any]:
        arguments = [
            read(value) if value is not None and (read := self.reader(position)) else value
            for position, value in enumerate(without_absent_tail(inputs))
        ]
        results = self.function(*arguments, **self.keywords(attributes, output_count))
        return [results] if output_count == 1 else list(results)


_kernels: dict[tuple[str, str], list[Kernel]] = {}


def kernel(
    *op_types: str,
    domain: str = "",
    since: int = 1,
    host: bool = False,
    foldable: bool = True,
    switches: Collection[str] = (),
) -> Callable[[Function], Function]:
    """Register a kernel. With `host` it takes and gives NumPy arrays on every backend.

    It is not `foldable` if it is random, or gives something other than tensors. `switches` are attributes that it
    accepts only while they are off.
    """

    def register(function: Function) -> Function:
        for op_type in op_types:
            versions = _kernels.setdefault((domain, op_type), [])
            versions.append(Kernel(function, since, host, foldable, switches))
            versions.sort(key=lambda version: -version.since)
        return function

    return register


def find(domain: str, op_type: str, version: int) -> Kernel | None:
    """The kernel for an operator in a model that imports this version of its domain."""
    _load(domain)
    return next((kernel for kernel in _kernels.get((domain, op_type), ()) if kernel.since <= version), None)


def has_kernel(domain: str, op_type: str) -> bool:
    _load(domain)
    return (domain, op_type) in _kernels


def without_absent_tail(inputs: Sequence[Any]) -> list[Any]:
    present = list(inputs)
    while present and present[-1] is None:
        present.pop()
    return present


@functools.cache
def _load(domain: str) -> None:
    for family in _FAMILIES.get(domain, "").split():
        importlib.import_module(f"shapecheck.kernels.{family}")

"""`--expect`: holding a tensor to a type, comparing formulas by meaning."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from shapecheck.errors import UsageError
from shapecheck.graph import dtypes
from shapecheck.solver.inputs import read_size, split_dims
from shapecheck.symbolic import Constraints, eq, substitute
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Diagnostic, Operand
from shapecheck.typed.facts import AnyFact, Fact, describe, dim_text

if TYPE_CHECKING:
    from shapecheck.typed.model import TypedModel


def _read(typed: TypedModel, name: str, expected: Any) -> Fact:
    """`batch,384:float32`; `?` is any size and `...` any shape."""
    dtype = 0
    if isinstance(expected, str):
        dims, colon, dtype_name = expected.rpartition(":") if ":" in expected else (expected, "", "")
        dtype = dtypes.BY_NAME.get(dtype_name.strip().lower(), 0)
        if colon and not dtype:
            raise UsageError(f"{dtype_name!r} is no element type: write one such as float32, int64 or bool")
        if dims.strip() == "...":
            return Fact(dtype)
        expected = split_dims(dims)
    if not isinstance(expected, Iterable):
        raise UsageError(f"the type expected of {name!r} is text or a list of sizes, not {expected!r}")
    try:
        return Fact(dtype, tuple([substitute(read_size(size, typed.symbols), typed.pins) for size in expected]))
    except ZeroDivisionError:
        raise UsageError(f"the type expected of {name!r} divides by zero") from None


def _differences(found: AnyFact, expected: Fact, known: Constraints) -> Iterator[str]:
    if not isinstance(found, Fact):
        yield "it is not a tensor"
        return
    if expected.dtype not in (0, found.dtype):
        yield f"its element type is {dtypes.name(found.dtype)}, not {dtypes.name(expected.dtype)}"
    if expected.shape is None:
        return
    if found.shape is None or len(found.shape) != len(expected.shape):
        yield f"its rank is {'unknown' if found.shape is None else len(found.shape)}, not {len(expected.shape)}"
        return
    for axis, (size, wanted) in enumerate(zip(found.shape, expected.shape)):
        if wanted is not None and (size is None or not known.entails(eq(size, wanted))):
            yield f"axis {axis} is {dim_text(size)}, not {dim_text(wanted)}"


def check_expectations(typed: TypedModel, expect: Mapping[str, Any]) -> Iterator[Diagnostic]:
    known = typed.nonempty()
    for name, text in expect.items():
        tensor = typed.locate(name)
        expected = _read(typed, name, text)
        if typed.runs and (differences := list(_differences(typed.facts[name], expected, known))):
            operands = Operand("expected", name, describe(expected)), Operand("inferred", name, str(typed.types[name]))
            notes = ("if the change is intended, update the expectation; `shapecheck explain MODEL TENSOR` traces it",)
            message = f"{name!r} is not of the expected type: {'; '.join(differences)}"
            yield Diagnostic(codes.UNEXPECTED_TYPE, message, tensor.place, operands, notes, name)

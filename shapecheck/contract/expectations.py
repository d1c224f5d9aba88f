"""`--expect`: holding a tensor to a type, comparing formulas by meaning."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from shapecheck.contract.causes.echoes import as_one
from shapecheck.errors import UsageError
from shapecheck.graph import dtypes
from shapecheck.solver.given_shapes import by_tensor, split_dims
from shapecheck.solver.inputs import read_size
from shapecheck.symbolic import Constraints, eq, substitute
from shapecheck.typed import codes
from shapecheck.typed.diagnostics import Diagnostic, Operand
from shapecheck.typed.facts import AnyFact, Fact, describe, dim_text

if TYPE_CHECKING:
    from shapecheck.typed.model import Located, TypedModel

_ADVICE = "if the change is intended, update the expectation"


def _read(typed: TypedModel, name: str, expected: object) -> Fact:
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


def _differences(found: AnyFact, expected: Fact, known: list[Constraints]) -> Iterator[str]:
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
        if wanted is not None and (size is None or not any(k.entails(eq(size, wanted)) for k in known)):
            yield f"axis {axis} is {dim_text(size)}, not {dim_text(wanted)}"


def _known_at(typed: TypedModel, tensor: Located) -> list[Constraints]:
    """What the whole model needs, given that the tensor's body is entered; and what that body needs."""
    known = typed.nonempty()
    if not tensor.path:
        return [known]
    is_entered = all([known.learn(node.bodies[key].guard) for node, key in tensor.path])
    return [known] * is_entered + [tensor.graph.known()]


def check_expectations(typed: TypedModel, expect: Mapping[str, object]) -> Iterator[Diagnostic]:
    """A name that several bodies use holds each of those tensors to the type.

    A glob stands for outputs; failing that for inputs, and failing that for any tensors.
    """

    def is_known(name: str) -> bool:
        with suppress(UsageError):
            return bool(typed.find(name))
        return False

    alike: dict[object, list[Diagnostic]] = {}
    for given, text in by_tensor(expect, is_known, typed.outputs, typed.inputs, typed.facts).items():
        tensors, expected = typed.find(given), _read(typed, given, text)
        for name, tensor in tensors.items():
            if differences := list(_differences(tensor.fact, expected, _known_at(typed, tensor))):
                inferred = Operand("inferred", tensor.name, str(tensor.graph.type_of(tensor.name)))
                operands = Operand("expected", tensor.name, describe(expected)), inferred
                message = f"{name!r} is not of the expected type: {'; '.join(differences)}"
                found = Diagnostic(codes.UNEXPECTED_TYPE, message, tensor.place, operands, (_ADVICE,), name)
                alike.setdefault(name if given in expect else (expected, inferred.type), []).append(found)
    for first, *others in alike.values():  # of a glob's tensors, those of one type fail as one
        yield as_one(first, others, "likewise at")

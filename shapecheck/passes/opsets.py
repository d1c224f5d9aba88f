"""Whether a node can stand in a model that imports other opsets than its own."""

from __future__ import annotations

from collections.abc import Mapping

from onnx import defs

from shapecheck.graph import Operation
from shapecheck.passes.dispatch import PROGRAM_OPSET


def means_the_same(operation: Operation, opsets: Mapping[str, int]) -> bool:
    own, other = operation.version, opsets.get(operation.domain)
    if own == PROGRAM_OPSET:
        return False
    if own is None or other is None or own == other:
        return True
    try:
        return len({defs.get_schema(operation.op_type, x, operation.domain).since_version for x in (own, other)}) == 1
    except (defs.SchemaError, TypeError):  # one of the two lacks it, or we cannot tell
        return False

"""The opsets in which operators changed, and whether a node can stand in a model that imports others than its own."""

from __future__ import annotations

from collections.abc import Mapping

from onnx import defs

from shapecheck.graph import Operation
from shapecheck.passes.dispatch import PROGRAM_OPSET

FIRST_OPSET = 7  # that is rewritten: before it, targets were attributes and broadcasting had other rules
FIRST_SCAN_WITHOUT_BATCH = 9
FIRST_WITH_AXES_AS_INPUT = FIRST_WITH_SPLIT_AS_INPUT = FIRST_WITH_SOFTMAX_ON_ONE_AXIS = 13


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

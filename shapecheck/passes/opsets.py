"""The opsets in which operators changed, and whether a node can stand in a model that imports others than its own."""

from __future__ import annotations

from collections.abc import Mapping

from onnx import defs

from shapecheck.graph import Model, Operation
from shapecheck.passes.dispatch import PROGRAM_OPSET

OLDEST_REWRITTEN = 7  # before it, targets were attributes and broadcasting had other rules
FIRST_WITH_EXPAND = 8
FIRST_SCAN_WITHOUT_BATCH = 9
FIRST_SLICE_WITH_INPUTS = 10
FIRST_RESIZE_WITH_ROI = 11
FIRST_WITH_BATCH_DIMS = FIRST_WITH_INTEGER_EXTREMES = 12
FIRST_WITH_AXES_AS_INPUT = FIRST_WITH_SPLIT_AS_INPUT = FIRST_WITH_SOFTMAX_ON_ONE_AXIS = 13
FIRST_WITH_PART_OF_A_SHAPE = 15


def takes_new_nodes(model: Model) -> bool:
    """Whether its opset is one for which the passes can write standard operators."""
    return model.opsets.get("", 0) >= OLDEST_REWRITTEN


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

"""For each operator: the proof that it keeps samples apart, where the batch goes, and which operands hold its size."""

from shapecheck.passes.unfreezing.rules import (
    attention,
    axes,
    control,
    indexing,
    layers,
    pointwise,
    products,
    reshaping,
    sequences,
    sizes,
)

__all__ = [
    "attention",
    "axes",
    "control",
    "indexing",
    "layers",
    "pointwise",
    "products",
    "reshaping",
    "sequences",
    "sizes",
]

"""For each operator: the proof that it keeps samples apart, where the batch goes, and which operands hold its size."""

from shapecheck.passes.unfreezing.rules import axes, control, indexing, layers, pointwise, reshaping, sequences, sizes

__all__ = ["axes", "control", "indexing", "layers", "pointwise", "reshaping", "sequences", "sizes"]

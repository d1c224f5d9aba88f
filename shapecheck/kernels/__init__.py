"""What each operator computes, written once against the array API.

Nothing here imports torch or onnx.reference until a program needs them, so the solver can fold constants cheaply.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from shapecheck.kernels.arrays import Setting
from shapecheck.kernels.registry import CONTROL_FLOW, find, has_kernel

__all__ = ["fold", "support"]


def fold(
    domain: str,
    op_type: str,
    version: int,
    inputs: Sequence[np.ndarray | None],
    attributes: Mapping[str, Setting],
    output_count: int,
) -> list[np.ndarray] | None:
    """A node's outputs, or None unless a deterministic kernel gives them as tensors. Invalid data may raise."""
    kernel = find(domain, op_type, version)
    if kernel is None or not kernel.foldable or kernel.refusal(inputs, attributes, output_count):
        return None
    with np.errstate(all="ignore"):
        return [np.asarray(result) for result in kernel.call(inputs, attributes, output_count)]


def support(domain: str, op_type: str) -> str:
    """How an operator runs: "kernel", "reference" (through onnx.reference) or "" (not at all)."""
    if has_kernel(domain, op_type) or (domain, op_type) in CONTROL_FLOW:
        return "kernel"
    from shapecheck.kernels.reference import has_reference

    return "reference" if has_reference(domain, op_type) else ""

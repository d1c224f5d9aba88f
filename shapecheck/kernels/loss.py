"""Classification losses."""

from __future__ import annotations

from typing import Literal, TypeAlias

from shapecheck.kernels.activation import log_softmax
from shapecheck.kernels.arrays import Array, Results, as_index, astype, first, namespace, widened
from shapecheck.kernels.indexing import gather, gather_elements
from shapecheck.kernels.registry import kernel

Reduction: TypeAlias = Literal["none", "sum", "mean"]


@kernel("NegativeLogLikelihoodLoss")
@widened
def nll_loss(
    x: Array, target: Array, weight: Array = None, *, ignore_index: int | None = None, reduction: Reduction = "mean"
) -> Array:
    xp = namespace(x)
    counted = xp.ones_like(target, dtype=xp.bool) if ignore_index is None else target != ignore_index
    target = as_index(target) * counted
    weights = astype(counted, x.dtype) if weight is None else gather(weight, target) * counted
    losses = xp.where(counted, -gather_elements(x, target[:, None], axis=1)[:, 0] * weights, 0.0)
    if reduction == "none":
        return losses
    return xp.sum(losses) / xp.sum(weights) if reduction == "mean" else xp.sum(losses)


@kernel("SoftmaxCrossEntropyLoss")
@widened
def cross_entropy_loss(
    scores: Array,
    labels: Array,
    weights: Array = None,
    *,
    ignore_index: int | None = None,
    reduction: Reduction = "mean",
    outputs: int = 1,
) -> Results:
    logs = log_softmax(scores, axis=1)
    return first(outputs, nll_loss(logs, labels, weights, ignore_index=ignore_index, reduction=reduction), logs)

"""Normalizations, and Dropout."""

from __future__ import annotations

from collections.abc import Sequence

from shapecheck.solver import Size, Solver, Tensor, codes, dtypes, rule
from shapecheck.symbolic import eq
from shapecheck_rules.elements import require_share


def _per_channel(s: Solver, shape: Sequence[Size], *tensors: Tensor) -> None:
    for tensor in tensors:
        s.equal(tensor.shape, shape, "channels in its input and parameters")


@rule("BatchNormalization")
def batch_normalization(s: Solver, x: Tensor, *parameters: Tensor, spatial: int = 1, training_mode: int = 0) -> None:
    y, *statistics = s.outputs
    s.equal(y.shape, x.shape)
    counts = (1, 5) if s.version < 14 else (3,) if training_mode else (1, 3)
    wanted = " or ".join(map(str, counts)) + " outputs" + " in training_mode" * bool(training_mode)
    s.require(len(s.outputs) in counts, "{}, not {}", wanted, len(s.outputs), code=codes.BAD_ARITY)
    if s.version >= 14 and statistics and not training_mode:
        s.valid(not any(output.name for output in statistics), "training_mode for its running statistics")
        s.runtime_refuses("blank outputs for the running statistics, outside training_mode", on_load=True)
    channels = [1] if s.min_rank(x, 1) == 1 else x.shape[1:2] if spatial or s.version < 7 else x.shape[1:]
    _per_channel(s, channels, *parameters, *statistics)


@rule("InstanceNormalization")
def instance_normalization(s: Solver, x: Tensor, scale: Tensor, bias: Tensor) -> None:
    s.equal(s.output.shape, x.shape)
    s.min_rank(x, 3)
    _per_channel(s, x.shape[1:2], scale, bias)


@rule("GroupNormalization")
def group_normalization(s: Solver, x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int) -> None:
    s.equal(s.output.shape, x.shape)
    s.valid(num_groups >= 1, "1 or more groups, not {}", num_groups)
    s.min_rank(x, 2)
    _per_channel(s, x.shape[1:2] if s.version >= 21 else [num_groups], scale, bias)
    s.require(eq(x.shape[1] % num_groups, 0), "its {} channels to divide into {} groups", x.shape[1], num_groups)


@rule("LayerNormalization", "RMSNormalization")
def layer_normalization(
    s: Solver, x: Tensor, scale: Tensor, bias: Tensor | None = None, *, axis: int = -1, stash_type: int = dtypes.FLOAT
) -> None:
    y, *statistics = s.outputs
    s.equal(y.shape, x.shape)
    y.dtype = y.dtype or scale.dtype  # before opset 17 there is no schema to say so
    for statistic in statistics:
        s.dtype(statistic, stash_type)
    axis = s.axis(axis, x.rank)
    for statistic in statistics:
        s.equal(statistic.shape, [*x.shape[:axis], *[1] * (x.rank - axis)])
    for parameter in filter(None, (scale, bias)):
        s.broadcast_to(parameter.shape, x.shape)


@rule("LpNormalization")
def lp_normalization(s: Solver, x: Tensor, *, axis: int = -1) -> None:
    s.equal(s.output.shape, x.shape)
    s.axis(axis, x.rank)


@rule("MeanVarianceNormalization")
def mean_variance_normalization(s: Solver, x: Tensor, *, axes: tuple[int, ...] = (0, 2, 3)) -> None:
    s.equal(s.output.shape, x.shape)
    s.same_dtype(x, s.output)  # before opset 9 there is no schema to say so
    for axis in axes:
        s.axis(axis, x.rank)


@rule("LRN")
def local_response_normalization(s: Solver, x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75) -> None:
    s.valid(size >= 1, "a size of 1 or more, not {}", size)
    if size % 2 == 0 or min(alpha, beta) <= 0:
        s.runtime_refuses("an even size, and an alpha or beta that is not above 0", on_load=True)
    s.equal(s.output.shape, x.shape)
    if s.min_rank(x, 2) != 4:
        s.runtime_refuses("an input of rank {}, not 4", x.rank)


@rule("Dropout")
def dropout(s: Solver, x: Tensor, ratio: Tensor | None = None, training_mode: Tensor | None = None) -> None:
    for output in s.outputs:
        s.equal(output.shape, x.shape)
    require_share(s, ratio, "a ratio", below_one=True)
    if training_mode:
        s.scalar(training_mode)

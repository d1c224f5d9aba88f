"""Operators that work along the axes that they are given."""

from __future__ import annotations

from collections.abc import Collection

from shapecheck.passes.opsets import FIRST_WITH_SOFTMAX_ON_ONE_AXIS
from shapecheck.passes.unfreezing.rules.labels import all_but, along, from_right, in_place
from shapecheck.passes.unfreezing.sites import Site, Step, rule


def _reduced(site: Site, axes: Collection[int]) -> Step:
    labels = all_but(site.rank(), axes)
    kept = labels if site.attribute("keepdims", 1) else [label for label in labels if label is not None]
    return along(site, {0: labels}, [kept])


@rule(
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum",
    "ReduceSumSquare",
)
def reduce(site: Site) -> Step:
    every = () if site.attribute("noop_with_empty_axes") else range(site.rank())
    return _reduced(site, site.integers(1, "axes") or every)


@rule("ArgMax ArgMin")
def arg_extreme(site: Site) -> Step:
    return _reduced(site, [site.axis(0)])


@rule("Softmax LogSoftmax Hardmax")
def softmax(site: Site) -> Step:
    is_flattening = site.version < FIRST_WITH_SOFTMAX_ON_ONE_AXIS
    return in_place(site, range(site.axis(1), site.rank()) if is_flattening else [site.axis(-1)])


@rule("ms.QLinearSoftmax")
def quantized_softmax(site: Site) -> Step:
    return in_place(site, range(site.axis(-1), site.rank()))


@rule("TopK LpNormalization")
def on_last_axis_by_default(site: Site) -> Step:
    return in_place(site, [site.axis(-1)])


@rule("CumSum CumProd")
def cumulative(site: Site) -> Step:
    return in_place(site, site.integers(1, "axis") or ())


@rule("LogCumSumExp")
def cumulative_on_first_axis_by_default(site: Site) -> Step:
    return in_place(site, [site.axis(0)])


@rule("CenterCropPad")
def crop_or_pad(site: Site) -> Step:
    return in_place(site, site.attribute("axes", range(site.rank())))


@rule("LayerNormalization RMSNormalization SimplifiedLayerNormalization")
def layer_normalization(site: Site) -> Step:
    return in_place(site, range(site.axis(-1), site.rank()), others=[1, 2])


@rule("MeanVarianceNormalization")
def mean_variance_normalization(site: Site) -> Step:
    return in_place(site, site.attribute("axes", (0, 2, 3)) or range(site.rank()))


@rule("Trilu ms.Trilu ms.Inverse")
def on_matrices(site: Site) -> Step:
    return in_place(site, [-2, -1])


@rule("Det")
def determinant(site: Site) -> Step:
    labels = from_right(site.rank() - 2)
    return along(site, {0: labels}, [labels])


@rule("DFT")
def fourier_transform(site: Site) -> Step:
    given = site.integers(2, "") or [site.attribute("axis", 1 if site.version < 20 else -2)]
    return in_place(site, [*given, -1])


@rule("Transpose")
def transpose(site: Site) -> Step:
    axes = range(site.rank())
    return along(site, {0: axes}, [[axis % len(axes) for axis in site.attribute("perm", axes[::-1])]])


@rule("Pad")
def pad(site: Site) -> Step:
    amounts = site.attribute("pads") or site.elements(1)
    axes = site.integers(3, "axes") or range(site.rank())
    return in_place(site, [axis for i, axis in enumerate(axes) if amounts[i] != 0 or amounts[i + len(axes)] != 0])


@rule("OneHot")
def one_hot(site: Site) -> Step:
    labels = from_right(site.rank())
    axis = site.attribute("axis", -1) % (len(labels) + 1)
    return along(site, {0: labels}, [[*labels[:axis], None, *labels[axis:]]])


@rule("ReverseSequence")
def reverse_sequence(site: Site) -> Step:
    labels = all_but(site.rank(), [site.axis(0, "time_axis")])
    return along(site, {0: labels, 1: [labels[site.axis(1, "batch_axis")]]}, [labels])


@rule("ms.QLinearConcat")
def quantized_concat(site: Site) -> Step:
    labels = all_but(site.rank(2), [site.attribute("axis")])
    return along(site, dict.fromkeys(range(2, len(site.node.inputs), 3), labels), [labels])

"""The layers on images and on rows of features, whose definition has a batch axis."""

from __future__ import annotations

from shapecheck.passes.unfreezing.placements import Placement
from shapecheck.passes.unfreezing.rules.labels import batch_first, in_place
from shapecheck.passes.unfreezing.sites import Mixing, Obstacle, Site, Step, rule


@rule(
    "AveragePool Col2Im Conv ConvInteger ConvTranspose GlobalAveragePool GlobalLpPool GlobalMaxPool",
    "GroupNormalization InstanceNormalization LpPool LRN QLinearConv STFT",
    "ms.NhwcConv ms.QLinearConv ms.QLinearAveragePool ms.QLinearGlobalAveragePool ms.NhwcMaxPool",
    "ms.GroupNorm ms.BiasSplitGelu",
)
def on_each_image(site: Site) -> Step:
    return batch_first(site, 0)


@rule("DepthToSpace SpaceToDepth")
def between_space_and_depth(site: Site) -> Step:
    """TensorFlow's SpaceToBatch is exported as this, with the batch as the depth. The blocks are a factor of that."""
    source = site.only_first()
    if source.axis != 1 or site.attribute("mode", "DCR") != "DCR":
        return batch_first(site, 0)
    if source.outer(site.output_dims(), site.frozen) is None:
        raise Mixing(site.name(0), 1)
    return Step((source,))


@rule("ms.FusedConv")
def convolution_with_sum(site: Site) -> Step:
    return batch_first(site, 0, 3)


@rule("GridSample ms.GridSample")
def grid_sample(site: Site) -> Step:
    return batch_first(site, 0, 1)


@rule("DeformConv")
def deformable_convolution(site: Site) -> Step:
    return batch_first(site, 0, 2, 4)


@rule("MaxPool")
def max_pool(site: Site) -> Step:
    if any(site.node.outputs[1:]):
        raise Obstacle("gives indices that count through all samples")
    return batch_first(site, 0)


@rule("BatchNormalization")
def batch_normalization(site: Site) -> Step:
    if site.attribute("training_mode") or any(site.node.outputs[1:]):
        raise Obstacle("mixes samples: in training mode it takes its statistics from all of them")
    return in_place(site, [1]) if site.attribute("spatial", 1) else batch_first(site, 0)


@rule(
    "ml.Imputer ml.LinearClassifier ml.LinearRegressor ml.Normalizer ml.OneHotEncoder ml.Scaler ml.SVMClassifier",
    "ml.SVMRegressor ml.TreeEnsemble ml.TreeEnsembleClassifier ml.TreeEnsembleRegressor TfIdfVectorizer",
)
def on_each_row(site: Site) -> Step:
    if site.rank() < 2 and site.node.op != "ai.onnx.ml.OneHotEncoder":
        raise Mixing(site.name(0), 0)
    return batch_first(site, 0)


@rule("ml.FeatureVectorizer")
def join_features(site: Site) -> Step:
    positions = range(len(site.node.inputs))
    if vectors := [position for position in positions if site.rank(position) < 2]:  # each is one row
        raise Mixing(site.name(vectors[0]), 0)
    return batch_first(site, *positions)


@rule("ml.ZipMap")
def zip_map(site: Site) -> Step:
    """Its sequence stands for a vector with an item for each row."""
    if site.rank() != 2 or site.only_first() != Placement(0) or site.dims()[0] != site.frozen:
        raise Mixing(site.name(0), site.rank() - 1)
    return Step((site.only_first(),))

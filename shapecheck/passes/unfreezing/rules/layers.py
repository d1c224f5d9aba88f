"""Products, and the layers whose definition has a batch axis."""

from __future__ import annotations

from collections.abc import Collection, Hashable

from shapecheck.passes.unfreezing.placements import Placement
from shapecheck.passes.unfreezing.rules.labels import Labels, along, batch_first, from_right, in_place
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


# Products


def _matrix_product(site: Site, right: int = 1, added: int | None = None, by_column: Collection[int] = ()) -> Step:
    """`by_column` are the positions of the right operand's scale and zero point."""

    def labels(position: int, own: list[Hashable], is_transposed: bool) -> Labels:
        rank = site.rank(position)
        return [None] if rank == 1 else [*from_right(rank)[:-2], *(own[::-1] if is_transposed else own)]

    inputs = {
        0: labels(0, [-2, None], site.attribute("transA")),
        right: labels(right, [None, -1], site.attribute("transB")),
    }
    output = [
        label for label in from_right(max(site.rank(0), site.rank(right), 2)) if label in (*inputs[0], *inputs[right])
    ]
    if added is not None:
        inputs[added] = from_right(site.rank(added))
    for position, name in enumerate(site.node.inputs):
        if name and position not in inputs and any([size != 1 for size in site.dims(position)]):
            is_by_column = position in by_column and site.rank(position) == 1
            if site.placements[right] or not is_by_column:
                raise Obstacle(f"takes {name!r}, which may have an element for each sample")
    return along(site, inputs, [output], broadcasting=inputs)


@rule("MatMul MatMulInteger ms.MatMulInteger16 ms.MatMulIntegerToFloat")
def matrix_product(site: Site) -> Step:
    return _matrix_product(site, by_column=[3, 5, 6])


@rule("ms.FusedMatMul ms.TransposeMatMul")
def fused_matrix_product(site: Site) -> Step:
    if site.attribute("transBatchA") or site.attribute("transBatchB"):
        raise Obstacle("moves its leading axes")
    return _matrix_product(site)


@rule("QLinearMatMul")
def quantized_matrix_product(site: Site) -> Step:
    return _matrix_product(site, 3, by_column=[4, 5])


@rule("Gemm ms.FusedGemm")
def gemm(site: Site) -> Step:
    return _matrix_product(site, 1, 2)


@rule("ms.QGemm")
def quantized_gemm(site: Site) -> Step:
    return _matrix_product(site, 3, 6, by_column=[4, 5])


@rule("ms.MatMulNBits ms.MatMulBnb4")
def product_with_packed_weight(site: Site) -> Step:
    return in_place(site, [-1])


@rule("ms.CDist")
def distances(site: Site) -> Step:
    return along(site, {0: "i", 1: "j"}, ["ij"])


@rule("Einsum")
def einsum(site: Site) -> Step:
    left, arrow, right = site.attribute("equation").replace(" ", "").partition("->")
    letters = left.replace(",", "").replace(".", "")
    if not arrow:
        right = "..." + "".join(sorted([letter for letter in letters if letters.count(letter) == 1]))

    def labels(term: str, rank: int) -> Labels:
        before, _, after = term.partition("...")
        return [*before, *from_right(rank - len(before) - len(after)), *after]

    inputs = {position: labels(term, site.rank(position)) for position, term in enumerate(left.split(","))}
    diagonal = {label for term in inputs.values() for label in term if term.count(label) > 1}
    output = [None if label in diagonal else label for label in labels(right, len(site.output_dims()))]
    return along(site, inputs, [output])


# Sequences


@rule("RNN GRU LSTM")
def recurrent(site: Site) -> Step:
    if site.attribute("layout"):
        return batch_first(site, 0, 4, 5, 6)
    second: Labels = None, "n"
    return along(site, {0: second, 4: "n", 5: second, 6: second}, [(None, None, "n"), second, second])


@rule("Attention")
def attention(site: Site) -> Step:
    has_batched_mask = site.rank(3) == 4
    if site.placements[3:4] not in ((), (None,)) and not has_batched_mask:
        raise Mixing(site.name(3), 0)
    return batch_first(site, 0, 1, 2, 4, 5, 6, broadcasting=[3] * has_batched_mask)


@rule("RotaryEmbedding")
def rotary_embedding(site: Site) -> Step:
    return batch_first(site, 0, 3) if site.name(3) else batch_first(site, 0, 1, 2)


@rule("ms.RotaryEmbedding")
def microsoft_rotary_embedding(site: Site) -> Step:
    """A single position is that of the first token in every sample."""
    if site.rank(1) == 2:
        return batch_first(site, 0, 1)
    return batch_first(site, 0)


def _require_mask_by_sample(site: Site, position: int) -> None:
    """A vector longer than the batch holds several vectors, one after the other."""
    if site.rank(position) == 1 and site.dims(position)[0] != site.dims()[0]:
        raise Obstacle(f"takes {site.name(position)!r}, which has its samples in several runs")


@rule("ms.Attention")
def fused_attention(site: Site) -> Step:
    _require_mask_by_sample(site, 3)
    stacked: Labels = None, "n"
    return along(site, {0: "n", 3: "n", 4: stacked, 5: "n"}, ["n", stacked], broadcasting=[5])


@rule("ms.QAttention")
def quantized_attention(site: Site) -> Step:
    _require_mask_by_sample(site, 5)
    stacked: Labels = None, "n"
    return along(site, {0: "n", 5: "n", 8: stacked}, ["n", stacked])


@rule("TensorScatter")
def update_cache(site: Site) -> Step:
    return batch_first(site, 0, 1, 2)


@rule("ms.MultiHeadAttention")
def multi_head_attention(site: Site) -> Step:
    _require_mask_by_sample(site, 4)
    if site.name(9):
        raise Obstacle("reads the caches of other beams")
    return batch_first(site, 0, 1, 2, 4, 6, 7, broadcasting=[5])


@rule("ms.GroupQueryAttention")
def group_query_attention(site: Site) -> Step:
    return batch_first(site, 0, 1, 2, 3, 4, 5, 9, 16, broadcasting=[10])


@rule("ms.EmbedLayerNormalization")
def embed_layer_normalization(site: Site) -> Step:
    return batch_first(site, 0, 1, 7, broadcasting=[8])


@rule("ms.SkipLayerNormalization ms.SkipSimplifiedLayerNormalization")
def skip_layer_normalization(site: Site) -> Step:
    labels = [*from_right(site.rank())[:-1], None]
    is_first = site.rank() == 3 and any([place and place.axis == 0 for place in site.placements])
    inputs = {0: labels, 1: labels[len(labels) - site.rank(1) :]}
    return along(site, inputs, [labels] * len(site.node.outputs), broadcasting=[1] * is_first)

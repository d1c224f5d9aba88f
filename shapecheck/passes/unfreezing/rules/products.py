"""Matrix products and Einsum."""

from __future__ import annotations

from collections.abc import Collection, Hashable

from shapecheck.passes.unfreezing.rules.labels import Labels, along, from_right, in_place
from shapecheck.passes.unfreezing.sites import Obstacle, Site, Step, rule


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

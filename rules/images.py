"""Operators that crop, sample or rearrange images."""

from __future__ import annotations

from math import prod

from shapecheck.solver import Size, Solver, Tensor, Unknown, rule
from shapecheck.symbolic import eq
from shapecheck_rules.creation import listed_sizes
from shapecheck_rules.windows import windows

_CHANNELS = {"RGB": 3, "BGR": 3, "Grayscale": 1}


def _blocks(s: Solver, spread: Tensor, stacked: Tensor, blocksize: int) -> None:
    """Each square block of pixels in one tensor is a run of channels in the other."""
    s.valid(blocksize >= 1, "a blocksize of 1 or more, not {}", blocksize)
    (batch, channels, *pixels), (same_batch, depth, *blocks) = s.rank(spread, 4), s.rank(stacked, 4)
    s.equal(batch, same_batch)
    for whole, part, factor in zip([depth, *pixels], [channels, *blocks], [blocksize**2, blocksize, blocksize]):
        if not isinstance(whole, Unknown):
            s.require(eq(whole % factor, 0), "{} to divide into blocks of {}", whole, factor)
            s.equal(part, whole // factor)
        s.equal(whole, part * factor)


@rule("SpaceToDepth")
def space_to_depth(s: Solver, x: Tensor, *, blocksize: int) -> None:
    _blocks(s, x, s.output, blocksize)


@rule("DepthToSpace")
def depth_to_space(s: Solver, x: Tensor, *, blocksize: int) -> None:
    _blocks(s, s.output, x, blocksize)


@rule("CenterCropPad")
def center_crop_pad(s: Solver, x: Tensor, shape: Tensor, *, axes: tuple[int, ...] = ()) -> list[Size]:
    rank = s.same_rank(x, s.output)
    listed = s.axes(axes or range(rank), rank)
    s.equal(shape.shape, [len(listed)], "counts of sizes and axes")
    by_axis = dict(zip(listed, listed_sizes(s, shape)))
    return [by_axis.get(axis, size) for axis, size in enumerate(x.shape)]


@rule("Col2Im")
def columns_to_image(s: Solver, x: Tensor, image_shape: Tensor, block_shape: Tensor) -> list[Size]:
    s.equal(image_shape.shape, block_shape.shape, "counts of image and block sizes")
    batch, depth, count = s.rank(x, 3)
    image, block = listed_sizes(s, image_shape), listed_sizes(s, block_shape)
    positions = [window.positions(size) for size, window in zip(image, windows(s, block))]
    for size, fitting in zip(image, positions):
        s.require(fitting >= 1, "its image ({}) with padding to cover a block", size)
    s.equal(count, prod(positions), "counts of blocks in its input and image")
    s.require(eq(depth % prod(block), 0), "its {} rows to divide into blocks of {}", depth, block)
    return [batch, depth // prod(block), *image]


@rule("AffineGrid")
def affine_grid(s: Solver, theta: Tensor, size: Tensor) -> list[Size]:
    sizes = listed_sizes(s, size)
    s.require(len(sizes) in (4, 5), "the 4 or 5 sizes of an image, not {}", sizes)
    batch, _, *image = sizes
    s.equal(theta.shape, [batch, len(image), len(image) + 1], "sizes of its matrices and image")
    return [batch, *image, len(image)]


@rule("GridSample")
def grid_sample(s: Solver, x: Tensor, grid: Tensor) -> list[Size]:
    if s.version < 20:
        s.rank(x, 4)
    s.same_rank(x, grid, s.output)
    spatial = s.min_rank(x, 3) - 2
    batch, *points, coordinates = grid.shape
    s.equal(x.shape[0], batch, "batch sizes")
    s.equal(coordinates, spatial, "counts of coordinates and spatial axes")
    if spatial != 2 and (spatial != 3 or s.attributes.get("mode") == "cubic"):
        s.runtime_refuses("{} spatial axes in the mode {}", spatial, s.attributes.get("mode", "linear"))
    return [*x.shape[:2], *points]


@rule("ImageDecoder")
def image_decoder(s: Solver, stream: Tensor, *, pixel_format: str = "RGB") -> list[Size]:
    s.rank(stream, 1)
    s.doubt("{} to hold an image in a format that it knows", repr(stream.name), of=[stream])
    return [s.fresh("image_height"), s.fresh("image_width"), _CHANNELS[pixel_format]]

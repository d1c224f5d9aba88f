"""A random node for each layer of a network."""

from math import prod

import numpy as np
from drafts import Tied
from random_nodes import makes, resized


def window(d, count, *, dilates=True):
    """The kernel, and the attributes that place it."""
    kernel, auto_pad = d.numbers(count, 1, 3), d.pick([None, None, None, "VALID", "SAME_UPPER", "SAME_LOWER"])
    return kernel, {
        "auto_pad": auto_pad,
        "pads": None if auto_pad else d.maybe([d.between(0, size - 1) for size in kernel * 2]),
        "strides": d.maybe(d.numbers(count, 1, 3)),
        "dilations": d.maybe(d.numbers(count, 1, 2)) if dilates and auto_pad in (None, "VALID") else None,
    }


@makes("Conv ConvTranspose ConvInteger QLinearConv")
def convolution(d, op):
    d.least_size = 1
    (group, channels, maps), (kernel, placing) = d.numbers(3, 1, 3), window(d, d.between(1, 2))
    dtype = np.float32 if op in ("Conv", "ConvTranspose") else np.uint8
    x = d.tensor([d.size(), group * channels, *d.numbers(len(kernel), 1, 9)], dtype)
    w = d.tensor([*([group * channels, maps] if op == "ConvTranspose" else [group * maps, channels]), *kernel], dtype)
    if op == "QLinearConv":
        scale, zero = d.constant(1, np.float32), d.constant(0, np.uint8)
        inputs = x, scale, zero, w, d.tensor(d.pick([[], [group * maps]]), filler=1), zero, scale, zero
    else:
        inputs = x, w, d.tensor([group * maps]) if op != "ConvInteger" and d.chance() else None
    if op == "ConvTranspose" and not placing["auto_pad"] and placing["strides"]:
        placing["output_padding"] = [d.between(0, stride - 1) for stride in placing["strides"]]
    elif op == "ConvTranspose" and d.chance(0.3):
        placing["output_shape"] = d.numbers(len(kernel), 1, 9)
    d.node(op, *inputs, group=group, kernel_shape=d.maybe(kernel), **placing)


@makes("DeformConv")
def deform_conv(d, op):
    (batch, channels, maps), kernel, result = d.numbers(3, 1, 3), d.numbers(2, 1, 3), d.numbers(2, 1, 4)
    x = d.tensor([batch, channels, *[size + reach - 1 for size, reach in zip(result, kernel)]])
    offset, mask = (d.tensor([batch, count * prod(kernel), *result]) for count in (2, 1))
    d.node(op, x, d.tensor([maps, channels, *kernel]), offset, None, d.maybe(mask))


@makes("MaxPool AveragePool LpPool")
def pool(d, op):
    dilates_since = {"MaxPool": 10, "LpPool": 18, "AveragePool": 19}[op]
    kernel, placing = window(d, d.between(1, 3), dilates=d.opset >= dilates_since)
    x, ceil_mode = d.tensor([*d.shape(2, 2), *d.numbers(len(kernel), 1, 9)]), d.between(0, 1)
    d.node(op, x, kernel_shape=kernel, ceil_mode=d.since(18 if op == "LpPool" else 10, ceil_mode), **placing)


@makes("GlobalAveragePool GlobalMaxPool GlobalLpPool")
def global_pool(d, op):
    d.node(op, d.tensor(d.shape(2, 5)))


@makes("MaxUnpool")
def max_unpool(d, op):
    kernel, shape = d.numbers(2, 1, 3), d.shape(4, 4)
    given = d.maybe(d.parameter([*shape[:2], *d.numbers(2, 4, 12)]))
    d.node(op, d.tensor(shape), d.tensor(shape, np.int64, 0), given, kernel_shape=kernel, strides=d.numbers(2, 1, 3))


@makes("Resize")
def resize(d, op):
    shape = d.shape(1)
    axes = d.since(18, d.maybe(d.axes(len(shape))))
    x, count, nothing = d.tensor(shape), len(axes or shape), d.constant([], np.float32) if d.opset < 13 else None
    scales = d.constant([d.pick([1, 2, 0.5, 0.7, 1.5, 1 / 3, 2.3]) for _ in range(count)], np.float32)
    if d.opset < 11:
        d.node(op, x, scales)
    elif d.chance():
        d.node(op, x, nothing, scales, axes=axes)
    else:
        policy = d.since(18, d.pick(["stretch", "not_larger", "not_smaller"]))
        sizes, axes = d.parameter(d.numbers(count, 1, 8)), axes and [axis % len(shape) for axis in axes]
        d.node(op, x, nothing, nothing, sizes, axes=axes, keep_aspect_ratio_policy=policy)


@makes("DepthToSpace SpaceToDepth")
def blocks(d, op):
    size, (batch, channels, height, width) = d.between(1, 3), d.numbers(4, 1, 3)
    spread, stacked = [batch, channels, height * size, width * size], [batch, channels * size**2, height, width]
    d.node(op, d.tensor(spread if op == "SpaceToDepth" else stacked), blocksize=size)


@makes("Col2Im")
def columns_to_image(d, op):
    block, positions = d.numbers(2, 1, 3), d.numbers(2, 1, 3)
    image = [size + count - 1 for size, count in zip(block, positions)]
    d.node(op, d.tensor([d.size(), 2 * prod(block), prod(positions)]), d.parameter(image), d.parameter(block))


@makes("GridSample")
def grid_sample(d, op):
    batch, count = d.size(), d.between(2, 3 if d.opset >= 20 else 2)
    d.node(op, d.tensor([batch, *d.numbers(count + 1, 1, 4)]), d.tensor([batch, *d.numbers(count, 1, 4), count]))


@makes("AffineGrid")
def affine_grid(d, op):
    batch, _, *image = shape = d.shape(4, 5)
    d.node(op, d.tensor([batch, len(image), len(image) + 1]), d.parameter(shape))


@makes("RoiAlign MaxRoiPool")
def regions(d, op):
    d.least_size = 1
    x, count, (height, width) = d.tensor(d.shape(4, 4), exact=True), d.size(), d.numbers(2, 1, 3)
    if op == "RoiAlign":
        d.node(
            op,
            x,
            d.tensor([count, Tied(4)], filler=1, exact=True),
            d.tensor([count], np.int64, 0, exact=True),
            output_height=height,
            output_width=width,
        )
    else:
        d.node(op, x, d.tensor([count, Tied(5)], filler=0, exact=True), pooled_shape=[height, width])


@makes("NonMaxSuppression")
def non_max_suppression(d, op):
    batch, classes, count = d.numbers(3, 1, 4)
    d.node(op, d.tensor([batch, count, 4]), d.tensor([batch, classes, count]), d.maybe(d.parameter([d.between(0, 3)])))


@makes("BatchNormalization InstanceNormalization")
def per_channel(d, op):
    shape, count = d.shape(2), 4 if op == "BatchNormalization" else 2
    d.node(op, d.tensor(shape), *[d.tensor(shape[1:2]) for _ in range(count)])


@makes("GroupNormalization")
def group_normalization(d, op):
    channels = Tied((groups := d.between(1, 3)) * d.between(1, 3))
    scale, bias = (d.constant([1] * channels, np.float32) for _ in range(2))
    d.node(op, d.tensor([d.size(), channels, *d.shape(1, 2)], exact=True), scale, bias, num_groups=groups)


@makes("LayerNormalization RMSNormalization")
def layer_normalization(d, op):
    axis = d.axis(len(shape := d.shape(1)))
    scale, outputs = d.tensor(d.broadcastable(shape[axis:])), d.between(1, 3 if op == "LayerNormalization" else 1)
    d.node(op, d.tensor(shape), scale, axis=axis, outputs=outputs)


@makes("Dropout")
def dropout(d, op):
    d.node(op, d.tensor(d.shape()), outputs=2 if d.opset >= 10 else 1)


@makes("RNN GRU LSTM")
def recurrent(d, op):
    (steps, batch, features, hidden), direction = d.numbers(4, 1, 4), d.pick(["forward", "reverse", "bidirectional"])
    count, rows = 1 + (direction == "bidirectional"), hidden * {"RNN": 1, "GRU": 3, "LSTM": 4}[op]
    inputs = [d.tensor(shape) for shape in ([steps, batch, features], [count, rows, features], [count, rows, hidden])]
    d.least_size = int(op == "GRU")  # ONNX Runtime aborts the process on a GRU of no steps
    optional = d.tensor([count, 2 * rows]), d.tensor([batch], np.int32, 1), d.tensor([count, batch, hidden])
    d.node(op, *inputs, *map(d.maybe, optional), outputs=2 + (op == "LSTM"), direction=direction, hidden_size=hidden)


@makes("Attention")
def attention(d, op):
    batch, heads, shared, length, keys, size, value_size, cached = d.numbers(8, 1, 3)
    shapes = [batch, heads * shared, length, size], [batch, heads, keys, size], [batch, heads, keys, value_size]
    counts, past = {}, [d.tensor([batch, heads, cached, width]) for width in (size, value_size) if cached > 1]
    if d.chance():
        shapes = [[b, n, h * width] for b, h, n, width in shapes]
        counts = {"q_num_heads": heads * shared, "kv_num_heads": heads}
    mask = d.maybe(d.tensor([*d.broadcastable([batch, heads * shared]), length, keys + cached * bool(past)]))
    d.node(op, *[d.tensor(shape, exact=True) for shape in shapes], mask, *past, outputs=4 if past else 1, **counts)


@makes("RotaryEmbedding")
def rotary_embedding(d, op):
    (batch, heads, length, half), packed = d.numbers(4, 1, 3), d.chance()
    x = d.tensor(
        [batch, length, Tied(2 * heads * half)] if packed else [batch, heads, length, Tied(2 * half)], exact=True
    )
    positions = d.maybe(d.tensor([batch, length], np.int64, 0))
    cache = d.tensor([8, half] if positions else [batch, length, half])
    d.node(op, x, cache, cache, positions, num_heads=heads if packed else None)


@makes("TensorScatter")
def tensor_scatter(d, op):
    axis = d.between(1, len(shape := d.shape(2)) - 1)
    offsets = d.maybe(d.parameter(d.numbers(shape[0], 0, 2)))
    d.node(op, d.tensor(shape), d.tensor(resized(shape, axis, d.between(1, 3))), offsets, axis=axis)


@makes("DFT")
def dft(d, op):
    shape, (inverse, onesided) = d.shape(2, 3), d.numbers(2, 0, 1)
    x, axis = d.tensor([*shape, Tied(1 + inverse) if onesided else d.between(1, 2)]), d.between(1, len(shape) - 1)
    length = d.maybe(d.parameter(d.size()))
    d.node_with(20, op, x, length, inverse=inverse, onesided=onesided, as_inputs={"axis": axis})


@makes("STFT")
def stft(d, op):
    d.least_size = 1
    signal, length = d.tensor([d.size(), d.between(3, 12), Tied(1)], exact=True), d.between(2, 5)
    framing = d.pick(
        [
            (d.tensor([length], exact=True), None),
            (None, d.parameter(length)),
            (d.tensor([length], exact=True), d.constant(length)),
        ]
    )
    d.node(op, signal, d.parameter(d.between(1, 3)), *framing, onesided=d.between(0, 1))


@makes("HannWindow HammingWindow BlackmanWindow")
def window_function(d, op):
    d.node(op, d.parameter(d.size()))


@makes("MelWeightMatrix")
def mel_weight_matrix(d, op):
    edges = d.constant(0, np.float32), d.constant(2000, np.float32)
    d.node(op, d.parameter(d.size()), d.parameter(d.between(4, 8)), d.constant(8000), *edges)


@makes("QuantizeLinear DequantizeLinear")
def quantization(d, op):
    axis, block = d.between(0, len(shape := d.shape(2)) - 1), d.since(21, d.maybe(d.between(2, 3)))
    scales = resized(shape, axis, -(-shape[axis] // block)) if block else d.maybe(d.since(13, [shape[axis]])) or []
    x = d.tensor(shape, np.float32 if op == "QuantizeLinear" else np.int8)
    zero = d.maybe(d.tensor(scales, np.int8))
    d.node(op, x, d.tensor(scales, filler=1), zero, axis=d.since(13, axis), block_size=block)


@makes("DynamicQuantizeLinear")
def dynamic_quantization(d, op):
    d.node(op, d.tensor(d.shape()), outputs=3)


@makes("MatMulInteger")
def matmul_integer(d, op):
    m, k, n = d.numbers(3, 1, 6)
    a, b = d.tensor([*d.shape(0, 1), m, k], np.uint8), d.tensor([k, n], np.uint8, exact=True)
    d.node(op, a, b, None, d.maybe(d.tensor(d.pick([[], [n]]), np.uint8)))


@makes("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def loss(d, op):
    scores = d.constant(np.ones(shape := d.shape(2)), np.float32)
    labels = d.constant(np.zeros([shape[0], *shape[2:]]))
    d.node(op, scores, labels, reduction=d.pick(["none", "sum", "mean"]), outputs=1 + op.startswith("Softmax"))


@makes("PRelu")
def prelu(d, op):
    shape = list(map(d.tied, d.shape()))
    d.node(op, d.tensor(shape, exact=True), d.tensor([d.pick([size, Tied(1)]) for size in shape[1:]], exact=True))


@makes("LRN MeanVarianceNormalization")
def image_normalization(d, op):
    d.node(op, d.tensor(d.shape(4, 4), exact=True), size=3 if op == "LRN" else None)


@makes("Upsample")
def upsample(d, op):
    scales = [1.0, 1.0, d.pick([1.0, 1.7, 2.0]), d.pick([1.3, 3.0])]
    x, is_input = d.tensor(d.shape(4, 4)), d.opset >= 9
    d.node(op, x, d.constant(scales, np.float32) if is_input else None, scales=None if is_input else scales)


@makes("QLinearMatMul")
def qlinear_matmul(d, op):
    (m, k, n), scale, zero = d.numbers(3, 1, 6), d.constant(1, np.float32), d.constant(0, np.uint8)
    a, b = d.tensor([*d.shape(0, 1), m, k], np.uint8), d.tensor([*d.shape(0, 1), k, n], np.uint8)
    d.node(op, a, scale, zero, b, scale, zero, scale, zero)

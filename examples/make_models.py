"""Write the example models: `python examples/make_models.py`. Their weights are seeded noise."""

from pathlib import Path

import numpy as np
import onnx

HEADER = '<ir_version: 10, opset_import: ["" : 21]>'

# One attention layer over learnt positions.
ENCODER = """
encoder (int64[batch, seq] input_ids) => (float[batch, seq, 16] hidden, float[batch, 16] pooled)
    <int64[1] zero = {0}, int64[1] one = {1}, float scale = {0.25}>
{
    [embed] tokens = Gather(words, input_ids)
    [count_tokens] length = Shape<start = 1>(input_ids)
    [take_positions] places = Slice(positions, zero, length, zero)
    [add_positions] x = Add(tokens, places)
    [project_queries] queries = MatMul(x, w_query)
    [transpose_keys] keys = Transpose<perm = [0, 2, 1]>(x)
    [score] scores = MatMul(queries, keys)
    [scale_scores] scaled = Mul(scores, scale)
    [softmax] attention = Softmax(scaled)
    [attend] mixed = MatMul(attention, x)
    [widen] wide = MatMul(mixed, w_up)
    [activate] active = Relu(wide)
    [narrow] update = MatMul(active, w_down)
    [residual] hidden = Add(x, update)
    [pool] pooled = ReduceMean<keepdims = 0>(hidden, one)
}
"""
ENCODER_WEIGHTS = {
    "words": (100, 16),
    "positions": (512, 16),
    "w_query": (16, 16),
    "w_up": (16, 64),
    "w_down": (64, 16),
}

# Two steps down and two up, each joined with a skip connection.
UNET = """
unet (float[batch, 3, height, width] image) => (float[batch, 1, height, width] mask) {
    [stem] full = Conv<pads = [1, 1, 1, 1]>(image, w_stem)
    [down_1] half = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(full, w_down_1)
    [down_2] quarter = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(half, w_down_2)
    [up_2] raised = ConvTranspose<strides = [2, 2]>(quarter, w_up_2)
    [skip_2] joined = Concat<axis = 1>(half, raised)
    [up_1] restored = ConvTranspose<strides = [2, 2]>(joined, w_up_1)
    [skip_1] features = Concat<axis = 1>(full, restored)
    [head] mask = Conv(features, w_head)
}
"""
UNET_WEIGHTS = {
    "w_stem": (4, 3, 3, 3),
    "w_down_1": (8, 4, 3, 3),
    "w_down_2": (16, 8, 3, 3),
    "w_up_2": (16, 8, 2, 2),
    "w_up_1": (16, 4, 2, 2),
    "w_head": (1, 8, 1, 1),
}

# A layer as tracing leaves it: the batch fixed at 1, sizes computed by nodes, and the normalization spelt out.
TRACED = """
traced (float[1, seq, 16] x) => (float[1, 4, seq, 4] heads)
    <int64 one = {1}, int64[1] first = {0}, int64[1] last = {-1}, int64[1] batch = {1}, int64[2] split = {4, 4},
     float two = {2}, float epsilon = {0.00001}>
{
    [mean] mean = ReduceMean(x, last)
    [centre] centred = Sub(x, mean)
    [square] squares = Pow(centred, two)
    [variance] variance = ReduceMean(squares, last)
    [guard] guarded = Add(variance, epsilon)
    [deviation] deviation = Sqrt(guarded)
    [normalize] normal = Div(centred, deviation)
    [scale] scaled = Mul(normal, gain)
    [shift] shifted = Add(scaled, bias)
    [project] projected = MatMul(shifted, w_heads)
    [measure] sizes = Shape(projected)
    [count_tokens] length = Gather(sizes, one)
    [list_length] lengths = Unsqueeze(length, first)
    [join_sizes] target = Concat<axis = 0>(batch, lengths, split)
    [split_heads] by_token = Reshape(projected, target)
    [move_heads] heads = Transpose<perm = [0, 2, 1, 3]>(by_token)
}
"""
TRACED_WEIGHTS = {"gain": (16,), "bias": (16,), "w_heads": (16, 16)}

MODELS = {
    "encoder.onnx": (ENCODER, ENCODER_WEIGHTS),
    "broken.onnx": (ENCODER, ENCODER_WEIGHTS | {"w_down": (48, 16)}),
    "traced.onnx": (TRACED, TRACED_WEIGHTS),
    "unet.onnx": (UNET, UNET_WEIGHTS),
}


def build(graph: str, weights: dict[str, tuple[int, ...]]) -> onnx.ModelProto:
    model, noise = onnx.parser.parse_model(HEADER + graph), np.random.RandomState(0)
    for name, shape in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(noise.normal(0, 0.2, shape).astype("f4"), name))
    return model


if __name__ == "__main__":
    for file, recipe in MODELS.items():
        onnx.save(build(*recipe), Path(__file__).with_name(file))

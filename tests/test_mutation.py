"""Every mutant that ONNX Runtime refuses is rejected, and none that it runs."""

from collections import Counter
from random import Random

import mutants
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

MUTANTS_PER_MODEL = 100

DECODER = """(int64[batch,seq] ids, float[batch,2,past,4] past_key, float[batch,2,past,4] past_value,
  float[20,8] w_words, float[64,8] w_positions, float[8] w_gamma, float[8] w_beta, float[8,24] w_qkv, float[24] w_bias,
  float[8,20] w_head) => (logits, key, value)
<int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64[4] heads = {0, 0, 2, 4}, int64[1] hidden = {8},
 int64[3] thirds = {8, 8, 8}, int64[1] column = {1}, float low = {-10000}, float nothing = {0}> {
  ids_shape = Shape (ids)
  past_shape = Shape (past_key)
  length = Gather (ids_shape, one)
  start = Gather (past_shape, two)
  total = Add (start, length)
  new = Range (start, total, one)
  every = Range (zero, total, one)
  words = Gather (w_words, ids)
  places = Gather (w_positions, new)
  embedded = Add (words, places)
  normal = LayerNormalization <axis = -1> (embedded, w_gamma, w_beta)
  projected = MatMul (normal, w_qkv)
  qkv = Add (projected, w_bias)
  q, k, v = Split <axis = 2> (qkv, thirds)
  q4 = Reshape (q, heads)
  k4 = Reshape (k, heads)
  v4 = Reshape (v, heads)
  query = Transpose <perm = [0, 2, 1, 3]> (q4)
  new_key = Transpose <perm = [0, 2, 1, 3]> (k4)
  new_value = Transpose <perm = [0, 2, 1, 3]> (v4)
  key = Concat <axis = 2> (past_key, new_key)
  value = Concat <axis = 2> (past_value, new_value)
  keys = Transpose <perm = [0, 1, 3, 2]> (key)
  scores = MatMul (query, keys)
  rows = Unsqueeze (new, column)
  future = Greater (every, rows)
  mask = Where (future, low, nothing)
  masked = Add (scores, mask)
  weights = Softmax <axis = -1> (masked)
  mixed = MatMul (weights, value)
  by_token = Transpose <perm = [0, 2, 1, 3]> (mixed)
  target = Concat <axis = 0> (ids_shape, hidden)
  merged = Reshape (by_token, target)
  residual = Add (merged, embedded)
  logits = MatMul (residual, w_head)
}"""

DETECTOR = """(float[batch,3,height,width] image, float[4,3,3,3] w_stem, float[4] w_bias, float[8,2,3,3] w_down,
  float[8,4,2,2] w_up, float[6,8,1,1] w_head, float[4] w_scale, float[4] w_shift) => (best, where, boxes)
<int64[3] anchors = {0, 6, -1}, int64[1] k = {12}, int64[1] start = {0}, int64[1] four = {4}, int64[1] last = {2},
 int64[8] frame = {0, 0, 1, 1, 0, 0, 1, 1}> {
  padded = Pad (image, frame)
  stem = Conv <strides = [2, 2]> (padded, w_stem, w_bias)
  normal = InstanceNormalization (stem, w_scale, w_shift)
  down = Conv <strides = [2, 2], pads = [1, 1, 1, 1], group = 2> (normal, w_down)
  pooled = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (down)
  mean = GlobalAveragePool (pooled)
  gated = Mul (pooled, mean)
  up = ConvTranspose <strides = [2, 2]> (gated, w_up)
  joined = Concat <axis = 1> (up, stem)
  head = Conv (joined, w_head)
  flat = Reshape (head, anchors)
  rows = Transpose <perm = [0, 2, 1]> (flat)
  boxes = Slice (rows, start, four, last)
  scores = ReduceMax <keepdims = 0> (rows, last)
  best, where = TopK <axis = 1> (scores, k)
}"""

RECOGNIZER = """(float[batch,samples] audio, float[6,1,10] w_conv, float[2,12,6] w_input, float[2,12,3] w_state,
  float[2,24] w_bias, float[5,6] w_classes, float[5] w_prior) => (label, energy)
<int64[1] channel = {1}, int64[3] merged = {0, 0, 6}, int64[1] time = {0}> {
  mono = Unsqueeze (audio, channel)
  frames = Conv <strides = [5]> (mono, w_conv)
  steps = Transpose <perm = [2, 0, 1]> (frames)
  states = LSTM <hidden_size = 3, direction = "bidirectional"> (steps, w_input, w_state, w_bias)
  by_batch = Transpose <perm = [0, 2, 1, 3]> (states)
  features = Reshape (by_batch, merged)
  summary = ReduceMean <keepdims = 0> (features, time)
  logits = Gemm <transB = 1> (summary, w_classes, w_prior)
  label = ArgMax <axis = 1, keepdims = 1> (logits)
  as_float = Cast <to = 1> (label)
  energy = Mul (logits, as_float)
}"""

FUSED_ENCODER = """(int32[batch,seq] ids, int32[batch,seq] mask, float[20,8] w_words, float[32,8] w_positions,
  float[8] w_gamma, float[8] w_beta, float[8,24] w_qkv, float[24] w_qkv_bias, float[16,8] w_up, float[16] w_up_bias,
  float[16,8] w_down, float[8] w_down_bias) => (pooled) <int64 first = {0}> {
  embedded, lengths = com.microsoft.EmbedLayerNormalization (ids, "", w_words, w_positions, "", w_gamma, w_beta, mask)
  attended = com.microsoft.Attention <num_heads = 2> (embedded, w_qkv, w_qkv_bias, lengths)
  middle = com.microsoft.SkipLayerNormalization (attended, embedded, w_gamma, w_beta)
  wide = com.microsoft.FusedMatMul <transB = 1> (middle, w_up)
  active = com.microsoft.BiasGelu (wide, w_up_bias)
  narrow = MatMul (active, w_down)
  hidden = com.microsoft.SkipLayerNormalization (narrow, middle, w_gamma, w_beta, w_down_bias)
  pooled = Gather <axis = 1> (hidden, first)
}"""


def build(text):
    """Inputs whose names begin with `w_` become weights."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 18, "com.microsoft" : 1]> g {text}')
    random = np.random.default_rng(0)
    for value in [value for value in model.graph.input if value.name.startswith("w_")]:
        declared = value.type.tensor_type
        weight = random.normal(size=[dim.dim_value for dim in declared.shape.dim])
        weight = weight.astype(helper.tensor_dtype_to_np_dtype(declared.elem_type))
        model.graph.initializer.append(numpy_helper.from_array(weight, value.name))
        model.graph.input.remove(value)
    return model


@pytest.mark.parametrize("name", ["DECODER", "DETECTOR", "RECOGNIZER", "FUSED_ENCODER"])
def test_verdicts_on_mutants_are_those_of_the_runtime(name):
    model = build(globals()[name])
    sizes, feeds = mutants.sample(model)
    assert mutants.judge(model, sizes, feeds) == ("accepted", "")
    verdicts, faults = Counter(), []
    for seed in range(MUTANTS_PER_MODEL):
        mutant, change = mutants.mutate(model, Random(seed))
        verdict, details = mutants.judge(mutant, sizes, feeds)
        verdicts[verdict] += 1
        if verdict not in ("accepted", "rejected", "no kernel"):
            faults.append((verdict, change, details))
    assert faults == []
    assert verdicts["rejected"] >= MUTANTS_PER_MODEL // 3 and verdicts["accepted"] >= 3

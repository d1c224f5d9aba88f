"""An emitted module is one graph under torch.compile, at every size, and gives what it gives without."""

import copy
import importlib
import itertools

import numpy as np
import pytest
import torch
from installed import HAS_CUDA
from programs import model_of, real
from torch._dynamo.testing import CompileCounterWithBackend

import shapecheck
from shapecheck.backends import emit

F = np.float32
_serials = itertools.count()

DECODER = """g (int64[b, s] ids, float[b, 2, past, 8] cache) => (y, present) {
    x = Gather(table, ids) n = RMSNormalization(x, gain) p = MatMul(n, w) r = Reshape(p, heads)
    q = Transpose<perm = [0, 2, 1, 3]>(r)
    sizes = Shape(ids) s = Gather(sizes, one) cached = Shape(cache) past = Gather(cached, two) all = Add(past, s)
    at = Range(past, all, one) cos = Gather(angles, at) sin = Sin(cos)
    low = Slice(q, start, middle, last) high = Slice(q, middle, end, last) minus = Neg(high)
    swapped = Concat<axis = -1>(minus, low) a = Mul(q, cos) c = Mul(swapped, sin) k = Add(a, c)
    present = Concat<axis = 2>(cache, k) o = Attention<is_causal = 1>(k, present, present) y = Gelu(o) }"""
DECODER_WEIGHTS = {"table": real(9, 16), "gain": real(16), "w": real(16, 16), "angles": real(64, 8)}
DECODER_WEIGHTS |= {"heads": [0, 0, 2, 8], "one": 1, "two": 2, "start": [0], "middle": [4], "end": [8], "last": [-1]}
PYRAMID = """g (float[2, 4, h, 6] x) => (y) {
    m = Pad<mode = "reflect">(x, margins) c = Conv(m, filters) a = Clip(c, zero, six) f = Pad(a, margins, six)
    p = MaxPool<kernel_shape = [3, 3], strides = [2, 2]>(f) u = Resize(p, , twice) size = Shape(x)
    v = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(u, , , size)
    ones = ConstantOfShape<value = float[1] {1}>(size) j = Concat<axis = 1>(v, ones)
    l = Resize<mode = "linear">(j, , twice) y = Gather<axis = 1>(l, one) }"""
PYRAMID_WEIGHTS = {"filters": real(4, 4, 3, 3), "margins": [0, 0, 1, 1] * 2, "twice": F([1, 1, 2, 2])}
PYRAMID_WEIGHTS |= {"zero": F(0), "six": F(6), "one": 1}
RECURRENT = """g (float[t, b, 4] x) => (y, last) {
    h = LSTM<hidden_size = 4>(x, w4, w4) flat = Squeeze(h, second)
    y, last = GRU<hidden_size = 4, direction = "bidirectional">(flat, w3, w3) }"""
RECURRENT_WEIGHTS = {"w4": real(1, 16, 4), "w3": real(2, 12, 4), "second": [1]}
FUSED = """g (float[b, s, 16] x) => (y) {
    a = com.microsoft.Attention<num_heads = 2>(x, w, bias) n = com.microsoft.SkipLayerNormalization(a, x, gain)
    y = com.microsoft.BiasGelu(n, gain) }"""
QUANTIZED = """g (float[b, s, 32] x) => (y) {
    n = com.microsoft.MatMulNBits<K = 32, N = 8, block_size = 16>(x, packed, scales)
    y = com.microsoft.DynamicQuantizeMatMul(n, steps, step) }"""
QUANTIZED_WEIGHTS = {"packed": np.arange(128, dtype=np.uint8).reshape(8, 2, 8), "scales": real(8, 2)}
QUANTIZED_WEIGHTS |= {"steps": np.arange(-64, 64, dtype=np.int8).reshape(8, 16), "step": F(0.01)}

# The model, its weights, and its inputs for two sizes.
MODELS = {
    "decoder": (DECODER, DECODER_WEIGHTS, lambda m, n: (np.ones((m, n), np.int64), real(m, 2, m + n + 1, 8))),
    "pyramid": (PYRAMID, PYRAMID_WEIGHTS, lambda m, n: (real(2, 4, 2 * n + 1, 6),)),
    "quantized": (QUANTIZED, QUANTIZED_WEIGHTS, lambda m, n: (real(m, n, 32),)),
    "recurrent": (RECURRENT, RECURRENT_WEIGHTS, lambda m, n: (real(n, m, 4),)),
    "fused": (FUSED, {"w": real(16, 48), "bias": real(48), "gain": real(16)}, lambda m, n: (real(m, n, 16),)),
}


@pytest.fixture
def emitted(tmp_path, monkeypatch):
    def load(text, **weights):
        name = f"compiled_model_{next(_serials)}"
        emit(shapecheck.check(model_of(text, 23, **weights)).typed, "torch", tmp_path / name)
        monkeypatch.syspath_prepend(tmp_path)
        return importlib.import_module(name).Model()

    return load


@pytest.mark.parametrize("name", MODELS)
def test_one_graph_serves_all_sizes(name, emitted):
    text, weights, inputs_for = MODELS[name]
    model, counter = emitted(text, **weights), CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend=counter)
    for sizes in (3, 5), (6, 7):
        inputs = list(map(torch.from_numpy, inputs_for(*sizes)))
        torch.testing.assert_close(compiled(*inputs), model(*inputs), rtol=1e-4, atol=1e-4)
    assert counter.frame_count == 1


def test_models_do_not_use_up_each_others_graphs(emitted):
    x = torch.ones(2)
    with torch._dynamo.config.patch(recompile_limit=1):
        for op in "Neg", "Identity":
            model = emitted(f"g (float[n] x) => (y) {{ y = {op}(x) }}")
            y = torch.compile(model, fullgraph=True, backend="aot_eager")(x)
            assert torch.equal(y, model(x))
            assert y.data_ptr() != x.data_ptr()


def test_sizes_that_pass_through_floats_get_a_graph_each(emitted):
    model = emitted("g (float[1, 1, h, 2] x) => (y) { r = Resize(x, , s) y = Flatten(r) }", s=F([1, 1, 0.7, 1]))
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")
    for height in 5, 10:
        x = torch.from_numpy(real(1, 1, height, 2))
        assert torch.equal(compiled(x), model(x))


def test_a_model_that_is_no_one_graph_runs_as_it_is(emitted):
    compiled = torch.compile(emitted("g (float[3] x) => (y) { y = Unique(x) }"), backend="aot_eager")
    assert compiled(torch.tensor([2.0, 1.0, 2.0])).tolist() == [1, 2]
    with pytest.raises(shapecheck.ShapeError, match="must be"):
        compiled(torch.ones(4))


@pytest.mark.skipif(not HAS_CUDA, reason="it needs CUDA")
@pytest.mark.parametrize("name", MODELS)
def test_triton_gives_the_same_on_a_gpu(name, emitted, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    text, weights, inputs_for = MODELS[name]
    model = emitted(text, **weights).cuda()
    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    for sizes in (3, 5), (6, 7):
        inputs = [torch.tensor(x, device="cuda") for x in inputs_for(*sizes)]
        torch.testing.assert_close(compiled(*inputs), model(*inputs), rtol=1e-4, atol=1e-4)


def test_a_copy_of_a_module_is_compiled_with_its_own_weights(emitted):
    model, x = emitted("g (float[2] x) => (y) { y = Mul(x, gain) }", gain=F([1, 2])), torch.ones(2)
    twin = copy.deepcopy(model)
    twin.compile(fullgraph=True, backend="aot_eager")
    assert twin(x).tolist() == [1, 2]
    twin.load_state_dict({name: 3 * weight for name, weight in model.state_dict().items()})
    assert twin(x).tolist() == [3, 6]
    assert torch.compile(model, fullgraph=True, backend="aot_eager")(x).tolist() == [1, 2]

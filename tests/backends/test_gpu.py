"""Where a GPU does otherwise than a CPU. `pytest --device cuda` runs the other tests' programs there too."""

import importlib

import numpy as np
import pytest
import torch
from installed import HAS_CUDA
from mock_gpu import mock_gpu
from programs import compiled, model_for, model_of, real
from torch._subclasses import FakeTensorMode
from torch.overrides import TorchFunctionMode

import shapecheck
from shapecheck.backends import ExecutionError, emit
from shapecheck.kernels import linear

F = np.float32
needs_cuda = pytest.mark.skipif(not HAS_CUDA, reason="it needs CUDA")


@pytest.fixture(params=["mock", pytest.param("cuda", marks=needs_cuda)])
def device(request):
    if request.param == "cuda":
        yield "cuda"
    else:
        with mock_gpu():
            yield "cpu"


def both(device, body, feeds, **weights):
    """The result on the device, and on NumPy."""
    model = model_for(body, feeds, 24, **weights)
    return compiled(model, "torch", device=device).run(feeds)["y"], compiled(model).run(feeds)["y"]


GQA = """y = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1, do_rotary = 1>(
    x, "", "", "", "", last, total, table, table, i)"""
# The nodes, the shape of x, the shape of the indices, and the weights.
INDEXING = {
    "rows": ("y = Gather(x, i)", (4, 3), (100,), {}),
    "columns": ("y = Gather<axis = 1>(x, i)", (3, 4), (100,), {}),
    "elements": ("y = GatherElements<axis = 1>(x, i)", (2, 4), (2, 50), {}),
    "tuples": ("y = GatherND(x, i)", (4, 4), (50, 2), {}),
    "scatter": ("y = ScatterElements<axis = 1>(x, i, u)", (2, 4), (2, 50), {"u": np.ones((2, 50), F)}),
    "scatter and add": ('y = ScatterND<reduction = "add">(x, i, u)', (4,), (100, 1), {"u": np.ones(100, F)}),
    "cache": ("y = TensorScatter(x, u, i)", (100, 4, 2), (100,), {"u": np.ones((100, 1, 2), F)}),
    "unpool": ("y = MaxUnpool<kernel_shape = [1, 1]>(x, i)", (1, 1, 10, 10), (1, 1, 10, 10), {}),
    "reverse": ("y = ReverseSequence(x, i)", (4, 100), (100,), {}),
    "loss": ("y = NegativeLogLikelihoodLoss(x, i, w)", (100, 4), (100,), {"w": real(4)}),
    "rotary": ("y = RotaryEmbedding(x, table, table, i)", (1, 1, 100, 2), (1, 100), {"table": real(4, 1)}),
    "group query": (GQA, (1, 2, 48), (1, 2), {"table": real(4, 8), "last": np.int32([1]), "total": np.int32(2)}),
}


@pytest.mark.parametrize("name", INDEXING)
def test_an_index_out_of_range_is_an_error_like_any(name, device):
    body, shape, places, weights = INDEXING[name]
    good = {"x": np.ones(shape, F), "i": np.ones(places, np.int64)}
    bad = good | {"i": good["i"].copy()}
    bad["i"].flat[0] = 999
    with pytest.raises(ExecutionError, match="out of bounds"):
        compiled(model_for(body, good, 24, **weights), "torch", device=device).run(bad)
    np.testing.assert_allclose(*both(device, body, good, **weights), rtol=1e-5, atol=1e-6)


def test_indices_from_the_end(device):
    feeds = {"x": real(4, 3), "i": np.array([-4, 3, -1])}
    np.testing.assert_array_equal(*both(device, "y = Gather(x, i)", feeds))
    with pytest.raises(ExecutionError, match="index -5 is out of bounds"):
        both(device, "y = Gather(x, i)", feeds | {"i": np.array([0, -5] * 50)})


@pytest.mark.parametrize(
    ("body", "x"),
    [
        ("y = Div(x, divisor)", np.arange(200, dtype=F) * 41),
        ("y = ReduceMean<keepdims = 0>(x)", np.ones(49, np.int64)),
        ("y = AveragePool<kernel_shape = [41]>(x)", np.ones((1, 1, 41), F)),
        (f"y = Mean({', '.join('x' * 41)})", np.ones(2, F)),
        ("q, y, z = DynamicQuantizeLinear(x)", F([0, 3])),
    ],
    ids=["Div", "ReduceMean", "AveragePool", "Mean", "DynamicQuantizeLinear"],
)
def test_a_quotient_is_no_product_with_a_reciprocal(body, x, device):
    np.testing.assert_array_equal(*both(device, body, {"x": x}, divisor=F(41)), strict=True)


@pytest.mark.parametrize("dtype", [np.int64, F])
def test_powers_of_whole_numbers_are_whole(dtype, device):
    feeds = {"x": np.arange(-9, 10, dtype=dtype)[:, None], "n": np.arange(7, dtype=F)}
    np.testing.assert_array_equal(both(device, "y = Pow(x, n)", feeds)[0], np.int64(feeds["x"]) ** np.arange(7))


@pytest.mark.parametrize(
    ("reduction", "expected"), [("add", "1101"), ("mul", "0001"), ("max", "1101"), ("min", "0001")]
)
def test_scattering_truth_values(reduction, expected, device):
    feeds = {"x": np.bool_([0, 1, 0, 1]), "i": np.array([0, 0, 1, 2, 3]), "u": np.bool_([1, 1, 0, 0, 1])}
    for y in both(device, f'y = ScatterElements<reduction = "{reduction}">(x, i, u)', feeds):
        assert y.tolist() == [digit == "1" for digit in expected]


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_convolutions_keep_all_the_bits_of_a_float(op, device):
    pair = both(device, f"y = {op}(x, w)", {"x": real(4, 64, 20, 20)}, w=real(64, 64, 3, 3) / 24)
    np.testing.assert_allclose(*pair, rtol=0, atol=3e-5)


@pytest.mark.parametrize("channels", [24, 256])
def test_large_integer_convolutions_are_exact(channels, device):
    x, w = np.random.default_rng(0).integers(200, 256, (2, 32, channels, 28, 28), np.uint8)
    np.testing.assert_array_equal(*both(device, "y = ConvInteger(x, w)", {"x": x[:4]}, w=w[..., :3, :3]), strict=True)


def test_the_model_keeps_its_types_under_autocast(device):
    x, w = np.random.default_rng(0).integers(0, 256, (2, 50, 50), np.uint8)
    with torch.autocast(device):
        np.testing.assert_array_equal(*both(device, "y = MatMulInteger(x, w)", {"x": x, "w": w}), strict=True)


@pytest.mark.parametrize("body", ["y = MatMul(x, w)", "y = Gemm(x, w, w)", 'y = Einsum<equation = "ij,jk">(x, w)'])
@needs_cuda
def test_products_of_wide_integers(body):
    x = np.arange(9).reshape(3, 3) + 2**30
    np.testing.assert_array_equal(*both("cuda", body, {"x": x}, w=x), strict=True)


def test_integers_are_multiplied_on_the_cpu_and_halves_where_they_are():
    class Spy(TorchFunctionMode):
        def __torch_function__(self, function, types, inputs=(), options=None):
            if "matmul" in function.__name__:
                seen.append((inputs[0].device.type, inputs[0].dtype))
            return function(*inputs, **options or {})

    seen = []
    with FakeTensorMode(), Spy():
        for dtype in torch.int64, torch.float16:
            x = torch.empty(3, 3, dtype=dtype, device="cuda")
            assert linear.matmul(x, x).is_cuda
    assert seen == [("cpu", torch.int64), ("cuda", torch.float16)]


@pytest.mark.parametrize("length", [5, 2100])
@pytest.mark.parametrize("hidden", [-np.inf, np.finfo(F).min])
def test_a_query_whose_keys_are_all_masked(hidden, length, device):
    mask = np.zeros((length, length), F)
    mask[1] = mask[:, 2] = hidden
    pair = both(device, "y = Attention(x, x, x, mask)", {"x": real(1, 4, length, 8), "mask": mask})
    np.testing.assert_allclose(*pair, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("size", "shared"), [(8, 4), (8, 2), (7, 4)])
def test_long_attention_over_slices(size, shared, device):
    body = """q = Slice(x, one, end, last) k = Slice(q, zero, shared, one)
        m = Slice(mask, one, end, last) y = Attention(q, k, k, m)"""
    bounds = {"zero": [0], "one": [1], "end": [9999], "last": [-1], "shared": [shared]}
    feeds = {"x": real(1, 4, 2104, size + 1), "mask": real(2104, 2105)}
    np.testing.assert_allclose(*both(device, body, feeds, **bounds), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("op", "gates"), [("RNN<", 1), ("GRU<linear_before_reset = 1, ", 3), ("LSTM<", 4)])
@pytest.mark.parametrize("batch", [2, 2100])
@pytest.mark.filterwarnings("error")
@needs_cuda
def test_recurrent_layers_keep_all_the_bits_of_a_float(op, gates, batch):
    body = f'y = {op}hidden_size = 128, direction = "bidirectional">(x, w, r)'
    weights = {name: real(2, 128 * gates, 128, seed=seed) / 16 for seed, name in enumerate("wr")}
    np.testing.assert_allclose(*both("cuda", body, {"x": real(9, batch, 128)}, **weights), rtol=0, atol=1e-5)


NETWORK = """g (float[n, 4, 6, 6] x) => (y) {
    c = Conv(x, filters) r = Relu(c) rows = Shape<end = 1>(r) to = Concat<axis = 0>(rows, rest) y = Reshape(r, to) }"""


@pytest.fixture
def network(tmp_path, monkeypatch):
    report = shapecheck.check(model_of(NETWORK, filters=real(4, 4, 3, 3), rest=[64]))
    emit(report.typed, "torch", tmp_path / tmp_path.name)
    monkeypatch.syspath_prepend(tmp_path)
    return report, importlib.import_module(tmp_path.name).Model


@needs_cuda
def test_inputs_may_be_anywhere(network):
    (report, Model), x = network, real(2, 4, 6, 6)
    expected = report.compile().run({"x": x})["y"]
    programs = [report.compile("torch", device="cuda", checked=checked) for checked in (False, True)]
    for model in *programs, Model("cuda"), Model().to("cuda"), Model().cuda():
        np.testing.assert_allclose(model.run({"x": x})["y"], expected, atol=1e-5, strict=True)
        for given in torch.tensor(x), torch.tensor(x, device="cuda", requires_grad=True):
            torch.testing.assert_close(model.run({"x": given})["y"], torch.tensor(expected, device="cuda"))
        assert model.run({"x": torch.tensor(x[:0])})["y"].is_cuda


@needs_cuda
def test_a_gpu_that_is_not_there(network):
    with pytest.raises(shapecheck.UsageError, match="cannot use the device 'cuda:99'"):
        network[0].compile("torch", device="cuda:99")


def test_weights_that_have_moved_are_still_repacked(network):
    model = network[1]("cpu")
    (model.cuda().cpu() if HAS_CUDA else model.double().float())(real(2, 4, 6, 6))
    assert any(weight.repacked for weight in model.tensors.buffers()) == torch.backends.mkldnn.is_available()

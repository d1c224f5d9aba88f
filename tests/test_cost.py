import io
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import pytest

import shapecheck
from shapecheck.analysis.cost import Cost, fitting
from shapecheck.report.formats.amounts import bytes_text, count_text, read_bytes
from shapecheck.symbolic import substitute

EXAMPLES = Path(__file__).parent.parent / "examples"
OPSET = onnx.defs.onnx_opset_version()
HEADER = f'<ir_version: 10, opset_import: ["" : {OPSET}, "com.microsoft" : 1, "local" : 1]>\n'


def cost_of(source, **given):
    model = source if not isinstance(source, str) else onnx.parser.parse_model(HEADER + source)
    report = shapecheck.check(model, **given)
    assert report.ok, report
    return Cost(report.typed)


def at(formula, **sizes):
    return substitute(formula, {symbol: sizes[symbol.name] for symbol in getattr(formula, "symbols", ())})


def torch_cases():
    import torch
    from torch import nn

    class Call(nn.Module):
        def __init__(self, function):
            super().__init__()
            self.function = function

        def forward(self, x):
            return self.function(x)

    def attend(x):
        return (x @ x.transpose(-1, -2)).softmax(-1) @ x

    return {
        "linear": (nn.Sequential(nn.Linear(6, 5), nn.ReLU(), nn.Linear(5, 3)), (4, 6)),
        "batched linear": (nn.Linear(6, 5), (4, 7, 6)),
        "grouped conv": (nn.Conv2d(4, 6, 3, stride=2, padding=1, groups=2), (2, 4, 9, 11)),
        "dilated conv": (nn.Conv1d(3, 5, 4, dilation=2), (2, 3, 20)),
        "transposed conv": (nn.ConvTranspose2d(4, 6, 3, stride=2, groups=2), (2, 4, 5, 7)),
        "attention": (Call(attend), (2, 3, 7, 4)),
        "einsum": (Call(lambda x: torch.einsum("...qd,...kd->...qk", x, x)), (2, 3, 7, 4)),
        "einsum without a sum": (Call(lambda x: torch.einsum("bi,bj->bij", x, x)), (2, 3)),
        "gru": (nn.GRU(4, 6, bidirectional=True), (5, 2, 4)),
        "rnn": (nn.RNN(4, 6, num_layers=2), (5, 2, 4)),
    }


@pytest.mark.filterwarnings("ignore")
def test_multiply_adds_agree_with_torch():
    torch = pytest.importorskip("torch")
    from torch.utils.flop_counter import FlopCounterMode

    for name, (module, shape) in torch_cases().items():
        axes = {"x": {0: "n"}}
        torch.onnx.export(
            module, (torch.ones(shape),), file := io.BytesIO(), input_names=["x"], dynamic_axes=axes, dynamo=False
        )
        cost = cost_of(file.getvalue())
        assert cost.parameters == sum(weight.numel() for weight in module.parameters()), name
        for n in 3, 8:
            with FlopCounterMode(display=False) as counter:
                module(torch.ones(n, *shape[1:]))
            assert 2 * at(cost.multiply_adds, n=n) == counter.get_total_flops(), name


@pytest.mark.parametrize(
    ("inputs", "node", "count"),
    [
        ("float[3, 2] a, float[5, 3] b", "Gemm<transA = 1, transB = 1>(a, b)", 2 * 3 * 5),
        ("float[3] a, float[4, 3, 5] b", "MatMul(a, b)", 4 * 3 * 5),
        ("float[2, 3] a, float[4, 3, 5] b, int64[2, 2] g", "GroupedMatMul(a, b, g)", 2 * 2 * 3 * 5),
        ("float[2, 3, 7] x, float[3, 1, 4] w", "CausalConvWithState(x, w)", 2 * 3 * 7 * 4),
        ("uint8[2, 3] a, uint8[3, 5] b", "MatMulInteger(a, b)", 2 * 3 * 5),
        ("float[2, 3] a, float[3, 4] b, float[4, 5] c", 'Einsum<equation = "ij,jk,kl">(a, b, c)', 24 + 40),
        ("float[5, 2, 3] x, float[1, 16, 3] w, float[1, 16, 4] r", "LSTM<hidden_size = 4>(x, w, r)", 10 * 16 * 7),
        ("float[2, 4, 3, 8] q, float[2, 2, 5, 8] k, float[2, 2, 5, 6] v", "Attention(q, k, v)", 2 * 4 * 3 * 5 * 14),
        ("float[2, 3, 8] q, float[2, 5, 8] k", "com.microsoft.MultiHeadAttention<num_heads = 2>(q, k, k)", 30 * 16),
        ("float[2, 3, 8] x, float[8, 24] w, float[24] b", "com.microsoft.Attention<num_heads = 2>(x, w, b)", 6 * 240),
    ],
)
def test_multiply_adds_of_one_node(inputs, node, count):
    outputs = "y, state" if "State" in node else "y"
    assert cost_of(f"g ({inputs}) => (y) {{ {outputs} = {node} }}").multiply_adds == count


def peak_between_nodes(program, feeds):
    """The most bytes that the backend holds after a line of its program, so without its kernels' scratch space."""
    samples = []

    def sample(frame, event, argument):
        if frame.f_code.co_name == "compute":
            samples.append(tracemalloc.get_traced_memory()[0])
            return sample

    program.run(feeds)
    tracer = sys.gettrace()
    tracemalloc.start()
    sys.settrace(sample)
    try:
        program.run({name: array.copy() for name, array in feeds.items()})
    finally:
        sys.settrace(tracer)
        tracemalloc.stop()
    return max(samples)


@pytest.mark.parametrize(
    ("file", "name", "shape", "least"),
    [("unet", "image", (2, 3, 256, 256), 0.99), ("encoder", "input_ids", (64, 32), 0.4)],
)
def test_peak_agrees_with_the_numpy_backend(file, name, shape, least):
    """The backend needs less for the encoder, where it fuses nodes and works in place."""
    report = shapecheck.check(EXAMPLES / f"{file}.onnx", shapes={name: shape})
    measured = peak_between_nodes(report.compile("numpy"), {name: np.ones(shape, report.types[name].dtype)})
    assert least <= measured / Cost(report.typed).peak_bytes <= 1.05


def test_tensors_live_until_their_last_reader_and_views_share():
    cost = cost_of("""g (float[n, 8] x) => (y) <int64[1] flat = {-1}, float[2] w = {1, 2}> {
        a = Relu(x)  view = Reshape(a, flat)  folded = Neg(w)  b = Neg(view)  [here] c = Cast<to = 11>(b)
        small = ReduceSum(c)  y = Add(view, view)
    }""")
    assert [(str(size), node.name) for size, node in cost.peaks] == [("160 * n", "here")]
    assert [size // 32 for size in cost.profile()] == [2, 2, 2, 3, 5, 4, 3]
    assert (cost.parameters, cost.weight_bytes) == (2, 16)


@pytest.mark.parametrize(("batch", "seq"), [(1, 1), (3, 40), (2, 64), (5, 512)])
def test_formulas_agree_with_the_count_at_given_sizes(batch, seq):
    general, pinned = (
        cost_of(EXAMPLES / "encoder.onnx"),
        cost_of(EXAMPLES / "encoder.onnx", dims={"batch": batch, "seq": seq}),
    )
    assert at(general.multiply_adds, batch=batch, seq=seq) == pinned.multiply_adds
    assert at(general.peak_bytes, batch=batch, seq=seq) == pinned.peak_bytes == max(pinned.profile())


def test_functions_count_at_each_call():
    cost = cost_of("""g (float[n, 4] x, float[4, 4] w, float[4, 2] v) => (y) { t = local.f(x, w)  y = local.f(t, v) }
        <domain: "local", opset_import: ["" : 23]> f (a, b) => (c) { p = MatMul(a, b)  c = Relu(p) }""")
    assert str(cost.multiply_adds) == "24 * n" and not cost.uncounted
    assert at(cost.peak_bytes, n=10) == 4 * (40 + 16 + 8) + 2 * 160


BRANCHES = """y = If(c) <then_branch = t () => (p) { p = MatMul(x, w) },
    else_branch = e () => (q) { h = MatMul(x, w)  q = MatMul(h, w) }>"""


def test_branches():
    assert str(cost_of(f"g (float[n, 4] x, float[4, 4] w, bool c) => (y) {{ {BRANCHES} }}").multiply_adds) == "32 * n"
    by_size = "g (float[n, 4] x, float[4, 4] w) => (y) <int64 k = {20}> { s = Size(x)  c = Greater(s, k)"
    formula = cost_of(f"{by_size} {BRANCHES} }}").multiply_adds
    assert (at(formula, n=5), at(formula, n=6)) == (5 * 32, 6 * 16)


def test_what_cannot_be_counted_is_said():
    cost = cost_of("""g (float[n, 8, 1] x, int64 m) => (y, z, f) {
        [odd] y = local.Odd(x)
        [fourier] f = DFT(x)
        [loop] z = Loop(m, , x) <body = b (int64 i, bool c, float[] s) => (c, t) { t = Relu(s) }>
    }""")
    assert {what: [str(place) for place in places] for what, places in cost.uncounted.items()} == {
        "memory of tensors whose size is unknown": ["odd"],
        "multiply-adds of local.Odd, which has no rule": ["odd"],
        "multiply-adds where there is no formula for DFT": ["fourier"],
        "the body of Loop": ["loop"],
    }


@pytest.mark.parametrize("budget", [10_000, 12_000, 100_000, 3_000_000])
def test_largest_fit_is_the_largest_accepted_size(budget):
    cost = cost_of(EXAMPLES / "unet.onnx", dims={"batch": 1, "width": "height"})
    fitting_sizes = [h for h in range(4, 400, 4) if cost.weight_bytes + at(cost.peak_bytes, height=h) <= budget]
    assert fitting.largest_fit(cost, "height", budget).size == max(fitting_sizes, default=None)


def test_largest_fit_where_memory_does_not_grow_with_the_size():
    cost = cost_of("""g (float[n] x) => (y) <int64[1] m = {10}, int64[1] k = {1000}> {
        s = Shape(x)  r = Mod(s, m)  t = Mul(r, k)  y = ConstantOfShape(t)
    }""")
    assert fitting.largest_fit(cost, "n", 4500).size == 1120


def test_largest_fit_takes_data_dependent_sizes_at_their_bound():
    assert fitting.largest_fit(cost_of("g (float[n] x) => (y) { y = NonZero(x) }"), "n", 1200) == (100, 1200, False)
    unbounded = cost_of("g (float[n] x, int64[1] s) => (y) { y = ConstantOfShape(s) }")
    with pytest.raises(shapecheck.UsageError, match="nothing bounds"):
        fitting.largest_fit(unbounded, "n", 1200)


def test_amounts():
    assert [read_bytes(text) for text in ("8GiB", "1.5 kb", "4096", "2B")] == [8 * 2**30, 1500, 4096, 2]
    assert [bytes_text(size) for size in (0, 1000, 1536, 2**30)] == ["0 B", "1,000 B", "1.5 KiB", "1 GiB"]
    assert [count_text(count) for count in (100, 1_234_567)] == ["100", "1.23 M"]
    assert count_text(10**400).endswith(",000 E")

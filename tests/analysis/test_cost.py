import io
import json
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import pytest

import shapecheck
from shapecheck.analysis.cost import Cost, fitting
from shapecheck.cli import main
from shapecheck.report.wording.amounts import bytes_text, count_text, read_bytes
from shapecheck.symbolic import substitute

EXAMPLES = Path(__file__).parents[2] / "examples"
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
    by_flag = cost_of(f"g (float[n, 4] x, float[4, 4] w, bool c) => (y) {{ {BRANCHES} }}")
    assert str(by_flag.multiply_adds) == "16 * n if c != 0 else 32 * n" and not by_flag.bounded
    by_data = cost_of(f"g (float[n, 4] x, float[4, 4] w, float f) => (y) {{ c = Cast<to = 9>(f) {BRANCHES} }}")
    assert str(by_data.multiply_adds) == "32 * n"
    assert list(by_data.bounded) == ["the dearer branch, where the data decides"]
    by_size = "g (float[n, 4] x, float[4, 4] w) => (y) <int64 k = {20}> { s = Size(x)  c = Greater(s, k)"
    formula = cost_of(f"{by_size} {BRANCHES} }}").multiply_adds
    assert (at(formula, n=5), at(formula, n=6)) == (5 * 32, 6 * 16)


def test_memory_is_that_of_the_worse_value_of_a_flag():
    text = f"g (float[8, 4] x, float[4, 4] w, bool c) => (y) {{ {BRANCHES} }}"
    needs = [fitting.needed_bytes(cost_of(text, values=values)) for values in ({}, {"c": True}, {"c": False})]
    assert needs == [448, 320, 448]


def looping(body, count="m", go="", inputs="", before=""):
    """The state is `s`, at first `x`, and the body makes the next, `t`, and the condition `d`."""
    return f"""g (float[n, 4] x, float[4, 4] w, int64 m{inputs}) => (y) <bool yes = {{1}}, int64 five = {{5}}> {{
        {before} [loop] y = Loop({count or '""'}, {go or '""'}, x)
            <body = b (int64 i, bool c, float[] s) => (d, t) {{ {body} }}> }}"""


STEADY = "[step] t = MatMul(s, w)"
GROWING = "d = Identity(c)  t = Concat<axis = 0>(s, x)"


@pytest.mark.parametrize(
    ("text", "count"),
    [
        (looping(f"d = Identity(c) {STEADY}"), lambda n, m: 16 * n * max(m, 0)),
        (looping(f"d = Less(i, m) {STEADY}", "", "yes"), lambda n, m: 16 * n * (max(m, 0) + 1)),
        (looping(f"d = Less(i, five) {STEADY}", "m", "yes"), lambda n, m: 16 * n * min(max(m, 0), 6)),
        (looping(f"{GROWING} p = MatMul(s, w)"), lambda n, m: sum(16 * n * (i + 1) for i in range(m))),
        (
            looping(f"{GROWING} u = Transpose(s) p = MatMul(s, u)"),
            lambda n, m: sum(4 * (n * (i + 1)) ** 2 for i in range(m)),
        ),
        (
            looping(
                "d = Identity(c) t = Loop(i, , s)"
                " <body = e (int64 j, bool k, float[] r) => (k, q) { q = MatMul(r, w) }>"
            ),
            lambda n, m: sum(16 * n * i for i in range(m)),
        ),
        (
            looping(f"d = Identity(c) late = Greater(i, m) t = If(late) {BRANCHES.partition('(c)')[2]}", "five"),
            lambda n, m: sum(16 * n if i > m else 32 * n for i in range(5)),
        ),
        (
            """g (float[4, n] x, float[4, 3] w) => (y) {
                y = Scan<num_scan_inputs = 1, scan_input_axes = [1], body = b (r) => (t) { t = MatMul(r, w) }>(x) }""",
            lambda n, m: 12 * n,
        ),
        (
            """g (float[n, 4] x, float[4, 3] w) => (y) { rows = SplitToSequence(x)
                y = SequenceMap<body = b (r) => (t) { t = MatMul(r, w) }>(rows) }""",
            lambda n, m: 12 * n,
        ),
    ],
    ids=["for", "while", "both", "growing", "squared", "nested", "branch on the turn", "Scan", "SequenceMap"],
)
def test_bodies_count_in_every_turn(text, count):
    cost = cost_of(text)
    assert not cost.uncounted and (not cost.bounded or "late" in text)  # whose memory alone is bounded
    for n, m in (1, 1), (3, 0), (2, -1), (2, 3), (5, 9):
        assert at(cost.multiply_adds, n=n, m=m) == count(n, m)


def test_a_loop_peaks_in_its_last_turn():
    cost = cost_of(looping(f"{GROWING} p = MatMul(s, w)", "five"), dims={"n": 1})
    inputs, result, inside = 16 + 64, 6 * 16, 6 * 16 + 5 * 16
    assert cost.peak_bytes == inputs + result + inside
    assert [(size, str(place)) for size, place in cost.largest(3)][1:] == [
        (96, "loop > Concat #1 -> t"),
        (80, "loop > MatMul #2 -> p"),
    ]


ON_DATA = "total = ReduceSum<keepdims = 0>(s)  d = Cast<to = 9>(total)"


def test_turns_that_the_data_decides():
    bounded = cost_of(looping(f"{ON_DATA} {STEADY}", "five", "yes"))
    assert (str(bounded.multiply_adds), list(bounded.bounded)) == ("80 * n", ["all 5 turns that it may take"])
    endless = cost_of(looping(f"{ON_DATA} {STEADY}", "", "yes"))
    assert str(endless.multiply_adds) == "16 * n * turns" and [x.name for x in endless.turns.values()] == ["loop"]
    shown = cost_of(looping(f"{ON_DATA} t = Concat<axis = 0>(s, x) p = MatMul(x, w)", "", "yes"), dims={"n": 2})
    assert str(shown.multiply_adds) == "32 * trips" and not shown.bounded


def test_sizes_without_a_closed_sum_give_an_upper_bound_that_is_said():
    halved = "k = Constant<value_ints = [2]>() h = Div(i, k) z = Sub(k, k) part = Slice(x, z, h) p = MatMul(part, w)"
    cost = cost_of(looping(f"d = Identity(c) t = Identity(s) {halved}"))
    assert list(cost.bounded) == ["sizes inside at their greatest"]
    assert sum(16 * min(i // 2, 9) for i in range(7)) <= at(cost.multiply_adds, n=9, m=7) == 7 * 16 * 3
    picked = "first = ReduceMax<keepdims = 0>(s, one) b = Cast<to = 9>(first) kept = Compress<axis = 0>(s, b)"
    one = "one = Constant<value_ints = [1]>()"
    cost = cost_of(looping(f"d = Identity(c) t = Identity(s) {one} {picked} p = MatMul(kept, w)", "five"))
    assert str(cost.multiply_adds) == "80 * n" and cost.bounded


def test_inner_nodes_are_ranked(tmp_path, capsys):
    text = looping(f"d = Identity(c) {STEADY}", "five", before="[once] p = MatMul(x, w)")
    onnx.save(onnx.parser.parse_model(HEADER + text), path := tmp_path / "model.onnx")
    assert main(["cost", str(path), "--no-config", "--format", "json"]) == 0
    heaviest = json.loads(capsys.readouterr().out)["heaviest"]
    assert [(x["path"], x["multiply_adds"]) for x in heaviest] == [(["loop", "step"], "80 * n"), (["once"], "16 * n")]


def test_what_cannot_be_counted_is_said():
    cost = cost_of("""g (float[n, 8, 1] x) => (y, f) {
        [odd] y = local.Odd(x)
        [fourier] f = DFT(x)
    }""")
    assert {what: [str(place) for place in places] for what, places in cost.uncounted.items()} == {
        "memory of tensors whose size is unknown": ["odd"],
        "multiply-adds of local.Odd, which has no rule": ["odd"],
        "multiply-adds where there is no formula for DFT": ["fourier"],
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
    fit = fitting.largest_fit(cost_of("g (float[n] x) => (y) { y = NonZero(x) }"), "n", 1200)
    assert (fit.size, fit.needed, fit.is_largest_accepted) == (100, 1200, False)
    unbounded = cost_of("g (float[n] x, int64[1] s) => (y) { y = ConstantOfShape(s) }")
    with pytest.raises(shapecheck.UsageError, match="nothing bounds"):
        fitting.largest_fit(unbounded, "n", 1200)


def test_largest_fit_stays_where_all_data_is_safe():
    cost = cost_of("""g (bool[seq] is_token) => (y) <float[5] table = {0, 1, 2, 3, 4}, int64 axis = {0}> {
        ones = Cast<to = 7>(is_token)  places = CumSum(ones, axis)  y = Gather(table, places)
    }""")
    fit = fitting.largest_fit(cost, "seq", 2**30)
    assert (fit.size, fit.is_largest_accepted) == (4, True)


def test_largest_fit_leaves_nothing_unchecked():
    square = cost_of("""g (float[n] x) => (y) {
        s = Shape(x)  f = Cast<to = 1>(s)  r = Sqrt(f)  side = Cast<to = 7>(r)  both = Concat<axis = 0>(side, side)
        image = Reshape(x, both)  y = Size(image)
    }""")
    assert fitting.largest_fit(square, "n", 4 * 140).size == 121
    odd = Cost(shapecheck.check(onnx.parser.parse_model(HEADER + "g (float[n] x) => (y) { y = local.Odd(x) }")).typed)
    with pytest.raises(shapecheck.ShapecheckError, match="memory allows n = 100, but we cannot prove"):
        fitting.largest_fit(odd, "n", 400)


def test_amounts():
    assert [read_bytes(text) for text in ("8GiB", "1.5 kb", "4096", "2B")] == [8 * 2**30, 1500, 4096, 2]
    assert [bytes_text(size) for size in (0, 1000, 1536, 2**30)] == ["0 B", "1,000 B", "1.5 KiB", "1 GiB"]
    assert [count_text(count) for count in (100, 1_234_567)] == ["100", "1.23 M"]
    assert count_text(10**400).endswith(",000 E")

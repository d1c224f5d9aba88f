"""A fused program gives what the nodes give one by one, in any memory layout and for NaN and infinities."""

import numpy as np
import pytest
from programs import BACKENDS, by_onnxruntime, compiled, model_of, real

F = np.float32
TRIALS = 24
NUMBERS = {"zero": F(0), "six": F(6), "half": F(0.5), "one": F(1), "three": F(3), "root": F(2**0.5), "epsilon": F(1e-3)}


def attention(weights="p", scores="a = Add(scaled, mask)", scale=0.4, shared=False):
    heads, keys = 4, "key = Identity(k) value = Identity(v)"
    if shared:
        heads, keys = 2, "tail = Shape<start = 2>(k) head = Shape<end = 1>(k) to = Concat<axis = 0>(head, four, tail) "
        keys += " ".join(
            f"{x}1 = Unsqueeze({x}, at) {x}2 = Expand({x}1, repeats) {name} = Reshape({x}2, to)"
            for x, name in [("k", "key"), ("v", "value")]
        )
    inputs = {"q": "b,4,s,8", "k": f"b,{heads},t,8", "v": f"b,{heads},t,8", "mask": "b,1,s,t"}
    body = f"""{keys} turned = Transpose<perm = [0, 1, 3, 2]>(key) product = MatMul(q, turned)
        scaled = Mul(product, scale) {scores} p = Softmax(a) nan = IsNaN(p) guarded = Where(nan, zero, p)
        y = MatMul({weights}, value)"""
    return "attend(", inputs, body, {"scale": F(scale), "four": [4], "at": [2], "repeats": [1, 1, 2, 1, 1]}


def rows(kernel, body, **weights):
    return kernel, {"x": "b,s,64", "r": "b,s,64"}, body, weights


def images(kernel, tail, variance=1):
    statistics = {"gain": real(8), "shift": real(8, seed=1), "variance": np.full(8, variance, F)}
    body = f"c = Conv<pads = [1, 1, 1, 1]>(x, filters) {tail}"
    return kernel, {"x": "b,8,s,t", "r": "b,8,s,t"}, body, {"filters": real(8, 8, 3, 3), **statistics}


GELU = "d = Div(a, root) e = Erf(d) g = Add(e, one) m = Mul(a, g) y = Mul(m, half)"
CUBIC = """p = Pow(x, three) c = Mul(p, small) a = Add(x, c) i = Mul(a, slope) t = Tanh(i) g = Add(t, one)
           h = Mul(x, half) y = Mul(h, g)"""
POWER = "p = Mul(c, c) v = ReduceMean(p, last) e = Add(v, epsilon) q = Sqrt(e) n = Div(c, q) g = Mul(n, gain) "
SHIFTED = "m = ReduceMax(x, last) c = Sub(x, m) e = Exp(c) t = ReduceSum(e, last) "
NORMALIZED = "n = BatchNormalization<epsilon = 0.0>(c, gain, shift, shift, variance) "
RAMP = "a = Add(c, three) l = Clip(a, zero, six) m = Mul(c, l) y = Div(m, six)"
ROTATION = """low = Slice(x, start, middle, last) high = Slice(x, middle, end, last) n = Neg(high)
              c = Concat<axis = -1>(n, low) a = Mul(x, gain) m = Mul(c, r) y = Add(a, m)"""
LAYER = {"w": real(64, 64) / 8, "bias": real(64)}
LAST = {"last": [-1], "gain": real(64)}

# The call that shows a fusion, the inputs' dims, the nodes and the weights.
FUSIONS = {
    "attention": attention(),
    "attention without a mask": attention(scores="a = Identity(scaled)"),
    "attention with a negative scale": attention(scale=-0.4),
    "guarded attention": attention("guarded"),
    "guarded attention without a mask": attention("guarded", "a = Identity(scaled)"),
    "shared heads": attention(shared=True),
    "guarded shared heads": attention("guarded", shared=True),
    "product, relu": rows("'relu'", "p = MatMul(x, w) a = Add(p, bias) y = Relu(a)", **LAYER),
    "product, residual, relu": rows("'relu'", "p = MatMul(x, w) a = Add(p, r) y = Relu(a)", **LAYER),
    "product, gelu": rows("'gelu'", "a = MatMul(x, w) " + GELU, **LAYER),
    "product, residual, gelu": rows("'gelu'", "p = MatMul(x, w) a = Add(r, p) " + GELU, **LAYER),
    "wide product": rows("'relu'", "p = MatMul(x, w) y = Relu(p)", w=real(64, 2048).clip(0)),
    "joined products": rows(
        "joined", "p = MatMul(x, w) q = MatMul(x, u) y = Sub(p, q)", u=np.eye(64, dtype=F), **LAYER
    ),
    "gelu": rows("gelu(", "a = Identity(x) " + GELU),
    "tanh gelu": rows("'tanh'", CUBIC, small=F(0.044715), slope=F((2 / np.pi) ** 0.5)),
    "swish": rows("swish(", "g = Sigmoid(x) y = Mul(x, g)"),
    "layer norm": rows("layer_norm(", f"m = ReduceMean(x, last) c = Sub(x, m) {POWER} y = Add(g, gain)", **LAST),
    "rms norm": rows("rms_norm(", f"c = Identity(x) {POWER} y = Identity(g)", **LAST),
    "softmax": rows("softmax(", SHIFTED + "y = Div(e, t)", **LAST),
    "log softmax": rows("log_softmax(", SHIFTED + "l = Log(t) y = Sub(c, l)", **LAST),
    "convolution, relu": images("'relu'", NORMALIZED + "y = Relu(n)"),
    "convolution, residual, relu": images("'relu'", NORMALIZED + "a = Add(n, r) y = Relu(a)"),
    "convolution, gelu": images("'gelu'", "a = Identity(c) " + GELU),
    "convolution, relu6": images("'relu6'", "y = Clip(c, zero, six)"),
    "convolution, swish": images("'swish'", "g = Sigmoid(c) y = Mul(c, g)"),
    "convolution, hard swish": images("'hard_swish'", RAMP),
    "rotation": rows("rotate_halves(", ROTATION, start=[0], middle=[32], end=[2**63 - 1], **LAST),
    "cube": rows("x * mul", "y = Pow(x, three)"),
    "convolution, no variance": images("batch_norm(", NORMALIZED + "y = Identity(n)", variance=0),
}
SIZES = [{"b": 2, "s": 1, "t": 5}, {"b": 1, "s": 1, "t": 3}, {"b": 2, "s": 3, "t": 2}, {"b": 3, "s": 40, "t": 21}]


def spoilt(x, random):
    """With NaN or an infinity at one element, or all along one row."""
    x, place = x.copy(), tuple(random.integers(size) for size in x.shape)
    x[place[: x.ndim - random.integers(2)]] = random.choice([np.nan, np.inf, -np.inf, -np.inf])
    return x


def rearranged(x, random):
    """The same elements, with the axes in any order in memory, some of them reversed or with gaps."""
    order, steps = random.permutation(x.ndim), random.choice([1, 1, 1, 1, 2, -1], x.ndim)
    memory = np.zeros([x.shape[axis] * abs(step) for axis, step in zip(order, steps)], x.dtype)
    view = memory[tuple(slice(None, None, step) for step in steps)].transpose(np.argsort(order))
    view[...] = x
    return view


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", FUSIONS)
def test_fused_is_as_unfused(name, backend):
    call, inputs, body, weights = FUSIONS[name]
    declared = ", ".join(f"float[{dims}] {input_name}" for input_name, dims in inputs.items())
    model = model_of(f"g ({declared}) => (y) {{ {body} }}", **NUMBERS, **weights)
    fused, unfused = compiled(model, backend), compiled(model, "numpy", checked=True)
    assert call in fused.source
    random = np.random.default_rng(list(name.encode()))
    for trial in range(TRIALS):
        sizes = SIZES[trial % len(SIZES)]
        feeds = {
            input_name: random.standard_normal([sizes.get(dim) or int(dim) for dim in dims.split(",")], F)
            for input_name, dims in inputs.items()
        }
        if trial >= len(SIZES):
            feeds = {key: spoilt(x, random) if random.random() < 0.5 else x for key, x in feeds.items()}
        given = {key: rearranged(x, random) for key, x in feeds.items()}
        result, wanted = fused.run(given)["y"], unfused.run(feeds)["y"]
        np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-4, strict=True, err_msg=f"trial {trial}")
        np.testing.assert_equal(given, feeds)


@pytest.mark.parametrize("name", [name for name, (call, *_) in FUSIONS.items() if call == "attend("])
def test_long_attention_on_torch_is_as_unfused(name, monkeypatch):
    monkeypatch.setattr(pytest.importorskip("shapecheck.kernels.on_torch.attention"), "_CACHED_SCORES", 0)
    test_fused_is_as_unfused(name, "torch")


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_mask_holds_behind_a_transpose(backend):
    text = """g (float[4, B, 1, 8] a, float[2, B, T, 8] b, float[B, 1, 1, T] m) => (float[B, 4, 1, 8] y) {
        q = Transpose<perm = [1, 0, 2, 3]>(a) k = Transpose<perm = [1, 0, 2, 3]>(b) y = Attention(q, k, k, m) }"""
    mask = np.tile(np.array([0, 0, -np.inf, -np.inf, -np.inf], F), (2, 1, 1, 1))
    model, feeds = model_of(text, 23), {"a": real(4, 2, 1, 8), "b": real(2, 2, 5, 8), "m": mask}
    np.testing.assert_allclose(compiled(model, backend).run(feeds)["y"], by_onnxruntime(model, feeds)[0], atol=1e-5)


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_attention_operator_keeps_a_nan(backend):
    model, q = (
        model_of("g (float[1, 1, 2, 4] q, float[1, 1, 3, 4] k) => (y) { y = Attention(q, k, k) }", 23),
        real(2, 4),
    )
    q[0, 0] = np.nan
    y = compiled(model, backend).run({"q": q[None, None], "k": real(1, 1, 3, 4)})["y"]
    assert np.isnan(y[0, 0]).tolist() == [[True] * 4, [False] * 4]


def test_a_power_near_two_is_not_taken_for_a_square():
    text = """g (float16[2, 4] x) => (y) {
        p = Pow(x, power) v = ReduceMean(p, last) e = Add(v, epsilon) q = Sqrt(e) y = Div(x, q) }"""
    model = model_of(text, power=np.float16(2.004), epsilon=np.float16(0.1), last=[-1])
    assert np.isnan(compiled(model).run({"x": -np.ones((2, 4), np.float16)})["y"]).all()

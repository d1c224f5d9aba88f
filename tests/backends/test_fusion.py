"""Each fusion happens where it should, gives the same numbers, and leaves lookalikes alone."""

import numpy as np
import pytest
from programs import agreed_source, model_of, real

F = np.float32


def unary(body, **weights):
    model = model_of(f"g (float[b, s, 8] x) => (float[] y) {{ {body} }}", **weights)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return agreed_source(model, {"x": real(2, 8, 8)}, {"x": real(1, 8, 8)})


GELU = "d = Div(x, root) e = Erf(d) a = Add(e, one) "


@pytest.mark.parametrize(
    "tail", ["m = Mul(x, a) y = Mul(m, half)", "m = Mul(half, x) y = Mul(a, m)", "m = Mul(a, half) y = Mul(x, m)"]
)
def test_gelu(tail):
    assert "gelu(" in unary(GELU + tail, root=F(2**0.5), one=F(1), half=F(0.5))
    assert "gelu(" not in unary(GELU + tail, root=F(1.42), one=F(1), half=F(0.5))
    assert "gelu(" not in unary(GELU + tail, root=F(2**0.5), one=np.ones((1, 1, 1, 1), F), half=F(0.5))


def test_tanh_gelu_and_swish():
    body = """p = Pow(x, three) c = Mul(p, small) a = Add(x, c) i = Mul(a, root) t = Tanh(i) g = Add(t, one)
              h = Mul(x, half) z = Mul(h, g) gate = Sigmoid(z) y = Mul(z, gate)"""
    source = unary(body, three=F(3), small=F(0.044715), root=F((2 / np.pi) ** 0.5), one=F(1), half=F(0.5))
    assert "approximate='tanh'" in source
    assert "swish(" in source


NORM = """m = ReduceMean(x, first) c = Sub(x, m) p = Mul(c, c) v = ReduceMean(p, second) e = Add(v, epsilon)
          r = Sqrt(e) n = Div(c, r) g = Mul(n, gain) y = Add(g, shift)"""


@pytest.mark.parametrize(
    ("first", "second", "gain", "kernel"),
    [
        ([-1], [2], (8,), "layer_norm(x, w."),
        ([1, 2], [-2, -1], (8,), "layer_norm(x, axis=-2"),
        ([-1], [-1], (8, 1), "layer_norm(x, axis=-1"),
        ([1], [2], (8,), "rms_norm("),
        ([1], [1], (8,), "sqrt("),
    ],
)
def test_normalization(first, second, gain, kernel):
    assert kernel in unary(NORM, first=first, second=second, epsilon=F(0.1), gain=real(*gain), shift=real(8))


def test_a_softmax_that_is_spelt_out():
    body = "m = ReduceMax(x, a) c = Sub(x, m) e = Exp(c) t = ReduceSum(e, b) l = Log(t) y = Sub(c, l)"
    assert "log_softmax(" in unary(body, a=[1], b=[-2])
    assert "log_softmax(" not in unary(body, a=[1], b=[2])


def attention(keys="key = Identity(k) value = Identity(v)", heads=4, axis=-1, **weights):
    return model_of(
        f"""g (float[b, 4, s, 8] q, float[b, {heads}, t, 8] k, float[b, {heads}, t, 8] v, float[b, 1, 1, t] mask)
        => (float[b, 4, s, 8] y) {{
            {keys} turned = Transpose<perm = [0, 1, 3, 2]>(key) scaled = Mul(q, scale)
            product = MatMul(scaled, turned) scores = Div(product, scale2) biased = Add(mask, scores)
            p = Softmax<axis = {axis}>(biased) nan = IsNaN(p) safe = Where(nan, zero, p) y = MatMul(safe, value)
        }}""",
        scale=F(0.7),
        scale2=F(3),
        zero=F(0),
        **weights,
    )


def attention_runs(heads=4):
    for batch, length, total in [(2, 3, 5), (2, 1, 4), (2, 200, 300), (40, 30, 40)]:
        mask = real(batch, 1, 1, total)
        mask[0] = -np.inf
        keys = {name: real(batch, heads, total, 8, seed=seed) for seed, name in enumerate("kv")}
        yield {"q": real(batch, 4, length, 8), "mask": mask, **keys}


def test_attention():
    assert "attend(q, k, v, mask" in agreed_source(attention(), *attention_runs())
    assert "attend(q, k, v, mask" in agreed_source(attention(heads=1), *attention_runs(1))
    assert "attend(" not in agreed_source(attention(axis=2), *attention_runs())


@pytest.mark.parametrize(("axis", "repeats", "groups"), [(2, [1, 1, 2, 1, 1], 2), (1, [1, 2, 1, 1, 1], 1)])
def test_heads_that_are_repeated_side_by_side_are_shared(axis, repeats, groups):
    keys = " ".join(
        f"{x}1 = Unsqueeze({x}, at) {x}2 = Expand({x}1, repeats) {name} = Reshape({x}2, merged)"
        for x, name in [("k", "key"), ("v", "value")]
    )
    keys = "sizes = Shape<start = 2>(k) first = Shape<end = 1>(k) merged = Concat<axis = 0>(first, four, sizes) " + keys
    model = attention(keys, heads=2, at=[axis], repeats=repeats, four=[4])
    assert f"groups={groups})" in agreed_source(model, *attention_runs(2))


def test_a_product_takes_its_bias_residual_and_activation():
    text = (
        "g (float[b, s, 64] x) => (float[b, s, 64] y) { m = MatMul(x, w) a = Add(bias, m) r = Add(a, x) y = Relu(r) }"
    )
    source = agreed_source(model_of(text, w=real(64, 64), bias=real(64)), {"x": real(2, 40, 64)}, {"x": real(1, 1, 64)})
    assert "dense(x, w.w_1, w.bias_1, x, activation='relu')" in source


def test_a_product_that_is_read_twice_is_computed_once():
    source = unary("m = MatMul(x, w) r = Relu(m) y = Add(m, r)", w=real(8, 8))
    assert source.count("= dense(") == 1
    assert "activation=" not in source


def test_projections_of_one_tensor_are_joined():
    source = unary("p = MatMul(x, u) q = MatMul(x, v) y = Concat<axis = 2>(q, p)", u=real(8, 3), v=real(8, 5))
    assert source.count("= dense(") == 1


def test_a_convolution_takes_its_normalization_residual_and_activation():
    text = """g (float[b, 4, h, w] x) => (float[b, 4, h, w] y) {
        c = Conv<pads = [1, 1, 1, 1]>(x, filters) n = BatchNormalization(c, gain, shift, mean, variance)
        r = Add(x, n) y = Relu(r)
    }"""
    statistics = {name: abs(real(4, seed=seed)) for seed, name in enumerate(["gain", "shift", "mean", "variance"])}
    model = model_of(text, filters=real(4, 4, 3, 3), **statistics)
    source = agreed_source(model, {"x": real(2, 4, 5, 6)}, {"x": real(1, 4, 9, 1)})
    assert "batch_norm" not in source
    assert "activation='relu'" in source


@pytest.mark.parametrize("accuracy", [0, 1, 4])
def test_packed_weights_stay_packed(accuracy):
    packed = np.random.default_rng(0).integers(0, 256, (3, 1, 8), np.uint8)
    body = (
        f"y = com.microsoft.MatMulNBits<K = 8, N = 3, block_size = 16, accuracy_level = {accuracy}>(x, packed, scales)"
    )
    assert "packed_dense(" in unary(body, packed=packed, scales=real(3, 1))

"""Products of 8-bit tensors, against int64 arithmetic and against the unfused nodes."""

import itertools

import numpy as np
import pytest
from installed import BACKENDS
from numpy.lib.stride_tricks import sliding_window_view
from programs import compiled, model_of, real

TYPE_PAIRS = list(itertools.product(["uint8", "int8"], repeat=2))


def extremes(dtype, *shape, seed=0):
    """Mostly the ends of the type's range, at which sums of 16 bits overflow."""
    rng, limits = np.random.default_rng([seed, *shape]), np.iinfo(dtype)
    anything = rng.integers(limits.min, limits.max, shape, endpoint=True)
    return np.choose(rng.integers(0, 3, shape), [anything, limits.min, limits.max]).astype(dtype)


def results(model, **feeds):
    return [next(iter(compiled(model, backend).run(feeds).values())) for backend in BACKENDS]


def assert_exact(model, expected, **feeds):
    for result in results(model, **feeds):
        np.testing.assert_array_equal(result, expected, strict=True)


def assert_as_unfused(model, kernel, *runs):
    """Floats agree up to rounding, which moves a quantized result by one step at most, and seldom."""
    unfused = compiled(model, checked=True)
    for backend in BACKENDS:
        program = compiled(model, backend)
        assert kernel in program.source
        for feeds in runs:
            for result, wanted in zip(program.run(feeds).values(), unfused.run(feeds).values(), strict=True):
                tolerance = 1e-5 * np.abs(wanted[np.isfinite(wanted)]).max(initial=0) if wanted.dtype.kind == "f" else 1
                assert result.dtype == wanted.dtype
                np.testing.assert_allclose(result.astype(float), wanted.astype(float), rtol=0, atol=tolerance)
                assert wanted.dtype.kind == "f" or (result != wanted).sum() <= wanted.size // 200
    return program.source


def matmul_integer(x_type, weight, x_zero, w_zero):
    text = f"g ({x_type}[b, n, {len(weight)}] x) => (int32[b, n, m] y) {{ y = MatMulInteger(x, w, xz, wz) }}"
    return model_of(text, w=weight, xz=x_zero, wz=w_zero)


@pytest.mark.parametrize(("x_type", "w_type"), TYPE_PAIRS)
@pytest.mark.parametrize(("depth", "width"), [(1, 1), (7, 5), (386, 33), (1030, 16), (6, 2100)])
@pytest.mark.parametrize("zeros", ["none", "one", "each"])
def test_matrix_products_are_exact(x_type, w_type, depth, width, zeros):
    weight, x_zero = extremes(w_type, depth, width), extremes(x_type, seed=depth)
    w_zero = extremes(w_type, *[width] * (zeros == "each"), seed=depth) * np.array(zeros != "none", w_type)
    model = matmul_integer(x_type, weight, x_zero, w_zero)
    for shape in (2, 9), (1, 1), (2, 0):
        x = extremes(x_type, *shape, depth)
        assert_exact(model, ((x.astype(int) - x_zero) @ (weight.astype(int) - w_zero)).astype(np.int32), x=x)


@pytest.mark.parametrize("depth", [64, 68, 70])
@pytest.mark.parametrize("large", [slice(0), slice(4, 6), slice(5, 31), slice(None)])
@pytest.mark.parametrize("w_zero", [0, -100])
def test_channels_with_large_weights_are_exact_however_many_they_are(depth, large, w_zero):
    weight, x = extremes("int8", depth, 24) >> 2, extremes("uint8", 1, 9, depth)
    weight[large] = extremes("int8", depth, 24, seed=1)[large]
    expected = (x.astype(int) - 3) @ (weight.astype(int) - w_zero)
    assert_exact(matmul_integer("uint8", weight, np.uint8(3), np.int8(w_zero)), expected.astype(np.int32), x=x)


@pytest.mark.parametrize(("x_type", "w_type"), TYPE_PAIRS)
@pytest.mark.parametrize(("depth", "width"), [(1, 200), (5, 3), (513, 192), (1030, 130)])
@pytest.mark.parametrize("zeros", [(), (1,), None])
def test_the_sums_of_one_row_are_exact(x_type, w_type, depth, width, zeros):
    weight, x, x_zero = extremes(w_type, depth, width), extremes(x_type, 1, depth), extremes(x_type, seed=depth)
    w_zero = np.zeros((), w_type) if zeros is None else extremes(w_type, *[width] * len(zeros))
    text = f"g ({x_type}[1, {depth}] x) => (y) {{ y = com.microsoft.MatMulIntegerToFloat(x, w, one, one, xz, wz) }}"
    expected = (x.astype(int) - x_zero) @ (weight.astype(int) - w_zero)
    for result in results(model_of(text, w=weight, one=np.float32(1), xz=x_zero, wz=w_zero), x=x):
        np.testing.assert_allclose(result, expected, rtol=0, atol=4 * (np.abs(expected).max() > 2**23))


def test_sums_that_no_float32_holds_are_exact():
    x, weight = np.full((1, 3, 1001), 255, np.uint8), np.full((1001, 8), 127, np.int8)
    model = matmul_integer("uint8", weight, np.uint8(0), np.int8(0))
    assert_exact(model, np.full((1, 3, 8), 1001 * 255 * 127, np.int32), x=x)


def convolved(x, weight, groups, pads, stride):
    """In int64."""
    rank = x.ndim - 2
    x = np.pad(x, [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:])])
    windows = sliding_window_view(x, weight.shape[2:], tuple(range(2, x.ndim)))
    windows = windows[(slice(None), slice(None), *[slice(None, None, stride)] * rank)]
    axes = [1, *range(-rank, 0)]
    pairs = zip(np.split(windows, groups, 1), np.split(weight, groups))
    return np.moveaxis(np.concatenate([np.tensordot(*pair, (axes, axes)) for pair in pairs], -1), -1, 1)


CONVOLUTIONS = [  # the weight's shape, groups, pads and stride
    ((8, 3, 3, 3), 1, [1, 1, 1, 1], 2),
    ((5, 70, 3, 3), 1, [0, 1, 2, 0], 1),
    ((16, 16, 1, 1), 1, [0, 0, 0, 0], 1),
    ((12, 1, 3, 3), 12, [1, 1, 1, 1], 1),
    ((12, 1, 3, 3), 6, [1, 1, 1, 1], 1),
    ((8, 64, 3, 3), 2, [1, 1, 1, 1], 2),
    ((6, 10, 5), 1, [2, 2], 1),
    ((4, 4, 2, 2, 2), 1, [0] * 6, 1),
]


@pytest.mark.parametrize(("x_type", "w_type"), TYPE_PAIRS)
@pytest.mark.parametrize(("shape", "groups", "pads", "stride"), CONVOLUTIONS)
@pytest.mark.parametrize("narrow", [False, True])
def test_convolutions_are_exact(x_type, w_type, shape, groups, pads, stride, narrow):
    rank, count = len(shape) - 2, shape[0]
    weight = extremes(w_type, *shape) >> 2 * narrow
    w_zero = extremes(w_type, count) * np.array(w_type == "uint8" and not narrow, w_type)
    x, x_zero = extremes(x_type, 2, shape[1] * groups, *[7] * rank), extremes(x_type, seed=count)
    steps = weight.astype(int) - w_zero.reshape(-1, *[1] * (rank + 1))
    sums = convolved(x.astype(int) - x_zero, steps, groups, pads, stride)
    header, window = f"g ({x_type}{list(x.shape)} x)", f"<group = {groups}, pads = {pads}, strides = {[stride] * rank}>"
    stored = {"w": weight, "xz": x_zero, "wz": w_zero}
    text = f"{header} => (int32{list(sums.shape)} y) {{ y = ConvInteger{window}(x, w, xz, wz) }}"
    assert_exact(model_of(text, **stored), sums.astype(np.int32), x=x)

    # A gain of a power of two makes ties, and the zero point is odd.
    bias, w_scale = np.arange(count, dtype=np.int32) * 999, np.float32(0.5) ** (np.arange(count, dtype=np.float32) + 4)
    gained = np.moveaxis((np.moveaxis(sums, 1, -1) + bias).astype(np.float32) * w_scale, -1, 1)
    limits = np.iinfo(x_type)
    node = f"y = QLinearConv{window}(x, one, xz, w, ws, wz, one, yz, bias)"
    stored |= {"one": np.float32(1), "ws": w_scale, "yz": np.array(33, x_type), "bias": bias}
    model = model_of(f"{header} => ({x_type}{list(sums.shape)} y) {{ {node} }}", **stored)
    assert_exact(model, np.clip(np.rint(gained) + 33, limits.min, limits.max).astype(x_type), x=x)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("zero", [0, 1, 126, 127])
def test_quantizing_rounds_ties_to_even_and_saturates(dtype, zero):
    x = np.concatenate([np.arange(-600, 600) / 4, [np.inf, -np.inf, 1e30, -1e30, 2**23]]).astype(np.float32)
    text = f"g (float[n] x) => ({dtype}[n] y) {{ y = QuantizeLinear(x, scale, zero) }}"
    expected = np.clip(np.rint(x * 2) + zero, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    assert_exact(model_of(text, scale=np.float32(0.5), zero=np.array(zero, dtype)), expected, x=x)


def test_dynamic_quantizing_is_the_same_on_every_backend():
    model = model_of("g (float[n] x) => (uint8[n] y, float s, uint8 z) { y, s, z = DynamicQuantizeLinear(x) }")
    programs = [compiled(model, backend) for backend in BACKENDS]
    special = [[-1.5, 253.5, 0.5], [-0.5, 254.5, 1.5], [0, 0], [], [1e-43, -3e-43], [-3, -1], [3e38, -3e38]]
    for x in [*special, *[real(99, seed=seed) + seed / 9 for seed in range(40)]]:
        first, *others = [program.run({"x": np.float32(x)}) for program in programs]
        for other in others:
            np.testing.assert_equal(other, first)


def dynamic_product(name, op="MatMulInteger"):
    return f"""{name}_sums = {op}(q, {name}_w, zero, {name}_zero)
        {name}_floats = Cast<to = 1>({name}_sums)
        {name}_gain = Mul(scale, {name}_scale)
        {name}_scaled = Mul({name}_floats, {name}_gain)
        {name} = Add({name}_bias, {name}_scaled)
        """


def dynamic_weights(name, dtype, width, per_column):
    each = [width] * per_column
    return {
        f"{name}_w": extremes(dtype, 22, width, seed=ord(name)),
        f"{name}_zero": (extremes(dtype, *each, seed=ord(name)) | 1) * np.array(dtype == "uint8", dtype),
        f"{name}_scale": np.abs(real(*each, seed=ord(name))) / np.float32(99),
        f"{name}_bias": real(width, seed=ord(name)),
    }


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("per_column", [False, True])
def test_dynamic_products_are_fused_and_joined(dtype, per_column):
    text = f"""g (float[n, m, 22] x) => (float[n, m, 22] y, float[n, m, 5] b, float[n, m, 9] c, float[n, m, 7] z) {{
        q, scale, zero = DynamicQuantizeLinear(x)
        {"".join(map(dynamic_product, "abcd"))}
        y = Add(a, x)
        z = Gelu(d)
    }}"""
    stored = {}
    for name, width in zip("abcd", (22, 5, 9, 7)):
        stored |= dynamic_weights(name, dtype, width, per_column)
    runs = [{"x": x} for x in (real(2, 3, 22), np.abs(real(1, 1, 22)), real(2, 0, 22), 0 * real(1, 2, 22))]
    source = assert_as_unfused(model_of(text, opset=20, **stored), "integer_dense(", *runs)
    assert source.count("= integer_dense(") == 3
    assert "matmul_integer" not in source


def test_a_dynamic_convolution_is_fused():
    text = f"""g (float[n, 3, h, w] x) => (float[n, 4, i, j] a) {{
        q, scale, zero = DynamicQuantizeLinear(x)
        {dynamic_product("a", "ConvInteger")}
    }}"""
    stored = {"a_w": extremes("uint8", 4, 3, 2, 2), "a_zero": np.uint8(131), "a_bias": real(4, 1, 1)}
    runs = {"x": real(2, 3, 5, 6)}, {"x": np.abs(real(1, 3, 9, 4))}
    for scale in np.float32(0.01), real(4, 1, 1):
        assert_as_unfused(model_of(text, a_scale=scale, **stored), "integer_conv(", *runs)


def test_a_scale_for_each_row_is_not_taken_for_the_columns():
    text = (
        f"g (float[5, 22] x) => (float[5, 5] a) {{ q, scale, zero = DynamicQuantizeLinear(x) {dynamic_product('a')} }}"
    )
    stored = dynamic_weights("a", "int8", 5, per_column=False) | {"a_scale": real(5, 1)}
    assert_as_unfused(model_of(text, **stored), "matmul_integer(", {"x": real(5, 22)})


@pytest.mark.parametrize(
    "body",
    [
        "y = com.microsoft.DynamicQuantizeMatMul(x, a_w, a_scale, a_zero, a_bias)",
        """q, s, z = DynamicQuantizeLinear(x)
        y = com.microsoft.MatMulIntegerToFloat(q, a_w, s, a_scale, z, a_zero, a_bias)""",
    ],
)
def test_the_fused_operators_of_onnxruntime(body):
    model = model_of(f"g (float[n, 22] x) => (float[n, 6] y) {{ {body} }}", **dynamic_weights("a", "uint8", 6, True))
    assert_as_unfused(model, "integer_dense(", {"x": real(4, 22)})


@pytest.mark.parametrize(("x_type", "w_type"), TYPE_PAIRS)
@pytest.mark.parametrize("y_zero", [10, 11])
@pytest.mark.parametrize(
    ("product", "x_shape", "w_shape", "axis", "kernel"),
    [
        ("Conv<pads = [1, 1, 1, 1]>(xf, wf, bf)", [2, 6, 9, 9], (8, 6, 3, 3), 0, "integer_conv("),
        ("Conv<group = 8>(xf, wf, bf)", [2, 8, 9, 9], (8, 1, 3, 3), 0, "integer_conv("),
        ("Conv(xf, wf, bf)", [2, 8, 9, 9], (8, 8, 1, 1), 1, " conv("),
        ("MatMul(xf, wf)", [3, 40, 10], (10, 8), 1, "integer_dense("),
        ("MatMul(xf, wf)", [3, 40, 8], (8, 8), 0, " dense("),
        ("Gemm<transB = 1>(xf, wf, bf)", [99, 10], (8, 10), 0, "integer_dense("),
    ],
)
def test_products_between_quantizers(x_type, w_type, y_zero, product, x_shape, w_shape, axis, kernel):
    text = f"""g ({x_type}{x_shape} x) => ({x_type}[{", ".join("abcd"[: len(x_shape)])}] y) {{
        xf = DequantizeLinear(x, xs, xz)
        wf = DequantizeLinear<axis = {axis}>(w, ws, wz)
        bf = DequantizeLinear(b, xs)
        p = {product}
        r = Relu(p)
        y = QuantizeLinear(r, ys, yz)
    }}"""
    stored = {
        **{"xs": np.float32(0.013), "ws": np.abs(real(8)) / 99, "ys": np.float32(0.11), "b": np.arange(8, dtype="i4")},
        **{"xz": np.array(7, x_type), "wz": extremes(w_type, 8) // 8, "yz": np.array(y_zero, x_type)},
    }
    model = model_of(text, w=extremes(w_type, *w_shape), **stored)
    source = assert_as_unfused(model, kernel, {"x": extremes(x_type, *x_shape)})
    assert ("quantize(" in source) != kernel.startswith("integer")


def test_a_transposed_qgemm_is_exact():
    text = """g (uint8[n, 30] x) => (float[n, 6] y) {
        y = com.microsoft.QGemm<transB = 1>(x, one, xz, w, one, wz, bias)
    }"""
    x, weight, bias = extremes("uint8", 4, 30), extremes("int8", 6, 30), np.arange(6, dtype=np.int32)
    model = model_of(text, w=weight, one=np.float32(1), xz=np.uint8(3), wz=np.int8(0), bias=bias)
    assert_exact(model, ((x.astype(int) - 3) @ weight.T + bias).astype(np.float32), x=x)


def test_the_route_of_a_processor_that_does_not_saturate(monkeypatch):
    """Inputs this small saturate nowhere, so it can be taken on any."""
    onednn = pytest.importorskip("shapecheck.kernels.on_torch.onednn_int8")
    monkeypatch.setattr(onednn, "saturates", lambda: False)
    x, weight, w_zero = extremes("uint8", 2, 5, 50) >> 1, extremes("uint8", 50, 9), extremes("uint8", 9)
    expected = (x.astype(int) - 5) @ (weight.astype(int) - w_zero)
    assert_exact(matmul_integer("uint8", weight, np.uint8(5), w_zero), expected.astype(np.int32), x=x)

    text = f"""g (float[n, 22] x) => (float[n, 7] y) {{
        q, scale, zero = DynamicQuantizeLinear(x) {dynamic_product("a")} y = Gelu(a)
    }}"""
    stored = dynamic_weights("a", "int8", 7, per_column=True)
    stored["a_w"] >>= 1
    assert_as_unfused(model_of(text, opset=20, **stored), "activation='gelu'", {"x": real(4, 22)})

"""Each operator's rule in `unfreeze`, against ONNX Runtime."""

from math import prod

import pytest
from frozen_models import assert_each_sample_keeps_its_result, floats, graph, ints

import shapecheck

SCALES = "float s = {0.05}, uint8 z = {128}, float t = {0.2}"
QUANTIZED = "q = QuantizeLinear(x, s, z)"
RESTORED = "y = DequantizeLinear(r, t, z)"


def uint8s(name, *dims):
    return f"uint8{list(dims)} {name} = {{{','.join(str(100 + 7 * i % 50) for i in range(prod(dims)))}}}"


def int32s(name, *elements):
    return f"int32[{len(elements)}] {name} = {{{','.join(map(str, elements))}}}"


def standard(b):
    x, image, rows, heads = f"float[{b},4,6] x", f"float[{b},2,4,4] x", f"float[{b},6] x", f"float[{b},2,3,4] x"
    lengths = "one = Constant<value_int=1>() m = Add(n, one) lens = Cast<to=6>(m)"
    second, first = "t = Transpose<perm=[1,0,2]>(x)", "y = Transpose<perm=[1,0,2]>(r)"
    cases = {
        body: graph(image, body, *constants, opset=22)
        for body, *constants in [
            ("y = AveragePool<kernel_shape=[2,2]>(x)",),
            ("y = LpPool<kernel_shape=[2,2]>(x)",),
            ("y = GlobalMaxPool(x)",),
            ("y = LRN<size=3>(x)",),
            ("y = MeanVarianceNormalization<axes=[2,3]>(x)",),
            ("y = LpNormalization<axis=1>(x)",),
            ("y = Hardmax<axis=1>(x)",),
            ("y = Trilu(x)",),
            ("y = InstanceNormalization(x, c, c)", floats("c", 2)),
            ("y = GroupNormalization<num_groups=2>(x, c, c)", floats("c", 2)),
            ("y = ConvTranspose(x, w)", floats("w", 2, 1, 2, 2)),
            ("y = PRelu(x, c)", floats("c", 1, 2, 1, 1, repeats=b)),
            ("y = LayerNormalization(x, c)", floats("c", 1, 2, 1, 4, repeats=b)),
            ("y = GridSample(x, g)", floats("g", 1, 3, 3, 2, repeats=b)),
            (
                'y = DeformConv(x, w, o, "", mask)',
                floats("w", 1, 2, 2, 2),
                floats("o", 1, 8, 3, 3, repeats=b),
                floats("mask", 1, 4, 3, 3, repeats=b),
            ),
            ("y = CumSum(x, a)", "int64 a = {-1}"),
            ('y = Pad<mode="wrap">(x, p, "", a)', ints(p=[0, 1, 0, 2], a=[0, -1])),
            ("y, i = TopK<axis=2>(x, k)", ints(k=[2])),
            ("y = CenterCropPad<axes=[-2,3]>(x, k)", ints(k=[2, 6])),
            ("y = Tile(x, k)", ints(k=[1, 2, 1, 1])),
            ('y = Resize<mode="cubic", axes=[0,2,3]>(x, "", "", k)', ints(k=[b, 5, 3])),
            ("i = ArgMax<axis=1>(x) y = GatherElements<axis=1>(x, i)",),
            ("i = ArgMax<axis=1>(x) y = ScatterElements<axis=1>(x, i, u)", floats("u", 1, 1, 4, 4, repeats=b)),
            ("i = ArgMax<axis=1>(x) y = OneHot<axis=1>(i, d, v)", "int64 d = {2}", floats("v", 2)),
        ]
    }
    return cases | {
        "dropout at inference": graph(x, 'y = Dropout(x, "", t)', "bool t = {0}"),
        "old softmax": graph(x, "y = Softmax(x)", opset=11),
        "old upsample": graph(image, "y = Upsample<scales=[1.0,1.0,2.0,2.0]>(x)", opset=7),
        "fourier": graph(f"float[{b},4,1] x", "y = DFT(x)", opset=20),
        "short-time fourier": graph(f"float[{b},8,1] x", "y = STFT(x, n, w)", "int64 n = {2}", floats("w", 4)),
        "columns to image": graph(f"float[{b},4,4] x", "y = Col2Im(x, i, k)", ints(i=[3, 3], k=[2, 2])),
        "added by row": graph(rows, "y = Gemm(x, w, c)", floats("w", 6, 2), floats("c", 1, 2, repeats=b)),
        "as right operand": graph(rows, "r = Gemm<transB=1>(w, x) y = Transpose(r)", floats("w", 2, 6)),
        "times a vector": graph(x, "y = MatMul(x, w)", floats("w", 6)),
        "reversed": graph(f"{x}, int64[{b}] n", "y = ReverseSequence<batch_axis=0, time_axis=1>(x, n)"),
        "reversed alike": graph(x, f"{second} r = ReverseSequence(t, n) {first}", ints(n=[3] * b)),
        "lstm": graph(
            f"{x}, int64[{b}] n",
            f"""{lengths} {second} c = Transpose<perm=[1,0,2]>(c0)
            all, h, r = LSTM<hidden_size=2, direction="bidirectional">(t, w, u, "", lens, c, c, p) {first}""",
            floats("w", 2, 8, 6),
            floats("u", 2, 8, 2),
            floats("p", 2, 6),
            floats("c0", 1, 2, 2, repeats=b),
        ),
        "gru": graph(
            x,
            f'{second} all, r = GRU<hidden_size=2>(t, w, u, "", lens) {first}',
            floats("w", 1, 6, 6),
            floats("u", 1, 6, 2),
            int32s("lens", *[3] * b),
        ),
        "mask by head": graph(heads, "y = Attention(x, x, x, mask)", floats("mask", 2, 3, 3), opset=23),
        "attention with a cache": graph(
            heads,
            'y, k, v = Attention<is_causal=1>(x, x, x, "", p, p)',
            floats("p", 1, 2, 2, 4, repeats=b),
            opset=23,
            output="float y, float k",
        ),
        "attention with padding": graph(heads, 'y = Attention(x, x, x, "", "", "", n)', ints(n=[2] * b), opset=24),
        "rotary": graph(heads, "y = RotaryEmbedding(x, c, c)", floats("c", 1, 3, 2, repeats=b), opset=23),
        "rotary by position": graph(
            f"{heads}, int64[{b},3] p", "y = RotaryEmbedding(x, c, c, p)", floats("c", 3, 2), opset=23
        ),
        "cache": graph(
            f"float[{b},2,1,4] x, int64[{b}] n",
            'y = TensorScatter<mode="circular">(c, x, n)',
            floats("c", 1, 2, 2, 4, repeats=b),
            opset=24,
        ),
        "integer product": graph(
            x, f"{QUANTIZED} r = MatMulInteger(q, w, z, c) y = Cast<to=1>(r)", SCALES, uint8s("w", 6, 2), uint8s("c", 2)
        ),
        "quantized product": graph(
            x, f"{QUANTIZED} r = QLinearMatMul(q, s, z, w, s, z, t, z) {RESTORED}", SCALES, uint8s("w", 6, 2)
        ),
        "quantized convolution": graph(
            image, f"{QUANTIZED} r = QLinearConv(q, s, z, w, s, z, t, z) {RESTORED}", SCALES, uint8s("w", 1, 2, 2, 2)
        ),
        "scale by channel": graph(x, "q = QuantizeLinear(x, c) y = DequantizeLinear(q, c)", "float[4] c = {1,2,3,4}"),
        "scaler": graph(f"float[{b},2] x", "y = ai.onnx.ml.Scaler<offset=[1.0,2.0], scale=[3.0,4.0]>(x)"),
        "normalizer": graph(rows, 'y = ai.onnx.ml.Normalizer<norm="L1">(x)'),
        "joined features": graph(
            rows, "y = ai.onnx.ml.FeatureVectorizer<inputdimensions=[6,2]>(x, c)", floats("c", 1, 2, repeats=b)
        ),
        "features": graph(rows, "y = ai.onnx.ml.ArrayFeatureExtractor(x, i)", ints(i=[4, 1])),
    }


def microsoft(b):
    x, image, rows, ms = f"float[{b},3,8] x", f"float[{b},2,4,4] x", f"float[{b},6] x", "com.microsoft"
    weights, bias = [floats("w", 8, 24), floats("c", 24)], floats("bias", 1, 2, 3, 3, repeats=b)
    stacked = "p = Transpose<perm=[1,0,2,3,4]>(past)"
    grouped = f"y, k, v = {ms}.GroupQueryAttention<num_heads=1, kv_num_heads=1>"
    cases = {
        body: graph(image, f"{QUANTIZED} r = {ms}.{body} {RESTORED}", SCALES)
        for body in [
            "QLinearAdd(q, s, z, q, s, z, t, z)",
            "QLinearSigmoid(q, s, z, t, z)",
            "QLinearSoftmax<opset=13, axis=1>(q, s, z, t, z)",
            "QLinearConcat<axis=1>(t, z, q, s, z, q, t, z)",
            "QLinearGlobalAveragePool<channels_last=1>(q, s, z, t, z)",
        ]
    }
    return cases | {
        "attention": graph(
            x, f'y = {ms}.Attention<num_heads=2>(x, w, c, n, "", bias)', *weights, bias, int32s("n", *[2] * b)
        ),
        "attention with a past": graph(
            f"{x}, float[{b},2,2,1,4] past",
            f'{stacked} a, r = {ms}.Attention<num_heads=2>(x, w, c, "", p) y = Transpose<perm=[1,0,2,3,4]>(r)',
            *weights,
            output="float y, float a",
        ),
        "quantized attention": graph(
            f"{x}, float[{b},2,2,1,4] past",
            f"{QUANTIZED} {stacked} y, r = {ms}.QAttention<num_heads=2>(q, w, c, s, s, n, z, z, p)",
            SCALES,
            uint8s("w", 8, 24),
            floats("c", 24),
            int32s("n", *[3] * b),
        ),
        "multi-head": graph(
            x, f'y = {ms}.MultiHeadAttention<num_heads=2>(x, x, x, "", n, bias)', bias, int32s("n", *[2] * b)
        ),
        "multi-head with a past": graph(
            x,
            f'y, k, v = {ms}.MultiHeadAttention<num_heads=2>(x, x, x, "", "", "", p, p)',
            floats("p", 1, 2, 2, 4, repeats=b),
            output="float y, float k",
        ),
        "grouped": graph(x, f'{grouped}(x, x, x, "", "", n, all)', int32s("n", *[2] * b), "int32 all = {3}"),
        "grouped with query lengths": graph(
            f"float[{b},1,8] x",
            f"""{grouped}(x, x, x, p, p, n, all, {'"", ' * 9} m)""",
            floats("p", 1, 1, 2, 8, repeats=b),
            int32s("n", *[2] * b),
            int32s("m", *[1] * b),
            "int32 all = {3}",
        ),
        "grouped after a past": graph(
            f"float[{b},1,8] x",
            f"{grouped}(x, x, x, p, p, n, all)",
            floats("p", 1, 1, 2, 8, repeats=b),
            int32s("n", *[2] * b),
            "int32 all = {3}",
        ),
        "rotary from one position": graph(x, f"y = {ms}.RotaryEmbedding(x, p, c, c)", ints(p=[1]), floats("c", 5, 4)),
        "rotary by position": graph(f"{x}, int64[{b},3] p", f"y = {ms}.RotaryEmbedding(x, p, c, c)", floats("c", 5, 4)),
        "embedding": graph(
            f"int64[{b},3] x",
            f'i = Cast<to=6>(x) y, m = {ms}.EmbedLayerNormalization(i, "", w, w, "", c, c, "", p)',
            floats("w", 3, 4),
            floats("c", 4),
            "int32[1,3] p = {2,0,1}",
        ),
        "skip": graph(x, f"y = {ms}.SkipLayerNormalization(x, k, c)", floats("k", 1, 3, 8, repeats=b), floats("c", 8)),
        "skip of rows": graph(
            rows, f"y = {ms}.SkipSimplifiedLayerNormalization(x, k, c)", floats("k", 1, 6, repeats=b), floats("c", 6)
        ),
        "quantized gemm": graph(
            rows,
            f"{QUANTIZED} y = {ms}.QGemm(q, s, z, w, s, z, c)",
            SCALES,
            uint8s("w", 6, 2),
            f"int32[{b},2] c = {{{','.join(['500,-900'] * b)}}}",
        ),
        "integers to float": graph(
            x,
            f"{QUANTIZED} y = {ms}.MatMulIntegerToFloat(q, w, s, c, z)",
            SCALES,
            uint8s("w", 8, 2),
            floats("c", 2),
        ),
        "distances": graph(rows, f'y = {ms}.CDist<metric="euclidean">(x, w)', floats("w", 4, 6)),
        "transposed product": graph(x, f"y = {ms}.TransposeMatMul<transB=1>(x, x)"),
        "16-bit product": graph(
            rows,
            f"q = Cast<to=5>(x) r = {ms}.MatMulInteger16(q, w) y = Cast<to=1>(r)",
            "int16[6,1] w = {1,2,3,4,5,6}",
        ),
        "quantized choice": graph(
            x,
            f"{QUANTIZED} c = Greater(x, s) r = {ms}.QLinearWhere(c, q, s, z, q, t, z, t, z) {RESTORED}",
            SCALES,
        ),
        "fused product": graph(x, f"y = {ms}.FusedMatMul<transA=1>(x, x)"),
        "fused convolution": graph(
            image,
            f'y = {ms}.FusedConv<activation="Relu">(x, w, "", k)',
            floats("w", 1, 2, 2, 2),
            floats("k", 1, 1, 3, 3, repeats=b),
        ),
        "bias and gelu": graph(x, f"y = {ms}.BiasGelu(x, c)", floats("c", 8)),
    }


def ones(b):
    """At batch 1 the batch looks like any other axis of size 1."""
    x = f"float[{b},1,6] x"
    return {
        "many ones": graph(
            x, "r = Reshape(x, s) m = ReduceMax(r, a) y = Sub(r, m)", ints(s=[b, 1, 1, 6, 1], a=[1, 2, 4])
        ),
        "broadcast over a one": graph(x, "y = Add(x, c)", floats("c", 3, 6)),
        "outer product": graph(x, "t = Transpose<perm=[0,2,1]>(x) y = Mul(x, t)"),
        "gather from a one": graph(x, "y = Gather<axis=1>(x, i)", ints(i=[0, 0])),
        "slice of all": graph(x, "y = Slice(x, s, e)", ints(s=[-b], e=[99])),
        "mean by size": graph(x, "n = Size(x) f = Cast<to=1>(n) y = Div(x, f)"),
        "batch as a bound": graph(x, "n = Shape<end=1>(x) y = Slice(x, n, e, a)", ints(e=[6], a=[2])),
        "batch as a count": graph(x, "n = Shape<end=1>(x) k = Concat<axis=0>(o, n, o) y = Tile(x, k)", ints(o=[1])),
    }


@pytest.mark.parametrize("frozen", [1, 2])
@pytest.mark.parametrize(("table", "name"), [(x, name) for x in (standard, microsoft, ones) for name in x(1)])
def test_each_sample_keeps_its_result(table, name, frozen):
    model = list(table(frozen).values())[list(table(1)).index(name)]
    assert_each_sample_keeps_its_result(model, shapecheck.unfreeze(model).to_onnx(), frozen)


def test_a_length_with_no_axis_for_the_samples_is_refused():
    body = 'y, k, v = com.microsoft.GroupQueryAttention<num_heads=1, kv_num_heads=1>(x, x, x, "", "", n, all)'
    with pytest.raises(shapecheck.CannotUnfreeze, match="a slice of 'n' for each sample"):
        shapecheck.unfreeze(graph("float[1,3,8] x", body, "int32 n = {2}, int32 all = {3}"))


@pytest.mark.parametrize("call", ["Expm1(x)", "Log1p(x)", "GeGLU(x, x)", "SwiGLU(x, x)", "LogCumSumExp<axis=1>(x)"])
def test_operators_that_onnx_runtime_does_not_run(call):
    assert str(shapecheck.unfreeze(graph("float[2,6] x", f"y = {call}", opset=29)).types["y"]) == "float32[batch, 6]"


@pytest.mark.parametrize(
    "model",
    [
        graph("float[2,6] x", "y = CenterCropPad(x, k)", ints(k=[2, 4])),
        graph("float[2] x", "y = ai.onnx.ml.FeatureVectorizer<inputdimensions=[2]>(x)"),
        graph("float[2,6] x", "y = com.microsoft.CDist(x, x)"),
        graph("float[2,6] x", "y = LogCumSumExp(x)", opset=29),
    ],
)
def test_working_along_the_batch_is_refused(model):
    with pytest.raises(shapecheck.CannotUnfreeze, match="mixes samples"):
        shapecheck.unfreeze(model)

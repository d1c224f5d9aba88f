"""Each kernel, on NumPy and torch and in two layouts, against ONNX Runtime: the corners that ONNX's own cases omit."""

import itertools

import numpy as np
import pytest
import torch
from installed import HAS_CUDA
from single_nodes import Node, f32, i32, i64, real, reseed, u8, whole

import shapecheck.kernels.on_torch  # noqa: F401
from shapecheck.kernels.registry import MICROSOFT, find

reseed()
CASES = []


def case(op_type, *inputs, domain="", version=21, outputs=1, steps=0, **attributes):
    """`steps` is how far a quantized result may be off, since a tie can round either way."""
    arguments = (domain, op_type, 1 if domain else version, inputs, attributes, outputs, steps)
    CASES.append(pytest.param(*arguments, id=f"{op_type}-{len(CASES)}"))


def contrib(op_type, *inputs, **options):
    case(op_type, *inputs, domain=MICROSOFT, **options)


for start, end, step in itertools.product([-9, -2, 0, 3, 9], [-(2**63), -9, -1, 2, 2**63 - 1], [-2, -1, 3]):
    case("Slice", real(5, 2), i64([start]), i64([end]), i64([0]), i64([step]))
for mode in ("constant", "reflect", "edge", "wrap"):
    case("Pad", real(2, 4, 5), i64([0, 2, 1, 0, 1, 3]), mode=mode)
case("Pad", real(4, 5), i64([-1, 2, 1, -3]), f32(7))
case("Pad", real(4, 5), pads=(1, 0, 0, 2), value=1.5, version=2)
case("Div", i32([7, -7, 7, -7, 6]), i32([2, 2, -2, -2, -3]))
case("Pow", i64([2, -3, 1, -1, 5]), i64([10, 3, -2, -3, -1]))
case("Pow", real(3), i64(2))
case("Erf", np.linspace(-30, 30, 4001, dtype=np.float32))
case("Gelu", real(300, 400) * 4)
case("Softmax", real(2, 3, 4), axis=1, version=11)
case("Clip", real(9), min=-0.5, max=0.5, version=6)
case("Squeeze", real(1, 3, 1), i64([]))
case("Gather", real(5, 3), i32([[-1, 0], [4, -5]]))
case("GatherElements", real(4, 5), i64([[0, -1], [3, 2]]), axis=1)
case("ReduceMean", i32([[1, 2], [-3, -4]]), i64([1]))
case("Range", f32(0.5), f32(2.2), f32(0.25))
case("NonZero", real(3, 4) > 0)
for largest in (0, 1):
    case("TopK", whole(3, 4, 40, dtype=np.float32), i64([25]), largest=largest, outputs=2)
    case("TopK", i64([-(2**63), 5, 5, 2**63 - 1, 0]), i64([4]), largest=largest, outputs=2)
for largest in (0, 1):
    case("TopK", f32([1, np.nan, 3, np.inf, np.nan, 0]), i64([5]), largest=largest, outputs=2)
for bounds in [(), (f32(0),), (None, f32(0))]:
    case("Clip", f32([np.inf, -np.inf, np.nan, 1]), *bounds)
case("MatMul", real(2, 64, 48), real(48, 80))
case("MatMul", real(5), real(5, 3))
case("MatMul", real(1, 1, 401) / 20, real(401, 350))
case("MatMulInteger", whole(256, 3, 2000), whole(256, 2000, 4), u8(3), u8(1))

for rank, group in [(1, 1), (2, 1), (2, 2), (2, 4), (3, 2)]:
    image, filters = real(2, 4, *[7] * rank), real(8, 4 // group, *[3] * rank)
    case("Conv", image, filters, real(8), group=group, strides=(2,) * rank, pads=(1,) * rank + (0,) * rank)
    case("Conv", image, filters, group=group, dilations=(2,) * rank, pads=(2, 2) * rank)
    case("Conv", image, filters[..., :2], group=group, auto_pad="SAME_LOWER")
    filters, doubled = real(4, 2, *[3] * rank), {"strides": (2,) * rank, "group": group}
    case("ConvTranspose", image, filters, real(2 * group), pads=(1, 0) * rank, output_padding=(1,) * rank, **doubled)
    case("ConvTranspose", image, filters, auto_pad="SAME_UPPER", **doubled)
    case("ConvTranspose", image, filters, output_shape=(14,) * rank, **doubled)
for ceil_mode, pads in itertools.product((0, 1), [(0, 0, 0, 0), (1, 1, 1, 1), (0, 2, 1, 0)]):
    window = {"kernel_shape": (3, 3), "strides": (2, 3), "pads": pads, "ceil_mode": ceil_mode}
    case("MaxPool", real(2, 3, 8, 7), outputs=2, storage_order=ceil_mode, **window)
    case("AveragePool", real(2, 3, 8, 7), **window)
    case("AveragePool", real(2, 3, 8, 7), count_include_pad=1, **window)
for auto_pad, size in itertools.product(("SAME_UPPER", "SAME_LOWER"), range(7, 13)):
    window = {"auto_pad": auto_pad, "strides": (6, 4), "kernel_shape": (2, 1)}
    case("Conv", real(1, 2, size, size), real(3, 2, 2, 1), **window)
    case("AveragePool", real(1, 2, size, size), **window)
    case("LpPool", real(1, 2, size, size), **window)
case("AveragePool", real(1, 1, 5), kernel_shape=(2,), pads=(1, 1), count_include_pad=2)
case("AveragePool", real(1, 1, 32), kernel_shape=(5,), strides=(3,), dilations=(2,), ceil_mode=1, count_include_pad=1)

for mode, coordinates, scales in itertools.product(
    ("nearest", "linear", "cubic"),
    ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"),
    ([2, 4], [0.7, 1.5]),
):
    options = {"mode": mode, "coordinate_transformation_mode": coordinates, "nearest_mode": "floor"}
    case("Resize", real(1, 2, 10, 7), None, f32([1, 1, *scales]), **options)
case("Resize", real(1, 2, 3, 7), None, None, i64([1, 2, 9, 5]), coordinate_transformation_mode="asymmetric")
case("Resize", real(1, 2, 900) / 10, None, f32([1, 1, 1 / 300]), mode="linear")
for mode, scales in itertools.product(("nearest", "linear"), ([1, 1.19], [2, 1.19])):
    case("Resize", real(1, 2, 3, 5), None, f32([1, 1, *scales]), mode=mode)
    case("Upsample", real(1, 2, 3, 5), f32([1, 1, *scales]), mode=mode, version=9)
case("Upsample", real(1, 2, 3, 4), f32([1, 1, 2, 3]), mode="linear", version=9)
for mode, padding, corners in itertools.product(
    ("linear", "nearest", "cubic"), ("zeros", "border", "reflection"), (0, 1)
):
    case("GridSample", real(2, 3, 4, 5), real(2, 3, 6, 2), mode=mode, padding_mode=padding, align_corners=corners)
case("GridSample", f32([[[[np.nan, 1], [2, np.inf]]]]), f32([[[[-3, -3], [3, 3]]]]))

regions = f32([[0, 0, 9, 7], [-4, 2, 5, 30], [3, 3, 3.2, 3.1]]), i64([1, 0, 1])
for version, options in [(10, {}), (16, {}), (16, {"sampling_ratio": 2}), (16, {"mode": "max", "sampling_ratio": 1})]:
    case(
        "RoiAlign",
        real(2, 3, 6, 7),
        *regions,
        version=version,
        output_height=2,
        output_width=3,
        spatial_scale=0.5,
        **options,
    )

for op_type, gates, states in [("RNN", 1, 1), ("GRU", 3, 1), ("LSTM", 4, 2)]:
    tensors = real(5, 3, 2), real(2, gates * 4, 2), real(2, gates * 4, 4), real(2, gates * 8)
    initial = [real(2, 3, 4) for _ in range(states)]
    options = {"hidden_size": 4, "direction": "bidirectional", "outputs": 1 + states}
    case(op_type, *tensors, i32([5, 2, 0]), *initial, **options)
    case(op_type, *tensors, clip=0.5, **options)
case("GRU", real(5, 3, 2), real(1, 12, 2), real(1, 12, 4), real(1, 24), hidden_size=4, linear_before_reset=1)
options = {
    "activations": ("HardSigmoid", "LeakyRelu", "Tanh"),
    "activation_alpha": (0.3, 0.1),
    "activation_beta": (0.4,),
}
case("LSTM", real(5, 3, 2), real(1, 16, 2), real(1, 16, 4), hidden_size=4, direction="reverse", **options)
case("SimplifiedLayerNormalization", real(2, 3, 8), real(8), outputs=2)

hidden = real(2, 3, 16)
for op_type in ("Gelu", "FastGelu", "QuickGelu"):
    contrib(op_type, hidden)
for op_type in ("BiasGelu", "FastGelu"):
    contrib(op_type, hidden, real(16))
contrib("FusedConv", real(1, 2, 5, 5), real(3, 2, 3, 3), real(3), real(1, 3, 3, 3), activation="Relu")
for name, parameters in [("Clip", (0.0, 1.0)), ("LeakyRelu", (0.2,)), ("HardSigmoid", (0.3, 0.4))]:
    contrib("FusedConv", real(1, 2, 5, 5), real(3, 2, 3, 3), activation=name, activation_params=parameters)
contrib("FusedGemm", real(3, 4), real(5, 4), real(5), transB=1, activation="LeakyRelu", activation_alpha=0.3)
contrib("FusedMatMul", real(2, 4, 3), real(2, 5, 4), transA=1, transB=1, alpha=0.5)
contrib("FusedMatMul", real(4, 2, 3), real(4, 2, 5), transA=1, transBatchA=1, transBatchB=1)
contrib("SkipLayerNormalization", hidden, real(2, 3, 16), real(16), real(16), real(16), outputs=4)
contrib("SkipSimplifiedLayerNormalization", hidden, real(2, 3, 16), real(16), outputs=4)
tables = real(9, 16), real(5, 16), real(2, 16), real(16), real(16)
tokens, segments = whole(9, 2, 3, dtype=np.int32), whole(2, 2, 3, dtype=np.int32)
contrib("EmbedLayerNormalization", tokens, segments, *tables, i32([[1, 1, 0], [1, 1, 1]]), outputs=3)
steps = whole(256, 9, 16), whole(256, 5, 16), whole(256, 2, 16), whole(256, 16), whole(256, 16)
parameters = *map(f32, (0.01, 0.02, 0.03, 0.004, 0.005)), *map(u8, range(120, 125))
contrib("QEmbedLayerNormalization", tokens, segments, *steps, i32([[1, 1, 0], [1, 1, 1]]), *parameters, outputs=2)
operands = whole(256, 2, 3, 16), whole(256, 16, 48), real(48), f32(0.01)
contrib("QAttention", *operands, f32(0.002), i32([2, 3]), u8(120), u8(131), num_heads=2)
rest = real(48) / 500, None, u8(120), whole(256, 48), real(2, 2, 2, 4, 8)
contrib("QAttention", *operands, *rest, num_heads=2, unidirectional=1, outputs=2)

projection = hidden, real(16, 48) / 4, real(48)
for mask in (
    None,
    i32([2, 3]),
    i32([3, 2, 1, 0]),
    i32([[1, 1, 0], [1, 0, 1]]),
    whole(2, 2, 3, 3, dtype=np.int32) | i32([1, 0, 0]),
):
    contrib("Attention", *projection, mask, num_heads=2)
contrib("Attention", *projection, None, real(2, 2, 2, 4, 8), num_heads=2, unidirectional=1, outputs=2)
contrib(
    "Attention", hidden, real(16, 24), real(24), None, None, real(1, 2, 3, 3), num_heads=2, qkv_hidden_sizes=(4, 4, 16)
)
contrib("MultiHeadAttention", hidden, real(2, 5, 16), real(2, 5, 8), real(40), i32([4, 5]), num_heads=2)
contrib("MultiHeadAttention", hidden, real(2, 2, 5, 8), real(2, 2, 5, 8), num_heads=2, scale=0.1)
past = real(2, 2, 4, 8), real(2, 2, 4, 8)
contrib("MultiHeadAttention", hidden, hidden, hidden, None, None, None, *past, num_heads=2, unidirectional=1, outputs=3)
for queries, keys in [(3, 5), (5, 3), (1, 4)]:
    heads = real(2, queries, 16), real(2, keys, 16), real(2, keys, 16)
    contrib("MultiHeadAttention", *heads, num_heads=2, unidirectional=1)
    contrib("MultiHeadAttention", *heads, None, None, None, *past, num_heads=2, unidirectional=1, outputs=3)
contrib(
    "MultiHeadAttention", hidden, hidden, hidden, None, None, np.full((1, 1, 3, 3), -np.inf, np.float32), num_heads=2
)
angles = real(12, 8), real(12, 8)
for options in ({}, {"local_window_size": 2}, {"softcap": 1.5}, {"smooth_softmax": 1}, {"do_rotary": 1}):
    heads = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3, **options}
    rotary = angles if "do_rotary" in options else ()
    past = real(2, 2, 4, 16), real(2, 2, 4, 16)
    contrib(
        "GroupQueryAttention",
        real(2, 1, 64),
        real(2, 1, 32),
        real(2, 1, 32),
        *past,
        i32([4, 4]),
        i32(5),
        *rotary,
        **heads,
    )
    contrib("GroupQueryAttention", real(2, 5, 128), None, None, None, None, i32([4, 4]), i32(5), *rotary, **heads)
heads = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
for batch, cached in [(2, 0), (1, 4)]:
    lengths, past = (
        (i32([cached + 2] * batch), i32(cached + 3)),
        (real(batch, 2, cached, 16), real(batch, 2, cached, 16)),
    )
    positions = i64([[2, 7, 4], [9, 1, 5]])[:batch]
    contrib(
        "GroupQueryAttention",
        real(batch, 3, 128),
        None,
        None,
        *past,
        *lengths,
        *angles,
        positions,
        do_rotary=1,
        **heads,
    )
past = real(2, 2, 3, 16), real(2, 2, 3, 16)
past[1][0, :, 2] = np.nan  # beyond that sequence's end
contrib("GroupQueryAttention", real(2, 1, 128), None, None, *past, i32([1, 3]), i32(4), **heads)
contrib("RotaryEmbedding", real(2, 3, 32), i64([4]), *angles)
contrib("RotaryEmbedding", real(2, 2, 3, 16), whole(12, 2, 3, dtype=np.int64), *angles, interleaved=1)

for bits in (2, 4, 8):
    operands = real(2, 3, 40), whole(256, 5, 3, 2 * bits), real(5, 3) / 2**bits
    options = {"K": 40, "N": 5, "bits": bits, "block_size": 16}
    contrib("MatMulNBits", *operands, weight_prepacked=0, **options)
    table = whole(256, 5, 6 * bits), i64([[4, -1], [0, 7]]), real(5, 3) / 2**bits
    contrib("GatherBlockQuantized", *table, bits=bits, block_size=16)
    contrib("GatherBlockQuantized", *table, whole(256, 5, -(-3 * bits // 8)), bits=bits, block_size=16)
    contrib("MatMulNBits", *operands, whole(256, 5, -(-3 * bits // 8)), None, real(5), **options)


def quantized(*shape):
    return whole(256, *shape), f32(0.031), u8(120)


target = f32(0.043), u8(110)
for op_type in ("QLinearAdd", "QLinearMul"):
    contrib(op_type, *quantized(4, 5), *quantized(5), *target, steps=1)
for op_type in ("QLinearSigmoid", "QLinearLeakyRelu", "QLinearGlobalAveragePool"):
    contrib(op_type, *quantized(2, 3, 4, 4), *target, steps=1)
contrib("QLinearAveragePool", *quantized(2, 4, 4, 3), *target, kernel_shape=(2, 2), channels_last=1, steps=1)
contrib("QLinearSoftmax", *quantized(3, 5), f32(1 / 256), u8(0), opset=13, steps=1)
contrib("QLinearConcat", *target, *quantized(2, 3), *quantized(2, 4), axis=1, steps=1)
contrib("QLinearWhere", real(2, 3) > 0, *quantized(2, 3), *quantized(2, 3), *target, steps=1)
contrib("QGemm", *quantized(3, 4), *quantized(5, 4), whole(99, 5, dtype=np.int32), transB=1)
contrib("DynamicQuantizeMatMul", real(3, 4), *quantized(4, 5), real(5))
contrib("MatMulIntegerToFloat", whole(256, 3, 4), whole(256, 4, 5), f32(0.01), real(5), u8(9), whole(256, 5))
for ways, direction, gates in [(1, "forward", ()), (1, "reverse", (16,)), (2, "bidirectional", (16,))]:
    matrices = (whole(128, ways, depth, 16, dtype=np.int8, low=-127) // 2 for depth in (3, 4))
    given = real(5, 2, 3), *matrices, real(ways, 32)
    steps = abs(real(ways, *gates)) / 99, np.zeros((ways, *gates), np.int8)
    options = {"hidden_size": 4, "direction": direction, "outputs": 3}
    contrib("DynamicQuantizeLSTM", *given, None, None, None, None, *steps, *steps, **options)
    states = real(ways, 2, 4), real(ways, 2, 4), real(ways, 12)
    contrib("DynamicQuantizeLSTM", *given, i32([4, 4]), *states, *steps, *steps, **options)
weights = whole(256, 3, 2, 3, 3), f32([0.01, 0.02, 0.03]), u8([128] * 3)
case("QLinearConv", *quantized(1, 2, 5, 5), *weights, f32(0.3), u8(99), i32([1, 200, -70]), pads=(1,) * 4, steps=1)


def column_major(x):
    return np.array(x, order="F")


def torch_column_major(x):
    return torch.from_numpy(column_major(x))


def on_cuda(x):
    return torch.tensor(x, device="cuda")


def cuda_column_major(x):
    return torch_column_major(x).cuda()


def as_array(x):
    return np.asarray(x.cpu() if isinstance(x, torch.Tensor) else x)


AS_TENSORS = [torch.tensor, torch_column_major, *[on_cuda, cuda_column_major] * HAS_CUDA]


@pytest.mark.parametrize(("domain", "op_type", "version", "inputs", "attributes", "outputs", "steps"), CASES)
def test_kernel_agrees(domain, op_type, version, inputs, attributes, outputs, steps):
    expected = Node(f"{domain}.{op_type}", *inputs, version=version, outputs=outputs, **attributes).by_onnxruntime()
    kernel = find(domain, op_type, version)
    for convert in np.array, column_major, *AS_TENSORS * (not kernel.host):
        given = [None if x is None else convert(x) for x in inputs]
        with torch.no_grad(), np.errstate(all="ignore"):
            results = kernel.call(given, attributes, outputs)
        for result, wanted in zip(results, expected, strict=True):
            tolerance = {"rtol": 1e-4, "atol": 2e-5} if wanted.dtype.kind == "f" else {"rtol": 0, "atol": steps}
            np.testing.assert_allclose(as_array(result), wanted, strict=True, **tolerance)
        for before, after in zip(inputs, given):
            np.testing.assert_array_equal(as_array(after), before, "the kernel changed an input")


@pytest.mark.parametrize(
    ("domain", "op_type", "version", "inputs", "attributes", "outputs", "steps"),
    [given for given in CASES if given.values[3][0].dtype == np.float32 and "Quantize" not in given.id],
)
def test_the_libraries_spread_nan_and_infinities_alike(domain, op_type, version, inputs, attributes, outputs, steps):
    kernel, random = find(domain, op_type, version), np.random.default_rng(inputs[0].shape)
    if kernel.host:
        pytest.skip("it runs on NumPy alone")
    for special in (np.nan, np.inf, -np.inf):
        x = inputs[0].copy()
        x.flat[random.integers(x.size)] = special
        with torch.no_grad(), np.errstate(all="ignore"):
            on_numpy, *on_torch = (
                kernel.call(
                    [None if given is None else convert(given) for given in (x, *inputs[1:])], attributes, outputs
                )
                for convert in (np.array, *AS_TENSORS[::2])
            )
        for results in on_torch:
            for result, wanted in zip(results, on_numpy, strict=True):
                np.testing.assert_allclose(as_array(result), wanted, 1e-3, 1e-3, err_msg=f"on {result.device}")

"""Weights of few bits stay packed, and give what their floats would."""

import copy
import importlib
import pickle
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from installed import BACKENDS
from programs import agreed_source, compiled, model_of, real

import shapecheck
from shapecheck.backends.emitting import emit


def packed(numbers, bits):
    """Along the last axis, which is padded to whole bytes."""
    numbers = np.pad(numbers, [(0, 0), (0, -numbers.shape[1] % (8 // bits))]).reshape(len(numbers), -1, 8 // bits)
    return (numbers << np.arange(0, 8, bits)).sum(-1).astype(np.uint8)


def nbits(name, depth, width, *, bits=4, block=32, zeros="none", accuracy=0):
    """A node's text, its stored inputs, and the matrix that they stand for."""
    rng, blocks = np.random.default_rng([ord(name), depth, width]), -(-depth // block)
    numbers, scales = rng.integers(0, 2**bits, (width, blocks * block)), real(width, blocks, seed=ord(name))
    offsets = rng.integers(0, 2**bits, (width, blocks)) if zeros != "none" else np.full(scales.shape, 2 ** (bits - 1))
    stored = {f"{name}_w": packed(numbers, bits).reshape(width, blocks, -1), f"{name}_s": scales}
    if zeros != "none":
        offsets = offsets + 0.25 * (zeros == "floats")
        stored[f"{name}_z"] = offsets.astype(np.float32) if zeros == "floats" else packed(offsets.astype(int), bits)
    sizes = f"K = {depth}, N = {width}, bits = {bits}, block_size = {block}, accuracy_level = {accuracy}"
    text = f"{name} = com.microsoft.MatMulNBits<{sizes}>(x, {', '.join(stored)})\n"
    return text, stored, ((numbers - offsets.repeat(block, 1)) * scales.repeat(block, 1))[:, :depth].T


def nbits_model(depth, width, **options):
    text, stored, matrix = nbits("y", depth, width, **options)
    return model_of(f"g (float[b, n, {depth}] x) => (float[b, n, {width}] y) {{ {text} }}", **stored), matrix


def assert_near(result, expected, share=1e-5):
    assert (result.shape, result.dtype) == (expected.shape, np.float32)
    assert np.linalg.norm(result - expected) <= share * np.linalg.norm(expected)


def assert_multiplies(model, matrix, share=1e-5):
    for backend in BACKENDS:
        program = compiled(model, backend)
        assert "packed_dense(" in program.source
        for shape in (1, 1), (2, 3), (1, 50), (2, 0):
            x = real(*shape, len(matrix))
            assert_near(program.run({"x": x})["y"], x @ matrix, share)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zeros", ["none", "packed", "floats"])
@pytest.mark.parametrize(("depth", "width", "block"), [(8, 3, 16), (100, 701, 32), (288, 4208, 32), (256, 320, 128)])
def test_full_precision(bits, zeros, depth, width, block):
    assert_multiplies(*nbits_model(depth, width, bits=bits, block=block, zeros=zeros))


@pytest.mark.parametrize("bits", [2, 4])
@pytest.mark.parametrize("zeros", ["none", "packed"])
def test_a_matrix_that_torch_spreads_in_several_tiles(bits, zeros, monkeypatch):
    monkeypatch.setattr(pytest.importorskip("shapecheck.kernels.on_torch.bags"), "_TILE", 1 << 15)
    assert_multiplies(*nbits_model(150, 1000, bits=bits, block=32, zeros=zeros))


@pytest.mark.parametrize("accuracy", [1, 2, 3, 4])
@pytest.mark.parametrize("zeros", ["none", "packed"])
@pytest.mark.parametrize(("depth", "width", "block"), [(64, 2096, 32), (256, 208, 256), (80, 500, 16), (70, 512, 32)])
def test_less_precision_only_where_it_is_allowed(accuracy, zeros, depth, width, block):
    model, matrix = nbits_model(depth, width, block=block, zeros=zeros, accuracy=accuracy)
    assert_multiplies(model, matrix, 1e-5 if accuracy < 3 else 1e-2)


@pytest.mark.parametrize("zeros", ["none", "packed", "floats"])
@pytest.mark.parametrize("block", [16, 32, 128])
def test_one_row_on_numpy_is_rounded_as_many_are(zeros, block):
    model, _ = nbits_model(250, 70, block=block, zeros=zeros, accuracy=4)
    weight = model.graph.initializer[0]
    weight.raw_data = bytes(200) + bytes([255] * 200) + weight.raw_data[400:]
    program = compiled(model)
    for x in real(1, 1, 250), np.ones((1, 1, 250), np.float32), -np.ones((1, 1, 250), np.float32):
        assert_near(program.run({"x": x})["y"], program.run({"x": x.repeat(20, 1)})["y"][:, :1])


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_infinity_spreads_as_it_would_through_floats(backend):
    model, matrix = nbits_model(256, 256)
    x = real(1, 1, 256)
    x[0, 0, 3] = np.inf
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(compiled(model, backend).run({"x": x})["y"], x @ matrix)


def test_products_of_one_tensor_are_joined():
    texts, stored, matrices = zip(
        nbits("a", 64, 16, zeros="packed"), nbits("b", 64, 7, zeros="packed"), nbits("c", 64, 5)
    )
    text = f"g (float[n, 64] x) => (float[n, 16] a, float[n, 7] b, float[n, 5] c) {{ {''.join(texts)} }}"
    model, x = model_of(text, **{name: w for some in stored for name, w in some.items()}), real(3, 64)
    for backend in BACKENDS:
        program = compiled(model, backend)
        assert program.source.count("= packed_dense(") == 2
        for result, matrix in zip(program.run({"x": x}).values(), matrices):
            assert_near(result, x @ matrix)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize("block", [None, 0, 32, 50])
@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_dequantized_matrix_stays_packed(dtype, block, has_zeros, is_transposed):
    rng, limits, (depth, width) = np.random.default_rng(0), ml_dtypes.iinfo(dtype), (131, 270)
    shape = () if block is None else (-(-depth // block), width) if block else (width,)
    steps, zeros = (rng.integers(limits.min, limits.max + 1, size) for size in ((depth, width), shape))
    zeros, scales = zeros * has_zeros, real(*shape)
    offsets, gains = (x.repeat(block, 0)[:depth] if block else x for x in (zeros, scales))
    stored = {"w": steps.astype(dtype), "s": scales, "z": np.asarray(zeros).astype(dtype)}
    text = f"""g (float[b, n, {depth}] x) => (float[b, n, {width}] y) {{
        f = DequantizeLinear<axis = {int(bool(block) == is_transposed)}, block_size = {block or 0}>(w, s, z)
        matrix = {"Transpose" if is_transposed else "Identity"}(f)
        y = MatMul(x, matrix)
    }}"""
    model = model_of(text, opset=21, **{name: w.T if is_transposed else w for name, w in stored.items()})
    assert_multiplies(model, (steps - offsets) * gains)


@pytest.mark.parametrize(
    ("settings", "shape"),
    [("", ()), ("<axis = 0>", (9,)), ("<axis = 1>", (6,)), ("<axis = 1, block_size = 4>", (9, 2))],
)
@pytest.mark.parametrize("ids", [np.array([[0, -1, 4], [8, 8, 2]]), np.array([3]), np.array(5)])
def test_only_the_rows_that_are_looked_up_are_dequantized(settings, shape, ids):
    dims = list(ids.shape)
    text = f"""g (int64{dims or ""} ids) => (float{[*dims, 6]} y) {{
        table = DequantizeLinear{settings}(w, s, z)
        y = Gather(table, ids)
    }}"""
    steps, zeros = (np.random.default_rng(0).integers(0, 256, size, np.uint8) for size in ((9, 6), shape))
    source = agreed_source(model_of(text, opset=21, w=steps, s=real(*shape), z=zeros), {"ids": ids})
    assert source.index("= gather(") < source.index("= dequantize(")


@pytest.mark.parametrize("backend", BACKENDS)
def test_half_precision_and_branches(backend):
    text = """g (float16[n, 200] x, bool c) => (float16[n, 130] y) {
        matrix = DequantizeLinear(w, s)
        y = If(c)<then_branch = a() => (u) { u = MatMul(x, matrix) },
                  else_branch = b() => (v) { minus = Neg(x) v = MatMul(minus, matrix) }>
    }"""
    steps, scales = np.random.default_rng(0).integers(-128, 128, (200, 130), np.int8), np.float16(real(130) / 99)
    program, x = compiled(model_of(text, opset=21, w=steps, s=scales), backend), np.float16(real(2, 200))
    assert program.source.count("= packed_dense(") == 2
    for flag, sign in (True, 1), (False, -1):
        y = program.run({"x": x, "c": np.array(flag)})["y"]
        assert y.dtype == np.float16
        assert_near(np.float32(y), sign * np.float32(x) @ steps * np.float32(scales), 1e-3)


def test_the_route_of_other_devices():
    torch = pytest.importorskip("torch")
    program = compiled(nbits_model(128, 512, zeros="packed", accuracy=4)[0], "torch", device="meta")
    for rows in 1, 40:
        assert program.run({"x": torch.empty(1, rows, 128, device="meta")})["y"].shape == (1, rows, 512)


def test_numpy_never_holds_the_floats(tmp_path):
    (model, matrix), x = nbits_model(1024, 8192), real(1, 20, 1024)
    (path := tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    tracemalloc.start()
    try:
        program = compiled(path)
        tracemalloc.reset_peak()
        program.run({"x": x}), program.run({"x": x[:, :1]})
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < matrix.size * 4 / 4
    assert peak < matrix.size * 4 / 2


def test_an_emitted_module_follows_a_loaded_state_and_can_be_copied(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    (model, matrix), x = nbits_model(128, 512, accuracy=4), real(1, 1, 128)
    emit(shapecheck.check(model).typed, "torch", tmp_path / "packed_package")
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("packed_package").Model()
    assert_near(module(x), x @ matrix, 1e-2)
    module.load_state_dict({name: w * 2 if "scales" in name else w for name, w in module.state_dict().items()})
    assert_near(module(x), x @ matrix * 2, 1e-2)
    for twin in copy.deepcopy(module), pickle.loads(pickle.dumps(module)):
        assert_near(twin(x), x @ matrix * 2, 1e-2)


def test_a_sum_and_its_normalization():
    text = """g (float[b, n, 24] x, float[b, n, 24] skip) => (float[b, n, 24] y, float[b, n, 24] total) {
        y, "", "", total = com.microsoft.SkipSimplifiedLayerNormalization<epsilon = 0.01>(x, skip, scale)
    }"""
    runs = [{"x": real(*shape, 24), "skip": real(*shape, 24, seed=1)} for shape in ((1, 1), (2, 3))]
    assert "= rms_norm(" in agreed_source(model_of(text, scale=real(24)), *runs)


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize(
    ("settings", "pairs"),
    [("do_rotary = 1", 8), ("do_rotary = 1, rotary_interleaved = 1", 16), ("local_window_size = 4, scale = 0.3", 8)],
)
def test_a_decoders_step(is_packed, settings, pairs):
    operands = 'x, "", ""' if is_packed else "q, k, v"
    text = f"""g (float[b, 1, 256] x, float[b, 2, p, 32] pk, float[b, 2, p, 32] pv, int32[b] last, int32 total)
        => (float[b, 1, 128] y, float[b, 2, t, 32] keys, float[b, 2, t, 32] values) {{
        q, k, v = Split<axis = 2>(x, widths)
        y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2, {settings}>(
            {operands}, pk, pv, last, total, cos, sin)
    }}"""
    model = model_of(text, widths=[128, 64, 64], cos=real(9, pairs), sin=real(9, pairs, seed=1))
    runs = [
        {"x": real(len(last), 1, 256), "last": np.int32(last), "total": np.array(max(last) + 1, np.int32)}
        | {name: real(len(last), 2, max(last), 32, seed=seed) for seed, name in enumerate(["pk", "pv"])}
        for last in ([2], [3], [4], [5, 5], [2])
    ]
    agreed_source(model, *runs)

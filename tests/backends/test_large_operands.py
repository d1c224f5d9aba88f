"""Large tensors take other routes through the kernels than the small ones of the other tests."""

import copy
import gc
import pickle
import weakref

import numpy as np
import onnx
import pytest
import torch
from programs import BACKENDS, by_onnxruntime, compiled, model_for, model_of, real

from shapecheck.kernels.on_torch import convolutions, images, onednn, products, winograd

F = np.float32


def agrees(body, feeds, backend="torch", device=None, **weights):
    model = model_for(body, feeds, **weights)
    program = compiled(model, backend, device=device)
    np.testing.assert_allclose(program.run(feeds)["y"], by_onnxruntime(model, feeds)[0], 1e-4, 1e-4, strict=True)
    return program


@pytest.mark.parametrize("threads", [1, 2, 3])
@pytest.mark.parametrize("by_columns", [False, True])
@pytest.mark.parametrize("route", ["packed", "blas", "onednn"])
def test_products(route, by_columns, threads, monkeypatch):
    monkeypatch.setattr(products, "_BLAS_KEEPS_UP", route == "blas")
    monkeypatch.setattr("shapecheck.backends.torch_runtime._WORTH_REPACKING", 1 << 30 if route == "packed" else 0)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    body = f"p = Gemm<transB = {int(by_columns)}>(x, w, b) a = Add(p, r) y = Relu(a)"
    weights = {"w": (real(512, 384) if by_columns else real(384, 512)) / 20, "b": real(512)}
    for rows in 1, 2, 70:
        agrees(body, {"x": real(rows, 384), "r": real(rows, 512)}, **weights)


@pytest.mark.parametrize(
    ("image", "pads"),
    [
        ((2, 64, 30, 29), [1] * 4),
        ((1, 72, 71, 66), [1] * 4),
        ((1, 64, 70, 67), [0] * 4),
        ((1, 64, 33, 40), [0, 1, 1, 1]),
    ],
)
def test_winograd(image, pads, monkeypatch):
    results, plan = [], winograd.plan

    def watched(*settings):
        routine = plan(*settings)
        return lambda *given: results.append(routine(*given)) or results[-1]

    monkeypatch.setattr(winograd, "plan", watched)
    weights, x = {"w": real(80, image[1], 3, 3) / 24, "b": real(80)}, real(*image)
    program = agrees(f"c = Conv<pads = {pads}>(x, w, b) y = HardSwish(c)", {"x": x}, device="cpu", **weights)
    x[0, 3, 9, 9] = np.nan
    assert np.isnan(program.run({"x": x})["y"]).sum() == 80 * 9
    assert [result is None for result in results] == [False, True]


@pytest.mark.parametrize("column", [(), (1,)])
def test_windows_that_hold_nothing_but_padding(column):
    pads, steps = [1, *[0] * len(column)] * 2, [2, *column]
    body = f"y = Conv<group = 8, pads = {pads}, strides = {steps}, dilations = {steps}>(x, w)"
    for length in 1, 9:
        agrees(body, {"x": real(3, 64, length, *column)}, w=real(8, 8, 1, *column))


def test_a_gemm_between_reshapes_takes_in_what_follows():
    body = "f = Reshape(x, flat) p = Gemm(f, w, b) s = Shape(x) r = Reshape(p, s) a = Add(r, x) y = Relu(a)"
    source = agrees(body, {"x": real(2, 3, 8)}, flat=[-1, 8], w=real(8, 8), b=real(8)).source
    assert "reshape" not in source
    assert "'relu'" in source


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_convolution_takes_in_its_padding_and_constants(backend):
    body = "p = Pad(x, pads) c = Conv<dilations = [2]>(p, w) m = Mul(c, b) a = Add(m, b) y = Clip(a, zero, six)"
    weights = {"pads": [0, 0, 1, 0, 0, 2], "w": real(8, 4, 3), "b": real(8, 1), "zero": F(0), "six": F(6)}
    source = agrees(body, {"x": real(2, 4, 50)}, backend, **weights).source
    assert source.count("from shapecheck.kernels") == 1


def test_packed_weights_follow_a_state_dict_and_stay_out_of_copies():
    feeds = {"x": real(70, 384)}
    model = agrees("y = MatMul(x, w)", feeds, w=real(384, 512) / 20)._model
    before, (weight,) = model.run(feeds)["y"], model.tensors.buffers()
    np.testing.assert_allclose(copy.deepcopy(model).run(feeds)["y"], before, atol=1e-5)
    assert not pickle.loads(pickle.dumps(weight)).repacked
    model.load_state_dict({name: 2 * x for name, x in model.state_dict().items()})
    np.testing.assert_allclose(model.run(feeds)["y"], 2 * before, atol=1e-5)


def test_an_operand_of_the_wrong_depth_is_an_error():
    model = model_of("g (float[n, m] x) => (y) { y = MatMul(x, w) }", w=real(384, 512))
    program = compiled(model, "torch", device="cpu")
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"), torch.no_grad():
        program._general_model().compute(torch.zeros(70, 768))


def test_one_program_chooses_anew_for_each_size():
    text = """g (float[n, 64, h, w] x) => (y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, wide) b = Conv(a, point) t = Transpose<perm = [0, 2, 3, 1]>(b) y = MatMul(t, m)
    }"""
    model = model_of(text, wide=real(64, 64, 3, 3) / 24, point=real(256, 64, 1, 1) / 8, m=real(256, 512) / 16)
    program = compiled(model, "torch")
    for batch, *sides in (1, 1, 1), (1, 30, 30), (2, 30, 30), (1, 4, 9), (1, 9, 4), (1, 30, 30), (1, 1, 1):
        feeds = {"x": real(batch, 64, *sides)}
        np.testing.assert_allclose(program.run(feeds)["y"], by_onnxruntime(model, feeds)[0], 1e-4, 1e-4, strict=True)


@pytest.mark.parametrize(
    ("body", "x", "w"),
    [
        *[("y = MatMul(x, w)", (rows, 384), (384, 512)) for rows in (1, 2, 70)],
        *[("y = Conv(x, w)", (1, 64, side, side), (64, 64, taps, taps)) for side, taps in ((4, 1), (4, 3), (32, 3))],
    ],
)
def test_what_is_kept_with_a_weight_does_not_keep_it(body, x, w):
    program = agrees(body, {"x": real(*x)}, w=real(*w) / 24)
    (weight,) = map(weakref.ref, program._model.tensors.buffers())
    del program
    gc.collect()
    assert weight() is None


@pytest.mark.parametrize("batch", [1, 2])
def test_channels_stay_last_through_resize_concat_and_a_transposed_convolution(batch, monkeypatch):
    strides, filtered = [], convolutions.onednn.filtered
    monkeypatch.setattr(convolutions.onednn, "filtered", lambda x, *r: strides.append(x.stride(1)) or filtered(x, *r))
    body = """t = Transpose<perm = [0, 2, 1]>(x) image = Reshape(t, shape)
        a = Resize<mode = "linear">(image, , scales) b = ConvTranspose<strides = [2, 2]>(image, up)
        c = Concat<axis = 1>(a, b, z) y = Conv(c, w)"""
    weights = {
        "shape": [batch, 16, 5, 4],
        "scales": F([1, 1, 2, 2]),
        "up": real(16, 8, 2, 2),
        "w": real(4, 27, 3, 3) / 9,
    }
    agrees(body, {"x": real(batch, 20, 16), "z": real(batch, 3, 10, 8)}, device="cpu", **weights)
    assert strides == [1]


@pytest.mark.parametrize("gate", ["s = Sigmoid(g) a = Mul(g, s)", "a = Gelu(g)", 'a = Gelu<approximate = "tanh">(g)'])
def test_a_decoders_matrices_are_laid_out_for_its_steps_and_held_once(gate, tmp_path):
    text = f"""g (float[1, n, 256] x, float[1, past, 256] cache) => (y) {{
        g = MatMul(x, gate) {gate} u = MatMul(x, up) wide = Mul(a, u)
        narrow = MatMul(wide, down) y = Concat<axis = 1>(cache, narrow)
    }}"""
    model = model_of(text, 20, gate=real(256, 2048) / 16, up=real(256, 2048, seed=1) / 16, down=real(2048, 256) / 32)
    onnx.save(model, tmp_path / "model.onnx")
    program = compiled(tmp_path / "model.onnx", "torch", device="cpu")
    own, general = [list(x.tensors.buffers()) for x in (program._model, program._general_model())]
    assert {x.shape: x.stride() for x in own} == {(256, 4096): (4096, 1), (2048, 256): (1, 2048)}
    assert {x.data_ptr() for x in own} == {x.data_ptr() for x in general}
    for count in 1, 20:
        feeds = {"x": real(1, count, 256), "cache": real(1, 3, 256)}
        np.testing.assert_allclose(program.run(feeds)["y"], by_onnxruntime(model, feeds)[0], 1e-4, 1e-4, strict=True)


@pytest.mark.parametrize("rows", [2, 70])
def test_gelu_keeps_an_infinity_where_onednn_loses_it(rows, monkeypatch):
    def losing(function):
        return lambda *given, **options: (y := function(*given, **options)).masked_fill(y == np.inf, np.nan)

    def fused(call, *rest, fused=onednn.fused):
        return fused(lambda *given: (losing(call) if given[-3] == "gelu" else call)(*given), *rest)

    monkeypatch.setattr(onednn, "_GELU_LOSES_INFINITY", True)
    monkeypatch.setattr(onednn, "fused", fused)
    monkeypatch.setattr(torch.nn.functional, "gelu", losing(torch.nn.functional.gelu))
    feeds = {"x": real(rows, 384)}
    model = model_for("p = MatMul(x, w) y = Gelu(p)", feeds, 20, w=real(384, 512) / 20)
    feeds["x"][0, 0] = np.inf
    y, wanted = [compiled(model, backend, device="cpu").run(feeds)["y"] for backend in ("torch", "numpy")]
    np.testing.assert_allclose(y, wanted, atol=1e-4)


@pytest.mark.parametrize("samples", [0, 2])
@pytest.mark.parametrize("coordinates", ["half_pixel", "output_half_pixel"])
def test_many_regions(samples, coordinates, monkeypatch):
    monkeypatch.setattr(images, "_MOST_TERMS", 500)
    corners = real(40, 2) * 12 + 12
    regions = np.hstack([corners, corners + 0.1 + 20 * np.abs(real(40, 2, seed=1))])
    settings = f'sampling_ratio = {samples}, coordinate_transformation_mode = "{coordinates}", spatial_scale = 0.5'
    body = f"y = RoiAlign<output_height = 3, output_width = 2, {settings}>(x, regions, which)"
    feeds, which = {"x": real(3, 5, 14, 11), "regions": regions}, np.arange(40) % 3
    program = agrees(body, feeds, which=which)
    feeds["x"][1, 2, 0, 0] = np.nan
    expected = compiled(model_for(body, feeds, which=which)).run(feeds)["y"]
    np.testing.assert_allclose(program.run(feeds)["y"], expected, atol=1e-5)


@pytest.mark.parametrize("corners", [0, 1])
@pytest.mark.parametrize("padding", ["zeros", "border"])
def test_a_grid_with_points_far_away_and_an_image_with_a_nan(corners, padding):
    body = f'y = GridSample<align_corners = {corners}, padding_mode = "{padding}">(x, grid)'
    feeds = {"x": real(2, 3, 5, 1 + 5 * corners), "grid": real(2, 7, 6, 2)}
    program, reference = agrees(body, feeds), compiled(model_for(body, feeds))
    for name, value in ("x", np.nan), ("grid", 1e30), ("grid", np.nan):
        spoilt = {**feeds, name: feeds[name].copy()}
        spoilt[name][0, 0, 0, 0] = value
        np.testing.assert_allclose(program.run(spoilt)["y"], reference.run(spoilt)["y"], atol=1e-5)


@pytest.mark.parametrize("lengths", [None, [40, 40, 40], [7, 40, 1], [5, 0, 9]])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(("op", "gates"), [("RNN<", 1), ("GRU<linear_before_reset = 1, ", 3), ("LSTM<", 4)])
def test_recurrent_layers(op, gates, direction, lengths):
    ways = 1 + (direction == "bidirectional")
    feeds = {"x": real(40, 3, 5), "h": real(ways, 3, 6)} | ({"n": np.array(lengths, np.int32)} if lengths else {})
    body = f"""all, last = {op}hidden_size = 6, direction = "{direction}">(x, w, r, b, {"n" if lengths else ""}, h)
        more = Unsqueeze(last, first) y = Concat<axis = 0>(all, more)"""
    weights = {"w": real(ways, 6 * gates, 5), "r": real(ways, 6 * gates, 6) / 4, "b": real(ways, 12 * gates)}
    program = agrees(body, feeds, first=[0], **weights)
    feeds["x"][3, 0, 0], feeds["x"][2, 1, 1] = np.nan, np.inf
    expected = compiled(model_for(body, feeds, first=[0], **weights)).run(feeds)["y"]
    np.testing.assert_allclose(program.run(feeds)["y"], expected, atol=1e-4)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("digits", [0, 6])
def test_top_k_of_long_rows_gives_ties_to_the_lower_index(backend, largest, digits):
    agrees(f"v, y = TopK<axis = 1, largest = {largest}>(x, k)", {"x": real(2, 500, 3).round(digits)}, backend, k=[20])


@pytest.mark.parametrize("limit", [0, 30, 1000])
def test_suppression_among_many_boxes(limit):
    feeds = {"boxes": real(2, 300, 4), "scores": real(2, 3, 300)}
    agrees(
        "y = NonMaxSuppression(boxes, scores, k, iou, least)", feeds, "numpy", k=[limit], iou=F([0.3]), least=F([-1])
    )


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_window_far_larger_than_its_image_costs_nothing(backend):
    body = "y = AveragePool<kernel_shape = [9999999, 9999999], strides = [9999999, 9999999], ceil_mode = 1>(x)"
    x = real(1, 8, 7, 7)
    y = compiled(model_for(body, {"x": x}), backend).run({"x": x})["y"]
    np.testing.assert_allclose(y, x.mean((2, 3), keepdims=True), atol=1e-6)

"""Where ONNX Runtime is no judge: infinities, NaN, far-off coordinates, and types that it lacks."""

import numpy as np
import pytest
from installed import BACKENDS
from single_nodes import Node, f32, i64, real

pytestmark = pytest.mark.parametrize("backend", BACKENDS)
INF, NAN = np.inf, np.nan


def test_a_pool_points_at_the_nan_that_it_gives(backend):
    y, places = Node("MaxPool", f32([[[1, NAN, 2, 3]]]), kernel_shape=[2], pads=[1, 0], outputs=2).run(backend)
    np.testing.assert_array_equal(y.ravel(), [1, NAN, NAN, 3])
    assert places.ravel().tolist() == [0, 1, 1, 3]


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_resizing_keeps_the_pixels_that_it_lands_on(mode, backend):
    x = f32([[[[0.1, INF, 0.3, NAN, 0.7, -INF]]]])
    (y,) = Node("Resize", x, None, f32([1, 1, 1, 2]), mode=mode, coordinate_transformation_mode="asymmetric").run(
        backend
    )
    np.testing.assert_allclose(y[..., ::2], x, rtol=2e-7)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(("padding", "expected"), [("zeros", [0] * 4), ("border", [2, 2, 1, 1])])
def test_sampling_far_outside_an_image(mode, padding, expected, backend):
    grid = f32([[[[far, -1] for far in (1e9, INF, -1e30, -INF)]]])
    (y,) = Node("GridSample", f32([[[[1, 2], [3, 4]]]]), grid, mode=mode, padding_mode=padding, align_corners=1).run(
        backend
    )
    np.testing.assert_allclose(y.ravel(), expected, atol=1e-6)


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_a_region_outside_an_image_reads_nothing(mode, backend):
    (y,) = Node("RoiAlign", f32([[[[1, 2], [3, NAN]]]]), f32([[5, 5, 9, 9]]), i64([0]), mode=mode).run(backend)
    assert y.item() == 0


@pytest.mark.parametrize(("keys", "values"), [(np.float32, np.float64), (np.float16, np.float32)])
def test_the_values_of_attention_may_have_a_type_of_their_own(keys, values, backend):
    q, v = real(1, 2, 3, 4).astype(keys), real(1, 2, 3, 4).astype(values)
    y, _, present = Node("Attention", q, q, v, None, q, v, version=23, outputs=3).run(backend)
    np.testing.assert_array_equal(present, np.concatenate([v, v], 2), strict=True)
    (alike,) = Node("Attention", q, q, v.astype(keys), version=23).run(backend)
    np.testing.assert_allclose(y, alike, atol=4 * np.finfo(keys).resolution, strict=True)

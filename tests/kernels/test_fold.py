import math
import subprocess
import sys

import numpy as np
import pytest

from shapecheck.kernels import fold, support


def test_an_attribute_and_the_input_that_replaced_it_fold_alike():
    x = np.arange(3)
    (old,) = fold("", "Unsqueeze", 11, [x], {"axes": (0, -1)}, 1)
    (new,) = fold("", "Unsqueeze", 13, [x, np.array([0, -1])], {}, 1)
    assert old.shape == new.shape == (1, 3, 1)


def test_the_opset_picks_the_kernel():
    x = np.zeros((1, 2, 2), np.float32)
    assert fold("", "Softmax", 12, [x], {}, 1)[0].max() == 0.25
    assert fold("", "Softmax", 13, [x], {}, 1)[0].max() == 0.5
    (total,) = fold("", "Add", 6, [np.zeros((2, 3)), np.array([1.0, 2.0])], {"broadcast": 1, "axis": 0}, 1)
    assert total.tolist() == [[1, 1, 1], [2, 2, 2]]


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [("RandomNormalLike", {}), ("SequenceConstruct", {}), ("StringSplit", {}), ("NoSuch", {}), ("Abs", {"novel": 1})],
)
def test_what_has_no_deterministic_tensor_kernel_is_left_alone(op_type, attributes):
    assert fold("", op_type, 21, [np.ones(2, np.float32)], attributes, 1) is None


def test_scalars_come_back_as_arrays():
    (text,) = fold("", "Gather", 13, [np.array(["a", "b"], object), np.array(1)], {}, 1)
    assert (text.dtype, text.shape, text.item()) == (object, (), "b")


def test_a_split_that_cannot_be_made_raises():
    with pytest.raises(ValueError, match="cannot split 5"):
        fold("", "Split", 18, [np.zeros(5)], {"num_outputs": 4}, 4)


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 3e-7), (np.float64, 0)])
def test_erf_is_accurate_over_the_whole_line(dtype, error):
    positive = np.concatenate([np.linspace(0, 12, 50_001), np.logspace(-30, 38, 500), [np.inf]])
    x = np.concatenate([positive, -positive]).astype(dtype)
    assert np.abs(fold("", "Erf", 13, [x], {}, 1)[0] - [math.erf(value) for value in x]).max() <= error


def test_support_says_how_an_operator_runs():
    operators = [
        ("", "Conv"),
        ("", "Loop"),
        ("com.microsoft", "BiasGelu"),
        ("", "MelWeightMatrix"),
        ("com.acme", "Op"),
    ]
    assert [support(*operator) for operator in operators] == ["kernel", "kernel", "kernel", "reference", ""]


def test_folding_imports_nothing_heavy():
    script = (
        "import sys, numpy; from shapecheck.kernels import fold; fold('', 'Erf', 13, [numpy.ones(2)], {}, 1);"
        "print(*{'torch', 'scipy', 'onnx.reference', 'array_api_compat.torch'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "\n"


def test_a_faint_bin_of_a_windowed_constant_keeps_its_phase():
    """Vocoders take atan(imaginary / real) of silence, which is NaN if rounding cancels both."""
    window = (0.5 - 0.5 * np.cos(np.arange(20, dtype=np.float32) * np.float32(np.pi / 10))).astype(np.float32)
    levels = np.linspace(0.01, 1, 500, dtype=np.float32)
    signal = np.repeat(levels[:, None, None], 20, axis=1)
    (spectrum,) = fold("", "STFT", 17, [signal, np.array(5), window], {}, 1)
    expected = levels[:, None] * abs(np.fft.rfft(window.astype(np.float64)))
    np.testing.assert_allclose(np.hypot(spectrum[:, 0, :, 0], spectrum[:, 0, :, 1]), expected, rtol=1e-5, atol=1e-14)

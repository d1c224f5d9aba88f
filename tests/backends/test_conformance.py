"""ONNX's own runner over its node cases, on both backends. docs/execution.md explains the ones listed here."""

import re
import warnings

import onnx.backend.test
import pytest
from installed import BACKENDS, HAS_CUDA

from shapecheck.backends.onnx_backend import NumpyBackend, TorchBackend

RANDOM = r"^test_bernoulli"
FAILING = [
    r"^test_attention_4d_causal_fp16_expanded_(cpu|cuda)",
    r"^test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True_(cpu|cuda)",
    r"^test_dft_inverse(_opset19)?_(cpu|cuda)",
    r"^test_loop16_seq_none_(cpu|cuda)",
]
FAILING_ON_TORCH = [r"^test_geglu(_approximate_none)?(_expanded)?_(cpu|cuda)"]


def node_cases(backend, failing):
    with warnings.catch_warnings(action="ignore"):  # some cases overflow on purpose as they are built
        runner = onnx.backend.test.BackendTest(backend, __name__).exclude(RANDOM)
    cases = runner.test_cases["OnnxBackendNodeModelTest"]
    if not (HAS_CUDA and backend is TorchBackend):
        for name in [name for name in vars(cases) if name.endswith("_cuda")]:
            delattr(cases, name)
    # Not strict: most of these turn on the last bit, which another processor may round the other way.
    for name in [name for name in vars(cases) if any(re.search(pattern, name) for pattern in failing)]:
        pytest.mark.xfail(strict=False)(getattr(cases, name))
    return cases


TestNumpy = node_cases(NumpyBackend, FAILING)
if "torch" in BACKENDS:
    TestTorch = node_cases(TorchBackend, FAILING + FAILING_ON_TORCH)

"""Lets the tests run on the oldest libraries that shapecheck supports: a plug-in for tox's `oldest` environment.

The tests' models are text in today's syntax, which onnx 1.17 cannot parse. A second process, with a current onnx from
the folder NEW_ONNX, parses them. Everything else is done by the old onnx.
"""

import os
import pickle
import re
import subprocess
import sys
import threading

import numpy as np
import onnx
import pytest

# Tests by name, and why they cannot run here.
_LEFT_OUT = {
    r"TestNumpy::.*(BFLOAT16|FLOAT8|INT4|e4m3|e5m2|int4)": "onnx 1.17 gives narrow types as plain integers",
    r"TestNumpy::test_(adam_multiple|maxunpool_export_with_output|qlinearmatmul_.D_int8|resize_down.*align_corners)": (
        "onnx 1.17 expects other values than the current release"
    ),
    r"test_a_refused_text_form_copies_no_weights": "onnx 1.17 cannot make its tensor",
    r"test_nothing_that_fails_to_load": "its judges are the current onnx and ONNX Runtime",
    r"test_limits_hold_under_a_cap": "it parses text in a process of its own",
    r"TreeEnsemble\d|test_a_tree_ensemble_numbers": "it needs a newer ONNX Runtime",
    r"(TreeEnsembleClassifier2[34]|LinearClassifier5|SVMClassifier8)]": "ONNX Runtime 1.23 gives other scores",
    r"test_verify.*branch in a call": "ONNX Runtime 1.23 aborts at a call with fewer outputs than its function",
}
_patches = pytest.MonkeyPatch()
_assert_allclose = np.testing.assert_allclose


class Parser:
    def __init__(self):
        environment = os.environ | {"PYTHONPATH": os.environ["NEW_ONNX"]}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen([sys.executable, "-P", "-c", _SERVER], env=environment, **pipes)
        self._turn = threading.Lock()

    def parse_model(self, text):
        with self._turn:
            pickle.dump(text, self._process.stdin)
            self._process.stdin.flush()
            answer = pickle.load(self._process.stdout)
        if isinstance(answer, Exception):
            raise answer
        model = onnx.load_model_from_string(answer)
        opset = max([opset.version for opset in model.opset_import if not opset.domain], default=0)
        if opset > onnx.defs.onnx_opset_version() and "PYTEST_CURRENT_TEST" in os.environ:
            pytest.skip("it needs a newer onnx")
        return model

    def close(self):
        self._process.communicate()


_SERVER = """
import pickle, sys, onnx
while sys.stdin.buffer.peek(1):
    try:
        answer = onnx.parser.parse_model(pickle.load(sys.stdin.buffer)).SerializeToString()
    except Exception as error:
        answer = error
    pickle.dump(answer, sys.stdout.buffer)
    sys.stdout.flush()
"""


def assert_allclose(actual, desired, *arguments, strict=False, **options):
    """With NumPy 2's `strict`."""
    actual, desired = np.asarray(actual), np.asarray(desired)
    assert not strict or (actual.dtype, actual.shape) == (desired.dtype, desired.shape)
    _assert_allclose(actual, desired, *arguments, **options)


def pytest_collection_modifyitems(items):
    for item in items:
        for pattern, reason in _LEFT_OUT.items():
            if re.search(pattern, item.nodeid):
                item.add_marker(pytest.mark.skip(reason))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except Exception as error:
        if re.search("No module named 'torch'|needs PyTorch", str(error)):
            pytest.skip("it needs torch")
        raise


def pytest_configure(config):
    parser = Parser()
    config.add_cleanup(parser.close)
    config.add_cleanup(_patches.undo)
    _patches.setattr(onnx.parser, "parse_model", parser.parse_model)
    _patches.setattr(np.testing, "assert_allclose", assert_allclose)

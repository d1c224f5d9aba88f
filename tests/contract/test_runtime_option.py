"""`runtime="onnxruntime"`: what that runtime refuses is an error."""

import numpy as np
import onnx
import pytest
from text_models import codes, conditions, parse

from shapecheck import ShapecheckError, check
from shapecheck.cli import main
from shapecheck.contract import runtime_kernels

ORT = {"runtime": "onnxruntime"}
DILATED = 'Conv <auto_pad = "SAME_UPPER", dilations = [2]> (x, x)'
RESIZE = '(float[b,3,h,w] x) => (float[?,?,?,?] y) <int64[4] s = {1,3,8,8}> { y = Resize <mode = "linear"> (x, , , s) }'


def single(node, dtype="float", opset=18):
    return parse(f"({dtype}[1,1,3] x) => ({dtype}[?,?,?] y) {{ [n] y = {node} }}", opset)


def test_refusal_is_a_warning_until_the_runtime_is_named():
    assert codes(check(single(DILATED))) == ["runtime-differs"]
    (error,) = check(single(DILATED), **ORT).diagnostics
    assert (error.code, error.severity, error.node) == ("runtime-refuses", "error", "n")


def test_another_result_stays_a_warning():
    assert codes(check(single("MaxPool <kernel_shape = [4], strides = [4]> (x)"), **ORT)) == ["runtime-differs"]


def test_refusal_at_some_sizes_is_a_requirement():
    report = check(parse(RESIZE), **ORT)
    assert "b == 1" in conditions(report)
    assert not check(parse(RESIZE), dims={"b": 2}, **ORT).ok and check(parse(RESIZE), dims={"b": 2}).ok
    assert not check(parse(RESIZE), supports={"b": (1, 2)}, **ORT).ok
    with pytest.raises(ShapecheckError, match="b == 1"):
        report.preflight({"x": np.zeros((2, 3, 4, 4), np.float32)})


@pytest.mark.parametrize(
    ("node", "dtype", "opset", "has_kernel"),
    [
        ("Erf (x)", "float", 18, True),
        ("Relu (x)", "int16", 18, False),
        ("Add (x, x)", "float", 6, False),
        ("Sin (x)", "float16", 18, True),  # computed as float32
        ("HardSwish (x)", "float", 18, True),  # expanded into other operators
        ("com.acme.Thing (x)", "float", 18, False),
    ],
)
def test_node_without_a_kernel_is_an_error(node, dtype, opset, has_kernel):
    errors = check(single(node, dtype, opset), **ORT).errors
    assert [(error.code, error.node) for error in errors] == [("runtime-refuses", "n")] * (not has_kernel)


def test_kernel_is_needed_in_a_branch_too():
    model = parse("""(bool c, int16[2] x) => (int16[?] y) {
      [choice] y = If (c) <then_branch = t () => (int16[?] a) { [n] a = Relu (x) },
                           else_branch = e () => (int16[?] b) { b = Identity (x) }> }""")
    (error,) = check(model, **ORT).errors
    assert str(error.place) == "choice > n" and error.message.endswith("no kernel for Relu(int16) in opset 18")


def test_opset_that_the_runtime_lacks():
    assert "does not take the model's opsets" in check(single("Relu (x)", opset=99), **ORT).errors[0].message


def test_kernels_are_not_looked_for_without_the_runtime(monkeypatch):
    monkeypatch.setattr(runtime_kernels, "find_spec", lambda name: None)
    assert check(single("Relu (x)", "int16"), **ORT).ok and not check(single(DILATED), **ORT).ok


def test_unknown_runtime_is_refused():
    with pytest.raises(ShapecheckError, match="onnxruntime"):
        check(single("Relu (x)"), runtime="tensorrt")


def test_flag_and_configuration(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(single(DILATED), "m.onnx")
    assert (main(["m.onnx"]), main(["m.onnx", "--runtime", "onnxruntime"])) == (0, 1)
    for value, status in ("onnxruntime", 1), ("other", 2):
        (tmp_path / "shapecheck.toml").write_text(f'runtime = "{value}"')
        assert main(["m.onnx"]) == status

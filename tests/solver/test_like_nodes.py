"""Like nodes share one result, and tensors with equal elements one fact. Neither may hide a difference."""

import numpy as np
import pytest
from text_models import codes, parse, run

import shapecheck

ONE = {"x": np.ones(1, np.float32)}
NEGATIVE_ZEROS = {"stored": "Constant <value = float[1] {-0.0}> ()", "negated": "Neg (zero)"}
INVERSES = {"Div": "Div (one, minus)", "Reciprocal": "Reciprocal (minus)", "Pow": "Pow (minus, minus_one)"}


@pytest.mark.parametrize("inverse", INVERSES.values(), ids=INVERSES)
@pytest.mark.parametrize("negative_zero", NEGATIVE_ZEROS.values(), ids=NEGATIVE_ZEROS)
def test_a_negative_zero_is_not_taken_for_a_positive_one(negative_zero, inverse):
    model = parse(f"""(float[1] x) => (float[?] y) <float[1] one = {{1}}, float[1] minus_one = {{-1}}> {{
        zero = Constant <value = float[1] {{0.0}}> ()
        minus = {negative_zero}
        infinite = {inverse}
        is_positive = Greater (infinite, zero)
        y = Compress (x, is_positive)
    }}""")
    report = shapecheck.check(model)
    assert run(model, ONE)[0].shape == run(report.simplify().to_onnx(), ONE)[0].shape == (0,)
    assert report.compile("numpy").run(ONE)["y"].shape == (0,)


def test_a_stored_operand_is_refused_after_a_computed_one_with_the_same_elements():
    model = parse("""(float[n] x) => (float[?] y, float[?] z) <int64[1,2] stored = {1, 1}> {
        computed = Identity (stored)
        y = Pad (x, computed)
        z = Pad (x, stored)
    }""")
    assert codes(shapecheck.check(model, runtime="onnxruntime")) == ["runtime-refuses"]


def test_what_a_branch_requires_is_not_taken_as_settled_for_a_like_node_outside():
    model = parse("""(float[n] x, float[3] three, bool flag) => (float y, float z) {
        y = If (flag) <then_branch = then () => (float a) { a = MatMul (x, three) },
                       else_branch = otherwise () => (float b) { b = ReduceSum <keepdims = 0> (x) }>
        z = MatMul (x, three)
    }""")
    assert "n == 3" in [requirement.condition for requirement in shapecheck.check(model).requirements]


def test_a_like_node_in_another_subgraph_has_its_fault_reported_there():
    model = parse("""(float[n] x, bool flag) => (float[?] y) {
        y = If (flag) <then_branch = then () => (float[?] a) { a = Relu <slope = 1> (x) },
                       else_branch = otherwise () => (float[?] b) { b = Relu <slope = 1> (x) }>
    }""")
    assert [error.place.node.outputs for error in shapecheck.check(model).errors] == [["a"], ["b"]]

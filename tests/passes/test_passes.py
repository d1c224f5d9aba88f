"""Each standard pass does its job, and the result, written back, is a valid model with the original's results."""

import tracemalloc

import numpy as np
import onnx
import onnxruntime
import pytest
from text_models import after_passes

import shapecheck
from shapecheck.contract.generality import without_assumptions
from shapecheck.graph.traversal import all_nodes
from shapecheck.passes.export import exported
from shapecheck.passes.folding import fold
from shapecheck.passes.pipeline import PIPELINE, State, Target, optimized, passes_for, state_after

X = np.arange(6, dtype=np.float32).reshape(2, 3) - 2
FLAGGED = [{"x": X, "c": np.array(flag)} for flag in (True, False)]


def parsed(text, opset=18):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>{text}')


def results(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def rewritten(model, runs=({"x": X},), **given):
    typed = without_assumptions(shapecheck.check(model, **given).typed)
    written = after_passes(typed)
    onnx.checker.check_model(written, full_check=True)
    assert [x.name for x in written.graph.output] == [x.name for x in model.graph.output]
    for feeds in runs:
        for found, expected in zip(results(written, feeds), results(model, feeds), strict=True):
            np.testing.assert_array_equal(found, expected, strict=True)
    return written


def ops(model):
    return [node.op_type for node in all_nodes(model.graph.node)]


def test_constants_repeats_and_idle_and_dead_nodes_go():
    text = """g (float[n, 3] x) => (float[n, 3] y) {
        one = Constant<value_float = 1.0>() two = Add(one, one) also = Constant<value_float = 2.0>()
        t = Transpose<perm = [1, 0]>(x) back = Transpose<perm = [1, 0]>(t) same = Cast<to = 1>(back)
        a = Mul(x, two) b = Mul(same, also) dead = Exp(a) sum = Add(a, b) y = Identity(sum)
    }"""
    written = rewritten(parsed(text))
    assert ops(written) == ["Mul", "Add"]
    assert len(written.graph.initializer) == 1


def test_random_nodes_are_neither_shared_nor_folded():
    text = "g () => (float[2] y) { a = RandomNormal<shape = [2]>() b = RandomNormal<shape = [2]>() y = Sub(a, b) }"
    assert ops(rewritten(parsed(text), [])) == ["RandomNormal", "RandomNormal", "Sub"]


def test_outputs_that_are_one_tensor_keep_their_names():
    text = """g (float[n, 3] x) => (float[n, 3] a, float[n, 3] b, float[n, 3] c, int64[1] d) {
        a = Relu(x) b = Relu(x) c = Identity(x) d = Shape<start = 1>(x)
    }"""
    assert sorted(ops(rewritten(parsed(text)))) == ["Identity", "Identity", "Relu"]


BRANCHES = """g (float[n, 3] x, bool c) => (float[n, 3] y) {
    y = If(c) <then_branch = t () => (float[n, 3] r) { s = Shape(x) r = Reshape<allowzero = 1>(x, s) },
               else_branch = e () => (float[n, 3] r) { s = Neg(x) u = Neg(x) v = Exp(u) r = local.Twice(s) }>
}
<domain: "local", opset_import: ["": 18]>
Twice (x) => (r) { s = Identity(x) r = Add(s, x) }"""


def test_passes_work_inside_branches_with_their_types():
    written = rewritten(parsed(BRANCHES), FLAGGED)
    assert ops(written) == ["If", "Identity", "Neg", "Add"]
    assert not written.functions


def test_a_given_value_decides_a_branch():
    assert ops(rewritten(parsed(BRANCHES), FLAGGED[1:], values={"c": False})) == ["Neg", "Add"]


def test_an_inlined_name_hides_no_other():
    text = """g (float[n, 3] x, bool c) => (float[n, 3] y) {
        first = local.F(x) second = local.F(first)
        y = If(c) <then_branch = t () => (float[n, 3] r) { inner = Abs(second) r = local.F(inner) },
                   else_branch = e () => (float[n, 3] r) { r = Identity(first) }>
    }
    <domain: "local", opset_import: ["": 18]>
    F (v) => (r) { [negate] inner = Neg(v) x = Exp(inner) r = Sub(x, v) }"""
    assert ops(rewritten(parsed(text), FLAGGED)).count("Exp") == 3


def test_a_loop_keeps_its_interface():
    text = """g (float[2, 3] x, int64 turns) => (float[2, 3] y, float[t, 2, 3] seen, float[t, 2, 3] again) {
        y, seen, again = Loop(turns, , x) <body = b (int64 i, bool go, float[2, 3] h)
            => (bool on, float[2, 3] next, float[2, 3] a, float[2, 3] b) {
            on = Identity(go) next = Add(h, x) a = Add(h, x) b = Identity(x)
        }>
    }"""
    written = rewritten(parsed(text), [{"x": X, "turns": np.array(n)} for n in (0, 3)])
    assert ops(written).count("Add") == 1


def test_only_the_assumptions_of_the_typed_model_are_relied_on():
    model = parsed("""g (float[n, 3] x, float k) => (float[n, 3] y) <float k = {2}> { m = Neg(k) y = Mul(x, m) }""")
    assert ops(rewritten(model, [{"x": X}, {"x": X, "k": np.array(5, np.float32)}])) == ["Neg", "Mul"]
    assert ops(after_passes(shapecheck.check(model).typed)) == ["Mul"]


def test_a_function_of_another_opset_stays_a_function():
    text = """g (float[n, 3] x) => (float[n, 3] y) { y = local.F(x) }
    <domain: "local", opset_import: ["": 11]>
    F (v) => (r) { r = Softmax<axis = 0>(v) }"""
    written = after_passes(shapecheck.check(parsed(text)).typed)
    assert (ops(written), len(written.functions)) == (["F"], 1)


def test_names_documentation_and_metadata_are_written_back():
    model = parsed(
        "g (float[n, 3] x) => (float[n, 3] y) <float[n, 3] a> { [first] a = Elu<alpha = 0.3>(x) y = Neg(a) }"
    )
    graph = model.graph
    for message in model, graph, graph.node[0], graph.input[0], graph.value_info[0]:
        message.doc_string = "about"
        message.metadata_props.add(key="key", value="value")
    model.producer_name = "somebody"
    assert rewritten(model) == model


def test_initializers_of_an_old_model_are_constants():
    model = parsed("g (float[n, 3] x, float k) => (float[n, 3] y) <float k = {2}> { m = Neg(k) y = Mul(x, m) }", 8)
    model.ir_version = 3
    written = rewritten(model)
    assert ([x.name for x in written.graph.input], ops(written)) == (["x"], ["Mul"])


def test_weights_that_no_pass_touches_are_streamed(tmp_path):
    weight = np.ones((3, 2**21), np.float32)
    model = parsed("g (float[n, 3] x) => (float[n, m] y) { w = Constant<value_float = 0.0>() y = MatMul(x, w) }")
    model.graph.node[0].attribute[0].CopyFrom(onnx.helper.make_attribute("value", onnx.numpy_helper.from_array(weight)))
    onnx.save(model, tmp_path / "in.onnx")
    report = shapecheck.check(tmp_path / "in.onnx")
    tracemalloc.start()
    report.simplify().save(tmp_path / "out.onnx")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < weight.nbytes / 2
    written = onnx.load(tmp_path / "out.onnx")
    assert ops(written) == ["MatMul"]
    np.testing.assert_array_equal(results(written, {"x": X})[0], X @ weight)


def test_the_caller_may_spare_nodes_from_folding():
    text = "g (float[n, 3] x) => (float[n, 3] y) <float k = {2}> { m = Neg(k) y = Mul(x, m) }"
    typed = fold(shapecheck.check(parsed(text)).typed, lambda scope, node: node.op != "Neg")
    assert [node.op for node in typed.graph.nodes] == ["Neg", "Mul"]


def test_a_pass_leaves_the_model_that_it_is_given():
    typed = shapecheck.check(parsed(BRANCHES)).typed
    before = exported(typed), dict(typed.facts)
    assert len(optimized(typed, Target.NUMPY).computed) < len(typed.computed)
    assert (exported(typed), dict(typed.facts)) == before


def test_what_only_programs_have_cannot_be_written():
    typed = shapecheck.check(parsed("g (float[n, 3] x) => (float[n, 3] y) { s = Sigmoid(x) y = Mul(x, s) }")).typed
    with pytest.raises(shapecheck.ShapecheckError, match="no such Swish"):
        exported(optimized(typed, Target.NUMPY))


def test_each_pass_has_what_it_requires():
    assert State.STANDARD | State.PRUNED | State.SHARED in state_after(passes_for(Target.ONNX))
    assert State.PRUNED | State.FUSED in state_after(passes_for(Target.NUMPY))
    with pytest.raises(ValueError, match="requires"):
        state_after(reversed(PIPELINE))
